"""Gaussian nodes with gaps: x → y, with x missing twice and y once. Against quadrature over the gaps.

Given the two missing x, the posterior is normal-inverse-gamma. So the whole is a mixture of those, weighted
by their marginal likelihoods. The missing y has no children, and tells nothing.
"""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.comparison.sampled import LIMIT, coefficients_of, distance, sampled

CASES = pd.DataFrame(
    {
        "x": [-1.5, -0.6, -0.2, 0.1, 0.4, 0.9, 1.3, None, None, -1.0],
        "y": [-1.1, -0.9, 0.4, -0.3, 0.8, 0.3, 1.2, 2.2, 1.5, None],
    }
)
NETWORK = dn.Network(
    "x -> y",
    nodes={name: dn.Gaussian(sd=1, conjugate=True) for name in "xy"},
    scales=dict.fromkeys("xy", (0, 1)),
)


def conjugate(columns, y):
    """At each point of the grid: the log marginal likelihood up to a constant, E[β], and E[σ²].

    The prior is β | σ ~ Normal(0, 2.5² σ²) and σ² ~ InverseGamma(3/2, (3 + p)/2), for p coefficients.
    """
    n, p = columns.shape[1:]
    precision, xy = np.eye(p) / 2.5**2 + columns.mT @ columns, columns.mT @ y[..., None]
    mean = np.linalg.solve(precision, xy)
    a, b = (3 + n) / 2, (3 + p + (y * y).sum(axis=-1) - (mean * xy).sum(axis=(1, 2))) / 2
    return -np.linalg.slogdet(precision)[1] / 2 - a * np.log(b), *mean[..., 0].T, b / (a - 1)


def exact():
    """The means of: the intercept and variance of x, and the intercept, slope and variance of y."""
    x = np.tile(CASES.x.to_numpy(), (120**2, 1))
    x[:, 7:9] = np.mgrid[-12:12:120j, -12:12:120j].reshape(2, -1).T
    of_x, *root = conjugate(np.ones((*x.shape, 1)), x)
    of_y, *child = conjugate(np.stack([np.ones_like(x), x], axis=-1)[:, :9], CASES.y.to_numpy()[:9])
    return np.average([*root, *child], axis=1, weights=np.exp(of_x + of_y))


def with_variances(x, y):
    return np.array([x[0], x[1] ** 2, y[0], y[1], y[2] ** 2])


@pytest.fixture(scope="module", params=["plain", pytest.param("compact", marks=pytest.mark.slow)])
def draws(request):
    """The plain model samples the gaps too. The compact one integrates them out."""
    variables = sampled(request.param, NETWORK, CASES)
    return with_variances(variables["coefficients(x)"], variables["coefficients(y)"])


def test_pymc_has_the_means_of_the_mixture(draws):
    assert distance(draws, exact()) < LIMIT


def test_so_has_fit():
    post = dn.fit(NETWORK, CASES, draws=500, seed=1)
    assert distance(with_variances(coefficients_of(post, "x"), coefficients_of(post, "y")), exact()) < LIMIT


def test_dropping_the_incomplete_cases_would_show(draws):
    wrong = dn.fit(NETWORK, CASES.dropna())
    assert distance(draws[0], wrong.coefficients("x")["mean"].iloc[0]) > LIMIT
