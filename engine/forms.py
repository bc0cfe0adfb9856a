"""Families written out as records, for the kernels that fill in gaps one at a time (`fast/walk.py`).

All the uses of a family are one matrix, with a column for each use. Its rows are:

    setting   Σ stride · state, which is added to a place in the point
    members   their values
    columns   those of the node's design, each a product of *factors* of one member; and last the child's
    lines     of the predictor η, which is the sum of the *entries*: a column times a coefficient
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Axis, Distribution, Scale
from dirinet.core.nodes.counts import CountDistribution
from dirinet.core.nodes.gamma import GammaDistribution
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.core.nodes.logistic import LogisticDistribution
from dirinet.core.nodes.noisy_or import NoisyORDistribution
from dirinet.core.nodes.normal import NormalChild, NormalResponse
from dirinet.core.nodes.ordinal import OrdinalDistribution, cuts_of
from dirinet.core.nodes.poisson import PoissonDistribution
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.terms import Terms, contrasts

TABLE, NORMAL, LOGISTIC, ORDINAL, NOISY_OR, POISSON, NEGATIVE_BINOMIAL, GAMMA = range(8)
BY_STATE, POWER, POWER_OF_LOG, SPLINE = range(4)
_RESPONSES: dict[type, int] = {
    GaussianDistribution: NORMAL,
    NormalResponse: NORMAL,
    LogisticDistribution: LOGISTIC,
    OrdinalDistribution: ORDINAL,
    NoisyORDistribution: NOISY_OR,
    PoissonDistribution: POISSON,
    CountDistribution: POISSON,
    GammaDistribution: GAMMA,
}


class Form(NamedTuple):
    response: int
    n_states: int
    own: int
    """The place of its table, or of its response's own parameters."""
    first: int
    end: int
    """Its entries."""
    eta: int
    """The row of its first line."""
    lines: int = 0
    in_logs: int = 0
    centre: float = 0.0
    spread: float = 1.0
    """Of a normal outcome."""


class Member(NamedTuple):
    row: int
    stride: int
    first: int
    end: int
    """The entries that it changes."""
    is_index: int
    """Whether it chooses among coefficients."""
    is_linear: int
    """Whether the family is normal, and linear in whatever of this member is normal."""


class Entry(NamedTuple):
    row: int
    first: int
    end: int
    """Its factors."""
    place: int
    """Of its coefficient, or −1."""
    line_step: int
    index_row: int
    """That row's value is added to the place."""


class Factor(NamedTuple):
    row: int
    kind: int
    at: int = 0
    """Among the constants: a value for each state; or a spline's knots, and then its cubics."""
    size: int = 1
    """The power, or the number of knots."""
    centre: float = 0.0
    spread: float = 1.0


class Forms:
    """Those of a network. A kind of node that a user wrote has none."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._members = list[Member]()
        self._entries = list[Entry]()
        self._factors = list[Factor]()
        self._constants = [0.0]
        self.may_be_gap: Bools = np.ones(len(model._graph.members), bool)
        """By member of a family: whether the kernels can take a gap there."""
        self.families = records(Form, [self._form(f) for f in range(len(model._graph.nodes))])
        self._recast = set(model._graph.nodes[np.isin(self.families["response"], (ORDINAL, NOISY_OR))])
        self.arrays = (
            self.families,
            records(Member, self._members),
            records(Entry, self._entries),
            records(Factor, self._factors),
            np.array(self._constants),
        )

    def read(self, point: Floats) -> Floats:
        """The point as the kernels read it. A last 1 is the coefficient of an exposure."""
        layout = self.model._layout
        point = np.append(point, 1.0)
        for at in self._recast:
            node: Any = layout.nodes[at]
            own = point[layout.parameters(at)]
            if isinstance(node, OrdinalDistribution):
                own[node.own_places] = cuts_of(own[node.own_places])[0][1:-1]
            else:
                own[:] = node._rows(own)[1][:-1].T.ravel()
        return point

    def _form(self, family: int) -> Form:
        graph = self.model._graph
        layout = self.model._layout
        members = graph.of(family)
        n_states = graph.n_states[graph.child(family)]
        node: Any = layout.nodes[graph.nodes[family]] if graph.nodes[family] >= 0 else None
        if type(node) not in _RESPONSES or (isinstance(node, Predicted) and node.predictor.new):
            self.may_be_gap[members] = node is None
            self._members += [Member(1 + at, n, 0, 0, 0, 0) for at, n in enumerate(graph.strides[members])]
            return Form(TABLE, n_states, graph.table_starts[family], 0, 0, 1 + members.stop - members.start)
        start = layout.parameters(graph.nodes[family]).start
        response = _RESPONSES[type(node)]
        columns = [*self._columns(node), [self._child(node)]]
        first_row = 1 + len(node.axes)
        entries = []
        placed = list(_coefficients(node, start, layout.size))
        placed += [(at, -1, 0, 0) for at in {*range(len(columns))} - {own[0] for own in placed}]
        for at, *where in placed:
            n = len(self._factors)
            entries.append(Entry(first_row + at, n, n + len(columns[at]), *where))
            self._factors += columns[at]
        strides = np.zeros(len(node.axes), int)
        if node.has_sums:
            by = node.settings
            strides[by.members] = node.size // np.cumprod(by.shape, dtype=int)
        for at, variable in enumerate(graph.members[members]):
            changed = [e for e in entries if any(f.row == 1 + at for f in self._factors[e.first : e.end])]
            ways = {(f.kind, f.size) for column in columns for f in column if f.row == 1 + at}
            its_node = graph.nodes[graph.at_step[0, variable]]
            in_logs = its_node >= 0 and layout.nodes[its_node].node.in_logs
            is_positive = in_logs or (its_node >= 0 and isinstance(layout.nodes[its_node], GammaDistribution))
            self.may_be_gap[members.start + at] = is_positive or all(way[0] != POWER_OF_LOG for way in ways)
            is_linear = response == NORMAL and ways <= {(POWER_OF_LOG if in_logs else POWER, 1)}
            is_index = strides[at] > 0 or any(entry.index_row == 1 + at for entry in entries)
            self._members.append(Member(1 + at, strides[at], *self._added(changed), is_index, is_linear))
        own = start + (node.n_linear if isinstance(node, Predicted) else node.terms.size if node.terms else 0)
        response = NEGATIVE_BINOMIAL if isinstance(node, CountDistribution) and node.own else response
        lines = n_states - 1 if response in (LOGISTIC, NOISY_OR) else 1
        scale = node.outcome.scale if response == NORMAL else Scale()
        rest = (first_row + len(columns), lines, node.node.in_logs, *scale)
        return Form(response, n_states, own, *self._added(entries), *rest)

    def _added(self, entries: list[Entry]) -> tuple[int, int]:
        self._entries += entries
        return len(self._entries) - len(entries), len(self._entries)

    def _listed(self, member: int, kind: int, constants: Any, size: int = 1) -> Factor:
        self._constants += list(constants)
        return Factor(1 + member, kind, len(self._constants) - len(constants), size)

    def _child(self, node: Distribution) -> Factor:
        if isinstance(node, NormalChild):
            return _power(len(node.parents), node.outcome.scale, node.node.in_logs)
        if not node.child.states:
            return _power(len(node.parents), Scale(), isinstance(node, GammaDistribution))
        ranks = getattr(node, "rank_of", getattr(node, "grade_of", range(len(node.child.states))))
        return self._listed(len(node.parents), BY_STATE, ranks)

    def _columns(self, node: Any) -> Iterator[list[Factor]]:
        """The twin of the node's `columns`."""
        if isinstance(node, NoisyORDistribution):
            yield []
            for at, state in node.causes:
                yield [self._listed(at, BY_STATE, np.arange(len(node.axes[at].states)) == state)]
        elif isinstance(node, PoissonDistribution):
            yield []
        else:
            yield from ([self._of_term(node.terms, *own) for own in column] for column in node.terms._columns)
        if not isinstance(node, Predicted):
            return
        predictor = node.predictor
        for at, curve in predictor.curves.items():
            knots = curve.spline.x
            yield from ([self._listed(at, SPLINE, np.append(knots, c), len(knots))] for c in curve.spline.c.T)
        for at, _ in predictor.slopes.values():
            axis: Axis = predictor.axes[at]
            if axis.states:
                yield from ([self._listed(at, BY_STATE, own)] for own in contrasts(len(axis.states)).T)
            else:
                yield [_power(at, predictor.pivot(at))]
        for grouping, levels in predictor.levels.items():
            yield from ([self._listed(predictor.coded[grouping], BY_STATE, own)] for own in levels)
        if predictor.exposure is not None:
            yield [_power(predictor.exposure, Scale(), in_logs=True)]
        yield from ([_power(at, Scale())] for at in predictor.coded.values())

    def _of_term(self, terms: Terms, member: int, level: int) -> Factor:
        axis = terms.axes[member]
        if axis.states:
            return self._listed(member, BY_STATE, contrasts(len(axis.states))[:, level - 1])
        return _power(member, axis.scale, member in terms.logged)._replace(size=level)


def _power(member: int, scale: Scale, in_logs: bool = False) -> Factor:
    return Factor(1 + member, POWER_OF_LOG if in_logs else POWER, 0, 1, *scale)


def _coefficients(node: Any, start: int, one: int) -> Iterator[tuple[int, int, int, int]]:
    """Each as its column, and the last three fields of an `Entry`. The place `one` holds 1."""
    if isinstance(node, NoisyORDistribution):
        yield from ((at, start + at * node.shape[1], 1, 0) for at in range(node.shape[0]))
    elif node.has_sums:
        yield from ((at, start + at, 0, 0) for at in range(node.terms.size if node.terms else 1))
    else:
        predictor = node.predictor
        yield from ((node.first + at, start + at, node.shape[1], 0) for at in range(node.shape[1]))
        for block, places in zip(predictor.blocks, node.prior.blocks, strict=True):
            shape = block.n_columns, len(block.groups)
            index_row = 1 + predictor.coded[block.grouping] if block.grouping else 0
            for at in range(block.n_columns):
                yield block.rows.start + at, start + places.start + at * shape[1], math.prod(shape), index_row
        if predictor.exposure is not None:
            yield predictor.offset_row, one, 0, 0


def records(kind: Any, rows: Sequence[Any] | Ints) -> Any:
    """An array of a named tuple's rows, whose fields a kernel reads by name."""
    fields = [(name, np.float64 if own is float else np.int64) for name, own in kind.__annotations__.items()]
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows, np.int64).view(fields)[:, 0]
    return np.array(rows, fields)
