"""Scores of families over numbers and categories together, quickly enough for a search.

A categorical variable has categorical parents only, and is scored on counts. A number is a regression, which
is scored on the sums of products of its columns in each setting of its `by` parents. One Cholesky
factorisation of those gives both the determinant for the parents and the residual sum of squares.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dirinet.analytic.bge import NormalWishart, design_columns
from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.data.cases import Cases
from dirinet.core.distinct import distinct_columns
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.priors.rows import RowDistributions
from dirinet.learning.structure.counting import rows_of
from dirinet.learning.structure.criteria import CountCriterion
from dirinet.learning.structure.scores import (
    ParentSet,
    Scorer,
    family_weights,
    padded,
)

_NARROW = 64  # with more numbers than this, a setting's products are found only for those in use
_KEPT_VALUES = 20_000_000
_ROUNDING = 1e-15
_FLAT = 1e-10  # a column that keeps less than this share of its variance is decided by the others


@dataclass(frozen=True, eq=False)
class MixedCriterion:
    tables: CountCriterion
    variables: Network
    """Each number's node is a Gaussian whose `by` is "all" or empty."""
    wishart: NormalWishart | None
    """None for the scores made from the likelihood, whose penalty is that of the tables."""

    @property
    def n_states(self) -> Ints:
        return self.tables.n_states

    @cached_property
    def is_numeric(self) -> Bools:
        return np.isin(self.variables.variables, self.variables.numeric)

    @cached_property
    def is_additive(self) -> Bools:
        nodes = map(self.variables.nodes.get, self.variables.variables)
        return np.array([isinstance(node, Gaussian) and not node.by for node in nodes])

    def scorer(self, cases: Cases) -> Scorer:
        return _MixedScorer(self, cases)

    def rows(self, child: int, parents: ParentSet) -> RowDistributions:
        return self.tables.rows(child, parents)


class _MixedScorer(Scorer):
    def __init__(self, criterion: MixedCriterion, cases: Cases) -> None:
        self._criterion = criterion
        self._cases = cases
        network = criterion.variables
        self._tables = criterion.tables.scorer(Cases(cases.codes, cases.weights, cases.intervened))
        is_numeric = criterion.is_numeric
        self.n_states = n_states = criterion.n_states
        self._width = 1 + len(network.numeric)
        added = np.flatnonzero(~is_numeric & criterion.is_additive.any())
        self._z = np.ascontiguousarray(
            design_columns(network, cases, [network.variables[v] for v in added]).T
        )
        lines: list[ParentSet] = [()] * (len(n_states) + 1)  # the last is for the padding of parent sets
        size = 1
        for v in (*np.flatnonzero(is_numeric), *added):
            lines[v] = tuple(range(size, size + (1 if is_numeric[v] else n_states[v] - 1)))
            size += len(lines[v])
        self._columns = padded(lines)
        self._nu = self._diagonal = np.zeros(size)
        if wishart := criterion.wishart:
            self._nu, self._diagonal = wishart.of_columns([*network.numeric, *[""] * (size - self._width)])
        self._log_units = {
            network._position(name): math.log(scale.spread * math.sqrt(2 * math.pi))
            for name, scale in network.scales.items()
        }
        self._is_category = np.append(~is_numeric, False)
        self._kept: dict[tuple[bytes, ...], tuple[Floats, Floats, float]] = {}
        self._n_kept = 0

    def families(self, child: int, parent_sets: Ints) -> Floats:
        if not self._criterion.is_numeric[child]:
            return self._tables.families(child, parent_sets)
        if self._criterion.is_additive[child] or not self._is_category[parent_sets].any():
            most = None if self._criterion.is_additive[child] else 1
            columns = self._columns[parent_sets, :most].reshape(len(parent_sets), -1)
            return self._regressions(child, np.zeros(0, np.int64), columns)
        is_category = self._is_category[parent_sets]
        scores = np.empty(len(parent_sets))
        by = np.where(is_category, parent_sets, -1)
        columns = self._columns[parent_sets, 0]
        columns[is_category] = -1
        group = distinct_columns(by.T)[0]
        order = np.argsort(group, kind="stable")
        for lines in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
            scores[lines] = self._regressions(child, by[lines[0]][is_category[lines[0]]], columns[lines])
        return scores

    def extensions(self, child: int, parents: ParentSet, extras: Ints) -> Floats:
        if not self._criterion.is_numeric[child]:
            return self._tables.extensions(child, parents, extras)
        return super().extensions(child, parents, extras)

    def subset_table(self, max_parents: int) -> Floats:
        is_numeric = self._criterion.is_numeric
        if is_numeric.all():
            return super().subset_table(max_parents)
        return self._filled(
            self._tables.subset_table(max_parents), np.flatnonzero(is_numeric).tolist(), max_parents
        )

    def _regressions(self, child: int, by: Ints, columns: Ints) -> Floats:
        """The child's score on each line of `columns`, in which −1 stands for none."""
        own = self._columns[child, 0]
        used = np.arange(self._width if len(by) else len(self._nu))
        wishart = self._criterion.wishart
        n_numbers = ((columns > 0) & (columns < self._width)).sum(axis=1)
        if self._width > _NARROW and (len(by) or len(columns) == 1):
            if len(columns) > _NARROW // 2:
                return np.concatenate([self._regressions(child, by, c) for c in np.array_split(columns, 2)])
            used = np.union1d(columns[columns >= 0], [0, own])
            own = np.searchsorted(used, own)
            columns = np.where(columns < 0, -1, np.searchsorted(used, columns))
        products, n, n_settings = self._products(child, by, used)
        if wishart:
            shapes = (wishart.degrees + n_numbers + 1) / 2
            scores = marginal_likelihoods(products, n, columns, own, shapes, wishart.m, self._diagonal[used])
        else:
            scores = _maximum_likelihoods(
                products, n, columns, own, self._criterion.tables.rule.strength * n_settings
            )
        return scores - n.sum() * self._log_units[child]

    def _products(self, child: int, by: Ints, used: Ints) -> tuple[Floats, Floats, float]:
        """In each setting of `by` that occurs, Σ weight · z zᵀ with the prior's, and Σ weight. Then the
        number of all its settings."""
        marks = self._cases.intervened
        key = np.sort(by).tobytes(), used.tobytes(), b"" if marks is None else marks[child].tobytes()
        if key not in self._kept:
            if self._n_kept > _KEPT_VALUES:
                self._kept = {}
                self._n_kept = 0
            rows, bound, log_rows = rows_of(self._cases.codes, self.n_states, by)
            products = sums_of_products(self._z, used, family_weights(self._cases, child), rows, bound)
            n = products[:, 0, 0].copy()
            if wishart := self._criterion.wishart:
                products += wishart.products(self._nu[used], self._diagonal[used])
            self._kept[key] = products[n > 0], n[n > 0], float(np.rint(np.exp(log_rows)))
            self._n_kept += products.size
        return self._kept[key]


def sums_of_products(z: Floats, used: Ints, weights: Floats, settings: Ints, n_settings: int) -> Floats:
    """(settings, used, used) Σ weight · z zᵀ, for `z` of shape (cases, columns)."""
    what = f"Scoring regressions on {len(used):,} columns"
    enforce("memory_bytes", 8 * n_settings * len(used) ** 2, what, "Use fewer variables, or `max_parents`.")
    if n_settings > 1:
        return _by_setting(z, used, weights, settings, n_settings)
    weighted = z[:, used] * np.sqrt(weights)[:, None]
    return (weighted.T @ weighted)[None]


@kernel()
def _by_setting(z: Floats, used: Ints, weights: Floats, settings: Ints, n_settings: int) -> Floats:
    sums = np.zeros((n_settings, len(used), len(used)))
    line = np.empty(len(used))
    for case, setting in enumerate(settings):
        for i in range(len(used)):
            line[i] = z[case, used[i]]
        for i in range(len(used)):
            weighted = weights[case] * line[i]
            for j in range(len(used)):
                sums[setting, i, j] += weighted * line[j]
    return sums


@kernel()
def _pivots(products: Floats, columns: Ints, own: int, pivots: Floats, scratch: Floats) -> int:
    """Cholesky without roots, in each setting, for the intercept, the `columns` other than −1, and `own`.

    `pivots[setting, i]` becomes what the earlier columns leave of column i's sum of squares. So the last,
    whose place is returned, is the residual sum of squares, and the others multiply to the determinant.
    """
    family = np.zeros(len(columns) + 2, np.int64)
    last = 1
    for column in columns:
        family[last] = column
        last += column >= 0
    family[last] = own
    for setting in range(len(products)):
        for i in range(last + 1):
            left = products[setting, family[i], family[i]]
            for j in range(i):
                shared = products[setting, family[i], family[j]]
                for k in range(j):
                    shared -= scratch[i, k] * scratch[k, j]
                scratch[i, j], scratch[j, i] = shared, shared / pivots[setting, j]
                left -= shared * scratch[j, i]
            pivots[setting, i] = max(left, _ROUNDING * products[setting, family[i], family[i]], 1e-300)
    return last


@kernel()
def marginal_likelihoods(
    products: Floats, n: Floats, columns: Ints, own: int, shapes: Floats, m: float, diagonal: Floats
) -> Floats:
    """`analytic.gaussian.log_marginal_likelihood` under `NormalWishart.of_family`, less its N · log_unit.

    The products include the prior's m ννᵀ + T, so their pivots give det Λ′ and 2b′. The prior's own are m and
    T.
    """
    scores = np.zeros(len(columns))
    size = columns.shape[1] + 2
    pivots = np.empty((len(n), size))
    scratch = np.empty((size, size))
    for at, a in enumerate(shapes):
        last = _pivots(products, columns[at], own, pivots, scratch)
        before = math.log(m) / 2 + a * math.log(diagonal[own] / 2) - math.lgamma(a)
        for column in columns[at]:
            before += math.log(diagonal[column]) / 2 if column >= 0 else 0.0
        for setting in range(len(n)):
            shape = a + n[setting] / 2
            after = shape * math.log(pivots[setting, last] / 2) - math.lgamma(shape)
            for i in range(last):
                after += math.log(pivots[setting, i]) / 2
            scores[at] += before - after
    return scores


@kernel()
def _maximum_likelihoods(products: Floats, n: Floats, columns: Ints, own: int, penalty: float) -> Floats:
    """Σ over settings of −n/2 · (log(RSS/n) + 1), less the penalty on each coefficient and the variance.

    It is −∞ where there is no estimate: with too few cases in a setting, collinear parents, or an exact fit.
    """
    scores = np.zeros(len(columns))
    size = columns.shape[1] + 2
    pivots = np.empty((len(n), size))
    scratch = np.empty((size, size))
    for at in range(len(columns)):
        last = _pivots(products, columns[at], own, pivots, scratch)
        scores[at] = -penalty * (last + 1)
        for setting in range(len(n)):
            scores[at] -= n[setting] * (math.log(pivots[setting, last] / n[setting]) + 1) / 2
            for i in range(last + 1):
                if pivots[setting, i] < _FLAT * n[setting] or n[setting] < last + 1 - 1e-6:
                    scores[at] = -np.inf
    return scores
