"""Dirichlet priors and gaps: Darwiche's five cases with three values missing, against the exact mixture."""

import pytest

import dirinet as dn
from tests.comparison.sampled import (
    FORMS,
    LIMIT,
    distance,
    distance_from,
    sampled_tables,
    smoker_who_exercises,
)
from tests.examples import HEALTH, WITH_GAPS


@pytest.fixture(scope="module", params=FORMS)
def tables(request):
    return sampled_tables(request.param, HEALTH, WITH_GAPS, draws=10_000)


def test_every_cell_has_the_mean_and_variance_of_the_mixture(tables):
    exact = dn.fit(HEALTH, WITH_GAPS, method="exact")
    assert exact.table("H").loc["T", "mean"] == pytest.approx(0.586734694)
    assert distance_from(exact, tables) < LIMIT


def test_the_prediction_is_no_longer_that_of_the_network_of_means(tables):
    exact, event = dn.fit(HEALTH, WITH_GAPS, method="exact"), {"S": "T", "E": "T"}
    assert exact.query(event).predictive == pytest.approx(0.190178571)
    assert distance(smoker_who_exercises(tables), exact.query(event).predictive) < LIMIT
    assert distance(smoker_who_exercises(tables), exact.mean_network().probability(event)) > LIMIT


def test_dropping_the_incomplete_cases_would_show(tables):
    complete = WITH_GAPS[(WITH_GAPS != "?").all(axis=1)]
    assert distance_from(dn.fit(HEALTH, complete), tables) > LIMIT
