"""Sequences given as lists or arrays, turned into columns for the reader of tables."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.errors import DirinetError
from dirinet.core.text import counted
from dirinet.formats.tables.batches import Batch, Place, cell_text
from dirinet.formats.tables.sources import File, Frame
from dirinet.formats.tables.wanted import Wanted

SOURCE = "the sequences"


@dataclass(frozen=True, eq=False)
class _StepPlace(Place):
    starts: Any = None

    def __call__(self, row: int) -> str:
        step = self.numbers[row] - 1
        sequence = int(np.searchsorted(self.starts, step, side="right"))
        return f"step {step - self.starts[sequence - 1] + 1} of sequence {sequence}"


@dataclass(frozen=True)
class Steps(Frame):
    """Columns of steps, whose rows are named by step and sequence."""

    starts: Any = None

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        for batch in super().batches(wanted):
            place = _StepPlace(SOURCE, "step", batch.place.numbers, starts=self.starts)
            yield replace(batch, place=place, origin=SOURCE)


def is_listed(data: Any) -> bool:
    """Whether `data` is sequences as such, and not a table, records or a list of files."""
    if isinstance(data, list | tuple) and data:
        is_path = (
            isinstance(p, os.PathLike | File) or (isinstance(p, str) and os.path.isfile(p)) for p in data
        )
        return not (isinstance(data[0], Mapping) or all(is_path))
    if getattr(data, "name", None) and hasattr(data, "iloc") and not hasattr(data, "columns"):
        return len(data) > 0 and _is_run(data.iloc[0])  # a named Series of symbols is a column
    return _is_run(data)


def as_sequences(data: Any, what: str, *, flat_text: bool = True) -> list[Any]:
    """A list of sequences. A flat list of symbols is one; with text, only if `flat_text` allows."""
    if not _is_run(data):
        raise DirinetError(f"With lists of sequences, {what} must be lists too, not {data!r:.60}.")
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "iufb":
        return [data]
    items = list(data)
    nested = [_is_run(item) for item in items]
    if all(nested):
        return items
    odd = [isinstance(item, Iterable) and not isinstance(item, str | bytes) for item in items]
    if any(odd):
        at = nested.index(False) if any(nested) else odd.index(True)
        raise DirinetError(f"Sequence {at + 1} of {what} is {items[at]!r:.60}. Each sequence must be a list.")
    if not flat_text and any(isinstance(item, str) for item in items):
        raise DirinetError(
            f"The data is a flat list of text, starting {items[:3]!r:.80}. If it is one sequence, write "
            "[data]. If each letter is a step, write [list(text) for text in data]. If these are files, "
            "they do not all exist."
        )
    return [items]


def starts_in(sequences: Sequence[Any]) -> Ints:
    return starts_of([len(sequence) for sequence in sequences])


def end_to_end(sequences: Sequence[Any]) -> Any:
    """All the steps, as an array if they are numbers of one shape, and otherwise as a list."""
    filled = [sequence for sequence in sequences if len(sequence)]
    numeric = all(isinstance(s, np.ndarray) and s.dtype.kind in "iuf" and not np.ma.isMA(s) for s in filled)
    if filled and numeric and len({sequence.shape[1:] for sequence in filled}) == 1:
        return np.concatenate(filled)
    steps = list(chain.from_iterable(s.tolist() if hasattr(s, "tolist") else s for s in filled))
    return np.array(steps) if set(map(type, steps)) == {int} else steps


def channels_of(steps: Any, expected: int | None, starts: Ints) -> list[Any]:
    """A column for each of a step's symbols. `expected` is their number, if the model has settled it."""
    if isinstance(steps, np.ndarray) and steps.ndim <= 2:
        columns = list(steps.T) if steps.ndim == 2 else [steps]
        if columns and len(columns) == (expected or len(columns)):
            return columns
    if (expected or 1) == 1 and not any(
        issubclass(t, list | tuple | np.ndarray) for t in set(map(type, steps))
    ):
        return [steps]
    width = expected or max(1, next(len(step) for step in steps if _is_run(step)))
    rows = []
    for at, step in enumerate(steps):
        row = step if _is_run(step) else [step] if cell_text(step) else [None] * width
        if len(row) != width:
            place = _StepPlace(SOURCE, "step", [at + 1], starts=starts)(0)
            raise DirinetError(
                f"Each step needs {counted(width, 'symbol')}, but {place} has {len(row)}: {step!r:.60}. "
                "Write None for a symbol that is missing."
            )
        rows.append(row)
    return [[row[channel] for row in rows] for channel in range(width)]


def _is_run(value: Any) -> bool:
    if isinstance(value, Sequence):
        return not isinstance(value, str | bytes)
    return hasattr(value, "tolist") and getattr(value, "ndim", 0) > 0 and not hasattr(value, "columns")
