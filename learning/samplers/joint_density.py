"""The log posterior of all the continuous unknowns, for NUTS.

A *position* is that of the tables (see `density`), and then each node's coordinates in Laplace's
approximation at the start. Where gaps involve nodes, the gradient is that of the complete-data density at the
expected cases, which is exact (Fisher's identity).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.newton import Laplace, laplace
from dirinet.learning.samplers.conditionals import Conditionals, State


class _Whitened(NamedTuple):
    at: int
    places: slice
    """In a point."""
    coordinates: slice
    fit: Laplace
    complete: Statistics
    has_gaps: bool


class Density:
    def __init__(self, conditionals: Conditionals, start: State) -> None:
        problem = self.problem = conditionals.problem
        self.tables: Any = None
        if problem.prior.alpha.any():
            from dirinet.learning.samplers.density import TableDensity

            self.tables = TableDensity(conditionals, start)
        self.n_splits: int = self.tables.splits.size if self.tables else 0
        self.n_tables: int = self.tables.size if self.tables else 0
        pieces = problem.data.pieces
        is_left = pieces.have_gaps & (not (self.tables and self.tables.has_pieces))
        self._with_gaps = pieces.take(np.flatnonzero(is_left))
        self._nodes = list(self._whitened_nodes(start.log_theta))
        self.calls, self.size = 0, self.n_tables + sum(len(node.fit.centre) for node in self._nodes)

    def _whitened_nodes(self, point: Floats) -> Iterator[_Whitened]:
        problem = self.problem
        data = problem.data
        first = self.n_tables
        whole = replace(data, pieces=data.pieces.take(np.flatnonzero(~data.pieces.have_gaps)))
        complete, filled = (part.completed(point).statistics for part in (whole, self._with_gaps))
        for i in problem.free_nodes:
            node = problem.layout.nodes[i]
            places = problem.layout.parameters(i)
            expected = complete[i] + filled[i]
            fit = laplace(node, expected, point[places])
            has_gaps = filled[i] is not node.no_statistics
            yield _Whitened(i, places, slice(first, first + node.size), fit, complete[i], has_gaps)
            first += node.size

    def first_position(self, start: State, rng: np.random.Generator) -> Floats:
        return np.concatenate(
            [rng.uniform(-1, 1, self.n_splits), start.shared, rng.standard_normal(self.size - self.n_tables)]
        )

    def point(self, position: Floats, others: Floats) -> Floats:
        """What has no coordinates comes from `others`."""
        point = self.tables(position[: self.n_tables], others)[2] if self.tables else others.copy()
        for node in self._nodes:
            point[node.places] = node.fit.parameters(position[None, node.coordinates])[0][0]
        return point

    def __call__(self, position: Floats, others: Floats) -> tuple[Any, Floats]:
        """The log density and its gradient."""
        self.calls += 1
        if self.tables and not (self._nodes or len(self._with_gaps)):
            return self.tables(position, others)[:2]
        point = self.point(position, others)
        value = 0.0
        gradient = np.zeros(self.size)
        counts = filled = None
        if len(self._with_gaps):
            value, counts, filled = self._with_gaps.completed(point)
            if value == -math.inf:
                return value, gradient
        if self.tables:
            of_tables, gradient[: self.n_tables], _ = self.tables(position[: self.n_tables], others, counts)
            cells = self.tables.splits.cells
            value += of_tables - (0.0 if counts is None else counts[cells] @ point[cells])
        for node in self._nodes:
            own = self.problem.layout.nodes[node.at]
            parameters, log_jacobian, found = node.fit.parameters(position[None, node.coordinates])
            of_node, slope = own.log_heights(parameters, node.complete)
            if filled and node.has_gaps:  # the pieces' value has their part already
                slope += own.log_likelihood(parameters[0], filled[node.at])[1]
            value = value + (of_node + log_jacobian)[0]
            gradient[node.coordinates] = node.fit.pulled_back(slope, found)[0]
        return value, gradient
