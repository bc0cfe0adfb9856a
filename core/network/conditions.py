"""What users may say of a variable, checked: some of its states, likelihoods, a number or a range."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import as_number, find, several
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import likelihoods_in
from dirinet.core.network.ranges import Range, bounds_in, range_of
from dirinet.core.validate import by_state

type Allowed = dict[int, tuple[int, ...]]
"""For some variables, the states that they may take."""
type Ranges = dict[int, Range]


class Likelihood(NamedTuple):
    """Pearl's virtual evidence: something was seen that has these chances under the variable's states."""

    by_state: tuple[float, ...]


type Given = Mapping[int, tuple[int, ...] | Likelihood]


def both(first: Allowed, second: Allowed) -> Allowed:
    return second | {v: tuple(s for s in states if s in second.get(v, states)) for v, states in first.items()}


def named_values(network: Network, parts: Iterable[Any], argument: str) -> tuple[Allowed, Ranges]:
    """The states and the ranges that some dicts name. `argument` is what the user called them."""
    others, ranges = _by_variable(network, parts, argument)
    for variable, value in others.items():
        if _likelihoods(network, variable, value) is not None:
            raise DirinetError(
                f"`{argument}` gives numbers by state for {network.variables[variable]!r}. That is a "
                "likelihood finding, which belongs in `given`. Name a state here."
            )
    return {v: _states(network, v, value, argument) for v, value in others.items()}, ranges


def named_findings(network: Network, parts: Iterable[Any]) -> tuple[Given, Ranges]:
    """Like `named_values`, with likelihoods too."""
    others, ranges = _by_variable(network, parts, "given")
    return {v: _finding(network, v, value) for v, value in others.items()}, ranges


def _by_variable(network: Network, parts: Iterable[Any], argument: str) -> tuple[dict[int, Any], Ranges]:
    """What is said of the categorical variables, as it was given, and of the numeric ones."""
    values: dict[int, Any] = {}
    for part in parts:
        if part is not None and not isinstance(part, Mapping):
            raise DirinetError(f"`{argument}` must be a dict from variables to states, not {part!r:.80}.")
        for name, value in (part or {}).items():
            if network._position(name) in values:
                raise DirinetError(f"{network._name(name)!r} is named twice in `{argument}`.")
            values[network._position(name)] = value
    ranges = {}
    for variable in [v for v in values if network.variables[v] in network.numeric]:
        ranges[variable] = found = range_of(values.pop(variable), network.variables[variable])
        if found.is_point:
            network._value(network.variables[variable], found.low)  # which refuses a count of 2.5
    return values, ranges


def _finding(network: Network, variable: int, value: Any) -> tuple[int, ...] | Likelihood:
    if (numbers := _likelihoods(network, variable, value)) is None:
        return _states(network, variable, value, "given")
    name = network.variables[variable]
    likelihoods = by_state(numbers, network.states(name), name)
    if not likelihoods.any():
        raise DirinetError(f"The likelihoods for {name!r} are all 0. Make at least one of them positive.")
    return Likelihood(tuple(likelihoods.tolist()))


def _likelihoods(network: Network, variable: int, value: Any) -> Any:
    """Numbers by state, if `value` is those and not states: a dict, a labelled series, or their text."""
    if isinstance(value, Mapping):
        return value
    if not (isinstance(value, list) or hasattr(value, "keys")):
        return None
    states = network.states(network.variables[variable])
    are_states = all(find(item, states) is not None for item in value)
    if isinstance(value, list):
        return None if are_states else likelihoods_in(value)
    if are_states and len(value) == len(states) and all(find(k, states) is not None for k in value.keys()):  # noqa: SIM118
        raise DirinetError(
            f"The series for {network.variables[variable]!r} could be states or likelihoods. Give a list of "
            "states, or a dict of likelihoods by state."
        )
    return None if are_states else value


def _states(network: Network, variable: int, value: Any, argument: str) -> tuple[int, ...]:
    name = network.variables[variable]
    if (bounds := bounds_in(value)) and any(
        find(item, network.states(name)) is None for item in several(value)
    ):
        return _states_within(network, name, bounds)
    states = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not states:
        raise DirinetError(f"No state is given for {name!r} in `{argument}`.")
    if (
        len(states) > 1
        and name not in network.bins
        and any(isinstance(s, float) and find(s, network.states(name)) is None for s in states)
    ):
        example = {network.states(name)[0]: states[0]}
        raise DirinetError(
            f"A list for {name!r} names states, and {states!r:.60} does not. Give likelihoods as a dict by "
            f"state, in `given`: {repr(example)[:-1]}, ...}}."
        )
    return tuple(sorted({int(network._value(name, state)) for state in states}))


def _states_within(network: Network, name: str, bounds: Range) -> tuple[int, ...]:
    """The bins that make up a range, or the states whose names are numbers in it."""
    if isinstance(cuts := network.bins.get(name), tuple):
        edges = [-np.inf, *cuts, np.inf]
        is_aligned = bounds.low in edges and bounds.high in edges and bounds.with_low
        if not is_aligned or (bounds.with_high and bounds.high < np.inf):
            raise DirinetError(
                f"{bounds.text(name)} cuts through a bin of {name!r}, whose bins are "
                f"{listing(network.states(name))}. Use >= and < at their edges, or fit it as a number."
            )
        return tuple(range(edges.index(bounds.low), edges.index(bounds.high)))
    numbers = np.array([as_number(state) for state in network.states(name)])
    if np.isnan(numbers).any() or not bounds.holds(numbers).any():
        raise DirinetError(
            f"The range {bounds.text(name)} does not pick out states of {name!r}, which are "
            f"{listing(network.states(name))}. Name the states."
        )
    return tuple(np.flatnonzero(bounds.holds(numbers)).tolist())
