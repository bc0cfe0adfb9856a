"""A move for a node that has no closed form, given completed cases: elliptical slice sampling.

The conditional posterior is written as a Student's t times what is left over. The t comes from one Newton
step from a reference point, which is fixed once tuning ends. Any t keeps the posterior, and the closer it is,
the nearer the draws come to independent (Nishihara, Murray and Adams, *Parallel MCMC with generalized
elliptical slice sampling*, 2014).
"""

import math

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, Statistics
from dirinet.core.nodes.regression import climbed, information, log_height
from dirinet.core.nodes.sparse_prior import SparsePrior

_FREEDOM = 30
_STRIDE = 4.0
"""In log odds: about half the range of the sparse prior."""


class EllipticalSlice:
    def __init__(self, node: Distribution, statistics: Statistics, start: Floats) -> None:
        self.node = node
        self.reference = climbed(node, statistics, start, use_prior=True)
        self.root = inverse_root(information(node, self.reference, statistics, use_prior=True))

    def step(self, parameters: Floats, statistics: Statistics, rng: np.random.Generator) -> Floats:
        parameters = self._around_an_ellipse(parameters, statistics, rng)
        if isinstance(prior := self.node.prior, SparsePrior):
            parameters = self._cause_by_cause(prior, parameters, statistics, rng)
        return parameters

    def _cause_by_cause(
        self, prior: SparsePrior, parameters: Floats, statistics: Statistics, rng: np.random.Generator
    ) -> Floats:
        """Metropolis steps in each strength's order of magnitude, whose long tail no ellipse reaches."""
        height = log_height(self.node, parameters, statistics, True)[0]
        for row in np.flatnonzero(prior.sparse):
            proposal = parameters.copy()
            proposal.reshape(len(prior.sparse), -1)[row] += rng.normal(0, _STRIDE)
            proposed = log_height(self.node, proposal, statistics, True)[0]
            if proposed > height - rng.standard_exponential():
                parameters = proposal
                height = proposed
        return parameters

    def _around_an_ellipse(
        self, parameters: Floats, statistics: Statistics, rng: np.random.Generator
    ) -> Floats:
        node = self.node
        root = self.root
        centre = self.reference + root @ (root.T @ log_height(node, self.reference, statistics, True)[1])

        def left_over(z: Floats) -> float:
            return log_height(node, centre + root @ z, statistics, True)[0] + (
                _FREEDOM + len(z)
            ) / 2 * math.log1p(z @ z / _FREEDOM)

        here = np.linalg.solve(root, parameters - centre)
        other = rng.standard_normal(len(here)) * math.sqrt(
            (_FREEDOM + here @ here) / rng.chisquare(_FREEDOM + len(here))
        )
        level = left_over(here) - rng.standard_exponential()
        angle = rng.uniform(0, 2 * math.pi)
        low = angle - 2 * math.pi
        high = angle
        while high - low > 1e-12:
            if left_over(z := here * math.cos(angle) + other * math.sin(angle)) > level:
                return centre + root @ z
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
        return parameters


def inverse_root(information: Floats) -> Floats:
    """R with R Rᵀ = information⁻¹."""
    values, vectors = np.linalg.eigh(information)
    return vectors / np.sqrt(values)
