"""Scores of frames with numbers, by their textbook formulas. Nothing here uses dirinet."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy.special import multigammaln

from tests.learning.structure import oracle


def numbers_in(frame):
    return list(frame.select_dtypes("number"))


def joint(values, d, m, w, nu, scale):
    """log p of some of d columns under the normal-Wishart prior (Kuipers, Moffa and Heckerman, 2014)."""
    n, size = values.shape
    if not size:
        return 0.0
    t, a, mean = m * (w - d - 1) / (m + 1) * scale**2, w - d + size, values.mean(axis=0)
    r = t * np.eye(size) + (values - mean).T @ (values - mean)
    r += n * m / (n + m) * np.outer(nu - mean, nu - mean)
    gammas = multigammaln((n + a) / 2, size) - multigammaln(a / 2, size)
    constants = size / 2 * math.log(m / (n + m)) - size * n / 2 * math.log(math.pi)
    return constants + gammas + a * size / 2 * math.log(t) - (n + a) / 2 * np.linalg.slogdet(r)[1]


def family(frame, child, parents, bge=None):
    """BGe within each setting of the categories, for `bge` = (m, w, nu, scale); or else BIC."""
    numbers = numbers_in(frame)
    slopes, by = [u for u in parents if u in numbers], [u for u in parents if u not in numbers]
    codes = np.array([np.unique(frame[name], return_inverse=True)[1] for name in [child, *by]])
    if child not in numbers:
        name, given = "bdeu" if bge else "bic", range(1, len(codes))
        return -math.inf if slopes else oracle.local_score(name, codes, codes.max(axis=1) + 1, 0, given)
    values, settings = (
        frame[[*slopes, child]].to_numpy(),
        np.unique(codes[1:].T, axis=0, return_inverse=True)[1],
    )
    parts = [values[settings == setting] for setting in set(settings)]
    if bge:
        return sum(
            joint(part, len(numbers), *bge) - joint(part[:, :-1], len(numbers), *bge) for part in parts
        )
    total = -np.prod(codes[1:].max(axis=1) + 1) * (len(slopes) + 2) * math.log(len(frame)) / 2
    for part in parts:
        squares = np.linalg.lstsq(np.c_[np.ones(len(part)), part[:, :-1]], part[:, -1])[1][0]
        total -= len(part) / 2 * (math.log(2 * math.pi * squares / len(part)) + 1)
    return total


def all_scores(frame, bge=None):
    """For each graph of `oracle.all_graphs`; −∞ where a number is a category's parent."""
    names, n = list(frame), frame.shape[1]
    local = np.zeros((n, 2**n))
    for child, mask in itertools.product(range(n), range(2**n)):
        if not mask >> child & 1:
            local[child, mask] = family(frame, names[child], [names[u] for u in oracle.parents_in(mask)], bge)
    return local[np.arange(n), oracle.all_graphs(n)].sum(axis=1)


def mixed_frame(seed, n, strength=1.0):
    """From A -> B, A -> x, x -> y, B -> y, where B changes the slope and the variance of y."""
    rng = np.random.default_rng(seed)
    a = rng.integers(2, size=n)
    b = np.where(rng.random(n) < 0.4 * strength, a, rng.integers(3, size=n))
    x = 2 + strength * a + rng.normal(size=n)
    y = strength * x * (b - 0.5) + (1 + strength * b / 2) * rng.normal(size=n)
    return pd.DataFrame({"x": x, "A": np.array(["no", "yes"])[a], "y": y, "B": np.array(list("pqr"))[b]})
