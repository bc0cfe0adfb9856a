"""A node that nobody named follows the data, a named one stays as written, and both match their peers."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks import coverage
from benchmarks.coverage import is_within_chance
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")


def chosen(model, data, **options):
    return dn.fit(model, data, draws=500, seed=1, **options).model.nodes["y"]


@pytest.mark.parametrize("study", ["spread_counts", "skewed_costs", "skewed_parent", "many_parents"])
def test_intervals_hold_the_truth(study):
    assert all(
        is_within_chance(share, 12) for share in coverage.coverage(getattr(coverage, study), 12).values()
    )


def test_a_count_gets_its_tail_unless_it_is_named_poisson():
    data = pd.read_csv(shared("mixed/earthquakes.csv"))
    post = dn.fit(dn.Network("count", numeric=["count"]), data, seed=1)
    lower, upper = post.query("count>=30").interval()
    assert lower < (data["count"] >= 30).mean() < upper
    named = dn.fit(dn.Network("count", nodes={"count": dn.Poisson()}), data)
    assert named.query("count>=30").interval()[1] < lower
    assert "Use NegativeBinomial()" in str(named.check_fit(seed=1))


@pytest.mark.parametrize("mean", [1e-4, 1e7])
def test_exponential_costs_get_their_mean(mean):
    costs = np.random.default_rng(0).exponential(mean, 1000)
    post = dn.fit("arm -> y", {"arm": np.arange(1000) % 2, "y": costs}, draws=500, seed=1)
    assert post.model.nodes["y"] == dn.Gamma()
    assert post.expect("y").mean == pytest.approx(costs.mean(), rel=0.01)


def test_a_cost_stays_positive_and_the_summary_says_why():
    data = coverage.costs(np.random.default_rng(0))
    post = dn.fit("arm -> cost", data, seed=1)
    assert post.query("cost<0").mean == 0
    assert "cost is LogNormal()" in repr(post)
    named = dn.fit(dn.Network("arm -> cost", nodes={"cost": dn.Gaussian()}), data, seed=1)
    assert named.query("cost<0").mean > 0.1
    assert "Use LogNormal()" in str(named.check_fit(seed=1))


@pytest.mark.slow
def test_imputed_and_predicted_values_stay_in_range(tmp_path):
    data = pd.read_csv(shared("mixed/airquality.csv"))
    names = ["Ozone", "Solar.R", "Wind", "Temp"]
    post = dn.fit(dn.Network({"Ozone": names[1:]}, numeric=names), data, seed=1)
    post.save(tmp_path / "air.nc")
    post = dn.load(tmp_path / "air.nc")
    copies = post.impute(data, n=30, seed=1)
    assert pd.concat(copies)[names].min(axis=None) == 0
    assert any("Solar.R below 0" in note for copy in copies for note in copy.attrs.get("notes", ()))
    for name in names[:2]:
        assert post.predict(data.head(20), name, interval=0.999).min(axis=None) >= 0


def test_one_negative_case_opens_the_range():
    data = {"y": np.random.default_rng(0).uniform(0, 1, 50)}
    post = dn.fit(dn.Network("y", nodes={"y": dn.Gaussian()}), data)
    before, after = (
        own.predict({"y": [None]}, "y", interval=0.99).loc[0, "new lower"]
        for own in (post, post.update({"y": [-0.01]}))
    )
    assert after < before == 0
    assert post.impute({"y": [-1.0, *[None] * 300]}, n=1, seed=1)[0]["y"].nsmallest(2).tolist() == [-1, 0]


def test_plain_data_stays_gaussian_with_no_more_terms():
    model = dn.Network("x -> y, z -> y, a -> y", numeric=["x", "y", "z"])
    others = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = {"x": rng.normal(50, 10, 200), "z": rng.gamma(2, size=200), "a": rng.integers(3, size=200)}
        y = rng.normal(100 + seed % 2 * (data["x"] + 5 * data["z"]), 15).round(seed % 3)
        others += chosen(model, data | {"y": y}).unsettled != dn.Gaussian()
    assert others <= 2  # at 1 in 100, more happens under 1 time in 100


def test_terms_are_found_only_where_they_are_left_open():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    a = rng.integers(2, size=300)
    data = {"x": x, "a": a, "y": rng.normal(x**2 + a * x)}
    for nodes, terms in [
        ({}, {"x^2", "x:a"}),
        ({"y": dn.Gaussian(terms="auto")}, {"x^2", "x:a"}),
        ({"y": dn.Gaussian()}, set()),
        ({"y": dn.Gaussian(terms="x:a")}, {"x:a"}),
    ]:
        assert set(chosen(dn.Network("x -> y, a -> y", nodes=nodes), data).terms) == terms


def test_a_category_with_a_numeric_parent_is_a_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    post = dn.fit("x -> y", {"x": x, "y": rng.logistic(size=400) < x**2 - 1}, seed=1)
    assert "y is Logistic(terms=('x^2',))" in repr(post)


def test_cases_too_many_to_keep_choose_alike():
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=250_000))
    post = dn.fit("x -> y", {"x": x, "y": rng.lognormal(x / 2 + x**2 / 5)})
    assert post._fitted.cases is None
    assert post.model.nodes["y"].unsettled == dn.LogNormal(terms=["x^2"])
    found = post.coefficients("y")
    assert (np.abs(found["mean"] - [0, 0.5, 0.2, 1]) < 4 * found["sd"]).all()


PEERS = {
    "insurance": (
        {"Claims": ["District", "Group", "Age"]},
        {"Age": ["<25", "25-29", "30-35", ">35"]},
        dn.Poisson(exposure="Holders"),
        {"District=4": (0.2342, 0.0617), "Age=>35": (-0.5367, 0.07)},
        -184.371,
    ),
    "quine": (
        {"Days": ["Eth", "Sex", "Age", "Lrn"]},
        {},
        dn.NegativeBinomial(),
        {"Eth=N": (-0.5694, 0.1533), "Sex=M": (0.0823, 0.1599)},
        -546.576,
    ),
}
"""From R's glm and MASS: coefficients with their standard errors, and the log-likelihood."""


@pytest.mark.parametrize("name", PEERS)
def test_counts_match_r(name):
    arcs, states, node, expected, log_likelihood = PEERS[name]
    (y,) = arcs
    data = pd.read_csv(shared(f"grouped/{name}.csv"))
    model = dn.Network(arcs, states, nodes={y: node}, covariates=[])
    found = dn.fit(model, data, seed=1).coefficients(y)
    for term, (value, error) in expected.items():
        assert found.loc[term, "mean"] == pytest.approx(value, abs=error / 3)
        assert 0.9 < found.loc[term, "sd"] / error < 1.2
    best = dn.estimate(model, data)
    without = dn.log_likelihood(best.network, data.assign(**{y: None}))
    assert best.log_likelihood - without == pytest.approx(log_likelihood, abs=1e-3)


@pytest.mark.parametrize("nodes", [{"accel": dn.Gaussian(terms="s(times)")}, {}], ids=["named", "chosen"])
def test_a_curve_matches_mgcv(nodes):
    post = dn.fit(dn.Network("times -> accel", nodes=nodes), shared("grouped/mcycle.csv"), seed=1)
    assert post.model.nodes["accel"].terms == ("s(times)",)
    for at, value, error in [(10, -0.6, 7.3), (20, -112.7, 6.4), (30, 29.4, 7.5), (40, 3.9, 7.8)]:
        found = post.expect("accel", {"times": at})
        assert found.mean == pytest.approx(value, abs=error / 3)
        assert 0.85 < found.sd / error < 1.2


def test_an_unnamed_exposure_keeps_its_mean():
    rng = np.random.default_rng(0)
    years = rng.exponential(2, 1000)
    data = pd.DataFrame({"years": years, "fits": rng.poisson(3 * years)})
    post = dn.fit(dn.Network("years -> fits", nodes={"fits": dn.Poisson(exposure="years")}), data, seed=1)
    found = post.expect("years")
    assert abs(found.mean - years.mean()) < found.sd
