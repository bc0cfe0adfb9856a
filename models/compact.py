"""The compact PyMC model: a few variables for all the rows, on the reduced data.

It is built in three steps: priors make the tables, the tables make the flat vector θ, and the likelihood
reads θ alone. So a table that `pm.do` replaces is replaced in the likelihood too.
"""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.data.reduction import Reduction
from dirinet.core.network.variable_names import CASES, named
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.posterior.problem import Problem
from dirinet.models.likelihood_op import SummedOut
from dirinet.models.observed_cases import can_be_observed, observe_cases, observe_in_sum
from dirinet.models.row_variables import row_groups, start_at_possible_candidates, table_dims


class _TablesFirst(pm.Model):
    """A model whose draws, and so ArviZ's summaries and plots, list the tables before their raw material."""

    @property
    def unobserved_value_vars(self) -> list[Any]:
        return sorted(super().unobserved_value_vars, key=lambda v: not v.name.startswith("P("))


def compact_model(prepared: Prepared) -> pm.Model:
    """Each table is the deterministic `P(name)`, and the data is the observed variable `cases`."""
    problem = prepared.problem
    with _TablesFirst(model=None) as model:
        theta = pt.concatenate([table.ravel() for table in _tables(problem)])
        total = partial(log_likelihood, problem.data)
        if can_be_observed(prepared):
            observe_cases(prepared, theta, total)
        else:
            observe_in_sum(CASES, total(theta), problem.data.n_cases)
    start_at_possible_candidates(model, problem)
    return model


def _tables(problem: Problem) -> list[Any]:
    """One Dirichlet serves all the rows with the same number of states, since each takes long to compile."""
    layout, prior = problem.layout, problem.prior
    theta = pt.as_tensor(prior.fixed)
    for group in row_groups(layout, prior, np.arange(layout.n_rows), lambda size: f"rows_of_{size}"):
        theta = theta[group.cells.ravel()].set(group.theta.ravel())
    return [
        pm.Deterministic(
            named("P", table.name), theta[table.cells].reshape(table.shape), dims=table_dims(table)
        )
        for table in layout.tables
    ]


def log_likelihood(data: Reduction, theta: Any) -> Any:
    """The categorical likelihood of all the cases: Σ N(x,u) log θ(x|u) + Σ weight · log P(piece | θ)."""
    seen = np.flatnonzero(data.counts)
    total = (data.counts[seen] * pt.log(theta[seen])).sum()
    if len(data.pieces):
        kernel, program, weights = data.pieces.compiled
        total += SummedOut(kernel)(pt.log(theta), program, weights)[0]
    return total
