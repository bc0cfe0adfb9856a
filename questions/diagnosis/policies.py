"""The policy that is best for the next case, how sure its rules are, and what knowing the tables is worth.

The next case does not know θ, so its policy π maximises the forecast E[EU(π, θ) | findings]. That policy is
then held fixed, and the draws of θ give its interval. Someone who knew θ would gain, on average,

    E[max over π′ of EU(π′, θ) − EU(π, θ) | findings],

which is the expected value of perfect information (Raiffa and Schlaifer, 1961).
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log
from dirinet.core.errors import DirinetError
from dirinet.core.progress import report_progress
from dirinet.engine.findings import Findings
from dirinet.posterior.solution import Solution, Terms
from dirinet.questions.diagnosis.induction import Induction
from dirinet.questions.draws import Average, Draws, shares_of, weighted_mean
from dirinet.questions.mixed.questions import mean_label
from dirinet.questions.question import Question, Values

_MOST_WORK = 20_000_000
_FEWEST_DRAWS = 500
"""In a large model, each table is varied over only some of the draws."""


class Rule(NamedTuple):
    """One decision, in those of its situations that can arise under some policy."""

    known: list[int]
    situations: Ints
    """(situations, known) their states."""
    choices: Ints
    utilities: Floats
    """(situations, options) the forecast of all that the decision can affect, if later rules are followed."""


class TableWorth(NamedTuple):
    """What follows from the uncertainty of one table, with the others at their means."""

    worth: float
    """Of knowing it before any decision."""
    utilities: Floats
    """(draws,) of the policy."""


class BestPolicy(Question):
    """As a question, it is the expected utility of its rules, which stay the same whatever θ is."""

    is_probability = False

    def __init__(
        self, source: Draws, findings: Findings, informed: Mapping[int, Collection[int]] | None = None
    ) -> None:
        self.network = network = findings.network
        self.findings = findings
        self.source = source
        self.induction = induction = Induction(findings, informed, _unknowns(source))
        self.cells = induction.cells
        self.relevant_cells: Bools = np.isin(np.arange(network._layout.n_cells), self.cells)
        paid = [network._position(parent) for name in network.utilities for parent in network.parents(name)]
        self.event = sorted({*paid, *(v for stage in induction.stages for v in stage.known)})
        named = [*self.event, *findings.variables]
        self.variables = {network.variables[v] for v in named}
        self._weights, self._points, _ = source.terms(self.cells, named) or Terms(
            np.full(source.n_points, 1 / source.n_points),
            source.drawn_for(named).theta(self.cells),
            is_exact=False,
        )
        self.forecast = induction.best(self._points, self._weights)
        if np.isneginf(self.forecast.log_evidence).all():
            raise findings.impossible()
        self._informed = informed

    def __str__(self) -> str:
        more = [self.network.variables[v] for own in (self._informed or {}).values() for v in own]
        return mean_label(self.findings, f"utility, knowing {', '.join(more)}" if more else "utility")

    def values(self, theta: Floats) -> Floats:
        choices = self.forecast.choices
        utility = self.induction.following(choices, theta).utility
        return np.array([utility, self.induction.situations(choices, theta)[0]])

    def answer(self, solution: Solution | None) -> Values:
        if solution is None:
            return Values(self.forecast.utility, float(self.forecast.utility[0]))
        found = self._average(self._followed, Draws(self.network, solution))
        return Values.of(found._replace(notes=found.all_notes(self.findings)))

    # The rules

    def rule(self, decision: int) -> Rule:
        number = self._stage_of(decision)
        known = self.induction.stages[number].known
        possible = self._possible(number)
        situations = np.zeros((len(possible), len(known)), int)
        rest = possible
        for at in reversed(range(len(known))):
            states = self.findings.states(known[at])
            rest, codes = np.divmod(rest, len(states))
            situations[:, at] = np.take(states, codes)
        utilities = self.forecast.worths[number].averaged(self._weights)
        return Rule(known, situations, self.forecast.choices[number][possible, 0], utilities[possible])

    def chances(self, decision: int) -> Floats:
        """(situations,) of meeting each of a rule's, if the earlier rules are followed."""
        number = self._stage_of(decision)
        log_evidence, chances = self._situations
        return weighted_mean(chances[number], shares_of(log_evidence + log(self._weights)))[
            self._possible(number)
        ]

    def option_draws(self, decision: int, *, knowing_tables: bool) -> Floats:
        """(situations, options, draws) a rule's `utilities`; NaN where a draw rules the situation out.

        The later rules are this policy's, or for someone `knowing_tables` those that are best in each draw.
        """
        number = self._stage_of(decision)
        possible = self._possible(number)
        induction = self.induction
        run = (
            induction.best_at_each if knowing_tables else partial(induction.following, self.forecast.choices)
        )

        def utilities(theta: Floats) -> Floats:
            outcome = run(theta)
            log_chances, values = outcome.worths[number]
            values = np.where(log_chances[:, None] > -np.inf, values, np.nan)[possible]
            return np.vstack([outcome.log_evidence, values.reshape(-1, theta.shape[1])])

        draws = self._average(utilities, self.source).defined
        assert draws is not None
        return draws.reshape(len(possible), -1, draws.shape[1])

    @cached_property
    def _situations(self) -> tuple[Floats, list[Floats]]:
        return self.induction.situations(self.forecast.choices, self._points)

    def _stage_of(self, decision: int) -> int:
        return [stage.decision for stage in self.induction.stages].index(decision)

    def _possible(self, number: int) -> Ints:
        return np.flatnonzero((self.forecast.worths[number].log_chances > -np.inf).any(axis=1))

    # What more knowledge is worth

    def knowing(self, variables: Collection[int], before: int | None) -> "BestPolicy":
        """The best policy if these are known too: `before` a decision, or else as early as they can be."""
        names = self.network.variables
        decisions = list(self.induction.effects)
        if not decisions:
            raise DirinetError("No decision is open, so no finding could change one.")
        informed: dict[int, list[int]] = {}
        for v in variables:
            if names[v] in self.network.decisions:
                raise DirinetError(f"{names[v]!r} is a decision. Name a variable that could be observed.")
            causes = [at for at, effects in enumerate(self.induction.effects.values()) if v in effects]
            later = decisions[max(causes, default=-1) + 1 :]
            if not later or before not in (None, *later):
                raise DirinetError(
                    f"{names[v]!r} follows from the decision {names[decisions[causes[-1]]]!r}, so it cannot "
                    "be known before that is made."
                )
            informed.setdefault(later[0] if before is None else before, []).append(v)
        return BestPolicy(self.source, self.findings, informed)

    def worth_of_all_tables(self) -> float:
        found = self._average(self._gains, self.source)
        assert found.draws is not None
        return float(weighted_mean(found.draws[1], shares_of(np.asarray(found.log_evidence_draws))))

    def worth_of_each_table(self) -> dict[str, TableWorth]:
        """Of those that the policy reads, and that are not fixed. Tied ones go by the first."""
        solution = self.source.solution
        assert solution is not None
        layout = solution.layout
        prior = solution.problem.prior
        is_free = np.append(prior.free[prior.row_of_cell], np.ones(layout.size - layout.n_cells, bool))
        names = (*layout.names, *(node.name for node in layout.nodes))
        varied = {name: np.isin(self.cells, layout.places(name)) & is_free[self.cells] for name in names}
        varied = {name: own for name, own in varied.items() if own.any()}
        n_draws = max(_FEWEST_DRAWS, _MOST_WORK // (1 + self.induction.size * len(varied)))
        draws = solution.theta(self.cells)[:, :: max(1, solution.n_draws // n_draws)]
        worths = {}
        for name, own in varied.items():
            theta = np.where(own[:, None], draws, self.source.mean[self.cells, None])
            parts = [self._gains(theta[:, some]) for some in chunks(theta.shape[1], self.induction.size)]
            log_evidence, utilities, gains = np.hstack(parts)
            worth = float(weighted_mean(gains, shares_of(log_evidence)))
            worths[name] = TableWorth(worth, utilities[log_evidence > -np.inf])
            report_progress("Varying each table", len(worths), len(varied))
        return worths

    def _gains(self, theta: Floats) -> Floats:
        """(3, points) log P(findings), the policy's utility, and what each point's own best would add."""
        log_evidence, utility = self._followed(theta)
        return np.array([log_evidence, utility, self.induction.best_at_each(theta).utility - utility])

    def _followed(self, theta: Floats) -> Floats:
        return np.array(self.induction.following(self.forecast.choices, theta)[:2])

    def _average(self, function: Callable[[Floats], Floats], source: Draws) -> Average:
        size = self.induction.size
        return source.average(lambda theta, _: function(theta), self.cells, size, self.findings, self.event)


def _unknowns(source: Draws) -> dict[int, set[Hashable]]:
    """By variable: its table, which may be tied, and the groups that gaps in the data have put it in."""
    if source.solution is None:
        return {}
    network = source.network
    layout = source.solution.layout
    groups = source.solution.problem.groups
    by_owner = {table.name: groups.rows[table.rows] for table in layout.tables}
    by_owner |= {node.name: groups.nodes[i : i + 1] for i, node in enumerate(layout.nodes)}
    unknowns = dict[int, set[Hashable]]()
    for v, name in enumerate(network.variables):
        owner = network._owner.get(name, name)
        unknowns[v] = {owner, *(("group", group) for group in set(by_owner[owner].tolist()) - {-1})}
    return unknowns
