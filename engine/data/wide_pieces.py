"""Pieces with so many categorical gaps around a node that their settings are sampled, and not listed.

The gaps are drawn from parents to children at fixed quasi-random points, and weighed by what is observed.
That is approximate, like the quadrature over numbers. Gibbs sampling does not rely on it.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, counting, log_sum_exp, starts_of
from dirinet.core.progress import checkpoint
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import Rule
from dirinet.engine.data.fillings import Filling
from dirinet.engine.data.piece_plan import Completed, PiecePlan
from dirinet.engine.sweep import EXPECTED

BYTES_A_WIDE_TOKEN = 20_000
_WORK_A_TOKEN = 5_000


class WidePlan(PiecePlan):
    nodes = None

    def bytes_kept(self) -> int:
        return BYTES_A_WIDE_TOKEN * len(self._tokens)

    @cached_property
    def work(self) -> float:
        return _WORK_A_TOKEN * len(self._tokens)

    @cached_property
    def _usual(self) -> tuple[Filling, Floats, Ints]:
        return self._copies(usual_rule)

    def _copies(self, rule: Rule) -> tuple[Filling, Floats, Ints]:
        """A copy of each piece for each point; their noise; and where (gaps, points) lie among their gaps."""
        from scipy.special import ndtr

        starts = self.gaps[0]
        lengths = np.diff(starts)
        normal = rule(max(int(lengths.max()), 4))[0][counting(lengths)]
        n = normal.shape[1]
        firsts = np.repeat(n * starts[:-1], lengths) + counting(lengths)
        places = firsts[:, None] + np.repeat(lengths, lengths)[:, None] * np.arange(n)
        noise = np.empty((2, normal.size))
        noise[:, places] = ndtr(normal), normal
        return Filling(self.model, self._starts, self._tokens, np.full(self.n_pieces, n)), noise, places

    def log_values(self, points: Floats, rule: Rule) -> Floats:
        filling, noise, _ = self._usual if rule is usual_rule else self._copies(rule)
        filling = filling.copy()
        values = np.empty((self.n_pieces, points.shape[1]))
        for draw, point in enumerate(points.T):
            checkpoint()
            logs = filling.draw(point, noise, 0).reshape(self.n_pieces, -1)
            values[:, draw] = log_sum_exp(logs, axis=1) - math.log(logs.shape[1])
        return values

    def _weighed(self, point: Floats, seed: int, weights: Any) -> tuple[Filling, Floats, Floats]:
        """The copies; each piece's log value; and (pieces, points) its weight, shared or drawn among them."""
        filling, noise, _ = self._usual
        filling = filling.copy()
        rng = np.random.default_rng(max(seed, 0))
        logs = filling.draw(point, noise if seed == EXPECTED else filling.noise(rng), max(seed, 0))
        logs = logs.reshape(self.n_pieces, -1).clip(-1e300)
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        values = logs.max(axis=1) + np.log(shares.mean(axis=1))
        shares /= shares.sum(axis=1, keepdims=True)
        mass = weights[:, None] * shares if seed == EXPECTED else rng.multinomial(weights.astype(int), shares)
        return filling, np.where(values > -1e299, values, -np.inf), mass.astype(float)

    def completed(self, point: Floats, seed: int, weights: Floats, counts_only: bool) -> Completed:
        filling, values, mass = self._weighed(point, seed, weights)
        return Completed(float(weights[weights > 0] @ values[weights > 0]), *filling.cases(mass.ravel()))

    def _by_gap(self, point: Floats, seed: int) -> tuple[Floats, Floats]:
        """(gaps, points) values and their probabilities."""
        filling, _, mass = self._weighed(point, seed, np.ones(self.n_pieces))
        return filling.values[self._usual[2]], mass.repeat(np.diff(self.gaps[0]), axis=0)

    def marginals(self, point: Floats, seed: int = EXPECTED) -> Floats:
        sizes = self.gaps[1]
        values, shares = (own[sizes > 0] for own in self._by_gap(point, seed))
        places = starts_of(sizes)[:-1][sizes > 0, None] + values.astype(int)
        return np.bincount(places.ravel(), shares.ravel(), sizes.sum())

    def drawn(self, point: Floats, rng: np.random.Generator) -> Floats:
        return np.vecdot(*self._by_gap(point, int(rng.integers(2**32))))
