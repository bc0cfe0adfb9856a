"""Closed forms for a Poisson node with a Gamma(a, b) prior on each rate, given complete data.

The source is Gelman and others, *Bayesian Data Analysis*, 3rd edition, section 2.6. The statistics are the
number of cases N, their total count T, and Σ log y!, for each setting of the parents.
"""

from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import FamilyValues, Residuals
from dirinet.core.nodes.poisson import Gamma, PoissonDistribution
from dirinet.core.special import log_rising


def posterior(prior: Gamma, statistics: Floats) -> Gamma:
    """Gamma(a + T, b + N)."""
    cases, total, _ = statistics
    return Gamma(prior.shape + total, prior.rate + cases)


def log_marginal_likelihood(node: PoissonDistribution, statistics: Floats) -> float:
    """The logarithm of Γ(a + T)/Γ(a) · b^a / (b + N)^(a + T) / ∏ y!."""
    (a, b) = node.prior
    (cases, total, log_factorials) = statistics
    return float(
        (log_rising(a, total) + a * np.log(b) - (a + total) * np.log(b + cases) - log_factorials).sum()
    )


def ml_estimate(statistics: Floats) -> Floats:
    """log(T / N). NaN for a setting with no cases."""
    cases, total, _ = statistics
    return np.log(np.maximum(total, 1e-300 * cases) / np.where(cases > 0, cases, np.nan))


def map_estimate(prior: Gamma, statistics: Floats, start: Floats) -> Floats:
    """The mode of the log rate, log((a + T) / (b + N))."""
    return posterior(prior, statistics).centre


def without_parents(statistics: Floats) -> Floats:
    return statistics.sum(axis=1, keepdims=True)


def residuals(node: PoissonDistribution, values: FamilyValues, statistics: Floats) -> Residuals:
    """Pearson's, from the mean count of each setting."""
    child = values[-1].ravel()
    groups = node.settings.occupied(values)[1]
    means = (np.bincount(groups, child) / np.bincount(groups))[groups]
    roots = np.sqrt(means)
    return Residuals((child - means) / (roots + (means == 0)), np.zeros((len(child), 0)), groups, roots)


def summaries(node: PoissonDistribution, after: Gamma, tails: Sequence[float]) -> Floats:
    """(4, rates) the mean a/b, the sd √a/b, and two quantiles."""
    from scipy.special import gammaincinv

    a, b = after
    return np.array([a, np.sqrt(a), *(gammaincinv(a, tail) for tail in tails)]) / b


def prediction(
    node: PoissonDistribution, after: Gamma, parents: FamilyValues, tails: Sequence[float]
) -> Floats:
    """(1 + 2 · tails, cases) the rate's mean and quantiles, and a new count's, which is negative binomial."""
    from scipy.stats import nbinom

    mean, _, *ends = summaries(node, after, tails)
    counts = [nbinom.ppf(tail, after.shape, after.rate / (1 + after.rate)) for tail in tails]
    return np.array([mean, *ends, *counts])[:, node.settings.of(parents)[0, :, 0]]


def chance_below(node: PoissonDistribution, after: Gamma, parents: FamilyValues, at: float) -> Floats:
    """(cases,) P(a new count ≤ at), under that negative binomial."""
    from scipy.stats import nbinom

    return nbinom.cdf(at, after.shape, after.rate / (1 + after.rate))[node.settings.of(parents)[0, :, 0]]
