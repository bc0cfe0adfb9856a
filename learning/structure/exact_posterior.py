"""The exact posterior over graphs, by inclusion and exclusion over root sets (Tian and He, 2009).

A sum over orderings would count each graph once for every ordering that fits it. Here each counts once.
Write B_v(P) for exp(score + log prior), A_v(S) for the sum of B_v(P) over P ⊆ S, and R(S) for the total
weight of the ways to give parents to the variables outside S without a cycle. Some of those variables then
have all their parents in S, so

    R(S) = Σ over non-empty T outside S of (−1)^(|T| + 1) · R(S ∪ T) · Π over v in T of A_v(S),

and R(∅) is the total weight of all graphs. No term exceeds R(S), so the signs cost little precision.
A reverse pass gives the probability that the non-descendants of v are exactly S, and the arcs follow.
Time grows as 3^variables, and memory as variables × 2^variables.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.progress import report_progress
from dirinet.learning.structure.scores import Graph, ParentSet, halves, members, squeeze, subset_sums


def posterior_bytes(n_variables: int) -> int:
    """The memory that `ExactPosterior` needs."""
    return (12 * n_variables + 64) * 2**n_variables


class ExactPosterior:
    """The posterior that a subset table of score + log prior defines. The table is taken over."""

    def __init__(self, table: Floats) -> None:
        n = len(table)
        tops = table.max(axis=1, keepdims=True)
        table -= tops
        self._log_b = table
        self._log_a = table.copy()
        for line in self._log_a:
            for without, with_it in halves(line):
                np.logaddexp(with_it, without, out=with_it)
        self._log_r = np.zeros(1 << n)
        batches = list(_batches(n))
        for done, (first, last) in enumerate(reversed(batches)):
            _total_weights(self._log_a, self._log_r, first, last)
            report_progress("Summing over graphs", done + 1, 2 * len(batches))
        closed = np.zeros(1 << n)
        non_descendants = np.zeros(table.shape)
        closed[0] = 1.0
        for done, (first, last) in enumerate(batches):
            _reverse_pass(self._log_a, self._log_r, first, last, closed, non_descendants)
            report_progress("Summing over graphs", len(batches) + done + 1, 2 * len(batches))
        self.log_total = float(self._log_r[0] + tops.sum())
        """log Σ over graphs of exp(score + log prior)."""
        self.arcs = self._arcs(non_descendants)
        """[u, v] is P(u → v | data)."""

    def _arcs(self, non_descendants: Floats) -> Floats:
        """Given its non-descendants S, v has the parent u with probability 1 − A_v(S − u)/A_v(S)."""
        n = len(self._log_a)
        arcs = np.zeros((n, n))
        for v in range(n):
            pairs = zip(halves(self._log_a[v]), halves(non_descendants[v]), strict=True)
            for bit, ((without, with_it), (_, probability)) in enumerate(pairs):
                arcs[bit + (bit >= v), v] = (probability * _share_lost(without, with_it)).sum()
        return np.clip(arcs, 0.0, 1.0)  # rounding only

    def draw(self, n_draws: int, rng: np.random.Generator) -> list[Graph]:
        """Independent graphs, a layer of roots at a time (Talvitie, Vuoksenmaa and Koivisto, 2019).

        Draws that have placed the same variables, with the same last layer, take their next step together.
        """
        n = len(self._log_a)
        graphs: list[list[ParentSet]] = [[()] * n for _ in range(n_draws)]
        waiting: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        waiting[0][0] = list(range(n_draws))
        for placed in range((1 << n) - 1):
            if placed not in waiting:
                continue
            rest = members((1 << n) - 1 ^ placed)
            layers, shares = self._next_layers(placed)
            for last, draws in waiting.pop(placed).items():
                weights = shares * self._chance_of_parent_in(last, placed, rest) if placed else shares
                chosen = layers[_pick(weights, len(draws), rng)]
                for draw, layer in zip(draws, chosen.tolist(), strict=True):
                    waiting[placed | layer][layer].append(draw)
                for v in members(int(np.bitwise_or.reduce(chosen))) if placed else ():
                    takers = np.array(draws)[chosen >> v & 1 == 1]
                    masks = self._draw_parents(v, placed, last, len(takers), rng)
                    for draw, mask in zip(takers.tolist(), masks.tolist(), strict=True):
                        graphs[draw][v] = members(mask)
        return [tuple(graph) for graph in graphs]

    def _next_layers(self, placed: int) -> tuple[Ints, Floats]:
        """Each set T outside `placed`, and the share of R in which exactly T has all its parents placed."""
        layers, shares = _root_sets(self._log_a, self._log_r, placed, self._log_r[placed])
        shares = np.abs(shares)
        for without, with_it in halves(shares):  # from "at least T" to "exactly T"
            without -= with_it
        shares[0] = 0.0
        return layers, np.where(shares > 1e-13, shares, 0.0)

    def _chance_of_parent_in(self, last: int, placed: int, rest: ParentSet) -> Floats:
        """For each subset of `rest` with its parents in `placed`, the chance that all have one in `last`."""
        lines = np.array(rest)
        chances = np.ones(1)
        without, with_it = (self._log_a[lines, squeeze(mask, lines)] for mask in (placed ^ last, placed))
        for chance in _share_lost(without, with_it):
            chances = np.concatenate([chances, chances * chance])
        return chances

    def _draw_parents(self, v: int, placed: int, last: int, n_draws: int, rng: np.random.Generator) -> Ints:
        masks = subset_sums([1 << u for u in members(placed)])
        masks = masks[masks & last != 0]
        log_b = self._log_b[v, squeeze(masks, v)]
        return masks[_pick(np.exp(log_b - log_b.max()), n_draws, rng)]


def _share_lost(log_part: Floats, log_whole: Floats) -> Floats:
    """1 − part/whole, or 0 where the whole is 0."""
    return -np.expm1(
        np.subtract(log_part, log_whole, out=np.zeros(log_whole.shape), where=log_whole > -np.inf)
    )


def _pick(weights: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    below = np.cumsum(weights)
    return np.searchsorted(below, rng.random(n_draws) * below[-1], side="right")


def _batches(n: int) -> Iterator[tuple[int, int]]:
    """Ranges of the subsets short of the whole, each about the same work."""
    work = np.cumsum(2.0 ** (n - subset_sums(np.ones(n, np.int64))[:-1]))
    cuts = np.unique([0, *np.searchsorted(work, np.arange(2e7, work[-1], 2e7)), len(work)]).tolist()
    return itertools.pairwise(cuts)


@kernel()
def _root_sets(log_a: Floats, log_r: Floats, placed: int, log_scale: float) -> tuple[Ints, Floats]:
    """Every set T outside `placed`, and its signed term of R(placed) over exp(log_scale); 0 for T = ∅."""
    n = len(log_a)
    size = 1
    for v in range(n):
        size *= 2 - (placed >> v & 1)
    sets = np.zeros(size, np.int64)
    terms = np.empty(size)
    signs = np.empty(size)
    terms[0] = -log_scale
    signs[0] = -1.0
    filled = 1
    for v in range(n):
        if not placed >> v & 1:
            factor = log_a[v, placed & ((1 << v) - 1) | placed >> (v + 1) << v]
            for i in range(filled):
                sets[filled + i] = sets[i] | 1 << v
                terms[filled + i] = terms[i] + factor
                signs[filled + i] = -signs[i]
            filled *= 2
    terms[0] = 0.0
    for i in range(1, size):
        log_term = terms[i] + log_r[placed | sets[i]]
        terms[i] = signs[i] * math.exp(log_term) if log_term > -45 else 0.0
    return sets, terms


@kernel()
def _total_weights(log_a: Floats, log_r: Floats, first: int, last: int) -> None:
    """Fill `log_r[first:last]` from the entries after it."""
    for placed in range(last - 1, first - 1, -1):
        log_scale = -np.inf  # the largest term, which has a single root
        for v in range(len(log_a)):
            if not placed >> v & 1:
                factor = log_a[v, placed & ((1 << v) - 1) | placed >> (v + 1) << v]
                log_scale = max(log_scale, factor + log_r[placed | 1 << v])
        total = 0.0
        for term in _root_sets(log_a, log_r, placed, log_scale)[1]:
            total += term
        log_r[placed] = log_scale + math.log(total)


@kernel()
def _reverse_pass(
    log_a: Floats, log_r: Floats, first: int, last: int, closed: Floats, non_descendants: Floats
) -> None:
    """Derivatives of log R(∅): `closed` by log R(S), and `non_descendants` by log A_v(S).

    The first is the probability that S holds all its members' parents.
    """
    for placed in range(first, last):
        if abs(closed[placed]) < 1e-18:
            continue
        sets, terms = _root_sets(log_a, log_r, placed, log_r[placed])
        size = len(sets)
        for i in range(1, size):
            terms[i] *= closed[placed]
            closed[placed | sets[i]] += terms[i]
        for v in range(len(log_a) - 1, -1, -1):
            if not placed >> v & 1:  # the upper half of the sets have v; fold it onto the lower
                size = size // 2
                total = 0.0
                for i in range(size):
                    total += terms[size + i]
                    terms[i] += terms[size + i]
                non_descendants[v, placed & ((1 << v) - 1) | placed >> (v + 1) << v] = total
