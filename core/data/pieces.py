"""The part of the data that has no sufficient statistics, as distinct pieces with weights.

A piece is a connected set of gaps with the families around it, or one complete case of a regression. Its
likelihood is a sum, over the ways to fill the gaps, of a product of factors. EM, the samplers and the exact
mixture see such data only through this class, so they serve tables, other nodes and sequences alike. `tokens`
has the format.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, connected, spans, starts_of
from dirinet.core.data.numeric_gaps import Rule, usual_rule
from dirinet.core.data.piece_plan import PiecePlan
from dirinet.core.data.tokens import cells_read, is_gap
from dirinet.core.distinct import distinct_runs
from dirinet.core.engine.sweep import EXPECTED
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Statistics


class Compiled(NamedTuple):
    """A likelihood that compiled code can call: `kernel(log_theta, program, weights, seed)`.

    The kernel is a numba function. It returns Σ weight · log P(piece), and the pieces' counts with their
    gaps filled in: expected counts if `seed` is −1, and drawn counts if it is from 0 to 2³² − 1.
    """

    kernel: Callable[[Floats, Any, Floats, int], tuple[float, Floats]]
    program: Any
    """A one-dimensional array of uint32."""
    weights: Floats


class Completed(NamedTuple):
    """Cases with their gaps filled in at some point."""

    log_likelihood: float
    counts: Floats
    statistics: Sequence[Statistics]
    """By node."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece `i` is the integers `tokens[starts[i]:starts[i + 1]]`."""

    starts: Ints
    tokens: Ints
    weights: Floats
    model: Model

    @staticmethod
    def none(model: Model) -> "Pieces":
        return Pieces(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0), model)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Ints) -> Self:
        if len(chosen) == len(self) and (np.diff(chosen) == 1).all():
            return self
        starts, tokens = starts_of(np.diff(self.starts)[chosen]), self.tokens[spans(self.starts, chosen)]
        return replace(self, starts=starts, tokens=tokens, weights=self.weights[chosen])

    def distinct(self) -> tuple[Self, Ints]:
        """Equal pieces merged, with their weights added, and where each piece went."""
        group, firsts = (
            distinct_runs(self.starts, self.tokens) if len(self) > 1 else [np.arange(len(self))] * 2
        )
        weights = np.bincount(group, self.weights, len(firsts)).astype(float)
        return replace(self.take(firsts), weights=weights), group

    def __add__(self, other: Self) -> Self:
        if not len(other):
            return self
        if not len(self):
            return replace(other, model=self.model).distinct()[0]
        return replace(
            self,
            starts=np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
            tokens=np.concatenate([self.tokens, other.tokens]),
            weights=np.concatenate([self.weights, other.weights]),
        ).distinct()[0]

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields: what is cached is large, and is made again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def plan(self) -> PiecePlan:
        return PiecePlan(self.model, self.starts, self.tokens)

    @cached_property
    def have_gaps(self) -> Bools:
        """By piece."""
        return np.logical_or.reduceat(is_gap(self.tokens), self.starts[:-1])

    @property
    def has_whole_weights(self) -> bool:
        """Whether the gaps can be filled in one case at a time, as Gibbs and the exact mixture do."""
        return not (self.weights[self.have_gaps] % 1).any()

    @property
    def work(self) -> float:
        """About how many multiplications one pass makes. Samplers budget by it."""
        return self.plan.work

    @property
    def peak_bytes(self) -> int:
        """About the most that planning and passing over the gaps hold at once, as measured for each token."""
        tokens = int(np.diff(self.starts)[self.have_gaps].sum()) if len(self) else 0
        return tokens * (160 if self.model._layout.nodes else 75)

    @property
    def compiled(self) -> Compiled:
        if self.plan.nodes:
            self.model._require_tables()
        return Compiled(*self.plan.kernel, self.weights)

    def completed(
        self, point: Floats, seed: int = EXPECTED, weights: Floats | None = None, *, counts_only: bool = False
    ) -> Completed:
        """Σ weight · log P(piece), and the cases with their gaps averaged over; or with a `seed`, drawn."""
        layout = self.model._layout
        nothing = [node.no_statistics for node in layout.nodes]
        if not len(self):
            return Completed(0.0, np.zeros(layout.n_cells), nothing)
        plan, weights = self.plan, self.weights if weights is None else weights
        quick = plan.nodes.compiled if plan.nodes else None
        if plan.nodes and quick:
            values, squares = quick.log_values(point)
            cells, scales = plan.nodes.scaled(np.append(point[: layout.n_cells], values)[:, None])
        else:
            cells, scales, integrals = plan.cells(point[:, None])
        value, mass = plan.swept(np.require(cells[:, 0], float, ["C", "W"]), weights, seed)
        if not plan.nodes:
            return Completed(value, mass, nothing)
        value += float(weights[plan.scaled_pieces] @ scales[:, 0])
        if counts_only:
            statistics = nothing
        elif quick:
            statistics = quick.statistics(mass[layout.n_cells :], squares, seed)
        else:
            rng = None if seed == EXPECTED else np.random.default_rng(seed)
            statistics = plan.nodes.statistics(mass[layout.n_cells :], integrals, rng)
        return Completed(-math.inf if math.isnan(value) else value, mass[: layout.n_cells], statistics)

    def log_likelihoods(self, points: Floats, rule: Rule = usual_rule) -> Floats:
        """(pieces, draws) log P(piece), unweighted, for `points` of shape (size, draws)."""
        return self.plan.log_values(points, rule)

    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        """Group what is `free`, rows and then nodes, as pieces link it. Returns the groups of those and the
        pieces.

        Groups are numbered from 0. What no piece reads, and a piece that reads nothing free, get −1.
        """
        uses, tables, graph = self.plan.uses, self.plan.tables, self.model._graph
        # A graph on what is free, then the distinct factors of tables, then the pieces.
        reach = np.append(0, np.cumsum(tables.strides * (uses.gap_states[tables.gaps] - 1)))
        kind, firsts = distinct_runs(
            np.arange(len(tables.base) + 1), tables.base << 32 | np.diff(reach[tables.starts])
        )
        reader, cells = cells_read(tables.take(firsts), uses.gap_states)
        reader, row = reader[free[row_of_cell[cells]]], row_of_cell[cells][free[row_of_cell[cells]]]
        live, first_piece = np.bincount(reader, minlength=len(firsts))[kind] > 0, len(free) + len(firsts)
        node = graph.nodes[uses.family] + len(free) - len(self.model._layout.nodes)
        in_nodes = np.flatnonzero(graph.nodes[uses.family] >= 0)
        in_nodes = in_nodes[free[node[in_nodes]]]
        first = np.concatenate([row, node[in_nodes], len(free) + kind[live]])
        second = np.concatenate(
            [len(free) + reader, first_piece + uses.piece[np.append(in_nodes, tables.use[live])]]
        )
        labels = connected(first_piece + len(self), first, second)
        linked = np.unique(labels[first[: len(row) + len(in_nodes)]])
        number = np.full(len(labels), -1)
        number[linked] = np.arange(len(linked))
        return number[labels[: len(free)]], number[labels[first_piece:]]

    def n_completions(self) -> Floats:
        """(pieces,) in how many ways each piece's gaps can be filled, where all families are tables."""
        uses = self.plan.uses
        log_ways = np.bincount(uses.piece[uses.gap_use], np.log(uses.gap_states), len(self))
        return np.round(np.exp(np.minimum(log_ways, 700)))

    def completions(self, piece: int) -> Ints:
        """(completions, factors) the cells that each way of filling the piece's gaps uses."""
        uses, tables = self.plan.uses, self.plan.tables
        own = tables.take(np.arange(*np.searchsorted(uses.piece, [piece, piece + 1])))
        sizes = uses.gap_states[uses.gap_starts[piece] : uses.gap_starts[piece + 1]]
        enforce(
            "memory_bytes",
            32 * math.prod(sizes.tolist()) * len(own.gaps),
            "The exact mixture",
            'Use method="auto".',
        )
        states = np.arange(sizes.prod()) // (sizes.prod() // sizes.cumprod())[:, None] % sizes[:, None]
        offsets = states[own.gaps - uses.gap_starts[piece]] * own.strides[:, None]
        return (np.add.reduceat(offsets, own.starts[:-1], axis=0) + own.base[:, None]).T

    def state_totals(self, point: Floats, variable: str) -> Floats:
        """The expected number of gaps of `variable`, or of one that is tied to it, in each of its states."""
        uses, graph = self.plan.uses, self.model._graph
        gaps = np.flatnonzero(self._alike(variable)[graph.child(uses.family[uses.gap_use])])
        probabilities = self.plan.marginals(point)[spans(starts_of(uses.gap_states), gaps)]
        n_states = len(self.model.declared_states[variable])
        return self.weights[uses.piece[uses.gap_use[gaps]]] @ probabilities.reshape(len(gaps), n_states)

    def _alike(self, variable: str) -> Bools:
        alike = self.model._alike
        return np.array([alike[name] == alike[variable] for name in self.model.variables])

    def known_states(self, variable: str) -> set[int]:
        """The states in which some piece has `variable` observed, or one that is tied to it."""
        graph, known, same = self.model._graph, set[int](), self._alike(variable)
        for at in np.flatnonzero(same[graph.members]) if len(self) else ():
            family, uses = np.searchsorted(graph.starts, at, side="right") - 1, self.plan.uses
            tokens = self.tokens[uses.place[uses.family == family] + at - graph.starts[family]]
            known.update(np.unique(tokens[tokens >= 0]).tolist())
        return known
