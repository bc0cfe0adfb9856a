"""Excel workbooks."""

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import find, label, position
from dirinet.core.limits import enforce
from dirinet.formats.tables.batches import Batch, cell_text
from dirinet.formats.tables.header import SAMPLE_RECORDS, Header, Record, check_skip, find_header, is_blank
from dirinet.formats.tables.numerals import marked_if_unclear
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.records import Sheet
from dirinet.formats.tables.sheet_marks import Marks
from dirinet.formats.tables.wanted import Wanted

_PADDED = re.compile("00+")


def workbook_batches(
    stream: IO[bytes], source: str, origin: str, wanted: Wanted, options: Options
) -> Iterator[Batch]:
    book = _open(stream, source)
    try:
        page, header = _choose(book, source, wanted, options)
        source, marks = f"the sheet {page.title!r} of {source}", Marks(page)
        _refuse_unsaved(marks, header, set(), source)
        header.check(source, "row", options)
        header = header.with_nameless() if wanted.nameless else header
        table = Sheet(source, origin, header, wanted.match(header.names, source))
        _refuse_unsaved(marks, header, set(table.match.positions.values()), source)
        cases = itertools.islice(_records(page, source), header.end, None)
        records = _padded(marks.filled(cases, len(header.names)), header)
        batches = table.batches(_blanks_as_gaps(records) if len(header.names) == 1 else records)
        first = next(batches)
        yield replace(first, skipped=first.skipped + header.end - bool(header.line))
        yield from batches
    finally:
        book.close()


def _open(stream: IO[bytes], source: str) -> Any:
    import openpyxl

    with zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise DirinetError(
            f"{source} is a zip archive but not an xlsx workbook. Unpack it, or save it as xlsx."
        )
    unpacked = sum(part.file_size for part in parts)
    enforce(
        "memory_bytes", unpacked, f"Unpacking {source}", "Save the sheet as CSV, which is read in batches."
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles and extensions, which hold no data
            return openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    except Exception as error:
        raise _unreadable(source, error) from error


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


def _refuse_unsaved(marks: Marks, header: Header, columns: set[int], source: str) -> None:
    if cell := marks.first_unsaved(header.line, header.end, columns):
        raise DirinetError(
            f"The cell {cell} of {source} holds a formula whose value was never saved. Open the workbook in "
            "a spreadsheet and save it again."
        )


def _choose(book: Any, source: str, wanted: Wanted, options: Options) -> tuple[Any, Header]:
    """The sheet asked for, or else the first visible one that has the most of the wanted columns."""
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
    tables = []
    for page in pages:
        sample = list(itertools.islice(_records(page, source), SAMPLE_RECORDS + (options.skip or 0)))
        width = max((len(record.cells) for record in sample), default=0)
        sample = [Record(line, [*cells, *[""] * (width - len(cells))]) for line, cells in sample]
        if header := find_header(sample, wanted.expected, options):
            tables.append((page, header, len(sample)))
    if not tables:
        empty = source if sheet is None else f"The sheet {pages[0].title!r} of {source}"
        raise DirinetError(f"{empty} is empty. A table needs at least a row of column names at its top.")
    page, header, rows = max(tables, key=lambda table: (table[1].known, len(table[1].names) > 1))
    check_skip(header, rows, source)
    if others := [other.title for other, *_ in tables if other is not page]:
        notify(
            f"Read the sheet {page.title!r} of {source}, and not {listing(others)}. "
            "Choose a sheet with `sheet=` (--sheet)."
        )
    return page, header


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
        return "" if value == "#N/A" else marked_if_unclear(value)
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code such as 01 is shown with its zeros
    return cell_text(float(f"{value:.15g}") if isinstance(value, float) else value)


def _padded(records: Iterator[Record], header: Header) -> Iterator[Record]:
    """A sheet has no ragged rows: cells that were never filled in are empty."""
    for line, cells in records:
        yield Record(line, [*cells, *[""] * (len(header.names) - len(cells))] if cells else [])


def _blanks_as_gaps(records: Iterator[Record]) -> Iterator[Record]:
    """For a table of one column: empty rows between values get an empty cell, and the others none."""
    blanks, started = range(0), False
    for record in records:
        if is_blank(record.cells):
            blanks = range(blanks.start if blanks else record.line, record.line + 1)
            continue
        yield from (Record(line, [""] if started else []) for line in blanks)
        yield record
        blanks, started = range(0), True
    yield from (Record(line, []) for line in blanks)
