"""Which columns to read, and finding them in a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dirinet.core.errors import DirinetError, listing, suggestion
from dirinet.core.labels import folded

# What pandas and Dask call an index that has no name.
_NAMELESS = re.compile(r"|Unnamed: \d+|__index_level_\d+__|__null_dask_index__|\(unnamed column \d+\)")


class Match(NamedTuple):
    positions: dict[str, int]
    """Where each wanted column stands, in the order of the header."""
    unused: tuple[str, ...]


@dataclass
class Wanted:
    required: dict[str, str] = field(default_factory=dict)
    """Each column that must be there, with the sentence that says what to do if it is not."""
    optional: tuple[str, ...] = ()
    everything: bool = False
    """Want all named columns of the first header that is matched. Later headers must have them too."""
    hints: tuple[str, ...] = ()
    """Further names by which the header can be told from a title."""
    nameless: bool = False
    """Want the columns that have no name too, such as a frame's index."""
    watched: tuple[re.Pattern[str] | None, ...] = ()
    """Columns with such a name are read for a look at their values, and still count as unused."""
    are_steps: bool = False
    """Whether a row's place gives its time, so that an empty row is a step of gaps."""

    @property
    def expected(self) -> tuple[str, ...]:
        return (*self.names, *self.hints)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    def match(self, header: Sequence[str], source: str) -> Match:
        """Find the columns. Letter case is ignored when only one column and one name then fit."""
        named = {name: i for i, name in enumerate(header) if not _NAMELESS.fullmatch(name)}
        if repeated := [name for name, n in Counter(header).items() if n > 1 and name in named]:
            raise DirinetError(
                f"The header of {source} repeats the column name {listing(repeated)}. Give each column a "
                "name of its own, or if the table has no header, give the names in `names=` (--names)."
            )
        places = {name: i for i, name in enumerate(header)}
        found = {name: places[name] for name in self.names if name in places}
        spare = [name for name in named if name not in found]
        sought = Counter(folded(name) for name in self.names if name not in found)
        for name in [name for name in self.names if name not in found]:
            fits = [column for column in spare if folded(column) == folded(name)]
            if len(fits) > 1:
                raise DirinetError(
                    f"{name!r} could be any of the columns {listing(fits)} of {source}. "
                    "Spell it exactly like one of them."
                )
            if fits and sought[folded(name)] == 1:
                found[name] = named[fits[0]]
        taken = set(found.values())
        spare = [name for name in spare if named[name] not in taken]
        self._require(found, spare or list(named), source)
        if self.everything:
            found |= {name: named[name] for name in spare}
            self.required |= dict.fromkeys(spare, "Every file must have the columns of the first.")
            self.everything = False
        if self.nameless:
            found |= {name or unnamed(i): i for i, name in enumerate(header) if name not in named}
        taken = set(found.values())
        unused = [name or unnamed(i) for i, name in enumerate(header) if i not in taken]
        found |= {name: named[name] for name in spare if any(p and p.fullmatch(name) for p in self.watched)}
        return Match(dict(sorted(found.items(), key=lambda item: item[1])), tuple(unused))

    def _require(self, found: dict[str, int], spare: list[str], source: str) -> None:
        if absent := [name for name in self.required if name not in found]:
            others = f" (nor for {listing(absent[1:])})" if absent[1:] else ""
            lead = "Its columns are" if not found or set(spare) & set(found) else "Its other columns are"
            near = suggestion(absent[0], spare).replace("Choose from", lead)
            raise DirinetError(
                f"There is no column {absent[0]!r} in {source}{others}. {near} {self.required[absent[0]]}"
            )


def unnamed(position: int) -> str:
    return f"(unnamed column {position + 1})"
