"""What the counts and the gamma share: the predictor is the log of the mean μ, and there may be an exposure.

The variance is μ²/size, and μ more for a count. A gamma calls its size the shape. The parameter is the
logarithm of 1/√size; a Poisson count has none, and its size is infinite.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.core.nodes.base import Axis, FamilyValues, Node
from dirinet.core.nodes.predicted import Predicted, half_student
from dirinet.core.nodes.predictor import Additive


@dataclass(frozen=True, repr=False)
class LogMean(Additive):
    exposure: Any = None

    is_numeric = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exposure is not None:
            object.__setattr__(self, "exposure", label(self.exposure))

    def logged(self, parents: Sequence[str]) -> list[str]:
        return super().logged(parents) + [name for name in parents if name == self.exposure]

    def for_parents(self, parents: Sequence[str]) -> Node:
        exposure = self.exposure if self.exposure in parents else None
        return replace(super().for_parents(parents), exposure=exposure)  # type: ignore[call-arg]


class LogMeanDistribution(Predicted):
    def __init__(self, node: LogMean, name: str, axes: Sequence[Axis], own: Sequence[str]) -> None:
        self.own = own
        self.expected = math.log(max(axes[-1].scale.centre, 0) or 1.0)
        for axis in (axis for axis in axes[:-1] if axis.name == node.exposure):
            if axis.states:
                raise DirinetError(
                    f"The exposure {axis.name!r} of {name!r} must be a number. Put it in `numeric`."
                )
            self.expected -= math.log(max(axis.scale.centre, 0) or 1.0)
        super().__init__(node, name, axes, node.exposure)

    @property
    def modelled(self) -> str:
        per = (
            ""
            if self.predictor.exposure is None
            else f" per unit of {self.axes[self.predictor.exposure].name}"
        )
        return f"log of the mean of {self.child.name}{per}"

    def _size(self, parameters: Floats) -> Any:
        return np.exp(-2 * parameters[self.n_linear]) if self.own else np.inf

    def _information(self, size: Any, y: Any) -> Any:
        """About the most that this value of the child says of η."""
        return 2 + (np.minimum(np.where(np.isfinite(y), np.abs(y), 0), size) if self.node.is_whole else size)

    def moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        columns = self.columns(parents)
        variance = self.new_variance(parameters, columns)
        mean = np.exp(self.eta(parameters, columns)[0] + variance / 2)
        return mean, np.sqrt(
            self.node.is_whole * mean
            + mean**2 * (np.expm1(variance) + np.exp(variance) / self._size(parameters))
        )

    @staticmethod
    @abstractmethod
    def _below(eta: Floats, size: Any, at: Any) -> Floats:
        """P(child ≤ at) within a group."""

    def below(self, parameters: Floats, parents: FamilyValues, at: Any) -> Floats:
        size = self._size(parameters)
        information = self._information(size, at)

        def of_eta(eta: Floats) -> Floats:
            return log(self._below(eta[0], size, at))

        return np.exp(self.averaged(of_eta, parameters, self.columns(parents), information))

    def own_coefficients(self, own: Floats, parameters: Floats) -> Floats:
        return np.exp(-2 * own)

    def own_parameters(self, own: Floats, linear: Floats) -> Floats:
        return -log(own.clip(0)) / 2

    def own_texts(self) -> list[str]:
        return [f"1/√{name} ~ {half_student(1)}" for name in self.own]
