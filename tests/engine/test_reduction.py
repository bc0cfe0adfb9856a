import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from dirinet.core.data.cases import Cases
from dirinet.engine.data.case_inference import CaseLikelihoods, GapInference
from dirinet.engine.data.reduction import reduce_cases
from dirinet.engine.multinomial import draw_binomial, seed_kernels
from tests import oracle

seeds = st.integers(0, 2**32)


def problem(seed, n=12, gaps=0.45):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=int(rng.integers(1, 7)))
    cases = net.draw_cases(n, rng, gaps)
    codes = np.array([[case.get(v, -1) for case in cases] for v in net.parents], np.int16)
    return rng, net, net.network(), cases, codes


@settings(max_examples=60)
@given(seeds)
def test_likelihood_equals_enumeration_with_weights_and_interventions(seed):
    rng, net, network, cases, codes = problem(seed)
    weights, marks = rng.choice([0, 0.5, 1, 3], len(cases)), (rng.random(codes.shape) < 0.2) & (codes >= 0)
    cuts = [[v for v, cut in zip(net.parents, column, strict=True) if cut] for column in marks.T]
    expected = np.log([net.likelihood(case, cut) for case, cut in zip(cases, cuts, strict=True)])
    encoded, log_theta = Cases(codes, weights, marks), np.log(network._theta)
    assert CaseLikelihoods(network, encoded)(log_theta) == pytest.approx(expected, abs=1e-12)
    for keep_barren in (False, True):
        data = reduce_cases(network, encoded, keep_barren=keep_barren)
        assert data.expected_counts(log_theta)[0] == pytest.approx(weights @ expected, abs=1e-11)
        assert data.log_likelihoods(log_theta[:, None])[0] == pytest.approx(weights @ expected, abs=1e-11)


@settings(max_examples=40)
@given(seeds, st.sampled_from([0, -800]))
def test_expected_counts_equal_enumeration_also_far_below_underflow(seed, shift):
    _, net, network, cases, codes = problem(seed)
    counts = net.expected_counts(cases)
    data = reduce_cases(network, Cases(codes), keep_barren=True)
    ours = data.expected_counts(np.log(network._theta) + shift)[1]
    assert ours == pytest.approx([counts[cell] for cell in net.all_cells()], abs=1e-10)


@settings(max_examples=30)
@given(seeds)
def test_gap_probabilities_equal_enumeration(seed):
    _, net, network, cases, codes = problem(seed)
    gaps = GapInference(network, Cases(codes))
    assert sorted(zip(gaps.variables, gaps.cases, strict=True)) == list(map(tuple, np.argwhere(codes < 0)))
    names = [network.variables[v] for v in gaps.variables]
    expected = [
        net.likelihood(cases[case] | {name: x}) / net.likelihood(cases[case])
        for name, case in zip(names, gaps.cases, strict=True)
        for x in range(net.sizes[name])
    ]
    assert gaps.probabilities(np.log(network._theta)) == pytest.approx(expected, abs=1e-12)


@settings(max_examples=20)
@given(seeds)
def test_reductions_of_batches_add(seed):
    """500 cases also cross the counting kernel's blocks."""
    _, net, network, cases, codes = problem(seed, n=500, gaps=0.2)
    whole = reduce_cases(network, Cases(codes))
    parts = reduce_cases(network, Cases(codes[:, :137])) + reduce_cases(network, Cases(codes[:, 137:]))
    for name in ("starts", "tokens", "weights"):
        np.testing.assert_array_equal(getattr(parts.pieces, name), getattr(whole.pieces, name))
    complete = [
        sum(c.get(v) == x and tuple(map(c.get, net.parents[v])) == u for c in cases)
        for v, u, x in net.all_cells()
    ]
    assert whole.counts.tolist() == parts.counts.tolist() == complete


def test_cost_follows_distinct_pieces():
    network = dn.Network("A -> B -> C -> D -> E", dict.fromkeys("ABCDE", 2))
    codes = np.tile(np.array([[-1, 0, -1, 1, -1], [-1, 0, -1, 0, 1]], np.int16).T, 500)
    assert reduce_cases(network, Cases(codes)).pieces.weights.tolist() == [1000, 500, 500]


def test_parents_with_one_state_do_not_overflow_a_mask():
    constants = [f"K{i}" for i in range(40)]
    states = dict.fromkeys(constants, 1) | {"A": 2, "B": 2}
    tables = dict.fromkeys(constants, (1.0,)) | {"A": [0.3, 0.7], "B": [[0.8, 0.2], [0.4, 0.6]]}
    network = dn.Network({"B": [*constants, "A"]}, states, tables=tables)
    data = {name: [None] for name in states} | {"B": [2]}
    assert dn.log_likelihood(network, data) == pytest.approx(math.log(0.48))


@pytest.mark.parametrize("weight", [1, 7, 4000])
def test_sampled_counts_average_to_expected_counts(weight):
    """Under 100 cells at 4.5 standard errors: under 0.1% false alarms."""
    rng, _, network, _, codes = problem(5)
    data = reduce_cases(network, Cases(codes, np.full(codes.shape[1], float(weight))))
    log_theta = np.log(network._theta)
    expected = data.expected_counts(log_theta)[1]

    def largest_z(at):
        draws = np.array([data.completed(at, int(rng.integers(2**32))).counts for _ in range(2000)])
        assert (draws == draws.round()).all()
        error = np.sqrt(np.maximum(draws.var(axis=0), 1 / 100) / len(draws))
        return np.abs((draws.mean(axis=0) - expected) / error).max()

    assert largest_z(log_theta) < 4.5
    assert largest_z(log_theta * 0.7) > 4.5


def test_completed_cases_follow_their_joint_distribution():
    rng = np.random.default_rng(4)
    net = oracle.random_net(rng, n=4, density=1)
    network, n = net.network(), 20_000
    codes = np.array([[0 if v == "V3" else -1] * n for v in net.parents], np.int16)
    drawn = GapInference(network, Cases(codes)).completed(np.log(network._theta), rng).codes
    worlds = list(net.worlds({"V3": 0}))
    seen = [(list(world.values()) == drawn.T).all(axis=1).sum() for world in worlds]
    expected = np.array([n * net.weight(world) / net.likelihood({"V3": 0}) for world in worlds])
    assert stats.chisquare(seen, expected).pvalue > 0.001
    independent = np.array([rng.permutation(line) for line in drawn])
    seen = [(list(world.values()) == independent.T).all(axis=1).sum() for world in worlds]
    assert stats.chisquare(seen, expected).pvalue < 0.001


@pytest.mark.parametrize(("n", "p"), [(10, 0.3), (25, 0.5), (1000, 0.004), (10**9, 0.7)])
def test_binomial_draws_have_the_right_distribution(n, p):
    seed_kernels(1)
    draws = np.array([draw_binomial(float(n), p) for _ in range(20_000)])
    jitter = np.random.default_rng(1).random(len(draws))

    def p_value(size):
        return stats.kstest(
            stats.binom.cdf(draws - 1, size, p) + jitter * stats.binom.pmf(draws, size, p), "uniform"
        ).pvalue

    assert p_value(n) > 0.001
    assert p_value(n + math.ceil(0.1 * math.sqrt(n / p))) < 0.001


def test_a_gap_in_a_parent_with_one_state_loses_no_counts():
    network = dn.Network("K -> A", {"K": 1, "A": 2}, hidden=["K"])
    cases = Cases(np.array([[-1, -1, -1], [0, 0, 1]], np.int16))
    assert reduce_cases(network, cases).counts.tolist() == [3, 2, 1]
    logs = np.log([1, 0.3, 0.7])
    assert CaseLikelihoods(network, cases)(logs).tolist() == pytest.approx(logs[[1, 1, 2]])
