"""What a posterior says about a question, and about arithmetic on questions."""

import numbers
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, log_sum_exp
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.engine.queries import Question
from dirinet.posterior.solution import Solution

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
SHARE_WORTH_A_NOTE, SHARE_THAT_DECIDES = 0.1, 0.499
"""Of an answer that rests on rows with no data."""

CONSTANT, LINEAR, NONLINEAR = range(3)


class Operation(NamedTuple):
    symbol: str
    left: "Expression"
    right: "Expression"


class Quantity(ABC):
    """A function of the tables and nodes that stands in an answer where a `Question` may.

    Here θ is the cells, followed by the parameters of the nodes.
    """

    network: Network
    variables: set[str]
    event: Sequence[int]
    """The variables that it is about."""
    cells: Ints
    """The places of θ that it reads, in increasing order."""
    is_probability: bool

    @property
    @abstractmethod
    def is_smooth(self) -> bool:
        """False if it rests on simulated cases, which change by steps."""

    @property
    @abstractmethod
    def relevant_cells(self) -> Bools:
        """Of the tables."""

    @abstractmethod
    def values(self, theta: Floats) -> Floats:
        """As `Question.values`."""

    @abstractmethod
    def answer(self, solution: Solution) -> "Values": ...

    def under(self, theta: Floats) -> tuple[float, tuple[str, ...]]:
        """At one whole θ, with any notes."""
        return float(self.values(theta[self.cells, None])[0, 0]), ()

    def values_of_draws(self, theta: Floats, solution: Solution) -> Floats:
        """The answer at points that stand for the solution's draws, with any randomness of its own."""
        return self.values(theta)[0]

    @property
    def in_population(self) -> "Leaf":
        """What it estimates, as a function of θ alone."""
        return self


type Leaf = Question | Quantity
type Expression = Leaf | float | Operation


class Values(NamedTuple):
    draws: Floats
    """The answer at each draw of θ; NaN where it is undefined."""
    predictive: float
    is_exact: bool = True
    """Whether `predictive` is a forecast, and free of Monte Carlo error."""
    prior_share: float = 0.0
    """How much of the answer rests on rows that have no data."""
    notes: tuple[str, ...] = ()
    form: int = LINEAR
    """How it depends on its questions. Expectations pass through linear arithmetic only: E[x²] ≠ E[x]²."""


def fold[T](
    expression: Expression,
    of_question: Callable[[Leaf], T],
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


def arithmetic(expression: Expression, of_question: Callable[[Leaf], Any]) -> Any:
    """The expression's value, given a number or an array for each question."""
    with np.errstate(all="ignore"):
        return fold(expression, of_question, np.float64, lambda symbol, a, b: OPERATIONS[symbol](a, b))


def value_at(expression: Expression, theta: Floats) -> float:
    """At one whole θ."""
    return float(arithmetic(expression, lambda leaf: leaf.values(theta[leaf.cells, None])[0, 0]))


def questions_in(expression: Expression) -> list[Leaf]:
    found: list[Leaf] = []
    fold(expression, found.append, lambda _: None, lambda *_: None)
    return found


def evaluate(expression: Expression, solution: Solution) -> Values:
    return fold(expression, lambda q: _answer(q, solution), lambda x: constant(x, solution.n_draws), combine)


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


def emptiness(prior: RowDistributions, counts: Floats) -> Floats:
    """(cells,) how far each cell's row is without data: 1 up to half a case, falling to 0 at one case.

    A case with a gap leaves a sliver of itself in every row that it might have used, and teaches them little.
    """
    empty = np.clip(2 - 2 * prior.totals(counts), 0, 1)
    return np.where((empty > 1e-9) & prior.free[prior.row_of_cell], empty, 0.0)


def share_lost(whole: Floats, rest: Floats) -> float:
    """The chance that a case uses an empty row, from a question's `log_parts` with and without those rows.

    It is taken given the evidence, and given the event too, which matters when that is rare. The larger
    counts.
    """
    possible = whole > -np.inf
    return float(-np.expm1(rest[possible] - whole[possible]).min()) + 0.0


def _answer(leaf: Leaf, solution: Solution) -> Values:
    values = _from_tables(leaf, solution) if isinstance(leaf, Question) else leaf.answer(solution)
    share, notes = _resting_on_prior(leaf, solution)
    return values._replace(prior_share=share, notes=notes + values.notes)


def _from_tables(question: Question, solution: Solution) -> Values:
    """The draws are P_θ(event | evidence). The predictive is E[P_θ(event, evidence)] / E[P_θ(evidence)]."""
    cells = question.cells
    label_free = question.variables.isdisjoint(solution.problem.hidden)
    terms = solution.term_means(cells, label_free=label_free)
    source = solution.drawn_for(question.variables)
    parts = np.hstack([_log_parts(question, source, draws) for draws in source.runs(len(cells))])
    if np.isneginf(parts[1]).all():
        exact = solution.mean[cells, None] if terms is None else terms[1]
        question.log_parts(exact)  # raises, if the evidence is impossible and not merely rare
        raise DirinetError(
            f"The evidence in {question} is possible only under candidates that none of the "
            f"{solution.n_draws:,} draws chose, so it has no interval. Fit with more draws."
        )
    weighted = parts if terms is None else question.log_parts(terms[1]) + log(terms[0])
    joint, evidence = log_sum_exp(weighted, axis=1)
    with np.errstate(invalid="ignore"):
        draws = np.exp(parts[0] - parts[1])
    return Values(draws, float(np.exp(joint - evidence)), terms is not None)


def _log_parts(question: Question, source: Solution, draws: slice) -> Floats:
    try:
        return question.log_parts(
            source.theta(question.cells, draws), lambda: source.log_theta(question.cells, draws)
        )
    except ImpossibleEvidence:
        return np.full((2, draws.stop - draws.start), -np.inf)


def _resting_on_prior(leaf: Leaf, solution: Solution) -> tuple[float, tuple[str, ...]]:
    layout = solution.layout
    mean = solution.mean
    empty = emptiness(solution.problem.prior, solution.counts) * leaf.relevant_cells
    if not empty.any():
        return 0.0, ()
    if isinstance(leaf, Question):
        share = share_lost(*leaf.log_parts(np.stack([mean, mean * (1 - empty)], axis=1)[leaf.cells]).T)
    else:
        thinned = np.append(mean * (1 - empty), solution.mean_theta[len(mean) :])
        value, evidence = leaf.values(np.stack([solution.mean_theta, thinned], axis=1)[leaf.cells])
        joint = evidence + (log(np.nan_to_num(value)) if leaf.is_probability else 0.0)
        share = max(share_lost(*np.array([joint, evidence]).T), 0.0)
    if share < SHARE_WORTH_A_NOTE:
        return share, ()
    uses = leaf.uses(mean).max(axis=0) if isinstance(leaf, Question) else 1.0
    used = np.bincount(layout.row_of_cell, uses * empty)
    rows = np.argsort(-used, kind="stable")[: np.count_nonzero(used)]
    named = listing(
        map(layout.describe_row, rows.tolist()), most=1 if len(layout.describe_row(rows[0])) > 40 else 3
    )
    how_much = "next to no data" if solution.counts[empty > 0].any() else "no data"
    return share, note_on_share(share, leaf, f"{how_much}, and so on the prior: {named}")


def note_on_share(share: float, question: object, rows: str) -> tuple[str]:
    text = f"{share:.0%} of {question} rests on rows with {rows}."
    return (Note(text) if share >= SHARE_THAT_DECIDES else text,)
