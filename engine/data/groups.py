"""How much each case counts for a variable, where cases come in groups.

A variable with effects for the groups needs nothing more. One that is constant within groups counts once for
each. A covariate with no effects has its cases divided by its design effect. The groups themselves are
given, and count for nothing. Each of those rules is for complete families; one with a gap counts as usual.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.data.cases import GAP, Cases, concatenate
from dirinet.core.data.survey_weights import design_effect
from dirinet.core.network.base import Model
from dirinet.core.sequences.data import Sequences

SLIGHT = 1.1
"""A lesser design effect is left alone."""


def counted(model: Model, cases: Cases) -> Cases:
    """Cases with that likelihood. A family that counts for less is marked as set in the cases themselves, and
    comes again in a copy of them in which all the others are."""
    if not model._groupings:
        return cases
    graph = model._graph
    marks = np.zeros(cases.codes.shape, bool) if cases.intervened is None else cases.intervened.copy()
    marks[list(map(model._position, model._groupings))] = True
    if isinstance(cases, Sequences):
        return replace(cases, intervened=marks | _repeats(model, cases))
    copies = []
    # A survey's weights have been divided by the design effect already.
    for v in np.flatnonzero(~marks.all(axis=1) & (not model.reading.get("sampling_weights"))).tolist():
        is_complete = (cases.codes[graph.members[graph.of(v)]] != GAP).all(axis=0) & ~marks[v]
        copy = cases.take(np.flatnonzero(is_complete & (cases.frequencies > 0)))
        if len(copy) and (weights := _weights(model, copy, v)) is not None:
            others = np.repeat((np.arange(len(marks)) != v)[:, None], len(copy), axis=1)
            copies.append(replace(copy, codes=copy.codes.clip(0), intervened=others, weights=weights))
            marks[v] |= is_complete
    return concatenate([replace(cases, intervened=marks), *copies])


def one_for_each(values: np.ndarray, groups: Ints) -> np.ndarray | None:
    """By group, the value that all its cases have; or None if some group has two."""
    own = np.zeros(groups.max(initial=0) + 1, values.dtype)
    own[groups] = values
    return own if np.array_equal(own[groups], values) else None


def share_within(columns: Floats, groups: Ints, weights: Floats) -> Floats:
    """For each of the (columns, cases), its variance within groups over its whole variance."""
    sizes = np.bincount(groups, weights)
    apart = columns - (columns @ weights / weights.sum())[:, None]
    whole = apart**2 @ weights
    totals = np.array([np.bincount(groups, weights * own) for own in apart]).reshape(-1, len(sizes))
    within = whole - totals**2 @ (1 / np.where(sizes, sizes, 1))
    freedom = (weights.sum() - 1) / max(weights.sum() - np.count_nonzero(sizes), 1)
    return np.divide(within * freedom, whole, out=np.zeros(len(whole)), where=whole > 1e-18)


def by_group(model: Model, cases: Cases, v: int, grouping: str) -> np.ndarray | None:
    """`one_for_each` for a variable, in the cases that show it."""
    seen = cases.codes[v] != GAP
    return one_for_each(cases.values(model._graph, v)[seen], cases.codes[model._position(grouping), seen])


def _repeats(model: Model, cases: Sequences) -> Bools:
    """(variables, steps) where one that is constant within groups has been seen before in its group."""
    repeats = np.zeros(cases.codes.shape, bool)
    for v, grouping in product(range(len(model.variables)), model._groupings):
        if by_group(model, cases, v, grouping) is not None:
            seen = np.flatnonzero(cases.codes[v] != GAP)
            firsts = np.unique(cases.codes[model._position(grouping), seen], return_index=True)[1]
            repeats[v, np.delete(seen, firsts)] = True
    return repeats


def _weights(model: Model, cases: Cases, v: int) -> Floats | None:
    values = cases.values(model._graph, v)
    weights = cases.frequencies
    groupings = sorted(
        (cases.codes[model._position(name)] for name in model._groupings), key=lambda own: len(np.unique(own))
    )
    for groups in groupings if len(model._groups_of(model.variables[v])) < len(groupings) else ():
        if one_for_each(values, groups) is not None:
            return weights / np.bincount(groups, weights)[groups]
    if model.variables[v] not in model.covariates or model._groups_of(model.variables[v]):
        return None
    effect = max(design_effect(values, weights, groups) for groups in groupings)
    return weights / effect if effect > SLIGHT else None
