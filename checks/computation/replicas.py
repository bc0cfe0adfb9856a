"""Simulated data with the user's number of cases, pattern of gaps and interventions.

Each case keeps its gaps whatever its new values, so in a replica they are missing completely at random.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.engine.data.reduction import Reduction, reduce_cases
from dirinet.engine.data.simulation import simulated_like
from dirinet.posterior.problem import Problem

type Simulator = Callable[[Floats, np.random.Generator], Reduction | None]
"""Draws a replica from a point. None if its numbers run off the scale, as an explosive series does."""

_FARTHEST = 1000
"""In standard deviations of the user's data. Much further out, sums of squares lose the residuals."""


def simulator(problem: Problem, cases: Cases) -> Simulator:
    _refuse_unless_countable(cases)
    model = problem.model
    pattern = cases.one_by_one()
    if model.groups:  # the model does not say how variables without effects are spread among the groups
        is_kept = np.array([not model._groups_of(name) for name in model.variables])[:, None]
        pattern = replace(pattern, intervened=pattern.was_set | (is_kept & (pattern.codes != GAP)))

    def simulate(point: Floats, rng: np.random.Generator) -> Reduction | None:
        with np.errstate(over="ignore", invalid="ignore"):
            replica = simulated_like(model, point, pattern, rng)
        if not _is_on_scale(model, replica):
            return None
        return reduce_cases(model, model._sharpened(replica, problem.prior.possible))

    return simulate


def _is_on_scale(model: Model, cases: Cases) -> bool:
    graph = model._graph
    for family in np.flatnonzero(graph.nodes >= 0):
        node = model._layout.nodes[graph.nodes[family]]
        v = graph.child(family)
        if node.node.is_numeric and not node.node.is_whole:
            shown = cases.values(graph, v)[cases.codes[v] != GAP]
            if not (np.abs(node.child.standardised(shown)) <= _FARTHEST).all():
                return False
    return True


def _refuse_unless_countable(cases: Cases) -> None:
    weights = cases.frequencies
    if len(fractional := np.flatnonzero(weights != np.round(weights))):
        raise DirinetError(
            f"Calibration simulates whole cases, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. Round the weights."
        )
    size = weights.sum() * (8 * len(cases.codes) + 48)
    what = f"Simulating {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Calibrate on a part of the data.")
