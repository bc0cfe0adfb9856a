"""A search over orderings of the variables, with cached parent sets (after Teyssier and Koller, 2005).

Under an ordering each variable takes its best stored parent set among those before it, so moving one
variable can reverse many arcs at once. Each trial reheats a region of the current graph and cools it, by
drawing one variable's position at a time from among all positions. No choice depends on the clock,
unless there is a time limit.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Ints, starts_of
from dirinet.core.kernels import kernel
from dirinet.core.progress import report_progress
from dirinet.learning.structure.candidates import CandidateSets, SetTable, Stop, never
from dirinet.learning.structure.scores import Graph, Scorer
from dirinet.learning.structure.space import GraphSpace, random_order

ROUNDS = 60
"""The most rounds at effort 1. A round is some trials, and then the scoring of the parent sets that they
suggest. The search ends sooner if its last gain came early."""
_LEAST_PATIENCE = 6  # rounds
_BREADTH = 2_000  # parent sets explored before the first round, at efforts from 0.1 to 1
_SWEEPS = 12
_STRIDE = 50_000  # variables moved × variables, between looks at the clock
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
    should_stop: Stop = never,
) -> Graph:
    """The best graph found, which is no worse than `start`. `should_stop` may end the search early."""
    n = len(space)
    rounds = math.ceil(ROUNDS * effort)
    breadth = round(_BREADTH * max(effort, min(10 * effort, 1)))
    candidates = candidates or CandidateSets(scorer, space, should_stop=should_stop)
    candidates.keep(start or space.required)
    for child in range(n):
        if not should_stop(early=0.3):
            candidates.explore_broadly(child, max(24, breadth // n))
            report_progress("Scoring parent sets", child + 1, n)
    position: Ints = np.argsort(random_order(start or space.required, rng))
    best = -np.inf
    best_at = 0
    for done in range(rounds):
        if should_stop() or done > 3 * best_at + max(rounds / 5, _LEAST_PATIENCE):
            break
        if (total := _round(candidates, position, rng, should_stop)) > best + 1e-6:
            best = total
            best_at = done
        report_progress("Searching over orderings", done + 1, rounds)
    while True:
        table = candidates.table()
        graph = table.graph(_best_sets(table, position))
        if should_stop() or not candidates.surround(enumerate(graph)):
            return graph


def _round(candidates: CandidateSets, position: Ints, rng: np.random.Generator, should_stop: Stop) -> float:
    """Run trials on the ordering, in place, and score around the sets they used. Returns its new score."""
    table = candidates.table()
    n = len(position)
    mentions = _mentions(table)
    chosen = _best_sets(table, position)
    gains = table.scores[chosen] - table.scores[table.starts[1:] - 1]
    hottest = max(float(gains.max()) / 2, 2.0)
    is_used = np.zeros(len(table.scores), bool)
    moved = 0
    is_used[chosen] = True
    while moved < 6 * n and not should_stop():
        to_move = min(6 * n - moved, 1 + _STRIDE // n)
        moved += _trials(table, mentions, position, chosen, hottest, to_move, is_used, rng)
    sets = np.flatnonzero(is_used)
    candidates.surround(zip(mentions.child_of[sets].tolist(), table.graph(sets), strict=True))
    return float(table.scores[chosen].sum())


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
    n = len(position)
    parents = table.parents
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
    heat: float,
    rng: np.random.Generator,
) -> None:
    """Move each variable of `moves` to a slot drawn in proportion to exp(score / heat), in place."""
    n = len(position)
    scores = table.scores
    order = np.empty(n, np.int64)
    for v in moves:
        for u in range(n):
            if u != v:
                position[u] -= position[u] > position[v]
                order[position[u]] = u
        options = _options(table, mentions, position, chosen, v)
        others = 0.0
        best = -np.inf
        best_slot = 0
        for slot in range(n):
            if options[2, slot] >= 0:
                value = others + scores[options[2, slot]]
                if value > best - 20 * heat:
                    value -= heat * math.log(-math.log(rng.random() + 1e-300))  # Gumbel noise
                    if value > best:
                        best = value
                        best_slot = slot
            if slot == n - 1 or options[1, order[slot]] < 0:  # the end, or a child that requires v
                break
            others += scores[options[1, order[slot]]] - scores[options[0, order[slot]]]
        for u in range(n):
            is_after = position[u] >= best_slot
            chosen[u] = options[0 if is_after else 1, u]
            position[u] += is_after
        position[v], chosen[v] = best_slot, options[2, best_slot]


@kernel()
def _region(parents: Ints, chosen: Ints, rng: np.random.Generator) -> Ints:
    """From 4 to 50 variables that lie together in the graph, by breadth-first search from a random one."""
    n = len(chosen)
    found = 0
    size = min(n, int(4 * 12.5 ** rng.random() + 0.5))
    region = np.empty(n, np.int64)
    is_in = np.zeros(n, np.bool_)
    for at in range(size):
        while at == found:
            region[at] = int(rng.random() * n)
            found += not is_in[region[at]]
        is_in[region[at]] = True
        for child in range(n if found < size else 0):
            for place in range(parents.shape[1]):
                parent = parents[chosen[child], place]
                other = parent if child == region[at] else child if parent == region[at] else -1
                if other >= 0 and not is_in[other]:
                    region[found] = other
                    is_in[other] = True
                    found += 1
    return region[:size]


@kernel()
def _trials(
    table: SetTable,
    mentions: _Mentions,
    position: Ints,
    chosen: Ints,
    hottest: float,
    to_move: int,
    is_used: Bools,
    rng: np.random.Generator,
) -> int:
    """Reheat and cool regions, in place, keeping each trial that is no worse. Returns their total size."""
    moved = 0
    while moved < to_move:
        region = _region(table.parents, chosen, rng)
        first = hottest ** (0.2 + 0.8 * rng.random())
        trial_position = position.copy()
        trial = chosen.copy()
        gain = 0.0
        for sweep in range(_SWEEPS):
            for i in range(len(region)):
                j = int(rng.random() * (i + 1))
                region[i], region[j] = region[j], region[i]
            heat = first * (0.3 / first) ** (sweep / (_SWEEPS - 1)) if sweep < _SWEEPS - 3 else _COLD
            _move_all(table, mentions, trial_position, trial, region, heat, rng)
        for v, at in enumerate(trial):
            is_used[at] = True
            gain += table.scores[at] - table.scores[chosen[v]]
        for v in range(len(trial) if gain > -1e-6 else 0):
            position[v], chosen[v] = trial_position[v], trial[v]
        moved += len(region)
    return moved
