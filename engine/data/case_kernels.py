"""The compiled passes over cases: counting complete families, reading them, and cutting out pieces."""

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.network.families import Families

_BLOCK = 208  # cases at a time; their cells stay in the first-level cache
_SET = -2  # beside −1 for a gap: the child was set by intervention


@kernel(lambda codes, weights, intervened, families: 15 * codes.shape[1] * len(families.members))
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
    cells = np.empty((n_variables, _BLOCK), np.uint32)
    signs = np.empty(_BLOCK, np.int16)
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        flags = incomplete[first:]
        for v in range(n_variables):
            line = cells[v]
            spare = np.uint32(n_cells + v)
            start = np.uint32(families.table_starts[v]) if families.nodes[v] < 0 else spare
            for i in range(size):
                line[i] = start
                signs[i] = 0
            for at in range(families.starts[v], families.starts[v + 1]):
                values = codes[families.members[at]][first:]
                stride = np.int32(families.strides[at])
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


@kernel(lambda log_theta, codes, intervened, target, families: 20 * codes.shape[1] * len(families.members))
def read_families(
    log_theta: Floats, codes: NDArray[np.int16], intervened: Bools, target: int, families: Families
) -> tuple[Floats, Bools]:
    """(states, cases) Σ log θ over the tables that hold `target`; and the cases with a gap to sum out.

    The family of a gap sums to 1 and drops out, unless that gap is a parent of something observed.
    """
    n_variables, n = codes.shape
    sums = np.zeros((families.n_states[target], n))
    is_open = np.zeros(n, np.bool_)
    cells = np.empty(_BLOCK, np.int32)
    signs = np.empty(_BLOCK, np.int16)
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        flags = is_open[first:]
        for v in range(n_variables):
            cells[:] = 0
            signs[:] = 0
            step = 0
            for at in range(families.starts[v], families.starts[v + 1]):
                if families.members[at] == target:
                    step = families.strides[at]
                    continue
                values = codes[families.members[at]][first:]
                stride = np.int32(families.strides[at])
                for i in range(size):
                    cells[i] += np.int32(values[i]) * stride
                    signs[i] |= values[i]
            if intervened.size and v != target:
                for i in range(size):
                    if intervened[v, first + i]:
                        signs[i] = _SET
            own = codes[v][first:]
            for i in range(size):
                flags[i] |= (signs[i] == -1) & ((v == target) | (own[i] >= 0))
            for state in range(len(sums) if step else 0):
                table = log_theta[families.table_starts[v] + state * step :]
                line = sums[state][first:]
                for i in range(size):
                    if signs[i] >= 0:
                        line[i] += table[np.uint32(cells[i])]
    return sums, is_open


@kernel()
def cut_pieces(
    codes: NDArray[np.int16],
    bits: Ints,
    intervened: Bools,
    wanted: Bools,
    graph: Families,
    bounds: Ints,
    units: Ints,
    whole: bool,
) -> tuple[Ints, Ints, Ints, Ints]:
    """The pieces of the chosen `units`: their starts and tokens, the unit of each, and the case of each
    family.

    A unit is a case, or a sequence of them. A gap with no observed descendant is *barren*: it sums to 1, so
    it is left out unless `wanted`, which has a column for each case or one for all. Gaps that share a family
    are in one piece. A complete family that has no statistics is a piece by itself. With `whole`, a unit is
    one piece, and holds all its complete families too. `bits` is the cases' numbers.
    """
    n_variables = len(codes)
    n_steps = 0
    longest = 0
    for unit in units:
        n_steps = n_steps + bounds[unit + 1] - bounds[unit]
        longest = max(longest, bounds[unit + 1] - bounds[unit])
    tokens = np.empty(n_steps * (len(graph.members) + n_variables), np.int64)
    cases = np.empty(n_steps * n_variables, np.int64)
    unit_of = np.empty(n_steps * n_variables, np.int64)
    starts = np.empty(len(cases) + 1, np.int64)
    family_starts = np.empty(len(cases) + 1, np.int64)
    starts[0] = family_starts[0] = 0
    # A *slot* is one variable at one step of the unit.
    room = np.empty((3, longest * n_variables), np.int32)
    leader = room[0]
    piece = room[1]
    number = room[2]
    filled = np.empty((longest * n_variables, 3), np.int64)  # by piece: its tokens, families and gaps so far
    n_pieces = 0
    for unit in units:
        first = bounds[unit]
        length = bounds[unit + 1] - bounds[unit]
        _link(codes, intervened, wanted, graph, first, length, whole, leader, piece, number)
        n_here = 0
        for slot in range(length * n_variables):
            number[slot] = -1
        for step in range(length):
            for v in graph.order:
                slot = step * n_variables + v
                if piece[slot] >= 0:
                    head = 0 if whole else _leader(leader, piece[slot])
                    if number[head] < 0:
                        number[head] = n_here
                        filled[n_here, 0] = 0
                        filled[n_here, 1] = 0
                        n_here += 1
                    family = graph.at_step[min(step, len(graph.at_step) - 1), v]
                    piece[slot] = number[head]
                    filled[piece[slot], 0] += 1 + graph.starts[family + 1] - graph.starts[family]
                    filled[piece[slot], 1] += 1
        for i in range(n_here):
            starts[n_pieces + 1] = starts[n_pieces] + filled[i, 0]
            family_starts[n_pieces + 1] = family_starts[n_pieces] + filled[i, 1]
            filled[i, 0], filled[i, 1], filled[i, 2] = starts[n_pieces], family_starts[n_pieces], 0
            unit_of[n_pieces] = unit
            n_pieces += 1
        for step in range(length):
            for v in graph.order:
                slot = step * n_variables + v
                if piece[slot] < 0:
                    continue
                own = piece[slot]
                family = graph.at_step[min(step, len(graph.at_step) - 1), v]
                if codes[v, first + step] < 0:
                    number[slot], filled[own, 2] = filled[own, 2], filled[own, 2] + 1
                place = filled[own, 0]
                tokens[place] = family
                cases[filled[own, 1]] = first + step
                for at in range(graph.starts[family], graph.starts[family + 1]):
                    member = graph.members[at]
                    when = 0 if graph.lags[at] < 0 else step - graph.lags[at]
                    place += 1
                    if codes[member, first + when] < 0:
                        tokens[place] = -1 - number[when * n_variables + member]
                    elif graph.n_states[member]:
                        tokens[place] = codes[member, first + when]
                    else:
                        tokens[place] = bits[graph.number_lines[member], first + when]
                filled[own, 0], filled[own, 1] = place + 1, filled[own, 1] + 1
    return (
        starts[: n_pieces + 1],
        tokens[: starts[n_pieces]],
        unit_of[:n_pieces],
        cases[: family_starts[n_pieces]],
    )


@kernel(inline="always")
def _link(
    codes: NDArray[np.int16],
    intervened: Bools,
    wanted: Bools,
    graph: Families,
    first: int,
    length: int,
    whole: bool,
    leader: Ints,
    piece: Ints,
    needed: Ints,
) -> None:
    """From children to parents, join the gaps of each family that is needed. `piece` gets one of them, or
    −1."""
    n_variables = len(codes)
    for slot in range(length * n_variables):
        leader[slot] = slot
        piece[slot] = -1
        needed[slot] = 0
    for step in range(length - 1, -1, -1):
        for v in graph.order[::-1]:
            slot = step * n_variables + v
            case = first + step
            family = graph.at_step[min(step, len(graph.at_step) - 1), v]
            if family < 0 or (intervened.size and intervened[v, case]):
                continue
            if not (needed[slot] or codes[v, case] >= 0 or wanted[v, min(case, wanted.shape[1] - 1)]):
                continue
            for at in range(graph.starts[family], graph.starts[family + 1]):
                member = graph.members[at]
                when = 0 if graph.lags[at] < 0 else step - graph.lags[at]
                if codes[member, first + when] < 0:
                    gap = when * n_variables + member
                    if piece[slot] >= 0:
                        leader[_leader(leader, gap)] = _leader(leader, piece[slot])
                    needed[gap] = 1
                    piece[slot] = gap
            if piece[slot] < 0 and (whole or graph.keeps_cases[family]):
                piece[slot] = slot


@kernel(inline="always")
def _leader(leader: Ints, v: int) -> int:
    while leader[v] != v:
        leader[v] = leader[leader[v]]
        v = leader[v]
    return v
