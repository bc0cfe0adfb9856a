"""A hidden Markov model: a network over time with one hidden chain, and its own names for the tables."""

import copyreg
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, frozen, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.distinct import distinct_columns
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.base import Model, ModelMethod
from dirinet.core.network.checks import checked_states
from dirinet.core.network.families import Family, Member
from dirinet.core.network.layout import Table
from dirinet.core.nodes.base import Node, Scale, checked_names
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.sequences.dynamic import Columns, Dynamic
from dirinet.core.states import States
from dirinet.core.text import counted
from dirinet.core.validate import by_state, one_of, probability_rows

STATE = "state"
"""The hidden variable, which is on both axes of the transition table."""


class Channel(NamedTuple):
    """One of the things observed at each step."""

    name: str
    """Its column; empty if that is not known."""
    symbols: tuple[str, ...] | None = None
    cuts: tuple[float, ...] | None = None
    node: Node | None = None
    """If it is a number."""
    scale: Scale | None = None


class HMM(Dynamic):
    """A hidden Markov model with symbols or numbers: a `Dynamic` with one hidden chain.

    Its tables are "start", "transition" (rows "transition | from=S") and "emission" (rows
    "emission | state=S"). With several symbols a step, each has a table "emission NAME".

    Parameters
    ----------
    states
        The hidden states in order, or their number (they are then "1", "2", ...).
    symbols
        The symbols in order, or their number; by default they come from the data. For several symbols a step,
        a dict of these by name.
    tables
        For a model whose tables are known: each by name, as rows in state order or as dicts by state.
    numeric, nodes
        Columns that are numbers. Each is Gaussian, with a mean and a variance for each state, unless `nodes`
        has another kind for it, such as `Poisson()`.
    covariance
        "full" lets the Gaussian columns covary within a state.

    The methods need tables, and take them as certain. A `Posterior` has the same ones, with intervals.
    """

    viterbi = ModelMethod()
    stationary = ModelMethod()

    def __init__(
        self,
        states: Iterable[Any] | int,
        symbols: Iterable[Any] | Mapping[str, Any] | int | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        numeric: Iterable[str] = (),
        nodes: Mapping[str, Node] | None = None,
        covariance: str = "diag",
    ) -> None:
        self._covariance = one_of(covariance, ["diag", "full"], "covariance")
        self._columns = Columns()
        self._chain_states = checked_states(STATE, states)
        self._build(_checked_channels(symbols, numeric, nodes))
        if tables is not None:
            self._build(self._channels, self._as_arrays(tables))

    def _build(self, channels: Sequence[Channel], tables: Any = None, reading: Any = None) -> None:
        vars(self).pop("_layout", None)
        self._channels = tuple(channels)
        self._static = ()
        state = Member(STATE, STATE)
        families = [
            Family("start", (), state, slice(0, 1)),
            Family("transition", (Member("from", STATE, 1),), Member("to", STATE), slice(1, None)),
        ]
        named = {}
        earlier = list[Member]()
        nodes = dict[str, Node]()
        for channel in channels:
            variable = f"{STATE}_" if channel.name == STATE else channel.name or "symbol"
            name = "emission" if len(channels) == 1 else f"emission {channel.name}"
            named[variable] = channel
            covaries = self._covariance == "full" and isinstance(channel.node, Gaussian)
            child = Member(variable if channel.node else "symbol", variable)
            families.append(Family(name, (state, *(earlier if covaries else ())), child))
            earlier += [child] if covaries else []
            nodes |= {name: channel.node} if channel.node else {}
        Model.__init__(
            self,
            [STATE, *named],
            families,
            states={STATE: self._chain_states} | {v: c.symbols for v, c in named.items() if c.symbols},
            hidden=STATE,
            tables=tables,
            bins={v: c.cuts for v, c in named.items() if c.cuts},
            nodes=nodes,
            scales={v: c.scale for v, c in named.items() if c.scale},
            reading=reading,
        )

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._chain_states

    @property
    def symbols(self) -> Any:
        """The symbols in order, or None if left to the data. With several a step, a dict by name."""
        if len(self._channels) == 1:
            return self._channels[0].symbols
        return {channel.name: channel.symbols for channel in self._channels}

    def replace(self, **changes: Any) -> Self:
        """A copy with other `tables`, `nodes` or `reading`. The first two are by the names of the tables."""
        nodes = changes.get("nodes", self._nodes)
        names = list(self._family)[2:]
        channels = [c._replace(node=nodes.get(name)) for c, name in zip(self._channels, names, strict=True)]
        return self._settled(channels, self._columns, changes.get("tables"), changes.get("reading"))

    def _settled(
        self, channels: Sequence[Channel], columns: Columns, tables: Any = None, reading: Any = None
    ) -> Self:
        """This model with what the data has shown."""
        model = object.__new__(type(self))
        model._chain_states = self._chain_states
        model._covariance = self._covariance
        model._columns = columns
        model._build(channels, self._tables if tables is None else tables, reading or self._reading)
        return model

    def _like(self, source: Model) -> Self:
        """This model with the channels of `source`, if it leaves all its own symbols to the data."""
        if not isinstance(source, HMM):
            raise DirinetError(f"With an HMM, this must be an HMM that has tables, not {source!r:.80}.")
        if any(channel.symbols for channel in self._channels):
            return self
        return self._settled(source._channels, source._columns)

    def _states_of(self, name: str) -> States:
        if name in self._variables and name not in (*self._states, *self._numeric):
            table = list(self._family)[1 + self._index[name]]
            raise DirinetError(
                f"The symbols of {table!r} are not known. Declare them, or fit the HMM to data."
            )
        return super()._states_of(name)

    def _refuse_without_tables(self) -> NoReturn:
        raise DirinetError("This HMM has no tables. Give `tables=`, or use `fit` or `estimate(...).model`.")

    def _sharpened(self, cases: Any, possible: Bools) -> Any:
        """A state is known where it is the only one that can emit a step's symbols."""
        emissions = self._layout.tables[2:]
        n = len(self._chain_states)
        if n > 1 and all(possible[table.cells].all() for table in emissions):
            return cases
        codes = cases.codes[1:][self._graph.n_states[1:] > 0]
        pattern, firsts = distinct_columns(codes)
        allowed = np.ones((n, len(firsts)), bool)
        for table, symbols in zip(emissions, codes[:, firsts], strict=True):
            allowed &= possible[table.cells].reshape(n, -1)[:, symbols] | (symbols == GAP)
        only = np.where(allowed.sum(axis=0) == 1, allowed.argmax(axis=0), GAP)
        shown = starts_of((cases.codes != GAP).any(axis=0))  # after the last observation, nothing counts
        is_open = (cases.codes[0] == GAP) & (shown[cases.starts[1:]][cases.sequence_of] > shown[:-1])
        states = np.where(is_open, only[pattern], cases.codes[0]).astype(np.int16)
        return dataclasses.replace(cases, codes=np.vstack([states, cases.codes[1:]]))

    def _as_arrays(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise DirinetError(
                f'`tables` must be a dict with "start", "transition" and "emission", not {given!r:.80}.'
            )
        names = list(self._family)
        placed = {names[position(name, names, "a table of the HMM")]: rows for name, rows in given.items()}
        if absent := [name for name in names if name not in placed]:
            raise DirinetError(f"No table is given for {listing(absent)}. Give all the tables, or none.")
        return placed | {
            table.name: self._checked_table(table, placed[table.name]) for table in self._layout.tables
        }

    def _checked_table(self, table: Table, given: Any) -> Floats:
        if hasattr(given, "columns"):
            given = dict(given.iterrows()) if hasattr(given, "iterrows") else None
        rows = given if table.parents else [given]
        if isinstance(rows, Mapping):
            placed = {
                position(state, self._chain_states, "a state of the HMM"): row for state, row in rows.items()
            }
            rows = [placed[state] for state in sorted(placed)]
        rows = list(rows) if isinstance(rows, Iterable) else []
        if len(rows) != table.n_rows:
            raise DirinetError(
                f"The table {table.name!r} needs a row for each of the states "
                f"{listing(self._chain_states)}, but has {counted(len(rows), 'row')}."
            )
        values = np.array([by_state(row, table.states, table.name) for row in rows]).reshape(table.shape)
        return frozen(
            probability_rows(values, lambda row: repr(self._layout.describe_row(table.rows.start + row)))
        )

    def _arguments(self) -> dict[str, Any]:
        """For equality, in which the names of columns play no part."""
        channels = [channel._replace(name="") for channel in self._channels]
        return {"states": self._chain_states, "channels": channels, "tables": self._tables, "strengths": {}}

    def _difference(self, other: Model) -> str | None:
        if not isinstance(other, HMM):
            return "one is of a network and the other of an HMM"
        for what, a, b in (
            ("states", self.states, other.states),
            ("tables", tuple(self._family), tuple(other._family)),
            ("symbols", self.symbols, other.symbols),
            ("cut points", *([channel.cuts for channel in model._channels] for model in (self, other))),
            ("nodes", *([node.unsettled for node in model._nodes.values()] for model in (self, other))),
            ("covariances", self._covariance, other._covariance),
        ):
            if a != b:
                return f"the {what} are {a} in one and {b} in the other"
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: value for name, value in vars(self).items() if not hasattr(Model, name)}
        return copyreg.__newobj__, (type(self),), fields  # type: ignore[attr-defined]

    def __str__(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        symbols = "" if self.symbols is None else f", symbols={self.symbols!r}"
        symbols += f", numeric={list(self._numeric)!r}" if self._numeric else ""
        if len(text := f"HMM({self._chain_states!r}{symbols})") <= 200:
            return text
        states = counted(len(self._chain_states), "state")
        channels = counted(len(self._channels), "symbol")
        return f"<HMM of {states}, with {channels} a step>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.state_diagram import state_diagram

        return state_diagram(self._chain_states, self._tables["transition"]) if self._tables else ""


def _checked_channels(symbols: Any, numeric: Any, nodes: Any) -> list[Channel]:
    if not isinstance(nodes or {}, Mapping):
        raise DirinetError(f"`nodes` must be a dict keyed by column, not {nodes!r:.80}.")
    numbers: dict[str, Node] = dict.fromkeys(checked_names(numeric, "numeric"), Gaussian(by=[STATE]))
    numbers |= {label(name): node for name, node in (nodes or {}).items()}
    if odd := [name for name, node in numbers.items() if not (isinstance(node, Node) and node.is_numeric)]:
        raise DirinetError(
            f"An HMM's `nodes` are for numeric emissions, and that of {listing(odd)} is not. For more, use "
            "`Dynamic`."
        )
    if symbols is None and numbers:
        symbols = {}
    if not isinstance(symbols, Mapping):
        if numbers:
            raise DirinetError("Beside numbers, give `symbols` as a dict by column.")
        return [Channel("", None if symbols is None else checked_states("symbol", symbols))]
    names = [label(name) for name in symbols]
    if not (names or numbers) or "" in names or len(set(names)) < len(names):
        raise DirinetError(
            f"`symbols` needs a name of its own for each thing observed, not {list(symbols)!r:.80}."
        )
    given = {
        name: None if own is None else checked_states(name, own)
        for name, own in zip(names, symbols.values(), strict=True)
    }
    return [Channel(name, given.get(name), node=numbers.get(name)) for name in {**given, **numbers}]
