"""Cases as integer codes and numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Index, Ints, starts_of
from dirinet.core.network.families import STATIC, Families
from dirinet.core.progress import checkpoint

GAP = -1
MOST_CASES_KEPT = 200_000
"""A fit keeps up to this many rows beside their reduction, for analyses that go case by case."""


def _numbered(case: int) -> str:
    return f"case {case + 1}"


def _among(describe: Callable[[int], str], chosen: Ints, case: int) -> str:
    return describe(int(chosen[case]))


def end_to_end(describers: Sequence[Callable[[int], str]], starts: Ints, case: int) -> str:
    """Describe a case among those of several batches."""
    at = int(np.searchsorted(starts, case, side="right")) - 1
    return describers[at](case - int(starts[at]))


@dataclass(frozen=True, eq=False)
class Cases:
    """A batch of cases, with one line of `codes` for each variable of the network, in its order."""

    codes: NDArray[np.int16]
    """(variables, cases), C-contiguous: the position of each value among the states, or `GAP`."""
    weights: Floats | None = None
    """(cases,) frequencies. None means that each case counts once."""
    intervened: Bools | None = None
    """(variables, cases): whether the value was set by an intervention. None means never."""
    describe: Callable[[int], str] = _numbered
    """Where the user finds a case, given its position here: "line 7 of 'a.csv'"."""
    numbers: Floats | None = None
    """(numeric variables, cases) in the network's order. Their codes are 0, or `GAP`, which overrides
    these."""

    def __len__(self) -> int:
        return self.codes.shape[1]

    def __add__(self, other: Any) -> "Cases":
        return concatenate([self, other])

    @property
    def frequencies(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def total(self) -> float:
        """How many cases these stand for."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def was_set(self) -> Bools:
        """`intervened`, also where that is None."""
        return np.broadcast_to(False, self.codes.shape) if self.intervened is None else self.intervened

    @property
    def is_observed(self) -> Bools:
        """(variables, cases) the values that are neither gaps nor set."""
        return (self.codes != GAP) & ~self.was_set

    @property
    def bounds(self) -> Ints:
        """Where each independent unit starts, then where the last one ends. Here a unit is one case."""
        return np.arange(len(self) + 1)

    def values(self, graph: Families, variable: Index) -> np.ndarray:
        """(cases,) a variable's codes, or its numbers."""
        line = graph.number_lines[variable]
        return self.codes[variable] if line < 0 or self.numbers is None else self.numbers[line]

    def assign(self, graph: Families, variable: Index, chosen: Any, values: Any) -> None:
        """Give a variable these codes or numbers in the chosen cases, in place."""
        self.codes[variable, chosen] = 0
        self.values(graph, variable)[chosen] = values

    def without(self, graph: Families, dropped: Bools) -> "Cases":
        """With gaps for the values that are `dropped`: by variable, or by variable and case."""
        dropped = dropped if dropped.ndim == 2 else dropped[:, None]
        codes = np.where(dropped, np.int16(GAP), self.codes)
        numbers = self.numbers
        if numbers is not None:
            numbers = np.where(codes[graph.n_states == 0] == GAP, np.nan, numbers)
        marks = None if self.intervened is None else self.intervened & ~dropped
        return replace(self, codes=codes, numbers=numbers, intervened=marks)

    def select(self, chosen: Ints) -> "Cases":
        """The chosen units of `bounds`: cases here, and whole sequences over time."""
        return self.take(chosen)

    def take(self, chosen: Ints) -> "Cases":
        """The chosen cases, which keep their descriptions."""
        return Cases(
            np.ascontiguousarray(self.codes[:, chosen]),
            None if self.weights is None else self.weights[chosen],
            None if self.intervened is None else np.ascontiguousarray(self.intervened[:, chosen]),
            partial(_among, self.describe, chosen),
            None if self.numbers is None else np.ascontiguousarray(self.numbers[:, chosen]),
        )

    def one_by_one(self) -> "Cases":
        """Each row repeated as often as its weight says. The weights must be whole numbers."""
        return replace(self.take(np.repeat(np.arange(len(self)), self.frequencies.astype(int))), weights=None)

    def distinct(self) -> tuple["Cases", Ints]:
        """Equal cases merged, in order of first sight with weights added, and where each case went."""
        from dirinet.core.distinct import distinct_columns

        marks = self.codes if self.intervened is None else np.vstack([self.codes, self.intervened])
        if self.numbers is not None:
            marks = np.vstack([marks, np.ascontiguousarray(self.numbers.T).view(np.int16).T])
        group, firsts = distinct_columns(marks)
        weights = np.bincount(group, self.frequencies, len(firsts)).astype(float)
        return replace(self.take(firsts), weights=weights), group


def concatenate(batches: list[Cases]) -> Cases:
    """One batch from several, of which there is at least one."""
    if len(batches) == 1:
        return batches[0]
    starts = starts_of([len(batch) for batch in batches])
    describe = partial(end_to_end, [batch.describe for batch in batches], starts)
    weights = intervened = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate([batch.frequencies for batch in batches])
    if any(batch.intervened is not None for batch in batches):
        marks = [np.zeros(b.codes.shape, bool) if b.intervened is None else b.intervened for b in batches]
        intervened = np.hstack(marks)
    numbers = (
        None
        if batches[-1].numbers is None
        else np.hstack([b.numbers for b in batches if b.numbers is not None])
    )
    return Cases(np.hstack([batch.codes for batch in batches]), weights, intervened, describe, numbers)


def has_gaps(cases: Cases) -> bool:
    return bool(((cases.codes == GAP).any(axis=0) & (cases.frequencies > 0)).any())


def with_positive_weights(cases: Cases) -> Cases:
    """The cases without those of weight 0, which count for nothing."""
    return cases if cases.frequencies.all() else cases.take(np.flatnonzero(cases.frequencies))


def family_places(graph: Families, family: Index, cases: Cases) -> list[Any]:
    """For each member, the case that holds its value, wherever the family applies and its child was not
    set."""
    child = graph.child(family)
    lags = graph.lags[graph.of(family)]
    if len(graph.at_step) == 1 and cases.intervened is None:
        return [slice(None)] * len(lags)
    bounds = cases.bounds
    here = np.zeros(len(cases), bool)
    applies = graph.at_step[:, child] == family
    here[:] = applies[-1]
    for step in range(len(applies) - 1):
        here[(bounds[:-1] + step)[np.diff(bounds) > step]] = applies[step]
    at = np.flatnonzero(here if cases.intervened is None else here & ~cases.intervened[child])
    return [
        bounds[np.searchsorted(bounds, at, side="right") - 1] if lag == STATIC else at - lag for lag in lags
    ]


def complete_values(graph: Families, family: Index, cases: Cases) -> tuple[Ints, list[np.ndarray]]:
    """The cases in which a family has no gap, and each member's values there, as (1, cases, 1)."""
    checkpoint()
    members = graph.members[graph.of(family)]
    places = family_places(graph, family, cases)
    known = reduce(np.logical_and, (cases.codes[v][at] != GAP for v, at in zip(members, places, strict=True)))
    chosen = slice(None) if known.all() else np.flatnonzero(known)
    values = [
        cases.values(graph, v)[at][chosen][None, :, None] for v, at in zip(members, places, strict=True)
    ]
    return np.arange(len(cases))[places[-1]][chosen], values


def cells_of(graph: Families, family: Index, values: Sequence[np.ndarray]) -> Ints:
    """The cell of a family's table that each of its `complete_values` uses."""
    offsets = (
        stride * codes.ravel().astype(np.int64)
        for stride, codes in zip(graph.strides[graph.of(family)], values, strict=True)
    )
    return graph.table_starts[family] + sum(offsets)
