"""`memory_bytes` bounds what questions hold, and answers share their draws whatever it is."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


@contextmanager
def holding_at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


def square(n, **options):
    data = pd.DataFrame(np.random.default_rng(0).integers(n, size=(500, 2)), columns=["A", "B"])
    return dn.fit(dn.Network("A -> B", dict.fromkeys("AB", range(n))), data, seed=1, **options), data


def test_one_cell_of_a_large_table_draws_little_more_than_its_row():
    post, _ = square(200)
    square(3)[0].query("B=1 | A=2").interval()  # compiles
    with holding_at_most(100e6):  # the whole table's draws are 1,280 MB
        answer = post.query("B=1 | A=2")
        assert answer.mean == pytest.approx(answer.predictive, abs=4 * answer.sd / np.sqrt(4000))


def test_answers_share_their_draws_when_none_can_be_kept():
    post, data = square(70, draws=100)
    wanted = post.query("B=1").draws, post.predict(data[:3], "B", interval=0.9), post.beliefs("B=2")
    post, _ = square(70, draws=100)
    with dn.limits(memory_bytes=12e6), holding_at_most(24e6):  # one copy of the draws is 16 MB
        assert post.query("B=1").draws == pytest.approx(wanted[0], rel=1e-12)
        pd.testing.assert_frame_equal(post.predict(data[:3], "B", interval=0.9), wanted[1])
        pd.testing.assert_frame_equal(post.beliefs("B=2"), wanted[2])
        gaps = pd.DataFrame({"A": [None], "B": [2]})
        shares = post.gap_probabilities(gaps)["probability"]
        assert shares.tolist() == pytest.approx(wanted[2].loc["A", "mean"].tolist())
        assert len(post.impute(gaps, n=3, seed=1)) == 3
    parts = sum(post.query({"A": a, "B": 1}).draws for a in range(70))
    assert parts == pytest.approx(wanted[0], rel=1e-12)


def test_many_small_questions_do_not_add_up():
    names = [f"x{i}" for i in range(60)]
    data = pd.DataFrame(np.random.default_rng(0).integers(5, size=(200, 61)), columns=["class", *names])
    post = dn.fit([("class", name) for name in names], data, seed=1)
    first = post.query("class=1 | x0=1").draws
    with dn.limits(memory_bytes=20e6), holding_at_most(20e6):  # all the draws are 48 MB
        for name in names:
            post.query({"class": 1}, {name: 1})
        assert post.query("class=1 | x0=1").draws.tolist() == first.tolist()


def two_states(**emissions):
    moves = {"start": [0.5, 0.5], "transition": [[0.5, 0.5]] * 2}
    return dn.HMM(2, tables=moves | {"emission": emissions.pop("table")}, **emissions)


def test_the_plan_for_many_sequences_of_numbers_is_made_in_parts():
    normal = {f"{name} | state={s}": value for s in "12" for name, value in (("intercept", 0), ("sd", 1))}
    model, x = two_states(numeric=["x"], table=normal), np.random.default_rng(0).normal(size=200_000)
    steps = pd.DataFrame({"x": x, "sequence": np.arange(len(x)) // 200})
    dn.log_likelihood(model, steps[:60_000])  # compiles
    with dn.limits(memory_bytes=40e6), holding_at_most(40e6):  # one plan for them all takes over 100 MB
        assert dn.log_likelihood(model, steps) == pytest.approx(stats.norm.logpdf(x).sum())


def test_one_long_sequence_of_symbols_needs_no_whole_list_of_factors():
    model, n = two_states(symbols=["a", "b"], table=[[0.5, 0.5]] * 2), 300_000
    steps = [np.array(["a", "b"])[np.arange(n) % 2]]
    dn.log_likelihood(model, steps)
    with holding_at_most(250 * n):
        assert dn.log_likelihood(model, steps) == pytest.approx(-n * np.log(2))


def test_what_cannot_be_split_is_refused():
    x = np.random.default_rng(0).normal(size=5000)
    with dn.limits(memory_bytes=2e6), pytest.raises(dn.LimitError, match="one sequence's gaps"):
        dn.estimate(dn.HMM(2, numeric=["x"]), {"x": x}, restarts=1, max_iter=1)
    with dn.limits(memory_bytes=1e6), pytest.raises(dn.LimitError, match="gaps needs 1,1"):
        dn.log_likelihood(two_states(symbols=[0, 1], table=[[0.5, 0.5]] * 2), [(x > 0).astype(int)])
    with dn.limits(memory_bytes=200_000), pytest.raises(dn.LimitError, match="with gaps needs 23"):
        dn.estimate(dn.HMM(2), list((x > 0).reshape(100, 50)), restarts=1, max_iter=1)


def test_a_number_is_predicted_in_runs_however_few_the_draws():
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.normal(size=(40_000, 3)).cumsum(axis=1), columns=list("xyz"))
    data = full.mask(rng.random(full.shape) < 0.3)
    post = dn.fit(dn.Network("x -> y -> z", numeric=list("xyz")), full[:500], draws=5, chains=2, seed=0)
    with dn.limits(memory_bytes=10e6):
        predicted = post.predict(data, "y")
    assert np.allclose(predicted[-50:], post.predict(data[-50:], "y"))
