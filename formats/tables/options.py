"""The options that every function which takes data passes on to the readers.

Each is declared once, in `Reading`. Its check, its flag and its key in a model file follow from that.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, TypedDict

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, label
from dirinet.core.validate import one_of, whole_number
from dirinet.formats.tables.gaps import GAP_TOKENS, NUMBER_GAPS
from dirinet.formats.tables.numerals import is_number

WEIGHTS_FORGOTTEN = {"weights": None}
"""What a model holds for them if it was stored in a format that did not keep them."""
KINDS_OF_WEIGHT = ("weights", "frequency_weights", "sampling_weights")
_MAY_BE_CATEGORIES = frozenset({"NA", "N/A", "n/a"})


@dataclass(frozen=True)
class Option:
    """What an option means. pydantic holds a value to the option's type after `tidy` has seen it."""

    help: str
    metavar: str
    must_be: str = ""
    tidy: Callable[[Any], Any] = lambda given: given
    is_remembered: bool = False
    """Whether it says what the data means, so that a model keeps it. The others describe one file."""
    is_repeatable: bool = False

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.tidy, handler(kind))


def labels_in(given: Any, option: str = "") -> tuple[str, ...]:
    """The labels in a list, or the one label given in place of a list."""
    if isinstance(given, str | numbers.Number):
        return (label(given),)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise DirinetError(f"`{option}` must be a list, not {given!r:.80}.")
    return tuple(label(item) for item in given)


def _named(given: Any) -> Any:
    """A column's name, or a dict of such, as labels."""
    if isinstance(given, Mapping):
        return {label(name): _named(column) for name, column in given.items()}
    is_name = isinstance(given, str | numbers.Integral) and not isinstance(given, bool) and label(given)
    if not (is_name or given is False):
        raise ValueError
    return given is not False and label(given)


def _encoding(given: Any) -> Any:
    try:
        "a".encode(given)
    except (LookupError, TypeError):
        raise ValueError from None
    return given


def _separator(given: Any) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given) if isinstance(given, str) else ""
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise ValueError
    return mark


def _names(given: Any) -> tuple[str, ...]:
    names = labels_in(given)
    if isinstance(given, set | frozenset) or not names or "" in names or len(set(names)) < len(names):
        raise ValueError
    return names


def _column(help: str) -> Option:
    return Option(help, "COLUMN", "the name of a column", _named, is_remembered=True)


def _tokens(help: str) -> Option:
    return Option(help, "TOKEN", "a list of tokens", lambda given: sorted(set(labels_in(given))), True, True)


def _rows(help: str) -> Option:
    return Option(help, "N", "a whole number from 0", lambda given: whole_number(given, "", least=0))


class Reading(TypedDict, total=False):
    """How to read the data. A value of None is the same as leaving the option out."""

    weights: Annotated[str | Literal[False] | None, _column("The column of frequencies.")]
    frequency_weights: Annotated[
        str | None, _column("The same, for frequencies that look like a survey's weights.")
    ]
    sampling_weights: Annotated[str | None, _column("The column of a survey's weights.")]
    missing: Annotated[
        str | float | Sequence[str | float] | None, _tokens("A further token that means a gap.")
    ]
    not_missing: Annotated[
        str | float | Sequence[str | float] | None, _tokens("A value that only looks like a gap: NA, 999.")
    ]
    intervened: Annotated[
        str | Mapping[str, str] | Literal[False] | None,
        _column("The column that lists the variables set by intervention."),
    ]
    bins: Annotated[
        Mapping[Any, Any] | None,
        Option(
            "Cut a numeric column: Age=18,65 at points, Age=65, at one point, Age=4 into quartiles.",
            "NAME=CUTS",
            "a dict by column, like {'Age': [18, 65]} or {'Age': 4}",
            is_repeatable=True,
        ),
    ]
    categorical: Annotated[
        str | Sequence[str] | None,
        Option('The columns whose numbers are labels of states, or "*".', "A,B", "a list", labels_in),
    ]
    letter_case: Annotated[
        Literal["merge", "keep"] | None,
        Option("Whether AA and Aa are one state or two.", "merge|keep", "'merge' or 'keep'", str, True),
    ]
    decimal: Annotated[Literal[".", ","] | None, Option("The decimal mark.", "MARK", "'.' or ','")]
    thousands: Annotated[
        Literal[".", ",", " ", "'", ""] | None,
        Option("The mark between thousands.", "MARK", "a point, a comma, a space, an apostrophe or ''"),
    ]
    sheet: Annotated[str | int | None, Option("The sheet of a workbook.", "SHEET", "a name or a number")]
    encoding: Annotated[
        str | None, Option("The encoding of the text.", "NAME", "a name like 'cp1251'", _encoding)
    ]
    separator: Annotated[
        str | None,
        Option("What separates the cells.", "CHARACTER", "one ASCII character, 'tab' or 'space'", _separator),
    ]
    names: Annotated[
        Sequence[str] | None,
        Option("The columns, if there is no header.", "A,B,C", "a name of its own for each column", _names),
    ]
    skip: Annotated[int | None, _rows("How many rows under the header are not cases.")]
    skip_last: Annotated[int | None, _rows("How many rows at the end are not cases.")]
    scheduler: Annotated[
        str | None, Option("Read on this Dask cluster.", "ADDRESS", "an address, like 'tcp://127.0.0.1:8786'")
    ]


def declared_in(record: Any) -> dict[str, Option]:
    return {name: kind.__metadata__[0] for name, kind in record.__annotations__.items()}


OPTIONS = declared_in(Reading)
REMEMBERED = tuple(name for name, option in OPTIONS.items() if option.is_remembered)


@dataclass(frozen=True)
class Options:
    """A checked `Reading`, with names and tokens as labels. Each option is an attribute, or None."""

    given: Mapping[str, Any] = field(default_factory=dict)
    from_model: frozenset[str] = frozenset()
    """The options that the model supplied. The data need not have the columns that they name."""

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONS:
            raise AttributeError(name)
        return self.given.get(name)

    @property
    def frequencies(self) -> str | None:
        return self.weights or self.frequency_weights

    @property
    def weight_column(self) -> str | None:
        return self.frequencies or self.sampling_weights

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the options name, each with the option that names it."""
        marks = [self.intervened] if isinstance(self.intervened, str) else (self.intervened or {}).values()
        weights = {self.given[kind]: kind for kind in KINDS_OF_WEIGHT if self.given.get(kind)}
        return dict.fromkeys(marks, "intervened") | weights

    @property
    def remembered(self) -> dict[str, Any]:
        """The options for a model to keep, as plain data."""
        return {name: self.given[name] for name in REMEMBERED if self.given.get(name, False) is not False}

    @property
    def decimal_marks(self) -> str:
        """The marks that were said to be decimal ones, if any."""
        return self.decimal or ("" if self.thousands is None else ".,".replace(self.thousands, ""))

    def is_categorical(self, name: str) -> bool:
        return any(find(text, self.categorical or ()) is not None for text in ("*", name))

    @property
    def _keeps_every_token(self) -> bool:
        return self.missing in ([], [""])

    def is_value(self, text: str) -> bool:
        """Whether a token that may look like a gap was said to be none."""
        return self._keeps_every_token or text in (self.not_missing or ())

    def gap_labels(self, declared: Sequence[str] = (), *, are_numbers: bool = False) -> frozenset[str]:
        """The labels that mean a gap in a variable with these declared states, or among numbers."""
        if are_numbers:
            usual = NUMBER_GAPS
        elif self._keeps_every_token:
            usual = frozenset()
        else:
            usual = NUMBER_GAPS if declared and all(map(is_number, declared)) else GAP_TOKENS
            usual = usual.difference(self.not_missing or ())
        return usual.difference(declared).union(self.missing or (), [""])

    def gaps_among(self, categories: Iterable[str]) -> frozenset[str]:
        """The same for a categorical column. Its "NA" is a state, but a "?" got there only by conversion."""
        return self.gap_labels(list(_MAY_BE_CATEGORIES.intersection(categories)))

    def refuse(self, names: Iterable[str], why: str) -> None:
        """An error if any of these options is given."""
        if given := [name for name in names if name in self.given]:
            raise DirinetError(f"`{given[0]}` does not apply, since {why}. Leave it out.")


def checked_options(reading: Mapping[str, Any], of_model: Mapping[str, Any] | None = None) -> Options:
    """The options of a call, with those that the model remembers where the call is silent."""
    given = {one_of(key, list(OPTIONS), "option"): value for key, value in reading.items()}
    given = {key: value for key, value in given.items() if value is not None}
    for key in of_model or ():
        one_of(key, REMEMBERED, "key of a model's `reading`:")
    overridden = given.keys() | (KINDS_OF_WEIGHT if given.keys() & KINDS_OF_WEIGHT else ())
    defaults = {key: value for key, value in (of_model or {}).items() if key not in overridden}
    values = {key: value for key, value in (defaults | given).items() if value is not None}
    options = Options(_validated(values) if values else {}, frozenset(defaults))
    if len(kinds := [kind for kind in KINDS_OF_WEIGHT if options.given.get(kind)]) > 1:
        raise DirinetError(f"Give `{kinds[0]}` or `{kinds[1]}`, not both.")
    if options.decimal and options.decimal == options.thousands:
        raise DirinetError("`decimal` and `thousands` must be different marks.")
    if both := set(options.missing or ()).intersection(options.not_missing or ()):
        raise DirinetError(f"{listing(both)} is in both `missing` and `not_missing`. Take it out of one.")
    return options


def _validated(values: dict[str, Any]) -> dict[str, Any]:
    from pydantic import ValidationError

    try:
        return _adapter().validate_python(values, strict=True)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise DirinetError(f"`{name}` must be {OPTIONS[name].must_be}, not {values[name]!r:.80}.") from None


@cache
def _adapter() -> Any:
    """pydantic is loaded only by a call that gives an option."""
    from pydantic import TypeAdapter

    return TypeAdapter(Reading)
