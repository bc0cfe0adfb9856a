"""Rules for averaging over a standard normal: points (dimensions, n), and their log weights."""

import math
from functools import cache

import numpy as np

from dirinet.core.arrays import Floats, log_sum_exp

_POINTS = {1: 20, 2: 9, 3: 6}
_SCATTERED_POINTS = 256
_MOST_STEPS = 150


def n_points(dimensions: int) -> int:
    """Of the `usual_rule`."""
    return _POINTS[dimensions] ** dimensions if dimensions in _POINTS else _SCATTERED_POINTS


@cache
def usual_rule(dimensions: int, fineness: float = 1) -> tuple[Floats, Floats]:
    """Gauss and Hermite's in up to three dimensions, and Sobol's points in more."""
    if dimensions in _POINTS:
        points, weights = np.polynomial.hermite_e.hermegauss(math.ceil(fineness * _POINTS[dimensions]))
        index = np.indices((len(points),) * dimensions).reshape(dimensions, -1)
        return points[index], np.log(weights / weights.sum())[index].sum(axis=0)
    from scipy.stats import norm, qmc

    half = norm.ppf(qmc.Sobol(dimensions, rng=0).random(math.ceil(fineness) ** 3 * _SCATTERED_POINTS // 2)).T
    half = (
        np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half) if dimensions < 100 else half
    )
    return np.hstack([half, -half]), np.full(2 * half.shape[1], -math.log(2 * half.shape[1]))


def trapezoid_rule(sharpness: float) -> tuple[Floats, Floats]:
    """In one dimension, good to about 10⁻⁷ for a factor that is no narrower than 1 / `sharpness`."""
    steps = math.ceil(min(6 * math.hypot(1, sharpness), _MOST_STEPS))
    points = np.linspace(-6, 6, 2 * steps + 1)
    return points[None], -(points**2) / 2 - log_sum_exp(-(points**2) / 2)
