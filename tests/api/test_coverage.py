"""With tables drawn from the prior, 95% intervals cover the truth 95% of the time, though values are missing.

Whether A is recorded depends on the observed B, and whether C is on B too. That is missing at random, but not
completely at random, so the complete cases are a biased sample.
"""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn

STATES = {"A": ["a0", "a1"], "B": ["b0", "b1"], "C": ["c0", "c1", "c2"]}
MODEL = dn.Network("A -> B, B -> C", states=STATES)


def trial(rng, n):
    """Tables from the uniform prior, and cases from them, made without the package's own simulation."""
    truth = {"A": rng.dirichlet([1, 1]), "B": rng.dirichlet([1, 1], 2), "C": rng.dirichlet([1, 1, 1], 2)}
    a = rng.choice(2, n, p=truth["A"])
    b = np.array([rng.choice(2, p=truth["B"][value]) for value in a])
    c = np.array([rng.choice(3, p=truth["C"][value]) for value in b])
    cases = pd.DataFrame(
        {name: np.take(STATES[name], codes) for name, codes in zip("ABC", (a, b, c), strict=True)}
    )
    cases.loc[rng.random(n) < np.where(b == 0, 0.7, 0.02), "A"] = None
    cases.loc[rng.random(n) < np.where(b == 0, 0.3, 0.1), "C"] = None
    return truth, cases


def covered(posterior, truth):
    """For each table, the share of its cells whose intervals hold the truth."""
    tables = {name: posterior.table(name) for name in truth}
    return [
        ((t["lower"] <= truth[name].ravel()) & (truth[name].ravel() <= t["upper"])).mean()
        for name, t in tables.items()
    ]


@pytest.mark.parametrize(
    ("runs", "n", "options"),
    [
        (150, 60, {"method": "exact"}),
        pytest.param(1000, 60, {"method": "exact"}, marks=pytest.mark.slow),
        pytest.param(200, 200, {"method": "gibbs", "draws": 500, "chains": 2}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.filterwarnings("ignore:The chains have not converged")
@pytest.mark.slow
def test_intervals_cover_where_dropping_rows_fails(runs, n, options):
    rng, using_all, dropping = np.random.default_rng(1), [], []
    for _ in range(runs):
        truth, cases = trial(rng, n)
        using_all.append(covered(dn.fit(MODEL, cases, seed=rng, **options), truth))
        dropping.append(covered(dn.fit(MODEL, cases.dropna()), truth))
    using_all, dropping = np.mean(using_all, axis=0), np.mean(dropping, axis=0)
    print("coverage by table:", using_all, "dropping rows:", dropping)
    error = np.sqrt(0.95 * 0.05 / runs)  # at most this: a table's cells are at worst one observation
    assert np.abs(using_all - 0.95).max() < 3 * error
    assert dropping[1] < 0.95 - 8 * error
