"""Rows' priors as PyMC random variables, for the models that people read."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Ints, log
from dirinet.core.network.layout import Layout, Table
from dirinet.core.network.variable_names import named, table_coords
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import Kind, Pool, RowDistributions
from dirinet.models.samplers.conditionals import Conditionals
from dirinet.models.samplers.starts import scattered


class RowGroup(NamedTuple):
    cells: Ints
    """(rows, states) the cells, without structural zeros."""
    theta: Any
    """A PyTensor variable of the same shape."""


def table_dims(table: Table) -> tuple[str, ...]:
    """The dimensions of a table, added to the model that is being built."""
    pm.modelcontext(None).add_coords(coords := table_coords(table))
    return tuple(coords)


def row_groups(
    layout: Layout, prior: RowDistributions, rows: Ints, name: Callable[[int], str]
) -> Iterator[RowGroup]:
    """Variables for the unknown ones among `rows`, in the model that is being built.

    Dirichlet rows with the same number of possible states share one variable, called `name(states)`.
    """
    sizes = prior.sums((prior.alpha > 0).astype(float)).astype(int)
    dirichlet = rows[prior.kind[rows] == Kind.DIRICHLET]
    for size in np.unique(sizes[dirichlet]).tolist():
        cells = _live_cells(prior, dirichlet[sizes[dirichlet] == size])
        dims = _group_dims(name(size), layout, cells)
        yield RowGroup(cells, pm.Dirichlet(name(size), a=prior.alpha[cells], dims=dims))
    for pool in prior.pools:
        if pool.rows[0] in rows:
            yield _pooled(layout, prior, pool)
    for row in rows[prior.kind[rows] == Kind.FINITE].tolist():
        candidates, log_weights = prior.finite[row]
        choice = pm.Categorical(named("candidate", layout.describe_row(row)), p=np.exp(log_weights))
        cells = np.arange(prior.starts[row], prior.starts[row + 1])
        yield RowGroup(cells[None], pt.as_tensor(candidates)[choice][None])


def pool_subject(layout: Layout, pool: Pool) -> str:
    """What a pool's variables are named after: its table, or its first row if it has only some of them."""
    table = layout.tables[layout.table_of_row[pool.rows[0]]]
    return table.name if len(pool.rows) == table.n_rows else layout.describe_row(pool.rows[0])


def _pooled(layout: Layout, prior: RowDistributions, pool: Pool) -> RowGroup:
    cells, subject = _live_cells(prior, pool.rows), pool_subject(layout, pool)
    dims = _group_dims(named("pooled", subject), layout, cells)
    mean = pm.Dirichlet(named("mean", subject), a=np.ones(cells.shape[1]), dims=dims[1])
    strength = pm.LogNormal(named("strength", subject), np.log(pool.strength), pool.spread)
    rows = pm.Dirichlet(named("pooled", subject), a=strength * mean, shape=cells.shape, dims=dims)
    return RowGroup(cells, rows)


def _live_cells(prior: RowDistributions, rows: Ints) -> Ints:
    return np.flatnonzero(np.isin(prior.row_of_cell, rows) & (prior.alpha > 0)).reshape(len(rows), -1)


def _group_dims(name: str, layout: Layout, cells: Ints) -> tuple[str, ...]:
    """Dimensions that label a group's rows and states. Where the states differ, each row lists its own."""
    rows = layout.row_of_cell[cells[:, 0]].tolist()
    labels = [layout.describe_row(row) for row in rows]
    states = [
        tuple(layout.tables[layout.table_of_row[row]].states[at] for at in line - layout.row_starts[row])
        for row, line in zip(rows, cells, strict=True)
    ]
    columns = states[0]
    if len(set(states)) > 1:
        labels = [f"{label} ({', '.join(own)})" for label, own in zip(labels, states, strict=True)]
        columns = tuple(f"state {i + 1}" for i in range(len(columns)))
    pm.modelcontext(None).add_coords(coords := {named("row", name): labels, named("state", name): columns})
    return tuple(coords)


def start_at_possible_candidates(model: pm.Model, problem: Problem) -> None:
    """Give the finite rows initial values that allow every case, if PyMC's own choice does not.

    That choice is each row's likeliest candidate. `pm.do` and `pm.observe` refuse a model with initial
    values.
    """
    prior, theta = problem.prior, problem.prior.centre.copy()
    for row, finite in prior.finite.items():
        theta[prior.cells(row)] = finite.candidates[finite.log_weights.argmax()]
    if prior.finite and problem.data.expected_counts(log(theta))[0] == -np.inf:
        theta = np.exp(scattered(Conditionals(problem), np.random.default_rng(0)).log_theta)
        for row, finite in prior.finite.items():
            chosen = np.abs(finite.candidates - theta[prior.cells(row)]).sum(axis=1).argmin()
            model.set_initval(model[named("candidate", problem.layout.describe_row(row))], np.array(chosen))
