"""Reading the tokens of pieces. They are a stored format.

A piece is a run of families, parents before children and earlier steps first. Each is its number, and then
one token for each member: a state's code, the bits of a number, or −1 − i for the piece's gap i. Gaps are
numbered in the order of their own families. Read as a number, a gap's token is a NaN, so the two cannot be
confused.

If B → C are families 1 and 2 of A → B → C, the case (A = 0, B missing, C = 1) is the piece 1 0 −1, 2 −1 1.
"""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Ints, counting, spans, starts_of
from dirinet.core.kernels import kernel
from dirinet.core.network.families import Families

_LEAST_GAP = -(2**40)


class Uses(NamedTuple):
    """The uses of families in a stretch of tokens. The gaps of all the pieces are numbered on, from 0."""

    family: Ints
    piece: Ints
    place: Ints
    """Where its members' tokens start."""
    gap_starts: Ints
    """By piece."""
    gap_use: Ints
    """By gap of this stretch, the use in which it is the child."""
    gap_states: Ints
    """By gap; 0 for a number."""


class FactorList(NamedTuple):
    """Factor `i` reads the cell `base[i]` + Σ stride · state, over the gaps `starts[i]:starts[i + 1]`."""

    use: Ints
    """The last use that it comes from."""
    base: Ints
    starts: Ints
    gaps: Ints
    strides: Ints

    def take(self, chosen: Ints) -> "FactorList":
        at = spans(self.starts, chosen)
        starts = starts_of(np.diff(self.starts)[chosen])
        return FactorList(self.use[chosen], self.base[chosen], starts, self.gaps[at], self.strides[at])

    def merged(self, other: "FactorList") -> "FactorList":
        """The factors of both, in the order of their uses."""
        both = FactorList(*map(np.concatenate, zip(self, other, strict=True)))
        both = both._replace(starts=np.append(self.starts, other.starts[1:] + self.starts[-1]))
        return both.take(np.argsort(both.use, kind="stable"))


def is_gap(tokens: Ints) -> Bools:
    return (tokens < 0) & (tokens > _LEAST_GAP)


def members_of(uses: Uses, tokens: Ints, graph: Families) -> tuple[Ints, Ints, Ints]:
    """For each member of each use: that use, its place among `graph.members`, and its token."""
    member = spans(graph.starts, uses.family)
    use = np.repeat(np.arange(len(uses.family)), np.diff(graph.starts)[uses.family])
    return use, member, tokens[member + (uses.place - graph.starts[uses.family])[use]]


@kernel()
def gaps_in(starts: Ints, tokens: Ints, graph: Families) -> tuple[Ints, Ints]:
    """The `gap_starts` and `gap_states` of `Uses`."""
    gap_starts = np.zeros(len(starts), np.int64)
    states = np.empty(len(tokens) // 2, np.int16)
    n = 0
    for piece in range(len(starts) - 1):
        at = starts[piece]
        while at < starts[piece + 1]:
            end = graph.starts[tokens[at] + 1]
            at += 1 + end - graph.starts[tokens[at]]
            if _LEAST_GAP < tokens[at - 1] < 0:
                states[n] = graph.n_states[graph.members[end - 1]]
                n = n + 1
        gap_starts[piece + 1] = n
    return gap_starts, states[:n].astype(np.int64)


@kernel()
def uses_in(
    starts: Ints, tokens: Ints, graph: Families, gaps: tuple[Ints, Ints], at: int, stop: int
) -> tuple[Uses, int]:
    """The uses that start from the token `at` to before `stop`, and where the next one starts."""
    most = (stop - at + 1) // 2
    n = 0
    n_gaps = 0
    i = 0
    family = np.empty(most, np.int64)
    piece = np.empty(most, np.int64)
    place = np.empty(most, np.int64)
    gap_use = np.empty(most, np.int64)
    while at < stop:
        while at >= starts[i + 1]:
            i += 1
        family[n] = tokens[at]
        piece[n] = i
        place[n] = at + 1
        at += 1 + graph.starts[family[n] + 1] - graph.starts[family[n]]
        if _LEAST_GAP < tokens[at - 1] < 0:
            gap_use[n_gaps] = n
            n_gaps = n_gaps + 1
        n += 1
    return Uses(family[:n], piece[:n], place[:n], gaps[0], gap_use[:n_gaps], gaps[1]), at


@kernel()
def table_factors(uses: Uses, tokens: Ints, graph: Families) -> FactorList:
    """One factor for each use of a table."""
    most = len(uses.family)
    n_members = 0
    for family in uses.family:
        n_members += graph.starts[family + 1] - graph.starts[family]
    use = np.empty(most, np.int64)
    base = np.empty(most, np.int64)
    starts = np.zeros(most + 1, np.int64)
    gaps = np.empty(n_members, np.int64)
    strides = np.empty(n_members, np.int64)
    n = 0
    filled = 0
    for i in range(most):
        family = uses.family[i]
        if graph.nodes[family] >= 0:
            continue
        use[n], base[n] = i, graph.table_starts[family]
        for member in range(graph.starts[family + 1] - graph.starts[family]):
            token = tokens[uses.place[i] + member]
            stride = graph.strides[graph.starts[family] + member]
            if token >= 0:
                base[n] += token * stride
            else:
                gaps[filled] = uses.gap_starts[uses.piece[i]] - 1 - token
                strides[filled] = stride
                filled += 1
        n += 1
        starts[n] = filled
    return FactorList(use[:n], base[:n], starts[: n + 1], gaps[:filled], strides[:filled])


@kernel()
def signatures(factors: FactorList, uses: Uses) -> tuple[Ints, Ints]:
    """For each piece, a run of numbers that is the same only for pieces whose factors differ in base
    alone."""
    starts = np.zeros(len(uses.gap_starts), np.int64)
    values = np.empty(len(factors.use) + len(factors.gaps) * 2, np.int64)
    filled = 0
    for i in range(len(factors.use)):
        piece = uses.piece[factors.use[i]]
        values[filled] = -1
        filled += 1
        for at in range(factors.starts[i], factors.starts[i + 1]):
            values[filled] = (factors.gaps[at] - uses.gap_starts[piece]) << 16 | uses.gap_states[
                factors.gaps[at]
            ]
            values[filled + 1] = factors.strides[at]
            filled += 2
        starts[piece + 1] = filled
    return starts, values


def cells_read(factors: FactorList, gap_states: Ints) -> tuple[Ints, Ints]:
    """Every cell that each factor can read, as pairs of the factor and the cell."""
    factor = np.arange(len(factors.base))
    cells = factors.base
    for axis in range(int(np.diff(factors.starts).max(initial=0))):
        at = np.minimum(factors.starts[factor] + axis, len(factors.gaps) - 1)
        sizes = np.where(axis < np.diff(factors.starts)[factor], gap_states[factors.gaps[at]], 1)
        factor = np.repeat(factor, sizes)
        cells = np.repeat(cells, sizes) + counting(sizes) * np.repeat(factors.strides[at], sizes)
    return factor, cells
