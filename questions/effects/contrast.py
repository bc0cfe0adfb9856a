"""Which effect is asked for, and what the graph says of it."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, quote, several
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import parse_arms
from dirinet.core.network.ranges import Range
from dirinet.core.validate import one_of
from dirinet.engine.factors import ancestors
from dirinet.engine.findings import Findings
from dirinet.engine.queries import checked_question
from dirinet.questions.mixed.targets import Target
from dirinet.questions.reach import descendants
from dirinet.questions.time.unrolled import Unrolled

POPULATIONS = ("all", "treated", "control")
MOST_LEVELS = 8
"""Of a treatment that are told apart."""


@dataclass(frozen=True, eq=False)
class Contrast:
    outcome: Target
    treatment: int
    """Over time, at the outcome's step."""
    arms: tuple[Findings, Findings]
    """The intervention of the treated, and that of the controls."""
    population: str
    subgroup: Findings

    @staticmethod
    def of(network: Network, outcome: Any, treatment: Any, population: str, given: Any) -> "Contrast":
        """From the arguments of `Posterior.effect`, which it checks."""
        name, values = _treatment(network, treatment)
        treated, control = (Findings.of(network, do={name: value}) for value in values)
        contrast = Contrast(
            _outcome(network, outcome),
            network._position(name),
            (treated, control),
            one_of(population, POPULATIONS, "population"),
            Findings.of(network, given),
        )
        contrast._check()
        return contrast

    @property
    def network(self) -> Network:
        return self.subgroup.network

    @property
    def doses(self) -> list[float]:
        """The treatment's code or number in each arm."""
        v = self.treatment
        return [arm.set_to[v] if arm.set_to else arm.do[v][0] for arm in self.arms]

    @property
    def is_dose(self) -> bool:
        return bool(self.arms[0].set_to)

    @cached_property
    def treatments(self) -> list[int]:
        """The treatment at each step."""
        return self.arms[0].variables

    @cached_property
    def affected(self) -> list[int]:
        """The outcome, and the mediators: all that lies on a directed path to it from the treatment."""
        before = ancestors(self.network, self.outcome.variables, cut=self.treatments)
        return [v for v in before if v in self._following]

    @cached_property
    def _following(self) -> set[int]:
        """The treatment, and all that it causes. The arms' network leads no link out of it."""
        return descendants(self.arms[0].network, self.treatments)

    @property
    def mediators(self) -> list[int]:
        return [v for v in self.affected if v not in self.outcome.variables]

    @cached_property
    def covariates(self) -> list[int]:
        """The other parents of those. They close every back door that the graph has."""
        members = {parent for v in self.affected for parent in self.network._graph.parents(v)}
        return sorted(members - {*self.treatments, *self.affected})

    def names(self, variables: list[int]) -> list[str]:
        return [self.network.variables[v] for v in variables]

    def positions_of(self, names: Collection[str]) -> list[int]:
        """Of variables of the fitted model, which over time have one for each step."""
        network = self.network
        origin = network.variable_of if isinstance(network, Unrolled) else str
        return [v for v, name in enumerate(network.variables) if origin(name) in names]

    def family_of(self, v: int) -> str:
        """The name of its table or node in the fitted model."""
        name = self.network.variables[v]
        return self.network.family_of(name) if isinstance(self.network, Unrolled) else name

    @property
    def outcome_text(self) -> str:
        if self.outcome.number is not None:
            return quote(self.network.variables[self.outcome.number])
        return Findings(self.network, {}, {}).after({**self.outcome.states, **self.outcome.ranges})

    @property
    def among(self) -> Findings:
        """What puts a case in the population."""
        if self.population == "all":
            return self.subgroup
        arm = self.arms[self.population == "control"]
        ranges = {v: Range(number, number) for v, number in arm.set_to.items()}
        return replace(
            self.subgroup, given={**arm.do, **self.subgroup.given}, ranges=self.subgroup.ranges | ranges
        )

    def label(self, arm: int) -> str:
        inside = f"{self.outcome_text} | do({self.arm_text(arm)})"
        return (
            (f"P({inside})" if self.outcome.number is None else f"E[{inside}]")
            + self.when
            + (f" among {self.among}" if self.among.variables else "")
        )

    def arm_text(self, arm: int) -> str:
        v = self.treatment
        dose = self.doses[arm]
        return Findings(self.network, {}, {}).after({v: Range(dose, dose) if self.is_dose else (int(dose),)})

    @property
    def when(self) -> str:
        return f" at step {self.network.step}" if isinstance(self.network, Unrolled) else ""

    def _check(self) -> None:
        name = self.network.variables[self.treatment]
        given = self.subgroup
        if self.doses[0] == self.doses[1]:
            raise DirinetError(
                f"The two arms give {name!r} the same value. Name the treated one, then the control."
            )
        if self.treatment in self.outcome.variables:
            raise DirinetError(f"{name!r} cannot be both the treatment and the outcome.")
        if apart := [v for v in self.outcome.variables if v not in self.affected]:
            raise DirinetError(
                f"No arrows lead from {name!r} to {listing(self.names(apart))}, so this graph assumes that "
                "there is no effect. To estimate one, add the arc."
            )
        if later := [v for v in given.variables if v in self._following]:
            raise DirinetError(
                f"A subgroup must be settled before the treatment, and {listing(self.names(later))} is not. "
                'For the effect on those who were treated, use population="treated".'
            )
        if given.do or given.set_to or any(isinstance(found, Likelihood) for found in given.given.values()):
            raise DirinetError(
                "A subgroup is named by states and ranges, with no likelihood or intervention."
            )
        if self.population != "all" and len(self.treatments) > 1:
            raise DirinetError(
                f'{name!r} changes over time, so its cases fall into no arms. Use population="all".'
            )
        if (
            self.population != "all"
            and name in self.network.numeric
            and not self.network._node_of[name].is_whole
        ):
            raise DirinetError(
                f'{name!r} is continuous, so its cases fall into no arms. Use population="all".'
            )


def _outcome(network: Network, outcome: Any) -> Target:
    if not isinstance(outcome, Mapping) and (at := find(outcome, network.variables)) is not None:
        if (name := network.variables[at]) not in network.numeric:
            raise DirinetError(
                f"Say which state of {name!r} is the outcome, as in "
                f"{{{name!r}: {network.states(name)[-1]!r}}}."
            )
        return Target.mean_of(at)
    if isinstance(outcome, str) and not set(outcome) & set("=<>"):
        network._position(outcome)
    states, ranges, conditions = checked_question(network, outcome, None, None)
    if conditions.variables:
        raise DirinetError("The outcome is an event alone. A subgroup goes in `given`.")
    return Target(states, ranges)


def _treatment(network: Network, treatment: Any) -> tuple[str, Any]:
    named = parse_arms(treatment) if isinstance(treatment, str) else treatment
    if isinstance(named, Mapping) and len(named) == 1:
        ((name, values),) = named.items()
        if isinstance(values, tuple | list) and len(values) == 2:
            return network._name(name), values
    raise DirinetError(
        'The treatment is one variable with its treated and its control value: {"drug": ("yes", "no")}, or '
        f'"drug=yes,no" in text; not {treatment!r:.80}. For every pair of its levels, use `effects`.'
    )


def pairs_in(network: Network, treatment: Any) -> list[dict[str, tuple[Any, Any]]]:
    """Each level against each earlier one. The treatment is a variable's name, or it with some levels."""
    if not isinstance(treatment, Mapping) and (
        find(treatment, network.variables) is not None or "=" not in str(treatment)
    ):
        if (name := network._name(treatment)) in network.numeric:
            raise DirinetError(
                f'{name!r} is a number, so list the values to compare, as in "{name}=0,10,20".'
            )
        treatment = {name: network.states(name)}
    named = parse_arms(treatment) if isinstance(treatment, str) else treatment
    if not isinstance(named, Mapping) or len(named) != 1:
        raise DirinetError(
            f'The treatment is one variable, as in "drug" or "drug=a,b,c"; not {treatment!r:.80}.'
        )
    ((name, given),) = named.items()
    if not 2 <= len(levels := list(several(given))) <= MOST_LEVELS:
        raise DirinetError(
            f'Every pair is for 2 to {MOST_LEVELS} levels, not {len(levels)}. List them, like "{name}=a,b,c".'
        )
    return [{name: (treated, control)} for control, treated in itertools.combinations(levels, 2)]
