"""From records of text to batches, one row at a time: the rules for empty, ragged and repeated rows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.core.text import counted
from dirinet.formats.tables.batches import Batch, Column, Place, rows_per_batch, text_column
from dirinet.formats.tables.header import Header, Record, is_blank
from dirinet.formats.tables.numerals import UnclearNumber
from dirinet.formats.tables.safety import unguarded
from dirinet.formats.tables.totals import TAIL_ROWS, with_totals_noted
from dirinet.formats.tables.wanted import Match, unnamed


@dataclass(frozen=True)
class Sheet:
    """A table below its header, in a text file or a workbook."""

    source: str
    origin: str
    header: Header
    match: Match
    separator: str = ""
    """Empty for a workbook."""
    decimal_marks: dict[str, set[str]] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    def batch(self, columns: dict[str, Column], lines: Sequence[int] | np.ndarray, skipped: int) -> Batch:
        if self.separator:
            columns = {name: self._as_written(name, column) for name, column in columns.items()}
        else:
            columns = {
                name: replace(column, is_mark_unknown=UnclearNumber in map(type, column.values))
                for name, column in columns.items()
            }
        return Batch(columns, Place(self.source, self.unit, lines), self.origin, self.match.unused, skipped)

    def _as_written(self, name: str, column: Column) -> Column:
        marks = self.decimal_marks.setdefault(name, set())
        values = column.values
        if "'" in "".join(values):
            values = [unguarded(text) for text in values]
        return Column(values, column.index, separator=self.separator, decimal_marks=marks)

    def batches(self, records: Iterator[Record]) -> Iterator[Batch]:
        """At least one batch. In a table of one column, only a record without any cell is skipped."""
        size = max(rows_per_batch(self.header.length) // 8, 1)  # Python's strings are large
        while True:
            group = list(itertools.islice(records, size))
            yield self._batch_of(group)
            if len(group) < size:
                return

    def _batch_of(self, records: list[Record]) -> Batch:
        width = len(self.header.names)
        kept = [r for r in records if (r.cells if width == 1 else not is_blank(r.cells))]
        nameless: set[int] = set()
        for line, cells in kept:
            if len(cells) != width:
                if self.separator and not self.header.fits(cells):
                    raise self._ragged(line, cells)
                nameless.update(i for i in range(width, len(cells)) if cells[i].strip())
        self._refuse_second_header(kept)
        columns = {name: text_column([r.cells[i] for r in kept]) for name, i in self.match.positions.items()}
        batch = self.batch(columns, np.array([r.line for r in kept], np.int64), len(records) - len(kept))
        batch = replace(batch, unused=batch.unused + tuple(map(unnamed, sorted(nameless))))
        return with_totals_noted(batch, self.unread(kept[-TAIL_ROWS:]))

    def unread(self, records: list[Record]) -> list[list[str]]:
        """The cells of these records in each column that is not wanted."""
        others = sorted(set(range(len(self.header.names))).difference(self.match.positions.values()))
        return [[cells[i] if i < len(cells) else "" for _, cells in records] for i in others]

    def _ragged(self, line: int, cells: Sequence[str]) -> DirinetError:
        width = len(self.header.names)
        remedy = (
            f"Put a cell that contains {self.separator!r} in double quotes, or name the extra column."
            if len(cells) > width
            else "Add the missing cells (an empty one is a gap), or remove the line if it is not a case."
        )
        header = f"the header on line {self.header.line}" if self.header.line else "`names`"
        return DirinetError(
            f"Line {line} of {self.source} has {counted(len(cells), 'cell')}, but {header} has {width}: "
            f"{self.separator.join(cells)!r:.100}. {remedy}"
        )

    def _refuse_second_header(self, rows: list[Record]) -> None:
        """A row that equals the header is a case only if those names are values in other rows too."""
        named = [(i, name) for i, name in enumerate(self.header.names) if name]
        if len(named) < 2:
            return
        copies = rows
        for i, name in named:
            spellings = {text for text in {r.cells[i] for r in copies} if as_name(text) == name}
            copies = [r for r in copies if r.cells[i] in spellings]
        if copies and all(sum(as_name(r.cells[i]) == name for r in rows) == len(copies) for i, name in named):
            if not self.header.line:
                raise DirinetError(
                    f"The names stand in {self.unit} {copies[0].line} of {self.source}, so it has a header. "
                    f"Leave `names` out, or pass over the header with `skip={copies[0].line}`."
                )
            raise DirinetError(
                f"The header is repeated at {self.unit} {copies[0].line} of {self.source}, as happens when "
                f"files are joined. Remove that {self.unit}, or give a folder with the separate files. "
                "If the table has no header, give the names in `names=` (--names)."
            )


def as_name(cell: str) -> str:
    """A cell as a header would have it. A second file's byte order mark also hides its first quote."""
    return label(cell[1:].strip('"') if cell[:1] == "\ufeff" else cell)
