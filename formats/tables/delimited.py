"""CSV and its relatives. Arrow parses them; this finds the separator, and the line of each row."""

import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import current_limits, enforce
from dirinet.core.text import counted
from dirinet.formats.decoding import assumption, encoding_of
from dirinet.formats.tables.batches import Batch, Column, narrow
from dirinet.formats.tables.header import SAMPLE_RECORDS, Header, Record, find_header
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.records import Block, Sheet, joined
from dirinet.formats.tables.safety import unguarded
from dirinet.formats.tables.wanted import Wanted

BLOCK_BYTES = 1 << 23
_HEAD_BYTES = 1 << 22
_MOST_UNFINISHED = 1 << 26
_MOST_LINES_A_CELL = 1000
_SEPARATORS = "\t;,|"  # where two fit equally, the earlier is less likely to be part of a label
_SEPARATOR_LINE = re.compile(r'"?sep=([\t;,|])"?\s*', re.IGNORECASE)
_ENCODING_REMEDY = "Name the encoding in `encoding=` (--encoding): cp1252, cp1250, cp1251, shift_jis, ..."
_QUOTE_REMEDY = 'Close the quote, and write a quote inside a quoted cell as "".'


def text_batches(
    stream: IO[bytes], source: str, origin: str, wanted: Wanted, options: Options
) -> Iterator[Batch]:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    encoding = options.encoding or encoding_of(head, source, _ENCODING_REMEDY)
    is_assumed = encoding == "cp1252" and not options.encoding
    newline = "\n" if b"\r\r\n" in head else None  # what CRLF becomes in Windows' text mode
    text = _Text(io.TextIOWrapper(stream, encoding, "surrogateescape", newline), source)
    lines = list(itertools.islice(iter(text.line, ""), SAMPLE_RECORDS + (options.skip or 0)))
    if any(line.lower().startswith("@relation ") for line in lines) and not options.names:
        raise DirinetError(f"{source} is in Weka's ARFF format. Save it as CSV.")
    separator, header, above = _dialect(lines, source, wanted.expected, options)
    header = header.checked(source, "line", options, wanted.nameless)
    notices = (assumption(head, source, _ENCODING_REMEDY),) if is_assumed else ()
    sheet = Sheet(source, origin, header, wanted, options, separator, notices)
    text.pending = "".join(lines[above[header.end] :])
    text.separator = separator
    yield from sheet.batches(_blocks(text, sheet, above[header.end] + 1))


class _Text:
    """A file as Arrow needs it: whole lines in UTF-8, with no spaces before a quote."""

    def __init__(self, file: io.TextIOWrapper, source: str) -> None:
        self.file = file
        self.source = source
        self.pending = ""
        self.separator = ","
        self.longest = int(min(current_limits().file_bytes, 1 << 30))

    def line(self) -> str:
        line = self.file.readline(self.longest + 1)
        enforce("file_bytes", len(line), f"One line of {self.source}", "Check that the file is a table.")
        return self._encoded(line.removeprefix("\ufeff")).decode()

    def read(self) -> bytes:
        """A chunk. It ends where the quotes are even, which is outside a cell unless some quote is stray."""
        text = self.pending + self.file.read(BLOCK_BYTES) + self.file.readline(self.longest)
        self.pending = ""
        quotes = text.count('"') if '"' in text else 0
        more: list[str] = []
        while quotes % 2 and len(more) < _MOST_LINES_A_CELL and (line := self.file.readline(self.longest)):
            more.append(line)
            quotes += line.count('"')
        text += "".join(more)
        return self._encoded(_unspaced(text, self.separator))

    def lines(self) -> Iterator[tuple[int, str]]:
        self.file.seek(0)
        return enumerate(self.file, 1)

    def _encoded(self, text: str) -> bytes:
        try:
            text = text.replace("\r", "") if "\r" in text else text
            return text.removesuffix("\x1a").encode()  # DOS ends a file with that mark
        except UnicodeEncodeError:
            line = next(number for number, line in self.lines() if re.search("[\ud800-\udfff]", line))
            raise DirinetError(
                f"Line {line} of {self.source} is not text in {self.file.encoding}. {_ENCODING_REMEDY}"
            ) from None


def _unspaced(text: str, separator: str) -> str:
    if separator == " ":
        return re.sub(r'("[^"]*")|(?<![^ \n]) +| +$', r"\1", text, flags=re.MULTILINE)
    if '"' in text and f'{separator} "' in text:
        return re.sub(rf'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", text)
    return text


def _parsed(
    content: bytes, separator: str, width: int, ragged: Any, coded: Iterable[int] = ()
) -> list[pa.Array]:
    """The columns of the rows of `width` cells, if there are any. Other rows go to `ragged`.

    A cell of one column is null unless it has quotes.
    """
    types = dict.fromkeys(map(str, range(width)), pa.string())
    types |= dict.fromkeys(map(str, coded), pa.dictionary(pa.int32(), pa.string()))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(content) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: ragged.append(row) or "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=width == 1,
            quoted_strings_can_be_null=False,
        ),
        pa.system_memory_pool(),  # Arrow's own reserves a gigabyte, which counts against a `ulimit -v`
    )
    return [column.chunk(0) for column in table.columns] if len(table) else []


def _cells(rows: Sequence[Any], separator: str) -> list[list[str]]:
    """The cells of rows that Arrow set aside, each read at its own width."""
    by_width = {}
    for width in {row.actual_columns for row in rows}:
        text = "\n".join(row.text for row in rows if row.actual_columns == width) + "\n"
        columns = _parsed(text.encode(), separator, width, [])
        by_width[width] = zip(*(column.to_pylist() for column in columns), strict=True)
    return [[unguarded(cell or "") for cell in next(by_width[row.actual_columns], ())] for row in rows]


def _sample(lines: list[str], separator: str) -> list[Record]:
    """The records in these lines, and after them an empty one."""
    ragged: list[Any] = []
    content = _unspaced("".join(lines), separator).encode() or b"\n"
    single = iter([cell for column in _parsed(content, separator, 1, ragged) for cell in column.to_pylist()])
    wide = dict(zip((row.number for row in ragged), _cells(ragged, separator), strict=True))
    records: list[Record] = []
    line = 1
    while cells := wide.get(len(records) + 1) or [
        unguarded(cell or "") for cell in itertools.islice(single, 1)
    ]:
        records.append(Record(line, cells))
        line += 1 + "".join(cells).count("\n")
    return [*records, Record(line, [])]


def _dialect(
    lines: list[str], source: str, expected: Sequence[str], options: Options
) -> tuple[str, Header, list[int]]:
    """The separator that gives the best table, its header, and how many lines precede each record."""
    stated = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    texts = ["\n", *lines[1:]] if stated else lines
    given = options.separator or (stated and stated[1])
    tables = {}
    for separator in given or [s for s in _SEPARATORS if s == "," or any(s in text for text in texts)]:
        records = _sample(texts, separator)
        if header := find_header(records[:-1], expected, options):
            tables[separator] = header, [record.line - 1 for record in records]
    if not tables:
        raise DirinetError(f"{source} is empty. A table needs at least a line of column names at its top.")

    def merit(separator: str) -> tuple[float, ...]:
        header = tables[separator][0]
        return header.known, header.length > 1, header.agreement, -header.line

    separator = max(tables, key=merit)
    if tables[separator][0].length > 1 or "," not in tables or given:
        return separator, *tables[separator]
    header, above = tables[","]
    spaced = None if header.known else find_header(_sample(texts, " "), expected, options)
    if spaced and spaced.below and (spaced.line, spaced.agreement) == (header.line, 1) and spaced.names[1:]:
        raise DirinetError(
            f"The cells of {source} seem to be separated by spaces, which would give the columns "
            f"{listing(filter(None, spaced.names), 4)}. If so, give `separator=' '` (--separator space); "
            "if it has one column, `separator=','`."
        )
    commas = [",".join(cells) for _, cells in header.below if cells[1:]]
    if commas and all(map(is_number, commas)):
        return _dialect(lines, source, expected, replace(options, given={**options.given, "separator": ";"}))
    return ",", header, above


def _ahead[T](work: Callable[[bytes], T], chunks: Iterable[bytes]) -> Iterator[tuple[bytes, T]]:
    """Each chunk with its result, while other cores work on the next ones. Arrow's own stream uses one."""
    threads = min(pa.cpu_count(), 4)
    coming: deque[tuple[bytes, Future[T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            coming.append((chunk, pool.submit(work, chunk)))
            if len(coming) > threads:
                chunk, future = coming.popleft()
                yield chunk, future.result()
        yield from ((chunk, future.result()) for chunk, future in coming)


def _records(text: _Text, sheet: Sheet) -> Iterator[tuple[list[pa.Array], list[Any]]]:
    """For each run of whole records, its columns and the rows of another width.

    A row that is too wide is put after each chunk. If it does not come back, the chunk ended within a cell.
    """
    width = max(sheet.header.row_length, len(sheet.header.names))
    coded = sheet.match.positions.values() if width > 1 else ()
    probe = sheet.separator * width

    def parse(chunk: bytes) -> tuple[list[pa.Array], list[Any]]:
        ragged: list[Any] = []
        ending = "\n" * (not chunk.endswith(b"\n")) + probe + "\n"
        return _parsed(chunk + ending.encode(), sheet.separator, width, ragged, coded), ragged

    unfinished = b""
    for chunk, parsed in _ahead(parse, iter(text.read, b"")):
        arrays, ragged = parse(unfinished + chunk) if unfinished else parsed
        if ragged and ragged[-1].text == probe:
            unfinished = b""
            yield arrays, ragged[:-1]
        elif len(unfinished) > _MOST_UNFINISHED:
            raise DirinetError(f"A cell of {sheet.source} goes on for megabytes. {_QUOTE_REMEDY}")
        else:
            unfinished += chunk
    if unfinished:
        yield parse(unfinished)


def _blocks(text: _Text, sheet: Sheet, line: int) -> Iterator[Block]:
    """The rows from `line` on."""
    inside_cells: dict[int, int] = {}
    for arrays, odd in _records(text, sheet):
        size = len(arrays[0]) if arrays else 0
        is_odd = np.zeros(size + len(odd), bool)
        is_odd[[row.number - 1 for row in odd]] = True
        breaks = np.zeros(len(is_odd), np.int64)
        breaks[is_odd] = [row.text.count("\n") for row in odd]
        breaks[~is_odd] = _line_breaks(arrays)
        lines = line + np.arange(len(breaks)) + np.cumsum(breaks) - breaks
        for first, count in zip(lines[breaks > 0].tolist(), breaks[breaks > 0].tolist(), strict=True):
            inside_cells |= dict.fromkeys(range(first + 1, first + count + 1), first)
        parts = [_regular(arrays, lines[~is_odd], sheet)] if size else []
        if odd:
            parts.append(_irregular(odd, lines[is_odd].tolist(), sheet))
            parts = [(both := joined(parts)).take(np.argsort(both.lines))]
        yield from parts
        line += len(breaks) + int(breaks.sum())
    if inside_cells:
        _check_quotes(text, inside_cells, sheet)


def _line_breaks(arrays: list[pa.Array]) -> Any:
    """How many each row has within its cells."""
    broken = [a for a in arrays if b"\n" in getattr(a, "dictionary", a).buffers()[2].to_pybytes()]
    return sum(np.array([(cell or "").count("\n") for cell in array.to_pylist()]) for array in broken)


def _check_quotes(text: _Text, inside_cells: dict[int, int], sheet: Sheet) -> None:
    """A stray quote must not swallow the cases after it. Given are the lines that start within a cell."""
    goes_on = re.compile(rf'(?:[^"]|"")*+(?:"[ \r]*(?:{re.escape(sheet.separator)}.*)?\n?)?')
    good = {number for number, line in text.lines() if number in inside_cells and goes_on.fullmatch(line)}
    if bad := inside_cells.keys() - good:
        raise DirinetError(
            f"A double quote opened on line {inside_cells[min(bad)]} of {sheet.source} is not closed at the "
            f"end of its cell. {_QUOTE_REMEDY}"
        )


def _regular(arrays: list[pa.Array], lines: np.ndarray, sheet: Sheet) -> Block:
    @cache
    def column(i: int) -> Column:
        is_coded = pa.types.is_dictionary(arrays[i].type)
        coded = arrays[i] if is_coded else arrays[i].dictionary_encode(null_encoding="encode")
        values = [unguarded(cell or "") for cell in coded.dictionary.to_pylist()]
        # `to_numpy` would import pandas, which takes longer than a whole small fit.
        return Column(values, narrow(np.from_dlpack(coded.indices), len(values)))

    def has_value(i: int) -> np.ndarray:
        return column(i).spread([bool(cell.strip()) for cell in column(i).values], False)

    filled = np.zeros(len(lines), bool)
    for i in [*sheet.match.positions.values(), *range(len(arrays))]:
        if (filled := filled | has_value(i)).all():
            break
    if len(arrays) == 1 and not filled.all():  # pandas writes a gap as ""
        filled |= np.array([cell == "" for cell in arrays[0].to_pylist()])
    nameless = [i for i in range(len(sheet.header.names), len(arrays)) if has_value(i).any()]
    block = Block(lines, column, filled, nameless=frozenset(nameless))
    if nameless and len(arrays) != sheet.header.length:
        row = min(int(np.argmax(has_value(i))) for i in nameless)
        block.faults[lines[row]] = _ragged(lines[row], [array[row].as_py() for array in arrays], sheet)
    return block


def _irregular(rows: list[Any], lines: list[int], sheet: Sheet) -> Block:
    records = list(map(Record, lines, _cells(rows, sheet.separator)))
    block = Block.of(records, len(sheet.header.names))
    wrong = [
        record for record in itertools.compress(records, block.filled) if not sheet.header.fits(record.cells)
    ]
    return replace(block, faults={line: _ragged(line, cells, sheet) for line, cells in wrong[:1]})


def _ragged(line: int, cells: Sequence[str], sheet: Sheet) -> DirinetError:
    width = len(sheet.header.names)
    remedy = "Add the missing cells (an empty one is a gap), or remove the line if it is not a case."
    if len(cells) > width:
        remedy = f"Put a cell that contains {sheet.separator!r} in double quotes, or name the extra column."
    header = f"the header on line {sheet.header.line}" if sheet.header.line else "`names`"
    return DirinetError(
        f"Line {line} of {sheet.source} has {counted(len(cells), 'cell')}, but {header} has {width}: "
        f"{sheet.separator.join(cells)!r:.100}. {remedy}"
    )
