"""Expectation–maximisation, for the ML and MAP estimates of any problem.

A step replaces counts by expected counts and maximises; its objective never falls. Acceleration is
SQUAREM (Varadhan and Roland, 2008): two steps are extrapolated and a third is taken from there, and the
result is kept only if it is no worse than one plain step. It works on √θ, where any point is a valid one.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.maximization import MaximumLikelihood, MaximumPosterior, refuse_unbounded
from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.posterior.alignment import aligned
from dirinet.core.posterior.problem import Problem
from dirinet.core.progress import report_progress
from dirinet.core.text import counted

_ROUGH, _FINE = 1e-9, 1e-14
"""Every start runs until its relative gain in a step is below the first; the best goes on to the second."""


class Point(NamedTuple):
    theta: Floats
    log_likelihood: float
    objective: float
    """The log-likelihood, plus the unnormalised log prior for MAP."""
    counts: Floats
    """Expected at `theta`."""


class Optimum(NamedTuple):
    point: Point
    history: Floats
    """The objective at the best start, and after each of its iterations."""
    converged: bool
    undetermined: Bools
    """By row."""
    objectives: Floats
    """Where each start ended."""

    @property
    def n_best(self) -> int:
        """The starts that ended at the best value, allowing for how far short of it a rough run stops."""
        best = self.objectives.max()
        size = 1 + abs(best)
        return int((self.objectives >= best - 100 * _ROUGH * size - min(1e-5 * size, 1e-3)).sum())


def maximize(
    problem: Problem,
    method: str,
    rng: np.random.Generator,
    *,
    start: Floats | None = None,
    restarts: int = 1,
    max_iter: int = 10_000,
    accelerate: bool = True,
) -> Optimum:
    """The best of `restarts` runs. `method` is "ml" or "map"; `start`, if given, is the first run's start.

    With no start given, hidden classes are numbered from the largest to the smallest.
    """
    if problem.prior.pools:
        raise DirinetError("ML and MAP estimates are not defined under a Hierarchical prior. Use `fit`.")
    if method == "map":
        refuse_unbounded(problem)
    em = _EM(problem, (MaximumPosterior if method == "map" else MaximumLikelihood)(problem.prior), accelerate)
    if not len(problem.data.pieces):
        point = em.at(em.maximizer(problem.data.counts))
        history = [point.objective] if start is None else [em.at(start).objective, point.objective]
        return Optimum(point, np.array(history), True, em.undetermined(point), np.array(history[-1:]))
    runs = []
    for done, theta in enumerate(islice(_starts(problem, start, rng), restarts)):
        report_progress("EM starts", done, restarts)
        runs.append(em.run(em.at(theta), [], max_iter, _ROUGH))
    objectives = np.array([run[0].objective for run in runs])
    best = int(np.argmax(objectives))
    point, history, converged = em.run(runs[best][0], runs[best][1][:-1], max_iter, _FINE)
    report_progress("EM starts", restarts, restarts)
    if point.objective == -np.inf:
        raise DirinetError("No start found a choice among the candidates that makes all the cases possible.")
    objectives[best] = point.objective
    if start is None:
        cells = np.arange(problem.layout.n_cells)
        point = em.at(np.exp(aligned(problem, cells, log(point.theta)))) if problem.hidden else point
    return Optimum(point, np.array(history), converged, em.undetermined(point), objectives)


def _starts(problem: Problem, start: Floats | None, rng: np.random.Generator) -> Iterator[Floats]:
    """The given start, or without hidden variables the smoothed complete counts; then uniform draws."""
    prior = problem.prior
    flat = replace(prior, alpha=np.sign(prior.alpha))
    if start is not None:
        yield start
    elif not problem.hidden and not prior.finite:
        yield rows.bayesian_estimate(rows.posterior(flat, problem.data.counts))
    while True:
        theta = np.exp(flat.log_draws(rng, 1)[:, 0])
        if prior.finite:  # a drawn candidate may rule some case out, which the mean never does
            counts = problem.data.expected_counts(log(0.99 * theta + 0.01 * prior.centre))[1]
            theta = np.where(prior.alpha > 0, theta, MaximumLikelihood(prior)(counts))
        yield theta


class _EM:
    def __init__(self, problem: Problem, maximizer: MaximumLikelihood, accelerate: bool) -> None:
        self.problem, self.maximizer, self.accelerate = problem, maximizer, accelerate
        self.live = problem.prior.alpha > 0
        self.reach = 1.0

    def at(self, theta: Floats) -> Point:
        """The E step."""
        log_theta = log(theta)
        log_likelihood, counts = self.problem.data.expected_counts(log_theta)
        return Point(theta, log_likelihood, log_likelihood + self.maximizer.log_prior(log_theta), counts)

    def step(self, point: Point) -> Point:
        return self.at(self.maximizer(point.counts))

    def undetermined(self, point: Point) -> Bools:
        return self.maximizer.undetermined(point.counts)

    def run(
        self, point: Point, earlier: list[float], max_iter: int, gain: float
    ) -> tuple[Point, list[float], bool]:
        """Iterate until a plain step gains too little, or the history holds `max_iter` iterations."""
        history, self.reach = [*earlier, point.objective], 4.0
        while len(history) <= max_iter:
            following = self.step(point)
            if not following.objective - point.objective > gain * (1 + abs(following.objective)):
                return following, [*history, following.objective], True
            point = self._extrapolated(point, following) if self.accelerate else following
            history.append(point.objective)
        return point, history, False

    def _extrapolated(self, start: Point, first: Point) -> Point:
        second = self.maximizer(first.counts)
        roots = np.sqrt([start.theta, first.theta, second])
        change, bend = roots[1] - roots[0], roots[2] - 2 * roots[1] + roots[0]
        length = min(np.sqrt((change @ change) / max(bend @ bend, 1e-300)), self.reach)
        if length > 1:
            squares = (roots[0] + 2 * length * change + length**2 * bend) ** 2
            theta = np.divide(squares, self.problem.prior.totals(squares), out=second.copy(), where=self.live)
            leap = self.at(theta)
            if leap.objective > -np.inf and (landed := self.step(leap)).objective >= first.objective:
                self.reach *= 4 if length == self.reach else 1
                return landed
            self.reach = max(2.0, length / 4)
        return self.at(second)


def notices_about(optimum: Optimum, problem: Problem) -> list[str]:
    """What a user should be told of a run of EM."""
    notices = []
    if not optimum.converged:
        steps = counted(len(optimum.history) - 1, "iteration")
        notices.append(f"EM stopped at the limit of {steps}, and has not converged. Raise max_iter.")
    if len(optimum.objectives) > 1 and optimum.n_best == 1:
        notices.append(
            f"Only 1 of {len(optimum.objectives)} starts reached the best value, so there may be a better "
            "one. Raise restarts."
        )
    if len(rows := np.flatnonzero(optimum.undetermined)):
        notices.append(
            f"The estimate is undetermined in {counted(len(rows), 'row')}, where no value fits the data "
            f"better than another: {listing(map(problem.layout.describe_row, rows.tolist()), most=4)}."
        )
    return notices
