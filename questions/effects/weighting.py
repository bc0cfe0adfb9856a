"""Weights that make the cases of each arm resemble the population (Horvitz and Thompson, 1952).

    h = P(in the population | x) / (P(its arm | x) · P(its outcome is seen | all else that it shows))

Each chance is a logistic regression with the curves and interactions that the cases support, drawn from
Laplace's approximation. Each is divided by its overall share, so that a weight is about 1.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.newton import laplace
from dirinet.core.states import States
from dirinet.core.text import counted
from dirinet.learning.choice import MOST_CASES, with_terms
from dirinet.questions.effects.contrast import MOST_LEVELS
from dirinet.questions.effects.sample import Completion, Grouping, Sample

HEAVIEST = 100
"""No weight is more than this."""


class Chances:
    """A regression of some `labels` on some variables, in the chosen rows of the first completion."""

    def __init__(
        self,
        sample: Sample,
        labels: Ints,
        chosen: Bools,
        variables: Sequence[int],
        rng: np.random.Generator,
        n_draws: int,
        groupings: Sequence[Grouping] = (),
    ) -> None:
        network = sample.contrast.network
        grouped = [own.axis.name for own in sample.groupings]
        self._sample = sample
        self._groupings = groupings
        self._variables = [v for v in variables if network.variables[v] not in grouped]
        rows = np.flatnonzero(chosen)
        self.labels, codes = np.unique(labels[rows], return_inverse=True)
        weights = sample.cases.frequencies[rows]
        self._log_shares = np.log(np.bincount(codes, weights) / weights.sum())
        names = sample.contrast.names(self._variables)
        axes = [network._axes(name)[-1]._replace(name=f"x{i}") for i, name in enumerate(names)]
        child = Axis("label", States(map(str, self.labels)), "")
        values = [*self._values(sample.first, rows), codes[None, :, None]]
        even = _even_sample(sample.individuals[rows])
        plain = [own[:, even] for own in (*values[: len(axes)], values[-1])]
        found = with_terms(Logistic().bind("label", [*axes, child]), plain).node
        self.terms = [
            re.sub(r"x(\d+)", lambda at: names[int(at[1])], term) for term in found.options.get("terms", ())
        ]
        self.groups = [own.axis.name for own in groupings]
        group_axes = [own.axis._replace(name=f"g{i}") for i, own in enumerate(groupings)]
        node = Logistic(**found.options | {"groups": [axis.name for axis in group_axes]})
        self.node: Any = node.bind("label", [*axes, *group_axes, child])
        statistics = self.node.statistics(self.node.design(values), weights[None])
        normal = laplace(self.node, statistics, self.node.prior.centre)
        self._centre = normal.centre[:, None]
        self._draws = normal.parameters(rng.standard_normal((n_draws, self.node.size)))[0].T

    def log_ratios(self, completion: Completion, rows: Ints, draws: Ints | None = None) -> Floats:
        """(labels, rows, draws) log P(label | x) / P(label), at the mode or at some draws."""
        parameters = self._centre if draws is None else self._draws[:, draws % self._draws.shape[1]]
        logs = self.node.log_probabilities(parameters, self.node.columns(self._values(completion, rows)))[
            :, 0
        ]
        return np.broadcast_to(logs - self._log_shares[:, None, None], (len(logs), len(rows), logs.shape[2]))

    def _values(self, completion: Completion, rows: Ints) -> list[np.ndarray]:
        groups = [own.codes[None, rows, None] for own in self._groupings]
        return [*self._sample.values(completion.cases, self._variables, rows), *groups]


class Weighting(NamedTuple):
    sample: Sample
    treatment: Chances
    """Its first two labels are the arms."""
    target: Chances | None
    seen: Chances | None

    @staticmethod
    def of(sample: Sample, entropy: int, n_draws: int) -> "Weighting | None":
        """None if an arm has no case."""
        contrast = sample.contrast
        first = sample.first
        rng = np.random.default_rng([entropy, 6])
        in_study = first.in_study > 0
        labels = first.arms
        if not np.isin([0, 1], labels[in_study]).all():
            return None
        if not contrast.is_dose and contrast.network._graph.n_states[contrast.treatment] <= MOST_LEVELS:
            labels = np.where(labels < 2, labels, 3 + first.cases.codes[contrast.treatment])
        varying = [own for own in sample.groupings if own.axis.name in sample.crossed]
        treatment = Chances(sample, labels, in_study, sample.covariates, rng, n_draws, varying)
        target = seen = None
        if sample.is_target.any():
            chosen = in_study | (first.in_population > 0)
            target = Chances(sample, 1 * sample.is_target, chosen, sample.covariates, rng, n_draws)
        in_arms = in_study & (first.arms < 2)
        is_seen = ~np.isnan(sample.outcomes)
        if np.ptp(1 * is_seen[in_arms]) and not (sample.has_hidden or contrast.is_dose):
            shown = [v for v in sample.others if first.cases.codes[v, in_arms].min() >= 0]
            seen = Chances(sample, 1 * is_seen, in_arms, shown, rng, n_draws)
        return Weighting(sample, treatment, target, seen)

    @property
    def account(self) -> str:
        models = {
            "who was treated": self.treatment,
            "who is in the target population": self.target,
            "whose outcome is seen": self.seen,
        }
        told = " and of ".join(
            what
            + (
                f" (with {', '.join(more)})"
                if (more := [*own.terms, *(f"an effect for each {g}" for g in own.groups)])
                else ""
            )
            for what, own in models.items()
            if own
        )
        rows = np.flatnonzero(self.arm_weights().any(axis=0))
        heavy = int((self.log_weights(self.sample.first, rows) > math.log(HEAVIEST)).sum())
        held = (
            f" The weight of {counted(heavy, 'row')} is held to {HEAVIEST} times the usual." if heavy else ""
        )
        return (
            f"Each draw is corrected by weights from a logistic regression of {told}. So the effect is "
            "doubly robust: it holds if either those weights or the model of the outcome is right."
        ) + held

    def log_weights(self, completion: Completion, rows: Ints, draws: Ints | None = None) -> Floats:
        """(rows, draws) for rows of the study that are in an arm, before any is held to `HEAVIEST`."""
        by_label = self.treatment.log_ratios(completion, rows, draws)
        logs = -by_label[completion.arms[rows], np.arange(len(rows))]
        population = self.sample.contrast.population
        if self.target:
            source, target = self.target.log_ratios(completion, rows, draws)
            logs += target - source
        elif population != "all":
            logs += by_label[int(population == "control")]
        return logs - self.seen.log_ratios(completion, rows, draws)[1] if self.seen else logs

    def weights(self, completion: Completion, rows: Ints, draws: Ints | None = None) -> Floats:
        logs = np.minimum(self.log_weights(completion, rows, draws), math.log(HEAVIEST))
        return np.exp(logs) * completion.in_study[rows, None]

    def arm_weights(self) -> Floats:
        """(2, rows) at the mode, times the frequencies, for the cases whose outcome is seen."""
        sample = self.sample
        first = sample.first
        rows = np.flatnonzero((first.in_study > 0) & (first.arms < 2) & ~np.isnan(sample.outcomes))
        weights = np.zeros((2, len(sample.cases)))
        weights[first.arms[rows], rows] = self.weights(first, rows)[:, 0] * sample.cases.frequencies[rows]
        return weights


def _even_sample(individuals: Floats) -> Ints:
    """Rows that stand for one case each, at even steps along the running total."""
    ends = np.cumsum(individuals)
    n = min(math.ceil(ends[-1]), MOST_CASES)
    return np.searchsorted(ends, (np.arange(n) + 0.5) * ends[-1] / n)
