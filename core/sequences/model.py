"""A hidden Markov model: a network over time with one hidden chain, and its own names for the tables."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

import numpy as np

from dirinet.core.arrays import Bools, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.distinct import distinct_columns
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label
from dirinet.core.network.base import Model, ModelMethod
from dirinet.core.network.checks import checked_states
from dirinet.core.network.families import Family, Member
from dirinet.core.nodes.base import Node, checked_names
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.sequences.dynamic import Columns, Dynamic
from dirinet.core.text import counted
from dirinet.core.validate import one_of

STATE = "state"
"""The hidden variable, which is on both axes of the transition table."""
COVARIANCES = ["diag", "full"]
USUAL_NODE = Gaussian(by=[STATE])


def emitted_variable(column: str) -> str:
    return f"{STATE}_" if column == STATE else column or "symbol"


def emission_tables(columns: Collection[str]) -> dict[str, str]:
    return {column: "emission" if len(columns) == 1 else f"emission {column}" for column in columns}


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
        chain = checked_states(STATE, states)
        if not isinstance(nodes or {}, Mapping):
            raise DirinetError(f"`nodes` must be a dict keyed by column, not {nodes!r:.80}.")
        numbers: dict[str, Node] = dict.fromkeys(checked_names(numeric, "numeric"), USUAL_NODE)
        numbers |= {label(name): node for name, node in (nodes or {}).items()}
        symbols = _symbols_by_column(symbols, bool(numbers))
        table_of = emission_tables(symbols | numbers)
        if isinstance(tables, Mapping):
            tables = {name: _rows_by_state(rows, chain) for name, rows in tables.items()}
        self._build(
            table_of,
            covariance,
            tables=tables,
            nodes={table_of[column]: node for column, node in numbers.items()},
            states={STATE: chain}
            | {emitted_variable(c): own for c, own in symbols.items() if own is not None},
        )

    @classmethod
    def _from(cls, **arguments: Any) -> Self:
        model = object.__new__(cls)
        model._build(**arguments)
        return model

    def _build(
        self,
        emitted: Collection[str],
        covariance: str = "diag",
        columns: Columns | None = None,
        **options: Any,
    ) -> None:
        """`emitted` is the columns, or [""] until the data shows them. The `options` are those of `Model`."""
        self._emitted = {column: emitted_variable(column) for column in emitted}
        self._covariance = one_of(covariance, COVARIANCES, "covariance")
        self._columns = columns or Columns()
        self._static = ()
        if others := [name for name in ("priors", "tied", "covariates") if options.get(name)]:
            raise DirinetError(f"An HMM has no `{others[0]}`. Write it as a `Dynamic`.")
        table_of = dict(zip(self._emitted.values(), emission_tables(emitted).values(), strict=True))
        nodes: dict[str, Node] = {table_of[name]: USUAL_NODE for name in options.get("numeric", ())}
        nodes |= options.get("nodes") or {}
        if odd := [name for name, node in nodes.items() if not (isinstance(node, Node) and node.is_numeric)]:
            raise DirinetError(
                f"In an HMM, the `node` of an emission must be for a number, and that of {listing(odd)} is "
                "not. For more, use `Dynamic`."
            )
        state = Member(STATE, STATE)
        families = [
            Family("start", (), state, slice(0, 1)),
            Family("transition", (Member("from", STATE, 1),), Member("to", STATE), slice(1, None)),
        ]
        earlier = list[Member]()
        for variable, table in table_of.items():
            covaries = covariance == "full" and isinstance(nodes.get(table), Gaussian)
            child = Member(variable if table in nodes else "symbol", variable)
            families.append(Family(table, (state, *(earlier if covaries else ())), child))
            earlier += [child] if covaries else []
        options |= {"hidden": STATE, "nodes": nodes, "strengths": None}
        Model.__init__(self, [STATE, *table_of], families, **options)

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._states[STATE]

    @property
    def symbols(self) -> Any:
        """The symbols in order, or None if left to the data. With several a step, a dict by name."""
        symbols = {column: self._states.get(variable) for column, variable in self._emitted.items()}
        return symbols if len(symbols) > 1 else symbols.popitem()[1]

    def _arguments(self) -> dict[str, Any]:
        own = {"emitted": tuple(self._emitted), "covariance": self._covariance, "columns": self._columns}
        return own | Model._arguments(self)

    def _emitting(self, like: Mapping[str, str | None]) -> Self:
        """This model for other columns. Each is declared `like` the present one that it names, if any."""
        sources = {new: self._emitted[old] for new, old in like.items() if old is not None}
        variables = {STATE: STATE} | {emitted_variable(new): old for new, old in sources.items()}
        table_of = emission_tables(like)
        return self.replace(
            emitted=list(like),
            states=renamed(self._states, variables),
            bins=renamed(self._bins, variables),
            scales=renamed(self._scales, variables),
            nodes=renamed(self._node_of, {table_of[new]: old for new, old in sources.items()}),
            numeric=(),
        )

    @property
    def _nameless(self) -> Self:
        """The name of a lone column plays no part when models are compared."""
        return self._emitting({"": next(iter(self._emitted))}) if len(self._emitted) == 1 else self

    def _like(self, source: Model) -> "HMM":
        """This model with the emissions of `source`, if it leaves all its own symbols to the data."""
        if not isinstance(source, HMM):
            raise DirinetError(f"With an HMM, this must be an HMM that has tables, not {source!r:.80}.")
        if len(self._states) > 1:
            return self
        states = source._states | self._states
        return source.replace(states=states, covariance=self._covariance, tables=None, reading=self._reading)

    def _sharpened(self, cases: Any, possible: Bools) -> Any:
        """A state is known where it is the only one that can emit a step's symbols."""
        emissions = self._layout.tables[2:]
        n = len(self.states)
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

    def _difference(self, other: Model) -> str | None:
        if not isinstance(other, HMM):
            return "one is of a network and the other of an HMM"
        return Model._difference(self._nameless, other._nameless)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HMM) and Model.__eq__(self._nameless, other._nameless)

    __hash__ = Model.__hash__

    def __str__(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        symbols = "" if self.symbols is None else f", symbols={self.symbols!r}"
        symbols += f", numeric={list(self._numeric)!r}" if self._numeric else ""
        if len(text := f"HMM({self.states!r}{symbols})") <= 200:
            return text
        states = counted(len(self.states), "state")
        channels = counted(len(self._emitted), "symbol")
        return f"<HMM of {states}, with {channels} a step>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.state_diagram import state_diagram

        return state_diagram(self.states, self._tables["transition"]) if self._tables else ""


def renamed[T](given: Mapping[str, T], old_names: Mapping[str, str]) -> dict[str, T]:
    """`old_names` has, for each new key, the one that it was."""
    return {new: given[old] for new, old in old_names.items() if old in given}


def _symbols_by_column(symbols: Any, has_numbers: bool) -> dict[str, Any]:
    if not isinstance(symbols, Mapping):
        if has_numbers and symbols is not None:
            raise DirinetError("Beside numbers, give `symbols` as a dict by column.")
        return {} if has_numbers else {"": symbols}
    by_column = {label(name): own for name, own in symbols.items()}
    if not (by_column or has_numbers) or "" in by_column or len(by_column) < len(symbols):
        raise DirinetError(
            f"`symbols` needs a name of its own for each thing observed, not {list(symbols)!r:.80}."
        )
    return by_column


def _rows_by_state(rows: Any, states: tuple[str, ...]) -> Any:
    """A frame, or a list of rows with labels, as a dict."""
    if hasattr(rows, "iterrows"):
        return dict(rows.iterrows())
    is_labelled = isinstance(rows, list | tuple) and any(hasattr(row, "keys") for row in rows)
    return dict(zip(states, rows, strict=True)) if is_labelled and len(rows) == len(states) else rows
