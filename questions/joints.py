"""A target's states in many cases, in closed form wherever nothing has to be summed or averaged.

If a case shows all the parents of what it shows, P(target, case) is a product of one factor for each family,
and only those that hold the target matter. Under a posterior whose families are independent, each factor is
averaged by itself: a mean cell, or a node's predictive density.
"""

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Bools, Floats, chunks, log, log_sum_exp
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.case_kernels import read_families
from dirinet.posterior.blocks import Pooled
from dirinet.posterior.solution import Solution
from dirinet.questions import prediction
from dirinet.questions.draws import Draws


def predict(
    network: Network, solution: Solution, cases: Cases, target: int, tails: tuple[float, float] | None
) -> prediction.Prediction:
    """`prediction.predict`, by the closed form where there is one."""
    if not _is_factored(solution):
        return prediction.predict(network, solution, cases, target, tails)
    joints, is_exact = log_joints(Draws(network, solution), cases, target)
    bounds = prediction.predict(network, solution, cases, target, tails).bounds if tails else None
    return prediction.Prediction(np.exp(joints - log_sum_exp(joints, axis=0)).T, bounds, is_exact)


def log_joints(draws: Draws, cases: Cases, target: int) -> tuple[Floats, bool]:
    """(states, cases) log P(target | case), up to a constant for each case; and whether it is exact.

    Under a network's own tables it is −∞ throughout for a case that they rule out.
    """
    network = draws.network
    solution = draws.solution
    if solution is None or _is_factored(solution):
        joints, is_open = _closed_form(network, solution, cases, target)
    else:
        joints = np.empty((network._graph.n_states[target], len(cases)))
        is_open = np.ones(len(cases), bool)
    if not len(left := np.flatnonzero(is_open)):
        return joints, solution is None or not solution.blocks
    if solution is None:
        joints[:, left] = log_joints_at(network, network._point[:, None], cases.take(left), target)[..., 0]
        return joints, True
    averaged = prediction.predict(network, solution, cases.take(left), target, None)
    joints[:, left] = log(averaged.probabilities.T)
    return joints, averaged.is_exact


def log_joints_at(network: Network, points: Floats, cases: Cases, target: int) -> Floats:
    """(states, cases, draws) log P(target, the case's other values), for `points` of shape (size, draws)."""
    n_states = network._graph.n_states[target]
    joints = np.empty((n_states, len(cases), points.shape[1]))
    for chosen in chunks(len(cases), n_states * len(cases.codes)):
        variants = cases.take(np.tile(chosen, n_states))
        variants.codes[target] = np.repeat(np.arange(n_states), len(chosen))
        joints[:, chosen] = CaseLikelihoods(network, variants)(points).reshape(n_states, len(chosen), -1)
    return joints


def _is_factored(solution: Solution) -> bool:
    """A prior that rules something out is left to `predict`, which names any case that needs it."""
    nodes = solution.layout.nodes
    is_linked = not all(isinstance(block, Pooled) for block in solution.blocks)
    if is_linked or solution.layout.tied or not solution.mean.all():
        return False
    return all(
        solution.predicts_exactly(at) and hasattr(closed_forms_of(node), "log_predictive")
        for at, node in enumerate(nodes)
    )


def _closed_form(
    network: Network, solution: Solution | None, cases: Cases, target: int
) -> tuple[Floats, Bools]:
    """The log joints, and the cases for which they are wrong."""
    graph = network._graph
    layout = network._layout
    point = network._point if solution is None else log(solution.mean)
    marks = np.zeros((0, 0), bool) if cases.intervened is None else cases.intervened
    arrays = (np.require(array, requirements=["C", "W"]) for array in (point, cases.codes, marks))
    joints, is_open = read_families(*arrays, target, graph)
    for v in np.flatnonzero(graph.nodes >= 0):
        members = graph.family(v)
        is_used = (cases.codes[[member for member in members if member != target]] != GAP).all(axis=0)
        if marks.size and v != target:
            is_used &= ~marks[v]
        if target not in members or not is_used.any():
            continue
        chosen = slice(None) if is_used.all() else np.flatnonzero(is_used)
        values = [cases.values(graph, member)[chosen][None, :, None] for member in members]
        node = layout.nodes[at := graph.nodes[v]]
        for state, sums in enumerate(joints):
            values[members.index(target)] = np.full((1, 1, 1), state)
            if solution is None:
                sums[chosen] += node.log_density(point[layout.parameters(at), None], node.design(values))[
                    0, :, 0
                ]
            else:
                sums[chosen] += closed_forms_of(node).log_predictive(
                    node, solution.nodes[at].posterior, values
                )
    return joints, is_open
