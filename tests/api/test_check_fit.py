import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import dirinet as dn
from benchmarks import rates
from dirinet.checks.fit import findings as fit
from dirinet.checks.fit.pairs import check_pairs
from dirinet.core.data.cases import Cases
from dirinet.engine.data.simulation import simulate_codes
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS, rows
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def standard(name):
    return dn.read_network(shared(f"networks/{name}.bif"))


def without(network, *arcs):
    parents = {v: [p for p in network.parents(v) if (p, v) not in arcs] for v in network.variables}
    return dn.Network(parents, network.declared_states, network.hidden)


def with_gaps(frame, share, seed=1):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def checked(model, data, **options):
    return dn.fit(model, data, **{"prior": dn.Uniform(), "seed": 1} | options).check_fit(seed=1)


@pytest.mark.parametrize(
    ("name", "arc", "gaps"),
    [
        ("asia", ("smoke", "bronc"), 0),
        ("asia", ("either", "dysp"), 0),
        ("asia", ("smoke", "lung"), 0.15),
        ("alarm", ("HYPOVOLEMIA", "STROKEVOLUME"), 0),
    ],
)
def test_a_removed_arc_is_found_and_the_true_network_passes(name, arc, gaps):
    truth = standard(name)
    data = with_gaps(truth.simulate(2000, seed=1), gaps)
    assert checked(truth, data).warnings == ()
    found = checked(without(truth, arc), data)
    assert not found.fits
    assert set(found.missing_arcs[0]) == set(arc)
    assert "An arc may be missing between" in found.warnings[0]


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.slow
def test_false_alarms_of_the_pair_check_are_as_rare_as_stated(n):
    """Each bound is passed by chance 1 time in 1,000. The last line shows that p is not always large."""
    asia, rng = standard("asia"), np.random.default_rng(1)
    samples = (Cases(simulate_codes(asia, asia._theta, n, rng)) for _ in range(300))
    p = np.array([check_pairs(asia, [cases], 200, rng).p[0] for cases in samples])
    for level in (0.01, 0.1):
        assert (p <= level).sum() <= stats.binom.ppf(0.999, 300, level)
    assert (p <= 0.5).mean() > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "gaps"), [(dn.Uniform(), 0), (dn.BDeu(1), 0), (dn.Uniform(), 0.2)])
def test_all_checks_together_stay_quiet_on_the_true_network(prior, gaps):
    asia = standard("asia")
    samples = (with_gaps(asia.simulate(500, seed=seed), gaps, seed) for seed in range(150))
    alarms = sum(
        not dn.fit(asia, d, prior=prior, draws=100, seed=i).check_fit(seed=i).fits
        for i, d in enumerate(samples)
    )
    assert alarms <= stats.binom.ppf(0.999, 150, 0.03)


def test_an_arc_that_no_margin_shows_is_found():
    rng = np.random.default_rng(1)
    a, b, noise = rng.random((3, 500)) < [[0.5], [0.5], [0.1]]
    found = checked("A -> C, B", pd.DataFrame({"A": a, "B": b, "C": a ^ b ^ noise}))
    assert found.missing_arcs == [("B", "C")]


def test_the_excess_is_in_cases_and_weights_count():
    counts = pd.DataFrame({"A": list("aabb"), "B": list("xyxy"), "n": [30, 10, 20, 140]})
    assert (
        "occur together in 30 cases, where the graph expects 10."
        in checked("A, B", counts, weights="n").warnings[0]
    )


def test_cases_set_by_intervention_do_not_look_like_an_arc():
    """Where B is set, it is set to match A."""
    data = pd.DataFrame(np.random.default_rng(1).integers(2, size=(600, 3)), columns=["A", "M", "B"])
    data.loc[:299, "B"] = data["A"]
    data["set"] = ["B"] * 300 + [""] * 300
    assert checked("A -> M -> B", data).missing_arcs == [("A", "B")]
    assert not checked("A -> M -> B", data, intervened="set").missing_arcs


def test_dependence_within_hidden_classes_is_found():
    rows_of = [[0.85, 0.15], [0.2, 0.8]]
    tables = {
        "Z": [0.6, 0.4],
        **dict.fromkeys("ABCDE", rows_of),
        "F": [[[0.95, 0.05], [0.3, 0.7]], [[0.6, 0.4], [0.05, 0.95]]],
    }
    truth = dn.Network(
        [*(("Z", item) for item in "ABCDEF"), ("E", "F")], dict.fromkeys(tables, 2), ["Z"], tables
    )
    data = truth.simulate(1500, seed=1)
    assert checked(truth, data, draws=300, method="gibbs").fits
    assert set(checked(without(truth, ("E", "F")), data, draws=300, method="gibbs").missing_arcs[0]) == {
        "E",
        "F",
    }


def test_counting_evidence_twice_shows_in_calibration_on_held_out_cases():
    copy = [[0.98, 0.02], [0.02, 0.98]]
    tables = {"Y": [0.5, 0.5], "A": [[0.7, 0.3], [0.3, 0.7]], "B": [copy, copy], "C": [copy, copy]}
    truth = dn.Network("Y -> A, Y -> B, A -> B, Y -> C, A -> C", dict.fromkeys(tables, 2), tables=tables)
    data, new = truth.simulate(3000, seed=1), truth.simulate(3000, seed=2)
    true, naive = (
        dn.fit(model, data, prior=dn.Uniform()).check_fit(new, seed=1)
        for model in (truth, without(truth, ("A", "B"), ("A", "C")))
    )
    assert true.fits
    assert "3,000 new cases" in true.notes[1]
    assert (abs(true.calibration.eval("(observed - predicted) / error")) < 4).all()
    assert "Predictions are not calibrated" in naive.warnings[-1]
    y = naive.variables.set_index("variable").loc["Y"]
    assert y["p"] < 0.01
    assert sorted([y["predicted"], 1 - y["predicted"]]) == pytest.approx([0.08, 0.92], abs=0.03)


def test_fitted_cases_are_held_out_so_that_overfitting_shows():
    noise = pd.DataFrame(np.random.default_rng(1).integers(2, size=(150, 8)), columns=list("ABCDEFGY"))
    found = checked([(parent, "Y") for parent in "ABCDEFG"], noise, prior=dn.BDeu(1)).variables
    y = found.set_index("variable").loc["Y"]
    assert y["log-loss"] > 1.5 * y["baseline"]


def test_a_prior_that_the_data_denies_is_named():
    counts = pd.DataFrame({"A": ["a", "b"], "n": [150, 50]})
    for firm in (dn.Fixed([0.5, 0.5]), dn.Dirichlet(5000)):
        found = checked("A", counts, weights="n", prior=dn.Prior(dn.Uniform(), {"A": firm}))
        assert "The prior conflicts with the data: it holds P(A=a) at 0.50" in found.warnings[0]
    tail = stats.power_divergence([150, 50], [140, 60], lambda_=0).pvalue
    found = checked(
        "A", counts, weights="n", prior=dn.Prior(dn.Uniform(), {"A": dn.Fixed({"a": 0.7, "b": 0.3})})
    )
    assert found.rows.to_dict("records") == [{"row": "A", "cases": 200, "p": pytest.approx(tail)}]


def test_a_planted_error_is_the_most_surprising_case_even_with_gaps(tmp_path):
    data = standard("asia").simulate(1000, seed=1).astype(object)
    data.loc[41] = {"tub": "yes", "lung": "yes", "either": "no"}
    data.loc[42] = {"lung": "yes", "either": "no", "tub": "no", "asia": "yes"}
    data.to_csv(tmp_path / "a.csv", index=False)
    worst = checked(standard("asia"), tmp_path / "a.csv", prior=dn.BDeu(1)).surprising_cases
    assert worst["case"][0].startswith("line 44 of")
    assert worst["values"][0] == "asia=yes, tub=no, lung=yes, either=no"
    assert worst["share as rare"][0] < 0.005


def test_a_surprising_case_is_judged_without_itself():
    worst = checked("A", rows("x " * 9 + "y", "A")).surprising_cases.iloc[0]
    assert (worst["oddest value"], worst["count"]) == ("A=y", 1)
    assert (worst["its probability"], worst["log probability"]) == pytest.approx((1 / 11, np.log(1 / 11)))


def test_a_loaded_posterior_needs_its_cases_and_knows_them_again(tmp_path):
    dn.fit(HEALTH, WITH_GAPS, seed=1).save(tmp_path / "p.nc")
    loaded = dn.load(tmp_path / "p.nc")
    with pytest.raises(dn.DirinetError, match="does not hold its cases"):
        loaded.check_fit()
    assert "5 fitted cases, held out in 5 folds, approximately" in loaded.check_fit(WITH_GAPS[::-1]).notes[-1]
    assert "5 new cases" in loaded.check_fit(COMPLETE).notes[-1]


def test_it_says_when_it_samples_or_rounds():
    counts = pd.DataFrame({"A": ["a", "b"], "B": ["x", "y"], "n": [5e6, 0.5]})
    notes = dn.fit("A -> B", counts, weights="n").check_fit(max_cases=500).notes
    assert notes[0] == "Pairs were checked on a random 500 of the 5,000,000.5 fitted cases."
    assert "rounded at random" in notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicates": 20}, "replicates must be a whole number of at least 100"),
        ({"weights": "n"}, "'weights' is unknown, or says how to read `data`"),
        ({"data": COMPLETE[:0]}, "no observed cases"),
        ({"data": rows("TTT", "HSE")}, "case 1 .* is impossible under the fitted model"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    posterior = dn.fit(HEALTH, COMPLETE, prior=dn.Prior(FINITE, {"S | H=T": dn.Fixed([0, 1])}))
    with pytest.raises(dn.DirinetError, match=message):
        posterior.check_fit(**arguments)


def test_a_seed_repeats_it():
    posterior = dn.fit(HEALTH, WITH_GAPS, seed=1)
    assert (
        str(posterior.check_fit(seed=3))
        == str(posterior.check_fit(seed=3))
        != str(posterior.check_fit(seed=4))
    )


def test_gaps_that_depend_on_observed_values_raise_no_alarm(monkeypatch):
    def alarms(runs):
        return sum(
            not rates.checked(rates.SCREENING, rates.skipped_tests(seed), seed).fits for seed in range(runs)
        )

    assert rates.is_within(alarms(15), 15, 0.01)
    predictions = fit._predictions
    monkeypatch.setattr(
        fit, "_predictions", lambda *given: [predictions(*given)[0]] * 2
    )  # gaps left unfilled
    assert not rates.is_within(alarms(5), 5, 0.01)


def test_items_that_are_dependent_within_classes_are_named():
    for seed in range(3):
        found = rates.checked(rates.TWO_CLASSES, rates.five_items(seed, copied=0.4), seed)
        assert found.missing_arcs[0] == ("A", "B")
        assert found.warnings[0].startswith("A and B depend on each other beyond what 'class' explains")
        assert rates.checked(rates.TWO_CLASSES, rates.five_items(seed, skipped=0.6), seed).fits


def test_a_bivariate_residual_is_near_the_likelihood_ratio_and_its_replicates_are_chi_squared():
    data, model = rates.five_items(1, copied=0.1, n=5000), rates.TWO_CLASSES
    counts = data.value_counts().reset_index()
    worst = dn.fit(model, counts, weights="count", seed=1).check_fit(seed=1).residuals.iloc[0]

    def log_likelihood(p):
        """Each class has a log-linear model, with one interaction of A and B if `p` is long enough."""
        y = np.array(list(itertools.product([0, 1], repeat=5)))
        within = special.softmax(y @ p[1:11].reshape(5, 2) + p[11:].sum() * y[:, :1] * y[:, 1:2], axis=0)
        cell = counts[list("ABCDE")].to_numpy(int) @ 2 ** np.arange(4, -1, -1)
        return counts["count"] @ np.log(within @ special.softmax([0, p[0]]))[cell]

    start = np.array([0, *[1.4, -1.4] * 5, 0])
    small, large = (optimize.minimize(lambda p: -log_likelihood(p), start[:n]).fun for n in (11, 12))
    assert (worst["from"], worst["to"]) == ("A", "B")
    assert worst["observed"] == pytest.approx(2 * (small - large), rel=0.2)  # the two agree to first order
    assert worst["replicated"] == pytest.approx(1, abs=4 * (2 / 200) ** 0.5)


def test_a_model_with_no_degrees_of_freedom_is_not_passed():
    data = rates.five_items(1, copied=0.4)
    for items, is_saturated in (("ABC", True), ("ACDE", False)):
        model = dn.Network([("Z", item) for item in items], {"Z": 2}, ["Z"])
        found = checked(model, data, method="gibbs", draws=250)
        assert found.fits != is_saturated
        assert ("no degrees of freedom" in str(found)) == is_saturated
    assert "no degrees of freedom" in checked("A -> B", data).warnings[0]


def test_the_share_as_rare_counts_the_case_itself():
    counts = pd.DataFrame({"A": list("abcd"), "n": [700, 200, 60, 40]})
    found = checked("A", counts, weights="n").surprising_cases
    expected = np.array([0.04, 0.1, 0.3, 1])
    assert (abs(found["share as rare"] - expected) <= 4 * np.sqrt(expected * (1 - expected) / 4000)).all()
