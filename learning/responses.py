"""Score tests: whether some further columns would predict what a family leaves unexplained.

Any family, near its fit, is a linear model with residuals of variance 1: those of a number in standard
deviations, and Pearson's for each state of a category. New columns are regressed on the model's own, and the
residuals on what is left. That is Rao's score test in Neyman's C(α) form, which needs no exact optimum.

Its χ² tail is too thin for rare states, and wrong for unequal variances. So the regression only picks the
direction that fits best. That direction is judged again with more care, the lesser statistic counts, and all
the columns' degrees of freedom are charged. Where cases come in clusters, it is judged by their totals too.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Floats, Ints, log_sum_exp, ones_matrix
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Distribution, FamilyValues, Residuals
from dirinet.core.nodes.newton import climbed
from dirinet.core.nodes.normal import NormalChild
from dirinet.core.nodes.regression import Regression

_NEGLIGIBLE = 1e-9
"""A share of the columns' own sum of squares. Less than this is rounding."""
_STEP = 1e-5
_MOST_LEVERAGE = 0.99


class Score(NamedTuple):
    statistic: float
    """To be referred to χ²."""
    freedom: float
    gain: float
    """About twice the log-likelihood that the columns would add. It ranks those that are clearly needed."""

    @property
    def p(self) -> float:
        from scipy.special import chdtrc

        return float(chdtrc(self.freedom, self.statistic)) if self.freedom else 1.0


NO_SCORE = Score(0.0, 0.0, 0.0)


def averaged(scores: Sequence[Score]) -> Score:
    """Over several completions of the same cases. Each is a valid test, so their mean is a cautious one."""
    statistics, freedoms, gains = np.transpose(scores)
    return Score(float(np.sqrt(statistics).mean() ** 2), float(freedoms.mean()), float(gains.mean()))


class Response(ABC):
    """`residuals` is (cases, lines), and `own` (cases, lines, columns). Each of the `groups` has a level."""

    clusters: Sequence[Ints] = ()

    def __init__(self, residuals: Floats, own: Floats, groups: Ints | None) -> None:
        self.n = len(residuals)
        self.groups = groups
        self.leverage: Floats = np.zeros(self.n)
        if groups is not None:
            self._sizes = np.bincount(groups)[groups]
            self._summing = ones_matrix(groups, np.arange(self.n), (int(groups.max()) + 1, self.n))
            self.leverage += 1 / self._sizes
        self._basis: Floats = np.zeros((residuals.size, 0))
        self._basis = self._new_directions(own)
        self.leverage += self._by_case(self._basis) / max(residuals.shape[1] - 1, 1)
        self.residuals = self._left_of(residuals[..., None])[:, 0]

    @abstractmethod
    def test(self, columns: Floats) -> Score:
        """For `columns` (cases, columns) that are added to the family's predictor."""

    def _by_clusters(self, scores: Floats) -> float:
        """The statistic whose variance comes from the clusters' totals of the cases' `scores`."""
        scores = scores.reshape(self.n, -1).sum(axis=1)
        variances = [np.square(np.bincount(own, scores)).sum() for own in self.clusters]
        return float(scores.sum() ** 2 / (max(variances) + _NEGLIGIBLE)) if variances else math.inf

    def _by_case(self, basis: Floats) -> Floats:
        return np.square(basis).reshape(self.n, -1).sum(axis=1)

    def _left_of(self, columns: Floats) -> Floats:
        """(cases × lines, columns) what the model's own columns cannot mimic."""
        flat = columns.reshape(self.n, -1)
        if self.groups is not None:
            flat = flat - (self._summing @ flat)[self.groups] / self._sizes[:, None]
        flat = flat.reshape(len(self._basis), -1)
        return flat - self._basis @ (self._basis.T @ flat)

    def _new_directions(self, columns: Floats) -> Floats:
        """An orthonormal basis of that."""
        enforce("memory_bytes", 32 * columns.size, "A test of fit", "Use a smaller `max_cases`.")
        left = self._left_of(columns)
        values, vectors = np.linalg.eigh(left.T @ left)
        kept = values > _NEGLIGIBLE * (1 + np.vdot(columns, columns))
        return left @ (vectors[:, kept] / np.sqrt(values[kept]))


class NumericResponse(Response):
    """A number, or a count."""

    groups: Ints

    def __init__(self, found: Residuals) -> None:
        super().__init__(
            found.values[:, None], within_groups(found.columns, found.groups)[:, None], found.groups
        )
        self.weights = found.weights[:, None]
        self.spare = round(self.n - self.leverage.sum())

    def test(self, columns: Floats) -> Score:
        """The lesser of the F test and a t test that allows for unequal variances.

        The second has the jackknife's standard error (HC3; MacKinnon and White, 1985), and Satterthwaite's
        degrees of freedom, which are few if a few cases carry the column. Both become χ² by Bartlett's
        factor.
        """
        basis = self._new_directions((columns * self.weights)[:, None])
        fitted = basis @ (basis.T @ self.residuals)
        freedom = basis.shape[1]
        explained = float(fitted @ fitted)
        spare = self.spare - freedom
        if spare < 2 or not explained > _NEGLIGIBLE:
            return Score(0.0, freedom * (spare >= 2), 0.0)
        errors = self.residuals - fitted
        shares = fitted**2 / explained
        usual = (spare + freedom / 2 - 1) * math.log1p(explained / (errors @ errors + _NEGLIGIBLE))
        leverage = np.minimum(self.leverage + self._by_case(basis), _MOST_LEVERAGE)
        variance = shares @ (errors / (1 - leverage)) ** 2
        few = min(1 / float(shares @ shares), spare)
        careful = (few - 0.5) * math.log1p(explained / (variance + _NEGLIGIBLE) / few)
        return Score(min(usual, float(careful), self._by_clusters(fitted * self.residuals)), freedom, usual)


class CategoricalResponse(Response):
    """`probabilities` is (cases, states). Gradients are those of their logarithms, on a third axis."""

    def __init__(
        self,
        child: Ints,
        probabilities: Floats,
        gradients: Floats,
        groups: Ints | None = None,
        *,
        is_ordinal: bool = False,
    ) -> None:
        self.probabilities = np.maximum(probabilities, 1e-100)
        self._child = child
        self._roots = np.sqrt(self.probabilities)
        states = np.eye(probabilities.shape[1])
        residuals = (states[child] - probabilities) / self._roots
        super().__init__(residuals, gradients * self._roots[..., None], groups)
        self._pearson = residuals.ravel()
        self._ways: Floats = (
            self.by_cut().sum(axis=2, keepdims=True)
            if is_ordinal
            else (states - probabilities[:, None])[..., 1:]
        )

    def by_cut(self) -> Floats:
        """The gradients in each cumulative log odds."""
        below = self.probabilities.cumsum(axis=1)[:, None, :-1]
        states = np.eye(self._roots.shape[1])
        above = self.probabilities[:, ::-1].cumsum(axis=1)[:, None, -2::-1]
        return below * above * (states[:, :-1] - states[:, 1:]) / self.probabilities[..., None]

    def test(self, columns: Floats) -> Score:
        """The lesser of the score statistic and the likelihood ratio along the best direction.

        Fitted probabilities make a case's variance too small by its leverage, which is allowed for.
        """
        ways = self._ways * self._roots[..., None]
        enforce(
            "memory_bytes", 32 * ways.size * columns.shape[1], "A test of fit", "Use a smaller `max_cases`."
        )
        basis = self._new_directions((ways[..., None] * columns[:, None, None]).reshape(*ways.shape[:2], -1))
        along = basis.T @ self._pearson
        if not (usual := float(along @ along)) > _NEGLIGIBLE:
            return Score(0.0, basis.shape[1], 0.0)
        direction = basis @ along / math.sqrt(usual)
        inflation = self._by_case(direction) @ (1 / (1 - np.minimum(self.leverage, 0.5)))
        gain = usual
        if usual > basis.shape[1] + 2:  # a smaller one raises no alarm either way
            gain = self._likelihood_ratio(
                direction.reshape(self._roots.shape) / self._roots, math.sqrt(usual)
            )
        robust = self._by_clusters(direction * self._pearson)
        return Score(min(usual, gain, robust) / inflation, basis.shape[1], gain)

    def _likelihood_ratio(self, tilts: Floats, step: float) -> float:
        """Twice the most that is gained by multiplying the probabilities by exp(t · tilts)."""
        logs = np.log(self.probabilities.T)
        tilts = (tilts - tilts[np.arange(self.n), self._child, None]).T
        at = best = 0.0
        for _ in range(30):  # Newton's method, halving any step that loses
            tilted = logs + (at + step) * tilts
            totals = log_sum_exp(tilted, axis=0)
            if (gain := -float(totals.sum())) < best:
                step /= 2
                continue
            at = at + step
            best = gain
            shares = np.exp(tilted - totals)
            means = (shares * tilts).sum(axis=0)
            step = -means.sum() / ((shares * (tilts - means) ** 2).sum() + _NEGLIGIBLE)
            if abs(step * means.sum()) < 1e-3:
                break
        return 2 * best


def table_response(child: Ints, n_states: int, rows: Ints) -> CategoricalResponse:
    """Each row at the shares of its own cases, so that the test judges the graph and not the prior."""
    counts = np.bincount(rows * n_states + child, minlength=(rows.max() + 1) * n_states).reshape(-1, n_states)
    shares = counts[rows] / counts.sum(axis=1, keepdims=True)[rows]
    return CategoricalResponse(child, shares, np.zeros((*shares.shape, 0)), rows)


def node_response(node: Distribution, values: FamilyValues) -> Response:
    """A node, fitted afresh to some complete cases: new cases and a firm prior then raise no alarm here."""
    if node.groupings:
        others = [own for at, own in enumerate(values) if at not in node.groupings]
        response = node_response(node.without_groups(), others)
        response.clusters = [values[at].ravel() for at in node.groupings]
        return response
    child = values[-1].ravel()
    node = node if node.has_sums else node.afresh()
    statistics = node.statistics(node.design(values), np.ones((1, len(child))))
    if node.has_sums:
        return NumericResponse(closed_forms_of(node).residuals(node, values, statistics))
    # Where a cause can only add, one that protects must reach a strength of 0, which a prior would prevent.
    top = climbed(node, statistics, node.prior.centre, use_prior=not node.node.is_one_sided)
    size = 64 * len(child) * (len(node.child.states) or 1) * node.size
    enforce("memory_bytes", size, f"Testing the fit of {node.name!r}", "Use a smaller `max_cases`.")
    nearby = top[:, None] + _STEP * np.hstack(
        [np.zeros((node.size, 1)), np.eye(node.size), -np.eye(node.size)]
    )
    if isinstance(node, Regression):
        logs = node.log_probabilities(nearby, statistics[0].columns[:, None, :, None])[:, 0].swapaxes(0, 1)
        logs = np.maximum(logs, -700)
        return CategoricalResponse(
            child, np.exp(logs[..., 0]), _slopes(logs), is_ordinal=node.node.is_ordinal
        )
    shape = (len(child), nearby.shape[1])
    moments = node.moments
    if isinstance(node, NormalChild):
        moments = node.standard_moments
        child = node.standardised(child)
    mean, sd = (np.broadcast_to(moment[0], shape) for moment in moments(nearby, values[:-1]))
    slopes = _slopes(mean) / sd[:, :1]
    weights = slopes[:, 0] if node.terms else np.ones(len(child))  # a term acts as the intercept does
    return NumericResponse(
        Residuals((child - mean[:, 0]) / sd[:, 0], slopes, np.zeros(len(child), int), weights)
    )


def _slopes(nearby: Floats) -> Floats:
    """By central differences, from values at a point, a step up each axis, and a step down each."""
    return np.subtract(*np.split(nearby[..., 1:], 2, axis=-1)) / (2 * _STEP)


def within_groups(columns: Floats, groups: Ints) -> Floats:
    """A copy of the columns for each group, which is 0 in the others."""
    n_groups = int(groups.max(initial=0)) + 1
    enforce("memory_bytes", 32 * columns.size * n_groups, "A test of fit", "Use a smaller `max_cases`.")
    copies = np.zeros((len(columns), n_groups, columns.shape[1]))
    copies[np.arange(len(columns)), groups] = columns
    return copies.reshape(len(columns), -1)
