"""Gibbs's step for the Gaussian nodes, given completed cases. The notation is that of `GaussianPrior`."""

# ruff: noqa: NPY002

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.kernels import kernel
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.base import Statistics
from dirinet.engine.data.linear_gaussians import complete_square, place_normal
from dirinet.engine.multinomial import seed_kernels


class GaussianSteps:
    """The priors of some `nodes`, end to end, since a call from Python costs more than a node's step."""

    def __init__(self, layout: Layout, nodes: list[int]) -> None:
        self.nodes = nodes
        places = []
        parts = []
        for at in nodes:
            prior: Any = layout.nodes[at].prior
            places.append((layout.parameters(at).start, *prior.mean.shape, prior.is_shared))
            parts += [
                [prior.mean, prior.is_free, prior.precisions],
                [prior.basis, prior.to_apart],
                prior.shift,
                np.broadcast_arrays(prior.a, prior.b, prior.c, prior.powers),
                [*prior.grid, np.log(prior.grid.points)],
            ]
        self._places = np.array(places)
        self._priors = np.concatenate([[], *parts], axis=None)
        self._starts = starts_of(list(map(np.size, parts)))

    def __call__(self, point: Floats, before: Floats, statistics: Sequence[Statistics], seed: int) -> None:
        """Draw t given δ and σ, then δ given σ and t, and then σ given δ and t, into `point`. With a negative
        seed each takes its centre, which is a step of EM."""
        sums = np.concatenate([statistics[at] for at in self.nodes], axis=None)
        _steps(point, before, sums, self._places, self._priors, self._starts, seed)


@kernel()
def _steps(
    point: Floats, before: Floats, sums: Floats, places: Ints, priors: Floats, starts: Ints, seed: int
) -> None:
    seed_kernels(abs(seed))
    for node in range(len(places)):
        first, n_settings, size, is_shared = places[node]
        end = first + n_settings * (size + 1)
        for at in range(first, end):
            point[at] = before[at]
        own = point[first:end].reshape(n_settings, -1)
        _step(own, sums, priors, starts[5 * node :], is_shared, seed >= 0)
        sums = sums[own.size * (size + 1) :]


@kernel(error_model="numpy")
def _step(point: Floats, sums: Floats, priors: Floats, starts: Ints, is_shared: int, draws: bool) -> None:
    n_settings = len(point)
    size = point.shape[1] - 1
    mean, is_free, precisions = priors[starts[0] : starts[1]].reshape(3, n_settings, size)
    matrices = priors[starts[1] : starts[2]].reshape(2, n_settings, size, size)
    basis, to_apart = matrices[0], matrices[1]  # unpacking would hide from numba that they are contiguous
    shift = priors[starts[2] : starts[3]].reshape(n_settings, size + 1, size + 1)
    a, b, c, powers = priors[starts[3] : starts[4]].reshape(4, n_settings)
    grid = priors[starts[4] : starts[5]].reshape(3, -1)
    statistics = sums[: shift.size].reshape(shift.shape)
    rates = np.empty(n_settings)
    for s in range(n_settings):
        apart = to_apart[s] @ (point[s][:size] - mean[s])
        rates[s] = ((is_free[s] * apart) @ apart / 2 + c[s]) * math.exp(-2 * point[s, size])

    t = _drawn_t(grid, powers.sum(), rates.sum(), draws) if is_shared else 0.0
    line = np.full(size + 1, -1.0)
    delta = line[:size]
    for s in range(n_settings):
        t = t if is_shared else _drawn_t(grid, powers[s], rates[s], draws)
        products = shift[s] @ statistics[s] @ shift[s].T
        form = products.copy()
        sd = math.exp(point[s, size])
        for i in range(size):
            form[i, i] = form[i, i] * (1 + 1e-14) + is_free[s, i] * t + precisions[s, i] * sd**2
            delta[i] = sd * np.random.standard_normal() * draws
        complete_square(form, size)
        place_normal(form, size, delta)
        for i in range(size):
            point[s, i] = mean[s, i] + basis[s, i] @ delta

        squares = max(line @ products @ line, 0.0) + t * (is_free[s] * delta) @ delta
        shape = a[s] + (statistics[s, 0, 0] + is_free[s].sum()) / 2
        scale = b[s] + c[s] * t + squares / 2
        point[s, size] = math.log(scale / (np.random.standard_gamma(shape) if draws else shape)) / 2


@kernel(error_model="numpy")
def _drawn_t(grid: Floats, power: float, rate: float, draws: bool) -> float:
    """One of the points, with a chance in proportion to its weight times t^power · exp(−rate · t)."""
    points, log_weights, logs = grid
    below = log_weights + power * logs - rate * points
    top = below.max()
    total = moment = 0.0
    for at in range(len(points)):
        chance = math.exp(below[at] - top) if below[at] > top - 40 else 0.0
        moment += chance * points[at]
        below[at] = total = total + chance
    return points[(below[:-1] <= total * np.random.random()).sum()] if draws else moment / total
