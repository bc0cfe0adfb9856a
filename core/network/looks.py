"""How variables are shown to a reader. Nothing that is computed depends on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dirinet.core.errors import DirinetError
from dirinet.core.labels import as_number, label, position


class Look(NamedTuple):
    title: str = ""
    labels: Mapping[str, str] = {}
    """By state."""
    position: tuple[float, float] | None = None
    """Of its middle, rightwards and downwards, in any units."""


def checked_looks(given: Any, names: Sequence[str], states: Mapping[str, Sequence[str]]) -> dict[str, Look]:
    """From dicts of a `Look`'s fields. A `Look` is from another model, and keeps what fits this one."""
    if not isinstance(given, Mapping):
        raise DirinetError(f"`looks` must be a dict keyed by variable, not {given!r:.80}.")
    looks = {}
    for name, look in given.items():
        if not isinstance(look, Look):
            name = names[position(name, names, "a variable of the network")]
            look = _checked_look(name, look, states.get(name))
        labels = {state: text for state, text in look.labels.items() if state in states.get(name, [state])}
        looks[name] = look._replace(labels=labels)
    return {name: looks[name] for name in names if any(looks.get(name, ()))}


def _checked_look(name: str, given: Any, states: Sequence[str] | None) -> Look:
    try:
        title, labels, place = Look(**given)
        labels = {label(state): str(text) for state, text in labels.items()}
        x, y = map(as_number, (0, 0) if place is None else place)
    except (AttributeError, TypeError, ValueError):
        x = y = math.nan
    if not math.isfinite(x + y):
        raise DirinetError(
            f"The look of {name!r} is a dict that may have a `title`, `labels` by state, and a `position` of "
            f"two finite numbers, not {given!r:.80}."
        )
    if states is not None:
        labels = {states[position(s, states, f"a state of {name!r}")]: text for s, text in labels.items()}
    return Look(str(title or ""), labels, None if place is None else (x, y))
