"""Numbers in columns, as people write them."""

import re
from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.tables.batches import Column

_PLAIN = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?[iI]nf")
_ONE_GROUP = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<group>[.,'’ \u00a0\u202f])[0-9]{3}(?:(?P=group)[0-9]{3})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])[0-9]+)?"
)
_NOT_DIGITS = re.compile(r"[^0-9eE.+\-]")


class UnclearNumber(str):
    """A sheet's text cell such as "3.658". Unlike a number cell, it may count thousands."""


def marked_if_unclear(text: str) -> str:
    return UnclearNumber(text) if _ONE_GROUP.fullmatch(text) else text


def is_number(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None


def with_point(text: str) -> str:
    """The label of a number with a decimal comma: "1,5" is "1.5". Other text stays, and so does "1,000"."""
    if "," not in text or not is_number(text) or (text.endswith(",000") and _ONE_GROUP.fullmatch(text)):
        return text
    return label(text.replace(",", "."))


def has_decimal_commas(labels: set[str]) -> bool:
    """Whether these are all numbers, and one has a comma that cannot be grouping thousands."""
    commas = [text for text in labels if "," in text]
    return all(map(is_number, labels)) and not all(map(_ONE_GROUP.fullmatch, commas))


def numbers_in(column: Column, name: str, describe: Callable[[int], str], gaps: frozenset[str]) -> Floats:
    """The number that each value of a column stands for: NaN for a gap, and for text that is no number."""
    if column.numbers is not None:
        values = np.where([text in gaps for text in column.labels], np.nan, column.numbers)
    elif isinstance(column.values, np.ndarray):
        # Single precision goes by way of text, so that its 0.1 is not just above a cut at 0.1.
        single = column.values.dtype.kind == "f" and column.values.itemsize < 8
        values = (column.values.astype(str) if single else column.values).astype(float)
    elif (plain := _plain_numbers(column, gaps)) is not None:
        values = plain
    else:
        values = _written_numbers(column, name, describe, gaps)
    for text in filter(is_number, gaps):
        values[values == float(with_point(text).replace(",", ""))] = np.nan
    return values


def _plain_numbers(column: Column, gaps: frozenset[str]) -> Floats | None:
    """The quick way, for a column with nothing but digits and decimal points."""
    texts = ["0" if text in gaps else text for text in column.values]
    may_have_commas = column.separator == ";" or column.is_mark_unknown or "," in column.decimal_marks
    if may_have_commas or _NOT_DIGITS.search("".join(texts)):
        return None
    try:
        values = np.array(texts, float)
    except ValueError:
        return None
    values[np.array([text in gaps for text in column.values], bool)] = np.nan
    return values


def _written_numbers(
    column: Column, name: str, describe: Callable[[int], str], gaps: frozenset[str]
) -> Floats:
    """A mark before exactly three digits may group thousands; the column's other values settle that."""
    values, unclear = np.full(len(column.values), np.nan), {}
    for i, written in enumerate(column.values):
        text = written.strip().replace("−", "-")
        if text in gaps:
            continue
        if _ONE_GROUP.fullmatch(text):
            unclear[i] = text
        elif is_number(text):
            values[i] = float(text.replace(",", "."))
            column.decimal_marks.update(mark for mark in ".," if mark in text)
        elif grouped := _GROUPED.fullmatch(text):
            values[i] = float(text.replace(grouped["group"], "").replace(",", "."))
            column.decimal_marks.update(grouped["mark"] or {".": ",", ",": "."}.get(grouped["group"], ""))
    usual = set() if column.is_mark_unknown else {"," if column.separator == ";" else "."}
    marks = column.decimal_marks or usual
    for i, text in unclear.items():
        if marks == {text[-4]}:
            values[i] = float(text.replace(",", "."))
        elif (row := column.first_row(np.arange(len(values)) == i)) is not None:
            whole, mark = text.replace(text[-4], ""), "comma" if text[-4] == "," else "point"
            raise DirinetError(
                f"{text!r} in the column {name!r}, at {describe(row)}, could be {whole} or have a decimal "
                f"{mark}. Save the numbers without separators of thousands, and with one kind of decimal "
                f"mark: {whole} or {text}0."
            )
    return values
