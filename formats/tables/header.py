"""Finding the header among the first records of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import folded, label
from dirinet.formats.tables.batches import Exact
from dirinet.formats.tables.gaps import NUMBER_GAPS
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import Options

SAMPLE_RECORDS = 200
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–%$€£]|°[CF]?|years?|yrs?|months?|weeks?|days?|h|min|USD|EUR|GBP|CHF|mmHg|bpm|lbs?|ft"
    r"|[kcdmµn]?(?:g|m|[lL]|s|mol|Pa|W|J|V|Hz|cal)[²³23]?(?:/\S+)?"
)


class Record(NamedTuple):
    line: int
    """The line on which it starts, from 1."""
    cells: list[str]


@dataclass(frozen=True)
class Header:
    end: int
    """How many records stand above the first case."""
    line: int
    """0 if the names were given, and are not in the file."""
    names: tuple[str, ...]
    """Up to the last column that has a name."""
    length: int
    """Its cells, counting empty ones at the end."""
    row_length: int
    """The usual number of cells in the rows below."""
    known: int
    """How many of the expected names it has."""
    agreement: float
    """The share of the rows below whose length fits it."""
    below: Sequence[Record]
    """The first rows below that are not blank, with their cells stripped."""
    records: int
    """How many records were looked at."""

    @property
    def skipped(self) -> int:
        return self.end - bool(self.line)

    def checked(self, source: str, unit: str, options: Options, nameless: bool) -> "Header":
        """The header with its row of units, or an error if it may be a case or go on in the first cases."""
        rows = [record.cells for record in self.below]
        if self.end > self.records:
            raise DirinetError(f"`skip` passes the end of {source}, or of the part that has its header.")
        header = self._with_nameless() if nameless and rows and self.names[1:] else self
        if options.skip is not None or not self.line:
            return header
        if len(self.names) > 1 and not self.known and _is_like_a_case([self.names, *rows]):
            raise DirinetError(
                f"The column names in {source} look like data: {listing(self.names, 4)}. If the table has "
                "no header, give the names in `names=` (--names); if it has, `skip=0` (--skip 0)."
            )
        if _are_units(rows) and self.below[0].line == self.line + 1:
            return replace(header, end=self.end + 1)
        if count := _exported_headings(rows) or next((n for n in (2, 1) if _are_headings(rows, n)), 0):
            first = self.below[0]
            last = self.below[count - 1]
            where = f"{unit} {first.line}" if count == 1 else f"{unit}s {first.line} and {last.line}"
            raise DirinetError(
                f"The header of {source} seems to go on in {where}: {listing(filter(None, first.cells), 4)}. "
                f"If so, give `skip={count}` (--skip {count}); if that is data, `skip=0`."
            )
        return header

    def _with_nameless(self) -> "Header":
        """With the columns after the last name, as far as the first rows have values in them."""
        filled = max(i + 1 for _, cells in self.below for i, cell in enumerate(cells) if cell)
        width = min(filled, self.length, *(len(cells) for _, cells in self.below))
        return replace(self, names=(*self.names, *[""] * (width - len(self.names))))

    def fits(self, cells: Sequence[str]) -> bool:
        return _fits(cells, len(self.names), self.length)


def _fits(cells: Sequence[str], names: int, length: int) -> bool:
    """A row may differ from the header only by trailing separators."""
    return len(cells) == length or (len(cells) >= names and is_blank(cells[names:]))


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find_header(records: Sequence[Record], expected: Sequence[str], options: Options) -> Header | None:
    """The header of a table that starts with these records, or None if all are blank.

    The shape of the records decides, unless another record holds more of the `expected` names.
    """
    rows = {i: list(map(_stripped, r.cells)) for i, r in enumerate(records) if not is_blank(r.cells)}
    if not rows:
        return None
    sought = set(map(folded, expected))
    at = -1 if options.names else _position(rows, sought)
    end = at + 1 + (options.skip or 0)
    below = {i: cells for i, cells in rows.items() if i >= end}
    cases = list(below.values())
    names = list(options.names or map(label, rows[at]))
    if not options.names and _has_row_names(names, cases):
        names.insert(0, "")
    length = len(names)
    while len(names) > 1 and not names[-1]:
        names.pop()
    return Header(
        end,
        0 if options.names else records[at].line,
        tuple(names),
        length,
        _usual_length(cases) if cases else length,
        len(sought.intersection(map(folded, names))),
        sum(_fits(cells, len(names), length) for cells in cases) / len(cases) if cases else 1.0,
        [Record(records[i].line, cells) for i, cells in below.items()],
        len(records),
    )


def _stripped(cell: str) -> str:
    return cell if isinstance(cell, Exact) else cell.strip()


def _position(rows: dict[int, list[str]], sought: set[str]) -> int:
    """Names outweigh shape, but a case in which a value equals a name is not the header."""
    shaped = _by_shape(rows)
    known = {i: len(sought.intersection(map(folded, cells))) if sought else 0 for i, cells in rows.items()}
    named = max([shaped, *rows], key=known.__getitem__)
    if named <= shaped:
        return named
    between = [cells for i, cells in rows.items() if shaped < i < named]
    table = [cells for i, cells in rows.items() if i >= named]
    if any(_recurring([*table, *between])) or any(any(_recurring([row, *table])) for row in between):
        return shaped
    is_plain = known[named] > 1 or named - 1 not in rows or _stands_out(table)
    return named if is_plain or _filled(rows[shaped]) < max(_filled(table[0]), 2) else shaped


def _usual_length(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _by_shape(rows: dict[int, list[str]]) -> int:
    """The first record that is as full as the table: titles are shorter, or stand apart."""
    order = list(rows)
    length = _usual_length(list(rows.values())[-max(3, len(rows) // 2) :])
    width = max(_filled(cells) for cells in rows.values() if len(cells) == length)

    def is_title(k: int) -> bool:
        cells = rows[order[k]]
        apart = order[k + 1] > order[k] + 1
        above_index = len(cells) == length and not cells[0] and _filled(cells[1:]) == width - 1
        if _filled(cells) < width and not above_index:
            return apart or len(cells) < length or 2 * _filled(cells) <= width
        return (
            width > 1 and apart and (_filled(cells) > width or _stands_out([rows[i] for i in order[k + 1 :]]))
        )

    k = next((k for k in range(len(order) - 1) if not is_title(k)), len(order) - 1)
    # A header that is too short for its rows must not be taken for a title.
    while k and _is_data([rows[i] for i in order[k:]], after_names=_filled(rows[order[k - 1]]) > 1):
        k -= 1
    return order[k]


def _recurring(rows: Sequence[Sequence[str]]) -> list[bool]:
    """For each cell of the first row that is not empty, whether it comes again in its column."""
    return [any(cell in row[i : i + 1] for row in rows[1:]) for i, cell in enumerate(rows[0]) if cell]


def _is_data(rows: Sequence[Sequence[str]], *, after_names: bool) -> bool:
    recurring = _recurring(rows)
    numeric = after_names and all(is_number(cell) for cell in rows[0] if cell)
    return numeric or 2 * sum(recurring) >= len(recurring)


def _is_like_a_case(rows: Sequence[Sequence[str]]) -> bool:
    """Whether most cells of the first row come again below, or are numbers above numbers."""
    first = rows[0]
    second = rows[1] if rows[1:] else []
    numeric = [
        is_number(cell) and all(map(is_number, second[i : i + 1])) for i, cell in enumerate(first) if cell
    ]
    alike = [again or number for again, number in zip(_recurring(rows), numeric, strict=True)]
    is_numbered = list(first) == [str(i) for i in range(len(first))]  # as pandas names columns
    return bool(second) and not is_numbered and 2 * sum(alike) > len(alike)


def _exported_headings(rows: Sequence[Sequence[str]]) -> int:
    """How many of the first rows are the further headings that Qualtrics and SurveyMonkey write."""
    for count, cells in enumerate(rows[:2], 1):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            return count
    prompts = [[cell if cell in ("Response", "Open-Ended Response") else "" for cell in row] for row in rows]
    return int(bool(rows) and not rows[0][0] and any(prompts[0]) and not any(_recurring(prompts)))


def _are_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has no number, and only units above the columns of numbers."""
    if not rows[1:] or any(map(is_number, rows[0])):
        return False
    below = [{cell for row in rows[1:] for cell in row[i : i + 1]} - {""} for i in range(len(rows[0]))]
    units = []
    for cell, others in zip(rows[0], below, strict=True):
        if cell and (values := others - NUMBER_GAPS) and all(map(is_number, values)):
            units.append(cell)
        elif cell in others or (cell and not _UNIT.fullmatch(cell)):
            return False
    return bool(units) and all(map(_UNIT.fullmatch, units))


def _are_headings(rows: Sequence[Sequence[str]], count: int) -> bool:
    """Whether the first rows hold only words of their own, over two columns of numbers or of few labels."""
    top = [["" if cell in NUMBER_GAPS else cell for cell in row] for row in rows[:count]]
    rest = rows[count:]
    if len(rest) < 10 or any(any(_recurring([row, *rest])) or any(map(is_number, row)) for row in top):
        return False
    columns = [[row[i] for row in rest if any(row[i : i + 1])] for i, cell in enumerate(top[-1]) if cell]
    regular = [cells for cells in columns if all(map(is_number, cells)) or 4 * len(set(cells)) <= len(cells)]
    return sum(len(set(cells)) > 1 for cells in regular) > 1


def _stands_out(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row holds only words of its own, above rows that repeat each other's."""
    if len(rows) < 10 or any(_recurring(rows)) or any(map(is_number, rows[0])) or not all(rows[0]):
        return False
    return all(_is_data(rows[k:], after_names=True) for k in (1, 2, 3))


def _has_row_names(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R's `write.table` numbers the rows and leaves that column out of the header."""
    if len(rows) < 3 or not all(names) or any(len(cells) != len(names) + 1 for cells in rows):
        return False
    numbered = all(cells[0] == str(i) for i, cells in enumerate(rows, 1))
    return numbered and len(names) > 1 and any(cells[-1] for cells in rows)
