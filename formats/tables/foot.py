"""Rows at the end of a table that are not cases: totals and notes."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.formats.tables.batches import Column
from dirinet.formats.tables.gaps import NUMBER_GAPS
from dirinet.formats.tables.numerals import is_number, numbers_in

FOOT_ROWS = 20
_TOTAL = re.compile(
    r"((grand |sub-?)?total(s|e|t)?|totaal|sum(me|ma|a)?|gesamt\w*|insgesamt|итого|всего|合计|合計|总计"
    r"|mean|average|mittelwert|(?P<weak>all|overall|alle|ensemble))\s*(\(.*\))?[\s:]*",
    re.IGNORECASE,
)
_NOTE = re.compile(r"(sources?|notes?)\b.+|[*†©`#(].{3,}|```|.*[^\W\d]: .+|(\S+\s+){3,}\S+", re.I | re.DOTALL)
_SURE_TERMS = 10


def foot_of(columns: Sequence[Column], describe: Callable[[int], str], *, is_whole: bool = True) -> int:
    """How many of the last rows are totals and notes. `is_whole` is false if earlier rows are not given."""
    rows = len(columns[0].index) if columns else 0
    end = rows
    while end > max(rows - FOOT_ROWS, 1) and _is_note(columns, end - 1):
        end -= 1
    if end < rows and any(map(_NOTE.fullmatch, _above(_filled(columns, end)[0], end))):
        end = rows  # free text
    start = end
    while start > max(end - 4, 1) and _label(columns, start - 1):
        start -= 1
    first = min(start, end - 1)
    is_total = first > 0 and _is_total(columns, first, is_whole, describe, rows - first)
    return rows - (first if is_total else end)


def _filled(columns: Sequence[Column], row: int) -> list[Column]:
    return [column for column in columns if column.text_at(row)]


def _above(column: Column, row: int) -> list[str]:
    """The different values in the 200 rows above."""
    rows = np.arange(max(row - 200, 0), row)
    return [column.text_at(at) for at in rows[np.unique(column.index[rows], return_index=True)[1]]]


def _is_new(column: Column, row: int) -> bool:
    return not (column.index[:row] == column.index[row]).any()


def _is_note(columns: Sequence[Column], row: int) -> bool:
    filled = _filled(columns, row)
    return len(filled) == 1 < len(columns) and _NOTE.fullmatch(filled[0].text_at(row)) is not None


def _label(columns: Sequence[Column], row: int) -> re.Match[str] | None:
    found = ((_TOTAL.fullmatch(column.text_at(row)), column) for column in columns)
    return next((word for word, column in found if word and _is_new(column, row)), None)


def _is_total(
    columns: Sequence[Column], row: int, is_whole: bool, describe: Callable[[int], str], count: int
) -> bool:
    """A row with a label that cases have too is a case.

    Another is a total if it is called one and a column adds up; if columns of `_SURE_TERMS` numbers in all
    add up; or if three numbers do, and it lacks the labels that the row above has.
    """
    called = _label(columns, row)
    filled = [column for column in columns if column.text_at(row) not in NUMBER_GAPS | {""}]
    numbers = [column for column in filled if is_number(column.text_at(row))]
    words = [column for column in filled if column not in numbers]
    if not all(_is_new(column, row) for column in words):
        return False
    terms = sum(_terms(column, row, is_whole, bool(called)) for column in numbers)
    is_bare = not words and any(
        not is_number(column.text_at(row - 1)) for column in _filled(columns, row - 1)
    )
    if terms >= (1 if called else 3 if is_bare else _SURE_TERMS):
        return True
    if called and numbers and not called["weak"]:
        raise DirinetError(
            f"The row labelled {called[0]!r} ({describe(row)}) may sum up the others, but no column adds up "
            f"to it. If it is no case, give `skip_last={count}` (--skip-last); if it is one, `skip_last=0`."
        )
    return bool(called and not numbers and len(words) == 1 < len(columns) and not called["weak"])


def _terms(column: Column, row: int, is_whole: bool, is_called: bool) -> int:
    """How many numbers above add up to this cell, within rounding; 0 if they do not."""
    if not (is_called or _is_new(column, row)):
        return 0
    try:
        values = column.spread(numbers_in(column, "", str, NUMBER_GAPS), np.nan)
    except DirinetError:
        return 0
    total = values[row]
    above = values[:row][np.isfinite(values[:row]) & (values[:row] != 0)]
    if not len(above) or not (is_called or abs(total) > np.abs(above).max()):
        return 0
    decimals = len(f"{total:.12g}".partition(".")[2])
    slack = 0 if (above % 1 == 0).all() and not is_called else 10.0**-decimals * np.sqrt(len(above)) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        slack = slack if is_called else min(slack, abs(total) / 200)
        is_sum = abs(total - above.sum()) <= slack + 1e-9 * abs(total)
        is_mean = is_called and abs(total - np.nanmean(values[:row])) <= 10.0**-decimals / 2
        exceeds = not is_whole and above.min() > 0 and total > above.sum() and (is_called or len(above) > 999)
    return len(above) if is_sum or is_mean or exceeds else 0
