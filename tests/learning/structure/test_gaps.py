"""Graphs from cases with gaps, against sums over every graph and every way to fill the gaps."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.learning.structure import augmentation
from dirinet.learning.structure.augmentation import sample_with_gaps
from dirinet.learning.structure.completion import Gaps
from dirinet.learning.structure.criteria import CountCriterion
from dirinet.learning.structure.scores import named_rule
from dirinet.learning.structure.space import graph_space
from tests.learning.structure import oracle

N_STATES = np.array([2, 3, 2])
CRITERION = CountCriterion(named_rule("bdeu", 2.0, 0), N_STATES)


def with_gaps():
    """The first and last variables agree in most cases, many of which have a gap."""
    cases = ["??1", "0?0", "12?", "?10", "1?1", "000", "121", "010", "101", "120"]
    codes = np.array([[GAP if c == "?" else int(c) for c in case] for case in cases], np.int16).T.copy()
    intervened = np.zeros(codes.shape, bool)
    intervened[2, [0, 7]] = True
    return codes, intervened


def scores_by_filling(codes, intervened):
    """(fillings, graphs)"""
    scores, gaps = [], np.nonzero(codes == GAP)
    for filling in itertools.product(*map(range, N_STATES[gaps[0]])):
        filled = codes.copy()
        filled[gaps] = filling
        scores.append(oracle.all_scores("bdeu", filled, N_STATES, ess=2.0, intervened=intervened))
    return np.array(scores)


def test_fillings_follow_their_posterior_under_one_graph():
    (codes, intervened), graph, rng = with_gaps(), ((), (0, 2), (0,)), np.random.default_rng(0)
    weights = oracle.normalised(scores_by_filling(codes, intervened)[:, oracle.number_of(graph)])
    expected = weights @ list(itertools.product(*map(range, N_STATES[np.nonzero(codes == GAP)[0]])))
    gaps = Gaps(Cases(codes, intervened=intervened))
    fillings = [gaps.first_filling(N_STATES, rng)]
    for _ in range(3000):
        fillings.append(gaps.refill(fillings[-1], graph, CRITERION, 5, rng))
    batches = np.reshape(fillings[1:], (30, 100, -1)).mean(axis=1)
    assert (np.abs(batches.mean(axis=0) - expected) < 5 * batches.std(axis=0) / np.sqrt(30)).all()


def test_arcs_match_the_sum_over_graphs_and_fillings_and_not_the_complete_cases_alone(monkeypatch):
    monkeypatch.setattr(augmentation, "_SURE_SHARE", 0.6)  # so that, as in a large problem, sets are left out
    codes, intervened = with_gaps()
    gaps, rng = Gaps(Cases(codes, intervened=intervened)), np.random.default_rng(0)
    sample, fillings = sample_with_gaps(CRITERION, gaps, graph_space("ABC"), rng, draws=2000, chains=4)
    exact = oracle.arc_posterior(logsumexp(scores_by_filling(codes, intervened), axis=0), 3)
    dropped = oracle.all_scores("bdeu", codes[:, 5:], N_STATES, ess=2.0, intervened=intervened[:, 5:])
    assert len(fillings) == len(sample.graphs)
    assert (np.abs(sample.arcs.probability - exact) <= 5 * sample.arcs.error).all()
    assert (np.abs(sample.arcs.probability - oracle.arc_posterior(dropped, 3)) > 5 * sample.arcs.error).any()


def test_a_fractional_weight_on_a_case_with_gaps_is_refused():
    with pytest.raises(DirinetError, match=r"whole weight .* case 2 has 0\.5"):
        Gaps(Cases(np.array([[0, GAP]], np.int16), np.array([0.5, 0.5])))
