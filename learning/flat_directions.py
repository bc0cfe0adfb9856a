"""The directions in which the likelihood of some pieces does not change, from their gradients.

A direction has a part for each of some *places* of a point: changes of log θ, and of the nodes' parameters.
"""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.engine.data.pieces import Pieces
from dirinet.posterior.problem import Problem

SLIGHT = 1e-5
"""Less than this, along a flat direction of length 1, is an error in computing that direction."""

_ROUNDING = 1e-11


def random_point(problem: Problem, rng: np.random.Generator) -> Floats:
    prior = problem.prior
    theta = np.exp(replace(prior, alpha=np.sign(prior.alpha)).log_draws(rng, 1)[:, 0])
    even = np.sign(prior.alpha) / np.maximum(prior.totals(np.sign(prior.alpha)), 1)
    tables = np.where(prior.alpha > 0, 0.9 * theta + 0.1 * even, prior.centre)
    return np.concatenate([log(tables), *(node.scattered(rng) for node in problem.layout.nodes)])


def flat_directions(
    problem: Problem, places: Ints, point: Floats, pieces: Pieces, rng: np.random.Generator
) -> Floats:
    """(places, directions) orthonormal changes that no piece feels, other than rescaling a whole row."""
    rows = np.append(problem.prior.row_of_cell, np.full(len(point) - problem.layout.n_cells, -1))[places]
    same_row = np.unique(rows[rows >= 0])[:, None] == rows
    gradients, sizes = _gradients(problem, point, pieces, len(places) - len(same_row) + 5, rng)
    scaled = null_space(np.vstack([(gradients / sizes)[places].T, same_row]), _ROUNDING)
    return np.linalg.qr(scaled / sizes[places])[0]


def unfelt(
    problem: Problem, places: Ints, point: Floats, flat: Floats, fewest: float, rng: np.random.Generator
) -> Floats:
    """Those of the `flat` directions that the real pieces do not feel either, or fewer than `fewest` cases
    do."""
    pieces = problem.data.pieces.at_hand
    step = 1e-4
    if not flat.shape[1]:
        return flat
    nearby = moved(problem, point, places, np.outer(flat @ rng.normal(size=flat.shape[1]), [-step, step]))
    slopes = np.diff(pieces.log_likelihoods(nearby))[:, 0] / (2 * step)
    telling = pieces.take(np.flatnonzero(np.abs(slopes) > SLIGHT))
    if telling.weights.sum() < fewest:
        return flat
    gradients = _gradients(problem, point, telling, flat.shape[1] + 5, rng)[0][places]
    return flat @ null_space((gradients / np.linalg.norm(gradients, axis=0)).T @ flat, SLIGHT**1.5)


def moved(problem: Problem, point: Floats, places: Ints, changes: Floats) -> Floats:
    """(size, n) the point after each of the `changes` (places, n), with its rows summing to 1 again."""
    points = np.repeat(point[:, None], changes.shape[1], axis=1)
    n = problem.layout.n_cells
    points[places] += changes
    points[:n] -= log(problem.prior.totals(np.exp(points[:n])))
    return points


def null_space(matrix: Floats, tolerance: float) -> Floats:
    """Orthonormal columns that `matrix` sends to less than `tolerance`."""
    _, values, directions = np.linalg.svd(matrix)
    return directions[np.count_nonzero(values > tolerance) :].T


def _gradients(
    problem: Problem, point: Floats, pieces: Pieces, n: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """(size, n) random combinations of the pieces' gradients, in each row's softmax parameters and the
    nodes'.

    Enough of them span what the gradients do. With them comes a scale for each place, (size, 1).
    """
    layout = problem.layout
    found = np.zeros((len(point), n))
    for column in found.T:
        _, counts, statistics = pieces.completed(point, weights=rng.exponential(size=len(pieces)))
        column[: layout.n_cells] = counts
        for i, node in enumerate(layout.nodes):
            column[layout.parameters(i)] = node.log_likelihood(point[layout.parameters(i)], statistics[i])[1]
    totals = problem.prior.totals(found[: layout.n_cells])
    found[: layout.n_cells] -= np.exp(point[: layout.n_cells, None]) * totals
    sizes = np.append(totals.mean(axis=1), np.full(len(point) - layout.n_cells, len(pieces)))[:, None]
    return found, np.where(sizes > 0, sizes, 1.0)
