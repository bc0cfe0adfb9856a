"""An effect for each group in a family's regression, integrated out quickly enough for a search.

These are the quick twins of `core.nodes.newton.laplace` for a node with one grouping. Given the slopes each
group is by itself, so its effect leaves the information through a Schur complement.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log_sum_exp, ones_matrix
from dirinet.core.nodes.predicted import SLOPE_SCALE
from dirinet.core.nodes.regression_prior import FREEDOM_OF_POSITIVES, RegressionPrior, correlation, log_shares
from dirinet.learning.structure.logistic import newton_step

_OF_A_LOG_SCALE = RegressionPrior(n_own=1)
_LOG_RATIOS = np.linspace(-4, 4, 64)
"""Of the groups' sd to that within them."""
_MOST_STEPS = 60
_LONGEST_STEP = 3.0
"""In log odds."""


class Groups:
    def __init__(self, codes: Ints) -> None:
        """Each case's group."""
        distinct, self.codes = np.unique(codes, return_inverse=True)
        self.size = len(distinct)
        self._members = ones_matrix(self.codes, np.arange(len(codes)), (self.size, len(codes)))

    def sums(self, values: Floats) -> Floats:
        """(groups, ...) from (..., cases)."""
        return (self._members @ values.reshape(-1, len(self.codes)).T).reshape(-1, *values.shape[:-1])

    def absorbed(self, z: Floats, weights: Floats) -> Iterator[tuple[Floats, float]]:
        """For a Gaussian, at each ratio of variances on a grid: what the effects take from Σ weight · z zᵀ,
        and the log weight of the marginal likelihood that is then found."""
        sums = self.sums(z * weights)
        log_priors = _OF_A_LOG_SCALE.log_densities(_LOG_RATIOS[:, None])[0]
        for ratio, log_prior in zip(
            np.exp(2 * _LOG_RATIOS), log_priors - log_sum_exp(log_priors), strict=True
        ):
            inflation = 1 + ratio * sums[:, 0]
            yield sums.T * (ratio / inflation) @ sums, log_prior - np.log(inflation).sum() / 2


class _Step(NamedTuple):
    """Newton's."""

    gain: float
    addition: float
    """Laplace's, for the coefficients."""
    of_coefficients: Floats
    of_effects: Floats
    shared: float
    """The degrees of freedom that the coefficients take from the effects."""


class LogisticEffects:
    """Those of one category, and their variance. Each fit starts from where the last one left them."""

    def __init__(self, groups: Groups, child: Ints, weights: Floats, lines: int) -> None:
        self._groups = groups
        self._weights = weights
        self._counts = weights * (child == np.arange(lines + 1)[:, None])
        self._between_lines = np.linalg.inv(correlation(lines))
        self._effects = np.zeros((groups.size, lines, 1))
        self._variance = 0.5

    def log_evidences(self, z: Floats, columns: Ints, extras: Ints, beta: Floats) -> tuple[float, Floats]:
        """As `logistic.log_evidences`."""
        x = z[columns]
        for _ in range(_MOST_STEPS):
            height = self._expand(beta.T @ x)
            gain, addition, step, of_effects, shared = self._step(x, beta)
            move = self._move(self._effects + of_effects, shared)
            if gain < 1e-4 and abs(move) < 2e-3:
                break
            longest = np.abs(step.T @ x + of_effects[self._groups.codes, :, 0].T).max()
            stride = _LONGEST_STEP / max(longest, _LONGEST_STEP)
            beta += stride * step
            self._effects += stride * of_effects
            self._variance *= math.exp(move * (gain < 10 + self._groups.size / 10))
        wider = (np.vstack([x, z[line[line >= 0]]]) for line in extras)
        estimates = [
            sum(self._step(own, np.pad(beta, ((0, len(own) - len(x)), (0, 0))))[:2]) for own in wider
        ]
        return height + gain + addition, height + np.array(estimates)

    def _expand(self, eta: Floats) -> float:
        """Take derivatives here. Returns Laplace's approximation in the effects and their log scale."""
        logs = log_shares(eta + self._effects[self._groups.codes, :, 0].T)
        shares = np.exp(logs[1:])
        identity = np.eye(len(shares))
        precision = self._between_lines / self._variance
        self._residuals = self._counts[1:] - self._weights * shares
        self._bends = (self._weights * shares)[:, None] * (identity[..., None] - shares)
        self._covariances = np.linalg.inv(self._groups.sums(self._bends) + precision)
        self._pulls = self._groups.sums(self._residuals)[..., None] - precision @ self._effects
        squares = np.vdot(self._effects, precision @ self._effects)
        of_prior = self._covariances @ precision
        self._told = told = identity - of_prior
        height = np.vdot(self._counts, logs) - squares / 2 + np.linalg.slogdet(of_prior)[1].sum() / 2
        height += _OF_A_LOG_SCALE.log_density(np.log([self._variance]) / 2)[0]
        return height + math.log(2 * math.pi / (2 * np.vdot(told, told.mT) + 1)) / 2

    def _move(self, effects: Floats, shared: float) -> float:
        """Of the log variance, by Fellner and Schall's update."""
        squares = np.vdot(effects, self._between_lines @ effects) / self._variance
        pull = (FREEDOM_OF_POSITIVES + 1) * self._variance / (FREEDOM_OF_POSITIVES + self._variance)
        freedom = max(np.linalg.trace(self._told).sum() - shared, 0)
        return np.log((squares + 1) / (freedom + pull)).clip(-2, 2)

    def _step(self, x: Floats, beta: Floats) -> _Step:
        weighted = x[:, None, None] * self._bends
        across = self._groups.sums(weighted).reshape(self._groups.size, beta.size, -1)
        own = self._covariances @ self._pulls
        gradient = (x @ self._residuals.T).ravel() - (across @ own).sum(axis=0)[:, 0]
        information = (weighted @ x.T).swapaxes(2, 3).reshape(beta.size, beta.size)
        following = across @ self._covariances
        information -= np.tensordot(following, across, ([0, 2], [0, 2]))
        step = np.empty(beta.size)
        gain, addition = newton_step(beta, gradient, information, step)
        of_prior = np.tensordot(following @ self._between_lines / self._variance, following, ([0, 2], [0, 2]))
        shared = np.linalg.solve(information + np.eye(beta.size) / SLOPE_SCALE**2, of_prior).trace()
        of_effects = own - (step @ following)[..., None]
        return _Step(
            gain + np.vdot(own, self._pulls) / 2, addition, step.reshape(beta.shape), of_effects, shared
        )
