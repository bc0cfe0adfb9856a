"""P(event | evidence, do(intervention)), as the ratio of two sums of products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.errors import DirinetError
from dirinet.core.network.conditions import Allowed, Given, Ranges, both, named_values
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import parse_question
from dirinet.engine.batch import LogTheta, log_values
from dirinet.engine.factors import Constant, Factor, Products, compile_products, table_factor
from dirinet.engine.findings import Findings


@dataclass(frozen=True, eq=False)
class Query:
    network: Network
    event: Allowed
    given: Given
    do: Allowed

    @staticmethod
    def about(network: Network, event: Any, given: Any = None, do: Any = None) -> "Query":
        """For a network of tables. The parts are as in `checked_question`."""
        network._require_tables()
        asked, _, findings = checked_question(network, event, given, do)
        return Query(findings.network, asked, findings.given, findings.do)

    def __str__(self) -> str:
        return f"P({self.findings.after(self.event)})"

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.network, self.given, self.do)

    @property
    def variables(self) -> set[str]:
        return {self.network.variables[v] for v in (*self.event, *self.given, *self.do)}

    @property
    def cells(self) -> Ints:
        """The cells that the question reads, in the order that `log_parts` takes them. Some may repeat."""
        return self._compiled.cells

    def log_parts(self, theta: Floats, log_theta: LogTheta | None = None) -> Floats:
        """(2, draws) log P(event, evidence) and log P(evidence), from θ[`cells`] of shape (cells, draws)."""
        compiled = self._compiled
        parts = log_values(compiled.program, 2, theta, log_theta or (lambda: log(theta)), compiled.constants)
        if not all(self._with_event.values()):
            parts[0] = -np.inf
        if np.isneginf(parts[1]).all():
            raise self.findings.impossible()
        return parts + self.findings.log_scale

    def probability(self, theta: Floats) -> float:
        """The answer at one whole parameter vector."""
        joint, evidence = self.log_parts(theta[self.cells, None])[:, 0]
        return float(np.exp(joint - evidence))

    def uses(self, theta: Floats) -> Floats:
        """(2, all cells) the chance that a case uses each cell: given event and evidence; given evidence.

        Their difference is the gradient of the answer's logarithm in log θ.
        """
        uses = np.zeros((2, len(theta)))
        for part in range(0 if all(self._with_event.values()) else 1, 2):
            counts = self._compiled.uses(theta, (1 - part, part))
            uses[part] = np.bincount(self.cells, counts[: len(self.cells)], len(theta))
        return uses

    @cached_property
    def relevant_cells(self) -> Bools:
        """Which cells the answer can depend on: those in tables tied to the event by unobserved variables."""
        factors = dict(enumerate(self._tables))
        reached = {v for v in self.event if not self.findings.is_known(v)}
        relevant = np.zeros(self.network._layout.n_cells, bool)
        while found := [table for table, factor in factors.items() if reached.intersection(factor.variables)]:
            for factor in map(factors.pop, found):
                reached.update(factor.variables)
                relevant[factor.cells] = True
        return relevant

    @cached_property
    def _with_event(self) -> Allowed:
        return both(self.event, self.findings.allowed)

    @cached_property
    def _tables(self) -> list[Factor]:
        """Kept to the evidence."""
        return self.findings.tables(self.event)

    @cached_property
    def _compiled(self) -> Products:
        joint: list[Factor | Constant] = []
        if all(self._with_event.values()):
            for variable, factor in zip(self.findings.needed_for(self.event), self._tables, strict=True):
                differs = self.event.keys() & set(factor.variables)
                joint.append(table_factor(self.network, variable, self._with_event) if differs else factor)
            joint += self.findings.likelihoods(self._with_event)
        return compile_products([joint, [*self._tables, *self.findings.likelihoods()]], str(self))


def checked_question(network: Network, event: Any, given: Any, do: Any) -> tuple[Allowed, Ranges, Findings]:
    """Each part is a dict by variable; `event` may also be the whole question as text."""
    event, *written = parse_question(event) if isinstance(event, str) else (event, {}, {})
    (asked, ranges) = named_values(network, [event], "event")
    findings = Findings.of(network, given, do, written)
    if not (asked or ranges):
        raise DirinetError('The event is empty. Name a variable and its state, as in {"lung": "yes"}.')
    for name, found in ((network.variables[v], found) for v, found in ranges.items()):
        if found.is_point and not network._node_of[name].is_whole:
            raise DirinetError(
                f"{name!r} is continuous, so any one value has probability 0. Ask for a range, as in "
                f'"{name}<{found.low:g}", or for its mean, with `expect`.'
            )
    return asked, ranges, findings
