"""Pieces as factors and a plan for the engine: the quick one for chains where it applies.

The modules of that kernel load numba, so they are imported only when there are chains.
"""

import math
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, spans, starts_of
from dirinet.core.distinct import distinct_runs
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Statistics
from dirinet.core.quadrature import usual_rule
from dirinet.engine.batch import log_values
from dirinet.engine.data.adaptive import STRICT, Rule
from dirinet.engine.data.node_factors import NodeFactors
from dirinet.engine.data.numeric_gaps import Integral
from dirinet.engine.data.tokens import FactorList, Uses, gaps_in, signatures, table_factors, uses_in
from dirinet.engine.data.use_rows import UseRows
from dirinet.engine.fast.chain_plan import compile_chains
from dirinet.engine.plan import (
    STATES,
    VARIABLE,
    Program,
    Shapes,
    by_piece,
    compile_plan,
    unpack,
)
from dirinet.engine.sweep import EXPECTED, step_marginals, sweep

_LONG = 100
"""Chains of more steps than this are evaluated one draw at a time."""
_STRETCH = 1 << 15
"""Tokens. What is made from so many stays in the processor's cache."""
_BYTES_IN_A_CHAIN = 35
"""For each token, as measured, where a chain is planned from stretches. Each state adds about one more."""


class Completed(NamedTuple):
    """Cases with their gaps filled in at some point."""

    log_likelihood: float
    counts: Floats
    statistics: Sequence[Statistics]
    """By node."""

    def plus(self, other: "Completed") -> "Completed":
        statistics = [a + b for a, b in zip(self.statistics, other.statistics, strict=True)]
        return Completed(self.log_likelihood + other.log_likelihood, self.counts + other.counts, statistics)


class PiecePlan:
    def __init__(self, model: Model, starts: Ints, tokens: Ints, apart: Ints | None = None) -> None:
        """`apart` has a number for each use of a family, and uses with different ones get different
        factors."""
        self.model = model
        self.layout = model._layout
        self._tokens = tokens
        self.n_pieces = len(starts) - 1
        self._starts = starts
        self._apart = apart
        self._spare: list[Floats] = []
        """Memory that earlier passes have finished with. A pass takes one out, so threads never share it."""
        self._over_time = len(model._graph.at_step) > 1

    @cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """Where each piece's start, and the number of states of each."""
        return gaps_in(self._starts, self._tokens, self.model._graph)

    @cached_property
    def uses(self) -> Uses:
        self._check_longest(bytes_a_token(self.model))
        return uses_in(self._starts, self._tokens, self.model._graph, self.gaps, 0, len(self._tokens))[0]

    def _check_longest(self, bytes_each: int) -> None:
        needed = bytes_each * int(np.diff(self._starts).max(initial=0))
        enforce("memory_bytes", needed, "Summing over one sequence's gaps", "Cut it into shorter ones.")

    def stretches(self) -> Iterator[Uses]:
        """The `uses`, a few at a time."""
        at = 0
        end = len(self._tokens)
        while at < end:
            stop = min(at + max(_STRETCH, self.n_pieces), end)  # each call walks over the earlier pieces
            uses, at = uses_in(self._starts, self._tokens, self.model._graph, self.gaps, at, stop)
            yield uses

    def tables_of(self, uses: Uses) -> FactorList:
        return table_factors(uses, self._tokens, self.model._graph)

    @cached_property
    def nodes(self) -> NodeFactors | None:
        graph = self.model._graph
        if not self.layout.nodes or (graph.nodes[self.uses.family] < 0).all():
            return None
        apart = self.uses.piece if self._apart is None else self._apart
        return NodeFactors(partial(_use_rows, self.model, self._starts, self._tokens), apart)

    @cached_property
    def factors(self) -> FactorList:
        tables = self.tables_of(self.uses)
        return tables.merged(self.nodes.factors) if self.nodes else tables

    @cached_property
    def scaled_pieces(self) -> Ints:
        return self.uses.piece[self.nodes.scaled_uses] if self.nodes else np.zeros(0, int)

    @cached_property
    def chains(self) -> Program | None:
        gap_starts, sizes = self.gaps
        if not (self._over_time and len(sizes) and sizes.min() == sizes.max() > 1):
            return None
        if not self.nodes:
            self._check_longest(_BYTES_IN_A_CHAIN + int(sizes[0]))

        def batches() -> Iterator[tuple[Ints, ...]]:
            for uses in self.stretches():
                tables = self.tables_of(uses)
                yield uses.piece[tables.use], *tables[1:]
            if self.nodes:
                yield self.uses.piece[self.nodes.factors.use], *self.nodes.factors[1:]

        return compile_chains(batches(), gap_starts, int(sizes[0]))

    @cached_property
    def _is_long(self) -> bool:
        return np.diff(self.gaps[0]).max(initial=0) > _LONG and self.chains is not None

    @cached_property
    def _elimination(self) -> tuple[Program, Ints]:
        """The plan, and for each piece what turns a variable of its shape into its gap."""
        uses = self.uses
        factors = self.factors
        shape_of_piece, firsts = distinct_runs(*signatures(factors, uses))
        factor_starts = np.searchsorted(uses.piece[factors.use], np.arange(self.n_pieces + 1))
        own = factors.take(spans(factor_starts, firsts))
        starts = starts_of(np.diff(factor_starts)[firsts])
        shapes = Shapes(starts, own.starts, own.gaps, own.strides, uses.gap_states, self._over_time)
        program = compile_plan(shapes, shape_of_piece, factors.base, "the cases with gaps")
        return program, uses.gap_starts[:-1] - uses.gap_starts[firsts][shape_of_piece]

    @property
    def kernel(self) -> tuple[Any, Program]:
        if self.chains is None:
            return sweep, self._elimination[0]
        from dirinet.engine.fast.chain import chain_sweep

        return chain_sweep, self.chains

    def shed(self) -> None:
        """Forget what only planning needs."""
        made = vars(self)
        for name in ("gaps", "uses", "factors", "_marginal_places"):
            made.pop(name, None)
        self._spare.clear()
        if self.nodes:
            self.nodes.shed()

    def bytes_kept(self) -> int:
        made = vars(self)
        arrays: list[pickle.PickleBuffer] = []  # pickle finds every array, and this way it copies none
        kept = [made.get(name) for name in ("chains", "_elimination", "scaled_pieces")]
        kept += self.nodes.shed() if self.nodes else []
        return len(pickle.dumps(kept, 5, buffer_callback=arrays.append)) + sum(a.raw().nbytes for a in arrays)

    def completed(self, point: Floats, seed: int, weights: Floats, counts_only: bool) -> Completed:
        """See `Pieces.completed`."""
        n_cells = self.layout.n_cells
        nodes = self.nodes
        statistics: Sequence[Statistics] = [node.no_statistics for node in self.layout.nodes]
        quick = nodes.compiled if nodes else None
        if nodes and quick:
            values, squares = quick.log_values(point)
            cells, scales = nodes.scaled(np.append(point[:n_cells], values)[:, None])
        else:
            cells, scales, integrals = self.cells(point[:, None], values_only=counts_only)
        value, mass = self._swept(np.require(cells[:, 0], float, ["C", "W"]), weights, seed)
        if not nodes:
            return Completed(value, mass, statistics)
        value += float(weights[self.scaled_pieces] @ scales[:, 0])
        if quick and not counts_only:
            statistics = quick.statistics(mass[n_cells:], squares, seed)
        elif not counts_only:
            rng = None if seed == EXPECTED else np.random.default_rng(seed)
            statistics = nodes.statistics(mass[n_cells:], integrals, rng)
        return Completed(-math.inf if math.isnan(value) else value, mass[:n_cells], statistics)

    def _swept(self, cells: Floats, weights: Floats, seed: int) -> tuple[float, Floats]:
        """What the `kernel` gives. For long chains, fresh memory would cost as much as the arithmetic."""
        if self.chains is None:
            return sweep(cells, self._elimination[0], weights, seed)
        from dirinet.engine.fast.chain import sweep_within
        from dirinet.engine.fast.chain_factors import memory_needed

        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(memory_needed(self.chains))
        counts = np.zeros(len(cells))
        value = sweep_within(memory, counts, cells, self.chains, weights, seed)
        self._spare.append(memory)
        return value, counts

    @cached_property
    def work(self) -> float:
        of_nodes = 10 * self.nodes.work + 60_000 * len(self.layout.nodes) if self.nodes else 0
        if self.chains is not None:
            sizes = self.gaps[1]
            return of_nodes + float(len(sizes) * (3 * sizes[0] ** 2 + 40) + 100 * self.n_pieces)
        # Starting a loop costs about ten turns of it.
        each = by_piece(self._elimination[0], lambda cells, inputs: (cells + 10) * (inputs + 2))
        return of_nodes + float(each.sum())

    def cells(
        self, points: Floats, rule: Rule = usual_rule, *, values_only: bool = True
    ) -> tuple[Floats, Floats, list[Integral]]:
        """The logarithms of all that the factors read, of the nodes' scales, and the numeric gaps'
        integrals."""
        tables = points[: self.layout.n_cells]
        if not self.nodes:
            return tables, tables[:0], []
        with np.errstate(over="ignore", invalid="ignore"):  # far from the data, as a sampler may step
            integrals = [] if values_only else self.nodes.integrals(points, rule)
            of_groups = (group.log_values(points, rule) for group in self.nodes.numeric)
            values = of_groups if values_only else (own.log_values for own in integrals)
            return *self.nodes.log_values(points, values), integrals

    def log_values(self, points: Floats, rule: Rule) -> Floats:
        """(pieces, draws)"""
        values = np.empty((self.n_pieces, points.shape[1]))
        for draws in chunks(points.shape[1], self.nodes.work_of_values if self.nodes else 0):
            cells, scales, _ = self.cells(points if len(draws) == points.shape[1] else points[:, draws], rule)
            if self._is_long:
                from dirinet.engine.fast.chain_paths import chain_values

                found = np.column_stack([chain_values(column.copy(), self.chains) for column in cells.T])
            else:
                found = log_values(self._elimination[0], self.n_pieces, np.exp(cells), cells.view)
            np.add.at(found, self.scaled_pieces, scales)
            values[:, draws] = found
        return values

    def marginals(self, point: Floats, seed: int = EXPECTED) -> Floats:
        """The probabilities of each categorical gap's states in turn; with a `seed`, 1 at one joint draw."""
        cells = self.cells(point[:, None], STRICT)[0].flatten()
        if self.chains is not None:
            from dirinet.engine.fast.chain_paths import chain_marginals

            return chain_marginals(cells, self.chains, seed)[self._chain_steps].ravel()
        size, places = self._marginal_places
        return step_marginals(cells, self._elimination[0], size, seed)[places]

    def drawn(self, point: Floats, rng: np.random.Generator) -> Floats:
        """(gaps,) one joint draw of their states and numbers."""
        sizes = self.gaps[1]
        states = np.zeros(len(sizes), int)
        chosen = np.flatnonzero(self.marginals(point, int(rng.integers(2**32))))
        states[sizes > 0] = chosen - starts_of(sizes)[:-1][sizes > 0]
        return states + (self.nodes.drawn_numbers(point, states, rng) if self.nodes else 0.0)

    def likeliest(self, point: Floats) -> Ints:
        """(gaps,) the likeliest joint states, where the pieces are chains."""
        if self.chains is None:
            return np.zeros(len(self.gaps[1]), int)  # each has one state
        from dirinet.engine.fast.chain_paths import likeliest_path

        return likeliest_path(self.cells(point[:, None])[0].flatten(), self.chains)[self._chain_steps]

    @cached_property
    def _chain_steps(self) -> Any:
        counts = np.diff(self.gaps[0])
        return slice(None) if counts.all() else np.repeat(counts > 0, np.maximum(counts, 1))

    @cached_property
    def _marginal_places(self) -> tuple[int, Ints]:
        plan = unpack(self._elimination[0])
        (_, shift) = self._elimination
        shape_starts = plan.shape_starts.astype(np.int64)
        shapes = plan.shape_of_piece.astype(np.int64)
        steps = plan.steps[spans(shape_starts, shapes)].astype(np.int64)
        n_gaps = len(self.gaps[1])
        real = np.flatnonzero(steps[:, VARIABLE] < n_gaps)
        gaps = (steps[:, VARIABLE] + np.repeat(shift, np.diff(shape_starts)[shapes]))[real]
        starts = starts_of(steps[:, STATES])
        return int(starts[-1]), spans(starts, real[np.argsort(gaps)])


def bytes_a_token(model: Model) -> int:
    """About the most that planning from the whole `uses`, and then a pass, hold at once, as measured."""
    may_be_gap = ~np.isin(model.variables, model._groupings)
    return 100 + 8 * int(model._graph.n_states[may_be_gap].max()) if model._layout.nodes else 75


def _use_rows(model: Model, starts: Ints, tokens: Ints) -> UseRows:
    uses = uses_in(starts, tokens, model._graph, gaps_in(starts, tokens, model._graph), 0, len(tokens))[0]
    return UseRows(uses, tokens, model._graph, model._layout)
