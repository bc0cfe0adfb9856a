"""Special functions that kernels and array code share."""

import math

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.kernels import kernel


@kernel()
def one_log_rising(start: float, steps: float) -> float:
    """log Γ(start + steps) − log Γ(start), or 0 if either is 0.

    Stirling's series keeps its precision where `start` is so large that the two terms would cancel.
    """
    if start <= 0 or steps <= 0:
        return 0.0
    if start < 1e3:
        return math.lgamma(start + steps) - math.lgamma(start)
    leading = (start + steps - 0.5) * math.log1p(steps / start) + steps * (math.log(start) - 1)
    return leading - steps / start / (12 * (start + steps))


def log_rising(start: Floats, steps: Floats) -> Floats:
    """`one_log_rising` for arrays."""
    start, steps = (np.array(values, float, order="C") for values in np.broadcast_arrays(start, steps))
    return _each_log_rising(start.ravel(), steps.ravel()).reshape(start.shape)


@kernel(lambda start, steps: 10 * len(start))
def _each_log_rising(start: Floats, steps: Floats) -> Floats:
    for i in range(len(start)):
        start[i] = one_log_rising(start[i], steps[i])
    return start
