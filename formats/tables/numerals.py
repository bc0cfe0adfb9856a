"""Numbers as people write them: with either decimal mark, marks of thousands, and a sign such as % or $."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.tables.batches import Column, Exact

MOST_NUMBERS = 12
"""More different whole numbers than this may as well be a measurement as labels."""
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−’\xa0\u202f\u2009", "-'   "
)
_NUMERAL = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<before>[$€£¥₹₩]) ?(?P<late_sign>-?))?"
    r"(?:(?P<grouped>[1-9][0-9]{0,2}(?P<group>[.,' ])(?:[0-9]{2,3}(?P=group))*[0-9]{3})"
    r"(?P<fraction>(?!(?P=group))[.,][0-9]+)?"
    r"|(?P<plain>(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf))"
    r"(?: ?(?P<after>[%‰$€£¥₹₩]))?"
)
_NOT_PLAIN = re.compile(r"[^0-9eE.+\-\n]")
_ONE_GROUP = re.compile(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$", re.MULTILINE)
_OTHER_MARK = {".": ",", ",": "."}


class Numeral(NamedTuple):
    value: float
    """With an unclear mark taken as decimal."""
    mark: str
    """The decimal mark that it shows or implies, if any."""
    is_unclear: bool
    """Whether its mark may as well count thousands, as in 4.097."""
    unit: str


def numeral(text: str) -> Numeral | None:
    if not (found := _NUMERAL.fullmatch(text.strip() if text.isascii() else text.translate(_NARROW).strip())):
        return None
    sign = found["sign"] or found["late_sign"] or ""
    unit = found["before"] or found["after"] or ""
    group = found["group"]
    is_unclear = group in _OTHER_MARK and not found["fraction"] and found["grouped"].count(group) == 1
    if is_unclear or not group:
        digits = found["plain"] or found["grouped"]
        mark = "," if "," in digits else "." if "." in digits else ""
    elif group != "," and re.search(r"\D\d\d\D", found["grouped"]):  # only India's commas group by two
        return None
    else:
        digits = found["grouped"].replace(group, "") + (found["fraction"] or "")
        mark = (found["fraction"] or _OTHER_MARK.get(group, ""))[:1]
    value = float(sign + digits.replace(",", "."))
    return (
        Numeral(value, "", False, "") if isinstance(text, Exact) else Numeral(value, mark, is_unclear, unit)
    )


def is_number(text: str) -> bool:
    return numeral(text) is not None


def marks_in(numerals: Iterable[Numeral | None]) -> str:
    """The decimal marks that these numbers leave no doubt of."""
    return "".join(sorted({found.mark for found in numerals if found and not found.is_unclear}))


def with_point(text: str) -> str:
    """The label of a number with a decimal comma: "1,5" is "1.5". Other text stays, and so does "1,000"."""
    is_decimal = re.fullmatch(r"[-+]?[0-9]*,[0-9]+", text) and not text.endswith(",000")
    return label(text.replace(",", ".")) if is_decimal else text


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
    for code in filter(None, map(numeral, gaps)):
        values[values == code.value] = np.nan
    return values


def _plain_numbers(column: Column, gaps: frozenset[str]) -> Floats | None:
    """The quick way, for a column with nothing but digits and points that are surely decimal."""
    texts = ["nan" if text in gaps else text for text in column.values]
    lines = "\n".join(texts).replace("nan", "")
    is_sure = (column.marks or "." * column.is_point_usual) == "." or not (
        column.is_mark_stated or _ONE_GROUP.search(lines)
    )
    try:
        return np.array(texts, float) if is_sure and not _NOT_PLAIN.search(lines) else None
    except ValueError:
        return None


def _written_numbers(
    column: Column, name: str, describe: Callable[[int], str], gaps: frozenset[str]
) -> Floats:
    """An unclear mark follows the options; or else the column's other numbers; or else the file's."""
    present = column.totals() > 0
    numerals = [
        numeral(text) if occurs and text.strip() not in gaps else None
        for text, occurs in zip(column.values, present, strict=True)
    ]
    marks = column.marks if column.is_mark_stated else marks_in(numerals) or column.marks
    if not marks and column.is_point_usual and all(found.mark != "," for found in numerals if found):
        marks = "."
    usual = next((found.unit for found in numerals if found and found.value), "")
    values = np.full(len(numerals), np.nan)

    def refusal(at: int, fault: str) -> DirinetError:
        place = describe(int(np.argmax(column.index == at)))
        return DirinetError(f"{column.values[at]!r} in the column {name!r}, at {place}, {fault}")

    for at, found in enumerate(numerals):
        if found is None:
            continue
        if found.value and found.unit != usual:
            raise refusal(
                at, f"is not in the unit of the numbers above ({usual or 'none'}). Write all alike."
            )
        if found.is_unclear and len(marks) != 1 and not column.is_mark_stated:
            raise refusal(
                at,
                f"could be {1000 * found.value:.0f} or {found.value:g}. Give `thousands={found.mark!r}` "
                f"(--thousands) for the first, or `decimal={found.mark!r}` (--decimal) for the second.",
            )
        if column.is_mark_stated and found.mark not in marks and not found.is_unclear:
            raise refusal(at, f"does not have the decimal mark {marks!r}. Correct it or the option.")
        counts_thousands = found.is_unclear and found.mark not in marks
        values[at] = round(1000 * found.value) if counts_thousands else found.value
    return values
