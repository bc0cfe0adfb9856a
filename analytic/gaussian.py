"""Closed forms for a Gaussian node, given complete data.

Given the number t, the prior is normal-inverse-gamma: σ² ~ InverseGamma(a, b) and δ | σ ~ Normal(0, σ² I/t),
where β = m + Bδ. The formulas are those of Murphy, *Machine Learning: A Probabilistic Perspective*, section
7.6.3, with δ turned so that XᵀX is diagonal. Where t is learned, the posterior is a mixture of them over a
grid of t. Arrays have the settings of the node's `by` parents first, and then the points of that grid.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, chunks, log, log_sum_exp
from dirinet.core.nodes.base import FamilyValues, Residuals
from dirinet.core.nodes.gaussian import GaussianDistribution, least_squares
from dirinet.core.nodes.gaussian_prior import GaussianPrior
from dirinet.core.special import log_rising

_NEGLIGIBLE = 1e-12
_ALIKE = 0.03
"""Parts of a mixture that differ by less than this share of their sd predict as one, to about 10⁻⁴ sd."""


class NormalInverseGamma(NamedTuple):
    """With the chance `weights`: σ² ~ InverseGamma(shape, scale) and δ | σ ~ Normal(mean, σ²/precision)."""

    weights: Floats
    mean: Floats
    """(settings, points, terms), like `precision`."""
    precision: Floats
    shape: Floats
    """(settings, 1)"""
    scale: Floats
    origin: Floats
    """(settings, terms) β = origin + basis · δ"""
    basis: Floats
    is_shared: bool

    @property
    def centre(self) -> Floats:
        apart = (self.weights[..., None] * self.mean).sum(axis=1)
        variance = (self.weights * self.scale / self.shape).sum(axis=1)
        beta = self.origin + (self.basis @ apart[..., None])[..., 0]
        return np.column_stack([beta, np.log(variance) / 2]).ravel()

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        settings = np.arange(len(self.weights))[:, None]
        point = np.zeros((1, n), int)
        if self.weights.shape[1] > 1:
            uniforms = np.broadcast_to(
                rng.random((1 if self.is_shared else len(settings), n)), (len(settings), n)
            )
            point = np.array(list(map(np.searchsorted, self.weights.cumsum(axis=1)[:, :-1], uniforms)))
        sd = np.sqrt(self.scale[settings, point] / rng.standard_gamma(self.shape, (len(settings), n)))
        mean = self.mean[settings, point].mT
        precision = self.precision[settings, point].mT
        apart = mean + sd[:, None] * rng.standard_normal(mean.shape) / np.sqrt(precision)
        beta = self.origin[..., None] + self.basis @ apart
        return np.concatenate([beta, np.log(sd)[:, None]], axis=1).reshape(-1, n)


def posterior(prior: GaussianPrior, statistics: Floats) -> NormalInverseGamma:
    """Without the points of the grid that have no weight."""
    after = _updated(prior, statistics)[0]
    count = (after.weights > _NEGLIGIBLE).sum(axis=1).max()
    kept = np.arange(len(after.weights))[:, None], np.argsort(-after.weights, axis=1)[:, :count]
    return after._replace(
        weights=after.weights[kept],
        mean=after.mean[kept],
        precision=after.precision[kept],
        scale=after.scale[kept],
    )


def _updated(prior: GaussianPrior, statistics: Floats) -> tuple[NormalInverseGamma, float]:
    """With XᵀX = diag(d): Λ′ = t + d, m′ = Xᵀy/Λ′, a′ = a + N/2 and b′ = b + (yᵀy − m′ · Xᵀy)/2.

    Each t is weighed by its marginal likelihood, ∏ √(t/Λ′) · Γ(a′)/Γ(a) · b^a / b′^a′. Their sum comes too.
    """
    xx, xy, yy = prior.shifted(statistics)
    d, turn = np.linalg.eigh(xx)
    has_cases = d > 1e-14 * d[:, -1:]
    along = (xy[:, None] @ turn) * has_cases[:, None]
    t = prior.grid.points
    half_n = statistics[:, :1, 0] / 2
    b = prior.b[:, None] + prior.c * t

    precision = t[:, None] + (d * has_cases)[:, None]
    mean = along / precision
    shape = prior.a + half_n
    scale = b + np.maximum(yy[:, None] - (mean * along).sum(axis=2), 0) / 2

    volume = np.log(t[:, None] / precision).sum(axis=2) / 2
    spread = log_rising(np.array(prior.a), half_n) + prior.a * np.log(b) - shape * np.log(scale)
    weights, total = prior.chances_of_t(volume + spread)
    basis = prior.basis @ turn
    return NormalInverseGamma(
        weights, mean, precision, shape, scale, prior.mean, basis, prior.is_shared
    ), total


def log_marginal_likelihood(node: GaussianDistribution, statistics: Floats) -> float:
    """With (2π)^(−N/2), and in the data's units."""
    cases, total = statistics[:, 0, [0, -1]].sum(axis=0).tolist()
    return _updated(node.prior, statistics)[1] - cases * node.log_unit - node.log_jacobian(cases, total)


def ml_estimate(statistics: Floats) -> Floats:
    """β by least squares, and σ² = the residual sum of squares / N. NaN for a setting with no cases."""
    beta, squares, _ = least_squares(statistics)
    cases = statistics[:, 0, 0]
    log_sd = np.log(np.maximum(squares / np.where(cases > 0, cases, 1), 1e-30)) / 2
    return np.where(cases[:, None] > 0, np.column_stack([beta, log_sd]), np.nan).ravel()


def map_estimate(prior: GaussianPrior, statistics: Floats, start: Floats) -> Floats:
    """The mode in β and log σ. Given t, it is δ = m′ and σ² = 2b′ / (2a′ + p), for p coefficients."""
    return prior.mode(statistics, start)


def without_parents(statistics: Floats) -> Floats:
    return statistics[:, [[0], [-1]], [0, -1]].sum(axis=0, keepdims=True)


def residuals(node: GaussianDistribution, values: FamilyValues, statistics: Floats) -> Residuals:
    """Each setting has its own variance, with one case's worth of the pooled one."""
    occupied, groups = node.settings.occupied(values)
    _, squares, rank = least_squares(statistics[occupied])
    spare = np.bincount(groups) - rank
    pooled = (squares.sum() + 1e-12) / max(spare.sum(), 1)
    weights = np.sqrt((spare + 1) / (squares + pooled))[groups]
    z = node.design(values).z[:, 0, :, 0].T * weights[:, None]
    return Residuals(z[:, -1], z[:, 1:-1], groups, weights)


def summaries(node: GaussianDistribution, after: NormalInverseGamma, tails: tuple[float, float]) -> Floats:
    """(4, coefficients) mean, sd and two quantiles."""
    from scipy.special import gammaincc, gammainccinv

    n_settings, n_terms = after.origin.shape
    rows = np.tile(node.to_coefficients, (n_settings, 1))
    t = _student(after, rows, np.repeat(np.arange(n_settings), n_terms))
    variances = t.scale**2 * t.freedom / (t.freedom - 2)
    slopes = np.array([*_moments(t.weights, t.centre, variances), *map(t.quantile, tails)])
    slopes = slopes.reshape(4, n_settings, n_terms)
    slopes[[0, 2, 3]] += node.offset

    a = after.shape
    b = after.scale * node.outcome.scale.spread**2
    means = np.sqrt(b) * np.exp(-log_rising(a - 0.5, np.array(0.5)))
    ends = (
        _quantile(
            after.weights, lambda x, at: gammaincc(a[at], b[at] / x**2), np.sqrt(b / gammainccinv(a, p)), p
        )
        for p in tails
    )
    sds = np.array([*_moments(after.weights, means, np.maximum(b / (a - 1) - means**2, 0)), *ends])
    return np.concatenate([slopes, sds[..., None]], axis=2).reshape(4, -1)


def prediction(
    node: GaussianDistribution, after: NormalInverseGamma, parents: FamilyValues, tails: Sequence[float]
) -> Floats:
    """(1 + 2 · tails, cases) the mean, its quantiles and those of a new value, given all the parents."""

    def figures(mean: _Student, new: _Student, _: np.ndarray) -> Floats:
        ends = (own.quantile(tail) for own in (mean, new) for tail in tails)
        return np.array([(mean.weights * mean.centre).sum(axis=1), *ends])

    return _by_case(node, after, parents, figures)


def chance_below(
    node: GaussianDistribution, after: NormalInverseGamma, parents: FamilyValues, at: float
) -> Floats:
    """(cases,) P(a new value ≤ at)."""
    return _by_case(node, after, parents, lambda _, new, __: (new.weights * new.cdf(at)).sum(axis=1))


def log_predictive(node: GaussianDistribution, after: NormalInverseGamma, values: FamilyValues) -> Floats:
    """(cases,) the log density of a new value at the child's, in the data's units."""
    child = values[-1][0, :, 0]
    return _by_case(node, after, values, lambda _, new, cases: new.log_density(child[cases, None]))


class _Student(NamedTuple):
    """For each line, a mixture of Student's t."""

    weights: Floats
    centre: Floats
    scale: Floats
    freedom: Floats

    def cdf(self, x: Floats | float, at: slice | np.ndarray = slice(None)) -> Floats:
        """Of each part."""
        from scipy.special import stdtr

        return stdtr(self.freedom[at], (x - self.centre[at]) / self.scale[at])

    def quantile(self, prob: float) -> Floats:
        from scipy.special import stdtrit

        freedoms, line = np.unique(self.freedom, return_inverse=True)
        return _quantile(
            self.weights, self.cdf, self.centre + self.scale * stdtrit(freedoms, prob)[line], prob
        )

    def log_density(self, x: Floats) -> Floats:
        width = self.freedom * self.scale**2
        tail = (self.freedom + 1) / 2 * np.log1p((x - self.centre) ** 2 / width)
        parts = log(self.weights) - np.log(np.pi * width) / 2 - tail
        return log_sum_exp(parts, axis=1) + log_rising(self.freedom[:, 0] / 2, np.array(0.5))


def _student(after: NormalInverseGamma, rows: Floats, setting: np.ndarray) -> _Student:
    """Each row · β has 2a′ degrees of freedom, the centre cᵀm′ and the scale √(b′/a′ · cᵀΛ′⁻¹c), where c is
    the row in terms of δ."""
    centre, leverage = np.empty((2, len(rows), after.weights.shape[1]))
    for own in np.unique(setting).tolist():
        at = setting == own
        c = rows[at] @ after.basis[own]
        centre[at] = (rows[at] @ after.origin[own])[:, None] + c @ after.mean[own].T
        leverage[at] = c**2 @ (1 / after.precision[own]).T
    scale = np.sqrt((after.scale / after.shape)[setting] * leverage)
    return _Student(after.weights[setting], centre, scale, 2 * after.shape[setting])


def _by_case(
    node: GaussianDistribution,
    after: NormalInverseGamma,
    values: FamilyValues,
    figures: Callable[[_Student, _Student, np.ndarray], Floats],
) -> Floats:
    """`figures` of the mean and of a new value, in the data's units. The latter adds σ² to the variance."""
    n = max((own.shape[1] for own in values), default=1)
    after = _merged(after)
    rows = np.broadcast_to(node.terms.columns(values)[:, 0, :, 0].T, (n, node.terms.size))
    settings = np.broadcast_to(node.settings.of(values)[0, :, 0], n)
    centre, spread = node.outcome.scale
    found = []
    for cases in list(chunks(n, 8 * after.weights.shape[1] + node.terms.size)) or [np.arange(0)]:
        mean = _student(after, spread * rows[cases], settings[cases])
        mean = mean._replace(centre=centre + mean.centre)
        noise = spread**2 * (after.scale / after.shape)[settings[cases]]
        found.append(figures(mean, mean._replace(scale=np.sqrt(mean.scale**2 + noise)), cases))
    return np.concatenate(found, axis=-1)


def _merged(after: NormalInverseGamma) -> NormalInverseGamma:
    """One part with the mixture's moments, if the data leaves t so little to say."""
    weights = after.weights[..., None]
    scales = after.scale[..., None]
    squares = scales / after.shape[..., None] / after.precision
    parts = (after.mean, np.sqrt(squares), np.sqrt(scales))
    (mean, between), (width, of_width), (root, of_root) = (_moments(weights, own, 0) for own in parts)
    if max((between / width).max(), (of_width / width).max(), (of_root / root).max()) > _ALIKE:
        return after
    scale = (after.weights * after.scale).sum(axis=1, keepdims=True)
    squares = (weights * squares).sum(axis=1) + between**2 * (1 - 1 / after.shape)
    precision = scale / after.shape / squares
    return after._replace(
        weights=np.ones_like(scale), mean=mean[:, None], precision=precision[:, None], scale=scale
    )


def _moments(weights: Floats, means: Floats, variances: Floats | float) -> tuple[Floats, Floats]:
    """The mean and the sd of mixtures, whose parts lie along the second axis."""
    mean = (weights * means).sum(axis=1, keepdims=True)
    return mean[:, 0], np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axis=1))


def _quantile(
    weights: Floats, cdf: Callable[[Floats, np.ndarray], Floats], of_parts: Floats, prob: float
) -> Floats:
    """That of a mixture lies between those of its parts. `cdf` gives the parts' values on some lines."""
    low = of_parts.min(axis=1)
    high = of_parts.max(axis=1)
    if weights.shape[1] == 1:
        return low
    from scipy.optimize.elementwise import find_root

    def excess(x: Floats, at: np.ndarray) -> Floats:
        return (weights[at] * cdf(x[:, None], at)).sum(axis=1) - prob

    found = find_root(excess, (low, high), args=(np.arange(len(low)),), tolerances={"fatol": 1e-11})
    return np.where(found.success, found.x, of_parts[:, 0])  # it fails where the parts agree to rounding
