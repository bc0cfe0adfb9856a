"""Pieces as factors and a plan for the engine: the quick one for chains where it applies.

The modules of that kernel load numba, so they are imported only when there are chains.
"""

from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, spans, starts_of
from dirinet.core.data.node_factors import NodeFactors
from dirinet.core.data.numeric_gaps import Integral, Rule, usual_rule
from dirinet.core.data.tokens import FactorList, signatures, table_factors, uses_in
from dirinet.core.distinct import distinct_runs
from dirinet.core.engine.batch import log_values
from dirinet.core.engine.chain_plan import compile_chains
from dirinet.core.engine.plan import (
    FIRST_INPUT,
    SETTINGS,
    STATES,
    VARIABLE,
    Program,
    Shapes,
    compile_plan,
    unpack,
)
from dirinet.core.engine.sweep import EXPECTED, step_marginals, sweep
from dirinet.core.network.base import Model

_LONG = 100
"""Chains of more steps than this are evaluated one draw at a time."""


class PiecePlan:
    def __init__(self, model: Model, starts: Ints, tokens: Ints, apart: Ints | None = None) -> None:
        """`apart` has a number for each use of a family, and uses with different ones get different
        factors."""
        self.model, self.layout, self._tokens, self.n_pieces = model, model._layout, tokens, len(starts) - 1
        self.uses = uses_in(starts, tokens, model._graph)
        self._apart = self.uses.piece if apart is None else apart
        self._spare: list[Floats] = []
        """Memory that earlier passes have finished with. A pass takes one out, so threads never share it."""
        self._over_time = len(model._graph.at_step) > 1

    @cached_property
    def tables(self) -> FactorList:
        return table_factors(self.uses, self._tokens, self.model._graph)

    @cached_property
    def nodes(self) -> NodeFactors | None:
        if len(self.tables.use) == len(self.uses.family):
            return None
        return NodeFactors(self.uses, self._tokens, self.model._graph, self.layout, self._apart)

    @cached_property
    def factors(self) -> FactorList:
        return self.tables.merged(self.nodes.factors) if self.nodes else self.tables

    @cached_property
    def scaled_pieces(self) -> Ints:
        return self.uses.piece[self.nodes.scaled_uses] if self.nodes else np.zeros(0, int)

    @cached_property
    def chains(self) -> Program | None:
        sizes, factors = self.uses.gap_states, self.factors
        if not (self._over_time and len(sizes) and sizes.min() == sizes.max() > 1):
            return None
        return compile_chains(self.uses.piece[factors.use], *factors[1:], self.uses.gap_starts, int(sizes[0]))

    @cached_property
    def _elimination(self) -> tuple[Program, Ints]:
        """The plan, and for each piece what turns a variable of its shape into its gap."""
        uses, factors = self.uses, self.factors
        shape_of_piece, firsts = distinct_runs(*signatures(factors, uses))
        factor_starts = np.searchsorted(uses.piece[factors.use], np.arange(self.n_pieces + 1))
        own, starts = factors.take(spans(factor_starts, firsts)), starts_of(np.diff(factor_starts)[firsts])
        shapes = Shapes(starts, own.starts, own.gaps, own.strides, uses.gap_states, self._over_time)
        program = compile_plan(shapes, shape_of_piece, factors.base, "the cases with gaps")
        return program, uses.gap_starts[:-1] - uses.gap_starts[firsts][shape_of_piece]

    @property
    def kernel(self) -> tuple[Any, Program]:
        if self.chains is None:
            return sweep, self._elimination[0]
        from dirinet.core.engine.chain import chain_sweep

        return chain_sweep, self.chains

    def swept(self, cells: Floats, weights: Floats, seed: int) -> tuple[float, Floats]:
        """What the `kernel` gives. For long chains, fresh memory would cost as much as the arithmetic."""
        if self.chains is None:
            return sweep(cells, self._elimination[0], weights, seed)
        from dirinet.core.engine.chain import sweep_within
        from dirinet.core.engine.chain_factors import memory_needed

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
            sizes = self.uses.gap_states
            return of_nodes + float(len(sizes) * (3 * sizes[0] ** 2 + 40) + 100 * self.n_pieces)
        plan = unpack(self._elimination[0])
        steps = plan.steps.astype(np.int64)
        cells, inputs = (steps[:, SETTINGS] * steps[:, STATES])[:-1], np.diff(steps[:, FIRST_INPUT])
        before = starts_of((cells + 10) * (inputs + 2))  # starting a loop costs about ten turns of it
        return of_nodes + float(np.diff(before[plan.shape_starts])[plan.shape_of_piece].sum())

    def cells(self, points: Floats, rule: Rule = usual_rule) -> tuple[Floats, Floats, list[Integral]]:
        """The logarithms of all that the factors read, of the nodes' scales, and the numeric gaps'
        integrals."""
        tables = points[: self.layout.n_cells]
        if not self.nodes:
            return tables, tables[:0], []
        with np.errstate(over="ignore", invalid="ignore"):  # far from the data, as a sampler may step
            integrals = self.nodes.integrals(points, rule)
            return *self.nodes.log_values(points, integrals), integrals

    def log_values(self, points: Floats, rule: Rule) -> Floats:
        """(pieces, draws)"""
        values = np.empty((self.n_pieces, points.shape[1]))
        is_long = np.diff(self.uses.gap_starts).max(initial=0) > _LONG and self.chains is not None
        for draws in chunks(points.shape[1], self.nodes.work if self.nodes else 0):
            cells, scales, _ = self.cells(points if len(draws) == points.shape[1] else points[:, draws], rule)
            if is_long:
                from dirinet.core.engine.chain_paths import chain_values

                found = np.column_stack([chain_values(column.copy(), self.chains) for column in cells.T])
            else:
                found = log_values(self._elimination[0], self.n_pieces, np.exp(cells), cells.view)
            np.add.at(found, self.scaled_pieces, scales)
            values[:, draws] = found
        return values

    def marginals(self, point: Floats, seed: int = EXPECTED) -> Floats:
        """The probabilities of each categorical gap's states in turn; with a `seed`, 1 at one joint draw."""
        cells = np.require(self.cells(point[:, None])[0][:, 0], float, ["C", "W"])
        if self.chains is not None:
            from dirinet.core.engine.chain_paths import chain_marginals

            return chain_marginals(cells, self.chains, seed)[self._chain_steps].ravel()
        size, places = self._marginal_places
        return step_marginals(cells, self._elimination[0], size, seed)[places]

    def likeliest(self, point: Floats) -> Ints:
        """(gaps,) the likeliest joint states, where the pieces are chains."""
        if self.chains is None:
            return np.zeros(len(self.uses.gap_states), int)  # each has one state
        from dirinet.core.engine.chain_paths import likeliest_path

        cells = np.require(self.cells(point[:, None])[0][:, 0], float, ["C", "W"])
        return likeliest_path(cells, self.chains)[self._chain_steps]

    @cached_property
    def _chain_steps(self) -> Any:
        counts = np.diff(self.uses.gap_starts)
        return slice(None) if counts.all() else np.repeat(counts > 0, np.maximum(counts, 1))

    @cached_property
    def _marginal_places(self) -> tuple[int, Ints]:
        plan, (_, shift) = unpack(self._elimination[0]), self._elimination
        shape_starts, shapes = plan.shape_starts.astype(np.int64), plan.shape_of_piece.astype(np.int64)
        steps, n_gaps = plan.steps[spans(shape_starts, shapes)].astype(np.int64), len(self.uses.gap_states)
        real = np.flatnonzero(steps[:, VARIABLE] < n_gaps)
        gaps = (steps[:, VARIABLE] + np.repeat(shift, np.diff(shape_starts)[shapes]))[real]
        starts = starts_of(steps[:, STATES])
        return int(starts[-1]), spans(starts, real[np.argsort(gaps)])
