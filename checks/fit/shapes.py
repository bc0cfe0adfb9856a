"""Whether a number is spread around its mean as its node says: normally, or as its own kind does.

With many cases nothing is exactly either. So a test counts only if the departure is large enough to matter.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, FamilyValues
from dirinet.core.nodes.newton import climbed
from dirinet.learning.responses import NumericResponse, node_response

_TOLERATED_ERROR = 0.05
"""In the probability of any range of residuals."""
_TOLERATED_DISPERSION = 1.25
_FEWEST = 10
_MOST_TESTED = 5000
"""Shapiro and Wilk's p is accurate up to here."""


class Shape(NamedTuple):
    name: str
    residuals: Floats
    """In standard deviations."""
    fitted: Floats
    """The means that they are from, in the data's units or their logarithms."""
    p: float
    """1 if the departure is tolerated."""
    size: float
    """The largest error in the probability of a range; or for a Poisson count, its variance over its mean."""
    skewness: float


def shape_of(
    node: Distribution, values: FamilyValues, rng: np.random.Generator, drawn: Floats | None = None
) -> Shape | None:
    """Of a node that has one of the `SHAPE_TESTS`, fitted afresh to these cases. None if they are too few.

    One with groups is taken at parameters (size, 1) `drawn` from the posterior, which stand for the truth.
    """
    child = values[-1].ravel()
    if len(child) < _FEWEST or not np.ptp(child):
        return None
    if drawn is None:
        return SHAPE_TESTS[node.node.tag](node, values, rng)
    if node.node.tag != "poisson":
        return _quantile_shape(node, values, rng, drawn)
    means = node.moments(drawn, values[:-1])[0].ravel()
    return _dispersion(node.name, child, means, (child - means) / np.sqrt(means), len(child))


def _response(node: Distribution, values: FamilyValues) -> NumericResponse:
    return cast(NumericResponse, node_response(node, values))


def _normal_shape(node: Any, values: FamilyValues, rng: np.random.Generator) -> Shape | None:
    """Of the studentised residuals. A rounded value stands for any that rounds to it."""
    seen = values[-1].ravel()
    step = np.diff(np.unique(seen)).min()
    child = seen + (np.minimum(step, seen) if node.node.in_logs else step) * rng.uniform(-0.5, 0.5, len(seen))
    response = _response(node, [*values[:-1], child[None, :, None]])
    kept = (np.bincount(response.groups)[response.groups] >= _FEWEST) & (response.leverage < 0.5)
    centre, spread = node.outcome.scale
    fitted = centre + spread * (node.standardised(child) - response.residuals / response.weights.ravel())
    residuals = response.residuals[kept] / np.sqrt(1 - response.leverage[kept])
    return _against_the_normal(node.name, residuals, fitted[kept])


def _quantile_shape(
    node: Distribution, values: FamilyValues, rng: np.random.Generator, top: Floats | None = None
) -> Shape | None:
    """Of randomised quantile residuals (Dunn and Smyth, 1996), by default at the cases' own best fit."""
    from scipy.special import ndtri

    *parents, child = values
    if top is None:
        node = node.afresh()
        statistics = node.statistics(node.design(values), np.ones((1, child.size)))
        top = climbed(node, statistics, node.prior.centre, use_prior=True)[:, None]
    half = 0.5 if node.node.is_whole else np.diff(np.unique(child)).min() / 2
    low, high = (node.below(top, parents, at).ravel() for at in (child - half, child + half))
    scores = ndtri((low + (high - low) * rng.random(child.size)).clip(1e-12, 1 - 1e-12))
    return _against_the_normal(node.name, scores, np.resize(node.moments(top, parents)[0], child.size))


def _against_the_normal(name: str, residuals: Floats, fitted: Floats) -> Shape | None:
    """Shapiro and Wilk's test, and Kuiper's distance."""
    from scipy import stats

    if len(residuals) < _FEWEST or residuals.std() < 1e-6:
        return None
    apart = stats.norm.cdf(np.sort(residuals)) - (np.arange(len(residuals)) + 0.5) / len(residuals)
    error = float(np.ptp(apart))
    p = float(stats.shapiro(residuals[:_MOST_TESTED]).pvalue) if error > _TOLERATED_ERROR else 1.0
    return Shape(name, residuals, fitted, p, error, float(stats.skew(residuals)))


def _count_shape(node: Distribution, values: FamilyValues, rng: np.random.Generator) -> Shape | None:
    response = _response(node, values)
    means = response.weights.ravel() ** 2
    return _dispersion(node.name, values[-1].ravel(), means, response.residuals, response.spare)


def _dispersion(name: str, child: Floats, means: Floats, residuals: Floats, spare: int) -> Shape | None:
    """The likelihood ratio of a negative binomial, which is χ² half the time and otherwise 0."""
    from scipy import stats

    if spare < _FEWEST:
        return None
    dispersion = float(residuals @ residuals / spare)
    p = 1.0
    if dispersion > _TOLERATED_DISPERSION:
        sizes = child.mean() / np.geomspace(0.1, 10 * dispersion, 20)[:, None]
        wider = stats.nbinom.logpmf(child, sizes, sizes / (sizes + means)).sum(axis=1).max()
        p = float(stats.chi2.sf(2 * (wider - stats.poisson.logpmf(child, means).sum()), 1) / 2)
    return Shape(name, residuals, means, p, dispersion, float(stats.skew(residuals)))


SHAPE_TESTS: dict[str, Any] = {
    "gaussian": _normal_shape,
    "log_normal": _normal_shape,
    "poisson": _count_shape,
    "negative_binomial": _quantile_shape,
    "gamma": _quantile_shape,
}
