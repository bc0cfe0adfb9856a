"""Counts and costs that are log-linear in an arm, with an exposure. The reference is quadrature."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import gamma, nbinom, norm, poisson, t

import dirinet as dn
from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.comparison.study import grid

ARM = np.repeat([0, 1], 10)
YEARS = np.tile([1.0, 2.0, 0.5, 3.0, 1.5], 4)
FITS = np.array([0, 7, 1, 2, 9, 3, 1, 0, 15, 2, 4, 21, 0, 9, 3, 12, 5, 6, 30, 1])


@cache
def fitted(kind, more=0):
    nodes = {"fits": kind(exposure="years"), "years": dn.LogNormal()}
    scales = {"fits": (6, 7), "years": (1.5, 1)}
    network = dn.Network("arm -> fits, years -> fits", nodes=nodes, scales=scales)
    return coefficients_of(dn.fit(network, {"arm": ARM, "years": YEARS, "fits": FITS + more}, seed=1), "fits")


def prior(a, b):
    """The log rate is a + b · (arm − ½), where a ~ Normal(log(6 / 1.5), 5) and b ~ t₄(0, 2)."""
    return norm.logpdf(a, np.log(4), 5) + t.logpdf(b, 4, scale=2)


def exact_poisson(years=YEARS):
    a, b = grid((0.5, 2.2), (-0.5, 2.2), points=60)
    likelihood = poisson.logpmf(FITS, years * np.exp(a + b * (ARM - 0.5))).sum(axis=-1, keepdims=True)
    return by_quadrature(prior(a, b) + likelihood, [a - b / 2, b])


def exact_negative_binomial(scale=1):
    """1/√size is half t₃. The size itself has too long a tail for its moments to be compared."""
    a, b, d = grid((0, 3), (-2, 3.5), (0, 2.5), points=36)
    means = YEARS * np.exp(a + b * (ARM - 0.5))
    likelihood = nbinom.logpmf(FITS, d**-2, 1 / (1 + means * d**2)).sum(axis=-1, keepdims=True)
    return by_quadrature(prior(a, b) + t.logpdf(d, 3, scale=scale) + likelihood, [a - b / 2, b, d])


def test_poisson_has_the_moments_of_the_integral():
    assert distance_in_moments(fitted(dn.Poisson), *exact_poisson()) < LIMIT


def test_an_exposure_that_is_a_fiftieth_too_long_would_show():
    assert distance_in_moments(fitted(dn.Poisson), *exact_poisson(1.02 * YEARS)) > LIMIT


@pytest.fixture
def negative_binomial():
    a, b, size = fitted(dn.NegativeBinomial)
    return np.array([a, b, size**-0.5])


def test_so_has_the_negative_binomial(negative_binomial):
    assert distance_in_moments(negative_binomial, *exact_negative_binomial()) < LIMIT


def test_a_prior_on_the_dispersion_that_is_half_as_wide_would_show(negative_binomial):
    assert distance_in_moments(negative_binomial, *exact_negative_binomial(0.5)) > LIMIT


def exact_gamma(scale=1):
    """Of the counts plus ½. 1/√shape is half t₃."""
    a, b, d = grid((0, 3), (-1.5, 3), (0.4, 1.8), points=36)
    means = YEARS * np.exp(a + b * (ARM - 0.5))
    likelihood = gamma.logpdf(FITS + 0.5, d**-2, scale=means * d**2).sum(axis=-1, keepdims=True)
    return by_quadrature(prior(a, b) + t.logpdf(d, 3, scale=scale) + likelihood, [a - b / 2, b, d])


def test_so_has_the_gamma_and_that_fault_would_show_too():
    a, b, shape = fitted(dn.Gamma, 0.5)
    found = np.array([a, b, shape**-0.5])
    assert distance_in_moments(found, *exact_gamma()) < LIMIT < distance_in_moments(found, *exact_gamma(0.5))
