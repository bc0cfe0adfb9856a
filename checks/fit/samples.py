"""Cases one by one, as the checks of fit need them."""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Index, Ints, starts_of
from dirinet.core.data.cases import GAP, Cases, complete_values
from dirinet.core.network.base import Model
from dirinet.core.sequences.data import Sequences
from dirinet.engine.data.case_inference import GapInference
from dirinet.posterior.fitted import Fitted
from dirinet.posterior.solution import Solution

FALSE_ALARMS = 0.01
"""The chance, at most, that the checks warn about a true model."""
MOST_CASES = 20_000


def sampled(fitted: Fitted, cases: Cases, most: int, rng: np.random.Generator) -> Cases:
    """`individuals`, of which none is a copy made by a survey weight: copies would look like dependence."""
    if fitted.summary.is_survey and cases.weights is not None and cases.weights.any():
        cases = replace(cases, weights=cases.weights / cases.weights.max())
    return individuals(cases, most, rng)


def individuals(cases: Cases, most: int, rng: np.random.Generator) -> Cases:
    """At most `most` cases of weight 1, in random order. A fractional weight is rounded at random.

    Sequences are kept whole, but for the last, which is cut short where the steps run out.
    """
    filled = np.flatnonzero(np.diff(cases.bounds))
    weights = cases.frequencies[cases.bounds[filled]]
    if weights.sum() > 1e15:
        chosen = rng.choice(len(weights), most, p=weights / weights.sum())
    else:
        ends = np.cumsum(np.floor(weights) + (rng.random(len(weights)) < weights % 1)).astype(np.int64)
        total = int(ends[-1]) if len(ends) else 0
        chosen = np.searchsorted(ends, rng.choice(total, min(most, total), replace=False), side="right")
    begun = starts_of(np.diff(cases.bounds)[filled[chosen]])[:-1] < most
    return first_cases(replace(cases.select(filled[chosen[begun]]), weights=None), most)


def first_cases(cases: Cases, n: int) -> Cases:
    """The first `n` cases or steps."""
    if len(cases) <= n:
        return cases
    if not isinstance(cases, Sequences):
        return cases.take(np.arange(n))
    starts = np.append(cases.starts[cases.starts < n], n)
    names = cases.names[: len(starts) - 1]
    times = cases.times[:n]
    return Sequences(**vars(cases.take(np.arange(n))), starts=starts, names=names, times=times)


def completed(
    model: Model, solution: Solution, cases: Cases, n: int, rng: np.random.Generator
) -> list[Cases]:
    """`n` copies with the gaps filled in from different posterior draws, or only `cases` if it has no gap."""
    if not (cases.codes == GAP).any():
        return [cases]
    inference = GapInference(model, cases)
    return [inference.completed(draw, rng) for draw in solution.new_log_theta(rng, n).T]


def tested_values(model: Model, family: Index, cases: Cases) -> tuple[Ints, list[np.ndarray]]:
    """`complete_values`. A family without effects for the groups is tested on one case from each."""
    at, values = complete_values(model._graph, family, cases)
    if not model._groupings or model._groups_of(list(model._family)[family]):
        return at, values
    chosen = one_from_each_group(model, cases.take(at))
    return at[chosen], [member[:, chosen] for member in values]


def one_from_each_group(model: Model, cases: Cases) -> Ints:
    """Cases of which no two share a group."""
    chosen = np.arange(len(cases))
    for groups in cases.codes[list(map(model._position, model._groupings))]:
        chosen = chosen[np.unique(groups[chosen], return_index=True)[1]]
    return np.sort(chosen)


def node_values(model: Model, node: int, cases: Cases) -> list[np.ndarray]:
    """The members' values in all the uses of a node, which ties may share among several families."""
    graph = model._graph
    uses = (tested_values(model, family, cases)[1] for family in np.flatnonzero(graph.nodes == node))
    return [np.concatenate(member, axis=1) for member in zip(*uses, strict=True)]
