"""What a page needs to work out beliefs by itself: each variable's tables, and how to combine them.

Where every family can have a whole table, the page runs one plan, which multiplies them by a factor for each
variable. It writes a finding into that factor, and the pass back leaves the beliefs there. Otherwise it
simulates cases, and a node is a sum of small tables.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.errors import LimitError
from dirinet.core.network.model import Network
from dirinet.core.nodes.regression import Regression
from dirinet.core.text import byte_size, counted
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.engine.factors import Factor, ancestors, compile_products, ones_over
from dirinet.engine.findings import Findings
from dirinet.engine.plan import FIRST_INPUT, SETTINGS, STATES, Program, unpack
from dirinet.questions.diagnosis.laws import Law, law_of, log_table, shape_of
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
    """For each variable, the cells that an intervention fills with ones."""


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
    shown = ancestors(network, [*(variables or range(len(network.variables))), *findings.variables])
    places = places_of(network, shown)
    nodes = [v for v in shown if network._graph.nodes[v] >= 0]
    sizes = {v: math.prod(network._shape(network.variables[v])) for v in shown}
    tabulated = sum(sizes[v] for v in nodes) * min(source.n_points, _FEWEST_DRAWS)
    if all(sizes.values()) and tabulated <= _MOST_TABULATED:
        parts = [Part(v, sizes[v]) for v in shown]
        plan, work = _plan(network, parts)
    else:
        parts = _with_laws(source, sizes)
        plan = None
        work = _WORK_OF_A_TERM * sum(len(part.law.terms) + 1 if part.law else 2 for part in parts)
    all_draws = 0 if solution is None else solution.n_draws
    wanted = min(draws or (_MOST_DRAWS if plan else _FEWEST_DRAWS), all_draws)
    n = _number_of_draws(wanted, draws is None, sum(part.size for part in parts), work)
    if (conflict := findings.conflict(source.mean)) is not None:
        raise findings.impossible(conflict)

    def on_page(points: Floats) -> Floats:
        own = (
            _cells(network, p, points[places.searchsorted(places_of(network, [p.variable]))]) for p in parts
        )
        return np.vstack([*own, *([np.tile(log(plan.constants)[:, None], points.shape[1])] if plan else [])])

    mean = on_page(_point(source)[places, None])
    nothing = mean[:, :0]
    terms = None if nodes else source.terms(places, shown)
    if solution is None:
        replicates = 1 if plan else _REPLICATES
        weights, log_terms = np.full(replicates, 1 / replicates), np.tile(mean, replicates)
    elif terms and len(terms[0]) <= _MOST_TERMS:
        weights, log_terms = terms[0], on_page(log(terms[1]))
    else:
        weights, log_terms = np.zeros(0), nothing
    empty = np.zeros(len(mean), bool)
    starts = np.cumsum([0, *(part.size for part in parts)])
    without_data = source.without_data
    for part, start in zip(parts, starts, strict=False):
        if part.variable not in nodes:
            empty[start : start + part.size] = without_data[places_of(network, [part.variable])]
    drawn = solution and solution.label_free
    return Exploration(
        network,
        parts,
        plan,
        empty,
        mean,
        log_terms,
        weights,
        on_page(drawn.chosen_draws(np.arange(n) * all_draws // n, places)) if drawn else nothing,
        all_draws,
        (*([] if drawn is solution else [_MIXED_LABELS]), *_notes_on(parts)),
    )


def _point(source: Draws) -> Floats:
    return source.network._point if source.solution is None else source.solution.mean_point


def _cells(network: Network, part: Part, own: Floats) -> Floats:
    """From the variable's own places in some points."""
    if part.law:
        return part.law.cells(own)
    at = network._graph.nodes[part.variable]
    return own if at < 0 else log_table(cast(Regression, network._layout.nodes[at]), own)


def _plan(network: Network, parts: list[Part]) -> tuple[Plan, int]:
    """With its multiplications. A link reads a copy of its source, which no intervention reaches."""
    graph = network._graph
    n = len(network.variables)
    sources = {network._position(name) for parents in network.links.values() for name in parents}
    factors: list[Factor] = []

    def add(members: list[int]) -> None:
        shape = graph.n_states[np.mod(members, n)]
        varying = tuple(member for member, size in zip(members, shape, strict=True) if size > 1)
        factors.append(Factor(varying, np.broadcast_to(0, shape[shape > 1])))

    for part in parts:
        *parents, v = graph.members[graph.of(part.variable)].tolist()
        is_linked = network.variables[v] in network.links
        add([*(parent + n * is_linked for parent in parents), v + n * (v in sources)])
    cut = {part.variable: factor for part, factor in zip(parts, factors, strict=True)}
    constants = [np.zeros(0)]
    for v in sorted(sources & cut.keys()):
        add([v + n, v])
        cut[v] = factors[-1]
        constants.append(np.eye(graph.n_states[v]).ravel())
    try:
        ones = [ones_over([v], [graph.n_states[v]], "the page") for v in cut]
        compiled = compile_products([[*factors, *ones]], "the page")
    except LimitError:
        raise _too_large("Too many of its variables depend on one another", has_draws=False) from None
    steps = unpack(compiled.program).steps.astype(np.int64)
    work = int((steps[:-1, SETTINGS] * steps[:-1, STATES] * np.diff(steps[:, FIRST_INPUT])).sum())
    cuts = [compiled.places[id(factor)] for factor in cut.values()]
    return Plan(compiled.program, np.concatenate(constants), cuts), work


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
        *seen, values = (cases.values(graph, member) for member in graph.members[graph.of(v)])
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
