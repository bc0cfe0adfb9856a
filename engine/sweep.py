"""Running a plan at one θ: forward for the likelihood, backward for expected or sampled counts.

The way forward gives P(piece), as `plan` describes. The way back starts with the piece's weight on the last
message, and shares each setting's weight among its block's cells in proportion to their values, or at random
by those proportions. What reaches a cell of θ is its expected or sampled count.

Two arrays hold everything. `work` is θ, then the blocks and messages of the current piece. `mass` has the
same layout: the counts, then the weight of cases on each cell of those blocks and messages.

Every factor and message is at most 1, so a piece whose value is above `TINY` lost nothing that matters to
underflow. Any other piece is done again in logarithms. Unsigned indices are not tested for their sign.
"""

import math

import numpy as np
from numpy import uint64

from dirinet.core.arrays import Floats
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.engine.multinomial import draw_multinomial, seed_kernels
from dirinet.engine.plan import (
    BLOCK,
    FIRST_INPUT,
    IS_MESSAGE,
    MAP,
    SETTINGS,
    SOURCE,
    STATES,
    Plan,
    Program,
    unpack,
)

TINY = 1e-200
EXPECTED = -1
"""The seed that asks for expected counts in place of sampled ones."""


@kernel()
def sweep(log_theta: Floats, program: Program, weights: Floats, seed: int) -> tuple[float, Floats]:
    """Σ weight · log P(piece), and the counts of the pieces with their gaps filled in.

    The expected counts are also the gradient of that sum in log θ. With a `seed` of 0 or more, the gaps
    are drawn instead, which needs whole weights. An impossible piece gives −∞ and adds no counts.
    """
    plan = unpack(program)
    work, logs, mass = _room(log_theta, plan.scratch, seed)
    return _all_pieces(plan, len(log_theta), work, logs, mass, weights, seed >= 0), mass[: len(log_theta)]


@kernel()
def _room(log_theta: Floats, scratch: int, seed: int) -> tuple[Floats, Floats, Floats]:
    """`work`, its logarithms and `mass`."""
    size = len(log_theta) + scratch
    work = np.empty(size)
    logs = np.empty(size)
    for cell in range(len(log_theta)):
        work[cell] = math.exp(log_theta[cell])
        logs[cell] = log_theta[cell]
    if seed >= 0:
        seed_kernels(seed)
    return work, logs, np.zeros(size)


@inner_kernel()
def _all_pieces(
    plan: Plan, n_cells: int, work: Floats, logs: Floats, mass: Floats, weights: Floats, sample: bool
) -> float:
    total = 0.0
    for piece in range(len(weights)):
        log_value = _forward(plan, piece, n_cells, logs, work)
        total += weights[piece] * log_value
        if log_value > -math.inf:
            _backward(plan, piece, n_cells, work, mass, weights[piece], sample)
    return total


@kernel(inline="always")
def place_of(plan: Plan, piece: int, operand: int, n_cells: int) -> int:
    """Where an input of a step starts in `work`."""
    source = np.int64(plan.inputs[operand, SOURCE])
    if plan.inputs[operand, IS_MESSAGE]:
        return int(n_cells + source)
    return np.int64(plan.bases[plan.piece_starts[piece] + source])  # type: ignore[return-value]


@kernel(inline="always")
def step_of(plan: Plan, step: int, n_cells: int) -> tuple[int, int, int, int]:
    """A step's settings and states, and where its block and its message start in `work`."""
    settings = np.int64(plan.steps[step, SETTINGS])
    states = np.int64(plan.steps[step, STATES])
    block = n_cells + np.int64(plan.steps[step, BLOCK])
    return settings, states, block, block + settings * states  # type: ignore[return-value]


@inner_kernel(forceinline=True)
def _forward(plan: Plan, piece: int, n_cells: int, logs: Floats, work: Floats) -> float:
    """The log of the piece's value."""
    value = _forward_by(False, plan, piece, n_cells, work, work)
    return math.log(value) if value > TINY else _forward_by(True, plan, piece, n_cells, logs, work)


@inner_kernel(forceinline=True)
def _forward_by(in_logs: bool, plan: Plan, piece: int, n_cells: int, values: Floats, work: Floats) -> float:
    """In logarithms, it leaves in `work` each setting's cells relative to their largest, and their sum."""
    shape = np.int64(plan.shape_of_piece[piece])
    total = 1.0 - in_logs
    for step in range(plan.shape_starts[shape], plan.shape_starts[shape + 1]):
        settings, states, block, message = step_of(plan, step, n_cells)
        for cell in range(block, message):
            values[uint64(cell)] = 1.0 - in_logs
        for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
            place = place_of(plan, piece, operand, n_cells)
            walk = np.int64(plan.inputs[operand, MAP])
            for cell in range(settings * states):
                at = uint64(block + cell)
                factor = values[uint64(place + plan.maps[uint64(walk + cell)])]
                values[at] = values[at] + factor if in_logs else values[at] * factor
        for setting in range(settings):
            start = block + setting * states
            top = -math.inf
            total = 0.0
            for cell in range(start, start + states * in_logs):
                top = max(top, values[cell])
            for cell in range(start, start + states):
                if in_logs:
                    work[cell] = math.exp(values[cell] - top) if top > -math.inf else 0.0
                total += work[uint64(cell)]
            work[message + setting] = total
            if in_logs:
                total = values[message + setting] = top + math.log(total) if total > 0 else -math.inf
    return total


@inner_kernel(error_model="numpy", forceinline=True)
def _backward(
    plan: Plan, piece: int, n_cells: int, work: Floats, mass: Floats, weight: float, sample: bool
) -> None:
    """Pass the piece's weight back through its steps, sharing it among the states of each variable.

    A block's cells over their sum are P(variable | setting, everything observed).
    """
    shape = np.int64(plan.shape_of_piece[piece])
    first = np.int64(plan.shape_starts[shape])
    last = np.int64(plan.shape_starts[shape + 1]) - 1
    end = step_of(plan, last, n_cells)[3]
    for cell in range(n_cells, end):
        mass[uint64(cell)] = 0.0
    mass[end] = weight
    for step in range(last, first - 1, -1):
        settings, states, block, message = step_of(plan, step, n_cells)
        low, high = settings * states, 0  # the part of the block that has any mass
        for setting in range(settings):
            arrived = mass[message + setting]
            start = block + setting * states
            if arrived > 0:
                low = min(low, start - block)
                high = start - block + states
                if sample:
                    draw_multinomial(arrived, work, mass, start, start + states)
                else:
                    for cell in range(start, start + states):
                        mass[uint64(cell)] = arrived * (work[uint64(cell)] / work[message + setting])
        for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
            place = place_of(plan, piece, operand, n_cells)
            walk = np.int64(plan.inputs[operand, MAP])
            for cell in range(low, high):
                mass[uint64(place + plan.maps[uint64(walk + cell)])] += mass[uint64(block + cell)]


@kernel()
def step_marginals(log_theta: Floats, program: Program, size: int, seed: int) -> Floats:
    """For each piece and each of its steps in turn, the distribution of the variable summed out there.

    `size` is the number of those states in all. With a `seed` of 0 or more, the variables of each piece
    are drawn jointly, and the result marks the drawn states with 1.
    """
    plan = unpack(program)
    n_cells = len(log_theta)
    work, logs, mass = _room(log_theta, plan.scratch, seed)
    marginals = np.zeros(size)
    at = 0
    for piece in range(len(plan.shape_of_piece)):
        possible = _forward(plan, piece, n_cells, logs, work) > -math.inf
        shape = np.int64(plan.shape_of_piece[piece])
        _backward(plan, piece, n_cells, work, mass, 1.0 if possible else 0.0, seed >= 0)
        for step in range(plan.shape_starts[shape], plan.shape_starts[shape + 1]):
            settings, states, block, _ = step_of(plan, step, n_cells)
            for setting in range(settings):
                for state in range(states):
                    marginals[at + state] += mass[block + setting * states + state]
            at += states
    return marginals
