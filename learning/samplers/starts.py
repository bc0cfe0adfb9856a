"""Where chains start: apart from one another, at a point that allows every case."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.gaussian_prior import GaussianPrior
from dirinet.core.nodes.newton import climbed, laplace
from dirinet.engine.data.piece_plan import Completed
from dirinet.learning.samplers.chains import Monitor, pass_work, side_by_side
from dirinet.learning.samplers.conditionals import Conditionals, State
from dirinet.posterior.alignment import distances
from dirinet.posterior.gaps import Gaps
from dirinet.posterior.starts import among_the_cases

_TRIES_AT_CANDIDATES = 200
_CLIMBS = 10
_DRAWN_STEPS = 25
_STEPS_TO_SETTLE = 5
_MOST_LAST_STEPS = 100
_LEVEL = 0.02  # a gain in log-likelihood that ends a climb
_CHEAP_PASS = 1e6
_TASK = "Finding where to start"
SAME_PLACE = 1.0
"""A squared distance of about two standard deviations of the posterior given complete cases."""
COMPARABLE = math.log(50)
"""A mode counts unless the heaviest seems to outweigh it by more than this, in logarithms."""


class Peak(NamedTuple):
    """Where a climb ended."""

    state: State
    log_mass: float
    """A rough figure for the posterior mass around it, up to a constant."""


class Starts(NamedTuple):
    states: list[State]
    """By chain."""
    peaks: list[Peak]
    """Those of comparable mass, the heaviest first. Empty if there was no need to climb."""


def starts_for(conditionals: Conditionals, rngs: Sequence[np.random.Generator], threads: int) -> Starts:
    """A start for each generator. After climbs, the chains are spread over all the peaks that count."""
    problem = conditionals.problem
    has_classes = conditionals.doubtful_labels or (
        _has_root_with_many_gaps(conditionals) and pass_work(problem) < _CHEAP_PASS
    )
    if not (problem.data.pieces.have_gaps.any() and has_classes):
        states = side_by_side([partial(_plain_start, conditionals, rng) for rng in rngs], threads, _TASK, 1)
        return Starts(states, [])
    peaks = peaks_of(conditionals, rngs, threads)
    points = np.column_stack([peak.state.log_theta for peak in peaks])
    chosen = [0]
    nearest = np.full(len(peaks), np.inf)
    while len(chosen) < len(rngs):  # each time, the peak that is farthest from those chosen
        apart = distances(problem, conditionals.doubtful_labels, points, points[:, chosen[-1]])
        nearest = np.minimum(nearest, apart)
        is_new = nearest.max() > SAME_PLACE
        chosen.append(int(nearest.argmax()) if is_new else len(chosen) % len(peaks))
    return Starts([peaks[at].state for at in chosen], peaks)


def _plain_start(conditionals: Conditionals, rng: np.random.Generator, monitor: Monitor) -> State:
    problem = conditionals.problem
    (point, shared) = scattered(conditionals, rng)
    if _has_root_with_many_gaps(conditionals):
        point = _stepped(conditionals, point, conditionals.counts, problem.data.statistics, rng)
    if problem.free_nodes:
        gaps = Gaps(conditionals.completion, point, rng)
        for _ in range(_STEPS_TO_SETTLE):
            point = _stepped(conditionals, point, *gaps.completed(point, averages=True), rng)
            monitor.tick(0)
    return State(point, shared)


def _has_root_with_many_gaps(conditionals: Conditionals) -> bool:
    """Whether a variable without parents is often missing, like the class where many cases are unlabelled."""
    problem = conditionals.problem
    roots = [t for t in problem.layout.tables if not t.parents and problem.groups[0][t.rows.start] >= 0]
    return any(conditionals.counts[table.cells].sum() < 0.75 * problem.data.n_cases for table in roots)


def peaks_of(conditionals: Conditionals, rngs: Sequence[np.random.Generator], threads: int) -> list[Peak]:
    """The peaks that count, the heaviest first, from several climbs for each generator.

    Hidden variables also give the posterior local modes of no weight, which a chain might never leave.
    """
    climbs = [(rng, bool(i % 2)) for parent in rngs for i, rng in enumerate(parent.spawn(_CLIMBS))]
    jobs = [partial(_climb, conditionals, *climb) for climb in climbs]
    peaks = side_by_side(jobs, threads, _TASK, _DRAWN_STEPS)
    floor = max(peak.log_mass for peak in peaks) - COMPARABLE
    peaks = side_by_side([partial(_topped, conditionals, peak, floor) for peak in peaks], threads, _TASK, 1)
    peaks.sort(key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_mass >= peaks[0].log_mass - COMPARABLE]


def _climb(conditionals: Conditionals, rng: np.random.Generator, by_labels: bool, monitor: Monitor) -> Peak:
    """EM from a random point, at first with a draw for its M step. With `by_labels` it sets out from the
    complete counts, so that the few cases with labels choose their meaning."""
    problem = conditionals.problem
    (point, shared) = scattered(conditionals, rng)
    point = among_the_cases(problem, point, rng)
    if by_labels and conditionals.counts.any():
        point = _stepped(conditionals, point, conditionals.counts, problem.data.statistics, rng)
    for step in range(_DRAWN_STEPS + 2):
        filled = problem.data.completed(point)[1:]
        point = _stepped(conditionals, point, *filled, rng if step < _DRAWN_STEPS else None)
        monitor.tick()
    log_mass = _log_mass(conditionals, point, problem.data.completed(point))
    return Peak(State(point, shared), log_mass)


def _topped(conditionals: Conditionals, peak: Peak, floor: float, monitor: Monitor) -> Peak:
    """EM goes on until it levels out, or gains too slowly to bring the peak's mass to `floor`."""
    data = conditionals.problem.data
    point = peak.state.log_theta
    now = first = data.completed(point)
    for left in range(_MOST_LAST_STEPS, 0, -1):
        point = _stepped(conditionals, point, *now[1:], None)
        before = now
        now = data.completed(point)
        gain, so_far = (now.log_likelihood - earlier.log_likelihood for earlier in (before, first))
        if not (gain > _LEVEL and peak.log_mass + so_far + left * gain > floor):
            break
        monitor.tick(0)
    return Peak(State(point, peak.state.shared), _log_mass(conditionals, point, now))


def _stepped(
    conditionals: Conditionals,
    point: Floats,
    counts: Floats,
    statistics: Sequence[Statistics],
    rng: np.random.Generator | None,
) -> Floats:
    """A draw given these cases, or with no generator the mean. Finite rows keep their candidates, and
    regressions take one Newton step."""
    alpha = _at_least_one(conditionals)
    layout = conditionals.problem.layout
    point = point.copy()
    if rng:
        rows = conditionals.rows_given(alpha, counts, rng)[: len(alpha)]
    else:
        rows = log((alpha + counts) / np.maximum(conditionals.prior.totals(alpha + counts), 1))
    np.copyto(point[: len(alpha)], rows, where=alpha > 0)
    conditionals.draw_nodes_with_sums(point, point, statistics, rng)
    for i in conditionals.regressions:
        point[layout.parameters(i)] = climbed(
            layout.nodes[i], statistics[i], point[layout.parameters(i)], use_prior=True, steps=1
        )
    return point


def _log_mass(conditionals: Conditionals, point: Floats, completed: Completed) -> float:
    """The height of the posterior, times the volume that it would have if the expected cases were observed
    (Cheeseman and Stutz, 1996). The nodes' volume is Laplace's."""
    from scipy.special import gammaln

    prior = conditionals.prior
    layout = conditionals.problem.layout
    live = np.flatnonzero(prior.alpha > 0)
    exponents = np.where(prior.alpha > 0, prior.alpha + completed.counts, 0)
    totals = prior.sums(exponents)
    value = completed.log_likelihood - completed.counts[live] @ point[live]
    value += gammaln(exponents[live]).sum() - gammaln(totals[totals > 0]).sum()
    for i in conditionals.problem.free_nodes:
        at = point[layout.parameters(i)]
        node = layout.nodes[i]
        if isinstance(node.prior, GaussianPrior):
            value += node.prior.log_volume(completed.statistics[i], at)
        else:
            value += laplace(node, completed.statistics[i], at, steps=1).log_volume
    value += conditionals.node_log_prior(point)
    return -math.inf if math.isnan(value) else float(value)


def scattered(conditionals: Conditionals, rng: np.random.Generator) -> State:
    """A draw from the prior, with exponents of at least 1 to keep it from the edges."""
    prior = conditionals.prior
    layout = conditionals.problem.layout
    shared = rng.uniform(-0.5, 0.5, conditionals.pools.starts[-1])
    shared[conditionals.pools.starts[:-1]] += log([pool.strength for pool in prior.pools])
    for _ in range(_TRIES_AT_CANDIDATES):
        log_theta = conditionals.rows_given(_at_least_one(conditionals), np.zeros(len(prior.alpha)), rng)
        for i in conditionals.problem.free_nodes:
            log_theta[layout.parameters(i)] = layout.nodes[i].scattered(rng)
        if not prior.finite or conditionals.log_likelihood(log_theta) > -math.inf:
            return State(log_theta, shared)
        for row in prior.finite:  # the mean allows whatever some candidate does
            log_theta[prior.cells(row)] = log(prior.centre[prior.cells(row)])
        for row in rng.permutation(list(prior.finite)).tolist():
            conditionals.redraw_candidate(log_theta, row, rng)
        if conditionals.log_likelihood(log_theta) > -math.inf:
            return State(log_theta, shared)
    raise DirinetError(
        "No choice of candidates was found that allows all the cases together. "
        "Add candidates with fewer zeros."
    )


def _at_least_one(conditionals: Conditionals) -> np.ndarray:
    return np.where(conditionals.prior.alpha > 0, np.maximum(conditionals.prior.alpha, 1), 0)
