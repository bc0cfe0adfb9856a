"""Finding equal sequences of integers with a hash table: cases, pieces, shapes of pieces."""

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.kernels import kernel


def distinct_columns(matrix: Ints) -> tuple[Ints, Ints]:
    """`distinct_runs` for the columns of a matrix of small integers."""
    length, n = matrix.shape
    padded = np.zeros((n, -(-length // 4) * 4), np.int16)
    padded[:, :length] = matrix.T
    words = padded.view(np.int64)
    return distinct_runs(np.arange(n + 1) * words.shape[1], words.ravel())


@kernel(lambda starts, values: 10 * (len(starts) + len(values)))
def distinct_runs(starts: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Group the runs `values[starts[i]:starts[i + 1]]`, numbering groups in order of first sight.

    Returns the group of each run, and the first run of each group.
    """
    n = len(starts) - 1
    size = 2
    while size < 2 * n:
        size *= 2
    slots = np.full(size, -1, np.int64)
    group = np.empty(n, np.int64)
    firsts = np.empty(n, np.int64)
    n_groups = 0
    for run in range(n):
        start = starts[run]
        length = starts[run + 1] - starts[run]
        mixed = np.uint64(length)
        for i in range(length):
            mixed = (mixed ^ np.uint64(values[start + i])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed >> np.uint64(1)) & (size - 1)
        while slots[slot] >= 0:
            other = firsts[slots[slot]]
            if starts[other + 1] - starts[other] == length:
                i = 0
                while i < length and values[start + i] == values[starts[other] + i]:
                    i += 1
                if i == length:
                    break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = n_groups
            firsts[n_groups] = run
            n_groups += 1
        group[run] = slots[slot]
    return group, firsts[:n_groups]


def runs_of(starts: Ints, values: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The starts and values of the chosen runs, with no index made for each value."""
    if len(chosen) == len(starts) - 1 and (np.diff(chosen) == 1).all():
        return starts, values
    new_starts = starts_of(starts[chosen + 1] - starts[chosen])
    copied = np.empty(new_starts[-1], values.dtype)
    _copy_runs(starts[chosen], values, new_starts, copied)
    return new_starts, copied


@kernel(lambda sources, values, starts, copied: 3 * len(copied))
def _copy_runs(sources: Ints, values: Ints, starts: Ints, copied: Ints) -> None:
    for run in range(len(sources)):
        for i in range(starts[run + 1] - starts[run]):
            copied[starts[run] + i] = values[sources[run] + i]
