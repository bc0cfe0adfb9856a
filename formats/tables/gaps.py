"""What stands for a gap: tokens, and numbers such as −99."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dirinet.core.arrays import Floats

GAP_TOKENS = frozenset(
    {"?", "*", "NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "<NA>", "NULL", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
    | {"#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#NOM?", "#N/D", "#N/B", "#¡DIV/0!"}
)
UNCLEAR_GAPS = frozenset({".", "na", "null", "Null", "NAN", *(f".{chr(code)}" for code in range(97, 123))})
"""Among words, these may be gaps or labels."""
NUMBER_GAPS = GAP_TOKENS | UNCLEAR_GAPS | {"-", "–", "—", "--", "..", "...", "…", "None", "Na", "N/a"}

_NINES = [77, 88, 97, 98, 99, 99.9, 777, 888, 997, 998, 999, 999.9, 8888, 9998, 9999, 9999.9]
_NINES += [10**digits - 1 for digits in range(5, 11)]
CODES = np.sort([-1, -7, -8, -9, *_NINES, *np.negative(_NINES)])
_FEWEST_ROWS = 5
_MEASURED = re.compile(r".*\d.*|[<>≤≥].*|n\.?d\.?|bdl|bl?o?q|l?lo[dq]|trace|(not |un)detect.*", re.I)


def remedy_for(text: str) -> str:
    """For text among numbers. Making a gap of "<0.5" would leave out the smallest values."""
    if _MEASURED.fullmatch(text):
        return "Write a plain number in its place (for a limit, one such as half of it, or its bin's name)"
    return "Correct the value, or list it in `missing=` (--missing) if it means a gap"


@dataclass(frozen=True)
class Spread:
    """Where a column's numbers lie, apart from the `CODES`, which are counted. Spreads add."""

    low: float = math.inf
    high: float = -math.inf
    rows: int = 0
    logs: float = 0.0
    """The sum of log(1 + |x|)."""
    codes: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, numbers: Floats, rows: np.ndarray) -> "Spread":
        """`rows` says how often each of the `numbers` occurs."""
        is_code = (CODES[np.searchsorted(CODES[:-1], numbers)] == numbers) & (rows > 0)
        codes = Counter(dict(zip(numbers[is_code].tolist(), rows[is_code].tolist(), strict=True)))
        is_other = ~is_code & np.isfinite(numbers) & (rows > 0)
        others = numbers[is_other]
        logs = np.log1p(np.abs(others)) @ rows[is_other]
        return cls(
            others.min(initial=math.inf), others.max(initial=-math.inf), rows[is_other].sum(), logs, codes
        )

    def __add__(self, other: "Spread") -> "Spread":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Spread(*ends, self.rows + other.rows, self.logs + other.logs, self.codes + other.codes)

    def stands_apart(self, code: float) -> bool:
        """Whether the other numbers do not lead up to this code.

        Above them, it is more than twice the greatest; and it comes three times, or its ratio to the greatest
        passes the root of the greatest's ratio to a typical one, which spares the tail of a skewed variable.
        Below numbers of both signs, it is further off than they are wide. Below numbers that are not
        negative it is −7 or less; or −1, if they start at 5, or if they reach 20 and it comes five times.
        """
        if self.rows < (1 if code < -9 else _FEWEST_ROWS):
            return False
        if code > 0:
            skew = (1 + abs(self.high)) / math.exp(self.logs / self.rows)
            return code > 2 * self.high and (self.codes[code] >= 3 or code > self.high * math.sqrt(skew))
        if self.low < 0:
            return self.low - code > max(self.high, 0) - self.low
        return code < -1 or self.low >= 5 or (self.high >= 20 and self.codes[code] >= 5)
