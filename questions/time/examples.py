"""What to show of a model over time: a few sequences that differ, and the numbers that each state emits."""

import numpy as np

from dirinet.core.arrays import Floats, Ints, evenly
from dirinet.core.network.base import Model
from dirinet.core.sequences.data import Sequences, numbered
from dirinet.core.sequences.model import HMM, STATE
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.questions.time.averaging import Tables, state_beliefs

EMITTED_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_CANDIDATES = 1000
_SIMULATED = 4000


def differing(model: Model, point: Floats, sequences: Sequences, variable: int, n: int) -> Ints:
    """Up to `n` sequences that are not empty: a typical one, then each time the one least like those chosen.

    They are compared by the mean probabilities of a variable's states in their first and second halves.
    """
    filled = np.flatnonzero(sequences.lengths)
    if len(filled) <= n:
        return filled
    filled = evenly(filled, _MOST_CANDIDATES)
    some = sequences.select(filled)
    beliefs = state_beliefs(Tables(model, point[None].copy()), some, [variable], smooth=True).probability
    halves = (np.array_split(own, 2) for own in np.split(beliefs, some.starts[1:-1]))
    courses = np.array([np.append(a.mean(axis=0), (b if len(b) else a).mean(axis=0)) for a, b in halves])
    chosen = [int(np.argmin(np.linalg.norm(courses - np.median(courses, axis=0), axis=1)))]
    while len(chosen) < n:
        distances = np.linalg.norm(courses[:, None] - courses[chosen], axis=2).min(axis=1)
        if distances.max() < 1e-9:
            break
        chosen.append(int(np.argmax(distances)))
    return filled[chosen]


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
