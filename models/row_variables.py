"""Rows' priors as PyMC random variables, for the models that people read."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Ints
from dirinet.core.network.layout import Layout, Table
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.models.samplers.conditionals import Conditionals
from dirinet.models.samplers.starts import scattered


class RowGroup(NamedTuple):
    cells: Ints
    """(rows, states) the cells, without structural zeros."""
    theta: Any
    """A PyTensor variable of the same shape."""
    is_finite: bool = False


def named(role: str, subject: str) -> str:
    """A name such as "P(Survived)". Its brackets keep it from PyMC's own names; ArviZ refuses a slash."""
    return f"{role}({subject.replace('/', '∕')})"


def table_dims(model: pm.Model, table: Table) -> tuple[str, ...]:
    """The dimensions of a table, added to the model with their states as labels."""
    for axis in table.axes:
        model.add_coord(named("states", axis.name), axis.states)
    return tuple(named("states", axis.name) for axis in table.axes)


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
        yield RowGroup(cells, pm.Dirichlet(name(size), a=prior.alpha[cells]))
    for pool in prior.pools:
        if pool.rows[0] in rows:
            cells, table = _live_cells(prior, pool.rows), layout.tables[layout.table_of_row[pool.rows[0]]]
            subject = table.name if len(cells) == table.n_rows else layout.describe_row(pool.rows[0])
            mean = pm.Dirichlet(named("mean", subject), a=np.ones(cells.shape[1]))
            strength = pm.LogNormal(named("strength", subject), np.log(pool.strength), pool.spread)
            yield RowGroup(
                cells, pm.Dirichlet(named("pooled", subject), a=strength * mean, shape=cells.shape)
            )
    for row in rows[prior.kind[rows] == Kind.FINITE].tolist():
        candidates, log_weights = prior.finite[row]
        choice = pm.Categorical(named("candidate", layout.describe_row(row)), p=np.exp(log_weights))
        cells = np.arange(prior.starts[row], prior.starts[row + 1])
        yield RowGroup(cells[None], pt.as_tensor(candidates)[choice][None], is_finite=True)


def _live_cells(prior: RowDistributions, rows: Ints) -> Ints:
    return np.flatnonzero(np.isin(prior.row_of_cell, rows) & (prior.alpha > 0)).reshape(len(rows), -1)


def start_at_possible_candidates(model: pm.Model, problem: Problem) -> None:
    """Give the finite rows initial values that allow every case, as PyMC's own choice may not.

    It is done only where a candidate has a zero, since `pm.do` and `pm.observe` refuse initial values.
    """
    if not all(finite.candidates.all() for finite in problem.prior.finite.values()):
        theta = np.exp(scattered(Conditionals(problem), np.random.default_rng(0)).log_theta)
        for row, finite in problem.prior.finite.items():
            chosen = np.abs(finite.candidates - theta[problem.prior.cells(row)]).sum(axis=1).argmin()
            model.set_initval(model[named("candidate", problem.layout.describe_row(row))], np.array(chosen))
