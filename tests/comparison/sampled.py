"""`pm.sample` on a stated model, and the distance of its draws from exact values.

Distances are in Monte Carlo standard errors, by ArviZ's estimate. A sound sampler passes `LIMIT` 7 times in a
million, and these tests look about 300 times.
"""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats

import dirinet as dn

LIMIT = 4.5
FORMS = ["plain", "compact"]


def sampled_tables(form, model, data, draws=1000, **options):
    """Draws of each table by name, with the axes (parents..., state, chain, draw)."""
    stated = dn.to_pymc(model, data, form=form, **options)
    steps = {"target_accept": 0.9} if stated.continuous_value_vars else {}
    tree = pm.sample(
        draws,
        tune=300,
        chains=4,
        cores=1,
        model=stated,
        random_seed=1,
        quiet=True,
        compute_convergence_checks=False,
        **steps,
    )
    return {
        name: tree.posterior[f"P({name})"].transpose(..., "chain", "draw").to_numpy()
        for name in model.variables
    }


def distance(draws, exact):
    """The largest among the means of `draws` (..., chain, draw). What never varies must be exact."""
    lines = draws.reshape(-1, *draws.shape[-2:])
    errors, varies = lines.mean(axis=(1, 2)) - np.ravel(exact), np.ptp(lines, axis=(1, 2)) > 1e-12
    assert errors[~varies] == pytest.approx(0, abs=1e-9)
    return np.abs(errors[varies] / array_stats.mcse(lines[varies])).max(initial=0)


def distance_from(posterior, tables):
    """The largest over the mean and the variance of every cell of an exact posterior."""
    assert posterior.is_exact
    found = []
    for name, draws in tables.items():
        mean, sd = posterior.table(name)[["mean", "sd"]].to_numpy().T
        squares = (draws - mean.reshape(*draws.shape[:-2], 1, 1)) ** 2
        found += [distance(draws, mean), distance(squares, sd**2)]
    return max(found)


def smoker_who_exercises(tables):
    """P(S=T, E=T | θ) in Darwiche's network, for each draw."""
    return (tables["H"] * tables["S"][:, 0] * tables["E"][:, 0]).sum(axis=0)
