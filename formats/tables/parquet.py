"""Parquet files, a batch at a time and only the wanted columns."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from dirinet.core.labels import label
from dirinet.formats.tables.batches import Batch, Column, Place, rows_per_batch
from dirinet.formats.tables.frames import any_column, arrow_column, is_categorical
from dirinet.formats.tables.wanted import Wanted


def parquet_batches(stream: IO[bytes], source: str, origin: str, wanted: Wanted) -> Iterator[Batch]:
    described = pyarrow.parquet.ParquetFile(stream)
    schema = described.schema_arrow
    match = wanted.match([label(name) for name in schema.names], source)
    fields = {name: schema.field(i) for name, i in match.positions.items()}
    stored = [field.name for field in fields.values()]
    texts = [field.name for field in fields.values() if field.type in (pa.string(), pa.large_string())]
    file = pyarrow.parquet.ParquetFile(
        stream, metadata=described.metadata, read_dictionary=texts, buffer_size=1 << 16, pre_buffer=False
    )
    if not file.metadata.num_rows:
        # Only a read of the whole gives the categories of an empty file.
        parts = [file.read(stored)]
    else:
        parts = (  # type: ignore[assignment]
            part
            for group in range(file.num_row_groups)
            for part in file.iter_batches(rows_per_batch(len(stored)), [group], stored)
        )
    # Arrow gives back neither pandas' periods nor its categories of numbers.
    described_by_pandas = (schema.pandas_metadata or {}).get("columns", ())
    kinds = {own["field_name"]: own["pandas_type"] + own["numpy_type"] for own in described_by_pandas}

    def column(part: Any, name: str, field: pa.Field) -> Column:
        if "period[" in (kind := kinds.get(field.name, "")):
            return any_column(part.select([field.name]).to_pandas().iloc[:, 0], name)
        return arrow_column(part[field.name], name, is_categorical(field) or kind.startswith("categorical"))

    start = 1
    for part in parts:
        columns = {name: column(part, name, field) for name, field in fields.items()}
        yield Batch(columns, Place(source, "row", range(start, start + part.num_rows)), origin, match.unused)
        start += part.num_rows
