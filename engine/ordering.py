"""The order in which to sum variables out."""

import numpy as np

from dirinet.core.arrays import Bools, Ints
from dirinet.core.kernels import kernel


@kernel()
def weighted_min_fill(linked: Bools, n_states: Ints) -> Ints:
    """Greedily take the variable whose removal adds the least weight of links between its neighbours.

    A link weighs the product of its ends' state counts. Ties go to the smaller elimination step.
    `linked` (variables, variables) says which share a factor, and is used up.
    """
    n = len(n_states)
    order = np.empty(n, np.int64)
    near = np.empty(n, np.int64)
    fill = np.empty(n)
    cells = np.empty(n)
    stale = np.ones(n, np.bool_)
    left = np.ones(n, np.bool_)
    for step in range(n):
        best = -1
        for v in range(n):
            if not left[v]:
                continue
            if stale[v]:
                stale[v], fill[v], cells[v] = False, 0.0, n_states[v]
                for i in range(_neighbours(linked, left, v, near)):
                    cells[v] *= n_states[near[i]]
                    for j in range(i):
                        if not linked[near[i], near[j]]:
                            fill[v] += n_states[near[i]] * n_states[near[j]]
            if best < 0 or fill[v] < fill[best] or (fill[v] == fill[best] and cells[v] < cells[best]):
                best = v
        order[step] = best
        left[best] = False
        for i in range(_neighbours(linked, left, best, near)):
            stale[near[i]] = True
            for j in range(i):
                a = near[i]
                b = near[j]
                if not linked[a, b]:
                    linked[a, b] = linked[b, a] = True
                    for v in range(n):
                        stale[v] |= linked[a, v] & linked[b, v]
    return order


@kernel()
def _neighbours(linked: Bools, left: Bools, v: int, near: Ints) -> int:
    count = 0
    for u in range(len(left)):
        if linked[v, u] and left[u] and u != v:
            near[count] = u
            count += 1
    return count
