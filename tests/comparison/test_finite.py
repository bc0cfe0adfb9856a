"""Finite priors: Darwiche's five cases (section 18.3), and Russell and Norvig's five bags (section 20.1)."""

import numpy as np
import pytest

import dirinet as dn
from dirinet.analytic import finite
from tests.comparison.sampled import (
    FORMS,
    LIMIT,
    distance,
    distance_from,
    sampled_tables,
    smoker_who_exercises,
)
from tests.examples import COMPLETE, FINITE, HEALTH

SWEET = dn.Network("Sweet", states={"Sweet": ["lime", "cherry"]})
SHARES = np.linspace(0, 1, 5)
FIVE_BAGS = dn.Prior(
    dn.Uniform(), {"Sweet": dn.Candidates([[p, 1 - p] for p in SHARES], [0.1, 0.2, 0.4, 0.2, 0.1])}
)
LIMES = {"Sweet": ["lime"] * 3}


@pytest.fixture(scope="module", params=FORMS)
def health(request):
    return sampled_tables(request.param, HEALTH, COMPLETE, prior=FINITE)


@pytest.fixture(scope="module", params=FORMS)
def bags(request):
    return sampled_tables(request.param, SWEET, LIMES, prior=FIVE_BAGS)


def test_the_five_cases_weigh_the_candidates_by_bayes_rule(health):
    exact = dn.fit(HEALTH, COMPLETE, prior=FINITE)
    assert exact.candidates("H")["posterior"].tolist() == pytest.approx([0.915617, 0.084383], abs=1e-6)
    assert distance_from(exact, health) < LIMIT
    assert distance(smoker_who_exercises(health), 33215393 / 300344000) < LIMIT


def test_a_likelihood_counted_twice_would_show(health, monkeypatch):
    bayes_rule = finite.posterior
    monkeypatch.setattr(finite, "posterior", lambda prior, counts: bayes_rule(prior, 2 * counts))
    assert distance_from(dn.fit(HEALTH, COMPLETE, prior=FINITE), health) > LIMIT


def test_three_limes_weigh_the_five_bags_by_bayes_rule(bags):
    exact, share = dn.fit(SWEET, LIMES, prior=FIVE_BAGS), bags["Sweet"][0]
    weights = exact.candidates("Sweet")["posterior"].to_numpy()
    assert weights == pytest.approx([0, 0.013158, 0.210526, 0.355263, 0.421053], abs=1e-6)
    assert distance(np.equal.outer(SHARES, share).astype(float), weights) < LIMIT
    assert distance(share, 0.7960526) < LIMIT
    assert distance_from(exact, bags) < LIMIT


def test_a_forgotten_prior_would_show(bags, monkeypatch):
    monkeypatch.setattr(finite, "log_joint", lambda prior, counts: prior.log_likelihoods(counts))
    assert distance_from(dn.fit(SWEET, LIMES, prior=FIVE_BAGS), bags) > LIMIT
