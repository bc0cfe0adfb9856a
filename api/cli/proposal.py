"""Which node suits a variable, judged from a first look at its table."""

import math
import shlex

from dirinet.core.network.base import Model
from dirinet.core.text import counted
from dirinet.formats.tables.numerals import is_number

THIN_CASES = 10
"""A table is thin if it has fewer cases than this for each free parameter."""


def regression_for(model: Model, name: str) -> str:
    """The tag of a node. States that are bins or numbers have an order."""
    states = model.declared_states[name]
    return (
        "ordinal" if len(states) > 2 and (name in model.bins or all(map(is_number, states))) else "logistic"
    )


def thin_tables(model: Model, cases: float) -> dict[str, str]:
    """A remark on each thin table with several parents, where a regression has fewer parameters."""
    remarks = {}
    for name in (name for name in model.variables if name not in model.nodes):
        *parents, n_states = (len(axis.states) for axis in model._axes(name))
        rows = math.prod(parents)
        kind = regression_for(model, name)
        slopes = sum(parents) - len(parents)
        size = n_states - 1 + slopes * (1 if kind == "ordinal" else n_states - 1)
        if len(parents) > 1 and size < rows * (n_states - 1) > cases / THIN_CASES:
            remarks[name] = (
                f"its table has {counted(rows, 'row')} for {counted(cases, 'case')}, which is thin; "
                f"--node {shlex.quote(f'{name}={kind}')} has {size} coefficients"
            )
    return remarks


def most_parents(model: Model, cases: float) -> int:
    """The most parents that a variable of two states can have, of those with the fewest states, before its
    table is thin."""
    sizes = sorted(len(states) for states in model.declared_states.values() if len(states) > 1)[1:]
    return sum(math.prod(sizes[: n + 1]) <= cases / THIN_CASES for n in range(min(len(sizes), 60)))
