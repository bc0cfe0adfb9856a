"""Questions as text: "lung=yes | xray=yes, age={old, middle}, do(smoke=no)".

A range is written "weight<2500" or "20<=age<30". A likelihood finding is written "xray={yes: 0.8, no: 0.3}".
A question with no state, "lung | xray=yes", asks for a variable's beliefs.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dirinet.core.errors import DirinetError
from dirinet.core.labels import as_number, quote, split_outside_quotes, unquote
from dirinet.core.network.ranges import Range, bounds_in

type Settings = dict[str, list[str]]
type Shown = Mapping[str, Sequence[str] | Mapping[str, float] | Range]
"""By variable: its states, its likelihoods by state, or its range."""

_FORM = (
    'Write a question as "lung=yes | xray=yes, age={old, middle}, do(smoke=no)", with double quotes '
    "around an unusual name."
)
_MIRRORED = str.maketrans("<>", "><")
_WRAPPED = re.compile(r"\s*P\((.*)\)\s*", re.DOTALL)
_PAIR = re.compile(r"\s*(P\(.*\))\s*([-/])\s*(P\(.*\))\s*", re.DOTALL)


def answer_text(ask: Callable[[str], Any], text: str) -> Any:
    """`ask(text)`, where the text may also be "P(...) / P(...)" or "P(...) - P(...)"."""
    if not (pair := _PAIR.fullmatch(text)):
        return ask(text)
    first = ask(pair[1])
    second = ask(pair[3])
    return first / second if pair[2] == "/" else first - second


def questions_in(text: str) -> list[str]:
    """The one or two questions that `answer_text` would ask."""
    pair = _PAIR.fullmatch(text)
    return [pair[1], pair[3]] if pair else [text]


def parse_question(text: str) -> tuple[Settings, Settings, Settings]:
    """The event, the evidence and the intervention. The text may stand in P(...), as answers print it."""
    if _PAIR.fullmatch(text):
        raise DirinetError(
            f"{text!r} is two questions. Ask each by itself, and then divide or subtract the answers."
        )
    before, after = _halves(text)
    return _settings(_terms(before), text), *_conditions(after, text)


def parse_beliefs(text: str) -> tuple[list[str], Settings, Settings] | None:
    """The variables, evidence and intervention of a question that names no state; None for any other."""
    if _PAIR.fullmatch(text):
        return None
    before, after = _halves(text)
    if (
        not before.strip()
        or len(split_outside_quotes(before, "=")) > 1
        or any(map(_comparison, _terms(before)))
    ):
        return None
    return [unquote(name) for name in _terms(before)], *_conditions(after, text)


def parse_conditions(text: str) -> tuple[Settings, Settings]:
    """The evidence and the intervention in what follows a question's bar."""
    return _conditions(text, text)


def parse_arms(text: str) -> Settings:
    """A variable and its values in "drug=yes,no"."""
    name, *rest = split_outside_quotes(text, "=", most=1)
    return {unquote(name): [unquote(value) for value in _terms("".join(rest))]}


def likelihoods_in(items: Sequence[object]) -> dict[str, float] | None:
    """The numbers in a list such as ["yes: 0.8", "no: 0.3"]; None if it is not all of that form.

    The parser leaves this to whoever knows the states, since "10:30" may be one.
    """
    pairs = [labelled_number(item) if isinstance(item, str) else None for item in items]
    if not pairs or None in pairs:
        return None
    numbers = {unquote(state): number for state, number in filter(None, pairs)}
    if len(numbers) < len(pairs):
        raise DirinetError(f"A state is named twice in {{{', '.join(map(str, items))}}}.")
    return numbers


def labelled_number(text: str) -> tuple[str, float] | None:
    """The two parts of "anything: 0.8"; None for other text."""
    before, _, number = text.rpartition(":")
    try:
        return (before, float(number)) if before.strip() else None
    except ValueError:
        return None


def format_question(event: Shown, given: Shown, do: Shown) -> str:
    """The text that `parse_question` reads."""
    return _format(event) + (f" | {format_conditions(given, do)}" if given or do else "")


def format_conditions(given: Shown, do: Shown) -> str:
    return ", ".join(([_format(given)] if given else []) + ([f"do({_format(do)})"] if do else []))


def _format(settings: Shown) -> str:
    terms = []
    for name, states in settings.items():
        if isinstance(states, Range):
            terms.append(states.text(quote(name)))
            continue
        if isinstance(states, Mapping):
            text = "{" + ", ".join(f"{quote(state)}: {number:.12g}" for state, number in states.items()) + "}"
        else:
            text = quote(states[0]) if len(states) == 1 else "{" + ", ".join(map(quote, states)) + "}"
        terms.append(f"{quote(name)}={text}")
    return ", ".join(terms)


def _halves(text: str) -> tuple[str, str]:
    """What stands before the bar, and after it."""
    inside = _WRAPPED.fullmatch(text)
    before, *after = split_outside_quotes(inside[1] if inside else text, r"\|", most=1)
    return before, "".join(after)


def _conditions(part: str, text: str) -> tuple[Settings, Settings]:
    given = []
    do = []
    for term in _terms(part):
        if inside := re.fullmatch(r"do\s*\((.*)\)", term, re.DOTALL):
            do += _terms(inside[1])
        else:
            given.append(term)
    return _settings(given, text), _settings(do, text)


def _terms(text: str) -> list[str]:
    """Split at commas outside quotes and brackets. Any kind of bracket closes any other, as in "(0, 5]"."""
    terms: list[str] = []
    depth = 0
    for part in split_outside_quotes(text, ","):
        terms.append(terms.pop() + "," + part if depth > 0 else part)
        bare = re.sub(r'"[^"]*"', "", part)
        depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
    return [term.strip() for term in terms if term.strip()]


def _comparison(term: str) -> tuple[str, list[str]] | None:
    """The name and the bounds in "20<=age<30", which are ">=20" and "<30". None for any other term."""
    parts = split_outside_quotes(term, "(?=[<>])")
    for at, part in enumerate(parts[:2] if len(parts) <= 3 else ()):
        sign, name = re.fullmatch(r"([<>]=?|)(.*)", part, re.DOTALL).groups()  # type: ignore[union-attr]
        bounds = [sign.translate(_MIRRORED) + parts[0].strip()] if at else []
        bounds += [bound.strip() for bound in parts[at + 1 :]]
        is_name = name.strip() and len(split_outside_quotes(name, "=")) == 1 and math.isnan(as_number(name))
        if is_name and len(parts) <= at + 2 and bounds_in(bounds):
            return unquote(name), bounds
    return None


def _settings(terms: Sequence[str], text: str) -> Settings:
    settings: Settings = {}
    for term in terms:
        if (compared := _comparison(term)) and bounds_in(
            bounds := settings.get(compared[0], []) + compared[1]
        ):
            settings[compared[0]] = bounds
            continue
        name, *rest = split_outside_quotes(term, "=", most=1)
        if not rest or not rest[0].strip() or not name.strip() or name.endswith("!"):
            raise DirinetError(f"Cannot read {term!r} in {text!r}. {_FORM}")
        if unquote(name) in settings:
            raise DirinetError(f"{unquote(name)!r} is named twice in {text!r}. {_FORM}")
        listed = re.fullmatch(r"\{(.*)\}", rest[0].strip(), re.DOTALL)
        settings[unquote(name)] = [unquote(state) for state in (_terms(listed[1]) if listed else rest)]
    return settings
