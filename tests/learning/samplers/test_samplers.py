"""Both samplers against exact answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import digamma

import dirinet as dn
from tests.examples import BAGS, COMPLETE, FINITE, HEALTH, SWEETS, WITH_GAPS
from tests.models.helpers import (
    LIMIT,
    classes,
    exact,
    fractional,
    problem_of,
    random_problem,
    sampled,
    worst_error,
    worst_moment_error,
)

both = pytest.mark.parametrize("method", ["gibbs", "nuts"])


def health(draws, problem):
    """Draws of the five probabilities of T."""
    theta = np.zeros((10, *draws.log_theta.shape[1:])) + problem.prior.fixed[:, None, None]
    theta[draws.cells] = np.exp(draws.log_theta)
    return theta[::2]


@both
@pytest.mark.parametrize(
    ("data", "means", "both_true", "predictive", "mean"),
    [
        (COMPLETE, [3 / 7, 1 / 4, 2 / 5, 3 / 4, 2 / 5], 0.171785714, 0.637393768, 0.626),
        (
            WITH_GAPS,
            [0.586734694, 0.319642857, 0.424107143, 0.743303571, 0.3125],
            0.190178571,
            0.794464377,
            0.777,
        ),
    ],
)
def test_health_under_the_uniform_prior(method, data, means, both_true, predictive, mean):
    problem = problem_of(HEALTH, data)
    draws = sampled(problem, method)
    assert (draws.method, draws.converged, draws.notes) == (method, True, ())
    h, s_t, s_f, e_t, e_f = theta = health(draws, problem)
    assert worst_error(theta, means) < LIMIT
    healthy, ill = h * (1 - s_t) * e_t, (1 - h) * (1 - s_f) * e_f
    answers = [
        h * s_t * e_t + (1 - h) * s_f * e_f,
        healthy - predictive * (healthy + ill),
        healthy / (healthy + ill),
    ]
    assert worst_error(np.array(answers), [both_true, 0, mean]) < LIMIT


@both
def test_health_under_finite_priors(method):
    problem = problem_of(HEALTH, COMPLETE, FINITE)
    draws = sampled(problem, method)
    h, s_t, s_f, e_t, e_f = theta = health(draws, problem)
    assert worst_error(theta, [0.762657, 0.1, 0.367647, 0.8, 0.568182]) < LIMIT
    firsts = np.isclose([h, s_f, e_f], np.array([0.75, 0.25, 0.5])[:, None, None]).astype(float)
    assert worst_error(firsts, [0.915617, 0.529412, 0.727273]) < LIMIT
    assert worst_error((h * s_t * e_t + (1 - h) * s_f * e_f)[None], 0.11059116546) < LIMIT
    assert draws.method == "gibbs"
    assert ("leaves NUTS nothing to move" in draws.reason) == (method == "nuts")


@both
def test_health_with_an_informed_row_has_its_exact_interval(method):
    problem = problem_of(HEALTH, COMPLETE, dn.Prior(dn.Uniform(), {"S | H=T": dn.Dirichlet([1, 9])}))
    s = health(sampled(problem, method), problem)[1]
    assert worst_error(np.array([s, s < 0.002299, s > 0.284914]), [1 / 12, 0.025, 0.025]) < LIMIT


@both
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.slow) for s in range(3, 20))]
)
def test_random_networks_agree_with_the_exact_mixture(method, seed):
    kinds = ("dirichlet", "dirichlet", "fixed", "finite") if seed % 3 == 2 else ("dirichlet",)
    problem = random_problem(seed, kinds).problem
    assert len(problem.data.pieces)
    assert worst_moment_error(sampled(problem, method, seed), exact(problem)) < LIMIT


@both
def test_candidates_with_zeros_are_all_visited_despite_gaps(method):
    """Filled-in gaps alone would hold a chain at the candidate that it starts with."""
    prior = dn.Prior(dn.Uniform(), {"A": dn.Candidates([[1, 0], [0, 1]]), "B | A=0": dn.Dirichlet([3, 1])})
    problem = problem_of(dn.Network("A -> B", states={"A": [0, 1]}), {"A": [None] * 3, "B": [0, 0, 1]}, prior)
    draws = sampled(problem, method, draws=400)
    assert worst_moment_error(draws, exact(problem)) < LIMIT
    assert (np.exp(draws.log_theta[0]).std(axis=1) > 0.4).all()


@both
def test_structural_zeros_stay_zero(method):
    prior = dn.Prior(dn.Uniform(), {"A": dn.Dirichlet([2, 0, 1, 0.5, 3])})
    problem = problem_of(dn.Network("A -> B", states={"A": 5}), {"A": [1, 3, None], "B": [0, 1, 1]}, prior)
    draws = sampled(problem, method)
    assert np.isneginf(draws.log_theta[1]).all()
    assert worst_moment_error(draws, exact(problem)) < LIMIT


@both
@pytest.mark.parametrize("exponent", [0.05, 0.001])
def test_tiny_exponents_beside_large_counts_stay_finite_and_right(method, exponent):
    counts = np.array([50, 5, 0, 0])
    data = {"A": [1, 2, 3, 4], "n": counts}
    draws = sampled(
        problem_of(dn.Network("A", states={"A": 4}), data, dn.Dirichlet(exponent), weights="n"), method
    )
    alpha = counts + exponent
    assert draws.converged
    assert np.isfinite(draws.log_theta).all()
    assert worst_error(draws.log_theta, digamma(alpha) - digamma(alpha.sum())) < LIMIT
    assert worst_error(np.exp(draws.log_theta[:2]), alpha[:2] / alpha.sum()) < LIMIT


@both
def test_tiny_exponents_with_gaps(method):
    problem = problem_of(HEALTH, WITH_GAPS, dn.BDeu(0.2))
    assert worst_moment_error(sampled(problem, method), exact(problem)) < LIMIT


def test_fractional_weights_go_to_nuts_and_match_quadrature():
    problem, _, means = fractional()
    draws = sampled(problem, "auto")
    assert draws.method == "nuts"
    assert "fractional weights" in draws.reason
    assert worst_error(np.exp(draws.log_theta[::2]), means) < LIMIT
    with pytest.raises(dn.DirinetError, match='need whole weights.*method="nuts"'):
        sampled(problem, "gibbs")


@both
def test_hidden_classes_keep_their_shares_across_chains(method):
    draws = sampled(classes(80, 20), method)
    assert draws.converged
    assert np.exp(draws.log_theta[0]).mean(axis=1) == pytest.approx([0.79] * 4, abs=0.015)


def test_labellings_that_the_prior_tells_apart_get_their_exact_weights():
    problem = classes(30, 20, dn.Prior(dn.Uniform(), {"Z": dn.Dirichlet([4, 1])}))
    draws = sampled(problem, "gibbs")
    assert draws.converged
    assert worst_moment_error(draws, exact(problem)) < LIMIT


def test_nuts_says_when_it_stays_in_one_labelling():
    problem = classes(75, 25, dn.Prior(dn.Uniform(), {"Z": dn.Dirichlet([2, 1])}))
    draws = sampled(problem, "nuts", draws=3000, chains=1)
    assert worst_moment_error(draws, exact(problem)) > LIMIT
    assert not draws.converged
    assert "one for each way of labelling" in draws.notes[0]


def test_the_two_bags_are_found_near_the_maximum():
    draws = sampled(problem_of(BAGS, SWEETS, weights=list(SWEETS)[-1]), "auto")
    maximum = [0.580576, 0.319159, 0.893377, 0.362624, 0.797449, 0.343027, 0.836496]
    assert draws.converged
    assert (np.abs(draws.mean[::2] - maximum) < 0.5 * np.sqrt(draws.variance[::2])).all()


@pytest.mark.parametrize("fault", ["gaps dropped", "prior off by one", "spread"])
def test_the_comparison_catches_a_planted_fault(fault):
    problem = wrong = problem_of(HEALTH, WITH_GAPS)
    if fault == "gaps dropped":
        wrong = replace(problem, data=replace(problem.data, pieces=problem.data.pieces.take(np.arange(0))))
    elif fault == "prior off by one":
        wrong = problem_of(HEALTH, WITH_GAPS, dn.Dirichlet(2))
    draws = sampled(wrong, "gibbs")
    if fault == "spread":
        mean = draws.mean[:, None, None]
        draws = replace(draws, log_theta=np.log(mean + 0.9 * (np.exp(draws.log_theta) - mean)))
    assert worst_moment_error(draws, exact(problem)) > LIMIT
