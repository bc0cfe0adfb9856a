"""A move for a node that has no closed form, given completed cases: Hamiltonian Monte Carlo.

It works in the coordinates z of `Laplace`, in which the posterior is nearly a standard normal. That normal's
motion is a rotation, which is exact, so only what is *left over* of the log density needs steps (Shahbaba,
Lan, Johnson and Neal, *Split Hamiltonian Monte Carlo*, 2014). A quarter turn makes a draw independent of the
last, and often takes one step. A poor approximation makes the move slow, but never wrong.

Chains are the first axis of every array, and go in step.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, Statistics
from dirinet.core.nodes.newton import laplace
from dirinet.core.nodes.sparse_prior import SparsePrior

_ACCEPTANCE = 0.8
_MOST_STEPS = 64
_STRIDE = 4.0
"""In log odds: about half the range of the sparse prior."""


class Position(NamedTuple):
    z: Floats
    parameters: Floats
    left_over: Floats
    pull: Floats
    """The gradient of that."""


class Hamiltonian:
    def __init__(
        self, node: Distribution, statistics: Statistics, start: Floats, acceptance: float | None = None
    ) -> None:
        self.node = node
        self.fit = laplace(node, statistics, start)
        self.acceptance = acceptance or _ACCEPTANCE
        self.step = 0.8

    def at(self, z: Floats, statistics: Statistics) -> Position:
        parameters, log_jacobians, found = self.fit.parameters(z)
        values, gradients = self.node.log_heights(parameters, statistics)
        left_over = values + log_jacobians + np.vecdot(z, z) / 2
        return Position(z, parameters, left_over, self.fit.pulled_back(gradients, found) + z)

    def position(self, parameters: Floats, statistics: Statistics) -> Position:
        return self.at(np.array([self.fit.coordinates(own) for own in parameters]), statistics)

    def retune(self, draws: Floats, statistics: Statistics) -> None:
        """Move the approximation to some `draws` (n, size), where its own formulas are rough: in the scales
        of blocks, and under the sparse prior."""
        fit = self.fit
        if len(fit.sds):
            fit = laplace(self.node, statistics, draws.mean(axis=0), moves_scales=False)
            self.fit = fit._replace(sds=np.maximum(fit.sds, draws[:, fit.scales].std(axis=0)))
        elif isinstance(self.node.prior, SparsePrior):
            covariance = np.cov(draws.T) + fit.root.of_head.T @ fit.root.of_head / 10
            root = fit.root._replace(of_head=np.linalg.cholesky(covariance).T)
            self.fit = fit._replace(centre=draws.mean(axis=0), root=root)

    def moved(
        self, start: Position, statistics: Statistics, rng: np.random.Generator, *, tunes: bool
    ) -> Position:
        turn, chance = rng.random(2).tolist()
        angle = math.pi / 2 * (0.75 + 0.5 * turn)
        step = self.step * (0.3 if chance < 0.05 else 1)  # small ones leave a narrow place
        n_steps = min(math.ceil(angle / step), _MOST_STEPS)
        step = min(angle / n_steps, step)
        cos = math.cos(step)
        sin = math.sin(step)
        momentum = rng.standard_normal(start.z.shape)
        energy = (np.vecdot(start.z, start.z) + np.vecdot(momentum, momentum)) / 2 - start.left_over
        end = start
        with np.errstate(all="ignore"):  # a step too far is refused
            for i in range(n_steps):
                momentum += (step if i else step / 2) * end.pull
                z = cos * end.z + sin * momentum
                momentum = cos * momentum - sin * end.z
                end = self.at(z, statistics)
            momentum += step / 2 * end.pull
            energy -= (np.vecdot(end.z, end.z) + np.vecdot(momentum, momentum)) / 2 - end.left_over
            chances = np.exp(np.minimum(energy, 0))
        if tunes:
            missed = np.nan_to_num(chances).mean() - self.acceptance
            self.step = min(self.step * math.exp(0.15 * math.sqrt(len(chances)) * missed), 2.1)
        end = _either(rng.random(len(chances)) < chances, end, start)
        if isinstance(prior := self.node.prior, SparsePrior):
            return self._one_cause(prior, end, statistics, rng)
        return end

    def _one_cause(
        self, prior: SparsePrior, start: Position, statistics: Statistics, rng: np.random.Generator
    ) -> Position:
        """A Metropolis step in one strength's order of magnitude, whose long tail a quarter turn misses."""
        proposal = start.parameters.copy()
        by_row = proposal.reshape(len(proposal), len(prior.sparse), -1)
        by_row[:, rng.choice(np.flatnonzero(prior.sparse))] += rng.normal(0, _STRIDE, (len(proposal), 1))
        end = self.position(proposal, statistics)
        gains = end.left_over - start.left_over + (np.vecdot(start.z, start.z) - np.vecdot(end.z, end.z)) / 2
        return _either(gains > -rng.standard_exponential(len(gains)), end, start)


def _either(is_accepted: np.ndarray, end: Position, start: Position) -> Position:
    if len(refused := np.flatnonzero(~is_accepted)):
        for new, old in zip(end, start, strict=True):
            new[refused] = old[refused]
    return end
