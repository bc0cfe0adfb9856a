"""The exact distribution of one cell."""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.priors.rows import Kind, RowDistributions


class BetaMixture(NamedTuple):
    """Σ weight · Beta(a, b)."""

    weights: Floats
    a: Floats
    b: Floats

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import betainc

        return betainc(self.a, self.b, np.asarray(x)[..., None]) @ self.weights

    def quantile(self, prob: float) -> float:
        from scipy.optimize import brentq
        from scipy.special import betaincinv

        if len(self.weights) == 1:
            return float(betaincinv(self.a[0], self.b[0], prob))
        lowest = np.log(np.finfo(float).tiny)
        if self.cdf(np.exp(lowest)) >= prob:
            return 0.0
        return float(np.exp(brentq(lambda at: self.cdf(np.exp(at)) - prob, lowest, 0.0, xtol=1e-14)))


class Atoms(NamedTuple):
    """A finite distribution on increasing `values`."""

    weights: Floats
    values: Floats

    def cdf(self, x: Floats) -> Floats:
        return (self.values <= np.asarray(x)[..., None]) @ self.weights

    def quantile(self, prob: float) -> float:
        return float(self.values[np.searchsorted(np.cumsum(self.weights)[:-1], prob)])


type Marginal = BetaMixture | Atoms


def cell_marginal(rows: RowDistributions, cell: int, weights: Floats | None = None) -> Marginal:
    """The distribution of a cell under `rows`, or under a batch whose terms have these `weights`."""
    weights = np.ones(1) if weights is None else weights
    row = int(rows.row_of_cell[cell])
    within = rows.cells(row)
    at = cell - rows.starts[row]
    if rows.kind[row] == Kind.FINITE:
        candidates, log_weights = rows.finite[row]
        values, group = np.unique(candidates[:, at], return_inverse=True)
        return Atoms(np.bincount(group, np.exp(log_weights).reshape(len(group), -1) @ weights), values)
    alpha = rows.alpha[within].reshape(-1, len(weights))
    if not alpha[at, 0]:
        return Atoms(np.ones(1), rows.fixed[cell : cell + 1])
    pairs, group = np.unique(alpha[at] + 1j * np.delete(alpha, at, axis=0).sum(axis=0), return_inverse=True)
    return BetaMixture(np.bincount(group, weights), pairs.real, pairs.imag)


def row_quantiles(rows: RowDistributions, prob: float) -> Floats:
    """(cells,) a quantile of every cell of independent rows. A Dirichlet's cell is Beta(ψ_x, ψ − ψ_x)."""
    from scipy.special import betaincinv

    quantiles = rows.fixed.copy()
    live = rows.alpha > 0
    rest = rows.totals(rows.alpha) - rows.alpha
    quantiles[live] = np.where(rest[live] > 0, betaincinv(rows.alpha[live], rest[live], prob), 1.0)
    for row in rows.finite:
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            quantiles[cell] = cell_marginal(rows, cell).quantile(prob)
    return quantiles
