"""Sequences as integer codes, and the account of what was read to get them."""

from dataclasses import dataclass, replace

import numpy as np

from dirinet.core.arrays import Bools, Ints, spans, starts_of
from dirinet.core.data.cases import GAP, Cases, concatenate
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import listing
from dirinet.core.text import counted


@dataclass(frozen=True, eq=False, kw_only=True)
class Sequences(Cases):
    """Sequences end to end. Each case is a step, with its sequence's weight."""

    starts: Ints
    """Sequence `i` is the steps `starts[i]:starts[i + 1]`, and may be empty."""
    names: np.ndarray
    """(sequences,) their labels, or numbers from 1."""
    times: np.ndarray
    """(steps,) their labels, or numbers from 1 within each sequence."""

    @property
    def bounds(self) -> Ints:
        return self.starts

    @property
    def total(self) -> float:
        """The weight of the steps that show anything."""
        return float(self.frequencies[(self.codes != GAP).any(axis=0)].sum())

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def sequence_of(self) -> Ints:
        """(steps,)"""
        return np.repeat(np.arange(len(self.names)), self.lengths)

    @property
    def is_first(self) -> Bools:
        """(steps,) whether a step opens its sequence."""
        return np.diff(self.sequence_of, prepend=-1) > 0

    def one_by_one(self) -> "Sequences":
        filled = np.flatnonzero(self.lengths)
        copies = self.frequencies[self.starts[filled]].astype(int)
        return replace(self.select(np.repeat(filled, copies)), weights=None)

    def select(self, chosen: Ints) -> "Sequences":
        """The chosen sequences."""
        steps = spans(self.starts, chosen)
        starts = starts_of(self.lengths[chosen])
        return Sequences(
            **vars(self.take(steps)), starts=starts, names=self.names[chosen], times=self.times[steps]
        )

    def extended(self, future: Cases, steps: int) -> "Sequences":
        """Each sequence with `steps` more of the `future` cases after it."""
        ends = np.repeat(self.starts[1:], steps)
        order = np.insert(np.arange(len(self)), ends, len(self) + np.arange(len(future)))
        both = concatenate([self, future]).take(order)
        return Sequences(**vars(both), starts=starts_of(self.lengths + steps), names=self.names, times=order)

    def __add__(self, other: "Sequences") -> "Sequences":
        """Numbered sequences are numbered on, and labelled ones keep their labels."""
        numbered = self.names.dtype.kind == other.names.dtype.kind == "i"
        return Sequences(
            **vars(concatenate([self, other])),
            starts=np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
            names=np.concatenate([self.names, other.names + len(self.names) if numbered else other.names]),
            times=np.concatenate([self.times, other.times]),
        )


@dataclass(frozen=True)
class SequenceSummary(DataSummary):
    """`cases` is the weight of all steps, skipped ones too, and `gaps` that of the missing symbols."""

    sequences: int = 0
    """How many were read, whatever their weights."""
    empty_sequences: int = 0

    def __add__(self, other: DataSummary) -> "SequenceSummary":
        assert isinstance(other, SequenceSummary)
        return SequenceSummary(
            **vars(super().__add__(other)),
            sequences=self.sequences + other.sequences,
            empty_sequences=self.empty_sequences + other.empty_sequences,
        )

    def __str__(self) -> str:
        empty = f" ({self.empty_sequences:,} empty)" if self.empty_sequences else ""
        rows = "" if self.cases == self.rows else f", from {counted(self.rows, 'row')}"
        gaps = sum(self.gaps.values())
        parts = [
            f"{counted(self.cases, 'step')} in {counted(self.sequences, 'sequence')}{empty}{rows}",
            counted(gaps, "gap") if gaps else "no gaps",
        ]
        if self.unused_columns:
            parts.append(f"columns not used: {listing(self.unused_columns)}")
        return "; ".join(filter(None, [*parts, self.skipped]))


def numbered(cases: Cases, length: int) -> Sequences:
    """Cases as sequences of equal length, numbered from 1."""
    n = len(cases) // length
    return Sequences(
        **vars(cases),
        starts=length * np.arange(n + 1),
        names=np.arange(1, n + 1),
        times=np.tile(np.arange(1, length + 1), n),
    )
