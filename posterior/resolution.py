"""From priors as users write them to one distribution for each row."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, spans
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.labels import find
from dirinet.core.network.base import Model
from dirinet.core.network.layout import Layout, Table
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import (
    Candidates,
    Dirichlet,
    Fixed,
    Hierarchical,
    KnownRows,
    RowPrior,
    Selector,
)
from dirinet.core.nodes.base import Axis
from dirinet.core.priors.rows import FiniteRow, Kind, Pool, RowDistributions
from dirinet.core.priors.whole import BDe, BDeu, Expert, Jeffreys, Prior, Uniform, WholePrior, as_prior
from dirinet.core.states import States
from dirinet.core.validate import by_state


def network_prior(
    network: Model, prior: Any, *, fill_undefined: bool = False
) -> tuple[RowDistributions, str]:
    """The rows' priors for a `prior=` argument, and a name for them.

    The network's own priors come before those of the argument. With no argument, tables that have
    strengths are the prior: exponents strength · P(x|u), or a fixed row where the strength is 0.
    """
    whole = as_prior(prior)
    builder = _Builder(network._layout, fill_undefined)
    builder.fill(whole)
    name = str(whole)
    if prior is None:
        for variable, strengths in network.strengths.items():
            table = network.tables[variable]
            builder.set_table(network._layout.table(variable), strengths[..., None] * table, table)
        if network.strengths:
            every = len({*network.strengths, *network.decisions}) == len(network.variables)
            name = "the network's tables at their stored strengths" + ("" if every else ", else Uniform")
    builder.override(network.priors)
    for grouping in map(network._layout.table, network._groupings):
        builder.set_table(grouping, 0.0, np.full(grouping.shape, 1 / len(grouping.states)))
    if network.priors:
        name += ", under the model's own priors"
    return builder.rows(), name


def open_tables(model: Model, prior: Any) -> tuple[str, ...]:
    """The tables, other than covariates', that have no chosen prior. They may have `Fixed` rows."""
    whole = as_prior(prior)
    if whole.default is not None:
        return ()
    layout = model._layout
    chosen = [*(model.strengths if prior is None else ())]
    chosen += [
        key.table
        for key, own in (*whole.overrides.items(), *model.priors.items())
        if not isinstance(own, Fixed)
    ]
    taken = {layout.table(name).cells.start for name in chosen}
    names = (table.name for table in layout.tables if table.cells.start not in taken)
    return tuple(name for name in names if name not in model.covariates)


def unused_tables(network: Model, prior: Any) -> list[Note]:
    """A warning if the network has tables that play no part in the prior."""
    covered = {
        *network.strengths,
        *network.decisions,
        *(key.table for key in network.priors if not key.given),
    }
    unused = [name for name in network.tables if name not in covered and name not in network.nodes]
    if prior is not None or not unused:
        return []
    if not isinstance(network, Network):
        return [Note("The model's tables are not used. To hold a row, give it a `Fixed` prior.")]
    is_all = len(unused) + len(network.decisions) == len(network.variables)
    which = "tables" if is_all else f"tables without strengths ({listing(unused)})"
    return [
        Note(
            f"The network's {which} are not used. To start from them, give "
            "prior=Expert(network, 10), or `--prior expert:10`."
        )
    ]


def resolve_prior(layout: Layout, prior: Any, *, fill_undefined: bool = False) -> RowDistributions:
    """The rows' priors for any tables. `fill_undefined` is as in `family_conditional`."""
    builder = _Builder(layout, fill_undefined)
    builder.fill(as_prior(prior))
    return builder.rows()


def open_axes(axes: Sequence[Axis], key: Selector) -> list[Axis]:
    """The parents that `key` does not name, and the child."""
    names = [axis.name for axis in axes[:-1]]
    named = {find(parent, names) for parent, _ in key.given}
    return [axis for at, axis in enumerate(axes) if at not in named]


def stated(prior: RowPrior, table: Table, key: Selector) -> RowPrior:
    """`prior`, with an expert's network replaced by the exponents that it gives to the rows of `key`."""
    if not isinstance(prior, KnownRows):
        return prior
    from dirinet.posterior.matching import family_conditional

    rows = family_conditional(prior.network, table, "the prior network").reshape(table.n_rows, -1)
    return Dirichlet(prior.ess * rows[table.rows_where(dict(key.given))])


def _refuse_guessed_order(prior: RowPrior, name: str, axes: Sequence[Axis]) -> None:
    """A prior must say the same of states that have no order, however they are listed.

    A swap and a rotation make every order between them.
    """

    def by_cell(axes: Sequence[Axis]) -> Floats:
        shape = [len(axis.states) for axis in axes]
        if isinstance(prior, Dirichlet):
            return np.resize(prior._for(name, axes), (1, *shape))
        rows = [prior.p] if isinstance(prior, Fixed) else prior.ps if isinstance(prior, Candidates) else []
        return np.array([np.resize(by_state(row, axes[-1].states, name), shape) for row in rows])

    unordered = {axis.states: axis.name for axis in axes if not axis.states.is_ordered}
    for states, variable in unordered.items() if isinstance(prior, Dirichlet | Fixed | Candidates) else ():
        for order in ([1, 0, *range(2, len(states))], np.roll(range(len(states)), 1)):
            relisted = States(states[at] for at in order)
            expected = by_cell(axes)
            for at, axis in enumerate(axes, start=1):
                expected = expected.take(order, axis=at) if axis.states == states else expected
            found = by_cell(
                [axis._replace(states=relisted) if axis.states == states else axis for axis in axes]
            )
            if not np.array_equal(found, expected):
                remedy = "Or give the prior as a dict by state."
                states.require_order(variable, f"The prior of {name!r}, which is a list,", remedy)


class _Builder:
    """Rows' priors, each overwriting the one before."""

    def __init__(self, layout: Layout, fill_undefined: bool) -> None:
        self.layout = layout
        self.fill_undefined = fill_undefined
        self.kind = np.full(layout.n_rows, Kind.DIRICHLET)
        self.alpha = np.ones(layout.n_cells)
        self.fixed = np.zeros(layout.n_cells)
        self.finite: dict[int, FiniteRow] = {}
        self.pools: list[Hierarchical] = []
        self.pool_of_row = np.full(layout.n_rows, -1)

    def fill(self, prior: Prior) -> None:
        for table in self.layout.tables:
            self._set_default(table, prior.default or Uniform())
        self.override(prior.overrides)

    def override(self, priors: Mapping[Selector, RowPrior]) -> None:
        for key in sorted(priors, key=lambda key: len(key.given)):
            table = self.layout.table(key.table)
            rows = table.rows.start + table.rows_where(dict(key.given))
            self._set_rows(table, rows, stated(priors[key], table, key), open_axes(table.axes, key))

    def set_table(self, table: Table, alpha: Any, otherwise: Floats | None = None) -> None:
        """Dirichlet rows; one whose exponents are all 0 is fixed at its row of `otherwise`."""
        alpha = np.broadcast_to(alpha, table.shape).reshape(table.n_rows, -1)
        self.alpha[table.cells] = alpha.ravel()
        self.kind[table.rows] = np.where(alpha.any(axis=1), Kind.DIRICHLET, Kind.FIXED)
        if otherwise is not None:
            self.fixed[table.cells] = otherwise.ravel()

    def _set_default(self, table: Table, prior: WholePrior) -> None:
        if isinstance(prior, Uniform | Jeffreys):
            self.set_table(table, 1.0 if isinstance(prior, Uniform) else 0.5)
        elif isinstance(prior, BDeu):
            self.set_table(table, prior.ess / (table.n_rows * len(table.states)))
        elif isinstance(prior, BDe | Expert):
            from dirinet.posterior.matching import family_conditional, family_joint

            conditional = partial(family_conditional, fill_undefined=self.fill_undefined)
            reader = family_joint if isinstance(prior, BDe) else conditional
            values = reader(prior.network, table, "the prior network")
            reached = values.any(axis=-1).all()
            otherwise = None if reached else conditional(prior.network, table, "the prior network")
            self.set_table(table, prior.ess * values, otherwise)
        else:
            self._set_rows(table, np.arange(table.rows.start, table.rows.stop), prior, table.axes)

    def _set_rows(self, table: Table, rows: Ints, prior: RowPrior, axes: Sequence[Axis]) -> None:
        cells = spans(self.layout.row_starts, rows).reshape(len(rows), -1)
        _refuse_guessed_order(prior, table.name, axes)
        if isinstance(prior, Dirichlet):
            self.alpha[cells] = prior._for(table.name, axes)
            self.kind[rows] = Kind.DIRICHLET
        elif isinstance(prior, Fixed):
            self.kind[rows] = Kind.FIXED
            self.fixed[cells] = by_state(prior.p, table.states, table.name)
        elif isinstance(prior, Candidates):
            weights = np.array(prior.weights)
            candidates = np.array([by_state(p, table.states, table.name) for p in prior.ps])[weights > 0]
            finite = FiniteRow(candidates, np.log(weights[weights > 0] / weights.sum()))
            self.kind[rows], self.fixed[cells] = (
                Kind.FINITE if len(candidates) > 1 else Kind.FIXED,
                candidates[0],
            )
            self.finite |= dict.fromkeys(rows.tolist(), finite)
        elif isinstance(prior, Hierarchical):
            self.kind[rows] = Kind.POOLED
            self.alpha[cells] = prior.strength / len(table.states)
            self.pool_of_row[rows] = len(self.pools)
            self.pools.append(prior)

    def rows(self) -> RowDistributions:
        """The result. A row with one possible state is fixed, and a pool of one row is uniform."""
        starts = self.layout.row_starts
        row_of_cell = self.layout.row_of_cell
        single = np.add.reduceat(self.alpha > 0, starts[:-1], dtype=int) == 1
        single &= np.isin(self.kind, (Kind.DIRICHLET, Kind.POOLED))
        self.kind[single] = Kind.FIXED
        self.fixed[single[row_of_cell]] = self.alpha[single[row_of_cell]] > 0
        pools = []
        for i, prior in enumerate(self.pools):
            rows = np.flatnonzero((self.pool_of_row == i) & (self.kind == Kind.POOLED))
            if len(rows) > 1:
                table = self.layout.tables[self.layout.table_of_row[rows[0]]]
                pools.append(Pool(rows, prior.strength, prior.spread, table.shape, rows - table.rows.start))
            else:
                self.kind[rows] = Kind.DIRICHLET
                self.alpha[spans(starts, rows)] = 1.0
        kind = self.kind[row_of_cell]
        alpha = np.where(np.isin(kind, (Kind.DIRICHLET, Kind.POOLED)), self.alpha, 0.0)
        if (extreme := (alpha > 1e100) | ((alpha > 0) & (alpha < 1e-250))).any():
            cell = int(np.argmax(extreme))
            raise DirinetError(
                f"The exponent of {self.layout.describe_cell(cell)!r} is {alpha[cell]:g}, too extreme to "
                "compute with. Use Fixed for a known row, and an exponent of 0 for an impossible state."
            )
        finite = {row: self.finite[row] for row in np.flatnonzero(self.kind == Kind.FINITE).tolist()}
        return RowDistributions(
            starts, self.kind, alpha, np.where(kind == Kind.FIXED, self.fixed, 0.0), finite, tuple(pools)
        )
