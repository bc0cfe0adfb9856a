"""Columns whose variables are numbers."""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.core.nodes.base import Node
from dirinet.formats.tables.batches import Batch, Column
from dirinet.formats.tables.numerals import is_number, numbers_in


def measurements(column: Column, name: str, node: Node, batch: Batch, gaps: frozenset[str]) -> Floats:
    """The number of each of the column's distinct values, or NaN for a gap. Anything else is an error that
    names it."""
    values = numbers_in(column, name, batch.place, gaps)
    wrong = ~node.allows(values)
    for i in np.flatnonzero(np.isnan(values)).tolist():
        text = label(column.values[i])
        wrong[i] = not (text in gaps or is_number(text) or text.casefold() == "nan")
    if (row := column.first_row(wrong)) is not None:
        raise DirinetError(
            f"{column.text_at(row)!r:.100} at {batch.place(row)} is not {node.values_needed}, as the column "
            f"{name!r} needs. Correct the value; list it in `missing=` (--missing) if it means a gap; or "
            "give the variable another kind of node."
        )
    return values
