"""What a plan of chains says piece by piece and step by step, at one θ."""

import math

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.engine.chain import both_passes, factors_at, forward
from dirinet.core.engine.chain_plan import unpack_chains
from dirinet.core.engine.multinomial import seed_kernels
from dirinet.core.engine.plan import Program
from dirinet.core.kernels import kernel


@kernel()
def chain_values(log_theta: Floats, program: Program) -> Floats:
    """(pieces,) the logarithm of each piece's value."""
    chains = unpack_chains(program)
    factors, values = factors_at(log_theta, chains), np.empty(len(chains.starts) - 1)
    beliefs, scales = np.empty((chains.longest, chains.n_states)), np.empty(chains.longest)
    for piece in range(len(values)):
        first, end = chains.starts[piece], chains.starts[piece + 1]
        values[piece] = forward(
            factors, (chains.patterns[first:end], chains.moves[first:end]), beliefs, scales
        )[0]
    return values


@kernel()
def chain_marginals(log_theta: Floats, program: Program, seed: int) -> Floats:
    """(steps, states) as `step_marginals`."""
    chains = unpack_chains(program)
    factors, n = factors_at(log_theta, chains), chains.n_states
    marginals, scales, spare = np.empty((len(chains.moves), n)), np.empty(chains.longest), np.empty((3, n))
    moved, shown = np.zeros(factors.moves.shape), np.zeros(factors.emitted.shape)
    if seed >= 0:
        seed_kernels(seed)
    for piece in range(len(chains.starts) - 1):
        first, end = chains.starts[piece], chains.starts[piece + 1]
        steps, beliefs = (chains.patterns[first:end], chains.moves[first:end]), marginals[first:end]
        if both_passes(factors, steps, beliefs, scales, 1.0, seed >= 0, moved, shown, spare) == -math.inf:
            beliefs[:] = 0.0
    return marginals


@kernel()
def likeliest_path(log_theta: Floats, program: Program) -> Ints:
    """(steps,) the states that maximise each piece's product, by Viterbi's recursion in logarithms."""
    chains = unpack_chains(program)
    factors, n = factors_at(log_theta, chains), chains.n_states
    path, came_from = np.empty(len(chains.moves), np.int16), np.empty((chains.longest, n), np.int16)
    best, before = np.empty(n), np.empty(n)
    for piece in range(len(chains.starts) - 1):
        first, length = (
            np.int64(chains.starts[piece]),
            np.int64(chains.starts[piece + 1]) - chains.starts[piece],
        )
        for t in range(length):
            best, before, move = before, best, chains.moves[first + t]
            for j in range(n):
                top, origin = 0.0 if t == 0 else -math.inf, 0
                for i in range(n if t > 0 else 0):
                    value = before[i] + factors.log_moves[move, i, j]
                    if value > top:
                        top, origin = value, i
                best[j], came_from[t, j] = top + factors.log_emitted[chains.patterns[first + t], j], origin
        state = 0
        for j in range(n):
            state = j if best[j] > best[state] else state
        for t in range(length - 1, -1, -1):
            path[first + t], state = state, came_from[t, state]
    return path
