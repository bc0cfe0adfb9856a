"""Gaps in a table with numbers, filled several times over by chained regressions, before any graph is scored.

A filling that had no dependence would dilute the evidence for a link, and one that had all that the observed
cases show would count their noise again. If a share f of the cases is observed, and the rest are filled with
c times the observed slope, the completed χ² is (f + (1 − f) c)²/f times the observed one. So a doubtful slope
is given c = √f/(1 + √f), which makes the two equal. A sure one is given c = 1, or its filled cases would
leave some of its work to other variables.
"""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log_sum_exp
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.nodes.predicted import SLOPE_SCALE
from dirinet.core.progress import report_progress
from dirinet.learning.structure.columns import Ranks, bends_of, by_quartiles, contrasts_of
from dirinet.learning.structure.criteria import state_counts
from dirinet.learning.structure.grouped import Groups
from dirinet.learning.structure.logistic import log_evidences

FILLINGS = 5
_SWEEPS = 5
_MOST_COPIES = 100_000
_DOUBTFUL, _SURE = 3.5, 5.5
"""Standard errors."""
_MOST_COEFFICIENTS = 120
_CASES_A_COEFFICIENT = 8


def copies_of(cases: Cases, fillings: int) -> tuple[Cases, Ints]:
    """Each case that has gaps split into copies that share its weight; and how many each case became.

    There are so many `fillings` for each unit of weight, if that makes no more than `_MOST_COPIES`.
    """
    weights = cases.frequencies
    has_gap = (cases.codes == GAP).any(axis=0)
    density = min(fillings, max(_MOST_COPIES, 2 * has_gap.sum()) / weights[has_gap].sum())
    counts = np.where(has_gap, np.ceil(weights * density), 1).astype(int)
    copies = cases.take(np.repeat(np.arange(len(cases)), counts))
    return replace(copies, weights=np.repeat(weights / counts, counts)), counts


def filled(variables: Network, cases: Cases, groups: Groups | None) -> tuple[Cases, Groups | None]:
    """Weighted complete cases, and their groups. They do not depend on a seed, or on the order of columns."""
    cases, counts = copies_of(cases if groups else cases.distinct()[0], FILLINGS)
    groups = Groups(groups.codes.repeat(counts)) if groups else None
    table = _Table(variables, cases, groups)
    rng = np.random.default_rng(0)
    evenly = np.arange(len(cases)) / counts.repeat(counts)
    gappy = [v for v in table.order if table.is_gap[v].any()]
    for sweep in range(_SWEEPS + 1):
        for v in gappy:
            uniforms = (evenly + rng.random(len(counts)).repeat(counts))[table.is_gap[v]] % 1
            table.fill(v, uniforms.clip(1e-9, 1 - 1e-9), at_random=not sweep)
        report_progress("Filling gaps", sweep, _SWEEPS)
    codes = np.array([0 * own if v in table.scales else own for v, own in enumerate(table.values)], np.int16)
    numbers = [centre + spread * table.values[v] for v, (centre, spread) in table.scales.items()]
    return replace(cases, codes=codes, numbers=np.array(numbers) if numbers else None), groups


class _Table:
    """Each variable's codes or standardised numbers, as they are filled now, and its columns."""

    def __init__(self, variables: Network, cases: Cases, groups: Groups | None) -> None:
        self._cases = cases
        self._groups = groups
        self._n_states = state_counts(variables)
        self.order = list(map(variables._position, sorted(variables.variables)))
        self.is_gap = cases.codes == GAP
        self.scales = {variables._position(name): variables.scales[name] for name in variables.numeric}
        self.values: list[np.ndarray] = list(cases.codes.clip(0))
        for v, (centre, spread) in self.scales.items():
            self.values[v] = np.where(
                self.is_gap[v], 0.0, (cases.values(variables._graph, v) - centre) / spread
            )
        self._columns = [self._columns_of(v) for v in range(len(self.values))]

    def fill(self, v: int, uniforms: Floats, *, at_random: bool) -> None:
        is_gap = self.is_gap[v]
        seen = self.values[v][~is_gap]
        weights = self._cases.frequencies[~is_gap]
        if not len(seen):
            return
        if at_random or not np.ptp(seen):
            drawn = np.quantile(seen, uniforms, weights=weights, method="inverted_cdf")
        else:
            drawn = (self._numbers if v in self.scales else self._states)(v, seen, weights, uniforms)
        self.values[v][is_gap] = drawn
        self._columns[v] = self._columns_of(v)

    def _columns_of(self, v: int) -> tuple[Floats, Floats]:
        """By its values, and by its ranks. A number's first is its own, and the rest are bends."""
        own = self.values[v]
        weights = self._cases.frequencies
        if v not in self.scales:
            return (contrasts_of(own, int(self._n_states[v])),) * 2
        scores = Ranks.of(own, weights).scores if np.ptp(own) else own
        first, second = (np.vstack([x, bends_of(x, weights)]) for x in (by_quartiles(own, weights), scores))
        return first, second

    def _predictors(self, v: int, by_ranks: bool, outcomes: Floats, weights: Floats) -> Floats:
        """Ones, and the columns that go most with the `outcomes`. A bend must do so clearly."""
        parts = {u: self._columns[u][by_ranks] for u in self.order if u != v}
        if self._groups:
            parts[v] = _rest_of_group(self._groups, outcomes, weights, ~self.is_gap[v])
        z = np.vstack([np.ones(len(self._cases)), *parts.values()])
        is_bend = [u in self.scales and at > 0 for u, own in parts.items() for at in range(len(own))]
        x, y = (_standardised(own, weights) for own in (z[1:, ~self.is_gap[v]], outcomes))
        sizes = np.abs(x * weights @ y.T).max(axis=1) / np.sqrt(weights.sum())
        sizes[np.array(is_bend, bool) & (sizes < _DOUBTFUL - 1)] = 0
        most = min(weights.sum() / _CASES_A_COEFFICIENT + 1, _MOST_COEFFICIENTS) // max(
            self._n_states[v] - 1, 1
        )
        chosen = np.argsort(-sizes, kind="stable")[: min(max(int(most), 2), np.count_nonzero(sizes))]
        return z[np.append(0, 1 + chosen)]

    def _numbers(self, v: int, seen: Floats, weights: Floats, uniforms: Floats) -> Floats:
        """From a Gaussian regression of the values or of their normal scores, whichever fits better."""
        from scipy.special import ndtr, ndtri

        ranks = Ranks.of(seen, weights)
        is_gap = self.is_gap[v]
        n = weights.sum()
        fits = []
        for by_ranks, y in enumerate((seen, ranks.scores)):
            z = self._predictors(v, bool(by_ranks), y[None], weights)
            x = z[:, ~is_gap]
            products = x * weights @ x.T + 1e-3 * np.eye(len(z))
            beta = np.linalg.solve(products, x @ (weights * y))
            variance = weights @ (y - beta @ x) ** 2 / max(n - len(z), 1) + 1e-12
            variance += by_ranks * (1 - weights @ y**2 / n)
            mean = _shrunk(beta, products / variance, 1, self._observed(is_gap)) @ z[:, is_gap]
            fit = by_ranks * (weights @ ranks.log_slopes - ranks.cost) - n * np.log(variance) / 2
            fits.append((fit, mean + np.sqrt(variance) * ndtri(uniforms)))
        if fits[0][0] > fits[1][0] and ranks.tied <= 0.5:
            return fits[0][1]
        return np.quantile(seen, ndtr(fits[1][1]), weights=weights, method="inverted_cdf")

    def _states(self, v: int, seen: Ints, weights: Floats, uniforms: Floats) -> Ints:
        is_gap = self.is_gap[v]
        lines = int(self._n_states[v]) - 1
        z = self._predictors(v, False, 1.0 * (seen == np.arange(lines + 1)[:, None]), weights)
        beta = np.zeros((len(z), lines))
        x = np.ascontiguousarray(z[:, ~is_gap])
        lower = np.tril(
            log_evidences(x, np.arange(len(z)), np.zeros((0, 1), np.int64), seen, weights, beta)[2]
        )
        information = (lower + np.tril(lower, -1).T)[: beta.size, : beta.size] + np.eye(
            beta.size
        ) / SLOPE_SCALE**2
        beta = _shrunk(beta.ravel(), information, lines, self._observed(is_gap)).reshape(beta.shape)
        eta = np.vstack([np.zeros(len(uniforms)), beta.T @ z[:, is_gap]])
        return (uniforms > np.exp(eta - log_sum_exp(eta, axis=0)).cumsum(axis=0)[:-1]).sum(axis=0)

    def _observed(self, is_gap: Bools) -> float:
        return float(np.average(~is_gap, weights=self._cases.frequencies))


def _rest_of_group(groups: Groups, outcomes: Floats, weights: Floats, is_seen: Bools) -> Floats:
    """(outcomes, cases) their standardised means in the other cases of each one's group, drawn toward 0."""
    own = np.zeros((len(outcomes) + 1, len(is_seen)))
    own[:, is_seen] = np.vstack([np.ones(len(weights)), _standardised(outcomes, weights)])
    weighted = own.copy()
    weighted[:, is_seen] *= weights
    rest = groups.sums(weighted)[groups.codes].T - own
    return rest[1:] / (rest[0].clip(0) + 1)


def _standardised(columns: Floats, weights: Floats) -> Floats:
    apart = columns - np.average(columns, 1, weights)[:, None]
    return apart / np.sqrt(np.average(apart**2, 1, weights) + 1e-12)[:, None]


def _shrunk(beta: Floats, information: Floats, lines: int, observed: float) -> Floats:
    """Each column's `lines` of slopes, under the ridge that would leave c of them were it the only one."""
    covariance = np.linalg.inv(information)
    ridge = np.zeros(information.shape)
    least = np.sqrt(observed) / (1 + np.sqrt(observed))
    for first in range(lines, len(beta), lines):
        own = slice(first, first + lines)
        precision = np.linalg.inv(covariance[own, own])
        size = np.sqrt(np.maximum(beta[own] @ precision @ beta[own] - (lines - 1), 0))
        ridge[own, own] = (1 / np.interp(size, [_DOUBTFUL, _SURE], [least, 1]) - 1) * precision
    return np.linalg.solve(information + ridge, information @ beta)
