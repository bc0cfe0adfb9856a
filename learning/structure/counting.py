"""Kernels that score families from sparse counts: only the settings that occur are ever stored.

Every score here is Σ over cells of term(N(x,u)) − Σ over rows of term(N(u)) − a penalty. For a Dirichlet
score the term is log Γ(α + N)/Γ(α), with the cell's or the row's α; for a likelihood it is N log N. An
empty cell or row adds nothing, so a family with 2⁴⁰ rows costs no more than its cases.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.special import one_log_rising

LIKELIHOOD, PER_CELL, PER_TABLE, PER_SEEN_ROWS = range(4)


class Rule(NamedTuple):
    kind: int
    """`LIKELIHOOD`, or what `strength` is spread over: a cell (K2), a table (BDeu), its seen rows (BDs)."""
    strength: float
    """A Dirichlet weight, or for `LIKELIHOOD` the penalty on each free parameter."""

    @property
    def treats_equivalents_alike(self) -> bool:
        return self.kind in (LIKELIHOOD, PER_TABLE)


@kernel()
def _log_alpha(rule: Rule, log_rows: float, seen_rows: int, n_states: int) -> float:
    """The logarithm of one cell's exponent."""
    if rule.kind == LIKELIHOOD:
        return 0.0
    if rule.kind == PER_CELL:
        return math.log(rule.strength)
    spread = log_rows if rule.kind == PER_TABLE else math.log(max(seen_rows, 1))
    return math.log(rule.strength / n_states) - spread


@kernel()
def _terms(rule: Rule, log_alpha: float, counts: Floats) -> float:
    """Σ term(counts). Γ(α) = Γ(α + 1)/α lets α underflow safely."""
    alpha = math.exp(log_alpha)
    shift = log_alpha - math.lgamma(alpha + 1)
    total = 0.0
    for count in counts:
        if count > 0:
            if rule.kind == LIKELIHOOD:
                total += count * math.log(count)
            elif alpha < 1e5:
                total += math.lgamma(alpha + count) + shift
            else:  # the two log Γ would cancel
                total += one_log_rising(alpha, count)
    return total


@kernel()
def _penalty(rule: Rule, log_rows: float, n_states: int) -> float:
    if rule.kind != LIKELIHOOD or rule.strength == 0 or n_states == 1:
        return 0.0
    return rule.strength * (n_states - 1) * np.rint(math.exp(log_rows))


@kernel()
def score_counts(rule: Rule, cells: Floats, n_states: int, log_rows: float) -> float:
    """The score of a table whose rows, or at least the seen ones, lie end to end in `cells`."""
    rows = np.zeros(len(cells) // n_states)
    seen_rows = 0
    for row in range(len(rows)):
        for state in range(n_states):
            rows[row] += cells[row * n_states + state]
        seen_rows += rows[row] > 0
    log_alpha = _log_alpha(rule, log_rows, seen_rows, n_states)
    fit = _terms(rule, log_alpha, cells) - _terms(rule, log_alpha + math.log(n_states), rows)
    return fit - _penalty(rule, log_rows, n_states)


@kernel()
def score_about(cells: Floats, alphas: Floats, shares: Floats) -> float:
    """The same under BDe, where each row divides its total exponent in `alphas` by these `shares`."""
    total = 0.0
    for row in range(len(alphas)):
        alpha = alphas[row]
        n = 0.0
        for state in range(len(shares)):
            share = shares[state]
            count = cells[row * len(shares) + state]
            if count > 0:
                total += math.lgamma(alpha * share + count) - math.lgamma(alpha * share)
                n += count
        if n > 0:
            total += math.lgamma(alpha) - math.lgamma(alpha + n)
    return total


def row_shares(shares: Floats, n_states: Ints, parents: tuple[int, ...]) -> Floats:
    """What share of the cases each row would have, were the parents independent."""
    found = np.ones(1)
    for v in parents:
        found = (found[:, None] * shares[v, : n_states[v]]).ravel()
    return found


@kernel()
def rows_of(codes: Ints, n_states: Ints, parents: Ints) -> tuple[Ints, int, float]:
    """Each case's row, a bound on those numbers that is at most the number of cases, and log(all rows)."""
    n_cases = codes.shape[1]
    rows = np.zeros(n_cases, np.int64)
    bound = 1
    log_rows = 0.0
    for parent in parents:
        if parent < 0:
            continue
        size = n_states[parent]
        values = codes[parent]
        for case in range(n_cases):
            rows[case] = rows[case] * size + values[case]
        bound *= size
        log_rows += math.log(size)
        if bound > n_cases:
            renumbered = np.zeros(bound, np.int32)
            bound = 0
            for case in range(n_cases):
                if renumbered[rows[case]] == 0:
                    bound += 1
                    renumbered[rows[case]] = bound
                rows[case] = renumbered[rows[case]] - 1
    return rows, bound, log_rows


@kernel()
def score_families(
    rule: Rule, shares: Floats, codes: Ints, weights: Floats, n_states: Ints, child: int, parent_sets: Ints
) -> Floats:
    """The child's score under each line of `parent_sets`, which are padded with −1."""
    scores = np.empty(len(parent_sets))
    size = n_states[child]
    values = codes[child]
    for i in range(len(parent_sets)):
        rows, bound, log_rows = rows_of(codes, n_states, parent_sets[i])
        cells = np.zeros(bound * size)
        for case in range(len(rows)):
            cells[rows[case] * size + values[case]] += weights[case]
        if not len(shares):
            scores[i] = score_counts(rule, cells, size, log_rows)
            continue
        alphas = np.zeros(bound)
        for case, row in enumerate(rows):
            if alphas[row] == 0:
                alpha = rule.strength
                for parent in parent_sets[i]:
                    alpha *= shares[parent, codes[parent, case]] if parent >= 0 else 1.0
                alphas[row] = max(alpha, 1e-250)
        scores[i] = score_about(cells, alphas, shares[child, :size])
    return scores


@kernel()
def joint_scores(
    rule: Rule, codes: Ints, weights: Floats, n_states: Ints, subsets: Ints, cells: Ints, out: Floats
) -> None:
    """Put in `out` the terms of the cells of each subset's joint table, less their penalty.

    Subsets are bit masks, in increasing order from call to call. `cells[v]` numbers each case's cell in the
    last subset whose lowest member is v, so a subset needs one pass. The last line is all 0.
    """
    n = len(n_states)
    numbers = np.zeros(len(weights) * n_states.max(), np.int32)
    keys = np.empty(len(weights), np.int64)
    for subset in subsets:
        lowest = second = n
        log_cells = 0.0
        for v in range(n - 1, -1, -1):
            if subset >> v & 1:
                second = lowest
                lowest = v
                log_cells += math.log(n_states[v])
        seen = 0
        counts = np.zeros(len(weights))
        for case in range(len(weights)):
            key = cells[second, case] * n_states[lowest] + codes[lowest, case] if subset else 0
            if not numbers[key]:
                keys[seen] = key
                seen += 1
                numbers[key] = seen
            cells[lowest, case] = numbers[key] - 1
            counts[numbers[key] - 1] += weights[case]
        numbers[keys[:seen]] = 0
        fit = _terms(rule, _log_alpha(rule, log_cells, seen, 1), counts[:seen])
        out[subset] = fit - _penalty(rule, log_cells, 2)
