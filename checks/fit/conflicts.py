"""Rows whose posterior does not predict their own counts: a fixed row or a firm prior that the data denies.

The discrepancy is G² = 2 Σ_x N_x log(N_x / Nθ_x). In a replicate drawn given θ it is close to χ², so the
posterior predictive p-value is the mean, over draws of θ, of the χ² tail at the data's G². With gaps the
counts are expected ones, which lean towards the model and make the check cautious.
"""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log, spans
from dirinet.posterior.solution import Solution

_DRAWS = 200


class RowChecks(NamedTuple):
    """One entry for each row that has cases, the worst first."""

    rows: Ints
    p: Floats
    """Multiplied by the number of rows (Bonferroni)."""


class Conflict(NamedTuple):
    cell: int
    held: float
    shown: float


def check_rows(solution: Solution, rng: np.random.Generator) -> RowChecks:
    from scipy.special import chdtrc

    prior = solution.problem.prior
    counts = solution.counts
    freedom = prior.sums(prior.possible.astype(float)) - 1
    rows = np.flatnonzero((prior.sums(counts) >= 1) & (freedom > 0))
    if not len(rows):
        return RowChecks(rows, np.zeros(0))
    cells = spans(prior.starts, rows)
    chosen = solution.conjugate.rows.select(rows)
    log_theta = chosen.log_draws(rng, _DRAWS)
    dependent = solution.block_of_cell[cells] >= 0
    log_theta[dependent] = solution.log_theta(cells[dependent])[
        :, rng.integers(solution.n_draws, size=_DRAWS)
    ]
    seen = counts[cells] > 1e-9
    terms = np.zeros(log_theta.shape)
    log_shares = log(counts[cells] / chosen.totals(counts[cells]))
    terms[seen] = 2 * counts[cells][seen, None] * (log_shares[seen, None] - log_theta[seen])
    p = chdtrc(freedom[rows, None], np.maximum(chosen.sums(terms), 0)).mean(axis=1)
    order = np.argsort(p, kind="stable")
    return RowChecks(rows[order], np.minimum(p[order] * len(rows), 1.0))


def worst_cell(solution: Solution, row: int) -> Conflict:
    """The cell of a row that the cases show most beyond what the posterior holds."""
    cells = solution.problem.prior.cells(row)
    shares = solution.counts[cells] / solution.counts[cells].sum()
    mean = solution.mean[cells]
    at = int(np.argmax(np.sqrt(shares) - np.sqrt(mean)))
    return Conflict(cells.start + at, float(mean[at]), float(shares[at]))
