"""The cases behind an effect: those of the study, those that it is averaged over, and how they were sampled.

Gaps are filled in several times, each from its own draw of the posterior, and the draws of an effect take the
*completions* in turn (multiple imputation; Rubin, 1987). The outcome's own gaps are left to the weights.
"""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.data.cases import GAP, Cases, concatenate
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import Axis
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import GapInference
from dirinet.engine.data.groups import one_for_each
from dirinet.engine.findings import Findings
from dirinet.posterior.solution import Solution
from dirinet.questions.effects.contrast import Contrast

NEITHER = 2
"""The arm of a case that is neither treated (0) nor a control (1)."""
_COMPLETIONS = 50
_COMPLETIONS_IF_LARGE = 20
_MANY_VALUES = 50_000
_MOST_COPIES = 20_000
_MANY_ROWS = 5_000
"""Fewer are the same for every effect, so that any two effects share their bootstrap."""
RUN = 256
"""Rows that are worked on at once."""

type Bootstrap = Callable[[Ints], Floats]


def runs_of(rows: Ints) -> list[Ints]:
    return np.split(rows, np.flatnonzero(np.diff(rows // RUN)) + 1)


class Grouping(NamedTuple):
    axis: Axis
    codes: Ints
    """By case."""


class Source(NamedTuple):
    cases: Cases
    is_survey: bool = False
    groupings: tuple[Grouping, ...] = ()

    def groupings_crossed_by(self, contrast: Contrast) -> tuple[str, ...]:
        """Those within whose groups the treatment varies. They may confound it, as any covariate may."""
        if self.is_survey:
            return ()
        is_seen = self.cases.codes[contrast.treatment] != GAP
        values = self.cases.values(contrast.network._graph, contrast.treatment)[is_seen]
        return tuple(
            own.axis.name for own in self.groupings if one_for_each(values, own.codes[is_seen]) is None
        )


class Completion(NamedTuple):
    """The arrays have a value for each row."""

    cases: Cases
    arms: Ints
    in_study: Floats
    """How far a row counts as a case of the study, in the subgroup: 0 or 1, or its nearness to a number."""
    in_population: Floats


class Sample:
    """Rows of cases: the study's, and then any of a `target` population.

    A *unit* is what was sampled as one: a group, or else a row. `units` (groupings, rows) names those of each
    row, and a unit stands for `sizes` independent ones. Variables that are `unseen` stay gaps.
    """

    def __init__(
        self,
        contrast: Contrast,
        study: Source | None,
        target: Source | None,
        unseen: Collection[int],
        solution: Solution,
    ) -> None:
        self.contrast = contrast
        self.covariates = [v for v in contrast.covariates if v not in unseen]
        self.has_hidden = len(self.covariates) < len(contrast.covariates)
        outcome = contrast.outcome.variables
        everything = [v for v in range(len(contrast.network.variables)) if v not in unseen]
        self.others = [v for v in everything if v not in outcome]
        """Whether the outcome is missing may depend on any of these."""
        named = [*self.covariates, *contrast.among.variables]
        parts = []
        if study is not None:
            lacks_outcomes = np.ptp(1 * (study.cases.codes[outcome] == GAP).any(axis=0)) > 0
            more = self.others if lacks_outcomes else []
            parts.append(self._rows(study, [*named, *contrast.treatments, *more]))
        if target is not None:
            parts.append(self._rows(target, named))
        self.cases = concatenate([part.cases for part in parts])
        self.is_target = np.arange(len(self.cases)) >= (len(parts[0].cases) if study else 0)
        self.is_survey = any(source and source.is_survey for source in (study, target))
        self.individuals = np.concatenate([part.individuals for part in parts])
        self.groupings = tuple(
            own._replace(codes=np.pad(own.codes, (0, int(self.is_target.sum()))))
            for own in parts[0].groupings
        )
        self.crossed = study.groupings_crossed_by(contrast) if study else ()
        self.units, self.sizes = _units(parts)
        self.n_groups = int(self.units[:, ~self.is_target].max()) + 1 if self.groupings else 0
        self.outcomes = np.where(self.is_target, np.nan, np.concatenate([part.outcomes for part in parts]))
        """NaN where it is missing, or was not left to follow from the treatment."""
        self.points = {} if self.has_hidden else contrast.subgroup.numbers
        """The numbers that the subgroup holds at one value."""
        self.is_filled = np.concatenate([part.has_gaps for part in parts]) & (not self.has_hidden)
        aligned = solution.drawn_for(contrast.names([*contrast.treatments, *contrast.among.variables]))
        self.completions = list(map(self._completion, self._completed(aligned)))
        if not all(own.in_population.any() for own in self.completions):
            raise DirinetError(
                f"No case shows {contrast.among}, so there is nobody to average over. Name a wider group."
            )

    @property
    def first(self) -> Completion:
        return self.completions[0]

    @property
    def population_size(self) -> float:
        return float(np.mean([(own.in_population > 0) @ self.cases.frequencies for own in self.completions]))

    def for_contrast(self, contrast: Contrast) -> "Sample":
        """The same rows, for a network that differs only in its nodes' terms."""
        other = copy.copy(self)
        other.contrast = contrast
        return other

    def values(self, cases: Cases, variables: Sequence[int], rows: Ints) -> list[np.ndarray]:
        """Each as (1, rows, 1)."""
        return [cases.values(self.contrast.network._graph, v)[None, rows, None] for v in variables]

    def bootstrap(self, seed: Sequence[int], n: int) -> Bootstrap:
        """`n` draws of the Bayesian bootstrap's weights (rows, draws), for rows that lie in one `RUN`."""
        seed = [*seed, int((~self.is_target).sum())]
        of_groups = np.random.default_rng(seed).standard_exponential((self.n_groups, n))

        def weights(rows: Ints) -> Floats:
            first = rows[0] - rows[0] % RUN
            is_grouped = ~self.is_target[rows] & bool(self.groupings)
            drawn = np.empty((len(rows), n))
            if not is_grouped.all():
                sizes = self.individuals[first : rows[-1] + 1, None]
                rng = np.random.default_rng([*seed, 1 + first])
                drawn = (rng.standard_gamma(sizes, (len(sizes), n)) / sizes)[rows - first]
            if is_grouped.any():
                drawn[is_grouped] = of_groups[self.units[:, rows[is_grouped]]].prod(axis=0)
            return drawn * self.cases.frequencies[rows, None]

        return weights

    def effective_units(self, weights: Floats) -> float:
        """Kish's number, for the rows' weights."""
        totals = (np.bincount(units, weights, len(self.sizes)) for units in self.units)
        return float(min(own.sum() ** 2 / (own**2 @ (1 / self.sizes)) for own in totals))

    def _rows(self, source: Source, needed: list[int]) -> "_Rows":
        """Where rows are plain counts, like ones are merged, and one with a gap is split into its cases."""
        is_plain = not (source.is_survey or source.groupings)
        cases = source.cases.distinct()[0] if is_plain else source.cases
        outcomes = self._outcomes(cases)
        if is_plain and len(cases) > _MANY_ROWS and not self.has_hidden:
            cases, outcomes = self._condensed(cases, outcomes, needed)
        has_gaps = (cases.codes[needed] == GAP).any(axis=0)
        copies = 1 * (cases.frequencies > 0)
        if has_gaps.any() and not (source.is_survey or self.has_hidden):
            weights = cases.frequencies[has_gaps]
            copies[has_gaps] = np.ceil(weights * min(1, _MOST_COPIES / max(weights.sum(), 1)))
        rows = np.arange(len(cases)).repeat(copies)
        cases = replace(cases.take(rows), weights=cases.frequencies[rows] / copies[rows])
        groupings = tuple(own._replace(codes=own.codes[rows]) for own in source.groupings)
        individuals = np.ones(len(rows)) if source.is_survey else cases.frequencies
        return _Rows(cases, outcomes[rows], individuals, has_gaps[rows], groupings)

    def _condensed(self, cases: Cases, outcomes: Floats, needed: list[int]) -> tuple[Cases, Floats]:
        """Cases that show the same in all that is `needed` become two rows, and one for missing outcomes."""
        is_whole = (cases.codes[needed] != GAP).all(axis=0)
        is_dropped = ~np.isin(range(len(cases.codes)), needed)[:, None] & is_whole
        marks = None if cases.intervened is None else cases.intervened & ~is_whole
        shown = cases.without(self.contrast.network._graph, is_dropped)
        kinds, kind = replace(shown, intervened=marks).distinct()
        is_seen = ~np.isnan(outcomes)
        seen = _two_points(kind, np.nan_to_num(outcomes), cases.frequencies * is_seen)
        values = np.column_stack([*seen[0], np.full(len(kinds), np.nan)])
        weights = np.column_stack([*seen[1], np.bincount(kind, cases.frequencies * ~is_seen)])
        return replace(kinds.take(np.nonzero(weights)[0]), weights=weights[weights > 0]), values[weights > 0]

    def _outcomes(self, cases: Cases) -> Floats:
        contrast = self.contrast
        outcome = contrast.outcome
        if outcome.number is None:
            values = 1.0 * self._fit(cases, Findings(contrast.network, outcome.states, {}, outcome.ranges))
        else:
            values = cases.values(contrast.network._graph, outcome.number)
        is_seen = cases.is_observed[outcome.variables].all(axis=0) & ~cases.was_set[contrast.affected].any(
            axis=0
        )
        return np.where(is_seen, values, np.nan)

    def _completed(self, solution: Solution) -> list[Cases]:
        cases = self.cases
        if not len(rows := np.flatnonzero(self.is_filled)):
            return [cases]
        n = _COMPLETIONS if len(rows) * len(cases.codes) < _MANY_VALUES else _COMPLETIONS_IF_LARGE
        rng = np.random.default_rng([solution.entropy, 7])
        inference = GapInference(self.contrast.network, cases.take(rows))
        found = list[Cases]()
        for point in solution.new_log_theta(rng, min(n, solution.n_draws)).T:
            report_progress("Filling in the gaps", len(found), n)
            filled = inference.completed(point, rng)
            found.append(whole := cases.take(np.arange(len(cases))))
            whole.codes[:, rows] = filled.codes
            if whole.numbers is not None:
                whole.numbers[:, rows] = filled.numbers
        report_progress("Filling in the gaps", n, n)
        return found

    def _completion(self, cases: Cases) -> Completion:
        contrast = self.contrast
        subgroup = contrast.subgroup
        ranges = {v: within for v, within in subgroup.ranges.items() if v not in self.points}
        share = 1.0 * self._fit(cases, replace(subgroup, ranges=ranges))
        if self.points and share.any():
            for part in filter(np.any, (share * self.is_target, share * ~self.is_target)):
                share[part > 0] = self._nearness(cases, np.flatnonzero(part))
        graph = contrast.network._graph
        by_step = np.array([cases.values(graph, v) for v in contrast.treatments])
        values = cases.values(graph, contrast.treatment)
        treated, control = contrast.doses
        arms = np.select([(by_step == dose).all(axis=0) for dose in contrast.doses], [0, 1], NEITHER)
        in_population = share * (self.is_target if self.is_target.any() else 1)
        if contrast.population != "all":
            in_population *= arms == (contrast.population == "control")
        if contrast.is_dose:
            arms = 1 * (np.abs(values - treated) > np.abs(values - control))
        arms[cases.codes[contrast.treatment] == GAP] = NEITHER
        return Completion(cases, arms, share * ~self.is_target, in_population)

    def _fit(self, cases: Cases, findings: Findings) -> Bools:
        """Which cases show these findings."""
        fits = np.ones(len(cases), bool)
        for v in findings.variables:
            values = cases.values(self.contrast.network._graph, v)
            fits &= (
                findings.ranges[v].holds(values)
                if v in findings.ranges
                else np.isin(values, findings.allowed[v])
            )
            fits &= cases.codes[v] != GAP
        return fits

    def _nearness(self, cases: Cases, rows: Ints) -> Floats:
        """Tricube weights over the n^0.8 cases nearest to the `points`, as in loess (Cleveland, 1979).

        So if that many have the very values, no others count.
        """
        network = self.contrast.network
        squares = sum(
            (
                (cases.values(network._graph, v)[rows] - point)
                / network._axes(network.variables[v])[-1].scale.spread
            )
            ** 2
            for v, point in self.points.items()
        )
        distances = np.nan_to_num(np.sqrt(squares), nan=np.inf)
        weights = cases.frequencies[rows]
        share = min(1.0, math.pow(weights.sum(), -0.2))
        reach = np.quantile(distances, share, weights=weights, method="inverted_cdf") * 1.001 + 1e-12
        return (1 - np.fmin(distances / reach, 1) ** 3) ** 3


class _Rows(NamedTuple):
    cases: Cases
    outcomes: Floats
    individuals: Floats
    """How many independent cases each row stands for. A survey's stands for one, whatever its weight."""
    has_gaps: Bools
    groupings: tuple[Grouping, ...]


def _two_points(kind: Ints, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """(2, kinds) values and weights with each kind's total, mean, variance and skewness: Gauss's
    rule."""
    totals = np.bincount(kind, weights)
    shares = weights / np.where(totals, totals, 1)[kind]
    means = np.bincount(kind, shares * values)
    sds = np.sqrt(np.bincount(kind, shares * (values - means[kind]) ** 2))
    varies = sds > 1e-12 * np.abs(means)
    skews = np.bincount(kind, shares * ((values - means[kind]) / np.where(varies, sds, 1)[kind]) ** 3)
    low, high = skews / 2 + np.sqrt(1 + skews**2 / 4) * [[-1], [1]]
    points = (means + sds * [low, high]).clip(values.min(), values.max())
    return points, totals * np.where(varies, [high, -low] / (high - low), [[1], [0]])


def _units(parts: Sequence[_Rows]) -> tuple[Ints, Floats]:
    """A grouping that is nested in another has no units. Crossed ones have theirs, and a row's weight is
    their product (Owen and Eckles, 2012), which errs on the wide side."""
    outer = list[Grouping]()
    for own in sorted(parts[0].groupings, key=lambda own: len(own.axis.states)):
        if all(one_for_each(other.codes, own.codes) is None for other in outer):
            outer.append(own)
    individuals = np.concatenate([part.individuals for part in parts])
    if not outer:
        return np.arange(len(individuals))[None], individuals
    rest = individuals[len(parts[0].cases) :]
    sizes = [np.append(np.ones(len(own.axis.states)), rest) for own in outer]
    units = [np.append(own.codes, len(own.axis.states) + np.arange(len(rest))) for own in outer]
    return np.array(units) + starts_of(list(map(len, sizes)))[:-1, None], np.concatenate(sizes)
