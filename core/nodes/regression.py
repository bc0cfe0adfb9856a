"""`Regression`, the base of every kind with a categorical child; and Newton's method, for any node.

A regression's statistics are the weighted cases themselves, in a tuple of blocks.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import listing
from dirinet.core.nodes.base import Distribution, FamilyValues, Statistics
from dirinet.core.nodes.terms import Normal

_MOST_STEPS = 200
_VANISHED = 1e-7
"""A share of the information that is left, at the top of the likelihood, only along a way to infinity."""


class Design(NamedTuple):
    columns: Floats
    """(columns, settings, cases, draws)"""
    child: Ints


class WeightedCases(NamedTuple):
    columns: Floats
    """(columns, cases)"""
    child: Ints
    weights: Floats


class RegressionPrior:
    """The first parameters are jointly normal. Each row of `alpha` is a Dirichlet on softmax(0, the next
    ones)."""

    def __init__(self, normal: Normal | None = None, alpha: Floats | None = None) -> None:
        self.mean, covariance = normal or Normal(np.zeros(0), np.zeros((0, 0)))
        self.root = np.linalg.cholesky(covariance)
        self.precision = np.linalg.inv(covariance)
        self.alpha = np.ones((0, 1)) if alpha is None else alpha
        self.centre = np.append(self.mean, np.log(self.alpha[:, 1:] / self.alpha[:, :1]))
        self._constant = -np.log(math.sqrt(2 * math.pi) * np.diag(self.root)).sum() + sum(
            math.lgamma(row.sum()) - sum(map(math.lgamma, row)) for row in self.alpha
        )

    def with_strength(self, factor: float) -> "RegressionPrior":
        return RegressionPrior(Normal(self.mean, self.root @ self.root.T / factor), factor * self.alpha)

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        normal = self.mean[:, None] + self.root @ rng.standard_normal((len(self.mean), n))
        alpha = self.alpha[..., None]
        size = (*self.alpha.shape, n)
        logs = np.log(rng.standard_gamma(alpha + 1, size)) - rng.exponential(size=size) / alpha
        return np.vstack([normal, (logs[:, 1:] - logs[:, :1]).reshape(-1, n)])

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        apart = parameters[: len(self.mean)] - self.mean
        pull = self.precision @ apart
        if not len(self.alpha):
            return self._constant - apart @ pull / 2, -pull
        logs = log_shares(parameters[len(self.mean) :].reshape(len(self.alpha), -1).T).T
        slopes = self.alpha - self.alpha.sum(axis=1, keepdims=True) * np.exp(logs)
        return self._constant - apart @ pull / 2 + (self.alpha * logs).sum(), np.append(-pull, slopes[:, 1:])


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


class Regression(Distribution):
    prior: RegressionPrior

    @abstractmethod
    def columns(self, values: FamilyValues) -> Floats: ...

    @abstractmethod
    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        """(states, settings, cases, draws)"""

    def of_cases(self, parameters: Floats, cases: WeightedCases) -> tuple[float, Floats]:
        """`log_likelihood` for one block. A kind gives this or that."""
        raise NotImplementedError

    def prior_texts(self) -> list[str]:
        """The first coefficients are linear in normal parameters. A share of a Dirichlet is Beta."""
        prior = self.prior
        n = len(prior.mean)
        steps = np.zeros((self.size, n + 1))
        steps[:n, 1:] = prior.root
        moved = self.coefficients(prior.centre[:, None] + steps)[:n]
        sds = np.linalg.norm(moved[:, 1:] - moved[:, :1], axis=1)
        means = np.round(moved[:, 0] / sds, 9) * sds
        texts = [f"Normal(mean {mean:z.4g}, sd {sd:.4g})" for mean, sd in zip(means, sds, strict=True)]
        return texts + [
            f"Beta({alpha:.4g}, {row.sum() - alpha:.4g})" for row in prior.alpha for alpha in row[1:]
        ]

    def design(self, values: FamilyValues) -> Design:
        return Design(self.columns(values), values[-1].astype(np.int64))

    def log_density(self, parameters: Floats, design: Design) -> Floats:
        return np.take_along_axis(self.log_probabilities(parameters, design.columns), design.child[None], 0)[
            0
        ]

    def statistics(self, design: Design, weights: Floats) -> Statistics:
        used = weights > 0
        columns = design.columns[..., 0]
        if used.all() and columns.shape[1:] == weights.shape:
            columns = columns.reshape(len(columns), weights.size)
        else:
            columns = np.broadcast_to(columns, (len(columns), *weights.shape))[:, used]
        child = np.broadcast_to(design.child[..., 0], weights.shape)[used]
        return (WeightedCases(np.ascontiguousarray(columns), child, weights[used]),)

    def log_likelihood(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        parts = [self.of_cases(parameters, cases) for cases in statistics]
        return float(sum(part[0] for part in parts)), sum((part[1] for part in parts), np.zeros(self.size))

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        below = np.exp(self.log_probabilities(parameters, self.columns(parents))).cumsum(axis=0)
        return (uniforms * below[-1] >= below[:-1]).sum(axis=0)

    def involved(self, direction: Floats) -> list[str]:
        """The coefficients that change most along a direction of the parameters."""
        return [
            str(self.labels[at]) for at in np.flatnonzero(np.abs(direction) > 0.3 * np.abs(direction).max())
        ]

    def degenerate(self, parameters: Floats, statistics: Statistics) -> str:
        if collinear := self._collinear(statistics):
            return f"in {self.name!r}, the cases cannot tell apart the terms {collinear}"
        if separating := self._separating(parameters, statistics):
            return (
                f"the states of {self.name!r} are separated by {separating}: the likelihood keeps rising as "
                "that coefficient goes to infinity"
            )
        return ""

    def notes(self, statistics: Statistics) -> list[str]:
        if not sum(cases.weights.sum() for cases in statistics) >= 1:
            return []
        if collinear := self._collinear(statistics):
            return [
                f"In {self.name!r}, the cases cannot tell apart the terms {collinear}, so the prior decides "
                "between them. Leave one out."
            ]
        if separating := self._separating(
            climbed(self, statistics, self.prior.centre, use_prior=False), statistics
        ):
            return [
                f"The states of {self.name!r} are separated by {separating}, so only the prior keeps that "
                "coefficient finite. Its size, and one end of its interval, come from the prior."
            ]
        return []

    def _collinear(self, statistics: Statistics) -> str:
        if not self.size or not statistics:
            return ""
        products: Any = sum((cases.columns * cases.weights) @ cases.columns.T for cases in statistics)
        if not len(products) or np.linalg.matrix_rank(products, rtol=1e-12, hermitian=True) == len(products):
            return ""
        at_centre = information(self, self.prior.centre, statistics, use_prior=False)
        return listing(self.involved(np.linalg.eigh(at_centre)[1][:, 0]))

    def _separating(self, parameters: Floats, statistics: Statistics) -> str:
        from scipy.linalg import eigh

        if not self.size or not statistics:
            return ""
        start, top = (
            information(self, at, statistics, use_prior=False) for at in (self.prior.centre, parameters)
        )
        shares, directions = eigh(top, start)
        ways = directions[:, shares < _VANISHED]
        return listing(self.involved(ways @ (ways.T @ start @ parameters))) if ways.size else ""


def log_height(
    node: Distribution, parameters: Floats, statistics: Statistics, use_prior: bool
) -> tuple[float, Floats]:
    """The log-likelihood, with the log prior if asked, and its gradient."""
    value, gradient = node.log_likelihood(parameters, statistics)
    before, slope = node.prior.log_density(parameters) if use_prior else (0.0, 0.0)
    return value + before, gradient + slope


def information(node: Distribution, parameters: Floats, statistics: Statistics, *, use_prior: bool) -> Floats:
    """Minus the Hessian of `log_height`, made positive definite. Without a formula, by differences."""
    known = node.curvature(parameters, statistics)
    curvature, rest = (np.zeros((1, 1)), statistics) if known is None else (known, node.no_statistics)
    if known is None or use_prior:
        shifts = 1e-5 * np.eye(node.size)
        slopes = [
            [log_height(node, parameters + sign * shift, rest, use_prior)[1] for shift in shifts]
            for sign in (-1, 1)
        ]
        curvature = curvature + np.subtract(slopes[0], slopes[1]).reshape(node.size, node.size) / 2e-5
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return (vectors * np.maximum(np.abs(values), 1e-14 * np.abs(values).max(initial=0) + 1e-300)) @ vectors.T


def climbed(
    node: Distribution, statistics: Statistics, start: Floats, *, use_prior: bool, steps: int = _MOST_STEPS
) -> Floats:
    """Where Newton's method ends from `start`. A step is halved until it gains, so the height never falls."""
    parameters = start
    (value, gradient) = log_height(node, start, statistics, use_prior)
    for _ in range(steps if gradient.any() else 0):
        step = np.linalg.solve(information(node, parameters, statistics, use_prior=use_prior), gradient)
        if not gradient @ step > 1e-13 * (1 + abs(value)):
            break
        step *= min(1, 10 / np.abs(step).max())
        for _ in range(40):
            if (tried := log_height(node, parameters + step, statistics, use_prior))[0] >= value:
                break
            step /= 2
        else:
            break
        parameters = parameters + step
        (value, gradient) = tried
    return parameters
