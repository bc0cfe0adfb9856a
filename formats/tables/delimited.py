"""CSV and its relatives, in blocks of whole lines.

Arrow parses the blocks on several threads. A block that is not plainly one case to a line (a cell with a
line break, a ragged row) is read again by `csv`, record by record, so every row keeps its true line.
"""

import codecs
import csv
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.limits import enforce
from dirinet.formats.decoding import as_utf8
from dirinet.formats.tables.batches import Batch, Column, narrow, text_column
from dirinet.formats.tables.header import SAMPLE_RECORDS, Header, Record, check_skip, find_header, is_blank
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.records import Sheet, as_name
from dirinet.formats.tables.totals import TAIL_ROWS, with_totals_noted
from dirinet.formats.tables.wanted import Wanted

BLOCK_BYTES = 1 << 22
_SAMPLE_BYTES = 1 << 20
_TAIL_BYTES = 1 << 15
_MOST_THREADS = 8
_SEPARATORS = "\t;,|"  # where two fit equally, the earlier is less likely to be part of a label
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t;,|])"?\s*', re.IGNORECASE)
_ARFF = re.compile(rb"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_ENCODING_REMEDY = "Name the encoding in `encoding=` (--encoding): cp1252, cp1250, cp1251, shift_jis, ..."


def text_batches(
    stream: IO[bytes], source: str, origin: str, wanted: Wanted, options: Options
) -> Iterator[Batch]:
    blocks = _blocks(stream, source, options.encoding)
    head = b""
    while len(head) < _SAMPLE_BYTES and (block := next(blocks, b"")):
        head += block
    if b"\0" in head[:4096]:
        raise DirinetError(
            f"{source} holds NUL bytes, so it is not a table in a known format. "
            "Save it as CSV, xlsx or Parquet."
        )
    if _ARFF.match(head) and not options.names:
        raise DirinetError(f"{source} is in Weka's ARFF format. Save it as CSV.")
    lines = list(itertools.islice(_lines(head), SAMPLE_RECORDS + (options.skip or 0)))
    separator, header, above = _dialect(lines, source, wanted.expected, options)
    header.check(source, "line", options)
    header = header.with_nameless() if wanted.nameless else header
    sheet = Sheet(source, origin, header, wanted.match(header.names, source), separator)
    skipped, is_narrow = max(header.line - 1, 0) + (options.skip or 0), len(header.names) == 1
    while is_narrow and above < len(lines) and not lines[above].strip(_blank(separator)):
        above, skipped = above + 1, skipped + 1
    blocks = itertools.chain([head[sum(map(len, lines[:above])) :]], blocks)
    tail = bytearray()
    yield from _body(sheet, _without_blank_tail(blocks, tail, sheet) if is_narrow else blocks, above + 1)
    yield sheet.batch(
        {name: text_column([]) for name in sheet.match.positions},
        range(0),
        skipped + _count_lines(bytes(tail)),
    )


def _blank(separator: str) -> bytes:
    return b" \t\r\n" + separator.encode()


def _without_blank_tail(blocks: Iterator[bytes], tail: bytearray, sheet: Sheet) -> Iterator[bytes]:
    """In a file of one column, blank lines are gaps only if a value follows. The others stay in `tail`."""
    for block in blocks:
        if content := block.rstrip(_blank(sheet.separator)):
            end = len(content) + len(next(_lines(block[len(content) :])))
            yield bytes(tail) + block[:end]
            tail[:] = block[end:]
        else:
            tail += block
            enforce("file_bytes", len(tail), f"A run of blank lines in {sheet.source}")


def _blocks(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[bytes]:
    """Runs of whole lines, in UTF-8."""
    pieces = as_utf8(iter(lambda: stream.read(BLOCK_BYTES), b""), source, _ENCODING_REMEDY, encoding)
    first = next(pieces, b"")
    doubled_returns = b"\r\r\n" in first[:_SAMPLE_BYTES]  # what CRLF becomes in Windows' text mode
    rest = b""
    for piece in itertools.chain([first], pieces):
        # A CR at the very end may be half of a CRLF.
        end = piece.rfind(b"\n") + 1 or piece.rstrip(b"\r").rfind(b"\r") + 1
        if end:
            block, rest = rest + memoryview(piece)[:end], piece[end:]
            yield block.replace(b"\r\r\n", b"\n") if doubled_returns else block
        else:
            rest += piece
            enforce("file_bytes", len(rest), f"One line of {source}", "Check that the file is a table.")
    if rest := rest.removesuffix(b"\x1a"):  # the end-of-file mark of DOS
        yield rest.rstrip(b"\r") + b"\n"


def _lines(block: bytes) -> Iterator[bytes]:
    return (match[0] for match in re.finditer(rb"[^\r\n]*(?:\r\n?|\n)", block))


def _dialect(
    lines: list[bytes], source: str, expected: Sequence[str], options: Options
) -> tuple[str, Header, int]:
    """The separator that gives the best table, its header, and how many lines precede the first case."""
    stated = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    texts = ["\n" if stated and not i else line.decode() for i, line in enumerate(lines)]
    given = options.separator or (stated and stated[1].decode())
    tables = {}
    for separator in given or [s for s in _SEPARATORS if s == "," or any(s in text for text in texts)]:
        records, ends = _sample(texts, separator)
        if header := find_header(records, expected, options):
            tables[separator] = header, [int(bool(stated)), *ends]
    if not tables:
        raise DirinetError(f"{source} is empty. A table needs at least a line of column names at its top.")

    def merit(separator: str) -> tuple[float, ...]:
        header = tables[separator][0]
        return header.known, header.length > 1, header.agreement, -header.line

    separator = max(tables, key=merit)
    is_one_column = tables[separator][0].length == 1 and "," in tables and not given
    header, ends = tables["," if is_one_column else separator]
    check_skip(header, len(ends) - 1, source)
    if is_one_column:
        commas = [text.strip() for text in texts[ends[header.end] :] if "," in text]
        separator = ";" if commas and all(map(is_number, commas)) else ","
        _check_for_spaces(texts, header, source, expected, options)
    return separator, header, ends[header.end]


def _check_for_spaces(
    texts: list[str], header: Header, source: str, expected: Sequence[str], options: Options
) -> None:
    """Labels hold spaces too often for them to be taken as separators unasked."""
    spaced = None if header.known else find_header(_sample(texts, " ")[0], expected, options)
    if spaced and spaced.below and (spaced.line, spaced.agreement) == (header.line, 1) and spaced.names[1:]:
        message = (
            f"The cells of {source} seem to be separated by spaces, which would give the columns "
            f"{listing(filter(None, spaced.names), 4)}. If so, give `separator=' '` (--separator space); "
            "if it has one column, `separator=','`."
        )
        if spaced.known or '" "' in texts[header.line - 1]:
            raise DirinetError(message)
        notify(message)


def _sample(texts: list[str], separator: str) -> tuple[list[Record], list[int]]:
    """The records in these lines, as far as they can be read, and the line on which each ends."""
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    records, ends = [], [0]
    try:
        for cells in reader:
            records.append(Record(ends[-1] + 1, cells))
            ends.append(reader.line_num)
    except csv.Error:
        pass  # reported with its line when the rows are read
    return records, ends[1:]


class _Parsed(NamedTuple):
    columns: dict[str, Column]
    lines: int
    kept: np.ndarray | None
    """The lines of the block that are cases, if not all are."""


def _body(sheet: Sheet, blocks: Iterator[bytes], line: int) -> Iterator[Batch]:
    parsed_blocks = _ahead(lambda block: _parse(block, sheet), blocks)
    for block, parsed in parsed_blocks:
        if parsed is None:
            taken = [block]
            records = _records(block, _noting(parsed_blocks, taken), line, sheet.separator, sheet.source)
            yield from sheet.batches(records)
            line += sum(map(_count_lines, taken))
        else:
            numbers = range(line, line + parsed.lines) if parsed.kept is None else line + parsed.kept
            batch = sheet.batch(parsed.columns, numbers, parsed.lines - len(numbers))
            if sheet.match.unused:
                batch = with_totals_noted(batch, sheet.unread(_last_cases(block, sheet.separator)))
            yield batch
            line += parsed.lines


def _last_cases(block: bytes, separator: str) -> list[Record]:
    """The last rows of a block that has one to a line."""
    lines = block[-_TAIL_BYTES:].splitlines()[len(block) > _TAIL_BYTES :]
    records, _ = _sample([line.decode() for line in lines[-TAIL_ROWS:]], separator)
    return [record for record in records if not is_blank(record.cells)]


def _noting(parsed_blocks: Iterator[tuple[bytes, object]], taken: list[bytes]) -> Iterator[bytes]:
    """The next blocks, each added to `taken`. They start inside a cell, so Arrow's reading is of no use."""
    for block, _ in parsed_blocks:
        taken.append(block)
        yield block


def _ahead[T](work: Callable[[bytes], T], blocks: Iterator[bytes]) -> Iterator[tuple[bytes, T]]:
    """Each block with `work(block)`, in order, working on only a few blocks ahead."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        started = ((block, pool.submit(work, block)) for block in blocks)
        waiting = deque(itertools.islice(started, 2 * threads))
        while waiting:
            block, future = waiting.popleft()
            waiting.extend(itertools.islice(started, 1))
            yield block, future.result()


def _count_lines(block: bytes) -> int:
    codes = np.frombuffer(block, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" not in block:
        return int(np.count_nonzero(feeds))
    returns = codes == ord("\r")
    return int(np.count_nonzero(feeds | returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def _parse(block: bytes, sheet: Sheet) -> _Parsed | None:
    """The wanted columns of a block by way of Arrow, or None if the block needs a closer look."""
    names, positions = sheet.header.names, sheet.match.positions
    trailing = range(len(names), sheet.header.row_length)
    if sheet.header.row_length < len(names) or block.startswith(codecs.BOM_UTF8) or sheet.separator == " ":
        return None
    read = [str(i) for i in (*positions.values(), *trailing)] or ["0"]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(sheet.header.row_length)],
                use_threads=False,
                block_size=len(block) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=sheet.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=read, column_types=dict.fromkeys(read, pa.dictionary(pa.int32(), pa.binary()))
            ),
            pa.system_memory_pool(),  # Arrow's own reserves a gigabyte, which counts against a `ulimit -v`
        )
    except pa.ArrowInvalid:
        return None
    columns = {int(i): _column(table[i]) for i in read}
    if b'"' in block and not _quotes_are_plain(block, table.num_rows, columns, sheet.separator):
        return None
    if any(text.strip() for i in trailing for text in columns[i].values):
        return None
    named = {name: columns[i] for name, i in positions.items()}
    if _may_repeat_header({names[i]: columns[i] for i in positions.values()}):
        return None
    kept = _lines_with_data(block, list(columns.values()), sheet.separator) if len(names) > 1 else None
    if kept is not None:
        named = {name: replace(column, index=column.index[kept]) for name, column in named.items()}
    return _Parsed(named, table.num_rows, kept)


def _column(chunks: pa.ChunkedArray) -> Column:
    # `to_numpy` would import pandas, which takes longer than a whole small fit.
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    values = array.dictionary.view(pa.string()).to_pylist()
    return Column(values, narrow(np.from_dlpack(array.indices).view(np.int32), len(values)))


def _quotes_are_plain(block: bytes, rows: int, columns: dict[int, Column], separator: str) -> bool:
    """Whether no quoted cell runs past its line, and none has spaces before its opening quote."""
    end = len(block) - (2 if block.endswith(b"\r\n") else 1)
    last_line = block[max(block.rfind(b"\n", 0, end), block.rfind(b"\r", 0, end)) + 1 :]
    _, ends = _sample([last_line.decode(), "\n"], separator)
    spaced = (text for column in columns.values() for text in column.values if text[:1] == " ")
    return rows == _count_lines(block) and ends == [1, 2] and all(t.lstrip()[:1] != '"' for t in spaced)


def _may_repeat_header(columns: dict[str, Column]) -> bool:
    return all(name in map(as_name, column.values) for name, column in columns.items())


def _lines_with_data(block: bytes, columns: list[Column], separator: str) -> np.ndarray | None:
    """None if no line is empty. A line is empty only if the columns that were not read are, too."""
    empty = np.ones(len(columns[0].index), bool)
    for column in columns:
        blank = [not text.strip() for text in column.values]
        if not any(blank) or not (empty := empty & column.spread(blank, True)).any():
            return None
    lines = block.splitlines()
    for row in np.flatnonzero(empty):
        empty[row] = not lines[row].decode().replace(separator, "").replace('"', "").strip()
    return np.flatnonzero(~empty)


def _records(block: bytes, more: Iterator[bytes], line: int, separator: str, source: str) -> Iterator[Record]:
    """The records of `block`, which starts at `line`. A record still open at its end goes on into `more`."""
    lines = deque(block.splitlines(keepends=True))
    current: list[str] = []

    def refill() -> bool:
        while not lines and (following := next(more, None)) is not None:
            lines.extend(following.splitlines(keepends=True))
        return bool(lines)

    def feed() -> Iterator[str]:
        while lines or refill():
            current.append(lines.popleft().decode())
            yield current[-1]
        raise csv.Error

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    while lines:
        try:
            cells = next(reader)
            if len(current) > 1:  # two stray quotes must not swallow the cases between them
                next(csv.reader(current, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise DirinetError(
                f"A double quote opened on line {line} of {source} is not closed at the end of its cell, or "
                f"the cell has over {csv.field_size_limit():,} characters: {current[0].strip()!r:.100}. "
                'Close the quote, and write a quote inside a quoted cell as "".'
            ) from None
        yield Record(line, cells or [""])
        line += len(current)
        current.clear()
