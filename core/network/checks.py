"""Checks on the states, cut points and tables that describe a model."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, frozen
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.layout import describe_row
from dirinet.core.nodes.base import Axis, Distribution, Scale
from dirinet.core.states import States
from dirinet.core.validate import by_state, non_negative, probability_rows, whole_number

type Bins = int | tuple[float, ...]
"""How a numeric column is cut: into this many quantile groups, or at these increasing points."""

MOST_STATES = 32_767  # codes are 16-bit


def checked_states(name: str, given: Any) -> States:
    """The distinct labels in a list of states, or "1", "2", ... for a number of them."""
    if isinstance(given, numbers.Number):
        given = range(1, min(whole_number(given, f"The number of states of {name!r}"), MOST_STATES + 1) + 1)
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise DirinetError(f"The states of {name!r} must be a list or a number, not {given!r:.80}.")
    states = tuple(label(state) for state in given)
    if not 0 < len(states) <= MOST_STATES or "" in states:
        raise DirinetError(f"{name!r} needs from 1 to {MOST_STATES:,} states, none of them empty text.")
    if len(set(states)) < len(states):
        repeated = sorted({state for state in states if states.count(state) > 1})
        raise DirinetError(f"The state {listing(repeated)} of {name!r} is listed twice.")
    return given if isinstance(given, States) else States(states)


def checked_bins(name: str, given: Any) -> Bins:
    if isinstance(given, numbers.Number):
        return whole_number(given, f"The number of bins of {name!r}", least=2)
    cuts: Sequence[Any] = list(given) if isinstance(given, Iterable) else []
    finite = all(isinstance(cut, numbers.Real) and math.isfinite(cut) for cut in cuts)
    if not (cuts and finite and all(a < b for a, b in itertools.pairwise(cuts))):
        raise DirinetError(
            f"The cut points of {name!r} must be finite, increasing numbers, not {given!r:.80}."
        )
    return tuple(float(cut) for cut in cuts)


def checked_scale(name: str, given: Any) -> Scale:
    pair = list(given) if isinstance(given, Iterable) else []
    if (
        len(pair) != 2
        or not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in pair)
        or pair[1] < 0
    ):
        raise DirinetError(f"The scale of {name!r} must be (centre, spread), not {given!r:.80}.")
    return Scale(*map(float, pair))


def checked_table(name: str, axes: Sequence[Axis], given: Any) -> Floats:
    parents = axes[:-1]
    shape = tuple(len(axis.states) for axis in axes)
    table = given
    if not parents and hasattr(given, "keys"):
        table = by_state(given, axes[-1].states, name)
    elif isinstance(given, Mapping):
        table = [
            by_state(row, axes[-1].states, name) for row in by_setting(parents, given, f"row of {name!r}")
        ]
    if hasattr(table, "columns"):
        raise DirinetError(
            f"Give the table of {name!r} as a dict of rows by its parents' states, not a frame."
        )
    try:
        table = np.array(table, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise DirinetError(f"The table of {name!r} must be numbers, in rows of equal length.") from None
    if table.shape not in (shape, (math.prod(shape[:-1]), shape[-1])):
        order = listing(axis.name for axis in axes)
        raise DirinetError(f"The table of {name!r} has shape {table.shape}, but {order} need {shape}.")
    return frozen(probability_rows(table.reshape(shape), lambda row: repr(describe_row(name, parents, row))))


def by_setting(axes: Sequence[Axis], given: Any, noun: str) -> list[Any]:
    """The values of a dict by state or by tuple of states, in C order. `noun` says what each one is."""
    placed = {}
    for key, value in given.items():
        if len(setting := setting_of(key)) != len(axes):
            names = listing(axis.name for axis in axes)
            raise DirinetError(f"The {noun} is keyed {key!r}, but needs one state for each of {names}.")
        codes = tuple(
            position(s, a.states, f"a state of {a.name!r}") for a, s in zip(axes, setting, strict=True)
        )
        if codes in placed:
            raise DirinetError(f"The {noun} for {key!r} is given twice.")
        placed[codes] = value
    for codes in itertools.product(*(range(len(axis.states)) for axis in axes)):
        if codes not in placed:
            absent = ", ".join(
                f"{axis.name}={axis.states[code]}" for axis, code in zip(axes, codes, strict=True)
            )
            raise DirinetError(f"No {noun} is given for {absent}. Name every state.")
    return [placed[codes] for codes in sorted(placed)]


def setting_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def checked_coefficients(node: Distribution, given: Any) -> Floats:
    """A node's coefficients, from a list in their order or a dict by name."""
    try:
        if hasattr(given, "keys"):
            placed = node.by_coefficient({str(name): value for name, value in dict(given).items()})
            if absent := [own for at, own in enumerate(node.labels) if at not in placed]:
                raise DirinetError(
                    f"No value is given for the coefficient {listing(absent)} of {node.name!r}."
                )
            given = [placed[at] for at in range(node.size)]
        values = np.array(given, dtype=float).reshape(node.size)
    except DirinetError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise DirinetError(f"{node.name!r} needs one number for each of {listing(node.labels)}.") from None
    if not (np.isfinite(values).all() and np.isfinite(node.parameters(values)).all()):
        raise DirinetError(
            f"The coefficients of {node.name!r} are out of range: {values.tolist()!r:.120}. They must be "
            "finite, with any sd above 0, cuts in order, and rates and probabilities valid."
        )
    return frozen(values)


def checked_strengths(name: str, shape: tuple[int, ...], given: Any) -> Floats:
    """`shape` is that of the table's parents."""
    if hasattr(given, "keys"):  # its labels would be ignored
        raise DirinetError(f"Give the strengths of {name!r} as a number or an array, without labels.")
    strengths = non_negative(given, f"The strengths of {name!r}")
    if strengths.size not in (1, math.prod(shape)):
        raise DirinetError(f"{name!r} has {math.prod(shape)} rows, but {strengths.size} strengths.")
    return frozen(np.full(shape, strengths.item()) if strengths.size == 1 else strengths.reshape(shape))
