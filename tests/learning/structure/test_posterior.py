"""Sampled results are judged at 5 standard errors, so a right sampler fails under one run in a thousand."""

from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from dirinet.learning.structure.convergence import estimate_arcs
from dirinet.learning.structure.exact_posterior import ExactPosterior
from dirinet.learning.structure.sampler import sample_graphs
from dirinet.learning.structure.space import graph_space
from tests.learning.structure import oracle
from tests.learning.structure.problems import VARIANTS, problem


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("score", "n_cases"), [("bdeu", 25), ("k2", 8), ("bdeu", 3000)])
def test_exact_arcs_match_the_sum_over_all_graphs(variant, score, n_cases):
    scorer, space, log_weights = problem(variant, score, n_cases=n_cases)
    posterior = ExactPosterior(space.subset_table(scorer))
    np.testing.assert_allclose(posterior.arcs, oracle.arc_posterior(log_weights, 5), atol=1e-9)
    assert posterior.log_total == pytest.approx(special.logsumexp(log_weights), abs=1e-8)


def test_without_data_every_graph_counts_once():
    posterior = ExactPosterior(np.zeros((10, 512)))
    assert np.exp(posterior.log_total) == pytest.approx(4_175_098_976_430_598_143, rel=1e-11)  # OEIS A003024


def fit_of(graphs, log_weights):
    """The p-value of a chi-squared test on whole graphs, with the rare ones pooled."""
    expected, seen = len(graphs) * oracle.normalised(log_weights), np.zeros(len(log_weights))
    numbers = {tuple(masks): i for i, masks in enumerate(oracle.all_graphs(5).tolist())}
    for graph, count in Counter(graphs).items():
        seen[numbers[tuple(sum(1 << u for u in parents) for parents in graph)]] = count
    assert not seen[expected == 0].any()
    order = np.argsort(-expected)
    pools = np.unique((np.cumsum(expected[order]) - expected[order]) // 40, return_inverse=True)[1]
    pools = np.minimum(pools, pools.max() - 1)
    return stats.chisquare(np.bincount(pools, seen[order]), np.bincount(pools, expected[order])).pvalue


@pytest.mark.parametrize("variant", VARIANTS)
def test_exact_draws_follow_the_posterior(variant):
    scorer, space, log_weights = problem(variant, "k2", n_cases=20)
    graphs = ExactPosterior(space.subset_table(scorer)).draw(10_000, np.random.default_rng(0))
    assert fit_of(graphs, log_weights) > 1e-4
    assert fit_of(graphs, log_weights - 0.3 * oracle.all_arcs(5).sum(axis=(1, 2))) < 1e-4


def disagreement(sample, exact):
    """The largest difference in standard errors, which are never taken below those of independent draws."""
    floor = np.sqrt((exact * (1 - exact) + 1e-3) / len(sample.graphs))
    return np.max(np.abs(sample.arcs.probability - exact) / np.maximum(sample.arcs.error, floor))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_cases", [15, 400])
def test_the_sampler_matches_the_sum_over_all_graphs(variant, n_cases):
    scorer, space, log_weights = problem(variant, "k2", n_cases=n_cases)
    sample = sample_graphs(scorer, space, np.random.default_rng(0), draws=2000, chains=4)
    assert not sample.arcs.faults
    assert disagreement(sample, oracle.arc_posterior(log_weights, 5)) < 5


def test_a_sampler_with_a_slightly_wrong_prior_is_caught():
    scorer, _, log_weights = problem("plain", "k2", n_cases=15)
    sample = sample_graphs(
        scorer, graph_space("ABCDE", prior=0.45), np.random.default_rng(0), draws=2000, chains=4
    )
    assert disagreement(sample, oracle.arc_posterior(log_weights, 5)) > 5


def test_chains_stuck_in_different_graphs_are_not_trusted():
    estimates = estimate_arcs([[((), (0,))] * 100, [((1,), ())] * 100], 0.0)
    assert estimates.probability[0, 1] == 0.5
    assert [fault.split(" is ")[0] for fault in estimates.faults] == [
        "the largest R-hat",
        "the largest Monte Carlo error",
    ]


def test_independent_draws_have_about_their_own_number_as_effective_size():
    present = np.random.default_rng(0).random((20, 500)) < 0.3
    estimates = estimate_arcs([[((), (0,) if arc else ()) for arc in chain] for chain in present], 0.0)
    assert 4_000 < estimates.effective_size[0, 1] < 14_000
    assert estimates.r_hat[0, 1] < 1.01
