"""The two compiled passes over encoded cases: counting complete families, and cutting out pieces."""

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.network.families import Families

_BLOCK = 208  # cases at a time; their cells stay in the first-level cache


@kernel()
def count_families(
    codes: NDArray[np.int16], weights: Floats, intervened: Bools, families: Families
) -> tuple[Floats, Bools]:
    """N(x,u) over the fully observed families, and which cases have a gap.

    `weights` and `intervened` may be empty. A family whose child was set by intervention is not counted.
    """
    n_variables, n = codes.shape
    n_cells = families.table_starts[-1]
    counts = np.zeros(n_cells + n_variables)  # each variable has a spare cell for what it cannot count
    incomplete = np.zeros(n, np.bool_)
    cells, signs = np.empty((n_variables, _BLOCK), np.uint32), np.empty(_BLOCK, np.int16)
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        flags = incomplete[first:]
        for v in range(n_variables):
            line, start, spare = cells[v], np.uint32(families.table_starts[v]), np.uint32(n_cells + v)
            for i in range(size):
                line[i], signs[i] = start, 0
            for at in range(families.starts[v], families.starts[v + 1]):
                values, stride = codes[families.members[at]][first:], np.int32(families.strides[at])
                for i in range(size):
                    line[i] += np.uint32(np.int32(values[i]) * stride)
                    signs[i] |= values[i]
            for i in range(size):
                line[i] = spare if signs[i] < 0 else line[i]
                flags[i] |= signs[i] < 0
            if intervened.size:
                for i in range(size):
                    if intervened[v, first + i]:
                        line[i] = spare
        for i in range(size):
            weight = weights[first + i] if weights.size else 1.0
            for v in range(n_variables):
                counts[cells[v, i]] += weight
    return counts[:n_cells], incomplete


@kernel()
def cut_pieces(
    codes: NDArray[np.int16], intervened: Bools, families: Families, cases: Ints, keep_barren: bool
) -> tuple[Ints, Ints, Ints]:
    """The pieces of the chosen cases: where each starts, their tokens, and the case of each.

    A gap with no observed descendant is *barren*: its table sums to 1, so it is left out unless
    `keep_barren`. Gaps that share a family are in one piece.
    """
    n_variables = codes.shape[0]
    tokens = np.empty(len(cases) * n_variables, np.int64)
    starts, case_of_piece = np.zeros(len(tokens) + 1, np.int64), np.empty(len(tokens), np.int64)
    needed, token = np.empty(n_variables, np.bool_), np.empty(n_variables, np.int64)
    leader, gap_in = np.empty(n_variables, np.int64), np.empty(n_variables, np.int64)
    fill = np.empty(n_variables, np.int64)
    n_pieces = 0
    for case in cases:
        for v in range(n_variables):
            needed[v] = (keep_barren or codes[v, case] >= 0) and not (intervened.size and intervened[v, case])
            leader[v], gap_in[v], fill[v] = v, -1, 0
        for turn in range(n_variables - 1, -1, -1):
            v = families.order[turn]
            if not needed[v]:
                continue
            base, mask = families.table_starts[v], 0
            for at in range(families.starts[v], families.starts[v + 1]):
                member = families.members[at]
                if codes[member, case] >= 0:
                    base += codes[member, case] * families.strides[at]
                    continue
                needed[member] = True
                mask |= 1 << (at - families.starts[v])
                if gap_in[v] >= 0:
                    leader[_leader(leader, member)] = _leader(leader, gap_in[v])
                gap_in[v] = member
            token[v] = base << 32 | mask
        for v in range(n_variables):
            if gap_in[v] >= 0:
                gap_in[v] = _leader(leader, gap_in[v])
                fill[gap_in[v]] += 1
        for v in range(n_variables):
            if fill[v]:  # from the size of the piece that v leads, to where its next token goes
                starts[n_pieces + 1], case_of_piece[n_pieces] = starts[n_pieces] + fill[v], case
                fill[v] = starts[n_pieces]
                n_pieces += 1
        for v in range(n_variables):
            if gap_in[v] >= 0:
                tokens[fill[gap_in[v]]] = token[v]
                fill[gap_in[v]] += 1
    return starts[: n_pieces + 1], tokens[: starts[n_pieces]], case_of_piece[:n_pieces]


@kernel(inline="always")
def _leader(leader: Ints, v: int) -> int:
    while leader[v] != v:
        leader[v] = leader[leader[v]]
        v = leader[v]
    return v
