"""Tied tables: one coin tossed twice in each case, and one rater who reads each slide twice."""

import pytest

import dirinet as dn
from tests.comparison.sampled import LIMIT, distance, distance_from, sampled

STRUCTURE = "first, second, truth -> read, truth -> reread"
STATES = dict.fromkeys(["first", "second"], ("H", "T")) | dict.fromkeys(
    ["truth", "read", "reread"], ("+", "-")
)
TIED = dn.Network(STRUCTURE, STATES, tied=[["first", "second"], ["read", "reread"]])
CASES = {
    "first": list("HH???"),
    "second": list("HT???"),
    "truth": list("+-+??"),
    "read": list("+-++-"),
    "reread": list("++++-"),
}


@pytest.fixture(scope="module", params=["plain", pytest.param("compact", marks=pytest.mark.slow)])
def tables(request):
    variables = sampled(request.param, TIED, CASES, draws=2500)
    return {name: variables[f"P({name})"] for name in ("first", "truth", "read")}


def test_the_counts_pool_and_gaps_give_an_exact_mixture(tables):
    exact = dn.fit(TIED, CASES, method="exact")
    assert exact.table("second")["mean"].tolist() == pytest.approx([4 / 6, 2 / 6])
    assert distance_from(exact, tables) < LIMIT


def test_two_heads_are_likelier_than_the_mean_table_says(tables):
    """After three heads and a tail θ is Beta(4, 2), so E[θ²] = 4·5 / (6·7), and not (4/6)²."""
    assert distance(tables["first"][0] ** 2, 10 / 21) < LIMIT
    assert distance(tables["first"][0] ** 2, 4 / 9) > LIMIT


def test_leaving_the_tables_untied_would_show(tables):
    assert distance_from(dn.fit(dn.Network(STRUCTURE, STATES), CASES, method="exact"), tables) > LIMIT
