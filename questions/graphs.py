"""Questions answered over graphs and parameters together.

Each draw is a graph, and tables from their posterior under that graph. A family has its own random stream,
so every question sees the same tables in a draw, and answers combine draw by draw.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.core.arrays import Floats, Ints, log_sum_exp
from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import parse_conditions, parse_question
from dirinet.core.progress import report_progress
from dirinet.engine.queries import Query
from dirinet.learning.structure.criteria import network_of, table_counts, table_size
from dirinet.learning.structure.posterior import DrawnGraphs
from dirinet.learning.structure.scores import Graph, ParentSet
from dirinet.questions.answers import SHARE_WORTH_A_NOTE, note_on_share, share_lost
from dirinet.questions.draws import emptiness
from dirinet.questions.question import Eliminated, Values

_CAUSAL = "An intervention reads every graph as causal, and assumes that no common cause is missing."


class _Tables(NamedTuple):
    """One family's table in the draws that have it."""

    draws: Ints
    log_theta: Floats
    mean: Floats
    emptiness: Floats


class GraphDraws:
    def __init__(self, drawn: DrawnGraphs) -> None:
        self._criterion, self.graphs, self._fillings, self._completed, self._entropy = drawn

    def answer(self, question: Query) -> Values:
        """Graphs that agree on the ancestors of what is asked are taken together."""
        groups: dict[tuple[tuple[int, ParentSet], ...], list[int]] = defaultdict(list)
        for draw, graph in enumerate(self.graphs):
            groups[_ancestral_families(graph, question)].append(draw)
        tables = self._tables({family for families in groups for family in families})
        parts = np.empty((3, 2, len(self.graphs)))
        for done, (families, draws) in enumerate(groups.items()):
            parts[:, :, draws] = self._in_graph(question, dict(families), tables, draws)
            report_progress("Averaging over graphs", done + 1, len(groups))
        (joint, evidence) = parts[0]
        (expected, with_data) = log_sum_exp(parts[1:], axis=2)
        with np.errstate(invalid="ignore"):
            answers = np.exp(joint - evidence)
        notes = ["It is averaged over graphs as well as tables.", *([_CAUSAL] if question.do else [])]
        if (share := share_lost(expected, with_data)) >= SHARE_WORTH_A_NOTE:
            notes[:0] = note_on_share(share, question, "no data, and so on the prior")
        return Values(answers, float(np.exp(expected[0] - expected[1])), False, share, tuple(notes))

    def _in_graph(
        self,
        question: Query,
        parents: dict[int, ParentSet],
        tables: dict[tuple[int, ParentSet], _Tables],
        draws: list[int],
    ) -> Floats:
        """(3, 2, draws) log P(event, evidence) and log P(evidence).

        They are taken at the drawn tables, at the means, and at the means without the rows that have no data.
        """
        graph = tuple(parents.get(v, ()) for v in range(len(self.graphs[0])))
        network = network_of(graph, question.network)
        asked = Query(network, question.event, question.given, question.do)
        log_theta, mean, empty = np.zeros((3, network._layout.n_cells, len(draws)))
        for family in parents.items():
            drawn = tables[family]
            cells = network._layout.tables[family[0]].cells
            at = np.searchsorted(drawn.draws, draws)
            log_theta[cells], mean[cells] = drawn.log_theta[:, at], drawn.mean[:, at]
            empty[cells] = drawn.emptiness[:, None]
        log_theta = log_theta[asked.cells]
        with_data = mean * (1 - empty * asked.relevant_cells[:, None])
        at_means = asked.log_parts(np.hstack([mean, with_data])[asked.cells])
        return np.array([asked.log_parts(np.exp(log_theta), lambda: log_theta), *np.hsplit(at_means, 2)])

    def _tables(self, families: set[tuple[int, ParentSet]]) -> dict[tuple[int, ParentSet], _Tables]:
        users: dict[tuple[int, ParentSet], list[int]] = defaultdict(list)
        for draw, graph in enumerate(self.graphs):
            for family in families.intersection(enumerate(graph)):
                users[family].append(draw)
        n_states = self._criterion.n_states
        cells = sum(table_size(n_states, *family) * len(draws) for family, draws in users.items())
        enforce("memory_bytes", 40 * cells, "Drawing tables for every graph", "Use fewer draws or parents.")
        return {family: self._drawn(*family, draws) for family, draws in users.items()}

    def _drawn(self, child: int, parents: ParentSet, draws: list[int]) -> _Tables:
        n_states = self._criterion.n_states
        fillings = [self._fillings[draw] for draw in draws]
        by_filling = {f: table_counts(self._completed(f), n_states, child, parents) for f in set(fillings)}
        prior = self._criterion.rows(child, parents)
        counts = np.array([by_filling[f] for f in fillings]).T
        usual = counts.mean(axis=1)  # one filling puts a whole case into a row that it only might have used
        posterior = closed_forms.posterior(prior, counts)
        rng = np.random.default_rng([self._entropy, child, len(parents), *parents])
        log_theta = posterior.log_draws(rng, len(draws))
        mean = closed_forms.bayesian_estimate(posterior)
        return _Tables(np.array(draws), log_theta, mean, emptiness(prior, usual))


def question_over_graphs(variables: Network, event: Any, given: Any, do: Any) -> Eliminated:
    """A question about categories. No number is among their ancestors, so numbers stand as constants."""
    parts = list(parse_question(event)) if isinstance(event, str) else [event]
    for part in (given, do):
        parts += parse_conditions(part) if isinstance(part, str) else [part]
    named = {variables._name(name) for part in parts if isinstance(part, Mapping) for name in part}
    if numbers := named.intersection(variables.numeric):
        raise DirinetError(
            f"Answers over graphs are about categories only, and {listing(sorted(numbers))} is a number. Fit "
            "the likeliest `graphs()` and ask each of them, or cut the number with `bins` and learn again."
        )
    states = {**variables.declared_states, **dict.fromkeys(variables.numeric, 1)}
    return Eliminated(
        Query.about(variables.replace(states=states, nodes=None, scales=None), event, given, do)
    )


def _ancestral_families(graph: Graph, question: Query) -> tuple[tuple[int, ParentSet], ...]:
    found = set(question.do)
    waiting = [*question.event, *question.given]
    while waiting:
        if (v := waiting.pop()) not in found:
            found.add(v)
            waiting += graph[v]
    return tuple((v, graph[v]) for v in sorted(found.difference(question.do)))
