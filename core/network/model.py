"""The immutable description of a Bayesian network."""

import itertools
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dirinet.core.arrays import Floats, frozen, starts_of
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.families import Families
from dirinet.core.network.graphs import Structure, format_structure, parse_structure, topological_order
from dirinet.core.network.layout import Axis, Layout, describe_row
from dirinet.core.network.row_priors import RowPrior, Selector, checked_overrides
from dirinet.core.network.simulation import simulate_codes
from dirinet.core.validate import Seed, by_state, generator, non_negative, probability_rows, whole_number

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

type Bins = int | tuple[float, ...]
"""How a numeric column is cut: into this many quantile groups, or at these increasing points."""

MOST_STATES = 32_767  # codes are 16-bit


class Network:
    """A directed acyclic graph over categorical variables, with or without tables.

    Parameters
    ----------
    structure
        "A -> B, A -> C, Z", "[A][B|A]", a list of arcs (and lone names), or a dict of parents by child.
    states
        Each variable's states in order, or their number (they are then "1", "2", ...). States that
        are not declared come from the data.
    hidden
        Variables that need no column in the data. They need declared states.
    tables
        For every variable, a dict from its parents' states (a tuple, or one state for one parent) to
        a row, or an array with the parents' axes first, in the order of `parents(name)`. A row is a
        list in state order or a dict by state.
    priors
        Priors for tables or rows, keyed as in `Prior`. They take precedence over the prior given to `fit`.
    strengths
        How many cases each row of a table is worth: one number, or an array over the parents' axes.
    bins
        For variables read from numeric columns: cut points, or a number of quantile groups.
    reading
        How this model's data is read unless a call says otherwise, such as {"weights": "Freq"}. A fitted
        model remembers its `weights`, `missing`, `intervened` and `letter_case` here.
    """

    def __init__(
        self,
        structure: Structure,
        states: Mapping[str, Iterable[Any] | int] | None = None,
        hidden: Iterable[str] = (),
        tables: Mapping[str, Any] | None = None,
        *,
        priors: Mapping[Any, RowPrior] | None = None,
        strengths: Mapping[str, Any] | None = None,
        bins: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        self._parents = parse_structure(structure)
        self._variables = tuple(self._parents)
        self._index = {name: i for i, name in enumerate(self._variables)}
        self._states = {name: checked_states(name, given) for name, given in self._by_name(states, "states")}
        if isinstance(hidden, str) or not isinstance(hidden, Iterable):
            hidden = [] if hidden is None else [hidden]
        named = set(map(self._name, hidden))
        self._hidden = tuple(name for name in self._variables if name in named)
        if stateless := [name for name in self._hidden if name not in self._states]:
            raise DirinetError(
                f"The hidden variable {listing(stateless)} has no data to show its states. "
                f"Declare them, or their number: states={{{stateless[0]!r}: 2}}."
            )
        self._tables = {
            name: self._checked_table(name, rows) for name, rows in self._by_name(tables, "tables")
        }
        if self._tables and (absent := [name for name in self._variables if name not in self._tables]):
            raise DirinetError(
                f"No table is given for {listing(absent)}. Give one for every variable, or none."
            )
        self._priors = {
            Selector(self._name(key.table), key.given): prior
            for key, prior in checked_overrides(priors or {}).items()
        }
        self._strengths = {n: self._checked_strengths(n, s) for n, s in self._by_name(strengths, "strengths")}
        self._bins = {name: checked_bins(name, given) for name, given in self._by_name(bins, "bins")}
        if not isinstance(reading or {}, Mapping):
            raise DirinetError(f"`reading` must be a dict of reading options, not {reading!r:.80}.")
        self._reading = dict(reading or {})

    # The structure

    @property
    def variables(self) -> tuple[str, ...]:
        return self._variables

    @property
    def hidden(self) -> tuple[str, ...]:
        return self._hidden

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, child) for child, given in self._parents.items() for parent in given)

    def parents(self, name: str) -> tuple[str, ...]:
        return self._parents[self._name(name)]

    def children(self, name: str) -> tuple[str, ...]:
        name = self._name(name)
        return tuple(child for child, given in self._parents.items() if name in given)

    def states(self, name: str) -> tuple[str, ...]:
        name = self._name(name)
        if name not in self._states:
            raise DirinetError(
                f"The states of {name!r} are not known. Declare them, or fit the network to data."
            )
        return self._states[name]

    @property
    def declared_states(self) -> Mapping[str, tuple[str, ...]]:
        """The states of each variable for which they are known."""
        return MappingProxyType(self._states)

    @property
    def free_parameters(self) -> int:
        """Σ over variables of (states − 1) × the settings of the parents."""
        return sum(
            math.prod(self._shape(name)[:-1]) * (len(self.states(name)) - 1) for name in self._variables
        )

    def d_separated(self, first: Iterable[str], second: Iterable[str], given: Iterable[str] = ()) -> bool:
        """Whether the graph makes two sets of variables independent given a third. A name is a set of one."""
        import networkx as nx

        sets = [{self._name(n) for n in (_several(s))} for s in (first, second, given)]
        if sum(map(len, sets)) > len(set().union(*sets)):
            raise DirinetError("The three sets of variables in a d-separation must not overlap.")
        return bool(nx.is_d_separator(self.to_networkx(), *sets))

    def to_networkx(self) -> "nx.DiGraph":
        """A new directed graph. Each node has the attributes `states` (None if unknown) and `hidden`."""
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        for name in self._variables:
            graph.add_node(name, states=self._states.get(name), hidden=name in self._hidden)
        graph.add_edges_from(self.arcs)
        return graph

    # The numbers

    @property
    def tables(self) -> Mapping[str, Floats]:
        """Read-only arrays by variable, the parents' axes first. Empty for a network without tables."""
        return ByName(self._tables)

    @property
    def priors(self) -> Mapping[Selector, RowPrior]:
        return MappingProxyType(self._priors)

    @property
    def strengths(self) -> Mapping[str, Floats]:
        return MappingProxyType(self._strengths)

    @property
    def bins(self) -> Mapping[str, Bins]:
        return MappingProxyType(self._bins)

    @property
    def reading(self) -> Mapping[str, Any]:
        return MappingProxyType(self._reading)

    def simulate(
        self, n: int, *, seed: Seed = None, do: Mapping[str, Any] | None = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` cases drawn from the tables, as categorical columns."""
        import pandas as pd

        theta = self._theta
        held = {self._position(name): self._code(name, state) for name, state in self._by_name(do, "do")}
        codes = simulate_codes(self._families, theta, whole_number(n, "n", least=0), generator(seed), held)
        shown = [name for name in self._variables if include_hidden or name not in self._hidden]
        return pd.DataFrame(
            {name: pd.Categorical.from_codes(codes[self._index[name]], self._states[name]) for name in shown}
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return type(self)(**(self._arguments() | changes))

    # For the layers of this package: positions, codes and the flat vector

    def _position(self, name: object) -> int:
        if isinstance(name, str) and name in self._index:
            return self._index[name]
        return position(name, self._variables, "a variable of the network")

    def _name(self, name: object) -> str:
        return self._variables[self._position(name)]

    def _code(self, name: str, state: object) -> int:
        return position(state, self.states(name), f"a state of {self._name(name)!r}")

    def _axes(self, name: str) -> list[Axis]:
        return [Axis(member, self.states(member), member) for member in (*self._parents[name], name)]

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(axis.states) for axis in self._axes(name))

    @cached_property
    def _layout(self) -> Layout:
        """Table `i` belongs to variable `i`."""
        return Layout((name, self._axes(name)) for name in self._variables)

    @cached_property
    def _families(self) -> Families:
        tables = self._layout.tables
        return Families(
            starts=starts_of([len(table.axes) for table in tables]),
            members=np.array([self._index[axis.name] for table in tables for axis in table.axes]),
            strides=np.array([math.prod(t.shape[i + 1 :]) for t in tables for i in range(len(t.axes))]),
            table_starts=self._layout.table_starts,
            n_states=np.array([len(table.states) for table in tables]),
            order=np.array([self._index[name] for name in topological_order(self._parents)]),
        )

    @cached_property
    def _theta(self) -> Floats:
        if not self._tables:
            raise DirinetError(
                "This network has no tables. Give `tables=`, or use `fit(...).mean_network()`."
            )
        return np.concatenate([self._tables[name].ravel() for name in self._variables])

    def _with_theta(self, theta: Floats, strengths: Mapping[str, Any] | None = None) -> Self:
        """This graph with the tables in a flat vector, and without its priors."""
        return self.replace(tables=self._layout.split(theta), priors=None, strengths=strengths)

    def _difference(self, other: object) -> str | None:
        """Why the two models cannot share their data, if they cannot."""
        if not isinstance(other, Network):
            return "one is of a network and the other of an HMM"
        if self.variables != other.variables or self.hidden != other.hidden:
            return "their variables differ, or the order of them"
        for name in self.variables:
            for what, a, b in (
                ("parents", self.parents(name), other.parents(name)),
                ("states", self.states(name), other.states(name)),
                ("cut points", self.bins.get(name), other.bins.get(name)),
            ):
                if a != b:
                    return f"the {what} of {name!r} are {a} in one and {b} in the other"
        return None

    def _arguments(self) -> dict[str, Any]:
        return {
            "structure": self._parents,
            "states": self._states,
            "hidden": self._hidden,
            "tables": self._tables,
            "priors": self._priors,
            "strengths": self._strengths,
            "bins": self._bins,
            "reading": self._reading,
        }

    # Validation

    def _by_name(self, given: Mapping[str, Any] | None, argument: str) -> list[tuple[str, Any]]:
        if given is not None and not isinstance(given, Mapping):
            raise DirinetError(f"`{argument}` must be a dict keyed by variable, not {given!r:.80}.")
        named = [(self._name(name), value) for name, value in (given or {}).items()]
        if twice := [name for name, n in Counter(name for name, _ in named).items() if n > 1]:
            raise DirinetError(f"{listing(twice)} is named twice in `{argument}`.")
        return named

    def _checked_table(self, name: str, given: Any) -> Floats:
        parents, shape = self._axes(name)[:-1], self._shape(name)
        if not parents:
            table = by_state(given, self.states(name), name) if hasattr(given, "keys") else given
        else:
            table = self._table_from_rows(name, given) if isinstance(given, Mapping) else given
        if hasattr(table, "columns"):
            raise DirinetError(
                f"Give the table of {name!r} as a dict of rows by its parents' states, not a frame."
            )
        try:
            table = np.array(table, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise DirinetError(f"The table of {name!r} must be numbers, in rows of equal length.") from None
        if table.shape not in (shape, (math.prod(shape[:-1]), shape[-1])):
            order = listing([*self._parents[name], name])
            raise DirinetError(f"The table of {name!r} has shape {table.shape}, but {order} need {shape}.")
        return frozen(
            probability_rows(table.reshape(shape), lambda row: repr(describe_row(name, parents, row)))
        )

    def _table_from_rows(self, name: str, given: Mapping[Any, Any]) -> list[Floats]:
        parents = self._parents[name]
        rows = {}
        for key, row in given.items():
            setting = key if isinstance(key, tuple) else (key,)
            if len(setting) != len(parents):
                raise DirinetError(
                    f"A row of {name!r} is keyed {key!r}, but its parents are {listing(parents)}."
                )
            if (codes := tuple(map(self._code, parents, setting))) in rows:
                raise DirinetError(f"The row of {name!r} for {key!r} is given twice.")
            rows[codes] = by_state(row, self.states(name), name)
        for i, codes in enumerate(itertools.product(*map(range, self._shape(name)[:-1]))):
            if codes not in rows:
                raise DirinetError(f"The row {describe_row(name, self._axes(name)[:-1], i)!r} is not given.")
        return [rows[codes] for codes in sorted(rows)]

    def _checked_strengths(self, name: str, given: Any) -> Floats:
        if not self._tables:
            raise DirinetError(
                f"The strengths of {name!r} say what its table is worth, but there are no tables."
            )
        if hasattr(given, "keys"):  # its labels would be ignored
            raise DirinetError(f"Give the strengths of {name!r} as a number or an array, without labels.")
        strengths, shape = non_negative(given, f"The strengths of {name!r}"), self._shape(name)[:-1]
        if strengths.size not in (1, math.prod(shape)):
            raise DirinetError(f"{name!r} has {math.prod(shape)} rows, but {strengths.size} strengths.")
        return frozen(np.full(shape, strengths.item()) if strengths.size == 1 else strengths.reshape(shape))

    # Python's protocols

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._arguments())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return NotImplemented
        mine, theirs = self._arguments(), other._arguments()
        for key in ("tables", "strengths"):
            a, b = mine.pop(key), theirs.pop(key)
            if a.keys() != b.keys() or not all(np.array_equal(a[name], b[name]) for name in a):
                return False
        del mine["reading"], theirs["reading"]  # where the data came from is no part of the model
        return mine | {"hidden": set(self._hidden)} == theirs | {"hidden": set(other._hidden)}

    def __hash__(self) -> int:
        return hash(frozenset(self._parents.items()))

    def __str__(self) -> str:
        return format_structure(self._parents)

    def __repr__(self) -> str:
        if len(text := str(self)) <= 200:
            return f"Network({text!r})"
        return f"<Network of {len(self._variables)} variables and {len(self.arcs)} arcs>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.drawing import network_svg

        return network_svg(self)


class ByName[T](Mapping[str, T]):
    """A read-only dict in which a name may be given as a number too, as everywhere else."""

    def __init__(self, values: Mapping[str, T]) -> None:
        self._values = values

    def __getitem__(self, name: object) -> T:
        return self._values[label(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def _several(names: Any) -> Iterable[Any]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else names


def _rebuild(kind: type[Network], arguments: dict[str, Any]) -> Network:
    return kind(**arguments)


def checked_states(name: str, given: Any) -> tuple[str, ...]:
    """The distinct labels in a list of states, or "1", "2", ... for a number of them."""
    if isinstance(given, numbers.Number):
        given = range(1, min(whole_number(given, f"The number of states of {name!r}"), MOST_STATES + 1) + 1)
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise DirinetError(f"The states of {name!r} must be a list or a number, not {given!r:.80}.")
    states = tuple(label(state) for state in given)
    if not 0 < len(states) <= MOST_STATES or "" in states:
        raise DirinetError(f"{name!r} needs from 1 to {MOST_STATES:,} states, none of them empty text.")
    if len(set(states)) < len(states):
        repeated = sorted({state for state in states if states.count(state) > 1})
        raise DirinetError(f"The state {listing(repeated)} of {name!r} is listed twice.")
    return states


def checked_bins(name: str, given: Any) -> Bins:
    if isinstance(given, numbers.Number):
        return whole_number(given, f"The number of bins of {name!r}", least=2)
    cuts: Sequence[Any] = list(given) if isinstance(given, Iterable) else []
    finite = all(isinstance(cut, numbers.Real) and math.isfinite(cut) for cut in cuts)
    if not (cuts and finite and all(a < b for a, b in itertools.pairwise(cuts))):
        raise DirinetError(
            f"The cut points of {name!r} must be finite, increasing numbers, not {given!r:.80}."
        )
    return tuple(float(cut) for cut in cuts)
