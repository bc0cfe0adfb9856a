"""The tests that every answer goes through, and the few sentences that come of them."""

import math
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from dirinet.checks.identification import Identified, answer_identification, model_identification
from dirinet.checks.prior.pull import OtherPrior, Pull, RecentredTables, pull_on
from dirinet.core.arrays import Floats
from dirinet.core.errors import Note, listing
from dirinet.core.network.layout import Table
from dirinet.learning.base_rates import Role, recentred
from dirinet.learning.fitting import single_state_warning
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import Expression, questions_in


class Doubts(NamedTuple):
    notes: tuple[str, ...] = ()
    pull: float = 0.0
    """The largest pull of a prior, in posterior standard deviations; NaN if the answer is not identified."""
    is_pulled: bool = False
    """Whether one of the warnings is about that."""
    identified: Identified = Identified.YES


def remedy_for(table: Table) -> str:
    """What to do about a table whose prior has pulled an answer."""
    if table.n_rows == 1:
        return "Refit with a weaker prior, such as prior=BDeu(1) (--prior bdeu:1)."
    pooling = "prior=Hierarchical(1, 0.1) (--prior hierarchical:1:0.1)"
    if len(table.parents) == 1:
        return f"Refit with {pooling}."
    node = f"nodes={{{table.name!r}: Logistic()}} (--node {shlex.quote(f'{table.name}=logistic')})"
    return f"Make it a regression, with {node}, or refit with {pooling}."


def doubts_about(expression: Expression, draws: Floats, fitted: Fitted) -> Doubts:
    """The prior's pull is not asked of an answer that the data cannot identify: it is the prior's anyway."""
    notes = _single_states(expression)
    solution = fitted.solution
    identified = answer_identification(fitted, expression, draws)
    if identified is Identified.NO:
        return Doubts((*notes, Note(_unidentified(fitted))), pull=math.nan, identified=identified)
    if identified is Identified.BY_PRIORS:
        note = "It is identified through the stated priors, and more cases will not free it from them."
        return Doubts((*notes, note), pull=math.nan, identified=identified)
    sizes = [0.0]
    is_pulled = False
    if identified is Identified.UNTESTED:
        notes.append(
            "Whether the gaps leave it unidentified was not tested: the posterior's cases are not at hand."
        )
    reads_tables = any(question.relevant_cells.any() for question in questions_in(expression))
    for role in recentred(solution) if reads_tables else ():
        other = RecentredTables(solution, role)
        pull = pull_on(expression, draws, other, role)
        sizes.append(pull.size)
        if pull.matters and role is Role.STATED:
            notes.append(f"The stated priors have moved it: {_both_values(pull)} without them.")
        elif pull.matters and not is_pulled:
            table = solution.layout.tables[other.most_pulled_table(expression)]
            notes.append(Note(f"{_pulled(pull, role, f' of {table.name}')} {remedy_for(table)}"))
            is_pulled = True
    return Doubts(tuple(notes), max(sizes, key=abs), is_pulled)


def doubts_over_graphs(expression: Expression, draws: Floats, other: OtherPrior) -> Doubts:
    notes = _single_states(expression)
    pull = pull_on(expression, draws, other)
    if pull.matters:
        remedy = "Use a weaker prior, such as score='bdeu' with a low `ess`, or allow fewer parents."
        notes.append(Note(f"{_pulled(pull, Role.VAGUE, '')} {remedy}"))
    return Doubts(tuple(notes), pull.size, pull.matters)


def _single_states(expression: Expression) -> list[str]:
    events: Iterable[tuple[str, tuple[str, ...]]] = (
        (name, question.network.declared_states.get(name, ()))
        for question in questions_in(expression)
        for name in (question.network.variables[v] for v in question.event)
        if name not in question.network.hidden
    )
    return [
        Note(single_state_warning(name, states[0]))
        for name, states in dict(events).items()
        if len(states) == 1
    ]


def _unidentified(fitted: Fitted) -> str:
    found = model_identification(fitted)
    cause = (
        f"with {listing(found.variables, most=3)} seldom or never observed"
        if found.n_flat
        else "with these gaps"
    )
    return (
        f"The data cannot identify it: {cause}, quite different answers fit equally well. The interval comes "
        "from the prior, and more of the same data will not settle it."
    )


def _pulled(pull: Pull, role: Role, whose: str) -> str:
    if pull.tipped:
        null, lower, upper = pull.tipped
        return (
            f"The prior has moved its 95% interval off {null:g}. With the thin rows{whose} centred on their "
            f"base rate, it is about {lower:.2g} to {upper:.2g}."
        )
    how = (
        f"the rows{whose} less pooled"
        if role is Role.POOLED
        else f"the thin rows{whose} centred on their base rate"
    )
    return f"The prior has moved it: {_both_values(pull)} with {how}."


def _both_values(pull: Pull) -> str:
    """With the decimals that give their difference about two figures."""
    apart = abs(pull.fitted - pull.other)
    decimals = max(0, -math.floor(math.log10(apart / 5))) if 0 < apart < math.inf else 2
    return f"it is {pull.fitted:z,.{decimals}f}, but about {pull.other:z,.{decimals}f}"
