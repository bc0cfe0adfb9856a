"""A count whose log mean is the predictor: Poisson, or negative binomial with a learned size."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.nodes.base import Axis, FamilyValues, Statistics
from dirinet.core.nodes.log_mean import LogMean, LogMeanDistribution
from dirinet.core.nodes.regression import Design

LARGEST_LOG_MEAN = 40.0
"""Of a mean that is simulated from or summed up to. Counts past it are not whole in floating point."""
_SIZE_THAT_CANCELS = 1e8
_MOST_TERMS = 100
"""Adding so many probabilities is quicker than the incomplete beta function."""


class Count(LogMean):
    is_whole = True
    values_needed = "a count: a whole number that is not negative"

    def allows(self, numbers: Floats) -> Bools:
        return np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))


class NegativeBinomial(Count):
    """A count whose log mean adds up the parents' effects, and which may vary more than a Poisson count.

    Its options are those of `Additive`. The mean is in proportion to any `exposure`: a parent such as
    the time at risk.
    """

    tag = "negative_binomial"
    statement = "dirinet.models.counts"
    meaning = "The terms add up to the log of the mean count. Its variance is mean + mean² / size."

    def bind(self, name: str, axes: Sequence[Axis]) -> "CountDistribution":
        return CountDistribution(self, name, axes, ["size"])


class _Counted(NamedTuple):
    """`WeightedCases`, with the distinct counts and the weight of each."""

    columns: Floats
    child: Floats
    weights: Floats
    counts: Floats
    tallies: Floats


class CountDistribution(LogMeanDistribution):
    statement = NegativeBinomial.statement

    def log_density(self, parameters: Floats, design: Design) -> Floats:
        from scipy.special import betaln, gammaln

        y = design.child
        size = self._size(parameters)

        def of_eta(eta: Floats) -> Floats:
            if not self.own:
                return y * eta[0] - np.exp(eta[0])
            return y * eta[0] - (y + size) * np.logaddexp(0, eta[0] - np.log(size))

        constant = -betaln(size, y + 1) - np.log(size + y) - y * np.log(size) if self.own else -gammaln(y + 1)
        return constant + self.averaged(of_eta, parameters, design.columns, self._information(size, y))

    def statistics(self, design: Design, weights: Floats) -> Statistics:
        (cases,) = super().statistics(design, weights)
        counts, which = np.unique(cases.child, return_inverse=True)
        return (
            _Counted(cases.columns, cases.child, cases.weights, counts, np.bincount(which, cases.weights)),
        )

    def slopes(self, eta: Floats, own: Floats, cases: _Counted) -> tuple[Floats, Floats, Any]:
        from scipy.special import betaln, digamma, gammaln

        _, y, weights, counts, tallies = cases
        values = eta[:, 0] @ (y * weights)
        means = np.exp(eta[:, 0])
        if not self.own:
            values -= means @ weights + gammaln(counts + 1) @ tallies
            return values, ((y - means) * weights)[:, None], 0.0
        size = np.exp(-2 * own)
        logs = np.log1p(means / size)
        slopes = (y - means) / (1 + means / size) * weights
        values -= ((y + size) * logs) @ weights
        values -= (betaln(size, counts + 1) + np.log(size + counts) - 2 * counts * own) @ tallies
        by_log_size = size[:, 0] * ((digamma(counts + size) - digamma(size)) @ tallies - logs @ weights)
        return values, slopes[:, None], -2 * (by_log_size - slopes.sum(axis=1))[:, None]

    @staticmethod
    def cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
        return count_cdf(mean, mean**2 / np.maximum(sd**2 - mean, 1e-12 * mean**2 + 1e-300), at)

    @staticmethod
    def _below(eta: Floats, size: Any, at: Any) -> Floats:
        return count_cdf(np.exp(eta.clip(None, LARGEST_LOG_MEAN)), size, at)

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        from scipy.stats import nbinom

        mean, sd = (np.minimum(own, math.exp(LARGEST_LOG_MEAN)) for own in self.moments(parameters, parents))
        size = self._size(parameters)
        if not self.predictor.new:
            return (
                nbinom.ppf(uniforms, size, size / (size + mean)).clip(0)
                if self.own
                else quantiles(uniforms, mean)
            )
        high = np.ceil(
            np.minimum(mean + sd * np.sqrt(uniforms / (1 - uniforms)), 2.0**52)
        )  # by Cantelli's inequality
        low = np.full(high.shape, -1.0)
        while (high - low > 1).any():
            middle = np.ceil((low + high) / 2)
            is_above = self.below(parameters, parents, middle) >= uniforms
            high = np.where(is_above, middle, high)
            low = np.where(is_above, low, middle)
        return high


def count_cdf(mean: Floats, size: Any, at: Any) -> Floats:
    """P(Y ≤ at). An infinite size is Poisson's."""
    from scipy.special import betainc, betaincc, pdtr

    whole = np.floor(np.clip(at, 0, 1e18))
    if np.isinf(size).all():
        found = pdtr(whole, mean)
    elif whole.size == 1 and whole.item() <= _MOST_TERMS:
        share = mean / (mean + size)
        term = np.exp(-size * np.log1p(mean / size))
        found = term.copy()
        for count in range(1, int(whole.item()) + 1):
            term *= share
            term *= (size + count - 1) / count
            found += term
    elif np.max(size, initial=0) < _SIZE_THAT_CANCELS:  # this is ten times as quick
        found = betainc(size, whole + 1, size / (mean + size))
    else:
        found = betaincc(whole + 1, size, mean / (mean + size))
    return np.where(np.less(at, 0), 0.0, np.minimum(found, 1))


def quantiles(chances: Floats, means: Floats) -> Floats:
    """The least counts k with P(Y ≤ k) ≥ chance.

    Cornish and Fisher's expansion is nearly always right, and checking it costs a tenth of a search.
    """
    from scipy.special import ndtri, pdtr, pdtrik

    z = ndtri(chances)
    (chances, means) = np.broadcast_arrays(chances, means)
    with np.errstate(invalid="ignore"):
        counts = np.maximum(np.ceil(means + z * np.sqrt(means) + (z**2 - 1) / 6 - 0.5), 0)
        wrong = ~((pdtr(counts, means) >= chances) & ((counts == 0) | (pdtr(counts - 1, means) < chances)))
    counts[wrong] = np.ceil(pdtrik(chances[wrong], means[wrong]))
    return counts
