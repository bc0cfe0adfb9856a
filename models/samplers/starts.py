"""Where chains start: apart from one another, at a point that allows every case."""

import math
from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.regression import climbed
from dirinet.core.posterior.starts import among_the_cases
from dirinet.models.samplers.chains import Monitor
from dirinet.models.samplers.conditionals import Conditionals, State

_TRIES_AT_CANDIDATES = 200
_CLIMBS, _STEPS_A_CLIMB, _STEPS_TO_SETTLE = 10, 30, 5


def starting_state(
    conditionals: Conditionals, rng: np.random.Generator, monitor: Monitor
) -> tuple[State, int]:
    """A start of this chain's own, and the passes that finding it took."""
    problem = conditionals.problem
    if problem.data.pieces.have_gaps.any() and (problem.hidden or _has_root_with_many_gaps(conditionals)):
        return climbed_state(conditionals, rng, monitor), _CLIMBS * (_STEPS_A_CLIMB + 1)
    state = scattered(conditionals, rng)
    if problem.free_nodes:
        return state._replace(
            log_theta=_climbed(conditionals, state.log_theta, _STEPS_TO_SETTLE, rng, monitor)
        ), _STEPS_TO_SETTLE
    return state, 1


def _has_root_with_many_gaps(conditionals: Conditionals) -> bool:
    """Whether a variable without parents is often missing, like the class where many cases are unlabelled."""
    problem = conditionals.problem
    roots = [t for t in problem.layout.tables if not t.parents and problem.groups[0][t.rows.start] >= 0]
    return any(conditionals.counts[table.cells].sum() < 0.75 * problem.data.n_cases for table in roots)


def climbed_state(conditionals: Conditionals, rng: np.random.Generator, monitor: Monitor) -> State:
    """The best end of several short climbs from random points, by EM with a draw for its M step.

    Hidden variables give the posterior local modes of no weight, which a chain might never leave. Every
    second climb sets out from the complete counts, so that the few cases with labels choose their meaning.
    """
    problem, ends = conditionals.problem, []
    for climb in range(_CLIMBS):
        log_theta, shared = scattered(conditionals, rng)
        log_theta = among_the_cases(problem, log_theta, rng)
        if climb % 2 and conditionals.counts.any():
            log_theta = _drawn(conditionals, log_theta, conditionals.counts, problem.data.statistics, rng)
        ends.append(State(_climbed(conditionals, log_theta, _STEPS_A_CLIMB, rng, monitor), shared))
    return max(ends, key=lambda end: height(conditionals, end))


def _climbed(
    conditionals: Conditionals, point: Floats, steps: int, rng: np.random.Generator, monitor: Monitor
) -> Floats:
    for _ in range(steps):
        point = _drawn(conditionals, point, *conditionals.problem.data.completed(point)[1:], rng)
        monitor.tick(0)
    return point


def _drawn(
    conditionals: Conditionals,
    point: Floats,
    counts: Floats,
    statistics: Sequence[Statistics],
    rng: np.random.Generator,
) -> Floats:
    """A new point given these cases. Finite rows keep their candidates, and regressions take one Newton
    step."""
    alpha, layout, point = _at_least_one(conditionals), conditionals.problem.layout, point.copy()
    np.copyto(point[: len(alpha)], conditionals.rows_given(alpha, counts, rng)[: len(alpha)], where=alpha > 0)
    conditionals.draw_conjugate_nodes(point, statistics, rng)
    for i in conditionals.regressions:
        point[layout.parameters(i)] = climbed(
            layout.nodes[i], statistics[i], point[layout.parameters(i)], use_prior=True, steps=1
        )
    return point


def scattered(conditionals: Conditionals, rng: np.random.Generator) -> State:
    """A draw from the prior, with exponents of at least 1 to keep it from the edges."""
    prior = conditionals.prior
    shared = log(np.concatenate([[], *(prior.alpha[cells[0]] for cells in conditionals.pools.cells)]))
    shared += rng.uniform(-1, 1, len(shared))
    for _ in range(_TRIES_AT_CANDIDATES):
        log_theta = conditionals.rows_given(_at_least_one(conditionals), np.zeros(len(prior.alpha)), rng)
        for i in conditionals.problem.free_nodes:
            log_theta[conditionals.problem.layout.parameters(i)] = conditionals.problem.layout.nodes[
                i
            ].scattered(rng)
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


def height(conditionals: Conditionals, state: State) -> float:
    """The log posterior density, up to a constant, under the exponents that the climbs use."""
    strong = np.flatnonzero(conditionals.prior.alpha > 1)
    return (
        conditionals.log_likelihood(state.log_theta)
        + conditionals.node_log_prior(state.log_theta)
        + float((conditionals.prior.alpha[strong] - 1) @ state.log_theta[strong])
    )
