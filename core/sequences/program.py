"""Runs of steps, packed into the one array that the kernels read.

Steps that show the same things share a *pattern*, so that its emission probabilities are found once a pass.
The flat vector holds the start row, then the transition rows, then each emission table.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Ints
from dirinet.core.data.cases import GAP
from dirinet.core.distinct import distinct_columns
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Layout

type Program = NDArray[np.uint32]

START = 0
"""The first cell of the start row."""
NOT_SEEN = 0
"""In a pattern, an unknown state or a missing symbol."""


class Runs(NamedTuple):
    """Run `i` is the steps `starts[i]:starts[i + 1]`."""

    n_states: int
    longest: int
    entries: Program
    """The first cell of the row from which each run's first state is drawn."""
    starts: Program
    steps: Program
    """The pattern of each step."""
    known: Program
    """(patterns,) 1 + the state, or `NOT_SEEN`."""
    symbols: Program
    """(patterns, channels) the symbol's cell in the first row of its table, or `NOT_SEEN`."""
    strides: Program
    """(channels,) the number of symbols: how far the same symbol lies in the next state's row."""


def pack(layout: Layout, entries: Ints, starts: Ints, codes: Ints) -> Program:
    """`codes` is (1 + channels, steps): each step's state, then its symbols, with `GAP` where unknown."""
    start, _, *emissions = layout.tables
    n_states, longest = len(start.states), int(np.diff(starts).max(initial=0))
    steps, firsts = distinct_columns(codes)
    needed = 8 * (n_states + 1) * (longest + 3 * len(firsts))
    enforce("memory_bytes", needed, f"A sequence of {longest:,} steps", "Cut it into shorter sequences.")
    patterns = codes[:, firsts].astype(np.int64)
    cells = patterns[1:].T + [table.cells.start for table in emissions]
    parts: list[Any] = [
        [n_states, longest, len(entries), len(firsts), len(emissions)],
        entries,
        starts,
        steps,
        patterns[0] + 1,
        np.where(patterns[1:].T == GAP, NOT_SEEN, cells).ravel(),
        [len(table.states) for table in emissions],
    ]
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")


@kernel()
def unpack(program: Program) -> Runs:
    n_runs, n_patterns, n_channels = np.int64(program[2]), np.int64(program[3]), np.int64(program[4])
    starts = 5 + n_runs
    steps = starts + n_runs + 1
    known = steps + np.int64(program[steps - 1])
    symbols = known + n_patterns
    strides = symbols + n_patterns * n_channels
    return Runs(
        int(np.int64(program[0])),
        int(np.int64(program[1])),
        program[5:starts],
        program[starts:steps],
        program[steps:known],
        program[known:symbols],
        program[symbols:strides].reshape((n_patterns, n_channels)),
        program[strides:],
    )
