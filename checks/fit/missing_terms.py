"""Naming the interactions and curved effects that a regression lacks; see `learning/terms.py`."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from dirinet.core.nodes.base import Distribution, FamilyValues
from dirinet.core.nodes.terms import parse_term
from dirinet.learning.responses import Score
from dirinet.learning.terms import needed_terms

_MOST_NAMED = 3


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


def search_terms(node: Distribution, completions: Sequence[FamilyValues], others: float = 1) -> TermSearch:
    """Each p is multiplied by `others` too, where this search is one test of several."""
    rounds = list(islice(needed_terms(node, completions, others), _MOST_NAMED))
    flagged = [
        MissingTerm(term, p, _message(own, [*own.node.options.get("terms", ()), term], p))
        for own, _, term, p in rounds
        if term
    ]
    return TermSearch(flagged, rounds[0][1])


def unsearched(node: Distribution) -> list[str]:
    """A note, if the node may lack terms that it has no way to take."""
    if node.terms or not (node.parents and node.may_lack_terms):
        return []
    return [f"The regression of {node.name} was not checked for missing terms: {node.node} takes none."]


def _message(node: Distribution, terms: list[str], p: float) -> str:
    term = terms[-1]
    names = [name for name, _ in parse_term(term, [axis.name for axis in node.parents])]
    fault = (
        f"the effect of {names[0]} on {node.name} is curved"
        if len(names) == 1
        else f"the effect of {names[0]} on {node.name} depends on {' and '.join(names[1:])}"
    )
    return (
        f"The cases show that {fault} ({p_text(p)}), so add the term {term!r} to its node: terms={terms!r}. "
        "Or leave the choice to the data, with terms='auto'."
    )


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
