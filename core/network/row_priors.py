"""Priors for one row or one table, as users write them, and the keys that say which rows they are for."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label, quote, split_outside_quotes, unquote
from dirinet.core.validate import non_negative, positive, probability_rows

type Values = tuple[float, ...] | dict[str, float]
"""One number for each state: in state order, or by state."""


def _values(given: Any, what: str) -> Values:
    named = dict(given) if hasattr(given, "keys") else None
    array = non_negative(given if named is None else list(named.values()), what)
    if array.ndim != 1 or not array.size:
        raise DirinetError(f"{what} must be a list in state order or a dict by state, not {given!r:.80}.")
    if named is None:
        return tuple(array.tolist())
    if len({label(state) for state in named}) < len(named):
        raise DirinetError(f"{what} name a state twice: {given!r:.80}.")
    return dict(zip(map(label, named), array.tolist(), strict=True))


def _numbers(values: Values) -> list[float]:
    return list(values.values() if isinstance(values, dict) else values)


def _probabilities(given: Any, what: str) -> Values:
    values = _values(given, what)
    row = probability_rows(
        non_negative(_numbers(values), what), lambda _: f"among the {what.lower()}"
    ).tolist()
    return dict(zip(values, row, strict=True)) if isinstance(values, dict) else tuple(row)


@dataclass(frozen=True)
class Dirichlet:
    """A Dirichlet prior. `alpha` is one exponent for all states, or one each; 0 makes a state impossible."""

    alpha: Any

    def __post_init__(self) -> None:
        alpha: float | Values
        if isinstance(self.alpha, numbers.Number):
            alpha = positive(self.alpha, "A Dirichlet exponent for all states")
        elif not any(_numbers(alpha := _values(self.alpha, "Dirichlet exponents"))):
            raise DirinetError("Dirichlet exponents must not all be 0: some state has to be possible.")
        object.__setattr__(self, "alpha", alpha)


@dataclass(frozen=True)
class Fixed:
    """Probabilities that are known, and that data does not change."""

    p: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _probabilities(self.p, "Fixed probabilities"))


@dataclass(frozen=True)
class Candidates:
    """A finite list of possible rows `ps`, with prior probabilities proportional to `weights`."""

    ps: Any
    weights: Any = None

    def __post_init__(self) -> None:
        listed = self.ps if isinstance(self.ps, Iterable) else ()
        ps = tuple(_probabilities(p, "Candidate probabilities") for p in listed)
        weights = non_negative([1] * len(ps) if self.weights is None else self.weights, "Candidates' weights")
        if not ps:
            raise DirinetError("Candidates needs a list of at least one row of probabilities.")
        if weights.shape != (len(ps),) or not weights.any():
            raise DirinetError(
                f"{len(ps)} candidates need {len(ps)} weights, not all 0; got {self.weights!r}."
            )
        object.__setattr__(self, "ps", ps)
        object.__setattr__(self, "weights", tuple(weights.tolist()))


@dataclass(frozen=True)
class Hierarchical:
    """The rows of a table share a mean μ and a strength s, both learned: each row is Dirichlet(s·μ).

    μ is uniform, and log s is normal around log `strength` with standard deviation `spread`. It serves
    for a whole network or for one table. A table with a single row has nothing to share, and is uniform.
    """

    strength: float = 2.0
    spread: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", positive(self.strength, "Hierarchical's strength"))
        object.__setattr__(self, "spread", positive(self.spread, "Hierarchical's spread"))


type RowPrior = Dirichlet | Fixed | Candidates | Hierarchical


class Selector(NamedTuple):
    """Some rows of a table: those in which each named parent has the given state."""

    table: str
    given: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        given = ", ".join(f"{quote(parent)}={quote(state)}" for parent, state in self.given)
        return f"{quote(self.table)} | {given}" if given else quote(self.table)


def parse_selector(key: Any) -> Selector:
    """Read "S" or "S | H=T, A=x"."""
    if isinstance(key, Selector):
        return key
    table, *rest = split_outside_quotes(str(key), r"\|", most=1)
    given = {}
    for term in split_outside_quotes(rest[0], ",") if rest else ():
        parent, *state = split_outside_quotes(term, "=", most=1)
        if not state or unquote(parent) in given:
            raise DirinetError(f'Cannot read {key!r}. Name a table as "S", or its rows as "S | H=T, A=x".')
        given[unquote(parent)] = unquote(state[0])
    return Selector(unquote(table), tuple(given.items()))


def checked_overrides(overrides: Mapping[Any, Any]) -> dict[Selector, RowPrior]:
    """Priors by selector, from a user's dict."""
    if not isinstance(overrides, Mapping):
        raise DirinetError(f'Give priors in a dict such as {{"S": Dirichlet(2)}}, not {overrides!r:.80}.')
    for key, prior in overrides.items():
        if not isinstance(prior, Dirichlet | Fixed | Candidates | Hierarchical):
            raise DirinetError(
                f"The prior for {str(key)!r} must be Dirichlet, Fixed, Candidates or Hierarchical, "
                f"not {prior!r:.80}."
            )
    return {parse_selector(key): prior for key, prior in overrides.items()}
