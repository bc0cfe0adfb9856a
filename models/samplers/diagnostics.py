"""R-hat and effective sample sizes for many cells at once.

These are the rank-normalised split statistics of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
as in ArviZ, computed for thousands of cells in a fraction of a second. Arrays are (cells, chains, draws).
A cell that never varies, or has fewer than four draws in a chain, gets NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.kernels import kernel


class Diagnostics(NamedTuple):
    """Each is (cells,)."""

    rhat: Floats
    """The larger of the R-hats for location and for spread."""
    ess_bulk: Floats
    ess_tail: Floats
    """The smaller of the effective sizes for the 5% and 95% quantiles."""


def diagnose(draws: Floats) -> Diagnostics:
    """R-hat, and the bulk and tail effective sizes."""
    result = np.full((3, len(draws)), np.nan)
    if draws.shape[2] < 4:
        return Diagnostics(*result)
    for here in chunks(len(draws), 4 * math.prod(draws.shape[1:])):
        halves = np.maximum(_split(draws[here]), -1e300)  # log 0 ranks lowest, but has no distance
        scores, (low, median, high) = _normal_scores(halves)
        folded = _normal_scores(np.abs(halves - median))[0]
        result[0, here] = np.fmax(_rhat(scores), _rhat(folded))
        result[1, here] = _ess(scores)
        result[2, here] = np.fmin(_ess((halves <= low).astype(float)), _ess((halves <= high).astype(float)))
    return Diagnostics(*result)


def effective_size(draws: Floats) -> Floats:
    """(cells,) the effective size for the mean, with no ranking: its standard error is sd / √size."""
    return _ess(_split(draws)) if draws.shape[2] >= 4 else np.full(len(draws), np.nan)


def _split(draws: Floats) -> Floats:
    """Each chain as two, so that a drift within a chain counts as disagreement."""
    half = draws.shape[2] // 2
    return np.ascontiguousarray(np.concatenate([draws[..., :half], draws[..., -half:]], axis=1), dtype=float)


def _normal_scores(draws: Floats) -> tuple[Floats, Floats]:
    """The normal quantile of each draw's rank in its cell, and the cells' 5%, 50% and 95% points."""
    from scipy.special import ndtri

    flat = draws.reshape(len(draws), -1)
    n = flat.shape[1]
    order = np.argsort(flat, axis=1)
    by_half_rank = ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))
    places = np.array([0.05, 0.5, 0.95]) * (n - 1)
    below, above = (np.take_along_axis(flat, order[:, places.astype(int) + i], axis=1) for i in (0, 1))
    points = below + (above - below) * (places % 1)
    return _by_rank(flat, order, by_half_rank).reshape(draws.shape), points.T[..., None, None]


@kernel()
def _by_rank(values: Floats, order: Ints, by_half_rank: Floats) -> Floats:
    """Look up twice each value's rank. Ties share their mean rank."""
    scores = np.empty(values.shape)
    for cell in range(len(values)):
        line, at, first = values[cell], order[cell], 0
        for last in range(len(at)):
            if last + 1 == len(at) or line[at[last + 1]] != line[at[first]]:
                for tied in range(first, last + 1):
                    scores[cell, at[tied]] = by_half_rank[first + last]
                first = last + 1
    return scores


def _rhat(draws: Floats) -> Floats:
    n = draws.shape[2]
    within, between = draws.var(axis=2, ddof=1).mean(axis=1), draws.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((n - 1) / n + between / within)


def _ess(draws: Floats) -> Floats:
    n_chains, n = draws.shape[1:]
    means = draws.mean(axis=2)
    times = _autocorrelation_times(draws - means[..., None], means.var(axis=1, ddof=1))
    constant = (draws == draws[:, :1, :1]).all(axis=(1, 2))
    return np.where(constant, np.nan, n_chains * n / np.maximum(times, 1 / math.log10(n_chains * n)))


@kernel()
def _autocorrelation_times(centred: Floats, between: Floats) -> Floats:
    """1 + 2 Σ ρ_lag, summed in pairs for as long as they are positive and falling (Geyer, 1992)."""
    n = centred.shape[2]
    times = np.full(len(centred), np.nan)
    for cell in range(len(centred)):
        variance = _autocovariance(centred[cell], 0)
        within, total = variance * n / (n - 1), variance + between[cell]
        if not total > 0:
            continue
        time, least = -1.0, math.inf
        for lag in range(0, n - 1, 2):
            even = 1 - (within - _autocovariance(centred[cell], lag)) / total if lag else 1.0
            odd = 1 - (within - _autocovariance(centred[cell], lag + 1)) / total
            if even + odd <= 0 or lag + 4 >= n:
                time += max(even, 0.0)
                break
            least = min(least, even + odd)
            time += 2 * least
        times[cell] = time
    return times


@kernel(fastmath=True)
def _autocovariance(centred: Floats, lag: int) -> float:
    total = 0.0
    for chain in range(len(centred)):
        early, late = centred[chain], centred[chain, lag:]
        for i in range(len(late)):
            total += early[i] * late[i]
    return total / centred.size
