"""Columns that may have been meant otherwise: as weights, or as IDs."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable

from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.limits import current_limits
from dirinet.core.text import counted
from dirinet.formats.tables.batches import Batch
from dirinet.formats.tables.gaps import remedy_for
from dirinet.formats.tables.numerals import MOST_NUMBERS, is_number
from dirinet.formats.tables.options import KINDS_OF_WEIGHT, Options

COUNT_NAME = re.compile(r"freq|frequency|counts?|numcases", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:id|uuid|guid|.*[ _.-]id|id[ _.-].*)|.*[a-z]I[Dd]")
GROUP_NAME = re.compile(
    ID_NAME.pattern + r"|(?i:(subj(ect)?|patient|person|participant|pair|cluster|clinic|hospital|school|site"
    r"|cent(er|re)|household|district|psu)([ _.-]?(no|nr|num|number|code|id))?)"
)
_FEWEST_GROUPS = 5
_WEIGHT_NAME = re.compile(r".*(weight|wgt|wght|wt|gewicht|pond|peso).*|pw.*|w", re.IGNORECASE)
_FEWEST_ROWS = 20


def count_names(options: Options) -> re.Pattern[str] | None:
    """The names of columns that may hold frequencies, unless the call has settled the weights."""
    if not (options.given.keys() - options.from_model).isdisjoint(KINDS_OF_WEIGHT):
        return None
    is_forgotten = "weights" in options.from_model and not options.weights
    return re.compile(COUNT_NAME.pattern + "|#" + is_forgotten * "|n|w|wt|weights?", re.IGNORECASE)


def refuse_counts(batch: Batch, names: Iterable[str]) -> None:
    """Among these columns. Hugin's .dat files call the counts "#", which elsewhere numbers the rows."""
    for name in names:
        values = set(batch.columns[name].labels) - {""}
        are_counts = values - {"1"} and all(is_number(text) and text[0] != "-" for text in values)
        if are_counts and (name != "#" or ".dat" in batch.origin.lower()):
            raise DirinetError(
                f"The column {name!r} may say how many cases each row stands for. If so, give "
                f"`weights={name!r}` (--weights); if each row is one case, `weights=False` (--no-weights)."
            )


def refuse_groups(batch: Batch, names: Iterable[str]) -> None:
    """Among these unused columns, one that is named like an ID, and repeats."""
    for name in filter(GROUP_NAME.fullmatch, names):
        tallies = batch.columns[name].tallies()
        if len(tallies) >= _FEWEST_GROUPS and tallies.total() > 1.1 * len(tallies):
            raise DirinetError(
                f"The column {name!r} repeats, so its rows may belong together, and taking them as "
                f"independent would make intervals too narrow. Give the model `groups=[{name!r}]` "
                "(--groups); or if the rows are independent, `groups=[]` (--groups '')."
            )


def refuse_survey_weights(name: str, summary: DataSummary, fractional_rows: int) -> None:
    """Weights may be a survey's if most are fractional, or they are named so and above 10 on average."""
    is_named_so = _WEIGHT_NAME.fullmatch(name) and summary.cases > 10 * summary.rows
    is_unclear = is_named_so or 2 * fractional_rows > summary.rows
    if is_unclear and summary.rows >= _FEWEST_ROWS and not COUNT_NAME.match(name):
        raise DirinetError(
            f"The weights in {name!r} look like survey weights, but as `weights` they would make "
            f"{summary.rows:,} rows count as {summary.cases:,.0f} cases. Give them as `sampling_weights=` "
            "(--sampling-weights); or if they are frequencies, as `frequency_weights=` (--frequency-weights)."
        )


def reason_to_leave_out(name: str, seen: Counter[str], options: Options) -> str | None:
    if not seen:
        return "has no values"
    distinct = len(seen)
    rows = seen.total()
    numeric = all(map(is_number, seen))
    values = f"{counted(distinct, 'different value')} in {counted(rows, 'row')}"
    if numeric and options.given.keys().isdisjoint(KINDS_OF_WEIGHT) and _are_counts(name, seen):
        return f"looks like frequencies; if so, give --weights {shlex.quote(name)}"
    if _is_a_case_id(name, seen, rows) or (
        ID_NAME.fullmatch(name) and (distinct > MOST_NUMBERS or distinct == rows)
    ):
        return f"looks like an ID ({values})"
    if not numeric and distinct > MOST_NUMBERS and 2 * sum(map(is_number, seen)) > distinct:
        words = [text for text in seen if not is_number(text)]
        return f"mixes numbers with {listing(words, 3)}. {remedy_for(words[0])}"
    if not numeric and distinct > current_limits().column_states:
        return f"has too many labels for states ({values})"
    return None


def case_ids(batch: Batch, names: Iterable[str], options: Options) -> tuple[str, ...]:
    """Those of these columns that look like an ID and hardly repeat, with a notice."""
    ids = tuple(
        name
        for name in names
        if not options.is_categorical(name)
        and len(batch.columns[name].values) >= 0.9 * len(batch)
        and _is_a_case_id(name, batch.columns[name].tallies(), len(batch))
    )
    if ids:
        notify(
            f"The column {listing(ids)} looks like an ID, and is left out. `variables` (--variable) keeps it."
        )
    return ids


def _is_a_case_id(name: str, seen: Counter[str], rows: int) -> bool:
    """Its values hardly repeat, and are no measurements."""
    if len(seen) <= MOST_NUMBERS or len(seen) < 0.9 * rows:
        return False
    return bool(ID_NAME.fullmatch(name)) or _is_serial(seen) or 2 * sum(map(is_number, seen)) <= len(seen)


def _are_counts(name: str, seen: Counter[str]) -> bool:
    """A "weight" is more often a body's, unless it holds a 0 or a 1. Hugin's "#" may also number the rows."""
    if name.casefold() in ("weight", "weights"):
        may_count = "0" in seen or "1" in seen
    else:
        may_count = len(seen) < seen.total() if name == "#" else COUNT_NAME.fullmatch(name) is not None
    return may_count and all(map(str.isdecimal, seen))


def _is_serial(seen: Counter[str]) -> bool:
    """Whole numbers that are each used once, with hardly any left out between the least and the greatest."""
    if not all(text.isdecimal() and len(text) < 20 for text in seen) or len(seen) < seen.total():
        return False
    numbers = [int(text) for text in seen]
    return max(numbers) - min(numbers) < 1.25 * len(numbers) or min(map(len, seen)) >= 8
