"""Questions as text: "lung=yes | xray=yes, age={old, middle}, do(smoke=no)"."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dirinet.core.errors import DirinetError
from dirinet.core.labels import quote, split_outside_quotes, unquote

type Settings = dict[str, list[str]]

_FORM = (
    'Write a question as "lung=yes | xray=yes, age={old, middle}, do(smoke=no)", with double quotes '
    "around an unusual name."
)
_WRAPPED = re.compile(r"\s*P\((.*=.*)\)\s*", re.DOTALL)
_PAIR = re.compile(r"\s*(P\(.*\))\s*([-/])\s*(P\(.*\))\s*", re.DOTALL)


def answer_text(ask: Callable[[str], Any], text: str) -> Any:
    """`ask(text)`, where the text may also be "P(...) / P(...)" or "P(...) - P(...)"."""
    if not (pair := _PAIR.fullmatch(text)):
        return ask(text)
    first, second = ask(pair[1]), ask(pair[3])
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
    inside = _WRAPPED.fullmatch(text)
    text = inside[1] if inside else text
    before, *after = split_outside_quotes(text, r"\|", most=1)
    given, do = [], []
    for term in _terms(after[0]) if after else ():
        if inside := re.fullmatch(r"do\s*\((.*)\)", term, re.DOTALL):
            do += _terms(inside[1])
        else:
            given.append(term)
    return _settings(_terms(before), text), _settings(given, text), _settings(do, text)


def format_question(
    event: Mapping[str, Sequence[str]], given: Mapping[str, Sequence[str]], do: Mapping[str, Sequence[str]]
) -> str:
    """The text that `parse_question` reads."""
    conditions = ([_format(given)] if given else []) + ([f"do({_format(do)})"] if do else [])
    return _format(event) + (" | " + ", ".join(conditions) if conditions else "")


def _format(settings: Mapping[str, Sequence[str]]) -> str:
    listed = {name: ", ".join(map(quote, states)) for name, states in settings.items()}
    return ", ".join(
        f"{quote(name)}={text if len(settings[name]) == 1 else '{' + text + '}'}"
        for name, text in listed.items()
    )


def _terms(text: str) -> list[str]:
    """Split at commas outside quotes and brackets. Any kind of bracket closes any other, as in "(0, 5]"."""
    terms: list[str] = []
    depth = 0
    for part in split_outside_quotes(text, ","):
        terms.append(terms.pop() + "," + part if depth > 0 else part)
        bare = re.sub(r'"[^"]*"', "", part)
        depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
    return [term.strip() for term in terms if term.strip()]


def _settings(terms: Sequence[str], text: str) -> Settings:
    settings: Settings = {}
    for term in terms:
        name, *rest = split_outside_quotes(term, "=", most=1)
        if not rest or not rest[0].strip() or not name.strip() or name.endswith("!"):
            raise DirinetError(f"Cannot read {term!r} in {text!r}. {_FORM}")
        if unquote(name) in settings:
            raise DirinetError(f"{unquote(name)!r} is named twice in {text!r}. {_FORM}")
        listed = re.fullmatch(r"\{(.*)\}", rest[0].strip(), re.DOTALL)
        settings[unquote(name)] = [unquote(state) for state in (_terms(listed[1]) if listed else rest)]
    return settings
