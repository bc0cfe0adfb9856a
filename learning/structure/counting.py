"""Kernels that score families from sparse counts: only the settings that occur are ever stored.

Every score here is Σ over cells of term(N(x,u)) − Σ over rows of term(N(u)) − a penalty. For a Dirichlet
score the term is log Γ(α + N)/Γ(α), with the cell's or the row's α; for a likelihood it is N log N. An
empty cell or row adds nothing, so a family with 2⁴⁰ rows costs no more than its cases.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.special import one_log_rising

LIKELIHOOD, PER_CELL, PER_TABLE, PER_SEEN_ROWS = range(4)
_TALLIED = 256  # whole counts below this are tallied, so that each needs one log Γ


class Rule(NamedTuple):
    kind: int
    """`LIKELIHOOD`, or what `strength` is spread over: a cell (K2), a table (BDeu), its seen rows (BDs)."""
    strength: float
    """A Dirichlet weight, or for `LIKELIHOOD` the penalty on each free parameter."""


class Walk(NamedTuple):
    """The state of `score_subsets`. Line `t` lists the cells over variables 0..t−1 and those chosen above."""

    sizes: Ints
    cases: Ints
    """A case that falls in each cell."""
    groups: Ints
    """The cell's setting of the chosen variables, numbered from 0."""
    counts: Floats
    blocks: Ints
    """`blocks[t, case]` numbers the settings of variables 0..t−1. Cases are sorted, so it never falls."""
    seen: Ints
    """For each subset so far, how many of its settings occur."""
    scratch: Ints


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
def _terms(rule: Rule, log_alpha: float, counts: Floats, repeats: Floats) -> float:
    """Σ repeats · term(counts); no `repeats` means one each. Γ(α) = Γ(α + 1)/α lets α underflow safely."""
    alpha = math.exp(log_alpha)
    shift = log_alpha - math.lgamma(alpha + 1)
    total = 0.0
    for i in range(len(counts)):
        count = counts[i]
        if count > 0:
            if rule.kind == LIKELIHOOD:
                term = count * math.log(count)
            elif alpha < 1e5:
                term = math.lgamma(alpha + count) + shift
            else:  # the two log Γ would cancel
                term = one_log_rising(alpha, count)
            total += term * repeats[i] if len(repeats) else term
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
    once = rows[:0]
    fit = _terms(rule, log_alpha, cells, once) - _terms(rule, log_alpha + math.log(n_states), rows, once)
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
def _choose(walk: Walk, variable: int, values: Ints, n_states: int) -> None:
    """Fill line `variable` from the one above it, splitting each group by this variable's value."""
    size = walk.sizes[variable + 1]
    slots = walk.scratch
    n_groups = 0
    cases = walk.cases[variable + 1]
    groups = walk.groups[variable + 1]
    counts = walk.counts[variable + 1]
    new_cases = walk.cases[variable]
    new_groups = walk.groups[variable]
    new_counts = walk.counts[variable]
    for i in range(size):
        new_groups[i] = groups[i] * n_states + values[cases[i]]
        slots[new_groups[i]] = -1
    for i in range(size):
        key = new_groups[i]
        is_new = int(slots[key] < 0)
        slots[key] = new_groups[i] = slots[key] + is_new * (n_groups + 1)
        n_groups += is_new
        new_cases[i], new_counts[i] = cases[i], counts[i]
    walk.sizes[variable] = size


@kernel()
def _sum_out(walk: Walk, source: int, target: int) -> None:
    """Fill line `target` from line `source` above it, adding up cells that differ only in between."""
    size = walk.sizes[source]
    slots = walk.scratch
    blocks = walk.blocks[target]
    cases = walk.cases[source]
    groups = walk.groups[source]
    counts = walk.counts[source]
    new_cases = walk.cases[target]
    new_groups = walk.groups[target]
    new_counts = walk.counts[target]
    slots[:size] = -1
    new_counts[:size] = 0.0
    if target == 0:  # only the groups are left, and they are numbered without a break
        last = 0
        for i in range(size):
            new_counts[groups[i]] += counts[i]
            last = max(last, groups[i] + 1)
        walk.sizes[0] = last
        return
    kept = 0
    block = -1
    block_start = 0
    for i in range(size):
        block_start = kept if blocks[cases[i]] != block else block_start
        block = blocks[cases[i]]
        slot = slots[groups[i]]
        is_new = int(slot < block_start)
        slots[groups[i]] = at = np.uint32(slot + is_new * (kept - slot))  # a branch here is unpredictable
        kept += is_new
        new_cases[at], new_groups[at] = cases[i], groups[i]
        new_counts[at] += counts[i]
    walk.sizes[target] = kept


@kernel()
def _tally(counts: Floats, unit: float, values: Floats, repeats: Floats) -> int:
    """List `counts`, which are in multiples of `unit`, as so many `values` with their `repeats`."""
    tally = np.zeros(_TALLIED, np.int64)
    n = 0
    for count in counts:
        if count < _TALLIED and count == int(count):
            tally[int(count)] += 1
        else:
            values[n] = count * unit
            repeats[n] = 1.0
            n += 1
    for whole in range(1, _TALLIED):
        if tally[whole]:
            values[n], repeats[n] = whole * unit, tally[whole]
            n += 1
    return n


@kernel()
def _credit(
    rule: Rule,
    subset: int,
    values: Floats,
    repeats: Floats,
    seen: Ints,
    n_states: Ints,
    wanted: Bools,
    out: Floats,
) -> None:
    """Use a subset's counts as the cells of each member's table, and as the rows of every other's."""
    log_cells = 0.0
    for v in range(len(n_states)):
        log_cells += math.log(n_states[v]) if subset >> v & 1 else 0.0
    last_log_alpha = np.inf
    terms = 0.0
    for is_member in range(2):
        for v in range(len(n_states)):
            if not wanted[v] or subset >> v & 1 != is_member:
                continue
            log_size = math.log(n_states[v])
            log_alpha = _log_alpha(
                rule, log_cells - is_member * log_size, seen[subset & ~(1 << v)], n_states[v]
            )
            log_alpha += (1 - is_member) * log_size
            if abs(log_alpha - last_log_alpha) > 1e-13:  # under BDeu, one sum serves every variable
                last_log_alpha = log_alpha
                terms = _terms(rule, log_alpha, values, repeats)
            at = subset & ((1 << v) - 1) | subset >> (v + 1) << v
            out[v, at] += terms if is_member else -terms - _penalty(rule, log_cells, n_states[v])


@kernel()
def score_subsets(
    rule: Rule,
    codes: Ints,
    unit: float,
    n_states: Ints,
    wanted: Bools,
    largest: int,
    walk: Walk,
    subset: int,
    steps: int,
    out: Floats,
) -> int:
    """Add to `out` the terms of the next `steps` subsets of at most `largest` variables; return the next.

    Subsets are bit masks, taken in increasing order. Each one's counts come from a table that is already
    summed over most other variables, so the cost follows the cells that occur rather than the cases.
    """
    n = len(n_states)
    values = np.empty(codes.shape[1])
    repeats = np.empty(codes.shape[1])
    while steps and subset < 1 << n:
        lowest = n
        n_members = 0
        for v in range(n - 1, -1, -1):
            if subset >> v & 1:
                lowest = v
                n_members = n_members + 1
        line = max(lowest, 1)  # with variable 0 chosen, line 1 already lists the subset's cells
        if 0 < lowest < n:
            _choose(walk, lowest, codes[lowest], n_states[lowest])
        while line and lowest:
            below = line - 1 if n_members < largest else 0
            _sum_out(walk, line, below)
            line = below
        walk.seen[subset] = walk.sizes[line]
        listed = _tally(walk.counts[line, : walk.sizes[line]], unit, values, repeats)
        _credit(rule, subset, values[:listed], repeats[:listed], walk.seen, n_states, wanted, out)
        subset += 1 if n_members < largest else 1 << lowest
        steps -= 1
    return subset
