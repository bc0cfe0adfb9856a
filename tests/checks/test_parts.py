"""The pieces of the analyses, against enumeration and SciPy."""

import itertools
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from dirinet.analytic import rows
from dirinet.checks.fit.calibration import calibration_curve, check_variables
from dirinet.checks.fit.held_out import LeavingOut, Predictions, predictions
from dirinet.checks.fit.pairs import candidate_sources, check_pairs
from dirinet.checks.fit.samples import individuals
from dirinet.checks.prior.other_priors import distance
from dirinet.checks.variance import expression_gradient
from dirinet.core.data.cases import Cases
from dirinet.engine.queries import Query
from dirinet.formats.tables import read_cases
from dirinet.questions.answers import Operation
from dirinet.questions.question import Eliminated
from tests.oracle import as_prior, random_net, random_priors

seeds = st.integers(0, 10**6)


@settings(max_examples=15)
@given(seeds, st.sampled_from(["+", "-", "*", "/", "**"]))
def test_gradients_match_finite_differences_of_enumeration(seed, symbol):
    net = random_net(np.random.default_rng(seed))
    network = net.network()

    def slow(net):
        a = net.probability({"V1": [0], "V3": [1]}) / net.probability({"V3": [1]})
        b = net.probability({"V3": [0]}, do={"V1": 1})
        return {"+": a + b, "-": a - b, "*": a * b, "/": a / b, "**": a**b}[symbol]

    first, second = (
        Eliminated(Query.about(network, text)) for text in ("V1=s0 | V3=s1", "V3=s0 | do(V1=s1)")
    )
    value, gradient = expression_gradient(Operation(symbol, first, second), network._theta)
    assert value == pytest.approx(slow(net))
    for cell, (v, u, x) in enumerate(net.all_cells()):
        if x:  # move probability from the row's first state, so that it stays a distribution
            up, down = deepcopy(net), deepcopy(net)
            for moved, step in ((up, 1e-7), (down, -1e-7)):
                moved.rows[v, u][x] += step
                moved.rows[v, u][0] -= step
            slope = (slow(up) - slow(down)) / 2e-7
            assert gradient[cell] - gradient[cell - x] == pytest.approx(slope, rel=1e-4, abs=1e-6)


@settings(max_examples=15)
@given(seeds)
def test_predictions_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng)
    network, cases = net.network(), net.draw_cases(6, rng, gaps=0.3)
    found = predictions(network, read_cases(net.frame(cases), network).cases, network._theta)
    assert found.happened.sum() == sum(map(len, cases))
    for case, variable, state, probability, happened in zip(*found, strict=True):
        name = network.variables[variable]
        rest = {v: x for v, x in cases[case].items() if v != name}
        assert probability == pytest.approx(net.likelihood(rest | {name: state}) / net.likelihood(rest))
        assert happened == (cases[case][name] == state)


@settings(max_examples=10)
@given(seeds)
def test_leaving_out_complete_cases_equals_a_refit(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng)
    frame, prior = net.frame(net.draw_cases(30, rng)), as_prior(net, random_priors(net, rng))
    whole, rest = (dn.fit(net.network(), part, prior=prior)._fitted for part in (frame, frame[7:]))
    without = LeavingOut(whole.model, whole.solution).mean_without(whole.cases.take(np.arange(7)))
    assert without == pytest.approx(rest.solution.mean)


def test_leaving_out_nothing_keeps_what_a_hierarchical_prior_has_learned():
    truth = dn.Network("A -> B", {"A": 12, "B": 2}, tables={"A": [1 / 12] * 12, "B": [[0.9, 0.1]] * 12})
    fitted = dn.fit(truth, truth.simulate(60, seed=1), prior=dn.Hierarchical(), seed=1)._fitted
    solution = fitted.solution
    mean = LeavingOut(fitted.model, solution).mean_without(fitted.cases.take(np.arange(0)))
    unpooled = rows.bayesian_estimate(rows.posterior(solution.problem.prior, solution.counts))
    assert np.abs(mean - solution.mean).max() < np.abs(unpooled - solution.mean).max() / 3


def g_squared(x, y, strata):
    total = 0.0
    for stratum in set(strata):
        table = stats.contingency.crosstab(x[strata == stratum], y[strata == stratum]).count
        total += stats.chi2_contingency(table, correction=False, lambda_=0).statistic
    return total


def test_pair_discrepancies_and_their_replicates_match_shuffling_by_hand():
    network = dn.Network("U -> Y, X -> Z, Y -> Z, X -> U", {"U": 2, "Y": 3, "X": 4, "Z": 1})
    rng = np.random.default_rng(1)
    u, y, x = (rng.choice(len(p), 40, p=p) for p in ([0.7, 0.3], [0.6, 0.3, 0.1], [0.4, 0.1, 0.3, 0.2]))
    found = check_pairs(network, [Cases(np.array([u, y, x, 0 * x], np.int16))], 4000, rng)
    assert [(*found.sources, *found.targets)] == [(2, 1)]
    assert found.observed[0] == pytest.approx(g_squared(x, y, u))
    shuffled = []
    for _ in range(400):
        for stratum in (0, 1):
            y[u == stratum] = rng.permutation(y[u == stratum])
        shuffled.append(g_squared(x, y, u))
    assert abs(found.replicated[0] - np.mean(shuffled)) < 3.5 * np.std(shuffled) * np.sqrt(1 / 400 + 1 / 4000)


@given(seeds)
def test_candidate_arcs_are_those_that_are_new_and_make_no_cycle(seed):
    network = random_net(np.random.default_rng(seed), n=5).network()
    names, found = network.variables, candidate_sources(network)
    for a, b in itertools.permutations(range(5), 2):
        try:
            dn.Network([*network.arcs, (names[a], names[b])])
            allowed = (names[a], names[b]) not in network.arcs
        except dn.DirinetError:
            allowed = False
        assert (a in found[b]) == allowed


@given(*[st.lists(st.integers(-5, 5), min_size=1, max_size=30)] * 2)
def test_distance_is_kolmogorovs(first, second):
    gaps = [abs(np.mean(np.less_equal(first, x)) - np.mean(np.less_equal(second, x))) for x in range(-5, 6)]
    assert distance(np.array(first, float), np.array(second, float)) == pytest.approx(max(gaps))


def test_distance_ignores_rounding_and_undefined_draws():
    assert distance(np.array([0.3, 0.3, np.nan]), np.array([0.1 + 0.2])) == 0
    assert distance(np.array([1.0, np.inf]), np.array([1.0, 1.0])) == 0.5


@pytest.mark.parametrize("scale", [1, 1e9, 1e18])
def test_individuals_follow_the_weights(scale):
    cases = Cases(np.array([[0, 1, 2]], np.int16), np.array([300.0, 0, 700]) * scale)
    drawn = Counter(individuals(cases, 1000, np.random.default_rng(1)).codes[0].tolist())
    assert (drawn.total(), drawn[1]) == (1000, 0)
    assert abs(drawn[0] - 300) <= (0 if scale == 1 else 3.5 * np.sqrt(210))


def test_calibration_worked_by_hand():
    """1,000 cases are each given 0.85 for a state that half of them have."""
    first = np.arange(1000) % 2 == 0
    found = Predictions(
        np.repeat(np.arange(1000), 2),
        np.zeros(2000, int),
        np.tile([0, 1], 1000),
        np.tile([0.85, 0.15], 1000),
        np.column_stack([first, ~first]).ravel(),
    )
    curve, checks = calibration_curve(found), check_variables(found, 0.05, 1e15)
    assert np.array(curve) == pytest.approx(
        np.array([[1000] * 2, [0.15, 0.85], [0.5] * 2, [0.25**0.5 / 1000**0.5] * 2])
    )
    assert checks.log_loss[0] == pytest.approx(-np.log(0.85 * 0.15) / 2)
    assert checks.baseline[0] == pytest.approx(np.log(2))
    assert np.log(checks.p[0]) == pytest.approx(np.log(4) + stats.binom.logsf(499, 1000, 0.2))
