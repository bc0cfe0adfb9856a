"""The mean outcome if everyone in a population had one treatment: the g-formula (Robins, 1986).

    Σ_i w_i · E[outcome | do(treatment), the covariates of case i, θ] / Σ_i w_i

The sample stands in for the population, so each draw of θ has its own w ~ Dirichlet(the cases' weights): the
Bayesian bootstrap (Rubin, 1981). The covariates keep their dependence, whatever arcs the graph has among
them. The same pass over the cases gathers what the `Correction` needs.
"""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log
from dirinet.core.errors import LimitError
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.posterior.solution import Solution
from dirinet.questions.effects.correction import Correction, Sums
from dirinet.questions.effects.sample import RUN, Bootstrap, Completion, Sample, runs_of
from dirinet.questions.effects.twin import Twin
from dirinet.questions.mixed.expectations import cells_in, places_of, points_from
from dirinet.questions.mixed.forward import Forward, stratified
from dirinet.questions.mixed.questions import question_for
from dirinet.questions.mixed.summing import CaseSums, NotSummable
from dirinet.questions.question import Question, Values

_MOST_SETTINGS = 64
"""Of categorical mediators, which are summed over. Any others are simulated."""
_MEDIATED_CASES = 2048
_FEWEST_PAIRS = 2
_STREAMS_TRIED = 8
_MOST_TWIN_WORK = 1e10
_POINTS_FOR_A_GRADIENT = 400


class Averages:
    """The `Sums` of both arms, which share their weights."""

    def __init__(self, sample: Sample, correction: Correction | None) -> None:
        self.sample = sample
        self.correction = correction
        contrast = sample.contrast
        network = contrast.network
        graph = network._graph
        self.cells = places_of(
            network, range(len(network.variables)) if sample.has_hidden else contrast.affected
        )
        parents = {parent for v in contrast.affected for parent in graph.parents(v)}
        self._between = [v for v in contrast.affected if v in parents]
        is_few = 0 < math.prod(graph.n_states[self._between].tolist()) <= _MOST_SETTINGS
        self.is_summed = is_few or sample.has_hidden
        self.is_smooth = self.is_summed or not graph.n_states[self._between].any()
        weights = sample.first.in_population * sample.cases.frequencies
        self._pairs = max(
            _FEWEST_PAIRS, math.ceil(_MEDIATED_CASES / 2 * (weights @ weights) / weights.sum() ** 2)
        )
        self._twinned = self._twin_parts() if sample.has_hidden else {}
        self.is_exact = all(sums.is_exact for _, sums in self._twinned.values())
        self._kept: tuple[Solution, Floats] | None = None

    @cached_property
    def twin(self) -> Twin:
        return Twin(self.sample.contrast)

    def arms(self, *, is_corrected: bool) -> tuple["Standardised", "Standardised"]:
        return Standardised(self, 0, is_corrected=is_corrected), Standardised(
            self, 1, is_corrected=is_corrected
        )

    def at(self, theta: Floats, arm: int, stream: int = 0) -> Sums:
        """With the cases' own weights, and the first completion."""
        return Sums(*self._sums(theta, self.sample.first, [arm], stream)[0, arm])

    def of_solution(self, solution: Solution) -> Floats:
        """`drawn` at its own draws."""
        if self._kept is None or self._kept[0] is not solution:
            self._kept = solution, self.drawn(solution.theta(self.cells), solution.entropy)
        return self._kept[1]

    def drawn(self, theta: Floats, entropy: int) -> Floats:
        """(2, arms, sums, draws) with the cases' own weights, and with the bootstrap's."""
        sample = self.sample
        n = theta.shape[1]
        found = np.empty((2, 2, len(Sums._fields), n))
        done = 0
        for first, completion in enumerate(sample.completions):
            own = np.arange(first, n, len(sample.completions))
            for draws in (own[run] for run in chunks(len(own), max(sample.n_groups / 2, RUN))):
                report_progress("Averaging over the cases", done, n)
                bootstrap = sample.bootstrap([entropy, 5, draws[0]], len(draws))
                found[..., draws] = self._sums(theta[:, draws], completion, [0, 1], 0, draws, bootstrap)
                done += len(draws)
        report_progress("Averaging over the cases", n, n)
        return found

    def _sums(
        self,
        theta: Floats,
        completion: Completion,
        arms: list[int],
        stream: int,
        draws: Ints | None = None,
        bootstrap: Bootstrap | None = None,
    ) -> Floats:
        sample = self.sample
        points = points_from(sample.contrast.network, self.cells, theta)
        found = np.zeros((2, 2, len(Sums._fields), theta.shape[1]))
        weighting = self.correction.weighting if self.correction else None
        if weighting and bootstrap and draws is not None:
            weighting = weighting.drawn(draws, bootstrap)
        for rows in self._runs(completion):
            weights = [sample.cases.frequencies[rows, None]]
            weights += [bootstrap(rows)] if bootstrap else []
            in_population = [own * completion.in_population[rows, None] for own in weights]
            for arm in arms:
                expected, mass = self._expected(completion, rows, arm, points, stream, sample.points)
                for sums, own in zip(found[:, arm], in_population, strict=False):
                    sums[:3] += _totals(own, expected, mass, 1.0)
                if not (weighting and len(at := np.flatnonzero(self._in_arms(completion, [arm], rows)))):
                    continue
                if sample.points:
                    expected, mass = self._expected(completion, rows, arm, points, stream, {})
                inverse = weighting.weights(completion, rows[at])
                terms = expected[at], mass[at], sample.outcomes[rows[at], None], 1.0
                for sums, own in zip(found[:, arm], weights, strict=False):
                    sums[3:] += _totals(own[at] * inverse, *terms)
        return found

    def _in_arms(self, completion: Completion, arms: list[int], rows: Ints | slice = slice(None)) -> Bools:
        is_seen = ~np.isnan(self.sample.outcomes[rows])
        return np.isin(completion.arms[rows], arms) & (completion.in_study[rows] > 0) & is_seen

    def _runs(self, completion: Completion) -> list[Ints]:
        """The rows that count, in each `RUN`."""
        counts = completion.in_population > 0
        rows = np.flatnonzero(counts | self._in_arms(completion, [0, 1]) if self.correction else counts)
        return runs_of(rows)

    def _expected(
        self, completion: Completion, rows: Ints, arm: int, points: Floats, stream: int, at: dict[int, float]
    ) -> tuple[Floats, Floats]:
        """Σ P · outcome and Σ P, each (rows, points), with some covariates held `at` one value.

        Simulated mediators come in mirrored pairs, which is exact where all is linear. They are stratified
        within each row, and across the rows.
        """
        if self._twinned:
            return _through_twin(*self._twinned[arm, rows[0]], points)

        def uniforms(v: int) -> Floats:
            rng = np.random.default_rng([v, stream, rows[0]])
            ranks = np.arange(self._pairs)[:, None] + stratified(rng, len(rows), self._pairs).T
            half = (rng.permuted(ranks, axis=0)[..., None] / (2 * self._pairs)).clip(2**-53)
            either = np.where(rng.random(half.shape) < 0.5, half, 1 - half)
            return np.concatenate([either, 1 - either])

        contrast = self.sample.contrast
        held = dict(
            zip(
                contrast.covariates,
                self.sample.values(completion.cases, contrast.covariates, rows),
                strict=True,
            )
        )
        held |= {v: np.full((1, 1, 1), point) for v, point in at.items()}
        observed = {}
        replicates = 2 * self._pairs
        if self.is_summed:
            n_states = contrast.network._graph.n_states[self._between]
            settings = np.array(list(itertools.product(*map(range, n_states))), int)
            observed = {v: codes[:, None, None] for v, codes in zip(self._between, settings.T, strict=True)}
            replicates = len(settings)
        found = np.empty((2, len(rows), points.shape[1]))
        for run in chunks(points.shape[1], len(rows) * replicates * (len(held) + 4 if self._between else 4)):
            forward = Forward(contrast.arms[arm], contrast.affected, points[:, run], uniforms, held, observed)
            chances = np.exp(forward.log_weights) / (1 if self.is_summed else replicates)
            chances = np.broadcast_to(chances, (replicates, *chances.shape[1:]))
            found[0][:, run[0] : run[-1] + 1] = (chances * forward.value_of(contrast.outcome)).sum(axis=0)
            found[1][:, run[0] : run[-1] + 1] = chances.sum(axis=0)
        return found[0], found[1]

    def _twin_parts(self) -> dict[tuple[int, int], tuple[CaseLikelihoods, CaseSums]]:
        """By arm and first row."""
        sample = self.sample
        twin = self.twin
        parts = {}
        for (arm, dose), rows in itertools.product(
            enumerate(sample.contrast.doses), self._runs(sample.first)
        ):
            wide = twin.cases(sample.cases.take(rows), dose)
            try:
                sums = CaseSums(twin.network, wide, twin.outcome)
                if sums.work * 4000 * len(sample.cases) / len(rows) > _MOST_TWIN_WORK:
                    raise NotSummable("That would take too long.")
            except LimitError as error:
                raise LimitError(
                    f"The effect needs the hidden covariates of {counted(sample.cases.total, 'case')} summed "
                    f"out. {error} Give fewer cases as `data`."
                ) from None
            parts[arm, int(rows[0])] = CaseLikelihoods(twin.network, wide), sums
        return parts


class Standardised(Question):
    def __init__(self, averages: Averages, arm: int, *, is_corrected: bool) -> None:
        self._averages = averages
        self._arm = arm
        self._correction = averages.correction if is_corrected else None
        self._contrast = contrast = averages.sample.contrast
        self.network = contrast.network
        self.event = contrast.outcome.variables
        self.is_probability = contrast.outcome.number is None
        self.variables = set(contrast.names([*self.event, contrast.treatment, *contrast.subgroup.variables]))
        self.cells = averages.cells
        self.is_smooth = averages.is_smooth
        self.relevant_cells = cells_in(self.network, contrast.affected)

    def __str__(self) -> str:
        return self._contrast.label(self._arm)

    @cached_property
    def in_population(self) -> Question:
        contrast = self._contrast
        arm = contrast.arms[self._arm]
        if not self._averages.sample.has_hidden:
            return Standardised(self._averages, self._arm, is_corrected=False)
        if contrast.population != "all":
            twin = self._averages.twin
            return question_for(twin.findings(arm), twin.outcome, _POINTS_FOR_A_GRADIENT)
        findings = replace(contrast.subgroup, network=arm.network, do=arm.do, set_to=arm.set_to)
        return question_for(findings, contrast.outcome, _POINTS_FOR_A_GRADIENT)

    def values(self, theta: Floats, stream: int = 0) -> Floats:
        sums = self._averages.at(theta, self._arm, stream)
        value = self._correction.at_means(self._arm, sums) if self._correction else _plain(sums)
        return np.array([value, log(sums.mass / sums.total)])

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        """That of the plain g-formula. The correction takes a row's part over, and leaves its size."""
        return self.in_population.gradient(theta) if self._correction else super().gradient(theta)

    def answer(self, solution: Solution | None) -> Values:
        assert solution is not None
        averages = self._averages
        draws = self._of_sums(averages.of_solution(solution.drawn_for(self.variables)), solution)
        notes = []
        if not averages.is_exact:
            notes.append("Some missing numbers are integrated out by quadrature, which is approximate.")
        if not averages.is_summed:
            mean = solution.mean_theta[self.cells, None]
            error = np.std([self.values(mean, stream)[0] for stream in range(_STREAMS_TRIED)], ddof=1)
            if error > 1e-6 * draws.std():
                notes.append(f"The mediators are simulated, with a Monte Carlo error of about {error:.1g}.")
        return Values(draws, float(np.nanmean(draws)), False, notes=tuple(notes))

    def _of_sums(self, found: Floats, solution: Solution) -> Floats:
        means, drawn = (Sums(*own) for own in found[:, self._arm])
        return (
            self._correction.drawn(self._arm, means, drawn, solution.entropy)
            if self._correction
            else _plain(drawn)
        )


def _plain(sums: Sums) -> Floats:
    with np.errstate(invalid="ignore"):
        return sums.expected / sums.mass


def _totals(weights: Floats, *terms: Floats | float) -> Floats:
    """(terms, draws) each one's weighted sum over the rows. All broadcast to (rows, draws)."""
    return np.array(
        np.broadcast_arrays(*(np.einsum("rd,rd->d", *np.broadcast_arrays(weights, own)) for own in terms))
    )


def _through_twin(likelihoods: CaseLikelihoods, sums: CaseSums, points: Floats) -> tuple[Floats, Floats]:
    parts = [sums(points[:, run], likelihoods(points[:, run])) for run in chunks(points.shape[1], sums.work)]
    found = np.hstack(parts)
    return np.nan_to_num(found), 1.0 - np.isnan(found)
