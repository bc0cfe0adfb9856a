"""Where a layered drawing puts its nodes (Sugiyama, Tagawa and Toda, 1981).

Nodes go into layers, so that arcs run one way. An arc gets a *bend* in each layer that it passes. Each layer
is ordered to make few crossings, and then spaced to make arcs straight.
"""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

type Neighbours = list[list[int]]

_SWEEPS = 12
_PULL_OF_A_BEND = 4.0


class Layering(NamedTuple):
    """The nodes keep their numbers, and the bends are numbered after them."""

    layers: list[list[int]]
    routes: list[list[int]]
    """For each arc: its source, its bends and its target."""
    above: Neighbours
    below: Neighbours
    n_nodes: int


def layered(n_nodes: int, arcs: Sequence[tuple[int, int]], most_in_a_layer: int | None = None) -> Layering:
    """Layers with few crossings. An arc that would close a cycle with earlier arcs runs backwards."""
    forward = _acyclic(n_nodes, arcs)
    depth = _depths(n_nodes, forward)
    if most_in_a_layer is not None:
        depth = _narrowed(depth, forward, most_in_a_layer)
    routes = []
    for arc, (source, target) in zip(arcs, forward, strict=True):
        passed = range(depth[source] + 1, depth[target])
        route = [source, *range(len(depth), len(depth) + len(passed)), target]
        depth.extend(passed)
        routes.append(route if arc[0] == source else route[::-1])
    steps = [(a, b) if depth[a] < depth[b] else (b, a) for route in routes for a, b in pairwise(route)]
    above, below = _neighbours(len(depth), steps)
    starts = (_by_first_visit(depth, below), _by_first_visit(depth, above))
    layers = min((_untangled(start, above, below) for start in starts), key=lambda s: crossings(s, below))
    return Layering(layers, routes, above, below, n_nodes)


def crossings(layers: list[list[int]], below: Neighbours) -> int:
    """How many pairs of steps between neighbouring layers cross."""
    total = 0
    for upper, lower in pairwise(layers):
        place = {item: i for i, item in enumerate(lower)}
        seen: list[int] = []
        for item in upper:
            ends = [place[other] for other in below[item]]
            total += sum(len(seen) - bisect_right(seen, end) for end in ends)
            for end in ends:
                insort(seen, end)
    return total


def centres(layering: Layering, breadths: Sequence[float]) -> list[float]:
    """Each item's place along its layer, near its neighbours and clear of the items beside it."""
    at = [0.0] * len(breadths)
    for layer in layering.layers:
        _place(layer, [0.0] * len(layer), [1.0] * len(layer), breadths, at)
    for sweep in range(2 * _SWEEPS):
        for layer in layering.layers[:: -1 if sweep % 2 else 1]:
            wanted = []
            pulls = []
            for item in layer:
                others = layering.above[item] + layering.below[item]
                each = [_PULL_OF_A_BEND if min(item, o) >= layering.n_nodes else 1.0 for o in others]
                pulls.append(sum(each) or 1.0)
                wanted.append(sum(pull * at[o] for pull, o in zip(each, others, strict=True)) / pulls[-1])
            _place(layer, wanted, pulls, breadths, at)
    least = min((centre - breadth / 2 for centre, breadth in zip(at, breadths, strict=True)), default=0.0)
    return [centre - least for centre in at]


def _place(
    layer: list[int], wanted: list[float], pulls: list[float], breadths: Sequence[float], at: list[float]
) -> None:
    """Least Σ pull · (centre − wanted)² with no overlap, which is an isotonic regression."""
    from scipy.optimize import isotonic_regression

    offsets = np.cumsum([0.0, *((breadths[a] + breadths[b]) / 2 for a, b in pairwise(layer))])
    for item, centre in zip(
        layer, isotonic_regression(wanted - offsets, weights=pulls).x + offsets, strict=True
    ):
        at[item] = float(centre)


def _neighbours(n_items: int, steps: Sequence[tuple[int, int]]) -> tuple[Neighbours, Neighbours]:
    above: Neighbours = [[] for _ in range(n_items)]
    below: Neighbours = [[] for _ in range(n_items)]
    for upper, lower in steps:
        above[lower].append(upper)
        below[upper].append(lower)
    return above, below


def _acyclic(n_nodes: int, arcs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    reach = [1 << node for node in range(n_nodes)]  # bit sets of each node and its descendants
    forward = []
    for arc in arcs:
        source, target = arc[::-1] if reach[arc[1]] >> arc[0] & 1 else arc
        reach = [bits | reach[target] if bits >> source & 1 else bits for bits in reach]
        forward.append((source, target))
    return forward


def _depths(n_nodes: int, arcs: Sequence[tuple[int, int]]) -> list[int]:
    """Each node as high as its parents allow; then lowered, unless that makes its arcs longer in all."""
    parents, children = _neighbours(n_nodes, arcs)
    order = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    depth = [0] * n_nodes
    for node in order:
        depth[node] = max((depth[parent] + 1 for parent in parents[node]), default=0)
    for node in reversed(order):
        if children[node] and len(children[node]) >= len(parents[node]):
            depth[node] = min(depth[child] for child in children[node]) - 1
    return depth


def _narrowed(depth: list[int], arcs: Sequence[tuple[int, int]], most: int) -> list[int]:
    """Nodes that find their layer full go further down: those with no children, and few parents, first."""
    parents, children = _neighbours(len(depth), arcs)
    lowered = list(depth)
    filled = Counter[int]()
    for node in sorted(range(len(depth)), key=lambda n: (not children[n], depth[n], -len(parents[n]))):
        lowered[node] = max([depth[node], *(lowered[parent] + 1 for parent in parents[node])])
        while filled[lowered[node]] >= most:
            lowered[node] += 1
        filled[lowered[node]] += 1
    return lowered


def _by_first_visit(depth: list[int], onward: Neighbours) -> list[list[int]]:
    """The order of a depth-first walk, which draws a tree with no crossings."""
    layers: list[list[int]] = [[] for _ in range(max(depth, default=-1) + 1)]
    reached = {other for others in onward for other in others}
    pending = [item for item in reversed(range(len(depth))) if item not in reached]
    seen = set()
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            layers[depth[item]].append(item)
            pending.extend(reversed(onward[item]))
    return layers


def _untangled(layers: list[list[int]], above: Neighbours, below: Neighbours) -> list[list[int]]:
    """Sweep down and up, sorting each layer by the mean place of its neighbours, and keep the best."""
    best = [list(layer) for layer in layers]
    fewest = crossings(layers, below)
    place = {item: i for layer in layers for i, item in enumerate(layer)}
    for sweep in range(_SWEEPS):
        if not fewest:
            break
        behind, ordered = (below, layers[-2::-1]) if sweep % 2 else (above, layers[1:])
        for layer in ordered:
            tied = [item for item in layer if behind[item]]
            moved = iter(sorted(tied, key=lambda a: sum(place[b] for b in behind[a]) / len(behind[a])))
            layer[:] = [next(moved) if behind[item] else item for item in layer]
            place.update((item, i) for i, item in enumerate(layer))
        for layer in layers:
            _swap_neighbours(layer, place, (above, below))
        if (count := crossings(layers, below)) < fewest:
            best = [list(layer) for layer in layers]
            fewest = count
    return best


def _swap_neighbours(layer: list[int], place: dict[int, int], sides: tuple[Neighbours, Neighbours]) -> None:
    """Move each item to the left for as long as that removes crossings."""
    for start in range(1, len(layer)):
        for i in range(start, 0, -1):
            left = layer[i - 1]
            right = layer[i]
            gaps = [place[a] - place[b] for side in sides for a in side[left] for b in side[right]]
            if sum((gap > 0) - (gap < 0) for gap in gaps) <= 0:
                break
            layer[i - 1] = right
            layer[i] = left
            place[right] = i - 1
            place[left] = i
