"""What `arc_probabilities` returns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._answer import Answer
from dirinet._prediction import prediction_frame, unweighted
from dirinet._progress import shows_progress
from dirinet.core.arrays import Bools, Floats, evenly
from dirinet.core.atomic import PathLike
from dirinet.core.display.drawing import Arc, graph_svg
from dirinet.core.errors import DirinetError, Note, issue, listing, warnings_in
from dirinet.core.network.model import Network
from dirinet.core.validate import interval_tails, whole_number
from dirinet.engine.findings import Findings
from dirinet.engine.queries import checked_question
from dirinet.formats.tables import Reading, read_cases
from dirinet.learning.structure.posterior import DrawnGraphs, GraphPosterior
from dirinet.learning.structure.problem import TOWARD_NUMBERS, GraphProblem
from dirinet.learning.structure.space import adjacency
from dirinet.questions.graphs import GraphDraws
from dirinet.questions.mixed.questions import label_of, question_for
from dirinet.questions.mixed.targets import Target
from dirinet.reports.page import Graph, Lazy, Part, Section, opening, remarks, with_notes, write_page
from dirinet.reports.posterior.overview import data_section
from dirinet.reports.result import Result
from dirinet.reports.structure import (
    CLEAR_DIRECTION,
    arc_sections,
    graph_figure,
    likely_arcs,
    links_grid,
    links_headline,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_LEAST_LISTED = 0.01
_LINKS_SHOWN = 40
_GRAPHS_FOR_DIRECTIONS = 200


@shows_progress
class ArcProbabilities(Result):
    """The posterior over graphs."""

    def __init__(self, task: GraphProblem, posterior: GraphPosterior) -> None:
        self._task = task
        self.data_summary = task.summary
        self._probability, self._estimates, self._drawn, self._own_notes = posterior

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
    def unsettled(self) -> list[tuple[str, str]]:
        """The likely links whose direction neither independences, constraints nor interventions settle."""
        names = self._task.names
        return [(names[u], names[v]) for u, v in np.argwhere(np.triu(self._is_unsettled))]

    @property
    def is_exact(self) -> bool:
        return self._estimates is None and not (self.data_summary.is_survey or self._task.is_approximate)

    @property
    def converged(self) -> bool:
        """Whether the result is exact, or its chains pass every diagnostic."""
        return self._estimates is None or not self._estimates.faults

    @property
    def notes(self) -> tuple[str, ...]:
        """Assumptions and warnings that belong with the result."""
        return (*self._task.notes, *self._own_notes, *self._on_directions(range(len(self._task.names))))

    def graphs(self, n: int = 10) -> list[tuple[Network, float]]:
        """The `n` graphs that were drawn most often, each with its share of the draws."""
        graphs = self._draws.graphs
        commonest = Counter(graphs).most_common(whole_number(n, "n"))
        return [(self._task.network(graph), count / len(graphs)) for graph, count in commonest]

    def query(
        self, event: Any, given: Mapping[str, Any] | None = None, do: Mapping[str, Any] | None = None
    ) -> Answer:
        """P(event | given, do(...)), with the uncertainty of the graph and of its parameters together."""
        states, ranges, findings = checked_question(self._task.variables, event, given, do)
        return self._answer(Target(states, ranges), findings)

    def expect(self, name: str, given: Any = None, do: Any = None) -> Answer:
        """The mean of a number, likewise."""
        variables = self._task.variables
        if variables._name(name) not in variables.numeric:
            raise DirinetError(
                f"{name!r} has states, and no numbers to average. Ask `query` for their chances."
            )
        return self._answer(Target.mean_of(variables._position(name)), Findings.of(variables, given, do))

    def predict(
        self,
        data: Any,
        target: str,
        *,
        interval: float | None = None,
        unknown_as_gap: bool = False,
        **reading: Unpack[Reading],
    ) -> "pd.DataFrame":
        """As `Posterior.predict`, averaged over graphs. A number has no interval for a new value."""
        variables = self._task.variables
        target = variables._name(target)
        tails = None if interval is None else interval_tails(interval)
        options: Any = unweighted(reading) | {"optional": [target], "unknown_as_gap": unknown_as_gap}
        cases = read_cases(data, variables, **options).cases
        found = self._answers.predict(cases, variables._position(target), tails)
        notes = ("These predictions are averages over some of the drawn graphs.", *self._on_chains())
        return prediction_frame(variables, target, data, found, False, notes)

    def plot(self) -> "Figure":
        """The likely links, each as dark as it is likely. An arrow shows a direction that is settled."""
        return graph_figure(self._task.names, self._arcs)

    def report(self, path: PathLike, *, questions: Iterable[Answer | str] = ()) -> None:
        """Write one HTML file: any answers, the graph with its links weighted, a heat map and a table."""
        asked = [questions] if isinstance(questions, Answer | str) else questions
        answers = [a if isinstance(a, Answer) else self.query(a) for a in asked]
        parts = [part for answer in answers for part in with_notes(answer._headline(), answer.notes)]
        sections = [
            opening([*parts, links_headline(self.links), *warnings_in([self._verdict(), *self.notes])]),
            *arc_sections(self._task.names, self._probability, self._arcs, self.links),
            data_section(self.data_summary, self.notes),
            Section("Method", f"Graphs are scored by {self._task.score_name}.", [self._verdict()]),
        ]
        write_page(path, "Probabilities of arcs", sections)

    @cached_property
    def _draws(self) -> DrawnGraphs:
        return self._drawn()

    @cached_property
    def _answers(self) -> GraphDraws:
        return GraphDraws(self._task, self._draws)

    def _answer(self, target: Target, findings: Findings) -> Answer:
        do = [*findings.do, *findings.set_to]
        values = self._answers.answer(target, findings)
        notes = [*values.notes, *map(Note, self._on_directions(do)), *self._on_chains()]
        if do and TOWARD_NUMBERS in self._task.assumptions:
            notes.append("No number can be a common cause in these graphs.")
        issue(notes)
        question = question_for(findings, target, len(values.draws))
        return Answer(
            label_of(findings, target), values._replace(notes=tuple(notes)), self._answers, question
        )

    def _on_chains(self) -> list[str]:
        return [] if self.converged else ["The chains of graphs did not converge."]

    @cached_property
    def _is_settled(self) -> Bools:
        """[u, v] says whether most graphs that link the two have an arc u → v that cannot be turned."""
        graphs = Counter(evenly(self._draws.graphs, _GRAPHS_FOR_DIRECTIONS))
        compelled = sum(count * self._task.compelled(graph) for graph, count in graphs.items())
        arcs: Any = sum(count * adjacency(graph) for graph, count in graphs.items())
        return compelled > CLEAR_DIRECTION * (arcs + arcs.T)

    @cached_property
    def _is_unsettled(self) -> Bools:
        return (self._probability + self._probability.T > 0.5) & ~(self._is_settled | self._is_settled.T)

    @property
    def _arcs(self) -> list[Arc]:
        return likely_arcs(self._task.names, self._probability, self._is_settled)

    def _on_directions(self, variables: Iterable[int]) -> list[str]:
        """Of arcs at these variables that only the forms of the families have pointed one way."""
        p = self._probability
        names = self._task.names
        chosen = set(variables)
        if not (self._task.has_forms and chosen):
            return []
        lopsided = np.argwhere(self._is_unsettled & (p > CLEAR_DIRECTION * (p + p.T))).tolist()
        if not (arcs := [f"{names[u]} -> {names[v]}" for u, v in lopsided if chosen & {u, v}]):
            return []
        return [
            f"The data does not settle the direction of {listing(arcs)}: the other way may give the same "
            "independences, and only fit the kinds of response less well. Say what you know with `tiers`."
        ]

    def _square(self, values: Floats) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, index=list(self._task.names), columns=list(self._task.names), copy=True)

    def _verdict(self) -> Note:
        return Note(self._method(), "good" if self.converged else "bad")

    def _method(self) -> str:
        if not (estimates := self._estimates):
            if self.is_exact:
                return "Exact: summed over all allowed graphs."
            return "Summed over all allowed graphs, whose scores are approximate."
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
            Lazy(lambda: [Graph(graph_svg(self._task.names, self._arcs))]),
            links_grid(links, _LINKS_SHOWN)
            if len(links)
            else f"No link has probability {_LEAST_LISTED} or more.",
            *remarks(self.notes),
        ]

    def _as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("is_exact", "converged", "unsettled", "notes")} | {
            "variables": self._task.names,
            "table": self._probability,
            "error": self.error.to_numpy(),
            "links": self.links.to_dict("records"),
            "data": vars(self.data_summary),
        }
