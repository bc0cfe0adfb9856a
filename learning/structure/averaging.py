"""Questions answered over graphs and parameters together.

Each draw is a graph, and tables from their posterior under that graph. A family has its own random stream,
so every question sees the same tables in a draw, and answers combine draw by draw.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.analytic.structure.criteria import Criterion, network_of, table_counts, table_size
from dirinet.analytic.structure.scores import Graph, ParentSet
from dirinet.core.arrays import Floats, Ints, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.core.engine.queries import Question
from dirinet.core.limits import enforce
from dirinet.core.progress import report_progress
from dirinet.learning.answers import Values

_CAUSAL = "An intervention reads every graph as causal, and assumes that no common cause is missing."


class _Tables(NamedTuple):
    """One family's table in the draws that have it."""

    draws: Ints
    log_theta: Floats
    mean: Floats


class GraphDraws:
    """Draws of graphs. Draw `d` goes with the complete cases `completed(fillings[d])`."""

    def __init__(
        self,
        criterion: Criterion,
        graphs: Sequence[Graph],
        fillings: Sequence[Hashable],
        completed: Callable[..., Cases],
        entropy: int,
    ) -> None:
        self.graphs, self._criterion, self._entropy = graphs, criterion, entropy
        self._fillings, self._completed = fillings, completed

    def answer(self, question: Question) -> Values:
        """Graphs that agree on the ancestors of what is asked are taken together."""
        groups: dict[tuple[tuple[int, ParentSet], ...], list[int]] = defaultdict(list)
        for draw, graph in enumerate(self.graphs):
            groups[_ancestral_families(graph, question)].append(draw)
        tables = self._tables({family for families in groups for family in families})
        parts = np.empty((2, 2, len(self.graphs)))
        for done, (families, draws) in enumerate(groups.items()):
            parts[:, :, draws] = self._in_graph(question, dict(families), tables, draws)
            report_progress("Averaging over graphs", done + 1, len(groups))
        (joint, evidence), expected = parts[0], log_sum_exp(parts[1], axis=1)
        with np.errstate(invalid="ignore"):
            answers = np.exp(joint - evidence)
        notes = ["It is averaged over graphs as well as tables.", *([_CAUSAL] if question.do else [])]
        return Values(answers, float(np.exp(expected[0] - expected[1])), is_exact=False, notes=tuple(notes))

    def _in_graph(
        self,
        question: Question,
        parents: dict[int, ParentSet],
        tables: dict[tuple[int, ParentSet], _Tables],
        draws: list[int],
    ) -> Floats:
        """(2, 2, draws) log P(event, evidence) and log P(evidence): at the drawn tables, then the means."""
        graph = tuple(parents.get(v, ()) for v in range(len(self.graphs[0])))
        network = network_of(graph, question.network)
        asked = Question(network, question.event, question.given, question.do)
        log_theta, mean = np.zeros((2, network._layout.n_cells, len(draws)))
        for family in parents.items():
            drawn, cells = tables[family], network._layout.tables[family[0]].cells
            at = np.searchsorted(drawn.draws, draws)
            log_theta[cells], mean[cells] = drawn.log_theta[:, at], drawn.mean[:, at]
        log_theta = log_theta[asked.cells]
        return np.array(
            [asked.log_parts(np.exp(log_theta), lambda: log_theta), asked.log_parts(mean[asked.cells])]
        )

    def _tables(self, families: set[tuple[int, ParentSet]]) -> dict[tuple[int, ParentSet], _Tables]:
        users: dict[tuple[int, ParentSet], list[int]] = defaultdict(list)
        for draw, graph in enumerate(self.graphs):
            for family in families.intersection(enumerate(graph)):
                users[family].append(draw)
        n_states = self._criterion.n_states
        cells = sum(table_size(n_states, *family) * len(draws) for family, draws in users.items())
        enforce("memory_bytes", 32 * cells, "Drawing tables for every graph", "Use fewer draws or parents.")
        return {family: self._drawn(*family, draws) for family, draws in users.items()}

    def _drawn(self, child: int, parents: ParentSet, draws: list[int]) -> _Tables:
        n_states, fillings = self._criterion.n_states, [self._fillings[draw] for draw in draws]
        counts = {f: table_counts(self._completed(f), n_states, child, parents) for f in set(fillings)}
        posterior = closed_forms.posterior(
            self._criterion.rows(child, parents), np.array([counts[f] for f in fillings]).T
        )
        rng = np.random.default_rng([self._entropy, child, len(parents), *parents])
        return _Tables(
            np.array(draws), posterior.log_draws(rng, len(draws)), closed_forms.bayesian_estimate(posterior)
        )


def _ancestral_families(graph: Graph, question: Question) -> tuple[tuple[int, ParentSet], ...]:
    found, waiting = set(question.do), [*question.event, *question.given]
    while waiting:
        if (v := waiting.pop()) not in found:
            found.add(v)
            waiting += graph[v]
    return tuple((v, graph[v]) for v in sorted(found.difference(question.do)))
