"""How far the prior has moved an answer, and whether that matters.

A vague prior draws each row toward even odds, and a thin row most. An answer that averages many rows narrows
as they add up, while their bias stays; a contrast between a small and a large group then shows an effect
where there is none. So each answer is set beside the same answer under priors centred on the base rates.
"""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from dirinet.checks.variance import expression_gradient
from dirinet.core.arrays import Floats, log
from dirinet.core.limits import current_limits
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.learning.base_rates import HARMLESS_CASES, MATTERS, Role, recentred, recentred_draws
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import Expression, Operation, arithmetic, evaluate, quantiles_of, questions_in
from dirinet.questions.question import Question

_COULD_TIP = 0.1
"""A smaller pull is not asked whether it has moved the interval off "no effect"."""
_TAILS = (0.025, 0.975)


@runtime_checkable
class OtherPrior(Protocol):
    """A posterior beside the one that base-rate priors would give."""

    def centres(self, question: Any) -> Floats:
        """(2,) the answer at the posterior mean, and at the other's."""

    def draws(self, question: Any) -> Floats:
        """Of the posterior itself."""

    def other_draws(self, expression: Expression) -> Floats: ...


class Pull(NamedTuple):
    size: float
    """In posterior standard deviations; positive if the prior has raised the answer."""
    fitted: float
    other: float
    matters: bool
    tipped: tuple[float, float, float] | None = None
    """The value for no effect and the other interval, if that holds it and the fitted one does not."""


def pull_on(expression: Expression, draws: Floats, other: OtherPrior, role: Role = Role.VAGUE) -> Pull:
    null = no_effect(expression)
    (lower, upper) = quantiles_of(draws, *_TAILS)
    fitted, moved = centres = np.broadcast_to(arithmetic(expression, other.centres), 2)
    is_ratio = null == 1 and lower > 0 and centres.min() > 0
    size = (
        _in_deviations(*map(log, (centres, (lower, upper))))
        if is_ratio
        else _in_deviations(centres, (lower, upper))
    )
    pull = Pull(size, float(fitted), float(moved), matters=False)
    if null is None and (role is Role.POOLED or _is_slight(pull)):
        return pull
    cases_moved = (_cases_moved(question, other) for question in questions_in(expression))
    if abs(size) > MATTERS[role] and any(cases > HARMLESS_CASES for cases in cases_moved):
        return pull._replace(matters=True)
    if role is Role.VAGUE and null is not None and abs(size) > _COULD_TIP and not lower <= null <= upper:
        lower, upper = quantiles_of(other.other_draws(expression), *_TAILS)
        if lower <= null <= upper:
            return pull._replace(matters=True, tipped=(null, lower, upper))
    return pull


def no_effect(expression: Expression) -> float | None:
    """What a contrast comes to when all its questions agree: 0 for a difference, 1 for a ratio; else None."""
    if not isinstance(expression, Operation):
        return None
    first, second = np.broadcast_to(arithmetic(expression, lambda _: np.array([0.23, 0.61])), 2)
    return round(float(first), 9) + 0.0 if np.isfinite(first) and abs(first - second) < 1e-9 else None


def _is_slight(pull: Pull) -> bool:
    """Under one standard deviation, and under a tenth of both the answer and its complement."""
    return (
        abs(pull.size) < 1
        and abs(pull.fitted - pull.other) < min(abs(pull.fitted), abs(1 - pull.fitted)) / 10
    )


def _in_deviations(centres: Floats, interval: Floats | tuple[float, float]) -> float:
    """The standard deviation is read from the 95% interval, since a ratio may have none."""
    with np.errstate(all="ignore"):
        shift = centres[0] - centres[1]
        deviation = np.subtract(interval[1], interval[0]) / 3.92
        is_rounding = not abs(shift) > 1e-12 * max(abs(centres[0]), 1e-3) or not deviation > 0
        return 0.0 if is_rounding else float(np.nan_to_num(shift / deviation))


def _cases_moved(question: Question, other: OtherPrior) -> float:
    """The shift in a probability, times the number of cases that would give its variance: p(1 − p)/v − 1."""
    if not question.is_probability:
        return np.inf
    (fitted, moved) = other.centres(question)
    variance = np.nanvar(other.draws(question))
    return abs(fitted - moved) * (fitted * (1 - fitted) / variance - 1) if variance > 0 else 0.0


class RecentredTables(NamedTuple):
    """The `OtherPrior` of one network's posterior, for the rows of one role."""

    solution: Solution
    role: Role

    def centres(self, question: Question) -> Floats:
        try:
            return question.values(np.stack([mean[question.cells] for mean in self._means], axis=1))[0]
        except ImpossibleEvidence:  # by underflow
            return np.full(2, np.nan)

    def draws(self, question: Question) -> Floats:
        return evaluate(question, self.solution).draws

    def other_draws(self, expression: Expression) -> Floats:
        wanted = np.flatnonzero(np.any([q.relevant_cells for q in questions_in(expression)], axis=0))
        size = sum(len(question.cells) for question in questions_in(expression))
        n = int(np.clip(current_limits().memory_bytes // (128 * size), 1, self.solution.n_draws))
        cells, moved = recentred_draws(self.solution, wanted, n)

        def answer(question: Question) -> Floats:
            theta = self.solution.theta(question.cells, slice(n))
            here = np.isin(question.cells, cells)
            theta[here] = moved[np.searchsorted(cells, question.cells[here])]
            return question.values_of_draws(theta, self.solution)

        return arithmetic(expression, answer)

    def most_pulled_table(self, expression: Expression) -> int:
        """The table that does most of the pulling, to first order."""
        mean, other = self._means
        shifts = np.nan_to_num(expression_gradient(expression, mean)[1] * (mean - other))
        moved = recentred(self.solution)[self.role].moved
        return int(
            np.abs(
                np.add.reduceat(shifts[: len(moved)] * moved, self.solution.layout.table_starts[:-1])
            ).argmax()
        )

    @property
    def _means(self) -> tuple[Floats, Floats]:
        mean = self.solution.mean_theta
        other = recentred(self.solution)[self.role].mean
        return mean, np.append(other, mean[len(other) :])
