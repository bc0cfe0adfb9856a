"""The quick kernel for chains: forward filtering, and the pass back that gives expected or sampled counts.

The method is in Rabiner, *A tutorial on hidden Markov models*, 1989.
With A the move into step t, and e_t(j) the product of its pattern's factors at state j (p is 1 at a first
step):

    predicted  p_t(j) = Σ_i f_{t−1}(i) A(i,j)
    scale      c_t    = Σ_j p_t(j) e_t(j)          = P(step t | the steps before)
    filtered   f_t(j) = p_t(j) e_t(j) / c_t

Scaling alone is not safe: where transitions have zeros, a state can fall below the smallest number and still
be the one that later steps call for. While every p_t(j) is above `TINY` or truly zero, what underflows
changes nothing. Any other run is done again in logarithms. Time is steps × states², memory steps × states.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.engine.chain_plan import Chains, unpack_chains
from dirinet.core.engine.multinomial import draw_multinomial, seed_kernels
from dirinet.core.engine.plan import Program
from dirinet.core.kernels import kernel

TINY = 1e-100
_LOG_TINY = math.log(TINY)
_IN_ANY_ORDER = {"reassoc", "contract"}


class Factors(NamedTuple):
    """The factors at one θ, as the passes use them."""

    log_moves: Floats
    """(moves, from, to)"""
    moves: Floats
    arrivals: Floats
    """(moves, to, from)"""
    emitted: Floats
    """(patterns, states) e, over its largest value."""
    log_emitted: Floats
    log_largest: Floats
    """(patterns,)"""
    zeros_are_true: bool
    """Whether no factor is below `TINY` without being 0, so that no product of three can underflow."""


@kernel()
def chain_sweep(log_theta: Floats, program: Program, weights: Floats, seed: int) -> tuple[float, Floats]:
    """As `sweep`, for a plan of chains."""
    chains = unpack_chains(program)
    factors, n = factors_at(log_theta, chains), chains.n_states
    beliefs, scales, spare = np.empty((chains.longest, n)), np.empty(chains.longest), np.empty((3, n))
    moved, shown, total = np.zeros(factors.moves.shape), np.zeros(factors.emitted.shape), 0.0
    if seed >= 0:
        seed_kernels(seed)
    for piece in range(len(weights)):
        if weights[piece] != 0:
            first, end = chains.starts[piece], chains.starts[piece + 1]
            steps = chains.patterns[first:end], chains.moves[first:end]
            total += weights[piece] * both_passes(
                factors, steps, beliefs, scales, weights[piece], seed >= 0, moved, shown, spare
            )
    counts = np.zeros(len(log_theta))
    for move in range(len(moved)):
        base, before, after = chains.move_cells[move]
        for i in range(n):
            for j in range(n):
                counts[base + i * before + j * after] += moved[move, i, j]
    for pattern in range(len(shown)):
        for at in range(
            np.int64(chains.read_starts[pattern]) + 1, np.int64(chains.read_starts[pattern + 1]), 2
        ):
            for state in range(n):
                counts[chains.reads[at] + state * chains.reads[at + 1]] += shown[pattern, state]
    return total, counts


@kernel()
def both_passes(
    factors: Factors,
    steps: Any,
    beliefs: Floats,
    scales: Floats,
    weight: float,
    sample: bool,
    moved: Floats,
    shown: Floats,
    spare: Floats,
) -> float:
    """log P(piece). Unless that is −∞, `beliefs` is left with `weight` shared among each step's states."""
    value, in_logs = forward(factors, steps, beliefs, scales)
    if value > -math.inf and (in_logs or sample):
        _share_back(factors, steps, beliefs, weight, in_logs, sample, moved, shown, spare)
    elif value > -math.inf:
        _backward(factors, steps, beliefs, scales, weight, moved, shown, spare)
    return value


@kernel()
def factors_at(log_theta: Floats, chains: Chains) -> Factors:
    n, n_moves, n_patterns, zeros_are_true = (
        chains.n_states,
        len(chains.move_cells),
        len(chains.read_starts) - 1,
        True,
    )
    log_moves, moves, arrivals = (
        np.empty((n_moves, n, n)),
        np.empty((n_moves, n, n)),
        np.empty((n_moves, n, n)),
    )
    for move in range(n_moves):
        base, before, after = chains.move_cells[move]
        for i in range(n):
            for j in range(n):
                value = log_moves[move, i, j] = log_theta[base + i * before + j * after]
                moves[move, i, j] = arrivals[move, j, i] = math.exp(value)
                zeros_are_true &= value > _LOG_TINY or value == -math.inf
    emitted, logs, largest = np.empty((n_patterns, n)), np.empty((n_patterns, n)), np.empty(n_patterns)
    for pattern in range(n_patterns):
        first, end, top = chains.read_starts[pattern], chains.read_starts[pattern + 1], -math.inf
        for state in range(n):
            value = 0.0 if state < chains.reads[first] else -math.inf
            for at in range(first + 1, end, 2):
                value += log_theta[chains.reads[at] + state * chains.reads[at + 1]]
            logs[pattern, state], top = value, max(top, value)
        largest[pattern] = top if top > -math.inf else 0.0
        for state in range(n):
            logs[pattern, state] -= largest[pattern]
            emitted[pattern, state] = math.exp(logs[pattern, state])
            zeros_are_true &= logs[pattern, state] > _LOG_TINY or logs[pattern, state] == -math.inf
    return Factors(log_moves, moves, arrivals, emitted, logs, largest, zeros_are_true)


@kernel()
def forward(factors: Factors, steps: Any, beliefs: Floats, scales: Floats) -> tuple[float, bool]:
    """log P(piece), and whether the f_t left in `beliefs` are logarithms. `steps` is their patterns and
    moves."""
    value = _forward_scaled(factors, steps, beliefs, scales)
    if math.isnan(value):
        return _forward_in_logs(factors, steps, beliefs), True
    return value, False


@kernel(fastmath=_IN_ANY_ORDER, error_model="numpy")
def _forward_scaled(factors: Factors, steps: Any, beliefs: Floats, scales: Floats) -> float:
    """NaN if underflow may have mattered, or the piece is impossible."""
    arrivals, emitted, n, (patterns, moves) = factors.arrivals, factors.emitted, beliefs.shape[1], steps
    log_total, product = 0.0, 1.0
    for t in range(len(patterns)):
        pattern, move, scale = patterns[t], moves[t], 0.0
        for j in range(n):
            predicted = 1.0
            if t > 0:
                predicted = 0.0
                for i in range(n):
                    predicted += beliefs[t - 1, i] * arrivals[move, j, i]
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
def _forward_in_logs(factors: Factors, steps: Any, beliefs: Floats) -> float:
    n, (patterns, moves) = beliefs.shape[1], steps
    terms, log_total = np.empty(n), 0.0
    for t in range(len(patterns)):
        for j in range(n):
            for i in range(n if t > 0 else 0):
                terms[i] = beliefs[t - 1, i] + factors.log_moves[moves[t], i, j]
            beliefs[t, j] = (_log_sum(terms) if t > 0 else 0.0) + factors.log_emitted[patterns[t], j]
        scale = _log_sum(beliefs[t])
        if scale == -math.inf:
            return scale
        log_total += scale + factors.log_largest[patterns[t]]
        for j in range(n):
            beliefs[t, j] -= scale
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
def _backward(
    factors: Factors,
    steps: Any,
    beliefs: Floats,
    scales: Floats,
    weight: float,
    moved: Floats,
    shown: Floats,
    spare: Floats,
) -> None:
    """Turn scaled `beliefs` into weight · P(state | whole piece), adding expected counts to `moved`
    and `shown` (patterns, states).

    The move i → j into step t has probability f_{t−1}(i) A(i,j) r_t(j), where r_t(j) = P(j | piece) / p_t(j).
    Two lines of `spare` hold r at this step and at the next, in turn.
    """
    moves, emitted, n, (patterns, move_of) = factors.moves, factors.emitted, beliefs.shape[1], steps
    last = len(patterns) - 1
    for t in range(last, -1, -1):
        pattern, move = patterns[t], move_of[min(t + 1, last)]
        inverse, later, now = 1 / scales[t], (t + 1) & 1, t & 1
        for i in range(n):
            filtered, onward = beliefs[t, i], weight
            if t < last:
                onward = 0.0
                for j in range(n):
                    term = moves[move, i, j] * spare[later, j]
                    onward += term
                    moved[move, i, j] += filtered * term
            beliefs[t, i] = filtered * onward
            shown[pattern, i] += filtered * onward
            spare[now, i] = emitted[pattern, i] * inverse * onward if filtered > 0 else 0.0


@kernel(error_model="numpy")
def _share_back(
    factors: Factors,
    steps: Any,
    beliefs: Floats,
    weight: float,
    in_logs: bool,
    sample: bool,
    moved: Floats,
    shown: Floats,
    spare: Floats,
) -> None:
    """Like `_backward`, but also from logarithms, and also by drawing `weight` whole paths.

    What stands on state j is shared among the states before it in proportion to f(i) A(i,j).
    """
    n, (patterns, moves), last = beliefs.shape[1], steps, len(steps[0]) - 1
    odds, shares, standing = spare[0], spare[1], spare[2]
    for t in range(last, -1, -1):
        move = moves[min(t + 1, last)]
        for i in range(n):
            standing[i] = 0.0
        for j in range(n if t < last else 1):
            amount = beliefs[t + 1, j] if t < last else weight
            if amount == 0:
                continue
            top, total = -math.inf, 0.0
            for i in range(n):
                if in_logs:
                    odds[i] = beliefs[t, i] + (factors.log_moves[move, i, j] if t < last else 0.0)
                    top = max(top, odds[i])
                else:
                    odds[i] = beliefs[t, i] * (factors.arrivals[move, j, i] if t < last else 1.0)
            for i in range(n):
                odds[i] = math.exp(odds[i] - top) if in_logs else odds[i]
                total += odds[i]
            if sample:
                draw_multinomial(amount, odds, shares, np.int64(0), n)
            for i in range(n):
                share = shares[i] if sample else amount * (odds[i] / total)
                standing[i] += share
                moved[move, i, j] += share if t < last else 0.0
        for i in range(n):
            beliefs[t, i] = standing[i]
            shown[patterns[t], i] += standing[i]
