"""Closed forms for a row that is one of a finite set of candidates, given complete data.

The source is Darwiche, *Modeling and Reasoning with Bayesian Networks*, section 18.3. A `FiniteRow` holds the
candidates θ, and the logarithms of their probabilities P(θ). `counts` holds the numbers of cases N_x along
its first axis; a second axis gives one result for each of several sets of counts.
"""

import numpy as np

from dirinet.core.arrays import Floats, log, log_sum_exp, with_axes_of
from dirinet.core.priors.rows import FiniteRow


def log_joint(prior: FiniteRow, counts: Floats) -> Floats:
    """log P(θ, D) = log P(θ) + Σ_x N_x log θ_x, for each candidate."""
    return with_axes_of(counts, prior.log_weights) + prior.log_likelihoods(counts)


def log_marginal_likelihood(prior: FiniteRow, counts: Floats) -> Floats:
    """log P(D) = log Σ_θ P(θ, D)."""
    return log_sum_exp(log_joint(prior, counts), axis=0)


def posterior(prior: FiniteRow, counts: Floats) -> FiniteRow:
    """Bayes' rule: P(θ | D) = P(θ, D) / P(D)."""
    return FiniteRow(prior.candidates, log_joint(prior, counts) - log_marginal_likelihood(prior, counts))


def bayesian_estimate(row: FiniteRow) -> Floats:
    """The mean, Σ_θ P(θ) θ_x."""
    return row.candidates.T @ np.exp(row.log_weights)


def map_estimate(prior: FiniteRow, counts: Floats) -> Floats:
    """The candidate with the greatest P(θ | D); the first, in a tie."""
    return prior.candidates[np.argmax(log_joint(prior, counts))]


def ml_estimate(prior: FiniteRow, counts: Floats) -> Floats:
    """The candidate with the greatest P(D | θ); the first, in a tie."""
    return prior.candidates[np.argmax(prior.log_likelihoods(counts))]


def variance(row: FiniteRow) -> Floats:
    """Σ_θ P(θ) (θ_x − m_x)², where m is the mean."""
    mean = bayesian_estimate(row)
    squares = (with_axes_of(mean[None], row.candidates) - mean) ** 2
    return (np.exp(row.log_weights)[:, None] * squares).sum(axis=0)


def log_probability(row: FiniteRow, theta: Floats) -> float:
    """log P(θ), which is −∞ if θ is no candidate."""
    equal = np.isclose(row.candidates, theta, rtol=1e-9, atol=0).all(axis=1)
    return float(log(np.exp(row.log_weights[equal]).sum()))
