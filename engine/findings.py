"""What is known of one case: findings, some of which may be likelihoods, and interventions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError, LimitError, listing
from dirinet.core.network.base import NeedsTables
from dirinet.core.network.conditions import (
    Allowed,
    Given,
    Likelihood,
    Ranges,
    both,
    named_findings,
    named_values,
)
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import (
    Settings,
    format_conditions,
    format_question,
    parse_conditions,
)
from dirinet.core.network.ranges import Range
from dirinet.engine.batch import log_values
from dirinet.engine.factors import Constant, Factor, ancestors, compile_products, ones_over, table_factor


class ImpossibleEvidence(DirinetError):
    """The evidence has probability 0."""

    findings: "Findings"


@dataclass(frozen=True, eq=False)
class Findings:
    network: Network
    given: Given
    do: Allowed
    ranges: Ranges = field(default_factory=dict)
    """The findings on numeric variables."""
    set_to: Mapping[int, float] = field(default_factory=dict)
    """The interventions on them."""

    @staticmethod
    def of(
        network: Network, given: Any = None, do: Any = None, written: Sequence[Settings] = ({}, {})
    ) -> "Findings":
        """Check findings and interventions. Each is a dict by variable, or text such as "xray=yes".

        `written` is more of both, from the text of a question. A finding on a decision is an intervention.
        """
        seen = [written[0], given]
        done = [written[1], do]
        if isinstance(given, str):
            seen[1], more = parse_conditions(given)
            done.append(more)
        if isinstance(do, str):
            done[1:2] = parse_conditions(do)
        (found, ranges) = named_findings(network, seen)
        (held, numbers) = named_values(network, done, "do")
        for variable in [
            *(v for v in held if len(held[v]) > 1),
            *(v for v in numbers if not numbers[v].is_point),
        ]:
            what = "state" if variable in held else "number"
            raise DirinetError(f"An intervention sets {network.variables[variable]!r} to one {what}.")
        set_to = {v: number.low for v, number in numbers.items()}
        chosen = {v: found[v] for v in map(network._position, network.decisions) if v in found}
        for variable, finding in chosen.items():
            if isinstance(finding, Likelihood) or len(finding) > 1 or held.get(variable, finding) != finding:
                raise DirinetError(f"{network.variables[variable]!r} is a decision. Give it one option.")
            held[variable] = finding
        found = {v: finding for v, finding in found.items() if v not in chosen}
        held = network._kept_up(held)
        set_to = network._kept_up(set_to)
        return Findings(network._setting([*held, *set_to]), found, held, ranges, set_to)

    def __str__(self) -> str:
        return format_conditions(*self._shown)

    def after(self, event: Mapping[int, Any]) -> str:
        """The text of the question that asks for `event`."""
        return format_question(self._named(event), *self._shown)

    @property
    def variables(self) -> list[int]:
        return [*self.given, *self.ranges, *self.do, *self.set_to]

    @cached_property
    def numbers(self) -> dict[int, float]:
        """The numeric variables whose values are known."""
        is_empty = any(r.low >= r.high and not r.is_point for r in self.ranges.values())
        if is_empty or not all(self.ranges[v].holds(x) for v, x in self.set_to.items() if v in self.ranges):
            raise self.impossible()
        return {v: found.low for v, found in self.ranges.items() if found.is_point} | dict(self.set_to)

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
        return self.allowed.get(variable) or range(self.network._graph.n_states[variable])

    def is_known(self, variable: int) -> bool:
        return len(self.allowed.get(variable, ())) == 1 or variable in self.numbers

    def with_state(self, variable: int, state: int) -> "Findings":
        """With one more finding, in the place of any that the variable had."""
        return replace(self, given={**self.given, variable: (state,)})

    def with_event(self, states: Allowed, ranges: Ranges) -> "Findings":
        """With an event as more findings."""
        given = dict(self.given)
        for v, own in states.items():
            if isinstance(old := given.get(v, own), Likelihood):
                given[v] = Likelihood(tuple(x * (s in own) for s, x in enumerate(old.by_state)))
            else:
                given[v] = tuple(s for s in own if s in old)
        narrowed = {v: within & self.ranges.get(v, within) for v, within in ranges.items()}
        return replace(self, given=given, ranges={**self.ranges, **narrowed})

    def as_covariates(self) -> "Findings":
        """With a finding made an intervention wherever its node's whole family is known.

        Such a family is a constant factor in any question, so no answer under given parameters changes.
        """
        graph = self.network._graph
        seen = [v for v in (*self.given, *self.ranges) if graph.nodes[v] >= 0]
        moved = {v for v in seen if all(map(self.is_known, graph.members[graph.of(v)].tolist()))}
        return Findings(
            self.network,
            {v: finding for v, finding in self.given.items() if v not in moved},
            self.do | {v: self.allowed[v] for v in self.given if v in moved},
            {v: found for v, found in self.ranges.items() if v not in moved},
            {**self.set_to, **{v: self.numbers[v] for v in self.ranges if v in moved}},
        )

    # As factors

    def needed_for(self, variables: Iterable[int]) -> list[int]:
        """Whose tables matter. An intervention removes one, and those below all that is named sum to 1."""
        network = self.network
        needed = ancestors(network, [*variables, *self.given, *self.ranges], cut=[*self.do, *self.set_to])
        if undecided := [name for name in network.decisions if network._position(name) in needed]:
            example = {undecided[0]: network.states(undecided[0])[0]}
            raise NeedsTables(
                f"This depends on what is chosen for {listing(undecided)}, and a decision has no "
                f"probability. Give each an option, as in given={example!r} (--given), or find the best "
                "with `policy`."
            )
        return needed

    def needs_only_tables(self, variables: Sequence[int]) -> bool:
        if not self.network.nodes:
            return True
        graph = self.network._graph
        return bool(
            graph.n_states[list(variables)].all() and (graph.nodes[self.needed_for(variables)] < 0).all()
        )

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
        if not self.is_impossible(theta):
            return None
        run = len(kept)
        while True:
            run = max(1, run // 2)
            before = len(kept)
            at = 0
            while at < len(kept):
                if self._only(rest := kept[:at] + kept[at + run :]).is_impossible(theta):
                    kept = rest
                else:
                    at += run
            if run == 1 and len(kept) == before:
                return self._only(kept)

    def _only(self, kept: Sequence[tuple[int, bool]]) -> "Findings":
        given = {v: self.given[v] for v, is_set in kept if not is_set}
        return Findings(self.network, given, {v: self.do[v] for v, is_set in kept if is_set})

    def is_impossible(self, theta: Floats) -> bool:
        """False too where fewer findings leave a decision open, so that they stay.

        Nodes are left out, since they rule nothing out. Past the limits, each table is looked at alone.
        """
        network = self.network
        try:
            allowed, _ = self.allowed, self.numbers
            needed = self.needed_for(())
            tables = [table_factor(network, v, allowed) for v in needed if network._graph.nodes[v] < 0]
            compiled = compile_products([tables], "the findings")
        except LimitError:
            return not all(theta[table.cells].any() for table in tables)
        except (ImpossibleEvidence, NeedsTables) as error:
            return isinstance(error, ImpossibleEvidence)
        point = theta[compiled.cells, None]
        return bool(np.isneginf(log_values(compiled.program, 1, point, lambda: log(point))).all())

    @property
    def _shown(self) -> tuple[dict[str, Any], dict[str, Any]]:
        numbers = {v: Range(number, number) for v, number in self.set_to.items()}
        return self._named({**self.given, **self.ranges}), self._named({**self.do, **numbers})

    def _named(self, part: Mapping[int, Any]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for variable, finding in part.items():
            states = self.network.declared_states.get(name := self.network.variables[variable], ())
            if isinstance(finding, Range):
                named[name] = finding
            elif isinstance(finding, Likelihood):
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
