"""The flat parameter vector: which cell belongs to which row of which table.

A *row* is one variable's distribution under one setting of its parents. A table has its parents' axes
first and the child's last, and lies in the vector in C order, so the cells of a row are adjacent.
A *point* is the logarithms of all the cells, followed by the parameters of any nodes that are not tables.
Arrays of parameters have the cells on their first axis, and any draws on the axes after it.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Floats, Ints, log, starts_of
from dirinet.core.errors import DirinetError
from dirinet.core.labels import position
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Axis, Distribution


def describe_row(name: str, parents: Sequence[Axis], row: int) -> str:
    """The name of a table's row: "S | H=T"."""
    codes = np.unravel_index(row, [len(axis.states) for axis in parents]) if parents else ()
    given = ", ".join(f"{axis.name}={axis.states[code]}" for axis, code in zip(parents, codes, strict=True))
    return f"{name} | {given}" if given else name


@dataclass(frozen=True)
class Table:
    name: str
    axes: tuple[Axis, ...]
    cells: slice
    rows: slice

    @property
    def parents(self) -> tuple[Axis, ...]:
        return self.axes[:-1]

    @property
    def states(self) -> tuple[str, ...]:
        return self.axes[-1].states

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.states) for axis in self.axes)

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape[:-1])

    def rows_where(self, given: Mapping[str, str]) -> Ints:
        """The rows, counted within this table, in which the named parents have these states."""
        names = [axis.name for axis in self.parents]
        index: list[int | slice] = [slice(None)] * len(names)
        for parent, state in given.items():
            at = position(parent, names, f"a parent of {self.name!r}")
            index[at] = position(state, self.axes[at].states, f"a state of {names[at]!r}")
        return np.arange(self.n_rows).reshape(self.shape[:-1])[tuple(index)].ravel()


class Layout:
    """Tables laid end to end. Each is given as its name and its axes, the child's last.

    `tied` gives further names for tables and nodes: for each, the name of its owner and its own axes.
    """

    def __init__(
        self,
        tables: Iterable[tuple[str, Sequence[Axis]]],
        nodes: Iterable[Distribution] = (),
        tied: Mapping[str, tuple[str, Sequence[Axis]]] | None = None,
    ) -> None:
        laid = []
        cell = 0
        row = 0
        for name, axes in tables:
            size = math.prod(len(axis.states) for axis in axes)
            what = f"The table of {name!r}, which has {len(axes) - 1} parents,"
            enforce("table_cells", size, what, "Give it fewer parents or states.")
            n_rows = size // len(axes[-1].states)
            laid.append(Table(name, tuple(axes), slice(cell, cell + size), slice(row, row + n_rows)))
            cell = cell + size
            row = row + n_rows
        enforce("table_cells", cell, "The whole set of tables", "Use fewer arcs or states.")
        self.tables = tuple(laid)
        self.names = tuple(table.name for table in laid)
        self.n_cells = cell
        self.n_rows = row
        self.nodes = tuple(nodes)
        self.tied = dict(tied or {})
        self.node_starts = cell + starts_of([node.size for node in self.nodes])
        """Where each node's parameters start in a point, then the point's size."""
        self.size = int(self.node_starts[-1])

    def table(self, name: str) -> Table:
        name, owner = self._named(name)
        if owner not in self.names:
            kind = type(self.nodes[self.node_index(name)].node).__name__
            raise DirinetError(f"{name!r} is {kind}, so it has coefficients in place of a table.")
        table = self.tables[self.names.index(owner)]
        return table if name == owner else replace(table, name=name, axes=tuple(self.tied[name][1]))

    def with_node_strength(self, factor: float) -> "Layout":
        """With each node's prior worth `factor` times as much."""
        layout = copy.copy(self)
        layout.nodes = tuple(map(copy.copy, self.nodes))
        for node in layout.nodes:
            node.prior = node.prior.with_strength(factor)
        return layout

    def has_table(self, name: str) -> bool:
        return self._named(name)[1] in self.names

    def node_index(self, name: str) -> int:
        name, owner = self._named(name)
        if owner in self.names:
            raise DirinetError(f"{name!r} has a table, and no coefficients. See `table`, or `tables`.")
        return [node.name for node in self.nodes].index(owner)

    def node(self, name: str) -> Distribution:
        return self.nodes[self.node_index(name)]

    def places(self, name: str) -> Ints:
        """Those of a table or a node in a point."""
        return np.r_[
            self.table(name).cells if self.has_table(name) else self.parameters(self.node_index(name))
        ]

    def _named(self, name: str) -> tuple[str, str]:
        names = [*self.names, *(node.name for node in self.nodes), *self.tied]
        name = names[position(name, names, "a variable of the model")]
        return name, self.tied[name][0] if name in self.tied else name

    def point_of(self, theta: Floats) -> Floats:
        """From the cells followed by the nodes' parameters, along the first axis."""
        return np.concatenate([log(theta[: self.n_cells]), theta[self.n_cells :]])

    def theta_of(self, point: Floats) -> Floats:
        return np.concatenate([np.exp(point[: self.n_cells]), point[self.n_cells :]])

    def rows_among(self, places: Ints) -> Ints:
        """The rows that hold any of these places of a point."""
        return np.unique(self.row_of_cell[places[places < self.n_cells]])

    def nodes_among(self, places: Ints) -> list[int]:
        return np.unique(
            np.searchsorted(self.node_starts, places[places >= self.n_cells], side="right") - 1
        ).tolist()

    def parameters(self, node: int) -> slice:
        return slice(int(self.node_starts[node]), int(self.node_starts[node + 1]))

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """By variable. Of variables whose tables are tied, one stands for all."""
        families = (*(table.axes for table in self.tables), *(node.axes for node in self.nodes))
        return {axis.variable: axis.states for axes in families for axis in axes}

    @cached_property
    def table_starts(self) -> Ints:
        """The first cell of each table, then the number of cells."""
        return np.array([*(table.cells.start for table in self.tables), self.n_cells], dtype=np.int64)

    @cached_property
    def table_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self.tables)), np.array([table.n_rows for table in self.tables], int))

    @cached_property
    def row_starts(self) -> Ints:
        """The first cell of each row, then the number of cells."""
        return starts_of(np.array([len(table.states) for table in self.tables], dtype=int)[self.table_of_row])

    @cached_property
    def row_of_cell(self) -> Ints:
        return np.repeat(np.arange(self.n_rows), np.diff(self.row_starts))

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a flat array as tables, by name. Axes after the first are kept."""
        return {table.name: flat[table.cells].reshape(table.shape + flat.shape[1:]) for table in self.tables}

    def describe_row(self, row: int) -> str:
        """For example "S | H=T". Past the last row come the nodes, each of which counts as one."""
        if row >= self.n_rows:
            return self.nodes[row - self.n_rows].name
        table = self.tables[self.table_of_row[row]]
        return describe_row(table.name, table.parents, row - table.rows.start)

    def describe_cell(self, cell: int) -> str:
        """For example "S=F | H=T"; or for a node's parameter, the coefficient that it most resembles."""
        if cell >= self.n_cells:
            at = int(np.searchsorted(self.node_starts, cell, side="right")) - 1
            return f"{self.nodes[at].name}: {self.nodes[at].labels[cell - self.node_starts[at]]}"
        row = int(self.row_of_cell[cell])
        table = self.tables[self.table_of_row[row]]
        state = table.states[cell - self.row_starts[row]]
        return describe_row(f"{table.name}={state}", table.parents, row - table.rows.start)
