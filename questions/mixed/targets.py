"""The functions of one case whose expectations are asked for."""

from typing import NamedTuple

from dirinet.core.arrays import Floats
from dirinet.core.network.conditions import Allowed, Ranges


class Target(NamedTuple):
    """1 if all of some states and ranges hold, and else 0; or, in their place, (`number` −
    `centre`)^`power`."""

    states: Allowed
    ranges: Ranges
    number: int | None = None
    power: int = 1
    centre: float = 0.0

    @staticmethod
    def mean_of(variable: int, power: int = 1, centre: float = 0.0) -> "Target":
        return Target({}, {}, variable, power, centre)

    @property
    def variables(self) -> list[int]:
        return [*self.states, *self.ranges] if self.number is None else [self.number]

    def moment(self, mean: Floats, variance: Floats | float = 0.0) -> Floats:
        """The expectation of the power, which is 1 or 2."""
        return mean - self.centre if self.power == 1 else (mean - self.centre) ** 2 + variance


class Estimates(NamedTuple):
    """At each of some points."""

    values: Floats
    """(targets, points) E[target | findings]; NaN where the findings are impossible."""
    log_evidence: Floats
    errors: Floats | None = None
    """(targets,) the typical Monte Carlo error of one value. None if nothing was simulated."""
    cases: int = 0
    """Simulated for each point."""
    effective: float = 0.0
    """The number of equally weighted cases that they are typically worth."""
