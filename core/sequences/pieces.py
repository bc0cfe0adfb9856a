"""Sequences reduced to counts and distinct pieces.

A known state cuts a sequence in two, since what follows it is independent of what came before. So a piece is
a run of unknown states, with the known state that ends it, if there is one. Its tokens are the first cell of
the row that it is entered from, then for each step the state and the symbols, with `GAP` for what is unknown
or already counted. Stored posteriors hold tokens.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.data.pieces import Compiled, Pieces
from dirinet.core.data.reduction import Reduction
from dirinet.core.distinct import distinct_columns
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Layout
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.decoding import state_probabilities
from dirinet.core.sequences.passes import sweep
from dirinet.core.sequences.program import START, Program, pack


@dataclass(frozen=True, eq=False)
class SequencePieces(Pieces):
    layout: Layout

    @cached_property
    def program(self) -> Program:
        return pack(self.layout, self._entries, self.step_starts, self._codes)

    @property
    def compiled(self) -> Compiled:
        return Compiled(sweep, self.program, self.weights)

    @property
    def work(self) -> float:
        return float(self.step_starts[-1] * (3 * self._n_states**2 + 40) + 100 * len(self))

    def log_likelihoods(self, log_theta: Floats) -> Floats:
        values, lasts = np.empty((len(self), log_theta.shape[1])), self.step_starts[1:] - 1
        for draw, column in enumerate(log_theta.T):
            values[:, draw] = state_probabilities(column.copy(), self.program, False)[1][lasts]
        return values

    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        # Pieces are alike here if they are entered from the same row and read the same whole tables.
        seen = np.logical_or.reduceat(self._codes[1:] != GAP, self.step_starts[:-1], axis=1)
        signatures = np.vstack([row_of_cell[self._entries], np.diff(self.step_starts) > 1, seen])
        kind_of_piece, firsts = distinct_columns(signatures)
        label, representative = np.full(len(free), -1), list[int]()
        for entry, *whole in signatures[:, firsts].T:
            read = np.array([False, *whole], bool)[self.layout.table_of_row]
            read[entry] = True
            rows = np.flatnonzero(read & free)
            if len(rows):
                label[np.isin(label, np.setdiff1d(label[rows], [-1]))] = label[rows] = len(representative)
            representative.append(rows[0] if len(rows) else -1)
        group = np.where(label < 0, -1, np.searchsorted(np.setdiff1d(label, [-1]), label))
        return group, np.append(group, -1)[representative][kind_of_piece]

    def n_completions(self) -> Floats:
        unknown = np.add.reduceat(self._codes[0] == GAP, self.step_starts[:-1], dtype=int)
        return np.round(np.exp(np.minimum(unknown * np.log(self._n_states), 700)))

    def completions(self, piece: int) -> Ints:
        codes, n = self._codes[:, self.step_starts[piece] : self.step_starts[piece + 1]], self._n_states
        unknown = int((codes[0] == GAP).sum())
        enforce("memory_bytes", 32 * n**unknown * codes.size, "The exact mixture", 'Use method="auto".')
        paths = np.repeat(codes[:1].astype(np.int64), n**unknown, axis=0)
        paths[:, :unknown] = np.arange(n**unknown)[:, None] // n ** np.arange(unknown) % n
        cells = [self._entries[piece] + paths[:, :1], n + n * paths[:, :-1] + paths[:, 1:]]
        for table, symbols in zip(self.layout.tables[2:], codes[1:], strict=True):
            cells.append((table.cells.start + len(table.states) * paths + symbols)[:, symbols != GAP])
        return np.hstack(cells)

    def known_states(self, variable: str) -> set[int]:
        before = self._entries[self._entries != START] // self._n_states - 1
        return {*np.unique(before).tolist(), *np.unique(self._codes[0]).tolist()} - {GAP}

    @cached_property
    def step_starts(self) -> Ints:
        """Where each piece's steps start among those of all pieces."""
        return starts_of((np.diff(self.starts) - 1) // (len(self.layout.tables) - 1))

    @property
    def _n_states(self) -> int:
        return len(self.layout.tables[0].states)

    @cached_property
    def _entries(self) -> Ints:
        return self.tokens[self.starts[:-1]]

    @cached_property
    def _codes(self) -> Ints:
        """(1 + channels, steps)"""
        steps = np.delete(self.tokens, self.starts[:-1]).astype(np.int16)
        return steps.reshape(-1, len(self.layout.tables) - 1).T


def reduce_sequences(
    layout: Layout, sequences: Sequences, possible: Bools | None = None, *, keep_barren: bool = False
) -> Reduction:
    """Counts for what is fully known, and pieces for the rest. The cases are the steps that show anything.

    A state is also known where it is the only one that the `possible` cells let emit a step's symbols. Steps
    after a sequence's last observation are left out, unless `keep_barren` asks for the textbook's EM steps.
    """
    codes, weights, first = sequences.codes, sequences.frequencies, sequences.is_first
    shows = (codes != GAP).any(axis=0)
    kept = weights > 0
    if not keep_barren and not shows.all():
        so_far = starts_of(shows)
        kept &= so_far[sequences.starts[1:]][sequences.sequence_of] > so_far[:-1]
    n_cases, n = float(weights[shows].sum()), len(layout.tables[0].states)
    codes, weights, first = codes[:, kept], weights[kept], first[kept]
    states = _implied_states(layout, codes, np.ones(layout.n_cells, bool) if possible is None else possible)
    known, before = states != GAP, np.roll(states, 1)
    entered = first | (before != GAP)
    entries = np.where(first, START, n + n * before)

    counts = np.zeros(layout.n_cells)
    counts += np.bincount((entries + states)[known & entered], weights[known & entered], layout.n_cells)
    for table, symbols in zip(layout.tables[2:], codes[1:], strict=True):
        at = np.flatnonzero(known & (symbols != GAP))
        cells = table.cells.start + len(table.states) * states[at] + symbols[at]
        counts += np.bincount(cells, weights[at], layout.n_cells)

    inside = ~(known & entered)
    records = np.vstack([states, np.where(known, GAP, codes[1:])]).T[inside]
    openings = np.flatnonzero(entered[inside]) * len(codes)
    tokens = np.insert(records.ravel(), openings, entries[inside & entered])
    starts = np.append(openings + np.arange(len(openings)), len(tokens))
    return Reduction(
        counts, SequencePieces(starts, tokens, weights[inside & entered], layout).distinct()[0], n_cases
    )


def _implied_states(layout: Layout, codes: Ints, possible: Bools) -> Ints:
    states, n = codes[0].astype(np.int64), len(layout.tables[0].states)
    if n > 1 and possible[layout.tables[2].cells.start :].all():
        return states
    pattern, firsts = distinct_columns(codes[1:])
    allowed = np.ones((n, len(firsts)), bool)
    for table, symbols in zip(layout.tables[2:], codes[1:, firsts], strict=True):
        allowed &= possible[table.cells].reshape(n, -1)[:, symbols] | (symbols == GAP)
    only = np.where(allowed.sum(axis=0) == 1, allowed.argmax(axis=0), GAP)
    return np.where(states == GAP, only[pattern], states)


def program_of(layout: Layout, sequences: Sequences) -> Program:
    """Whole sequences, uncut, for the kernels."""
    return pack(layout, np.full(len(sequences.names), START), sequences.starts, sequences.codes)


def refuse_impossible(layout: Layout, sequences: Sequences, possible: Bools, cause: str) -> None:
    """An error that names the first step which no path through the `possible` cells can reach."""
    so_far = state_probabilities(log(possible / layout.n_cells), program_of(layout, sequences), False)[1]
    if not (impossible := np.isneginf(so_far) & (sequences.frequencies > 0)).any():
        return
    step = int(np.argmax(impossible))
    tables = [layout.tables[0], *layout.tables[2:]]
    shown = [
        f"{'state' if table.name == 'start' else table.name} {table.states[code]!r}"
        for table, code in zip(tables, sequences.codes[:, step], strict=True)
        if code != GAP
    ]
    where = "as a first step" if sequences.is_first[step] else "after the steps before it"
    raise DirinetError(
        f"A sequence is impossible under {cause}: {sequences.describe(step)} has {' with '.join(shown)}, "
        f"which cannot occur {where}. Correct the data, or give that a probability above 0."
    )
