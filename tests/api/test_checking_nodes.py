"""`check` and `calibrate` with nodes, gaps in numbers, ties and time."""

from dataclasses import replace

import numpy as np
import pytest

import dirinet as dn
from dirinet import _calibrate
from dirinet._inputs import prepare_any
from dirinet.analytic import gaussian
from dirinet.checks.computation import quantities, runs
from dirinet.learning.samplers.apart import sample_node
from dirinet.posterior.symmetry import relabelled
from tests.mixed_examples import KNOWN, YES_NO, blank, sample

PAIR = dn.Network(
    "g -> x, x -> y",
    {"g": YES_NO},
    numeric=["x", "y"],
    tables={"g": [0.5, 0.5], "x": [3e-12, 1e-12, 1e-12], "y": [0, 2e12, 2]},
)
SERIES = dn.Dynamic("lag(z) -> z", numeric=["z"], tables={"first(z)": [0, 1], "z": [0, 0.5, 1]})
MODELS = KNOWN | {"pair": PAIR, "series": SERIES}


def case(name, gaps=0.0, *, slow=False):
    return pytest.param(name, gaps, marks=[pytest.mark.slow] if slow else [])


def checked(name, gaps):
    data, reading = sample(MODELS[name], 60, 1, gaps)
    draws = None if name in ("regressions", "panel") else 400  # a weak cause and a pool need longer
    return dn.check(blank(MODELS[name]), data, pymc=False, draws=draws, tune=150, seed=1, **reading)


def calibrated(name, gaps, n_runs):
    data, reading = sample(MODELS[name], 30, 1, gaps)
    model = blank(MODELS[name])
    if name == "regressions":  # the default prior often draws an age so nearly constant that chains crawl
        model = model.replace(nodes={**model.nodes, "age": dn.Gaussian(sd=10, conjugate=True)})
    return dn.calibrate(model, data, runs=n_runs, tune=30, seed=1, **reading)


@pytest.mark.parametrize(
    ("name", "gaps"),
    [
        case("raters"),
        case("pair", 0.1, slow=True),
        case("regressions", 0.05, slow=True),
        case("panel", 0.05, slow=True),
        case("chain", slow=True),
    ],
)
def test_the_samplers_agree_until_gibbs_counts_every_case_twice(name, gaps, monkeypatch):
    right, real = checked(name, gaps), runs.samplers.sample
    assert right.verdict == "agree", right

    def faulty(problem, sampling, *rest):
        if sampling.method == "nuts":
            return right._outcome.runs["nuts"]
        return real(replace(problem, data=problem.data.scaled(2)), sampling, *rest)

    monkeypatch.setattr(runs.samplers, "sample", faulty)
    assert checked(name, gaps).verdict == "disagree"


def test_a_fault_in_a_closed_form_is_caught_and_named(monkeypatch):
    right, posterior = checked("series", 0), gaussian.posterior
    assert right.verdict == "agree"
    assert "against the exact posterior (nutpie on a density in NumPy, 4 × 400 draws): 5 coef" in str(right)
    monkeypatch.setattr(runs.samplers, "sample", lambda *_: right._outcome.runs["nuts"])
    monkeypatch.setattr(
        gaussian, "posterior", lambda *a: posterior(*a)._replace(shape=posterior(*a).shape + 2)
    )
    wrong = checked("series", 0)
    assert wrong.verdict == "disagree"
    assert wrong.table.index[0] == ("nuts", "first(z): sd")


def test_a_regression_is_checked_against_gibbs_and_says_so(tmp_path):
    network = dn.Network("dose -> cured", numeric=["dose"], nodes={"cured": dn.Logistic()})
    data = {"dose": np.arange(12.0), "cured": [0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1]}
    result = dn.check(network, data, pymc=False, draws=500, tune=150, seed=1)
    assert result.verdict == "agree"
    assert "NUTS against dirinet's Gibbs kernel with Hamiltonian steps and exact parts" in str(result)
    assert "No exact posterior is within reach for 'cured'" in result.notes[0]
    references = result.table.loc["nuts", "reference"]
    assert (references["dose: sd"], references["cured: dose"]) == ("exact", "gibbs")
    result.report(tmp_path / "a.html")
    assert "each coefficient is divided" in (tmp_path / "a.html").read_text()


def test_sorted_coefficients_do_not_depend_on_the_labels():
    network = dn.Network("c -> x", {"c": 3}, hidden="c", nodes={"x": dn.Gaussian(by="c"), "c": dn.Logistic()})
    problem, rng = prepare_any(network, {"x": [1.0, 2, 4, 8]}, None).problem, np.random.default_rng(0)
    points, places = rng.normal(size=(problem.layout.size, 5)), np.arange(problem.layout.size)
    before, after = (
        {
            n: v
            for batch in quantities.coefficient_quantities(problem, own)
            for n, v in zip(*batch[1:3], strict=True)
        }
        for own in (points, relabelled(problem.layout, "c", np.array([1, 2, 0]), places, points))
    )
    assert sum(" like x: " in name for name in before) == 6
    assert np.array([*after.values()]) == pytest.approx(np.array([*before.values()]))


CALIBRATED = [
    case("linear"),
    case("series"),
    case("raters", slow=True),
    case("pair", 0.1, slow=True),
    case("regressions", 0.05, slow=True),
    case("panel", 0.05, slow=True),
    case("chain", slow=True),
]


@pytest.mark.parametrize(("name", "gaps"), CALIBRATED)
def test_the_ranks_are_even(name, gaps):
    assert calibrated(name, gaps, 20).verdict == "calibrated"


@pytest.mark.parametrize(("name", "gaps"), CALIBRATED)
def test_counting_every_case_eight_times_is_miscalibrated(name, gaps, monkeypatch):
    real = _calibrate.solve
    monkeypatch.setattr(_calibrate, "solve", lambda p, *rest: real(replace(p, data=p.data.scaled(8)), *rest))
    assert calibrated(name, gaps, 20).verdict == "miscalibrated"


@pytest.mark.slow
def test_the_intervals_of_gaussian_nodes_cover_95_in_100():
    """Each coefficient's coverage has a standard error of 1.1 points in 400 runs, and their mean no more."""
    result = calibrated("pair", 0, 400)
    assert result.verdict == "calibrated"
    assert result.table.filter(regex="^[xy]: ", axis=0)["coverage"].mean() == pytest.approx(0.95, abs=0.025)


def test_explosive_series_are_passed_over_and_that_is_said():
    result = dn.calibrate(blank(SERIES), SERIES.simulate(100, n=1, seed=1), time="step", runs=20, seed=1)
    assert result.verdict == "calibrated"
    assert "more draws from the prior were passed over" in str(result)


def test_a_fault_in_the_default_sampler_of_a_regression_is_caught(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    data = {"x": x, "y": rng.logistic(size=100) < x}

    def faulty(part, *rest):
        return sample_node(replace(part, data=part.data.scaled(2)), *rest)

    monkeypatch.setattr("dirinet.learning.solve.sample_node", faulty)
    table = dn.check("x -> y", data, pymc=False, draws=400, tune=100, seed=1).table
    assert set(table.query("verdict == 'disagree'").index.get_level_values("sampler")) == {"fit"}
