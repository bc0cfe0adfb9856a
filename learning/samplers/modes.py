"""Telling the posterior's modes apart, and whether draws have missed one.

Climbs also end at different places on one ridge, or on the slopes of one mode. So two peaks count as distinct
only if a short Gibbs walk from each stays nearer to it than to the other. Labels are ignored throughout:
alignment and `relabelling` see to those.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log_sum_exp
from dirinet.learning.samplers.chains import side_by_side
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.gibbs import gibbs_teams
from dirinet.learning.samplers.starts import SAME_PLACE, Peak
from dirinet.posterior.alignment import distances

_WALK = 100
_THIN = 4
_DRAWS_LOOKED_AT = 400
_MOST_WALKS = 4


def nearest(conditionals: Conditionals, modes: Sequence[Floats], points: Floats) -> Ints:
    """For each of the whole `points` (size, n), the number of its mode."""
    return np.argmin([_distances(conditionals, points, mode) for mode in modes], axis=0)


def distinct_modes(
    conditionals: Conditionals, peaks: Sequence[Peak], most: int, rng: np.random.Generator
) -> tuple[list[Peak], float]:
    """Up to `most` of the peaks, one for each mode; and what the others might add to their log mass."""
    modes = list[Peak]()
    left = _apart(conditionals, peaks)
    while left and len(modes) < most:
        peak, *left = left
        if modes or left:
            reached = _reached(conditionals, _walk(conditionals, peak, rng), peak, [*modes, *left])
            left = [other for other, near in zip(left, reached[len(modes) :], strict=True) if not near]
            if reached[: len(modes)].any():
                continue
        modes.append(peak)
    masses = np.array([peak.log_mass for peak in (*modes, *left)])
    return modes, float(log_sum_exp(masses) - log_sum_exp(masses[: len(modes)])) if left else 0.0


def missed_mode(
    conditionals: Conditionals, peaks: Sequence[Peak], log_theta: Floats, rng: np.random.Generator
) -> str:
    """A warning, if the draws (unknowns, ...) stay away from a peak at which a chain would stay."""
    if len(peaks := _apart(conditionals, peaks)) < 2:
        return ""
    problem = conditionals.problem
    flat = log_theta.reshape(len(log_theta), -1)
    draws = problem.points(problem.unknowns, flat[:, :: math.ceil(flat.shape[1] / _DRAWS_LOOKED_AT)])
    home = peaks[np.bincount(nearest(conditionals, [p.state.log_theta for p in peaks], draws)).argmax()]
    others = [peak for peak in peaks if peak is not home]
    missed = [
        peak
        for peak, near in zip(others, _reached(conditionals, draws, home, others), strict=True)
        if not near
    ]
    for peak in missed[:_MOST_WALKS]:
        if not _reached(conditionals, _walk(conditionals, peak, rng), peak, [home])[0]:
            return (
                "The chains have not converged: the posterior has different modes, and they never visit one "
                f"that has roughly {math.exp(peak.log_mass - home.log_mass):.1g} times the mass of theirs. "
                "Use more chains to see it, or a prior that tells the modes apart."
            )
    return ""


def rounded(weights: Floats) -> Floats:
    """Whole weights with nearly the same running total."""
    return np.floor(weights) + np.diff(np.round(np.cumsum(weights % 1)), prepend=0)


def _apart(conditionals: Conditionals, peaks: Sequence[Peak]) -> list[Peak]:
    """Those that are not in the same place as an earlier one."""
    kept = []
    left = list(peaks)
    while left:
        kept.append(left[0])
        points = np.column_stack([peak.state.log_theta for peak in left])
        far = _distances(conditionals, points, points[:, 0])[1:] > SAME_PLACE
        left = [peak for peak, is_far in zip(left[1:], far, strict=True) if is_far]
    return kept


def _reached(conditionals: Conditionals, points: Floats, home: Peak, others: Sequence[Peak]) -> Bools:
    """By other peak, whether some of the points are nearer to it than to `home`."""
    own = _distances(conditionals, points, home.state.log_theta)
    return np.array(
        [(_distances(conditionals, points, p.state.log_theta) <= own).any() for p in others], bool
    )


def _walk(conditionals: Conditionals, peak: Peak, rng: np.random.Generator) -> Floats:
    """(size, n) whole points."""
    problem = conditionals.problem
    pieces = conditionals.pieces
    if not pieces.has_whole_weights:
        data = replace(problem.data, pieces=replace(pieces, weights=rounded(pieces.weights)))
        conditionals = Conditionals(replace(problem, data=data))
    job = partial(gibbs_teams(conditionals, [peak.state], [rng], 1)[0].advance, 0, _WALK, _THIN)
    (trace,) = side_by_side([job], 1, "Exploring a mode", _WALK * _THIN)
    return problem.points(problem.unknowns, trace.log_theta)


def _distances(conditionals: Conditionals, points: Floats, reference: Floats) -> Floats:
    return distances(conditionals.problem, conditionals.doubtful_labels, points, reference)
