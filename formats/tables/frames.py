"""Data frames, Arrow tables and dicts of columns. They are only ever read."""

import sys
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.tables.batches import Batch, Column, Place, cell_text, narrow, text_column
from dirinet.formats.tables.wanted import Wanted

FRAME = "the data"
TAIL_ROWS = 200


def frame_batch(data: Any, wanted: Wanted, source: str) -> tuple[Batch, list[Column]]:
    """The wanted columns; and the last `TAIL_ROWS` of the others that hold text, which may name a total."""
    pandas = sys.modules.get("pandas")
    keys = None
    if pandas and isinstance(data, pandas.Series) and data.name is not None:
        data = data.to_frame()
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(chain.from_iterable(data))}
    if pandas and isinstance(data, pandas.DataFrame):
        header, levels = pandas_header(data, wanted)
        given = [column for _, column in data.items()] + [data.index.get_level_values(n) for n in levels]
        given += [] if levels else [data.index]
        keys = None if data.index.equals(pandas.RangeIndex(len(data))) else data.index
    elif isinstance(data, Mapping):
        header, given = _checked_dict(data)
    else:
        data = as_arrow(data)
        header = [label(name) for name in data.column_names]
        given = data.columns
    match = wanted.match(header, source)
    columns = {
        name: arrow_column(given[i], name, is_categorical(data.field(i)))
        if isinstance(data, pa.Table)
        else any_column(given[i], name)
        for name, i in match.positions.items()
    }
    rows = len(given[0]) if given else 0
    read = set(match.positions.values())
    tails = [tail for i, cells in enumerate(given) if i not in read and (tail := _tail(cells, rows))]
    return Batch(columns, Place(source, "case", range(1, rows + 1), keys), FRAME, match.unused), tails


def _tail(cells: Any, rows: int) -> Column | None:
    if isinstance(cells, pa.ChunkedArray):
        last = cells[-TAIL_ROWS:].to_pylist() if "string" in str(cells.type) else []
    else:
        is_text = isinstance(cells, list | tuple) or getattr(getattr(cells, "dtype", 0), "kind", "") in (
            "O",
            "U",
        )
        last = list(getattr(cells, "iloc", cells)[-TAIL_ROWS:]) if is_text else []
    if not any(isinstance(cell, str) for cell in last):
        return None
    column = text_column([cell if isinstance(cell, str) else "" for cell in last])
    return replace(column, index=np.pad(column.index, (rows - len(last), 0), constant_values=-1))


def as_arrow(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        wide = [name for name, kind in frame.schema.items() if kind in (narwhals.Int128, narwhals.UInt128)]
        return (frame.with_columns(narwhals.col(wide).cast(narwhals.String)) if wide else frame).to_arrow()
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


def _checked_dict(data: Mapping[Any, Any]) -> tuple[list[str], list[Any]]:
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
    names = [label(name) for name in data]
    given = list(data.values())
    rows = len(given[0]) if given else 0
    for name, cells in zip(names, given, strict=True):
        if len(cells) != rows:
            raise DirinetError(
                f"The columns differ in length: {names[0]!r} has {rows:,} values "
                f"and {name!r} has {len(cells):,}."
            )
    return names, given


def any_column(cells: Any, name: str) -> Column:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(cells, pandas.Series | pandas.Categorical | pandas.Index):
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
        is_pandas = array.type.extension_name.startswith("pandas.")  # such as periods, stored as numbers
        return any_column(array.to_pandas() if is_pandas else array.to_pylist(), name)
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    distinct = array.dictionary
    index = _numbers(array.indices).astype(np.int32, copy=False)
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
