"""A Gaussian node: weight on dose in each arm, against the normal-inverse-gamma posterior.

Pulse has the default prior, which learns the variance t to expect, and girth has a stated slope. Those are
set against quadrature too.
"""

import numpy as np
import pytest
from scipy import special, stats

import dirinet as dn
from dirinet.analytic import gaussian
from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance, distance_in_moments
from tests.comparison.study import CASES, NETWORK, STANDARD_DOSE, by_dirinet, by_pymc, grid, in_closed_form

T = np.exp(np.linspace(-25, 6, 125))
LOG_CHANCE_OF_T = stats.gamma.logpdf(T, 0.2, scale=2) + np.log(T / 4)


def test_the_mean_is_that_of_ridge_regression():
    """m′ = (Λ + XᵀX)⁻¹ Xᵀy on the standard scale, where Λ = (guess at σ / 2.5)² I."""
    x, y = np.column_stack([np.ones(6), STANDARD_DOSE[:6]]), (CASES.weight[:6] - 70) / 4
    level, slope = np.linalg.solve((0.75 / 2.5) ** 2 * np.eye(2) + x.T @ x, x.T @ y)
    in_units = [70 + 4 * (level - slope * 5 / 2), 4 * slope / 2]
    assert in_closed_form("weight")["mean"].iloc[:2].tolist() == pytest.approx(in_units)
    assert distance(by_pymc("weight")[:2], in_units) < LIMIT


@pytest.mark.parametrize("name", ["weight", "pulse", "dose"])
def test_every_coefficient_has_the_moments_and_the_interval_of_the_closed_form(name):
    mean, sd, lower, upper = in_closed_form(name).to_numpy().T
    assert distance_in_moments(by_pymc(name), mean, sd) < LIMIT
    for end, share in ((lower, 0.025), (upper, 0.975)):
        assert distance(1.0 * (by_pymc(name) < end[:, None, None]), np.full(len(end), share)) < LIMIT


def test_one_degree_of_freedom_too_many_would_show(monkeypatch):
    right = gaussian.posterior
    monkeypatch.setattr(gaussian, "posterior", lambda *a: right(*a)._replace(shape=right(*a).shape + 0.5))
    wrong = in_closed_form("weight")
    assert distance(by_pymc("weight"), wrong["mean"]) > LIMIT


def pulse_in_arm(cases):
    """The log evidence and the mean slope. Given t, the cases are Student's t, and β is a ridge estimate."""
    x, y = np.column_stack([np.ones(6), STANDARD_DOSE[cases]]), (CASES.pulse[cases] - 70) / 8
    values, turn = np.linalg.eigh(2.5**2 * x @ x.T)
    widths = np.sqrt(T[:, None] + values * (values > 1e-9))
    logs = LOG_CHANCE_OF_T + stats.multivariate_t(np.zeros(6), df=3).logpdf(y @ turn / widths)
    logs -= np.log(8 * widths).sum(axis=1)
    slopes = [np.linalg.solve(x.T @ x + t / 2.5**2 * np.eye(2), x.T @ y)[1] for t in T]
    return special.logsumexp(logs), 8 / 2 * special.softmax(logs) @ slopes


def test_the_learned_variance_is_integrated_out():
    evidence, slopes = np.transpose([pulse_in_arm(slice(6)), pulse_in_arm(slice(6, 12))])
    assert in_closed_form("pulse")["mean"].iloc[[1, 4]].tolist() == pytest.approx(slopes, rel=1e-6)
    scales = {name: NETWORK.scales[name] for name in ("dose", "pulse")}
    model = dn.Network(
        "dose -> pulse, arm -> pulse",
        nodes={"pulse": NETWORK.nodes["pulse"]},
        scales=scales,
        numeric=["dose"],
    )
    parents = dn.Network("dose, arm", numeric=["dose"], scales={"dose": scales["dose"]})
    with_pulse, without = (dn.fit(own, CASES).log_marginal_likelihood().value for own in (model, parents))
    assert with_pulse - without == pytest.approx(evidence.sum(), abs=1e-5)


def test_another_prior_on_that_variance_would_show(monkeypatch):
    monkeypatch.setattr("dirinet.core.nodes.gaussian._OF_THE_VARIANCE", (2.0, 0.5))
    assert distance(by_pymc("pulse"), in_closed_form("pulse")["mean"]) > LIMIT


def girth(scaled_by_sd=False):
    """The level is on the standard scale, and the slope in the data's units."""
    level, slope, log_sd = grid((-2, 2), (-1, 2.3), (-1.4, 1.4), points=50)
    sd = np.exp(log_sd)
    given_t = stats.invgamma.logpdf(sd**2, 1.5, scale=1.5 * T) + stats.norm.logpdf(
        level, 0, 2.5 * sd / T**0.5
    )
    prior = special.logsumexp(given_t + LOG_CHANCE_OF_T, axis=-1, keepdims=True) + 2 * log_sd
    prior = prior + stats.norm.logpdf(slope, 0.5, 0.3 * sd**scaled_by_sd)
    mean = 70 + 4 * level + slope * (CASES.dose.to_numpy() - 5)
    likelihood = stats.norm.logpdf(CASES.girth.to_numpy(), mean, 4 * sd).sum(axis=-1, keepdims=True)
    return by_quadrature(prior + likelihood, [70 + 4 * level - 5 * slope, slope, 4 * sd])


def test_a_stated_prior_is_independent_of_the_sd():
    assert distance_in_moments(by_pymc("girth"), *girth()) < LIMIT
    assert distance_in_moments(coefficients_of(by_dirinet(), "girth"), *girth()) < LIMIT


def test_one_that_grew_with_the_sd_would_show():
    assert distance_in_moments(by_pymc("girth"), *girth(scaled_by_sd=True)) > LIMIT
