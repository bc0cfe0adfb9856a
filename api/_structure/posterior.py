"""What `arc_probabilities` returns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._answer import Answer
from dirinet.core.arrays import Floats
from dirinet.core.atomic import PathLike
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import Note, issue
from dirinet.core.network.model import Network
from dirinet.core.validate import whole_number
from dirinet.learning.structure.posterior import DrawnGraphs, GraphPosterior
from dirinet.learning.structure.problem import GraphProblem
from dirinet.questions.graphs import GraphDraws, question_over_graphs
from dirinet.reports.page import Graph, Lazy, Panel, Part, Section, remarks, write_page
from dirinet.reports.result import Result
from dirinet.reports.structure import arc_sections, arcs_svg, data_section, links_grid

if TYPE_CHECKING:
    import pandas as pd

_LEAST_LISTED = 0.01
_LINKS_SHOWN = 40
_ANSWERS_GUIDE = "An interval here allows for not knowing the graph, so it is usually wider than one graph's."


class ArcProbabilities(Result):
    """The posterior over graphs."""

    def __init__(self, task: GraphProblem, posterior: GraphPosterior) -> None:
        self._task = task
        self._probability, self._estimates, self._drawn, _ = posterior

    @property
    def table(self) -> "pd.DataFrame":
        """P(row → column | data)."""
        return self._square(self._probability)

    @property
    def error(self) -> "pd.DataFrame":
        """The Monte Carlo standard error of each entry of `table`; 0 when exact."""
        return self._square(self._estimates.error if self._estimates else np.zeros_like(self._probability))

    @property
    def links(self) -> "pd.DataFrame":
        """Pairs linked with probability 0.01 or more, likeliest first, each in its likelier direction.

        `link` is `forward` + `backward`. Sampling adds `error`, `r_hat` and `effective_size`, each for the
        worse direction.
        """
        import pandas as pd

        p = self._probability
        names = np.array(self._task.names, object)
        first, second = np.nonzero(np.triu(p + p.T >= _LEAST_LISTED))
        is_forward = p[first, second] >= p[second, first] - 1e-9
        u = np.where(is_forward, first, second)
        v = np.where(is_forward, second, first)
        link = np.minimum(p[u, v] + p[v, u], 1.0)
        columns = {"from": names[u], "to": names[v], "link": link, "forward": p[u, v], "backward": p[v, u]}
        if estimates := self._estimates:
            for name, worse in (("error", np.fmax), ("r_hat", np.fmax), ("effective_size", np.fmin)):
                columns[name] = worse(getattr(estimates, name)[u, v], getattr(estimates, name)[v, u])
        return pd.DataFrame(columns).iloc[np.argsort(-link.round(9), kind="stable")].reset_index(drop=True)

    @property
    def is_exact(self) -> bool:
        return self._estimates is None and not self.data_summary.is_survey

    @property
    def converged(self) -> bool:
        """Whether the result is exact, or its chains pass every diagnostic."""
        return self._estimates is None or not self._estimates.faults

    @property
    def data_summary(self) -> DataSummary:
        return self._task.summary

    @property
    def notes(self) -> tuple[str, ...]:
        """Assumptions and warnings that belong with the result."""
        return self._task.notes

    def graphs(self, n: int = 10) -> list[tuple[Network, float]]:
        """The `n` graphs that were drawn most often, each with its share of the draws."""
        graphs = self._draws.graphs
        commonest = Counter(graphs).most_common(whole_number(n, "n"))
        return [(self._task.network(graph), count / len(graphs)) for graph, count in commonest]

    def query(
        self, event: Any, given: Mapping[str, Any] | None = None, do: Mapping[str, Any] | None = None
    ) -> Answer:
        """P(event | given, do(...)), with the uncertainty of the graph and of its tables together."""
        question = question_over_graphs(self._task.variables, event, given, do)
        values = self._answers.answer(question.query)
        issue(values.notes)
        if question.query.do and self._task.variables.numeric:
            values = values._replace(
                notes=(*values.notes, "No number can be a common cause in these graphs.")
            )
        if not self.converged:
            values = values._replace(notes=(*values.notes, "The chains of graphs did not converge."))
        return Answer(str(question), values, self._answers, question)

    def report(self, path: PathLike, *, questions: Iterable[Answer | str] = ()) -> None:
        """Write one HTML file: any answers, the graph with its links weighted, a heat map and a table."""
        asked = [questions] if isinstance(questions, Answer | str) else questions
        answers = [a if isinstance(a, Answer) else self.query(a) for a in asked]
        panels = [Panel(answer._title, answer._parts()) for answer in answers]
        sections = [
            *([Section("Answers", _ANSWERS_GUIDE, panels)] if answers else []),
            Section("Method", f"Graphs are scored by {self._task.score_name}.", [self._verdict()]),
            *arc_sections(self._task.names, self._probability, self.links),
            data_section(self.data_summary, self.notes),
        ]
        write_page(path, "Probabilities of arcs", sections)

    @cached_property
    def _draws(self) -> DrawnGraphs:
        return self._drawn()

    @cached_property
    def _answers(self) -> GraphDraws:
        return GraphDraws(self._draws)

    def _square(self, values: Floats) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, index=list(self._task.names), columns=list(self._task.names), copy=True)

    def _verdict(self) -> Note:
        return Note(self._method(), "good" if self.converged else "bad")

    def _method(self) -> str:
        if not (estimates := self._estimates):
            return f"{'Exact' if self.is_exact else 'Approximate'}: summed over all allowed graphs."
        if self.converged:
            return (
                f"Sampled: {len(self._draws.graphs):,} graphs. The chains agree, with R-hat at most "
                f"{estimates.r_hat.max():.3f} and Monte Carlo errors at most {estimates.error.max():.3f}."
            )
        return (
            f"The chains of graphs did not converge: {'; '.join(estimates.faults)}. Raise `effort`, or "
            "narrow the graphs with `max_parents` or `tiers`."
        )

    @property
    def _title(self) -> str:
        return f"Arc probabilities under {self._task.score_name}"

    def _parts(self) -> list[Part]:
        links = self.links
        return [
            self._verdict(),
            f"Data: {self.data_summary}.",
            Lazy(lambda: [Graph(arcs_svg(self._task.names, self._probability))]),
            links_grid(links, _LINKS_SHOWN)
            if len(links)
            else f"No link has probability {_LEAST_LISTED} or more.",
            *remarks(self.notes),
        ]

    def _as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("is_exact", "converged", "notes")} | {
            "variables": self._task.names,
            "table": self._probability,
            "error": self.error.to_numpy(),
            "links": self.links.to_dict("records"),
            "data": vars(self.data_summary),
        }
