"""Questions about groups that were fitted, which go to a posterior that has their effects."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, product
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.labels import find, position, several
from dirinet.core.network.question_text import parse_beliefs, parse_conditions, parse_question
from dirinet.engine.data.groups import by_group
from dirinet.engine.factors import ancestors
from dirinet.learning.groups import fill_from, for_groups, is_constant, without_groupings
from dirinet.posterior.fitted import Fitted
from dirinet.questions.prediction import impute

_FOR_ONE_GROUP = WeakKeyDictionary[Fitted, WeakValueDictionary[Any, Fitted]]()
"""Answers about the same group share a posterior for as long as one of them is kept."""


def about_group(
    fitted: Fitted, given: Any, do: Any, question: Any = None, chosen: Sequence[str] = ()
) -> tuple[Fitted, Any, Any]:
    """The posterior for any group that is named, and `given` and `do` for it.

    What is constant within that group is given too, unless it is named, or follows from an intervention.
    The caller will also intervene on those that are `chosen`.
    """
    model = fitted.model
    if not model.groups or not all(isinstance(part, Mapping | str | None) for part in (given, do)):
        return fitted, given, do
    written = (
        (parse_beliefs(question) or parse_question(question))[1:] if isinstance(question, str) else ({}, {})
    )
    seen, more = parse_conditions(given) if isinstance(given, str) else (given or {}, {})
    done = {name: own for part in (more, *_parts(do)) for name, own in part.items()}
    set_names = (*written[1], *done, *chosen)
    said = {**written[0], **seen, **written[1], **done}
    named = {
        model.groups[at]: own for name, own in said.items() if (at := find(name, model.groups)) is not None
    }
    if not named:
        return _asked(fitted, intervenes=bool(set_names)), given, do
    whole = fitted.whole
    known = _constants(whole, {name: _code(whole, name, own) for name, own in named.items()})
    groups = {name: known[name] for name in model.groups if name in known}
    causes = whole.network._with_links({})
    were_set = {causes._position(name) for name in set_names if find(name, model.groups) is None}
    added = {
        name: value
        for name, value in known.items()
        if find(name, list(map(str, said))) is None
        and were_set.isdisjoint(ancestors(causes, [causes._position(name)]))
    }
    kept = _FOR_ONE_GROUP.setdefault(whole, WeakValueDictionary())
    key = tuple(groups.items())
    kept[key] = found = kept.get(key) or for_groups(whole, groups)
    return _asked(found, intervenes=bool(set_names)), {**seen, **added}, done


def _asked(fitted: Fitted, *, intervenes: bool) -> Fitted:
    return fitted if intervenes else fitted.observing or fitted


def _parts(do: Any) -> Sequence[Mapping[Any, Any]]:
    return parse_conditions(do) if isinstance(do, str) else [do or {}]


def _code(whole: Fitted, grouping: str, given: Any) -> int:
    model = whole.model
    if not any(grouping in model._groups_of(name) for name in model.nodes):
        raise DirinetError(
            f"No variable has effects for {grouping!r}, so nothing is known of any one group. Leave it out."
        )
    if isinstance(given, Mapping) or len(labels := list(several(given))) != 1:
        raise DirinetError(f"Give one group of {grouping!r}, not {given!r:.60}.")
    what = f"a {grouping!r} that was fitted. For a new one, leave {grouping!r} out"
    return position(labels[0], model._states_of(grouping), what)


def _constants(whole: Fitted, groups: Mapping[str, int]) -> dict[str, Any]:
    """The value of each variable that is constant within one of these groups: also of a wider grouping."""
    model = whole.model
    cases = whole.cases
    assert cases is not None
    found: dict[str, Any] = {}
    for grouping, code in groups.items():
        for v, name in enumerate(model.variables):
            showing = (cases.codes[model._position(grouping)] == code) & (cases.codes[v] != GAP)
            if (
                showing.any()
                and name not in model.decisions
                and by_group(model, cases, v, grouping) is not None
            ):
                value = cases.values(model._graph, v)[showing][0].item()
                found[name] = value if name in model.numeric else model._states_of(name)[value]
    return found | {name: model._states_of(name)[code] for name, code in groups.items()}


def by_known_groups(fitted: Fitted, cases: Cases) -> Iterator[tuple[Fitted, Ints, Cases]]:
    """Each posterior that some of these cases need, which they are, and those cases in its model.

    Where the groupings are variables, a gap in one is a new group. Other gaps get any value that is constant
    within their groups.
    """
    model = fitted.model
    intervenes = bool(model.groups and cases.was_set.any())
    if not (model._groupings and len(cases)) or fitted.cases is None:
        yield _asked(fitted, intervenes=intervenes), np.arange(len(cases)), cases
        return
    cases = cases.take(np.arange(len(cases)))
    for v, grouping in _shared_gaps(fitted, cases):
        fill_from(model, cases, v, grouping, fitted.cases)
    are_known = cases.codes[list(map(model._position, model.groups))] != GAP
    patterns, which = np.unique(are_known, axis=1, return_inverse=True)
    for at, pattern in enumerate(patterns.T):
        chosen = np.flatnonzero(which.ravel() == at)
        own = fitted if pattern.all() else for_groups(fitted, list(compress(model.groups, pattern)))
        yield (
            _asked(own, intervenes=intervenes),
            chosen,
            without_groupings(model, cases.take(chosen), own.model),
        )


def imputed(fitted: Fitted, cases: Cases, n: int, rng: np.random.Generator) -> Iterator[Cases]:
    """`impute`, where the groupings may be variables. What is constant within a known group stays so."""
    model = fitted.network
    if not model._groupings:
        ((own, _, _),) = by_known_groups(fitted, cases)
        yield from impute(model, own.solution, cases, n, rng)
        return
    parts = list(by_known_groups(fitted, cases))
    shared = _shared_gaps(fitted, cases)
    for each in zip(
        *(impute(own.network, own.solution, some, n, rng) for own, _, some in parts), strict=True
    ):
        whole = cases.take(np.arange(len(cases)))
        for (_, chosen, _), completed in zip(parts, each, strict=True):
            for v in range(len(model.variables) - len(model.groups)):
                whole.assign(model._graph, v, chosen, completed.values(model._graph, v))
        for v, grouping in shared:
            drawn = whole.take(np.arange(len(whole)))
            whole.codes[v, (cases.codes[v] == GAP) & (cases.codes[model._position(grouping)] != GAP)] = GAP
            fill_from(model, whole, v, grouping, drawn)
        yield whole


def _shared_gaps(fitted: Fitted, cases: Cases) -> list[tuple[int, str]]:
    """The variables that have gaps here and are constant within some groups, each with that grouping."""
    assert fitted.cases is not None
    pairs = product(np.flatnonzero((cases.codes == GAP).any(axis=1)).tolist(), fitted.model.groups)
    return [
        (v, grouping)
        for v, grouping in pairs
        if fitted.model.variables[v] != grouping and is_constant(fitted.model, fitted.cases, v, grouping)
    ]
