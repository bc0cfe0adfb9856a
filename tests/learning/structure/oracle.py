"""Scores by their textbook formulas and posteriors by listing every graph. Nothing here uses dirinet."""

import itertools
import math
from collections import Counter
from functools import cache

import numpy as np


def local_score(name, codes, n_states, child, parents, *, ess=1.0, weights=None, intervened=None):
    weights = np.ones(codes.shape[1]) if weights is None else weights
    cells, rows = Counter(), Counter()
    for case, weight in enumerate(weights.tolist()):
        if weight and (intervened is None or not intervened[child, case]):
            setting = tuple(codes[u, case] for u in parents)
            cells[setting, codes[child, case]] += weight
            rows[setting] += weight
    r, q = int(n_states[child]), math.prod(int(n_states[u]) for u in parents)
    if name in ("loglik", "aic", "bic"):
        fit = sum(count * math.log(count / rows[setting]) for (setting, _), count in cells.items())
        return fit - q * (r - 1) * {"loglik": 0, "aic": 1, "bic": math.log(max(weights.sum(), 1)) / 2}[name]
    alpha = {"k2": 1, "bdeu": ess / (q * r), "bds": ess / (max(len(rows), 1) * r)}[name]
    above = sum(math.lgamma(alpha + count) - math.lgamma(alpha) for count in cells.values())
    return above - sum(math.lgamma(r * alpha + count) - math.lgamma(r * alpha) for count in rows.values())


def parents_in(mask):
    return tuple(u for u in range(int(mask).bit_length()) if mask >> u & 1)


@cache
def all_graphs(n):
    """(graphs, n): each variable's parents as a bit mask."""
    choices = [[mask for mask in range(2**n) if not mask >> v & 1] for v in range(n)]
    graphs = np.stack(np.meshgrid(*np.array(choices, np.uint8)), axis=-1).reshape(-1, n)
    placed = np.zeros(len(graphs), np.uint8)
    for _, v in itertools.product(range(n), repeat=2):
        placed |= (graphs[:, v] & ~placed == 0).astype(np.uint8) << v
    return graphs[placed == 2**n - 1].astype(int)


def all_arcs(n):
    """(graphs, parent, child)"""
    return (all_graphs(n)[:, None, :] >> np.arange(n)[:, None] & 1).astype(bool)


def all_scores(name, codes, n_states, **options):
    n = len(codes)
    local = np.zeros((n, 2**n))
    for child, mask in itertools.product(range(n), range(2**n)):
        if not mask >> child & 1:
            local[child, mask] = local_score(name, codes, n_states, child, parents_in(mask), **options)
    return local[np.arange(n), all_graphs(n)].sum(axis=1)


def normalised(log_weights):
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def arc_posterior(log_weights, n):
    return np.tensordot(normalised(log_weights), all_arcs(n), 1)


def number_of(graph):
    """Where a graph, as each variable's parents, stands in `all_graphs`."""
    masks = [sum(1 << u for u in parents) for parents in graph]
    return int(np.flatnonzero((all_graphs(len(graph)) == masks).all(axis=1))[0])


@cache
def class_labels(n):
    """For each graph, a number shared by those with the same links and unshielded colliders."""
    arcs = all_arcs(n)
    linked = arcs | arcs.transpose(0, 2, 1)
    colliders = arcs[:, :, None, :] & arcs[:, None, :, :] & ~(linked | np.eye(n, dtype=bool))[..., None]
    marks = np.packbits(np.hstack([linked.reshape(len(arcs), -1), colliders.reshape(len(arcs), -1)]), axis=1)
    labels = {}
    return np.array([labels.setdefault(mark.tobytes(), len(labels)) for mark in marks])


def random_cases(seed, n_cases, n_states=(2, 3, 2, 4, 2)):
    """Codes from a random graph with lopsided tables."""
    rng = np.random.default_rng(seed)
    codes, order = np.zeros((len(n_states), n_cases), np.int16), rng.permutation(len(n_states))
    for at, v in enumerate(order):
        parents = rng.permutation(order[:at])[: rng.integers(1, 4)]
        table = rng.dirichlet(np.full(n_states[v], 0.7), [n_states[u] for u in parents])
        below = table[tuple(codes[parents])].cumsum(axis=-1)
        codes[v] = (rng.random((n_cases, 1)) > below[..., :-1]).sum(axis=-1)
    return codes, np.array(n_states)
