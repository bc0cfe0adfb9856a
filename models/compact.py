"""The compact PyMC model: a few variables for all the rows, on the reduced data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, log
from dirinet.core.posterior.problem import Problem
from dirinet.models.likelihood_op import SummedOut
from dirinet.models.row_variables import RowGroup, named, row_groups, start_at_possible_candidates, table_dims


def compact_model(problem: Problem) -> pm.Model:
    """One Dirichlet and one Multinomial for all the rows with the same number of states.

    Gaps are summed out in one potential. Each table is the deterministic `P(name)`.
    """
    layout, prior, pieces = problem.layout, problem.prior, problem.data.pieces
    with pm.Model(model=None) as model:
        theta, log_theta = pt.as_tensor(prior.fixed), pt.as_tensor(log(prior.fixed))
        for group in row_groups(layout, prior, np.arange(layout.n_rows), lambda size: f"rows_of_{size}"):
            theta = theta[group.cells.ravel()].set(group.theta.ravel())
            log_theta = log_theta[group.cells.ravel()].set(pt.log(group.theta).ravel())
            subject = layout.describe_row(layout.row_of_cell[group.cells[0, 0]])
            name = named("counts", subject) if group.is_finite else named("counts", group.theta.name)
            _observe(name, group, problem.data.counts[group.cells])
        if len(pieces):
            kernel, program, weights = pieces.compiled
            data = pm.Data("gap_plan", program), pm.Data("gap_weights", weights)
            pm.Potential("cases_with_gaps", SummedOut(kernel)(log_theta, *data)[0])
        for table in layout.tables:
            values = theta[table.cells].reshape(table.shape)
            pm.Deterministic(named("P", table.name), values, dims=table_dims(model, table))
    start_at_possible_candidates(model, problem)
    return model


def _observe(name: str, group: RowGroup, counts: Floats) -> None:
    if (counts % 1).any() or counts.sum(axis=1).max() >= 2**31:
        seen = np.nonzero(counts)
        pm.Potential(name, (counts[seen] * pt.log(group.theta[seen])).sum())
    else:
        pm.Multinomial(name, n=counts.sum(axis=1).astype(int), p=group.theta, observed=counts.astype(int))
