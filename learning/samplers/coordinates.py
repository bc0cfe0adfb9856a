"""Unconstrained coordinates for rows of probabilities, chosen so that NUTS finds them easy.

A row's states are halved, and the halves halved, down to single states. Each *split* has the log odds z of
its first half. Under a Dirichlet the splits are independent, and exp(z) is a ratio of Gamma(a) and Gamma(b)
variables, where a and b sum the exponents of the halves. So a diagonal mass matrix fits complete data.

An exponent far below 1 gives z a tail of length 1/a beside a wall of width 1, and no step size suits both.
So NUTS moves w, where z = centre + scale · (w − stretch of the low tail + stretch of the high tail), and
the stretch grows from nothing to a slope of 1/a. Any such map leaves the posterior as it is. A pooled
row's map follows its exponents, so w keeps its scale while the pool's strength moves.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, Ints
from dirinet.core.priors.rows import RowDistributions


class Splits(NamedTuple):
    """Split `i` has the halves `2i` and `2i + 1`. Cell `cells[member[j]]` is in `half[j]`."""

    cells: Ints
    member: Ints
    half: Ints

    @property
    def size(self) -> int:
        return (int(self.half.max(initial=-1)) + 1) // 2

    def sums(self, values: Floats) -> Floats:
        """(2, splits) the sums over each half of `values`, which covers all cells."""
        return np.bincount(self.half, values[self.cells][self.member]).astype(float).reshape(-1, 2).T


def split_rows(prior: RowDistributions, rows: Ints) -> Splits:
    """The splits of these rows. Structural zeros take no part."""
    cells = np.flatnonzero((prior.alpha > 0) & np.isin(prior.row_of_cell, rows))
    member = [np.zeros(0, np.int64)]
    half = [np.zeros(0, np.int64)]
    # Each cell is in the run low..high of cells, at first its row. A level halves every run of two or more.
    places = np.arange(len(cells))
    row = prior.row_of_cell[cells]
    low = np.searchsorted(row, row)
    high = np.searchsorted(row, row, side="right")
    n_splits = 0
    while (more := high - low > 1).any():
        places = places[more]
        low = low[more]
        high = high[more]
        runs, split = np.unique(low, return_inverse=True)
        middle = (low + high) // 2
        second = places >= middle
        member.append(places)
        half.append(2 * (n_splits + split) + second)
        low = np.where(second, middle, low)
        high = np.where(second, high, middle)
        n_splits = n_splits + len(runs)
    return Splits(cells, np.concatenate(member), np.concatenate(half))


def warp_for(certain: Any, likely: Any, ops: Any) -> dict[str, Any]:
    """The map from w to z, from the least and the likely posterior exponents of the halves, (2, splits).

    `ops` is NumPy, or PyTensor where the exponents move.
    """
    scale = 1 / ops.minimum(ops.maximum(likely[0], likely[1]), 1)
    width = ops.sqrt(1 / (likely[0] + 1) + 1 / (likely[1] + 1))
    return {
        "centre": ops.log((likely[0] + 0.5) / (likely[1] + 0.5)),
        "scale": scale,
        "width": width if ops is pt else np.ones(len(width)),
        "low": ops.minimum(certain[0] * scale, 1),
        "high": ops.minimum(certain[1] * scale, 1),
    }


def log_odds(w: Any, centre: Any, scale: Any, width: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """z and log dz/dw, as PyTensor expressions."""
    w = width * w
    below = pt.log(low) - w
    above = pt.log(high) + w
    stretch = (1 / high - 1) * pt.softplus(above) - (1 / low - 1) * pt.softplus(below)
    slope = (1 / high - 1) * pt.sigmoid(above) + (1 / low - 1) * pt.sigmoid(below)
    return centre + scale * (w + stretch), pt.log1p(slope) + pt.log(scale * width)


def log_probabilities(z: Any, member: Any, half: Any, zeros: Any) -> Any:
    """log θ of the splits' cells: the sum of the log probabilities of the halves that each is in."""
    signed = z[half // 2] * (1 - 2 * (half % 2))
    return zeros[member].inc(-pt.softplus(-signed))
