"""Names of variables and states: how they are spelled, ordered and matched."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dirinet.core.errors import DirinetError, suggestion

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def label(value: object) -> str:
    """The text that `value` stands for: 1, 1.0 and "1.0" are all "1", while "01" and "1.10" stay."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value)).strip()
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def folded(text: str) -> str:
    """What labels that look alike share: one letter case, single spaces, and no invisible characters."""
    if not text.isascii():
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return " ".join(text.casefold().split())


def natural_key(text: str) -> tuple[object, ...]:
    """A sort key that puts numbers first, by value, and "a2" before "a10"."""
    if _NUMBER.fullmatch(text):
        return (0, float(text), text)
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return (1, [int(part) if i % 2 else part for i, part in enumerate(parts)], text)


def find(value: object, names: Sequence[str]) -> int | None:
    """The position of `value` among `names`. If none is equal, the only one that looks alike."""
    text = label(value)
    if text in names:
        return names.index(text)
    key = folded(text)
    fits = [i for i, name in enumerate(names) if folded(name) == key]
    return fits[0] if len(fits) == 1 else None


def position(value: object, names: Sequence[str], what: str) -> int:
    """Like `find`, but an error if nothing fits. `what` completes "… is not": "a state of 'A'"."""
    found = find(value, names)
    if found is None:
        raise DirinetError(f"{label(value)!r} is not {what}. {suggestion(label(value), names)}")
    return found


def split_outside_quotes(text: str, separator: str, most: int = -1) -> list[str]:
    """Split at matches of the pattern `separator`, at most `most` times, sparing "quoted text"."""
    if text.count('"') % 2:
        raise DirinetError(f"A double quote is never closed in {text!r}.")
    parts: list[str] = []
    start = 0
    for match in re.finditer(rf'"[^"]*"|({separator})', text):
        if match[1] is not None and len(parts) != most:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def unquote(text: str) -> str:
    """The label in `text`, which may stand in double quotes with its own quotes doubled."""
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return label(text[1:-1].replace('""', '"') if quoted else text)


def quote(text: str) -> str:
    """`text`, in double quotes if a structure string or a question would otherwise misread it."""
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;|="()\[\]{}:\n→]|->|!$', text) else text


class ByName[T](Mapping[str, T]):
    """A read-only dict in which a name may be given as a number too, as everywhere else."""

    def __init__(self, values: Mapping[str, T]) -> None:
        self._values = values

    def __getitem__(self, name: object) -> T:
        return self._values[label(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def several(names: Any) -> Iterable[Any]:
    """A list, or the one item that is given in its place."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else names


def as_number(value: object) -> float:
    """The number that a value or its text stands for, or NaN."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value)
    return float(label(value)) if _NUMBER.fullmatch(label(value)) else math.nan
