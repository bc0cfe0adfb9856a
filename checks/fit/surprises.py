"""The cases that the model least expects.

A case with more observed values has a lower probability for that reason alone. So each is compared with cases
simulated from the model and given the same gaps and interventions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.held_out import LeavingOut, predictions
from dirinet.core.arrays import Floats, chunks
from dirinet.core.data.cases import GAP, Cases, complete_values
from dirinet.core.network.model import Network
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.data.simulation import simulated_like
from dirinet.posterior.solution import Solution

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
    """Of that value, given the rest; for a number, of one as far out on either side."""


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
    usable = np.flatnonzero((distinct.frequencies > 0) & distinct.is_observed.any(axis=0))
    rough = _rough_surprise(network, solution, distinct.take(usable))
    simulated: dict[bytes, CaseLikelihoods] = {}
    found = []
    for at in usable[np.argsort(-rough, kind="stable")[: _SHORTLIST * n]].tolist():
        one = distinct.take(np.array([at]))
        weight = float(one.frequencies[0])
        theta = solution.mean_theta
        if leaving_out:
            theta = leaving_out.mean_without(replace(one, weights=np.array([min(weight, 1.0)])))
        design = np.where(one.is_observed, GAP - 1, one.codes).tobytes()
        if one.numbers is not None:
            design += one.numbers[one.was_set[network._graph.n_states == 0]].tobytes()
        if design not in simulated:
            simulated[design] = CaseLikelihoods(
                network, simulated_like(network, solution.mean_point, one.take(np.zeros(SIMULATED, int)), rng)
            )
        point = solution.layout.point_of(theta)
        # Both at the same tables, so that simulated copies of the case count as no more probable than it.
        value = float(CaseLikelihoods(network, one)(point)[0])
        others = simulated[design](point)
        rarer = float((others <= value + 1e-9).mean())
        found.append(((int(firsts[at]), weight, value, float(others.mean()), rarer), one, theta))
    found.sort(key=lambda entry: entry[0][2] - entry[0][3])
    return [Surprise(*figures, *_oddest_value(network, one, theta)) for figures, one, theta in found[:n]]


def _oddest_value(network: Network, one: Cases, theta: Floats) -> tuple[int, float]:
    own = predictions(network, one, theta)
    graph = network._graph
    chances = dict(zip(own.variables[own.happened].tolist(), own.probabilities[own.happened], strict=True))
    if len(numbers := np.flatnonzero(one.is_observed[:, 0] & (graph.n_states == 0))):
        copies = one.take(np.zeros(len(numbers), int))
        wanted = np.eye(len(one.codes), dtype=bool)[:, numbers]
        copies.codes[wanted] = GAP
        beliefs = NumericBeliefs(network, copies, wanted)
        mixtures = beliefs(network._layout.point_of(theta)[:, None])
        at = np.array([one.values(graph, v)[0] for v in beliefs.variables])
        tails = np.minimum(mixtures.cdf(at), 1 - mixtures.cdf(np.nextafter(at, -np.inf)))[:, 0]
        chances |= dict(zip(beliefs.variables.tolist(), np.clip(2 * tails, 0, 1), strict=True))
    oddest = min(chances, key=chances.__getitem__)
    return oddest, float(chances[oddest])


def _rough_surprise(network: Network, solution: Solution, cases: Cases) -> Floats:
    """−log P(case), less each observed variable's entropy given its parents: quick, for a shortlist."""
    layout = solution.layout
    graph = network._graph
    point = solution.mean_point
    uses = (solution.problem.prior.totals(solution.counts) + 1e-9) * solution.mean
    terms = -uses * np.log(np.where(uses > 0, solution.mean, 1.0))
    entropies = np.zeros(len(graph.nodes))
    for v, (name, at) in enumerate(zip(network.variables, graph.nodes.tolist(), strict=True)):
        if at < 0:
            cells = layout.table(name).cells
            entropies[v] = terms[cells].sum() / uses[cells].sum()
            continue
        if network._groups_of(name):
            node = layout.nodes[at]
            design = node.design(complete_values(graph, v, cases)[1])
            logs = node.log_density(point[layout.parameters(at), None], design)
            entropies[v] = -logs.sum() / max(logs.size, 1)
            continue
        total = layout.nodes[at].log_likelihood(point[layout.parameters(at)], solution.statistics[at])[0]
        seen = cases.is_observed[graph.nodes == at] @ cases.frequencies / cases.total
        entropies[v] = -total / max(seen.sum() * solution.problem.data.n_cases, 1)
    parts = map(cases.take, chunks(len(cases), len(entropies)))
    return -np.concatenate([CaseLikelihoods(network, c)(point) + entropies @ c.is_observed for c in parts])
