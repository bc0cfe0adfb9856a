"""Whether a column that was not declared holds numbers or labels."""

import itertools
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import quote
from dirinet.formats.tables.batches import Batch
from dirinet.formats.tables.gaps import remedy_for
from dirinet.formats.tables.numerals import MOST_NUMBERS, is_number, numbers_in, numeral
from dirinet.formats.tables.task import Task

_LIST = re.compile("[1-9],[1-9]")


def with_numbers_found(task: Task, first: Batch, or_many: bool = False) -> Task:
    """The task in which each column that has fractions among its `first` rows is a number. With
    `or_many`, so is each that has many whole numbers."""
    network = task.network
    found = {
        network._alike[name]
        for name in task.undeclared
        if name in first.columns and _has_fractions(name, first, task, or_many)
    }
    if not (names := [name for name in network.variables if network._alike[name] in found]):
        return task
    try:
        return replace(task, network=network.replace(numeric=names))
    except DirinetError as error:
        raise DirinetError(
            f"The values of {listing(names)} are fractional, and so numbers. {error} If they are labels of "
            f"states, {_as_labels(names)}."
        ) from None


def refuse_undeclared_numbers(task: Task, labels: Mapping[str, Collection[str]]) -> None:
    """For columns of plain `labels` that would each be a state."""
    names = []
    for name in filter(labels.__contains__, task.undeclared):
        numbers = [found.value for found in map(numeral, labels[name]) if found]
        is_many = len(numbers) > MOST_NUMBERS and not task.are_symbols
        if not (is_many or (2 * len(numbers) > len(labels[name]) and any(x % 1 > 0 for x in numbers))):
            continue
        if words := sorted(text for text in labels[name] if not is_number(text)):
            raise DirinetError(
                f"The column {name!r} mixes {len(numbers):,} different numbers with {listing(words, 3)}. "
                f"{remedy_for(words[0])}. If all are labels of states, {_as_labels([name])}."
            )
        names.append(name)
    if names:
        raise DirinetError(
            f"The numbers in {listing(names)} may be measurements or labels: {names[0]!r} has "
            f"{len(labels[names[0]]):,} different ones. For measurements, give `numeric={names[:20]}` "
            f"(--numeric {_flag(names)}), or cut them: `bins={{{names[0]!r}: 4}}` (--bins). For labels of "
            f"states, {_as_labels(names)}. Leave an ID out."
        )


def _has_fractions(name: str, batch: Batch, task: Task, or_many: bool) -> bool:
    """Whether its values are numbers, and some are not whole. A few like "1,2" may be lists of answers."""
    column = batch.columns[name]
    gaps = task.options.gap_labels(are_numbers=True)
    if column.categorical:
        return False
    if not isinstance(column.values, np.ndarray):
        texts = [
            text for text in itertools.compress(column.values, column.totals()) if text.strip() not in gaps
        ]
        may_list = column.marks != "," and any(map(_LIST.fullmatch, texts)) and len(texts) <= MOST_NUMBERS
        if may_list or not all(map(is_number, texts)):
            return False
    values = numbers_in(column, name, batch.place, gaps)
    values = values[np.isfinite(values) & (column.totals() > 0)]
    return bool((values % 1).any()) or (or_many and len(np.unique(values)) > MOST_NUMBERS)


def _as_labels(names: list[str]) -> str:
    return f"declare the states, or give `categorical={names[:20]}` (--categorical {_flag(names)})"


def _flag(names: list[str]) -> str:
    return shlex.quote(",".join(map(quote, names[:20])))
