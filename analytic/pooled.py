"""What is closed about pooled rows, given complete counts. `Pool` states the prior.

Given the shared state, each row is the textbook's Dirichlet, with the exponents α = s·μ. So it integrates
out, and leaves the Dirichlet-multinomial likelihood of `dirichlet.log_marginal_likelihood` for the state.
This file has that likelihood's derivatives, and Laplace's approximation to the state's posterior.

Arrays have a line for each row that has cases; the other rows say nothing about the state.
"""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import digamma, gammaln, softmax

from dirinet.core.arrays import Floats, chunks, spans
from dirinet.core.priors.pools import FREEDOM, SCALE, Pool
from dirinet.core.priors.rows import Kind, RowDistributions

_MOST_ROUNDS = 40
GRID = np.linspace(-3.6, 3.6, 9)
"""Of log s, in standard deviations."""
_STRIDES = np.array([0, 0.1, 0.5, 1, 2])


def log_likelihood(alpha: Floats, counts: Floats) -> Floats:
    """Σ over the rows of log[Γ(s)/Γ(s + N) · ∏_x Γ(α_x + N_x)/Γ(α_x)], for `alpha` (..., rows, states)."""
    strength = alpha.sum(axis=-1)
    by_row = gammaln(strength) - gammaln(strength + counts.sum(axis=1))
    seen = alpha[..., counts > 0]
    return by_row.sum(axis=-1) + (gammaln(seen + counts[counts > 0]) - gammaln(seen)).sum(axis=-1)


def derivatives(pool: Pool, alpha: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """In each row's contrasts: the slopes (..., rows, lines), and the information (..., lines, lines).

    ∂/∂ log α_x is α_x (ψ(α_x + N_x) − ψ(α_x)), which is like a count, and never more than N_x. A state whose
    part in the information would be negative is given none.
    """
    seen = counts > 0
    before = alpha[..., seen]
    after = before + counts[seen]
    pull = np.zeros(alpha.shape)
    bend = np.zeros(alpha.shape)
    pull[..., seen] = before * (digamma(after) - digamma(before))
    bend[..., seen] = _squared_trigamma(before) - (before / after) ** 2 * _squared_trigamma(after)
    shares = alpha / alpha.sum(axis=-1, keepdims=True)
    excess = pull - shares * pull.sum(axis=-1, keepdims=True)
    apart = pool.contrasts - (shares @ pool.contrasts)[..., None, :]
    return excess @ pool.contrasts, (apart.mT * np.maximum(bend - excess, 0)[..., None, :]) @ apart


def _squared_trigamma(x: Floats) -> Floats:
    """x² ψ′(x), to 10⁻⁴, by its recurrence and its series. SciPy's takes fifty times as long."""
    y = 1 / (x + 2)
    return 1 + (x / (x + 1)) ** 2 + x * x * y * (1 + y * (1 / 2 + y * (1 / 6 - y * y / 30)))


def information(left: Floats, by_row: Floats, right: Floats) -> Floats:
    """Between the coefficients of two sets of columns, from the information of each row."""
    *batch, n_rows, lines, _ = by_row.shape
    products = by_row[..., None, :] * right[:, None, :, None]
    products = left.T @ products.reshape(*batch, n_rows, lines * right.shape[1] * lines)
    return products.reshape(*batch, left.shape[1] * lines, right.shape[1] * lines)


class Laplace(NamedTuple):
    """log s ~ Normal(mean, sd²), and given s the coefficients are normal: basis · Normal(shift, width²).

    Where s is large the rows lie close to the regression, so the counts say more about its coefficients, and
    draw them further from the prior. So the shifts and widths are interpolated along the `GRID` of log s.
    """

    mean: float
    sd: float
    basis: Floats
    shifts: Floats
    """(points of the grid, directions of the basis), like `widths`."""
    widths: Floats

    def state(self, z: Floats) -> Floats:
        """From standard normal coordinates."""
        shifts, widths = (_interpolated(GRID, own, z[:1])[0] for own in (self.shifts, self.widths))
        return np.append(self.mean + self.sd * z[0], self.basis @ (shifts + widths * z[1:]))

    @property
    def centre(self) -> Floats:
        return self.state(np.zeros(1 + len(self.basis)))

    @property
    def log_volume(self) -> float:
        """Minus the log density at the centre, where the widths are 1."""
        of_normal = (1 + len(self.basis)) * math.log(2 * math.pi) / 2
        return math.log(self.sd) + np.linalg.slogdet(self.basis)[1] + of_normal


def _interpolated(grid: Floats, values: Floats, at: Floats) -> Floats:
    """The lines of `values` belong to an even grid, and stay as they are past its ends."""
    place = np.clip((at - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1)
    return np.maximum(1 - np.abs(place[:, None] - np.arange(len(grid))), 0) @ values


def laplace(pool: Pool, counts: Floats) -> Laplace:
    """From the pool's `counts` (rows, states). Choosing terms ends with the fit that sampling starts with, so
    the last one is kept."""
    key = hash(counts.tobytes())
    if (last := _last_fits.get(pool)) is None or last[0] != key:
        last = _last_fits[pool] = key, _fitted(pool, counts)
    return last[1]


_last_fits = WeakKeyDictionary[Pool, tuple[int, Laplace]]()


def _fitted(pool: Pool, counts: Floats) -> Laplace:
    """The grid is moved until it covers the posterior of log s."""
    climb = _Climb(pool, counts)
    coefficients = np.tile(climb.start(), (len(GRID), 1))
    variances = np.ones(coefficients.shape)
    mean = math.log(pool.strength)
    sd = pool.spread * 0.7
    for _ in range(_MOST_ROUNDS):
        grid = mean + sd * GRID
        coefficients, variances, precisions, log_masses, gains = climb.step(grid, coefficients, variances)
        gain = softmax(log_masses + gains) @ gains
        move, ratio = _place_on_grid(log_masses)
        is_covered = abs(move) < 0.3 and 0.75 < ratio < 1.1
        if is_covered and gain < 0.5:
            break
        if not is_covered and gain < 10:
            mean += sd * move
            sd *= ratio * 1.1
            coefficients, variances = (
                _interpolated(grid, own, mean + sd * GRID) for own in (coefficients, variances)
            )
    root = np.linalg.cholesky(precisions[len(GRID) // 2])
    unit = np.linalg.inv(root).T
    turn = np.linalg.eigh(unit.T @ precisions[len(GRID) // 2 + 2] @ unit)[1]
    basis = unit @ turn
    widths = ((precisions @ basis) * basis).sum(axis=1) ** -0.5
    return Laplace(mean, sd, basis, coefficients @ root @ turn, widths)


def _place_on_grid(log_masses: Floats) -> tuple[float, float]:
    """Their mean and sd. A peak that is too narrow for the grid is taken from a parabola."""
    weights = softmax(log_masses)
    top = int(weights.argmax())
    if weights[top] > 0.6 and 0 < top < len(GRID) - 1:
        rise, fall = np.diff(log_masses[top - 1 : top + 2])
        spacing = GRID[1] - GRID[0]
        return GRID[top] + spacing * (rise + fall) / (rise - fall) / 2, spacing / math.sqrt(rise - fall)
    mean = weights @ GRID
    return mean, max(math.sqrt(weights @ (GRID - mean) ** 2), min(abs(mean) / 3, 1))


class _Climb:
    """Toward the best coefficients for each of several values of s at once, which are the first axis."""

    def __init__(self, pool: Pool, counts: Floats) -> None:
        occupied = counts.any(axis=1)
        self.pool = pool
        self.columns = pool.columns(pool.settings[occupied])
        self.counts = counts[occupied]
        self.lines = pool.shape[-1] - 1
        self.sizes = np.diff(pool.term_starts)
        self.in_term = np.repeat(np.eye(len(self.sizes)), self.sizes, axis=0)

    def start(self) -> Floats:
        """A ridge regression of the rows' log odds, about those of the whole table."""
        totals = self.counts.sum(axis=0) + 1
        to_log_odds = 2 * self.pool.contrasts
        excess = np.log(self.counts + totals / totals.sum()) @ to_log_odds - np.log(totals) @ to_log_odds
        cases = self.counts.sum(axis=1)
        weighted = self.columns.T * cases / (cases + self.pool.strength)
        found = np.linalg.solve(weighted @ self.columns + np.eye(len(weighted)) / 2, weighted @ excess)
        found[0] += np.log(totals) @ to_log_odds
        return found.ravel()

    def step(self, grid: Floats, coefficients: Floats, variances: Floats) -> list[Floats]:
        """One of EM in the terms' scales, and one of Newton's. It gives the coefficients, their variances and
        precision matrices, the log posterior mass at each s, and what Newton's step promised."""
        size = self.counts.size * max(self.pool.size, len(_STRIDES))
        parts = [self._step(grid[at], coefficients[at], variances[at]) for at in chunks(len(grid), size)]
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def _step(self, grid: Floats, coefficients: Floats, variances: Floats) -> tuple[Floats, ...]:
        lines = self.lines
        squares = FREEDOM * SCALE**2 + (coefficients**2 + variances)[:, lines:] @ self.in_term
        of_effects = ((FREEDOM + self.sizes) / squares) @ self.in_term.T
        slopes, by_row = derivatives(self.pool, self._exponents(grid, coefficients), self.counts)
        gradient = (self.columns.T @ slopes).reshape(coefficients.shape)
        gradient[:, lines:] -= of_effects * coefficients[:, lines:]
        precisions = information(self.columns, by_row, self.columns)
        effects = np.arange(lines, coefficients.shape[1])
        precisions[:, effects, effects] += of_effects

        # The intercept's prior is like a case in each state.
        means = np.exp(self._log_means(coefficients))
        apart = self.pool.contrasts - (means @ self.pool.contrasts)[:, None]
        gradient[:, :lines] += apart.sum(axis=1)
        precisions[:, :lines, :lines] += (lines + 1) * (apart.mT * means[:, None]) @ apart

        covariances = np.linalg.inv(precisions)
        step = (covariances @ gradient[..., None])[..., 0]
        tried = (
            coefficients
            + _STRIDES[:, None, None] * step / np.maximum(np.abs(step).max(axis=1) / 4, 1)[:, None]
        )
        heights = log_likelihood(self._exponents(grid, tried), self.counts) + self._log_means(tried).sum(
            axis=-1
        )
        heights -= (tried[..., lines:] ** 2 * of_effects).sum(axis=-1) / 2
        log_masses = heights.max(axis=0) - np.linalg.slogdet(precisions)[1] / 2
        log_masses -= (np.log(squares) + FREEDOM * SCALE**2 / squares) @ (FREEDOM + self.sizes) / 2
        log_masses -= ((grid - math.log(self.pool.strength)) / self.pool.spread) ** 2 / 2
        best = tried[heights.argmax(axis=0), np.arange(len(grid))]
        gains = np.minimum((gradient * step).sum(axis=1) / 2, 10 * (heights.max(axis=0) - heights[0]))
        return best, covariances.diagonal(axis1=1, axis2=2), precisions, log_masses, gains

    def _log_means(self, coefficients: Floats) -> Floats:
        logits = coefficients[..., : self.lines] @ self.pool.contrasts.T
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

    def _exponents(self, grid: Floats, coefficients: Floats) -> Floats:
        effects = coefficients.reshape(*coefficients.shape[:-1], -1, self.lines) @ self.pool.contrasts.T
        shares = np.exp((self.columns @ effects).clip(-200, 200))
        return shares * (np.exp(grid)[:, None, None] / shares.sum(axis=-1, keepdims=True))


def with_pools_held(prior: RowDistributions, counts: Floats) -> tuple[RowDistributions, float]:
    """Each pooled row as a plain Dirichlet, at the centre of its pool's posterior given the `counts`; and
    what holding the pools there adds to log P(counts), by Laplace's approximation."""
    alpha = prior.alpha.copy()
    gain = 0.0
    for pool in prior.pools:
        cells = spans(prior.starts, pool.rows).reshape(len(pool.rows), -1)
        fit = laplace(pool, counts[cells])
        alpha[cells] = pool.exponents(fit.centre[:, None], pool.settings)[..., 0]
        gain -= pool.log_density(fit.centre[:, None])[0] + fit.log_volume
    kind = np.where(prior.kind == Kind.POOLED, Kind.DIRICHLET, prior.kind)
    return replace(prior, kind=kind, alpha=alpha, pools=()), gain
