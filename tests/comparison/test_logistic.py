"""A logistic node: cure on dose. There is no closed form, so the reference is quadrature."""

from scipy.special import expit
from scipy.stats import bernoulli, norm

from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import CASES, STANDARD_DOSE, by_dirinet, by_pymc, grid


def exact(slope_sd=2.5):
    """The log odds are a + b · z, where z = (dose − 5) / 2, a ~ Normal(0, 5) and b ~ Normal(0, 2.5)."""
    a, b = grid((-10, 10), (-5, 15), points=200)
    likelihood = bernoulli.logpmf(CASES.cured, expit(a + b * STANDARD_DOSE)).sum(axis=-1, keepdims=True)
    return by_quadrature(
        norm.logpdf(a, 0, 5) + norm.logpdf(b, 0, slope_sd) + likelihood, [a - b * 5 / 2, b / 2]
    )


def test_pymc_has_the_moments_of_the_integral():
    assert distance_in_moments(by_pymc("cured"), *exact()) < LIMIT


def test_so_has_fit():
    assert distance_in_moments(coefficients_of(by_dirinet(), "cured"), *exact()) < LIMIT


def test_a_prior_that_is_a_fifth_too_narrow_would_show():
    assert distance_in_moments(by_pymc("cured"), *exact(slope_sd=2)) > LIMIT
