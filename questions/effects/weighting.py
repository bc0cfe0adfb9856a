"""Weights that make the cases of each arm resemble the population (Horvitz and Thompson, 1952).

    h = P(in the population | x) / (P(its arm | x) · P(its outcome is seen | all else that it shows))

Each chance is a logistic regression with the curves and interactions that the cases support, drawn from
Laplace's approximation. Each is divided by its overall share, so that a weight is about 1.

For the whole study, draws that are apart from the bootstrap err on the wide side. For the treated or a target
they can err either way, so there each regression follows the bootstrap, by one step of Newton's method.
"""

import copy
import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, even_steps
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.newton import laplace
from dirinet.core.states import States
from dirinet.core.text import counted
from dirinet.learning.choice import MOST_CASES, with_terms
from dirinet.questions.effects.contrast import MOST_LEVELS
from dirinet.questions.effects.sample import Bootstrap, Completion, Grouping, Sample, runs_of

HEAVIEST = 100
"""No weight is more than this."""
_STEP = 1e-4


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
        individuals = sample.individuals[rows]
        even = even_steps(individuals, min(math.ceil(individuals.sum()), MOST_CASES))
        plain = [own[:, even] for own in (*values[: len(axes)], values[-1])]
        found = with_terms(Logistic().bind("label", [*axes, child]), plain).node
        self.terms = [
            re.sub(r"x(\d+)", lambda at: names[int(at[1])], term) for term in found.options.get("terms", ())
        ]
        self.groups = [own.axis.name for own in groupings]
        group_axes = [own.axis._replace(name=f"g{i}") for i, own in enumerate(groupings)]
        options: Any = found.options | {"groups": [axis.name for axis in group_axes]}
        node = Logistic(**options)
        self.node: Any = node.bind("label", [*axes, *group_axes, child])
        statistics = self.node.statistics(self.node.design(values), weights[None])
        normal = laplace(self.node, statistics, self.node.prior.centre)
        self._normal = normal
        self._parameters = normal.centre[:, None]
        self._apart = rng.standard_normal((n_draws, self.node.size))
        self._rows = rows
        self._codes = codes

    def drawn(self, draws: Ints, bootstrap: Bootstrap | None) -> "Chances":
        """At some draws, in place of the mode."""
        z: Any = self._apart[draws % len(self._apart)]
        if bootstrap:
            frequencies = self._sample.cases.frequencies[:, None]
            z = sum((bootstrap(rows) - frequencies[rows]).T @ scores for rows, scores in self._scores)
        other = copy.copy(self)
        other._parameters = self._normal.parameters(z)[0].T
        return other

    @cached_property
    def _scores(self) -> list[tuple[Ints, Floats]]:
        """For each run of rows: the slopes of their log-likelihoods in the normal's coordinates."""
        points = self._normal.parameters(_STEP * np.eye(1 + self.node.size, self.node.size, -1))[0].T
        found = []
        for rows in runs_of(self._rows):
            columns = self.node.columns(self._values(self._sample.first, rows))
            logs = self.node.log_probabilities(points, columns)[:, 0]
            logs = np.broadcast_to(logs, (len(logs), len(rows), logs.shape[2]))
            own = logs[self._codes[np.searchsorted(self._rows, rows)], np.arange(len(rows))]
            found.append((rows, (own[:, 1:] - own[:, :1]) / _STEP))
        return found

    def log_ratios(self, completion: Completion, rows: Ints) -> Floats:
        """(labels, rows, draws) log P(label | x) / P(label)."""
        columns = self.node.columns(self._values(completion, rows))
        logs = self.node.log_probabilities(self._parameters, columns)[:, 0]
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

    def drawn(self, draws: Ints, bootstrap: Bootstrap) -> "Weighting":
        """At some draws, in place of the mode. Groups' effects cannot follow a bootstrap of whole groups."""
        is_part = self.target or self.sample.contrast.population != "all"
        treatment = self.treatment.drawn(draws, bootstrap if is_part and not self.treatment.groups else None)
        target = self.target and self.target.drawn(draws, bootstrap)
        return Weighting(self.sample, treatment, target, self.seen and self.seen.drawn(draws, None))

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

    def log_weights(self, completion: Completion, rows: Ints) -> Floats:
        """(rows, draws) for rows of the study that are in an arm, before any is held to `HEAVIEST`."""
        by_label = self.treatment.log_ratios(completion, rows)
        logs = -by_label[completion.arms[rows], np.arange(len(rows))]
        population = self.sample.contrast.population
        if self.target:
            source, target = self.target.log_ratios(completion, rows)
            logs += target - source
        elif population != "all":
            logs += by_label[int(population == "control")]
        return logs - self.seen.log_ratios(completion, rows)[1] if self.seen else logs

    def weights(self, completion: Completion, rows: Ints) -> Floats:
        logs = np.minimum(self.log_weights(completion, rows), math.log(HEAVIEST))
        return np.exp(logs) * completion.in_study[rows, None]

    def arm_weights(self) -> Floats:
        """(2, rows) at the mode, times the frequencies, for the cases whose outcome is seen."""
        sample = self.sample
        first = sample.first
        rows = np.flatnonzero((first.in_study > 0) & (first.arms < 2) & ~np.isnan(sample.outcomes))
        weights = np.zeros((2, len(sample.cases)))
        weights[first.arms[rows], rows] = self.weights(first, rows)[:, 0] * sample.cases.frequencies[rows]
        return weights
