"""The default prior of a noisy-OR's strengths, under which a cause may well do next to nothing.

Each cause's row over the grades is Dirichlet(B, 1, …, 1), for one of the `ABSENT_EXPONENTS` B: uniform, or
with a strength of about a tenth, a hundredth or a thousandth. The chance of the j-th is in proportion to
exp(tilt · j). All the causes share the tilt, which is normal, so the data says how common weak causes are.
"""

import math

import numpy as np

from dirinet.core.arrays import Bools, Floats, log_sum_exp
from dirinet.core.nodes.regression_prior import RegressionPrior, log_shares

ABSENT_EXPONENTS = np.array([1.0, 10.0, 100.0, 1000.0])
TILT_SD = 2.0


class SparsePrior(RegressionPrior):
    """The rows that are `sparse` have exponents of 1 in `alpha`, and the others keep theirs."""

    def __init__(self, alpha: Floats, sparse: Bools, exponents: Floats = ABSENT_EXPONENTS) -> None:
        super().__init__(alpha=alpha)
        self.sparse = sparse
        self.exponents = exponents
        self.plain = RegressionPrior(alpha=alpha)
        self._tilts = tilts = TILT_SD * np.linspace(-5, 5, 31 + 10 * math.ceil(math.sqrt(sparse.sum())))
        self._log_weights = -((tilts / TILT_SD) ** 2) / 2
        self._log_weights -= log_sum_exp(self._log_weights)
        self._chances = _chances(tilts)
        # Dirichlet(B, 1, …, 1) over the uniform is this constant times P(absent)^(B − 1).
        grades = alpha.shape[1]
        self._log_constants = np.array(
            [math.lgamma(b + grades - 1) - math.lgamma(b) - math.lgamma(grades) for b in exponents]
        )

    def with_strength(self, factor: float) -> "SparsePrior":
        alpha = np.where(self.sparse[:, None], 1, factor * self.alpha)
        return SparsePrior(alpha, self.sparse, 1 + factor * (self.exponents - 1))

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        below = _chances(rng.normal(0, TILT_SD, n)).cumsum(axis=1)[:, :-1]
        absent = self.exponents[(rng.random((self.sparse.sum(), n, 1)) > below).sum(axis=2)]
        others = rng.standard_exponential((len(absent), self.alpha.shape[1] - 1, n))
        log_odds = self.plain.draws(rng, n).reshape(len(self.alpha), -1, n)
        log_odds[self.sparse] = np.log(others / rng.standard_gamma(absent)[:, None])
        return log_odds.reshape(-1, n)

    def log_densities(self, points: Floats) -> tuple[Floats, Floats]:
        """With the tilt integrated out."""
        values, gradients = super().log_densities(points)
        logs = self._log_shares(points)
        ratios, by_tilt, heights = self._by_tilt(logs[..., :1])
        totals = log_sum_exp(heights, axis=1)
        shares = np.exp(heights - totals[:, None])[..., None]
        pulls = ((ratios * (self.exponents - 1)) @ self._chances.T / by_tilt) @ shares
        gradients.reshape(len(points), len(self.alpha), -1)[:, self.sparse] -= pulls * np.exp(logs[..., 1:])
        return values + totals, gradients

    def drawn_tilt(self, parameters: Floats, rng: np.random.Generator) -> float:
        """Given the strengths."""
        heights = self._by_tilt(self._log_shares(parameters[None])[..., :1])[2][0]
        return self._tilts[np.argmax(heights + rng.gumbel(size=len(heights)))]

    def _log_shares(self, points: Floats) -> Floats:
        """(points, sparse rows, grades)"""
        return log_shares(points.reshape(len(points), len(self.alpha), -1)[:, self.sparse].T).T

    def _by_tilt(self, log_absent: Floats) -> tuple[Floats, Floats, Floats]:
        """Over the uniform density: each cause's at each exponent, at each tilt, and the log of them all."""
        ratios = np.exp(self._log_constants + log_absent * (self.exponents - 1))
        by_tilt = ratios @ self._chances.T + 1e-300
        return ratios, by_tilt, np.log(by_tilt).sum(axis=1) + self._log_weights


def _chances(tilts: Floats) -> Floats:
    """(tilts, exponents)"""
    weights = np.exp(np.outer(tilts, np.arange(len(ABSENT_EXPONENTS))))
    return weights / weights.sum(axis=1, keepdims=True)
