"""The factors of a plan of chains at one θ, and the room in which the passes work.

Every line of states is padded with zeros to a *width* that is a multiple of `LANES`.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.engine.fast.chain_plan import Chains, unpack_chains
from dirinet.engine.fast.schedule import LANES
from dirinet.engine.fast.vectors import if_positive, in_every_lane, load, power_of_two, store
from dirinet.engine.plan import Program

TINY = 1e-100
_LOG_TINY = math.log(TINY)
_AT_ONCE = 256
_ROUNDER = 1.5 * 2.0**52
"""Adding it rounds a number to a whole one."""
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
_LOG_OF_NOTHING = -1023 * math.log(2)
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13))


class Factors(NamedTuple):
    log_theta: Floats
    moves: Floats
    """(moves, from, to)"""
    arrivals: Floats
    """(moves, to, from)"""
    emitted: Floats
    """(patterns, width) the product of a pattern's factors, over its largest value."""
    log_largest: Floats
    """(patterns,)"""
    unsafe_zeros: Floats
    """(width,) 1 for each state if a 0 may be underflow, since some other factor is below `TINY`."""


class Room(NamedTuple):
    beliefs: Floats
    """(steps of the longest piece, width)"""
    rescalings: Floats
    """By step."""
    moved: Floats
    """(moves, from, to) counts."""
    paired: Floats
    """Further counts of the moves, which are still to be multiplied by their factors."""
    shown: Floats
    """(patterns, width) counts."""
    spare: Floats
    """(3, width)"""


@inner_kernel()
def _sizes(chains: Chains) -> tuple[int, int, int]:
    return -(-chains.n_states // LANES) * LANES, len(chains.move_cells), len(chains.read_starts) - 1


@kernel()
def memory_needed(program: Program) -> int:
    """How many floats `laid_out` takes."""
    chains = unpack_chains(program)
    width, n_moves, n_patterns = _sizes(chains)
    return 4 * n_moves * width**2 + (2 * width + 1) * n_patterns + (width + 1) * (chains.longest + 5)


@kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def laid_out(log_theta: Floats, chains: Chains, memory: Floats) -> tuple[Factors, Room]:
    """The factors, and room with no counts yet. Lines start where the processor loads them fastest."""
    (width, n_moves, n_patterns) = _sizes(chains)
    longest = chains.longest
    at = np.int64(-np.int64(memory.ctypes.data) // 8 % LANES)
    end = at + 4 * n_moves * width**2
    squares = memory[at:end].reshape(4, n_moves, width, width)
    at = end
    end = end + (2 * n_patterns + longest + 4) * width
    lines = memory[at:end].reshape(-1, width)
    rest = memory[end:]
    emitted = lines[:n_patterns]
    shown = lines[n_patterns : 2 * n_patterns]
    others = lines[2 * n_patterns :]
    factors = Factors(log_theta, squares[0], squares[1], emitted, rest[:n_patterns], others[0])
    room = Room(others[4:], rest[n_patterns:], squares[2], squares[3], shown, others[1:4])
    _clear(squares[2:].reshape(-1))
    _clear(shown.reshape(-1))
    is_safe = _fill_moves(factors, chains) & _fill_emitted(factors, chains)
    for state in range(width):
        factors.unsafe_zeros[state] = state < chains.n_states and not is_safe
    return factors, room


@inner_kernel()
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0.0


@kernel()
def exponentiate(values: Floats) -> None:
    """exp in place, to the last two bits, for a multiple of `LANES` values below 709. Below −709 it is 0.

    With x = k log 2 + r, exp x = 2^k exp r, and |r| < 0.35 needs 13 terms of Taylor's series. Its even and
    odd terms are summed side by side.
    """
    least = in_every_lane(_LOG_OF_NOTHING)
    rounder = in_every_lane(_ROUNDER)
    for row in range(values.size // LANES):
        x = load(values, row)
        x = if_positive(least - x, least, x)
        rounded = x * in_every_lane(1 / math.log(2)) + rounder
        k = rounded - rounder
        r = x - k * in_every_lane(_LOG_2_HIGH) - k * in_every_lane(_LOG_2_LOW)
        even = in_every_lane(_TAYLOR[12])
        odd = in_every_lane(_TAYLOR[11])
        for term in range(10, 0, -2):
            even = even * (r * r) + in_every_lane(_TAYLOR[term])
            odd = odd * (r * r) + in_every_lane(_TAYLOR[term - 1])
        store(values, row, (in_every_lane(1.0) + r * (odd + r * even)) * power_of_two(rounded))


@kernel(inline="always")
def log_move(log_theta: Floats, chains: Chains, move: int, before: int, after: int) -> float:
    cells = chains.move_cells
    return log_theta[np.uint64(cells[move, 0] + before * cells[move, 1] + after * cells[move, 2])]


@kernel(inline="always")
def log_emitted(log_theta: Floats, chains: Chains, pattern: int, state: int) -> float:
    reads = chains.reads
    first = np.int64(chains.read_starts[pattern])
    value = 0.0 if state < reads[first] else -math.inf
    for at in range(first + 1, np.int64(chains.read_starts[pattern + 1]), 2):
        value += log_theta[np.uint64(reads[at] + state * reads[at + 1])]
    return value


@inner_kernel()
def _fill_moves(factors: Factors, chains: Chains) -> bool:
    """Returns whether no value is below `TINY` without being 0."""
    moves = factors.moves
    n = chains.n_states
    is_safe = True
    for move in range(len(moves)):
        for i in range(moves.shape[1]):
            for j in range(moves.shape[1]):
                value = log_move(factors.log_theta, chains, move, i, j) if max(i, j) < n else -math.inf
                moves[move, i, j] = value
                is_safe &= value > _LOG_TINY or value == -math.inf
    exponentiate(moves)
    for move in range(len(moves)):
        for i in range(moves.shape[1]):
            for j in range(moves.shape[1]):
                factors.arrivals[move, j, i] = moves[move, i, j]
    return is_safe


@inner_kernel()
def _fill_emitted(factors: Factors, chains: Chains) -> bool:
    """As `_fill_moves`. It goes by stretches that stay in the cache."""
    log_theta = factors.log_theta
    reads = chains.reads
    emitted = factors.emitted
    n = chains.n_states
    is_safe = True
    for start in range(0, len(emitted), _AT_ONCE):
        logs = emitted[start : start + _AT_ONCE]
        read_starts = chains.read_starts[start:]
        for i in range(len(logs)):
            first = np.int64(read_starts[i])
            top = -math.inf
            for state in range(logs.shape[1]):
                logs[i, state] = 0.0 if state < reads[first] else -math.inf
            for at in range(first + 1, np.int64(read_starts[i + 1]), 2):
                for state in range(n):
                    logs[i, state] += log_theta[np.uint64(reads[at] + state * reads[at + 1])]
            for state in range(n):
                top = max(top, logs[i, state])
            top = factors.log_largest[start + i] = top if top > -math.inf else 0.0
            for state in range(n):
                logs[i, state] -= top
                is_safe &= (logs[i, state] > _LOG_TINY) | (logs[i, state] == -math.inf)
        exponentiate(logs)
    return is_safe


@inner_kernel()
def add_counts(counts: Floats, factors: Factors, chains: Chains, room: Room) -> None:
    """From the moves and the patterns to the cells that they read."""
    n = chains.n_states
    reads = chains.reads
    cells = chains.move_cells
    for move in range(len(cells)):
        for i in range(n):
            for j in range(n):
                count = room.moved[move, i, j] + room.paired[move, i, j] * factors.moves[move, i, j]
                counts[np.uint64(cells[move, 0] + i * cells[move, 1] + j * cells[move, 2])] += count
    for pattern in range(len(room.shown)):
        first = np.int64(chains.read_starts[pattern])
        end = np.int64(chains.read_starts[pattern + 1])
        for at in range(first + 1, end, 2):
            for state in range(n):
                counts[np.uint64(reads[at] + state * reads[at + 1])] += room.shown[pattern, state]
