"""Undoing label switching: giving each hidden class the same label in every draw.

Each draw is matched to a reference by solving an assignment problem, and the reference is replaced by the
mean of the matched draws until nothing moves (the k-means scheme of Stephens, *Dealing with label
switching in mixture models*, 2000). Distance is Hellinger's, with rows weighted by the cases behind them.
Classes are then numbered from the largest share to the smallest.
"""

import math
from collections.abc import Iterable

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.base import Distribution
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import Symmetry, relabelled, symmetries

_MOST_ROUNDS = 20
_PROBES = 12
_DRAWS_TRIED_AS_REFERENCE = 50


def aligned(problem: Problem, cells: Ints, log_theta: Floats) -> Floats:
    """Draws (cells, ...) with interchangeable labels aligned and ordered; unchanged if there are none.

    `cells` must be increasing, and hold all the cells of the problem's groups.
    """
    if not (found := symmetries(problem)):
        return log_theta
    draws = log_theta.reshape(len(cells), -1).copy()
    reference = draws[:, 0].copy()
    if is_several := draws.shape[1] > 1:
        tried = draws[:, :: -(-draws.shape[1] // _DRAWS_TRIED_AS_REFERENCE)]
        reference = tried[:, np.argmax(problem.data.log_likelihoods(problem.points(cells, tried)))]
    for _ in range(_MOST_ROUNDS * is_several):
        behind = _behind(problem, cells, reference)
        moved = [_match(problem, symmetry, cells, draws, reference, behind) for symmetry in found]
        previous = reference
        reference = _average(problem.layout, cells, draws)
        if not any(moved) and np.array_equal(previous, reference):
            break
    point = problem.points(cells, reference[:, None])[:, 0]
    for symmetry in found:
        shares = _shares(problem, symmetry, point)
        orders = np.tile(np.argsort(-shares, kind="stable"), (draws.shape[1], 1))
        _permute(problem.layout, symmetry, cells, draws, orders)
    return draws.reshape(log_theta.shape)


def aligned_to(problem: Problem, cells: Ints, log_theta: Floats, reference: Floats) -> Floats:
    """Draws of some groups' `cells`, each relabelled to lie nearest `reference`: log θ of all the cells."""
    draws = log_theta.reshape(len(cells), -1).copy()
    behind = _behind(problem, cells, _average(problem.layout, cells, draws))
    for symmetry in symmetries(problem):
        if symmetry.cells[0] in cells:
            _match(problem, symmetry, cells, draws, reference[cells], behind)
    return draws.reshape(log_theta.shape)


def unaligned(
    layout: Layout, found: list[Symmetry], cells: Ints, log_theta: Floats, rng: np.random.Generator
) -> Floats:
    """Draws of some groups' `cells`, each relabelled at random, as the posterior itself has them."""
    draws = log_theta.reshape(len(cells), -1).copy()
    for symmetry in found:
        if symmetry.cells[0] in cells:
            orders = np.tile(np.arange(len(symmetry.states)), (draws.shape[1], 1))
            _permute(layout, symmetry, cells, draws, rng.permuted(orders, axis=1))
    return draws.reshape(log_theta.shape)


def distances(problem: Problem, variables: Iterable[str], points: Floats, reference: Floats) -> Floats:
    """(n,) the squared distances of whole `points` from another, whatever the labels of `variables`."""
    layout = problem.layout
    places = np.arange(problem.layout.size)
    points = points.copy()
    behind = _behind(problem, places, reference)
    labels = [Symmetry(name, np.arange(len(layout.states[name])), places) for name in variables]
    for symmetry in labels * min(len(labels), 2):  # the best match of one depends on the others'
        _match(problem, symmetry, places, points, reference, behind)
    apart = layout.theta_of(points / 2) - layout.theta_of(reference[:, None] / 2)
    in_nodes = [np.full(node.size, problem.data.n_cases / max(node.size, 1)) for node in layout.nodes]
    return np.concatenate([behind, *in_nodes]) @ apart**2


def _average(layout: Layout, cells: Ints, draws: Floats) -> Floats:
    n = np.searchsorted(cells, layout.n_cells)
    return np.append(log(np.exp(draws[:n]).mean(axis=1)), draws[n:].mean(axis=1))


def _behind(problem: Problem, cells: Ints, log_theta: Floats) -> Floats:
    """The cases in the row of each of the `cells` that is in a table."""
    return problem.prior.totals(_counts(problem, cells, log_theta))[cells[cells < problem.layout.n_cells]]


def _counts(problem: Problem, cells: Ints, log_theta: Floats) -> Floats:
    return problem.data.expected_counts(problem.points(cells, log_theta[:, None])[:, 0])[1]


def _cells_by_state(layout: Layout, symmetry: Symmetry, *, own_only: bool = False) -> Ints:
    """(states, features) the group's cells in which the variable is in each state, on every axis it has."""
    parts = [np.zeros((len(symmetry.states), 0), int)]
    for table in layout.tables:
        axes = [at for at, axis in enumerate(table.axes) if axis.variable == symmetry.variable]
        if own_only:
            axes = [at for at in axes if at == len(table.axes) - 1]
        if axes:
            index = np.arange(table.cells.start, table.cells.stop).reshape(table.shape)
            by_state = np.moveaxis(index, axes, range(len(axes)))[(symmetry.states,) * len(axes)]
            parts.append(by_state.reshape(len(symmetry.states), -1))
    features = np.hstack(parts)
    return features if own_only else features[:, np.isin(features[0], symmetry.cells)]


def _shares(problem: Problem, symmetry: Symmetry, point: Floats) -> Floats:
    """The expected cases in each state: from the variable's own tables, or else from its gaps."""
    own = _cells_by_state(problem.layout, symmetry, own_only=True)
    own = own[:, np.isin(own[0], symmetry.cells)]
    if own.size:
        return problem.data.expected_counts(point)[1][own].sum(axis=1)
    return problem.data.pieces.state_totals(point, symmetry.variable)[symmetry.states]


def _node_features(node: Distribution, symmetry: Symmetry, parameters: Floats) -> Floats:
    """(states, features, draws) what a node says at a few settings of its parents, with the variable in each
    state.

    Half the squared distance between two of these is about Hellinger's. The first draw sets the scale.
    """
    rng = np.random.default_rng(0)
    states = symmetry.states[:, None, None]
    values = [
        states
        if axis.variable == symmetry.variable
        else rng.integers(len(axis.states), size=(1, _PROBES, 1))
        if axis.states
        else rng.normal(*axis.scale, size=(1, _PROBES, 1))
        for axis in node.axes
    ]
    shape = (len(states), _PROBES, parameters.shape[1])
    if node.child.states:
        return np.broadcast_to(np.exp(node.log_density(parameters, node.design(values)) / 2), shape)
    mean, sd = (np.broadcast_to(moment, shape) for moment in node.moments(parameters, values[:-1]))
    centred = (mean - mean[..., :1].mean(axis=0)) / (2 * np.sqrt((sd[..., :1] ** 2).mean(axis=0)))
    return np.concatenate([centred, np.log(sd / node.child.scale.spread + 1e-300) / math.sqrt(2)], axis=1)


def _match(
    problem: Problem, symmetry: Symmetry, cells: Ints, draws: Floats, reference: Floats, behind: Floats
) -> bool:
    """Relabel each draw, in place, to lie nearest the reference. Returns whether any changed."""
    from scipy.optimize import linear_sum_assignment

    layout = problem.layout
    features = np.searchsorted(cells, _cells_by_state(layout, symmetry))
    target = np.exp(reference[features] / 2) * behind[features].mean(axis=0)
    closeness = np.einsum("jf,kfd->djk", target, np.exp(draws[features] / 2), optimize=True)
    for node in (
        i for i in layout.nodes_among(symmetry.cells) if symmetry.variable in layout.nodes[i].variables
    ):
        at = np.searchsorted(cells, np.r_[layout.parameters(node)])
        found = _node_features(layout.nodes[node], symmetry, np.column_stack([reference[at], draws[at]]))
        weight = problem.data.n_cases / len(symmetry.states) / _PROBES
        closeness += weight * np.einsum("jf,kfd->djk", found[..., 0], found[..., 1:], optimize=True)
    orders = np.array([linear_sum_assignment(matrix, maximize=True)[1] for matrix in closeness])
    _permute(layout, symmetry, cells, draws, orders)
    return bool((orders != np.arange(orders.shape[1])).any())


def _permute(layout: Layout, symmetry: Symmetry, cells: Ints, draws: Floats, orders: Ints) -> None:
    """Relabel draw `d` by `orders[d]`, in place."""
    inside = np.searchsorted(cells, symmetry.cells)
    distinct, which = np.unique(orders, axis=0, return_inverse=True)
    for i, order in enumerate(distinct):
        if (order != np.arange(len(order))).any():
            full = np.arange(len(layout.states[symmetry.variable]))
            full[symmetry.states] = symmetry.states[order]
            chosen = np.ix_(inside, which.ravel() == i)
            draws[chosen] = relabelled(layout, symmetry.variable, full, symmetry.cells, draws[chosen])
