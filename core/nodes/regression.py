"""The bases of the kinds that keep their cases, and of those among them with a categorical child.

Their statistics are the weighted cases themselves, in a tuple of blocks.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import listing
from dirinet.core.held import adds_over_blocks
from dirinet.core.nodes.base import Distribution, FamilyValues, Statistics
from dirinet.core.nodes.newton import climbed, information
from dirinet.core.nodes.regression_prior import FREEDOM, RegressionPrior

_VANISHED = 1e-7
"""A share of the information that is left, at the top of the likelihood, only along a way to infinity."""


class Design(NamedTuple):
    columns: Floats
    """(columns, settings, cases, draws)"""
    child: np.ndarray


class WeightedCases(NamedTuple):
    columns: Floats
    """(columns, cases)"""
    child: np.ndarray
    weights: Floats


class KeptCases(Distribution):
    prior: RegressionPrior
    told = slice(None)
    """The `columns` that have coefficients with no learned scale, which the cases must tell apart."""

    @abstractmethod
    def columns(self, values: FamilyValues) -> Floats: ...

    def of_cases(self, parameters: Floats, cases: WeightedCases) -> tuple[float, Floats]:
        """`log_likelihood` for one block. A kind gives this or that."""
        raise NotImplementedError

    def prior_texts(self) -> list[str]:
        """The first coefficients are linear in normal parameters. A share of a Dirichlet is Beta."""
        prior = self.prior
        n = len(prior.mean)
        moved = self.coefficients(
            prior.centre[:, None] + np.eye(self.size, n) @ prior.root @ np.eye(n, n + 1, 1)
        )
        loadings = moved[:n, 1:] - moved[:n, :1]
        sds = np.linalg.norm(loadings, axis=1)
        means = np.round(moved[:n, 0] / sds, 9) * sds
        texts = [
            f"{'about ' * bool(share < 0.999)}Student t({FREEDOM:g} df, centre {mean:z.4g}, scale {sd:.4g})"
            if share > 0.5
            else f"{'about ' * bool(share > 0.001)}Normal(mean {mean:z.4g}, sd {sd:.4g})"
            for mean, sd, share in zip(means, sds, loadings**2 @ prior.learned / sds**2, strict=True)
        ]
        return texts + [
            f"Beta({alpha:.4g}, {row.sum() - alpha:.4g})" for row in prior.alpha for alpha in row[1:]
        ]

    def design(self, values: FamilyValues) -> Design:
        return Design(self.columns(values), values[-1].astype(np.int64 if self.child.states else float))

    def statistics(self, design: Design, weights: Floats) -> Statistics:
        used = weights > 0
        columns = design.columns[..., 0]
        if used.all() and columns.shape[1:] == weights.shape:
            columns = columns.reshape(len(columns), weights.size)
        else:
            columns = np.broadcast_to(columns, (len(columns), *weights.shape))[:, used]
        child = np.broadcast_to(design.child[..., 0], weights.shape)[used]
        return (WeightedCases(np.ascontiguousarray(columns), child, weights[used]),)

    @adds_over_blocks
    def log_likelihood(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        parts = [self.of_cases(parameters, cases) for cases in statistics]
        return float(sum(part[0] for part in parts)), sum((part[1] for part in parts), np.zeros(self.size))

    @adds_over_blocks
    def sizes(self, statistics: Statistics) -> tuple[int, float]:
        """The number of distinct cases, and their weight."""
        return sum(len(own.weights) for own in statistics), sum(own.weights.sum() for own in statistics)

    @adds_over_blocks
    def _products(self, statistics: Statistics) -> Any:
        return sum((own.columns[self.told] * own.weights) @ own.columns[self.told].T for own in statistics)

    def involved(self, direction: Floats) -> list[str]:
        """The coefficients that change most along a direction of the parameters."""
        return [
            str(self.labels[at]) for at in np.flatnonzero(np.abs(direction) > 0.3 * np.abs(direction).max())
        ]

    def degenerate(self, parameters: Floats, statistics: Statistics) -> str:
        if self.prior.blocks:
            return f"the smooth curves and groups of {self.name!r} have scales that only a prior can learn"
        if collinear := self._collinear(statistics):
            return f"in {self.name!r}, the cases cannot tell apart the terms {collinear}"
        if self.child.states and (separating := self._separating(parameters, statistics)):
            return (
                f"the states of {self.name!r} are separated by {separating}: the likelihood keeps rising as "
                "that coefficient goes to infinity"
            )
        return ""

    def notes(self, statistics: Statistics) -> list[str]:
        if not self.sizes(statistics)[1] >= 1:
            return []
        if collinear := self._collinear(statistics):
            return [
                f"In {self.name!r}, the cases cannot tell apart the terms {collinear}, so the prior decides "
                "between them. Leave one out."
            ]
        if (
            self.child.states
            and not self.prior.blocks
            and (
                separating := self._separating(
                    climbed(self, statistics, self.prior.centre, use_prior=False), statistics
                )
            )
        ):
            return [
                f"The states of {self.name!r} are separated by {separating}, so only the prior keeps that "
                "coefficient finite. Its size, and one end of its interval, come from the prior."
            ]
        return []

    def _collinear(self, statistics: Statistics) -> str:
        if not self.size or not statistics:
            return ""
        products = self._products(statistics)
        if not len(products) or np.linalg.matrix_rank(products, rtol=1e-12, hermitian=True) == len(products):
            return ""
        if self.terms:
            return listing(self.terms.involved(np.linalg.eigh(products)[1][:, 0]))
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


class Regression(KeptCases):
    @abstractmethod
    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        """(states, settings, cases, draws)"""

    def log_density(self, parameters: Floats, design: Design) -> Floats:
        return np.take_along_axis(self.log_probabilities(parameters, design.columns), design.child[None], 0)[
            0
        ]

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        below = np.exp(self.log_probabilities(parameters, self.columns(parents))).cumsum(axis=0)
        return (uniforms * below[-1] >= below[:-1]).sum(axis=0)
