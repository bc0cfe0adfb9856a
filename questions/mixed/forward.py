"""One pass through a network from parents to children, for many cases and points at once.

Every array broadcasts to (replicates, cases, points). A variable with a finding is drawn from its
distribution within that finding, and the case is weighted by the finding's chance (likelihood weighting: Fung
and Chang, 1989; Shachter and Peot, 1989). One that nothing else depends on is not drawn: its own distribution
gives its part in a target exactly.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.kernels import kernel
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.ranges import Range
from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.regression import Regression
from dirinet.engine.findings import Findings
from dirinet.questions.mixed.targets import Target

_NEARLY_ONE = 1 - 2**-53


class Forward:
    """`held` values are taken as given. `observed` ones are too, and weigh each case by their probability."""

    def __init__(
        self,
        findings: Findings,
        needed: Iterable[int],
        points: Floats,
        uniforms: Callable[[int], Floats],
        held: Mapping[int, np.ndarray] | None = None,
        observed: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self._findings = findings
        self._points = points
        self._graph = findings.network._graph
        known = {
            v: states[0] for v, states in findings.allowed.items() if len(states) == 1
        } | findings.numbers
        self.values = {v: np.full((1, 1, 1), value) for v, value in known.items()} | {
            **(held or {}),
            **(observed or {}),
        }
        self._last: dict[int, Any] = {}
        self.log_weights = np.zeros((1, 1, 1))
        needed = set(needed)
        are_parents = {parent for v in needed for parent in self._graph.parents(v)}
        for v in (v for v in self._graph.order.tolist() if v in needed):
            if v in self.values:
                self._weigh(self._log_density(v))
            elif v in are_parents or v in findings.variables:
                self.values[v] = (self._drawn_state if self._graph.n_states[v] else self._drawn_number)(
                    v, uniforms(v)
                )

    def value_of(self, target: Target) -> Floats:
        if (v := target.number) is not None:
            if v in self.values:
                return target.moment(self.values[v])
            mean, sd = self._own(v)
            return target.moment(mean, sd**2)
        value = np.ones((1, 1, 1))
        for v, states in target.states.items():
            value = value * (
                np.isin(self.values[v], states) if v in self.values else sum(self._own(v)[s] for s in states)
            )
        for v, within in target.ranges.items():
            value = value * (within.holds(self.values[v]) if v in self.values else self._within(v, within)[1])
        return value

    def _weigh(self, log_factor: Floats) -> None:
        self.log_weights = self.log_weights + log_factor

    def _node(self, v: int) -> tuple[Distribution, Floats, list[np.ndarray]]:
        """With its parameters, and its parents' values."""
        layout = self._findings.network._layout
        at = int(self._graph.nodes[v])
        return (
            layout.nodes[at],
            self._points[layout.parameters(at)],
            [self.values[p] for p in self._graph.parents(v)],
        )

    def _own(self, v: int) -> Any:
        """Given its parents: the probability of each state along a first axis, or the mean and sd."""
        if v not in self._last:
            self._last = {v: self._distribution(v)}
        return self._last[v]

    def _distribution(self, v: int) -> Any:
        graph = self._graph
        if graph.nodes[v] >= 0:
            node, parameters, parents = self._node(v)
            if not graph.n_states[v]:
                return node.moments(parameters, parents)
            regression = cast(Regression, node)
            return np.exp(regression.log_probabilities(parameters, regression.columns(parents)))
        table, rows = self._table(v)
        cells = rows + np.arange(graph.n_states[v])[:, None, None, None]
        return table[cells[..., 0]] if cells.shape[-1] == 1 else table[cells, np.arange(table.shape[1])]

    def _table(self, v: int) -> tuple[Floats, Ints]:
        """(cells, points), and the first cell of each case's row."""
        graph = self._graph
        start = int(graph.table_starts[v])
        members = graph.family(v)
        strides = graph.strides[graph.of(v)]
        rows = np.zeros((1, 1, 1), np.int64)
        for parent, stride in zip(members[:-1], strides, strict=False):
            rows = rows + np.int64(stride) * self.values[parent].astype(np.int64, copy=False)
        return np.exp(self._points[start : start + strides[0] * graph.n_states[members[0]]]), rows

    def _log_density(self, v: int) -> Floats:
        value = self.values[v]
        finding = self._findings.given.get(v)
        if not self._graph.n_states[v]:
            node, parameters, parents = self._node(v)
            return node.log_density(parameters, node.design([*parents, value]))
        chance = np.take_along_axis(self._own(v), value[None].astype(np.int64), 0)[0]
        return log(chance * np.take(finding.by_state, value) if isinstance(finding, Likelihood) else chance)

    def _drawn_state(self, v: int, uniforms: Floats) -> np.ndarray:
        finding = self._findings.given.get(v)
        if finding is None and self._graph.nodes[v] < 0:
            table, rows = self._table(v)
            below = table.reshape(-1, self._graph.n_states[v], table.shape[1]).cumsum(axis=1)
            if np.abs(below[:, -1] - 1).max() < 1e-9:  # the test of rows with no data passes some that do not
                shape = np.broadcast_shapes(rows.shape, uniforms.shape, table.shape[1:])
                views = (np.broadcast_to(own, shape) for own in (rows, uniforms))
                return _states_at(below.reshape(table.shape), below.shape[1], *views)
        chances = self._own(v)
        if finding is not None:
            weights = (
                finding.by_state if isinstance(finding, Likelihood) else np.isin(range(len(chances)), finding)
            )
            chances = chances * np.reshape(weights, (-1, 1, 1, 1))
        below = chances.cumsum(axis=0)
        self._weigh(log(below[-1]))
        return (uniforms * below[-1] >= below[:-1]).sum(axis=0)

    def _within(self, v: int, within: Range) -> tuple[Floats, Floats]:
        """The chance of lying below a range, and in it."""
        node, parameters, parents = self._node(v)
        low, high = (node.below(parameters, parents, edge) for edge in within.edges(node.node.is_whole))
        return low, high - low

    def _drawn_number(self, v: int, uniforms: Floats) -> np.ndarray:
        node, parameters, parents = self._node(v)
        if within := self._findings.ranges.get(v):
            below, inside = self._within(v, within)
            self._weigh(log(inside))
            uniforms = (below + uniforms * inside).clip(1e-300, _NEARLY_ONE)
        return node.simulate(parameters, parents, uniforms)


@kernel(lambda below, n_states, rows, uniforms: 3 * rows.size * n_states)
def _states_at(below: Floats, n_states: int, rows: Ints, uniforms: Floats) -> Ints:
    """The quick twin of `_drawn_state`, for the running sums (cells, points) of a table's rows."""
    states = np.empty(rows.shape, np.int64)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            for k in range(rows.shape[2]):
                state = 0
                for cell in range(rows[i, j, k], rows[i, j, k] + n_states - 1):
                    state += uniforms[i, j, k] >= below[cell, min(k, below.shape[1] - 1)]
                states[i, j, k] = state
    return states


def stratified(rng: np.random.Generator, n: int, columns: int) -> Floats:
    """(n, columns) uniform numbers. Each column has one in each nth of the range, in a random order."""
    ranks = rng.permuted(np.repeat(np.arange(n)[:, None], columns, axis=1), axis=0)
    return ((ranks + rng.random((n, columns))) / n).clip(1e-300, _NEARLY_ONE)
