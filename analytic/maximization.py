"""The best θ for given complete counts: the ML and MAP estimates, and the M step of EM."""

import numpy as np

from dirinet.analytic import finite, rows
from dirinet.core.arrays import Bools, Floats
from dirinet.core.errors import DirinetError
from dirinet.core.priors.rows import FiniteRow, RowDistributions
from dirinet.posterior.problem import Problem


class MaximumLikelihood:
    """The likeliest θ that the prior allows: fixed rows and structural zeros stay, and finite rows choose."""

    def __init__(self, prior: RowDistributions) -> None:
        self.prior = prior
        possible = np.sign(prior.alpha)
        self._even = possible / np.maximum(prior.totals(possible), 1)

    def __call__(self, counts: Floats) -> Floats:
        """The maximum. A row that it does not determine is uniform over its possible states."""
        theta = self._estimate(counts)
        return np.where(np.isnan(theta), self._even, theta)

    def undetermined(self, counts: Floats) -> Bools:
        """(rows,) where the maximum is not unique."""
        flat = np.isnan(self.prior.sums(self._estimate(counts)))
        for row, candidates in self.prior.finite.items():
            scores = self._scores(candidates, counts[self.prior.cells(row)])
            flat[row] = np.isclose(scores, scores.max(), rtol=1e-12, atol=0).sum() > 1
        return flat

    def log_prior(self, log_theta: Floats) -> float:
        """What the objective adds to the log-likelihood."""
        return 0.0

    def _estimate(self, counts: Floats) -> Floats:
        return rows.ml_estimate(self.prior, counts)

    def _scores(self, candidates: FiniteRow, counts: Floats) -> Floats:
        return candidates.log_likelihoods(counts)


class MaximumPosterior(MaximumLikelihood):
    """The posterior's mode."""

    def log_prior(self, log_theta: Floats) -> float:
        """The log prior, without its normalising constant."""
        pulled = np.flatnonzero((self.prior.alpha > 0) & (self.prior.alpha != 1))
        powers = self.prior.alpha[pulled] - 1
        logs = log_theta[pulled]
        # A cell with an exponent below 1 is 0 only if its count makes up exactly the difference.
        total = float(powers @ np.where(powers < 0, logs.clip(-700), logs))
        for row, (candidates, log_weights) in self.prior.finite.items():
            distances = np.abs(candidates - np.exp(log_theta[self.prior.cells(row)])).sum(axis=1)
            total += log_weights[np.argmin(distances)]
        return total

    def _estimate(self, counts: Floats) -> Floats:
        return rows.map_estimate(self.prior, counts)

    def _scores(self, candidates: FiniteRow, counts: Floats) -> Floats:
        return finite.log_joint(candidates, counts)


def refuse_unbounded(problem: Problem) -> None:
    """An error if the posterior density has no maximum.

    Near θ_x = 0 it goes as θ_x^(ψ_x + N − 1), where N counts the cases that cannot do without the cell.
    """
    prior = problem.prior
    data = problem.data
    for cell in np.flatnonzero((prior.alpha > 0) & (prior.alpha + data.counts < 1 - 1e-12)).tolist():
        log_theta = problem.centre.copy()
        log_theta[cell] = -1e4
        count = data.expected_counts(log_theta)[1][cell]
        if prior.alpha[cell] + count < 1 - 1e-12:
            row = problem.layout.describe_row(int(prior.row_of_cell[cell]))
            raise DirinetError(
                f"There is no MAP estimate: in the row {row!r}, {problem.layout.describe_cell(cell)!r} has "
                f"exponent {prior.alpha[cell]:g} and count {count:g}, which sum to less than 1, so the "
                "density has no maximum. Use the posterior mean (`fit(...).mean_network()`), or a prior "
                "whose exponents are at least 1."
            )
