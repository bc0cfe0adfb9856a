"""A posterior as a product of independent blocks, with draws that are made when first asked for."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.base import Statistics
from dirinet.posterior.alignment import unaligned
from dirinet.posterior.blocks import Block, Conjugate, ConjugateNode, Mixture, Pooled, Sample, exact_of
from dirinet.posterior.gaps import Completion, Gaps
from dirinet.posterior.marginals import Marginal, cell_marginal, row_quantiles
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import symmetries
from dirinet.posterior.tiles import Tiles

_MOST_TERM_CELLS = 20_000_000
_FEWEST_FOR_QUANTILES = 384


class Terms(NamedTuple):
    weights: Floats
    """(terms,)"""
    means: Floats
    """(cells, terms)"""
    is_exact: bool = True
    """False if some are the means of pooled rows, which have a little Monte Carlo error."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior of `problem`: the `blocks`, and the conjugate posterior of every other row.

    There are `chains` × `draws` draws, chain after chain. Each block and tile has its own random stream,
    made from `entropy`, so a draw does not depend on what was asked before it.
    """

    problem: Problem
    conjugate: Conjugate
    """The posterior of the rows in no block. The others are fixed placeholders here."""
    blocks: tuple[Block, ...]
    entropy: int
    chains: int
    draws: int
    nodes: Mapping[int, ConjugateNode]
    """The posterior of the nodes in no block."""
    _log_blocks: dict[int, Floats] = field(default_factory=dict, init=False)

    @property
    def layout(self) -> Layout:
        return self.problem.layout

    @cached_property
    def block_of_cell(self) -> Ints:
        owners = np.full(self.layout.size, -1)
        for i, block in enumerate(self.blocks):
            owners[block.cells] = i
        return owners

    @cached_property
    def in_block(self) -> Bools:
        """By row."""
        return self.block_of_cell[self.layout.row_starts[:-1]] >= 0

    def with_draws(self, change: Callable[[Sample], Sample], **changes: Any) -> "Solution":
        """This posterior with each block of draws changed."""
        blocks = tuple(change(block) if isinstance(block, Sample) else block for block in self.blocks)
        return replace(self, blocks=blocks, **changes)

    @property
    def n_draws(self) -> int:
        return self.chains * self.draws

    @cached_property
    def sampled(self) -> Sample | None:
        """All that MCMC drew, if anything."""
        blocks = (block.chains if isinstance(block, Pooled) else block for block in self.blocks)
        parts = [block for block in blocks if isinstance(block, Sample) and block.exact is None]
        if len(parts) < 2:
            return parts[0] if parts else None
        cells = np.concatenate([part.cells for part in parts])
        return replace(
            parts[0],
            cells=np.sort(cells),
            log_theta=np.concatenate([part.log_theta for part in parts])[np.argsort(cells)],
            converged=all(part.converged for part in parts),
            notes=tuple(note for part in parts for note in part.notes),
            shared={name: draws for part in parts for name, draws in part.shared.items()},
        )

    @property
    def label_free(self) -> "Solution":
        """This posterior, for questions that name no hidden variable."""
        return self._unaligned or self

    def drawn_for(self, names: Iterable[str]) -> "Solution":
        """The posterior whose draws answer a question that names these variables."""
        return self.label_free if set(self.problem.hidden).isdisjoint(names) else self

    def predicts_exactly(self, node: int) -> bool:
        """Whether a new value of a node has a closed form, given its parents."""
        return node in self.nodes and not self.layout.nodes[node].node.in_logs

    @cached_property
    def _unaligned(self) -> "Solution | None":
        """None if no alignment can affect such a question.

        Where a variable's labels were aligned in several groups, each by itself, a question that reads two
        would pair their classes by size. So those labels are shuffled again.
        """
        found = symmetries(self.problem) if self.problem.hidden else []
        apart = [
            s for s in found if any(s.variable == t.variable and s.cells[0] != t.cells[0] for t in found)
        ]
        if not apart:
            return None
        rng = np.random.default_rng([self.entropy, 2])
        return self.with_draws(
            lambda block: replace(
                block, log_theta=unaligned(self.layout, apart, block.cells, block.log_theta, rng)
            )
        )

    # Summaries

    @cached_property
    def mean(self) -> Floats:
        return self._assembled(self.conjugate.mean, lambda block: block.mean)

    @cached_property
    def variance(self) -> Floats:
        return self._assembled(self.conjugate.variance, lambda block: block.variance)

    @cached_property
    def counts(self) -> Floats:
        """The cases behind each cell, with gaps shared out as the posterior mean expects."""
        return self.problem.digest.counts if self.problem.digest else self._expected[1]

    @property
    def log_likelihood(self) -> float:
        """At the `mean_point`."""
        return self.problem.digest.log_likelihood if self.problem.digest else self._expected[0]

    @cached_property
    def _expected(self) -> tuple[float, Floats]:
        return self.problem.data.expected_counts(self.mean_point)

    @cached_property
    def statistics(self) -> Sequence[Statistics]:
        """By node, with the gaps filled in at the `mean_point`."""
        return Gaps(Completion(self.problem), self.mean_point, np.random.default_rng(0)).settled(
            self.mean_point
        )

    @property
    def mean_theta(self) -> Floats:
        """`mean`, and then the nodes' parameters of `mean_point`."""
        return np.append(self.mean, self.mean_point[self.layout.n_cells :])

    @cached_property
    def mean_point(self) -> Floats:
        """The mean tables, and a point in the middle of each node's posterior."""
        point = np.append(log(self.mean), self.problem.centre[self.layout.n_cells :])
        for node in self.problem.free_nodes:
            at = self.layout.parameters(node)
            point[at] = (
                self.nodes[node].posterior.centre
                if node in self.nodes
                else self.log_theta(np.r_[at]).mean(axis=1)
            )
        return point

    @cached_property
    def from_draws(self) -> Bools:
        """(cells,) whether a cell's summaries come from draws, and so have Monte Carlo error."""
        return np.array([*(not isinstance(block, Mixture) for block in self.blocks), False])[
            self.block_of_cell
        ]

    @cached_property
    def is_pooled(self) -> Bools:
        """(cells,) whether a cell is in a `Pooled` block."""
        return np.array([*(isinstance(block, Pooled) for block in self.blocks), False])[self.block_of_cell]

    def quantiles(self, table: int, probs: tuple[float, ...]) -> Floats:
        """(probs, cells of the table)"""
        laid = self.layout.tables[table]
        cells = np.r_[laid.cells]
        rows = self.conjugate.rows.select(np.r_[laid.rows])
        quantiles = np.array([row_quantiles(rows, prob) for prob in probs])
        for i, here, at in self._overlaps(cells):
            block = self.blocks[i]
            quantiles[:, here] = (
                self._drawn_quantiles(cells[here], probs)
                if isinstance(block, Pooled)
                else block.quantiles(at, probs)
            )
        return quantiles

    def _drawn_quantiles(self, cells: Ints, probs: tuple[float, ...]) -> Floats:
        """From the draws that answers use; for a huge table, from the first of them."""
        n = min(max(_MOST_TERM_CELLS // len(cells), _FEWEST_FOR_QUANTILES), self.n_draws)
        parts = (self.theta(cells[some], slice(n)) for some in chunks(len(cells), n))
        return np.hstack([np.quantile(part, probs, axis=1) for part in parts])

    def marginal(self, cell: int) -> Marginal | None:
        """A cell's exact distribution, before any labels are aligned; None if it was sampled."""
        if self.block_of_cell[cell] < 0:
            return cell_marginal(self.conjugate.rows, cell)
        block = self.blocks[self.block_of_cell[cell]]
        exact = exact_of(block)
        return None if exact is None else exact.marginal(int(np.searchsorted(block.cells, cell)))

    def term_means(self, cells: Ints, *, label_free: bool, used_once: bool = False) -> Terms | None:
        """The terms that give expectations with no draw of a row; None if out of reach.

        Within a term the rows are independent, so for f linear in each row, such as the probability of a
        case in a network, E[f(θ)] = Σ weight · f(mean). `label_free` says that f does not depend on labels.
        A tied table is not linear, unless it is `used_once`. A case reads one row of a `Pooled` table, so its
        mean serves too.
        """
        if (cells >= self.layout.n_cells).any() or (self._is_tied[cells].any() and not used_once):
            return None
        overlaps = [own for own in self._overlaps(cells) if not isinstance(self.blocks[own[0]], Pooled)]
        mixtures = []
        for i, _, _ in overlaps:
            block = self.blocks[i]
            exact = exact_of(block) if label_free or isinstance(block, Mixture) else None
            if exact is None:
                return None
            mixtures.append(exact)
        sizes = [len(mixture.weights) for mixture in mixtures]
        n_terms = math.prod(sizes)
        if n_terms > 1 and n_terms * len(cells) > _MOST_TERM_CELLS:
            return None
        weights = np.ones(n_terms)
        means = np.repeat(self.mean[cells, None], n_terms, axis=1)
        stride = 1
        for (_, here, at), mixture, size in zip(overlaps, mixtures, sizes, strict=True):
            term = np.arange(n_terms) // stride % size
            weights *= mixture.weights[term]
            means[here] = mixture.term_means[at][:, term]
            stride *= size
        return Terms(weights, means, not self.is_pooled[cells].any())

    @cached_property
    def _is_tied(self) -> Bools:
        tied = np.zeros(self.layout.n_cells, bool)
        for owner, _ in self.layout.tied.values():
            if owner in self.layout.names:
                tied[self.layout.table(owner).cells] = True
        return tied

    # Draws

    def log_theta(self, cells: Ints | None = None, draws: slice = slice(None)) -> Floats:
        """(cells, draws) of log θ and the nodes' parameters: whole points, unless some places are chosen."""
        places = np.arange(self.layout.size) if cells is None else cells
        return self._tiles.gathered(places, draws, self._drawn, in_logs=True)

    def theta(self, cells: Ints | None = None, draws: slice = slice(None)) -> Floats:
        """(cells, draws) the same draws of θ. The parameters of nodes, if they are chosen, are as in a
        point."""
        places = np.arange(self.layout.n_cells) if cells is None else cells
        return self._tiles.gathered(places, draws, self._drawn, in_logs=False)

    def chosen_draws(self, chosen: Ints, cells: Ints | None = None) -> Floats:
        """`log_theta` at these draws, which must not decrease."""
        runs = self.runs(self.layout.size if cells is None else len(cells))
        within = [(run, chosen[(chosen >= run.start) & (chosen < run.stop)] - run.start) for run in runs]
        return np.hstack([self.log_theta(cells, run)[:, at] for run, at in within if len(at)])

    @property
    def keeps_all_draws(self) -> bool:
        return self._tiles.has_room_for(self.layout.size)

    def runs(self, values_each: float) -> list[slice]:
        """All the draws, in runs that fit in memory if each draw needs so many values."""
        return self._tiles.runs(values_each)

    def new_log_theta(self, rng: np.random.Generator, n: int) -> Floats:
        """(cells, n) a few draws of log θ, made without holding the posterior's own."""
        enforce("memory_bytes", 8 * n * self.layout.n_cells, f"Making {n:,} draws of all the tables")
        draws = np.vstack(
            [
                self.conjugate.rows.log_draws(rng, n),
                *(self._node_draws(i, rng, n) for i in range(len(self.layout.nodes))),
            ]
        )
        chosen = rng.choice(self.n_draws, n, replace=n > self.n_draws)
        for block in self.blocks:
            if isinstance(block, Pooled):
                draws[block.cells] = block.given(block.cells, chosen).log_draws(rng, n)
                continue
            is_exact = isinstance(block, Mixture)
            drawn = block.log_draws(rng, n if is_exact else self.n_draws)
            draws[block.cells] = drawn if is_exact else drawn[:, chosen]
        return draws

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self.layout, self.entropy, self.n_draws, len(self.problem.model._groupings))

    def _drawn(self, places: slice, draws: slice, rng: np.random.Generator) -> Floats:
        layout = self.layout
        n = draws.stop - draws.start
        cells = np.r_[places]
        if (self.block_of_cell[places] >= 0).all():
            tile = np.empty((len(cells), n))
        elif places.start < layout.n_cells:
            tile = self.conjugate.rows.select(layout.rows_among(cells)).log_draws(rng, n)
        else:
            tile = self._node_draws(layout.nodes_among(cells)[0], rng, n)
        for i, here, at in self._overlaps(cells):
            if isinstance(block := self.blocks[i], Pooled):
                tile[here] = block.given(cells[here], draws).log_draws(rng, n)
                continue
            if i not in self._log_blocks:
                own = np.random.default_rng([self.entropy, 1, int(block.cells[0])])
                self._log_blocks[i] = block.log_draws(own, self.n_draws)
            tile[here] = self._log_blocks[i][at, draws]
        return tile

    def _node_draws(self, node: int, rng: np.random.Generator, n: int) -> Floats:
        """A node that is in a block gets a placeholder."""
        if node in self.nodes:
            return self.nodes[node].posterior.draws(rng, n)
        return np.repeat(self.layout.nodes[node].prior.centre[:, None], n, axis=1)

    def _overlaps(self, cells: Ints) -> list[tuple[int, Bools, Ints]]:
        """For each block that holds some of `cells`: its number, which of them, and their places in it."""
        owners = self.block_of_cell[cells]
        return [
            (i, owners == i, np.searchsorted(self.blocks[i].cells, cells[owners == i]))
            for i in np.unique(owners[owners >= 0]).tolist()
        ]

    def _assembled(self, conjugate: Floats, of_block: Callable[[Block], Floats]) -> Floats:
        values = conjugate.copy()
        for block in self.blocks:
            inside = block.cells < len(values)
            values[block.cells[inside]] = of_block(block)[inside]
        return values
