"""Curves and groups in the predictor, against sums and integrals that are written out here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit, softmax

import dirinet as dn
from dirinet.core.nodes.base import Axis, Scale
from dirinet.core.nodes.smooths import Smooth, knots_for
from dirinet.core.states import States
from tests.core.nodes.test_kinds import slopes

KNOTS = [-1.0, 0.5, 2.0, 4.0, 7.0]
OPTIONS = {"terms": ["s(x)", "x:g"], "groups": ["g"], "knots": {"x": KNOTS}}
X, GROUP = Axis("x", (), "x", Scale(1, 2)), Axis("g", States("uvw"), "g")
KINDS = {
    "gaussian": (dn.Gaussian, 0),
    "log_normal": (dn.LogNormal, 0),
    "gamma": (dn.Gamma, 0),
    "poisson": (dn.Poisson, 0),
    "negative_binomial": (dn.NegativeBinomial, 0),
    "logistic": (dn.Logistic, 2),
    "multinomial": (dn.Logistic, 3),
    "ordinal": (dn.Ordinal, 3),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(3, 12))
def test_a_curve_is_a_natural_spline_whose_coefficients_measure_its_bends(seed, n):
    knots = np.cumsum(np.random.default_rng(seed).uniform(0.3, 2, n))
    x = np.linspace(knots[0] - 2, knots[-1] + 2, 8001)
    columns = Smooth(knots).columns(x)
    # The truncated powers of Hastie, Tibshirani and Friedman's equation 5.4, which go on straight.
    cubes = np.maximum(x - knots[:, None], 0) ** 3
    ratios = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    basis = np.vstack([x**0, x, ratios[:-1] - ratios[-1]]).T
    assert basis @ np.linalg.lstsq(basis, columns.T)[0] == pytest.approx(columns.T, abs=1e-7)
    bends = np.diff(columns, 2)
    products = bends @ bends.T
    assert products / products[0, 0] == pytest.approx(np.eye(n - 2), abs=1e-3)


def bound(kind, *, is_new=False):
    node, n_states = KINDS[kind]
    child = Axis("y", States("012"[:n_states]) if n_states else (), "y", Scale(3, 2))
    return node(**OPTIONS).bind("y", [X, child] if is_new else [X, GROUP, child])


def likelihood(kind, named, x, y, shift):
    """Of one case, where `shift(state)` is what its group adds to that state's predictor."""

    def eta(state=""):
        bends = [named[f"s(x)[{j + 1}]{state}"] for j in range(len(KNOTS) - 2)]
        curve = Smooth(np.array(KNOTS)).columns(np.array(x)) @ bends
        return named.get(f"intercept{state}", 0) + named[f"x{state}"] * x + curve + shift(state)

    size = named.get("size", named.get("shape"))
    return {
        "gaussian": lambda: stats.norm.pdf(y, eta(), named["sd"]),
        "log_normal": lambda: stats.lognorm.pdf(y, named["sd"], scale=np.exp(eta())),
        "gamma": lambda: stats.gamma.pdf(y, size, scale=np.exp(eta()) / size),
        "poisson": lambda: stats.poisson.pmf(y, np.exp(eta())),
        "negative_binomial": lambda: stats.nbinom.pmf(y, size, size / (size + np.exp(eta()))),
        "logistic": lambda: expit((2 * y - 1) * eta()),
        "multinomial": lambda: softmax([0, eta(" | y=1"), eta(" | y=2")])[y],
        "ordinal": lambda: np.diff(
            expit(np.array([-np.inf, named["cut 0 to 1"], named["cut 1 to 2"], np.inf]) - eta())
        )[y],
    }[kind]()


def drawn(node, rng, n):
    """Parameters, their coefficients by name, and the values of x and y in some cases."""
    parameters = 0.3 * rng.normal(size=node.size)
    named = dict(zip(map(str, node.labels), node.coefficients(parameters[:, None])[:, 0], strict=True))
    y = rng.integers(len(node.child.states), size=n) if node.child.states else rng.integers(1, 9, n) * 1.0
    return parameters, named, rng.uniform(-2, 8, n), y


@every_kind
def test_the_likelihood_and_its_gradient_in_known_groups(kind):
    rng = np.random.default_rng(1)
    node = bound(kind)
    parameters, named, x, y = drawn(node, rng, 9)
    g = np.arange(9) % 3
    weights = rng.random((1, 9))

    def of_case(x, y, g):
        return likelihood(kind, named, x, y, lambda s: named[f"g={g}{s}"] + named[f"x:g={g}{s}"] * x)

    expected = np.log(list(map(of_case, x, y, "uvw" * 3)))
    design = node.design([own[None, :, None] for own in (x, g, y)])
    assert node.log_density(parameters[:, None], design).ravel() == pytest.approx(expected)
    statistics = node.statistics(design, weights)
    assert node.log_likelihood(parameters, statistics)[0] == pytest.approx(weights[0] @ expected)
    assert node.log_heights(parameters[None], statistics)[1][0] == pytest.approx(
        slopes(lambda at: node.log_heights(at[None], statistics)[0][0], parameters), rel=1e-5, abs=1e-5
    )
    assert node.parameters(np.array(list(named.values()))) == pytest.approx(parameters)
    assert len(node.prior_texts()) == node.size


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "multinomial"])
def test_a_new_group_is_integrated_out(kind):
    node = bound(kind, is_new=True)
    parameters, named, (x,), (y,) = drawn(node, np.random.default_rng(2), 1)
    sd = np.hypot(named["sd(g)"], named["sd(x:g)"] * x)
    z = np.linspace(-7, 7, 141)
    heights = [likelihood(kind, named, x, y, lambda _, at=at: sd * at) for at in z] * stats.norm.pdf(z)
    found = node.log_density(parameters[:, None], node.design([np.full((1, 1, 1), own) for own in (x, y)]))
    assert np.exp(found.item()) == pytest.approx(integrate.trapezoid(heights, z), rel=1e-5)


@pytest.mark.parametrize("kind", ["negative_binomial", "multinomial"])
def test_the_draws_of_a_prior_with_blocks_follow_its_density(kind):
    """Then E[score] = 0 for each parameter, and E[score · effect] = −1."""
    prior = bound(kind).prior
    draws = prior.draws(np.random.default_rng(0), 8000).T

    def largest_z(draws):
        scores = prior.log_densities(draws)[1]
        scores[:, prior.scales.stop :] *= draws[:, prior.scales.stop :]
        scores[:, prior.scales.stop :] += 1
        return np.abs(stats.ttest_1samp(scores, 0).statistic).max()

    wider = np.where(np.arange(draws.shape[1]) < prior.scales.stop, 1, 1.1)
    assert largest_z(draws) < 4.5 < largest_z(wider * draws)


def test_the_knots_do_not_give_away_an_extreme_case():
    incomes = np.append(np.random.default_rng(0).lognormal(10, 0.5, 300), 5e6)
    knots = knots_for(incomes, Scale())
    assert incomes.min() < min(knots) < max(knots) < 2e5
