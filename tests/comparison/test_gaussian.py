"""A Gaussian node: weight on dose in each arm, against the normal-inverse-gamma posterior."""

import numpy as np
import pytest

from dirinet.analytic import gaussian
from tests.comparison.sampled import LIMIT, distance, distance_in_moments
from tests.comparison.study import CASES, STANDARD_DOSE, by_pymc, in_closed_form


def test_the_mean_is_that_of_ridge_regression():
    """m′ = (Λ + XᵀX)⁻¹ Xᵀy on the standard scale, where Λ = (guess at σ / 2.5)² I."""
    x, y = np.column_stack([np.ones(6), STANDARD_DOSE[:6]]), (CASES.weight[:6] - 70) / 4
    level, slope = np.linalg.solve((0.75 / 2.5) ** 2 * np.eye(2) + x.T @ x, x.T @ y)
    in_units = [70 + 4 * (level - slope * 5 / 2), 4 * slope / 2]
    assert in_closed_form("weight")["mean"].iloc[:2].tolist() == pytest.approx(in_units)
    assert distance(by_pymc("weight")[:2], in_units) < LIMIT


@pytest.mark.parametrize("name", ["weight", "dose"])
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
