"""Which sequence each row of a table belongs to, and at which step it stands."""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints, counting, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError, suggestion
from dirinet.core.labels import as_number, find
from dirinet.core.limits import enforce
from dirinet.core.sequences.dynamic import Columns
from dirinet.formats import tables
from dirinet.formats.tables.numerals import with_point

_FEWEST_INTERVALS = 3
"""Fewer than this may be equally long by chance, where steps were skipped."""


class Arrangement(NamedTuple):
    step_of_row: Ints
    """Each row's place among all the steps. A step that no row has was skipped."""
    starts: Ints
    names: np.ndarray
    times: np.ndarray
    spacing: int | None = None


def in_order(starts: Ints) -> Arrangement:
    """Rows that are already sequences end to end."""
    steps = np.arange(starts[-1])
    return Arrangement(steps, starts, np.arange(1, len(starts)), counting(np.diff(starts)) + 1)


def arranged(table: tables.Columns, columns: Columns) -> Arrangement:
    """Sequences in order of first sight. Their steps are in the order of `time`, or else of the rows."""
    owner = np.zeros(len(table), np.int64)
    names = np.arange(1, 1 + bool(len(table)))
    if columns.sequence:
        codes = _without_gaps(table, columns.sequence, "which sequence it belongs to")
        used, firsts, owner = np.unique(codes, return_index=True, return_inverse=True)
        owner = np.argsort(np.argsort(firsts))[owner]
        names = np.array(table.labels[columns.sequence], object)[used[np.argsort(firsts)]]
    if not columns.time:
        starts = starts_of(np.bincount(owner, minlength=len(names)))
        return in_order(starts)._replace(
            step_of_row=np.argsort(np.argsort(owner, kind="stable")), names=names
        )
    ticks = _ticks(table, columns.time, columns.schedule)
    first = np.full(len(names), ticks.max(initial=0))
    last = np.full(len(names), ticks.min(initial=0))
    np.minimum.at(first, owner, 0 if columns.schedule else ticks)
    np.maximum.at(last, owner, ticks)
    elapsed = ticks - first[owner]
    spacing = 1 if columns.schedule else _spacing(table, columns, elapsed)
    lengths = (last - first) // spacing + 1
    remedy = "Count time in steps, or list the times in `schedule`."
    enforce("memory_bytes", 200 * lengths.sum(dtype=float), f"A step for each {columns.time!r}", remedy)
    starts = starts_of(lengths)
    step_of_row = starts[owner] + elapsed // spacing
    _refuse_repeats(table, columns, step_of_row)
    times = spacing * counting(lengths) + np.repeat(first, lengths)
    if columns.schedule:
        return Arrangement(step_of_row, starts, names, np.array(columns.schedule, object)[times])
    return Arrangement(step_of_row, starts, names, times, spacing)


def _spacing(table: tables.Columns, columns: Columns, elapsed: Ints) -> int:
    """That of the first fit, or the longest that suits every row: 2, for waves in 2010, 2012 and 2016."""
    if not columns.spacing:
        return int(np.gcd.reduce(elapsed)) if np.count_nonzero(elapsed) >= _FEWEST_INTERVALS else 1
    if (between := elapsed % columns.spacing > 0).any():
        raise DirinetError(
            f"The model's steps are {columns.spacing} apart in {columns.time!r}, and the time at "
            f"{table.describe(int(np.argmax(between)))} falls between two. Correct it, or fit all "
            "the data anew."
        )
    return columns.spacing


def _without_gaps(table: tables.Columns, name: str, purpose: str) -> Ints:
    if (absent := table.codes[name] == GAP).any():
        raise DirinetError(
            f"The column {name!r} has a gap at {table.describe(int(np.argmax(absent)))}, so it is not known "
            f"{purpose}. Fill it in; or, if the value only looks like a gap, list the real ones in "
            "`missing=`."
        )
    return table.codes[name]


def _ticks(table: tables.Columns, name: str, schedule: tuple[str, ...] | None) -> Ints:
    """Each row's time as a whole number: its own, or its place in the schedule."""
    codes = _without_gaps(table, name, "when that step was")
    labels = table.labels[name]
    ticks = np.zeros(len(labels), np.int64)
    places = {text: i for i, text in enumerate(schedule or ())}
    for code in np.unique(codes).tolist():
        text = labels[code] if labels[code] in places else with_point(labels[code])
        tick = places.get(text)
        if tick is None:
            tick = find(text, schedule) if schedule else _whole(text)
        if tick is None:
            fault = (
                f"is not in the schedule. {suggestion(text, schedule)}"
                if schedule
                else "is not a whole number. Number the steps, list the times in order in `schedule` "
                "(--schedule), or leave `time` out if the rows are in order and none is skipped."
            )
            place = table.describe(int(np.argmax(codes == code)))
            raise DirinetError(f"The time {labels[code]!r:.60} in the column {name!r}, at {place}, {fault}")
        ticks[code] = tick
    return ticks[codes]


def _whole(text: str) -> int | None:
    value = as_number(text)
    return int(value) if value.is_integer() and abs(value) < 1e15 else None


def _refuse_repeats(table: tables.Columns, columns: Columns, step_of_row: Ints) -> None:
    if (repeated := np.bincount(step_of_row)[step_of_row] > 1).any():
        first, second = np.flatnonzero(step_of_row == step_of_row[np.argmax(repeated)])[:2].tolist()
        remedy = (
            "Remove one" if columns.sequence else "Name the column that tells sequences apart in `sequence`"
        )
        raise DirinetError(
            f"One sequence has the same {columns.time!r} at {table.describe(first)} and at "
            f"{table.describe(second)}. {remedy}."
        )
