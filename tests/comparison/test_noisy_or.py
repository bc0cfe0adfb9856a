"""A noisy-OR node: a rash from the treatment of arm b, or from a leak. Against quadrature."""

from scipy.stats import bernoulli, beta

from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import CASES, by_dirinet, by_pymc, grid

TREATED = (CASES.arm == "b").to_numpy()


def exact(leaks_in_both_arms=True):
    """P(no rash) = (1 − leak) · (1 − strength) if treated. The leak is Beta(1, 3), the strength uniform."""
    leak, strength = grid((0, 1), (0, 1), points=200)
    spared = (1 - leak * (leaks_in_both_arms | ~TREATED)) * (1 - strength * TREATED)
    likelihood = bernoulli.logpmf(CASES.rash, 1 - spared).sum(axis=-1, keepdims=True)
    return by_quadrature(beta.logpdf(leak, 1, 3) + likelihood, [leak, strength])


def test_pymc_has_the_moments_of_the_integral():
    assert distance_in_moments(by_pymc("rash"), *exact()) < LIMIT


def test_so_has_fit():
    assert distance_in_moments(coefficients_of(by_dirinet(), "rash"), *exact()) < LIMIT


def test_a_strength_that_included_the_leak_would_show():
    assert distance_in_moments(by_pymc("rash"), *exact(leaks_in_both_arms=False)) > LIMIT
