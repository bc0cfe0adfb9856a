"""How far a prior that the user chose has moved an answer, and whether that matters.

A vague prior draws each row toward even odds, and a thin row most. An answer that averages many rows narrows
as they add up, while their bias stays; a contrast between a small and a large group then shows an effect
where there is none. So the answer is set beside the one that priors centred on the base rates would give.
"""

from typing import NamedTuple

import numpy as np

from dirinet.checks.variance import expression_gradient
from dirinet.core.arrays import Bools, Floats, log
from dirinet.core.network.layout import Table
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.learning.identifiability import even_rows, firm_rows
from dirinet.posterior.caching import once_for_each
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import Expression, Operation, arithmetic, evaluate, quantiles_of, questions_in
from dirinet.questions.question import Question

_MATTERS = 0.5
"""In posterior standard deviations."""
_HARMLESS_CASES = 1.5
"""One row's prior is worth up to a case. Next to a count of 0 that is a standard deviation, yet harmless."""


class Pull(NamedTuple):
    size: float = 0.0
    """In posterior standard deviations; positive if the prior has raised the answer."""
    fitted: float = np.nan
    other: float = np.nan
    table: Table | None = None
    """If the pull matters, the table that does most of it."""
    is_stated: bool = False
    """Whether that is through priors that say something of their own rows, and so were meant to pull."""


def pull_on(expression: Expression, draws: Floats, solution: Solution) -> Pull:
    mean = solution.mean_theta
    other = _mean_at_base_rates(solution)
    questions = questions_in(expression)
    if not any((mean[question.cells] != other[question.cells]).any() for question in questions):
        return Pull()

    def centres_of(question: Question) -> Floats:
        try:
            return question.values(np.column_stack([mean[question.cells], other[question.cells]]))[0]
        except ImpossibleEvidence:  # by underflow
            return np.full(2, np.nan)

    def is_moved(question: Question) -> bool:
        """By more than a few cases, of as many as would give its variance: p(1 − p)/v − 1."""
        fitted, moved = centres_of(question)
        variance = np.nanvar(evaluate(question, solution).draws)
        shift = abs(fitted - moved) * (fitted * (1 - fitted) - variance)
        return not question.is_probability or bool(shift > _HARMLESS_CASES * variance > 0)

    null = no_effect(expression)
    fitted, moved = np.broadcast_to(arithmetic(expression, centres_of), 2).tolist()
    lower, upper = quantiles_of(draws, 0.025, 0.975)
    points = np.array([fitted, moved, lower, upper])
    size = _in_deviations(*(log(points) if null == 1 and points.min() > 0 else points))
    shift = fitted - moved
    is_slight = null is None and abs(size) < 1 and abs(shift) < min(abs(fitted), abs(1 - fitted)) / 10
    is_tipped = null is not None and not lower <= null <= upper and lower <= null + shift <= upper
    pull = Pull(size, fitted, moved)
    if not (is_tipped or (abs(size) > _MATTERS and not is_slight and any(map(is_moved, questions)))):
        return pull
    layout = solution.layout
    shifts = np.nan_to_num(expression_gradient(expression, mean)[1] * (mean - other))[: layout.n_cells]
    table = layout.tables[np.abs(np.add.reduceat(shifts, layout.table_starts[:-1])).argmax()]
    rows = solution.problem.prior.select(np.r_[table.rows])
    stated, vague = np.abs(np.bincount(_vague_rows(rows), rows.sums(shifts[table.cells]), 2))
    return pull._replace(table=table, is_stated=stated > vague)


def _in_deviations(fitted: float, other: float, lower: float, upper: float) -> float:
    """The standard deviation is read from the 95% interval, since a ratio may have none."""
    with np.errstate(all="ignore"):
        is_rounding = not abs(fitted - other) > 1e-12 * max(abs(fitted), 1e-3) or not upper > lower
        return 0.0 if is_rounding else float(np.nan_to_num(3.92 * (fitted - other) / (upper - lower)))


def no_effect(expression: Expression) -> float | None:
    """What a contrast comes to when all its questions agree: 0 for a difference, 1 for a ratio; else None."""
    if not isinstance(expression, Operation):
        return None
    first, second = np.broadcast_to(arithmetic(expression, lambda _: np.array([0.23, 0.61])), 2)
    return round(float(first), 9) + 0.0 if np.isfinite(first) and abs(first - second) < 1e-9 else None


def base_rate_exponents(solution: Solution, skipped: set[str]) -> Floats:
    """(cells,) each Dirichlet row centred on the shares of the states in all its table's rows together.

    A vague row keeps its strength, and any other is worth one case at most. States that a row rules out stay
    so. The table of a hidden variable is left alone, since its labels may be arbitrary.
    """
    prior = solution.problem.prior
    alpha = prior.alpha.copy()
    for table in solution.layout.tables:
        if table.name in skipped or table.name in solution.problem.hidden:
            continue
        rows = prior.select(np.r_[table.rows])
        strengths = rows.sums(rows.alpha)
        strengths = np.where(_vague_rows(rows), strengths, np.minimum(strengths, 1))
        rates = (solution.counts[table.cells] + rows.centre / table.n_rows).reshape(table.n_rows, -1)
        rates = np.tile(rates.sum(axis=0), table.n_rows) * (rows.alpha > 0)
        centred = strengths[rows.row_of_cell] * rates / np.maximum(rows.totals(rates), 1e-300)
        alpha[table.cells] = np.where((rows.kind == Kind.DIRICHLET)[rows.row_of_cell], centred, rows.alpha)
    return alpha


def _vague_rows(prior: RowDistributions) -> Bools:
    """For one table, the Dirichlet rows whose prior says nothing about the parents.

    An even row that is as strong as a firm one beside it was stated too, as an expert's "fifty-fifty" is.
    """
    dirichlet = prior.kind == Kind.DIRICHLET
    centres = prior.centre.reshape(len(dirichlet), -1)[dirichlet]
    is_shared = len(centres) > 1 and np.abs(centres - centres[0]).max() < 1e-9
    strengths = prior.sums(prior.alpha)
    is_stated = np.isin(strengths.round(6), strengths[dirichlet & firm_rows(prior)].round(6))
    return dirichlet & (is_shared | (even_rows(prior) & ~is_stated))


@once_for_each
def _mean_at_base_rates(solution: Solution) -> Floats:
    """(ψ′_x + N_x) / (ψ′ + N). With gaps, the expected counts stand for N, which understates the change."""
    problem = solution.problem
    prior = problem.prior
    alpha = base_rate_exponents(solution, {*problem.open_tables, *problem.model.covariates})
    moved = np.flatnonzero(prior.totals(np.abs(alpha - prior.alpha)) * prior.alpha)
    mean = solution.mean_theta.copy()
    if len(moved):
        mean[moved] *= (alpha + solution.counts)[moved] / (prior.alpha + solution.counts)[moved]
        mean[moved] /= prior.totals(mean[: len(alpha)])[moved]
    return mean
