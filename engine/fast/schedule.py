"""A plan rewritten for `lanes`: each distinct step of all its pieces once, in an order that runs quickly.

Pieces have many steps in common, since a gap often has the same observed neighbours. A step is known by a
64-bit hash of its size, its factors and the steps that send it messages. Steps are sorted by their depth, so
that a message is made before it is read, and then by size, so that the processor can foresee each loop.
"""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, spans, starts_of
from dirinet.core.kernels import kernel
from dirinet.engine.plan import (
    BLOCK,
    FIRST_INPUT,
    IS_MESSAGE,
    MAP,
    SETTINGS,
    SOURCE,
    STATES,
    Program,
    by_piece,
    unpack,
)

LANES = 4

# A step has the columns of a plan's, but for the last. Its *visits*, one for each case that takes it, end at
# the next step's first.
FIRST_VISIT = 4
# An input's columns are PLACE, TO_VISIT and a plan's MAP. A message's TO_VISIT is the first of the visits
# that this step pays to its sender.
PLACE, TO_VISIT = range(2)


class Schedule(NamedTuple):
    """Places count from the first cell of θ, which the blocks and messages follow."""

    steps: Program
    inputs: Program
    maps: Program
    values: Program
    """The places of the pieces' own values."""


def schedule_of(program: Program, pieces: Ints, weights: Floats, n_cells: int) -> Schedule:
    """For these `pieces` of a plan, whose `weights` are whole."""
    plan = unpack(program)
    shape_starts = plan.shape_starts.astype(np.int64)
    input_starts = plan.steps[:, FIRST_INPUT].astype(np.int64)
    shapes = plan.shape_of_piece[pieces]
    planned = spans(shape_starts, shapes)
    lengths = np.diff(shape_starts)[shapes]
    source_starts = starts_of(np.diff(input_starts)[planned])
    sources = np.empty(source_starts[-1], np.int64)
    hashes = np.empty(len(planned), np.uint64)
    depths = np.zeros(len(planned), np.int64)
    _identify(program, pieces, hashes, depths, sources)

    _, firsts, same = np.unique(hashes, return_index=True, return_inverse=True)
    visits = np.bincount(same, np.repeat(weights, lengths)).astype(np.int64)
    settings, states = plan.steps[planned[firsts]][:, [SETTINGS, STATES]].astype(np.int64).T
    n_inputs = np.diff(source_starts)[firsts]
    order = np.lexsort([visits, settings, states, n_inputs, depths[firsts]])
    firsts, visits, settings, states, n_inputs = (
        a[order] for a in (firsts, visits, settings, states, n_inputs)
    )
    step_of = np.argsort(order)[same]
    blocks = n_cells + starts_of(settings * (states + 1))
    first_visits = starts_of(visits)
    messages = blocks[1:] - settings

    inputs = plan.inputs[spans(input_starts, planned[firsts])]
    sources = sources[spans(source_starts, firsts)]
    sent = np.flatnonzero(inputs[:, IS_MESSAGE])
    sent = sent[np.argsort(step_of[sources[sent]], kind="stable")]
    senders = step_of[sources[sent]]
    paid = starts_of(np.repeat(visits, n_inputs)[sent])[:-1]
    inputs[:, PLACE], inputs[sent, PLACE] = sources, messages[senders]
    inputs[sent, TO_VISIT] = first_visits[senders] + paid - paid[np.searchsorted(senders, senders)]
    columns = [starts_of(n_inputs), np.append(settings, 0), np.append(states, 0), blocks, first_visits]
    values = np.unique(messages[step_of[lengths.cumsum() - 1]])
    return Schedule(np.column_stack(columns).astype(np.uint32), inputs, plan.maps, values.astype(np.uint32))


def work_of(program: Program, weights: Floats) -> Floats:
    """By piece, about how many multiplications `lanes` makes, were no step shared."""
    forward = by_piece(program, lambda cells, inputs: (cells + 4) * (inputs + 1))
    return forward + weights * by_piece(program, lambda _, inputs: 20 + 5 * inputs)


@kernel()
def mixed(bits: np.uint64) -> np.uint64:
    """A one-to-one map under which each bit of the result depends on every bit given (Steele, Lea and Flood,
    *Fast splittable pseudorandom number generators*, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel()
def _identify(program: Program, pieces: Ints, hashes: np.ndarray, depths: Ints, sources: Ints) -> None:
    """Fill these in for each piece's steps in turn. A source is a factor's base, or a message's sender."""
    plan = unpack(program)
    sender = np.empty(plan.scratch, np.int64)
    done = 0
    read = 0
    for piece in pieces:
        shape = np.int64(plan.shape_of_piece[piece])
        for step in range(plan.shape_starts[shape], plan.shape_starts[shape + 1]):
            settings = plan.steps[step, SETTINGS]
            states = plan.steps[step, STATES]
            key = mixed(np.uint64(settings) << np.uint64(32) | np.uint64(states))
            for operand in range(plan.steps[step, FIRST_INPUT], plan.steps[step + 1, FIRST_INPUT]):
                source = plan.inputs[operand, SOURCE]
                if plan.inputs[operand, IS_MESSAGE]:
                    sources[read] = sender[source]
                    key = mixed(key + hashes[sources[read]])
                    depths[done] = max(depths[done], depths[sources[read]] + 1)
                else:
                    sources[read] = plan.bases[plan.piece_starts[piece] + source]
                    key = mixed(key + np.uint64(sources[read]))
                key = mixed(key + np.uint64(plan.inputs[operand, MAP]))
                read = read + 1
            hashes[done] = key
            sender[plan.steps[step, BLOCK] + settings * states] = done
            done += 1
