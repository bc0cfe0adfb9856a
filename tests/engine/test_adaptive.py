"""Gaps that the rest of a case says much about, against plain sums over a fine grid or all settings."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import binom, norm, poisson

import dirinet as dn

GRID, STEP = np.linspace(-11, 11, 44001, retstep=True)
PRIOR = norm.logpdf(GRID) + np.log(STEP)


def network(nodes, **tables):
    return dn.Network({"y": list(tables)[:-1]}, numeric=list(tables), nodes=nodes, tables=tables)


def curved(slope, bend, sd):
    return network({"y": dn.Gaussian(terms=["x^2"])}, x=[0, 1], y=[0, slope, bend, sd])


def log_likelihoods(model, values):
    gaps = dict.fromkeys(model.variables, np.nan)
    return [dn.log_likelihood(model, pd.DataFrame(gaps | {"y": [y]})) for y in values]


@pytest.mark.parametrize(("slope", "bend", "sd"), [(3, 0.4, 0.15), (0, 1, 0.1), (0.5, 1, 0.01)])
def test_a_narrow_child_with_one_mode_or_two(slope, bend, sd):
    values = [-0.05, 0.013, 0.4, 3, 80]
    exact = [logsumexp(PRIOR + norm.logpdf(y, slope * GRID + bend * GRID**2, sd)) for y in values]
    assert log_likelihoods(curved(slope, bend, sd), values) == pytest.approx(exact, abs=1e-3)


def test_large_counts_with_two_missing_parents():
    model = network({"y": dn.Poisson()}, x=[0, 1], w=[0, 1], y=[6, 0.6, 0.8])
    exact = [logsumexp(PRIOR + poisson.logpmf(y, np.exp(6 + GRID))) for y in (3, 400, 9000)]
    assert log_likelihoods(model, (3, 400, 9000)) == pytest.approx(exact, abs=1e-3)


def test_a_missing_count_that_its_child_nearly_shows():
    model, counts = network({"n": dn.Poisson()}, n=[400], y=[0, 1, 1]), np.arange(1000)
    logs = poisson.logpmf(counts, 400) + norm.logpdf(430.2, counts)
    assert log_likelihoods(model, [430.2]) == pytest.approx([logsumexp(logs)], abs=1e-6)
    with pytest.raises(dn.DirinetError, match="so far out"):
        log_likelihoods(model, [700])


def test_a_curved_ridge_is_integrated_or_refused():
    def ridge(sd):
        return network({"y": dn.Gaussian(terms=["x^2"])}, x=[0, 1], w=[0, 1], y=[0, 0, 0.5, 1, sd])

    exact = [logsumexp(PRIOR + norm.logpdf(y, GRID**2, np.hypot(0.5, 0.15))) for y in (0, 2, 6)]
    assert log_likelihoods(ridge(0.15), (0, 2, 6)) == pytest.approx(exact, abs=0.03)
    with pytest.raises(dn.DirinetError, match="Fill in one of those gaps"):
        log_likelihoods(ridge(1e-4), [2])


def test_an_estimate_tops_the_exact_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 3 * x + 0.4 * x**2 + rng.normal(0, 0.15, 200)
    data = pd.DataFrame({"x": np.where(np.arange(200) < 40, np.nan, x), "y": y})
    model = dn.Network("x -> y", numeric=["x", "y"], nodes={"y": dn.Gaussian(terms=["x^2"])})
    found = dn.estimate(model, data, seed=0)
    top = np.concatenate([found.network.coefficients(v).iloc[:, 0] for v in "xy"])

    def exact(mean, spread, a, b, c, sd):
        def logs(x, y):
            return norm.logpdf(x, mean, spread) + norm.logpdf(y, a + b * x + c * x**2, sd)

        summed = logsumexp(logs(GRID[::20], y[:40, None]), axis=1) + np.log(20 * STEP)
        return logs(x[40:], y[40:]).sum() + summed.sum()

    assert found.log_likelihood == pytest.approx(exact(*top), abs=1e-3)
    assert all(exact(*top + step) < exact(*top) for step in 0.002 * np.vstack([np.eye(6), -np.eye(6)]))


@pytest.mark.parametrize("is_count", [False, True])
def test_the_interval_for_a_number_with_two_modes_or_a_narrow_count(is_count):
    rng = np.random.default_rng(0)
    x = rng.poisson(400, 2000) if is_count else rng.normal(size=2000)
    data = pd.DataFrame({"x": x, "y": rng.normal(x, 2) if is_count else rng.normal(x**2, 0.2)})
    nodes = {"x": dn.Poisson()} if is_count else {"y": dn.Gaussian(terms=["x^2"])}
    posterior = dn.fit(dn.Network("x -> y", numeric=["x", "y"], nodes=nodes), data, seed=0)
    found = posterior.predict(pd.DataFrame({"y": [420 if is_count else 4]}), "x", interval=0.95)
    grid = np.arange(1000) if is_count else GRID
    own = (
        poisson.pmf(grid, 400) * norm.pdf(420, grid, 2)
        if is_count
        else norm.pdf(grid) * norm.pdf(4, grid**2, 0.2)
    )
    ends = grid[np.searchsorted(own.cumsum() / own.sum(), [0.025, 0.975])]
    assert found[["new lower", "new upper"]].to_numpy()[0] == pytest.approx(ends, abs=0.02)


@pytest.fixture(scope="module")
def rare_causes():
    """Twenty parents of g, of which two are rare and strong. With the chance and the sum of each setting."""
    rng = np.random.default_rng(0)
    chances, slopes = np.r_[0.03, 0.03, [0.1] * 18], np.r_[10, 8, rng.normal(size=18)]
    data = pd.DataFrame(1 * (rng.random((20_000, 20)) < chances)).add_prefix("b")
    model = dn.Network(
        {"g": list(data)}, dict.fromkeys(data, ("0", "1")), nodes={"g": dn.Gaussian()}, covariates=[]
    )
    data["g"] = rng.normal(data @ slopes, 0.3)
    fitted = dn.estimate(model, data).network
    intercept, *slopes, sd = fitted.coefficients("g").iloc[:, 0]
    sums, weights = np.array([intercept]), np.ones(1)
    for chance, slope in zip(data.mean(), slopes, strict=False):
        sums, weights = np.r_[sums, sums + slope], np.r_[weights * (1 - chance), weights * chance]
    return model, data, fitted, sums, weights, sd


def blank_but(data, g):
    return pd.DataFrame(dict.fromkeys(data, np.nan) | {"g": g})


def test_sampled_settings_find_the_rare_parents_that_an_outcome_needs(rare_causes):
    _, data, fitted, sums, weights, sd = rare_causes
    for g in (5, 9, 18, 23):
        exact = np.log(weights @ norm.pdf(g, sums, sd))
        assert dn.log_likelihood(fitted, blank_but(data, [g])) == pytest.approx(exact, abs=0.25)


def test_the_gaps_of_such_a_case_have_their_distribution(rare_causes):
    model, data, _, sums, weights, sd = rare_causes
    posterior = dn.fit(model, data, seed=0)
    found = posterior.gap_probabilities(blank_but(data, [9]), draws=10).iloc[1::2, -1]
    weights = weights * norm.pdf(9, sums, sd)
    exact = [weights.reshape(-1, 2, 2**at)[:, 1].sum() / weights.sum() for at in range(20)]
    assert found.to_numpy() == pytest.approx(exact, abs=0.08)
    for filled in posterior.impute(blank_but(data, [18]), n=3, seed=0):
        assert sums[filled.iloc[0, :20].to_numpy(int) @ 2 ** np.arange(20)] == pytest.approx(18, abs=4 * sd)


def test_an_outcome_that_only_a_few_settings_can_give_is_refused(rare_causes):
    _, data, fitted, *_ = rare_causes
    values = fitted.coefficients("g").iloc[:, 0].to_numpy()
    sharp = fitted.replace(tables={**{v: [0.5, 0.5] for v in data.columns[:20]}, "g": [*values[:-1], 1e-4]})
    with pytest.raises(dn.DirinetError, match="Fill in one of those gaps"):
        dn.log_likelihood(sharp, blank_but(data, [9]))


def test_a_number_is_predicted_for_a_blank_case_beside_others():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(1 * (rng.random((20_000, 22)) < 0.3)).add_prefix("b")
    model = dn.Network(
        {"g": list(data)}, dict.fromkeys(data, ("0", "1")), nodes={"g": dn.Gaussian()}, covariates=[]
    )
    data["g"] = rng.normal(data.sum(axis=1), 1)
    n_gaps = np.array([3, 22, 0, 14])
    cases = pd.DataFrame(np.where(np.arange(22) < n_gaps[:, None], np.nan, 0)).add_prefix("b")
    found = dn.fit(model, data, seed=0).predict(cases, "g", interval=0.9)
    assert "Those are sampled" in str(found.attrs["notes"])
    assert found["mean"].to_numpy() == pytest.approx(0.3 * n_gaps, abs=0.15)
    sums = np.arange(23)[:, None]
    for end, tail in ("new lower", 0.05), ("new upper", 0.95):
        below = (binom.pmf(sums, n_gaps, 0.3) * norm.cdf(found[end].to_numpy() - sums)).sum(axis=0)
        assert below == pytest.approx(tail, abs=0.015)
