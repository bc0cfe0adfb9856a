"""Each row's part in the variance of an answer, to first order.

Near the posterior mean an answer is f ≈ f(m) + Σ_r g_r·(θ_r − m_r), with one term for each row. Row r's part
is Cov(g_r·θ_r, g·θ), so the parts add up to the variance of that sum. For a row that is independent of the
others this is g_rᵀ Cov(θ_r) g_r (Van Allen, Singh, Greiner and Hooper, *Quantifying the uncertainty of a
belief net response*, 2008). Rows that gaps tie together have covariances, so a part can be negative.
"""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.engine.queries import Question
from dirinet.core.posterior.blocks import Conjugate
from dirinet.core.posterior.solution import Solution
from dirinet.learning.answers import OPERATIONS, Expression, fold


def expression_gradient(expression: Expression, theta: Floats) -> tuple[float, Floats]:
    """The value of arithmetic on questions at θ, and its gradient there, by the chain rule."""
    zeros = np.zeros(len(theta))
    return fold(
        expression, lambda q: _question_gradient(q, theta), lambda x: (np.float64(x), zeros), _chained
    )


def _chained(symbol: str, left: tuple[float, Floats], right: tuple[float, Floats]) -> tuple[float, Floats]:
    (a, da), (b, db) = left, right
    with np.errstate(all="ignore"):
        value = OPERATIONS[symbol](np.float64(a), b)
        slopes = {
            "+": (1, 1),
            "-": (1, -1),
            "*": (b, a),
            "/": (1 / b, -value / b),
            "**": (b * a ** (b - 1), value * np.log(a)),
        }[symbol]
        return value, np.where(da != 0, slopes[0] * da, 0.0) + np.where(db != 0, slopes[1] * db, 0.0)


def _question_gradient(question: Question, theta: Floats) -> tuple[float, Floats]:
    """The answer at θ, and its gradient there, from one reverse pass. Cells at 0 get 0."""
    value = np.float64(question.probability(theta))
    if value == 0:
        return value, np.zeros(len(theta))
    with_event, without = question.uses(theta)
    moved = (with_event - without) * question.relevant_cells
    return value, value * np.divide(moved, theta, out=np.zeros(len(theta)), where=theta > 0)


def row_variances(solution: Solution, gradient: Floats) -> Floats:
    """(rows,) the parts: in closed form for independent rows, and from the draws within a block."""
    parts, layout = independent_variances(solution.conjugate, gradient), solution.layout
    for block in solution.blocks:
        if len(cells := block.cells[gradient[block.cells] != 0]):
            terms = gradient[cells, None] * solution.theta(cells)
            terms -= terms.mean(axis=1, keepdims=True)
            covariances = terms @ terms.sum(axis=0) / max(solution.n_draws - 1, 1)
            parts += np.bincount(layout.row_of_cell[cells], covariances, layout.n_rows)
    return parts


def variance_explained(solution: Solution, gradient: Floats, draws: Floats) -> float:
    """The squared correlation of g·θ with the answer's `draws`, or with their logarithms if that is higher.

    The parts' shares are the same for an answer and for its logarithm, so either scale will do.
    """
    cells, finite = np.flatnonzero(gradient), np.isfinite(draws)
    linear, draws = (gradient[cells] @ solution.theta(cells))[finite], draws[finite]
    if len(draws) < 2 or not np.ptp(linear) or not np.ptp(draws):
        return 0.0
    scales = [draws, *([np.log(draws)] if (draws > 0).all() else [])]
    return max(float(np.corrcoef(linear, values / np.abs(values).max())[0, 1]) ** 2 for values in scales)


def independent_variances(conjugate: Conjugate, gradient: Floats) -> Floats:
    """For a Dirichlet row with mean m and strength ψ: Σ_x m_x (g_x − m·g)² / (ψ + 1)."""
    rows, mean, _ = conjugate
    centred = gradient - rows.totals(mean * gradient)
    spreads = rows.sums(np.where(rows.alpha > 0, mean * centred**2, 0.0))
    variances = spreads / (rows.sums(rows.alpha) + 1)
    for row, finite in rows.finite.items():
        variances[row] = np.exp(finite.log_weights) @ (finite.candidates @ centred[rows.cells(row)]) ** 2
    return variances
