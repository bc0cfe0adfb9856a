"""Gibbs's step for a Gaussian node, given completed cases. The notation is that of `GaussianPrior`."""

# ruff: noqa: NPY002

import math

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.kernels import kernel
from dirinet.core.nodes.gaussian_prior import GaussianPrior
from dirinet.engine.data.linear_gaussians import complete_square, place_normal
from dirinet.engine.multinomial import seed_kernels


def gaussian_step(prior: GaussianPrior, statistics: Floats, before: Floats, seed: int) -> Floats:
    """The parameters after drawing t given δ and σ, then δ given σ and t, and then σ given δ and t."""
    point = before.reshape(len(prior.mean), -1).copy()
    _step(
        point,
        prior.shift @ statistics @ prior.shift.mT,
        prior.a + statistics[:, 0, 0] / 2,
        (prior.mean, prior.basis, prior.to_apart, prior.is_free, prior.precisions),
        (prior.b, prior.c, prior.powers, prior.is_shared),
        prior.grid.points,
        prior.grid.log_weights,
        seed,
    )
    return point.ravel()


@kernel(error_model="numpy")
def _step(
    point: Floats,
    products: Floats,
    shapes: Floats,
    of_coefficients: tuple[Floats, Floats, Floats, Floats, Floats],
    of_variance: tuple[Floats, float, Floats, bool],
    points: Floats,
    log_weights: Floats,
    seed: int,
) -> None:
    seed_kernels(seed)
    mean, basis, to_apart, is_free, precisions = of_coefficients
    b, c, powers, is_shared = of_variance
    n_settings, size = mean.shape
    rates = np.empty(n_settings)
    for s in range(n_settings):
        squares = 0.0
        for i in range(size):
            apart = 0.0
            for j in range(size):
                apart += to_apart[s, i, j] * (point[s, j] - mean[s, j])
            squares += is_free[s, i] * apart**2
        rates[s] = (squares / 2 + c) * math.exp(-2 * point[s, size])

    t = _drawn_t(points, log_weights, powers.sum(), rates.sum()) if is_shared else 0.0
    form = np.empty((size + 1, size + 1))
    delta = np.empty(size)
    for s in range(n_settings):
        t = t if is_shared else _drawn_t(points, log_weights, powers[s], rates[s])
        sd = math.exp(point[s, size])
        for i in range(size + 1):
            for j in range(i + 1):
                form[i, j] = products[s, i, j]
        for i in range(size):
            form[i, i] = form[i, i] * (1 + 1e-14) + is_free[s, i] * t + precisions[s, i] * sd**2
            delta[i] = sd * np.random.standard_normal()
        complete_square(form, size)
        place_normal(form, size, delta)

        residuals = products[s, size, size]
        of_prior = 0.0
        shape = shapes[s]
        for i in range(size):
            point[s, i] = mean[s, i]
            residuals -= 2 * delta[i] * products[s, size, i]
            of_prior += is_free[s, i] * t * delta[i] ** 2
            shape += is_free[s, i] / 2
            for j in range(size):
                point[s, i] += basis[s, i, j] * delta[j]
                residuals += delta[i] * products[s, i, j] * delta[j]
        scale = b[s] + c * t + (max(residuals, 0.0) + of_prior) / 2
        point[s, size] = math.log(scale / np.random.standard_gamma(shape)) / 2


@kernel()
def _drawn_t(points: Floats, log_weights: Floats, power: float, rate: float) -> float:
    """One of the points, with a chance in proportion to its weight times t^power · exp(−rate · t)."""
    best = -math.inf
    chosen = 0
    for at in range(len(points) - 1, -1, -1):
        height = log_weights[at] + power * math.log(points[at]) - rate * points[at]
        if height > best - 40 and (height := height + np.random.gumbel(0.0, 1.0)) > best:
            best = height
            chosen = at
    return points[chosen]
