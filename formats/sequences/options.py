"""The options that say how sequences are laid out."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from dirinet.formats.tables.options import Option, Reading


class SequenceReading(Reading, total=False):
    """How to read the data, with the options that only an `HMM` takes. A fitted one remembers its columns."""

    symbol: Annotated[
        str | Sequence[str] | None, Option("An HMM's column of symbols.", "COLUMN", is_repeatable=True)
    ]
    sequence: Annotated[
        str | Literal[False] | None, Option("The column that tells sequences apart.", "COLUMN")
    ]
    state: Annotated[Any, Option("An HMM's column of states that are known.", "COLUMN")]
    time: Annotated[str | None, Option("The column of whole times. Skipped ones are gaps.", "COLUMN")]
    schedule: Annotated[
        Sequence[Any] | None, Option("The time of each step, if not every whole number.", "A,B")
    ]
