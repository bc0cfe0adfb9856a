"""Dirichlet priors and complete data: Darwiche's five cases, on the network S ← H → E (section 18.4)."""

import numpy as np
import pytest

import dirinet as dn
from dirinet.analytic import dirichlet
from tests.comparison.sampled import (
    FORMS,
    LIMIT,
    distance,
    distance_from,
    sampled_tables,
    smoker_who_exercises,
)
from tests.examples import COMPLETE, HEALTH


@pytest.fixture(scope="module", params=FORMS)
def tables(request):
    return sampled_tables(request.param, HEALTH, COMPLETE)


def test_counts_add_to_the_exponents(tables):
    """Of the three cases with H=F, one has S=T and two have S=F."""
    alpha = dirichlet.posterior(np.array([1.0, 1.0]), np.array([1, 2]))
    mean, row = dirichlet.bayesian_estimate(alpha), tables["S"][1]
    assert mean == pytest.approx([2 / 5, 3 / 5])
    assert distance(row, mean) < LIMIT
    assert distance((row - mean[:, None, None]) ** 2, dirichlet.variance(alpha)) < LIMIT


def test_every_cell_has_the_mean_and_variance_of_the_closed_form(tables):
    assert distance_from(dn.fit(HEALTH, COMPLETE), tables) < LIMIT


def test_the_prediction_is_that_of_the_network_of_means(tables):
    predicted = dn.fit(HEALTH, COMPLETE).mean_network().probability({"S": "T", "E": "T"})
    assert predicted == pytest.approx(0.171785714)
    assert distance(smoker_who_exercises(tables), predicted) < LIMIT


def test_half_a_count_too_many_would_show(tables, monkeypatch):
    monkeypatch.setattr(dirichlet, "posterior", lambda alpha, counts: alpha + counts + 0.5)
    assert distance_from(dn.fit(HEALTH, COMPLETE), tables) > LIMIT
