"""Data frames, Arrow tables and dicts of columns. They are only ever read."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.tables.batches import Batch, Column, Place, cell_text, narrow, text_column
from dirinet.formats.tables.totals import TAIL_ROWS, with_totals_noted
from dirinet.formats.tables.wanted import Wanted

FRAME = "the data"


def frame_batches(data: Any, wanted: Wanted, source: str = FRAME) -> Iterator[Batch]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series) and data.name is not None:
        data = data.to_frame()
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if pandas and isinstance(data, pandas.DataFrame):
        return _pandas_batch(data, wanted, source).split()
    if isinstance(data, Mapping):
        return _dict_batch(data, wanted, source).split()
    table = _as_arrow(data)
    match = wanted.match([label(name) for name in table.column_names], source)
    columns = {
        name: arrow_column(table.column(i), name, is_categorical(table.field(i)))
        for name, i in match.positions.items()
    }
    batch = Batch(columns, Place(source, "case", range(1, table.num_rows + 1)), FRAME, match.unused)
    tail, read = table.slice(max(table.num_rows - TAIL_ROWS, 0)), set(match.positions.values())
    texts = (c for i, c in enumerate(tail.columns) if i not in read and "string" in str(c.type))
    return with_totals_noted(batch, (column.to_pylist() for column in texts)).split()


def _as_arrow(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        return frame.to_arrow()
    if isinstance(data, pa.RecordBatchReader):
        return data.read_all()
    raise DirinetError(
        "The data must be the path of a file or folder, a data frame (pandas, polars, Arrow or Dask) or a "
        f"dict of columns, so that each column has a name; got {type(data).__name__} {data!r:.60}."
    )


def pandas_header(frame: Any, wanted: Wanted) -> tuple[list[str], list[Any]]:
    """The names of the columns, then of those levels of the index that are asked for; and those levels."""
    header = [label(name) for name in frame.columns]
    sought = set(wanted.expected).difference(header)
    levels = [name for name in frame.index.names if name is not None and label(name) in sought]
    return header + [label(name) for name in levels], levels


def _pandas_batch(frame: Any, wanted: Wanted, source: str) -> Batch:
    import pandas as pd

    header, levels = pandas_header(frame, wanted)
    match = wanted.match(header, source)
    series = [column for _, column in frame.items()] + [frame.index.get_level_values(n) for n in levels]
    columns = {name: _pandas_column(series[i], name) for name, i in match.positions.items()}
    plain = isinstance(frame.index, pd.RangeIndex) and (frame.index.start, frame.index.step) == (0, 1)
    place = Place(source, "case", range(1, len(frame) + 1), None if plain else frame.index)
    read = set(match.positions.values())
    unread = [column for i, column in enumerate(series) if i not in read] + (
        [frame.index] if not levels else []
    )
    last = np.arange(max(len(frame) - TAIL_ROWS, 0), len(frame))
    tails = (c.take(last).tolist() for c in unread if c.dtype.kind in "OU")
    return with_totals_noted(Batch(columns, place, FRAME, match.unused), tails)


def _pandas_column(series: Any, name: str) -> Column:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(_values(series.array.categories), series.array.codes, True, series.array.ordered)
    if isinstance(series.dtype, pd.ArrowDtype):
        chunks = pa.chunked_array(pa.array(series.array))
        return arrow_column(chunks, name, pa.types.is_dictionary(chunks.type))
    if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
        return _object_column(series, name)  # hashing would take True for 1
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu" and len(series) > 10_000:
        numbers = np.ascontiguousarray(series)
        if 0 <= (least := numbers.min()) <= (most := numbers.max()) < 127:  # codes, which need no hashing
            return Column(np.arange(least, most + 1), (numbers - least).astype(np.int8, copy=False))
    index, values = pd.factorize(series.to_numpy() if series.dtype == np.float64 else series)
    return Column(_values(values), narrow(index, len(values)))


def _values(distinct: Any) -> list[str] | np.ndarray:
    if distinct.dtype.kind in "iuf":
        return np.asarray(distinct, getattr(distinct.dtype, "numpy_dtype", None))
    # Dask leaves a placeholder among the categories of an empty partition.
    return [
        text if (text := cell_text(value)) != "__UNKNOWN_CATEGORIES__" else "" for value in distinct.tolist()
    ]


def _object_column(cells: Iterable[Any], name: str) -> Column:
    cells = list(cells)
    if nested := {kind for kind in set(map(type, cells)) if issubclass(kind, list | dict | set | np.ndarray)}:
        raise _nested(name, nested.pop().__name__)
    return text_column([cell_text(cell) for cell in cells])


def _nested(name: str, kind: object) -> DirinetError:
    return DirinetError(f"The column {name!r} holds values of type {kind}. Each cell must be a single label.")


def _dict_batch(data: Mapping[Any, Any], wanted: Wanted, source: str) -> Batch:
    for name, cells in data.items():
        if (
            isinstance(cells, str | bytes | set | Mapping)
            or not isinstance(cells, Sized)
            or getattr(cells, "ndim", 1) == 0
        ):
            raise DirinetError(
                f"The column {label(name)!r} must be a list with a value for each case, not {cells!r:.60}. "
                f"For a single case, write {{{label(name)!r}: [{cells!r:.30}]}}."
            )
    names, given = [label(name) for name in data], list(data.values())
    rows = len(given[0]) if given else 0
    for name, cells in zip(names, given, strict=True):
        if len(cells) != rows:
            raise DirinetError(
                f"The columns differ in length: {names[0]!r} has {rows:,} values "
                f"and {name!r} has {len(cells):,}."
            )
    match = wanted.match(names, source)
    columns = {name: any_column(given[i], name) for name, i in match.positions.items()}
    read = set(match.positions.values())
    unread = (cells for i, cells in enumerate(given) if i not in read and isinstance(cells, list | tuple))
    batch = Batch(columns, Place(source, "case", range(1, rows + 1)), FRAME, match.unused)
    return with_totals_noted(batch, (cells[-TAIL_ROWS:] for cells in unread))


def any_column(cells: Sequence[Any], name: str) -> Column:
    if (pandas := sys.modules.get("pandas")) and isinstance(cells, pandas.Series | pandas.Categorical):
        return _pandas_column(pandas.Series(cells), name)
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return arrow_column(cells, name, pa.types.is_dictionary(cells.type))
    if type(cells) is np.ndarray and cells.ndim == 1 and cells.dtype.kind in "iuf":
        values, index = np.unique(cells, return_inverse=True)
        return _numeric_column(values, index)
    return _object_column(cells.tolist() if isinstance(cells, np.ma.MaskedArray) else cells, name)


def _numeric_column(values: np.ndarray, index: np.ndarray) -> Column:
    """NaN is a null, whatever the tokens for a gap are."""
    if (known := ~np.isnan(values)).all():
        return Column(values, narrow(index, len(values)))
    moved = np.append(np.where(known, np.cumsum(known) - 1, -1), -1)
    return Column(values[known], narrow(moved[index], len(values)))


def is_categorical(field: pa.Field) -> bool:
    """Whether a field declares its states. Polars' `Enum` does, but its `Categorical` has no order."""
    unordered = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or {})
    return pa.types.is_dictionary(field.type) and not unordered


def arrow_column(array: pa.Array | pa.ChunkedArray, name: str, categorical: bool) -> Column:
    if pa.types.is_nested(array.type):
        raise _nested(name, array.type)
    if isinstance(array, pa.ChunkedArray):
        if pa.types.is_dictionary(array.type) and any(chunk.dictionary.null_count for chunk in array.chunks):
            array, categorical = array.cast(array.type.value_type), False  # Arrow cannot join these
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_null(array.type) or not (len(array) or categorical):
        return Column([], np.full(len(array), -1, np.int8))
    if isinstance(array, pa.ExtensionArray):
        return _object_column(array.to_pylist(), name)
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    distinct, index = array.dictionary, _numbers(array.indices).astype(np.int32, copy=False)
    if array.indices.null_count:
        bits = np.unpackbits(np.frombuffer(array.indices.buffers()[0], np.uint8), bitorder="little")
        index = np.where(bits[array.indices.offset :][: len(index)], index, -1)
    if (
        pa.types.is_integer(distinct.type) or pa.types.is_floating(distinct.type)
    ) and not distinct.null_count:
        column = _numeric_column(_numbers(distinct), index)
    else:
        column = Column([cell_text(value) for value in distinct.to_pylist()], narrow(index, len(distinct)))
    return replace(column, categorical=categorical, is_ordered=categorical and array.type.ordered)


def _numbers(array: pa.Array) -> np.ndarray:
    """A view of a numeric array, with anything at its nulls. `to_numpy` would import pandas."""
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    size = array.type.bit_width // 8
    return np.frombuffer(array.buffers()[1] or b"", f"{kind}{size}", len(array), array.offset * size)
