"""Errors about a user's input, and notes about a result."""

import difflib
import functools
import os
import warnings
from collections.abc import Iterable
from typing import Literal, Self

type Level = Literal["info", "good", "warning", "bad"]

_CACHED_PROPERTY = functools.__file__.removesuffix(".py")


class DirinetError(ValueError):
    """Base of every error about the user's input."""


class LimitError(DirinetError):
    """The work would pass one of the adjustable `Limits`."""


class DirinetWarning(UserWarning):
    """Something that the user should know about a result."""


class Note(str):
    """A sentence that belongs with a result. The mathematics returns notes, and the public call issues them.

    Among notes, plain text counts as "info". That is how they come back from a stored file.
    """

    level: Level

    def __new__(cls, text: str, level: Level = "warning") -> Self:
        note = super().__new__(cls, text)
        note.level = level
        return note


def is_warning(note: str) -> bool:
    return isinstance(note, Note) and note.level in ("warning", "bad")


def warnings_in(notes: Iterable[str]) -> list[str]:
    return list(filter(is_warning, notes))


def issue(notes: Iterable[str], about: str = "") -> None:
    """Notify of each warning among the notes."""
    for note in warnings_in(notes):
        notify(f"{about}: {note}" if about else note)


def notify(message: str) -> None:
    """Issue a `DirinetWarning`, attributed to the first caller outside this package."""
    package = os.path.dirname(os.path.dirname(__file__))
    warnings.warn(str(message), DirinetWarning, skip_file_prefixes=(package + os.sep, _CACHED_PROPERTY))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote up to `most` names for a message."""
    items = [repr(str(name)) for name in names]
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def suggestion(wrong: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest option, or else lists them."""
    options = list(options)
    folded = {option.casefold(): option for option in options}
    near = difflib.get_close_matches(wrong.casefold(), folded, n=1)
    if near:
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Choose from {listing(options)}." if options else "There are none to choose from."
