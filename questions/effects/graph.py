"""Whether a graph with unobserved variables identifies P(outcome | do(treatment)), whatever its tables are.

This is the complete criterion of Tian and Pearl (*A general identification condition for causal effects*,
2002; Huang and Valtorta, 2006). A *district* is a set of observed variables that unobserved common causes
join.
"""

from collections.abc import Collection

from dirinet.core.network.model import Network


def is_identified(
    network: Network, unseen: Collection[str], treatment: str, outcomes: Collection[str]
) -> bool:
    """The treatment and the outcomes count as observed."""
    graph = _Projection(network, set(unseen) - {treatment, *outcomes})
    everything = graph.ancestors(set(outcomes), set(graph.parents))
    for district in graph.districts(graph.ancestors(set(outcomes), everything - {treatment})):
        around = everything
        while True:
            around = next(wider for wider in graph.districts(around) if district <= wider)
            if (above := graph.ancestors(district, around)) == district:
                break
            if above == around:
                return False
            around = above
    return True


class _Projection:
    """The observed variables, each with its nearest observed ancestors and the unobserved ones between."""

    def __init__(self, network: Network, unseen: set[str]) -> None:
        self.parents = dict[str, set[str]]()
        self.causes = dict[str, set[str]]()
        for name in (name for name in network.variables if name not in unseen):
            found = set[str]()
            waiting = list(network.parents(name))
            while waiting:
                if (parent := waiting.pop()) not in found:
                    found.add(parent)
                    waiting += network.parents(parent) if parent in unseen else ()
            self.parents[name] = found - unseen
            self.causes[name] = found & unseen

    def ancestors(self, names: set[str], within: set[str]) -> set[str]:
        found = set(names)
        while more := {parent for name in found for parent in self.parents[name] & within} - found:
            found |= more
        return found

    def districts(self, names: set[str]) -> list[set[str]]:
        found: list[tuple[set[str], set[str]]] = []
        for name in names:
            members = {name}
            causes = set(self.causes[name])
            for other in [other for other in found if other[1] & causes]:
                found.remove(other)
                members = members | other[0]
                causes = causes | other[1]
            found.append((members, causes))
        return [members for members, _ in found]
