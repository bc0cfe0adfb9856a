"""What a page needs to work out beliefs by itself: each variable's tables, and how to combine them.

Where every family can have a whole table, the page runs one plan, which multiplies them by a factor for each
variable. It writes a finding into that factor, and the pass back leaves the beliefs there. Otherwise, or if
the plan is past the limits, it simulates cases, and a node is a sum of small tables.

In the plan, a decision's table is its rule, which the page finds. A utility is a variable whose first state
has the chance (best value − value) / (best value − worst value) (Cooper, 1988).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.errors import LimitError
from dirinet.core.network.model import Network
from dirinet.core.text import byte_size, counted
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.engine.factors import Constant, ancestors, compile_products, ones_over
from dirinet.engine.findings import Findings
from dirinet.engine.plan import FIRST_INPUT, SETTINGS, STATES, Program, unpack
from dirinet.questions.coefficients import implied_cells
from dirinet.questions.diagnosis.induction import knowledge
from dirinet.questions.diagnosis.laws import Law, law_of, shape_of
from dirinet.questions.draws import Draws
from dirinet.questions.mixed.expectations import places_of

_MOST_DRAWS = 400
_FEWEST_DRAWS = 200
_MOST_TERMS = 16
_REPLICATES = 64
"""Of a plain network's simulation."""
# Bytes of tables, and multiplications on the way forward for one click: what is aimed at, and the limit.
_EASY_BYTES = 3_000_000
_MOST_BYTES = 20_000_000
_EASY_WORK = 20_000_000
_MOST_WORK = 100_000_000
_WORK_OF_A_TERM = 500
_MOST_TABULATED = 1_000_000
"""Cells that nodes may take as whole tables, over all the draws."""
# A law's error, in standard deviations: what is told, and the limit.
_TOLD_ERROR = 0.01
_MOST_ERROR = 0.25
_FEWER_VARIABLES = "name some `variables` (`--variable`), and the page holds only them and their ancestors"
_MIXED_LABELS = (
    "The data does not say how the states of a hidden variable pair up between its groups of children, so "
    "this page averages over the pairings."
)


class Part(NamedTuple):
    """One variable's share of the page's cells."""

    variable: int
    size: int
    law: Law | None = None
    """None for a whole table."""
    shape: tuple[list[Floats], Floats] | None = None
    """A number's `shape_of`."""
    seen: Floats | None = None
    """Simulated values of a number."""


class Plan(NamedTuple):
    program: Program
    constants: Floats
    """They follow the variables' cells."""
    cuts: list[slice]
    """For each variable, the table that an intervention fills with ones."""
    work: int
    """Multiplications on the way forward."""


class Exploration(NamedTuple):
    """The arrays have the parts' cells along their first axis. A whole table is held as logarithms."""

    network: Network
    parts: list[Part]
    plan: Plan | None
    """None if the page simulates."""
    without_data: Bools
    mean: Floats
    terms: Floats
    """(cells, terms) whose weighted sum is the forecast. With none, the draws are averaged."""
    term_weights: Floats
    draws: Floats
    all_draws: int
    notes: tuple[str, ...]


def exploration(
    source: Draws, findings: Findings, variables: Sequence[int] | None, draws: int | None
) -> Exploration:
    """For these variables, those of the findings, and their ancestors. Too much for a page is refused."""
    network = source.network
    solution = source.solution
    paid = [parent for name in network.utilities for parent in network.parents(name)]
    named = [*findings.variables, *map(network._position, [*network.decisions, *paid])]
    shown = ancestors(network, [*(variables or range(len(network.variables))), *named])
    parts, plan = _parts(source, shown)
    all_draws = 0 if solution is None else solution.n_draws
    n = _number_of_draws(network, parts, plan, draws, all_draws)
    if (conflict := findings.conflict(source.mean)) is not None:
        raise findings.impossible(conflict)
    places = places_of(network, shown)
    own = [places.searchsorted(places_of(network, [part.variable])) for part in parts]

    def on_page(points: Floats) -> Floats:
        return np.vstack([_cells(network, part, points[at]) for part, at in zip(parts, own, strict=True)])

    point = _point(source)
    mean = on_page(point[places, None])
    log_terms = log_draws = mean[:, :0]
    weights = np.zeros(0)
    notes = _notes_on(parts)
    if solution is None:
        log_terms = np.tile(mean, 1 if plan else _REPLICATES)
        weights = np.full(log_terms.shape[1], 1 / log_terms.shape[1])
    else:
        log_draws = on_page(solution.label_free.chosen_draws(np.arange(n) * all_draws // n, places))
        terms = source.terms(places, shown) if places[-1] < network._layout.n_cells else None
        if terms and len(terms[0]) <= _MOST_TERMS:
            weights = terms[0]
            log_terms = on_page(log(terms[1]))
        notes += [_MIXED_LABELS] * (solution.label_free is not solution)
    is_empty = source.without_data
    empty = [
        is_empty[places[at[: part.size]]]
        if network._graph.nodes[part.variable] < 0
        else np.zeros(part.size, bool)
        for part, at in zip(parts, own, strict=True)
    ]
    return Exploration(
        network,
        parts,
        plan,
        np.concatenate(empty),
        mean,
        log_terms,
        weights,
        log_draws,
        all_draws,
        tuple(notes),
    )


def _parts(source: Draws, shown: list[int]) -> tuple[list[Part], Plan | None]:
    network = source.network
    sizes = {v: math.prod(network._shape(network.variables[v])) for v in shown}
    tabulated = sum(size for v, size in sizes.items() if network._graph.nodes[v] >= 0)
    if all(sizes.values()) and tabulated * min(source.n_points, _FEWEST_DRAWS) <= _MOST_TABULATED:
        parts = [
            Part(v, 0 if network.variables[v] in network.decisions else size) for v, size in sizes.items()
        ]
        try:
            return parts, _plan(network, shown)
        except LimitError:
            if network.decisions or network.utilities:
                raise
    if network.decisions or network.utilities:
        raise LimitError(
            "With decisions or utilities, the explorer needs a table for every variable. Cut numbers into "
            f"bins; {_FEWER_VARIABLES}; or ask for the `policy`, which needs no page."
        )
    return _with_laws(source, sizes), None


def _point(source: Draws) -> Floats:
    return source.network._point if source.solution is None else source.solution.mean_point


def _cells(network: Network, part: Part, own: Floats) -> Floats:
    """From the variable's own places in some points."""
    if part.law:
        return part.law.cells(own)
    at = network._graph.nodes[part.variable]
    return own[: part.size] if at < 0 else log(implied_cells(network._layout.nodes[at], own))


def _plan(network: Network, shown: list[int]) -> Plan:
    """It runs on the tables, the constants, and then the findings' factors, with those of the utilities last.

    With n variables, n + v is a copy of v that its links read, and that no intervention reaches.
    """
    graph = network._graph
    n = len(network.variables)
    n_states = np.array([*graph.n_states, *graph.n_states, *[2] * len(network.utilities)])
    sources = {network._position(name) for parents in network.links.values() for name in parents}
    known = knowledge(network, {})
    tables = list[Constant]()
    constants = list[Constant]()
    cut = dict[int, Constant]()

    def ones(members: list[int]) -> Constant:
        return ones_over(members, n_states[members].tolist(), "the page")

    try:
        for v in shown:
            parents = graph.members[graph.of(v)][:-1] + n * (network.variables[v] in network.links)
            cut[v] = ones([*(sorted(known[v]) if v in known else parents.tolist()), v + n * (v in sources)])
            (constants if v in known else tables).append(cut[v])
            if v in sources:
                cut[v] = Constant.over([n + v, v], np.eye(n_states[v]))
                constants.append(cut[v])
        for u, (name, values) in enumerate(network.utilities.items(), start=2 * n):
            losses = (values.max() - values) / (np.ptp(values) or 1)
            members = [*map(network._position, network.parents(name)), u]
            constants.append(Constant.over(members, np.stack([losses, 1 - losses], axis=-1)))
        entered = [ones([v]) for v in (*shown, *range(2 * n, len(n_states)))]
        compiled = compile_products([[*tables, *constants, *entered]], "the page")
    except LimitError:
        raise _too_large("Too many of its variables depend on one another", has_draws=False) from None
    steps = unpack(compiled.program).steps.astype(np.int64)
    return Plan(
        compiled.program,
        np.concatenate([np.zeros(0), *(constant.values.ravel() for constant in constants)]),
        [compiled.places[id(factor)] for factor in cut.values()],
        int((steps[:-1, SETTINGS] * steps[:-1, STATES] * np.diff(steps[:, FIRST_INPUT])).sum()),
    )


def _with_laws(source: Draws, sizes: dict[int, int]) -> list[Part]:
    """They are found at the mean and a few draws, for cases that are simulated from the mean."""
    network = source.network
    graph = network._graph
    point = _point(source)
    cases = simulated(network, point, blank_cases(network, 4000), np.random.default_rng(0))
    parts = []
    for v, size in sizes.items():
        if graph.nodes[v] < 0:
            parts.append(Part(v, size))
            continue
        own = places_of(network, [v])
        parameters = point[own, None]
        if solution := source.solution:
            chosen = np.arange(3) * solution.n_draws // 3
            parameters = np.hstack([parameters, solution.label_free.chosen_draws(chosen, own)])
        *seen, values = (cases.values(graph, member) for member in graph.family(v))
        law = law_of(network._layout.nodes[graph.nodes[v]], parameters, seen)
        if not law.error <= _MOST_ERROR:
            raise LimitError(
                f"The parents of {network.variables[v]!r} interact in too many ways for the explorer. "
                f"Instead, {_FEWER_VARIABLES}; or ask for `beliefs`, which needs no page."
            )
        part = Part(v, sum(map(law.size, law.terms)), law)
        if not graph.n_states[v]:
            part = part._replace(shape=shape_of(law, parameters, seen), seen=values)
        parts.append(part)
    return parts


def _notes_on(parts: list[Part]) -> list[str]:
    return [
        f"This page approximates how {part.law.node.name!r} depends on its parents. In the worst case that "
        f"was tried, it is off by {part.law.error:.1g} of a standard deviation."
        for part in parts
        if part.law and part.law.error > _TOLD_ERROR
    ]


def _number_of_draws(
    network: Network, parts: list[Part], plan: Plan | None, draws: int | None, all_draws: int
) -> int:
    """A draw is 4 bytes for each cell, and the mean and the forecast are 8 each."""
    cells = max(1, sum(part.size for part in parts))
    if plan:
        options = sum(len(network.states(name)) for name in network.decisions)
        work = plan.work * (1 + options * (1 + len(network.utilities)))
    else:
        work = _WORK_OF_A_TERM * sum(len(part.law.terms) + 1 if part.law else 2 for part in parts)
    n = min(draws or (_MOST_DRAWS if plan else _FEWEST_DRAWS), all_draws)
    if draws is None:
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
