"""Two hidden Gaussian classes, which share the variance t that they expect. Against a sum over every way to
divide seven cases between them, with quadrature in t.

The functions compared do not depend on which class is called the first.
"""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import dirinet as dn
from tests.comparison.sampled import LIMIT, coefficients_of, distance, sampled

Y = np.array([-1.3, -1.0, -0.9, -0.5, 0.6, 0.9, 1.6])
NETWORK = dn.Network(
    "U -> y", {"U": 2}, ["U"], nodes={"y": dn.Gaussian(by="U", resolution=0)}, scales={"y": (0, 1)}
)
T = np.exp(np.linspace(-20, 6, 105))
LOG_CHANCE_OF_T = stats.gamma.logpdf(T, 0.2, scale=2) + np.log(T / 4)


def one_class(y):
    """At each t: log P(y) and E[log σ], where σ² ~ InverseGamma(3/2, 3t/2) and μ ~ Normal(0, 2.5² σ²/t)."""
    precision = len(y) + T / 2.5**2
    a, b = 1.5 + len(y) / 2, 1.5 * T + (y @ y - y.sum() ** 2 / precision) / 2
    log_evidence = np.log(T / 2.5**2 / precision) / 2 + 1.5 * np.log(1.5 * T) - a * np.log(b)
    return log_evidence + special.gammaln(a), (np.log(b) - special.digamma(a)) / 2


def exact(is_shared=True):
    """E[log σ₁ + log σ₂], and the log evidence."""
    logs, values = [], []
    for first in map(np.array, itertools.product([True, False], repeat=len(Y))):
        (of_first, sd_1), (of_second, sd_2) = one_class(Y[first]), one_class(Y[~first])
        division = special.betaln(1 + first.sum(), 1 + (~first).sum())
        if is_shared:
            logs.append(division + LOG_CHANCE_OF_T + of_first + of_second)
            values.append(sd_1 + sd_2)
        else:
            logs.append(division + np.add.outer(LOG_CHANCE_OF_T + of_first, LOG_CHANCE_OF_T + of_second))
            values.append(np.add.outer(sd_1, sd_2))
    constant = 2 * special.gammaln(1.5) + len(Y) * np.log(2 * np.pi) / 2
    return (special.softmax(logs) * values).sum(), special.logsumexp(logs) - constant


def log_sds(coefficients):
    return np.log(coefficients[1] * coefficients[3])


@pytest.fixture(scope="module")
def post():
    return dn.fit(NETWORK, {"y": Y}, draws=4000, seed=1)


def test_pymc_has_the_mean_of_the_sum():
    draws = log_sds(sampled("compact", NETWORK, {"y": Y})["coefficients(y)"])
    assert distance(draws, exact()[0]) < LIMIT


def test_so_has_fit(post):
    assert distance(log_sds(coefficients_of(post, "y")), exact()[0]) < LIMIT


def test_the_evidence_is_that_sum(post):
    found = post.log_marginal_likelihood(seed=1)
    assert abs(found.value - exact()[1]) < LIMIT * found.error


def test_a_variance_of_its_own_for_each_class_would_show(post):
    assert distance(log_sds(coefficients_of(post, "y")), exact(is_shared=False)[0]) > LIMIT
