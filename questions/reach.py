"""What a graph leads to from some of its variables."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from dirinet.core.network.model import Network


def descendants(network: Network, variables: Iterable[int], cut: Collection[int] = ()) -> set[int]:
    """The variables and all that follow from them, but not into or through those in `cut`."""
    starts = network._graph.starts.tolist()
    members = network._graph.members.tolist()
    found = set(variables)
    for v in network._graph.order.tolist():
        if v not in cut and found.intersection(members[starts[v] : starts[v + 1]]):
            found.add(v)
    return found


def tied_to[K](unknowns: Iterable[Any], families: Mapping[K, set[Any]]) -> set[K]:
    """The families that hold one of the `unknowns`, or share one with those, and so on.

    Each is given by its members that are not known.
    """
    unknowns = set(unknowns)
    waiting = dict(families)
    while found := [key for key, members in waiting.items() if unknowns & members]:
        unknowns.update(*map(waiting.pop, found))
    return families.keys() - waiting.keys()
