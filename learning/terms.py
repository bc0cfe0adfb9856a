"""The search for interactions and curved effects that a regression lacks.

The candidates are each term times each parent, and the cube of each number. So every two parents are tried
together, and three only where two of them already interact. Each gets a score test, and its p is multiplied
by their number (Bonferroni). If some are flagged, the best is added and the search runs again, so that the
terms which merely resemble it are not named.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from dirinet.core.arrays import Floats, Ints
from dirinet.core.labels import quote
from dirinet.core.nodes.base import Distribution, FamilyValues
from dirinet.core.nodes.terms import Term, Terms
from dirinet.learning.responses import Score, averaged, node_response, within_groups

LEVEL = 0.01
"""The chance that a node which lacks nothing gets a term."""
_MOST_POWER = 4
_MOST_COLUMNS = 100
_MANY_CANDIDATES = 200
"""Of more, those that show nothing are tried again only when the others are used up."""


def needed_terms(
    node: Distribution, completions: Sequence[FamilyValues], others: float = 1, clusters: Sequence[Ints] = ()
) -> Iterator[tuple[Distribution, dict[str, Score], str, float]]:
    """For each round: the node so far, its candidates' scores, and the best, or "", with its adjusted p.

    Each p is multiplied by `others` too, where this search is one test of several. Any `clusters`
    number the cases by groupings that the node lacks.
    """
    price = math.log(completions[0][-1].size + 1)  # of a coefficient, as in BIC
    idle = set[str]()
    while True:
        scores = _scores(node, completions, idle, clusters)
        adjusted = {term: score.p * (len(scores) + len(idle)) * others for term, score in scores.items()}
        worth = {t: s.gain - price * s.freedom for t, s in scores.items() if adjusted[t] <= LEVEL}
        term = max(worth, key=worth.__getitem__, default="")
        if idle and not term:
            idle.clear()
            continue
        yield node, scores, term, adjusted.get(term, 1.0)
        if not term:
            return
        if len(scores) > _MANY_CANDIDATES:
            idle |= {own for own, score in scores.items() if score.p > LEVEL}
        node = node.afresh(terms=[*node.node.options.get("terms", ()), term])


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


def term_text(node: Distribution, term: Term) -> str:
    def written(name: str) -> str:
        if '"' in name:
            return quote(name)
        return f'"{name}"' if set(name) & set(":*^") else name

    return ":".join(
        written(node.terms.axes[at].name) + (f"^{power}" if power > 1 else "") for at, power in term
    )


def term_columns(node: Distribution, term: Term, values: FamilyValues) -> Floats:
    """(cases, columns) of the term, and of those within it."""
    terms = Terms(node.name, node.axes, [at for at, _ in term], [term_text(node, term)])
    return terms.columns(values)[1:, 0, :, 0].T


def _scores(
    node: Distribution, completions: Sequence[FamilyValues], skipped: set[str], clusters: Sequence[Ints]
) -> dict[str, Score]:
    """Of the candidates that the cases can tell from the node's own terms."""
    found: dict[Term, list[Score]] = {
        term: [] for term in candidate_terms(node) if term_text(node, term) not in skipped
    }
    for values in completions:
        if not found or not values[-1].size:
            return {}
        response = node_response(node, values)
        response.clusters = [*response.clusters, *clusters]
        for term, scores in found.items():
            columns = term_columns(node, term, values)
            if response.groups is not None:
                columns = within_groups(columns, response.groups)
            scores.append(response.test(columns))
    means = {term_text(node, term): averaged(scores) for term, scores in found.items()}
    return {term: score for term, score in means.items() if score.freedom}
