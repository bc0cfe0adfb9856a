"""Chains for one regression on complete cases. Each `advance` gives (size, chains, n) more steps.

On small data the time goes to Python and not to arithmetic, so both kinds work on many points at once.
"""

import math
from typing import Self

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.newton import has_blocks
from dirinet.core.nodes.sparse_prior import SparsePrior
from dirinet.core.progress import report_progress
from dirinet.learning.samplers.hamiltonian import Hamiltonian

_VALUES_AT_ONCE = 30_000
"""Cases × points. More would leave the cache."""
_MOST_LANES = 8
_TRIAL = 200
_GOOD_SHARE = 0.45
"""Of a trial's proposals that are effective as importance draws."""
_FREEDOM = 40
_FAR = 3.5
_MOST_EXCESS = 2.5
"""At `_FAR` sd. A log odds that rests on five events has about this much."""


class Independent:
    """Metropolis steps whose proposals do not depend on the chain, and so can all be weighed beforehand.

    They are Student's t in Laplace's coordinates, about the point to which the mean gradient leads.
    """

    def __init__(self, move: Hamiltonian, statistics: Statistics, n_values: int) -> None:
        self.move = move
        self.statistics = statistics
        self.at_once = max(_VALUES_AT_ONCE // n_values, 4)
        self.shift = np.zeros(move.node.size)
        self.freedom = _FREEDOM + 2 * move.node.size
        self.last: list[tuple[Floats, float]] = []

    @classmethod
    def if_good(
        cls, move: Hamiltonian, statistics: Statistics, n_values: int, rng: np.random.Generator
    ) -> Self | None:
        if has_blocks(move.node):
            return None
        proposals = cls(move, statistics, n_values)
        if proposals._excess_in_tails() > _MOST_EXCESS:
            return None
        proposals.shift = proposals._drawn(_TRIAL // 4, rng)[2].mean(axis=0)
        log_weights = proposals._drawn(_TRIAL, rng)[1]
        weights = np.exp(log_weights - log_weights.max())
        least = max(_GOOD_SHARE, 0.98**move.node.size)  # a loss in few directions is a tail that is missed
        return proposals if weights.sum() ** 2 > least * _TRIAL * weights @ weights else None

    def _excess_in_tails(self) -> float:
        """The highest log weight far out along one parameter, against the mode's. Random proposals would
        seldom go there, so the chains could agree and still miss a long tail."""
        ways = self.move.fit.root.of_head.T
        ways = _FAR * ways / np.linalg.norm(ways, axis=1, keepdims=True)
        log_weights = self._weighed(np.vstack([0 * self.shift, ways, -ways]))[1]
        return log_weights.max() - log_weights[0]

    def advance(self, chains: int, rng: np.random.Generator, n: int) -> Floats:
        points, log_weights, _ = self._drawn(chains * (n + 1), rng)
        points = points.reshape(chains, n + 1, -1)
        log_weights = log_weights.reshape(chains, n + 1)
        for chain, (point, log_weight) in enumerate(self.last):
            points[chain, 0] = point
            log_weights[chain, 0] = log_weight
        kept = np.empty((chains, n), int)
        for chain, (own, bars) in enumerate(
            zip(log_weights.tolist(), rng.standard_exponential((chains, n + 1)).tolist(), strict=True)
        ):
            here = 0
            for step in range(1, n + 1):
                here = kept[chain, step - 1] = step if own[step] + bars[step] > own[here] else here
        self.last = [(points[chain, at], log_weights[chain, at]) for chain, at in enumerate(kept[:, -1])]
        return points[np.arange(chains)[:, None], kept].transpose(2, 0, 1)

    def _drawn(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        normal = rng.standard_normal((n, len(self.shift)))
        return self._weighed(normal * np.sqrt(self.freedom / rng.chisquare(self.freedom, (n, 1))))

    def _weighed(self, apart: Floats) -> tuple[Floats, Floats, Floats]:
        """Proposals, the logs of their importance weights, and what is left over of their gradients."""
        n, size = apart.shape
        freedom = self.freedom
        z = apart + self.shift
        task = f"Sampling {self.move.node.name}"
        parts = []
        for first in range(0, n, self.at_once):
            report_progress(task, first, n)
            with np.errstate(all="ignore"):  # a proposal too far out gets no weight
                parts.append(self.move.at(z[first : first + self.at_once], self.statistics))
        report_progress(task, n, n)
        _, points, left_over, pull = map(np.concatenate, zip(*parts, strict=True))
        log_proposal = -(freedom + size) / 2 * np.log1p(np.vecdot(apart, apart) / freedom)
        return points, np.nan_to_num(left_over - np.vecdot(z, z) / 2 - log_proposal, nan=-np.inf), pull


class Chains:
    """Hamiltonian Monte Carlo. After tuning, a chain goes on from several of its own recent states at once,
    and those runs are laid end to end."""

    def __init__(
        self, move: Hamiltonian, statistics: Statistics, n_values: int, chains: int, rng: np.random.Generator
    ) -> None:
        self.move = move
        self.statistics = statistics
        self.rng = rng
        self.n_chains = chains
        self.lanes = int(np.clip(_VALUES_AT_ONCE // (chains * n_values), 1, _MOST_LANES))
        self.position = move.at(rng.standard_normal((chains, move.node.size)), statistics)

    def tune(self, n: int) -> None:
        move = self.move
        for _ in range(
            2 if n > 20 and (has_blocks(move.node) or isinstance(move.node.prior, SparsePrior)) else 0
        ):
            move.retune(np.concatenate(self._steps(n, tunes=True)[n // 4 :]), self.statistics)
            self.position = move.position(self.position.parameters, self.statistics)
        if n:
            recent = self._steps(n, tunes=True)[n - 1 - np.arange(self.lanes) * n // (self.lanes + 1)]
            self.position = move.position(np.concatenate(recent.swapaxes(0, 1)), self.statistics)

    def advance(self, n: int) -> Floats:
        found = self._steps(math.ceil(n * self.n_chains / len(self.position.z)), tunes=False).T
        return found.reshape(len(found), self.n_chains, -1)[..., :n]

    def _steps(self, n: int, *, tunes: bool) -> Floats:
        """(n, runs, size)"""
        task = f"Sampling {self.move.node.name}"
        found = np.empty((n, *self.position.z.shape))
        for step in range(n):
            if not step % 16:
                report_progress(task, step, n)
            self.position = self.move.moved(self.position, self.statistics, self.rng, tunes=tunes)
            found[step] = self.position.parameters
        report_progress(task, n, n)
        return found
