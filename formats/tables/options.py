"""The options that every function which takes data passes on to the readers."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, label
from dirinet.core.validate import one_of, whole_number

GAP_TOKENS = frozenset({"?", "*", "NA", "N/A", "NaN", "nan"})
REMEMBERED = ("weights", "sampling_weights", "missing", "intervened", "letter_case")
"""The options that a model keeps. They say what the data means; the others describe one file."""
WEIGHTS_FORGOTTEN = {"weights": None}
"""What a model holds for them if it was stored in a format that did not keep them."""
_MAY_BE_CATEGORIES = frozenset({"NA", "N/A"})
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Reading(TypedDict, total=False):
    """How to read the data. A value of None is the same as leaving the option out."""

    weights: str | Literal[False] | None
    """The column that holds each row's frequency. False: each row counts once, whatever the model says."""
    sampling_weights: str | None
    """The column that holds a survey's weights. The results are then approximate."""
    missing: str | float | Sequence[str | float] | None
    """The tokens that mean a gap, in place of ?, *, NA, N/A, NaN and nan. Nulls and empty cells always do."""
    intervened: str | Mapping[str, str] | Literal[False] | None
    """A column that lists the variables set by intervention, or a true/false column for each variable."""
    bins: Mapping[str, int | Sequence[float]] | None
    """For numeric columns: cut points, or a number of quantile groups."""
    categorical: str | Sequence[str] | None
    """The columns whose numbers are labels of states, or "*" for all."""
    sheet: str | int | None
    """The sheet of a workbook, by name or by number from 1."""
    encoding: str | None
    """The encoding of the file's text, such as "cp1251"."""
    separator: str | None
    """The character between the cells of a text file. " " stands for any run of spaces."""
    names: Sequence[str] | None
    """The names of the columns, for a file that has no header."""
    skip: int | None
    """How many rows under the header are not cases. With `names`, how many at the top."""
    letter_case: Literal["merge", "keep"] | None
    """Whether labels that look alike, such as Yes and yes, are one state or several."""
    scheduler: str | None
    """The address of a Dask scheduler whose workers should do the reading."""


@dataclass(frozen=True)
class Options:
    """A checked `Reading`, with names and tokens as labels."""

    weights: str | Literal[False] | None = None
    sampling_weights: str | None = None
    missing: frozenset[str] | None = None
    intervened: str | Mapping[str, str] | Literal[False] | None = None
    bins: Mapping[str, Any] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    names: tuple[str, ...] | None = None
    skip: int | None = None
    letter_case: str | None = None
    scheduler: str | None = None
    from_model: frozenset[str] = frozenset()
    """The options that the model supplied. The data need not have the columns that they name."""

    @property
    def weight_column(self) -> str | None:
        return self.weights or self.sampling_weights

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the options name, each with the option that names it."""
        marks = [self.intervened] if isinstance(self.intervened, str) else (self.intervened or {}).values()
        weights = {self.weights: "weights", self.sampling_weights: "sampling_weights"}
        return dict.fromkeys(marks, "intervened") | {name: option for name, option in weights.items() if name}

    @property
    def remembered(self) -> dict[str, Any]:
        """The options for a model to keep, as plain data."""
        values = {name: getattr(self, name) for name in REMEMBERED}
        values["missing"] = None if self.missing is None else sorted(self.missing)
        return {name: value for name, value in values.items() if value not in (None, False)}

    def is_categorical(self, name: str) -> bool:
        return "*" in self.categorical or find(name, self.categorical) is not None

    def gap_labels(self, declared: Iterable[str] = ()) -> frozenset[str]:
        """The labels that mean a gap in a variable with these declared states."""
        return (GAP_TOKENS.difference(declared) if self.missing is None else self.missing) | {""}

    def gaps_among(self, categories: Iterable[str]) -> frozenset[str]:
        """The same for a categorical column. Its "NA" is a state, but a "?" got there only by conversion."""
        return self.gap_labels(_MAY_BE_CATEGORIES.intersection(categories))

    def refuse(self, names: Iterable[str], why: str) -> None:
        """An error if any of these options is given."""
        if given := [name for name in names if getattr(self, name) is not None]:
            raise DirinetError(f"`{given[0]}` does not apply, since {why}. Leave it out.")


def checked_options(reading: Mapping[str, Any], of_model: Mapping[str, Any] | None = None) -> Options:
    """The options of a call, with those that the model remembers where the call is silent."""
    given = {one_of(key, list(_CHECKS), "option"): value for key, value in reading.items()}
    given = {key: value for key, value in given.items() if value is not None}
    if foreign := [key for key in of_model or () if key not in REMEMBERED]:
        raise DirinetError(f"A model's `reading` may hold {listing(REMEMBERED)}, but not {listing(foreign)}.")
    kinds_of_weight = {"weights", "sampling_weights"}
    overridden = given.keys() | (kinds_of_weight if given.keys() & kinds_of_weight else set())
    defaults = {key: value for key, value in (of_model or {}).items() if key not in overridden}
    checked = {
        key: _CHECKS[key](value, key) for key, value in (defaults | given).items() if value is not None
    }
    if checked.get("weights") and checked.get("sampling_weights"):
        raise DirinetError(
            "Give `weights` for frequencies or `sampling_weights` for a survey's weights, not both."
        )
    return Options(**checked, from_model=frozenset(defaults))


def labels_in(given: Any, option: str) -> tuple[str, ...]:
    """The labels in a list, or the one label given in place of a list."""
    if isinstance(given, str | numbers.Number):
        return (label(given),)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise DirinetError(f"`{option}` must be a list, not {given!r:.80}.")
    return tuple(label(item) for item in given)


def _column_name(given: Any, option: str) -> str:
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral) or not label(given):
        raise DirinetError(f"`{option}` must be the name of a column of the data, not {given!r:.60}.")
    return label(given)


def _column_or_false(given: Any, option: str) -> str | bool:
    return given is not False and _column_name(given, option)


def _marks(given: Any, option: str) -> Any:
    if isinstance(given, Mapping):
        return {label(name): _column_name(column, option) for name, column in given.items()}
    return _column_or_false(given, option)


def _bins(given: Any, option: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise DirinetError(
            f"`bins` must be a dict by column, like {{'Age': [18, 65]}} or {{'Age': 4}}, not {given!r:.80}."
        )
    return given


def _encoding(given: Any, option: str) -> str:
    try:
        "a".encode(given)
    except (LookupError, TypeError, ValueError):
        raise DirinetError(
            f"`encoding` must name one, like 'utf-8', 'cp1251' or 'shift_jis', not {given!r:.60}."
        ) from None
    return given


def _separator(given: Any, option: str) -> str:
    mark = _SEPARATOR_NAMES.get(given, given) if isinstance(given, str) else ""
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise DirinetError(
            f"`separator` must be one ASCII character other than a quote or a line end, or 'tab' or "
            f"'space', not {given!r:.60}."
        )
    return mark


def _names(given: Any, option: str) -> tuple[str, ...]:
    names = labels_in(given, option)
    if isinstance(given, set | frozenset) or not names or "" in names or len(set(names)) < len(names):
        raise DirinetError(
            f"`names` must list a name of its own for each column, in order, not {given!r:.80}."
        )
    return names


def _address(given: Any, option: str) -> str:
    if not isinstance(given, str):
        raise DirinetError(f"`scheduler` must be an address, like 'tcp://127.0.0.1:8786', not {given!r:.80}.")
    return given


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "weights": _column_or_false,
    "sampling_weights": _column_name,
    "missing": lambda given, option: frozenset(labels_in(given, option)),
    "intervened": _marks,
    "bins": _bins,
    "categorical": labels_in,
    "sheet": lambda given, _: given,
    "encoding": _encoding,
    "separator": _separator,
    "names": _names,
    "skip": lambda given, option: whole_number(given, option, least=0),
    "letter_case": lambda given, option: one_of(given, ["merge", "keep"], option),
    "scheduler": _address,
}
