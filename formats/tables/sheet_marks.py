"""What openpyxl's quick reader passes over in a sheet's XML: merged cells, and unsaved formulas."""

import re
from collections.abc import Iterator
from typing import Any

from dirinet.formats.tables.header import Record

_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]{1,3}[0-9]+:[A-Z]{1,3}[0-9]+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
# A cell with a formula, then no value. An empty value is a real one only if its type is text.
_UNSAVED = re.compile(
    rb'<(?:\w+:)?c\s(?=[^>]*\br="([A-Z]{1,3}[0-9]+)")(?![^>]*\bt="str")[^>]*>\s*'
    rb"<(?:\w+:)?f(?:\s[^>]*)?(?:/>|>[^<]*</[\w:]+>)\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></[\w:]+>)?\s*</(?:\w+:)?c>"
)


class Marks:
    """Rows are numbered from 1 and columns from 0."""

    def __init__(self, page: Any) -> None:
        from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

        with page._get_source() as part:
            xml = part.read()
        self.merged = [range_boundaries(found.decode()) for found in _MERGED.findall(xml)]
        names = map(bytes.decode, _UNSAVED.findall(xml) if _FORMULA.search(xml) else [])
        self.unsaved = {name: coordinate_to_tuple(name) for name in names}

    def first_unsaved(self, header_row: int, last_skipped: int, columns: set[int]) -> str | None:
        """The first formula without a value in these columns of the cases, or in the header."""
        for name, (row, column) in self.unsaved.items():
            if row == header_row or (row > last_skipped and column - 1 in columns):
                return name
        return None

    def filled(self, records: Iterator[Record], width: int) -> Iterator[Record]:
        """The records, with the value of each merged range that starts among them in all its cells."""
        starting: dict[int, list[tuple[range, int]]] = {}
        for left, top, right, bottom in self.merged:
            starting.setdefault(top, []).append((range(left - 1, min(right, width)), bottom))
        running: list[tuple[range, int, str]] = []
        for line, cells in records:
            running = [(columns, bottom, text) for columns, bottom, text in running if bottom >= line]
            running += [(c, end, cells[c.start]) for c, end in starting.get(line, ()) if c.start < len(cells)]
            if running:
                cells = [*cells, *[""] * (width - len(cells))]
                for columns, _, text in running:
                    cells[columns.start : columns.stop] = [text] * len(columns)
            yield Record(line, cells)
