"""A learning problem, and its split into parts that are independent in the posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, frozen, log, spans
from dirinet.core.network.base import Model
from dirinet.core.network.layout import Layout
from dirinet.core.priors.rows import RowDistributions
from dirinet.engine.data.reduction import Reduction


class Groups(NamedTuple):
    """The group of each row, piece and node, numbered from 0."""

    rows: Ints
    pieces: Ints
    nodes: Ints


class Digest(NamedTuple):
    """What answers need to know of pieces that are `Withheld`. None of it is about one case."""

    token: str | None
    """Of the file that holds them, if one does."""
    groups: Groups
    log_likelihood: float
    counts: Floats
    """Both at the posterior mean."""
    without_data: Bools
    symmetries: list[Any]
    identification: list[Any]
    """The fields of those two records."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Tables and nodes, their priors, and reduced data: all that EM, a sampler or an exact method needs."""

    layout: Layout
    """Its nodes hold their own priors."""
    prior: RowDistributions
    data: Reduction
    hidden: tuple[str, ...] = ()
    """Variables whose labels have no meaning of their own."""
    whole: "Problem | None" = None
    """The problem that this one is a `part` of."""
    fixed_nodes: frozenset[int] = frozenset()
    """Those that are no part of it."""
    digest: Digest | None = None
    open_tables: tuple[str, ...] = ()
    """Those whose unknown rows are left to the default prior, which pools them if they are thin."""

    @property
    def model(self) -> Model:
        return self.data.pieces.model

    @cached_property
    def free_nodes(self) -> list[int]:
        return [i for i, node in enumerate(self.layout.nodes) if node.size and i not in self.fixed_nodes]

    @cached_property
    def unknowns(self) -> Ints:
        """The places in a point that are not fixed."""
        return np.append(
            self.prior.free_cells, spans(self.layout.node_starts, np.array(self.free_nodes, int))
        )

    @property
    def free_parameters(self) -> int:
        return self.prior.free_parameters + sum(self.layout.nodes[i].size for i in self.free_nodes)

    @cached_property
    def centre(self) -> Floats:
        """A point in the middle of the prior, which allows whatever that does."""
        return frozen(
            np.concatenate([log(self.prior.centre), *(node.prior.centre for node in self.layout.nodes)])
        )

    def points(self, places: Ints, draws: Floats) -> Floats:
        """(size, n) whole points from draws of some `places`, with the rest at the centre."""
        whole = np.repeat(self.centre[:, None], draws[0].size if len(draws) else 1, axis=1)
        whole[places] = draws.reshape(len(places), whole.shape[1])
        return whole

    @property
    def is_possible(self) -> bool:
        """Whether each case can occur under the prior's fixed rows and structural zeros."""
        return self.data.expected_counts(self.centre)[0] > -np.inf

    @cached_property
    def groups(self) -> Groups:
        """Unknowns are in one group if a piece reads both, or if they share a pool.

        Rows and nodes in no group (−1) have a conjugate posterior, and pieces in none a constant likelihood.
        """
        if self.digest:
            return self.digest.groups
        n_rows = self.layout.n_rows
        nodes = self.layout.nodes
        free = np.append(self.prior.free, np.isin(np.arange(len(nodes)), self.free_nodes))
        group = np.full(len(free), -1)
        of_piece = np.zeros(0, int)
        if len(self.data.pieces):
            group, of_piece = self.data.pieces.components(self.layout.row_of_cell, free)
        open_nodes: list[Ints] = [
            np.array([n_rows + i]) for i in self.free_nodes if not nodes[i].is_conjugate
        ]
        for members in (*(pool.rows for pool in self.prior.pools), *open_nodes):
            met = np.setdiff1d(group[members], [-1])
            new = group.max() + 1
            group[np.isin(group, met)] = group[members] = new
            of_piece[np.isin(of_piece, met)] = new
        numbers = np.setdiff1d(group, [-1])
        return Groups(
            *(
                np.where(g < 0, -1, np.searchsorted(numbers, g))
                for g in (group[:n_rows], of_piece, group[n_rows:])
            )
        )

    @property
    def n_groups(self) -> int:
        return int(max(self.groups.rows.max(initial=-1), self.groups.nodes.max(initial=-1))) + 1

    def cells_of(self, group: int) -> Ints:
        """Its places in a point."""
        cells = spans(self.layout.row_starts, np.flatnonzero(self.groups.rows == group))
        return np.append(cells, spans(self.layout.node_starts, np.flatnonzero(self.groups.nodes == group)))

    def part(self, groups: Ints | list[int]) -> "Problem":
        """The problem for these groups alone: every other row and node is fixed, and has no cases."""
        rows, pieces, nodes = (np.isin(of_each, groups) for of_each in self.groups)
        statistics = tuple(
            own if inside else node.no_statistics
            for own, node, inside in zip(self.data.statistics, self.layout.nodes, nodes, strict=True)
        )
        counts = self.data.counts * rows[self.layout.row_of_cell]
        data = Reduction(counts, self.data.pieces.take(np.flatnonzero(pieces)), self.data.n_cases, statistics)
        fixed_nodes = frozenset(np.flatnonzero(~nodes).tolist())
        return replace(
            self,
            prior=self.prior.with_fixed(~rows),
            data=data,
            whole=self.whole or self,
            fixed_nodes=fixed_nodes,
        )

    @cached_property
    def without_data(self) -> Bools:
        """(rows,) the unknown rows that no case can have used."""
        if self.digest:
            return self.digest.without_data
        counts = self.data.expected_counts(self.centre)[1]
        return self.prior.free & (self.prior.sums(counts) == 0)
