"""The hierarchical prior on a binary variable, against quadrature over its mean and strength."""

import itertools

import numpy as np
import pytest
from scipy.special import betaln
from scipy.stats import norm

import dirinet as dn
from dirinet.learning.evidence import annealed
from tests.models.helpers import LIMIT, grid_moments, midpoints, problem_of, sampled, worst_error

COUNTS = np.array([[9, 1], [6, 2], [2, 0], [0, 0]])
SHARES = [0.4, 0.3, 0.2, 0.1]


def case(gaps, strength=2.0, spread=1.5):
    """A → B with A fixed, and `gaps` cases of B = second state in which A is missing."""
    data = {"A": [1, 1, 2, 2, 3, 3, 4, 4, None], "B": [0, 1] * 4 + [1], "n": [*COUNTS.ravel(), gaps]}
    prior = dn.Prior(dn.Hierarchical(strength, spread), {"A": dn.Fixed(SHARES)})
    return problem_of(dn.Network("A -> B", states={"A": 4}), data, prior, weights="n")


def quadrature(gaps):
    """log P(D), and the means of μ, log s and each row's first cell."""
    mean, log_s = np.ix_(midpoints(400), midpoints(300, -8, 10))
    a, b = mean * np.exp(log_s), (1 - mean) * np.exp(log_s)
    terms = []
    for filled in itertools.product(range(4), repeat=gaps):
        counts = COUNTS + np.outer(np.bincount(np.array(filled, int), minlength=4), [0, 1])
        log_p = norm.logpdf(log_s, np.log(2), 1.5) + counts.sum(axis=1) @ np.log(SHARES)
        log_p = log_p + sum(betaln(a + x, b + y) - betaln(a, b) for x, y in counts)
        log_mass, expect = grid_moments(log_p, mean, log_s)
        terms.append(
            [log_mass, expect(mean), expect(log_s), *(expect((a + x) / (a + b + x + y)) for x, y in counts)]
        )
    log_masses, *means = np.array(terms).T
    total = np.logaddexp.reduce(log_masses)
    return total, np.array(means) @ np.exp(log_masses - total)


def summaries(draws):
    shared_ones = [draws.shared["mean of B=0"], np.log(draws.shared["strength of B"])]
    return np.concatenate([shared_ones, np.exp(draws.log_theta[::2])])


@pytest.mark.parametrize(
    ("method", "gaps"),
    [("gibbs", 0), ("gibbs", 2), ("nuts", 0), pytest.param("nuts", 2, marks=pytest.mark.slow)],
)
def test_the_samplers_match_quadrature(method, gaps):
    assert worst_error(summaries(sampled(case(gaps), method)), quadrature(gaps)[1]) < LIMIT


@pytest.mark.parametrize("wrong", [{"strength": 3.0}, {"spread": 0.7}])
def test_quadrature_catches_another_prior(wrong):
    assert worst_error(summaries(sampled(case(0, **wrong), "gibbs")), quadrature(0)[1]) > LIMIT


@pytest.mark.parametrize("gaps", [0, 2])
def test_the_marginal_likelihood_matches_quadrature(gaps):
    found = annealed(case(gaps), np.random.default_rng(0), everything=True)
    assert found.error < 0.2
    assert abs(found.value - quadrature(gaps)[0]) < LIMIT * found.error


def test_a_huge_strength_makes_the_rows_one():
    draws = sampled(case(0, strength=1e14, spread=0.1), "gibbs")
    assert worst_error(np.exp(draws.log_theta[::2]), 18 / 22) < LIMIT
