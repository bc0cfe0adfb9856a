"""A logistic node: cure on dose. There is no closed form, so the reference is quadrature."""

from scipy.special import expit
from scipy.stats import bernoulli, norm, t

from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import CASES, STANDARD_DOSE, by_dirinet, by_pymc, grid

SLOPE = t(4, scale=2)


def exact(slope=SLOPE):
    """The log odds are a + b · z, where z = (dose − 5) / 2, a ~ Normal(0, 5) and b ~ t₄(0, 2)."""
    a, b = grid((-15, 15), (-5, 35), points=300)
    likelihood = bernoulli.logpmf(CASES.cured, expit(a + b * STANDARD_DOSE)).sum(axis=-1, keepdims=True)
    return by_quadrature(norm.logpdf(a, 0, 5) + slope.logpdf(b) + likelihood, [a - b * 5 / 2, b / 2])


def test_pymc_has_the_moments_of_the_integral():
    assert distance_in_moments(by_pymc("cured"), *exact()) < LIMIT


def test_so_has_fit():
    assert distance_in_moments(coefficients_of(by_dirinet(), "cured"), *exact()) < LIMIT


def test_a_slope_whose_scale_is_not_learned_would_show():
    assert distance_in_moments(by_pymc("cured"), *exact(norm(0, 2))) > LIMIT
