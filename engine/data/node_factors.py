"""Nodes that are not tables, as factors for the one engine.

The engine sums products of table cells over categorical gaps. This turns each node into such cells, at given
parameters, and turns the engine's expected counts on them back into the node's statistics.

Take Z → x → y with x and y Gaussian, and a case in which only y = 3 is seen.

    use      one family in one case. Here there are two uses of nodes: p(x | Z) and p(y = 3 | x).
    cluster  the uses that share numeric gaps. Those two share x. A use with none is a cluster by itself.
    unit     a cluster at one setting of its categorical gaps: ∫ p(x | Z = z) p(y = 3 | x) dx, for one z.
    link     one use within one unit.
    factor   the product of the clusters that have the same categorical gaps: a cell for each z.
    shelf    all the factors with the same number of settings, as one array (settings, factors).
    block    uses of one node that have no numeric gap, and whose densities are found in one call.
             Many uses of a small categorical family read its table instead.

The factors' cells come after the tables' own. The expected count on the cell for z is P(Z = z | y = 3), which
weighs that unit in the statistics of x and y. Each factor is scaled by its largest value, since the engine
needs factors of at most 1.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, counting, ones_matrix, spans, starts_of
from dirinet.core.distinct import distinct_runs
from dirinet.core.nodes.base import Distribution, FamilyValues, Statistics
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import Rule
from dirinet.engine.data.linear_gaussians import LinearGaussians, applies_to
from dirinet.engine.data.numeric_gaps import Components, Integral, NumericGaps, random_rule
from dirinet.engine.data.tokens import FactorList
from dirinet.engine.data.use_rows import UseRows

_WORTH_A_BLOCK = 10_000
"""Uses with gaps in the same places are laid out as (settings, cases) if they have all or so many values."""
_WORTH_A_TABLE = 100
"""The uses, for each cell of a categorical family's table, from which that table is laid out."""


class _Block(NamedTuple):
    """Uses of one node that have no numeric gap."""

    node: int
    design: Any
    shelf: slice
    """The cells of all the factors with its number of settings; or for a block that is flat, all the
    cells."""
    n_settings: int
    places: Any
    """Where its cases lie along that shelf."""
    repeats: bool


class _Table(NamedTuple):
    node: int
    design: Any
    """Of every setting of its family."""
    reads: Any
    """(settings, cells) sparse: how often each of the factors' cells has each as a factor."""


class NodeFactors:
    def __init__(self, make_rows: Callable[[], UseRows], apart: Ints) -> None:
        """Uses share a factor only if they have the same number in `apart`."""
        self._make_rows = make_rows
        self.layout = layout = self._rows.layout
        rows = self._rows
        first_cell = layout.n_cells
        keys = np.insert(rows.scope, rows.scope_starts[:-1], apart[rows.last_use])
        factor, firsts = distinct_runs(rows.scope_starts + np.arange(len(rows.scope_starts)), keys)
        n_settings = rows.n_settings[firsts]
        sizes, shelf_of, widths = np.unique(n_settings, return_inverse=True, return_counts=True)
        shelf_starts = starts_of(sizes * widths)
        order = np.argsort(shelf_of, kind="stable")
        self.n_cells = int(shelf_starts[-1])
        self._shelves = [
            (slice(a, b), n) for a, b, n in zip(shelf_starts, shelf_starts[1:], sizes, strict=False)
        ]
        place = np.empty(len(firsts), np.int64)
        place[order] = counting(widths)
        base = shelf_starts[shelf_of] + place
        step = widths[shelf_of]
        last_use = np.zeros(len(firsts), np.int64)
        np.maximum.at(last_use, factor, rows.last_use)
        at = spans(rows.scope_starts, firsts)
        counts = np.diff(rows.scope_starts)[firsts]
        self.factors = FactorList(
            last_use,
            first_cell + base,
            starts_of(counts),
            rows.scope[at],
            rows.radix[at] * np.repeat(step, counts),
        )
        self.scaled_uses = last_use[order]
        """The use that each of the scales in `log_values` belongs to."""
        self._base, self._step = base[factor], step[factor]  # by cluster
        made = [b for node in range(len(layout.nodes)) for b in self._blocks_of(node, shelf_of[factor])]
        self._blocks = [block for block in made if isinstance(block, _Block)]
        self._tables = [table for table in made if isinstance(table, _Table)]
        self.numeric = [
            NumericGaps(rows, clusters, self._base, self._step) for clusters in rows.numeric_groups()
        ]
        self.work = self.n_cells + rows.work + sum(group.work for group in self.numeric)
        """About how many values one point needs."""
        self.work_of_values = self.n_cells + 2 * (rows.n_settings * (rows.n_numbers == 0))[rows.cluster].sum()
        """And how many for `log_values`."""

    @cached_property
    def compiled(self) -> LinearGaussians | None:
        """The quick way to complete the cases at one point, if it applies."""
        return (
            LinearGaussians(self._rows, self._base, self._step, self.n_cells)
            if applies_to(self._rows)
            else None
        )

    @cached_property
    def _rows(self) -> UseRows:
        return self._make_rows()

    def shed(self) -> list[Any]:
        """Forget the rows, which a pass does not need. Returns what is kept."""
        vars(self).pop("_rows", None)
        return [own for own in list(vars(self).values()) if own is not self._make_rows]

    def _blocks_of(self, node: int, shelf_of_cluster: Ints) -> Iterator[_Block | _Table]:
        rows = self._rows
        design = self.layout.nodes[node].design
        chosen = rows.of_node[node][rows.n_numbers[rows.cluster[rows.of_node[node]]] == 0]
        if not len(chosen):
            return
        radix = rows.member_radix(chosen)
        n_settings = rows.n_settings[rows.cluster[chosen]]
        patterns = np.column_stack([n_settings, radix])
        pattern = distinct_runs(np.arange(len(chosen) + 1) * patterns.shape[1], patterns.ravel())[0]
        shape = [len(axis.states) for axis in self.layout.nodes[node].axes]
        is_table = 0 < _WORTH_A_TABLE * math.prod(shape) <= n_settings.sum()
        is_large = (np.bincount(pattern, n_settings) >= min(_WORTH_A_BLOCK, n_settings.sum())) & (
            not is_table
        )
        for same in (np.flatnonzero(pattern == large) for large in np.flatnonzero(is_large)):
            clusters = rows.cluster[chosen[same]]
            shelf, n = self._shelves[shelf_of_cluster[clusters[0]]]
            values = rows.values(chosen[same], radix[same[:1]], np.arange(n)[:, None])
            yield _Block(node, design(values), shelf, n, *_as_index(self._base[clusters] - shelf.start))
        if len(rest := np.flatnonzero(~is_large[pattern])):
            each = np.repeat(rest, n_settings[rest])
            setting = counting(n_settings[rest])
            clusters = rows.cluster[chosen[each]]
            cells = self._base[clusters] + setting * self._step[clusters]
            values = rows.values(chosen[each], radix[each], setting[None])
            if is_table:
                every = np.indices(shape).reshape(len(shape), 1, -1, 1)
                read = np.ravel_multi_index(values, shape).ravel()
                yield _Table(
                    node, design(list(every)), ones_matrix(read, cells, (math.prod(shape), self.n_cells))
                )
            else:
                yield _Block(node, design(values), slice(0, self.n_cells), 1, *_as_index(cells))

    def log_values(self, points: Floats, integrals: Iterable[Floats]) -> tuple[Floats, Floats]:
        """(cells, draws) the tables and then the scaled factors, and (factors, draws) their log scales.
        The `integrals` are the log values of each group of numeric gaps."""
        first = self.layout.n_cells
        n_draws = points.shape[1]
        whole = np.zeros((first + self.n_cells, n_draws))
        whole[:first], values = points[:first], whole[first:]
        for block in self._blocks:
            node = self.layout.nodes[block.node]
            parameters = points[self.layout.parameters(block.node)]
            shelf = values[block.shelf].reshape(block.n_settings, -1, n_draws)
            if block.repeats:
                found = node.log_density(parameters, block.design)
                np.add.at(shelf.swapaxes(0, 1), block.places, found.swapaxes(0, 1))
            else:
                node.add_log_density(parameters, block.design, shelf, block.places)
        for at, design, reads in self._tables:
            values += (
                reads.T @ self.layout.nodes[at].log_density(points[self.layout.parameters(at)], design)[0]
            )
        for group, integral in zip(self.numeric, integrals, strict=True):
            np.add.at(values, group.cells, integral)
        return self.scaled(whole)

    def scaled(self, whole: Floats) -> tuple[Floats, Floats]:
        """`log_values`, from the tables and the unscaled factors, which it changes."""
        scales = []
        values = whole[self.layout.n_cells :]
        n_draws = whole.shape[1]
        for cells, n_settings in self._shelves:
            shelf = values[cells].reshape(n_settings, -1, n_draws)
            scales.append(shelf.max(axis=0, initial=-1e300))
            shelf -= scales[-1]
        return whole, np.concatenate(scales)

    def integrals(self, points: Floats, rule: Rule = usual_rule) -> list[Integral]:
        return [group.integrated(points, rule) for group in self.numeric]

    def statistics(
        self, mass: Floats, integrals: Sequence[Integral], rng: np.random.Generator | None
    ) -> list[Statistics]:
        """By node, for the engine's counts on these cells. Numeric gaps are drawn, or with no `rng`
        averaged."""
        found = [node.no_statistics for node in self.layout.nodes]
        for block in self._blocks:
            weights = mass[block.shelf].reshape(block.n_settings, -1)[:, block.places]
            found[block.node] = found[block.node] + self.layout.nodes[block.node].statistics(
                block.design, weights
            )
        for at, design, reads in self._tables:
            found[at] = found[at] + self.layout.nodes[at].statistics(design, (reads @ mass)[None])
        for group, integral in zip(self.numeric, integrals, strict=True):
            for node, statistics in group.statistics(integral, mass[group.cells], rng):
                found[node] = found[node] + statistics
        return found

    def components(
        self, points: Floats, integrals: Sequence[Integral], wanted: Bools
    ) -> Iterator[Components]:
        """The distribution of each `wanted` numeric gap at each setting of the categorical gaps around it."""
        rows = self._rows
        for group, integral in zip(self.numeric, integrals, strict=True):
            yield from group.components(integral, wanted)
        lone = np.flatnonzero(rows.is_lone[rows.cluster])
        lone = lone[wanted[rows.numbers[rows.number_starts[rows.cluster[lone]]]]]
        for at in np.unique(rows.node[lone]):
            own = lone[rows.node[lone] == at]
            node = self.layout.nodes[at]
            parameters = points[self.layout.parameters(at)]
            each = np.repeat(own, rows.n_settings[rows.cluster[own]])
            setting = counting(rows.n_settings[rows.cluster[own]])
            clusters = rows.cluster[each]
            parents = rows.values(each, rows.member_radix(each), setting[None])[:-1]
            mean, sd = (
                np.broadcast_to(m[0], (len(each), points.shape[1])) for m in node.moments(parameters, parents)
            )
            cells = self._base[clusters] + setting * self._step[clusters]
            below = partial(_below, node, parameters, parents)
            yield Components(rows.numbers[rows.number_starts[clusters]], cells, mean, sd, below)

    def earlier_uses(self, time: Ints) -> Ints:
        """The uses that are in a cluster with one of a later `time`."""
        return self._rows.use[time[self._rows.use] < time[self._rows.last_use[self._rows.cluster]]]

    def drawn_numbers(self, point: Floats, states: Ints, rng: np.random.Generator) -> Floats:
        """(gaps,) a draw of each numeric gap, given the `states` of the categorical ones."""
        rows = self._rows
        numbers = np.zeros(len(states))
        owner = np.repeat(np.arange(len(rows.n_settings)), np.diff(rows.scope_starts))
        setting = np.bincount(owner, states[rows.scope] * rows.radix, len(rows.n_settings)).astype(int)
        for group, integral in zip(
            self.numeric, self.integrals(point[:, None], random_rule(rng)), strict=True
        ):
            drawn = integral.drawn(group.first_unit + setting[group.clusters], rng)
            gaps = group.gaps
            numbers[gaps[gaps >= 0]] = drawn.T[gaps >= 0]
        return numbers


def _as_index(places: Ints) -> tuple[Any, bool]:
    """The places, as a slice if they are consecutive; and whether any of them repeats."""
    if (np.diff(places) == 1).all():
        return slice(int(places[0]), int(places[-1]) + 1), False
    return places, bool(np.bincount(places).max() > 1)


def _below(node: Distribution, parameters: Floats, parents: FamilyValues, at: Floats) -> Floats:
    return np.broadcast_to(node.below(parameters, parents, at[None])[0], (len(at), parameters.shape[1]))
