"""Which columns of a table say where each row belongs."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.labels import find, position
from dirinet.core.network.checks import checked_states
from dirinet.core.sequences.dynamic import Columns
from dirinet.formats.tables.batches import Column
from dirinet.formats.tables.doubts import ID_NAME
from dirinet.formats.tables.options import labels_in

_SUBJECT = re.compile(r"(subject|patient|person|participant|respondent|individual|child|unit)\w*", re.I)
_PERIOD = re.compile(r".*(year|quarter|month|week|day|date|hour|time).*|yr", re.I)


class Header(NamedTuple):
    names: tuple[str, ...]
    source: str

    def name(self, given: str, option: str) -> str:
        return self.names[position(given, self.names, f"a column of {self.source}, as `{option}` needs")]

    def get(self, given: str | None) -> str | None:
        at = None if given is None else find(given, self.names)
        return None if at is None else self.names[at]


def columns_in(header: Header, earlier: Columns, named: dict[str, tuple[str, ...]], schedule: Any) -> Columns:
    """The columns given, or else those of the first fit, of which only the states' may now be absent.

    An option that is `named` as no column at all is turned off.
    """
    found = {"sequence": header.get("sequence"), "state": header.get(earlier.state), "time": None}
    for option in found:
        before = (getattr(earlier, option),) if option != "state" and getattr(earlier, option) else None
        if (given := named.get(option, before)) is not None:
            if len(given) > 1:
                raise DirinetError(f"With a table, `{option}` must be the name of one column.")
            found[option] = header.name(given[0], option) if given else None
    if schedule is not None and not found["time"]:
        raise DirinetError("`schedule` lists the values of a column of times. Name that column in `time`.")
    if schedule is not None:
        schedule = checked_states("schedule", labels_in(schedule, "schedule"))
    spacing = earlier.spacing if found["time"] == earlier.time else None
    return Columns(found["sequence"], found["state"], found["time"], schedule or earlier.schedule, spacing)


def refuse_joined_sequences(unused: Mapping[str, Column]) -> None:
    """A panel that is read as one sequence would join each person to the next."""
    for name, column in unused.items():
        if _tells_sequences_apart(name, column):
            raise DirinetError(
                f"The column {name!r} seems to tell sequences apart, and without it the last step of each "
                f"would lead to the first of the next. Give `sequence={name!r}` (--sequence); or if all the "
                "rows are one sequence, `sequence=False` (--one-sequence)."
            )


def _tells_sequences_apart(name: str, column: Column) -> bool:
    """Its values repeat, and it is named like an ID; or each has one unbroken run, and it is no period."""
    distinct = int(np.count_nonzero(column.totals()))
    if not 1 < distinct < np.count_nonzero(column.index >= 0):
        return False
    if ID_NAME.fullmatch(name) or _SUBJECT.fullmatch(name):
        return True
    runs = 1 + int(np.count_nonzero(np.diff(column.index)))
    return 2 < distinct == runs <= len(column.index) / 2 and not _PERIOD.fullmatch(name)
