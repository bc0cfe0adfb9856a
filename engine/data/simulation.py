"""Drawing cases from a model, by ancestral sampling."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC, Families
from dirinet.core.progress import checkpoint


def blank_cases(model: Model, n: int, do: Any = None, *, purpose: str = "Simulating") -> Cases:
    """`n` cases with nothing but gaps, and the values that `do` sets."""
    size = n * (2 * len(model.variables) + 8 * len(model.numeric) + 32)
    enforce("memory_bytes", size, f"{purpose} {n:,} cases", "Take them in batches.")
    numbers = np.full((len(model.numeric), n), np.nan) if model.numeric else None
    cases = Cases(np.full((len(model.variables), n), GAP, np.int16), numbers=numbers)
    for name, given in model._by_name(do, "do"):
        cases.assign(model._graph, model._position(name), slice(None), model._value(name, given))
    return cases


def simulated[C: Cases](model: Model, point: Floats, cases: C, rng: np.random.Generator) -> C:
    """The cases with each gap drawn given its parents, in place. Known values are kept, and are not
    evidence."""
    graph = model._graph
    layout = model._layout
    bounds = cases.bounds
    below = _cumulative(np.exp(point[: layout.n_cells]), layout.row_starts)
    first = np.repeat(bounds[:-1], np.diff(bounds))
    every = np.arange(len(cases))
    for group, is_loop in loops_of(graph):
        checkpoint()
        rounds: Iterable[Ints] = [every]
        if (graph.nodes[np.isin(graph.child(np.arange(len(graph.nodes))), group)] < 0).all():
            if (cases.codes[group] == GAP).any():
                _draw_states(
                    cases.codes, graph, below, group, first, every, rng.random((len(cases), len(group)))
                )
            continue
        if is_loop:
            rounds = (
                bounds[:-1][np.diff(bounds) > step] + step for step in range(np.diff(bounds).max(initial=0))
            )
        for chosen, v in itertools.product(rounds, group):
            at = chosen[cases.codes[v, chosen] == GAP]
            family_of = graph.at_step[np.minimum(at - first[at], len(graph.at_step) - 1), v]
            for family in np.unique(family_of[family_of >= 0]):
                here = at[family_of == family]
                if (node := int(graph.nodes[family])) < 0:
                    _draw_states(
                        cases.codes, graph, below, np.array([v]), first, here, rng.random((len(here), 1))
                    )
                    continue
                parents = [
                    cases.values(graph, parent)[first[here] if lag == STATIC else here - lag][None, :, None]
                    for parent, lag in zip(
                        graph.members[graph.of(family)][:-1], graph.lags[graph.of(family)], strict=False
                    )
                ]
                drawn = layout.nodes[node].simulate(
                    point[layout.parameters(node), None], parents, rng.random((1, len(here), 1))
                )
                cases.assign(graph, v, here, drawn.ravel())
    for v in np.flatnonzero(graph.at_step[-1] < 0):  # a static variable shows at every step
        cases.assign(graph, v, slice(None), cases.values(graph, v)[first])
    return cases


def simulate_codes(model: Model, theta: Floats, n: int, rng: np.random.Generator) -> NDArray[np.int16]:
    """Codes (variables, n) of a network of tables."""
    return simulated(model, log(theta), blank_cases(model, n), rng).codes


def simulated_like[C: Cases](model: Model, point: Floats, cases: C, rng: np.random.Generator) -> C:
    """New cases with the same interventions, and gaps in the same places."""
    kept = False if cases.intervened is None else cases.intervened
    numbers = None if cases.numbers is None else cases.numbers.copy()
    new = simulated(
        model, point, replace(cases, codes=np.where(kept, cases.codes, np.int16(GAP)), numbers=numbers), rng
    )
    new.codes[cases.codes == GAP] = GAP
    return new


def loops_of(graph: Families) -> list[tuple[Ints, bool]]:
    """The variables, parents first. Those that depend on one another over time are a loop, and go
    together."""
    if not (graph.lags > 0).any():
        return [(graph.order[i : i + 1], False) for i in range(len(graph.order))]
    reaches = np.zeros((len(graph.order),) * 2, bool)
    for family in range(len(graph.nodes)):
        reaches[graph.members[graph.of(family)][:-1], graph.child(family)] = True
    for v in range(len(reaches)):
        reaches |= np.outer(reaches[:, v], reaches[v])
    within = reaches | np.eye(len(reaches), dtype=bool)
    keys = (within.sum(axis=0) * len(reaches) + (within & within.T).argmax(axis=0))[graph.order]
    groups = (graph.order[keys == key] for key in np.unique(keys))
    return [(group, bool(reaches[group[0], group[0]])) for group in groups]


@kernel()
def _cumulative(theta: Floats, starts: Ints) -> Floats:
    below = np.empty(len(theta))
    for row in range(len(starts) - 1):
        total = 0.0
        for cell in range(starts[row], starts[row + 1]):
            total += theta[cell]
            below[cell] = total
        for cell in range(starts[row], starts[row + 1]):
            below[cell] /= total  # the last possible state then ends at exactly 1
    return below


@kernel()
def _draw_states(
    codes: Ints, graph: Families, below: Floats, variables: Ints, first: Ints, chosen: Ints, uniform: Floats
) -> None:
    for i in range(len(chosen)):
        case = chosen[i]
        for j in range(len(variables)):
            family = graph.at_step[min(case - first[case], len(graph.at_step) - 1), variables[j]]
            if family < 0 or codes[variables[j], case] >= 0:
                continue
            row = graph.table_starts[family]
            state = 0
            for at in range(graph.starts[family], graph.starts[family + 1] - 1):
                row += (
                    graph.strides[at]
                    * codes[graph.members[at], first[case] if graph.lags[at] < 0 else case - graph.lags[at]]
                )
            while uniform[i, j] >= below[row + state]:
                state += 1
            codes[variables[j], case] = state
