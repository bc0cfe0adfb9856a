"""Columns that may have been meant otherwise: as weights, as numbers, or as one variable."""

import re
import shlex
from collections.abc import Iterable

import numpy as np

from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.network.model import Network
from dirinet.formats.tables.batches import Batch
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import KINDS_OF_WEIGHT, Options

COUNT_NAME = re.compile(r"freq|frequency|counts?|numcases", re.IGNORECASE)
_WEIGHT_NAME = re.compile(r".*(weight|wgt|wght|wt|gewicht|pond|peso).*|pw.*|w", re.IGNORECASE)
_FEWEST_ROWS = 20
_ROWS_JUDGED = 5000


def count_names(options: Options) -> re.Pattern[str] | None:
    """The names of columns that may hold frequencies, unless the call has settled the weights."""
    if not (options.given.keys() - options.from_model).isdisjoint(KINDS_OF_WEIGHT):
        return None
    is_forgotten = "weights" in options.from_model and not options.weights
    return re.compile(COUNT_NAME.pattern + "|#" + is_forgotten * "|n|w|wt|weights?", re.IGNORECASE)


def refuse_unused_counts(batch: Batch) -> None:
    """Hugin's .dat files call the column of counts "#", which elsewhere numbers the rows."""
    for name in batch.columns.keys() & batch.unused:
        values = set(batch.columns[name].labels) - {""}
        are_counts = values - {"1"} and all(is_number(text) and text[0] != "-" for text in values)
        if are_counts and (name != "#" or ".dat" in batch.origin.lower()):
            raise _uncounted(name)


def refuse_counts_as_variable(network: Network) -> None:
    """For a table whose columns were all taken as variables."""
    for name in filter(COUNT_NAME.fullmatch, network.variables):
        if all(map(str.isdecimal, network.declared_states.get(name, "?"))):
            raise _uncounted(name)


def _uncounted(name: str) -> DirinetError:
    return DirinetError(
        f"The column {name!r} may say how many cases each row stands for. If so, give `weights={name!r}` "
        "(--weights); if each row is one case, `weights=False` (--no-weights)."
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
