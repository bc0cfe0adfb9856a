"""R-hat and effective sample sizes for many cells at once.

These are the rank-normalised split statistics of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
as in ArviZ, computed for thousands of cells in a fraction of a second. Arrays are (cells, chains, draws).
A cell that never varies, or has fewer than four draws in a chain, gets NaN.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel

_CELLS_AT_ONCE = 16  # so that their draws stay in the cache


class Diagnostics(NamedTuple):
    """Each is (cells,)."""

    rhat: Floats
    """The larger of the R-hats for location and for spread."""
    ess_bulk: Floats
    ess_tail: Floats
    """The smaller of the effective sizes for the 5% and 95% quantiles."""


def diagnose(draws: Floats, threads: int = 1) -> Diagnostics:
    """R-hat, and the bulk and tail effective sizes."""
    from scipy.special import ndtri

    result = np.full((3, len(draws)), np.nan)
    if draws.shape[2] < 4:
        return Diagnostics(*result)
    n = draws.shape[1] * (draws.shape[2] // 2 * 2)
    by_half_rank = ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))

    def judge(first: int) -> None:
        here = slice(first, first + _CELLS_AT_ONCE)
        halves = np.maximum(_split(draws[here]), -1e300)  # log 0 ranks lowest, but has no distance
        flat = halves.reshape(len(halves), n)
        order = np.argsort(flat, axis=1)
        low, median, high = _quantiles(flat, order)
        if draws.shape[2] % 2:  # the tails are those of all the draws, though the halves lack the middle one
            whole = np.maximum(draws[here], -1e300).reshape(len(flat), -1)
            low, _, high = _quantiles(whole, np.argsort(whole, axis=1))
        apart = np.abs(flat - median)
        scores, folded = (
            _by_rank(*ranked, by_half_rank).reshape(halves.shape)
            for ranked in ((flat, order), (apart, _inwards(apart, order)))
        )
        result[0, here] = np.fmax(_rhat(scores), _rhat(folded))
        result[1, here] = _ess(scores)
        result[2, here] = np.fmin(*(_ess((halves <= end[..., None]).astype(float)) for end in (low, high)))

    with ThreadPoolExecutor(threads, "dirinet") as pool:
        list(pool.map(judge, range(0, len(draws), _CELLS_AT_ONCE)))
    return Diagnostics(*result)


def effective_size(draws: Floats) -> Floats:
    """(cells,) the effective size for the mean, with no ranking: its standard error is sd / √size."""
    return _ess(_split(draws)) if draws.shape[2] >= 4 else np.full(len(draws), np.nan)


def _split(draws: Floats) -> Floats:
    """Each chain as two, so that a drift within a chain counts as disagreement."""
    half = draws.shape[2] // 2
    return np.ascontiguousarray(np.concatenate([draws[..., :half], draws[..., -half:]], axis=1), dtype=float)


def _quantiles(flat: Floats, order: Ints) -> Floats:
    """(3, cells, 1) the 5%, 50% and 95% points."""
    places = np.array([0.05, 0.5, 0.95]) * (flat.shape[1] - 1)
    below, above = (np.take_along_axis(flat, order[:, places.astype(int) + i], axis=1) for i in (0, 1))
    return (below + (above - below) * (places % 1)).T[..., None]


@kernel()
def _inwards(apart: Floats, order: Ints) -> Ints:
    """The order of the distances from the median, given that of the draws. The farthest is at either end."""
    merged = np.empty_like(order)
    for cell in range(len(order)):
        low = 0
        high = order.shape[1] - 1
        for at in range(high, -1, -1):
            is_low = apart[cell, order[cell, low]] > apart[cell, order[cell, high]]
            merged[cell, at] = order[cell, low if is_low else high]
            low = low + is_low
            high = high + is_low - 1
    return merged


@kernel()
def _by_rank(values: Floats, order: Ints, by_half_rank: Floats) -> Floats:
    """Look up twice each value's rank. Ties share their mean rank."""
    scores = np.empty(values.shape)
    for cell in range(len(values)):
        line = values[cell]
        at = order[cell]
        first = 0
        for last in range(len(at)):
            if last + 1 == len(at) or line[at[last + 1]] != line[at[last]]:
                score = scores[cell, at[last]] = by_half_rank[first + last]
                while first < last:
                    scores[cell, at[first]] = score
                    first = first + 1
                first = last + 1
    return scores


def _rhat(draws: Floats) -> Floats:
    n = draws.shape[2]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    between = draws.mean(axis=2).var(axis=1, ddof=1)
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
        within = variance * n / (n - 1)
        total = variance + between[cell]
        if not total > 0:
            continue
        time = -1.0
        least = math.inf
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
        early = centred[chain]
        late = centred[chain, lag:]
        for i in range(len(late)):
            total += early[i] * late[i]
    return total / centred.size
