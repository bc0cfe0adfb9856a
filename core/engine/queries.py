"""P(event | evidence, do(intervention)), as the ratio of two sums of products."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.engine.batch import log_values
from dirinet.core.engine.factors import Factor, ancestors, compile_products, table_factor
from dirinet.core.engine.plan import Program
from dirinet.core.engine.sweep import EXPECTED, sweep
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import format_question, parse_question

type Allowed = dict[int, tuple[int, ...]]
"""For some variables, the states that they may take."""


class ImpossibleEvidence(DirinetError):
    """The evidence has probability 0."""


@dataclass(frozen=True, eq=False)
class Question:
    network: Network
    event: Allowed
    given: Allowed
    do: Allowed

    @staticmethod
    def about(network: Network, event: Any, given: Any = None, do: Any = None) -> "Question":
        """Check a question. Each part is a dict by variable; `event` may also be the whole of it as text."""
        parts = [[event], [given], [do]]
        if isinstance(event, str):
            written = parse_question(event)
            parts = [[written[0]], [written[1], given], [written[2], do]]
        question = Question(network, *map(_allowed, [network] * 3, parts, ["event", "given", "do"]))
        if not question.event:
            raise DirinetError('The event is empty. Name a variable and its state, as in {"lung": "yes"}.')
        for variable, states in question.do.items():
            if len(states) > 1:
                raise DirinetError(f"An intervention sets {network.variables[variable]!r} to one state.")
        return question

    def __str__(self) -> str:
        return f"P({self._text(self.event, self.given, self.do)})"

    @property
    def variables(self) -> set[str]:
        return {self.network.variables[v] for v in (*self.event, *self.given, *self.do)}

    @property
    def cells(self) -> Ints:
        """The cells that the question reads, in the order that `log_parts` takes them. Some may repeat."""
        return self._compiled[0]

    def log_parts(self, theta: Floats, log_theta: Callable[[], Floats] | None = None) -> Floats:
        """(2, draws) log P(event, evidence) and log P(evidence), from θ[`cells`] of shape (cells, draws)."""
        parts = log_values(self._compiled[1], 2, theta, log_theta or (lambda: log(theta)))
        if not all(self._with_event.values()):
            parts[0] = -np.inf
        if np.isneginf(parts[1]).all():
            raise self._impossible()
        return parts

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
            counts = sweep(log(theta[self.cells]), self._compiled[1], np.eye(2)[part], EXPECTED)[1]
            uses[part] = np.bincount(self.cells, counts, len(theta))
        return uses

    @cached_property
    def relevant_cells(self) -> Bools:
        """Which cells the answer can depend on: those in tables tied to the event by unobserved variables."""
        factors = dict(zip(self._tables, self._factors[1], strict=True))
        reached = {v for v in self.event if len(self._with_evidence.get(v, (0, 0))) > 1}
        relevant = np.zeros(self.network._layout.n_cells, bool)
        while found := [table for table, factor in factors.items() if reached.intersection(factor.variables)]:
            for factor in map(factors.pop, found):
                reached.update(factor.variables)
                relevant[factor.cells] = True
        return relevant

    def share_resting_on(self, marked: Bools, theta: Floats) -> float:
        """The probability that a case uses a relevant cell that is `marked`.

        It is taken given the evidence, and given the event too, which matters when that is rare. The
        larger counts.
        """
        without = np.where(marked & self.relevant_cells, 0.0, theta)
        whole, rest = self.log_parts(np.stack([theta, without], axis=1)[self.cells]).T
        possible = whole > -np.inf
        return float(-np.expm1(rest[possible] - whole[possible]).min()) + 0.0

    @cached_property
    def _with_evidence(self) -> Allowed:
        allowed = _both(self.given, self.do)
        if not all(allowed.values()):
            raise self._impossible()
        return allowed

    @cached_property
    def _with_event(self) -> Allowed:
        return _both(self.event, self._with_evidence)

    @cached_property
    def _tables(self) -> list[int]:
        """An intervention removes its variable's table, and tables below all that is named sum to 1."""
        return ancestors(self.network, [*self.event, *self.given], cut=list(self.do))

    @cached_property
    def _factors(self) -> tuple[list[Factor], list[Factor]]:
        evidence = [table_factor(self.network, table, self._with_evidence) for table in self._tables]
        if not all(self._with_event.values()):
            return [], evidence
        joint = [
            table_factor(self.network, table, self._with_event)
            if self.event.keys() & set(factor.variables)
            else factor
            for table, factor in zip(self._tables, evidence, strict=True)
        ]
        return joint, evidence

    @cached_property
    def _compiled(self) -> tuple[Ints, Program]:
        return compile_products(self._factors, str(self))

    def _text(self, *parts: Allowed) -> str:
        names, states = self.network.variables, self.network.states
        return format_question(
            *({names[v]: [states(names[v])[i] for i in part[v]] for v in part} for part in parts)
        )

    def _impossible(self) -> DirinetError:
        evidence = self._text(self.given, {}, self.do)
        return ImpossibleEvidence(
            f"The evidence {evidence} is impossible: it has probability 0, so nothing follows from it."
        )


def _both(first: Allowed, second: Allowed) -> Allowed:
    return second | {v: tuple(s for s in states if s in second.get(v, states)) for v, states in first.items()}


def _allowed(network: Network, parts: Iterable[Any], argument: str) -> Allowed:
    allowed: Allowed = {}
    for part in parts:
        if part is not None and not isinstance(part, Mapping):
            raise DirinetError(f"`{argument}` must be a dict from variables to states, not {part!r:.80}.")
        for name, value in (part or {}).items():
            states = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            if not states:
                raise DirinetError(f"No state is given for {name!r} in `{argument}`.")
            if network._position(name) in allowed:
                raise DirinetError(f"{network._name(name)!r} is named twice in `{argument}`.")
            allowed[network._position(name)] = tuple(sorted({network._code(name, s) for s in states}))
    return allowed
