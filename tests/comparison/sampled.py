"""`pm.sample` on a stated model, and the distance of its draws from exact values.

Distances are in Monte Carlo standard errors, by ArviZ's estimate. A sound sampler passes `LIMIT` 7 times in a
million, and these tests look about 500 times.
"""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats

import dirinet as dn

LIMIT = 4.5
FORMS = ["plain", "compact"]


def sampled_tree(stated, draws=1000, target_accept=0.9):
    steps = {"target_accept": target_accept} if stated.continuous_value_vars else {}
    return pm.sample(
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


def sampled(form, model, data, draws=1000, **options):
    """Draws of each of the stated model's variables by name, with chain and draw as their last axes."""
    tree = sampled_tree(dn.to_pymc(model, data, form=form, **options), draws)
    return {name: own.transpose(..., "chain", "draw").to_numpy() for name, own in tree.posterior.items()}


def sampled_tables(form, model, data, draws=1000, **options):
    """Draws of each table by name, with the axes (parents..., state, chain, draw)."""
    variables = sampled(form, model, data, draws, **options)
    return {name: variables[f"P({name})"] for name in model.variables}


def coefficients_of(posterior, name):
    """(coefficients, chain, draw) from one of dirinet's own posteriors."""
    return (
        posterior.to_arviz(by="cell", data=False)
        .posterior["coefficients"]
        .pipe(
            lambda draws: (
                draws.sel(term=draws.term.str.startswith(f"{name}: ")).transpose("term", ...).to_numpy()
            )
        )
    )


def distance(draws, exact):
    """The largest among the means of `draws` (..., chain, draw). What never varies must be exact."""
    lines = draws.reshape(-1, *draws.shape[-2:])
    errors, varies = lines.mean(axis=(1, 2)) - np.ravel(exact), np.ptp(lines, axis=(1, 2)) > 1e-12
    assert errors[~varies] == pytest.approx(0, abs=1e-9)
    return np.abs(errors[varies] / array_stats.mcse(lines[varies])).max(initial=0)


def distance_in_moments(draws, mean, sd):
    """The largest over the means and the variances."""
    squares = (draws - np.reshape(mean, (*draws.shape[:-2], 1, 1))) ** 2
    return max(distance(draws, mean), distance(squares, np.square(sd)))


def distance_between(ours, theirs):
    """The largest over the means and variances of two sets of draws, in the errors of both."""
    centre = ours.mean(axis=(-2, -1), keepdims=True)
    ours, theirs = (np.concatenate([draws, (draws - centre) ** 2]) for draws in (ours, theirs))
    errors = np.hypot(array_stats.mcse(ours), array_stats.mcse(theirs))
    return np.abs((ours.mean(axis=(-2, -1)) - theirs.mean(axis=(-2, -1))) / errors).max()


def by_quadrature(log_density, coefficients):
    """The mean and sd of each of the `coefficients`, all given at the points of an even grid."""
    weights = np.exp(log_density - log_density.max()).ravel()
    values = np.array([np.broadcast_to(own, log_density.shape).ravel() for own in coefficients])
    mean = np.average(values, axis=1, weights=weights)
    return mean, np.sqrt(np.average((values - mean[:, None]) ** 2, axis=1, weights=weights))


def distance_from(posterior, tables):
    """The largest over the mean and the variance of every cell of an exact posterior."""
    assert posterior.is_exact
    return max(
        distance_in_moments(draws, *posterior.table(name)[["mean", "sd"]].to_numpy().T)
        for name, draws in tables.items()
    )


def smoker_who_exercises(tables):
    """P(S=T, E=T | θ) in Darwiche's network, for each draw."""
    return (tables["H"] * tables["S"][:, 0] * tables["E"][:, 0]).sum(axis=0)
