"""Markov chain moves among graphs whose parent sets come from a `SetTable`.

Each move leaves exp(β · (score + log prior)) invariant. Cheap moves change one arc. Two costly ones
cross valleys: one redraws a variable's parents, and the other turns an arc and redraws the parents at
both its ends (Grzegorczyk and Husmeier, 2008). A graph is the array `chosen` of each variable's set.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.learning.structure.candidates import SetTable
from dirinet.learning.structure.scores import Graph, padded

_NEGLIGIBLE = 36.0  # a weight this many nats below another is lost in their sum
_TURN, _EXCHANGE = range(2)


class SetIndex(NamedTuple):
    """A hash table from a family to its place in a `SetTable`. A key is the XOR of its members' keys."""

    parent_keys: Ints
    child_keys: Ints
    keys: Ints
    slots: Ints

    def locate(self, graph: Graph) -> Ints:
        """The place of each family of a graph, all of which the table has."""
        keys = np.bitwise_xor.reduce(np.append(self.parent_keys, 0)[padded(graph)], axis=1) ^ self.child_keys
        return np.array([_find(self.keys, self.slots, key) for key in keys.tolist()])

    def among(self, sets: Ints) -> "SetIndex":
        """The index of a table that has these sets alone, in this order."""
        return self._replace(keys=self.keys[sets], slots=_slots(self.keys[sets]))


def index_sets(table: SetTable) -> SetIndex:
    n = len(table.starts) - 1
    parent_keys, child_keys = np.random.default_rng(0).integers(1 << 62, size=(2, n))
    keys = np.bitwise_xor.reduce(np.append(parent_keys, 0)[table.parents], axis=1)
    keys ^= np.repeat(child_keys, np.diff(table.starts))
    return SetIndex(parent_keys, child_keys, keys, _slots(keys))


@kernel()
def _slots(keys: Ints) -> Ints:
    size = 4
    while size < 4 * len(keys):
        size *= 2
    slots = np.full(size, -1)
    for at, key in enumerate(keys):
        slot = key & (size - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = at
    return slots


@kernel(inline="always")
def _find(keys: Ints, slots: Ints, key: int) -> int:
    """The set with this key, or −1 if the table lacks it."""
    slot = key & (len(slots) - 1)
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slots[slot]


@kernel(inline="always")
def _has(parents: Ints, at: int, u: int) -> bool:
    found = False
    for place in range(parents.shape[1]):
        found |= parents[at, place] == u
    return found


@kernel()
def _descendants(parents: Ints, chosen: Ints, v: int, orphan: int) -> Bools:
    """Marks on `v` and its descendants, leaving out the arcs into `orphan`."""
    n = len(chosen)
    below = np.zeros(n, np.bool_)
    grew = True
    below[v] = True
    while grew:
        grew = False
        for u in range(n):
            if not below[u] and u != orphan:
                for place in range(parents.shape[1]):
                    parent = parents[chosen[u], place]
                    if parent < 0:
                        break
                    below[u] |= below[parent]
                grew |= below[u]
    return below


@kernel()
def _draw_set(
    table: SetTable, v: int, barred: Bools, needed: int, beta: float, noise: float
) -> tuple[int, float]:
    """Draw one of v's sets that has no barred parent, and has `needed` unless that is −1.

    Returns the set, or −1 if there is none, and the log of the total weight. `noise` is uniform on [0, 1).
    """
    parents = table.parents
    scores = table.scores
    drawn = -1
    top = 0.0
    total = 0.0
    below = np.empty(table.starts[v + 1] - table.starts[v])
    n_scanned = 0
    for at in range(table.starts[v], table.starts[v + 1]):
        if total > 0 and beta * scores[at] < top - _NEGLIGIBLE:
            break
        is_barred = False
        has_needed = needed < 0
        for place in range(parents.shape[1]):
            u = parents[at, place]
            is_barred = u >= 0 and barred[u]
            if u < 0 or is_barred:
                break
            has_needed |= u == needed
        if has_needed and not is_barred:
            top = top if total > 0 else beta * scores[at]
            total += math.exp(beta * scores[at] - top)
        below[n_scanned] = total
        n_scanned += 1
    if total == 0:
        return -1, -np.inf
    for i in range(n_scanned):
        if below[i] > noise * total:
            drawn = table.starts[v] + i
            break
    return drawn, top + math.log(total)


@kernel(inline="always")
def _is_on_cycle(parents: Ints, chosen: Ints, v: int, stack: Ints, visited: Ints, stamp: int) -> bool:
    """Whether `v` is its own ancestor. No entry of `visited` equals `stamp` yet."""
    stack[0] = v
    height = 1
    found = False
    while height and not found:
        height -= 1
        at = chosen[stack[height]]
        for place in range(parents.shape[1]):
            u = parents[at, place]
            if u < 0:
                break
            found |= u == v
            if visited[u] != stamp:
                visited[u] = stamp
                stack[height] = u
                height += 1
    return found


@kernel(inline="always")
def _digit(uniform: float, base: int) -> tuple[int, float]:
    """A uniform whole number below `base`, and what is left of the uniform number."""
    digit = int(uniform * base)
    return digit, uniform * base - digit


@kernel()
def _change_arcs(
    table: SetTable, index: SetIndex, chosen: Ints, beta: float, n_moves: int, rng: np.random.Generator
) -> None:
    """Metropolis moves with symmetric proposals: toggle an arc, turn it, or exchange its parent."""
    n = len(chosen)
    parents = table.parents
    scores = table.scores
    keys = index.keys
    slots = index.slots
    parent_keys = index.parent_keys
    stack = np.empty(n + 1, np.int64)
    visited = np.full(n, -1)
    for move in range(n_moves):
        v, rest = _digit(rng.random(), n)
        u, rest = _digit(rest, n)
        kind, rest = _digit(rest, 4)  # the other two kinds toggle
        parent = parents[chosen[v], _digit(rest, parents.shape[1])[0]]
        if kind <= _EXCHANGE and parent < 0:
            continue
        u = parent if kind == _TURN else u
        old_u = chosen[u]
        old_v = chosen[v]
        change = parent_keys[u]
        if kind == _EXCHANGE:
            if _has(parents, old_v, u):
                continue
            change ^= parent_keys[parent]
        new_v = _find(keys, slots, keys[old_v] ^ change)
        new_u = _find(keys, slots, keys[old_u] ^ parent_keys[v]) if kind == _TURN else old_u
        if new_v < 0 or new_u < 0:
            continue
        gain = beta * (scores[new_v] - scores[old_v] + scores[new_u] - scores[old_u])
        if gain >= 0 or (gain > -_NEGLIGIBLE and rng.random() < math.exp(gain)):
            chosen[u] = new_u
            chosen[v] = new_v
            if _is_on_cycle(parents, chosen, v, stack, visited, move):
                chosen[u] = old_u
                chosen[v] = old_v


@kernel()
def _turn_and_redraw(table: SetTable, chosen: Ints, beta: float, rng: np.random.Generator) -> None:
    """Take a random parent u of a random v, and propose v → u with new parents for both."""
    parents = table.parents
    v = int(rng.random() * len(chosen))
    old_v = chosen[v]
    before = _size(parents, chosen[v])
    if before == 0:
        return
    u = parents[old_v, int(rng.random() * before)]
    below_u = _descendants(parents, chosen, u, v)
    below_v = _descendants(parents, chosen, v, u)
    below_either = below_u | below_v
    new_u, forth_u = _draw_set(table, u, below_u, v, beta, rng.random())
    new_v, forth_v = _draw_set(table, v, below_either, np.int64(-1), beta, rng.random())
    if new_u < 0 or new_v < 0:
        return
    back_v = _draw_set(table, v, below_v, u, beta, 0.0)[1]
    back_u = _draw_set(table, u, below_either, np.int64(-1), beta, 0.0)[1]
    if rng.random() < math.exp(forth_u + forth_v - back_u - back_v) * before / _size(parents, new_u):
        chosen[u] = new_u
        chosen[v] = new_v


@kernel(inline="always")
def _size(parents: Ints, at: int) -> int:
    size = 0
    for place in range(parents.shape[1]):
        size += parents[at, place] >= 0
    return size


@kernel()
def tempered_steps(
    table: SetTable, index: SetIndex, rungs: Ints, betas: Floats, n_steps: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Move the graph on each rung at its β, in place, and let neighbouring rungs trade graphs.

    Returns, for every step, the graph at the first β, and each rung's score + log prior.
    """
    n = rungs.shape[1]
    draws = np.empty((n_steps, n), np.int64)
    totals = np.zeros((n_steps, len(betas)))
    n_costly = min(
        n / 4, 60 * n * n / len(table.scores)
    )  # they scan a variable's sets, so cost about the same
    parity = int(rng.random() * 2)  # even and odd pairs of rungs take turns
    for step in range(n_steps):
        for rung, beta in enumerate(betas):
            chosen = rungs[rung]
            _change_arcs(table, index, chosen, beta, 30 * n, rng)
            for _ in range(int(n_costly + rng.random())):
                _turn_and_redraw(table, chosen, beta, rng)
                v = int(rng.random() * n)
                barred = _descendants(table.parents, chosen, v, v)
                chosen[v] = _draw_set(table, v, barred, np.int64(-1), beta, rng.random())[0]
            for at in chosen:
                totals[step, rung] += table.scores[at]
        for cold in range((step + parity) % 2, len(betas) - 1, 2):
            gain = totals[step, cold + 1] - totals[step, cold]
            if rng.random() < math.exp((betas[cold] - betas[cold + 1]) * gain):
                for v in range(n):
                    rungs[cold, v], rungs[cold + 1, v] = rungs[cold + 1, v], rungs[cold, v]
        for v in range(n):
            draws[step, v] = rungs[0, v]
    return draws, totals
