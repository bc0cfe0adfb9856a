"""The options that say how sequences are laid out."""

from collections.abc import Sequence
from typing import Any, Literal

from dirinet.formats.tables.options import Reading


class SequenceReading(Reading, total=False):
    """How to read the data, with the options that only an `HMM` takes. A fitted one remembers its columns."""

    symbol: str | Sequence[str] | None
    """The column of symbols, or several. Needed unless the model names them, or there is no other column."""
    sequence: str | Literal[False] | None
    """The column that tells the sequences apart. False: the table is one sequence."""
    state: Any
    """The column of known states, with gaps elsewhere. For lists of sequences, lists of the same lengths."""
    time: str | None
    """The column that orders the steps: whole numbers, evenly spaced. Skipped times are gaps."""
    schedule: Sequence[Any] | None
    """The value of `time` at each step, in order, in place of one step for each whole number."""
