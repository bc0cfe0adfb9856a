"""Which effect is asked for, what the graph says of it, and the cases that it is averaged over."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, quote
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.model import Network
from dirinet.core.network.question_text import parse_arms
from dirinet.core.network.ranges import Range
from dirinet.core.text import counted
from dirinet.core.validate import one_of
from dirinet.engine.data.simulation import blank_cases
from dirinet.engine.factors import ancestors
from dirinet.engine.findings import Findings
from dirinet.engine.queries import checked_question
from dirinet.posterior.fitted import Fitted
from dirinet.questions.mixed.targets import Target

POPULATIONS = ("all", "treated", "control")


@dataclass(frozen=True, eq=False)
class Contrast:
    outcome: Target
    treatment: int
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

    @cached_property
    def affected(self) -> list[int]:
        """The outcome, and the mediators: all that lies on a directed path to it from the treatment."""
        before = ancestors(self.network, self.outcome.variables, cut=[self.treatment])
        return list(filter(self._follows_treatment, before))

    def _follows_treatment(self, v: int) -> bool:
        """By arcs that are causes. The arms' network leads no link out of the treatment."""
        return self.treatment in ancestors(self.arms[0].network, [v])

    @property
    def mediators(self) -> list[int]:
        return [v for v in self.affected if v not in self.outcome.variables]

    @cached_property
    def covariates(self) -> list[int]:
        """The other parents of those. They close every back door that the graph has."""
        graph = self.network._graph
        members = {int(member) for v in self.affected for member in graph.members[graph.of(v)]}
        return sorted(members - {self.treatment, *self.affected})

    def names(self, variables: list[int]) -> list[str]:
        return [self.network.variables[v] for v in variables]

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

    def label(self, arm: Findings) -> str:
        inside = f"{self.outcome_text} | {arm}"
        among = f" among {self.among}" if self.among.variables else ""
        return (f"P({inside})" if self.outcome.number is None else f"E[{inside}]") + among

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
        if later := list(filter(self._follows_treatment, given.variables)):
            raise DirinetError(
                f"A subgroup must be settled before the treatment, and {listing(self.names(later))} is not. "
                "For "
                'the effect on those who were treated, use population="treated".'
            )
        if given.do or given.set_to or any(isinstance(found, Likelihood) for found in given.given.values()):
            raise DirinetError(
                "A subgroup is named by states and ranges, with no likelihood or intervention."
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
        f'"drug=yes,no" in text; not {treatment!r:.80}.'
    )


def chosen_cases(contrast: Contrast, cases: Cases, among: Findings) -> tuple[Bools, tuple[str, ...]]:
    """Which cases have these findings, and a note on those whose gaps hide that."""
    graph = contrast.network._graph
    fits = np.ones(len(cases), bool)
    fails = np.zeros(len(cases), bool)
    for v in among.variables:
        values = cases.values(graph, v)
        is_known = cases.codes[v] != GAP
        holds = among.ranges[v].holds(values) if v in among.ranges else np.isin(values, among.allowed[v])
        fits = fits & holds & is_known
        fails = fails | (~holds & is_known)
    if not fits.any():
        raise DirinetError(f"No case shows {among}, so there is nobody to average over. Name a wider group.")
    unsure = cases.frequencies[~fits & ~fails].sum()
    note = (
        f"The average leaves out {counted(round(unsure, 1), 'case')} whose gaps hide whether {among} holds."
    )
    return fits, (note,) if unsure else ()


def sample_of(contrast: Contrast, cases: Cases | None, fitted: Fitted) -> Cases:
    """The cases, if they are at hand. Failing that, the counts of a table that shows all that is needed."""
    if cases is not None:
        return with_positive_weights(cases)
    network = contrast.network
    graph = contrast.network._graph
    problem = fitted.problem
    needed = {contrast.treatment, *contrast.covariates, *contrast.subgroup.variables}
    for v in np.flatnonzero(graph.nodes < 0):
        members = graph.members[graph.of(v)]
        table = problem.layout.table(network.variables[v])
        counts: Floats = problem.data.counts[table.cells]
        is_tied = any(network.variables[v] in group for group in network.tied)
        if (
            needed.issubset(members.tolist())
            and np.isclose(counts.sum(), problem.data.n_cases)
            and not is_tied
        ):
            cases = blank_cases(network, len(used := np.flatnonzero(counts)))
            cases.codes[members] = np.unravel_index(used, table.shape)
            return replace(cases, weights=counts[used])
    raise DirinetError(
        "An effect is averaged over the sample's own cases, and this posterior does not hold them. Give "
        f"them as `data` (--data). {fitted.lack_of_cases}".strip()
    )
