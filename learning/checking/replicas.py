"""Simulated data with the user's number of cases, pattern of gaps and interventions.

Each case keeps its gaps whatever its new values, so in a replica they are missing completely at random.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.reduction import Reduction, reduce_cases
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.network.simulation import simulate_codes
from dirinet.core.posterior.problem import Problem
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.pieces import reduce_sequences
from dirinet.core.sequences.simulation import simulate_like

type Simulator = Callable[[Floats, np.random.Generator], Reduction]
"""Draws a replica from θ."""


def case_simulator(network: Network, cases: Cases) -> Simulator:
    pattern = replace(cases.take(np.repeat(np.arange(len(cases)), _copies(cases))), weights=None)
    regimes: list[tuple[dict[int, int], Ints]] = [({}, np.arange(len(pattern)))]
    if pattern.intervened is not None:
        settings, which = np.unique(
            np.where(pattern.intervened, pattern.codes, GAP).T, axis=0, return_inverse=True
        )
        held = [{v: code for v, code in enumerate(setting) if code != GAP} for setting in settings.tolist()]
        regimes = [(setting, np.flatnonzero(which == i)) for i, setting in enumerate(held)]

    def simulate(theta: Floats, rng: np.random.Generator) -> Reduction:
        codes = np.empty_like(pattern.codes)
        for setting, chosen in regimes:
            codes[:, chosen] = simulate_codes(network._families, theta, len(chosen), rng, setting)
        codes[pattern.codes == GAP] = GAP
        return reduce_cases(network, replace(pattern, codes=codes))

    return simulate


def sequence_simulator(problem: Problem, sequences: Sequences) -> Simulator:
    filled = np.flatnonzero(sequences.lengths)
    copies = _copies(sequences)[sequences.starts[filled]]
    pattern = replace(sequences.select(np.repeat(filled, copies)), weights=None)

    def simulate(theta: Floats, rng: np.random.Generator) -> Reduction:
        replica = simulate_like(problem.layout, theta, pattern, rng)
        return reduce_sequences(problem.layout, replica, problem.prior.possible)

    return simulate


def _copies(cases: Cases) -> Ints:
    """How many cases each stands for."""
    weights = cases.frequencies
    if len(fractional := np.flatnonzero(weights != np.round(weights))):
        raise DirinetError(
            f"Calibration simulates whole cases, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. Round the weights."
        )
    size, what = weights.sum() * (8 * len(cases.codes) + 48), f"Simulating {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Calibrate on a part of the data.")
    return weights.astype(int)
