"""The mean and spread of a numeric column, gathered batch by batch."""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import Scale


class Moments(NamedTuple):
    """Those of two sets of values add without loss of precision (Chan, Golub and LeVeque, 1979)."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    """Around the mean."""

    @staticmethod
    def of(values: Floats, weights: Floats) -> "Moments":
        counts = np.isfinite(values) & (weights > 0)
        values = values[counts]
        weights = weights[counts]
        if not len(values):
            return Moments()
        mean = values[0] + ((values - values[0]) * weights).sum() / weights.sum()
        with np.errstate(over="ignore"):
            return Moments(float(weights.sum()), float(mean), float(weights @ (values - mean) ** 2))

    def merged(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        apart = other.mean - self.mean
        between = apart * apart * self.weight * other.weight / weight
        return Moments(
            weight, self.mean + apart * other.weight / weight, self.squares + other.squares + between
        )

    def scale(self, name: str) -> Scale:
        if not math.isfinite(self.squares):
            raise DirinetError(
                f"The values of {name!r} are too large to square. Express them in a larger unit."
            )
        return Scale(self.mean, math.sqrt(self.squares / self.weight) if self.weight else 0.0)
