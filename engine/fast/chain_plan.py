"""Plans for pieces whose gaps form a chain, as in a hidden Markov model, packed into one array.

Each gap is a *step*, with the same number of states. Its *move* is the one factor that it shares with the
step before. Its *pattern* is the list of its other factors. Equal moves and patterns are stored, and worked
out, once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.distinct import distinct_runs, runs_of
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.engine.fast.schedule import LANES, mixed
from dirinet.engine.plan import Program, packed

_RECENT_BITS = 14


class Chains(NamedTuple):
    """Piece `i` is the steps `starts[i]:starts[i + 1]`."""

    n_states: int
    longest: int
    starts: Program
    patterns: Program
    """By step."""
    moves: Program
    """By step. That of a first step means nothing."""
    read_starts: Program
    reads: Program
    """Each pattern's run: how many states it allows, then the base and stride of each factor."""
    move_cells: Program
    """(moves, 3) the base, and the strides of the earlier and the later state."""


def compile_chains(batches: Iterable[tuple[Ints, ...]], gap_starts: Ints, n_states: int) -> Program | None:
    """The plan, or None if some piece is no chain. The factors come in batches, so only the plan is held.

    A batch is (piece, base, starts, gaps, strides): its factor `i` is in `piece[i]`, over
    `gaps[starts[i]:starts[i + 1]]`. Until the last batch a step has two *links*, of three numbers each. One
    is its move. The other is its latest factor: −1 − the link to the factor before, the base, and the stride.
    Links 0 and 1 stand for nothing yet, in a step that allows every state and in one that allows one.
    """
    lengths = np.maximum(np.diff(gap_starts), 1)  # a constant is a step that allows one state
    step_starts = starts_of(lengths)
    longest = int(lengths.max())
    pattern_of = np.repeat((np.diff(gap_starts) == 0).astype(np.uint32), lengths)
    move_of = np.zeros_like(pattern_of)
    recent = np.zeros((1 << _RECENT_BITS, 4), np.int64)
    made = [np.zeros((2, 3), np.int64)]
    n_links = 2
    for batch in batches:
        new = np.empty((len(batch[0]), 3), np.int64)
        n_new = _link(*batch, gap_starts, step_starts, pattern_of, move_of, recent, new, n_links)
        if n_new < 0:
            return None
        made.append(new[:n_new].copy())
        n_links += n_new
    links = np.concatenate(made)
    patterns, moves = (_in_use(by_step, n_links) for by_step in (pattern_of, move_of))
    read_starts, reads = _spelled_out(links, patterns, n_states)
    kept = _merged(pattern_of, n_links, patterns, read_starts, reads)
    move_cells = _merged(move_of, n_links, moves, 3 * np.arange(len(moves) + 1), links[moves].ravel())[1]
    width = -(-n_states // LANES) * LANES
    needed = 8 * (width + 1) * (longest + 2 * (len(kept[0]) - 1) + 4 * width * (len(move_cells) // 3))
    enforce("memory_bytes", needed, f"A sequence of {longest:,} steps", "Cut it into shorter sequences.")
    return packed([step_starts, pattern_of, move_of, *kept, move_cells], n_states, longest)


@kernel()
def _link(
    piece: Ints,
    base: Ints,
    starts: Ints,
    gaps: Ints,
    strides: Ints,
    gap_starts: Ints,
    step_starts: Ints,
    pattern_of: Ints,
    move_of: Ints,
    recent: Ints,
    new: Ints,
    n_links: int,
) -> int:
    """Give each factor to its step. Returns how many links are `new`, or −1 if some piece is no chain.

    `recent` holds links and their numbers, by hash. One that has been pushed out is made again.
    """
    n_new = 0
    for i in range(len(base)):
        at = starts[i]
        n_gaps = starts[i + 1] - starts[i]
        shift = step_starts[piece[i]] - gap_starts[piece[i]]
        if n_gaps < 2:
            step = gaps[at] + shift if n_gaps else step_starts[piece[i]]
            a = -1 - np.int64(pattern_of[step])
            b = base[i]
            c = strides[at] if n_gaps else 0
        else:
            early, late = (at, at + 1) if gaps[at] < gaps[at + 1] else (at + 1, at)
            step = gaps[late] + shift
            a = base[i]
            b = strides[early]
            c = strides[late]
            if n_gaps > 2 or gaps[late] != gaps[early] + 1 or move_of[step]:
                return -1
        slot = mixed(np.uint64((a << 40) + (b << 16) + c)) >> np.uint64(64 - _RECENT_BITS)
        if recent[slot, 0] != a or recent[slot, 1] != b or recent[slot, 2] != c:
            recent[slot, 0] = a
            recent[slot, 1] = b
            recent[slot, 2] = c
            recent[slot, 3] = n_links + n_new
            new[n_new, 0] = a
            new[n_new, 1] = b
            new[n_new, 2] = c
            n_new += 1
        if n_gaps < 2:
            pattern_of[step] = recent[slot, 3]
        else:
            move_of[step] = recent[slot, 3]
    return n_new


def _in_use(by_step: Ints, n_links: int) -> Ints:
    is_used = np.zeros(n_links, bool)
    is_used[by_step] = True
    return np.flatnonzero(is_used)


@kernel()
def _spelled_out(links: Ints, last: Ints, n_states: int) -> tuple[Ints, Ints]:
    """`read_starts` and `reads`, for the patterns that end in these links."""
    starts = np.zeros(len(last) + 1, np.int64)
    for i in range(len(last)):
        link = last[i]
        starts[i + 1] = starts[i] + 1
        while link > 1:
            link = -1 - links[link, 0]
            starts[i + 1] = starts[i + 1] + 2
    reads = np.empty(starts[-1], np.int64)
    for i in range(len(last)):
        link = last[i]
        for at in range(starts[i + 1] - 2, starts[i], -2):
            reads[at], reads[at + 1], link = links[link, 1], links[link, 2], -1 - links[link, 0]
        reads[starts[i]] = 1 if link else n_states
    return starts, reads


def _merged(by_step: Ints, n_links: int, used: Ints, starts: Ints, values: Ints) -> tuple[Ints, Ints]:
    """The distinct runs among those of the `used` links. `by_step` is renumbered to them, in place."""
    number = np.zeros(n_links, np.uint32)
    number[used], firsts = distinct_runs(starts, values)
    by_step[:] = number[by_step]
    return runs_of(starts, values, firsts)


@kernel()
def unpack_chains(program: Program) -> Chains:
    at = program
    return Chains(
        int(np.int64(at[7])),
        int(np.int64(at[8])),
        program[at[0] : at[1]],
        program[at[1] : at[2]],
        program[at[2] : at[3]],
        program[at[3] : at[4]],
        program[at[4] : at[5]],
        program[at[5] : at[6]].reshape(-1, 3),
    )
