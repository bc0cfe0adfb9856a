"""A hidden variable: Russell and Norvig's two mixed bags of sweets (section 20.3).

The bags' labels are interchangeable, so the comparison is of what has none: the chance of each kind of sweet.
The exact mixture is within reach for a handful in the book's proportions. All 1,000 are compared with
importance sampling.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_t

import dirinet as dn
from tests.comparison.sampled import FORMS, LIMIT, distance, sampled_tables
from tests.examples import BAGS, SWEETS

THOUSAND = pd.DataFrame(SWEETS)
HANDFUL = THOUSAND.assign(Freq=(THOUSAND["Freq"] / 50).round())


def chances(tables):
    """(kinds of sweet, ...) P(kind | θ), in the order of the counts."""
    by_kind = np.einsum("b...,bf...,bw...,bh...->fwh...", *(tables[name] for name in BAGS.variables))
    return by_kind.reshape(8, *by_kind.shape[3:])


def exact_moment(sweets, power):
    """E[P(kind | θ)^power] is P(the sweets and `power` more of that kind) / P(the sweets)."""

    def log_p(more):
        data = sweets.assign(Freq=sweets["Freq"] + more)
        return dn.fit(BAGS, data, weights="Freq", method="exact", draws=2).log_marginal_likelihood().value

    return np.exp(np.array([log_p(power * kind) for kind in np.eye(8)]) - log_p(0))


@pytest.fixture(scope="module", params=FORMS)
def drawn(request):
    return chances(sampled_tables(request.param, BAGS, HANDFUL, weights="Freq"))


@pytest.mark.parametrize("power", [1, 2])
def test_each_kind_of_sweet_has_the_moments_of_the_mixture(drawn, power):
    assert distance(drawn**power, exact_moment(HANDFUL, power)) < LIMIT


def test_a_lost_sweet_would_show(drawn):
    assert distance(drawn, exact_moment(HANDFUL.assign(Freq=HANDFUL["Freq"] - np.eye(8)[0]), 1)) > LIMIT


def by_importance_sampling(counts):
    """The mean chance of each kind, from a Student's t around the book's optimum, adapted three times.

    It is a t in the probabilities: in log-odds the posterior has long ridges, which give uneven weights.
    """
    rng, spread = np.random.default_rng(0), 0.05**2 * np.eye(7)
    centre = [0.419424, 0.893377, 0.319159, 0.797449, 0.362624, 0.836496, 0.343027]
    for n in (50_000, 50_000, 50_000, 1_000_000):
        proposal = multivariate_t(centre, spread, df=4, seed=rng)
        points = proposal.rvs(n)
        points = points[((points > 0) & (points < 1)).all(axis=1)]  # where the uniform prior is not 0
        rows = np.stack([points.T, 1 - points.T], axis=1)
        kinds = chances(dict(zip(BAGS.variables, [rows[0], *rows[1:].reshape(3, 2, 2, -1)], strict=True)))
        weights = softmax(counts @ np.log(kinds) - proposal.logpdf(points))
        centre, spread = weights @ points, np.cov(points.T, aweights=weights)
    assert 1 / (weights**2).sum() > 100_000
    return kinds @ weights


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_thousand_sweets_agree_with_importance_sampling(form):
    drawn, counts = chances(sampled_tables(form, BAGS, THOUSAND, weights="Freq")), THOUSAND["Freq"].to_numpy()
    assert distance(drawn, by_importance_sampling(counts)) < LIMIT
    assert distance(drawn, by_importance_sampling(counts - 5 * np.eye(8)[0])) > LIMIT
