"""A learning problem, and its split into parts that are independent in the posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Ints, log, spans
from dirinet.core.data.reduction import Reduction
from dirinet.core.network.layout import Layout
from dirinet.core.priors.rows import RowDistributions


@dataclass(frozen=True, eq=False)
class Problem:
    """Tables, their prior, and reduced data: all that EM, a sampler or an exact method needs."""

    layout: Layout
    prior: RowDistributions
    data: Reduction
    hidden: tuple[str, ...] = ()
    """Variables whose labels have no meaning of their own."""
    whole: "Problem | None" = None
    """The problem that this one is a `part` of."""

    @property
    def is_possible(self) -> bool:
        """Whether each case can occur under the prior's fixed rows and structural zeros."""
        return self.data.expected_counts(log(self.prior.centre))[0] > -np.inf

    @cached_property
    def groups(self) -> tuple[Ints, Ints]:
        """The group of each row and of each piece, numbered from 0.

        Unknown rows are in one group if a piece reads both, or if they share a pool. Rows in no group (−1)
        have a conjugate posterior, and pieces in none have a constant likelihood.
        """
        of_row, of_piece = np.full(self.layout.n_rows, -1), np.zeros(0, int)
        if len(self.data.pieces):
            of_row, of_piece = self.data.pieces.components(self.layout.row_of_cell, self.prior.free)
        for pool in self.prior.pools:
            met, new = np.setdiff1d(of_row[pool.rows], [-1]), of_row.max() + 1
            of_row[np.isin(of_row, met)] = of_row[pool.rows] = new
            of_piece[np.isin(of_piece, met)] = new
        numbers = np.setdiff1d(of_row, [-1])
        return tuple(np.where(g < 0, -1, np.searchsorted(numbers, g)) for g in (of_row, of_piece))  # type: ignore[return-value]

    @property
    def n_groups(self) -> int:
        return int(self.groups[0].max()) + 1

    def rows_of(self, group: int) -> Ints:
        return np.flatnonzero(self.groups[0] == group)

    def cells_of(self, group: int) -> Ints:
        return spans(self.layout.row_starts, self.rows_of(group))

    def part(self, groups: Ints | list[int]) -> "Problem":
        """The problem for the rows of these groups alone: every other row is fixed, and has no counts."""
        inside = np.isin(self.groups[0], groups)
        pieces = self.data.pieces
        if not (chosen := np.isin(self.groups[1], groups)).all():
            pieces = pieces.take(np.flatnonzero(chosen))
        data = Reduction(self.data.counts * inside[self.layout.row_of_cell], pieces, self.data.n_cases)
        return replace(self, prior=self.prior.with_fixed(~inside), data=data, whole=self.whole or self)

    @cached_property
    def without_data(self) -> Bools:
        """(rows,) the unknown rows that no case can have used."""
        counts = self.data.expected_counts(log(self.prior.centre))[1]
        return self.prior.free & (self.prior.sums(counts) == 0)
