"""Simulated data with the user's number of cases, pattern of gaps and interventions.

Each case keeps its gaps whatever its new values, so in a replica they are missing completely at random.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import Reduction, reduce_cases
from dirinet.core.data.replicates import Replicator, one_by_one
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.posterior.problem import Problem
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.pieces import reduce_sequences
from dirinet.core.sequences.simulation import simulate_like

type Simulator = Callable[[Floats, np.random.Generator], Reduction]
"""Draws a replica from θ."""


def case_simulator(network: Network, cases: Cases) -> Simulator:
    _refuse_unless_countable(cases)
    replicate = Replicator(network, one_by_one(cases))
    return lambda theta, rng: reduce_cases(network, replicate(theta, rng))


def sequence_simulator(problem: Problem, sequences: Sequences) -> Simulator:
    _refuse_unless_countable(sequences)
    filled = np.flatnonzero(sequences.lengths)
    copies = sequences.frequencies[sequences.starts[filled]].astype(int)
    pattern = replace(sequences.select(np.repeat(filled, copies)), weights=None)

    def simulate(theta: Floats, rng: np.random.Generator) -> Reduction:
        replica = simulate_like(problem.layout, theta, pattern, rng)
        return reduce_sequences(problem.layout, replica, problem.prior.possible)

    return simulate


def _refuse_unless_countable(cases: Cases) -> None:
    weights = cases.frequencies
    if len(fractional := np.flatnonzero(weights != np.round(weights))):
        raise DirinetError(
            f"Calibration simulates whole cases, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. Round the weights."
        )
    size, what = weights.sum() * (8 * len(cases.codes) + 48), f"Simulating {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Calibrate on a part of the data.")
