"""What a posterior says about a question, and about arithmetic on questions."""

import numbers
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import Note, listing
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import emptiness
from dirinet.questions.question import CONSTANT, NONLINEAR, Question, Values

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
SHARE_WORTH_A_NOTE, SHARE_THAT_DECIDES = 0.1, 0.499
"""Of an answer that rests on rows with no data."""


class Operation(NamedTuple):
    symbol: str
    left: "Expression"
    right: "Expression"


type Expression = Question | float | Operation


def fold[T](
    expression: Expression,
    of_question: Callable[[Question], T],
    of_number: Callable[[float], T],
    of_operation: Callable[[str, T, T], T],
) -> T:
    """Work up from the leaves, visiting each part once. A sum of many answers is too deep for recursion."""
    done: dict[int, T] = {}
    waiting = [expression]
    while waiting:
        part: Any = waiting.pop()
        if id(part) in done:
            continue
        if not isinstance(part, Operation):
            done[id(part)] = (of_number if isinstance(part, numbers.Real) else of_question)(part)
        elif id(part.left) in done and id(part.right) in done:
            done[id(part)] = of_operation(part.symbol, done[id(part.left)], done[id(part.right)])
        else:
            waiting += [part, part.right, part.left]
    return done[id(expression)]


def arithmetic(expression: Expression, of_question: Callable[[Question], Any]) -> Any:
    """The expression's value, given a number or an array for each question."""
    with np.errstate(all="ignore"):
        return fold(expression, of_question, np.float64, lambda symbol, a, b: OPERATIONS[symbol](a, b))


def value_at(expression: Expression, theta: Floats) -> float:
    """At one whole θ."""
    return float(arithmetic(expression, lambda question: question.values(theta[question.cells, None])[0, 0]))


def questions_in(expression: Expression) -> list[Question]:
    found: list[Question] = []
    fold(expression, found.append, lambda _: None, lambda *_: None)
    return found


def evaluate(expression: Expression, solution: Solution | None) -> Values:
    """Under a posterior, or else under the network's own tables."""
    n_draws = solution.n_draws if solution else 1
    return fold(expression, lambda q: _answer(q, solution), lambda x: constant(x, n_draws), combine)


def constant(value: float, n_draws: int) -> Values:
    return Values(np.full(n_draws, value), value, form=CONSTANT)


def combine(symbol: str, left: Values, right: Values) -> Values:
    """The arithmetic, draw by draw, and on the predictives."""
    with np.errstate(all="ignore"):
        draws = OPERATIONS[symbol](left.draws, right.draws)
        predictive = float(OPERATIONS[symbol](np.float64(left.predictive), right.predictive))
    form = max(left.form, right.form)
    is_scaling = (symbol == "*" and left.form == CONSTANT) or (
        symbol in ("*", "/") and right.form == CONSTANT
    )
    if form != CONSTANT and not (symbol in ("+", "-") or is_scaling):
        form = NONLINEAR
    is_exact = left.is_exact and right.is_exact and form != NONLINEAR
    notes = tuple(dict.fromkeys(left.notes + right.notes))
    return Values(draws, predictive, is_exact, max(left.prior_share, right.prior_share), notes, form)


def quantiles_of(draws: Floats, *probs: float) -> list[float]:
    """Quantiles of the draws that are defined."""
    defined = draws[~np.isnan(draws)]
    method: Any = "linear" if np.isfinite(defined).all() else "inverted_cdf"
    return np.quantile(defined, probs, method=method).tolist() if len(defined) else [np.nan] * len(probs)


def tail_index(draws: Floats) -> float:
    """Hill's estimate of k in P(|x| > t) ~ t^(−1/k). The variance is infinite from k = ½, the mean from 1."""
    sizes = np.sort(np.abs(draws[~np.isnan(draws)]))
    if np.isinf(sizes).any():
        return np.inf
    tail = sizes[-int(min(len(sizes) / 5, 3 * np.sqrt(len(sizes)))) - 1 :]
    return float(np.log(tail[1:] / tail[0]).mean()) if len(tail) > 1 and tail[0] > 0 else 0.0


def share_lost(whole: Floats, rest: Floats) -> float:
    """The chance that a case uses an empty row, from a question's `log_parts` with and without those rows.

    It is taken given the evidence, and given the event too, which matters when that is rare. The larger
    counts.
    """
    possible = whole > -np.inf
    return float(-np.expm1(rest[possible] - whole[possible]).min()) + 0.0


def _answer(question: Question, solution: Solution | None) -> Values:
    values = question.answer(solution)
    share, notes = _resting_on_prior(question, solution) if solution else (0.0, ())
    return values._replace(prior_share=share, notes=notes + values.notes)


def _resting_on_prior(question: Question, solution: Solution) -> tuple[float, tuple[str, ...]]:
    layout = solution.layout
    mean = solution.mean
    empty = emptiness(solution.problem.prior, solution.counts) * question.relevant_cells
    if not empty.any():
        return 0.0, ()
    thinned = np.append(mean * (1 - empty), solution.mean_theta[len(mean) :])
    value, evidence = question.values(np.stack([solution.mean_theta, thinned], axis=1)[question.cells])
    joint = evidence + (log(np.nan_to_num(value)) if question.is_probability else 0.0)
    share = max(share_lost(*np.array([joint, evidence]).T), 0.0)
    if share < SHARE_WORTH_A_NOTE:
        return share, ()
    if not solution.problem.data.n_cases:
        return share, ("There is no data, so it rests on the prior alone.",)
    used = np.bincount(layout.row_of_cell, question.uses(mean) * empty)
    rows = np.argsort(-used, kind="stable")[: np.count_nonzero(used)]
    named = listing(
        map(layout.describe_row, rows.tolist()), most=1 if len(layout.describe_row(rows[0])) > 40 else 3
    )
    how_much = "next to no data" if solution.counts[empty > 0].any() else "no data"
    return share, note_on_share(share, question, f"{how_much}, and so on the prior: {named}")


def note_on_share(share: float, question: object, rows: str) -> tuple[str]:
    text = f"{share:.0%} of {question} rests on rows with {rows}."
    return (Note(text) if share >= SHARE_THAT_DECIDES else text,)
