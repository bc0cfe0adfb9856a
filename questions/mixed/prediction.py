"""Predictions of a number for many cases: its mean with an interval, and an interval for a new value."""

from typing import NamedTuple

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Bools, Floats, chunks, evenly
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.factors import ancestors
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import Draws, interval_of, shares_of, weighted_mean
from dirinet.questions.prediction import MOST_DRAWS, named_in, to_predict

_DRAWS_IF_SAMPLED = 200


class NumberPrediction(NamedTuple):
    values: Floats
    """By case: the mean; and with an interval, its ends and those of a new value."""
    notes: tuple[str, ...]
    """How it is approximate, if it is."""


def predict_number(
    network: Network, solution: Solution, cases: Cases, target: int, tails: tuple[float, float] | None
) -> NumberPrediction:
    """In closed form where only the target's own conjugate node is read, and elsewhere from draws."""
    graph = network._graph
    (distinct, group) = to_predict(network, solution, cases, target)
    at = int(graph.nodes[target])
    values = np.empty((5 if tails else 1, len(distinct)))
    notes = []
    is_plain = _reads_only_its_node(network, distinct, target) & solution.predicts_exactly(at)
    if is_plain.any():
        node = solution.layout.nodes[at]
        parents = [
            distinct.values(graph, v)[None, is_plain, None] for v in graph.members[graph.of(target)][:-1]
        ]
        after = solution.nodes[at].posterior
        values[:, is_plain] = closed_forms_of(node).prediction(node, after, parents, tails or ())
    if len(rest := np.flatnonzero(~is_plain)):
        source = Draws(network, solution).drawn_for(named_in(distinct, target))
        points = source.chosen_draws(np.arange(0, source.n_draws, -(-source.n_draws // MOST_DRAWS)))
        is_normal, is_sampled = True, False
        for run in chunks(len(rest), 4 * max(points.shape[1], 250)):  # the plan needs room too
            report_progress("Predicting", run[0], len(rest))
            values[:, rest[run]], beliefs = _from_draws(
                network, distinct.take(rest[run]), target, points, tails
            )
            is_normal &= beliefs.is_exact or beliefs.is_sampled
            is_sampled |= beliefs.is_sampled
        n = counted(int((~is_plain[group]).sum()), "case")
        notes.append(
            f"The predictions for {n} are averages over {points.shape[1]:,} draws, and so approximate."
        )
        if is_sampled:
            notes.append(
                "Some cases lack too many categories to list their settings. Those are sampled, at up to "
                f"{_DRAWS_IF_SAMPLED} of the draws, so the predictions are rougher."
            )
        if tails and not is_normal:
            notes.append(
                "Where a missing number enters a regression or a curved term, the interval for a new value "
                "takes its distribution as normal about each mode."
            )
    return NumberPrediction(values.T[group], tuple(notes))


def _reads_only_its_node(network: Network, cases: Cases, target: int) -> Bools:
    """By case: whether the target's parents are all known, and nothing below it is observed."""
    graph = network._graph
    below = [v for v in range(len(network.variables)) if target in ancestors(network, [v])]
    is_seen = cases.codes != GAP
    return is_seen[graph.members[graph.of(target)][:-1]].all(axis=0) & ~is_seen[below].any(axis=0)


def _from_draws(
    network: Network, cases: Cases, target: int, points: Floats, tails: tuple[float, float] | None
) -> tuple[Floats, NumericBeliefs]:
    """Each case weighs the draws by its own likelihood, since it is evidence about θ too."""
    beliefs = NumericBeliefs(network, cases, (np.arange(len(network.variables)) == target)[:, None])
    if beliefs.is_sampled:
        points = evenly(points.T, _DRAWS_IF_SAMPLED).T
    mixtures = beliefs(points)
    log_likelihoods = CaseLikelihoods(network, cases)(points)[beliefs.cases]
    shares = shares_of(log_likelihoods)
    found = [weighted_mean(mixtures.mean, shares)]
    if tails:
        found += [*interval_of(mixtures.mean, tails), *(mixtures.quantile(tail, shares) for tail in tails)]
    return np.array(found)[:, np.argsort(beliefs.cases)], beliefs
