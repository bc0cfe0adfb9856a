"""Notices about data that is read as asked, but may have been meant otherwise."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import listing, notify
from dirinet.core.network.model import Network
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import Options

COUNT_NAME = re.compile(r"freq|frequency|counts?|numcases", re.IGNORECASE)
_WEIGHT_NAME = re.compile(r".*(weights?|wgt|wght|wt)[\W\d_]*|pw.*|w", re.IGNORECASE)
_MISSING_CODES = np.array([-7, -8, -9, -77, -88, -97, -98, -99, -888, -998, -999, -9999, -99999.0])
_MISSING_CODES = np.union1d(_MISSING_CODES, -_MISSING_CODES[3:])
_FEWEST_ROWS = 20
_ROWS_JUDGED = 5000


@dataclass(frozen=True)
class Spread:
    """The range of a numeric column, apart from numbers like −99 that often stand for a gap. Spreads add."""

    low: float = math.inf
    high: float = -math.inf
    distinct: int = 0
    """At least this many different numbers make up the range."""
    codes: frozenset[float] = frozenset()

    @classmethod
    def of(cls, numbers: Floats) -> "Spread":
        is_code = _MISSING_CODES[np.searchsorted(_MISSING_CODES[:-1], numbers)] == numbers
        rest = numbers[~is_code & np.isfinite(numbers)]
        codes = frozenset(numbers[is_code].tolist())
        return cls(rest.min(initial=math.inf), rest.max(initial=-math.inf), len(rest), codes)

    def __add__(self, other: "Spread") -> "Spread":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Spread(*ends, max(self.distinct, other.distinct), self.codes | other.codes)

    def doubts(self, name: str) -> Iterator[str]:
        below = [code for code in self.codes if self.distinct and code < 2 * min(self.low, 0)]
        above = [code for code in self.codes if self.distinct >= 5 and code > 2 * max(self.high, 0)]
        if below or above:
            yield (
                f"The column {name!r} has {', '.join(f'{code:g}' for code in sorted(below + above))}, far "
                f"from its other numbers. If that means a gap, list it in "
                "`missing=` (--missing)."
            )


def doubts_about_weights(options: Options, summary: DataSummary, fractional_rows: int) -> Iterator[str]:
    if options.weights and summary.rows >= _FEWEST_ROWS and not COUNT_NAME.match(options.weights):
        named_so = _WEIGHT_NAME.fullmatch(options.weights) and summary.cases > 10 * summary.rows
        if named_so or 2 * fractional_rows > summary.rows:
            yield (
                f"The weights in {options.weights!r} look like survey weights, but as `weights` they make "
                f"{summary.rows:,} rows count as {summary.cases:,.0f} cases. For a survey, give them as "
                "`sampling_weights=` (--sampling-weights)."
            )
    if options.weights is None and options.sampling_weights is None:
        forgotten = "weights" in options.from_model
        for name in summary.unused_columns:
            if _is_count_name(name, summary.sources) or (
                forgotten and (_WEIGHT_NAME.fullmatch(name) or name == "n")
            ):
                yield _uncounted(name)


def notice_of_counts_as_variable(network: Network, summary: DataSummary) -> None:
    """For a table whose columns were all taken as variables."""
    for name in network.variables:
        if _is_count_name(name, summary.sources) and all(
            map(str.isdecimal, network.declared_states.get(name, "?"))
        ):
            notify(_uncounted(name))


def _is_count_name(name: str, sources: Iterable[str]) -> bool:
    """Hugin's .dat files call the column of counts "#", which elsewhere numbers the rows."""
    from_hugin = name == "#" and any(".dat" in source.lower() for source in sources)
    return from_hugin or COUNT_NAME.fullmatch(name) is not None


def _uncounted(name: str) -> str:
    return (
        f"Each row counts once, though the column {name!r} may hold weights. If so, give `weights={name!r}` "
        "(--weights); if not, `weights=False` (--no-weights)."
    )


def notice_of_numbers_as_categories(network: Network, names: Iterable[str], most_states: int = 2) -> None:
    """For those of the `names` that have more than `most_states` states, all of which are numbers."""
    states = network.declared_states
    if found := [n for n in names if len(states.get(n, ())) > most_states and all(map(is_number, states[n]))]:
        notify(
            f"{listing(found)}: each distinct number is taken as a category of its own. To use them as "
            f"numbers, give `numeric={found}` (--numeric {shlex.quote(','.join(found))})."
        )


def notice_of_indicators(network: Network, cases: Cases, items: Iterable[str]) -> None:
    """For models that take the `items` as independent in each class: neighbouring one-hot columns are not."""
    codes, run, ones = cases.codes[:, :_ROWS_JUDGED], list[str](), list[np.ndarray]()
    for name in items:
        if network.declared_states.get(name) not in (("0", "1"), ("False", "True")):
            run, ones = [], []
            continue
        line = codes[network._position(name)]
        run, ones = [*run, name], [*ones, np.where(line == GAP, np.nan, line)]
        while np.any(sum(ones) > 1):
            run, ones = run[1:], ones[1:]
        total = np.sum(ones, axis=0)
        if len(run) > 1 and (total == 1).sum() >= _FEWEST_ROWS and not (total == 0).any():
            notify(
                f"Exactly one of the columns {listing(run, 4)} is set in each case, so they cannot be "
                "independent within a class. If they encode one variable, give it as one column of labels."
            )
            return
