"""Excel workbooks."""

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, label, position
from dirinet.core.limits import enforce
from dirinet.formats.tables.batches import Batch, cell_text
from dirinet.formats.tables.header import SAMPLE_RECORDS, Header, Record, find_header
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.records import Block, Sheet
from dirinet.formats.tables.wanted import Wanted

_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_PADDED = re.compile("00+")


def workbook_batches(
    stream: IO[bytes], source: str, origin: str, wanted: Wanted, options: Options
) -> Iterator[Batch]:
    has_merged_cells, has_formulas = _features(stream, source)
    with closing(_open(stream, source, read_only=True, data_only=True)) as book:
        page, header, notices = _choose(book, source, wanted, options)
        source = f"the sheet {page.title!r} of {source}"
        header = header.checked(source, "row", options, wanted.nameless)
        sheet = Sheet(source, origin, header, wanted, options, notices=notices)
        if has_formulas:
            with closing(_open(stream, source, read_only=True)) as formulas:
                _refuse_unsaved(page, formulas[page.title], sheet)
        records = list(_records(page, source))
    if has_merged_cells:  # only openpyxl's slow reader knows of them
        for cells in _open(stream, source)[page.title].merged_cells.ranges:
            if cells.min_row > header.end:
                _fill(records[cells.min_row - 1 : cells.max_row], cells, len(header.names))
    return sheet.batches([Block.of(records[header.end :], len(header.names))])


def _features(stream: IO[bytes], source: str) -> tuple[bool, bool]:
    """Whether the workbook has merged cells, and formulas. Each costs another reading."""
    with zipfile.ZipFile(stream) as archive:
        parts = [part for part in archive.infolist() if part.filename.startswith("xl/")]
        if not parts:
            raise DirinetError(f"{source} is a zip archive but not an xlsx workbook. Unpack it.")
        remedy = "Save the sheet as CSV, which is read in batches."
        size = sum(part.file_size for part in archive.infolist())
        enforce("memory_bytes", 2 * size, f"Unpacking {source}", remedy)
        xml = b"".join(archive.read(part) for part in parts if "sheets/" in part.filename)
    ranges = [openpyxl.utils.range_boundaries(found.decode()) for found in _MERGED.findall(xml)]
    merged = sum((right - left + 1) * (bottom - top + 1) for left, top, right, bottom in ranges)
    enforce("memory_bytes", bool(merged) * 10 * size + 400 * merged, f"The merged cells of {source}", remedy)
    return bool(merged), bool(_FORMULA.search(xml))


def _open(stream: IO[bytes], source: str, **how: bool) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles and extensions, which hold no data
            return openpyxl.load_workbook(stream, keep_links=False, **how)
    except Exception as error:
        raise _unreadable(source, error) from error


def _fill(records: list[Record], merged: Any, width: int) -> None:
    """Put the value of a merged range in all its cells."""
    first = merged.min_col - 1
    value = records[0].cells[first : first + 1] if records else []
    for _, cells in records if value and first < width else ():
        cells += [""] * (width - len(cells))
        cells[first : min(merged.max_col, width)] = value * (min(merged.max_col, width) - first)


def _unreadable(source: str, error: Exception) -> Exception:
    """openpyxl has no error type of its own, so only faults of the archive or its XML count as damage."""
    if isinstance(error, MemoryError | ImportError):
        return error
    if isinstance(error, zipfile.BadZipFile | zlib.error | EOFError | SyntaxError):
        return DirinetError(
            f"{source} is damaged ({error!s:.100}). Open it in a spreadsheet and save it again."
        )
    return DirinetError(
        f"openpyxl failed on {source} ({type(error).__name__}: {error!s:.100}). Save the sheet as CSV."
    )


def _refuse_unsaved(values: Any, formulas: Any, sheet: Sheet) -> None:
    """A formula in the header or in a wanted column needs its value. An empty one is real only as text."""
    formulas.reset_dimensions()
    cells = (itertools.chain.from_iterable(page.iter_rows()) for page in (values, formulas))
    for saved, cell in zip(*cells, strict=True):
        if cell.data_type != "f" or saved.value is not None or saved.data_type != "n":
            continue
        is_case = cell.row > sheet.header.end
        if cell.row == sheet.header.line or (is_case and cell.column - 1 in sheet.match.positions.values()):
            raise DirinetError(
                f"The cell {cell.coordinate} of {sheet.source} holds a formula whose value was never saved. "
                "Open the workbook in a spreadsheet and save it again."
            )


def _choose(book: Any, source: str, wanted: Wanted, options: Options) -> tuple[Any, Header, tuple[str, ...]]:
    """The sheet asked for, or else the visible one that has the most of the wanted columns; and a notice."""
    sheet = options.sheet
    pages = book.worksheets
    titles = [label(page.title) for page in pages]
    if sheet is None:
        pages = [page for page in pages if page.sheet_state == "visible"]
    elif label(sheet) in map(str, range(1, len(pages) + 1)) and (
        isinstance(sheet, int) or find(sheet, titles) is None
    ):
        pages = [pages[int(label(sheet)) - 1]]
    else:
        pages = [pages[position(sheet, titles, f"a sheet of {source} (their numbers start at 1)")]]
    tables = {}
    for page in pages:
        sample = list(itertools.islice(_records(page, source), SAMPLE_RECORDS + (options.skip or 0)))
        width = max((len(record.cells) for record in sample), default=0)
        sample = [Record(line, [*cells, *[""] * (width - len(cells))]) for line, cells in sample]
        if header := find_header(sample, wanted.expected, options):
            tables[page] = header
    if not tables:
        empty = source if sheet is None else f"The sheet {pages[0].title!r} of {source}"
        raise DirinetError(f"{empty} is empty. A table needs at least a row of column names at its top.")
    merits = {page: (header.known, len(header.names) > 1) for page, header in tables.items()}
    page, *equals = [page for page, merit in merits.items() if merit == max(merits.values())]
    if equals:
        raise DirinetError(
            f"The table could be any of the sheets {listing(own.title for own in [page, *equals])} of "
            f"{source}. Choose one with `sheet=` (--sheet)."
        )
    others = listing(other.title for other in tables if other is not page)
    notice = (
        f"Read the sheet {page.title!r} of {source}, and not {others}. Choose one with `sheet=` (--sheet)."
    )
    return page, tables[page], (notice,) if others else ()


def _records(page: Any, source: str) -> Iterator[Record]:
    page.reset_dimensions()  # some programs state them wrongly, which would cut the table short
    try:
        for line, row in enumerate(page.iter_rows(), 1):
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield Record(line, cells)
    except Exception as error:
        raise _unreadable(source, error) from error


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return "" if cell.data_type == "e" else unescape(value).replace("\r\n", "\n")
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code such as 01 is shown with its zeros
    return cell_text(float(f"{value:.15g}") if isinstance(value, float) else value)
