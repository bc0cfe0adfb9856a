"""An ordinal node: pain on dose, against quadrature."""

import numpy as np
from scipy.special import expit
from scipy.stats import logistic, norm, t

from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import CASES, STANDARD_DOSE, by_dirinet, by_pymc, grid


def exact(cut_prior=logistic):
    """logit P(pain ≤ k) = cut_k − b · z, where z = (dose − 5) / 2 and b ~ t₄(0, 2).

    Uniform shares at z = 0 make the cuts an ordered pair from the standard logistic distribution.
    """
    b, low, width = grid((-6, 3), (-7, 3), (0, 8), points=60)
    first, second = (expit(cut - b * STANDARD_DOSE) for cut in (low, low + width))
    likelihood = np.log(np.choose(CASES.pain.to_numpy(), [first, second - first, 1 - second]))
    prior = t.logpdf(b, 4, scale=2) + cut_prior.logpdf(low) + cut_prior.logpdf(low + width)
    in_units = [b / 2, low + b * 5 / 2, low + width + b * 5 / 2]
    return by_quadrature(prior + likelihood.sum(axis=-1, keepdims=True), in_units)


def test_pymc_has_the_moments_of_the_integral():
    assert distance_in_moments(by_pymc("pain"), *exact()) < LIMIT


def test_so_has_fit():
    assert distance_in_moments(coefficients_of(by_dirinet(), "pain"), *exact()) < LIMIT


def test_a_nearly_flat_prior_on_the_cuts_would_show():
    assert distance_in_moments(by_pymc("pain"), *exact(cut_prior=norm(0, 10))) > LIMIT
