"""The result of a search, and its equivalence class."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._inputs import as_network
from dirinet.core.atomic import PathLike
from dirinet.core.errors import DirinetError, listing, warnings_in
from dirinet.core.labels import quote
from dirinet.core.limits import current_limits, limits
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.formats.tables import Reading
from dirinet.learning.structure.criteria import graph_of
from dirinet.learning.structure.equivalence import (
    structural_hamming_distance,
)
from dirinet.learning.structure.network_scores import Scored
from dirinet.learning.structure.problem import GraphProblem
from dirinet.learning.structure.search import Found
from dirinet.learning.structure.space import adjacency
from dirinet.reports.page import Graph as Drawing
from dirinet.reports.page import Grid, Lazy, Part, opening, remarks, write_page
from dirinet.reports.posterior.overview import data_section
from dirinet.reports.result import Result
from dirinet.reports.structure import (
    READING_THE_CLASS,
    class_arcs,
    class_svg,
    graph_figure,
    learned_headline,
    learned_sections,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dirinet._posterior import Posterior


@dataclass(frozen=True)
class EquivalenceClass:
    """What the graphs that the data cannot tell apart, and that meet the constraints, have in common."""

    variables: tuple[str, ...]
    directed: tuple[tuple[str, str], ...]
    """Arcs that point the same way in all of them."""
    undirected: tuple[tuple[str, str], ...]
    """Links that point one way in some, and the other way in others."""

    def __str__(self) -> str:
        linked = {name for pair in self.directed + self.undirected for name in pair}
        parts = [f"{quote(u)} -> {quote(v)}" for u, v in self.directed]
        parts += [f"{quote(u)} -- {quote(v)}" for u, v in self.undirected]
        return ", ".join(parts + [quote(name) for name in self.variables if name not in linked])

    def _repr_html_(self) -> str:
        return class_svg(self.variables, self.directed, self.undirected)


class LearnedStructure(Result):
    """What `learn_structure` returns. `fit` takes it as a model.

    `is_optimal` says whether no allowed graph is better, by proof, and `method` which search ran. `notes` are
    the assumptions and warnings that belong with the result.
    """

    def __init__(self, task: GraphProblem, found: Found, data: Any, reading: Reading) -> None:
        self._data = data
        self._reading = reading
        self._task = task
        self._limits = asdict(current_limits())
        self._graph, self._in_time, self.method, self.is_optimal, self.notes = found
        self.data_summary = task.summary

    @cached_property
    def _scored(self) -> Scored:
        now = asdict(current_limits())
        with limits(**{name: max(then, now[name]) for name, then in self._limits.items()}):
            return self._in_time or self._task.scored(self._graph)

    @cached_property
    def network(self) -> Network:
        """The graph, with the states found in the data, the nodes that were scored, and no tables."""
        return self._task.network(self._graph)

    @property
    def score(self) -> float:
        """What `dirinet.score` gives for `network`. The prior over graphs is not part of it."""
        return self._scored.value

    @property
    def score_is_exact(self) -> bool:
        """False if gaps, regressions or survey weights made the score an approximation."""
        return not (self._scored.approximation or self.data_summary.is_survey)

    @cached_property
    def equivalence_class(self) -> EquivalenceClass:
        """The graph with only those directions that the data, the constraints or interventions settle."""
        names = self._task.names
        compelled = self._task.compelled(self._graph)
        free = adjacency(self._graph) & ~compelled
        directed, undirected = (
            tuple((names[u], names[v]) for u, v in np.argwhere(arcs))
            for arcs in (compelled, np.triu(free | free.T))
        )
        return EquivalenceClass(names, directed, undirected)

    def distance(self, model: Any) -> int:
        """The structural Hamming distance to a model: pairs that their classes link or direct differently.

        Both classes are taken without constraints.
        """
        other = as_network(model)
        names = self._task.names
        if odd := sorted(set(names) ^ set(other.variables)):
            raise DirinetError(f"A distance needs the same variables, but only one graph has {listing(odd)}.")
        reordered = Network({name: other.parents(name) for name in names})
        return structural_hamming_distance(self._graph, graph_of(reordered))

    def fit(self, **options: Any) -> "Posterior":
        """`dirinet.fit` of this graph, on the same data read again. Its intervals take the graph as known."""
        from dirinet._fit import fit

        return fit(self.network, self._data, **{**self._reading, **options})

    def explore(self, path: PathLike | None = None, **options: Any) -> Any:
        """`Posterior.explore`, after a `fit`."""
        return self.fit().explore(path, **options)

    def plot(self) -> "Figure":
        """The equivalence class: a link has an arrow only if its direction is settled."""
        shared = self.equivalence_class
        return graph_figure(shared.variables, class_arcs(shared.directed, shared.undirected))

    def report(self, path: PathLike) -> None:
        """Write one HTML file that shows the equivalence class and the graph."""
        shared = self.equivalence_class
        sections = [
            opening([learned_headline(shared.directed, shared.undirected), *warnings_in(self.notes)]),
            *learned_sections(self.network, shared.directed, shared.undirected),
            data_section(self.data_summary, self.notes, {"Search": self._title}),
        ]
        write_page(path, "Learned graph", sections)

    @property
    def _title(self) -> str:
        proof = "the best of all allowed graphs" if self.is_optimal else "not proved the best"
        rough = (
            "" if self.score_is_exact else f" (approximate: {self._scored.approximation or 'survey weights'})"
        )
        arcs = counted(len(self.network.arcs), "arc")
        return f"{arcs}, by {self.method}: {proof}. {self._task.score_name} score {self.score:.4f}{rough}."

    def _parts(self) -> list[Part]:
        shared = self.equivalence_class
        rows = [
            (
                name,
                ", ".join(parent for parent, child in shared.directed if child == name) or "-",
                ", ".join(u if v == name else v for u, v in shared.undirected if name in (u, v)) or "-",
            )
            for name in shared.variables
        ]
        return [
            f"Data: {self.data_summary}.",
            Grid(("variable", "arrows from", "links without an arrow"), rows, "Equivalence class:"),
            Lazy(lambda: [Drawing(shared._repr_html_())]),
            READING_THE_CLASS,
            f"One graph of the class:\n{self.network}",
            *remarks(self.notes),
        ]

    def _as_dict(self) -> dict[str, Any]:
        names = ("score", "score_is_exact", "is_optimal", "method", "notes")
        return {name: getattr(self, name) for name in names} | {
            "structure": str(self.network),
            "arcs": self.network.arcs,
            "data": vars(self.data_summary),
            "equivalence_class": asdict(self.equivalence_class),
        }
