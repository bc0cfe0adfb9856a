"""The kernels and the reduction, against every hidden path."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import dirinet as dn
from dirinet.core.arrays import log
from dirinet.core.sequences.data import Sequences, numbered
from dirinet.engine.data.reduction import reduce_cases
from dirinet.engine.data.simulation import blank_cases, simulated, simulated_like
from dirinet.engine.fast.chain_factors import exponentiate
from dirinet.engine.filtering import Filter
from dirinet.posterior.problem import Problem
from dirinet.posterior.resolution import resolve_prior
from dirinet.questions.time.averaging import Tables, likeliest_paths, state_beliefs
from tests.engine.sequences import oracle
from tests.engine.sequences.problems import encoded, flat, model_of, random_steps, random_tables

seeds = st.integers(0, 2**32)
quick = settings(max_examples=150)


def decoded(model, data):
    """The filtered states, the log probability so far, the smoothed states, and the likeliest path."""
    tables = Tables(model, model._point[None])
    filtered, smoothed = (state_beliefs(tables, data, [0], smooth=s).probability for s in (False, True))
    so_far = Filter(model, data, np.zeros((len(data.codes), 1), bool))(model._point)[1]
    return filtered, so_far, smoothed, likeliest_paths(tables, data)[0]


def problem(seed):
    rng = np.random.default_rng(seed)
    n_states, sizes = int(rng.integers(1, 4)), [[2], [4], [3, 2]][rng.integers(3)]
    tables = random_tables(rng, n_states, sizes, zeros=rng.choice([0, 0, 0.3]))
    sequences = [random_steps(rng, n_states, sizes, rng.integers(6)) for _ in range(rng.integers(4))]
    return tables, sequences + sequences[:1], rng


@quick
@given(seeds)
def test_likelihood_and_expected_counts(seed):
    tables, sequences, rng = problem(seed)
    model, weights = model_of(tables), rng.choice([0, 0.5, 1, 3], len(sequences))
    layout, log_theta = model._layout, log(model._theta)
    value, counts = oracle.expected_counts(tables, sequences, weights)
    data = encoded(sequences, len(tables) - 2, weights)
    for sharp in (data, model._sharpened(data, model._theta > 0)):
        short = reduce_cases(model, sharp)
        assert short.expected_counts(log_theta)[0] == pytest.approx(value)
        assert short.log_likelihoods(log_theta[:, None])[0] == pytest.approx(value)
        if counts is not None:
            whole = reduce_cases(model, sharp, keep_barren=True)
            assert whole.expected_counts(log_theta)[1] == pytest.approx(flat(layout, counts))


@quick
@given(seeds)
def test_completions_add_up_to_each_piece_and_stay_in_its_group(seed):
    tables, sequences, rng = problem(seed)
    model = model_of(tables)
    layout, theta = model._layout, model._theta
    pieces = reduce_cases(model, encoded(sequences, len(tables) - 2)).pieces
    if len(pieces):
        free = rng.random(layout.n_rows) < 0.6
        of_row, of_piece = pieces.components(layout.row_of_cell, free)
        values, read = np.exp(pieces.log_likelihoods(log(theta)[:, None])[:, 0]), set()
        for piece, number in enumerate(pieces.n_completions()):
            cells = pieces.completions(piece)
            assert len(cells) == number
            assert theta[cells].prod(axis=1).sum() == pytest.approx(values[piece])
            rows = [row for row in np.unique(layout.row_of_cell[cells]) if free[row]]
            assert set(of_row[rows]) == {of_piece[piece]} - {-1}
            read.update(rows)
        assert read == set(np.flatnonzero(of_row >= 0))


@quick
@given(seeds)
def test_filtering_smoothing_and_viterbi(seed):
    tables, sequences, _ = problem(seed)
    model = model_of(tables)
    sequences = [steps for steps in sequences if sum(oracle.joint(tables, steps).values())]
    (filtered, so_far, smoothed, path), at = decoded(model, encoded(sequences, len(tables) - 2)), 0
    for steps in sequences:
        whole = oracle.joint(tables, steps)
        assert whole[tuple(path[at : at + len(steps)])] == pytest.approx(max(whole.values()))
        for t in range(len(steps)):
            early = oracle.joint(tables, steps[: t + 1])
            assert math.exp(so_far[at]) == pytest.approx(sum(early.values()))
            for state in range(len(tables[0])):
                for found, by_path in ((filtered, early), (smoothed, whole)):
                    expected = oracle.share(by_path, lambda p, t=t, state=state: p[t] == state)
                    assert found[at, state] == pytest.approx(expected)
            at += 1


@pytest.mark.parametrize("n_states", [4, 5, 8, 9, 13])
@pytest.mark.parametrize("zeros", [0, 0.4])
def test_many_states_over_many_steps(n_states, zeros):
    """Lines of one vector and of several, often rescaled, against the recursions in logarithms."""
    rng = np.random.default_rng(n_states)
    tables, symbols = random_tables(rng, n_states, [6], zeros), rng.integers(6, size=300)
    tables[2] = rng.dirichlet(np.ones(6), n_states)
    start, move, emitted = log(tables[0]), log(tables[1]), log(tables[2])[:, symbols].T
    before, after = [start + emitted[0]], [np.zeros(n_states)]
    for ahead, behind in zip(emitted[1:], emitted[:0:-1], strict=True):
        before.append(logsumexp(before[-1][:, None] + move, axis=0) + ahead)
        after.insert(0, logsumexp(move + behind + after[0], axis=1))
    value, before, after = logsumexp(before[-1]), np.array(before), np.array(after)
    states = np.exp(before + after - value)
    moves = np.exp(before[:-1, :, None] + move + (emitted + after)[1:, None] - value).sum(axis=0)
    model = model_of(tables)
    data = reduce_cases(model, encoded([[(None, symbol) for symbol in symbols]], 1))
    for _ in range(2):  # the second pass works in the memory of the first
        found, counts = data.expected_counts(log(model._theta))
        assert found == pytest.approx(value, rel=1e-12)
        np.testing.assert_allclose(
            counts, np.r_[states[0], moves.ravel(), (states.T @ np.eye(6)[symbols]).ravel()], atol=1e-9
        )
    drawn = np.array([data.completed(log(model._theta), seed).counts for seed in range(400)])
    assert (np.abs(drawn.mean(axis=0) - counts) <= 5 * np.sqrt((drawn.var(axis=0) + 0.02) / 400)).all()


def test_the_exponential_of_vectors():
    values = np.r_[
        np.random.default_rng(0).uniform(-708, 708, 4000), np.linspace(-1, 1, 400), 0, -1e-300, -800, -np.inf
    ]
    exponentiate(found := values.copy())
    np.testing.assert_allclose(found, np.exp(values), rtol=5e-16)


@pytest.mark.slow
def test_chains_run_on_a_processor_without_vector_extensions(tmp_path):
    script = "from tests.engine.sequences.test_passes import *; test_many_states_over_many_steps(5, 0.4)"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | generic, check=True)


def drawn_counts_z(tables, drawn_from, weight, tiny=False):
    """The largest error of the mean drawn counts, in standard errors."""
    steps = [(None, 0), (None, None), (None, 2), (1, 1), (None, 0), (None, 1)]
    model, rng = model_of(drawn_from), np.random.default_rng(1)
    data, log_theta = reduce_cases(model, encoded([steps], 1, [weight])), log(model._theta)
    if tiny:  # a start that is all but impossible sends the kernel into logarithms
        log_theta[log_theta == -np.inf] = -5000
    draws = np.array([data.completed(log_theta, int(rng.integers(2**32))).counts for _ in range(3000)])
    assert (draws == draws.round()).all()
    assert (draws.sum(axis=1) == 11 * weight).all()
    errors = draws.mean(axis=0) - flat(model._layout, oracle.expected_counts(tables, [steps], [weight])[1])
    return np.abs(errors / (draws.std(axis=0) / math.sqrt(len(draws)) + 1e-9)).max()


@pytest.mark.parametrize("tiny", [False, True])
@pytest.mark.parametrize("weight", [1, 40])
def test_backward_sampling_has_the_expected_counts(weight, tiny):
    """21 cells at 4.5 standard errors: a false alarm 1 time in 7,000. A transposed table is caught."""
    tables = random_tables(np.random.default_rng(0), 3, [3])
    tables[0], tables[1] = (
        np.array([0.3, 0.7, 0]),
        np.array([[0.2, 0.7, 0.1], [0.1, 0.2, 0.7], [0.7, 0.1, 0.2]]),
    )
    assert drawn_counts_z(tables, tables, weight, tiny) < 4.5
    assert drawn_counts_z(tables, [tables[0], tables[1].T, tables[2]], weight, tiny) > 4.5


def test_a_state_far_below_the_smallest_number_comes_back():
    """Two chains that never meet. After 2,000 steps one has 10^-1908 of the belief, and then it wins."""
    model = model_of([[0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]]])
    data, log_theta = encoded([[(None, 0)] * 2000 + [(None, 1)] * 2001], 1), log(model._theta)
    value, counts = reduce_cases(model, data).expected_counts(log_theta)
    assert value == pytest.approx(math.log(0.5) + 2000 * math.log(0.09), rel=1e-12)
    assert counts[:6] == pytest.approx([0.1, 0.9, 400, 0, 0, 3600])
    filtered, _, smoothed, path = decoded(model, data)
    assert smoothed == pytest.approx(np.tile([0.1, 0.9], (4001, 1)))
    assert filtered[-1] == pytest.approx([0.1, 0.9])
    assert path.all()


def test_cells_below_the_smallest_number_and_rows_that_do_not_sum_to_one():
    """Lowering every cell by the same factor changes the likelihood by a known amount, and no count."""
    tables, steps = random_tables(np.random.default_rng(0), 3, [4]), [(None, 0), (None, 3), (None, 1)]
    model = model_of(tables)
    value, counts = oracle.expected_counts(tables, [steps], [1])
    for shift in (-1, -200, -900):
        data = reduce_cases(model, encoded([steps], 1))
        found = data.expected_counts(log(model._theta) + shift)
        assert found[0] == pytest.approx(value + 6 * shift)
        assert found[1] == pytest.approx(flat(model._layout, counts))


def test_known_states_cut_sequences_and_equal_pieces_merge():
    model = model_of(random_tables(np.random.default_rng(0), 2, [2]))
    layout = model._layout
    data = reduce_cases(model, encoded([[(0, 0), (None, 1)] * 50 + [(0, 0), (None, None)]], 1))
    assert data.pieces.weights.tolist() == [50]
    assert data.counts.tolist() == [1, 0, 0, 0, 0, 0, 51, 0, 0, 0]
    assert data.pieces.known_states("state") == {0}
    assert data.n_cases == 101
    assert Problem(layout, resolve_prior(layout, None), data).n_groups == 1


def test_simulation_follows_the_tables():
    """Each cell's share of its row, within 4.5 standard errors."""
    rng = np.random.default_rng(0)
    model = model_of(random_tables(rng, 3, [4, 2], zeros=0.2))
    layout, theta = model._layout, model._theta
    counts = reduce_cases(
        model, simulated(model, log(theta), numbered(blank_cases(model, 100_000), 5), rng)
    ).counts
    totals = resolve_prior(layout, None).totals(counts)
    assert (np.abs(counts - totals * theta) <= 4.5 * np.sqrt(totals * theta * (1 - theta))).all()
    like = encoded([random_steps(rng, 3, [4, 2], n) for n in (9, 0, 30)], 2)
    again = simulated_like(model, log(theta), like, rng)
    assert np.array_equal(again.codes < 0, like.codes < 0)
    assert not np.array_equal(again.codes, like.codes)


def test_forty_items_of_one_state_are_filtered_one_at_a_time():
    """Only the first item is seen, so the others' beliefs follow from the state's."""
    rng = np.random.default_rng(0)
    items = [f"y{i}" for i in range(40)]
    arcs = ", ".join(["lag(s) -> s", *(f"s -> {item}" for item in items)])
    model = dn.Dynamic(arcs, {"s": 2} | dict.fromkeys(items, 3), ["s"])
    theta = np.concatenate([rng.dirichlet(np.ones(n)) for n in np.diff(model._layout.row_starts)])
    model = model._with_theta(theta)
    tables = Tables(model, model._point[None])
    codes = np.full((41, 3), -1, np.int16)
    codes[model._position("y0"), :2] = 2
    data = Sequences(codes, starts=np.array([0, 3]), names=np.ones(1), times=np.arange(3))
    state = state_beliefs(tables, data, [model._position("s")], smooth=False).probability
    others = state_beliefs(tables, data, list(map(model._position, items[1:])), smooth=False)
    emitted = np.hstack([model.tables[item] for item in items[1:]])
    assert others.probability == pytest.approx(state @ emitted)
