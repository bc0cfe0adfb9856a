"""Whether a column that was not declared holds numbers or labels."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import quote
from dirinet.formats.tables.batches import Batch, Column
from dirinet.formats.tables.numerals import has_decimal_commas, is_number, with_point
from dirinet.formats.tables.task import Task

MOST_NUMBERS = 12
"""More different whole numbers than this may as well be a measurement as labels."""


def with_numbers_found(task: Task, first: Batch) -> Task:
    """The task in which each column that has fractions among its `first` rows is a number."""
    network = task.network
    found = {
        network._alike[name]
        for name in _undeclared(task)
        if name in first.columns and _has_fractions(first.columns[name], task.gap_labels(name))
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
    names = [
        name
        for name in _undeclared(task)
        if all(map(is_number, own := labels.get(name, ())))
        and (_are_fractional(own) or (len(own) > MOST_NUMBERS and not task.are_symbols))
    ]
    if names:
        raise DirinetError(
            f"The numbers in {listing(names)} may be measurements or labels: {names[0]!r} has "
            f"{len(labels[names[0]]):,} different ones. For measurements, give `numeric={names[:20]}` "
            f"(--numeric {_flag(names)}), or cut them: `bins={{{names[0]!r}: 4}}` (--bins). For labels of "
            f"states, {_as_labels(names)}. Leave an ID out."
        )


def _undeclared(task: Task) -> list[str]:
    """A node or a prior for a variable says that it has states."""
    network = task.network
    meant = {*network._node_of, *(key.table for key in network.priors)}
    return [name for name in task.open_states if name not in meant and not task.options.is_categorical(name)]


def _has_fractions(column: Column, gaps: frozenset[str]) -> bool:
    if column.categorical:
        return False
    if isinstance(column.values, np.ndarray):
        fractions = column.values[np.isfinite(column.values) & (column.values != np.round(column.values))]
        return any(str(value) not in gaps for value in fractions)
    texts = set()
    for text in map(str.strip, column.values):
        if not (text in gaps or is_number(text)):
            return False
        texts.add(text)
    texts -= gaps
    if column.separator not in ("", ",") and has_decimal_commas(texts):
        texts = set(map(with_point, texts))
    return _are_fractional(texts)


def _are_fractional(numbers: Collection[str]) -> bool:
    return not any("," in text for text in numbers) and any(float(text) % 1 > 0 for text in numbers)


def _as_labels(names: list[str]) -> str:
    return f"declare the states, or give `categorical={names[:20]}` (--categorical {_flag(names)})"


def _flag(names: list[str]) -> str:
    return shlex.quote(",".join(map(quote, names[:20])))
