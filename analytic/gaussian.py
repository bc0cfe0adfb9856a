"""Closed forms for a Gaussian node with a normal-inverse-gamma prior, given complete data.

The source is Murphy, *Machine Learning: A Probabilistic Perspective*, section 7.6.3. The prior is
σ² ~ InverseGamma(a, b) and β | σ ~ Normal(m, σ² Λ⁻¹). The statistics hold XᵀX, Xᵀy and yᵀy, and the first
column of X is 1, so they hold N too. The first axis of every array is the settings of the node's `by`
parents.
"""

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.gaussian import GaussianDistribution, NormalInverseGamma, least_squares
from dirinet.core.special import log_rising


def posterior(prior: NormalInverseGamma, statistics: Floats) -> NormalInverseGamma:
    """Λ′ = Λ + XᵀX, m′ = Λ′⁻¹(Λm + Xᵀy), a′ = a + N/2 and b′ = b + (yᵀy + mᵀΛm − m′ᵀΛ′m′)/2."""
    xx, xy, yy, n = (
        statistics[:, :-1, :-1],
        statistics[:, :-1, -1],
        statistics[:, -1, -1],
        statistics[:, 0, 0],
    )
    precision, pull = prior.precision + xx, np.einsum("sij,sj->si", prior.precision, prior.mean)
    mean = np.linalg.solve(precision, (pull + xy)[..., None])[..., 0]
    squares = yy + (prior.mean * pull).sum(axis=1) - (mean * (pull + xy)).sum(axis=1)
    return NormalInverseGamma(mean, precision, prior.shape + n / 2, prior.scale + np.maximum(squares, 0) / 2)


def log_marginal_likelihood(node: GaussianDistribution, statistics: Floats) -> float:
    """The logarithm of (2π)^(−N/2) · √(det Λ / det Λ′) · Γ(a′)/Γ(a) · b^a / b′^a′, in the data's units."""
    before, after = node.prior, posterior(node.prior, statistics)
    volume = (np.linalg.slogdet(before.precision)[1] - np.linalg.slogdet(after.precision)[1]) / 2
    spread = before.shape * np.log(before.scale) - after.shape * np.log(after.scale)
    cases = statistics[:, 0, 0]
    return float((volume + log_rising(before.shape, cases / 2) + spread - cases * node.log_unit).sum())


def ml_estimate(statistics: Floats) -> Floats:
    """β by least squares, and σ² = the residual sum of squares / N. NaN for a setting with no cases."""
    beta, squares, _ = least_squares(statistics)
    cases = statistics[:, 0, 0]
    log_sd = np.log(np.maximum(squares / np.where(cases > 0, cases, 1), 1e-30)) / 2
    return np.where(cases[:, None] > 0, np.column_stack([beta, log_sd]), np.nan).ravel()


def map_estimate(prior: NormalInverseGamma, statistics: Floats) -> Floats:
    """The mode in β and log σ: β = m′ and σ² = 2b′ / (2a′ + p), for p coefficients."""
    after = posterior(prior, statistics)
    variance = 2 * after.scale / (2 * after.shape + after.mean.shape[1])
    return np.column_stack([after.mean, np.log(variance) / 2]).ravel()


def summaries(node: GaussianDistribution, after: NormalInverseGamma, tails: tuple[float, float]) -> Floats:
    """(4, coefficients) mean, sd and two quantiles. Each cᵀβ is Student's t with 2a′ degrees of freedom,
    around cᵀm′ and with the scale √(b′/a′ · cᵀΛ′⁻¹c).
    """
    from scipy.special import gammainccinv, stdtrit

    rows, a, b, unit = (
        node.to_coefficients,
        after.shape[:, None],
        after.scale[:, None],
        node.child.scale.spread,
    )
    centre = after.mean @ rows.T + node.offset
    scale = np.sqrt(b / a * np.einsum("ij,sjk,ik->si", rows, np.linalg.inv(after.precision), rows))
    slopes = [
        centre,
        scale * np.sqrt(a / (a - 1)),
        *(centre + scale * stdtrit(2 * a, tail) for tail in tails),
    ]
    mean = np.sqrt(b) * np.exp(-log_rising(a - 0.5, np.array(0.5)))
    sds = [
        mean,
        np.sqrt(np.maximum(b / (a - 1) - mean**2, 0)),
        *(np.sqrt(b / gammainccinv(a, t)) for t in tails),
    ]
    return np.concatenate([slopes, unit * np.array(sds)], axis=2).reshape(4, -1)


def prediction(
    node: GaussianDistribution, after: NormalInverseGamma, parents: FamilyValues, tails: tuple[float, float]
) -> Floats:
    """(5, cases) the mean, two quantiles of it, and two of a new value, for cases whose parents are all
    known.

    Both are Student's t around xᵀm′. The mean has the scale √(b′/a′ · h), where h = xᵀΛ′⁻¹x, and a new value
    √(b′/a′ · (1 + h)).
    """
    from scipy.special import stdtrit

    mean, h, setting = _mean_and_leverage(node, after, parents)
    spread = node.child.scale.spread
    widths = [spread * np.sqrt(after.scale / after.shape) * stdtrit(2 * after.shape, tail) for tail in tails]
    return np.array([mean, *(mean + width[setting] * np.sqrt(new + h) for new in (0, 1) for width in widths)])


def chance_below(
    node: GaussianDistribution, after: NormalInverseGamma, parents: FamilyValues, at: float
) -> Floats:
    """(cases,) P(a new value ≤ at), under that Student's t."""
    from scipy.special import stdtr

    mean, h, setting = _mean_and_leverage(node, after, parents)
    scale = node.child.scale.spread * np.sqrt((after.scale / after.shape)[setting] * (1 + h))
    return stdtr(2 * after.shape[setting], (at - mean) / scale)


def log_predictive(node: GaussianDistribution, after: NormalInverseGamma, values: FamilyValues) -> Floats:
    """(cases,) the log density of that Student's t at the child's values, in the data's units."""
    mean, h, setting = _mean_and_leverage(node, after, values[:-1])
    width, a = 2 * node.child.scale.spread**2 * after.scale[setting] * (1 + h), after.shape[setting]
    tail = (a + 0.5) * np.log1p((values[-1][0, :, 0] - mean) ** 2 / width)
    return log_rising(after.shape, np.array(0.5))[setting] - np.log(np.pi * width) / 2 - tail


def _mean_and_leverage(
    node: GaussianDistribution, after: NormalInverseGamma, parents: FamilyValues
) -> tuple[Floats, Floats, Ints]:
    """xᵀm′ in the data's units, xᵀΛ′⁻¹x, and the setting of each case."""
    x, setting = node.terms.columns(parents)[:, 0, :, 0].T, node.settings.of(parents)[0, :, 0]
    centre, spread = node.child.scale
    h = (x * (np.linalg.inv(after.precision)[setting] @ x[..., None])[..., 0]).sum(axis=1)
    return centre + spread * (x * after.mean[setting]).sum(axis=1), h, setting
