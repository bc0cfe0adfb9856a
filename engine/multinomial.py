"""Multinomial draws inside kernels. They use numba's own generator, which the calling kernel seeds."""

# ruff: noqa: NPY002

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.kernels import kernel


@kernel()
def seed_kernels(seed: int) -> None:
    """Seed this thread's compiled code. NumPy's generators are not affected."""
    np.random.seed(seed)


@kernel()
def draw_multinomial(n: float, weights: Floats, out: Floats, start: int, stop: int) -> None:
    """Share a whole number `n` among `out[start:stop]`, at random in proportion to `weights[start:stop]`."""
    rest = 0.0
    for i in range(stop - 1, start - 1, -1):
        rest += weights[i]
        out[i] = rest  # summed from the end, so that the last possible state has probability exactly 1
    for i in range(start, stop):
        out[i] = draw_binomial(n, weights[i] / out[i]) if n > 0 and weights[i] > 0 else 0.0
        n -= out[i]


@kernel()
def draw_binomial(n: float, p: float) -> float:
    """How many of `n` uniform points fall below `p`, in O(log n).

    The middle point is Beta distributed, and settles half of the points at once (Devroye, *Non-Uniform
    Random Variate Generation*, section X.4).
    """
    below = 0.0
    if p >= 1:
        return n
    while n > 24:
        rank = 1 + n // 2
        middle = np.random.beta(rank, n + 1 - rank)
        if middle < p:
            below = below + rank
            n = n - rank
            p = (p - middle) / (1 - middle)
        else:
            n = rank - 1
            p = p / middle
    for _ in range(int(n)):
        below += np.random.random() < p
    return below
