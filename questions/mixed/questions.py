"""A probability or a mean that reads some node, or that is too wide for elimination."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Bools, Floats
from dirinet.core.errors import LimitError
from dirinet.core.labels import quote
from dirinet.engine.findings import Findings
from dirinet.engine.queries import Query
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import Draws
from dirinet.questions.mixed.expectations import Expectations, cells_in
from dirinet.questions.mixed.targets import Target
from dirinet.questions.question import Eliminated, Question, Values
from dirinet.questions.reach import tied_to


def label_of(findings: Findings, target: Target) -> str:
    if target.number is not None:
        return mean_label(findings, quote(findings.network.variables[target.number]))
    return f"P({findings.after({**target.states, **target.ranges})})"


def mean_label(findings: Findings, what: str) -> str:
    return f"E[{what} | {findings}]" if findings.variables else f"E[{what}]"


def question_for(findings: Findings, target: Target, n_points: int, *, is_alone: bool = True) -> Question:
    """For the engine, if it reads only tables, and its plan is within the limits.

    Unless it `is_alone`, it is one term of a sum, and may be too rare to be simulated well.
    """
    if (plain := findings.as_covariates()).needs_only_tables(target.variables):
        with suppress(LimitError):
            question = Eliminated(Query(findings.network, target.states, plain.given, plain.do))
            _ = question.cells
            return question
    return MixedQuestion(findings, target, n_points, is_alone=is_alone)


class MixedQuestion(Question):
    def __init__(self, findings: Findings, target: Target, n_points: int, *, is_alone: bool = True) -> None:
        self._as_asked = findings
        self.findings = findings.as_covariates()
        self.target = target
        self.network = findings.network
        self._expectations = Expectations(self.findings, [target], n_points)
        self.cells = self._expectations.places
        self.event = target.variables
        self.is_probability = target.number is None
        self._is_alone = is_alone and self.is_probability
        self.variables = {self.network.variables[v] for v in (*self.event, *findings.variables)}

    def __str__(self) -> str:
        return label_of(self._as_asked, self.target)

    @cached_property
    def is_smooth(self) -> bool:  # type: ignore[override]
        return self._expectations.is_summed

    @cached_property
    def relevant_cells(self) -> Bools:  # type: ignore[override]
        """Those of the tables that unknown variables tie to the target."""
        graph = self.network._graph
        known = set(filter(self.findings.is_known, self.findings.variables))
        families = {v: set(graph.family(v)) - known for v in self._expectations.needed}
        return cells_in(self.network, list(tied_to(self.event, families)))

    def values(self, theta: Floats) -> Floats:
        found = self._expectations.at(theta)
        return np.array([self._kept_in_range(found.values[0]), found.log_evidence])

    def answer(self, solution: Solution | None) -> Values:
        source = Draws(self.network, solution)
        values = Values.of(self._expectations.average(source, self._as_asked, is_alone=self._is_alone))
        if solution and (exact := self._closed_form(solution)) is not None:
            values = values._replace(predictive=exact, is_exact=True)
        return values._replace(
            draws=self._kept_in_range(values.draws), predictive=float(self._kept_in_range(values.predictive))
        )

    def _kept_in_range(self, values: Any) -> Any:
        """Rounding may take a probability past 0 or 1."""
        return np.clip(values, 0, 1) if self.is_probability else values

    def _closed_form(self, solution: Solution) -> float | None:
        """The predictive of a conjugate node whose parents are all known, such as Student's t."""
        findings = self.findings
        graph = self.network._graph
        v, *others = self.event
        at = int(graph.nodes[v])
        parents = graph.parents(v)
        if (
            others
            or at < 0
            or not solution.predicts_exactly(at)
            or v in findings.variables
            or not all(map(findings.is_known, parents))
        ):
            return None
        if any(v in graph.family(f) or graph.nodes[f] == at for f in self._expectations.needed if f != v):
            return None
        node = solution.layout.nodes[at]
        after = solution.nodes[at].posterior
        values = [
            np.full((1, 1, 1), findings.numbers[p] if p in findings.numbers else findings.allowed[p][0])
            for p in parents
        ]
        if self.target.number is not None:
            return float(closed_forms_of(node).prediction(node, after, values, ())[0, 0])
        edges = self.target.ranges[v].edges(node.node.is_whole)
        low, high = (closed_forms_of(node).chance_below(node, after, values, edge)[0] for edge in edges)
        return float(high - low)


def as_asked(question: object) -> tuple[Target, Findings] | None:
    """What a probability or a mean is about, and what is known. None for any other question."""
    if isinstance(question, Eliminated):
        return Target(question.query.event, {}), question.query.findings
    if isinstance(question, MixedQuestion) and (question.target.power, question.target.centre) == (1, 0):
        return question.target, question._as_asked
    return None
