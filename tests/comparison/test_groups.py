"""Curves and groups. They have no closed form, so the references are quadrature and `pm.sample`."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import t

import dirinet as dn
from dirinet.core.nodes import smooths
from tests import regression_examples as study
from tests.api import test_levels
from tests.comparison.sampled import (
    LIMIT,
    by_quadrature,
    coefficients_of,
    distance_between,
    distance_in_moments,
    sampled_tree,
)
from tests.comparison.study import grid

SCORES = np.array([[3, 5, 4], [-1, 2, 0], [1, 0, 4], [-4, -2, -3], [0, -3, 1], [2, 1, -1], [-2, -5, 0]]) / 3


def exact(scale=1):
    """Given σ and the schools' τ, a school's mean is Normal(μ, τ² + σ²/3). The last two are half t₃."""
    mu, sigma, tau = grid((-4, 4), (0.2, 2), (0, 8), points=70)
    variance = tau**2 + sigma**2 / 3
    between = -((SCORES.mean(axis=1) - mu) ** 2 / variance + np.log(variance)) / 2
    within = -3 * SCORES.var(axis=1) / (2 * sigma**2) - 2 * np.log(sigma)
    prior = -((mu / 5) ** 2) / 2 + t.logpdf(sigma, 3) + t.logpdf(tau, 3, scale=scale)
    return by_quadrature(prior + (between + within).sum(axis=-1, keepdims=True), [mu, sigma, tau])


@pytest.fixture(scope="module")
def schools():
    network = dn.Network({"score": []}, numeric=["score"], scales={"score": (0, 1)}, groups=["school"])
    data = {"school": np.arange(7).repeat(3), "score": SCORES.ravel()}
    return coefficients_of(dn.fit(network, data, seed=1), "score")


def test_effects_for_groups_have_the_moments_of_the_integral(schools):
    assert distance_in_moments(schools, *exact()) < LIMIT


def test_a_prior_on_their_scale_that_is_half_as_wide_would_show(schools):
    assert distance_in_moments(schools, *exact(0.5)) > LIMIT


@cache
def by_pymc(*outcomes):
    model = dn.to_pymc(study.model(*outcomes), study.cases())
    return dn.from_arviz(sampled_tree(model, target_accept=0.95), model)


def distance(theirs, name):
    """Of all the coefficients and effects. Their arcsinh has moments, which a size may lack."""
    ours = dn.fit(study.model(name), study.cases(), seed=1)
    return distance_between(*(np.arcsinh(all_coefficients(post, name)) for post in (ours, theirs)))


def all_coefficients(posterior, name):
    solution = posterior._fitted.whole.solution
    at = solution.layout.node_index(name)
    draws = solution.layout.nodes[at].coefficients(solution.log_theta(np.r_[solution.layout.parameters(at)]))
    return draws.reshape(len(draws), solution.chains, -1)


@pytest.mark.slow
def test_a_count_with_a_curve_an_exposure_and_slopes_for_groups_agrees_with_pymc():
    assert distance(by_pymc("fits"), "fits") < LIMIT


@pytest.mark.slow
def test_a_curve_whose_prior_is_half_as_wide_would_show(monkeypatch):
    theirs = by_pymc("fits")
    monkeypatch.setattr(smooths, "_TYPICAL_SIZE", 1.5)
    assert distance(theirs, "fits") > LIMIT


@pytest.mark.slow
def test_pymcs_draws_answer_for_a_new_group_and_for_a_known_one():
    ours = dn.fit(study.model("fits"), study.cases(), seed=1)
    for group in ({}, {"clinic": "c1"}):
        given = {"arm": "b", "age": 50, "years": 2} | group
        draws = (post.expect("fits", given=given).draws.reshape(1, 4, -1) for post in (ours, by_pymc("fits")))
        assert distance_between(*map(np.log, draws)) < LIMIT


OTHERS = [name for name in study.NODES if name != "fits"]


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_each_of_the_other_responses_agrees_with_pymc(name):
    assert distance(by_pymc(*OTHERS), name) < LIMIT


@pytest.mark.slow
def test_fit_can_leave_it_to_pymc():
    model = study.model("weight")
    assert distance(dn.fit(model, study.cases(), method="pymc", seed=1), "weight") < LIMIT


@pytest.mark.slow
def test_effects_that_go_with_the_groups_levels_agree_with_pymc():
    model = dn.to_pymc(test_levels.MODEL, test_levels.DATA)
    theirs = dn.from_arviz(sampled_tree(model, target_accept=0.95), model)

    def distance_of(model):
        both = (dn.fit(model, test_levels.DATA, seed=1), theirs)
        return distance_between(*(np.arcsinh(all_coefficients(post, "y")[:4]) for post in both))

    assert distance_of(test_levels.MODEL) < LIMIT
    assert distance_of(test_levels.MODEL.replace(nodes={"y": dn.Gaussian(within=False)})) > LIMIT
