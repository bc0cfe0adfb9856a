"""Pooled rows: Y on A and B, with an empty row. The reference is `pm.sample` on the stated model."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.core.priors.pools import Pool
from tests.comparison.sampled import LIMIT, distance_between, sampled_tables

MODEL = dn.Network("A -> Y, B -> Y", {"A": 3, "B": 2, "Y": 3})
COUNTS = np.array([[[6, 1, 1], [3, 3, 1]], [[2, 4, 1], [1, 5, 3]], [[1, 1, 4], [0, 0, 0]]])
CASES = pd.DataFrame(np.argwhere(COUNTS).repeat(COUNTS[COUNTS > 0], axis=0) + 1, columns=list("ABY"))


@pytest.fixture(scope="module")
def by_pymc():
    return sampled_tables("compact", MODEL, CASES, draws=1500)["Y"].reshape(COUNTS.size, 4, -1)


def distance(theirs, **options):
    solution = dn.fit(MODEL, CASES, draws=2000, seed=1, **options)._solution
    ours = solution.theta()[solution.layout.table("Y").cells].reshape(COUNTS.size, 4, -1)
    return distance_between(ours, theirs)


@pytest.mark.parametrize("method", ["auto", "gibbs", "nuts"])
def test_each_of_the_samplers_agrees_with_pymc(by_pymc, method):
    assert distance(by_pymc, method=method) < LIMIT


def test_effects_whose_prior_is_half_as_wide_would_show(by_pymc, monkeypatch):
    columns = Pool.columns

    def halved(pool, *arguments):
        found = columns(pool, *arguments)
        return found * np.r_[1, np.full(found.shape[1] - 1, 0.5)]

    monkeypatch.setattr(Pool, "columns", halved)
    assert distance(by_pymc) > LIMIT
