"""The immutable description of a hidden Markov model."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Floats, frozen
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.layout import Axis, Layout, Table
from dirinet.core.network.model import checked_states
from dirinet.core.text import counted
from dirinet.core.validate import by_state, probability_rows

STATE = "state"
"""The hidden variable, which is on both axes of the transition table."""


class Channel(NamedTuple):
    """One of the things observed at each step."""

    name: str
    """Its column; empty if that is not known."""
    symbols: tuple[str, ...] | None = None
    cuts: tuple[float, ...] | None = None


class Columns(NamedTuple):
    """How the table that a model was fitted to was arranged. Later tables are read in the same way."""

    sequence: str | None = None
    state: str | None = None
    time: str | None = None
    schedule: tuple[str, ...] | None = None
    reading: Mapping[str, Any] | None = None
    """As in `Network.reading`."""


class MarkovModel:
    """States, channels and perhaps tables. The public `HMM` adds the methods that read data."""

    def __init__(
        self,
        states: Iterable[Any] | int,
        symbols: Iterable[Any] | Mapping[str, Any] | int | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
    ) -> None:
        self._states = checked_states(STATE, states)
        self._channels = _checked_channels(symbols)
        self._columns = Columns()
        self._tables = {} if tables is None else self._checked_tables(tables)

    @property
    def states(self) -> tuple[str, ...]:
        return self._states

    @property
    def symbols(self) -> Any:
        """The symbols in order, or None if left to the data. With several a step, a dict by name."""
        if len(self._channels) == 1:
            return self._channels[0].symbols
        return {channel.name: channel.symbols for channel in self._channels}

    @property
    def tables(self) -> Mapping[str, Floats]:
        """Read-only arrays: "start", "transition" (from, to) and "emission" (state, symbol). May be empty."""
        return MappingProxyType(self._tables)

    @property
    def free_parameters(self) -> int:
        return self._layout.n_cells - self._layout.n_rows

    # For the layers of this package

    @cached_property
    def _layout(self) -> Layout:
        """Start, transition, then an emission table for each channel: "emission", or "emission NAME"."""
        state, before, after = (Axis(name, self._states, STATE) for name in (STATE, "from", "to"))
        tables = [("start", [state]), ("transition", [before, after])]
        for channel in self._channels:
            name = "emission" if len(self._channels) == 1 else f"emission {channel.name}"
            if channel.symbols is None:
                raise DirinetError(
                    f"The symbols of {name!r} are not known. Declare them, or fit the HMM to data."
                )
            tables.append((name, [state, Axis("symbol", channel.symbols, name)]))
        return Layout(tables)

    @property
    def _theta(self) -> Floats:
        if not self._tables:
            raise DirinetError(
                "This HMM has no tables. Give `tables=`, or use `fit` or `estimate(...).model`."
            )
        return np.concatenate([table.ravel() for table in self._tables.values()])

    def _with_theta(self, theta: Floats, strengths: Mapping[str, Any] | None = None) -> Self:
        """This model with the tables in a flat vector. An HMM keeps no strengths."""
        model = copy.copy(self)
        model._tables = {name: frozen(table.copy()) for name, table in self._layout.split(theta).items()}
        return model

    def _settled(self, channels: Iterable[Channel], columns: Columns) -> Self:
        """This model with what the data has shown."""
        model = copy.copy(self)
        vars(model).pop("_layout", None)
        model._channels, model._columns = tuple(channels), columns
        return model

    def _difference(self, other: object) -> str | None:
        """Why the two models cannot share their data, if they cannot."""
        if not isinstance(other, MarkovModel):
            return "one is of a network and the other of an HMM"
        for what, a, b in (
            ("states", self.states, other.states),
            ("tables", self._layout.names, other._layout.names),
            ("symbols", self.symbols, other.symbols),
            ("cut points", *([channel.cuts for channel in model._channels] for model in (self, other))),
        ):
            if a != b:
                return f"the {what} are {a} in one and {b} in the other"
        return None

    def _checked_tables(self, given: Mapping[str, Any]) -> dict[str, Floats]:
        if not isinstance(given, Mapping):
            raise DirinetError(
                f'`tables` must be a dict with "start", "transition" and "emission", not {given!r:.80}.'
            )
        names = self._layout.names
        placed = {names[position(name, names, "a table of the HMM")]: rows for name, rows in given.items()}
        if absent := [name for name in names if name not in placed]:
            raise DirinetError(f"No table is given for {listing(absent)}. Give all the tables, or none.")
        return {table.name: self._checked_table(table, placed[table.name]) for table in self._layout.tables}

    def _checked_table(self, table: Table, given: Any) -> Floats:
        if hasattr(given, "columns"):
            given = dict(given.iterrows()) if hasattr(given, "iterrows") else None
        rows = given if table.parents else [given]
        if isinstance(rows, Mapping):
            placed = {position(state, self._states, "a state of the HMM"): row for state, row in rows.items()}
            rows = [placed[state] for state in sorted(placed)]
        rows = list(rows) if isinstance(rows, Iterable) else []
        if len(rows) != table.n_rows:
            raise DirinetError(
                f"The table {table.name!r} needs a row for each of the states {listing(self._states)}, but "
                f"has {counted(len(rows), 'row')}."
            )
        values = np.array([by_state(row, table.states, table.name) for row in rows]).reshape(table.shape)
        return frozen(
            probability_rows(values, lambda row: repr(self._layout.describe_row(table.rows.start + row)))
        )

    # Python's protocols

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MarkovModel):
            return NotImplemented
        mine, theirs = (
            (m._states, m.symbols, [c.cuts for c in m._channels], *m._tables) for m in (self, other)
        )
        return mine == theirs and all(
            np.array_equal(t, other._tables[name]) for name, t in self._tables.items()
        )

    def __hash__(self) -> int:
        return hash(self._states)

    def __repr__(self) -> str:
        symbols = "" if self.symbols is None else f", symbols={self.symbols!r}"
        if len(text := f"HMM({self._states!r}{symbols})") <= 200:
            return text
        states, channels = counted(len(self._states), "state"), counted(len(self._channels), "symbol")
        return f"<HMM of {states}, with {channels} a step>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.state_diagram import state_diagram

        return state_diagram(self._states, self._tables["transition"]) if self._tables else ""


def _checked_channels(symbols: Any) -> tuple[Channel, ...]:
    if not isinstance(symbols, Mapping):
        return (Channel("", None if symbols is None else checked_states("symbol", symbols)),)
    names = [label(name) for name in symbols]
    if not names or "" in names or len(set(names)) < len(names):
        raise DirinetError(
            f"`symbols` needs a name of its own for each thing observed, not {list(symbols)!r:.80}."
        )
    return tuple(
        Channel(name, None if given is None else checked_states(name, given))
        for name, given in zip(names, symbols.values(), strict=True)
    )
