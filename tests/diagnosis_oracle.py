"""One case's questions by enumeration, on the networks of `oracle`.

Findings are a weight for each state of some variables, and interventions a state for each of some.
"""

import itertools
import math
from collections import Counter
from dataclasses import replace

import numpy as np

from tests import oracle


def random_case(rng, n=None, zeros=0.0):
    """A network, findings of every kind, and interventions. With `zeros`, a variable may be constant."""
    net = oracle.random_net(rng, n=n or int(rng.integers(1, 7)))
    for row, p in net.rows.items():
        if rng.random() < zeros:
            p[rng.integers(len(p))] = 0.0
            net.rows[row] = [x / sum(p) for x in p]
    if zeros and rng.random() < 0.3:
        net.parents["K"], net.sizes["K"] = ["V0"], 1
        net.rows |= {("K", (x,)): [1.0] for x in range(net.sizes["V0"])}
    seen = {}
    for v in map(str, rng.permutation(list(net.sizes))[: rng.integers(4)]):
        size = net.sizes[v]
        weights = rng.integers(2, size=size) * 1.0 if rng.random() < 0.6 else rng.integers(4, size=size) * 0.7
        seen[v] = (weights if weights.any() else np.eye(size)[0]).tolist()
    do = {
        str(v): int(rng.integers(net.sizes[v])) for v in rng.permutation(list(net.sizes))[: rng.integers(2)]
    }
    return net, seen, do


def arguments(seen, do):
    """As dirinet takes them."""
    given = {}
    for v, weights in seen.items():
        by_state = {f"s{x}": w for x, w in enumerate(weights)}
        given[v] = [s for s, w in by_state.items() if w] if set(weights) <= {0, 1} else by_state
    return {"given": given, "do": {v: f"s{x}" for v, x in do.items()}}


def joint(net, names, seen, do):
    """P(setting of the names, findings | do), for every setting."""
    found = Counter(dict.fromkeys(itertools.product(*(range(net.sizes[v]) for v in names)), 0.0))
    for world in net.worlds(do):
        weight = net.weight(world, do) * math.prod(weights[world[v]] for v, weights in seen.items())
        found[tuple(world[v] for v in names)] += weight
    return found


def evidence(net, seen, do):
    return joint(net, [], seen, do)[()]


def beliefs(net, seen, do):
    total = evidence(net, seen, do)
    return np.array([p / total for v in net.parents for p in joint(net, [v], seen, do).values()])


def bits(pairs):
    """Σ p(x, y) log₂ p(x, y) / p(x) p(y), from weights by (x, y)."""
    total, first, second = sum(pairs.values()), Counter(), Counter()
    for (x, y), p in pairs.items():
        first[x] += p
        second[y] += p
    return sum(p / total * math.log2(p * total / (first[x] * second[y])) for (x, y), p in pairs.items() if p)


def at_draws(net, posterior):
    """The network at each of a posterior's draws."""
    for theta in posterior._solution.theta().T:
        cells = dict(zip(net.all_cells(), theta.tolist(), strict=True))
        yield replace(net, rows={(v, u): [cells[v, u, x] for x in range(net.sizes[v])] for v, u in net.rows})
