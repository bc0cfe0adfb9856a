"""The pieces of a network's cases.

A token stands for one family of a piece: `base << 32 | mask`. `base` is the cell that the family's
observed values select, with each gap at its first state. Bit `i` of `mask` is set if member `i` of the
family is a gap; parents that have one state are not counted as members. Stored posteriors hold tokens.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, spans, starts_of
from dirinet.core.data.pieces import Compiled, Pieces
from dirinet.core.distinct import distinct_runs
from dirinet.core.engine.batch import log_values
from dirinet.core.engine.plan import FIRST_INPUT, SETTINGS, STATES, Program, Shapes, compile_plan, unpack
from dirinet.core.engine.sweep import sweep
from dirinet.core.network.families import Families
from dirinet.core.network.model import Network

_MASK = (1 << 32) - 1


def varying_families(network: Network) -> Families:
    """The families without their one-state parents, so that a family always fits in a mask."""
    families = network._families
    kept = families.n_states[families.members] > 1
    kept[families.starts[1:] - 1] = True
    starts = starts_of(np.add.reduceat(kept, families.starts[:-1], dtype=int))
    return families._replace(starts=starts, members=families.members[kept], strides=families.strides[kept])


@dataclass(frozen=True, eq=False)
class NetworkPieces(Pieces):
    network: Network

    @cached_property
    def program(self) -> Program:
        """The elimination plan. Pieces with gaps in the same places share a shape."""
        patterns = self._table_of(self.tokens) << 32 | self.tokens & _MASK
        shape_of_piece, firsts = distinct_runs(self.starts, patterns)
        factor_starts, at = self._gaps(self.tokens[spans(self.starts, firsts)])
        families = self._families
        starts = starts_of(np.diff(self.starts)[firsts])
        shapes = Shapes(starts, factor_starts, families.members[at], families.strides[at], families.n_states)
        return compile_plan(shapes, shape_of_piece, self.tokens >> 32, "the cases with gaps")

    @property
    def compiled(self) -> Compiled:
        return Compiled(sweep, self.program, self.weights)

    @cached_property
    def work(self) -> float:
        plan = unpack(self.program)
        steps = plan.steps.astype(np.int64)
        cells, inputs = (steps[:, SETTINGS] * steps[:, STATES])[:-1], np.diff(steps[:, FIRST_INPUT])
        before = starts_of((cells + 10) * (inputs + 2))  # starting a loop costs about ten turns of it
        return float(np.diff(before[plan.shape_starts])[plan.shape_of_piece].sum())

    def log_likelihoods(self, log_theta: Floats) -> Floats:
        return log_values(self.program, len(self), np.exp(log_theta), lambda: log_theta)

    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # A graph on rows, then distinct tokens, then pieces. A token joins it if it reads a free row.
        tokens, token_of = np.unique(self.tokens, return_inverse=True)
        n_rows, n_tokens = len(free), len(tokens)
        readers, rows = [], []
        for members, cells in self._cells_read(tokens):
            read = row_of_cell[cells]
            readers.append(np.broadcast_to(members[:, None], read.shape)[free[read]])
            rows.append(read[free[read]])
        reader, row = np.concatenate(readers), np.concatenate(rows)
        live = np.isin(np.arange(n_tokens), reader)[token_of]
        piece = np.repeat(np.arange(len(self)), np.diff(self.starts))[live]
        ends = (
            np.concatenate([row, n_rows + n_tokens + piece]),
            n_rows + np.concatenate([reader, token_of[live]]),
        )
        size = n_rows + n_tokens + len(self)
        graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))
        labels = connected_components(graph, directed=False)[1]
        linked = np.unique(labels[row])
        number = np.full(size, -1)
        number[linked] = np.arange(len(linked))
        return number[labels[:n_rows]], number[labels[n_rows + n_tokens :]]

    def n_completions(self) -> Floats:
        factor_starts, at = self._gaps(self.tokens)
        piece = np.repeat(np.arange(len(self)), np.diff(factor_starts[self.starts]))
        own = np.isin(at, self._families.starts[1:] - 1)  # each gap is the child of one family
        log_states = np.log(self._families.n_states[self._families.members[at[own]]])
        return np.round(np.exp(np.minimum(np.bincount(piece[own], log_states, len(self)), 700)))

    def completions(self, piece: int) -> Ints:
        tokens = self.tokens[self.starts[piece] : self.starts[piece + 1]]
        factor_starts, at = self._gaps(tokens)
        gaps, gap_of = np.unique(self._families.members[at], return_inverse=True)
        states = np.indices(self._families.n_states[gaps].tolist()).reshape(len(gaps), -1)
        offsets = states[gap_of] * self._families.strides[at, None]
        return (np.add.reduceat(offsets, factor_starts[:-1], axis=0) + (tokens >> 32)[:, None]).T

    def known_states(self, variable: str) -> set[int]:
        families, tokens, known = self._families, np.unique(self.tokens), set[int]()
        tables, v = self._table_of(tokens), self.network._position(variable)
        for at in np.flatnonzero(families.members == v):
            table = np.searchsorted(families.starts, at, side="right") - 1
            observed = tokens[(tables == table) & (tokens >> (at - families.starts[table]) & 1 == 0)]
            within = (observed >> 32) - families.table_starts[table]
            known.update((within // families.strides[at] % families.n_states[v]).tolist())
        return known

    @cached_property
    def _families(self) -> Families:
        return varying_families(self.network)

    def _table_of(self, tokens: Ints) -> Ints:
        return np.searchsorted(self._families.table_starts, tokens >> 32, side="right") - 1

    def _gaps(self, tokens: Ints) -> tuple[Ints, Ints]:
        """The gaps of each token, as runs of places in the families' `members`."""
        masks = (tokens & _MASK).astype("<u4").view(np.uint8).reshape(-1, 4)
        width = int(np.diff(self._families.starts).max())
        token, bit = np.nonzero(np.unpackbits(masks, axis=1, count=width, bitorder="little"))
        first_member = self._families.starts[self._table_of(tokens)]
        return starts_of(np.bincount(token, minlength=len(tokens))), first_member[token] + bit

    def _cells_read(self, tokens: Ints) -> Iterator[tuple[Ints, Ints]]:
        """For each pattern of gaps in a family: which tokens have it, and (tokens, settings) their cells."""
        patterns = self._table_of(tokens) << 32 | tokens & _MASK
        order = np.argsort(patterns, kind="stable")
        firsts = np.flatnonzero(np.diff(patterns[order], prepend=-1))
        gap_starts, at = self._gaps(tokens[order[firsts]])
        for i, members in enumerate(np.split(order, firsts[1:])):
            offsets = np.zeros(1, np.int64)
            for place in at[gap_starts[i] : gap_starts[i + 1]]:
                states = np.arange(self._families.n_states[self._families.members[place]])
                offsets = np.add.outer(offsets, states * self._families.strides[place]).ravel()
            yield members, np.add.outer(tokens[members] >> 32, offsets)
