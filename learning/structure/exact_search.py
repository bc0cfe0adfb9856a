"""The best graph, by dynamic programming over subsets (Silander and Myllymäki, 2006).

Every graph has a sink, so best(S) = max over v in S of best(S − v) + the best score of v with parents
in S − v. Time and memory grow as variables × 2^variables.
"""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.progress import report_progress
from dirinet.learning.structure.scores import Graph, ParentSet, Scorer, halves, members, squeeze, subset_sums
from dirinet.learning.structure.space import GraphSpace

_TIE = 1e-9  # a parent must gain more than rounding does


def search_bytes(n_variables: int) -> int:
    """The memory that `best_graph` needs."""
    return (4 * n_variables + 28) * 2**n_variables


def best_graph(scorer: Scorer, space: GraphSpace) -> Graph:
    """A graph with the highest score + log prior in the space."""
    n = len(space)
    best_within = space.subset_table(scorer)
    for child, line in enumerate(best_within):
        for without, with_it in halves(line):
            np.maximum(with_it, without, out=with_it)
        report_progress("Finding the best graph", child, 2 * n)
    best = _best_by_subset(best_within)
    graph: list[ParentSet] = [()] * n
    rest = (1 << n) - 1
    while rest:
        sink = max(members(rest), key=lambda v: best[rest ^ 1 << v] + best_within[v, squeeze(rest, v)])
        rest ^= 1 << sink
        graph[sink] = _best_parents(best_within[sink], sink, rest)
    return tuple(graph)


def _best_by_subset(best_within: Floats) -> Floats:
    n = len(best_within)
    best = np.full(1 << n, -np.inf)
    sizes = subset_sums(np.ones(n, np.int8))
    best[0] = 0.0
    for size in range(n):
        subsets = np.flatnonzero(sizes == size)
        for sink in range(n):
            before = subsets[subsets >> sink & 1 == 0]
            after = before | 1 << sink
            best[after] = np.maximum(best[after], best[before] + best_within[sink, squeeze(before, sink)])
        report_progress("Finding the best graph", n + size + 1, 2 * n)
    return best


def _best_parents(best_within: Floats, child: int, choices: int) -> ParentSet:
    """Drop every choice without which the best score can still be had. What is left achieves it."""
    target = best_within[squeeze(choices, child)] - _TIE
    for v in members(choices):
        if best_within[squeeze(choices ^ 1 << v, child)] >= target:
            choices ^= 1 << v
    return members(choices)
