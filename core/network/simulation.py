"""Drawing cases from a network's tables."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Floats
from dirinet.core.limits import enforce
from dirinet.core.network.families import Families


def simulate_codes(
    families: Families, theta: Floats, n: int, rng: np.random.Generator, held: Mapping[int, int] | None = None
) -> NDArray[np.int16]:
    """Codes (variables, n) by ancestral sampling. `held` sets variables to states by intervention."""
    n_variables = len(families.n_states)
    enforce(
        "memory_bytes", n * (2 * n_variables + 32), f"Simulating {n:,} cases", "Simulate them in batches."
    )
    codes = np.zeros((n_variables, n), np.int16)
    for v in families.order:
        if held and v in held:
            codes[v] = held[v]
            continue
        n_states = families.n_states[v]
        row = np.zeros(n, np.int64)
        for at in range(families.starts[v], families.starts[v + 1] - 1):
            row += codes[families.members[at]] * (families.strides[at] // n_states)
        below = (
            theta[families.table_starts[v] : families.table_starts[v + 1]]
            .reshape(-1, n_states)
            .cumsum(axis=1)
        )
        below /= below[:, -1:]  # the last possible state then ends at exactly 1
        uniform = rng.random(n)
        for state in range(n_states - 1):
            codes[v] += uniform >= below[row, state]
    return codes
