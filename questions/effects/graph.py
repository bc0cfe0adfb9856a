"""Whether a graph with unobserved variables identifies P(outcome | do(treatment)), whatever its tables are.

This is the complete criterion of Tian and Pearl (*A general identification condition for causal effects*,
2002; Huang and Valtorta, 2006). A *district* is a set of observed variables that unobserved common causes
join.
"""

from collections.abc import Collection

from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.questions.reach import tied_to


def is_identified(
    network: Network, unseen: Collection[str], treatment: str, outcomes: Collection[str]
) -> bool:
    """The treatment and the outcomes count as observed."""
    graph = _Projection(network, set(unseen) - {treatment, *outcomes})
    everything = graph.ancestors(set(outcomes), set(graph.parents))
    untreated = graph.ancestors(set(outcomes), everything - {treatment})
    for name in untreated:
        district = graph.district(name, untreated)
        around = everything
        while True:
            around = graph.district(name, around)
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
            found = reached(network.parents(name), lambda own: network.parents(own) if own in unseen else ())
            self.parents[name] = found - unseen
            self.causes[name] = found & unseen

    def ancestors(self, names: set[str], within: set[str]) -> set[str]:
        return reached(names, lambda name: self.parents[name] & within)

    def district(self, name: str, within: set[str]) -> set[str]:
        return {name} | tied_to(self.causes[name], {other: self.causes[other] for other in within})
