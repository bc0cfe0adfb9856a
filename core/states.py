"""A variable's states, and what their order means."""

import math
from collections.abc import Collection, Iterable
from typing import Self

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import as_number, natural_key

_NO_AND_YES = (("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"))
_NOTHING = {"0", "no", "false", "none", "absent"}


class States(tuple[str, ...]):
    """Equal to the plain tuple of its labels."""

    is_ordered: bool
    """False where the order came from a sort, so that nothing may be read into it."""
    reference: int
    """The state that coefficients are differences from."""

    def __new__(cls, labels: Iterable[str] = (), is_ordered: bool = True, reference: int = 0) -> Self:
        states = super().__new__(cls, labels)
        states.is_ordered = is_ordered
        states.reference = reference
        return states

    @property
    def others(self) -> list[int]:
        """The positions of all but the reference."""
        return [at for at in range(len(self)) if at != self.reference]

    @property
    def absent(self) -> int | None:
        """The state that means absent: by its label if that leaves no doubt, else the first of an order."""
        folded = [state.casefold() for state in self]
        found = [at for at, text in enumerate(folded) if text in _NOTHING]
        if len(found) == 1:
            return found[0]
        if (pair := _as_no_and_yes(self)) is not None:
            return self.index(pair[0])
        return 0 if self.is_ordered else None

    def require_order(self, name: str, what: str, remedy: str = "") -> None:
        """`what` is the subject of "… depends on the order"."""
        if not self.is_ordered:
            raise DirinetError(
                f"{what} depends on the order of the states of {name!r}, and nothing gives one: "
                f"{listing(self)} are only as they were found. Declare them in order, as in "
                f"states={{{name!r}: [...]}}, or in a model file without `ordered = false`; or make the "
                f"column an ordered categorical. {remedy}".strip()
            )


def found_states(labels: Collection[str], listed: Iterable[str] | None = None) -> States:
    """The states for labels that nobody put in order. `listed` is how their source lists them.

    Numbers, no and yes, and false and true have an order of their own.
    """
    natural = sorted(labels, key=natural_key)
    has_own_order = (
        len(labels) < 2 or _as_no_and_yes(labels) or not any(math.isnan(as_number(text)) for text in labels)
    )
    states = natural if listed is None else list(listed)
    return States(states, is_ordered=bool(has_own_order) and states == natural)


def _as_no_and_yes(labels: Collection[str]) -> list[str] | None:
    """The two labels, the negative first, if they are such a pair."""
    pair = sorted(labels, key=str.casefold)
    return pair if tuple(text.casefold() for text in pair) in _NO_AND_YES else None
