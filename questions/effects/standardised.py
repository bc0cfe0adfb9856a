"""The mean outcome if everyone in a population had one treatment: the g-formula (Robins, 1986).

    Σ_i w_i · E[outcome | do(treatment), the covariates of case i, θ] / Σ_i w_i

The sample stands in for the population, so each draw of θ has its own w ~ Dirichlet(the cases' weights): the
Bayesian bootstrap (Rubin, 1981). The covariates keep their dependence, whatever arcs the graph has among
them.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dirinet.core.arrays import Floats, chunks, log
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import LimitError
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.posterior.solution import Solution
from dirinet.questions.effects.contrast import Contrast
from dirinet.questions.effects.twin import Twin
from dirinet.questions.mixed.expectations import places_of, points_from
from dirinet.questions.mixed.forward import Forward, stratified
from dirinet.questions.mixed.questions import question_for
from dirinet.questions.mixed.summing import CaseSums, NotSummable
from dirinet.questions.question import Question, Values

_CASES_AT_ONCE = 500
_MOST_SETTINGS = 64
"""Of categorical mediators, which are summed over. Any others are simulated."""
_MEDIATED_CASES = 2048
_FEWEST_PAIRS = 2
_STREAMS_TRIED = 8
_MOST_TWIN_WORK = 1e10
_POINTS_FOR_A_GRADIENT = 400

type _Part = tuple[Floats, Callable[[Floats, int], tuple[Floats, Floats]]]
"""Some cases' weights; and from points and a random stream, each one's Σ P · outcome and Σ P."""


class Population:
    """Distinct cases. Those that show all their covariates need nothing else, and the others need the
    `Twin`."""

    def __init__(self, contrast: Contrast, cases: Cases) -> None:
        self.contrast = contrast
        graph = contrast.network._graph
        is_whole = (cases.codes[contrast.covariates] != GAP).all(axis=0)
        whole = cases.take(np.flatnonzero(is_whole))
        unused = np.ones(len(cases.codes), bool)
        unused[contrast.covariates] = False
        whole.codes[unused] = GAP
        if whole.numbers is not None:
            whole.numbers[unused[graph.n_states == 0]] = np.nan
        self.whole = replace(whole, intervened=None).distinct()[0]
        self.with_gaps = cases.take(np.flatnonzero(~is_whole)).distinct()[0]

    @cached_property
    def twin(self) -> Twin:
        return Twin(self.contrast)


class Standardised(Question):
    def __init__(self, population: Population, arm: int) -> None:
        self._population = population
        self._contrast = (contrast := population.contrast)
        self._arm = contrast.arms[arm]
        self._dose = contrast.doses[arm]
        self.network = contrast.network
        self.event = contrast.outcome.variables
        self.is_probability = contrast.outcome.number is None
        self.variables = set(contrast.names([*self.event, contrast.treatment, *contrast.subgroup.variables]))
        read = range(len(self.network.variables)) if len(population.with_gaps) else contrast.affected
        self.cells = places_of(self.network, read)
        graph = self.network._graph
        parents = {int(p) for v in contrast.affected for p in graph.members[graph.of(v)][:-1]}
        self._between = [v for v in contrast.affected if v in parents]
        self._is_summed = 0 < math.prod(graph.n_states[self._between].tolist()) <= _MOST_SETTINGS
        self.is_smooth = self._is_summed or not graph.n_states[self._between].any()
        self.relevant_cells = np.isin(
            np.arange(self.network._layout.n_cells), places_of(self.network, contrast.affected)
        )
        self._notes: list[str] = []
        self._parts = [*self._whole_parts(), *self._parts_with_gaps()]

    def __str__(self) -> str:
        return self._contrast.label(self._arm)

    @cached_property
    def in_population(self) -> Question:
        contrast = self._contrast
        twin = self._population.twin
        if contrast.population != "all":
            return question_for(twin.findings(self._arm), twin.outcome, _POINTS_FOR_A_GRADIENT)
        findings = replace(
            contrast.subgroup, network=self._arm.network, do=self._arm.do, set_to=self._arm.set_to
        )
        return question_for(findings, contrast.outcome, _POINTS_FOR_A_GRADIENT)

    def values(self, theta: Floats) -> Floats:
        return self._averaged(theta, None)

    def answer(self, solution: Solution | None) -> Values:
        assert solution is not None
        source = solution.drawn_for(self.variables)
        draws = self._averaged(source.theta(self.cells), solution.entropy)[0]
        notes = self._notes
        if not self._is_summed and len(self._population.whole):
            mean = solution.mean_theta[self.cells, None]
            error = np.std(
                [self._averaged(mean, None, stream)[0] for stream in range(_STREAMS_TRIED)], ddof=1
            )
            if error > 1e-6 * draws.std():
                notes = [
                    *notes,
                    f"The mediators are simulated, with a Monte Carlo error of about {error:.1g}.",
                ]
        return Values(draws, float(np.nanmean(draws)), False, notes=tuple(notes))

    def _averaged(self, theta: Floats, entropy: int | None, stream: int = 0) -> Floats:
        """As `values`. With `entropy` the weights are drawn, in the same way for both arms."""
        points = points_from(self.network, self.cells, theta)
        (sums, mass, total) = np.zeros((3, theta.shape[1]))
        for i, (frequencies, outcomes) in enumerate(self._parts):
            weights = frequencies[:, None]
            if entropy is not None:
                report_progress("Averaging over the cases", i, len(self._parts))
                weights = np.random.default_rng([entropy, 5, i]).standard_gamma(
                    weights, (len(weights), len(sums))
                )
            own, own_mass = outcomes(points, stream)
            sums = sums + (weights * own).sum(axis=0)
            mass = mass + (weights * own_mass).sum(axis=0)
            total = total + weights.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return np.array([sums / mass, log(mass / total)])

    def _whole_parts(self) -> Iterator[_Part]:
        cases = self._population.whole
        graph = self.network._graph
        if not len(weights := cases.frequencies):
            return
        pairs = max(_FEWEST_PAIRS, math.ceil(_MEDIATED_CASES / 2 * (weights @ weights) / weights.sum() ** 2))
        for first in range(0, len(cases), _CASES_AT_ONCE):
            some = slice(first, first + _CASES_AT_ONCE)
            held = {v: cases.values(graph, v)[None, some, None] for v in self._contrast.covariates}
            yield weights[some], partial(self._forward, held, len(weights[some]), first, pairs)

    def _forward(
        self, held: dict[int, np.ndarray], n: int, first: int, pairs: int, points: Floats, stream: int
    ) -> tuple[Floats, Floats]:
        """Simulated mediators come in mirrored pairs, which is exact where all is linear."""

        def uniforms(v: int) -> Floats:
            half = stratified(np.random.default_rng([v, stream, first]), pairs, n)[..., None] / 2
            return np.concatenate([half, 1 - half.clip(2**-53)])

        graph = self.network._graph
        observed = {}
        if self._is_summed:
            settings = np.array(list(itertools.product(*map(range, graph.n_states[self._between]))), int)
            observed = {v: codes[:, None, None] for v, codes in zip(self._between, settings.T, strict=True)}
        replicates, share = (len(settings), 1.0) if self._is_summed else (2 * pairs, 1 / (2 * pairs))
        found = np.empty((2, n, points.shape[1]))
        for run in chunks(points.shape[1], n * replicates * (len(held) + 4 if self._between else 4)):
            forward = Forward(self._arm, self._contrast.affected, points[:, run], uniforms, held, observed)
            chances = np.broadcast_to(
                np.exp(forward.log_weights) * share, (replicates, *forward.log_weights.shape[1:])
            )
            found[0][:, run[0] : run[-1] + 1] = (chances * forward.value_of(self._contrast.outcome)).sum(
                axis=0
            )
            found[1][:, run[0] : run[-1] + 1] = chances.sum(axis=0)
        return found[0], found[1]

    def _parts_with_gaps(self) -> Iterator[_Part]:
        cases = self._population.with_gaps
        is_exact = True
        for first in range(0, len(cases), _CASES_AT_ONCE):
            some = cases.take(np.arange(first, min(first + _CASES_AT_ONCE, len(cases))))
            twin = self._population.twin
            wide = twin.cases(some, self._dose)
            try:
                sums = CaseSums(twin.network, wide, twin.outcome)
                if sums.work * 4000 * len(cases) / len(some) > _MOST_TWIN_WORK:
                    raise NotSummable("That would take too long.")
            except LimitError as error:
                raise LimitError(
                    f"The effect needs the missing covariates of {counted(cases.total, 'case')} summed out. "
                    f"{error} Give the cases that `impute` completes as `data`, or leave out the covariate "
                    "with most gaps."
                ) from None
            is_exact &= sums.is_exact
            yield some.frequencies, partial(_through_twin, CaseLikelihoods(twin.network, wide), sums)
        if not is_exact:
            self._notes.append("Some missing numbers are integrated out by quadrature, which is approximate.")


def _through_twin(
    likelihoods: CaseLikelihoods, sums: CaseSums, points: Floats, _: int
) -> tuple[Floats, Floats]:
    parts = [sums(points[:, run], likelihoods(points[:, run])) for run in chunks(points.shape[1], sums.work)]
    found = np.hstack(parts)
    return np.nan_to_num(found), 1.0 - np.isnan(found)
