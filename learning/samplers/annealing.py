"""Paths from a distribution whose integral is known to the posterior, with a move for each point on them.

A path has up to three stages, each with a level that rises from 0 to 1. Where a level rises, a run's log
weight gains the change in the log density at its present state; then the state moves.
"""

import copy
import math
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Protocol

import numpy as np

from dirinet.core.arrays import Floats, Ints, log_sum_exp
from dirinet.engine.sweep import EXPECTED
from dirinet.learning.samplers.chains import Monitor
from dirinet.learning.samplers.conditionals import Conditionals, State, choose, kernel_seed
from dirinet.learning.samplers.modes import rounded
from dirinet.learning.samplers.pools import PoolMove
from dirinet.learning.samplers.relabelling import Relabelling
from dirinet.posterior.symmetry import swapped_cells, symmetries

_EM_STEPS = 30
_MOST_SWAPS_A_STEP = 20
_TRIES_AT_CANDIDATES = 50
_NEARLY_ONE = 6.0  # in log odds


class Stage(Protocol):
    span: tuple[float, float]
    """The log odds of the first and last levels that lie between 0 and 1."""

    def run(
        self, state: State, levels: Floats, rng: np.random.Generator, monitor: Monitor
    ) -> tuple[Floats, State]:
        """The gains in log weight from each level to the next, and the last state."""


def stages_of(conditionals: Conditionals, peak: Floats) -> list[Stage]:
    """The path for one group, from the conjugate posterior and an approximation to the pools', to the
    mode at `peak`."""
    stages: list[Stage] = [PoolCounts(conditionals)] if conditionals.pools else []
    if len(conditionals.pieces):
        weights = conditionals.weights
        whole = rounded(conditionals.weights)
        stages.append(TemperedPieces(conditionals, whole, _reference(conditionals, peak)))
        if (whole != weights).any():
            stages.append(Remainders(conditionals, whole))
    return stages


class PoolCounts:
    """The pools' posterior given the complete counts, from Laplace's approximation to it."""

    span = (-4.0, 4.0)

    def __init__(self, conditionals: Conditionals) -> None:
        self.counts = conditionals.counts
        self.move, self.steps = _tuned(conditionals, self.counts)

    def run(
        self, state: State, levels: Floats, rng: np.random.Generator, monitor: Monitor
    ) -> tuple[Floats, State]:
        shared = self.move.scattered(rng)
        gains = []
        for old, new in pairwise(levels):
            (shared,), left_over = self.move.run(shared, self.steps, self.counts, rng, level=new)
            gains.append((new - old) * (left_over.sum() + self.move.log_constant))
            monitor.tick()
        return np.array(gains), State(state.log_theta, shared)


def _tuned(conditionals: Conditionals, counts: Floats) -> tuple[PoolMove, Floats]:
    """A move and its steps. Any would be valid, so their random numbers are fixed."""
    rng = np.random.default_rng(0)
    move = PoolMove(conditionals.pools, counts)
    steps = move.first_steps()
    move.run(move.scattered(rng), steps, counts, rng, n=100, tunes=True)
    return move, steps


class _Tempered(Conditionals):
    """Here a piece's likelihood is Σ_gaps P(piece, gaps | θ)^level · P(… | θ*)^(1 − level)."""

    def __init__(self, conditionals: Conditionals, weights: Floats, reference: Floats) -> None:
        super().__init__(conditionals.problem)
        self.weights = weights
        self.level = 1.0
        self.reference = reference

    def pieces_given(self, log_theta: Floats, seed: int = EXPECTED) -> tuple[float, Floats]:
        if self.level < 1:
            log_theta = self.level * log_theta + (1 - self.level) * self.reference
        value, counts = super().pieces_given(log_theta, seed)
        return -math.inf if math.isnan(value) else value, self.level * counts  # NaN is 0 · log 0


class TemperedPieces:
    """The pieces, at whole weights, brought in by `_Tempered`.

    A power of the likelihood itself would have no Gibbs move. Here the gaps are drawn from a blend of θ and
    a fixed reference θ*, and θ from its conjugate posterior given `level` times their counts. At level 0
    the likelihood is the constant P(pieces | θ*). Any θ* is valid; one near the mode keeps the path short.

    θ* favours one labelling of a hidden variable, until the level is very near 1. So the levels crowd
    there, and θ*'s own labels are swapped by Metropolis steps, which counts the other labellings in.
    """

    def __init__(self, conditionals: Conditionals, whole: Floats, reference: Floats) -> None:
        self.tempered = _Tempered(conditionals, whole, reference)
        self.base, counts = self.tempered.pieces_given(reference)
        self.pools = _tuned(conditionals, conditionals.counts + counts) if conditionals.pools else None
        self.relabelling = Relabelling(conditionals)
        self.swaps = _symmetric_swaps(conditionals)
        size = 20 + 20 * counts[conditionals.prior.free_cells].sum()
        self.span = (
            math.log(_weakest(conditionals) / size),
            max(math.log(size), _NEARLY_ONE) if conditionals.doubtful_labels else _NEARLY_ONE,
        )

    def run(
        self, state: State, levels: Floats, rng: np.random.Generator, monitor: Monitor
    ) -> tuple[Floats, State]:
        conditionals = copy.copy(self.tempered)
        gains = np.zeros(len(levels) - 1)
        conditionals.level = levels[1]
        gains[0], state = self._first(conditionals, state.shared, rng)
        if gains[0] == -math.inf:
            return gains, state
        for step, level in enumerate(levels[1:]):
            before = conditionals.pieces_given(state.log_theta)[0] if step else None
            conditionals.level = level
            after, filled = conditionals.pieces_given(state.log_theta, kernel_seed(rng))
            gains[step] += 0.0 if before is None else after - before
            if self.swaps and 0.5 < level < 1:
                conditionals.reference = self._swapped(
                    conditionals.reference, filled * (1 - level) / level, rng
                )
            counts = conditionals.counts + filled
            shared = state.shared
            if self.pools:
                move, steps = self.pools
                shared = move.run(shared, steps, counts, rng)[0][0]
            state = State(conditionals.rows_given(conditionals.exponents(shared), counts, rng), shared)
            conditionals.redraw_some_candidates(state.log_theta, rng)
            if self.relabelling.pairs and level > 0.5:
                state = self.relabelling.step(conditionals, state, rng)
            monitor.tick()
        return gains, state

    def _first(
        self, conditionals: _Tempered, shared: Floats, rng: np.random.Generator
    ) -> tuple[float, State]:
        """A draw at level 0, and its gain. Pieces may rule out candidates, so those get several tries."""
        alpha = conditionals.exponents(shared)
        tries = _TRIES_AT_CANDIDATES if conditionals.linked_finite else 1
        drawn = [conditionals.rows_given(alpha, conditionals.counts, rng) for _ in range(tries)]
        values = np.array([conditionals.pieces_given(log_theta)[0] for log_theta in drawn])
        return float(log_sum_exp(values)) - math.log(tries), State(drawn[choose(values, rng)], shared)

    def _swapped(self, reference: Floats, counts: Floats, rng: np.random.Generator) -> Floats:
        used = np.flatnonzero(counts)
        for swap in rng.integers(len(self.swaps), size=min(len(self.swaps), _MOST_SWAPS_A_STEP)):
            proposal = reference[self.swaps[swap]]
            log_ratio = (counts[used] * (proposal[used] - reference[used])).sum()
            if rng.logistic() < log_ratio:  # Barker's rule, so that a free swap is not always undone
                reference = proposal
        return reference


class Remainders:
    """What fractional weights leave over whole ones, as a power of the likelihood.

    A Gibbs sweep at the whole weights is reversible, so it is a proposal that this factor alone judges.
    """

    span = (-_NEARLY_ONE, _NEARLY_ONE)

    def __init__(self, conditionals: Conditionals, whole: Floats) -> None:
        unused = np.zeros(0)
        self.whole = _Tempered(conditionals, whole, unused)
        self.rest = _Tempered(conditionals, conditionals.problem.data.pieces.weights - whole, unused)

    def run(
        self, state: State, levels: Floats, rng: np.random.Generator, monitor: Monitor
    ) -> tuple[Floats, State]:
        conditionals = self.whole
        gains = []
        value = self.rest.pieces_given(state.log_theta)[0]
        for old, new in pairwise(levels):
            gains.append((new - old) * value)
            counts = conditionals.counts + conditionals.pieces_given(state.log_theta, kernel_seed(rng))[1]
            proposal = conditionals.rows_given(conditionals.exponents(state.shared), counts, rng)
            proposed = self.rest.pieces_given(proposal)[0]
            if math.isfinite(proposed) and new * (proposed - value) > -rng.standard_exponential():
                state = State(proposal, state.shared)
                value = proposed
            monitor.tick()
        return np.array(gains), state


def _weakest(conditionals: Conditionals) -> float:
    """The least exponent, up to 1. The first level must add far less than that to any cell."""
    weakest = float(conditionals.prior.alpha[conditionals.prior.alpha > 0].min(initial=1))
    lowest_in_pools = min(
        (math.exp(-3 * min(pool.spread, 50)) / 1000 for pool in conditionals.prior.pools), default=1
    )
    return max(weakest * lowest_in_pools, 1e-280)


def _reference(conditionals: Conditionals, peak: Floats) -> Floats:
    """log θ*: near the peak, and allowing whatever the prior allows."""
    prior = conditionals.prior
    log_theta = conditionals.problem.centre.copy()
    continuous = np.flatnonzero(prior.alpha > 0)
    log_theta[continuous] = peak[continuous]
    for _ in range(_EM_STEPS):
        exponents = np.where(
            prior.alpha > 0, prior.alpha + conditionals.counts + conditionals.pieces_given(log_theta)[1], 0
        )
        log_theta[continuous] = np.log(exponents[continuous] / prior.totals(exponents)[continuous])
    return log_theta


def _symmetric_swaps(conditionals: Conditionals) -> list[Ints]:
    """For each pair of interchangeable labels, the index that swaps them."""
    problem = replace(conditionals.problem, whole=None)  # other groups have their own factors
    return [
        swapped_cells(problem.layout, symmetry.variable, pair, symmetry.cells)
        for symmetry in symmetries(problem)
        for pair in combinations(symmetry.states.tolist(), 2)
    ]
