"""The log posterior of all the continuous unknowns, for NUTS.

A *position* is that of the tables (see `density`), and then each node's parameters, whitened by the curvature
at the start. Where gaps involve nodes, the gradient is that of the complete-data density at the expected
cases, which is exact (Fisher's identity).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, Statistics
from dirinet.core.nodes.regression import climbed, information, log_height
from dirinet.models.samplers.conditionals import Conditionals, State
from dirinet.models.samplers.slices import inverse_root


class Density:
    def __init__(self, conditionals: Conditionals, start: State) -> None:
        problem = self.problem = conditionals.problem
        self.tables: Any = None
        if problem.prior.alpha.any():
            from dirinet.models.samplers.density import TableDensity

            self.tables = TableDensity(conditionals, start)
        self.n_splits: int = self.tables.splits.size if self.tables else 0
        self.n_tables: int = self.tables.size if self.tables else 0
        self.collapsed = self.tables.collapsed if self.tables else np.zeros(0, int)
        self.calls, self.size, self._nodes = 0, self.n_tables, []
        self._expected = problem.data.completed(start.log_theta).statistics if problem.free_nodes else ()
        for i in problem.free_nodes:
            node, statistics = problem.layout.nodes[i], self._expected[i]
            mode = climbed(node, statistics, start.log_theta[problem.layout.parameters(i)], use_prior=True)
            root = inverse_root(information(node, mode, statistics, use_prior=True))
            self._nodes.append((i, slice(self.size, self.size + node.size), mode, root, height_of(node)))
            self.size += node.size
        self._fills_gaps = problem.data.pieces.have_gaps.any() and not (
            self.tables and self.tables.has_pieces
        )

    def first_position(self, start: State, rng: np.random.Generator) -> Floats:
        return np.concatenate(
            [rng.uniform(-1, 1, self.n_splits), start.shared, rng.standard_normal(self.size - self.n_tables)]
        )

    def point(self, position: Floats, others: Floats) -> Floats:
        """What has no coordinates comes from `others`."""
        point = self.tables(position[: self.n_tables], others)[2] if self.tables else others.copy()
        for i, at, mode, root, _ in self._nodes:
            point[self.problem.layout.parameters(i)] = mode + root @ position[at]
        return point

    def __call__(self, position: Floats, others: Floats) -> tuple[Any, Floats]:
        """The log density and its gradient."""
        self.calls += 1
        if self.tables and not (self._nodes or self._fills_gaps):
            return self.tables(position, others)[:2]
        point, layout, data = self.point(position, others), self.problem.layout, self.problem.data
        value, gradient, counts, statistics = 0.0, np.zeros(self.size), None, self._expected
        if self._fills_gaps:
            value, counts, filled = data.pieces.completed(point)
            if value == -math.inf:
                return value, gradient
            statistics = [known + more for known, more in zip(data.statistics, filled, strict=True)]
        if self.tables:
            of_tables, gradient[: self.n_tables], _ = self.tables(position[: self.n_tables], others, counts)
            cells = self.tables.splits.cells
            value += of_tables - (0.0 if counts is None else counts[cells] @ point[cells])
        for i, at, _, root, height in self._nodes:
            parameters = point[layout.parameters(i)]
            of_node, slope = height(parameters, statistics[i])
            if self._fills_gaps:  # the pieces' value has their part already
                of_node = log_height(layout.nodes[i], parameters, data.statistics[i], True)[0]
            value, gradient[at] = value + of_node, slope @ root
        return value, gradient


def height_of(node: Distribution) -> Callable[[Floats, Statistics], tuple[float, Floats]]:
    """A node's log prior and log-likelihood, with the gradient."""
    return partial(log_height, node, use_prior=True)
