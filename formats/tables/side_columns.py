"""Columns that describe a case without being a variable: its weight, and what was set by intervention."""

import re
from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.errors import DirinetError, suggestion
from dirinet.core.labels import find
from dirinet.formats.tables.batches import Batch
from dirinet.formats.tables.numerals import numbers_in
from dirinet.formats.tables.options import Options

_TRUE = {"true", "t", "yes", "y", "1"}
_FALSE = {"false", "f", "no", "n", "0", ""}
_NOTHING = {"none", "-", "0"}


def weights_in(batch: Batch, options: Options) -> Floats | None:
    if not (name := options.weight_column):
        return None
    if (column := batch.columns.get(name)) is None:
        return np.ones(len(batch))
    # `missing` is about the variables: a weight of 99 is not a gap just because a state 99 is.
    values = numbers_in(column, name, batch.place, frozenset())
    row = column.first_row(~(np.isfinite(values) & (values >= 0)), null=True)
    if row is not None:
        text = column.text_at(row)
        raise DirinetError(
            f"The weight in the column {name!r} at {batch.place(row)} is {repr(text) if text else 'empty'}. "
            "Weights are finite numbers that are not negative. Correct it, or write 0 to give the row no "
            "weight."
        )
    return column.spread(values, np.nan)


def interventions_in(batch: Batch, options: Options, variables: Sequence[str]) -> Bools | None:
    """(variables, rows): whether each value was set by an intervention."""
    if not options.intervened:
        return None
    marks = np.zeros((len(variables), len(batch)), bool)
    if not isinstance(options.intervened, str):
        for variable, name in options.intervened.items():
            marks[variables.index(variable)] = name in batch.columns and _flags(batch, name)
    elif (column := batch.columns.get(options.intervened)) is not None:
        listed = np.zeros((len(variables), len(column.values)), bool)
        for i in np.flatnonzero(column.totals()):
            listed[_listed(int(i), options.intervened, batch, options, variables), i] = True
        for v in np.flatnonzero(listed.any(axis=1)):
            marks[v] = column.spread(listed[v], False)
    return marks


def _listed(value: int, name: str, batch: Batch, options: Options, variables: Sequence[str]) -> list[int]:
    """The variables that one value of the column `name` lists. It may list unused columns too."""
    column = batch.columns[name]
    text = column.labels[value]
    if (whole := find(text, variables)) is not None:
        return [whole]
    if text in options.gap_labels() or text.casefold() in _NOTHING or find(text, batch.unused) is not None:
        return []
    found = []
    for item in filter(None, map(str.strip, re.split("[,;|+]", text))):
        if (at := find(item, variables)) is not None:
            found.append(at)
        elif find(item, batch.unused) is None:
            row = int(np.argmax(column.index == value))
            raise DirinetError(
                f"The column {name!r} at {batch.place(row)} lists {item!r}, which is not a variable. "
                f"{suggestion(item, variables)} Separate several with ';', and leave the cell empty for none."
            )
    return found


def _flags(batch: Batch, name: str) -> Bools:
    column = batch.columns[name]
    folded = [text.casefold() for text in column.labels]
    row = column.first_row([text not in _TRUE | _FALSE for text in folded])
    if row is not None:
        raise DirinetError(
            f"The column {name!r} marks interventions, but has {column.text_at(row)!r} "
            f"at {batch.place(row)}. Write true or false, yes or no, or 1 or 0."
        )
    return column.spread(np.array([text in _TRUE for text in folded], bool), False)
