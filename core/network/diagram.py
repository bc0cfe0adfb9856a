"""The decisions and utilities of an influence diagram: telling them from the variables, and checking them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, frozen
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, label, position, several
from dirinet.core.network.base import Model
from dirinet.core.network.checks import by_setting, setting_of
from dirinet.core.network.graphs import Parents
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.decisions import Decision, DiagramNode, Utility
from dirinet.core.states import States, found_states


class Parts(NamedTuple):
    """A structure and its `nodes`, sorted by kind."""

    parents: Parents
    """Of the variables, which include the decisions."""
    nodes: Any
    """Those of the chance variables."""
    decisions: tuple[str, ...]
    utility_parents: Parents
    values: dict[str, Any]
    """Of each utility, as they were given."""

    @staticmethod
    def of(structure: Parents, nodes: Any) -> "Parts":
        if not isinstance(nodes, Mapping):
            return Parts(structure, nodes, (), {}, {})
        names = list(structure)
        own = {
            names[position(name, names, "a variable of the network")]: node
            for name, node in nodes.items()
            if isinstance(node, DiagramNode)
        }
        values = {name: node.values for name, node in own.items() if isinstance(node, Utility)}
        for child, parents in structure.items():
            if read := [parent for parent in parents if parent in values]:
                raise DirinetError(
                    f"{read[0]!r} is a utility, so it cannot be a parent of {child!r}. Utilities add up by "
                    "themselves: remove that arc."
                )
        if len(values) == len(names):
            raise DirinetError("The network has only utilities. Give them parents.")
        return Parts(
            {name: parents for name, parents in structure.items() if name not in values},
            {name: node for name, node in nodes.items() if not isinstance(node, DiagramNode)},
            tuple(name for name in names if isinstance(own.get(name), Decision)),
            {name: parents for name, parents in structure.items() if name in values},
            values,
        )

    def with_states(self, states: Any, bins: Any, numeric: Any) -> Any:
        """`states`, and those that a utility's dict names for a parent of which nothing else is declared."""
        if not self.values or not isinstance(states or {}, Mapping):
            return states
        declared = [label(name) for names in (states, bins, numeric) for name in several(names or ())]
        found: dict[str, States] = {}
        for name, values in self.values.items():
            settings = map(setting_of, values.keys()) if hasattr(values, "keys") else ()
            for parent, seen in zip(self.utility_parents[name], zip(*settings, strict=False), strict=False):
                if find(parent, declared) is None:
                    found.setdefault(parent, found_states(set(map(label, seen))))
        return {**found, **(states or {})}


def check_decisions(model: Model) -> None:
    for name in model.decisions:
        if numbers := [member.name for member in model._family[name].members if member.name in model.numeric]:
            raise DirinetError(
                f"{name!r} is a decision, so its options and what is known by then must be states, but "
                f"{numbers[0]!r} is a number. Cut it into bins, or declare its states."
            )
        if name in model.covariates or any(name in group for group in model.tied):
            raise DirinetError(f"{name!r} is a decision, so it cannot be tied or in `covariates`.")


def checked_utility(model: Model, name: str, parents: Sequence[str], values: Any) -> Floats:
    try:
        return frozen(values_by_state(model, parents, values))
    except DirinetError as error:
        raise DirinetError(f"In the utility {name!r}: {error}") from None


def values_by_state(model: Model, names: Sequence[str], values: Any) -> Floats:
    """A number for each setting of these variables: from a dict by state or by tuple, or an array."""
    shape = tuple(len(model._states_of(name)) for name in names)
    if hasattr(values, "columns"):
        raise DirinetError("Give `values` as a dict by tuples of states, or as `frame.stack()`.")
    if hasattr(values, "keys"):
        values = by_setting([Axis(name, model._states_of(name), name) for name in names], values, "value")
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.shape not in (shape, (math.prod(shape),)) or not np.isfinite(array).all():
        firsts = tuple(model._states_of(name)[0] for name in names)
        example = firsts[0] if len(names) == 1 else firsts
        raise DirinetError(
            f"`values` must give a finite number for each of the {math.prod(shape)} settings of "
            f"{listing(names)}, as in {{{example!r}: 10, ...}}; got {values!r:.80}."
        )
    return array.reshape(shape)
