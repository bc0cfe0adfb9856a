"""Rows of a table as every source hands them over: each column's distinct values, and an index."""

import datetime
import decimal
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.labels import label

BATCH_CELLS = 8_000_000
"""About how many cells are encoded and reduced at a time."""


def rows_per_batch(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 16), 1)


class Exact(str):
    """The text of a cell that holds a number, whose point is decimal whatever the file's text has."""


@dataclass(frozen=True, eq=False)
class Column:
    """Work on labels is done once for each distinct value, and on rows only with integers."""

    values: Sequence[str] | np.ndarray
    """Text as written, or an array of numbers. A value need not occur in any row."""
    index: Ints
    """The position of each row's value, or −1 for a null."""
    categorical: bool = False
    """Whether `values` declares the states."""
    is_ordered: bool = False
    """Whether it also declares their order."""
    marks: str = ""
    """The decimal marks that its file shows. Unless there is just one, a number such as 4.097 is unclear."""
    is_point_usual: bool = True
    """Whether a point is decimal if no mark is shown, as in a frame or between commas."""
    is_mark_stated: bool = False
    numbers: Floats | None = None
    """The number behind each value, where the values are a file's labels for numbers."""

    @cached_property
    def labels(self) -> list[str]:
        return [label(value) for value in self.values]

    def spread(self, by_value: Any, null: Any) -> np.ndarray:
        """For each row, the entry of `by_value` that belongs to its value."""
        return np.append(by_value, np.array(null, np.asarray(by_value).dtype))[self.index]

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """How often each value occurs."""
        return np.bincount(self.index.astype(np.intp) + 1, weights, len(self.values) + 1)[1:]

    def tallies(self, chosen: Bools | bool = True) -> Counter[str]:
        """How often each label occurs, among the chosen values."""
        tallies = Counter[str]()
        for text, total in zip(self.labels, (self.totals() * chosen).tolist(), strict=True):
            tallies[text] += total if text else 0
        return +tallies

    def first_row(self, chosen: Bools | Sequence[bool], *, null: bool = False) -> int | None:
        """The first row that holds one of the chosen values (or a null, if asked)."""
        if not (null or np.any(chosen)):
            return None
        rows = np.flatnonzero(self.spread(np.asarray(chosen, bool), null))
        return int(rows[0]) if len(rows) else None

    def text_at(self, row: int) -> str:
        return "" if self.index[row] < 0 else label(self.values[self.index[row]])


def narrow(index: np.ndarray, values: int) -> Ints:
    """`index` in the smallest signed type that holds this many values."""
    return index.astype(np.int8 if values < 2**7 else np.int16 if values < 2**15 else np.int32, copy=False)


def text_column(cells: Sequence[str]) -> Column:
    places = {text: i for i, text in enumerate(dict.fromkeys(cells))}
    index = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    return Column(list(places), narrow(index, len(places)))


def cell_text(value: object) -> str:
    """The text of a typed cell. A date has no time of day unless one was given."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating | decimal.Decimal):
        return "" if value != value else Exact(label(value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise DirinetError(f"The cell {value!r:.60} is not UTF-8. Decode its column first.") from None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return label(value)


@dataclass(frozen=True, eq=False)
class Place:
    """Names a row for the user: "line 7 of 'a.csv'". It can be pickled, and holds no data."""

    source: str
    unit: str
    numbers: Sequence[int] | Ints
    keys: Any = None
    """A data frame's own index, where that says more than the row's number."""

    def __call__(self, row: int) -> str:
        key = "" if self.keys is None else f" (index {cell_text(self.keys[row])})"
        return f"{self.unit} {self.numbers[row]}{key} of {self.source}"

    def part(self, rows: slice) -> "Place":
        return replace(self, numbers=self.numbers[rows], keys=None if self.keys is None else self.keys[rows])


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of one file or frame. Every source yields at least one, which may be empty."""

    columns: dict[str, Column]
    """The wanted columns that are present, under the names by which they were asked for."""
    place: Place
    origin: str
    """The file, folder or frame, as the summary lists it."""
    unused: tuple[str, ...] = ()
    skipped: int = 0
    closing: int = 0
    """How many of the skipped rows are totals or notes at the end."""
    notices: tuple[str, ...] = ()
    """They travel with the rows, since a worker's warnings would not reach the caller."""

    def __len__(self) -> int:
        return len(self.place.numbers)

    @property
    def cells(self) -> int:
        return len(self) * len(self.columns)

    def split(self) -> Iterator["Batch"]:
        """Views of at most `BATCH_CELLS` cells each."""
        step = rows_per_batch(len(self.columns))
        for start in range(0, max(len(self), 1), step):
            rows = slice(start, start + step)
            columns = {name: replace(c, index=c.index[rows]) for name, c in self.columns.items()}
            part = replace(self, columns=columns, place=self.place.part(rows))
            yield replace(part, skipped=0, closing=0) if start else part
