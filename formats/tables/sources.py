"""What a `data` argument can be, and the batches that each kind yields."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dirinet.core.errors import DirinetError, listing, notify, suggestion
from dirinet.core.labels import find, natural_key
from dirinet.core.limits import enforce
from dirinet.formats.tables.batches import Batch, Column
from dirinet.formats.tables.delimited import text_batches
from dirinet.formats.tables.foot import foot_of
from dirinet.formats.tables.frames import FRAME, frame_batch
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.statistical import statistical_batches, statistical_format
from dirinet.formats.tables.wanted import Wanted

_TABLE_FILE = re.compile(
    r".*\.(csv|tsv|tab|part|parquet|parq|pq|xlsx|z?sav|dta|sas7bdat|xpt)(\.gz)?", re.IGNORECASE
)
_TABLE_LOG = re.compile(r"(^|/)(_delta_log/|\.hoodie/|metadata/.*\.metadata\.json$)")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel file (xls), or a workbook with a password",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "a picture",
    b"\x89HDF": "an HDF5 file, such as a saved posterior",
}
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid, UnicodeError)
_FILE_OPTIONS = ("encoding", "separator", "names", "skip")


@dataclass(frozen=True)
class Frame:
    data: Any
    name: str = FRAME
    unused: tuple[str, ...] = ()
    """Columns that were left out before the frame got here."""
    options: Options = field(default_factory=Options)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """No row of a frame is passed over, since results are matched to its rows by position."""
        batch, tails = frame_batch(self.data, wanted, self.name)
        batch = _with_stated_marks(replace(batch, unused=batch.unused + self.unused), self.options)
        if self.options.skip_last:
            raise DirinetError("`skip_last` is for files. Leave those rows out of the frame.")
        if self.options.skip_last is None and (
            rows := foot_of([*batch.columns.values(), *tails], batch.place)
        ):
            raise DirinetError(
                f"From {batch.place(len(batch) - rows)} on, the rows seem to be totals or notes. Leave them "
                "out; or if they are cases, give `skip_last=0`."
            )
        return batch.split()


def _with_stated_marks(batch: Batch, options: Options) -> Batch:
    if not (marks := options.decimal_marks):
        return batch
    columns = {name: replace(own, marks=marks, is_mark_stated=True) for name, own in batch.columns.items()}
    return replace(batch, columns=columns)


@dataclass(frozen=True)
class File:
    name: str
    """As the user would write it."""
    content: Path | bytes
    """An absolute path, or the bytes of a stream that can be read only once."""
    origin: str
    options: Options
    constants: tuple[tuple[str, str], ...] = ()
    """Columns that the names of its folders state, as in year=2024/part-0.parquet."""

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        constants = dict(self.constants)
        if not constants:
            yield from self._read(wanted)
            return
        keys = list(constants)
        stated = {name: keys[at] for name in wanted.names if (at := find(name, keys)) is not None}
        if wanted.everything:
            stated |= {key: key for key in keys if key not in stated.values()}
        inner = replace(
            wanted,
            required={name: remedy for name, remedy in wanted.required.items() if name not in stated},
            optional=(*stated, *(name for name in wanted.optional if name not in stated)),
        )
        unused = tuple(key for key in keys if key not in stated.values())
        for batch in self._read(inner):
            if wanted.everything:
                wanted.match(
                    [*batch.columns, *(name for name in stated if name not in batch.columns)], self.name
                )
            same = np.zeros(len(batch), np.int8)
            added = {name: Column([constants[key]], same) for name, key in stated.items()}
            yield replace(batch, columns=batch.columns | added | batch.columns, unused=batch.unused + unused)

    def _read(self, wanted: Wanted) -> Iterator[Batch]:
        source = repr(self.name)
        try:
            with ExitStack() as stack:
                stream: Any = io.BytesIO(self.content) if isinstance(self.content, bytes) else None
                stream = stream or stack.enter_context(open(self.content, "rb"))
                if _start(stream).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
                for batch in self._by_format(stream, source, wanted):
                    yield _with_stated_marks(batch, self.options)
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.strerror:
                raise DirinetError(f"Cannot read {source}: {error.strerror}.") from error
            raise DirinetError(
                f"{source} is damaged or cut short ({error!s:.150}). Copy or export it again."
            ) from error
        except pa.ArrowNotImplementedError as error:
            raise DirinetError(f"Arrow cannot read {source} ({error!s:.150}). Export it as CSV.") from error

    def _by_format(self, stream: IO[bytes], source: str, wanted: Wanted) -> Iterator[Batch]:
        """The first bytes tell the format, whatever the file is called."""
        start = _start(stream)
        is_workbook = start.startswith(b"PK\x03\x04")
        is_parquet = start.startswith(b"PAR1\x15")
        statistical = statistical_format(start)
        options = self.options
        if (is_workbook or is_parquet or statistical) and isinstance(stream, gzip.GzipFile):
            stream = io.BytesIO(_whole(stream, source))  # these are not read from start to end
        if is_workbook:
            from dirinet.formats.tables.workbook import workbook_batches

            return workbook_batches(stream, source, self.origin, wanted, options)
        if options.sheet is not None:
            raise DirinetError(
                f"The sheet {options.sheet!r} was asked for, but {source} is not an xlsx workbook."
            )
        if is_parquet or statistical:
            options.refuse(["names", "skip", "skip_last"], f"{source} stores its names apart from its cases")
        if statistical:
            path = self.content if isinstance(self.content, Path) else None
            return statistical_batches(stream, statistical, path, source, self.origin, wanted, options)
        if is_parquet:
            from dirinet.formats.tables.parquet import parquet_batches

            return parquet_batches(stream, source, self.origin, wanted)
        if kind := next((kind for mark, kind in _OTHER_FORMATS.items() if start.startswith(mark)), None):
            raise DirinetError(
                f"{source} is {kind}, not a table in a known format. Save it as CSV (gzipped or not), xlsx "
                "or Parquet."
            )
        return text_batches(stream, source, self.origin, wanted, options)


type Part = Frame | File


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(16)
    stream.seek(0)
    return start


def _whole(stream: IO[Any], source: str) -> bytes:
    pieces = []
    size = 0
    while piece := stream.read(1 << 24):
        pieces.append(piece.encode() if isinstance(piece, str) else piece)
        size += len(piece)
        enforce("memory_bytes", 2 * size, f"Holding {source}", "Give the path of an uncompressed file.")
    return b"".join(pieces)


def _rest_of(stream: Any, source: str) -> bytes:
    """The stream is left where it was if it can be, since some work reads its data twice."""
    try:
        start = stream.tell() if stream.seekable() else None
        content = _whole(stream, source)
        if start is not None:
            stream.seek(start)
    except DirinetError:
        raise
    except (OSError, ValueError) as error:  # closed, opened for writing, or in the wrong encoding
        raise DirinetError(f"Cannot read {source} ({error}). Give the path of the file instead.") from error
    return content


def is_pipe(data: Any) -> bool:
    if isinstance(data, io.IOBase):
        return not data.closed and not data.seekable()
    if isinstance(data, pa.RecordBatchReader):
        return True
    named = isinstance(data, str | os.PathLike) and os.path.exists(data)
    return named and not (os.path.isfile(data) or os.path.isdir(data))


def is_dask_frame(data: Any) -> bool:
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame)


def parts_of(data: Any, options: Options) -> list[Part]:
    """The files or the frame that `data` stands for. Each can be read more than once."""
    if isinstance(data, str | os.PathLike):
        return _files(os.fsdecode(data), options)
    if isinstance(data, File):
        return [replace(data, options=options)]
    if isinstance(data, list | tuple) and data and all(isinstance(p, str | os.PathLike | File) for p in data):
        return [part for path in data for part in parts_of(path, options)]
    if isinstance(data, io.IOBase):
        name = str(getattr(data, "name", "<stream>"))
        if isinstance(data, io.TextIOBase):
            options.refuse(["encoding"], f"{name!r} is open as text")
        return [File(name, _rest_of(data, repr(name)), name, options)]
    if options.sheet is not None:
        raise DirinetError(
            f"The sheet {options.sheet!r} was asked for, but the data is not an xlsx workbook."
        )
    options.refuse(_FILE_OPTIONS, "the data is not a file")
    data = data.read_all() if isinstance(data, pa.RecordBatchReader) else data
    frame = data if isinstance(data, Frame) else Frame(data.compute() if is_dask_frame(data) else data)
    return [replace(frame, options=options)]


def _files(name: str, options: Options) -> list[Part]:
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not name or not os.path.exists(path):
        raise DirinetError(f"There is no file or folder {name!r:.200}. {_instead_of(name, path)}".strip())
    if path.is_file():
        return [File(name, path, name, options)]
    if not path.is_dir():  # a pipe
        with path.open("rb") as stream:
            return [File(name, _whole(stream, repr(name)), name, options)]
    inside = [file.relative_to(path) for file in path.rglob("*") if not file.is_dir()]
    if any(_TABLE_LOG.search(file.as_posix()) for file in inside):
        raise DirinetError(
            f"The folder {name!r} holds a table of Delta Lake, Iceberg or Hudi, whose files include "
            "rows that were removed. Read it into a frame with its own library, such as `deltalake`."
        )
    tables = sorted(filter(is_table_in_folder, inside), key=lambda file: natural_key(str(file)))
    if not tables:
        raise DirinetError(f"The folder {name!r} has no CSV, TSV, Parquet or xlsx files, nor other tables.")
    if others := sorted(file for file in set(inside).difference(tables) if not _is_passed_over(file)):
        notify(f"Not read, since they are not named like tables: {listing(others)} in the folder {name!r}.")
    return [File(os.path.join(name, file), path / file, name, options, _constants(file)) for file in tables]


def is_table_in_folder(file: Path) -> bool:
    """Whether a file at this path within a folder is read as part of the folder."""
    return bool(_TABLE_FILE.fullmatch(file.name)) and not _is_passed_over(file)


def _is_passed_over(file: Path) -> bool:
    """Spark's _SUCCESS, hidden files, Excel's lock files and SAS's value labels are not data."""
    return file.suffix == ".sas7bcat" or any(part.startswith((".", "_", "~$")) for part in file.parts)


def _constants(file: Path) -> tuple[tuple[str, str], ...]:
    pairs = [part.split("=", 1) for part in file.parts[:-1] if "=" in part[1:]]
    return tuple((unquote(k), "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v)) for k, v in pairs)


def _instead_of(name: str, path: Path) -> str:
    if "://" in name:
        return "Download the file first, or read it into a data frame."
    if "\n" in name:
        return "To read text that is in memory, wrap it in `io.StringIO`."
    if "*" in name:
        return "To read several files, give their folder."
    beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    near = suggestion(path.name, beside)
    return near if near.startswith("Did") else ""


def batches_of(parts: list[Part], wanted: Wanted) -> Iterator[Batch]:
    for part in parts:
        yield from part.batches(wanted)
