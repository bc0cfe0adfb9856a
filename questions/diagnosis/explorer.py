"""What a page needs to work out beliefs by itself: one plan for any findings, and tables to run it on.

The plan multiplies every table by one factor for each variable. The page writes a finding into that factor,
and for an intervention also fills the variable's table with ones. The pass back leaves the beliefs there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.network.base import NeedsTables
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.model import Network
from dirinet.core.text import byte_size, counted
from dirinet.engine.factors import ancestors, compile_products
from dirinet.engine.findings import Findings
from dirinet.engine.plan import FIRST_INPUT, SETTINGS, STATES, Program, unpack
from dirinet.questions.draws import Draws

_MOST_DRAWS = 400
_FEWEST_DRAWS = 200
_MOST_TERMS = 16
# Bytes of tables, and multiplications on the way forward for one click: what is aimed at, and the limit.
_EASY_BYTES = 3_000_000
_MOST_BYTES = 20_000_000
_EASY_WORK = 20_000_000
_MOST_WORK = 100_000_000
_FEWER_VARIABLES = "name some `variables` (`--variable`), and the page holds only them and their ancestors"
_MIXED_LABELS = (
    "The data does not say how the states of a hidden variable pair up between its groups of children, so "
    "this page averages over the pairings."
)


class Place(NamedTuple):
    """Where a variable's factors lie in what the plan runs on."""

    variable: int
    table: slice
    finding: slice


class Exploration(NamedTuple):
    network: Network
    places: list[Place]
    program: Program
    log_mean: Floats
    """(cells,)"""
    without_data: Bools
    """(cells,)"""
    log_terms: Floats
    """(cells, terms) whose weighted sum is the exact forecast. With none, the draws are averaged."""
    term_weights: Floats
    log_draws: Floats
    """(cells, draws)"""
    chosen: Ints
    """Which of the posterior's draws those are."""
    all_draws: int
    seen: dict[int, list[float]]
    """The findings to open with, as a weight for each state."""
    done: dict[int, int]
    notes: tuple[str, ...]


def exploration(
    tables: Draws, findings: Findings, variables: Sequence[int] | None, draws: int | None
) -> Exploration:
    """For these variables, those of the findings, and their ancestors. Too much for a page is refused."""
    network = tables.network
    nothing = Findings(tables.network, {}, {})
    if findings.network is not network:
        raise DirinetError(
            "The page cannot set a covariate that has links. Ask for `beliefs` with that `do`."
        )
    shown = ancestors(network, [*(variables or range(len(network.variables))), *findings.variables])
    if nodes := [network.variables[v] for v in shown if network._graph.nodes[v] >= 0]:
        raise NeedsTables(
            f"The explorer computes with tables only, and {nodes[0]!r} is "
            f"{type(network.nodes[nodes[0]]).__name__}. Instead, {_FEWER_VARIABLES}; explore "
            "`mean_network().tabulated()`, if no variable is a number; or ask for `beliefs`, which needs "
            "no page."
        )
    factors = nothing.tables(shown)
    ones = [nothing.ones([v], "the page") for v in shown]
    try:
        compiled = compile_products([[*factors, *ones]], "the page")
    except LimitError:
        raise _too_large("Too many of its variables depend on one another", has_draws=False) from None
    cells = compiled.cells
    steps = unpack(compiled.program).steps.astype(np.int64)
    work = int((steps[:-1, SETTINGS] * steps[:-1, STATES] * np.diff(steps[:, FIRST_INPUT])).sum())
    all_draws = 0 if tables.solution is None else tables.solution.n_draws
    n = _number_of_draws(min(draws or _MOST_DRAWS, all_draws), draws is None, len(cells), work)
    if (conflict := findings.conflict(tables.mean)) is not None:
        raise findings.impossible(conflict)
    chosen = np.arange(n) * all_draws // max(n, 1)
    terms = tables.terms(cells, shown)
    weights, means = (
        terms if terms and len(terms[0]) <= _MOST_TERMS else (np.zeros(0), np.zeros((len(cells), 0)))
    )
    source = tables.solution and tables.solution.label_free
    places = compiled.places
    return Exploration(
        network,
        [
            Place(v, places[id(table)], places[id(one)])
            for v, table, one in zip(shown, factors, ones, strict=True)
        ],
        compiled.program,
        log(tables.mean[cells]),
        tables.without_data[cells],
        log(means),
        weights,
        source.chosen_draws(chosen, cells) if source else np.zeros((len(cells), 0)),
        chosen,
        all_draws,
        {v: _weights(findings, v) for v in findings.given if v not in findings.do},
        {v: states[0] for v, states in findings.do.items()},
        () if source is tables.solution else (_MIXED_LABELS,),
    )


def _number_of_draws(n: int, may_lower: bool, cells: int, work: int) -> int:
    """A draw is 4 bytes for each cell, and the mean and the forecast are 8 each."""
    if may_lower:
        n = min(n, max(_FEWEST_DRAWS, min(_EASY_BYTES // (4 * cells), _EASY_WORK // work) // 50 * 50))
    held = f" for {counted(n, 'draw')}" if n else ""
    if (size := 4 * cells * (n + 4)) > _MOST_BYTES:
        reason = f"Its tables take {byte_size(size)}{held}, and the limit is {byte_size(_MOST_BYTES)}"
        raise _too_large(reason, has_draws=n > 0)
    if (needed := work * (n + 10)) > _MOST_WORK:  # the plan itself weighs as much as some ten draws
        raise _too_large(
            f"It needs {needed / _MOST_WORK:.2g} times the work that a click may take{held}", has_draws=n > 0
        )
    return n


def _too_large(reason: str, *, has_draws: bool) -> LimitError:
    ways = [_FEWER_VARIABLES, "or ask for `beliefs`, which needs no page"]
    if has_draws:
        ways.insert(1, "ask for fewer `draws`; explore the `mean_network()`, which has no intervals")
    return LimitError(f"This network is too large for the explorer. {reason}. Instead, {'; '.join(ways)}.")


def _weights(findings: Findings, variable: int) -> list[float]:
    if isinstance(finding := findings.given[variable], Likelihood):
        return list(finding.by_state)
    return [float(state in finding) for state in range(findings.network._graph.n_states[variable])]
