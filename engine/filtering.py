"""Filtering: the distribution of each step's gaps given the sequence so far, by the frontier algorithm.

The *frontier* is the joint distribution of the gaps that later factors still need. Factors are multiplied
into it in order of time, and a gap is summed out once its last one has come (Murphy, *Dynamic Bayesian
Networks*, 2002, section 3.3). It is read as soon as all that is left of its step is tables of other gaps,
which sum to 1. Time is linear in the length. Where anything comes near underflow, it is all done in
logarithms.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError
from dirinet.core.kernels import kernel
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.base import Model
from dirinet.core.sequences.data import Sequences
from dirinet.engine.data.case_inference import describe_value, point_allowing
from dirinet.engine.data.piece_plan import PiecePlan, bytes_a_token
from dirinet.engine.data.reduction import cut
from dirinet.engine.data.tokens import FactorList

BYTES_A_VALUE = 60
"""With the copies that are made to summarise it."""
_TINY = 1e-140


class _Schedule(NamedTuple):
    time: Ints
    """By factor."""
    piece: Ints
    normalises: Bools
    due: Ints
    """By gap: the factor after which it is read, or −1; its last; its states; and its place in the result."""
    last: Ints
    n_states: Ints
    place: Ints
    widest: int


class Filter:
    """Gap `i` is variable `variables[i]` at step `cases[i]`, as in `GapInference`."""

    def __init__(self, model: Model, sequences: Sequences, wanted: Bools) -> None:
        pieces, _, self._steps = cut(model, sequences, np.flatnonzero(sequences.lengths), wanted, whole=True)
        self._plan = plan = PiecePlan(model, pieces.starts, pieces.tokens, self._steps)
        uses = plan.uses
        factors = plan.factors
        self._bounds = sequences.starts
        variables = model._graph.child(uses.family[uses.gap_use])
        born = self._steps[uses.gap_use]
        shown = wanted[variables, np.minimum(born, wanted.shape[1] - 1)]
        self.variables = variables[shown]
        self.cases = born[shown]
        self.starts = starts_of(uses.gap_states[shown])
        time = self._steps[factors.use]
        readers = np.repeat(np.arange(len(time)), np.diff(factors.starts))
        first, last, place = np.zeros((3, len(born)), np.int64)
        first[factors.gaps[::-1]] = readers[::-1]
        last[factors.gaps] = readers
        place[shown] = self.starts[:-1]
        sums_to_one = np.isin(factors.use, uses.gap_use) & (model._graph.nodes[uses.family[factors.use]] < 0)
        settled = np.zeros(len(sequences), np.int64)
        settled[time[~sums_to_one]] = np.flatnonzero(~sums_to_one)
        due = np.where(shown, np.maximum(first, settled[born]), -1)
        last = np.maximum(last, due)
        normalises = np.diff(time, append=-1) != 0
        normalises[due[shown]] = True
        logs = np.log(np.maximum(uses.gap_states, 1))
        width = np.cumsum(
            np.bincount(first, logs, len(time) + 1) - np.bincount(last + 1, logs, len(time) + 1)
        )
        widest = round(math.exp(min(width.max(initial=0), 700)))
        enforce(
            "step_cells", widest, "Filtering one step", "Observe more of the variables, or use fewer arcs."
        )
        self._schedule = _Schedule(
            time, uses.piece[factors.use], normalises, due, last, uses.gap_states, place, widest
        )

    @property
    def looks_ahead(self) -> bool:
        """Whether a missing number ties something observed or wanted to a later step, whose factor holds
        both."""
        if not (self._plan.nodes and self._plan.nodes.numeric):
            return False
        uses = self._plan.uses
        early = self._plan.nodes.earlier_uses(self._steps)
        return not np.isin(early, uses.gap_use[uses.gap_states == 0]).all()

    def __call__(self, point: Floats) -> tuple[Floats, Floats]:
        """The probabilities of each gap's states in turn, and for each step log P(its sequence so far).

        That is −∞ from the first impossible step on, and the probabilities there mean nothing.
        """
        cells, scales, _ = self._plan.cells(point[:, None])
        logs = cells[:, 0].copy()
        n_steps = int(self._bounds[-1])
        is_safe = not ((logs < math.log(_TINY)) & (logs > -np.inf)).any()
        if is_safe:
            is_safe, probabilities, gains = _filtered(
                np.exp(logs), self._plan.factors, self._schedule, n_steps, False
            )
        if not is_safe:
            _, probabilities, gains = _filtered(logs, self._plan.factors, self._schedule, n_steps, True)
        if self._plan.nodes:
            gains += np.bincount(self._steps[self._plan.nodes.scaled_uses], scales[:, 0], n_steps)
        return probabilities, _running_sums(gains, self._bounds)


@kernel(error_model="numpy")
def _filtered(
    cells: Floats, factors: FactorList, plan: _Schedule, n_steps: int, in_logs: bool
) -> tuple[bool, Floats, Floats]:
    """Whether nothing came near underflow; the probabilities; and log P(step | the steps before)."""
    probabilities = np.zeros(plan.n_states[plan.due >= 0].sum())
    gains = np.zeros(n_steps)
    frontier = np.empty(plan.widest)
    offsets = np.empty(plan.widest, np.int64)
    live = np.empty(len(plan.due) + 1, np.int64)
    n_live = 0
    size = 1
    stride_of = np.zeros(len(plan.due), np.int64)
    is_live = np.zeros(len(plan.due), np.bool_)
    for i in range(len(plan.time)):
        if i == 0 or plan.piece[i] != plan.piece[i - 1]:
            frontier[0] = 0.0 if in_logs else 1.0
        for at in range(factors.starts[i], factors.starts[i + 1]):
            gap = factors.gaps[at]
            stride_of[gap] = factors.strides[at]
            if not is_live[gap]:  # a new gap is the slowest axis
                is_live[gap] = True
                live[n_live] = gap
                n_live = n_live + 1
                for cell in range(size, size * plan.n_states[gap]):
                    frontier[cell] = frontier[cell - size]
                size *= plan.n_states[gap]
        offsets[0] = factors.base[i]
        filled = 1
        for axis in range(n_live):
            stride = stride_of[live[axis]]
            stride_of[live[axis]] = 0
            for cell in range(filled, filled * plan.n_states[live[axis]]):
                offsets[cell] = offsets[cell - filled] + stride
            filled *= plan.n_states[live[axis]]
        for cell in range(size):
            frontier[cell] = (
                frontier[cell] + cells[offsets[cell]] if in_logs else frontier[cell] * cells[offsets[cell]]
            )
            if not in_logs and 0 < frontier[cell] < _TINY:
                return False, probabilities, gains
        if plan.normalises[i]:
            gains[plan.time[i]] += _normalise(frontier[:size], in_logs)
        inner = 1
        kept = 0
        for gap in live[:n_live]:
            n = plan.n_states[gap]
            if plan.due[gap] == i:
                for cell in range(size):
                    value = math.exp(frontier[cell]) if in_logs else frontier[cell]
                    probabilities[plan.place[gap] + (cell // inner % n if size > n else cell)] += value
            if plan.last[gap] == i:
                size = _summed_out(frontier, size, inner, n, in_logs)
            else:
                live[kept] = gap
                kept = kept + 1
                inner = inner * n
        n_live = kept
    return True, probabilities, gains


@kernel(inline="always")
def _normalise(frontier: Floats, in_logs: bool) -> float:
    total = -math.inf if in_logs else 0.0
    for value in frontier:
        total = np.logaddexp(total, value) if in_logs else total + value
    if total == (-math.inf if in_logs else 0.0):
        return -math.inf
    for cell in range(len(frontier)):
        frontier[cell] = frontier[cell] - total if in_logs else frontier[cell] / total
    return total if in_logs else math.log(total)


@kernel(inline="always")
def _summed_out(frontier: Floats, size: int, inner: int, n: int, in_logs: bool) -> int:
    """Sum over the axis with `n` states and the stride `inner`, in place. Returns the new size."""
    filled = 0
    for start in range(0, size, inner * n):
        for first in range(start, start + inner):
            total = frontier[first]
            for state in range(1, n):
                value = frontier[first + state * inner]
                total = np.logaddexp(total, value) if in_logs else total + value
            frontier[filled] = total
            filled = filled + 1
    return filled


@kernel()
def _running_sums(values: Floats, bounds: Ints) -> Floats:
    for sequence in range(len(bounds) - 1):
        for step in range(bounds[sequence] + 1, bounds[sequence + 1]):
            values[step] += values[step - 1]
    return values


def batches(model: Model, sequences: Sequences, values: Ints | int = 0) -> Iterator[Sequences]:
    """Consecutive sequences, which have room for one plan, and for the `values` of each.

    There is at least one batch.
    """
    a_step = bytes_a_token(model) * (len(model._graph.members) + len(model.variables))
    shares = (
        np.maximum(BYTES_A_VALUE * values, sequences.lengths * 4 * a_step) / current_limits().memory_bytes
    )
    batch = np.floor(np.cumsum(shares) - shares)
    for chosen in np.split(np.arange(len(shares)), np.flatnonzero(np.diff(batch)) + 1):
        yield sequences.select(chosen)


def refuse_impossible_sequence(model: Model, sequences: Sequences, possible: Bools, cause: str) -> None:
    """An error that names the first step which no path through the `possible` cells can reach."""
    nothing = np.zeros((len(model.variables), 1), bool)
    point = point_allowing(model._layout, possible)
    so_far = np.concatenate([Filter(model, some, nothing)(point)[1] for some in batches(model, sequences)])
    if not (impossible := np.isneginf(so_far) & (sequences.frequencies > 0)).any():
        return
    step = int(np.argmax(impossible))
    known = np.flatnonzero(sequences.codes[:, step] != GAP)
    shown = [f"{model.variables[v]} {describe_value(model, sequences, v, step)!r}" for v in known]
    where = "as a first step" if sequences.is_first[step] else "after the steps before it"
    raise DirinetError(
        f"A sequence is impossible under {cause}: {sequences.describe(step)} has {' with '.join(shown)}, "
        f"which cannot occur {where}. Correct the data, or give that a probability above 0."
    )
