"""What a plan of chains says piece by piece and step by step, at one θ."""

import math

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.engine.fast.chain import both_passes, forward, steps_of
from dirinet.engine.fast.chain_factors import laid_out, log_emitted, log_move, memory_needed
from dirinet.engine.fast.chain_plan import unpack_chains
from dirinet.engine.multinomial import seed_kernels
from dirinet.engine.plan import Program


@kernel()
def chain_values(log_theta: Floats, program: Program) -> Floats:
    """(pieces,) the logarithm of each piece's value."""
    chains = unpack_chains(program)
    factors, room = laid_out(log_theta, chains, np.empty(memory_needed(program)))
    values = np.empty(len(chains.starts) - 1)
    for piece in range(len(values)):
        values[piece] = forward(factors, chains, room, piece)[0]
    return values


@kernel()
def chain_marginals(log_theta: Floats, program: Program, seed: int) -> Floats:
    """(steps, states) as `step_marginals`."""
    chains = unpack_chains(program)
    factors, room = laid_out(log_theta, chains, np.empty(memory_needed(program)))
    marginals = np.zeros((len(chains.moves), chains.n_states))
    if seed >= 0:
        seed_kernels(seed)
    for piece in range(len(chains.starts) - 1):
        if both_passes(factors, chains, room, piece, 1.0, seed >= 0) > -math.inf:
            own = marginals[chains.starts[piece] : chains.starts[piece + 1]]
            for t in range(len(own)):
                for state in range(chains.n_states):
                    own[t, state] = room.beliefs[t, state]
    return marginals


@kernel()
def likeliest_path(log_theta: Floats, program: Program) -> Ints:
    """(steps,) the states that maximise each piece's product, by Viterbi's recursion in logarithms."""
    chains = unpack_chains(program)
    n = chains.n_states
    path = np.empty(len(chains.moves), np.int16)
    came_from = np.empty((chains.longest, n), np.int16)
    best = np.empty(n)
    before = np.empty(n)
    for piece in range(len(chains.starts) - 1):
        patterns, moves = steps_of(chains, piece)
        for t in range(len(patterns)):
            best, before = before, best
            for j in range(n):
                top = 0.0 if t == 0 else -math.inf
                origin = 0
                for i in range(n if t > 0 else 0):
                    value = before[i] + log_move(log_theta, chains, moves[t], i, j)
                    if value > top:
                        top = value
                        origin = i
                best[j] = top + log_emitted(log_theta, chains, patterns[t], j)
                came_from[t, j] = origin
        state = 0
        own = path[chains.starts[piece] :]
        for j in range(n):
            state = j if best[j] > best[state] else state
        for t in range(len(patterns) - 1, -1, -1):
            own[t], state = state, came_from[t, state]
    return path
