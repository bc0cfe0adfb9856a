"""The cases that the model least expects.

A case with more observed values has a lower probability for that reason alone. So each is compared with cases
simulated from the model and given the same gaps and interventions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, chunks, log
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.simulation import simulate_codes
from dirinet.core.network.model import Network
from dirinet.core.posterior.solution import Solution
from dirinet.learning.trust.held_out import LeavingOut, predictions

SIMULATED = 4_000
_SHORTLIST = 4  # times the number asked for


class Surprise(NamedTuple):
    case: int
    """The first of the equal cases."""
    weight: float
    log_probability: float
    typical: float
    """The mean log probability of the simulated cases."""
    rarer: float
    """The share of them that are no more probable."""
    variable: int
    """The value that the rest of the case predicts worst."""
    probability: float
    """Of that value, given the rest."""


def most_surprising(
    network: Network,
    solution: Solution,
    cases: Cases,
    n: int,
    rng: np.random.Generator,
    leaving_out: LeavingOut | None,
) -> list[Surprise]:
    """The `n` distinct cases that are furthest below typical. Give `leaving_out` if they were fitted."""
    distinct, group = cases.distinct()
    firsts = np.unique(group, return_index=True)[1]
    usable = np.flatnonzero((distinct.frequencies > 0) & _predictable(distinct).any(axis=0))
    rough = _rough_surprise(network, solution, distinct.take(usable))
    simulated: dict[bytes, CaseLikelihoods] = {}
    found = []
    for at in usable[np.argsort(-rough, kind="stable")[: _SHORTLIST * n]].tolist():
        one = distinct.take(np.array([at]))
        weight, theta = float(one.frequencies[0]), solution.mean
        if leaving_out:
            theta = leaving_out.mean_without(replace(one, weights=np.array([min(weight, 1.0)])))
        design = np.where(_predictable(one), GAP - 1, one.codes).tobytes()
        if design not in simulated:
            simulated[design] = _simulated_like(network, one, solution.mean, rng)
        # Both at the same tables, so that simulated copies of the case count as no more probable than it.
        value, others = float(CaseLikelihoods(network, one)(log(theta))[0]), simulated[design](log(theta))
        own = predictions(network, one, theta)
        oddest = np.argmin(np.where(own.happened, own.probabilities, np.inf))
        odd_value = int(own.variables[oddest]), float(own.probabilities[oddest])
        rarer = float((others <= value + 1e-9).mean())
        found.append(Surprise(int(firsts[at]), weight, value, float(others.mean()), rarer, *odd_value))
    return sorted(found, key=lambda case: case.log_probability - case.typical)[:n]


def _predictable(cases: Cases) -> Bools:
    return (cases.codes != GAP) & (True if cases.intervened is None else ~cases.intervened)


def _rough_surprise(network: Network, solution: Solution, cases: Cases) -> Floats:
    """−log P(case), less each observed variable's entropy given its parents: quick, for a shortlist."""
    prior, theta, starts = solution.problem.prior, solution.mean, solution.layout.table_starts[:-1]
    uses = (prior.totals(solution.counts) + 1e-9) * theta
    entropies = -np.add.reduceat(uses * np.log(np.where(theta > 0, theta, 1.0)), starts)
    entropies /= np.add.reduceat(uses, starts)
    parts = map(cases.take, chunks(len(cases), len(starts)))
    return -np.concatenate(
        [CaseLikelihoods(network, c)(log(theta)) + entropies @ _predictable(c) for c in parts]
    )


def _simulated_like(network: Network, one: Cases, theta: Floats, rng: np.random.Generator) -> CaseLikelihoods:
    """Simulated cases that have this case's gaps and interventions."""
    copies = one.take(np.zeros(SIMULATED, int))
    held = [] if one.intervened is None else np.flatnonzero(one.intervened).tolist()
    codes = simulate_codes(network, theta, SIMULATED, rng, {v: one.codes[v, 0] for v in held})
    codes[copies.codes == GAP] = GAP
    return CaseLikelihoods(network, replace(copies, codes=codes))
