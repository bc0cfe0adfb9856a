"""The closed forms of `dirichlet` and `finite`, applied to all the rows of a network at once.

Given complete data the rows are independent, so each takes the formula of its own kind. A fixed row stays as
it is. `counts` has the shape (cells,), or (cells, terms) for a batch of results.
"""

from dataclasses import replace

import numpy as np

from dirinet.analytic import dirichlet, finite
from dirinet.core.arrays import Floats, with_axes_of
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.posterior.blocks import Conjugate


def posterior(prior: RowDistributions, counts: Floats) -> RowDistributions:
    alpha = with_axes_of(counts, prior.alpha)
    rows = {row: finite.posterior(before, counts[prior.cells(row)]) for row, before in prior.finite.items()}
    return replace(prior, alpha=dirichlet.posterior(alpha, counts * (alpha > 0)), finite=rows)


def bayesian_estimate(rows: RowDistributions) -> Floats:
    """(cells, ...) the mean."""
    mean = np.zeros(rows.alpha.shape) + with_axes_of(rows.alpha, rows.fixed)
    for cells in rows.dirichlet_cells:
        mean[cells] = dirichlet.bayesian_estimate(rows.alpha[cells])
    for row, candidates in rows.finite.items():
        mean[rows.cells(row)] = finite.bayesian_estimate(candidates)
    return mean


def map_estimate(prior: RowDistributions, counts: Floats) -> Floats:
    """(cells,) the posterior's mode; NaN in a Dirichlet row whose density is flat."""
    theta = prior.fixed.copy()
    for cells in prior.dirichlet_cells:
        theta[cells] = dirichlet.map_estimate(prior.alpha[cells], counts[cells])
    for row, candidates in prior.finite.items():
        theta[prior.cells(row)] = finite.map_estimate(candidates, counts[prior.cells(row)])
    return theta


def ml_estimate(prior: RowDistributions, counts: Floats) -> Floats:
    """(cells,) the likeliest rows that the prior allows; NaN in a Dirichlet row that has no cases."""
    theta = prior.fixed.copy()
    for cells in prior.dirichlet_cells:
        theta[cells] = dirichlet.ml_estimate(counts[cells])
    for row, candidates in prior.finite.items():
        theta[prior.cells(row)] = finite.ml_estimate(candidates, counts[prior.cells(row)])
    return theta


def variance(rows: RowDistributions) -> Floats:
    """(cells, ...)"""
    variances = np.zeros(rows.alpha.shape)
    for cells in rows.dirichlet_cells:
        variances[cells] = dirichlet.variance(rows.alpha[cells])
    for row, candidates in rows.finite.items():
        variances[rows.cells(row)] = finite.variance(candidates)
    return variances


def log_marginal_likelihood(prior: RowDistributions, counts: Floats) -> Floats:
    """(rows, ...) log E[∏_x θ_x^N_x], each row's factor in the marginal likelihood of the ordered cases."""
    alpha = with_axes_of(counts, prior.alpha)
    fixed = with_axes_of(counts, prior.fixed)
    by_row = prior.sums(counts * np.log(np.where(fixed > 0, fixed, 1.0)))
    for cells in prior.dirichlet_cells:
        by_row[prior.row_of_cell[cells[0]]] = dirichlet.log_marginal_likelihood(alpha[cells], counts[cells])
    for row, candidates in prior.finite.items():
        by_row[row] = finite.log_marginal_likelihood(candidates, counts[prior.cells(row)])
    return np.where(prior.sums(counts * ~with_axes_of(counts, prior.possible)) > 0, -np.inf, by_row)


def log_density(rows: RowDistributions, theta: Floats) -> Floats:
    """(rows,) the log density of each Dirichlet row at `theta`, and the log probability of the others."""
    differs = rows.sums((~np.isclose(theta, rows.fixed, rtol=1e-9, atol=0)).astype(float)) > 0
    by_row = np.where((rows.kind == Kind.FIXED) & differs, -np.inf, 0.0)
    for cells in rows.dirichlet_cells:
        by_row[rows.row_of_cell[cells[0]]] = dirichlet.log_density(rows.alpha[cells], theta[cells])
    for row, candidates in rows.finite.items():
        by_row[row] = finite.log_probability(candidates, theta[rows.cells(row)])
    return by_row


def with_moments(rows: RowDistributions) -> Conjugate:
    return Conjugate(rows, bayesian_estimate(rows), variance(rows))
