"""Each row's part in the variance of an answer, to first order.

Near the posterior mean an answer is f ≈ f(m) + Σ_r g_r·(θ_r − m_r), with one term for each row. Row r's part
is Cov(g_r·θ_r, g·θ), so the parts add up to the variance of that sum. For a row that is independent of the
others this is g_rᵀ Cov(θ_r) g_r (Van Allen, Singh, Greiner and Hooper, *Quantifying the uncertainty of a
belief net response*, 2008). Rows that gaps tie together have covariances, so a part can be negative.
"""

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.posterior.blocks import Conjugate
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import OPERATIONS, Expression, fold


def expression_gradient(expression: Expression, theta: Floats) -> tuple[float, Floats]:
    """The value of arithmetic on questions at θ, and its gradient there, by the chain rule."""
    zeros = np.zeros(len(theta))
    return fold(
        expression, lambda question: question.gradient(theta), lambda x: (np.float64(x), zeros), _chained
    )


def _chained(symbol: str, left: tuple[float, Floats], right: tuple[float, Floats]) -> tuple[float, Floats]:
    a, da = left
    b, db = right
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


def row_variances(solution: Solution, gradient: Floats) -> Floats:
    """The parts of the rows, and then of the nodes: in closed form for independent rows, else from the
    draws."""
    layout = solution.layout
    nodes = layout.n_rows + np.repeat(np.arange(len(layout.nodes)), np.diff(layout.node_starts))
    owner = np.append(layout.row_of_cell, nodes)
    parts = np.append(
        independent_variances(solution.conjugate, gradient[: layout.n_cells]), np.zeros(len(layout.nodes))
    )
    for places in (
        *(block.cells for block in solution.blocks),
        *(np.r_[layout.parameters(i)] for i in solution.nodes),
    ):
        if len(cells := places[gradient[places] != 0]):
            total = _linear_part(solution, gradient, cells)
            total -= total.mean()
            covariances = sum(solution.theta(cells, run) @ total[run] for run in solution.runs(len(cells)))
            parts += np.bincount(
                owner[cells], gradient[cells] * covariances / max(solution.n_draws - 1, 1), len(parts)
            )
    return parts


def variance_explained(solution: Solution, gradient: Floats, draws: Floats) -> float:
    """The squared correlation of g·θ with the answer's `draws`, or with their logarithms if that is higher.

    The parts' shares are the same for an answer and for its logarithm, so either scale will do.
    """
    cells = np.flatnonzero(gradient)
    finite = np.isfinite(draws)
    linear = _linear_part(solution, gradient, cells)[finite]
    draws = draws[finite]
    if len(draws) < 2 or not np.ptp(linear) or not np.ptp(draws):
        return 0.0
    scales = [draws, *([np.log(draws)] if (draws > 0).all() else [])]
    return max(float(np.corrcoef(linear, values / np.abs(values).max())[0, 1]) ** 2 for values in scales)


def _linear_part(solution: Solution, gradient: Floats, cells: Ints) -> Floats:
    """(draws,) g·θ over these cells."""
    return np.concatenate([gradient[cells] @ solution.theta(cells, run) for run in solution.runs(len(cells))])


def independent_variances(conjugate: Conjugate, gradient: Floats) -> Floats:
    """For a Dirichlet row with mean m and strength ψ: Σ_x m_x (g_x − m·g)² / (ψ + 1)."""
    rows, mean, _ = conjugate
    centred = gradient - rows.totals(mean * gradient)
    spreads = rows.sums(np.where(rows.alpha > 0, mean * centred**2, 0.0))
    variances = spreads / (rows.sums(rows.alpha) + 1)
    for row, finite in rows.finite.items():
        variances[row] = np.exp(finite.log_weights) @ (finite.candidates @ centred[rows.cells(row)]) ** 2
    return variances
