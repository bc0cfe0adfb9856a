"""One pass through a network from parents to children, for many cases and points at once.

Every array broadcasts to (replicates, cases, points). A variable with a finding is drawn from its
distribution within that finding, and the case is weighted by the finding's chance (likelihood weighting: Fung
and Chang, 1989; Shachter and Peot, 1989). One that nothing else depends on is not drawn: its own distribution
gives its part in a target exactly.

A rare cause that is never drawn leaves no trace in the weights, though the findings may make it likely. So a
*defensive* pass draws each rare state, and each tail of a number, with at least the chance `floor`, and
weighs the case by p / q for it.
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
_RARE = 0.02
_ALL_FLOORS = 0.5
"""Their sum, at most. So the floors raise no weight by more than exp of this."""
_DECADES = 10.0 ** np.arange(-10, -2)
_EDGES = np.r_[0, _DECADES, 1 - _DECADES[::-1], 1]
"""Quantiles that cut a number's tails into rare states."""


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
        *,
        is_defensive: bool = False,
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
        drawn = needed & (are_parents | set(findings.variables)) - set(self.values)
        self._rare = {v: self._n_rare(v) for v in drawn if is_defensive}
        self.floor = min(_RARE, _ALL_FLOORS / max(sum(self._rare.values()), 1))
        for v in (v for v in self._graph.order.tolist() if v in needed):
            if v in self.values:
                self._weigh(self._log_density(v))
            elif v in drawn:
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

    def unmet(self) -> float:
        """At one point: how many times likelier the findings are in their tables' best rows than in any that
        a case has met. It shows a cause that is rare as a conjunction, which no floor brings about."""
        log_gain = 0.0
        for v in (v for v in self._findings.given if v not in self._findings.do and self._graph.nodes[v] < 0):
            table = self._cells(v).reshape(self._graph.n_states[self._graph.family(v)])
            chances = table @ self._likelihood(v)
            best = chances[np.ix_(*map(self._findings.states, self._graph.parents(v)))].max()
            met = chances.ravel()[self._rows(v) // table.shape[-1]].max()
            log_gain += np.log((best + 1e-300) / (met + 1e-300))
        return np.exp(min(log_gain, 100))

    def _likelihood(self, v: int) -> Floats:
        """Of its finding, by state."""
        finding = self._findings.given[v]
        if isinstance(finding, Likelihood):
            return np.array(finding.by_state)
        return np.isin(range(self._graph.n_states[v]), finding).astype(float)

    def _weigh(self, log_factor: Floats) -> None:
        self.log_weights = self.log_weights + log_factor

    def _n_rare(self, v: int) -> int:
        """How many of its states may be rare in one row. A number has two tails."""
        n_states = int(self._graph.n_states[v])
        if self._graph.nodes[v] >= 0:
            return n_states - 1 if n_states else 2
        cells = self._cells(v)
        return int(((cells > 0) & (cells < _RARE)).reshape(-1, n_states, cells.shape[1]).sum(axis=1).max())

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
        table, rows = self._cells(v), self._rows(v)
        cells = rows + np.arange(graph.n_states[v])[:, None, None, None]
        return table[cells[..., 0]] if cells.shape[-1] == 1 else table[cells, np.arange(table.shape[1])]

    def _cells(self, v: int) -> Floats:
        """(cells, points) its table."""
        graph = self._graph
        start, size = graph.table_starts[v], graph.n_states[graph.family(v)].prod()
        return np.exp(self._points[start : start + size])

    def _rows(self, v: int) -> Ints:
        """The first cell of each case's row."""
        graph = self._graph
        rows = np.zeros((1, 1, 1), np.int64)
        for parent, stride in zip(graph.parents(v), graph.strides[graph.of(v)], strict=False):
            rows = rows + np.int64(stride) * self.values[parent].astype(np.int64, copy=False)
        return rows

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
        floor = self.floor if self._rare.get(v) else 0.0
        if finding is None and self._graph.nodes[v] < 0:
            table, rows = self._cells(v), self._rows(v)
            chances = table.reshape(-1, self._graph.n_states[v], table.shape[1])
            if np.abs(chances.sum(axis=1) - 1).max() < 1e-9:  # the test of rows with no data passes others
                proposal, log_ratios = _raised(chances, floor, axis=1)
                below = proposal.cumsum(axis=1).reshape(table.shape)
                shape = np.broadcast_shapes(rows.shape, uniforms.shape, table.shape[1:])
                views = (np.broadcast_to(own, shape) for own in (rows, uniforms))
                states = _states_at(below, chances.shape[1], *views)
                if floor:
                    self._weigh(log_ratios.reshape(table.shape)[rows + states, np.arange(table.shape[1])])
                return states
        chances = self._own(v)
        if finding is not None:
            chances = chances * self._likelihood(v)[:, None, None, None]
        proposal, log_ratios = _raised(chances, floor, axis=0)
        states = (uniforms >= proposal.cumsum(axis=0)[:-1]).sum(axis=0)
        self._weigh(np.take_along_axis(log_ratios, states[None], 0)[0])
        return states

    def _within(self, v: int, within: Range) -> tuple[Floats, Floats]:
        """The chance of lying below a range, and in it."""
        node, parameters, parents = self._node(v)
        low, high = (node.below(parameters, parents, edge) for edge in within.edges(node.node.is_whole))
        return low, high - low

    def _drawn_number(self, v: int, uniforms: Floats) -> np.ndarray:
        node, parameters, parents = self._node(v)
        if v in self._rare:
            proposal, log_ratios = _raised(np.diff(_EDGES), self.floor / len(_DECADES), axis=0)
            below = np.append(0, proposal.cumsum())
            self._weigh(log_ratios[np.searchsorted(below[1:-1], uniforms)])
            uniforms = np.interp(uniforms, below, _EDGES).clip(1e-300, _NEARLY_ONE)
        if within := self._findings.ranges.get(v):
            below, inside = self._within(v, within)
            self._weigh(log(inside))
            uniforms = (below + uniforms * inside).clip(1e-300, _NEARLY_ONE)
        return node.simulate(parameters, parents, uniforms)


def _raised(chances: Floats, floor: float, axis: int) -> tuple[Floats, Floats]:
    """Shares in which no possible state is far under `floor`, and the logs of `chances` over them."""
    shares = np.where(chances > 0, np.maximum(chances, floor * chances.sum(axis, keepdims=True)), 1e-300)
    shares /= shares.sum(axis, keepdims=True)
    return shares, log(chances / shares)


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
