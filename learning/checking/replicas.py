"""Simulated data with the user's number of cases, pattern of gaps and interventions.

Each case keeps its gaps whatever its new values, so in a replica they are missing completely at random.
"""

from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import Reduction, reduce_cases
from dirinet.core.data.simulation import simulated_like
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.posterior.problem import Problem

type Simulator = Callable[[Floats, np.random.Generator], Reduction]
"""Draws a replica from a point."""


def simulator(problem: Problem, cases: Cases) -> Simulator:
    _refuse_unless_countable(cases)
    model, pattern = problem.model, cases.one_by_one()

    def simulate(point: Floats, rng: np.random.Generator) -> Reduction:
        replica = simulated_like(model, point, pattern, rng)
        return reduce_cases(model, model._sharpened(replica, problem.prior.possible))

    return simulate


def _refuse_unless_countable(cases: Cases) -> None:
    weights = cases.frequencies
    if len(fractional := np.flatnonzero(weights != np.round(weights))):
        raise DirinetError(
            f"Calibration simulates whole cases, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. Round the weights."
        )
    size, what = weights.sum() * (8 * len(cases.codes) + 48), f"Simulating {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Calibrate on a part of the data.")
