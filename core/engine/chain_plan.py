"""Plans for pieces whose gaps form a chain, as in a hidden Markov model, packed into one array.

Each gap is a *step*, with the same number of states. Its *move* is the one factor that it shares with the
step before. Its *pattern* is the list of its other factors. Equal moves and patterns are stored, and worked
out, once.
"""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints, spans, starts_of
from dirinet.core.distinct import distinct_runs
from dirinet.core.engine.plan import Program
from dirinet.core.engine.schedule import LANES
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce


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


def compile_chains(
    piece: Ints, base: Ints, starts: Ints, gaps: Ints, strides: Ints, gap_starts: Ints, n_states: int
) -> Program | None:
    """The plan, or None if some piece is no chain. Factor `i` is in `piece[i]`, over `gaps[starts[i]:starts[i
    + 1]]`."""
    step_starts = starts_of(np.maximum(np.diff(gap_starts), 1))  # a constant is a step that allows one state
    n_steps = int(step_starts[-1])  # NumPy gets large arrays from the system far sooner than numba does
    read_starts, moves = np.zeros(n_steps + 1, np.int64), np.zeros((n_steps, 3), np.int64)
    step_of, reads = np.empty(len(base), np.int64), np.empty(n_steps + 2 * len(base), np.int64)
    given = piece, base, starts, gaps, strides, gap_starts, step_starts, n_states
    if not _find_steps(*given, read_starts, moves, step_of, reads):
        return None
    pattern_of, patterns = distinct_runs(read_starts, reads)
    move_of, firsts = distinct_runs(np.arange(len(moves) + 1) * 3, moves.ravel())
    longest = int(np.diff(step_starts).max())
    width = -(-n_states // LANES) * LANES
    needed = 8 * (width + 1) * (longest + 2 * len(patterns) + 4 * width * len(firsts))
    enforce("memory_bytes", needed, f"A sequence of {longest:,} steps", "Cut it into shorter sequences.")
    kept = starts_of(np.diff(read_starts)[patterns]), reads[spans(read_starts, patterns)]
    parts = [step_starts, pattern_of, move_of, *kept, moves[firsts].ravel()]
    header = [*(starts_of([len(part) for part in parts]) + len(parts) + 3), n_states, longest]
    return np.concatenate([header, *parts], dtype=np.uint32, casting="unsafe")


@kernel()
def _find_steps(
    piece: Ints,
    base: Ints,
    starts: Ints,
    gaps: Ints,
    strides: Ints,
    gap_starts: Ints,
    step_starts: Ints,
    n_states: int,
    read_starts: Ints,
    moves: Ints,
    step_of: Ints,
    reads: Ints,
) -> bool:
    """Fill in the last four arrays, unless some piece is no chain."""
    for i in range(len(base)):
        at, n_gaps, shift = starts[i], starts[i + 1] - starts[i], step_starts[piece[i]] - gap_starts[piece[i]]
        if n_gaps < 2:
            step_of[i] = gaps[at] + shift if n_gaps else step_starts[piece[i]]
            read_starts[step_of[i] + 1] += 2
            continue
        early, late = (at, at + 1) if gaps[at] < gaps[at + 1] else (at + 1, at)
        step, step_of[i] = gaps[late] + shift, -1
        if n_gaps > 2 or gaps[late] != gaps[early] + 1 or moves[step, 1]:
            return False
        moves[step, 0], moves[step, 1], moves[step, 2] = base[i], strides[early], strides[late]
    for step in range(len(moves)):
        read_starts[step + 1] += read_starts[step] + 1
    filled = read_starts[:-1] + 1
    for own in range(len(step_starts) - 1):
        for step in range(step_starts[own], step_starts[own + 1]):
            reads[read_starts[step]] = n_states if gap_starts[own + 1] > gap_starts[own] else 1
    for i in range(len(base)):
        if step_of[i] >= 0:
            place, filled[step_of[i]] = filled[step_of[i]], filled[step_of[i]] + 2
            reads[place], reads[place + 1] = base[i], 0
            if starts[i + 1] > starts[i]:
                reads[place + 1] = strides[starts[i]]
    return True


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
