"""Running a plan at many θ at once. The draws lie innermost, where the loops are vectorised.

The rows of `work` are the cells of θ, then any constants, which are the same in every draw, then the blocks
and messages of the current piece. Its columns, the *lanes*, are some of the draws.
"""

import math
from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.kernels import kernel
from dirinet.engine.plan import FIRST_INPUT, MAP, Plan, Program, unpack
from dirinet.engine.sweep import TINY, place_of, step_of

type LogTheta = Callable[[], Floats]
"""Gives log θ. It is called only if some piece comes near underflow."""

_LANES = 128
_WORK_CELLS = 1 << 22
_NONE = np.zeros(0)
# How a plan's sums and products are read: as they stand, in logarithms, or in logarithms with max for sum.
_SUM, _LOG_SUM, _LOG_MAX = range(3)


def log_values(
    program: Program, n_pieces: int, theta: Floats, log_theta: LogTheta, constants: Floats = _NONE
) -> Floats:
    """(pieces, draws) the log of each piece's value, for `theta` of shape (cells, draws)."""
    values = _run(_rows(theta), constants, program, np.arange(n_pieces), _SUM, None)[0]
    tiny = np.flatnonzero((values <= TINY).any(axis=1))
    values = log(values)
    if len(tiny):
        values[tiny] = _run(_rows(log_theta()), log(constants), program, tiny, _LOG_SUM, None)[0]
    return values


def shares(
    program: Program, n_pieces: int, theta: Floats, log_theta: LogTheta, constants: Floats
) -> tuple[Floats, Floats]:
    """`log_values`, and (constants, draws) the share of its piece's value that passes through each constant.

    The shares of a factor of ones are the distribution of its variables. They are 0 in an impossible piece.
    No two pieces may have a constant in common.
    """
    passed = np.empty((len(constants), theta.shape[1]))
    values = _run(_rows(theta), constants, program, np.arange(n_pieces), _SUM, passed)[0]
    tiny = np.flatnonzero((values <= TINY).any(axis=0))
    values = log(values)
    if len(tiny):
        values[:, tiny], logs = log_shares(program, n_pieces, log_theta()[:, tiny], constants)
        passed[:, tiny] = np.exp(logs)
    return values, passed


def log_shares(
    program: Program, n_pieces: int, log_theta: Floats, constants: Floats
) -> tuple[Floats, Floats]:
    """`shares`, worked in logarithms throughout, and giving theirs."""
    passed = np.empty((len(constants), log_theta.shape[1]))
    return _run(_rows(log_theta), log(constants), program, np.arange(n_pieces), _LOG_SUM, passed)[0], passed


def log_maxima(program: Program, log_theta: Floats) -> Floats:
    """(draws,) the log of the largest term of a plan's one piece: max-product."""
    return _run(_rows(log_theta), _NONE, program, np.arange(1), _LOG_MAX, None)[0][0]


def max_product_work(program: Program, log_theta: Floats) -> Floats:
    """At one θ: log θ, then the blocks and messages that `log_maxima` makes."""
    return _run(_rows(log_theta[:, None]), _NONE, program, np.arange(1), _LOG_MAX, None)[1][:, 0]


def _rows(values: Floats) -> Floats:
    return np.require(values, float, ["C", "W"])


def _work_of_run(theta: Floats, constants: Floats, program: Program, pieces: Ints, *_: object) -> float:
    plan = unpack.py_func(program)
    a_piece = plan.scratch * (2 + len(plan.inputs) / len(plan.steps))
    return (theta.shape[1] + 10) * (len(theta) + len(constants) + len(pieces) * a_piece)


@kernel(_work_of_run)
def _run(
    theta: Floats, constants: Floats, program: Program, pieces: Ints, mode: int, passed: Floats | None
) -> tuple[Floats, Floats]:
    """The pieces' values, and `work` as the last piece left it. Any `passed` gets the constants' shares."""
    plan = unpack(program)
    n_cells, n_draws = theta.shape
    n_inputs = n_cells + len(constants)
    width = max(1, min(_LANES, n_draws, _WORK_CELLS // (n_inputs + plan.scratch + 1)))
    work = np.empty((n_inputs + plan.scratch + 1, width))
    values = np.empty((len(pieces), n_draws))
    for first in range(0, n_draws, width):
        lanes = min(width, n_draws - first)
        for cell in range(n_cells):
            source = theta[cell, first:]
            target = work[cell]
            for lane in range(lanes):
                target[lane] = source[lane]
        for i in range(len(constants)):
            for lane in range(lanes):
                work[n_cells + i, lane] = constants[i]
        for i in range(len(pieces)):
            last = _forward(plan, pieces[i], n_inputs, work, lanes, mode)
            for lane in range(lanes):
                values[i, first + lane] = work[last, lane]
            if passed is not None:
                _fill(work, last, last + 1, 1.0 if mode == _SUM else 0.0, lanes)
                _backward(plan, pieces[i], n_cells, n_inputs, work, lanes, mode)
        if passed is not None:
            for i in range(len(constants)):
                for lane in range(lanes):
                    passed[i, first + lane] = work[n_cells + i, lane]
    return values, work


@kernel()
def _forward(plan: Plan, piece: int, n_inputs: int, work: Floats, lanes: int, mode: int) -> int:
    """Gives the row of the piece's value."""
    shape = np.int64(plan.shape_of_piece[piece])
    message = 0
    for step in range(plan.shape_starts[shape], plan.shape_starts[shape + 1]):
        settings, states, block, message = step_of(plan, step, n_inputs)
        _fill(work, block, message, 1.0 if mode == _SUM else 0.0, lanes)
        for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
            place = place_of(plan, piece, operand, n_inputs)
            walk = plan.inputs[operand, MAP]
            for cell in range(settings * states):
                _multiply(work, block + cell, place + plan.maps[walk + cell], lanes, mode)
        _fill(work, message, message + settings, 0.0 if mode == _SUM else -math.inf, lanes)
        for setting in range(settings):
            for state in range(states):
                _add(work, message + setting, block + setting * states + state, lanes, mode)
    return message


@kernel()
def _backward(
    plan: Plan, piece: int, n_cells: int, n_inputs: int, work: Floats, lanes: int, mode: int
) -> None:
    """Replace each block, message and constant by its share of the piece's value, from the last step back.

    Only one step reads a message or a constant, so once that step is done its place is free for its share.
    """
    shape = np.int64(plan.shape_of_piece[piece])
    total = len(work) - 1
    zero = 0.0 if mode == _SUM else -math.inf
    for step in range(np.int64(plan.shape_starts[shape + 1]) - 1, np.int64(plan.shape_starts[shape]) - 1, -1):
        settings, states, block, message = step_of(plan, step, n_inputs)
        for setting in range(settings):
            start = block + setting * states
            _fill(work, total, total + 1, zero, lanes)
            for cell in range(start, start + states):
                _add(work, total, cell, lanes, mode)
            _divide(work, message + setting, total, lanes, mode)
            for cell in range(start, start + states):
                _multiply(work, cell, message + setting, lanes, mode)
        for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
            place = place_of(plan, piece, operand, n_inputs)
            walk = plan.inputs[operand, MAP]
            if place >= n_cells:
                _fill(work, place, place + plan.maps[walk + settings * states - 1] + 1, zero, lanes)
                for cell in range(settings * states):
                    _add(work, place + plan.maps[walk + cell], block + cell, lanes, mode)


# Arithmetic on rows of `work`. Their numbers are made unsigned, which spares a test for negative ones.


@kernel(forceinline=True)
def _fill(work: Floats, start: int, stop: int, value: float, lanes: int) -> None:
    for row in range(start, stop):
        for lane in range(lanes):
            work[np.uint64(row), lane] = value


@kernel(forceinline=True)
def _multiply(work: Floats, row: int, other: int, lanes: int, mode: int) -> None:
    a = np.uint64(row)
    b = np.uint64(other)
    for lane in range(lanes):
        if mode == _SUM:
            work[a, lane] *= work[b, lane]
        else:
            work[a, lane] += work[b, lane]


@kernel(forceinline=True, error_model="numpy")
def _divide(work: Floats, row: int, other: int, lanes: int, mode: int) -> None:
    """Where the divisor is 0, the row stays as it is."""
    a = np.uint64(row)
    b = np.uint64(other)
    for lane in range(lanes):
        if mode == _SUM:
            work[a, lane] /= work[b, lane] if work[b, lane] > 0 else 1.0
        else:
            work[a, lane] -= work[b, lane] if work[b, lane] > -math.inf else 0.0


@kernel(forceinline=True)
def _add(work: Floats, row: int, other: int, lanes: int, mode: int) -> None:
    a = np.uint64(row)
    b = np.uint64(other)
    if mode == _SUM:
        for lane in range(lanes):
            work[a, lane] += work[b, lane]
    elif mode == _LOG_SUM:
        for lane in range(lanes):
            work[a, lane] = np.logaddexp(work[a, lane], work[b, lane])
    else:
        for lane in range(lanes):
            work[a, lane] = max(work[a, lane], work[b, lane])
