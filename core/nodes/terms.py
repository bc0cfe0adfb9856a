"""The terms of a linear predictor, and normal priors on their coefficients.

The columns that are computed with are not those that users read. A number is standardised, and a category has
orthonormal contrasts. So one prior suits any units, treats all states alike, and changing the labels is a
rotation. `to_coefficients` turns the result into slopes in the data's units and differences from reference
states.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, frozen
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.labels import find, position, split_outside_quotes, unquote
from dirinet.core.nodes.base import Axis, FamilyValues, Scale

type Term = tuple[tuple[int, int], ...]
"""A product of (member of the family, power). A category's power is 1."""

AUTO = "auto"
"""Among a node's terms: those that the data supports, which `fit` puts in its place."""
_MOST_POWER = 6
_MOST_COLUMNS = 2000


def parse_term(text: str, parents: Sequence[str]) -> list[tuple[str, int]]:
    """The names and powers in "a:b" or "a^2"."""
    if text in parents:
        return [(text, 1)]
    factors = []
    for part in split_outside_quotes(text, r"[:*](?!\*)(?<!\*\*)"):
        raised = re.fullmatch(r"(.*?)\s*(?:\^|\*\*)\s*([0-9]{1,3})\s*", part, re.DOTALL)
        factors.append((unquote(raised[1]), int(raised[2])) if raised else (unquote(part), 1))
    return factors


def inside(function: str, factor: str) -> str | None:
    """The x of a factor such as "log(x)"."""
    found = re.fullmatch(rf"{function}\((.+)\)", factor.strip(), re.DOTALL)
    return unquote(found[1]) if found else None


def logged_in(terms: Sequence[str], parents: Sequence[str]) -> list[str]:
    """The parents whose logarithm is in the terms."""
    factors = (name for term in terms for name, _ in parse_term(term, parents) if name not in parents)
    found = (find(name, parents) for factor in factors if (name := inside("log", factor)))
    return list(dict.fromkeys(parents[at] for at in found if at is not None))


def terms_within(terms: Sequence[str], parents: Sequence[str]) -> tuple[str, ...]:
    """The terms that need no other parents than these."""

    def is_known(factor: str) -> bool:
        return any(find(name, parents) is not None for name in (factor, inside("(?:s|log)", factor)) if name)

    return tuple(t for t in terms if all(is_known(name) for name, _ in parse_term(t, parents)))


class Terms:
    """An intercept, the main effects of some `members`, and the `extra` terms with all the terms within them.

    Where those have "log(x)", it takes the place of x.
    """

    def __init__(self, name: str, axes: Sequence[Axis], members: Sequence[int], extra: Sequence[str]) -> None:
        names = [axes[at].name for at in members]
        extra = [text for text in extra if text != AUTO or text in names]
        self.logged = {at: axes[at] for at in members if axes[at].name in logged_in(extra, names)}
        if states := [axis.name for axis in self.logged.values() if axis.states]:
            raise DirinetError(f"{states[0]!r} is categorical, so {name!r} cannot take its logarithm.")
        self.axes = axes = [axis.logged if at in self.logged else axis for at, axis in enumerate(axes)]
        wanted = [((at, 1),) for at in members] + [self._parsed(name, text, members) for text in extra]
        _refuse_if_too_many(
            name, max((math.prod(power + 1 for _, power in term) for term in wanted), default=1)
        )
        self.terms: list[Term] = sorted(
            dict.fromkeys([(), *(inner for term in wanted for inner in _within(term))]),
            key=lambda term: sum(power for _, power in term),
        )
        self.size = sum(
            math.prod(max(len(axes[at].states) - 1, not axes[at].states) for at, _ in t) for t in self.terms
        )
        _refuse_if_too_many(name, self.size)
        self._columns = [column for term in self.terms for column in self._columns_of(term)]
        self.labels = [self._label(column) for column in self._columns]
        self._contrasts = {at: contrasts(len(axes[at].states)) for at in members if axes[at].states}
        self.without_numbers = [all(axes[at].states for at, _ in column) for column in self._columns]

    @cached_property
    def to_coefficients(self) -> Floats:
        """(size, size)"""
        return self._expansion(self._in_users_terms)

    def columns(self, values: FamilyValues) -> Floats:
        """(size, settings, cases, draws), with length 1 on any axis along which the values do not vary."""
        values = list[np.ndarray](values)
        for at, axis in self.logged.items():
            values[at] = axis.logs(values[at])
        factors = {
            (at, level): self._contrasts[at][:, level - 1][values[at]]
            if self.axes[at].states
            else self.axes[at].standardised(values[at]) ** level
            for at, level in {factor for column in self._columns for factor in column}
        }
        columns = np.ones((self.size, *np.broadcast_shapes((1, 1, 1), *(f.shape for f in factors.values()))))
        for line, column in zip(columns, self._columns, strict=True):
            for factor in column:
                line *= factors[factor]
        return columns

    def is_linear_in(self, unknown: Bools) -> bool:
        if unknown[list(self.logged)].any():
            return False
        return all(sum(power for at, power in term if unknown[at]) <= 1 for term in self.terms)

    def relabelling(self, variable: str, order: Ints) -> Floats:
        def rotated(at: int, level: int) -> dict[int, float]:
            if self.axes[at].variable != variable:
                return {level: 1.0}
            own = self._contrasts[at]
            return dict(enumerate(2 * own.T @ own[order, level - 1], start=1))

        return self._expansion(rotated)

    def involved(self, direction: Floats) -> list[str]:
        """The terms whose coefficients change most along a direction of the columns' own."""
        sizes = np.abs(
            self._expansion(lambda at, level: self._in_users_terms(at, level, Scale())) @ direction
        )
        order = np.argsort(-sizes[1:]) + 1
        chosen = [at for at in order if sizes[at] > 0.3 * sizes[order[0]] and sizes[at] > 0.01 * sizes[0]]
        return [self.labels[at] for at in chosen] or self.labels[:1]

    def _in_users_terms(self, at: int, level: int, scale: Scale | None = None) -> dict[int, float]:
        """One factor as a sum of powers of the raw number, or of the indicators of states. Level 0 is 1."""
        if states := self.axes[at].states:
            contrast = self._contrasts[at][:, level - 1]
            base = contrast[states.reference]
            return {0: base} | dict(enumerate(contrast[states.others] - base, start=1))
        centre, spread = scale or self.axes[at].scale
        return {k: math.comb(level, k) * (-centre) ** (level - k) / spread**level for k in range(level + 1)}

    def _expansion(self, of_factor: Callable[[int, int], Mapping[int, float]]) -> Floats:
        """Column j of the result is column j of the design, multiplied out after each factor is replaced."""
        place = {column: i for i, column in enumerate(self._columns)}
        matrix = np.zeros((self.size, self.size))
        for j, column in enumerate(self._columns):
            for parts in itertools.product(*(of_factor(*factor).items() for factor in column)):
                other = tuple((at, level) for (at, _), (level, _) in zip(column, parts, strict=True) if level)
                matrix[place[other], j] += math.prod(weight for _, weight in parts)
        return matrix

    def _columns_of(self, term: Term) -> list[Term]:
        """A category has a column for each level from 1."""
        levels = [range(1, len(self.axes[at].states)) if self.axes[at].states else [p] for at, p in term]
        return [tuple(zip((at for at, _ in term), each, strict=True)) for each in itertools.product(*levels)]

    def _label(self, column: Term) -> str:
        def text(axis: Axis, level: int) -> str:
            if axis.states:
                return f"{axis.name}={axis.states[axis.states.others[level - 1]]}"
            return axis.name if level == 1 else f"{axis.name}^{level}"

        written = ":".join(text(self.axes[at], level) for at, level in column)
        is_taken = written == "intercept" or (written in ("sd", "size") and not self.axes[-1].states)
        return f'"{written}"' if is_taken else written or "intercept"

    def _parsed(self, name: str, text: str, members: Sequence[int]) -> Term:
        names = [self.axes[at].name for at in members]
        powers = Counter[int]()
        for parent, power in parse_term(text, names):
            what = f"a parent that has a term in {name!r}, so it cannot be in {text!r}"
            powers[members[position(parent, names, what)]] += power
        for at, power in powers.items():
            if not 1 <= power <= (1 if self.axes[at].states else _MOST_POWER):
                raise DirinetError(
                    f"The term {text!r} of {name!r} has {self.axes[at].name!r} to the power {power}. Only a "
                    f"numeric variable has powers, from 1 to {_MOST_POWER}."
                )
        return tuple(sorted(powers.items()))


def _refuse_if_too_many(name: str, size: int) -> None:
    if size > _MOST_COLUMNS:
        raise LimitError(
            f"{name!r} would have {size:,} coefficients, and the most is {_MOST_COLUMNS:,}. Use fewer terms, "
            "and check that no parent is an ID, or a number that was read as categories."
        )


def _within(term: Term) -> list[Term]:
    """A term and those of lower order in it. With them, a model does not depend on where a variable's 0
    is."""
    powers = itertools.product(*(range(power + 1) for _, power in term))
    return [tuple((at, p) for (at, _), p in zip(term, each, strict=True) if p) for each in powers]


@cache
def contrasts(n_states: int) -> Floats:
    """(states, states − 1) Helmert's contrasts, scaled so that any two states are 1 apart."""
    state = np.arange(n_states)[:, None]
    level = np.arange(1, n_states)
    return frozen((level * (state == level) - (state < level)) / np.sqrt(2 * level * (level + 1)))


def combined(columns: Floats, coefficients: Floats) -> Floats:
    """Σ column · coefficient, for `coefficients` of shape (size, draws)."""
    if columns.shape[-1] == 1:
        flat = columns.reshape(len(columns), math.prod(columns.shape[1:]))
        return (flat.T @ coefficients).reshape(*columns.shape[1:-1], coefficients.shape[1])
    return np.einsum("p...d,pd->...d", columns, coefficients)


def checked_normal(pair: tuple[float, ...], name: str) -> tuple[float, ...]:
    if len(pair) != 2 or pair[1] <= 0:
        raise DirinetError(f"A prior on a coefficient of {name!r} is (mean, sd), with an sd above 0.")
    return pair
