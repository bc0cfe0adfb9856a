"""Interactions and curved effects that a regression lacks.

The candidates are each term times each parent, and the cube of each number. So every two parents are tried
together, and three only where two of them already interact. Each gets a score test, and its p is multiplied
by their number (Bonferroni). If some are flagged, the best is added and the search runs again, so that the
terms which merely resemble it are not named.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.responses import Score, averaged, node_response, within_groups
from dirinet.checks.fit.samples import (
    FALSE_ALARMS,
    MOST_CASES,
    completed,
    completions_needed,
    node_values,
    sampled,
)
from dirinet.core.arrays import Floats
from dirinet.core.data.cases import Cases
from dirinet.core.labels import quote
from dirinet.core.nodes.base import Distribution, FamilyValues
from dirinet.core.nodes.terms import Term, Terms, parse_term
from dirinet.posterior.fitted import Fitted

_COMPLETIONS = 5
_MOST_NAMED = 3
_MOST_POWER = 4
_MOST_COLUMNS = 100


class MissingTerm(NamedTuple):
    term: str
    """As `terms=` takes it."""
    p_value: float
    """After allowing for all the terms that were tried."""
    message: str


class TermSearch(NamedTuple):
    flagged: list[MissingTerm]
    tried: dict[str, Score]
    """Against the node as it is."""


def missing_terms(fitted: Fitted, family_name: str, cases: Cases) -> list[MissingTerm]:
    """The terms that these cases show a node to lack, the clearest first. A table lacks none.

    A true node gets any about 1 time in 100, or less. The result is the same every time.
    """
    model = fitted.model
    layout = fitted.solution.layout
    if layout.has_table(family_name):
        return []
    at = layout.node_index(family_name)
    rng = np.random.default_rng(0)
    sample = sampled(fitted, cases, MOST_CASES, rng)
    n = completions_needed(model, np.flatnonzero(model._graph.nodes == at), sample, _COMPLETIONS)
    completions = completed(model, fitted.solution, sample, n, rng) if n > 1 else [sample]
    return search_terms(layout.nodes[at], [node_values(model, at, some) for some in completions]).flagged


def search_terms(node: Distribution, completions: Sequence[FamilyValues], others: float = 1) -> TermSearch:
    """Each p is multiplied by `others` too, where this search is one test of several."""
    tried = scores = _scores(node, completions)
    flagged: list[MissingTerm] = []
    while len(flagged) < _MOST_NAMED:
        adjusted = {term: score.p * len(scores) * others for term, score in scores.items()}
        price = math.log(completions[0][-1].size + 1)  # of a coefficient, as in BIC
        worth = {t: s.gain - price * s.freedom for t, s in scores.items() if adjusted[t] <= FALSE_ALARMS}
        if not worth:
            break
        term = max(worth, key=worth.__getitem__)
        terms = [*node.node.options.get("terms", ()), term]
        flagged.append(MissingTerm(term, adjusted[term], _message(node, terms, adjusted[term])))
        node = node.afresh(terms=terms)
        scores = _scores(node, completions)
    return TermSearch(flagged, tried)


def candidate_terms(node: Distribution) -> list[Term]:
    """None for a kind of node that takes no terms."""
    if not node.terms or len(node.child.states) == 1:
        return []
    present = [term for term in node.terms.terms if term]
    parents = [term[0][0] for term in present if len(term) == 1 and term[0][1] == 1]
    products = [
        tuple(sorted((Counter(dict(term)) + Counter([at])).items())) for term in present for at in parents
    ]
    return [
        term
        for term in dict.fromkeys([*products, *(((at, 3),) for at in parents)])
        if term not in present
        and all(power <= (1 if node.axes[at].states else _MOST_POWER) for at, power in term)
        and math.prod(len(node.axes[at].states) or power + 1 for at, power in term) <= _MOST_COLUMNS
    ]


def unsearched(node: Distribution) -> list[str]:
    """A note, if the node may lack terms that it has no way to take."""
    if node.terms or not (node.parents and node.node.may_lack_terms):
        return []
    return [f"The regression of {node.name} was not checked for missing terms: {node.node} takes none."]


def term_text(node: Distribution, term: Term) -> str:
    def written(name: str) -> str:
        if '"' in name:
            return quote(name)
        return f'"{name}"' if set(name) & set(":*^") else name

    return ":".join(written(node.axes[at].name) + (f"^{power}" if power > 1 else "") for at, power in term)


def term_columns(node: Distribution, term: Term, values: FamilyValues) -> Floats:
    """(cases, columns) of the term, and of those within it."""
    terms = Terms(node.name, node.axes, [at for at, _ in term], [term_text(node, term)])
    return terms.columns(values)[1:, 0, :, 0].T


def _scores(node: Distribution, completions: Sequence[FamilyValues]) -> dict[str, Score]:
    """Of the candidates that the cases can tell from the node's own terms."""
    found: dict[Term, list[Score]] = {term: [] for term in candidate_terms(node)}
    for values in completions:
        if not found or not values[-1].size:
            return {}
        response = node_response(node, values)
        for term, scores in found.items():
            columns = term_columns(node, term, values)
            if response.groups is not None:
                columns = within_groups(columns, response.groups)
            scores.append(response.test(columns))
    means = {term_text(node, term): averaged(scores) for term, scores in found.items()}
    return {term: score for term, score in means.items() if score.freedom}


def _message(node: Distribution, terms: list[str], p: float) -> str:
    term = terms[-1]
    names = [name for name, _ in parse_term(term, [axis.name for axis in node.parents])]
    fault = (
        f"the effect of {names[0]} on {node.name} is curved"
        if len(names) == 1
        else f"the effect of {names[0]} on {node.name} depends on {' and '.join(names[1:])}"
    )
    return (
        f"The cases show that {fault} ({p_text(p)}), so add the term {term!r} to its node: terms={terms!r}."
    )


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
