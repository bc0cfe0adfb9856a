"""The uses of nodes in some pieces, with the gaps that each depends on.

Uses that share a numeric gap form a *cluster*, and any other use is one by itself. A cluster's *scope* is the
categorical gaps in it, and a *setting* is one state for each of those, numbered by their `radix`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, connected, starts_of
from dirinet.core.errors import LimitError
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.families import Families
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.progress import checkpoint
from dirinet.engine.data.tokens import Uses, is_gap

_MOST_NUMBERS = 200


class UseRows:
    def __init__(self, uses: Uses, tokens: Ints, graph: Families, layout: Layout) -> None:
        self.layout = layout
        self._tokens = tokens
        self._n_gaps = len(uses.gap_states)
        self.use = np.flatnonzero(graph.nodes[uses.family] >= 0)
        self.node, self._place = graph.nodes[uses.family[self.use]], uses.place[self.use]
        self._first_gap = uses.gap_starts[uses.piece[self.use]]
        at = np.flatnonzero(is_gap(tokens))
        row = np.searchsorted(self._place, at, side="right") - 1
        inside = (row >= 0) & (at - self._place[row] < np.diff(graph.starts)[uses.family[self.use]][row])
        row, gap = row[inside], self._first_gap[row[inside]] - 1 - tokens[at[inside]]
        numeric = uses.gap_states[gap] == 0
        self._readers = row[numeric], np.searchsorted(self.use, uses.gap_use[gap[numeric]])
        """Each row that has a numeric gap, and the row in which that gap is the child."""
        self.cluster = connected(len(self.use), *self._readers)
        n_clusters = int(self.cluster.max()) + 1
        self.last_use = np.zeros(n_clusters, np.int64)
        self.last_use[self.cluster] = self.use
        self._keys, self.scope, self.scope_starts = self._by_cluster(row[~numeric], gap[~numeric], n_clusters)
        self._number_keys, self.numbers, self.number_starts = self._by_cluster(
            row[numeric], gap[numeric], n_clusters
        )
        self.n_numbers = np.diff(self.number_starts)
        self.number_row = np.searchsorted(self.use, uses.gap_use[self.numbers])
        """For each of `numbers`, the row in which it is the child."""
        logs = np.append(0, np.cumsum(np.log(uses.gap_states[self.scope])))
        self._refuse_if_too_large(np.exp(np.minimum(np.diff(logs[self.scope_starts]), 700)))
        self.radix, self.n_settings = _radices(self.scope_starts, uses.gap_states[self.scope])

    def _by_cluster(self, row: Ints, gap: Ints, n_clusters: int) -> tuple[Ints, Ints, Ints]:
        keys = np.sort(self.cluster[row] * self._n_gaps + gap, kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return (
            keys,
            keys % max(self._n_gaps, 1),
            starts_of(np.bincount(keys // max(self._n_gaps, 1), minlength=n_clusters)),
        )

    def _refuse_if_too_large(self, n_settings: Floats) -> None:
        remedy = "Too many of a node's parents are unobserved in one case: leave out such parents or cases."
        enforce("step_cells", round(n_settings.max()), "Summing over the gaps around one node", remedy)
        widths = np.array([len(node.axes) + 2 for node in self.layout.nodes])
        self.work = float(
            (n_settings[self.cluster] * np.where(self.n_numbers[self.cluster], widths[self.node], 2)).sum()
        )
        enforce("memory_bytes", 16 * self.work, "The cases of the nodes, with their gaps filled in", remedy)
        if self.n_numbers.max() > _MOST_NUMBERS:
            raise LimitError(
                f"{self.n_numbers.max():,} missing numbers depend on one another, and the most is "
                f"{_MOST_NUMBERS}. Cut a sequence at so long a gap."
            )

    @cached_property
    def of_node(self) -> list[Ints]:
        """Each node's rows, in order."""
        sizes = np.bincount(self.node, minlength=len(self.layout.nodes))
        return np.split(np.argsort(self.node, kind="stable"), np.cumsum(sizes)[:-1])

    def tokens(self, rows: Ints) -> Ints:
        """(rows, members) for rows of one node."""
        checkpoint()
        return self._tokens[
            self._place[rows, None] + np.arange(len(self.layout.nodes[self.node[rows[0]]].axes))
        ]

    def _found_in(self, keys: Ints, rows: Ints, numeric: bool) -> tuple[Any, Ints, tuple[int, ...]]:
        tokens = self.tokens(rows)
        axes = self.layout.nodes[self.node[rows[0]]].axes
        at = np.nonzero(is_gap(tokens) & [numeric != bool(axis.states) for axis in axes])
        own = rows[at[0]]
        return (
            at,
            np.searchsorted(keys, self.cluster[own] * self._n_gaps + self._first_gap[own] - 1 - tokens[at]),
            tokens.shape,
        )

    def member_radix(self, rows: Ints) -> Ints:
        """(rows, members) the radix of each categorical gap, and 0 elsewhere."""
        at, found, shape = self._found_in(self._keys, rows, False)
        radix = np.zeros(shape, np.int64)
        radix[at] = self.radix[found]
        return radix

    def member_dimension(self, rows: Ints) -> Ints:
        """(rows, members) the place of each numeric gap among those of its cluster, and −1 elsewhere."""
        at, found, shape = self._found_in(self._number_keys, rows, True)
        dimension = np.full(shape, -1)
        dimension[at] = found - self.number_starts[self.cluster[rows[at[0]]]]
        return dimension

    def values(self, rows: Ints, radix: Ints, setting: Ints) -> list[np.ndarray]:
        """The members' values at `setting`, which broadcasts to (settings, rows). A numeric gap is NaN."""
        values = []
        for axis, tokens, own in zip(
            self.layout.nodes[self.node[rows[0]]].axes, self.tokens(rows).T, radix.T, strict=True
        ):
            found = np.ascontiguousarray(tokens)[None]
            if own.any():
                states = setting // np.maximum(own, 1) % len(axis.states)
                found = states if own.all() else np.where(own > 0, states, found)
            values.append((found if axis.states else found.view(np.float64))[..., None])
        return values

    def _by_pattern(self, test: Callable[[Distribution, Bools], bool]) -> Bools:
        """By row, a test of its node and of which members are numeric gaps. Clusters with none pass."""
        found = np.ones(len(self.use), bool)
        for own, node in zip(self.of_node, self.layout.nodes, strict=True):
            if len(rows := own[self.n_numbers[self.cluster[own]] > 0]):
                patterns, which = np.unique(self.member_dimension(rows) >= 0, axis=0, return_inverse=True)
                found[rows] = np.array([test(node, unknown) for unknown in patterns])[which.ravel()]
        return found

    @cached_property
    def is_one_sum(self) -> Bools:
        """By cluster, whether just one use is not linear, and its gaps only add to that one's predictor."""
        is_additive = self._by_pattern(
            lambda node, unknown: (
                isinstance(node, Predicted)
                and node.n_linear > 0
                and not unknown[-1]
                and node.is_additive_in(unknown)
            )
        )
        return np.bincount(self.cluster, ~self.is_linear * (2 - is_additive)) == 1

    @cached_property
    def is_linear(self) -> Bools:
        """By row, whether it has no numeric gaps, or is normal and linear in them, as their own rows are."""
        linear = self._by_pattern(lambda node, unknown: node.is_linear_in(unknown))
        reader, owner = self._readers
        while (spoilt := linear[reader] & ~linear[owner]).any():
            linear[reader[spoilt]] = False
        return linear

    @cached_property
    def depth(self) -> Ints:
        """By row that is not linear, the longest chain of such rows that it reads a gap from."""
        depth = np.zeros(len(self.use), int)
        reader, owner = self._readers
        is_chain = (reader != owner) & ~self.is_linear[owner]
        while (is_short := is_chain & (depth[reader] <= depth[owner])).any():
            np.maximum.at(depth, reader[is_short], depth[owner[is_short]] + 1)
        return depth

    @cached_property
    def is_lone(self) -> Bools:
        """By cluster, whether it is one use whose only numeric gap is its child. That integrates to 1."""
        return (self.n_numbers == 1) & (np.bincount(self.cluster) == 1)

    def numeric_groups(self) -> list[Ints]:
        """The other clusters that have numeric gaps, in groups that can be worked on as one array."""
        shared = (self.n_numbers > 0) & ~self.is_lone
        curved = np.bincount(self.cluster, ~self.is_linear) > 0
        kind = np.where(
            curved, -self.n_numbers - self.is_one_sum / 2, np.ceil(np.log2(np.maximum(self.n_numbers, 2)) / 2)
        )
        return [np.flatnonzero((kind == own) & shared) for own in np.unique(kind[shared])]


@kernel()
def _radices(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    radix = np.empty(len(sizes), np.int64)
    total = np.ones(len(starts) - 1, np.int64)
    for cluster in range(len(total)):
        for at in range(starts[cluster], starts[cluster + 1]):
            radix[at] = total[cluster]
            total[cluster] *= sizes[at]
    return radix, total
