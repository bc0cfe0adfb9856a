"""`memory_bytes` bounds what questions hold, and answers share their draws whatever it is."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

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
