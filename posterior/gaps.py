"""Which gaps Gibbs keeps from sweep to sweep and moves one at a time, and which it draws afresh.

The engine draws a piece's gaps jointly. Around a regression that takes quadrature, or a list of settings that
doubles with each gap. Moves (`engine/fast/walk.py`) are exact for every kind of node, and linear in the gaps.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.nodes.base import Statistics
from dirinet.engine.data.fillings import Filling, bytes_to_fill
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.forms import Forms
from dirinet.engine.sweep import EXPECTED
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import doubtful_labels, symmetries

_HEAVIEST = 50
"""For more equal cases than this, one multinomial draw is quicker."""
_CHANCE_OF_A_LEAP = 0.2
_MOVES_TO_SETTLE = 5


def walked(problem: Problem) -> Bools:
    """By piece."""
    return _walked(problem.data.pieces, partial(_may_keep_gaps, problem))


def bytes_to_walk(pieces: Pieces) -> float:
    """The most that Gibbs needs at once for the gaps that it keeps, under any prior."""
    if not (copies := pieces.weights * _walked(pieces, lambda: True)).any():
        return 0
    n_families = len(pieces.model._graph.nodes)
    n_uses = np.zeros(n_families)
    for uses in pieces.plan.stretches():
        n_uses += np.bincount(uses.family, copies[uses.piece], n_families)
    return bytes_to_fill(Forms(pieces.model), np.diff(pieces.starts) @ copies, n_uses)


def _walked(pieces: Pieces, may_keep_gaps: Callable[[], bool]) -> Bools:
    """Tables may be nearly deterministic, so the engine keeps gaps in several, if it can."""
    model = pieces.model
    graph = model._graph
    chosen = pieces.may_be_filled & (pieces.weights % 1 == 0)
    if not chosen.any():
        return chosen
    is_number = graph.n_states == 0
    is_covariate = np.isin(model.variables, model.covariates)
    n_gaps, n_numbers, n_others = totals = np.zeros((3, len(pieces)))
    has_gaps = np.zeros(len(model.variables), bool)
    is_read = np.zeros(len(graph.nodes), bool)
    for uses in pieces.plan.stretches():
        variable = graph.child(uses.family[uses.gap_use])
        has_gaps[variable] = is_read[uses.family[chosen[uses.piece]]] = True
        for total, counted in zip(totals, (1, is_number[variable], ~is_covariate[variable]), strict=True):
            np.add.at(total, uses.piece[uses.gap_use], counted)
    unknown = (has_gaps & is_number)[graph.members]
    is_linear = (
        model._layout.nodes[graph.nodes[family]].is_linear_in(unknown[graph.of(family)])
        for family in np.flatnonzero(is_read & (graph.nodes >= 0))
    )
    if all(is_linear) and n_others.any():
        return chosen & pieces.are_wide & may_keep_gaps()
    is_light = pieces.weights <= _HEAVIEST
    if not may_keep_gaps():
        return chosen & is_light & (n_gaps == 1) & (n_numbers == 0)
    return chosen & (pieces.are_wide | (n_numbers > 0) | is_light & ((n_gaps == 1) | (n_others == 0)))


def _may_keep_gaps(problem: Problem) -> bool:
    """Some moves sum the gaps out, and then need them drawn afresh. The move of a lone category does that."""
    alike = [(found.variable, set(found.states.tolist())) for found in symmetries(problem)]
    return not problem.prior.finite and all(
        any(name == variable and states >= set(pair) for name, states in alike)
        for variable, pairs in doubtful_labels(problem).items()
        for pair in pairs
    )


class Completion:
    """The parts of the data, which all the chains share."""

    def __init__(self, problem: Problem) -> None:
        pieces = problem.data.pieces
        is_walked = walked(problem)
        whole = replace(problem.data, pieces=pieces.take(np.flatnonzero(~pieces.have_gaps)))
        _, self.counts, self.statistics = whole.completed(problem.centre)
        self.drawn: Pieces = pieces.take(np.flatnonzero(pieces.have_gaps & ~is_walked))
        self.filling = None
        if len(own := pieces.take(np.flatnonzero(is_walked))):
            self.filling = Filling(pieces.model, own.starts, own.tokens, own.weights.astype(int))


class Gaps:
    """Those of one chain."""

    def __init__(self, completion: Completion, point: Floats, rng: np.random.Generator) -> None:
        self._completion = completion
        self._rng = rng
        self._filling = completion.filling and completion.filling.copy()
        if self._filling:
            self._filling.draw(point, self._filling.noise(rng), int(rng.integers(2**32)))

    def completed(self, point: Floats, *, averages: bool = False) -> tuple[Floats, Sequence[Statistics]]:
        """All the cases, after a move of their gaps. The next call changes the statistics. With `averages`,
        the engine's gaps are averaged over, and not drawn."""
        completion = self._completion
        counts = completion.counts
        statistics = completion.statistics
        parts = []
        if len(completion.drawn):
            seed = EXPECTED if averages else int(self._rng.random() * 2**32)
            parts.append(completion.drawn.completed(point, seed)[1:])
        if self._filling:
            self._filling.move(point, self._rng, leaps=self._rng.random() < _CHANCE_OF_A_LEAP)
            parts.append(self._filling.cases())
        for more, others in parts:
            counts = counts + more
            statistics = list(map(operator.add, statistics, others))
        return counts, statistics

    def settled(self, point: Floats) -> Sequence[Statistics]:
        """The statistics, once the gaps have forgotten their start."""
        for _ in range(_MOVES_TO_SETTLE if self._filling else 0):
            self.completed(point, averages=True)
        return self.completed(point, averages=True)[1]
