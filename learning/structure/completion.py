"""Filling gaps by Gibbs sampling, for a graph that changes at every step.

With tables alone, the parameters are summed out: a gap takes a state in proportion to the product, over the
families that it belongs to, of (ψ_x + N_x)/(ψ + N), counted over all the other cases. No elimination plan is
needed. With numbers, parameters are drawn given the last filling, and then each case's gaps given those.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import Prior
from dirinet.engine.data.case_inference import GapInference
from dirinet.learning.exact import exact_posterior
from dirinet.learning.structure.counting import Rule
from dirinet.learning.structure.criteria import Criterion, family_cells, network_of
from dirinet.learning.structure.network_scores import problem_of
from dirinet.learning.structure.scores import Graph, family_weights

_KEPT_FAMILIES = 1000
_KEPT_GRAPHS = 32
_SWEEPS_IN_A_DRAW = 4  # about what it is worth to draw each case's gaps jointly

type Filling = np.ndarray
"""A state or a number for each gap, which turns the cases into complete ones."""


class Gaps:
    """Cases with gaps."""

    overhead = 200
    """What any new filling costs, in the units of `Chain.step_cost`."""

    def __init__(self, cases: Cases) -> None:
        merged = cases.distinct()[0]
        weights = merged.frequencies
        has_gap = (merged.codes == GAP).any(axis=0)
        if len(fractional := np.flatnonzero(has_gap & (weights != np.rint(weights)))):
            raise DirinetError(
                f"Sampling graphs needs a whole weight on every case with gaps, but "
                f"{merged.describe(int(fractional[0]))} has {weights[fractional[0]]:g}. Round the weights, "
                "or use `learn_structure`, which takes any."
            )
        needed = 30 * len(merged.codes) * weights[has_gap].sum()
        enforce("memory_bytes", needed, "Filling the gaps of every case", "Use smaller weights.")
        copies = np.where(has_gap, weights, 1).astype(int)
        each = np.repeat(np.where(has_gap, 1.0, weights), copies)
        self._cases = replace(merged.take(np.repeat(np.arange(len(merged)), copies)), weights=each)
        self._variables, self._owners = map(np.ascontiguousarray, np.nonzero(self._cases.codes == GAP))
        self._exponents: Callable[..., Floats] = lru_cache(_KEPT_FAMILIES)(
            lambda criterion, *family: criterion.rows(*family).alpha
        )

    def __len__(self) -> int:
        """The number of complete cases that a filling gives."""
        return len(self._cases)

    def filled(self, filling: Filling) -> Cases:
        codes = self._cases.codes.copy()
        codes[self._variables, self._owners] = filling
        return replace(self._cases, codes=codes)

    def first_filling(self, n_states: Ints, rng: np.random.Generator) -> Filling:
        return rng.integers(n_states[self._variables]).astype(np.int16)

    def refill(
        self, filling: Filling, graph: Graph, criterion: Criterion, sweeps: int, rng: np.random.Generator
    ) -> Filling:
        """A new filling, after so many sweeps over the gaps under this graph."""
        cases = self.filled(filling)
        n_states = criterion.n_states
        n = len(graph)
        alphas = [self._exponents(criterion, *family) for family in enumerate(graph)]
        starts = starts_of(list(map(len, alphas)))
        strides = np.zeros((n, n), np.int64)
        alpha = np.concatenate(alphas)
        if not alpha.all():
            raise DirinetError(
                "On data with gaps, sampling graphs needs a prior whose exponents are all above 0. "
                "Use one without fixed rows or zero probabilities."
            )
        for child, parents in enumerate(graph):
            stride = 1
            for v in (child, *reversed(parents)):
                strides[v, child], stride = stride, stride * n_states[v]
        cells = starts[:-1, None] + np.array(
            [family_cells(cases, n_states, *family) for family in enumerate(graph)]
        )
        weights = np.array([family_weights(cases, child) for child in range(n)])
        counts = np.bincount(cells.ravel(), weights.ravel(), len(alpha))
        gaps = self._variables, self._owners
        for _ in range(sweeps):
            noise = rng.random(len(filling))
            _sweep(cases.codes, *gaps, cells, weights > 0, strides, n_states, alpha, counts, noise)
        return cases.codes[gaps]


class MixedGaps(Gaps):
    """The same, where some variables are numbers."""

    overhead = 3000

    def __init__(self, cases: Cases, variables: Network, scoring: Rule | Prior) -> None:
        super().__init__(cases)
        self._network = variables
        self._scoring = scoring
        self._lines = variables._graph.number_lines[self._variables]
        self._is_number = self._lines >= 0
        self._places = self._lines[self._is_number], self._owners[self._is_number]
        self._planned = lru_cache(_KEPT_GRAPHS)(self._plan)

    def _plan(self, graph: Graph) -> tuple[Network, GapInference]:
        network = network_of(graph, self._network)
        return network, GapInference(network, self._cases)

    def filled(self, filling: Filling) -> Cases:
        numbers = np.array(self._cases.numbers)
        numbers[self._places] = filling[self._is_number]
        return replace(super().filled(np.where(self._is_number, 0, filling)), numbers=numbers)

    def first_filling(self, n_states: Ints, rng: np.random.Generator) -> Filling:
        scales = np.array([self._network.scales[name] for name in self._network.numeric])
        return np.where(
            self._is_number, rng.normal(*scales[self._lines].T), super().first_filling(n_states, rng)
        )

    def refill(
        self, filling: Filling, graph: Graph, criterion: Criterion, sweeps: int, rng: np.random.Generator
    ) -> Filling:
        network, inference = self._planned(graph)
        for _ in range(math.ceil(sweeps / _SWEEPS_IN_A_DRAW)):
            problem = problem_of(network, self.filled(filling), self._scoring)
            cases = inference.completed(exact_posterior(problem, rng).new_log_theta(rng, 1)[:, 0], rng)
            filling = cases.codes[self._variables, self._owners].astype(float)
            filling[self._is_number] = np.asarray(cases.numbers)[self._places]
        return filling


@kernel()
def _sweep(
    codes: Ints,
    variables: Ints,
    owners: Ints,
    cells: Ints,
    is_counted: Bools,
    strides: Ints,
    n_states: Ints,
    alpha: Floats,
    counts: Floats,
    noise: Floats,
) -> None:
    """Redraw each gap in place. `strides[v, child]` is the step of v's state in the child's table, or 0."""
    odds = np.empty(max(n_states))
    for gap in range(len(noise)):
        v = variables[gap]
        case = owners[gap]
        old = codes[v, case]
        total = float(n_states[v])
        odds[:] = 1.0
        for child in range(len(n_states)):
            if strides[v, child] and is_counted[child, case]:
                counts[cells[child, case]] -= 1
                scale = total
                total = 0.0
                for state in range(n_states[v]):
                    cell = cells[child, case] + (state - old) * strides[v, child]
                    first = cell - (state if child == v else codes[child, case])
                    row = 0.0
                    for other in range(first, first + n_states[child]):
                        row += alpha[other] + counts[other]
                    odds[state] *= (alpha[cell] + counts[cell]) / row / scale
                    total += odds[state]
        new = 0
        left = noise[gap] * total
        while new < n_states[v] - 1 and left >= odds[new]:
            left -= odds[new]
            new += 1
        codes[v, case] = new
        for child in range(len(n_states)):
            if strides[v, child]:
                cells[child, case] += (new - old) * strides[v, child]
                counts[cells[child, case]] += is_counted[child, case]
