"""Predictions and imputations for many cases, averaged over a posterior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Floats, Ints, chunks, log, log_sum_exp, starts_of
from dirinet.core.data.case_inference import CaseLikelihoods, GapInference, refuse_impossible
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.posterior.building import RULED_OUT_BY_PRIOR
from dirinet.core.posterior.solution import Solution
from dirinet.core.progress import report_progress

_MOST_EXACT_VALUES = 100_000_000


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
    distinct, group = _without(cases, target).distinct()
    refuse_impossible(network, replace(distinct, weights=None), solution.mean > 0, RULED_OUT_BY_PRIOR)
    n_states = int(network._families.n_states[target])
    hidden = [network._position(name) for name in network.hidden]
    label_free = target not in hidden and bool((distinct.codes[hidden] == GAP).all())
    terms = solution.term_means(np.arange(solution.layout.n_cells), label_free=label_free)
    if terms is not None and len(terms[0]) > max(solution.n_draws, _MOST_EXACT_VALUES / (len(distinct) + 1)):
        terms = None
    source = solution.label_free if label_free else solution
    draws = source.log_theta() if tails or terms is None else np.zeros((0, 0))
    log_weights, points = (np.zeros(1), draws) if terms is None else (log(terms[0]), log(terms[1]))
    probabilities, bounds = np.empty((len(distinct), n_states)), np.empty((2, len(distinct), n_states))
    for chosen in chunks(len(distinct), n_states * max(points.shape[1], draws.shape[1], len(cases.codes))):
        report_progress("Predicting", chosen[0], len(distinct))
        variants = distinct.take(np.repeat(chosen, n_states))
        variants.codes[target] = np.tile(np.arange(n_states), len(chosen))
        likelihoods = CaseLikelihoods(network, variants)
        joint = likelihoods(points).reshape(len(chosen), n_states, -1)
        probabilities[chosen] = _normalised(log_sum_exp(joint + log_weights, axis=2))
        if tails:
            by_draw = _normalised(
                joint if terms is None else likelihoods(draws).reshape(*joint.shape[:2], -1)
            )
            quantile = np.nanquantile if np.isnan(by_draw).any() else np.quantile
            bounds[:, chosen] = quantile(by_draw, tails, axis=2)
    if (unreached := np.isnan(probabilities[:, 0])).any():
        raise DirinetError(
            f"Cannot use {distinct.describe(int(np.argmax(unreached)))}: it is impossible in every draw."
        )
    return Prediction(probabilities[group], bounds[:, group] if tails else None, terms is not None)


def impute(
    network: Network, solution: Solution, cases: Cases, n: int, rng: np.random.Generator
) -> list[NDArray[np.int16]]:
    """`n` completions of the codes. Each has its own draw of θ, so they vary as much as they should."""
    gaps = GapInference(network, cases)
    if solution.problem.prior.finite:
        draws = _usable_draws(network, solution, cases)
        draws = draws[:, rng.choice(draws.shape[1], n, replace=n > draws.shape[1])]
    else:
        refuse_impossible(network, replace(cases, weights=None), solution.mean > 0, RULED_OUT_BY_PRIOR)
        draws = solution.new_log_theta(rng, n)
    return [gaps.completed(log_theta, rng).codes for log_theta in draws.T]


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
    gaps, draws = GapInference(network, cases), _usable_draws(network, solution, cases)
    draws = draws[:, :: -(-draws.shape[1] // most_draws)]
    total = np.zeros(gaps.starts[-1])
    for done, log_theta in enumerate(draws.T):
        report_progress("Averaging over draws", done, draws.shape[1])
        total += gaps.probabilities(log_theta)
    sizes = np.diff(gaps.starts)
    states = np.arange(len(total)) - np.repeat(starts_of(sizes)[:-1], sizes)
    columns = np.repeat(gaps.cases, sizes), np.repeat(gaps.variables, sizes), states
    order = np.lexsort(columns[::-1])
    return GapProbabilities(
        columns[0][order], columns[1][order], states[order], total[order] / draws.shape[1]
    )


def _usable_draws(network: Network, solution: Solution, cases: Cases) -> Floats:
    """The draws of log θ, without those whose candidates rule out one of these cases."""
    refuse_impossible(network, replace(cases, weights=None), solution.mean > 0, RULED_OUT_BY_PRIOR)
    draws = solution.log_theta()
    if solution.problem.prior.finite:
        supports, which = np.unique(draws > -np.inf, axis=1, return_inverse=True)
        usable = (CaseLikelihoods(network, cases.distinct()[0])(log(supports * 0.5)) > -np.inf).all(axis=0)
        if not usable.any():
            raise DirinetError("No draw of the candidates makes all these cases possible at once.")
        draws = draws[:, usable[which.ravel()]]
    return draws


def _without(cases: Cases, variable: int) -> Cases:
    others = (np.arange(len(cases.codes)) != variable)[:, None]
    marks = None if cases.intervened is None else cases.intervened & others
    return replace(cases, codes=np.where(others, cases.codes, np.int16(GAP)), intervened=marks)


def _normalised(log_joint: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.exp(log_joint - log_sum_exp(log_joint, axis=1)[:, None])
