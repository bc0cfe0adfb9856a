"""The chains for one regression, against quadrature over a posterior of two or three dimensions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import dirinet as dn
from dirinet.learning.samplers import hamiltonian, regressions
from tests.models.helpers import LIMIT, worst_error

EVENTS, CASES = np.array([1, 9]), np.array([25, 25])
CLINICS, SIZE = np.array([0, 1, 1, 2, 5, 6, 8, 3]), 8


def moments(log_density, *values):
    weights = np.exp(log_density - logsumexp(log_density))
    return np.array([(weights * value).sum() for value in values])


def two_arms():
    """Draws of the intercept, the slope and its square, and their exact means."""
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [1, 24, 9, 16]})
    post = dn.fit(dn.Network("x -> y", nodes={"y": dn.Logistic()}), data, weights="n", draws=5000, seed=1)
    centre, slope = np.ix_(np.linspace(-9, 3, 400), np.linspace(-4, 14, 400))
    height = stats.norm.logpdf(centre, 0, 5) + stats.t.logpdf(slope, 4, scale=2)
    for arm, sign in enumerate((-0.5, 0.5)):
        height = height + stats.binom.logpmf(EVENTS[arm], CASES[arm], expit(centre + sign * slope))
    drawn = post._solution.sampled.log_theta
    return post, np.array([*drawn, drawn[1] ** 2]), moments(height, centre, slope, slope**2)


def eight_clinics():
    """Of the intercept and the clinics' sd, whose effects are integrated out on a grid."""
    data = pd.DataFrame({"clinic": np.repeat(range(8), 2), "y": [1, 0] * 8})
    data["n"] = np.column_stack([CLINICS, SIZE - CLINICS]).ravel()
    post = dn.fit(
        dn.Network("y", nodes={"y": dn.Logistic()}, groups=["clinic"]), data, weights="n", draws=4000, seed=1
    )
    centre, sd, z = np.ix_(np.linspace(-7, 6, 90), (np.arange(150) + 0.5) / 12, np.linspace(-6, 6, 121))
    height = stats.norm.logpdf(centre, 0, 5) + stats.t.logpdf(sd, 3)
    risks = expit(centre + sd * z)
    for events in CLINICS:
        height = height + np.log(
            (risks**events * (1 - risks) ** (SIZE - events) * stats.norm.pdf(z)).sum(axis=2, keepdims=True)
        )
    drawn = post._solution.sampled.log_theta
    return post, np.array([drawn[0], np.exp(drawn[1])]), moments(height, centre, sd)


def test_independent_proposals_match_quadrature():
    post, draws, exact = two_arms()
    assert post.plan[-1].method == "metropolis"
    assert worst_error(draws, exact) < LIMIT


def test_hamiltonian_chains_match_it_too(monkeypatch):
    monkeypatch.setattr(regressions, "_GOOD_SHARE", 2)
    post, draws, exact = two_arms()
    assert post.plan[-1].method == "hmc"
    assert worst_error(draws, exact) < LIMIT


def test_a_learned_scale_matches_quadrature():
    _, draws, exact = eight_clinics()
    assert worst_error(draws, exact) < LIMIT


@pytest.mark.parametrize("study", [two_arms, eight_clinics])
def test_quadrature_catches_chains_that_keep_only_the_approximation(study, monkeypatch):
    at = hamiltonian.Hamiltonian.at

    def without_what_is_left_over(self, z, statistics):
        found = at(self, z, statistics)
        return found._replace(left_over=0 * found.left_over, pull=0 * found.pull)

    monkeypatch.setattr(hamiltonian.Hamiltonian, "at", without_what_is_left_over)
    _, draws, exact = study()
    assert worst_error(draws, exact) > LIMIT


def test_one_long_tail_among_many_coefficients_is_left_to_hamiltonian_chains(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(2000, 21)), columns=[*(f"x{i}" for i in range(20)), "y"])
    model = dn.Network({"y": list(data.columns[:-1])}, nodes={"y": dn.Logistic()}, covariates=[])
    assert dn.fit(model, data, seed=1).plan[-1].method == "metropolis"
    data["x0"] = 0
    data.loc[[*data.index[data.y == 0][:15], data.y.idxmax()], "x0"] = 1
    assert dn.fit(model, data, seed=1).plan[-1].method == "hmc"
    monkeypatch.setattr(regressions, "_MOST_EXCESS", np.inf)
    assert dn.fit(model, data, seed=1).plan[-1].method == "metropolis"


def test_gibbs_does_not_keep_a_step_that_its_start_has_shrunk(monkeypatch):
    made = []
    begin = hamiltonian.Hamiltonian.__init__

    def tiny_at_first(self, *arguments):
        begin(self, *arguments)
        self.step = self.step if made else 1e-4
        made.append(self)

    monkeypatch.setattr(hamiltonian.Hamiltonian, "__init__", tiny_at_first)
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [10, 30, 20, 20]})
    model = dn.Network("x -> y", nodes={"y": dn.Logistic()})
    with pytest.warns(dn.DirinetWarning, match="not converged"):
        dn.fit(model, data, weights="n", method="gibbs", chains=1, draws=20, tune=20, seed=1)
    assert made[0].step < 1e-3 < 0.1 < made[-1].step
