"""A smooth curve as columns: a natural cubic spline, whose prior is on its bends.

The penalty ∫ f″² is zero for a line, which is the variable's main effect. Its other eigenvectors, each
divided by the root of its eigenvalue, are columns whose coefficients are alike and independent (Wood,
*Generalized Additive Models*, 2nd edition, sections 5.3.1 and 5.8). Past the outer knots it goes on straight.
"""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Scale

KNOTS = 20
_TAIL = 0.01
"""Knots are stored and sent, and the least and the greatest number are each one person's."""
_TYPICAL_SIZE = 3.0
"""The root mean square of the bends on the predictor's scale, where their scale is 1."""


def knots_for(numbers: Floats, scale: Scale) -> list[float]:
    """At quantiles of the distinct numbers; or with too few of those, evenly around the centre."""
    distinct = np.unique(numbers)
    if len(distinct) < 3:
        return (scale.centre + scale.spread * np.linspace(-2.5, 2.5, KNOTS)).tolist()
    return np.quantile(distinct, np.linspace(_TAIL, 1 - _TAIL, min(KNOTS, len(distinct)))).tolist()


class Smooth:
    def __init__(self, knots: Floats) -> None:
        from scipy.interpolate import CubicSpline

        bends = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(knots, 2)
        lengths = np.diff(knots)[:, None] / np.ptp(knots)
        # f″ is linear between knots, so its mean and its change give the integral of its square.
        roots = np.vstack(
            [(bends[1:] + bends[:-1]) / 2 * lengths**0.5, np.diff(bends, axis=0) * (lengths / 12) ** 0.5]
        )
        _, values, vectors = np.linalg.svd(roots, full_matrices=False)
        at_knots = (vectors[:-2].T / values[:-2])[:, ::-1]
        at_knots *= np.sign(np.cos(np.arange(len(knots))) @ at_knots)  # the same signs on any machine
        at_knots *= _TYPICAL_SIZE / np.sqrt((at_knots**2).sum(axis=1).mean())
        self.spline = CubicSpline(knots, at_knots, bc_type="natural")
        self.size = len(knots) - 2
        self.span = float(knots[0]), float(knots[-1])

    def columns(self, numbers: Floats) -> Floats:
        """(size, ...)"""
        within = np.clip(numbers, *self.spline.x[[0, -1]])
        found = self.spline(within) + self.spline(within, 1) * (numbers - within)[..., None]
        return np.moveaxis(found, -1, 0)
