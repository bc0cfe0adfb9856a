"""Data reduced to what the likelihood needs: counts and statistics of complete families, and pieces.

log P(D | θ) = Σ counts · log θ + the nodes' part + Σ weight · log P(piece | θ). Reductions of two batches
add.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, weighted_log
from dirinet.core.data.cases import GAP, Cases, cells_of, complete_values
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Statistics
from dirinet.engine.data.case_kernels import count_families, cut_pieces
from dirinet.engine.data.groups import counted
from dirinet.engine.data.piece_plan import Completed
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.sweep import EXPECTED


@dataclass(frozen=True, eq=False)
class Reduction:
    counts: Floats
    """(cells,) N(x,u) over the families that are fully observed."""
    pieces: Pieces
    n_cases: float
    statistics: tuple[Statistics, ...] = ()
    """By node, over the families that are fully observed."""

    def __add__(self, other: "Reduction") -> "Reduction":
        enforce(
            "memory_bytes",
            self.pieces.__sizeof__() + other.pieces.__sizeof__(),
            "Holding the cases that have gaps or enter a regression",
            "On a Dask cluster they can stay on the workers: give `scheduler=`.",
        )
        statistics = tuple(
            mine + theirs for mine, theirs in zip(self.statistics, other.statistics, strict=True)
        )
        return Reduction(
            self.counts + other.counts,
            self.pieces.joined(other.pieces),
            self.n_cases + other.n_cases,
            statistics,
        )

    def is_same_as(self, other: "Reduction") -> bool:
        """Whether two reductions, in one layout, have the same counts and pieces."""
        both = self.pieces.joined(other.pieces)
        return (
            np.allclose(self.counts, other.counts, rtol=1e-12, atol=0)
            and all(map(np.allclose, self.statistics, other.statistics))
            and len(both) == len(self.pieces) == len(other.pieces)
            and np.allclose(both.weights, 2 * self.pieces.weights, rtol=1e-12, atol=0)
        )

    def scaled(self, factor: float) -> "Reduction":
        """As if every case had `factor` times its weight."""
        pieces = replace(self.pieces, weights=self.pieces.weights * factor)
        statistics = tuple(own * factor if len(own) else own for own in self.statistics)
        return Reduction(
            self.counts * factor,
            pieces.take(np.flatnonzero(pieces.weights)),
            self.n_cases * factor,
            statistics,
        )

    def completed(self, point: Floats, seed: int = EXPECTED, *, counts_only: bool = False) -> Completed:
        """log P(D | θ), and the counts and statistics with the gaps averaged over; or with a `seed`, drawn.

        The expected counts are also the gradient of the log-likelihood in log θ. Drawing needs whole weights.
        """
        complete = Completed(self.of_complete(point), self.counts, self.statistics)
        return complete.plus(self.pieces.completed(point, seed, counts_only=counts_only))

    def of_complete(self, point: Floats) -> float:
        """The part of the log-likelihood that is not in the pieces."""
        return float(self.counts[self._seen] @ point[self._seen]) + self._of_nodes(point)

    def expected_counts(self, point: Floats) -> tuple[float, Floats]:
        return self.completed(point, counts_only=True)[:2]

    def log_likelihoods(self, points: Floats) -> Floats:
        """(draws,) log P(D | θ) for `points` of shape (size, draws)."""
        total = weighted_log(self.counts, points[: len(self.counts)])
        if any(map(len, self.statistics)):
            total += list(map(self._of_nodes, points.T))
        for draws in chunks(len(total), len(self.pieces)) if len(self.pieces) else ():
            total[draws] += weighted_log(self.pieces.weights, self.pieces.log_likelihoods(points[:, draws]))
        return total

    @cached_property
    def _seen(self) -> Ints:
        return np.flatnonzero(self.counts)

    def _of_nodes(self, point: Floats) -> float:
        layout = self.pieces.model._layout
        return sum(
            layout.nodes[i].log_likelihood(point[layout.parameters(i)], own)[0]
            for i, own in enumerate(self.statistics)
            if np.any(own)
        )


def reduce_cases(model: Model, cases: Cases, *, keep_barren: bool = False) -> Reduction:
    """Reduce one batch. `keep_barren` keeps the gaps that have no observed descendant, as textbook EM does.

    Leaving them out changes neither the likelihood nor its optima, but makes pieces smaller and EM quicker.
    """
    n_cases = cases.total
    cases = as_reduced(model, counted(model, cases))
    graph = model._graph
    layout = model._layout
    bounds = cases.bounds
    weights = cases.frequencies
    over_time = len(graph.at_step) > 1 or len(bounds) != len(cases) + 1
    statistics = [n.no_statistics for n in layout.nodes]
    if over_time:
        counts = np.zeros(layout.n_cells)
        incomplete = np.diff(bounds) > 0
    else:
        counts, incomplete = complete_counts(model, cases)
    for family in np.flatnonzero(((graph.nodes >= 0) | over_time) & ~graph.keeps_cases):
        chosen, values = complete_values(graph, family, cases)
        if (at := graph.nodes[family]) < 0:
            counts += np.bincount(cells_of(graph, family, values), weights[chosen], layout.n_cells)
        else:
            statistics[at] = statistics[at] + layout.nodes[at].statistics(
                layout.nodes[at].design(values), weights[None, chosen]
            )
    units = np.flatnonzero(incomplete | (graph.keeps_cases.any() and np.diff(bounds) > 0))
    units = units[weights[bounds[units]] > 0]
    wanted = (graph.n_states > 0) & keep_barren
    if over_time:  # the textbook's steps fill in states, but not symbols
        wanted &= np.bincount(graph.members[graph.lags > 0], minlength=len(wanted)) > 0
    runs = chunks(len(units), len(graph.members) * len(cases) / max(len(bounds) - 1, 1) / 4)
    each = [cut(model, cases, units[some], wanted[:, None]).pieces.distinct()[0] for some in runs]
    return Reduction(counts, Pieces.none(model).joined(*each), n_cases, tuple(statistics))


def as_reduced(model: Model, cases: Cases) -> Cases:
    """A variable with one state is never unknown."""
    if not (is_certain := model._graph.n_states == 1).any():
        return cases
    return replace(cases, codes=np.where(is_certain[:, None], np.int16(0), cases.codes))


class Cut(NamedTuple):
    """Pieces that are not merged, and where they are from."""

    pieces: Pieces
    units: Ints
    """By piece: its case or sequence."""
    cases: Ints
    """By use of a family: the case or step of its child."""


def complete_counts(model: Model, cases: Cases) -> tuple[Floats, Bools]:
    """N(x,u) over a network's fully observed families, and which cases have a gap."""
    weights = np.zeros(0) if cases.weights is None else np.require(cases.weights, float, ["C", "W"])
    return count_families(_codes(cases), weights, _marks(cases), model._graph)


def cut(model: Model, cases: Cases, units: Ints, wanted: Bools | None = None, *, whole: bool = False) -> Cut:
    """See `cut_pieces`."""
    marks = _marks(cases)
    graph = model._graph
    if marks.size and (unknown := marks & (cases.codes == GAP) & (cases.frequencies > 0)).any():
        variable, case = np.argwhere(unknown)[0]
        raise DirinetError(
            f"In {cases.describe(int(case))}, {model.variables[variable]!r} is marked as set by "
            "intervention, but its value is missing. Give the value that it was set to."
        )
    bits = (
        np.zeros((0, 0), np.int64)
        if cases.numbers is None
        else np.require(cases.numbers, float, ["C", "W"]).view(np.int64)
    )
    wanted = np.zeros((len(cases.codes), 1), bool) if wanted is None else np.require(wanted, bool, ["C", "W"])
    starts, tokens, unit_of, steps = cut_pieces(
        _codes(cases), bits, marks, wanted, graph, cases.bounds, units, whole
    )
    return Cut(Pieces(starts, tokens, cases.frequencies[cases.bounds[unit_of]], model), unit_of, steps)


def _codes(cases: Cases) -> Ints:
    return np.require(cases.codes, np.int16, ["C", "W"])


def _marks(cases: Cases) -> Bools:
    return (
        np.zeros((0, 0), bool) if cases.intervened is None else np.require(cases.intervened, bool, ["C", "W"])
    )
