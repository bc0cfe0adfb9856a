"""The prior of a regression's parameters. They come in four parts, in this order:

coefficients  mean + root · δ, with δ ~ Normal(0, 1). Those that are `learned` have δ ~ Normal(0, τ²),
              for one τ² ~ InverseGamma(2, 2) that is integrated out, so they are Student's t.
shares        log odds, each row of which is Dirichlet(`alpha`)
positives     logarithms of numbers that are half Student's t: a response's own, then the blocks' scales
effects       for each block, Normal(0, its scale²), with the `correlation` between the predictor's lines
"""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, starts_of
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.terms import checked_normal

FREEDOM = 4.0
"""Of the learned coefficients."""
FREEDOM_OF_POSITIVES = 3.0
_WIDEST_PRIOR = 6
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(NamedTuple):
    mean: Floats
    covariance: Floats

    def with_marginals(self, rows: Any, named: Sequence[tuple[float, ...]], name: str) -> "Normal":
        """Each `rows @ x` made independent, with the `named` mean and sd. Given them, the rest is as it
        was."""
        if not named:
            return self
        means, sds = np.transpose([checked_normal(pair, name) for pair in named])
        before = rows @ self.covariance @ rows.T
        if (np.abs(np.log10(sds / np.sqrt(np.diag(before)))) > _WIDEST_PRIOR).any():
            raise DirinetError(
                f"A prior on a coefficient of {name!r} has an sd over 10^{_WIDEST_PRIOR} times narrower or "
                "wider than the default, which the sampler cannot follow. Give one nearer to it."
            )
        gain = np.linalg.solve(before, rows @ self.covariance).T
        kept = np.eye(len(self.mean)) - gain @ rows
        covariance = kept @ self.covariance @ kept.T + (gain * sds**2) @ gain.T
        return Normal(self.mean + gain @ (means - rows @ self.mean), covariance)


def log_shares(log_odds: Floats) -> Floats:
    """log softmax(0, log odds), along the first axis."""
    if len(log_odds) == 1:
        first = -np.maximum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))
        return np.concatenate([first, first + log_odds])
    whole = np.zeros((len(log_odds) + 1, *log_odds.shape[1:]))
    top = log_odds.max(axis=0, initial=0)
    whole[1:] = log_odds
    whole -= top
    whole -= np.log(np.exp(whole).sum(axis=0))
    return whole


def correlation(lines: int) -> Floats:
    """Log odds share their reference, so a correlation of ½ between them treats all states alike."""
    return (np.eye(lines) + 1) / 2


class RegressionPrior:
    """Points have the shape (chains, size). A block of effects has the shape (lines, `widths[i]`)."""

    def __init__(
        self,
        normal: Normal | None = None,
        alpha: Floats | None = None,
        *,
        learned: Bools | None = None,
        n_own: int = 0,
        widths: Sequence[int] = (),
        lines: int = 1,
    ) -> None:
        self.mean, covariance = normal or Normal(np.zeros(0), np.zeros((0, 0)))
        self.root = np.linalg.cholesky(covariance)
        self.unmixing = np.linalg.inv(self.root)
        self.learned = np.zeros(len(self.mean)) if learned is None else 1.0 * learned
        self.alpha = np.ones((0, 1)) if alpha is None else alpha
        self.lines = lines
        self.sizes = lines * np.array(widths, int)
        n_shares = self.alpha.size - len(self.alpha)
        ends = starts_of([len(self.mean), n_shares, n_own, len(widths), *self.sizes]).tolist()
        self.shares = slice(ends[1], ends[2])
        self.positives = slice(ends[2], ends[4])
        self.scales = slice(ends[3], ends[4])
        self.blocks = list(map(slice, ends[4:-1], ends[5:]))
        self.between_lines = np.linalg.inv(correlation(lines))

    @property
    def centre(self) -> Floats:
        shares = np.log(self.alpha[:, 1:] / self.alpha[:, :1]).ravel()
        positives = np.full(self.positives.stop - self.positives.start, -0.5)
        return np.concatenate([self.mean, shares, positives, np.zeros(self.sizes.sum())])

    def with_strength(self, factor: float) -> Self:
        """For the coefficients and shares. The priors on scales stay."""
        other = copy.copy(self)
        vars(other).pop("_constant", None)
        other.root = self.root / math.sqrt(factor)
        other.unmixing = self.unmixing * math.sqrt(factor)
        other.alpha = factor * self.alpha
        return other

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        apart = rng.standard_normal((len(self.mean), n))
        if self.learned.any():
            apart *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, n)) ** self.learned[:, None]
        size = (*self.alpha.shape, n)
        alpha = self.alpha[..., None]
        logs = np.log(rng.standard_gamma(alpha + 1, size)) - rng.exponential(size=size) / alpha
        positives = np.abs(
            rng.standard_t(FREEDOM_OF_POSITIVES, (self.positives.stop - self.positives.start, n))
        )
        mixing = np.linalg.cholesky(correlation(self.lines))
        effects = [
            (mixing @ rng.standard_normal((self.lines, size // self.lines * n))).reshape(size, n) * scale
            for size, scale in zip(
                self.sizes, positives[self.scales.start - self.positives.start :], strict=True
            )
        ]
        shares = (logs[:, 1:] - logs[:, :1]).reshape(-1, n)
        return np.vstack([self.mean[:, None] + self.root @ apart, shares, np.log(positives), *effects])

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        values, gradients = self.log_densities(parameters[None])
        return float(values[0]), gradients[0]

    def log_densities(self, points: Floats) -> tuple[Floats, Floats]:
        gradients = np.empty(points.shape)
        apart, squares, precisions = self.standard(points)
        gradients[:, : len(self.mean)] = -(apart * precisions) @ self.unmixing
        values = self._constant - (apart**2 @ (1 - self.learned)) / 2
        values -= (FREEDOM + self.learned.sum()) / 2 * np.log1p(squares / FREEDOM)
        if len(self.alpha):
            logs = log_shares(points[:, self.shares].reshape(len(points), len(self.alpha), -1).T).T
            slopes = self.alpha - self.alpha.sum(axis=1, keepdims=True) * np.exp(logs)
            gradients[:, self.shares] = slopes[..., 1:].reshape(len(points), -1)
            values += (self.alpha * logs).sum(axis=(1, 2))
        if (logs := points[:, self.positives]).size:
            ratios = np.exp(2 * logs) / FREEDOM_OF_POSITIVES
            gradients[:, self.positives] = 1 - (FREEDOM_OF_POSITIVES + 1) * ratios / (1 + ratios)
            values += (logs - (FREEDOM_OF_POSITIVES + 1) / 2 * np.log1p(ratios)).sum(axis=1)
        for at, block in enumerate(self.blocks, start=self.scales.start):
            pull = self.weighed(points[:, block]) * np.exp(-2 * points[:, at, None])
            squares = np.vecdot(pull, points[:, block])
            gradients[:, block] = -pull
            gradients[:, at] += squares - pull.shape[1]
            values -= squares / 2 + pull.shape[1] * points[:, at]
        return values, gradients

    def standard(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """δ; the sum of the squares of those that are learned; and the precision that each expects."""
        apart = (points[:, : len(self.mean)] - self.mean) @ self.unmixing.T
        squares = apart**2 @ self.learned
        expected = (FREEDOM + self.learned.sum()) / (FREEDOM + squares)
        return apart, squares, 1 + (expected[:, None] - 1) * self.learned

    def weighed(self, effects: Floats) -> Floats:
        """A block's effects (chains, size), times the inverse of their correlation."""
        if self.lines == 1:
            return effects
        return (self.between_lines @ effects.reshape(len(effects), self.lines, -1)).reshape(effects.shape)

    def curvature(self, parameters: Floats) -> Floats:
        """The information in all that comes before the blocks' scales, with τ held at what is expected."""
        matrix = np.eye(self.scales.start)
        n = len(self.mean)
        matrix[:n, :n] = (self.unmixing.T * self.standard(parameters[None])[2]) @ self.unmixing
        for row, alpha in enumerate(self.alpha):
            own = slice(n + row * (len(alpha) - 1), n + (row + 1) * (len(alpha) - 1))
            shares = np.exp(log_shares(parameters[own])[1:])
            matrix[own, own] = alpha.sum() * (np.diag(shares) - np.outer(shares, shares))
        return matrix

    @cached_property
    def _constant(self) -> float:
        n = self.learned.sum()
        total = -np.log(np.diag(self.root)).sum() - (len(self.mean) + self.sizes.sum()) * _LOG_ROOT_TWO_PI
        total += math.lgamma((FREEDOM + n) / 2) - math.lgamma(FREEDOM / 2) - n / 2 * math.log(FREEDOM / 2)
        total += sum(math.lgamma(row.sum()) - sum(map(math.lgamma, row)) for row in self.alpha)
        nu = FREEDOM_OF_POSITIVES
        of_positive = math.log(2 / math.sqrt(nu * math.pi)) + math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2)
        total += (self.positives.stop - self.positives.start) * of_positive
        return total + self.sizes.sum() / max(self.lines, 1) * np.linalg.slogdet(self.between_lines)[1] / 2
