"""A positive number whose log mean is the predictor, and which is gamma with a learned shape k.

With r = log y − η, its log density is peak(k) + k (1 + r − exp r) − log y. Its `Design` holds log y.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.nodes.base import Axis, FamilyValues
from dirinet.core.nodes.gaussian_prior import LOG_ROOT_TWO_PI
from dirinet.core.nodes.log_mean import LogMean, LogMeanDistribution
from dirinet.core.nodes.normal import LARGEST_LOG
from dirinet.core.nodes.regression import Design, WeightedCases

STIRLING_SHAPE = 1e3
"""From here Stirling's series is more accurate than a difference of large logarithms."""
_CORRECTIONS = 4
_FARTHEST_SCORE = 8.0


class Gamma(LogMean):
    """A positive number, such as a cost or a waiting time, whose log mean adds up the parents' effects.

    A shape of 1 makes it exponential. Its options are those of `NegativeBinomial`.
    """

    tag = "gamma"
    statement = "dirinet.models.gamma"
    meaning = "The terms add up to the log of the mean. Its variance is mean² / shape."
    values_needed = "a number above 0"

    def allows(self, numbers: Floats) -> Bools:
        return np.isfinite(numbers) & (numbers > 0)

    def bind(self, name: str, axes: Sequence[Axis]) -> "GammaDistribution":
        return GammaDistribution(self, name, axes, ["shape"])


class GammaDistribution(LogMeanDistribution):
    def design(self, values: FamilyValues) -> Design:
        return Design(self.columns(values), self.child.logs(values[-1]))

    def log_density(self, parameters: Floats, design: Design) -> Floats:
        shape = self._size(parameters)

        def of_eta(eta: Floats) -> Floats:
            apart = design.child - eta[0]
            return shape * (apart - np.expm1(apart.clip(None, LARGEST_LOG)))

        averaged = self.averaged(of_eta, parameters, design.columns, self._information(shape, None))
        return _peak(shape)[0] + averaged - design.child

    def slopes(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Any]:
        shape = np.exp(-2 * own[:, 0])
        peak, rise = np.multiply(_peak(shape), cases.weights.sum())
        apart = cases.child - eta[:, 0]
        excess = np.expm1(apart.clip(None, LARGEST_LOG))
        fall = shape * ((excess - apart) @ cases.weights)
        slopes = shape[:, None] * excess * cases.weights
        return peak - fall - cases.child @ cases.weights, slopes[:, None], 2 * (fall - rise)[:, None]

    @staticmethod
    def cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
        return GammaDistribution._below(log(mean), (mean / np.maximum(sd, 1e-8 * mean)) ** 2, at)

    @staticmethod
    def _below(eta: Floats, size: Any, at: Any) -> Floats:
        from scipy.special import gammainc

        return gammainc(size, size * np.maximum(at, 0) * np.exp(-eta.clip(-LARGEST_LOG, LARGEST_LOG)))

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        """In a new group, the logarithm's distances from its median nearly add as squares. The normal score
        at which that is taken is then corrected until the value has the right chance."""
        from scipy.special import gammaincinv, ndtr, ndtri

        shape = self._size(parameters)
        columns = self.columns(parents)
        eta = self.eta(parameters, columns)[0]

        def within(chances: Any) -> Floats:
            return log(gammaincinv(shape, chances) / shape).clip(-2 * LARGEST_LOG, LARGEST_LOG)

        def value(apart: Floats) -> Floats:
            return np.exp((eta + apart).clip(-LARGEST_LOG, LARGEST_LOG))

        if not self.predictor.new:
            return value(within(uniforms))
        sd = np.sqrt(self.new_variance(parameters, columns))
        median = within(0.5)

        def guess(score: Floats) -> Floats:
            return value(median + np.sign(score) * np.hypot(within(ndtr(score)) - median, sd * score))

        def score_of(chances: Floats) -> Floats:
            return ndtri(chances.clip(0, 1)).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)

        score = wanted = score_of(uniforms)
        for _ in range(_CORRECTIONS):
            score = score + wanted - score_of(self.below(parameters, parents, guess(score)))
            score = score.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)
        return guess(score)


def _peak(shape: Floats) -> tuple[Floats, Floats]:
    """k log k − k − log Γ(k), and its derivative in log k."""
    from scipy.special import digamma, gammaln

    logs = np.log(shape)
    is_large = shape >= STIRLING_SHAPE
    rest = 1 / (12 * shape)
    return (
        np.where(is_large, logs / 2 - LOG_ROOT_TWO_PI - rest, shape * (logs - 1) - gammaln(shape)),
        np.where(is_large, 0.5 + rest, shape * (logs - digamma(shape))),
    )
