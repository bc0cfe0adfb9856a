"""The likelihood of each whole group with its effects integrated out, which is what leaving it out removes.

At each draw the integral is by adaptive Gauss–Hermite quadrature (Merkle, Furr and Rabe-Hesketh, 2019). With
effects u = R z, where R Rᵀ is their prior covariance, it is the mean of exp ℓ(R z) over a standard normal z.
The rule is centred by Newton's steps from the posterior mean, and scaled by the curvature there.

Of the groupings that lie within this one, the largest is integrated out too. Other effects stay as drawn.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, log_sum_exp, ones_matrix
from dirinet.core.network.base import Model
from dirinet.core.nodes.regression_prior import correlation
from dirinet.core.progress import report_progress
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.groups import counted, one_for_each
from dirinet.engine.data.reduction import cut
from dirinet.learning.groups import effect_blocks
from dirinet.posterior.fitted import Fitted

type Likelihoods = Callable[[Floats], Floats]
"""From points (size, draws) to log-likelihoods (groups, draws)."""

_STEP = 1e-3
_NEWTON_STEPS = 2
_FINENESS = 0.45
"""Of a rule that is in the right place: 9 points in one dimension."""


def group_likelihoods(whole: Fitted, grouping: str, points: Floats) -> Floats:
    """(groups, draws) at `points` of the fit that has the effects."""
    model = whole.model
    assert whole.cases is not None
    cases = counted(model, whole.cases)
    firsts = cases.bounds[:-1]
    codes = {name: cases.codes[model._position(name), firsts].astype(int) for name in model.groups}
    sizes = {name: len(model._states_of(name)) for name in model.groups}
    inside = [name for name in model.groups if one_for_each(codes[grouping], codes[name]) is not None]
    inner = max([grouping, *inside], key=sizes.__getitem__)
    nesting = np.zeros((sizes[inner], 1), int)
    nesting[codes[inner], 0] = codes[grouping]
    outwards = ones_matrix(nesting[:, 0], np.arange(sizes[inner]), (sizes[grouping], sizes[inner]))
    by_inner = ones_matrix(codes[inner], np.arange(len(firsts)), (sizes[inner], len(firsts)))
    by_inner = by_inner.multiply(cases.frequencies[firsts]).tocsr()
    runs = list(chunks(points.shape[1], 4 * len(cases) + len(points)))
    every = CaseLikelihoods(model, cases)
    total = np.hstack([outwards @ (by_inner @ every(points[:, run])) for run in runs])

    # Nodes that no gap links are integrated apart.
    pieces, units, _ = cut(model, cases, np.arange(len(firsts)))
    layout = model._layout
    is_free = np.append(whole.problem.prior.free, np.ones(len(layout.nodes), bool))
    part_of, part_of_piece = pieces.components(layout.row_of_cell, is_free) if len(pieces) else (units, units)
    part_of = part_of[layout.n_rows :]
    mean = whole.solution.mean_point
    for part in {part_of[node] for node, *_ in effect_blocks(model, inner, grouping)} - {-1}:
        nodes = np.flatnonzero(part_of == part)
        chosen = np.flatnonzero(part_of_piece == part)
        own, same = pieces.take(chosen).distinct()
        summing = by_inner @ ones_matrix(units[chosen], same, (len(firsts), len(own)))
        as_drawn = partial(_summed, summing, own.log_likelihoods)
        found = partial(_summed, outwards, _integrated(as_drawn, model, inner, nodes, mean))
        integrated = found if inner == grouping else _integrated(found, model, grouping, nodes, mean)
        for run in runs:
            report_progress("Leaving out groups", run[0], points.shape[1])
            total[:, run] += integrated(points[:, run]) - outwards @ as_drawn(points[:, run])
    return total


def _summed(matrix: Floats, likelihoods: Likelihoods, points: Floats) -> Floats:
    return matrix @ likelihoods(points)


def _integrated(
    likelihoods: Likelihoods, model: Model, grouping: str, nodes: Ints, mean: Floats
) -> Likelihoods:
    """With these nodes' effects for the grouping integrated out."""
    from scipy.linalg import block_diag

    blocks = [block for block in effect_blocks(model, grouping) if block.node in nodes]
    if not blocks:
        return likelihoods
    places = np.vstack([block.places for block in blocks]).T
    scales = np.concatenate([np.full(len(block.places), block.scale) for block in blocks])
    between = (np.kron(correlation(b.lines), np.eye(len(b.places) // b.lines)) for b in blocks)
    mixing = np.linalg.cholesky(block_diag(*between))
    unit = np.eye(len(scales))

    def at(points: Floats, effects: Floats) -> Floats:
        """`effects` is (groups, draws, effects of each)."""
        moved = points.copy()
        moved[places] = effects.mT
        return likelihoods(moved)

    start = mean[places][:, None]
    information = np.empty((len(places), 1, *unit.shape))
    for i, j in combinations_with_replacement(range(len(unit)), 2):
        corners = np.array([unit[i] + unit[j], unit[i] - unit[j], unit[j] - unit[i], -unit[i] - unit[j]])
        values = at(mean[:, None].repeat(4, axis=1), start + 10 * _STEP * corners)
        information[:, 0, i, j] = information[:, 0, j, i] = values @ [-1, 1, 1, -1] / (20 * _STEP) ** 2
    values, vectors = np.linalg.eigh(information)
    information = (vectors * values.clip(0)[..., None, :]) @ vectors.mT

    def integrated(points: Floats) -> Floats:
        root = np.exp(points[scales].T)[..., None] * mixing
        covariance = np.linalg.inv(unit + root.mT @ information @ root)
        effects = start.repeat(points.shape[1], axis=1)
        for _ in range(_NEWTON_STEPS):
            here = at(points, effects)
            slopes = np.stack([at(points, effects + _STEP * way) - here for way in unit], axis=-1) / _STEP
            centre = _times(covariance @ root.mT, slopes + _times(information, effects))
            effects = _times(root, centre)
        spread = np.linalg.cholesky(covariance)
        rule, log_weights = usual_rule(len(unit), _FINENESS)
        terms = [
            at(points, _times(root, z := centre + spread @ x)) + (x @ x - np.vecdot(z, z)) / 2 + log_weight
            for x, log_weight in zip(rule.T, log_weights, strict=True)
        ]
        return log_sum_exp(np.array(terms), axis=0) + np.log(np.linalg.diagonal(spread)).sum(axis=-1)

    return integrated


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
