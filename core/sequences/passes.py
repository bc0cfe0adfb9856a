"""Forward filtering, and the pass back that gives expected or sampled counts (Rabiner, 1989).

With A the transitions and e_t(j) the probability of what step t shows, given state j:

    predicted  p_t(j) = Σ_i f_{t−1}(i) A(i,j)
    scale      c_t    = Σ_j p_t(j) e_t(j)          = P(step t | the steps before)
    filtered   f_t(j) = p_t(j) e_t(j) / c_t

Scaling alone is not safe: where transitions have zeros, a state can fall below the smallest number and still
be the one that later steps call for. While every p_t(j) is above `TINY` or truly zero, what underflows
changes nothing. Any other run is done again in logarithms. Time is steps × states², memory steps × states.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.engine.multinomial import draw_multinomial, seed_kernels
from dirinet.core.kernels import kernel
from dirinet.core.sequences.program import NOT_SEEN, Program, Runs, unpack

TINY = 1e-100
_LOG_TINY = math.log(TINY)
_IN_ANY_ORDER = {"reassoc", "contract"}


class Factors(NamedTuple):
    """The tables at one θ, as the passes use them."""

    log_theta: Floats
    theta: Floats
    moves: Floats
    """(from, to) A"""
    arrivals: Floats
    """(to, from) its transpose."""
    emitted: Floats
    """(patterns, states) e, over its largest value. A known state leaves the others 0."""
    log_emitted: Floats
    log_largest: Floats
    """(patterns,)"""
    zeros_are_true: bool
    """Whether no factor is below `TINY` without being 0, so that no product of three can underflow."""


@kernel()
def sweep(log_theta: Floats, program: Program, weights: Floats, seed: int) -> tuple[float, Floats]:
    """Σ weight · log P(run), and the counts of the runs with their states filled in.

    The counts are expected ones if `seed` is negative, and otherwise drawn, which needs whole weights. An
    impossible run gives −∞ and adds no counts.
    """
    runs = unpack(program)
    factors, n = factors_at(log_theta, runs), runs.n_states
    beliefs, scales = np.empty((runs.longest, n)), np.empty(runs.longest)
    counts, moved, shown = np.zeros(len(log_theta)), np.zeros((n, n)), np.zeros((len(runs.known), n))
    spare, total = np.empty((2, n)), 0.0
    if seed >= 0:
        seed_kernels(seed)
    for run in range(len(weights)):
        if weights[run] == 0:
            continue
        entry, steps = np.int64(runs.entries[run]), runs.steps[runs.starts[run] : runs.starts[run + 1]]
        value, in_logs = forward(factors, entry, steps, beliefs, scales)
        total += weights[run] * value
        if value == -math.inf:
            continue
        if in_logs or seed >= 0:
            share_back(factors, steps, beliefs, weights[run], in_logs, seed >= 0, moved, shown, spare)
        else:
            backward(factors, steps, beliefs, scales, weights[run], moved, shown, spare)
        for state in range(n):
            counts[entry + state] += beliefs[0, state]
    _add_counts(runs, moved, shown, counts)
    return total, counts


@kernel(inline="always")
def _add_counts(runs: Runs, moved: Floats, shown: Floats, counts: Floats) -> None:
    n = runs.n_states
    for i in range(n):
        for j in range(n):
            counts[n + i * n + j] += moved[i, j]
    for pattern in range(len(shown)):
        for channel in range(len(runs.strides)):
            cell = runs.symbols[pattern, channel]
            if cell != NOT_SEEN:
                for state in range(n):
                    counts[cell + state * runs.strides[channel]] += shown[pattern, state]


@kernel()
def factors_at(log_theta: Floats, runs: Runs) -> Factors:
    n, n_patterns, zeros_are_true = runs.n_states, len(runs.known), True
    theta, moves, arrivals = np.empty(n + n * n), np.empty((n, n)), np.empty((n, n))
    for i in range(n + n * n):
        theta[i] = math.exp(log_theta[i])
        zeros_are_true &= log_theta[i] > _LOG_TINY or log_theta[i] == -math.inf
    for i in range(n):
        for j in range(n):
            moves[i, j] = arrivals[j, i] = theta[n + i * n + j]
    emitted, logs, largest = np.empty((n_patterns, n)), np.empty((n_patterns, n)), np.empty(n_patterns)
    for pattern in range(n_patterns):
        known, top = runs.known[pattern], -math.inf
        for state in range(n):
            value = 0.0 if known == NOT_SEEN or known == state + 1 else -math.inf
            for channel in range(len(runs.strides)):
                cell = runs.symbols[pattern, channel]
                if cell != NOT_SEEN:
                    value += log_theta[cell + state * runs.strides[channel]]
            logs[pattern, state], top = value, max(top, value)
        largest[pattern] = top if top > -math.inf else 0.0
        for state in range(n):
            logs[pattern, state] -= largest[pattern]
            emitted[pattern, state] = math.exp(logs[pattern, state])
            zeros_are_true &= logs[pattern, state] > _LOG_TINY or logs[pattern, state] == -math.inf
    return Factors(log_theta, theta, moves, arrivals, emitted, logs, largest, zeros_are_true)


@kernel(inline="always")
def forward(
    factors: Factors, entry: int, steps: Program, beliefs: Floats, scales: Floats
) -> tuple[float, bool]:
    """log P(run), and whether the f_t left in `beliefs` and the c_t in `scales` are logarithms."""
    value = _forward_scaled(factors, entry, steps, beliefs, scales)
    if math.isnan(value):
        return _forward_in_logs(factors, entry, steps, beliefs, scales), True
    return value, False


@kernel(fastmath=_IN_ANY_ORDER, error_model="numpy")
def _forward_scaled(factors: Factors, entry: int, steps: Program, beliefs: Floats, scales: Floats) -> float:
    """NaN if underflow may have mattered, or the run is impossible."""
    arrivals, emitted, n = factors.arrivals, factors.emitted, len(factors.moves)
    log_total, product = 0.0, 1.0
    for t in range(len(steps)):
        pattern, scale = steps[t], 0.0
        for j in range(n):
            predicted = 0.0
            if t == 0:
                predicted = factors.theta[entry + j]
            else:
                for i in range(n):
                    predicted += beliefs[t - 1, i] * arrivals[j, i]
            if predicted < TINY and (predicted > 0 or not factors.zeros_are_true):
                return math.nan
            beliefs[t, j] = predicted * emitted[pattern, j]
            scale += beliefs[t, j]
        if not scale > 0:
            return math.nan
        scales[t], inverse = scale, 1 / scale
        for j in range(n):
            beliefs[t, j] *= inverse
        log_total += factors.log_largest[pattern]
        product *= scale
        if product < TINY:  # one logarithm for many steps
            log_total, product = log_total + math.log(product), 1.0
    return log_total + math.log(product)


@kernel()
def _forward_in_logs(factors: Factors, entry: int, steps: Program, beliefs: Floats, scales: Floats) -> float:
    """From the first impossible step on, the scales are −∞."""
    log_theta, n = factors.log_theta, len(factors.moves)
    terms, log_total = np.empty(n), 0.0
    for t in range(len(steps)):
        for j in range(n):
            predicted = log_theta[entry + j]
            if t > 0:
                for i in range(n):
                    terms[i] = beliefs[t - 1, i] + log_theta[n + i * n + j]
                predicted = _log_sum(terms)
            beliefs[t, j] = predicted + factors.log_emitted[steps[t], j]
        scales[t] = _log_sum(beliefs[t])
        log_total += scales[t] + factors.log_largest[steps[t]]
        if log_total > -math.inf:
            for j in range(n):
                beliefs[t, j] -= scales[t]
    return log_total


@kernel()
def _log_sum(terms: Floats) -> float:
    top, total = -math.inf, 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        total += math.exp(term - top) if term > top - 50 else 0.0
    return top + math.log(total) if total > 0 else -math.inf


@kernel(fastmath=_IN_ANY_ORDER, error_model="numpy")
def backward(
    factors: Factors,
    steps: Program,
    beliefs: Floats,
    scales: Floats,
    weight: float,
    moved: Floats,
    shown: Floats,
    spare: Floats,
) -> None:
    """Turn scaled `beliefs` into weight · P(state | whole run), adding expected counts to `moved` (from, to)
    and `shown` (patterns, states).

    The move i → j into step t has probability f_{t−1}(i) A(i,j) r_t(j), where r_t(j) = P(j | run) / p_t(j).
    The two lines of `spare` hold r at this step and at the next, in turn.
    """
    moves, emitted, n, last = factors.moves, factors.emitted, len(factors.moves), len(steps) - 1
    for t in range(last, -1, -1):
        pattern, inverse, later, now = steps[t], 1 / scales[t], (t + 1) & 1, t & 1
        for i in range(n):
            filtered, onward = beliefs[t, i], weight
            if t < last:
                onward = 0.0
                for j in range(n):
                    term = moves[i, j] * spare[later, j]
                    onward += term
                    moved[i, j] += filtered * term
            beliefs[t, i] = filtered * onward
            shown[pattern, i] += filtered * onward
            spare[now, i] = emitted[pattern, i] * inverse * onward if filtered > 0 else 0.0


@kernel(error_model="numpy")
def share_back(
    factors: Factors,
    steps: Program,
    beliefs: Floats,
    weight: float,
    in_logs: bool,
    sample: bool,
    moved: Floats,
    shown: Floats,
    spare: Floats,
) -> None:
    """Like `backward`, but also from logarithms, and also by drawing `weight` whole paths.

    What stands on state j is shared among the states before it in proportion to f(i) A(i,j).
    """
    n, last = len(factors.moves), len(steps) - 1
    odds, shares, standing = spare[0], spare[1], np.empty(n)
    for t in range(last, -1, -1):
        for i in range(n):
            standing[i] = 0.0
        for j in range(n if t < last else 1):
            amount = beliefs[t + 1, j] if t < last else weight
            if amount == 0:
                continue
            top, total = -math.inf, 0.0
            for i in range(n):
                if in_logs:
                    odds[i] = beliefs[t, i] + (factors.log_theta[n + i * n + j] if t < last else 0.0)
                    top = max(top, odds[i])
                else:
                    odds[i] = beliefs[t, i] * (factors.arrivals[j, i] if t < last else 1.0)
            for i in range(n):
                odds[i] = math.exp(odds[i] - top) if in_logs else odds[i]
                total += odds[i]
            if sample:
                draw_multinomial(amount, odds, shares, np.int64(0), n)
            for i in range(n):
                share = shares[i] if sample else amount * (odds[i] / total)
                standing[i] += share
                moved[i, j] += share if t < last else 0.0
        for i in range(n):
            beliefs[t, i] = standing[i]
            shown[steps[t], i] += standing[i]
