"""How strong an unmeasured confounder would have to be (Ding and VanderWeele, 2016).

A confounder has two strengths, each a ratio: how many times as common it is in one arm as in the other, and
how many times it multiplies the outcome. With strengths a and b it can multiply a ratio of risks, or of
positive means, by at most

    B = a · b / (a + b − 1)

The *E-value* is the a = b at which B is the ratio itself (VanderWeele and Ding, 2017). A difference of d
standard deviations counts as a ratio of exp(0.91 d), which is their approximation.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.questions.effects.overlap import arm_frequencies, covariate_columns
from dirinet.questions.effects.sample import Sample

_LOG_RATIO_AN_SD = 0.91
_FEWEST_CASES = 10
"""In each arm, with and without the state or half of a covariate that is a benchmark."""


class Benchmark(NamedTuple):
    """The strengths of a measured covariate, taken by itself: a state, or a number's upper half."""

    covariate: str
    with_treatment: float
    with_outcome: float

    @property
    def bias(self) -> float:
        return float(bias_bound(self.with_treatment, self.with_outcome))


class Confounded(NamedTuple):
    """An effect's median and limits, as ratios; or as differences, if `sd` is the outcome's."""

    quantiles: Floats
    sd: float | None

    @property
    def log_ratios(self) -> Floats:
        return np.log(self.quantiles) if self.sd is None else _LOG_RATIO_AN_SD * self.quantiles / self.sd

    @property
    def biases_needed(self) -> tuple[float, float]:
        """To bring the median to no effect, and the nearer limit."""
        median, lower, upper = self.log_ratios
        return math.exp(abs(median)), math.exp(max(lower, -upper, 0))

    def adjusted(self, bias: Any) -> Floats:
        """With the whole bias taken to have worked in the effect's favour."""
        shift = np.log(bias) * math.copysign(1, self.log_ratios[0])
        if self.sd is None:
            return self.quantiles * np.exp(-shift)
        return self.quantiles - shift * self.sd / _LOG_RATIO_AN_SD


def bias_bound(with_treatment: Any, with_outcome: Any) -> Any:
    return with_treatment * with_outcome / (with_treatment + with_outcome - 1)


def e_value(ratio: float) -> float:
    """For a ratio of 1 or more."""
    return ratio + math.sqrt(ratio * (ratio - 1))


def outcome_sd(sample: Sample) -> float:
    """Within the arms. NaN if no outcome is seen."""
    squares = total = 0.0
    outcomes = np.nan_to_num(sample.outcomes)
    for weights in filter(np.any, _seen_frequencies(sample)):
        squares += weights @ (outcomes - np.average(outcomes, weights=weights)) ** 2
        total += weights.sum()
    return math.sqrt(squares / total) if total else math.nan


def benchmarks_of(sample: Sample, sd: float | None) -> list[Benchmark]:
    """The strongest first, with one for each covariate."""
    strongest = {}
    for name, found in sorted(_benchmarks(sample, sd), key=lambda pair: -pair[1].bias):
        if name not in strongest:
            strongest[name] = found
    return list(strongest.values())


def _seen_frequencies(sample: Sample) -> Floats:
    return arm_frequencies(sample) * ~np.isnan(sample.outcomes)


def _benchmarks(sample: Sample, sd: float | None) -> Iterator[tuple[str, Benchmark]]:
    frequencies = _seen_frequencies(sample)
    outcomes = np.nan_to_num(sample.outcomes)
    for name, state, values in covariate_columns(sample, sample.cases):
        weights = frequencies.sum(axis=0) * ~np.isnan(values)
        if not weights.any():
            continue
        cut = (
            0.5 if state else np.quantile(np.nan_to_num(values), 0.5, weights=weights, method="inverted_cdf")
        )
        sides = np.array([values <= cut, values > cut]).T
        counts = frequencies @ sides
        if counts.min() < _FEWEST_CASES:
            continue
        shares = counts / counts.sum(axis=1, keepdims=True)
        low, high = np.average((frequencies * outcomes) @ sides / counts, 0, counts.sum(axis=1))
        if sd is None and min(low, high) <= 0:
            continue
        apart = math.log(high / low) if sd is None else _LOG_RATIO_AN_SD * (high - low) / sd
        with_treatment = math.exp(np.abs(np.log(shares[0] / shares[1])).max())
        label = f"{name} = {state}" if state else f"{name} over {cut:.4g}"
        yield name, Benchmark(label, with_treatment, math.exp(abs(apart)))
