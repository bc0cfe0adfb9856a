"""Turning draws into numbers that are uniform on (0, 1) if the draws have the right distribution.

A draw x becomes F(x), where F is the exact distribution function, or else the ranks in two samples together.
Whatever the shape of the distribution, tests on these numbers have the same null distribution.
"""

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.posterior.marginals import Atoms, BetaMixture, Marginal

_BINS = 80
_TINY_LOG = -100.0
_NEGLIGIBLE_WEIGHT = 1e-14
_DECIMALS = 9


def through_marginal(marginal: Marginal, odds: Floats, typical: Floats, rng: np.random.Generator) -> Floats:
    """F(θ) for draws of a cell's log-odds; NaN for a draw that the cell cannot take.

    F is computed at a few cuts, and each draw is placed at random within the step that it falls in. That is
    exactly uniform wherever the cuts lie, serves finite rows too, and is quick for mixtures of many terms.
    The cuts are quantiles of the `typical` log-odds, which must be independent of the draws.
    """
    from scipy.special import expit

    if isinstance(marginal, BetaMixture) and not marginal.b.any():  # the row's only possible state
        marginal = Atoms(np.ones(1), np.ones(1))
    if isinstance(marginal, Atoms):
        theta = expit(odds)
        step = np.searchsorted((marginal.values[1:] + marginal.values[:-1]) / 2, theta)
        heights = np.cumsum(marginal.weights)[:-1]
        possible = np.abs(theta - marginal.values[step]) < 10.0**-_DECIMALS
    else:
        cuts = np.sort(typical)[np.arange(1, _BINS) * len(typical) // _BINS]
        step = np.searchsorted(cuts, odds)
        heights = cdf_at_odds(marginal, cuts)
        possible = ~np.isnan(odds)
    edges = np.concatenate([[0.0], heights, [1.0]])
    return np.where(possible, edges[step] + rng.random(odds.shape) * np.diff(edges)[step], np.nan)


def cdf_at_odds(marginal: BetaMixture, odds: Floats) -> Floats:
    """P(log θ − log(1 − θ) ≤ odds), also where θ or 1 − θ is too small for a float.

    Near 0, the Beta(a, b) distribution function is x^a / (a B(a, b)), to a relative error of about b·x.
    """
    from scipy.special import betainc, betaln

    weights, a, b = (part[marginal.weights > _NEGLIGIBLE_WEIGHT] for part in marginal)
    upper = odds[:, None] > 0
    a, b, log_x = np.where(upper, b, a), np.where(upper, a, b), -np.logaddexp(0, np.abs(odds))[:, None]
    series = np.exp(np.minimum(a * log_x - log(a) - betaln(a, b), 0))
    beyond = np.where(log_x < _TINY_LOG, series, betainc(a, b, np.exp(log_x)))
    return np.where(upper, 1 - beyond, beyond) @ weights


def through_ranks(scores: Floats, rng: np.random.Generator) -> Floats:
    """(quantities, draws) each score's rank in its line, as a share. Ties, up to rounding, fall at random."""
    n = scores.shape[1]
    shuffled = rng.permutation(n)
    order = shuffled[np.argsort(settled(scores)[:, shuffled], axis=1, kind="stable")]
    shares = np.empty(scores.shape)
    np.put_along_axis(shares, order, (np.arange(n) + 0.5) / n, axis=1)
    return np.where(np.isnan(scores), np.nan, shares)


def settled(scores: Floats) -> Floats:
    """Finite scores, without the rounding errors that would make a constant seem to vary."""
    return np.clip(scores, -1e200, 1e200).round(_DECIMALS)
