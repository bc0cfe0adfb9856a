"""Families that share one table or node."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import as_number
from dirinet.core.network.families import Family
from dirinet.core.states import States

_FORM = 'Give `tied` as lists of variables that share a table, such as [["r1", "r2"], ["s1", "s2"]].'


def checked_groups(given: Any, name_of: Callable[[object], str]) -> tuple[tuple[str, ...], ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise DirinetError(f"{_FORM} Got {given!r:.80}.")
    groups = list(given)
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in groups):
        groups = [groups]
    named = tuple(tuple(map(name_of, group)) for group in groups)
    if short := [group for group in named if len(group) < 2]:
        raise DirinetError(f"{listing(short[0]) or 'An empty list'} is tied to nothing. {_FORM}")
    if twice := [name for name, n in Counter(itertools.chain(*named)).items() if n > 1]:
        raise DirinetError(
            f"{listing(twice)} is named twice in `tied`. Put all that share a table in one list."
        )
    return named


def alike_variables(groups: Iterable[Sequence[Family]], first: Iterable[str]) -> dict[str, str]:
    """For each variable, the one that stands for all that ties put on the same axes: the earliest in
    `first`."""
    rank = {name: i for i, name in enumerate(dict.fromkeys(first))}
    leader = {name: name for name in rank}
    for owner, *others in groups:
        for other in others:
            if len(other.parents) != len(owner.parents):
                parents = (listing(member.name for member in f.parents) or "none" for f in (owner, other))
                raise cannot_tie(owner.name, other.name, "their parents are {} and {}".format(*parents))
            for mine, theirs in zip(owner.members, other.members, strict=True):
                kept, dropped = sorted((leader[mine.variable], leader[theirs.variable]), key=rank.__getitem__)
                leader = {name: kept if own == dropped else own for name, own in leader.items()}
    return leader


def shared_states(states: Mapping[str, States], leader: Mapping[str, str]) -> dict[str, States]:
    """Variables that are alike get the same states, in the order of the first that declares them."""
    source: dict[str, str] = {}
    for name in leader:
        if name in states:
            first = source.setdefault(leader[name], name)
            if set(states[first]) != set(states[name]):
                raise _other_states({first: states[first], name: states[name]})
    return {name: states[source[leader[name]]] for name in (*states, *leader) if leader[name] in source}


def cannot_tie(first: str, second: str, difference: str) -> DirinetError:
    return DirinetError(
        f"{first!r} and {second!r} cannot be tied: {difference}. Parents are matched in order."
    )


def pooled_labels(labels: Mapping[str, Collection[str]]) -> set[str]:
    """The labels of tied columns. One may lack a state, but two codings must not add up to one list."""
    every = set[str]().union(*labels.values())
    fullest = max(labels, key=lambda name: len(labels[name]))
    if len(labels[fullest]) < len(every) and any(math.isnan(as_number(text)) for text in every):
        other = next(name for name in labels if set(labels[name]) - set(labels[fullest]))
        raise _other_states({name: sorted(labels[name]) for name in (fullest, other)})
    return every


def _other_states(states: Mapping[str, Iterable[str]]) -> DirinetError:
    both = ", and ".join(f"{name!r} has {listing(own)}" for name, own in states.items())
    return DirinetError(
        f"Tied tables need the same states, but {both}. Use the same labels in both, and declare them all."
    )
