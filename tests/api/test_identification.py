"""An answer says when the data cannot identify it, and only then."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.learning.identifiability import identification_of, times_observed
from tests.oracle import random_net

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")

CONFOUNDED = "U -> X, U -> Y, X -> Y"
QUICK = {"method": "gibbs", "draws": 300, "seed": 1}


def coins(rng, condition, if_so, otherwise):
    return (rng.random(len(condition)) < np.where(condition, if_so, otherwise)).astype(float)


def confounded(n=2000, randomised=0):
    """X has no effect on Y, nor on M."""
    rng = np.random.default_rng(1)
    u, is_set = rng.integers(2, size=n).astype(float), np.arange(n) < randomised
    x = np.where(is_set, rng.integers(2, size=n), coins(rng, u, 0.8, 0.2))
    columns = {"U": u, "X": x, "M": coins(rng, x, 0.8, 0.3), "Y": coins(rng, u, 0.85, 0.15)}
    return pd.DataFrame(columns | {"set": np.where(is_set, "X", "")})


def fitted(structure, data, hidden=(), **options):
    return dn.fit(
        dn.Network(structure, {"U": [0, 1]}, hidden), data.drop(columns=list(hidden)), **QUICK | options
    )


def effect(posterior):
    return posterior.query("Y=1 | do(X=1)") - posterior.query("Y=1 | do(X=0)")


def is_unidentified(answer):
    return any("cannot identify" in note for note in answer.notes)


@pytest.mark.parametrize(
    ("hidden", "known", "n"), [(["U"], 0, 2000), ([], 1, 2000), ([], 0, 2000), (["U"], 0, 15)]
)
def test_a_confounded_effect_is_not_identified_but_the_association_is(hidden, known, n, tmp_path):
    data = confounded(n)
    fitted(CONFOUNDED, data.assign(U=data["U"][:known]), hidden).save(tmp_path / "p.nc")
    posterior = dn.load(tmp_path / "p.nc")
    assert "7 free parameters, but the data can settle no more than 3" in " ".join(posterior.notes)
    with pytest.warns(dn.DirinetWarning, match="cannot identify it: with 'U' seldom or never observed"):
        effect(posterior).interval()
    assert not is_unidentified(posterior.query("Y=1 | X=1") / posterior.query("Y=1 | X=0"))
    advice = str(effect(posterior).explain())
    assert "That takes cases in which U is known" in advice
    assert "collect" not in advice
    assert "collect" in str(posterior.query("Y=1 | X=1").explain())


def test_sensitivity_does_not_call_an_unidentified_answer_robust():
    answer = effect(fitted(CONFOUNDED, confounded(15), ["U"]))
    moved = answer.sensitivity(priors=[dn.Uniform()], seed=1)
    assert moved.table["distance"].max() < 0.2
    assert moved.verdict == "decisive"


def test_a_front_door_effect_is_identified_in_a_model_that_is_not():
    data = confounded()
    for gaps in (0, 0.3):
        data["M"] = data["M"].mask(np.random.default_rng(2).random(len(data)) < gaps)
        posterior = fitted("U -> X, U -> Y, X -> M -> Y", data, ["U"])
        assert "The model is not identified" in " ".join(posterior.notes)
        assert not is_unidentified(effect(posterior))
        assert is_unidentified(posterior.query("Y=1 | U=1"))


def test_a_substudy_or_an_experiment_identifies_the_effect():
    data = confounded()
    assert not is_unidentified(effect(fitted(CONFOUNDED, data.assign(U=data["U"][:200]))))
    for randomised, expected in ((200, False), (2, True)):
        posterior = fitted(CONFOUNDED, confounded(randomised=randomised), ["U"], intervened="set")
        assert is_unidentified(effect(posterior)) == expected


@pytest.mark.parametrize(("together", "expected"), [(0, True), (1, True), (100, False)])
def test_variables_that_are_not_seen_together(together, expected):
    data = confounded()
    data.loc[together:999, "X"] = data.loc[1000:, "Y"] = np.nan
    posterior = fitted(CONFOUNDED, data, draws=1000)
    assert is_unidentified(effect(posterior)) == expected
    assert not is_unidentified(posterior.query("Y=1 | U=1"))


def test_a_diagnosis_that_is_confirmed_only_after_a_positive_test():
    data = confounded(600)
    posterior = dn.fit("U -> X", data.assign(U=data["U"].where(data["X"] == 1)), seed=1)
    questions = {"X=1 | U=1": True, "U=1": True, "U=1 | X=1": False, "X=1": False}
    assert {question: is_unidentified(posterior.query(question)) for question in questions} == questions


def test_an_empty_column_is_no_third_indicator():
    data = confounded(300).assign(M=np.nan)
    model = dn.Network("U -> X, U -> Y, U -> M", {"U": 2, "M": 2}, ["U"])
    assert is_unidentified(dn.fit(model, data.drop(columns="U"), **QUICK).query("U=1"))


def test_a_model_that_its_priors_identify_is_told_so(recwarn):
    """Counts and priors from Joseph, Gyorkos and Coupal, American Journal of Epidemiology 141(3), 1995."""
    model = dn.Network("D -> stool, D -> serology", {"D": [0, 1]}, ["D"])
    data = pd.DataFrame({"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0], "n": [38, 2, 87, 35]})
    exponents = {"stool | D=1": [13.31, 4.44], "stool | D=0": [71.25, 3.75], "serology | D=1": [5.49, 21.96]}
    priors = {
        row: dn.Dirichlet(alpha) for row, alpha in (exponents | {"serology | D=0": [4.1, 1.76]}).items()
    }
    posterior = dn.fit(model, data, weights="n", prior=dn.Prior(overrides=priors), seed=1)
    prevalence = posterior.query("D=1")
    assert prevalence.mean == pytest.approx(0.7590, abs=4 * 0.1013 / 20)
    assert not recwarn
    assert posterior.notes[0].startswith("The model is identified through its priors")
    assert "identified through the stated priors" in prevalence.notes[0]
    assert posterior.query("stool=1").notes == ()
    too_few = dn.Prior(overrides={"stool | D=0": priors["stool | D=0"]})
    assert is_unidentified(dn.fit(model, data, weights="n", prior=too_few, **QUICK).query("D=1"))


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_the_flat_directions_are_those_of_the_enumerated_jacobian(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng, density=0.7)
    hidden = f"V{rng.integers(2)}"
    frame = net.frame(net.draw_cases(20, rng)).drop(columns=hidden)
    network, problem, *_ = prepare(net.network(hidden=[hidden]), frame, dn.Uniform())
    found = identification_of(problem)
    outcomes = [{v: x for v, x in world.items() if v != hidden} for world in net.worlds({hidden: 0})]
    used = [(v, u, x) for v, u, x in net.all_cells() if x and (v != hidden or network.children(hidden))]
    jacobian = []
    for v, u, x in used:  # each probability is linear in a row, so a whole step gives the derivative
        before = np.array([net.likelihood(outcome) for outcome in outcomes])
        row = net.rows[v, u]
        net.rows[v, u] = [p + (i == x) - (i == 0) for i, p in enumerate(row)]
        jacobian.append([net.likelihood(outcome) for outcome in outcomes] - before)
        net.rows[v, u] = row
    assert found.n_flat == len(used) - np.linalg.matrix_rank(jacobian, tol=1e-11)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_the_reduced_data_shows_how_often_each_variable_was_observed(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng)
    frame = net.frame(net.draw_cases(30, rng, gaps=0.5))
    assert (
        times_observed(prepare(net.network(), frame, dn.Uniform()).problem).tolist() == frame.count().tolist()
    )
