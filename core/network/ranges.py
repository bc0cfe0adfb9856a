"""Ranges of numbers, as events and as findings. A single number is a range whose ends meet."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.labels import as_number

_BOUND = re.compile(r"\s*([<>])(=?)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    with_low: bool = True
    with_high: bool = True

    @property
    def is_point(self) -> bool:
        return self.low == self.high and self.with_low and self.with_high

    def holds(self, numbers: Any) -> Any:
        above = numbers >= self.low if self.with_low else numbers > self.low
        return above & (numbers <= self.high if self.with_high else numbers < self.high)

    def edges(self, is_whole: bool) -> tuple[float, float]:
        """(a, b), such that the range has the probability P(X ≤ b) − P(X ≤ a)."""
        low = self.low
        high = self.high
        if is_whole:
            low = np.ceil(low) - 1 if self.with_low else np.floor(low)
            high = np.floor(high) if self.with_high else np.ceil(high) - 1
        return float(low), float(max(low, high))

    def __and__(self, other: "Range") -> "Range":
        low, without_low = max((r.low, not r.with_low) for r in (self, other))
        high, with_high = min((r.high, r.with_high) for r in (self, other))
        return Range(low, high, not without_low, with_high)

    def text(self, name: str) -> str:
        """As a question writes it."""
        if self.is_point:
            return f"{name}={self.low:.12g}"
        if self.high == math.inf:
            return f"{name}{'>=' if self.with_low else '>'}{self.low:.12g}"
        before = f"{self.low:.12g}{'<=' if self.with_low else '<'}" if self.low > -math.inf else ""
        return f"{before}{name}{'<=' if self.with_high else '<'}{self.high:.12g}"


def bounds_in(value: Any) -> Range | None:
    """The range in text such as "<2500", in a list of such texts, or in a pandas interval. Else None."""
    if hasattr(value, "closed_left"):
        return Range(float(value.left), float(value.right), value.closed_left, value.closed_right)
    whole = Range()
    texts = value if isinstance(value, list) else [value]
    for text in texts:
        found = _BOUND.fullmatch(text) if isinstance(text, str) else None
        if not found or math.isnan(number := as_number(found[3])):
            return None
        closed = bool(found[2])
        whole &= Range(high=number, with_high=closed) if found[1] == "<" else Range(number, with_low=closed)
    return whole if texts else None


def range_of(value: Any, name: str) -> Range:
    """What is said of a numeric variable: a number, its `bounds_in`, or a pair (low, high) that holds
    both."""
    if (found := bounds_in(value)) is None:
        single = value[0] if isinstance(value, list) and len(value) == 1 else value
        ends = single if isinstance(single, tuple) and len(single) == 2 else (single, single)
        numbers = [
            far if end is None else as_number(end)
            for end, far in zip(ends, (-math.inf, math.inf), strict=True)
        ]
        found = Range(numbers[0], numbers[1])
    if value is None or math.isnan(found.low) or math.isnan(found.high):
        raise DirinetError(
            f"{name!r} is a number, and {value!r:.60} is neither a value of it nor a range. Write a range as "
            f'"{name}<10" or "5<={name}<10" in text, and as "<10" or (5, 10) in a dict.'
        )
    if not (found.low < found.high or found.is_point):
        raise DirinetError(f"No number lies in the range {found.text(name)}.")
    return found
