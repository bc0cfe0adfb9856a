"""Tables of cases, in and out.

A source (`sources`) yields `Batch`es of columns as they were written. A `Survey` of them settles the
states and cut points that the model left open, and an `Encoder` then turns them into `Cases`.
"""

from dirinet.formats.tables.columns import Columns, read_columns
from dirinet.formats.tables.options import Reading
from dirinet.formats.tables.reading import Reduced, read_cases, reduce_data, rereadable
from dirinet.formats.tables.writing import table_format, table_text, write_table

__all__ = [
    "Columns",
    "Reading",
    "Reduced",
    "read_cases",
    "read_columns",
    "reduce_data",
    "rereadable",
    "table_format",
    "table_text",
    "write_table",
]
