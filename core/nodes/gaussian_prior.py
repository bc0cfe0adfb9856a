"""The prior of a Gaussian node. On the standard scale, for each setting of `by`, β = mean + basis · δ and

    t = least + Gamma(shape, rate)
    σ² | t ~ InverseGamma(a, b + c·t)
    δ_j | σ, t ~ Normal(0, σ²/t),  or Normal(0, sd_j²) for a coefficient whose prior is stated

Given t, and with no stated prior, that is the textbook's normal-inverse-gamma. By default b = 0, so t is the
variance to expect. It is learned, as in Richardson and Green (1997), and δ is then Student's t whatever σ is.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log_sum_exp

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_MOST_STEPS = 500


class Hyperprior(NamedTuple):
    """Of t."""

    shape: float
    rate: float
    least: float
    is_shared: bool = False
    """Whether one t serves all the settings."""


class Grid(NamedTuple):
    """A rule for integrating over t."""

    points: Floats
    log_weights: Floats


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    mean: Floats
    """(settings, terms)"""
    basis: Floats
    """(settings, terms, terms)"""
    stated: Floats
    """(settings, terms) sd_j, or 0 where no prior is stated."""
    a: float
    b: Floats
    """(settings,)"""
    c: float = 0.0
    hyperprior: Hyperprior | None = None
    """With none, t is 1."""

    @staticmethod
    def conjugate(mean: Floats, precision: Floats, a: float, b: Floats) -> "GaussianPrior":
        """σ² ~ InverseGamma(a, b) and β | σ ~ Normal(mean, σ² precision⁻¹)."""
        return GaussianPrior(mean, np.linalg.cholesky(np.linalg.inv(precision)), np.zeros(mean.shape), a, b)

    @property
    def is_shared(self) -> bool:
        return self.hyperprior is not None and self.hyperprior.is_shared

    @property
    def usual_t(self) -> float:
        hyper = self.hyperprior
        return 1.0 if hyper is None else hyper.least + hyper.shape / hyper.rate

    @cached_property
    def centre(self) -> Floats:
        return np.column_stack([self.mean, np.log((self.b + self.c * self.usual_t) / self.a) / 2]).ravel()

    @cached_property
    def is_free(self) -> Floats:
        """(settings, terms) 1 where no prior is stated."""
        return 1.0 * (self.stated == 0)

    @cached_property
    def precisions(self) -> Floats:
        """(settings, terms) 1/sd_j², kept where its products are finite; or 0."""
        return np.where(self.stated > 0, self.stated.clip(1e-100, 1e100) ** -2.0, 0)

    @cached_property
    def powers(self) -> Floats:
        """(settings,) the power of t in the density of δ and σ."""
        return self.is_free.sum(axis=1) / 2 + (self.a if self.c else 0)

    @cached_property
    def grid(self) -> Grid:
        if self.hyperprior is None:
            return Grid(np.ones(1), np.zeros(1))
        return _grid(self.hyperprior, float(self.powers.sum() if self.is_shared else self.powers.max()))

    @cached_property
    def to_apart(self) -> Floats:
        """The inverse of `basis`."""
        return np.linalg.inv(self.basis)

    @cached_property
    def shift(self) -> Floats:
        """(settings, terms + 1, terms + 1) turns a case (x, y) into (basisᵀx, y − mean · x), which δ fits."""
        shift = np.zeros((len(self.mean), *2 * [self.mean.shape[1] + 1]))
        shift[:, :-1, :-1] = self.basis.mT
        shift[:, -1, :-1] = -self.mean
        shift[:, -1, -1] = 1
        return shift

    def shifted(self, statistics: Floats) -> tuple[Floats, Floats, Floats]:
        """XᵀX, Xᵀy and yᵀy of the cases after the `shift`."""
        products = self.shift @ statistics @ self.shift.mT
        return products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1]

    def chances_of_t(self, log_likelihoods: Floats) -> tuple[Floats, float]:
        """From (settings, points) at the `grid`: the posterior of t for each setting, and the log of the
        likelihood with t integrated out."""
        pooled = log_likelihoods.sum(axis=0, keepdims=True) if self.is_shared else log_likelihoods
        logs = pooled + self.grid.log_weights
        totals = log_sum_exp(logs, axis=1)
        return np.broadcast_to(np.exp(logs - totals[:, None]), log_likelihoods.shape), float(totals.sum())

    def with_strength(self, factor: float) -> "GaussianPrior":
        """For the coefficients. The prior on σ stays."""
        return replace(self, basis=self.basis / math.sqrt(factor))

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        t = np.ones(n)
        if hyper := self.hyperprior:
            size = (1 if hyper.is_shared else len(self.b), n)
            t = hyper.least + rng.standard_gamma(hyper.shape, size) / hyper.rate
        variance = (self.b[:, None] + self.c * t) / rng.standard_gamma(self.a, (len(self.b), n))
        sds = self.stated[..., None] + self.is_free[..., None] * np.sqrt(variance / t)[:, None]
        beta = self.mean[..., None] + self.basis @ (sds * rng.standard_normal(sds.shape))
        return np.concatenate([beta, np.log(variance)[:, None] / 2], axis=1).reshape(-1, n)

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        """Of β and log σ, with t integrated out."""
        apart, log_sd = self._split(parameters)
        weight = np.exp(-2 * log_sd)
        power = 2 * self.a + self.is_free.sum(axis=1)
        chances, rate, of_t = self._t_given(apart, weight)
        t = chances @ self.grid.points
        pull = apart * (self.is_free * (t * weight)[:, None] + self.precisions)
        value = self._constant + of_t - (power * log_sd + self.b * weight).sum()
        value -= (self.precisions * apart**2).sum() / 2
        gradient = np.column_stack(
            [-_times(self.to_apart.mT, pull), 2 * (self.b * weight + rate * t) - power]
        )
        return float(value), gradient.ravel()

    def mode(self, statistics: Floats, start: Floats) -> Floats:
        """Of the posterior in β and log σ, by EM over t: at its mean, β is a ridge estimate."""
        xx, xy, yy = self.shifted(statistics)
        apart, log_sd = self._split(start)
        cases = statistics[:, 0, 0] + 2 * self.a + self.is_free.sum(axis=1)
        for _ in range(_MOST_STEPS):
            t = self._t_given(apart, np.exp(-2 * log_sd))[0] @ self.grid.points
            ridge = self.is_free * t[:, None] + self.precisions * np.exp(2 * log_sd)[:, None]
            apart = np.linalg.solve(xx + ridge[..., None] * np.eye(xy.shape[1]), xy[..., None])[..., 0]
            squares = np.maximum(yy + (apart * (_times(xx, apart) - 2 * xy)).sum(axis=1), 0)
            squares += t * (self.is_free * apart**2).sum(axis=1) + 2 * (self.b + self.c * t)
            before = log_sd
            log_sd = np.log(squares / cases) / 2
            if not np.abs(log_sd - before).max() > 1e-9:
                break
        return np.column_stack([self.mean + _times(self.basis, apart), log_sd]).ravel()

    def log_volume(self, statistics: Floats, parameters: Floats) -> float:
        """Of Laplace's approximation at these parameters, roughly: t is held, and σ is apart from δ."""
        apart, log_sd = self._split(parameters)
        weight = np.exp(-2 * log_sd)
        t = self._t_given(apart, weight)[0] @ self.grid.points
        ridge = self.is_free * (t * weight)[:, None] + self.precisions
        of_delta = self.shifted(statistics)[0] * weight[:, None, None] + ridge[..., None] * np.eye(
            len(apart.T)
        )
        of_sd = 2 * (statistics[:, 0, 0] + 2 * self.a + self.is_free.sum(axis=1))
        logs = np.linalg.slogdet(self.basis)[1] - (np.linalg.slogdet(of_delta)[1] + np.log(of_sd)) / 2
        return float(logs.sum()) + len(parameters) * LOG_ROOT_TWO_PI

    def drawn_t(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        """Given β and σ: one for each setting, or one for all."""
        apart, log_sd = self._split(parameters)
        chances = self._t_given(apart, np.exp(-2 * log_sd))[0][: 1 if self.is_shared else None]
        return self.grid.points[(chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)]

    def _split(self, parameters: Floats) -> tuple[Floats, Floats]:
        """δ and log σ."""
        by_setting = parameters.reshape(len(self.mean), -1)
        return _times(self.to_apart, by_setting[:, :-1] - self.mean), by_setting[:, -1]

    def _t_given(self, apart: Floats, weight: Floats) -> tuple[Floats, Floats, float]:
        """t enters the density as t^power · exp(−rate · t).

        Gives its chances at the points of the grid, the rate and the log integral.
        """
        rate = ((self.is_free * apart**2).sum(axis=1) / 2 + self.c) * weight
        points = self.grid.points
        chances, total = self.chances_of_t(np.outer(self.powers, np.log(points)) - np.outer(rate, points))
        return chances, rate, total

    @cached_property
    def _constant(self) -> float:
        of_variance = self.a * np.log(self.b + self.c) - math.lgamma(self.a) + math.log(2)
        volume = np.linalg.slogdet(self.basis)[1].sum() + np.log(self.stated + self.is_free).sum()
        return float(of_variance.sum() - volume - self.mean.size * LOG_ROOT_TWO_PI)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


@lru_cache(maxsize=256)
def _grid(hyper: Hyperprior, power: float) -> Grid:
    """The trapezoid rule in log(t − least), good to about 10⁻⁸ for a factor that is as narrow as t^power.

    The first point stands for all below it, where t is `least`.
    """
    shape = hyper.shape + power
    step = 0.6 / math.sqrt(shape)
    top = (shape + 8 * math.sqrt(shape) + 20) / hyper.rate
    logs = np.arange(math.log(hyper.least) - 16, math.log(top) + step, step)
    scaled = logs + math.log(hyper.rate)
    log_weights = hyper.shape * scaled - np.exp(scaled) - math.lgamma(hyper.shape) + math.log(step)
    log_weights[0] -= math.log(-math.expm1(-hyper.shape * step))
    return Grid(hyper.least + np.exp(logs), log_weights)
