"""What a network and a network over time have in common: variables, families, and their place in a point."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import ByName, as_number, find, position, several
from dirinet.core.network.checks import (
    Bins,
    checked_bins,
    checked_coefficients,
    checked_scale,
    checked_states,
    checked_strengths,
    checked_table,
)
from dirinet.core.network.families import STATIC, Families, Family, as_arrays
from dirinet.core.network.graphs import topological_order
from dirinet.core.network.layout import Layout
from dirinet.core.network.roles import check_covariates, check_hidden, check_numbers, resolved_nodes
from dirinet.core.network.row_priors import RowPrior, Selector, checked_overrides
from dirinet.core.network.ties import alike_variables, cannot_tie, checked_groups, shared_states
from dirinet.core.nodes.base import Axis, Distribution, Node, Scale, checked_names
from dirinet.core.nodes.predictor import Additive
from dirinet.core.progress import checkpoint
from dirinet.core.states import States


class ModelMethod:
    """A method that users call on a model, and that needs the folders above `core`.

    It is the method of the same name in the class that the model's `_methods` names, which is imported
    when first used. Nothing below `api` calls one.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Model | None", owner: "type[Model]") -> Any:
        methods = resolve_name(owner._methods)
        return getattr(methods if model is None else methods(model), self._name)


class Model:
    """An immutable description. A subclass finds the families in its structure, and then calls this
    constructor.

    States, bins and scales are keyed by variable. Tables, nodes, priors and ties are keyed by family.
    """

    _methods: ClassVar[str]
    _decisions: tuple[str, ...] = ()
    simulate = ModelMethod()
    coefficients = ModelMethod()

    def __init__(
        self,
        variables: Sequence[str],
        families: Iterable[Family],
        *,
        states: Any = None,
        hidden: Any = (),
        tables: Any = None,
        priors: Any = None,
        strengths: Any = None,
        bins: Any = None,
        numeric: Any = (),
        nodes: Any = None,
        tied: Any = (),
        scales: Any = None,
        reading: Any = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> None:
        self._variables = tuple(variables)
        self._named_groups = None if groups is None else checked_names(groups, "groups")
        self._family = {family.name: family for family in families}
        self._index = {name: i for i, name in enumerate(self._variables)}
        declared = {name: checked_states(name, given) for name, given in self._by_name(states, "states")}
        self._hidden = self._in_order(hidden)
        self._bins = {name: checked_bins(name, given) for name, given in self._by_name(bins, "bins")}
        self._scales = {name: checked_scale(name, given) for name, given in self._by_name(scales, "scales")}
        self._tied = checked_groups(tied or (), self._family_name)
        self._owner = {name: group[0] for group in self._tied for name in group[1:]}
        tied_families = ([self._family[name] for name in group] for group in self._tied)
        self._alike = alike_variables(tied_families, (*self._hidden, *self._variables))
        self._states = shared_states(declared, self._alike) if self._tied else declared
        categorical = {*self._states, *self._bins}
        named = dict(self._by_name(nodes, "nodes", self._family_name))
        self._nodes, self._unnamed = resolved_nodes(
            self._family, self._owner, named, self._in_order(numeric), categorical
        )
        self._numeric = self._in_order(
            self._family[f].child.variable for f, n in self._nodes.items() if n.is_numeric
        )
        self._named_covariates = None if covariates is None else self._in_order(covariates)
        check_hidden(self._hidden, self._numeric, self._states)
        check_numbers(self._numeric, categorical, self._alike)
        check_covariates(self._named_covariates or (), self._last_families, self._hidden_or_tied, self.groups)
        if tables and (reordered := [name for name in declared if declared[name] != self._states[name]]):
            raise DirinetError(
                f"With tables, declare the states of {listing(reordered)} in the order of those tied to it."
            )
        self._tables = self._checked_tables(tables)
        self._priors = {
            Selector(self._family_name(key.table), key.given): prior
            for key, prior in checked_overrides(priors or {}).items()
        }
        if strengths and not self._tables:
            raise DirinetError(
                f"The strengths of {listing(strengths)} say what its table is worth, but there are no tables."
            )
        self._strengths = {
            name: checked_strengths(name, self._tables[name].shape[:-1], given)
            for name, given in self._by_name(strengths, "strengths", self._family_name)
        }
        if not isinstance(reading or {}, Mapping):
            raise DirinetError(f"`reading` must be a dict of reading options, not {reading!r:.80}.")
        self._reading = dict(reading or {})

    @property
    def variables(self) -> tuple[str, ...]:
        return self._variables

    @property
    def hidden(self) -> tuple[str, ...]:
        return self._hidden

    @property
    def numeric(self) -> tuple[str, ...]:
        """The variables that are numbers."""
        return self._numeric

    @property
    def decisions(self) -> tuple[str, ...]:
        """The variables that are a `Decision`."""
        return self._decisions

    @property
    def declared_states(self) -> Mapping[str, States]:
        """The states of each variable for which they are known."""
        return ByName(self._states)

    @property
    def nodes(self) -> Mapping[str, Node]:
        """The kind of each variable that has no table."""
        return ByName(self._nodes)

    @property
    def tied(self) -> tuple[tuple[str, ...], ...]:
        return self._tied

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns by which cases belong together."""
        return self._named_groups or ()

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """Those that may depend on one another, with no claim about cause: by default, the parents of nodes
        that have none of their own, and are not hidden, tied or decisions."""
        if self._named_covariates is not None:
            return self._named_covariates
        parents = (parent.variable for name in self._nodes for parent in self._family[name].parents)
        unfit = {*self._hidden_or_tied, *self._decisions, *self.groups}
        return self._in_order(n for n in parents if n not in unfit and not self._last_families[n].parents)

    @property
    def free_parameters(self) -> int:
        """(states − 1) × the settings of the parents for each table, and each coefficient. Ties count
        once."""
        tables = (
            self._axes(name) for name in self._family if name not in self._nodes and name not in self._owner
        )
        rows = (math.prod(len(a.states) for a in axes[:-1]) * (len(axes[-1].states) - 1) for axes in tables)
        return sum(rows) + sum(self._bound(name).size for name in self._nodes if name not in self._owner)

    @property
    def tables(self) -> Mapping[str, Floats]:
        """Read-only arrays by variable, the parents' axes first; for a node, its coefficients. May be
        empty."""
        return ByName(self._tables)

    @property
    def priors(self) -> Mapping[Selector, RowPrior]:
        return MappingProxyType(self._priors)

    @property
    def strengths(self) -> Mapping[str, Floats]:
        return ByName(self._strengths)

    @property
    def bins(self) -> Mapping[str, Bins]:
        return ByName(self._bins)

    @property
    def scales(self) -> Mapping[str, Scale]:
        """The centre and spread of each numeric variable, which the first fit fixes."""
        return ByName(self._scales)

    @property
    def reading(self) -> Mapping[str, Any]:
        return MappingProxyType(self._reading)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed. New `nodes` leave numbers numbers."""
        if "nodes" in changes:
            settled = {*(changes["nodes"] or ()), *(changes.get("states") or ())}
            changes.setdefault("numeric", [name for name in self._numeric if name not in settled])
        elif "numeric" in changes:
            changes["numeric"] = [*self._numeric, *several(changes["numeric"] or ())]
        return self._from(**(self._arguments() | changes))

    # For the layers of this package: positions, codes and the flat vector

    @classmethod
    def _from(cls, **arguments: Any) -> Self:
        """The model that has these `_arguments`."""
        return cls(**arguments)

    def _position(self, name: object) -> int:
        if isinstance(name, str) and name in self._index:
            return self._index[name]
        if find(name, self.groups) is not None and find(name, self._variables) is None:
            raise DirinetError(
                f"{name!r} is a grouping, and here the answer is for a new group. A fitted one can be "
                "`given` to a posterior's `query`, `expect`, `beliefs` and `simulate`."
            )
        return position(name, self._variables, "a variable of the network")

    def _name(self, name: object) -> str:
        return self._variables[self._position(name)]

    def _family_name(self, name: object) -> str:
        if isinstance(name, str) and name in self._family:
            return name
        return list(self._family)[position(name, list(self._family), "a variable of the network")]

    def _states_of(self, name: str) -> States:
        if (name := self._name(name)) in self._numeric:
            raise DirinetError(f"{name!r} is a number, so it has no states.")
        if name not in self._states:
            raise DirinetError(
                f"The states of {name!r} are not known. Declare them, or fit the network to data."
            )
        return self._states[name]

    def _code(self, name: str, state: object) -> int:
        return position(state, self._states_of(name), f"a state of {self._name(name)!r}")

    def _value(self, name: str, given: object) -> float:
        """The code of a state, or of the bin that a number is in; or for a numeric variable, the number."""
        name = self._name(name)
        number = as_number(given)
        if name in self._numeric:
            node = self._node_of[name]
            if not node.allows(np.array(number)):
                raise DirinetError(f"{name!r} must be {node.values_needed}, not {given!r:.60}.")
            return number
        if (
            isinstance(cuts := self._bins.get(name), tuple)
            and find(given, self._states_of(name)) is None
            and number == number
        ):
            return int(np.searchsorted(cuts, number, side="right"))
        return self._code(name, given)

    @property
    def _hidden_or_tied(self) -> set[str]:
        return set(self._hidden).union(*self._tied)

    @cached_property
    def _last_families(self) -> dict[str, Family]:
        """By variable. Over time, the one that serves every step after the first ones."""
        return {family.child.variable: family for family in self._family.values()}

    @cached_property
    def _groupings(self) -> tuple[str, ...]:
        """Those of the `groups` that are variables too, as they are while a model is fitted."""
        return tuple(name for name in self.groups if name in self._index)

    @cached_property
    def _node_of(self) -> dict[str, Node]:
        """By variable. One with several families has the node of the first."""
        return {self._family[name].child.variable: node for name, node in reversed(self._nodes.items())}

    def _axes(self, family: str) -> list[Axis]:
        def axis(name: str, variable: str) -> Axis:
            if variable not in self._numeric:
                first = self._alike[variable]
                return Axis(name, self._states_of(variable), first, is_hidden=first in self._hidden)
            centre, spread = self._scales.get(self._alike[variable], Scale())
            return Axis(name, States(), self._alike[variable], Scale(centre, spread or 1.0))

        return [axis(name, variable) for name, variable, _ in self._family[family].members]

    def _bound(self, family: str) -> Distribution:
        checkpoint()
        node = self._nodes[family]
        if (
            self.groups
            and isinstance(node, Additive)
            and node.groups is None
            and family not in self.covariates
        ):
            node = replace(node, groups=self.groups)
        return node.bind(family, self._axes(family))

    @cached_property
    def _layout(self) -> Layout:
        owners = [name for name in self._family if name not in self._owner]
        return Layout(
            ((name, self._axes(name)) for name in owners if name not in self._nodes),
            (self._bound(name) for name in owners if name in self._nodes),
            {name: (owner, self._axes(name)) for name, owner in self._owner.items()},
        )

    @cached_property
    def _graph(self) -> Families:
        n_states = {
            name: 0 if name in self._numeric else len(self._states_of(name)) for name in self._variables
        }
        within: dict[str, list[str]] = {name: [] for name in self._variables}
        for family in self._family.values():
            lags = (0,) if family.steps.start else (0, STATIC)
            within[family.child.variable] += [m.variable for m in family.parents if m.lag in lags]
        return as_arrays(list(self._family.values()), n_states, topological_order(within), self._layout)

    def _require_tables(self, what: str = "This", of: Iterable[str] | None = None) -> None:
        """An error if some variable has a node in place of a table. `what` is the subject of "… needs"."""
        for name in self._nodes if of is None else self._nodes.keys() & of:
            kind = type(self._nodes[name]).__name__
            raise NeedsTables(f"{what} needs a table for every variable, and {name!r} is {kind}.")

    @cached_property
    def _point(self) -> Floats:
        layout = self._layout if self._tables else self._refuse_without_tables()
        tables = [log(self._tables[name].ravel()) for name in layout.names]
        return np.concatenate([*tables, *(node.parameters(self._tables[node.name]) for node in layout.nodes)])

    @cached_property
    def _theta(self) -> Floats:
        """The cells of a model that has only tables."""
        self._require_tables()
        layout = self._layout if self._tables else self._refuse_without_tables()
        return np.concatenate([self._tables[name].ravel() for name in layout.names])

    def _with_groupings(self, states: Mapping[str, Any]) -> Self:
        """With just these of its `groups` as variables, last. Each is a parent of the nodes that name it.

        Their `states` may be None. The model has no tables, and no levels of the groups that it had.
        """
        declared = {name: given for name, given in self._states.items() if name not in self.groups}
        plain = {
            name: replace(node, levels={})
            for name, node in self._nodes.items()
            if isinstance(node, Additive) and node.levels
        }
        return self.replace(
            **self._grouped_structure(list(states)),
            nodes=self._arguments()["nodes"] | plain,
            numeric=self._arguments()["numeric"],
            states=declared | {name: given for name, given in states.items() if given},
            tables=None,
            strengths=None,
        )

    def _grouped_structure(self, groupings: Sequence[str]) -> dict[str, Any]:
        """The arguments that `_with_groupings` changes for this kind of model."""
        raise NotImplementedError

    def _groups_of(self, family: str) -> tuple[str, ...]:
        """The groupings that a family's node names."""
        return getattr(self._nodes.get(family), "groups", None) or ()

    def _sharpened[C](self, cases: C, possible: Bools) -> C:
        """The cases with any gaps filled in that the `possible` cells decide. It only saves work."""
        return cases

    def _refuse_without_tables(self) -> NoReturn:
        raise DirinetError("This network has no tables. Give `tables=`, or use `fit(...).mean_network()`.")

    def _with_theta(self, theta: Floats, strengths: Mapping[str, Any] | None = None) -> Self:
        """This model, without its priors, with the cells and then the nodes' parameters in a flat vector."""
        layout = self._layout
        tables = self._layout.split(theta)
        for i, node in enumerate(layout.nodes):
            tables[node.name] = node.coefficients(theta[layout.parameters(i), None])[:, 0]
        return self.replace(tables=tables, priors=None, strengths=strengths)

    def _difference(self, other: "Model") -> str | None:
        """Why the two models cannot share their data, if they cannot. Their scales may differ."""
        if self._family.keys() != other._family.keys() or (self._variables, self._hidden) != (
            other._variables,
            other._hidden,
        ):
            return "their variables differ, or the order of them"
        if self._tied != other._tied:
            return f"they tie {self._tied} in one and {other._tied} in the other"
        for name in self._family:
            theirs = other._described(name)
            for what, mine in self._described(name).items():
                if mine != theirs[what]:
                    return f"the {what} of {name!r} are {mine} in one and {theirs[what]} in the other"
        return None

    def _described(self, name: str) -> dict[str, Any]:
        family = self._family[name]
        return {
            "parents": tuple(member.name for member in family.parents),
            "states": self._states.get(family.child.variable),
            "cut points": self._bins.get(family.child.variable),
            "nodes": self._nodes[name].unsettled if name in self._nodes else None,
        }

    def _arguments(self) -> dict[str, Any]:
        names = ["states", "hidden", "tables", "priors", "strengths", "bins", "tied", "scales", "reading"]
        named = {
            f: node for f, node in self._nodes.items() if self._family[f].child.variable not in self._unnamed
        }
        return {name: getattr(self, f"_{name}") for name in names} | {
            "nodes": named,
            "numeric": [name for name in self._numeric if name in self._unnamed],
            "covariates": self._named_covariates,
            "groups": self._named_groups,
        }

    # Validation

    def _by_name(
        self, given: Any, argument: str, name_of: Callable[[object], str] | None = None
    ) -> list[tuple[str, Any]]:
        if given is not None and not isinstance(given, Mapping):
            raise DirinetError(f"`{argument}` must be a dict keyed by variable, not {given!r:.80}.")
        named = [((name_of or self._name)(name), value) for name, value in (given or {}).items()]
        if twice := [name for name, n in Counter(name for name, _ in named).items() if n > 1]:
            raise DirinetError(f"{listing(twice)} is named twice in `{argument}`.")
        return named

    def _in_order(self, names: Any) -> tuple[str, ...]:
        named = set(map(self._name, several(() if names is None else names)))
        return tuple(name for name in self._variables if name in named)

    def _checked_tables(self, given: Any) -> dict[str, Floats]:
        tables = {
            name: checked_coefficients(self._bound(self._owner.get(name, name)), values)
            if name in self._nodes
            else checked_table(name, self._axes(name), values)
            for name, values in self._by_name(given, "tables", self._family_name)
        }
        for name, owner in self._owner.items():
            if owner in tables and not np.array_equal(tables.setdefault(name, tables[owner]), tables[owner]):
                raise cannot_tie(owner, name, "their tables differ")
        for name in self._decisions if tables or self._decisions == self._variables else ():
            if name not in tables:
                shape = self._layout.table(name).shape
                tables[name] = np.broadcast_to(1 / shape[-1], shape)
        if tables and (absent := [name for name in self._family if name not in tables]):
            raise DirinetError(
                f"No table is given for {listing(absent)}. Give one for every variable, or none."
            )
        return tables

    # Python's protocols

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._arguments())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return self._compared() == other._compared()

    def _compared(self) -> dict[str, Any]:
        arguments = self._arguments()
        ignored = dict.fromkeys(["numeric", "reading", "columns", "looks"])
        arrays = {
            key: {name: array.tolist() for name, array in arguments[key].items()}
            for key in ("tables", "strengths")
        }
        return (
            arguments
            | ignored
            | arrays
            | {"hidden": set(self._hidden), "nodes": arguments["nodes"] | self._nodes}
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._family))

    def _repr_html_(self) -> str:
        raise NotImplementedError


class NeedsTables(DirinetError):
    """Some work is defined only for tables."""


def _rebuild(kind: type[Model], arguments: dict[str, Any]) -> Model:
    return kind._from(**arguments)
