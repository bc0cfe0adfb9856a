"""Rows' priors as PyMC random variables, for the models that people read."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, Ints
from dirinet.core.network.layout import Layout, Table
from dirinet.core.network.variable_names import named, table_coords
from dirinet.core.priors.pools import FREEDOM, SCALE, Pool
from dirinet.core.priors.rows import FiniteRow, Kind, RowDistributions
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem


class RowGroup(NamedTuple):
    cells: Ints
    """(rows, states) the cells, without structural zeros."""
    theta: Any
    """A PyTensor variable of the same shape."""


def table_dims(table: Table) -> tuple[str, ...]:
    """The dimensions of a table, added to the model that is being built."""
    return _added(table_coords(table))


def _added(coords: dict[str, Any]) -> tuple[str, ...]:
    pm.modelcontext(None).add_coords(coords)
    return tuple(coords)


def is_one_dirichlet(prior: RowDistributions, table: Table) -> bool:
    """Whether a table can itself be a random variable, as it is in the plain model."""
    return bool(prior.alpha[table.cells].all() and (prior.kind[table.rows] == Kind.DIRICHLET).all())


def row_groups(layout: Layout, prior: RowDistributions, table: Table | None = None) -> Iterator[RowGroup]:
    """Variables for the unknown rows, or those of one `table`, in the model that is being built.

    Dirichlet rows with the same number of possible states share one variable.
    """
    rows = _rows_of(layout, table)
    for group, cells in _dirichlet_groups(prior, rows, table).items():
        dims = _added(_group_coords(group, layout, cells))
        yield RowGroup(cells, pm.Dirichlet(group, a=prior.alpha[cells], dims=dims))
    for pool in prior.pools:
        if pool.rows[0] in rows:
            yield _pooled(layout, prior, pool)
    for row in rows[prior.kind[rows] == Kind.FINITE].tolist():
        candidates, log_weights = prior.finite[row]
        choice = pm.Categorical(named("candidate", layout.describe_row(row)), p=np.exp(log_weights))
        cells = np.arange(prior.starts[row], prior.starts[row + 1])
        yield RowGroup(cells[None], pt.as_tensor(candidates)[choice][None])


def row_values(
    problem: Problem, theta: Floats, shared: Mapping[str, Floats], rng: np.random.Generator
) -> list[Any]:
    """The variables of `row_groups` in either model, as (name, dimensions, (values, draws)).

    `theta` is (cells, draws). `shared` is as `Pools.labelled` gives it.
    """
    layout = problem.layout
    prior = problem.prior
    groups: dict[str, Ints] = {}
    for table in [None, *(table for table in layout.tables if not is_one_dirichlet(prior, table))]:
        groups |= _dirichlet_groups(prior, _rows_of(layout, table), table)
    found = [
        (name, _group_coords(name, layout, cells), theta[cells.ravel()]) for name, cells in groups.items()
    ]
    pools = Pools(layout, prior)
    for pool in prior.pools:
        cells = _live_cells(prior, pool.rows)
        subject = pool_subject(layout, pool)
        coords = _group_coords(named("pooled", subject), layout, cells)
        found.append((named("pooled", subject), coords, theta[cells.ravel()]))
        kept = np.array([shared[name].ravel() for name in pools.names(pool) if name in shared])
        strength, means, effects = np.split(kept, [1, 1 + cells.shape[1]])
        found.append((named("strength", subject), {}, strength))
        found.append((named("mean", subject), dict([*coords.items()][1:]), means))
        if len(effects):
            squares = np.add.reduceat(effects**2, pool.term_starts[:-1] - pool.term_starts[0])
            freedom = FREEDOM + np.diff(pool.term_starts)[:, None]
            variances = (FREEDOM * SCALE**2 + squares) / rng.chisquare(freedom, squares.shape)
            for name, draws in (
                (named("variances", subject), variances),
                (named("effects", subject), effects),
            ):
                found.append((name, {f"{name}_dim_0": range(len(draws))}, draws))
    for row, finite in prior.finite.items():
        choices = finite_choices(finite, theta[prior.cells(row)])
        found.append((named("candidate", layout.describe_row(row)), {}, choices[None]))
    return found


def finite_choices(finite: FiniteRow, theta: Floats) -> np.ndarray:
    """(draws,) which candidate each draw of a row (states, draws) is."""
    return np.abs(finite.candidates[..., None] - theta).sum(axis=1).argmin(axis=0)


def _rows_of(layout: Layout, table: Table | None) -> Ints:
    return np.arange(layout.n_rows)[slice(None) if table is None else table.rows]


def _dirichlet_groups(prior: RowDistributions, rows: Ints, table: Table | None) -> dict[str, Ints]:
    """By the name of its variable, the cells (rows, states) of each group."""
    rows = rows[prior.kind[rows] == Kind.DIRICHLET]
    sizes = prior.sums((prior.alpha > 0).astype(float)).astype(int)[rows]
    groups = {f"rows_of_{size}": _live_cells(prior, rows[sizes == size]) for size in np.unique(sizes)}
    return groups if table is None else {named(role, table.name): cells for role, cells in groups.items()}


def pool_subject(layout: Layout, pool: Pool) -> str:
    """What a pool's variables are named after: its table, or its first row if it has only some of them."""
    table = layout.tables[layout.table_of_row[pool.rows[0]]]
    return table.name if len(pool.rows) == table.n_rows else layout.describe_row(pool.rows[0])


def _pooled(layout: Layout, prior: RowDistributions, pool: Pool) -> RowGroup:
    """`Pool` has the same in symbols."""
    cells = _live_cells(prior, pool.rows)
    subject = pool_subject(layout, pool)
    dims = _added(_group_coords(named("pooled", subject), layout, cells))
    strength = pm.LogNormal(named("strength", subject), np.log(pool.strength), pool.spread)
    means = pm.Dirichlet(named("mean", subject), a=np.ones(cells.shape[1]), dims=dims[1])
    if pool.terms:
        variances = pm.InverseGamma(
            named("variances", subject), FREEDOM / 2, FREEDOM * SCALE**2 / 2, size=len(pool.terms)
        )
        term = np.repeat(np.arange(len(pool.terms)), np.diff(pool.term_starts))
        effects = pm.Normal(named("effects", subject), 0, pt.sqrt(variances)[term])
        columns = pool.columns(pool.settings, pool.terms)
        logits = pt.log(means) + columns @ effects.reshape((columns.shape[1], -1)) @ pool.contrasts.T
        means = pt.special.softmax(logits, axis=1)
    rows = pm.Dirichlet(named("pooled", subject), a=strength * means, shape=cells.shape, dims=dims)
    return RowGroup(cells, rows)


def _live_cells(prior: RowDistributions, rows: Ints) -> Ints:
    return np.flatnonzero(np.isin(prior.row_of_cell, rows) & (prior.alpha > 0)).reshape(len(rows), -1)


def _group_coords(name: str, layout: Layout, cells: Ints) -> dict[str, Any]:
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
    return {named("row", name): labels, named("state", name): columns}
