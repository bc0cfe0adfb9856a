"""Averages over a standard normal, of a likelihood that may be too narrow for a rule's points.

In one dimension, a grid closes in on every stretch that may hold mass, so it keeps all the modes. In more,
quasi-random points are moved to the mean and covariance of their own tempered weights, and made more numerous
until their effective number is enough. Arrays are (rows, points, draws), after any axis of dimensions.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log_sum_exp
from dirinet.core.errors import DirinetError
from dirinet.core.progress import checkpoint
from dirinet.core.quadrature import usual_rule

type Rule = Callable[[int], tuple[Floats, Floats]]
"""For a number of dimensions: points (dimensions, n) and log weights that average over a standard normal."""

_GRIDS = (48, 48, 48, 48, 192, 192, 192, 768, 768, 3072)
_SAMPLES = (1024, 1024, 4096, 4096, 4096, 16384, 16384)
_FEW, _ENOUGH = 64, 200
"""Effective numbers of points: below which an average is rough, and at which adapting stops."""
_NEGLIGIBLE = 18
_COLDEST = -30


@dataclass(frozen=True)
class Strict:
    """A rule for answers, which refuses what stays rough. A search may pass through such points."""

    rule: Rule = usual_rule

    def __call__(self, dimensions: int) -> tuple[Floats, Floats]:
        return self.rule(dimensions)


STRICT = Strict()


def refuse_rough(rule: Rule, is_rough: Bools) -> None:
    """A few of a row's draws may be."""
    if isinstance(rule, Strict) and (is_rough.mean(axis=-1) > 0.1).any():
        raise DirinetError(
            "Some case's observed values tie its gaps so tightly, or put them so far out, that they cannot "
            "be integrated out accurately. Fill in one of those gaps, or leave out any wild value and the "
            "cases that lack several parents of one node. To learn from them, use `fit` without survey "
            "weights, which samples the gaps."
        )


class Tilted(NamedTuple):
    """Categories, which a normal suits badly. Their points stay, and the integrand tilts their chances."""

    dimensions: Bools
    ratios: Floats
    """The part of the `logs` that makes up for that."""
    follow: Callable[[Floats], None]
    """Fits the tilts to these shares of the points."""


class Weighed(NamedTuple):
    values: Floats
    """What the points stand for, along a first axis."""
    logs: Floats
    """Of their weights times the likelihood."""
    heights: Floats | None = None
    """For counts, whose weights are uneven: the `logs` that a smooth rule would have."""
    skips: Any = True
    """For counts: whether any is left out beside each inner point."""
    tilted: Tilted | None = None


type Integrand = Callable[[Ints, Ints, Floats, Floats], Weighed]
"""Of some rows and draws, at points with these log weights."""


def averaged(integrand: Integrand, shape: tuple[int, int], size: int, rule: Rule) -> tuple[Weighed, Bools]:
    """For (rows, draws) integrals in `size` dimensions, with whether each stays rough. Only the rows that
    the rule does not resolve get more points, and the others are padded with points of no weight."""
    standard, log_weights = rule(size)
    every = np.arange(shape[0]), np.arange(shape[1])
    found = integrand(*every, standard[:, None, :, None], log_weights[:, None])
    is_rough = is_sparse(found.logs) if np.ptp(log_weights) == 0 else _is_coarse(found, size)[0]
    rows = np.flatnonzero(is_rough.any(axis=1))
    if not len(rows):
        return found, is_rough
    values, logs = found[:2]
    for draws in chunks(shape[1], 1 if size == 1 else size * _SAMPLES[-1] / 4):
        for done, better, is_left in refined(
            integrand, rows, draws, standard[:, 0], max(256, len(log_weights))
        ):
            n = max(logs.shape[1], better.logs.shape[1])
            values, logs = _padded(Weighed(values, logs), n)[:2]
            at = done[:, None], slice(None), draws
            new = _padded(better, n)
            values[:, *at], logs[at] = new.values.transpose(1, 3, 0, 2), new.logs.swapaxes(1, 2)
            is_rough[done[:, None], draws] = is_left
    return Weighed(values, logs), is_rough


def _padded(found: Weighed, n: int) -> Weighed:
    if not (more := n - found.logs.shape[1]):
        return found
    widths = [(0, 0), (0, more), (0, 0)]
    return Weighed(
        np.pad(found.values, [(0, 0), *widths], "edge"), np.pad(found.logs, widths, constant_values=-np.inf)
    )


def shares_of(logs: Floats) -> Floats:
    logs = np.fmax(logs, -1e300)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def is_sparse(logs: Floats, least: float = _FEW) -> Bools:
    """Whether the effective number of scattered points is too small."""
    return (shares_of(logs) ** 2).sum(axis=1) * least > 1


def _is_coarse(found: Weighed, size: int) -> tuple[Bools, Bools]:
    """Whether a grid is too coarse or too short; and whether too short. Where the logs bend by b from point
    to point, the error is about exp(−2π²/b) of the mass, and a peak may hide between them."""
    logs = np.fmax(found.logs if found.heights is None else found.heights, -1e300)
    logs = logs - log_sum_exp(logs, axis=1).clip(-1e299)[:, None]
    grid = logs.reshape(len(logs), *[round(logs.shape[1] ** (1 / size))] * size, -1)
    axes = tuple(range(1, size + 1))
    error = outer = np.zeros(logs[:, 0].shape)
    for axis in axes:
        line = grid.swapaxes(1, axis)
        bends = np.maximum(-np.diff(line, 2, axis=1), 0.5)
        errors = np.exp((line[:, 1:-1] + bends / 4).clip(-50, 0) - 2 * math.pi**2 / bends)
        error = np.maximum(error, (errors * found.skips).sum(axis=axes))
        outer = np.maximum(outer, np.exp(line[:, [0, -1]]).sum(axis=axes))
    is_short = outer > (1e-3 if size == 1 else 0.2)
    return is_short | (error > (1e-4 if size == 1 else 2e-2)), is_short


def refined(
    integrand: Integrand, rows: Ints, draws: Ints, start: Floats, kept: int
) -> Iterator[tuple[Ints, Weighed, Bools]]:
    """Some rows at a time, with at most `kept` points, and whether each stays rough. The points are offset
    by the normal values `start`, one for each dimension."""
    from scipy.special import ndtr

    def rounds(rows: Ints, state: tuple[np.ndarray, ...], sizes: tuple[int, ...]) -> Iterator[Any]:
        for some in chunks(len(rows), sizes[0] * len(draws) * len(start)):
            checkpoint()
            weigh = partial(integrand, rows[some], draws)
            found, is_open, is_rough, after = step(
                weigh, sizes[0], ndtr(start), *(own[some] for own in state)
            )
            goes_on = is_open.any(axis=1) & (len(sizes) > 1)
            if (ends := ~goes_on).any():
                yield (
                    rows[some][ends],
                    _thinned(found.values[:, ends], found.logs[ends], kept),
                    is_rough[ends],
                )
            if goes_on.any():
                yield from rounds(rows[some][goes_on], after(goes_on), sizes[1:])

    step: Any = _on_a_grid if len(start) == 1 else _on_a_sample
    ones = np.ones((len(rows), 1, len(draws)))
    if len(start) == 1:
        return rounds(rows, (0 * ones, 16 * ones, ones > 0), _GRIDS)
    root = ones[:, 0, :, None, None] * np.eye(len(start))
    return rounds(rows, (0 * root[..., :1], root, _COLDEST * ones), _SAMPLES)


def _on_a_grid(weigh: Any, n: int, offset: Floats, centres: Floats, width: Floats, is_live: Bools) -> Any:
    """Even steps through the live cells, which have these centres and one width."""
    n_live = is_live.sum(axis=1, keepdims=True)
    cell, within = np.divmod((np.arange(n) + offset.clip(0.01, 0.99))[:, None] * n_live / n, 1)
    cell = np.take_along_axis(np.argsort(~is_live, axis=1, kind="stable"), cell.astype(int), 1)
    z = np.take_along_axis(centres, cell, 1) + (within - 0.5) * width
    width = width * n_live / n
    found = weigh(z[None], np.log(width / math.sqrt(2 * math.pi)) - z**2 / 2)
    is_inner = z[:, 2:] - z[:, :-2] < 2.5 * width
    is_rough, is_short = _is_coarse(found._replace(skips=found.skips & is_inner), 1)

    def after(chosen: Bools) -> tuple[Floats, ...]:
        logs = np.fmax(found.logs if found.heights is None else found.heights, -1e300)[chosen]
        bends = np.pad(np.abs(np.diff(logs, 2, axis=1)) * is_inner[chosen], [(0, 0), (1, 1), (0, 0)], "edge")
        is_live = logs + bends >= logs.max(axis=1, keepdims=True) - _NEGLIGIBLE
        is_live[:, 1:-1] |= is_live[:, :-2] | is_live[:, 2:]
        widens = is_short[chosen, None]
        wider = 8 * np.abs(z[chosen]).max(axis=1, keepdims=True) / n
        centres = np.where(widens, wider * (np.arange(n) - (n - 1) / 2)[:, None], z[chosen])
        return centres, np.where(widens, wider, width[chosen]), is_live | widens

    return found, is_rough, is_rough, after


@cache
def _sobol(size: int, n: int) -> Floats:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=0).random(n).T


def _on_a_sample(weigh: Any, n: int, offset: Floats, mean: Floats, root: Floats, tempering: Floats) -> Any:
    """Importance sampling from normals, whose arrays start with (rows, draws). They were fitted to a power
    of the likelihood, whose log is the `tempering`. It rises while enough points keep their weight."""
    from scipy.special import ndtri

    size = len(offset)
    standard = ndtri(((_sobol(size, n) + offset[:, None]) % 1).clip(1e-12))
    z = (mean + root @ standard).transpose(2, 0, 3, 1)
    ratios = ((standard**2).sum(axis=0)[:, None] - (z**2).sum(axis=0)) / 2
    ratios += np.linalg.slogdet(root)[1][:, None] - math.log(n)
    found = weigh(z, ratios)
    if found.tilted:
        ratios = ratios + found.tilted.ratios

    def after(chosen: Bools) -> tuple[Floats, ...]:
        base, low = ratios[chosen], tempering[chosen]
        logs = np.fmax(found.logs[chosen] - base, -1e300)
        least = min(max(n / 16, 4 * size), n / 4)
        for change in 2.0 ** np.arange(4, -3, -1):
            higher = np.minimum(low + change, 0)
            low = np.where(is_sparse(base + logs * np.exp(higher), least)[:, None], low, higher)
        shares = shares_of(base + logs * np.exp(low)).swapaxes(1, 2)[:, :, None]
        moved = np.ones(size, bool)
        if found.tilted:
            found.tilted.follow(shares.ravel())
            moved = ~found.tilted.dimensions
        centre = (shares * standard).sum(axis=-1, keepdims=True) * moved[:, None]
        covariance = (shares * standard) @ standard.T - centre * centre.mT
        variances, axes = np.linalg.eigh(np.where(moved[:, None] & moved, covariance, np.eye(size)))
        noise = np.sqrt((shares**2).sum(axis=-1))
        # Only what stands out from the noise is followed, and with room to spare.
        is_clear = np.abs(np.sqrt(variances.clip(0)) - 1) > noise * (math.sqrt(moved.sum()) + 1)
        stretch = np.sqrt(np.where(is_clear, 1.5 * variances.clip(1e-4), 1))[..., None, :]
        centre *= 1 - np.minimum(1, moved.sum() * noise[..., None] ** 2 / (centre.mT @ centre + 1e-300))
        return mean[chosen] + root[chosen] @ centre, root[chosen] @ (axes * stretch) @ axes.mT, low

    # Tilted points are dear, and only points that have just been moved may have left a mode behind.
    is_lenient = found.tilted and (tempering == _COLDEST).all()
    return found, is_sparse(found.logs, _FEW if is_lenient else _ENOUGH), is_sparse(found.logs), after


def _thinned(values: Floats, logs: Floats, n: int) -> Weighed:
    """At most `n` points. More are resampled at even steps, in the order of their first value."""
    if logs.shape[1] <= n:
        return Weighed(values, logs)
    order = np.argsort(values[0], axis=1)
    below = np.take_along_axis(shares_of(logs), order, 1).cumsum(axis=1)
    copies = np.diff(np.floor(n * below + 0.5).astype(int), axis=1, prepend=0)
    chosen = np.repeat(order.swapaxes(1, 2), copies.swapaxes(1, 2).ravel()).reshape(len(logs), -1, n)
    each = log_sum_exp(logs, axis=1)[:, None] - math.log(n)
    return Weighed(np.take_along_axis(values, chosen.swapaxes(1, 2)[None], 2), each.repeat(n, axis=1))
