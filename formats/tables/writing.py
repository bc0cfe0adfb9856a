"""Writing a pandas frame as CSV, TSV, Parquet or xlsx."""

import gzip
import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from dirinet.core.atomic import PathLike, replacing
from dirinet.core.errors import DirinetError, listing
from dirinet.formats.tables.batches import cell_text, rows_per_batch
from dirinet.formats.tables.safety import guarded

if TYPE_CHECKING:
    import pandas as pd

_NAME = re.compile(r".*\.(csv|tsv|txt|parquet|pq|xlsx)(\.gz)?", re.IGNORECASE | re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[,;\t|"\r\n]')
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767


def table_format(path: PathLike) -> tuple[str, bool]:
    """The extension that `write_table` goes by, and whether to gzip. Lets a command refuse a name early."""
    if not (named := _NAME.fullmatch(os.fspath(path))):
        raise DirinetError(
            f"Cannot tell the format of {os.fspath(path)!r}. End the name with .csv, .tsv, .parquet "
            "or .xlsx, and then .gz to compress it."
        )
    return named[1].lower(), named[2] is not None


def write_table(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write `frame` whole or not at all, in the format of the extension. A named index becomes columns.

    No cell is a formula when a spreadsheet opens the file, and reading it gives back the same labels.
    """
    extension, compress = table_format(path)
    frame = _flat(frame)
    with replacing(path) as scratch, ExitStack() as stack:
        stream: Any = stack.enter_context(scratch.open("wb"))
        if compress:
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        if extension == "xlsx":
            _write_workbook(frame, stream)
        elif extension in ("parquet", "pq"):
            _write_parquet(frame, stream)
        else:
            stream.writelines(text.encode() for text in _text(frame, "\t" if extension == "tsv" else ","))


def table_text(frame: "pd.DataFrame") -> str:
    """What `write_table` puts in a CSV file."""
    return "".join(_text(_flat(frame), ","))


def _flat(frame: "pd.DataFrame") -> "pd.DataFrame":
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame.columns]
    return frame.set_axis(names, axis="columns")


def _distinct(series: "pd.Series") -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the values, where −1 is a gap, and the values."""
    import pandas as pd

    index, values = pd.factorize(series.map(cell_text) if series.dtype == object else series)
    return index, values.tolist()


def _text(frame: "pd.DataFrame", separator: str) -> Iterator[str]:
    yield separator.join(map(_cell, frame.columns)) + "\n"
    # A line with only gaps would be skipped as empty, so it states one.
    empty = separator * (frame.shape[1] - 1)
    stated = "?" + separator * (frame.shape[1] - 1)
    step = max(rows_per_batch(frame.shape[1]) // 8, 1)
    for start in range(0, len(frame), step):
        columns = []
        for _, series in frame.iloc[start : start + step].items():
            index, values = _distinct(series)
            cells = map(repr, values) if series.dtype.kind in "iuf" else (_cell(cell_text(v)) for v in values)
            columns.append(np.array([*cells, ""], object)[index].tolist())
        lines = map(separator.join, zip(*columns, strict=True))
        yield "".join((stated if line == empty else line) + "\n" for line in lines)


def _cell(text: str) -> str:
    text = guarded(text) if text.strip() else ""
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_parquet(frame: "pd.DataFrame", stream: IO[bytes]) -> None:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet

    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DirinetError(f"Parquet cannot hold two columns called {listing(repeated)}. Write CSV instead.")
    mixed = [
        n for n, s in frame.items() if s.dtype == object and pd.api.types.infer_dtype(s).startswith("mixed")
    ]
    frame = frame.assign(**{name: frame[name].map(cell_text, na_action="ignore") for name in mixed})
    pyarrow.parquet.write_table(pa.Table.from_pandas(frame, preserve_index=False), stream)


def _write_workbook(frame: "pd.DataFrame", stream: IO[bytes]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise DirinetError(
            f"A sheet holds {_SHEET_ROWS - 1:,} rows of {_SHEET_COLUMNS:,} columns, and this table has "
            f"{len(frame):,} rows of {frame.shape[1]:,}. Write CSV or Parquet instead."
        )
    header = [_sheet_value(name) for name in frame.columns]
    columns = []
    for _, series in frame.items():
        index, values = _distinct(series)
        columns.append(np.array([*map(_sheet_value, values), None], object)[index])
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl would store "=..." as a formula
        return text

    try:
        for row in (header, *zip(*columns, strict=True)):
            sheet.append([cell(value) for value in row] if any(v is not None for v in row) else ["?"])
    except OSError:
        with suppress(
            OSError, StopIteration
        ):  # or openpyxl's temporary file would fail again when it is collected
            sheet.close()
        raise
    packed = io.BytesIO()  # a zip archive is written with seeks, which gzip does not allow
    book.save(packed)
    stream.write(packed.getvalue())


def _sheet_value(value: Any) -> Any:
    """Numbers that a sheet can hold stay numbers; all else is text."""
    if type(value) in (int, float) and abs(value) < 1e15:
        return value
    text = cell_text(value)
    if len(text) > _CELL_CHARACTERS or re.search(r"[\0-\x08\x0b\x0c\x0e-\x1f]", text):
        raise DirinetError(f"A sheet cannot hold the text {text!r:.60}. Write CSV or Parquet instead.")
    return text if text.strip() else None
