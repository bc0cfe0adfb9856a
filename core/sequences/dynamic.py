"""The immutable description of a network over time."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import position, quote, several
from dirinet.core.network.base import Model, ModelMethod
from dirinet.core.network.families import STATIC, Family, Member
from dirinet.core.network.graphs import Structure, parse_structure
from dirinet.core.nodes.base import checked_names
from dirinet.core.validate import one_of

_LAG = re.compile(r"lag\((.*?)(?:,(\s*[-+−]?[0-9.]+\s*))?\)", re.DOTALL)
_FIRST = re.compile(r"first\((.*)\)", re.DOTALL)


class Columns(NamedTuple):
    """How the table that a model was fitted to was arranged. Later tables are read in the same way."""

    sequence: str | None = None
    state: str | None = None
    time: str | None = None
    schedule: tuple[str, ...] | None = None
    spacing: int | None = None
    """The time from one step to the next, where there is no schedule."""


class Dynamic(Model):
    """A network over time: the same families at every step of every sequence.

    Parameters
    ----------
    structure
        As for a `Network`, where "lag(y)" is y one step earlier and "lag(y, 2)" two. The first step of a
        variable with a lagged parent has a table of its own, "first(y)", given its other parents. If it has a
        longer lag too, "first(y, 2)" serves from the second step until that one exists, and so on. As a
        parent, "first(y)" is y at the first step.
    static
        Variables that have one value for a whole sequence.

    The other arguments are those of `Network`. `tables`, `nodes`, `priors` and `tied` may name "first(y)".
    A sequence lies within one of the `groups`, and may be one.
    """

    _methods = "dirinet._sequences.model:DynamicMethods"
    filter = ModelMethod()
    smooth = ModelMethod()
    forecast = ModelMethod()

    def __init__(
        self,
        structure: Structure,
        states: Any = None,
        hidden: Any = (),
        tables: Any = None,
        *,
        static: Iterable[str] = (),
        **options: Any,
    ) -> None:
        if isinstance(structure, str):
            structure = re.sub(r'(?<!")(lag\([^(),"]+,\s*[-+−]?[0-9.]+\s*\))', r'"\1"', structure)
        written = parse_structure(structure)
        members = {name: _member(name) for name in written}
        if late := [name for name, parents in written.items() if parents and members[name].lag]:
            raise DirinetError(
                f"An arc leads into {listing(late)}, which is in the past. Write the same arc one step later."
            )
        variables = list(dict.fromkeys(member.variable for member in members.values()))
        named = {variables[position(name, variables, "a variable of the model")] for name in several(static)}
        self._static = tuple(name for name in variables if name in named)
        groups = checked_names(options.get("groups") or (), "groups")
        self._parents = {
            name: tuple(members[parent].name for parent in written.get(name, ()) if parent not in groups)
            for name in variables
        }
        self._columns: Columns = options.pop("columns", Columns())
        for option in options:
            one_of(option, _OPTIONS, "argument of Dynamic")
        families = (
            _with_groups(family, options.get("nodes"), self._static)
            for name in variables
            for family in self._families_of(name)
        )
        super().__init__(variables, families, states=states, hidden=hidden, tables=tables, **options)
        if self._named_covariates:
            raise DirinetError(
                "Over time, covariates get no links. Write arcs among them, or give covariates=[]."
            )

    @property
    def static(self) -> tuple[str, ...]:
        return self._static

    def states(self, name: str) -> tuple[str, ...]:
        return self._states_of(name)

    def parents(self, name: str) -> tuple[str, ...]:
        """Those of a variable, such as ("lag(y)", "x"); or of its "first(y)"."""
        return tuple(member.name for member in self._family[self._family_name(name)].parents)

    def _families_of(self, name: str) -> Iterator[Family]:
        parents = [_member(parent) for parent in self._parents[name]]
        child = Member(name, name)
        if len(set(parents)) < len(parents):
            raise DirinetError(f"A parent of {name!r} is listed twice: {', '.join(self._parents[name])}.")
        for parent in parents:
            if parent.variable in self._static and parent.lag:
                raise DirinetError(
                    f"{parent.variable!r} is static, so it has no lag. Write {parent.variable} -> {name}."
                )
            if name in self._static and parent.variable not in self._static:
                raise DirinetError(
                    f"{name!r} is static, so it cannot depend on {parent.name!r}, which changes."
                )
        starts = [1 if parent.lag == STATIC else parent.lag for parent in parents]
        parents = [
            parent._replace(lag=STATIC) if parent.variable in self._static else parent for parent in parents
        ]
        lags = sorted({0, *starts})
        for start, stop in pairwise(lags):
            early = tuple(parent for parent, first in zip(parents, starts, strict=True) if first <= start)
            yield Family(
                f"first({name}, {start + 1})" if start else f"first({name})", early, child, slice(start, stop)
            )
        yield Family(name, tuple(parents), child, slice(lags[-1], 1 if name in self._static else None))

    def _grouped_structure(self, groupings: Sequence[str]) -> dict[str, Any]:
        structure = {name: parents for name, parents in self._parents.items() if name not in self.groups}
        static = [name for name in self._static if name in structure]
        return {"structure": structure | dict.fromkeys(groupings, ()), "static": [*static, *groupings]}

    def _arguments(self) -> dict[str, Any]:
        return {
            "structure": self._parents,
            "static": self._static,
            "columns": self._columns,
            **super()._arguments(),
        }

    def _difference(self, other: Model) -> str | None:
        if not isinstance(other, Dynamic) or self._static != other._static:
            return "they differ in what changes over time"
        return super()._difference(other)

    def __str__(self) -> str:
        lone = {name for name, parents in self._parents.items() if not parents}
        lone -= {_member(parent).variable for parents in self._parents.values() for parent in parents}
        arcs = [
            f"{_written(parent)} -> {quote(name)}"
            for name, parents in self._parents.items()
            for parent in parents
        ]
        return ", ".join([*arcs, *(quote(name) for name in self._parents if name in lone)])

    def __repr__(self) -> str:
        static = f", static={list(self._static)!r}" if self._static else ""
        if len(text := f"Dynamic({str(self)!r}{static})") <= 200:
            return text
        return f"<Dynamic network of {len(self._variables)} variables>"

    def _repr_html_(self) -> str:
        from dirinet.core.display.slices import two_slices

        return two_slices(self)


_OPTIONS = [
    "priors",
    "strengths",
    "bins",
    "numeric",
    "nodes",
    "tied",
    "scales",
    "reading",
    "covariates",
    "groups",
]


def _with_groups(family: Family, nodes: Any, static: Sequence[str]) -> Family:
    """With the groupings that its node names, where those are variables."""
    node = nodes.get(family.name) if isinstance(nodes, Mapping) else None
    named = [name for name in getattr(node, "groups", None) or () if name in static]
    return family._replace(parents=(*family.parents, *(Member(name, name, STATIC) for name in named)))


def _member(name: str) -> Member:
    if found := _FIRST.fullmatch(name):
        return Member(name, found[1], STATIC)
    variable = name
    lag = 0
    while found := _LAG.fullmatch(variable):
        steps = (found[2] or "1").strip()
        if not re.fullmatch(r"[0-9]{1,4}", steps):
            raise DirinetError(
                f"Cannot read {name!r:.80}. A lag is a whole number of steps back, up to 9999, as in lag(y, "
                "2)."
            )
        variable = found[1].strip()
        lag += int(steps)
    return lagged(variable, lag)


def lagged(variable: str, lag: int) -> Member:
    return Member(
        variable if not lag else f"lag({variable}, {lag})" if lag > 1 else f"lag({variable})", variable, lag
    )


def _written(name: str) -> str:
    member = _member(name)
    return name if quote(member.variable) == member.variable else quote(name)
