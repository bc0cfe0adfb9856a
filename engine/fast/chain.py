"""The quick kernel for chains: forward filtering, and the pass back that gives expected or sampled counts.

The method is in Rabiner, *A tutorial on hidden Markov models*, 1989.
With A the move into step t, and e_t(j) the product of its pattern's factors at state j (p is 1 at a first
step):

    predicted  p_t(j) = Σ_i f_{t−1}(i) A(i,j)
    filtered   f_t(j) = p_t(j) e_t(j) s_t

The rescaling s_t makes f_t sum to 1 at the last step, and wherever that sum has strayed far from 1. Elsewhere
it is 1, so that a step need not wait for a division. P(piece) is 1 / Π s_t.

Scaling alone is not safe: where transitions have zeros, a state can fall below the smallest number and still
be the one that later steps call for. While every p_t(j) is above `TINY` or truly zero, what underflows
changes nothing. Any other run is done again in logarithms. Time is steps × states², memory steps × states.
"""

# ruff: noqa: NPY002

import math
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.engine.fast.chain_factors import (
    TINY,
    Factors,
    Room,
    add_counts,
    laid_out,
    log_emitted,
    log_move,
    memory_needed,
)
from dirinet.engine.fast.chain_plan import Chains, unpack_chains
from dirinet.engine.fast.schedule import LANES
from dirinet.engine.fast.vectors import if_positive, in_every_lane, load, store, total
from dirinet.engine.multinomial import draw_multinomial, seed_kernels
from dirinet.engine.plan import Program

_LEAST_SUM = 1e-30
_MOST_SUM = 1e4


@kernel()
def chain_sweep(log_theta: Floats, program: Program, weights: Floats, seed: int) -> tuple[float, Floats]:
    """As `sweep`, for a plan of chains."""
    memory = np.empty(memory_needed(program))
    counts = np.zeros(len(log_theta))
    return sweep_within(memory, counts, log_theta, program, weights, seed), counts


@kernel()
def sweep_within(
    memory: Floats, counts: Floats, log_theta: Floats, program: Program, weights: Floats, seed: int
) -> float:
    """`chain_sweep` in the caller's arrays. It adds to `counts`."""
    chains = unpack_chains(program)
    log_total = 0.0
    factors, room = laid_out(log_theta, chains, memory)
    if seed >= 0:
        seed_kernels(seed)
    for piece in range(len(weights)):
        if weights[piece] != 0:
            log_total += weights[piece] * both_passes(factors, chains, room, piece, weights[piece], seed >= 0)
    add_counts(counts, factors, chains, room)
    return log_total


@kernel(inline="always")
def both_passes(
    factors: Factors, chains: Chains, room: Room, piece: int, weight: float, sample: bool
) -> float:
    """log P(piece). Unless that is −∞, `beliefs` is left with `weight` shared among each step's states."""
    value, in_logs = forward(factors, chains, room, piece)
    if not value > -math.inf:
        return value
    if in_logs or (sample and weight != 1):
        _share_back(factors, chains, room, piece, weight, in_logs, sample)
    elif sample:
        _draw_path(factors, chains, room, piece)
    else:
        _backward(factors, chains, room, piece, weight)
    return value


@kernel(inline="always")
def forward(factors: Factors, chains: Chains, room: Room, piece: int) -> tuple[float, bool]:
    """log P(piece), and whether the f_t left in `beliefs` are logarithms."""
    value = _forward_scaled(factors, chains, room, piece)
    if math.isnan(value):
        return _forward_in_logs(factors.log_theta, chains, room, piece), True
    return value, False


@kernel(inline="always")
def steps_of(chains: Chains, piece: int) -> tuple[Program, Program]:
    """The pattern and the move of each step."""
    first = chains.starts[piece]
    end = chains.starts[piece + 1]
    return chains.patterns[first:end], chains.moves[first:end]


@inner_kernel(forceinline=True)
def _weighted_lines(weights: Floats, line: int, squares: Floats, at: int, blocks: int) -> Any:
    """Σ_i weights[line, i] × the vector `at` + i × `blocks`, in four sums that do not wait for each other."""
    a = b = c = d = in_every_lane(0.0)
    row = np.uint64(line)
    for block in range(blocks):
        i = LANES * block
        a = a + in_every_lane(weights[row, i]) * load(squares, at + i * blocks)
        b = b + in_every_lane(weights[row, i + 1]) * load(squares, at + (i + 1) * blocks)
        c = c + in_every_lane(weights[row, i + 2]) * load(squares, at + (i + 2) * blocks)
        d = d + in_every_lane(weights[row, i + 3]) * load(squares, at + (i + 3) * blocks)
    return (a + b) + (c + d)


@inner_kernel()
def _forward_scaled(factors: Factors, chains: Chains, room: Room, piece: int) -> float:
    """NaN if underflow may have mattered, or the piece is impossible.

    Where the number of vectors in a line is spelled out, the compiler unrolls the loops over it.
    """
    blocks = room.beliefs.shape[1] // LANES
    if blocks == 1:
        return _forward_by(np.int64(1), factors, chains, room, piece)
    if blocks == 2:
        return _forward_by(np.int64(2), factors, chains, room, piece)
    return _forward_by(blocks, factors, chains, room, piece)


@inner_kernel(error_model="numpy", forceinline=True)
def _forward_by(blocks: int, factors: Factors, chains: Chains, room: Room, piece: int) -> float:
    (patterns, moves) = steps_of(chains, piece)
    beliefs = room.beliefs
    log_total = 0.0
    unsafe = in_every_lane(0.0)
    one = in_every_lane(1.0)
    for t in range(len(patterns)):
        pattern = np.int64(patterns[t])
        move = np.int64(moves[t]) * LANES * blocks * blocks
        sums = one - one
        for j in range(blocks):
            predicted = _weighted_lines(beliefs, t - 1, factors.moves, move + j, blocks) if t else one
            if_small = if_positive(predicted, one, load(factors.unsafe_zeros, j))
            unsafe = if_positive(in_every_lane(TINY) - predicted, unsafe + if_small, unsafe)
            filtered = predicted * load(factors.emitted, pattern * blocks + j)
            store(beliefs, t * blocks + j, filtered)
            sums = sums + filtered
        size = total(sums)
        room.rescalings[t] = 1.0
        log_total += factors.log_largest[patterns[t]]
        if not _LEAST_SUM < size < _MOST_SUM or t == len(patterns) - 1:
            if not size > 0 or total(unsafe) > 0:
                return math.nan
            room.rescalings[t] = inverse = 1 / size
            for at in range(t * blocks, (t + 1) * blocks):
                store(beliefs, at, load(beliefs, at) * in_every_lane(inverse))
            log_total += math.log(size)
    return log_total


@inner_kernel()
def _forward_in_logs(log_theta: Floats, chains: Chains, room: Room, piece: int) -> float:
    (patterns, moves) = steps_of(chains, piece)
    n = chains.n_states
    beliefs = room.beliefs
    terms = room.spare[0, :n]
    log_total = 0.0
    for t in range(len(patterns)):
        for j in range(n):
            for i in range(n if t > 0 else 0):
                terms[i] = beliefs[t - 1, i] + log_move(log_theta, chains, moves[t], i, j)
            beliefs[t, j] = (_log_sum(terms) if t else 0.0) + log_emitted(log_theta, chains, patterns[t], j)
        scale = _log_sum(beliefs[t, :n])
        if scale == -math.inf:
            return scale
        log_total += scale
        for j in range(n):
            beliefs[t, j] -= scale
    return log_total


@inner_kernel()
def _log_sum(terms: Floats) -> float:
    top = -math.inf
    summed = 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        summed += math.exp(term - top) if term > top - 50 else 0.0
    return top + math.log(summed) if summed > 0 else -math.inf


@inner_kernel()
def _backward(factors: Factors, chains: Chains, room: Room, piece: int, weight: float) -> None:
    """Turn scaled `beliefs` into weight · P(state | whole piece), and add to the expected counts."""
    blocks = room.beliefs.shape[1] // LANES
    if blocks == 1:
        _backward_by(np.int64(1), factors, chains, room, piece, weight)
    elif blocks == 2:
        _backward_by(np.int64(2), factors, chains, room, piece, weight)
    else:
        _backward_by(blocks, factors, chains, room, piece, weight)


@inner_kernel(forceinline=True)
def _backward_by(
    blocks: int, factors: Factors, chains: Chains, room: Room, piece: int, weight: float
) -> None:
    """The move i → j into step t has probability f_{t−1}(i) A(i,j) r_t(j), where r_t(j) = P(j | piece) /
    p_t(j). Two lines of `spare` hold r at this step and at the next, in turn.
    """
    (patterns, moves) = steps_of(chains, piece)
    beliefs = room.beliefs
    spare = room.spare
    paired = room.paired
    last = len(patterns) - 1
    zero = in_every_lane(0.0)
    for back in range(last + 1):
        t = last - back
        now = back & 1
        later = 1 - (back & 1)
        pattern = np.int64(patterns[t]) * blocks
        move = np.int64(moves[min(t + 1, last)]) * LANES * blocks * blocks
        for j in range(blocks if back else 0):
            ratios = load(spare, later * blocks + j)
            for i in range(LANES * blocks):
                at = move + i * blocks + j
                store(paired, at, load(paired, at) + in_every_lane(beliefs[np.uint64(t), i]) * ratios)
        for i in range(blocks):
            onward = in_every_lane(weight)
            if back:
                onward = _weighted_lines(spare, later, factors.arrivals, move + i, blocks)
            filtered = load(beliefs, t * blocks + i)
            emitted = load(factors.emitted, pattern + i) * in_every_lane(room.rescalings[np.uint64(t)])
            store(spare, now * blocks + i, if_positive(filtered, emitted, zero) * onward)
            store(beliefs, t * blocks + i, filtered * onward)
            store(room.shown, pattern + i, load(room.shown, pattern + i) + filtered * onward)


@inner_kernel()
def _draw_path(factors: Factors, chains: Chains, room: Room, piece: int) -> None:
    """Like `_backward`, for one drawn path. Before state j, state i is drawn in proportion to f(i) A(i,j)."""
    (patterns, moves) = steps_of(chains, piece)
    beliefs = room.beliefs
    below = room.spare
    last = len(patterns) - 1
    following = 0
    for t in range(last, -1, -1):
        move = moves[min(t + 1, last)]
        summed = 0.0
        state = 0
        for i in range(chains.n_states):
            summed += beliefs[t, i] * (factors.arrivals[move, following, i] if t < last else 1.0)
            below[0, i] = summed
            beliefs[t, i] = 0.0
        point = (1 - np.random.random()) * summed
        for i in range(chains.n_states):
            state += below[0, i] < point
        room.moved[move, state, following] += t < last
        room.shown[patterns[t], state] += 1
        beliefs[t, state] = 1.0
        following = state


@inner_kernel(error_model="numpy")
def _share_back(
    factors: Factors, chains: Chains, room: Room, piece: int, weight: float, in_logs: bool, sample: bool
) -> None:
    """Like `_backward`, but also from logarithms, and also by drawing `weight` whole paths.

    What stands on state j is shared among the states before it in proportion to f(i) A(i,j).
    """
    (patterns, moves) = steps_of(chains, piece)
    beliefs = room.beliefs
    n = chains.n_states
    odds = room.spare[0]
    shares = room.spare[1]
    standing = room.spare[2]
    last = len(patterns) - 1
    for t in range(last, -1, -1):
        move = moves[min(t + 1, last)]
        for i in range(n):
            standing[i] = 0.0
        for j in range(n if t < last else 1):
            amount = beliefs[t + 1, j] if t < last else weight
            if amount == 0:
                continue
            top = -math.inf
            summed = 0.0
            for i in range(n):
                if in_logs:
                    onward = log_move(factors.log_theta, chains, move, i, j) if t < last else 0.0
                    odds[i] = beliefs[t, i] + onward
                    top = max(top, odds[i])
                else:
                    odds[i] = beliefs[t, i] * (factors.arrivals[move, j, i] if t < last else 1.0)
            for i in range(n):
                odds[i] = math.exp(odds[i] - top) if in_logs else odds[i]
                summed += odds[i]
            if sample:
                draw_multinomial(amount, odds, shares, np.int64(0), n)
            for i in range(n):
                share = shares[i] if sample else amount * (odds[i] / summed)
                standing[i] += share
                room.moved[move, i, j] += share if t < last else 0.0
        for i in range(n):
            beliefs[t, i] = standing[i]
            room.shown[patterns[t], i] += standing[i]
