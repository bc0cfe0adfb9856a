"""What a posterior says about a question, and about arithmetic on questions."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.engine.queries import ImpossibleEvidence, Question
from dirinet.core.errors import DirinetError, listing
from dirinet.core.posterior.solution import Solution

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_SHARE_WORTH_A_NOTE = 0.1


class Operation(NamedTuple):
    symbol: str
    left: "Expression"
    right: "Expression"


type Expression = Question | float | Operation


class Values(NamedTuple):
    draws: Floats
    """The answer at each draw of θ; NaN where it is undefined."""
    predictive: float
    is_exact: bool = True
    """Whether `predictive` is free of Monte Carlo error."""
    prior_share: float = 0.0
    """How much of the answer rests on rows that have no data."""
    notes: tuple[str, ...] = ()


def evaluate(expression: Expression, solution: Solution) -> Values:
    if isinstance(expression, Operation):
        return combine(
            expression.symbol, evaluate(expression.left, solution), evaluate(expression.right, solution)
        )
    if isinstance(expression, Question):
        return _answer(expression, solution)
    return Values(np.full(solution.n_draws, expression), expression)


def combine(symbol: str, left: Values, right: Values) -> Values:
    """The arithmetic, draw by draw, and on the predictives."""
    with np.errstate(all="ignore"):
        draws = OPERATIONS[symbol](left.draws, right.draws)
        predictive = float(OPERATIONS[symbol](np.float64(left.predictive), right.predictive))
    notes = tuple(dict.fromkeys(left.notes + right.notes))
    share = max(left.prior_share, right.prior_share)
    return Values(draws, predictive, left.is_exact and right.is_exact, share, notes)


def questions_in(expression: Expression) -> Iterator[Question]:
    if isinstance(expression, Operation):
        yield from questions_in(expression.left)
        yield from questions_in(expression.right)
    elif isinstance(expression, Question):
        yield expression


def tail_index(draws: Floats) -> float:
    """Hill's estimate of k in P(|x| > t) ~ t^(−1/k). The variance is infinite from k = ½, the mean from 1."""
    sizes = np.sort(np.abs(draws[~np.isnan(draws)]))
    if np.isinf(sizes).any():
        return np.inf
    tail = sizes[-int(min(len(sizes) / 5, 3 * np.sqrt(len(sizes)))) - 1 :]
    return float(np.log(tail[1:] / tail[0]).mean()) if len(tail) > 1 and tail[0] > 0 else 0.0


def _answer(question: Question, solution: Solution) -> Values:
    """The draws are P_θ(event | evidence). The predictive is E[P_θ(event, evidence)] / E[P_θ(evidence)]."""
    cells, label_free = question.cells, question.variables.isdisjoint(solution.problem.hidden)
    terms = solution.term_means(cells, label_free=label_free)
    source = solution.label_free if label_free else solution
    try:
        parts = question.log_parts(source.theta(cells), lambda: source.log_theta(cells))
    except ImpossibleEvidence:
        exact = solution.mean[cells, None] if terms is None else terms[1]
        question.log_parts(exact)  # raises again, if the evidence is impossible and not merely rare
        raise DirinetError(
            f"The evidence in {question} is possible only under candidates that none of the "
            f"{solution.n_draws:,} draws chose, so it has no interval. Fit with more draws."
        ) from None
    weighted = parts if terms is None else question.log_parts(terms[1]) + log(terms[0])
    joint, evidence = log_sum_exp(weighted, axis=1)
    with np.errstate(invalid="ignore"):
        draws = np.exp(parts[0] - parts[1])
    share, notes = _resting_on_prior(question, solution)
    return Values(draws, float(np.exp(joint - evidence)), terms is not None, share, notes)


def _resting_on_prior(question: Question, solution: Solution) -> tuple[float, tuple[str, ...]]:
    layout = solution.layout
    empty = solution.problem.without_data[layout.row_of_cell]
    if not (empty & question.relevant_cells).any():
        return 0.0, ()
    share = question.share_resting_on(empty, solution.mean)
    if share < _SHARE_WORTH_A_NOTE:
        return share, ()
    used = np.bincount(
        layout.row_of_cell, question.uses(solution.mean).max(axis=0) * (empty & question.relevant_cells)
    )
    rows = np.argsort(-used, kind="stable")[: np.count_nonzero(used)]
    named = listing(map(layout.describe_row, rows.tolist()), most=3)
    return share, (
        f"{share:.0%} of {question} rests on rows with no data, and so on the prior alone: {named}.",
    )
