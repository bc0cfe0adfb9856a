"""A number that is normal, or whose logarithm is; and such a number as a response of the predictor.

Without curves or groups it has closed forms, and is `GaussianDistribution`.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.nodes.base import Axis, Distribution, FamilyValues
from dirinet.core.nodes.gaussian_prior import LOG_ROOT_TWO_PI
from dirinet.core.nodes.predicted import Predicted, half_student
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.regression import Design, WeightedCases

LARGEST_LOG = 150.0
"""Of a value that is worked with, so that its square is finite. Only a draw from a prior comes near."""


def normal_cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
    from scipy.special import ndtr

    return ndtr((at - mean) / sd)


class NormalChild(Distribution):
    @cached_property
    def outcome(self) -> Axis:
        """What is normal."""
        return self.child.logged if self.node.in_logs else self.child

    @cached_property
    def log_unit(self) -> float:
        """What each case's log density loses to the normal's constant and to the data's units."""
        return math.log(self.outcome.scale.spread) + LOG_ROOT_TWO_PI

    @property
    def modelled(self) -> str:
        return self.outcome.name if self.node.in_logs else ""

    def standardised(self, child: Floats) -> Floats:
        return self.outcome.standardised(self.child.logs(child) if self.node.in_logs else child)

    def log_jacobian(self, cases: Any, standardised: Any) -> Any:
        """Σ log y where that is the outcome, from the number of cases and the sum of their values."""
        centre, spread = self.outcome.scale
        return centre * cases + spread * standardised if self.node.in_logs else 0.0

    @abstractmethod
    def standard_moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        """The mean and sd of the outcome, on the standard scale."""

    def moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        mean, sd = self._in_units(parameters, parents)
        if not self.node.in_logs:
            return mean, sd
        mean = np.exp(np.minimum(mean + sd**2 / 2, LARGEST_LOG))
        return mean, mean * np.sqrt(np.expm1(np.minimum(sd**2, LARGEST_LOG)))

    def cdf(self, mean: Floats, sd: Floats, at: Any) -> Floats:  # type: ignore[override]
        if not self.node.in_logs:
            return normal_cdf(mean, sd, at)
        variance = np.log1p((sd / mean) ** 2)
        return normal_cdf(-variance / 2, np.sqrt(variance), log(np.maximum(at, 0) / mean))

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        from scipy.special import ndtri

        mean, sd = self._in_units(parameters, parents)
        drawn = mean + sd * ndtri(uniforms)
        return np.exp(drawn.clip(-LARGEST_LOG, LARGEST_LOG)) if self.node.in_logs else drawn

    def _in_units(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        mean, sd = self.standard_moments(parameters, parents)
        centre, spread = self.outcome.scale
        return centre + spread * mean, spread * sd


class NormalResponse(Predicted, NormalChild):
    """Its own parameter is log σ."""

    statement = "dirinet.models.normal"
    own = ("sd",)

    def __init__(self, node: Additive, name: str, axes: Sequence[Axis]) -> None:
        self.origin, self.unit = (axes[-1].logged if node.in_logs else axes[-1]).scale
        super().__init__(node, name, axes)

    def design(self, values: FamilyValues) -> Design:
        return Design(self.columns(values), self.standardised(values[-1]))

    def _given(self, parameters: Floats, columns: Floats) -> tuple[Floats, Floats]:
        variance = np.exp(2 * parameters[self.n_linear]) + self.new_variance(parameters, columns)
        return self.eta(parameters, columns)[0], np.sqrt(variance) * np.ones((1, 1, 1))

    def standard_moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        return self._given(parameters, self.columns(parents))

    def is_linear_in(self, unknown: Bools) -> bool:
        return not (self.node.in_logs and unknown[-1]) and self.is_additive_in(unknown)

    def residual(self, parameters: Floats, design: Design) -> Floats:
        mean, sd = self._given(parameters, design.columns)
        return (design.child - mean) / sd

    def log_density(self, parameters: Floats, design: Design) -> Floats:
        mean, sd = self._given(parameters, design.columns)
        constant = np.log(sd) + self.log_unit + self.log_jacobian(1, design.child)
        return -(((design.child - mean) / sd) ** 2) / 2 - constant

    def slopes(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Any]:
        residuals = np.subtract(cases.child, eta, out=eta)
        slopes = residuals * cases.weights
        slopes *= np.exp(-2 * own)[..., None]
        squares = np.vecdot(slopes, residuals)
        n = cases.weights.sum()
        values = -(squares / 2 + n * (own + self.log_unit))[:, 0]
        return values - self.log_jacobian(n, cases.weights @ cases.child), slopes, squares - n

    def information(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Floats]:
        """What is expected, which unlike what is observed is never negative."""
        bends = cases.weights * np.exp(-2 * own)[..., None]
        return bends, 0 * bends, np.array([[2 * cases.weights.sum()]])

    def own_coefficients(self, own: Floats, parameters: Floats) -> Floats:
        return self.unit * np.exp(own)

    def own_parameters(self, own: Floats, linear: Floats) -> Floats:
        return log(own.clip(0) / self.unit)

    def own_texts(self) -> list[str]:
        return [half_student(self.unit)]
