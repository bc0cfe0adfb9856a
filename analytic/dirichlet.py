"""Closed forms for a row with a Dirichlet prior, given complete data.

The source is Darwiche, *Modeling and Reasoning with Bayesian Networks*, section 18.4. `alpha` holds the
exponents ψ_x, and `counts` the numbers of cases N_x; ψ and N are their sums. States lie along the first axis,
and further axes hold other rows. An exponent of 0 marks an impossible state, which takes no part.
"""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.special import log_rising


def posterior(alpha: Floats, counts: Floats) -> Floats:
    """The posterior is a Dirichlet too, with the exponents ψ_x + N_x."""
    return alpha + counts


def bayesian_estimate(alpha: Floats) -> Floats:
    """The mean, ψ_x / ψ. For the posterior's exponents that is (ψ_x + N_x) / (ψ + N)."""
    return alpha / alpha.sum(axis=0)


def map_estimate(alpha: Floats, counts: Floats) -> Floats:
    """The posterior's mode, (ψ_x + N_x − 1) / (ψ + N − K) for K states. It needs every ψ_x + N_x ≥ 1.

    It is NaN if they all equal 1, since the density is then flat.
    """
    excess = np.maximum(counts + (alpha - 1), 0)  # below 0 for impossible states, and by rounding
    return ml_estimate(excess)


def ml_estimate(counts: Floats) -> Floats:
    """N_x / N, or NaN for a row with no cases."""
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=0)


def variance(alpha: Floats) -> Floats:
    """m_x (1 − m_x) / (ψ + 1), where m is the mean."""
    mean = bayesian_estimate(alpha)
    return mean * (1 - mean) / (alpha.sum(axis=0) + 1)


def log_marginal_likelihood(alpha: Floats, counts: Floats) -> Floats:
    """The logarithm of Γ(ψ)/Γ(ψ + N) · ∏_x Γ(ψ_x + N_x)/Γ(ψ_x), for the cases in their order."""
    return log_rising(alpha, counts).sum(axis=0) - log_rising(alpha.sum(axis=0), counts.sum(axis=0))


def log_density(alpha: Floats, theta: Floats) -> Floats:
    """The logarithm of Γ(ψ)/∏_x Γ(ψ_x) · ∏_x θ_x^(ψ_x − 1)."""
    from scipy.special import gammaln, xlogy

    by_state = np.where(alpha > 0, xlogy(alpha - 1, theta), np.where(theta > 0, -np.inf, 0.0))
    return gammaln(alpha.sum(axis=0)) + (by_state - gammaln(np.where(alpha > 0, alpha, 1))).sum(axis=0)
