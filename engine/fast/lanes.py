"""Drawing the gaps at four values of θ at once, as the lanes of one vector. Gibbs runs a chain in each.

The way forward is that of `sweep`, but leaves running totals in each setting's cells. The way back follows
only the setting that each case has drawn. Nothing here is done in logarithms: where a piece's value is too
small to trust, the caller is told to use `sweep`.
"""

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.engine.fast.schedule import FIRST_VISIT, LANES, PLACE, TO_VISIT, Schedule, mixed
from dirinet.engine.fast.vectors import gather, in_every_lane, load, store, uniforms_from, whole_part
from dirinet.engine.plan import BLOCK, FIRST_INPUT, MAP, SETTINGS, STATES, Program
from dirinet.engine.sweep import TINY

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
"""`mixed` multiples of it are the generator SplitMix64, whose streams can start anywhere at no cost."""


class Workspace:
    """Room to run any of some schedules, on one thread."""

    def __init__(self, schedules: list[Schedule], n_cells: int) -> None:
        cells, visits = np.max([schedule.steps[-1, [BLOCK, FIRST_VISIT]] for schedule in schedules], axis=0)
        self._work = np.empty((cells, LANES))
        self._chosen = np.empty((visits, LANES))
        self._n_cells = n_cells

    def add_drawn_counts(self, counts: Ints, schedule: Schedule, theta: Floats, seed: np.uint64) -> bool:
        """Both arrays are (cells, LANES). Returns False, and adds nothing, if a piece needs logarithms."""
        self._work[: self._n_cells] = theta
        program = schedule.steps, schedule.inputs, schedule.maps
        if not _forward(*program, schedule.values, self._work):
            return False
        _backward(*program, self._work, self._chosen, counts.reshape(-1), seed)
        return True


@kernel()
def _forward(steps: Program, inputs: Program, maps: Program, values: Program, work: Floats) -> bool:
    for step in range(len(steps) - 1):
        settings = np.int64(steps[step, SETTINGS])
        states = np.int64(steps[step, STATES])
        first = np.int64(steps[step, FIRST_INPUT])
        end = np.int64(steps[step + 1, FIRST_INPUT])
        block = np.int64(steps[step, BLOCK])
        size = settings * states
        odd = (end - first) & 1
        a = inputs[first, PLACE]
        walk_a = inputs[first, MAP]
        for cell in range(size):
            store(work, block + cell, load(work, a + maps[np.uint64(walk_a + cell)]))
        if not odd:
            a = inputs[first + 1, PLACE]
            walk_a = inputs[first + 1, MAP]
            for cell in range(size):
                store(
                    work,
                    block + cell,
                    load(work, block + cell) * load(work, a + maps[np.uint64(walk_a + cell)]),
                )
        for operand in range(first + 2 - odd, end, 2):  # two at a time, which halves the stores
            a = inputs[operand, PLACE]
            walk_a = inputs[operand, MAP]
            b = inputs[operand + 1, PLACE]
            walk_b = inputs[operand + 1, MAP]
            for cell in range(size):
                both = load(work, a + maps[np.uint64(walk_a + cell)]) * load(
                    work, b + maps[np.uint64(walk_b + cell)]
                )
                store(work, block + cell, load(work, block + cell) * both)
        for setting in range(settings):
            start = block + setting * states
            total = load(work, start)
            for cell in range(start + 1, start + states):
                total = total + load(work, cell)
                store(work, cell, total)
            store(work, block + size + setting, total)
    is_sound = True
    for value in values:
        for lane in range(LANES):
            is_sound &= work[value, lane] > TINY
    return is_sound


@kernel()
def _backward(
    steps: Program,
    inputs: Program,
    maps: Program,
    work: Floats,
    chosen: Floats,
    counts: Ints,
    stream: np.uint64,
) -> None:
    """`chosen` holds the setting of each visit, which the step that reads its message has drawn."""
    n_cells = len(counts) // LANES
    for step in range(len(steps) - 2, -1, -1):
        settings = np.int64(steps[step, SETTINGS])
        states = np.int64(steps[step, STATES])
        block = np.int64(steps[step, BLOCK])
        first_visit = np.int64(steps[step, FIRST_VISIT])
        for visit in range(np.int64(steps[step + 1, FIRST_VISIT]) - first_visit):
            uniforms = uniforms_from(mixed(stream), mixed(stream + _STRIDE))
            stream += _STRIDE + _STRIDE
            if settings > 1:
                cell = start = load(chosen, first_visit + visit) * in_every_lane(states)
                target = uniforms * gather(work, block + states - 1, start)
                for state in range(states - 1):
                    cell = cell + (gather(work, block + state, start) < target)
            else:
                cell = in_every_lane(0)
                target = uniforms * load(work, block + states)
                for state in range(states - 1):
                    cell = cell + (load(work, block + state) < target)
            cells = whole_part(cell, 0), whole_part(cell, 1), whole_part(cell, 2), whole_part(cell, 3)
            for operand in range(steps[step, FIRST_INPUT], steps[step + 1, FIRST_INPUT]):
                place = inputs[operand, PLACE]
                walk = inputs[operand, MAP]
                if place >= n_cells:
                    paid = np.uint64(inputs[operand, TO_VISIT] + visit)
                    for lane in range(LANES):
                        chosen[paid, lane] = maps[walk + cells[lane]]
                else:
                    for lane in range(LANES):
                        counts[(place + maps[walk + cells[lane]]) * np.uint64(LANES) + np.uint64(lane)] += 1
