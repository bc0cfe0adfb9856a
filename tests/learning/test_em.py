import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import dirinet as dn
from tests import oracle
from tests.examples import BAGS, FINITE, HEALTH, SWEETS, THREE_ITEMS, WITH_GAPS, bags, first_states, rows
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def textbook(steps):
    return dn.estimate(
        BAGS, SWEETS, weights="Freq", start=bags(0.6, 0.6, 0.4), accelerate=False, max_iter=steps
    )


def test_the_two_bags_step_by_step():
    """Russell and Norvig, section 20.3."""
    generating = dn.log_likelihood(bags(0.5, 0.8, 0.3), SWEETS, weights="Freq")
    assert generating == pytest.approx(-1982.213774, abs=5e-7)
    expected = [0.612431, 0.668408, 0.388695, 0.648312, 0.381748, 0.655848, 0.382741]
    assert first_states(textbook(1).network) == pytest.approx(expected, abs=5e-7)
    history = textbook(10).history
    assert history[[0, 1, 10]] == pytest.approx([-2044.260365, -2021.026239, -1982.017785], abs=5e-7)
    assert history[9] < generating < history[10]


def test_the_two_bags_converged():
    """The model is saturated, so at the optimum it gives back the eight frequencies."""
    slow, fast = textbook(10_000), dn.estimate(BAGS, SWEETS, weights="Freq", start=bags(0.6, 0.6, 0.4))
    expected = [0.419424, 0.893377, 0.319159, 0.797449, 0.362624, 0.836496, 0.343027]
    for result in (slow, fast):
        assert result.converged
        assert result.log_likelihood == pytest.approx(-1979.360127, abs=5e-7)
        assert result.log_likelihood == pytest.approx(
            sum(n * math.log(n / 1000) for n in SWEETS["Freq"]), abs=1e-8
        )
        assert first_states(result.network) == pytest.approx(expected, abs=1e-4)
    assert len(fast.history) < len(slow.history) / 5


def test_an_iteration_limit_is_not_convergence():
    with pytest.warns(dn.DirinetWarning, match="limit of 10 iterations, and has not converged"):
        result = textbook(10)
    assert not result.converged
    assert "did not converge" in repr(result)
    assert result.plot().axes[0].lines[0].get_ydata().tolist() == result.history.tolist()


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_a_textbook_step_equals_enumeration_and_no_step_falls(seed):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng)
    cases = net.draw_cases(25, rng, gaps=0.35)
    counts, network, frame = net.expected_counts(cases), net.network(), net.frame(cases)
    expected = [
        (counts[v, u, x] + 1) / sum(counts[v, u, y] + 1 for y in range(net.sizes[v]))
        for v, u, x in net.all_cells()
    ]
    step = dn.estimate(
        network, frame, method="map", prior=dn.Dirichlet(2), start=network, accelerate=False, max_iter=1
    )
    assert step.network._theta == pytest.approx(expected, abs=1e-12)
    for method in ("ml", "map"):
        result = dn.estimate(network, frame, method=method, prior=dn.Dirichlet(2), seed=seed)
        assert np.diff(result.history).min(initial=0) > -1e-10
        assert result.log_likelihood == pytest.approx(dn.log_likelihood(result, frame), abs=1e-10)


def test_map_is_the_maximum_that_a_general_optimiser_finds():
    def loss(p):
        h, s, e = p[0], p[1:3], p[3:]
        cases = [
            h * (1 - s[0]) * e[0] + (1 - h) * (1 - s[1]) * e[1],
            h * (1 - s[0]) * e[0],
            h * e[0],
            (1 - h) * (1 - s[1]) * (1 - e[1]),
            h * s[0] * (1 - e[0]) + (1 - h) * s[1] * (1 - e[1]),
        ]
        return -np.log(cases).sum() - 1.5 * np.log(p * (1 - p)).sum()

    best = optimize.minimize(loss, np.full(5, 0.5), bounds=[(1e-6, 1 - 1e-6)] * 5, tol=1e-14).x
    assert first_states(
        dn.estimate(HEALTH, WITH_GAPS, method="map", prior=dn.Dirichlet(2.5), seed=0).network
    ) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(("smoothing", "steps", "allowed"), [(1, 1, 1e-12), (1e-9, 1000, 1e-5)])
@pytest.mark.slow
def test_em_agrees_with_pyagrum(tmp_path, smoothing, steps, allowed):
    """One MAP step, and ML to the end. pyAgrum stops when the likelihood falls, which under MAP it may."""
    import pyagrum as gum

    start, rng = dn.read_network(shared("networks/survey.bif")), np.random.default_rng(0)
    frame, path = start.simulate(1500, seed=0).astype(object), tmp_path / "gaps.csv"
    frame.mask(rng.random(frame.shape) < 0.15, "?").to_csv(path, index=False)
    template = dn.to_pyagrum(start)
    learner = gum.BNLearner(str(path), template, ["?"])
    learner.useSmoothingPrior(smoothing)
    learner.useEMWithDiffCriterion(1e-9, 0)
    learner.EMsetMaxIter(steps)
    theirs = dn.from_pyagrum(learner.learnParameters(template))
    options = {"prior": dn.Dirichlet(1 + smoothing), "max_iter": steps, "accelerate": steps > 1}
    ours = dn.estimate(start, path, method="map", start=start, **options).network
    for name in start.variables:
        assert ours.tables[name] == pytest.approx(theirs.tables[name], abs=allowed)


def test_cases_with_gaps_are_not_dropped():
    network = dn.estimate("A -> B", rows("ax ax ay by a? a? a? a?", "AB")).network
    assert (network.tables["A"][0], network.tables["B"][0, 0]) == pytest.approx((7 / 8, 2 / 3))


def test_the_likelihood_sums_a_gap_out():
    network = dn.Network(
        "Z -> X", {"Z": [0, 1], "X": [0, 1]}, tables={"Z": [0.3, 0.7], "X": [[0.8, 0.2], [0.4, 0.6]]}
    )
    assert dn.log_likelihood(network, rows("?1", "ZX")) == pytest.approx(math.log(0.48))


def test_hidden_classes_leave_the_symmetric_point():
    data = rows("000 " * 8 + "111 " * 2, "ABC")
    result = dn.estimate(THREE_ITEMS, data, seed=0)
    assert result.network.tables["Z"] == pytest.approx([0.8, 0.2])
    assert result.log_likelihood == pytest.approx(-5.0040, abs=5e-5)
    assert (result.starts, result.best_starts, result.notes) == (20, 20, ())
    assert result.history.tolist() == dn.estimate(THREE_ITEMS, data, seed=0).history.tolist()


def test_bic_is_on_the_deviance_scale():
    result = dn.estimate("A", rows("0 0 0 1", "A"))
    assert (result.log_likelihood, result.bic) == pytest.approx((-2.2493, 5.8850), abs=5e-5)
    assert "−2 LL + p log N" in repr(result)


def test_em_keeps_fixed_rows_and_chooses_the_best_candidates():
    result = dn.estimate(HEALTH, WITH_GAPS, prior=FINITE, seed=0)
    choices = [
        HEALTH.replace(tables={"H": [h, 1 - h], "S": [[0.1, 0.9], [s, 1 - s]], "E": [[0.8, 0.2], [e, 1 - e]]})
        for h in (0.75, 0.9)
        for s in (0.25, 0.5)
        for e in (0.5, 0.75)
    ]
    assert first_states(result.network) == first_states(
        max(choices, key=lambda n: dn.log_likelihood(n, WITH_GAPS))
    )


def test_a_start_that_rules_out_a_case_names_it():
    start = HEALTH.replace(tables={"H": [0.5, 0.5], "S": [[0, 1], [0, 1]], "E": [[0.5, 0.5]] * 2})
    with pytest.raises(dn.DirinetError, match=r"\(S=T, E=F\) is impossible under the start's tables"):
        dn.estimate(HEALTH, WITH_GAPS, start=start)


@pytest.mark.parametrize(
    ("classes", "items", "parameters", "rank"),
    [
        (2, [2, 2], 5, 3),
        (2, [2] * 3, 7, 7),
        (3, [2] * 4, 14, 13),
        (2, [3, 3], 9, 7),
        (3, [2] * 5, 17, 17),
        (4, [2] * 7, 31, 31),
    ],
)
def test_identifiability_by_the_rank_of_the_jacobian(classes, items, parameters, rank):
    """Three classes on four binary items have fewer parameters than cells, and are still not identified."""
    states = {f"X{i}": n for i, n in enumerate(items)}
    model = dn.Network([("Z", name) for name in states], states | {"Z": classes}, hidden=["Z"])
    result = dn.estimate(model, {name: [1, 2] for name in states}, restarts=1, seed=0)
    notes = [note for note in result.notes if "identified" in note]
    assert result.free_parameters == parameters
    assert len(notes) == (rank < parameters)
    assert all(f"{parameters} free parameters" in note and f"more than {rank} comb" in note for note in notes)
