"""Choosing the nodes that the user did not name, and the terms of those that ask for "auto".

A number stays Gaussian unless another kind has clearly more evidence, and by enough to matter in a case.
Terms come from `needed_terms`. Only complete families are looked at, and of many cases an even sample: what
that is too small to show is too small to matter.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from dirinet.analytic.nodes import node_log_evidence
from dirinet.core.arrays import Floats, Ints, even_steps
from dirinet.core.data.cases import GAP, Cases, complete_values
from dirinet.core.errors import LimitError
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Distribution, FamilyValues, Node
from dirinet.core.nodes.counts import NegativeBinomial
from dirinet.core.nodes.gamma import Gamma
from dirinet.core.nodes.gaussian import Gaussian, LogNormal
from dirinet.core.nodes.terms import AUTO, parse_term
from dirinet.core.progress import checkpoint
from dirinet.learning.terms import needed_terms, term_text

MOST_CASES = 5000
_FEWEST_CASES = 20
_MOST_TERMS = 8
_CLEAR = 5.0
"""A log Bayes factor that the data must give another kind, or the logarithm of a parent."""
_MATTERS = 0.02
"""And this much for each case."""
_SKEWED = 1.0
"""A parent with more skewness than this is tried by its logarithm."""


def with_nodes_chosen[M: Model](
    model: M, cases: Cases, groups: Sequence[Ints] = ()
) -> tuple[M, tuple[str, ...]]:
    """With a note on what was chosen, if that is more than main effects in the usual kind. The `groups`
    number the cases by each grouping."""
    graph = model._graph
    sampled = even_steps(cases.frequencies, min(int(cases.total), MOST_CASES))
    sample = replace(cases.take(sampled), weights=None)
    positive = [
        name
        for name in model.numeric
        if name in model._unnamed and _observed(model, cases, name).min(initial=1) > 0
    ]
    nodes = dict(model.nodes)
    for name in open_nodes(model):
        checkpoint()
        complete, values = complete_values(graph, model._position(name), sample)
        if values[-1].size < _FEWEST_CASES or not np.ptp(values[-1]):
            continue
        bound = model._bound(name)
        is_covariate = name in model.covariates
        kinds: list[Node] = []
        has_gaps = (cases.codes[model._position(name)] == GAP).any()
        if name in model._unnamed and isinstance(bound.node, Gaussian) and (has_gaps or not is_covariate):
            numbers = _observed(model, cases, name)
            kinds = [
                kind for kind in (LogNormal(), Gamma(), NegativeBinomial()) if kind.allows(numbers).all()
            ]
        clusters = [own[sampled[complete]] for own in groups]
        extended = partial(with_terms, values=values, positive=positive, clusters=clusters)
        best = _best(bound.afresh(), kinds, values, (lambda node: node) if is_covariate else extended)
        terms = (*best.node.options.get("terms", ()), *bound.group_terms)
        kept: Any = nodes[name] if type(best.node) is type(bound.node) else best.node
        nodes[name] = replace(kept, terms=terms, groups=getattr(nodes[name], "groups", None))
    for name, node in list(nodes.items()):
        for parent in node.logged([member.name for member in model._family[name].parents]):
            if parent in model._unnamed and isinstance(nodes[parent], Gaussian | LogNormal):
                nodes[parent] = _positive(model, parent, sample, nodes[parent])
    alike: dict[str, list[str]] = {}
    for name, node in nodes.items():
        if node != model.nodes[name] or (name in model._unnamed and not node.is_numeric):
            alike.setdefault(str(node.unsettled), []).append(name)
    told = [f"{', '.join(names)} {'are' if names[1:] else 'is'} {node}" for node, names in alike.items()]
    notes = (f"Chosen by the data: {'; '.join(told)}. Name a node to keep it as written.",) if told else ()
    return model.replace(nodes=nodes), notes


def _positive(model: Model, name: str, sample: Cases, node: Any) -> Node:
    """In place of the `node` of a number whose logarithm is taken."""
    usual = node if isinstance(node, LogNormal) else LogNormal(terms=node.terms)
    if name not in open_nodes(model):
        return usual
    values = complete_values(model._graph, model._position(name), sample)[1]
    if values[-1].size < _FEWEST_CASES or not np.ptp(values[-1]):
        return usual
    best = _best(LogNormal().bind(name, model._axes(name)), [Gamma()], values, lambda own: own)
    return Gamma(terms=node.terms) if isinstance(best.node, Gamma) else usual


def with_terms(
    node: Distribution, values: FamilyValues, positive: Collection[str] = (), clusters: Sequence[Ints] = ()
) -> Distribution:
    """The node with the curves and interactions that these complete cases support, in place of "auto".

    Parents that are `positive` may enter by their logarithms. A curve that needs a cube becomes a smooth one.
    """
    terms = [term for term in node.node.options.get("terms", ()) if term != AUTO]
    node = node.afresh(terms=terms)
    for at, axis in enumerate(node.parents):
        if (
            axis.name in positive
            and _skewness(values[at]) > _SKEWED
            and not any(axis.name in own for own in terms)
        ):
            other = node.afresh(terms=[*terms, f"log({term_text(node, ((at, 1),))})"])
            if _log_evidence(other, values) > _log_evidence(node, values) + _CLEAR:
                node = other
                terms = list(node.node.options["terms"])
    try:
        rounds = islice(needed_terms(node, [values], clusters=clusters), _MOST_TERMS)
        found = [term for _, _, term, _ in rounds if term]
    except LimitError:
        return node
    names = [axis.name for axis in node.parents]
    powers = {term: factors[0] for term in found if len(factors := parse_term(term, names)) == 1}
    curved = {
        name
        for name, power in powers.values()
        if power > 2 and name in names and not node.node.options.get("by")
    }
    kept = [term for term in found if term not in powers or powers[term][0] not in curved]
    curves = [f"s({term_text(node, ((at, 1),))})" for at, name in enumerate(names) if name in curved]
    return settled(node.afresh(terms=[*terms, *kept, *curves]), values)


def open_nodes(model: Model) -> list[str]:
    """Over time a power of an earlier value could explode, so nothing is chosen there."""
    if not isinstance(model, Network) or model.tables:
        return []
    barred = {*model.hidden, *(name for group in model.tied for name in group)}
    return [
        name
        for name, node in model.nodes.items()
        if (name in model._unnamed or AUTO in node.options.get("terms", ()))
        and barred.isdisjoint([name, *model.parents(name)])
    ]


def _best(
    usual: Distribution,
    kinds: list[Node],
    values: FamilyValues,
    extended: Callable[[Distribution], Distribution],
) -> Distribution:
    """Another kind must win with main effects, and again once each has its terms."""
    margin = max(_CLEAR, _MATTERS * values[-1].size)
    best = extended(usual)
    bar = _log_evidence(usual, values) + margin if kinds else 0.0
    for other in (kind.bind(usual.name, usual.axes) for kind in kinds):
        if _log_evidence(other, values) > bar:
            other = extended(other)
            if _log_evidence(other, values) > _log_evidence(best, values) + margin * (
                type(best.node) is type(usual.node)
            ):
                best = other
    return best


def _log_evidence(node: Distribution, values: FamilyValues) -> float:
    node = settled(node, values)
    statistics = node.statistics(node.design(values), np.ones((1, values[-1].size)))
    return node_log_evidence(node, statistics, node.prior.centre)


def settled(node: Distribution, values: FamilyValues) -> Distribution:
    if node.has_sums:
        return node
    numbers = [
        np.zeros(0) if axis.states else own.ravel() for axis, own in zip(node.axes, values, strict=True)
    ]
    return node.settled((), numbers).bind(node.name, node.axes)


def _skewness(numbers: Floats) -> float:
    apart = numbers - numbers.mean()
    return float((apart**3).mean() / max(apart.std() ** 3, 1e-300))


def _observed(model: Model, cases: Cases, name: str) -> Floats:
    v = model._position(name)
    return cases.values(model._graph, v)[cases.codes[v] != GAP]
