"""What is known of one case: findings, some of which may be likelihoods, and interventions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.engine.batch import log_values
from dirinet.core.engine.factors import Constant, Factor, ancestors, compile_products, ones_over, table_factor
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.labels import find
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import (
    Settings,
    format_conditions,
    format_question,
    likelihoods_in,
    parse_conditions,
)
from dirinet.core.validate import by_state

type Allowed = dict[int, tuple[int, ...]]
"""For some variables, the states that they may take."""


class Likelihood(NamedTuple):
    """Pearl's virtual evidence: something was seen that has these chances under the variable's states."""

    by_state: tuple[float, ...]


type Given = Mapping[int, tuple[int, ...] | Likelihood]


class ImpossibleEvidence(DirinetError):
    """The evidence has probability 0."""

    findings: "Findings"


@dataclass(frozen=True, eq=False)
class Findings:
    network: Network
    given: Given
    do: Allowed

    @staticmethod
    def of(
        network: Network, given: Any = None, do: Any = None, written: Sequence[Settings] = ({}, {})
    ) -> "Findings":
        """Check findings and interventions. Each is a dict by variable, or text such as "xray=yes".

        `written` is more of both, from the text of a question.
        """
        seen, done = [written[0], given], [written[1], do]
        if isinstance(given, str):
            seen[1], more = parse_conditions(given)
            done.append(more)
        if isinstance(do, str):
            done[1:2] = parse_conditions(do)
        found = {v: _finding(network, v, value) for v, value in _by_variable(network, seen, "given").items()}
        held = allowed_states(network, done, "do")
        for variable, states in held.items():
            if len(states) > 1:
                raise DirinetError(f"An intervention sets {network.variables[variable]!r} to one state.")
        return Findings(network, found, held)

    def __str__(self) -> str:
        return format_conditions(self._named(self.given), self._named(self.do))

    def after(self, event: Allowed) -> str:
        """The text of the question that asks for `event`."""
        return format_question(*map(self._named, (event, self.given, self.do)))

    @property
    def variables(self) -> list[int]:
        return [*self.given, *self.do]

    @cached_property
    def allowed(self) -> Allowed:
        """The states that are not ruled out at sight."""
        seen = {
            v: tuple(np.flatnonzero(finding.by_state).tolist())
            if isinstance(finding, Likelihood)
            else finding
            for v, finding in self.given.items()
        }
        allowed = both(seen, self.do)
        if not all(allowed.values()):
            raise self.impossible()
        return allowed

    def states(self, variable: int) -> Sequence[int]:
        """The allowed states of a variable, which are those on its axis in any factor."""
        return self.allowed.get(variable) or range(self.network._families.n_states[variable])

    def is_known(self, variable: int) -> bool:
        return len(self.allowed.get(variable, ())) == 1

    def with_state(self, variable: int, state: int) -> "Findings":
        """With one more finding, in the place of any that the variable had."""
        return Findings(self.network, {**self.given, variable: (state,)}, self.do)

    # As factors

    def needed_for(self, variables: Iterable[int]) -> list[int]:
        """Whose tables matter. An intervention removes one, and those below all that is named sum to 1."""
        return ancestors(self.network, [*variables, *self.given], cut=list(self.do))

    def tables(self, variables: Iterable[int] = ()) -> list[Factor]:
        """With `likelihoods()`, factors whose product sums to P(findings, any setting of the variables)."""
        allowed = self.allowed  # which refuses a plain contradiction, even if no table is needed
        return [table_factor(self.network, v, allowed) for v in self.needed_for(variables)]

    def likelihoods(self, allowed: Allowed | None = None) -> list[Constant]:
        """Each is divided by its largest value, since the engine's factors are at most 1."""
        allowed = self.allowed if allowed is None else allowed
        return [
            Constant.over([v], np.take(finding.by_state, allowed[v]) / max(finding.by_state))
            for v, finding in self.given.items()
            if isinstance(finding, Likelihood)
        ]

    @property
    def log_scale(self) -> float:
        """The log of what `likelihoods` took out of the probability of the findings."""
        return sum(math.log(max(f.by_state)) for f in self.given.values() if isinstance(f, Likelihood))

    def ones(self, variables: Sequence[int], what: str) -> Constant:
        return ones_over(variables, [len(self.states(v)) for v in variables], what)

    # When they cannot all hold

    def impossible(self, conflict: "Findings | None" = None) -> ImpossibleEvidence:
        message = f"The evidence {self} is impossible: it has probability 0, so nothing follows from it."
        if conflict is not None:
            if len(conflict.variables) < len(self.variables):
                message += f" The conflict lies in {conflict}."
            message += f" Withdraw or correct {'it' if len(conflict.variables) == 1 else 'one of these'}."
        error = ImpossibleEvidence(message)
        error.findings = self
        return error

    def conflict(self, theta: Floats) -> "Findings | None":
        """A part of these findings that is impossible under θ, and from which no single one can be dropped.

        Runs of findings are dropped while the rest stay impossible, and the runs are halved down to one.
        None if the whole is possible.
        """
        kept = [*((v, False) for v in self.given), *((v, True) for v in self.do)]
        if not self._is_impossible(theta):
            return None
        run = len(kept)
        while True:
            run, before, at = max(1, run // 2), len(kept), 0
            while at < len(kept):
                if self._only(rest := kept[:at] + kept[at + run :])._is_impossible(theta):
                    kept = rest
                else:
                    at += run
            if run == 1 and len(kept) == before:
                return self._only(kept)

    def _only(self, kept: Sequence[tuple[int, bool]]) -> "Findings":
        given = {v: self.given[v] for v, is_set in kept if not is_set}
        return Findings(self.network, given, {v: self.do[v] for v, is_set in kept if is_set})

    def _is_impossible(self, theta: Floats) -> bool:
        """False too where fewer findings leave a sum that is past the limits, so that those findings stay."""
        try:
            compiled = compile_products([self.tables()], "the findings")
        except (ImpossibleEvidence, LimitError) as error:
            return isinstance(error, ImpossibleEvidence)
        point = theta[compiled.cells, None]
        return bool(np.isneginf(log_values(compiled.program, 1, point, lambda: log(point))).all())

    def _named(self, part: Given) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for variable, finding in part.items():
            states = self.network.states(name := self.network.variables[variable])
            if isinstance(finding, Likelihood):
                named[name] = dict(zip(states, finding.by_state, strict=True))
            else:
                named[name] = [states[i] for i in finding]
        return named


@contextmanager
def naming_conflicts(theta: Floats) -> Iterator[None]:
    """Let an error about impossible evidence name the findings that conflict under θ, a whole vector."""
    try:
        yield
    except ImpossibleEvidence as error:
        raise error.findings.impossible(error.findings.conflict(theta)) from None


def both(first: Allowed, second: Allowed) -> Allowed:
    return second | {v: tuple(s for s in states if s in second.get(v, states)) for v, states in first.items()}


def allowed_states(network: Network, parts: Iterable[Any], argument: str) -> Allowed:
    """The states that some dicts name. `argument` is what the user called them."""
    allowed = {}
    for variable, value in _by_variable(network, parts, argument).items():
        if _likelihoods(network, variable, value) is not None:
            raise DirinetError(
                f"`{argument}` gives numbers by state for {network.variables[variable]!r}. That is a "
                "likelihood finding, which belongs in `given`. Name a state here."
            )
        allowed[variable] = _states(network, variable, value, argument)
    return allowed


def _by_variable(network: Network, parts: Iterable[Any], argument: str) -> dict[int, Any]:
    values: dict[int, Any] = {}
    for part in parts:
        if part is not None and not isinstance(part, Mapping):
            raise DirinetError(f"`{argument}` must be a dict from variables to states, not {part!r:.80}.")
        for name, value in (part or {}).items():
            if network._position(name) in values:
                raise DirinetError(f"{network._name(name)!r} is named twice in `{argument}`.")
            values[network._position(name)] = value
    return values


def _finding(network: Network, variable: int, value: Any) -> tuple[int, ...] | Likelihood:
    if (numbers := _likelihoods(network, variable, value)) is None:
        return _states(network, variable, value, "given")
    name = network.variables[variable]
    likelihoods = by_state(numbers, network.states(name), name)
    if not likelihoods.any():
        raise DirinetError(f"The likelihoods for {name!r} are all 0. Make at least one of them positive.")
    return Likelihood(tuple(likelihoods.tolist()))


def _likelihoods(network: Network, variable: int, value: Any) -> Any:
    """Numbers by state, if `value` is those and not states: a dict, a labelled series, or their text."""
    if isinstance(value, Mapping):
        return value
    if not (isinstance(value, list) or hasattr(value, "keys")):
        return None
    states = network.states(network.variables[variable])
    are_states = all(find(item, states) is not None for item in value)
    if isinstance(value, list):
        return None if are_states else likelihoods_in(value)
    if are_states and len(value) == len(states) and all(find(k, states) is not None for k in value.keys()):  # noqa: SIM118
        raise DirinetError(
            f"The series for {network.variables[variable]!r} could be states or likelihoods. Give a list of "
            "states, or a dict of likelihoods by state."
        )
    return None if are_states else value


def _states(network: Network, variable: int, value: Any, argument: str) -> tuple[int, ...]:
    name = network.variables[variable]
    states = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not states:
        raise DirinetError(f"No state is given for {name!r} in `{argument}`.")
    if len(states) > 1 and any(
        isinstance(s, float) and find(s, network.states(name)) is None for s in states
    ):
        example = {network.states(name)[0]: states[0]}
        raise DirinetError(
            f"A list for {name!r} names states, and {states!r:.60} does not. Give likelihoods as a dict by "
            f"state, in `given`: {repr(example)[:-1]}, ...}}."
        )
    return tuple(sorted({network._code(name, state) for state in states}))
