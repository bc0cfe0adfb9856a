"""Expected values of utilities, and the comparison of options."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.conditions import Allowed
from dirinet.core.network.diagram import values_by_state
from dirinet.core.network.model import Network
from dirinet.engine.findings import Findings
from dirinet.questions.answers import Expression, Operation
from dirinet.questions.mixed.questions import question_for
from dirinet.questions.mixed.targets import Target

type Payoffs = Sequence[tuple[Target, float]]
"""Events or numbers, each with what it is worth. Where several hold, their values add."""

_MOST_PAYOFFS = 1000
_TIE = 1e-12


def expectation(findings: Findings, payoffs: Payoffs, n_points: int) -> Expression:
    """Σ value · P(event | findings), as arithmetic on questions."""
    terms = list[Expression]()
    counted = [payoff for payoff in payoffs if payoff[1] != 0]
    for target, value in counted or payoffs[:1]:
        question = question_for(findings, target, n_points, is_alone=len(counted) == 1)
        terms.append(question if value == 1 else Operation("*", float(value), question))
    return reduce(partial(Operation, "+"), terms)


def choices(findings: Findings, variables: Sequence[int]) -> dict[str, Findings]:
    """The findings with each way of setting these variables, by its text."""
    network = findings.network
    names = [network.variables[v] for v in variables]
    sizes = [len(network.states(network.variables[v])) for v in variables]
    if len({*variables, *findings.variables}) < len(variables) + len(set(findings.variables)):
        raise DirinetError(
            f"Each of {listing(names)} is chosen, so it can have no finding, and is named only once."
        )
    if not 1 < math.prod(sizes) <= _MOST_PAYOFFS:
        raise DirinetError(
            f"{listing(names)} make {math.prod(sizes):,} options. Compare from 2 to {_MOST_PAYOFFS:,}."
        )
    return {
        str(Findings(network, {}, do)): replace(findings, network=network._setting(do), do=findings.do | do)
        for do in _settings(variables, sizes)
    }


def chances_of_being_best(draws: Floats, rounding: float = 0.0) -> Floats:
    """(options,) the share of the draws (options, draws) that each wins. A tie is shared equally."""
    top = draws.max(axis=0)
    wins = draws >= top - np.maximum(_TIE * np.abs(top), rounding)
    return (wins / wins.sum(axis=0)).mean(axis=1)


def expected_regrets(draws: Floats) -> Floats:
    """(options,) the mean of what each loses against the best option of each draw."""
    return (draws.max(axis=0) - draws).mean(axis=1)


def payoffs_by_state(network: Network, variables: Sequence[int], values: Any) -> Payoffs:
    """From a value for each setting: a dict by state or by tuple of states, or an array in their order."""
    names = [network.variables[v] for v in variables]
    shape = tuple(len(network.states(name)) for name in names)
    if math.prod(shape) > _MOST_PAYOFFS:
        raise DirinetError(
            f"{listing(names)} have {math.prod(shape):,} settings, and values can be given for at most "
            f"{_MOST_PAYOFFS:,}. Split the utility into parts, and add their expectations."
        )
    for name in () if hasattr(values, "keys") else names:
        network.states(name).require_order(name, "A list of `values`", "Or give a dict by state.")
    array = values_by_state(network, names, values)
    return [
        (Target(setting, {}), value)
        for setting, value in zip(_settings(variables, shape), array.ravel().tolist(), strict=True)
    ]


def _settings(variables: Sequence[int], shape: Sequence[int]) -> list[Allowed]:
    return [{v: (s,) for v, s in zip(variables, at, strict=True)} for at in np.ndindex(*shape)]
