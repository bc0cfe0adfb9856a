"""Running a plan forward at many θ at once. The draws lie innermost, where the loops are vectorised."""

import math
from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.engine.plan import FIRST_INPUT, MAP, Program, unpack
from dirinet.core.engine.sweep import TINY, place_of, step_of
from dirinet.core.kernels import kernel

_LANES = 128
_WORK_CELLS = 1 << 22


def log_values(program: Program, n_pieces: int, theta: Floats, log_theta: Callable[[], Floats]) -> Floats:
    """(pieces, draws) the log of each piece's value, for `theta` of shape (cells, draws).

    `log_theta` is called only if some piece comes near underflow.
    """
    values = _run(np.require(theta, float, ["C", "W"]), program, np.arange(n_pieces), False)
    tiny = np.flatnonzero((values <= TINY).any(axis=1))
    values = log(values)
    if len(tiny):
        values[tiny] = _run(np.require(log_theta(), float, ["C", "W"]), program, tiny, True)
    return values


@kernel()
def _run(theta: Floats, program: Program, pieces: Ints, in_logs: bool) -> Floats:
    plan = unpack(program)
    n_cells, n_draws = theta.shape
    width = max(1, min(_LANES, n_draws, _WORK_CELLS // (n_cells + plan.scratch + 1)))
    work, values = np.empty((n_cells + plan.scratch, width)), np.empty((len(pieces), n_draws))
    for first in range(0, n_draws, width):
        lanes = min(width, n_draws - first)
        for cell in range(n_cells):
            source, target = theta[cell, first:], work[cell]
            for lane in range(lanes):
                target[lane] = source[lane]
        for i in range(len(pieces)):
            shape, message = np.int64(plan.shape_of_piece[pieces[i]]), 0
            for step in range(plan.shape_starts[shape], plan.shape_starts[shape + 1]):
                settings, states, block, message = step_of(plan, step, n_cells)
                for cell in range(block, message):
                    target = work[cell]
                    for lane in range(lanes):
                        target[lane] = 0.0 if in_logs else 1.0
                for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
                    place, walk = place_of(plan, pieces[i], operand, n_cells), plan.inputs[operand, MAP]
                    for cell in range(settings * states):
                        source, target = work[place + plan.maps[walk + cell]], work[block + cell]
                        if in_logs:
                            for lane in range(lanes):
                                target[lane] += source[lane]
                        else:
                            for lane in range(lanes):
                                target[lane] *= source[lane]
                for setting in range(settings):
                    target = work[message + setting]
                    for lane in range(lanes):
                        target[lane] = -math.inf if in_logs else 0.0
                    for state in range(states):
                        source = work[block + setting * states + state]
                        if in_logs:
                            for lane in range(lanes):
                                target[lane] = np.logaddexp(target[lane], source[lane])
                        else:
                            for lane in range(lanes):
                                target[lane] += source[lane]
            for lane in range(lanes):
                values[i, first + lane] = work[message, lane]
    return values
