"""Elimination plans: how to sum a product of factors over its variables, written down as integers.

A *factor* reads θ[base + Σ stride · state] over its variables. A *shape* is a list of factors without
their bases, and a *piece* is a shape with bases. Each shape is planned once, by bucket elimination. A step
multiplies its inputs (factors, and messages from earlier steps) into a block of (settings, states) cells,
and sums over the states to make its own message. The last message of a shape is the value of the piece.

For A → B → C and a case that shows only C = c, the piece is Σ_b Σ_a θ(a) θ(b | a) θ(c | b). The first step
multiplies θ(a) θ(b | a) into a block (b, a), and sums it to a message m(b). The second multiplies m(b) by
θ(c | b), and sums that to P(c). A case with another c has the same shape, and only another base for θ(c | b).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.distinct import distinct_runs
from dirinet.core.kernels import kernel
from dirinet.core.limits import current_limits, enforce
from dirinet.engine.ordering import weighted_min_fill

type Program = NDArray[np.uint32]

_SHORT = 60

# A step's columns. Its message lies right after its block, and its inputs end at the next step's first.
FIRST_INPUT, SETTINGS, STATES, BLOCK, VARIABLE = range(5)
# An input's columns. SOURCE is a message's place in the scratch space, or a factor's place in its shape.
IS_MESSAGE, SOURCE, MAP = range(3)


class Shapes(NamedTuple):
    starts: Ints
    """The first factor of each shape, then the number of factors."""
    factor_starts: Ints
    """Where each factor's entries in `variables` and `strides` start, then where the last one's end."""
    variables: Ints
    strides: Ints
    n_states: Ints
    """By variable."""
    in_sequence: bool = False
    """Whether the factors are in order of time, so that a long shape can be planned in linear time."""


class Plan(NamedTuple):
    shape_starts: Program
    """The first step of each shape, then the number of steps."""
    steps: Program
    inputs: Program
    maps: Program
    """For each cell of a block, the offset of the input's cell that belongs to it. Equal maps are shared."""
    shape_of_piece: Program
    piece_starts: Program
    bases: Program
    scratch: int
    """The cells that the blocks and messages of the largest shape need."""


def compile_plan(shapes: Shapes, shape_of_piece: Ints, bases: Ints, what: str) -> Program:
    """Plan every shape, and pack the result into one array, which `unpack` reads.

    `bases` holds the bases of each piece's factors, end to end. `what` names the work in a refusal.
    """
    arrays = [np.ascontiguousarray(array, dtype=np.int64) for array in shapes[:-1]]
    shape_starts, steps, inputs, walk_starts, walks, largest, scratch = _plan_shapes(
        *arrays, shapes.in_sequence, float(current_limits().step_cells)
    )
    remedy = "Too many unobserved variables depend on one another: observe more of them, or use fewer arcs."
    enforce("step_cells", min(largest, 1e300), f"One elimination step for {what}", remedy)
    steps = steps.reshape(-1, 5)
    inputs = inputs.reshape(-1, 3)
    walk_of_input, firsts = distinct_runs(walk_starts, walks)
    step_of_input = np.repeat(np.arange(len(steps) - 1), np.diff(steps[:, FIRST_INPUT]))
    map_starts = starts_of((steps[:, SETTINGS] * steps[:, STATES])[step_of_input[firsts]])
    size = int(map_starts[-1]) + steps.size + inputs.size + len(bases)
    enforce("memory_bytes", 8 * size + 24 * scratch, f"The elimination plan for {what}", remedy)
    inputs[:, MAP] = map_starts[walk_of_input]
    maps = _index_maps(walk_starts, walks, firsts, map_starts)
    piece_starts = starts_of(np.diff(shapes.starts)[shape_of_piece])
    return packed([shape_starts, steps, inputs, maps, shape_of_piece, piece_starts, bases], scratch)


def packed(parts: list[Ints], *numbers: int) -> Program:
    """Where each part starts and the last ends, then the numbers, and then the parts."""
    starts = starts_of([part.size for part in parts]) + len(parts) + 1 + len(numbers)
    return np.concatenate([starts, numbers, *parts], axis=None, dtype=np.uint32, casting="unsafe")


def by_piece(program: Program, cost: Callable[[Ints, Ints], Ints]) -> Ints:
    """The sum over its steps of a `cost`, given their cells and their inputs."""
    plan = unpack(program)
    steps = plan.steps.astype(np.int64)
    costs = cost((steps[:, SETTINGS] * steps[:, STATES])[:-1], np.diff(steps[:, FIRST_INPUT]))
    return np.diff(starts_of(costs)[plan.shape_starts])[plan.shape_of_piece]


@kernel(lambda program: 20)
def unpack(program: Program) -> Plan:
    at = program
    return Plan(
        program[at[0] : at[1]],
        program[at[1] : at[2]].reshape(-1, 5),
        program[at[2] : at[3]].reshape(-1, 3),
        program[at[3] : at[4]],
        program[at[4] : at[5]],
        program[at[5] : at[6]],
        program[at[6] : at[7]],
        int(at[8]),
    )


@kernel(lambda starts, factor_starts, variables, *_: 5 * (len(variables) + 10) ** 2)
def _plan_shapes(
    starts: Ints,
    factor_starts: Ints,
    variables: Ints,
    strides: Ints,
    n_states: Ints,
    in_sequence: bool,
    most_cells: float,
) -> tuple[Ints, Ints, Ints, Ints, Ints, float, int]:
    """The steps and inputs of every shape. Planning stops at a step with more than `most_cells` cells.

    In place of its map, each input gets a *walk*: (states, stride) for each axis of its step's block.
    """
    shape_starts = [0]
    walk_starts = [0]
    steps = [0][:0]
    inputs = [0][:0]
    walks = [0][:0]
    turn_of = np.full(len(n_states), -1, np.int64)
    stride_of = np.zeros(len(n_states), np.int64)
    largest = 1.0
    scratch = 0
    for shape in range(len(starts) - 1):
        first = starts[shape]
        n_factors = starts[shape + 1] - starts[shape]
        own = factor_starts[first : first + n_factors + 1]
        order = _order_variables(own, variables, n_states, in_sequence, turn_of)
        n = len(order)

        # Operands are the factors, then the messages. Each waits in the bucket of its earliest variable,
        # and constants wait in a last bucket. `axes` holds their (variable, stride) pairs.
        axis_starts = [at - own[0] for at in own]
        axes = [(variables[at], strides[at]) for at in range(own[0], own[-1])]
        places = list(range(n_factors))
        waiting = np.full(n + 1, -1, np.int64)
        behind = np.empty(n_factors + n + 1, np.int64)
        queued = 0
        used = 0
        for turn in range(n + 1):
            for operand in range(queued, len(places)):
                bucket = n
                for at in range(axis_starts[operand], axis_starts[operand + 1]):
                    bucket = min(bucket, turn_of[axes[at][0]])
                behind[operand] = waiting[bucket]
                waiting[bucket] = operand
            queued = len(places)
            operands = [0][:0]
            operand = waiting[turn]
            while operand >= 0:
                operands.append(operand)
                operand = behind[operand]
            if turn == n and n > 0 and len(operands) == 1:
                break  # the last message is already the value

            summed, states = (order[turn], n_states[order[turn]]) if turn < n else (len(n_states), 1)
            scope = [0][:0]
            cells = float(states)
            for operand in operands:
                for at in range(axis_starts[operand], axis_starts[operand + 1]):
                    if axes[at][0] != summed and axes[at][0] not in scope:
                        scope.append(axes[at][0])
                        cells *= n_states[axes[at][0]]
            largest = max(largest, cells)
            if cells > most_cells:
                break
            settings = int(cells) // states
            for value in (len(inputs) // 3, settings, states, used, summed):
                steps.append(value)

            stride = settings
            for v in scope:
                stride //= n_states[v]
                axes.append((v, stride))
            axis_starts.append(len(axes))
            places.append(used + settings * states)
            used += settings * (states + 1)

            if turn < n:
                scope.append(summed)
            for operand in operands:
                for value in (int(operand >= n_factors), places[operand], 0):
                    inputs.append(value)
                for at in range(axis_starts[operand], axis_starts[operand + 1]):
                    stride_of[axes[at][0]] = axes[at][1]
                for v in scope:
                    walks.append(n_states[v])
                    walks.append(stride_of[v])
                    stride_of[v] = 0
                walk_starts.append(len(walks))
        if largest > most_cells:
            break
        for v in order:
            turn_of[v] = -1
        shape_starts.append(len(steps) // 5)
        scratch = max(scratch, used)
    for value in (len(inputs) // 3, 0, 0, 0, 0):
        steps.append(value)
    return (
        np.array(shape_starts),
        np.array(steps),
        np.array(inputs, np.int64),
        np.array(walk_starts),
        np.array(walks, np.int64),
        largest,
        scratch,
    )


@kernel()
def _order_variables(
    factor_starts: Ints, variables: Ints, n_states: Ints, in_sequence: bool, turn_of: Ints
) -> Ints:
    """The variables of one shape in elimination order. Their turns go into `turn_of`, which is −1 before."""
    present = np.empty(factor_starts[-1] - factor_starts[0], np.int64)
    sizes = np.empty(len(present), np.int64)
    n = 0
    for at in range(factor_starts[0], factor_starts[-1]):
        if turn_of[variables[at]] < 0:
            turn_of[variables[at]], present[n], sizes[n] = n, variables[at], n_states[variables[at]]
            n += 1
    if in_sequence and n > _SHORT:  # each variable goes as soon as its last factor has come
        turn = n
        for at in range(factor_starts[-1] - 1, factor_starts[0] - 1, -1):
            if sizes[turn_of[variables[at]]]:
                turn -= 1
                present[turn] = variables[at]
                sizes[turn_of[variables[at]]] = 0
        for turn in range(n):
            turn_of[present[turn]] = turn
        return present[:n]
    linked = np.zeros((n, n), np.bool_)
    for factor in range(len(factor_starts) - 1):
        for a in range(factor_starts[factor], factor_starts[factor + 1]):
            for b in range(factor_starts[factor], factor_starts[factor + 1]):
                linked[turn_of[variables[a]], turn_of[variables[b]]] = True
    order = weighted_min_fill(linked, sizes[:n])
    for turn in range(n):
        order[turn] = present[order[turn]]
        turn_of[order[turn]] = turn
    return order


@kernel(lambda walk_starts, walks, chosen, map_starts: 3 * (len(walks) + map_starts[-1]))
def _index_maps(walk_starts: Ints, walks: Ints, chosen: Ints, map_starts: Ints) -> Program:
    """The offsets that the chosen walks visit, the last axis fastest."""
    maps = np.zeros(map_starts[-1], np.uint32)
    for i in range(len(chosen)):
        start = map_starts[i]
        filled = 1
        for at in range(walk_starts[chosen[i] + 1] - 2, walk_starts[chosen[i]] - 1, -2):
            for state in range(1, walks[at]):
                for cell in range(filled):
                    maps[start + state * filled + cell] = maps[start + cell] + state * walks[at + 1]
            filled *= walks[at]
    return maps
