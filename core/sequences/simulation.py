"""Drawing sequences from the tables of a hidden Markov model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Layout
from dirinet.core.sequences.data import Sequences


def simulate_sequences(
    layout: Layout, theta: Floats, length: int, n: int, rng: np.random.Generator
) -> Sequences:
    """`n` sequences of `length` steps, with their states known."""
    size = n * length * (40 + 2 * len(layout.tables))
    enforce("memory_bytes", size, f"Simulating {n * length:,} steps", "Simulate them in batches.")
    starts, times = length * np.arange(n + 1), np.tile(np.arange(1, length + 1), n)
    return Sequences(
        _codes(layout, theta, starts, rng), starts=starts, names=np.arange(1, n + 1), times=times
    )


def simulate_like(layout: Layout, theta: Floats, sequences: Sequences, rng: np.random.Generator) -> Sequences:
    """New sequences with the same lengths, and with gaps in the same states and symbols."""
    codes = _codes(layout, theta, sequences.starts, rng)
    codes[sequences.codes == GAP] = GAP
    return replace(sequences, codes=codes)


def _codes(layout: Layout, theta: Floats, starts: Ints, rng: np.random.Generator) -> NDArray[np.int16]:
    start, transition, *emissions = map(_cumulative, layout.split(theta).values())
    codes = np.zeros((1 + len(emissions), starts[-1]), np.int16)
    codes[0] = _paths(start, transition, starts, rng.random(starts[-1]))
    for line, below in zip(codes[1:], emissions, strict=True):
        uniform = rng.random(starts[-1])
        for state, row in enumerate(below):
            line[codes[0] == state] = np.searchsorted(row, uniform[codes[0] == state], side="right")
    return codes


def _cumulative(table: Floats) -> Floats:
    below = table.cumsum(axis=-1)
    return below / below[..., -1:]  # the last possible value then ends at exactly 1


@kernel()
def _paths(start: Floats, transition: Floats, starts: Ints, uniform: Floats) -> Ints:
    paths = np.empty(len(uniform), np.int16)
    for sequence in range(len(starts) - 1):
        below = start
        for t in range(starts[sequence], starts[sequence + 1]):
            state = 0
            while uniform[t] >= below[state]:
                state += 1
            paths[t], below = state, transition[state]
    return paths
