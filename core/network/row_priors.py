"""Priors for one row or one table, as users write them, and the keys that say which rows they are for."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position, quote, split_outside_quotes, unquote
from dirinet.core.nodes.base import Axis
from dirinet.core.text import counted
from dirinet.core.validate import by_state, non_negative, positive, probability_rows

type Values = tuple[float, ...] | dict[str, float]
"""One number for each state: in state order, or by state."""
type Rows = Values | tuple[Rows, ...] | dict[str, Rows]
"""One row; or for each state of a parent, in order or by state, the rows under it."""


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


def _is_nested(given: Any) -> bool:
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        return False
    items = dict(given).values() if hasattr(given, "keys") else given if isinstance(given, Sized) else ()
    return any(isinstance(item, Iterable) and not isinstance(item, str) for item in items)


def for_each_row(given: Any, change: Callable[[Any], Values]) -> Rows:
    """A row, or rows within lists and dicts, with `change` applied to each. A frame is a dict of its rows."""
    if not _is_nested(given):
        return change(given)
    if hasattr(given, "iterrows"):
        given = dict(given.iterrows())
    if not hasattr(given, "keys"):
        return tuple(for_each_row(item, change) for item in given)
    nested: dict[str, Any] = {}
    for key, item in dict(given).items():
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if rest and isinstance(within := nested.setdefault(label(first), {}), dict):
            within[tuple(rest)] = item
        elif label(first) in nested:
            raise DirinetError(f"The rows of a prior name the state {label(first)!r} twice.")
        else:
            nested[label(first)] = item
    return {state: for_each_row(item, change) for state, item in nested.items()}


def _exponents(given: Any) -> Values:
    if not any(_numbers(alpha := _values(given, "Dirichlet exponents"))):
        raise DirinetError("Dirichlet exponents must not all be 0: some state has to be possible.")
    return alpha


def _numbers(values: Values) -> list[float]:
    return list(values.values() if isinstance(values, dict) else values)


def probabilities(given: Any, what: str, name: str = "") -> Values:
    values = _values(given, what)
    row = probability_rows(
        non_negative(_numbers(values), what), lambda _: name or f"among the {what.lower()}"
    ).tolist()
    return dict(zip(values, row, strict=True)) if isinstance(values, dict) else tuple(row)


@dataclass(frozen=True)
class Dirichlet:
    """A Dirichlet prior. `alpha` is one exponent for all states, or one each; 0 makes a state impossible.

    For a whole table it may be a matrix, with a row for each setting of the parents, laid out as in `tables`.
    """

    alpha: Any

    def __post_init__(self) -> None:
        alpha: float | Rows
        if isinstance(self.alpha, numbers.Number):
            alpha = positive(self.alpha, "A Dirichlet exponent for all states")
        else:
            alpha = for_each_row(self.alpha, _exponents)
        object.__setattr__(self, "alpha", alpha)

    @staticmethod
    def around(mean: Any, ess: float) -> "Dirichlet":
        """With this mean row, or these, each worth `ess` cases."""

        def scaled(given: Any) -> Values:
            row = probabilities(given, "The numbers in `mean`", "`mean`")
            return (
                {s: ess * p for s, p in row.items()} if isinstance(row, dict) else tuple(ess * p for p in row)
            )

        return Dirichlet(for_each_row(mean, scaled))

    @property
    def _is_matrix(self) -> bool:
        return _is_nested(self.alpha)

    def _for(self, name: str, axes: Sequence[Axis]) -> Floats:
        """(rows, states), or one row for all. `axes` are the key's open parents, then the child."""
        if isinstance(self.alpha, float):
            return np.full(len(axes[-1].states), self.alpha)
        if not self._is_matrix:
            return by_state(self.alpha, axes[-1].states, name)
        return np.array(_matrix(self.alpha, name, axes))


def _matrix(rows: Any, name: str, axes: Sequence[Axis]) -> list[Floats]:
    *parents, child = axes
    n_rows = math.prod(len(axis.states) for axis in parents)
    if isinstance(rows, dict) and parents and _is_nested(rows):
        what = f"a state of {parents[0].name!r}, a parent of {name!r}"
        placed = {position(state, parents[0].states, what): own for state, own in rows.items()}
        if absent := [state for at, state in enumerate(parents[0].states) if at not in placed]:
            raise DirinetError(
                f"The prior of {name!r} has no row for {listing(absent)} of {parents[0].name!r}."
            )
        rows = tuple(placed[at] for at in sorted(placed))
    if not (parents or _is_nested(rows)):
        return [by_state(rows, child.states, name)]
    if isinstance(rows, tuple) and _is_nested(rows):
        if len(rows) == n_rows and not any(map(_is_nested, rows)):
            return [by_state(row, child.states, name) for row in rows]
        if parents and len(rows) == len(parents[0].states):
            return [row for own in rows for row in _matrix(own, name, axes[1:])]
    settings = (
        f"one for each setting of {listing(axis.name for axis in parents)}" if parents else "and no more"
    )
    raise DirinetError(
        f"The matrix in the prior of {name!r} has the wrong shape. It needs {counted(n_rows, 'row')} of "
        f"{len(child.states)} exponents, {settings}."
    )


class KnownRows:
    """The base of `Expert`, which needs networks and so is defined above this layer."""

    network: Any
    ess: float


@dataclass(frozen=True)
class Fixed:
    """Probabilities that are known, and that data does not change."""

    p: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", probabilities(self.p, "Fixed probabilities"))


@dataclass(frozen=True)
class Candidates:
    """A finite list of possible rows `ps`, with prior probabilities proportional to `weights`."""

    ps: Any
    weights: Any = None

    def __post_init__(self) -> None:
        listed = self.ps if isinstance(self.ps, Iterable) else ()
        ps = tuple(probabilities(p, "Candidate probabilities") for p in listed)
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
    """Each row of a table is Dirichlet(s·μ), where μ comes from a regression on the parents.

    The regression and s are learned. log s is normal around log `strength` with standard deviation `spread`.
    It serves for a whole network or for one table. A single row has nothing to share, and is uniform.
    """

    strength: float = 10.0
    spread: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", positive(self.strength, "Hierarchical's strength"))
        object.__setattr__(self, "spread", positive(self.spread, "Hierarchical's spread"))


type RowPrior = Dirichlet | Fixed | Candidates | Hierarchical | KnownRows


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
        if not isinstance(prior, Dirichlet | Fixed | Candidates | Hierarchical | KnownRows):
            raise DirinetError(
                f"The prior for {str(key)!r} must be Dirichlet, Fixed, Candidates or Hierarchical, or "
                f"Expert, not {prior!r:.80}."
            )
    return {parse_selector(key): _as_stated(prior) for key, prior in overrides.items()}


def _as_stated(prior: RowPrior) -> RowPrior:
    if isinstance(prior, KnownRows) and isinstance(prior.network, tuple | dict):
        return Dirichlet.around(prior.network, prior.ess)
    return prior
