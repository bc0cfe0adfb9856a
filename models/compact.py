"""The compact PyMC model: a few variables for all the rows, on the reduced data.

It is built in three steps: priors make the tables and the nodes' coefficients, those make the flat vector θ,
and the likelihood reads θ alone. So whatever `pm.do` replaces is replaced in the likelihood too.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.data.cases import complete_values
from dirinet.core.network.layout import Layout
from dirinet.core.network.variable_names import CASES, is_part_of_theta, named
from dirinet.engine.data.groups import counted
from dirinet.engine.data.reduction import Reduction, as_reduced
from dirinet.models.likelihood_op import PythonDensity, SummedOut, summed_out_in_python
from dirinet.models.nodes import stated_coefficients, stated_distribution, statement_of
from dirinet.models.observed_cases import can_be_observed, observe_cases, observe_in_sum
from dirinet.models.row_variables import row_groups, table_dims
from dirinet.posterior.fitted import Prepared
from dirinet.posterior.problem import Problem


class _TablesFirst(pm.Model):
    """A model whose draws, and so ArviZ's summaries and plots, list the tables before their raw material."""

    @property
    def unobserved_value_vars(self) -> list[Any]:
        return sorted(super().unobserved_value_vars, key=lambda v: not is_part_of_theta(v.name))


def compact_model(prepared: Prepared) -> pm.Model:
    """A table is the deterministic `P(name)`, a node `coefficients(name)`, and the data is `cases`."""
    problem = prepared.problem
    with _TablesFirst(model=None) as model:
        nodes = [stated_coefficients(node) for node in problem.layout.nodes if node.size]
        theta = pt.concatenate([*(table.ravel() for table in _tables(problem)), *nodes])
        total = partial(log_likelihood, prepared)
        if can_be_observed(prepared):
            observe_cases(prepared, theta, total)
        else:
            observe_in_sum(CASES, total(theta), problem.data.n_cases)
    return model


def _tables(problem: Problem) -> list[Any]:
    """One Dirichlet serves all the rows with the same number of states, since each takes long to compile."""
    layout = problem.layout
    prior = problem.prior
    theta = pt.as_tensor(prior.fixed)
    for group in row_groups(layout, prior):
        theta = theta[group.cells.ravel()].set(group.theta.ravel())
    return [
        pm.Deterministic(
            named("P", table.name), theta[table.cells].reshape(table.shape), dims=table_dims(table)
        )
        for table in layout.tables
    ]


def log_likelihood(prepared: Prepared, theta: Any) -> Any:
    """Σ N(x,u) log θ(x|u) + Σ log P(child | parents, coefficients) + Σ weight · log P(piece | θ).

    The first two sums are over the complete families of tables and of nodes. The pieces hold those with gaps.
    Where the cases were too many to keep, the second is found from the nodes' statistics.
    """
    data = prepared.problem.data
    layout = prepared.problem.layout
    seen = np.flatnonzero(data.counts)
    total = (data.counts[seen] * pt.log(theta[seen])).sum()
    rest = replace(data, counts=np.zeros(layout.n_cells))
    if layout.nodes and prepared.cases is not None:
        total += _of_complete_nodes(prepared, theta)
        with_gaps = data.pieces.take(np.flatnonzero(data.pieces.have_gaps))
        rest = replace(rest, pieces=with_gaps, statistics=tuple(node.no_statistics for node in layout.nodes))
    return total + _summed_out(layout, rest, theta)


def _of_complete_nodes(prepared: Prepared, theta: Any) -> Any:
    """Tied families, and the steps of a sequence, read the same coefficients."""
    assert prepared.cases is not None
    problem = prepared.problem
    graph = prepared.model._graph
    total = pt.zeros(())
    cases = as_reduced(
        prepared.model,
        prepared.model._sharpened(counted(prepared.model, prepared.cases), problem.prior.possible),
    )
    for i in problem.free_nodes:
        families = [complete_values(graph, family, cases) for family in np.flatnonzero(graph.nodes == i)]
        weights = np.concatenate([cases.frequencies[chosen] for chosen, _ in families])
        values = np.hstack([np.array(own, float)[:, 0, :, 0] for _, own in families])
        distinct, group = np.unique(values[:, weights > 0], axis=1, return_inverse=True)
        if len(group):
            node = problem.layout.nodes[i]
            own = [v.astype(int) if axis.states else v for v, axis in zip(distinct, node.axes, strict=True)]
            child = stated_distribution(node, theta[problem.layout.parameters(i)], own)
            total += (
                np.bincount(group, weights[weights > 0]) * pm.logp(child, own[-1], warn_rvs=False)
            ).sum()
    return total


def _summed_out(layout: Layout, rest: Reduction, theta: Any) -> Any:
    pieces = rest.pieces
    log_cells = pt.log(theta[: layout.n_cells])
    if any(map(np.any, rest.statistics)) or (len(pieces) and not pieces.compiled):
        nodes = [
            statement_of(node).parameters(node, theta[layout.parameters(i)])
            for i, node in enumerate(layout.nodes)
            if node.size
        ]
        return PythonDensity(partial(summed_out_in_python, rest))(pt.concatenate([log_cells, *nodes]))[0]
    if not pieces.compiled:
        return 0
    kernel, program, weights = pieces.compiled
    return SummedOut(kernel)(log_cells, program, weights)[0]
