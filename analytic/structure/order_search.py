"""A search over orderings of the variables, with cached parent sets (after Teyssier and Koller, 2005).

Under an ordering each variable takes its best stored parent set among those before it, so moving one
variable can reverse many arcs at once. Each trial reheats a region of the current graph and cools it, by
drawing one variable's position at a time from among all positions. The work is fixed beforehand.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dirinet.analytic.structure.candidates import CandidateSets, SetTable
from dirinet.analytic.structure.scores import Graph, Scorer
from dirinet.analytic.structure.space import GraphSpace, random_order
from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.kernels import kernel
from dirinet.core.progress import report_progress

ROUNDS = 60
"""Rounds at effort 1. A round is some trials, and then the scoring of the parent sets that they suggest."""
_BREADTH = 2_000  # parent sets explored before the first round
_SWEEPS = 12
_COLD = 1e-7  # breaks ties at random, which moves the search among equivalent graphs


class _Mentions(NamedTuple):
    """The sets in which variable `v` is a parent are `sets[starts[v]:starts[v + 1]]`, in increasing order."""

    starts: Ints
    sets: Ints
    child_of: Ints


def search_orderings(
    scorer: Scorer,
    space: GraphSpace,
    rng: np.random.Generator,
    *,
    effort: float = 1.0,
    start: Graph | None = None,
    candidates: CandidateSets | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Graph:
    """The best graph found, which is no worse than `start`. `should_stop` may end the search early."""
    n, rounds = len(space), math.ceil(ROUNDS * effort)
    candidates = candidates or CandidateSets(scorer, space)
    candidates.keep(start or space.required)
    for child in range(n):
        if not should_stop():
            candidates.explore_broadly(child, max(24, round(_BREADTH * max(effort, 1)) // n))
            report_progress("Scoring parent sets", child + 1, n)
    position: Ints = np.argsort(random_order(start or space.required, rng))
    for done in range(rounds):
        if should_stop():
            break
        position = _round(candidates, position, rng)
        report_progress("Searching over orderings", done + 1, rounds)
    while True:
        table = candidates.table()
        graph = table.graph(_best_sets(table, position))
        if should_stop() or not candidates.surround(enumerate(graph)):
            return graph


def _round(candidates: CandidateSets, position: Ints, rng: np.random.Generator) -> Ints:
    """Run trials from the current ordering, keeping each that is no worse, and return the last kept."""
    table, n = candidates.table(), len(position)
    mentions, chosen = _mentions(table), _best_sets(table, position)
    gains = table.scores[chosen] - table.scores[table.starts[1:] - 1]
    hottest, neighbours = max(float(gains.max()) / 2, 2.0), _neighbours(table.graph(chosen))
    used, moved = set(chosen.tolist()), 0
    while moved < 6 * n:
        region = _region(neighbours, rng)
        heat = np.geomspace(hottest ** rng.uniform(0.2, 1), 0.3, _SWEEPS)
        heat[-3:] = _COLD
        moves = rng.permuted(np.tile(region, (_SWEEPS, 1)), axis=1).ravel()
        trial_position, trial = position.copy(), chosen.copy()
        _move_all(table, mentions, trial_position, trial, moves, np.repeat(heat, len(region)), rng)
        used.update(trial.tolist())
        if (table.scores[trial] - table.scores[chosen]).sum() > -1e-6:
            position, chosen = trial_position, trial
        moved += len(region)
    sets = np.array(sorted(used))
    candidates.surround(zip(mentions.child_of[sets].tolist(), table.graph(sets), strict=True))
    return position


def _neighbours(graph: Graph) -> list[list[int]]:
    neighbours = [list(parents) for parents in graph]
    for child, parents in enumerate(graph):
        for parent in parents:
            neighbours[parent].append(child)
    return neighbours


def _region(neighbours: list[list[int]], rng: np.random.Generator) -> Ints:
    """Some variables that lie together in the graph, by breadth-first search from a random one."""
    n = len(neighbours)
    size = min(n, round(math.exp(rng.uniform(math.log(4), math.log(50)))))
    region: list[int] = []
    for at in range(size):
        if at == len(region):
            region.append(int(rng.choice(np.setdiff1d(np.arange(n), region))))
        if len(region) < size:
            region += [v for v in neighbours[region[at]] if v not in region]
    return np.array(region[:size])


def _mentions(table: SetTable) -> _Mentions:
    n = len(table.starts) - 1
    sets, places = np.nonzero(table.parents >= 0)
    parents = table.parents[sets, places]
    order = np.argsort(parents.astype(np.uint16), kind="stable")
    child_of = np.repeat(np.arange(n), np.diff(table.starts))
    return _Mentions(starts_of(np.bincount(parents, minlength=n)), sets[order], child_of)


def _best_sets(table: SetTable, position: Ints) -> Ints:
    """Each variable's best set among the variables before it."""
    latest = np.append(position, -1)[table.parents].max(axis=1)
    fitting = np.flatnonzero(latest < np.repeat(position, np.diff(table.starts)))
    return fitting[np.searchsorted(fitting, table.starts[:-1])]


@kernel(inline="always")
def _latest(parents: Ints, at: int, position: Ints) -> int:
    """The position of the last parent in a set."""
    latest = -1
    for place in range(parents.shape[1]):
        if parents[at, place] < 0:
            break
        latest = max(latest, position[parents[at, place]])
    return latest


@kernel()
def _options(table: SetTable, mentions: _Mentions, position: Ints, chosen: Ints, v: int) -> Ints:
    """The best sets, or −1, once `v` is taken out of the ordering.

    The three lines: for each variable if `v` comes before it; if `v` comes after it; for `v` at each slot.
    """
    n, parents = len(position), table.parents
    options = np.full((3, n), -1)
    position[v] = -1
    for u in range(n):
        options[0, u] = chosen[u]
    for mention in range(mentions.starts[v], mentions.starts[v + 1]):
        at = mentions.sets[mention]
        u = mentions.child_of[at]
        if at < options[0, u] and _latest(parents, at, position) < position[u]:
            options[0, u] = at
    position[v] = n
    for u in range(n):
        for at in range(chosen[u], table.starts[u + 1]):
            if u == v or _latest(parents, at, position) < position[u]:
                options[1, u] = at
                break
    unfilled = n
    for at in range(table.starts[v], table.starts[v + 1]):
        while unfilled > _latest(parents, at, position) + 1:
            unfilled -= 1
            options[2, unfilled] = at
    return options


@kernel()
def _move_all(
    table: SetTable,
    mentions: _Mentions,
    position: Ints,
    chosen: Ints,
    moves: Ints,
    heats: Floats,
    rng: np.random.Generator,
) -> None:
    """Move each variable of `moves` to a slot drawn in proportion to exp(score / heat), in place."""
    n, scores = len(position), table.scores
    order = np.empty(n, np.int64)
    for move, v in enumerate(moves):
        for u in range(n):
            if u != v:
                position[u] -= position[u] > position[v]
                order[position[u]] = u
        options = _options(table, mentions, position, chosen, v)
        others, best, best_slot = 0.0, -np.inf, 0
        for slot in range(n):
            if options[2, slot] >= 0:
                value = others + scores[options[2, slot]]
                if value > best - 20 * heats[move]:
                    value -= heats[move] * math.log(-math.log(rng.random() + 1e-300))  # Gumbel noise
                    if value > best:
                        best, best_slot = value, slot
            if slot == n - 1 or options[1, order[slot]] < 0:  # the end, or a child that requires v
                break
            others += scores[options[1, order[slot]]] - scores[options[0, order[slot]]]
        for u in range(n):
            is_after = position[u] >= best_slot
            chosen[u] = options[0 if is_after else 1, u]
            position[u] += is_after
        position[v], chosen[v] = best_slot, options[2, best_slot]
