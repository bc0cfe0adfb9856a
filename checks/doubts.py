"""The tests that every answer goes through, and the few sentences that come of them."""

import math
from typing import NamedTuple

from dirinet.checks.identification import Identified, answer_identification, model_identification
from dirinet.checks.prior.pull import Pull, pull_on
from dirinet.core.arrays import Floats
from dirinet.core.errors import Note, listing
from dirinet.core.network.layout import Table
from dirinet.learning.fitting import single_state_warning
from dirinet.learning.pooling import FEWEST_ROWS
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import Expression, questions_in


class Doubts(NamedTuple):
    notes: tuple[str, ...] = ()
    pull: float = 0.0
    """Of a chosen prior, in posterior standard deviations; NaN if that cannot be told."""
    is_pulled: bool = False
    """Whether one of the warnings is about that."""
    identified: Identified = Identified.YES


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
    if identified is Identified.UNTESTED:
        notes.append(
            "Whether the gaps leave it unidentified was not tested: the posterior's cases are not at hand."
        )
    pull = pull_on(expression, draws, solution)
    if pull.is_stated:
        notes.append(f"The stated priors have moved it: {_both_values(pull)} without them.")
    elif pull.table:
        notes.append(
            Note(
                f"The prior has moved it: {_both_values(pull)} with the thin rows of {pull.table.name} "
                f"centred on their base rate. {_remedy(pull.table)}"
            )
        )
    return Doubts(tuple(notes), pull.size, bool(pull.table) and not pull.is_stated)


def doubts_over_graphs(expression: Expression) -> Doubts:
    return Doubts(tuple(_single_states(expression)), pull=math.nan)


def _remedy(table: Table) -> str:
    if table.n_rows < FEWEST_ROWS:
        return "Refit with a weaker prior, such as prior=BDeu(1) (--prior bdeu:1)."
    return "Refit with `fit`'s default prior, which pools them: leave out `prior` (--prior) and `method`."


def _single_states(expression: Expression) -> list[str]:
    notes = []
    for question in questions_in(expression):
        network = question.network
        for name in (network.variables[v] for v in question.event if network._graph.n_states[v] == 1):
            if name not in network.hidden:
                notes.append(Note(single_state_warning(name, *network.states(name))))
    return list(dict.fromkeys(notes))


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


def _both_values(pull: Pull) -> str:
    """With the decimals that give their difference about two figures."""
    apart = abs(pull.fitted - pull.other)
    decimals = max(0, -math.floor(math.log10(apart / 5))) if 0 < apart < math.inf else 2
    return f"it is {pull.fitted:z,.{decimals}f}, but about {pull.other:z,.{decimals}f}"
