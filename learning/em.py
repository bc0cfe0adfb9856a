"""Expectation–maximisation, for the ML and MAP estimates of any problem.

A step replaces counts by expected counts and maximises; its objective never falls. Acceleration is
SQUAREM (Varadhan and Roland, 2008): two steps are extrapolated and a third is taken from there, and the
result is kept only if it is no worse than one plain step. It works on √θ, where any point is a valid one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.maximization import MaximumLikelihood, MaximumPosterior, refuse_unbounded
from dirinet.analytic.nodes import closed_forms_of, maximum
from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.newton import climbed, has_blocks, information, log_height
from dirinet.core.progress import checkpoint, report_progress
from dirinet.core.text import counted
from dirinet.posterior.alignment import aligned
from dirinet.posterior.problem import Problem
from dirinet.posterior.starts import among_the_cases

_ROUGH, _FINE = 1e-9, 1e-14
"""Every start runs until its relative gain in a step is below the first; the best goes on to the second."""


class NoEstimate(DirinetError):
    """Every top of the likelihood that was found lies at infinity."""


class Point(NamedTuple):
    theta: Floats
    log_likelihood: float
    objective: float
    """The log-likelihood, plus the unnormalised log prior for MAP."""
    counts: Floats
    """Expected at `theta`, like `statistics`."""
    parameters: Floats
    """Of the nodes."""
    statistics: Sequence[Statistics]

    @property
    def whole(self) -> Floats:
        """The cells, and then the parameters."""
        return np.append(self.theta, self.parameters)


class Optimum(NamedTuple):
    point: Point
    history: Floats
    """The objective at the best start, and after each of its iterations."""
    converged: bool
    undetermined: Bools
    """By row."""
    objectives: Floats
    """Where each start ended; −∞ for one that was set aside, since a variance collapsed or the like."""
    slack: float = 0.0
    """By how much they may differ at one top, where gaps are integrated out approximately."""

    @property
    def n_best(self) -> int:
        """The starts that ended at the best value, allowing for how far short of it a rough run stops."""
        best = self.objectives.max()
        size = 1 + abs(best)
        return int(
            (self.objectives >= best - self.slack - 100 * _ROUGH * size - min(1e-5 * size, 1e-3)).sum()
        )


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
    if method == "ml" and problem.prior.pools:  # it does not depend on what rows share
        problem = replace(problem, prior=replace(problem.prior, pools=()))
    if problem.prior.pools:
        raise DirinetError("MAP estimates are not defined under a Hierarchical prior. Use `fit`.")
    if method == "map":
        refuse_unbounded(problem)
    em = _EM(problem, method == "map", accelerate)
    if not problem.data.pieces.have_gaps.any():
        first = em.at(next(_starts(problem, start, rng)))
        point = em.sound([em.step(first)])[0]
        history = [point.objective] if start is None else [first.objective, point.objective]
        return Optimum(point, np.array(history), True, em.undetermined(point), np.array(history[-1:]))
    runs = []
    for done, theta in enumerate(islice(_starts(problem, start, rng), restarts)):
        report_progress("EM starts", done, restarts)
        runs.append(em.run(em.at(theta), [], max_iter, _ROUGH))
    objectives = np.nan_to_num([run[0].objective for run in runs], nan=-np.inf, neginf=-np.inf)
    ends = []
    for best in np.argsort(-objectives, kind="stable").tolist():
        point, history, converged = em.run(runs[best][0], runs[best][1][:-1], max_iter, _FINE)
        if not em.fault(point):
            break
        objectives[best] = -np.inf
        ends.append(point)
    else:
        em.sound(ends)
    report_progress("EM starts", restarts, restarts)
    if point.objective == -np.inf:
        raise DirinetError("No start found a choice among the candidates that makes all the cases possible.")
    objectives[best] = point.objective
    layout = problem.layout
    if start is None and problem.hidden:
        point = em.at(layout.theta_of(aligned(problem, np.arange(layout.size), layout.point_of(point.whole))))
    slack = 0.0 if problem.data.pieces.are_exact else 0.5
    return Optimum(point, np.array(history), converged, em.undetermined(point), objectives, slack)


def stepper(problem: Problem) -> Callable[[Floats], Floats]:
    """One plain step toward the ML estimate, as a function of the cells followed by the nodes' parameters."""
    em = _EM(problem, use_prior=False, accelerate=False)
    return lambda whole: em.best_for(em.at(whole))


def _starts(problem: Problem, start: Floats | None, rng: np.random.Generator) -> Iterator[Floats]:
    """The given start, or without hidden variables the smoothed complete counts; then random ones."""
    prior = problem.prior
    nodes = problem.layout.nodes
    flat = replace(prior, alpha=np.sign(prior.alpha))
    if start is not None:
        yield start
    elif not (problem.hidden or prior.finite) or not problem.data.pieces.have_gaps.any():
        known = (
            maximum(n, own, n.prior.centre, use_prior=True)
            for n, own in zip(nodes, _smoothed_statistics(problem), strict=True)
        )
        tables = replace(flat, finite={}, fixed=np.where(prior.alpha > 0, 0, prior.centre))
        yield np.concatenate([rows.bayesian_estimate(rows.posterior(tables, problem.data.counts)), *known])
    while True:
        theta = np.exp(flat.log_draws(rng, 1)[:, 0])
        parameters = [node.scattered(rng) for node in nodes]
        if prior.finite:  # a drawn candidate may rule some case out, which the mean never does
            counts = problem.data.expected_counts(
                np.concatenate([log(0.99 * theta + 0.01 * prior.centre), *parameters])
            )[1]
            theta = np.where(prior.alpha > 0, theta, MaximumLikelihood(prior)(counts))
        point = among_the_cases(problem, np.concatenate([log(theta), *parameters]), rng)
        yield np.append(theta, point[len(theta) :])


def _smoothed_statistics(problem: Problem) -> Sequence[Statistics]:
    """Those of the complete cases, and one average case. A few cases alone could leave a variance of 0."""
    data = problem.data
    nodes = problem.layout.nodes
    if not (data.pieces.have_gaps.any() and any(node.has_sums for node in nodes)):
        return data.statistics
    expected = data.completed(problem.centre).statistics
    return [
        own + whole / data.n_cases if node.has_sums else own
        for node, own, whole in zip(nodes, data.statistics, expected, strict=True)
    ]


class _EM:
    def __init__(self, problem: Problem, use_prior: bool, accelerate: bool) -> None:
        self.problem = problem
        self.layout = problem.layout
        self.use_prior = use_prior
        self.accelerate = accelerate
        self.maximizer = (MaximumPosterior if use_prior else MaximumLikelihood)(problem.prior)
        self.live = problem.prior.alpha > 0
        self.reach = 1.0
        self.curvatures: dict[int, Floats] = {}
        self.is_gradual = problem.data.pieces.have_gaps.any()

    def at(self, whole: Floats) -> Point:
        """The E step."""
        checkpoint()
        point = self.layout.point_of(whole)
        n_cells = self.layout.n_cells
        log_likelihood, counts, statistics = self.problem.data.completed(point)
        objective = log_likelihood + self.maximizer.log_prior(point)
        for i in self.problem.free_nodes if self.use_prior else ():
            objective += self.layout.nodes[i].prior.log_density(point[self.layout.parameters(i)])[0]
        return Point(whole[:n_cells], log_likelihood, objective, counts, whole[n_cells:], statistics)

    def best_for(self, point: Point) -> Floats:
        """The M step. While gaps are being filled in, one step of Newton stands in for a whole climb."""
        whole = np.append(self.maximizer(point.counts), point.parameters)
        for i in self.problem.free_nodes if point.log_likelihood > -np.inf else ():
            node = self.layout.nodes[i]
            at = self.layout.parameters(i)
            if self.is_gradual and not node.has_sums:
                whole[at] = self._raised(i, point.statistics[i], whole[at])
            else:
                whole[at] = maximum(node, point.statistics[i], whole[at], use_prior=self.use_prior)
        return whole

    def _raised(self, i: int, statistics: Statistics, start: Floats) -> Floats:
        """A step of Newton. The curvature is kept while it foretells the gain, since it is slow to find."""
        node = self.layout.nodes[i]
        if has_blocks(node):
            return climbed(node, statistics, start, use_prior=self.use_prior, steps=1)
        value, gradient = log_height(node, start, statistics, self.use_prior)
        if i not in self.curvatures:
            self.curvatures[i] = information(node, start, statistics, use_prior=self.use_prior)
        step = np.linalg.solve(self.curvatures[i], gradient)
        foretold = gradient @ step / 2
        if np.abs(step).max() < 1:
            gain = log_height(node, start + step, statistics, self.use_prior)[0] - value
            if abs(gain - foretold) <= foretold / 4:
                return start + step
        del self.curvatures[i]
        return climbed(node, statistics, start, use_prior=self.use_prior, steps=1)

    def step(self, point: Point) -> Point:
        return self.at(self.best_for(point))

    def undetermined(self, point: Point) -> Bools:
        return self.maximizer.undetermined(point.counts)

    def fault(self, point: Point) -> str:
        """Why this top of the likelihood is no estimate. A prior always keeps the nodes finite."""
        nodes = self.layout.nodes
        whole = point.whole
        if self.problem.free_nodes and not np.isfinite([point.objective, *point.parameters]).all():
            return "a variance collapses to 0, on values that are tied or fitted exactly"
        faults = (
            nodes[i].degenerate(whole[self.layout.parameters(i)], point.statistics[i])
            for i in self.problem.free_nodes
        )
        return "" if self.use_prior else next(filter(None, faults), "")

    def sound(self, points: list[Point]) -> list[Point]:
        """Those with no fault. An error if there are none."""
        if kept := [point for point in points if not self.fault(point)]:
            return kept
        every = f" from any of {len(points)} starts" if len(points) > 1 else ""
        raise NoEstimate(
            f"There is no ML estimate{every}: {self.fault(points[0])}. Use fewer terms or classes; or "
            '`fit`, or method="map", where the prior keeps everything finite.'
        )

    def run(
        self, point: Point, earlier: list[float], max_iter: int, gain: float
    ) -> tuple[Point, list[float], bool]:
        """Iterate until a plain step gains too little, or the history holds `max_iter` iterations."""
        history = [*earlier, point.objective]
        self.reach = 4.0
        while len(history) <= max_iter:
            following = self.step(point)
            has_fallen = following.objective < point.objective - 1e-6 * (1 + abs(point.objective))
            if self.problem.free_nodes and has_fallen:
                # A collapsed class has lost its cases to rounding, and `fault` must see it.
                return point, history, True
            if not following.objective - point.objective > gain * (1 + abs(following.objective)):
                return following, [*history, following.objective], True
            point = self._extrapolated(point, following) if self.accelerate else following
            if not point.objective > history[-1]:  # only rounding is left, as where a variance has collapsed
                return following, [*history, following.objective], True
            history.append(point.objective)
        return point, history, False

    def _extrapolated(self, start: Point, first: Point) -> Point:
        second = self.best_for(first)
        n = self.layout.n_cells
        path = np.array([start.whole, first.whole, second])
        path[:, :n] = np.sqrt(path[:, :n])
        change = path[1] - path[0]
        bend = path[2] - 2 * path[1] + path[0]
        length = min(np.sqrt((change @ change) / max(bend @ bend, 1e-300)), self.reach)
        if length > 1:
            whole = path[0] + 2 * length * change + length**2 * bend
            squares = whole[:n] ** 2
            whole[:n] = np.divide(
                squares, self.problem.prior.totals(squares), out=second[:n].copy(), where=self.live
            )
            with np.errstate(over="ignore", invalid="ignore"):
                leap = self.at(whole)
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
    if unknown := [
        f"{node.name}: {node.labels[at]}"
        for node, own in zip(problem.layout.nodes, optimum.point.statistics, strict=True)
        if node.has_sums
        for at in np.flatnonzero(np.isnan(closed_forms_of(node).ml_estimate(own)))
    ]:
        notices.append(f"No case bears on {listing(unknown, most=4)}, so the estimate says nothing there.")
    return notices
