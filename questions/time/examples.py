"""The numbers that each state of a hidden Markov model emits."""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.sequences.data import numbered
from dirinet.core.sequences.model import HMM, STATE
from dirinet.engine.data.simulation import blank_cases, simulated

EMITTED_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
_SIMULATED = 4000


def emitted_numbers(model: HMM, point: Floats) -> Floats:
    """(states, `EMITTED_QUANTILES`, numeric variables) by simulation."""
    rng = np.random.default_rng(0)
    found = []
    for state in model.states:
        numbers = simulated(
            model, point, numbered(blank_cases(model, _SIMULATED, {STATE: state}), 1), rng
        ).numbers
        found.append(np.quantile(np.zeros((0, 1)) if numbers is None else numbers, EMITTED_QUANTILES, axis=1))
    return np.array(found)
