"""Predictions and imputations for many cases, averaged over a posterior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import (
    VALUES_AT_ONCE,
    Floats,
    Ints,
    chunks,
    counting,
    evenly,
    log,
    log_sum_exp,
    spans,
)
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.limits import current_limits
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import (
    CaseLikelihoods,
    GapInference,
    point_allowing,
    refuse_impossible,
)
from dirinet.posterior.building import RULED_OUT_BY_PRIOR
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import Draws, interval_of, shares_of

_MOST_EXACT_VALUES = 100_000_000
MOST_DRAWS = 1000
"""Where each takes quadrature, or a mixture of numbers."""


class Prediction(NamedTuple):
    probabilities: Floats
    """(cases, states) E[P_θ(state, case)] / E[P_θ(case)]."""
    bounds: Floats | None
    """(2, cases, states) quantiles of P_θ(state | case)."""
    is_exact: bool


def predict(
    network: Network, solution: Solution, cases: Cases, target: int, tails: tuple[float, float] | None
) -> Prediction:
    """The distribution of `target` in each case, given the case's other values."""
    distinct, group = to_predict(network, solution, cases, target)
    n_states = len(network.states(network.variables[target]))
    size = solution.layout.size
    named = named_in(distinct, target)
    draws = Draws(network, solution)
    terms = draws.terms(np.arange(size), named)
    if terms is not None and len(terms[0]) > max(solution.n_draws, _MOST_EXACT_VALUES / (len(distinct) + 1)):
        terms = None
    source = draws.drawn_for(named)
    n_points = max(
        source.n_draws if tails or terms is None else 0, len(terms[0]) if terms else 0, len(cases.codes)
    )
    probabilities = np.empty((len(distinct), n_states))
    bounds = np.empty((2, len(distinct), n_states))
    for chosen in _case_runs(len(distinct), n_states * n_points, source if tails or terms is None else None):
        report_progress("Predicting", chosen[0], len(distinct))
        variants = distinct.take(np.repeat(chosen, n_states))
        variants.codes[target] = np.tile(np.arange(n_states), len(chosen))
        likelihoods = CaseLikelihoods(network, variants)
        shape = (len(chosen), n_states, -1)
        if tails or terms is None:
            step = 1 if likelihoods.pieces.are_exact else -(-source.n_draws // MOST_DRAWS)
            runs = (
                source.log_theta(draws=run)[:, -run.start % step :: step] for run in source.runs(2 * size)
            )
            by_draw = np.hstack([likelihoods(points) for points in runs if points.shape[1]])
        joint = by_draw if terms is None else likelihoods(log(terms[1])) + log(terms[0])
        probabilities[chosen] = shares_of(log_sum_exp(joint.reshape(shape), axis=2))
        if tails:
            by_state = shares_of(by_draw.reshape(shape).swapaxes(1, 2))
            bounds[:, chosen] = interval_of(by_state.swapaxes(1, 2), tails)
    if (unreached := np.isnan(probabilities[:, 0])).any():
        raise DirinetError(
            f"Cannot use {distinct.describe(int(np.argmax(unreached)))}: it is impossible in every draw."
        )
    return Prediction(
        probabilities[group], bounds[:, group] if tails else None, bool(terms and terms.is_exact)
    )


def to_predict(network: Network, solution: Solution, cases: Cases, target: int) -> tuple[Cases, Ints]:
    """The distinct cases without the target, and where each case went.

    A node whose whole family is known is the same factor for every value of the target, so it is left out.
    """
    graph = network._graph
    cases = cases.without(graph, np.arange(len(cases.codes)) == target)
    if network.nodes:
        marks = cases.was_set.copy()
        for v in np.flatnonzero(graph.nodes >= 0):
            marks[v] |= (cases.codes[graph.family(v)] != GAP).all(axis=0)
        cases = replace(cases, intervened=marks)
    distinct, group = cases.distinct()
    refuse_impossible(network, replace(distinct, weights=None), solution.mean > 0, RULED_OUT_BY_PRIOR)
    return distinct, group


def named_in(cases: Cases, target: int) -> list[int]:
    """The target, and the variables that some case shows."""
    return [target, *np.flatnonzero((cases.codes != GAP).any(axis=1)).tolist()]


def _case_runs(n: int, values_each: int, source: Solution | None) -> Iterator[Ints]:
    """Where the draws are too many to keep, each run of cases makes them again. So there the runs are
    long."""
    if source is not None and not source.keeps_all_draws:
        values_each = int(values_each * 48 * VALUES_AT_ONCE / current_limits().memory_bytes)
    return chunks(n, values_each)


def impute(
    network: Network, solution: Solution, cases: Cases, n: int, rng: np.random.Generator
) -> Iterator[Cases]:
    """`n` completions. Each has its own draw of θ, so they vary as much as they should."""
    gaps = GapInference(network, cases)
    usable = _usable_draws(network, solution, cases)
    chosen = None if isinstance(usable, range) else rng.choice(usable, n, replace=n > len(usable))
    for run in chunks(n, solution.layout.size):
        draws = (
            solution.new_log_theta(rng, len(run))
            if chosen is None
            else solution.chosen_draws(np.sort(chosen[run]))
        )
        yield from (gaps.completed(point, rng) for point in draws.T)


class GapProbabilities(NamedTuple):
    """One entry for each state of each gap."""

    cases: Ints
    variables: Ints
    states: Ints
    probabilities: Floats


def gap_probabilities(
    network: Network, solution: Solution, cases: Cases, most_draws: int
) -> GapProbabilities:
    """P(gap | its case, θ) averaged over evenly spaced draws: for a fitted case, the gap's posterior."""
    gaps = GapInference(network, cases)
    usable = _usable_draws(network, solution, cases)
    chosen = np.array(evenly(usable, most_draws))
    total = np.zeros(gaps.starts[-1])
    for run in solution.runs(solution.layout.size):
        report_progress("Averaging over draws", run.start, solution.n_draws)
        if len(within := chosen[(chosen >= run.start) & (chosen < run.stop)]):
            total += sum(map(gaps.probabilities, solution.chosen_draws(within).T))
    sizes = np.diff(gaps.starts)
    states = counting(sizes)
    columns = np.repeat(gaps.cases, sizes), np.repeat(gaps.variables, sizes), states
    order = np.lexsort(columns[::-1])
    return GapProbabilities(columns[0][order], columns[1][order], states[order], total[order] / len(chosen))


def _usable_draws(network: Network, solution: Solution, cases: Cases) -> Ints | range:
    """Which draws have no candidates that rule out one of these cases."""
    refuse_impossible(network, replace(cases, weights=None), solution.mean > 0, RULED_OUT_BY_PRIOR)
    prior = solution.problem.prior
    if not prior.finite:
        return range(solution.n_draws)
    cells = spans(prior.starts, np.array(sorted(prior.finite)))
    supports, which = np.unique(solution.log_theta(cells) > -np.inf, axis=1, return_inverse=True)
    points = np.repeat(point_allowing(solution.layout, solution.mean > 0)[:, None], supports.shape[1], axis=1)
    points[cells] = log(supports * 0.5)
    usable = (CaseLikelihoods(network, cases.distinct()[0])(points) > -np.inf).all(axis=0)
    if not usable.any():
        raise DirinetError("No draw of the candidates makes all these cases possible at once.")
    return np.flatnonzero(usable[which.ravel()])
