"""Every variable's distribution given the findings, with its uncertainty."""

from collections.abc import Iterator, Sequence

import numpy as np

from dirinet.core.arrays import spans, starts_of
from dirinet.core.errors import LimitError, listing
from dirinet.core.network.model import Network
from dirinet.engine.findings import Findings, naming_conflicts
from dirinet.engine.propagation import Propagation, chances_of_reading
from dirinet.questions.answers import SHARE_THAT_DECIDES
from dirinet.questions.draws import Average, Draws
from dirinet.questions.mixed.expectations import Expectations
from dirinet.questions.mixed.targets import Target


def beliefs(source: Draws, findings: Findings, variables: Sequence[int]) -> Average:
    """A row for each state of each of these distinct variables. A number has two: its mean and its sd.

    Impossible findings are an error that names a few which conflict.
    """
    with naming_conflicts(source.mean):
        return propagated(source, findings, variables, with_notes=True)


def propagated(source: Draws, findings: Findings, variables: Sequence[int], *, with_notes: bool) -> Average:
    if findings.needs_only_tables(variables):
        parts = list(_from_tables(source, findings, variables, with_notes))
        first = parts[0][1]
    else:
        plain = findings.as_covariates()
        tabled = [v for v in variables if plain.needs_only_tables([v])]
        parts = list(_from_tables(source, plain, tabled, with_notes)) if tabled else []
        parts += _from_nodes(source, plain, [v for v in variables if v not in tabled])
        first = Expectations(findings, [Target({}, {})], source.n_points).average(source)
    n_states = source.network._graph.n_states[list(variables)]
    starts = starts_of(np.where(n_states > 0, n_states, 2))
    place = {v: i for i, v in enumerate(variables)}
    order = np.argsort(spans(starts, np.array([place[v] for own, _ in parts for v in own], int)))
    drawn = [part.draws for _, part in parts if part.draws is not None]
    return first._replace(
        predictive=np.concatenate([part.predictive for _, part in parts])[order],
        draws=np.concatenate(drawn)[order] if drawn else None,
        is_exact=first.is_exact and all(part.is_exact for _, part in parts),
        notes=tuple(dict.fromkeys(note for _, part in parts for note in part.notes if with_notes)),
    )


type _Part = tuple[Sequence[int], Average]


def _from_tables(
    source: Draws, findings: Findings, variables: Sequence[int], with_notes: bool
) -> Iterator[_Part]:
    for plan in _plans(source, findings, variables):
        if isinstance(plan, list):
            yield _together(source, findings, plan)
            continue
        found = source.average(plan, plan.cells, plan.size, findings, plan.variables)
        if with_notes:
            notes = found.all_notes(findings)
            doubts = resting_on_prior(source, findings, plan.variables)
            found = found._replace(notes=(*notes, *doubts))
        yield plan.variables, found._replace(predictive=found.predictive.clip(max=1.0))


def resting_on_prior(source: Draws, findings: Findings, variables: Sequence[int]) -> list[str]:
    """A note on the tables that this case would mostly read in rows with no data."""
    empty = source.without_data
    chances = chances_of_reading(findings, variables, empty, source.mean) if empty.any() else {}
    names = [source.network.variables[v] for v, chance in chances.items() if chance > SHARE_THAT_DECIDES]
    if not names:
        return []
    return [
        f"A case like this mostly falls in rows with no data in the table of {listing(names)}. What "
        "depends on those rows rests on the prior alone."
    ]


def _from_nodes(source: Draws, findings: Findings, variables: Sequence[int]) -> Iterator[_Part]:
    """Each variable by itself where that has a closed form, and the rest from one set of simulated cases."""
    network = source.network
    simulated = []
    for v in variables:
        if (own := Expectations(findings, _targets(network, v), source.n_points)).is_summed:
            yield [v], _estimated(source, own)
        else:
            simulated.append(v)
    if simulated:
        yield _together(source, findings, simulated)


def _together(source: Draws, findings: Findings, variables: Sequence[int]) -> _Part:
    targets = [target for v in variables for target in _targets(source.network, v)]
    return variables, _estimated(source, Expectations(findings, targets, source.n_points))


def _targets(network: Network, v: int) -> list[Target]:
    if n_states := network._graph.n_states[v]:
        return [Target({v: (state,)}, {}) for state in range(n_states)]
    centre = network._axes(network.variables[v])[-1].scale.centre
    return [Target.mean_of(v, 1, centre), Target.mean_of(v, 2, centre)]


def _estimated(source: Draws, expectations: Expectations) -> Average:
    """With each number's two moments turned into its mean and sd."""
    part = expectations.average(source)
    part = part._replace(notes=part.all_notes(expectations.findings))
    for row, target in enumerate(expectations.targets):
        for values in (part.predictive, part.draws) if target.power == 2 else ():
            if values is not None:
                values[row] = np.sqrt(np.maximum(values[row] - values[row - 1] ** 2, 0))
                values[row - 1] += target.centre
    return part


def _plans(source: Draws, findings: Findings, variables: Sequence[int]) -> Iterator[Propagation | list[int]]:
    """One plan, as a rule.

    Hidden variables get their own, so that the beliefs of the others do not pass through aligned labels.
    A plan past the limits is cut in halves, each of which needs only its own ancestors. If one variable is
    too much, all that are left are to be simulated, and come as a list. So the deepest are tried first.
    """
    waiting = [list(variables)]
    if source.is_label_free(findings.variables) and not source.is_label_free(variables):
        groups = ([v for v in variables if source.is_label_free([v]) == is_free] for is_free in (False, True))
        waiting = [group for group in groups if group]
    while waiting:
        some = waiting.pop()
        try:
            plan = Propagation(findings, some)
        except LimitError:
            if len(some) <= 1:
                yield [v for rest in (some, *waiting) for v in rest]
                return
            some.sort(key=source.network._graph.order.argsort().__getitem__)
            waiting += [some[: len(some) // 2], some[len(some) // 2 :]]
        else:
            yield plan
