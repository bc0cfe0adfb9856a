"""The hidden states of each step at one θ: filtered, smoothed, and along the likeliest path."""

import math

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.sequences.passes import backward, factors_at, forward, share_back
from dirinet.core.sequences.program import Program, unpack


@kernel()
def state_probabilities(log_theta: Floats, program: Program, smooth: bool) -> tuple[Floats, Floats]:
    """(steps, states) P(state | the run so far), or given the whole run; and (steps,) log P(the run so far).

    That is −∞ from the first impossible step on, and the probabilities there mean nothing.
    """
    runs = unpack(program)
    factors, n = factors_at(log_theta, runs), runs.n_states
    probabilities, so_far = np.empty((len(runs.steps), n)), np.empty(len(runs.steps))
    moved, shown, spare = np.zeros((n, n)), np.zeros((len(runs.known), n)), np.empty((2, n))
    for run in range(len(runs.entries)):
        first, end = runs.starts[run], runs.starts[run + 1]
        steps, beliefs, scales = runs.steps[first:end], probabilities[first:end], so_far[first:end]
        value, in_logs = forward(factors, np.int64(runs.entries[run]), steps, beliefs, scales)
        if not smooth or value == -math.inf:
            for t in range(len(steps) if in_logs else 0):
                for state in range(n):
                    beliefs[t, state] = math.exp(beliefs[t, state])
        elif in_logs:
            share_back(factors, steps, beliefs, 1.0, in_logs, not smooth, moved, shown, spare)
        else:
            backward(factors, steps, beliefs, scales, 1.0, moved, shown, spare)
        total = 0.0
        for t in range(len(steps)):
            total += (scales[t] if in_logs else math.log(scales[t])) + factors.log_largest[steps[t]]
            scales[t] = total
    return probabilities, so_far


@kernel()
def likeliest_path(log_theta: Floats, program: Program) -> Ints:
    """(steps,) the states that maximise P(states, run) in each run, by Viterbi's recursion in logarithms."""
    runs = unpack(program)
    log_emitted, n = factors_at(log_theta, runs).log_emitted, runs.n_states
    path, came_from = np.empty(len(runs.steps), np.int16), np.empty((runs.longest, n), np.int16)
    best, before = np.empty(n), np.empty(n)
    for run in range(len(runs.entries)):
        first, length = np.int64(runs.starts[run]), np.int64(runs.starts[run + 1]) - runs.starts[run]
        for t in range(length):
            best, before = before, best
            for j in range(n):
                top, origin = log_theta[runs.entries[run] + j] if t == 0 else -math.inf, 0
                for i in range(n if t > 0 else 0):
                    value = before[i] + log_theta[n + i * n + j]
                    if value > top:
                        top, origin = value, i
                best[j], came_from[t, j] = top + log_emitted[runs.steps[first + t], j], origin
        state = 0
        for j in range(n):
            state = j if best[j] > best[state] else state
        for t in range(length - 1, -1, -1):
            path[first + t], state = state, came_from[t, state]
    return path
