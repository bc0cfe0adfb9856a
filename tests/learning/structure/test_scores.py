import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dirinet.learning.structure.scores import SCORE_NAMES, family_score, graph_score, squeeze
from tests.learning.structure import oracle
from tests.learning.structure.problems import scorer_for


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(SCORE_NAMES),
    n_states=st.lists(st.integers(1, 5), min_size=1, max_size=5),
    n_cases=st.integers(0, 40),
    weights=st.sampled_from([None, (0, 1, 3, 700), (0.125, 1), (0.1, 0.7, 1.3)]),
    intervenes=st.booleans(),
    limit=st.integers(0, 4),
    seed=st.integers(0, 99),
)
def test_all_three_routes_give_the_textbook_score(name, n_states, n_cases, weights, intervenes, limit, seed):
    (codes, n_states), rng = oracle.random_cases(seed, n_cases, n_states), np.random.default_rng(seed)
    data = {"ess": 2.5, "weights": weights and rng.choice(np.array(weights, float), n_cases)}
    data["intervened"] = rng.random(codes.shape) < 0.3 if intervenes else None
    scorer, n = scorer_for(name, codes, n_states, **data), len(n_states)
    table = scorer.subset_table(limit)
    for child, mask in np.ndindex(n, 2**n):
        parents = oracle.parents_in(mask)
        if child in parents:
            continue
        expected = pytest.approx(oracle.local_score(name, codes, n_states, child, parents, **data), abs=1e-8)
        assert family_score(scorer, child, parents) == expected
        assert len(parents) > limit or table[child, squeeze(mask, child)] == expected
        assert not parents or scorer.extensions(child, parents[1:], np.array(parents[:1]))[0] == expected


def test_k2_counts_nothing_for_rows_without_cases():
    codes = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 2, 2]], np.int16)
    assert family_score(scorer_for("k2", codes, [2, 2, 3]), 2, (0, 1)) == pytest.approx(math.log(1 / 72))


@pytest.mark.parametrize("ess", [1e5, 3e5, 1e14, 1e300])
def test_a_huge_equivalent_sample_size_keeps_its_precision(ess):
    scorer = scorer_for("bdeu", np.array([[0] * 30 + [1] * 10], np.int16), [2], ess)
    case_by_case = sum(math.log((ess / 2 + (i if i < 30 else i - 30)) / (ess + i)) for i in range(40))
    assert family_score(scorer, 0, ()) == pytest.approx(case_by_case, abs=1e-8)


def test_exponents_below_the_smallest_float_still_score():
    codes = np.random.default_rng(0).integers(2, size=(1201, 10)).astype(np.int16)
    score = family_score(scorer_for("bdeu", codes, [2] * 1201), 0, tuple(range(1, 1201)))
    assert score == pytest.approx(10 * math.log(1 / 2))  # each case is the first in its row


@pytest.mark.parametrize("name", SCORE_NAMES)
def test_equivalent_graphs_score_alike_except_under_k2_and_bds(name):
    scorer = scorer_for(name, *oracle.random_cases(1, 15, (2, 3, 4, 5)))
    scores = np.array([graph_score(scorer, tuple(map(oracle.parents_in, g))) for g in oracle.all_graphs(4)])
    spread = max(np.ptp(scores[oracle.class_labels(4) == label]) for label in range(185))
    assert spread > 0.1 if name in ("k2", "bds") else spread < 1e-9
