"""Inference case by case: each case's likelihood, and the distribution of its gaps."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Index, Ints, chunks, log, ones_matrix, starts_of
from dirinet.core.data.cases import GAP, Cases, cells_of, complete_values
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.core.network.layout import Layout
from dirinet.engine.data.adaptive import STRICT
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.reduction import cut
from dirinet.engine.data.simulation import simulated


def family_cells(network: Model, cases: Cases) -> Ints:
    """(variables, cases) the cell that each family uses, or −1 if it has a gap or was set by intervention."""
    graph = network._graph
    cells = np.full(cases.codes.shape, -1)
    for v in np.flatnonzero(graph.nodes < 0):
        chosen, values = complete_values(graph, v, cases)
        cells[v, chosen] = cells_of(graph, v, values)
    return cells


class CaseLikelihoods:
    """log P(unit | θ) for each case or sequence, ignoring weights. Build it once, and call it for any θ."""

    def __init__(self, model: Model, cases: Cases) -> None:
        graph = model._graph
        self._layout = model._layout
        n = len(cases.bounds) - 1
        unit_of = np.repeat(np.arange(n), np.diff(cases.bounds))
        cells: list[Ints] = [unit_of[:0]]
        units = [unit_of[:0]]
        self._nodes = []
        for family in np.flatnonzero(~graph.keeps_cases):
            chosen, values = complete_values(graph, family, cases)
            if (at := graph.nodes[family]) < 0:
                units.append(unit_of[chosen])
                cells.append(cells_of(graph, family, values))
            elif len(chosen):
                summing = ones_matrix(unit_of[chosen], np.arange(len(chosen)), (n, len(chosen)))
                self._nodes.append((at, self._layout.nodes[at].design(values), summing))
        self._cells = ones_matrix(np.concatenate(units), np.concatenate(cells), (n, self._layout.n_cells))
        pieces, owners, _ = cut(
            model, cases, np.unique(unit_of[(cases.codes == GAP).any(axis=0) | graph.keeps_cases.any()])
        )
        self.pieces, group = pieces.distinct()
        self._uses = ones_matrix(owners, group, (n, len(self.pieces)))

    def __call__(self, points: Floats) -> Floats:
        """(units, ...) for `points` of shape (size,) or (size, draws)."""
        layout = self._layout
        draws = points.reshape(len(points), -1)
        values = self._cells @ draws[: layout.n_cells]
        for at, design, summing in self._nodes:
            for some in chunks(draws.shape[1], summing.shape[1]):
                values[:, some] += (
                    summing @ layout.nodes[at].log_density(draws[layout.parameters(at), some], design)[0]
                )
        if len(self.pieces):
            values += self._uses @ self.pieces.log_likelihoods(draws, STRICT)
        return values.reshape(values.shape[:1] + points.shape[1:])


def point_allowing(layout: Layout, possible: Bools) -> Floats:
    """A point, not normalised, under which exactly the cases that need only `possible` cells can occur."""
    return np.concatenate([log(possible * 0.5), *(node.prior.centre for node in layout.nodes)])


def refuse_impossible(network: Model, cases: Cases, possible: Bools, cause: str) -> int:
    """Raise an error for the first case of positive weight that needs a cell which is not `possible`."""
    bad = np.isneginf(CaseLikelihoods(network, cases)(point_allowing(network._layout, possible))) & (
        cases.frequencies > 0
    )
    if not bad.any():
        return 0
    case = int(np.argmax(bad))
    cells = family_cells(network, cases.take(np.array([case])))[:, 0]
    zeros = [network._layout.describe_cell(cell) for cell in cells[cells >= 0] if not possible[cell]]
    observed = [
        f"{name}={describe_value(network, cases, v, case)}"
        for v, name in enumerate(network.variables)
        if cases.codes[v, case] != GAP
    ]
    reason = f"P({zeros[0]}) is 0" if zeros else "however its gaps are filled, it needs a probability of 0"
    others = f" So are {bad.sum() - 1:,} more." if bad.sum() > 1 else ""
    raise DirinetError(
        f"Cannot use {cases.describe(case)}: "
        f"({', '.join(observed[:10])}{(', ...' if len(observed) > 10 else '')}) is impossible under "
        f"{cause}, since {reason}.{others} Correct the case, or make the prior allow it."
    )


def describe_value(model: Model, cases: Cases, variable: Index, case: int) -> str:
    name = model.variables[variable]
    value = cases.values(model._graph, variable)[case]
    return f"{value:.12g}" if name in model.numeric else model.declared_states[name][value]


class GapInference:
    """The gaps of some cases, given their observed values and θ.

    Categorical gap `i` is variable `variables[i]` of case `cases[i]`. They are those that are `wanted` (see
    `cut_pieces`; by default all), and any others that those or the observed values depend on.
    """

    def __init__(self, model: Model, cases: Cases, wanted: Bools | None = None) -> None:
        self._model = model
        self._given = cases
        self._wanted = (model._graph.n_states > 0)[:, None] if wanted is None else wanted

    @property
    def variables(self) -> Ints:
        return self.gaps.variables[self.gaps.is_categorical]

    @property
    def cases(self) -> Ints:
        return self.gaps.cases[self.gaps.is_categorical]

    @cached_property
    def starts(self) -> Ints:
        """Where each gap's states start in `probabilities`."""
        return starts_of(self._model._graph.n_states[self.variables])

    def probabilities(self, point: Floats) -> Floats:
        """P(gap = state | its case, θ), for the states of each gap in turn."""
        parts = self.gaps.pieces.parts if len(self.gaps.cases) else ()
        return np.concatenate([np.zeros(0), *(plan.marginals(point) for _, plan in parts)])

    def completed(self, point: Floats, rng: np.random.Generator) -> Cases:
        """The cases with all the gaps of each drawn jointly. Every case must be possible under θ."""
        gaps = self._needed
        given = self._given
        graph = self._model._graph
        done = 0
        filled = replace(
            given, codes=given.codes.copy(), numbers=None if given.numbers is None else given.numbers.copy()
        )
        for _, plan in gaps.pieces.parts if len(gaps.cases) else ():
            values = plan.drawn(point, rng)
            variables, cases, is_categorical = (a[done : done + len(values)] for a in gaps[1:])
            done += len(values)
            filled.codes[variables, cases] = np.where(is_categorical, values, 0)
            if filled.numbers is not None:
                lines = graph.number_lines[variables]
                filled.numbers[lines[~is_categorical], cases[~is_categorical]] = values[~is_categorical]
        return simulated(self._model, point, filled, rng)

    @cached_property
    def gaps(self) -> "Gaps":
        return self._gaps(self._wanted)

    @cached_property
    def _needed(self) -> "Gaps":
        """Barren gaps can be drawn afterwards, from their parents."""
        return self._gaps(None)

    def _gaps(self, wanted: Bools | None) -> "Gaps":
        given = self._given
        graph = self._model._graph
        incomplete = np.flatnonzero(np.diff(starts_of((given.codes == GAP).any(axis=0))[given.bounds]))
        pieces, _, steps = cut(self._model, given, incomplete, wanted)
        variables = [steps[:0]]
        cases = [steps[:0]]
        done = 0
        for uses in pieces.plan.stretches():
            variables.append(graph.child(uses.family[uses.gap_use]))
            cases.append(steps[done + uses.gap_use])
            done += len(uses.family)
        return Gaps(pieces, np.concatenate(variables), np.concatenate(cases), pieces.plan.gaps[1] > 0)


class Gaps(NamedTuple):
    pieces: Pieces
    variables: Ints
    cases: Ints
    is_categorical: Bools
