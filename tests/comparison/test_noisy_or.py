"""A noisy-OR node: a rash from the treatment of arm b, or from a leak. Against quadrature."""

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import bernoulli, beta, norm

import dirinet as dn
from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import CASES, NETWORK, by_dirinet, by_pymc, grid

TREATED = (CASES.arm == "b").to_numpy()


def exact(leaks_in_both_arms=True, is_sparse=True):
    """P(no rash) = (1 − leak) · (1 − strength) if treated. The leak is Beta(1, 3).

    The strength is Beta(1, B) for B = 1, 10, 100 or 1,000. With one cause, the tilt only sets their chances.
    """
    leak, log_odds = grid((0, 1), (-22, 14), points=200)
    strength = expit(log_odds)
    tilts = norm.ppf((np.arange(2000) + 0.5) / 2000, 0, 2)
    chances = softmax(np.outer(tilts, range(4)), axis=1).mean(axis=0) if is_sparse else [1, 0, 0, 0]
    density = beta.pdf(strength, 1, [1, 10, 100, 1000]) @ chances
    prior = beta.logpdf(leak, 1, 3) + np.log(density[..., None] * strength * (1 - strength))
    spared = (1 - leak * (leaks_in_both_arms | ~TREATED)) * (1 - strength * TREATED)
    likelihood = bernoulli.logpmf(CASES.rash, 1 - spared).sum(axis=-1, keepdims=True)
    return by_quadrature(prior + likelihood, [leak, strength])


def test_pymc_has_the_moments_of_the_integral():
    assert distance_in_moments(by_pymc("rash"), *exact()) < LIMIT


def test_so_has_fit():
    assert distance_in_moments(coefficients_of(by_dirinet(), "rash"), *exact()) < LIMIT


def test_so_have_the_steps_that_gibbs_takes():
    model = dn.Network("arm -> rash", {"arm": ["a", "b"]}, nodes={"rash": NETWORK.nodes["rash"]})
    post = dn.fit(model, CASES, method="gibbs", draws=2000, chains=2, seed=1)
    assert distance_in_moments(coefficients_of(post, "rash"), *exact()) < LIMIT


def test_a_strength_that_included_the_leak_would_show():
    assert distance_in_moments(by_pymc("rash"), *exact(leaks_in_both_arms=False)) > LIMIT


def test_a_uniform_strength_would_show():
    assert distance_in_moments(by_pymc("rash"), *exact(is_sparse=False)) > LIMIT
