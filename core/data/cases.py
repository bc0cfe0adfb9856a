"""Cases as integer codes, and the account of what was read to get them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Ints

GAP = -1
MOST_CASES_KEPT = 200_000
"""A fit keeps up to this many rows beside their reduction, for analyses that go case by case."""


def _numbered(case: int) -> str:
    return f"case {case + 1}"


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

    def __len__(self) -> int:
        return self.codes.shape[1]

    def __add__(self, other: Any) -> "Cases":
        return concatenate([self, other])

    @property
    def frequencies(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, chosen: Ints) -> "Cases":
        """The chosen cases, which keep their descriptions."""
        return Cases(
            np.ascontiguousarray(self.codes[:, chosen]),
            None if self.weights is None else self.weights[chosen],
            None if self.intervened is None else np.ascontiguousarray(self.intervened[:, chosen]),
            lambda case: self.describe(int(chosen[case])),
        )

    def distinct(self) -> tuple["Cases", Ints]:
        """Equal cases merged, in order of first sight with weights added, and where each case went."""
        from dirinet.core.distinct import distinct_columns

        marks = self.codes if self.intervened is None else np.vstack([self.codes, self.intervened])
        group, firsts = distinct_columns(marks)
        weights = np.bincount(group, self.frequencies, len(firsts)).astype(float)
        return replace(self.take(firsts), weights=weights), group


def concatenate(batches: list[Cases]) -> Cases:
    """One batch from several, of which there is at least one."""
    if len(batches) == 1:
        return batches[0]
    ends = np.cumsum([len(batch) for batch in batches])
    describers = [batch.describe for batch in batches]

    def describe(case: int) -> str:
        at = int(np.searchsorted(ends, case, side="right"))
        return describers[at](case - (int(ends[at - 1]) if at else 0))

    weights = intervened = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate([batch.frequencies for batch in batches])
    if any(batch.intervened is not None for batch in batches):
        marks = [np.zeros(b.codes.shape, bool) if b.intervened is None else b.intervened for b in batches]
        intervened = np.hstack(marks)
    return Cases(np.hstack([batch.codes for batch in batches]), weights, intervened, describe)


def has_gaps(cases: Cases) -> bool:
    return bool(((cases.codes == GAP).any(axis=0) & (cases.frequencies > 0)).any())


def with_positive_weights(cases: Cases) -> Cases:
    """The cases without those of weight 0, which count for nothing."""
    return cases if cases.frequencies.all() else cases.take(np.flatnonzero(cases.frequencies))
