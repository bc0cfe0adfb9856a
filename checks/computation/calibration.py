"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Draw θ from the prior, data from θ, and then draws from the computed posterior. If that is right, θ is one
more draw from it, so the rank of any function of θ among the draws is uniform. A method that ignores some of
the data passes this for every parameter, so the log-likelihood is ranked too (Modrák and others, 2023).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dirinet.checks.computation import quantities as q
from dirinet.checks.computation.discrepancy import FALSE_ALARMS
from dirinet.checks.computation.replicas import Simulator
from dirinet.checks.computation.uniforms import settled
from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.progress import listening, report_progress
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.questions.predictive import draws_from_prior

type Solver = Callable[[Problem, int, np.random.Generator], Solution]
"""The posterior, with this many draws in each chain."""
type CalibrationVerdict = Literal["calibrated", "miscalibrated", "inconclusive"]

RANKS = 40
"""The truth is ranked among 39 draws. Their range is then a 95% interval: it misses at 2 ranks of the 40."""
FEWEST_RUNS = 20
ASPECTS = ("centre", "spread", "coverage")

_LENGTHS = (100, 400, 1600, 6400)
_LEAST_ESS = 1.5 * RANKS
_MOST_POOR_RUNS = 0.05
_MOST_TRIES = 1000
_SCORES = np.array(
    [np.arange(RANKS), np.abs(np.arange(RANKS) * 2 + 1 - RANKS) // 2, np.arange(RANKS) % (RANKS - 1) > 0]
)
"""(aspects, ranks) what the runs add up: the rank, its distance from the middle, and being covered."""


@dataclass(frozen=True, eq=False)
class Ranking:
    names: list[str]
    """The log-likelihood comes first."""
    ranks: Ints
    """(quantities, runs) how many of the draws lie below the truth."""
    methods: tuple[str, ...]
    """How the runs were solved."""
    poor_runs: int
    """Those whose chains did not give enough independent draws."""
    redrawn: int = 0
    """How many true values were drawn again, because their data ran off the scale."""

    @property
    def runs(self) -> int:
        return self.ranks.shape[1]

    @cached_property
    def averages(self) -> Floats:
        """(aspects, quantities) the mean of each score over the runs."""
        return _SCORES[:, self.ranks].mean(axis=2)

    @cached_property
    def p_values(self) -> Floats:
        """(aspects, quantities) exact and two-sided, then multiplied by the number of tests (Bonferroni).

        The log-likelihood sums up the whole fit, so it gets half of the false alarms to itself.
        """
        raw = np.array([_two_sided(scores, self.ranks) for scores in _SCORES])
        sharing = np.r_[1, np.full(len(self.names) - 1, len(self.names) - 1)]
        return np.minimum(raw * len(ASPECTS) * 2 * sharing, 1)

    @cached_property
    def order(self) -> Ints:
        """The quantities, worst first."""
        off = np.abs(self.averages - _SCORES.mean(axis=1)[:, None]) / _SCORES.std(axis=1)[:, None]
        return np.lexsort((-off.max(axis=0), self.p_values.min(axis=0)))

    @property
    def failing(self) -> np.ndarray:
        return self.p_values.min(axis=0) <= FALSE_ALARMS

    @property
    def verdict(self) -> CalibrationVerdict:
        if self.poor_runs > _MOST_POOR_RUNS * self.runs:
            return "inconclusive"
        return "miscalibrated" if self.failing.any() else "calibrated"

    @property
    def sentences(self) -> list[str]:
        covered = f"The 95% intervals held the truth {self.averages[2, 1:].mean():.1%} of the time."
        if self.redrawn:
            covered += (
                f" {self.redrawn:,} more draws from the prior were passed over: their data ran off the scale."
            )
        poor = f"In {self.poor_runs} of the runs the chains mixed too slowly to give independent draws."
        if self.verdict == "inconclusive":
            return [poor, covered]
        rest = [covered, *([poor] if self.poor_runs else [])]
        if self.verdict == "calibrated":
            return [f"The ranks of all {len(self.names):,} quantities are as even as chance allows.", *rest]
        worst = self.order[0]
        aspect = self.p_values[:, worst].argmin()
        high = int(self.averages[aspect, worst] > _SCORES[aspect].mean())
        fault = [("too high", "too low"), ("too wide", "too narrow"), ("too narrow", "too wide")][aspect][
            high
        ]
        return [
            f"The ranks of {self.failing.sum():,} of {len(self.names):,} quantities are too uneven.",
            f"The worst is {self.names[worst]!r}, whose posterior is {fault} "
            f"(p = {self.p_values[aspect, worst]:.2g}).",
            *rest,
        ]


def rank_truths(
    problem: Problem, simulate: Simulator, solve: Solver, runs: int, rng: np.random.Generator
) -> Ranking:
    """Rank the truth in each of `runs` simulated problems, with the prior of `problem`."""
    orbits = q.orbits_of(problem)
    ranks = []
    methods = set[str]()
    poor_runs = 0
    redrawn = 0
    for run, stream in enumerate(rng.spawn(runs)):
        report_progress("Calibrating", run, runs)
        truth, simulated, tries = _simulated(problem, simulate, stream)
        redrawn += tries
        for length in _LENGTHS:
            with listening(lambda *_: None):
                solution = solve(simulated, length, stream)
            log_theta = q.with_labels_shuffled(simulated, solution.log_theta(), stream)
            names, scores = _scores(simulated, orbits, np.hstack([truth, log_theta]))
            if mixed := solution.sampled is None or _has_mixed(scores[:, 1:], solution.chains):
                break
        spaced = scores[:, 1 + (2 * np.arange(RANKS - 1) + 1) * solution.n_draws // (2 * RANKS - 2)]
        ties = (spaced == scores[:, :1]).sum(axis=1)
        ranks.append((spaced < scores[:, :1]).sum(axis=1) + stream.integers(ties + 1))
        methods.add(solution.sampled.method if solution.sampled else "exact")
        poor_runs += not mixed
    report_progress("Calibrating", runs, runs)
    return Ranking(names, np.array(ranks).T, tuple(sorted(methods)), poor_runs, redrawn)


def _simulated(
    problem: Problem, simulate: Simulator, rng: np.random.Generator
) -> tuple[Floats, Problem, int]:
    """A true point (size, 1), a problem with data from it, and how many points were passed over first.

    That choice looks only at the data, so given the data the truth still follows the posterior.
    """
    for tries in range(_MOST_TRIES):
        truth = draws_from_prior(problem, rng, 1)[0]
        if (data := simulate(truth[:, 0], rng)) is not None:
            return truth, replace(problem, data=data), tries
    raise DirinetError(
        f"In {_MOST_TRIES:,} draws from the prior, the simulated numbers always ran far off the data's "
        "scale. Give the slopes of lagged parents and of powers tighter `priors`, or calibrate on shorter "
        "sequences."
    )


def _scores(problem: Problem, orbits: Ints, log_theta: Floats) -> tuple[list[str], Floats]:
    cells = [*q.cell_quantities(problem, orbits, log_theta), *q.coefficient_quantities(problem, log_theta)]
    names = ["log-likelihood", *(name for batch in cells for name in batch.names)]
    return names, settled(
        np.vstack([problem.data.log_likelihoods(log_theta), *(batch.scores for batch in cells)])
    )


def _has_mixed(scores: Floats, chains: int) -> bool:
    return not (diagnose(scores.reshape(len(scores), chains, -1)).ess_bulk < _LEAST_ESS).any()


def _two_sided(scores: Ints, ranks: Ints) -> Floats:
    """For each line of `ranks`, twice the chance that uniform ranks give a sum of scores as extreme."""
    one = np.bincount(scores) / RANKS
    chances = np.ones(1)
    for _ in range(ranks.shape[1]):
        chances = np.convolve(chances, one)
    sums = scores[ranks].sum(axis=1)
    return 2 * np.minimum(np.cumsum(chances)[sums], np.cumsum(chances[::-1])[::-1][sums])
