"""Annealed estimates of the marginal likelihood against exact values, in their own standard errors."""

import numpy as np
import pytest

import dirinet as dn
from dirinet.learning.evidence import annealed
from dirinet.learning.exact import exact_log_evidence
from dirinet.learning.samplers import annealing, evidence
from dirinet.learning.samplers.evidence import estimate
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS
from tests.models.helpers import LIMIT, classes, exact, fractional, problem_of, random_problem

ZEROS = dn.Prior(dn.Uniform(), {"S": dn.Candidates([[1, 0], [0.3, 0.7], [0, 1]])})
PROBLEMS = {
    "tiny exponents": lambda: problem_of(HEALTH, WITH_GAPS, dn.BDeu(0.1)),
    "finite": lambda: problem_of(HEALTH, WITH_GAPS, FINITE),
    "candidates with zeros": lambda: problem_of(HEALTH, WITH_GAPS, ZEROS),
    "mixed": lambda: random_problem(2, ("dirichlet", "fixed", "finite")).problem,
    "classes far apart": lambda: classes(80, 20),
    "a spare class": lambda: classes(12, 8, states=3),
    "unequal labellings": lambda: classes(30, 20, dn.Prior(dn.Uniform(), {"Z": dn.Dirichlet([3, 1])})),
}


def errors_off(problem, truth=None, seed=0):
    found = annealed(problem, np.random.default_rng(seed), everything=True)
    assert found.method == "annealed importance sampling"
    assert 0 < found.error < 0.3
    return (found.value - (exact_log_evidence(exact(problem)) if truth is None else truth)) / found.error


def test_health_with_gaps():
    assert abs(errors_off(problem_of(HEALTH, WITH_GAPS), -8.845468661)) < LIMIT


def test_complete_data_needs_no_sampling():
    found = annealed(problem_of(HEALTH, COMPLETE), np.random.default_rng(0), everything=True)
    assert found == (pytest.approx(-11.261382439), 0, "exact")


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_agrees_with_the_exact_mixture(name):
    assert abs(errors_off(PROBLEMS[name]())) < LIMIT


def test_fractional_weights_agree_with_quadrature():
    assert abs(errors_off(*fractional()[:2])) < LIMIT


def test_counting_only_one_labelling_would_be_caught(monkeypatch):
    monkeypatch.setattr(annealing, "_symmetric_swaps", lambda given: [])
    assert errors_off(classes(80, 20)) < -LIMIT


def test_a_path_that_is_too_coarse_says_so(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_STEPS", 10)
    found = annealed(classes(800, 200), np.random.default_rng(0), everything=True)
    assert "rough" in found.method
    assert found.error > 0.5


@pytest.mark.parametrize("variance", [0.1, 1, 9])
def test_the_error_covers_the_truth_for_normal_log_weights(variance):
    samples = np.random.default_rng(0).normal(-variance / 2, variance**0.5, (1000, evidence.RUNS))
    values, errors, _ = np.array([estimate(log_weights) for log_weights in samples]).T
    assert np.mean(np.abs(values) < 2 * errors) > (0.9 if variance <= 1 else 0.75)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny exponents", "classes far apart", "a spare class"])
def test_the_standard_error_is_honest(name):
    problem = PROBLEMS[name]()
    truth = exact_log_evidence(exact(problem))
    scores = np.array([errors_off(problem, truth, seed) for seed in range(40)])
    assert abs(scores.mean()) < 0.7
    assert 0.6 < scores.std() < 1.5
