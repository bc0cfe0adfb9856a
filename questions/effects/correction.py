"""The correction that lets an effect survive a wrong model of the outcome.

At each draw, the model's mean over the population is moved by as much as the model misses in the arm's own
cases, weighted to resemble that population:

    link(effect) = link(mean of m) + link(weighted mean of y) − link(weighted mean of m)

If the model m is right, the last two terms cancel. If the weights are right, the first and the last do. So
either is enough. To first order this is the one-step posterior of Yiu, Fong, Holmes and Rousseau
(arXiv:2306.06059). The link is the log odds for a risk, and the logarithm for a count or a positive number,
so each stays in its range.

A bootstrap knows only the cases that it has seen, so it gets two allowances. An arm has half an event more
and half a case without one, which for a plain trial gives Jeffreys' interval. And its spread is Student's t
on the effective number of its cases or groups.
"""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.gamma import Gamma
from dirinet.questions.effects.weighting import Weighting

_TINY = 1e-300


class Sums(NamedTuple):
    """Weighted sums for one arm. `mass` is Σ P over the outcome's states, which is 1 in a whole table."""

    expected: Floats
    mass: Floats
    total: Floats
    """These three are over the population, and the next four over the arm's cases."""
    arm_expected: Floats
    arm_mass: Floats
    arm_observed: Floats
    arm_total: Floats


class Correction:
    def __init__(self, weighting: Weighting) -> None:
        self.weighting = weighting
        sample = weighting.sample
        contrast = sample.contrast
        weights = weighting.arm_weights()
        self.effective_units = list(map(sample.effective_units, weights))
        """By arm."""
        self._case_weights = weights**2 @ (1 / sample.individuals) / weights.sum(axis=1)
        self._population_units = sample.effective_units(sample.first.in_population * sample.cases.frequencies)
        self._is_risk = (v := contrast.outcome.number) is None
        node = None if v is None else contrast.network.nodes[contrast.network.variables[v]]
        self._is_count = bool(node and node.is_whole)
        self._in_logs = bool(node and (node.is_whole or node.in_logs or isinstance(node, Gamma)))

    def at_means(self, arm: int, sums: Sums) -> Floats:
        """With the cases' own weights."""
        return self._inverse(self._level(sums) + self._shift(arm, sums, np.full(2, 0.5)))

    def drawn(self, arm: int, means: Sums, drawn: Sums, entropy: int) -> Floats:
        """From the sums at each draw of θ, with the cases' own weights and with the bootstrap's."""
        n = len(means.total)
        uniforms = np.random.default_rng([entropy, 8]).random(n)
        halves = np.random.default_rng([entropy, 9, int(self.weighting.sample.contrast.doses[arm])]).gamma(
            0.5, size=(2, n)
        )
        level = self._level(means)
        shift = self._shift(arm, means, np.full(2, 0.5))
        spread = _student(self._population_units, uniforms) if self.weighting.sample.groupings else 1
        level += spread * (self._level(drawn) - level)
        shift += _student(self.effective_units[arm], uniforms) * (self._shift(arm, drawn, halves) - shift)
        return self._inverse(level + shift)

    def _level(self, sums: Sums) -> Floats:
        return self._link(sums.expected, sums.mass)

    def _shift(self, arm: int, sums: Sums, halves: Floats) -> Floats:
        events, others = halves * self._case_weights[arm]
        observed = sums.arm_observed + events * (self._is_risk or self._is_count)
        total = sums.arm_total + (events + others) * self._is_risk
        return self._link(observed, total) - self._link(sums.arm_expected, sums.arm_mass)

    def _link(self, part: Floats, whole: Floats) -> Floats:
        if self._is_risk:
            return np.log(part + _TINY) - np.log(np.maximum(whole - part, 1e-16 * whole) + _TINY)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.log(part / whole + _TINY) if self._in_logs else part / whole

    def _inverse(self, linked: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-linked)) if self._is_risk else np.exp(linked) if self._in_logs else linked


def _student(units: float, uniforms: Floats) -> Floats:
    """Factors that turn the Bayesian bootstrap of a mean, whose variance is Σ z² / n(n + 1), into t on n −
    1."""
    from scipy.special import chdtri

    freedom = max(units - 1, 1)
    return np.sqrt((freedom + 2) / chdtri(freedom, uniforms))
