"""Complete cases as the columns of regressions: numbers or their normal scores, contrasts, and bends."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.limits import enforce
from dirinet.core.nodes.predictor import heavy_tailed_scale
from dirinet.core.nodes.smooths import Smooth
from dirinet.core.nodes.terms import contrasts
from dirinet.learning.structure.scores import padded

_BENDS = np.array([0.5, 0.25, 0.15, 0.1])
"""The sd of each column of a curve, smoothest first. It sets their priors beside a slope's."""


class Ranks(NamedTuple):
    """A number, by case, as the mean of a standard normal over the quantiles that its value takes up."""

    scores: Floats
    log_slopes: Floats
    """Of a broken line from the values to the scores: the Jacobian."""
    cost: float
    """What that line's knots lose in log marginal likelihood, as by BIC."""
    tied: float
    """The share of the commonest value."""

    @staticmethod
    def of(values: Floats, weights: Floats) -> "Ranks":
        from scipy.special import ndtri

        distinct, places = np.unique(values, return_inverse=True)
        n = weights.sum()
        shares = np.bincount(places, weights) / n
        edges = ndtri(np.cumsum(shares[:-1]).clip(1e-15, 1 - 1e-15))
        means = -np.diff(np.exp(-(edges**2) / 2), prepend=0, append=0) / (shares * math.sqrt(2 * math.pi))
        scores = means.clip(np.r_[-9, edges], np.r_[edges, 9])  # rounding only
        n_knots = 2 * round(1.25 + math.log1p(n) / 2)  # none falls on a median, so a sign cannot matter
        grid = np.linspace(scores[0], scores[-1], n_knots)
        knots = np.unique(np.rint(np.interp(grid, scores, np.arange(len(scores)))).astype(int))
        slopes = np.diff(scores[knots]) / np.diff(distinct[knots])
        sides = [np.searchsorted(knots[1:-1], places, side) for side in ("left", "right")]
        cost = (len(slopes) - 1) * math.log1p(n / len(slopes)) / 2
        return Ranks(scores[places], np.log(slopes)[sides].mean(axis=0), cost, float(shares.max()))


def contrasts_of(codes: Ints, n_states: int) -> Floats:
    return contrasts(n_states).T[:, codes]


def bends_of(values: Floats, weights: Floats) -> Floats:
    """(bends, cases) a natural spline's columns, uncorrelated with one another and with the values."""
    distinct = np.unique(values)
    if len(distinct) < 3:
        return np.zeros((0, len(values)))
    knots = np.quantile(distinct, np.linspace(0, 1, min(len(_BENDS) + 2, len(distinct))))
    columns = np.vstack([np.ones(len(values)), values, Smooth(knots).columns(values)])
    roots = np.sqrt(weights / weights.sum())
    return (np.linalg.qr((columns * roots).T)[0].T / roots)[2:] * _BENDS[: len(knots) - 2, None]


def by_quartiles(values: Floats, weights: Floats) -> Floats:
    """Standardised values, on the scale that a `Predictor` gives them."""
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    centre, spread = heavy_tailed_scale(quartiles, 1.0) or (0.0, 1.0)
    return (values - centre) / spread


class Columns:
    """`z` is (columns, cases): ones, each variable's own columns, and then the numbers' bends.

    `straight[v]` and `bends[v]` list a variable's lines of z, padded with −1. Their last line is all padding.
    """

    def __init__(self, values: Sequence[np.ndarray], n_states: Ints, weights: Floats) -> None:
        """`values` has each variable's codes, or its numbers on a standard scale."""
        is_number = [own.dtype.kind == "f" for own in values]
        most = int(n_states.sum()) + len(_BENDS) * sum(is_number)
        what = f"Regressions on {most:,} columns"
        enforce("memory_bytes", 48 * most * (len(weights) + most), what, "Use fewer cases, or score='bdeu'.")
        parts = [
            own[None] if is_number[v] else contrasts_of(own, int(n_states[v])) for v, own in enumerate(values)
        ]
        parts += [bends_of(own, weights) if is_number[v] else parts[v][:0] for v, own in enumerate(values)]
        self.z = np.ascontiguousarray(np.vstack([np.ones(len(weights)), *parts]))
        starts = (1 + starts_of(list(map(len, parts)))).tolist()
        lines = [tuple(range(*ends)) for ends in itertools.pairwise(starts)]
        self.straight = padded([*lines[: len(values)], ()])
        self.bends = padded([*lines[len(values) :], ()])
        self.is_number = np.isin(np.arange(len(self.z) + 1), self.straight[:-1][is_number, :1])
        """By line of z; and False for the padding."""
