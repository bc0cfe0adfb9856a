"""Which arcs' directions the data can tell, and how far apart two graphs are."""

import itertools

import numpy as np

from dirinet.core.arrays import Bools
from dirinet.core.data.cases import Cases, with_positive_weights
from dirinet.learning.structure.scores import Graph, set_alike
from dirinet.learning.structure.space import adjacency


def compelled_arcs(graph: Graph, known: Bools | None = None) -> Bools:
    """[u, v] says whether u → v points that way in every graph equivalent to this one.

    Equivalent graphs share their links and their unshielded colliders. `known[u, v]` says that an arc
    u → v cannot be turned, for a reason outside the graph. Meek's (1995) four rules find all that follows.
    """
    arcs = adjacency(graph)
    linked = arcs | arcs.T
    compelled = np.zeros_like(arcs) if known is None else arcs & known
    for child, parents in enumerate(graph):
        for a, b in itertools.combinations(parents, 2):
            if not linked[a, b]:
                compelled[[a, b], child] = True
    changed = True
    while changed:
        changed = False
        for u, v in np.argwhere(arcs & ~compelled):
            if _follows(u, v, linked, compelled):
                compelled[u, v] = changed = True
    return compelled


def _follows(u: int, v: int, linked: Bools, compelled: Bools) -> bool:
    """Whether v → u would force a new collider or a cycle."""
    apart_from_v = ~linked[v]
    apart_from_v[v] = False
    if (compelled[:, u] & apart_from_v).any() or (compelled[u] & compelled[:, v]).any():
        return True
    between = np.flatnonzero(linked[u] & compelled[:, v])
    if any(
        not linked[a, b] and not (compelled[a, u] and compelled[b, u])
        for a, b in itertools.combinations(between, 2)
    ):
        return True
    return bool(compelled[linked[u] & apart_from_v][:, between].any())


def told_by_interventions(cases: Cases) -> Bools:
    """[u, v] says whether some case sets just one of the two, so that u → v and v → u differ."""
    kinds = set_alike(with_positive_weights(cases))
    return np.not_equal.outer(kinds, kinds)


def structural_hamming_distance(first: Graph, second: Graph) -> int:
    """The pairs of variables that the two equivalence classes link or direct differently."""
    one, other = (adjacency(g) | (adjacency(g) & ~compelled_arcs(g)).T for g in (first, second))
    differs = one != other
    return int(np.triu(differs | differs.T).sum())
