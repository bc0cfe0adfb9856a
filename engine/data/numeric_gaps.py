"""Integrating over missing numbers.

A *unit* is a cluster of uses that share numeric gaps u, at one setting of its categorical gaps. The uses that
are normal and linear in u multiply to exp(−uᵀJu/2 + hᵀu + c), so they integrate exactly, and leave u normal
with mean J⁻¹h and precision J. Any other use, such as a logistic child or a power, is averaged over that
normal by quadrature. A gap whose own use is not linear, such as a count, has for its u the normal score of
its quantile. The same points give the completed cases for EM: 2m of them are exact for anything quadratic
in m gaps.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, counting, log, log_sum_exp, ones_matrix, spans, starts_of
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.normal import normal_cdf
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.use_rows import UseRows

type Rule = Callable[[int], tuple[Floats, Floats]]
"""For a number of dimensions: points (dimensions, n) and log weights that average over a standard normal."""


def random_rule(rng: np.random.Generator) -> Rule:
    """For imputation, whose values should not lie on a grid."""
    return lambda dimensions: (rng.standard_normal((dimensions, 512)), np.full(512, -math.log(512)))


def _count_weights(counts: Floats, log_chances: Floats) -> Floats:
    """A count's quantiles are steps, which a normal's weights suit badly. So these are the trapezoid rule's
    over the increasing `counts` (points, ...), which is exact where they skip none."""
    padded = np.concatenate([counts[:1] - 1, counts, counts[-1:] + 1])
    logs = log_chances + log(padded[2:] - padded[:-2])
    return logs - log_sum_exp(logs, axis=0)


class Integral(NamedTuple):
    """The numeric gaps of some units."""

    log_values: Floats
    """(units, draws)"""
    mean: Floats
    """(units, draws, dimensions) of the normal part, in the data's units."""
    root: Floats
    """(units, draws, dimensions, dimensions) a square root of its covariance."""
    points: Floats | None = None
    """(dimensions, units, points, draws) in the data's units, if some use is not linear."""
    weights: Floats | None = None
    """(units, points, draws), which sum to 1."""

    def averaging(self) -> tuple[Floats, Floats]:
        """`points` and `weights`, in any case."""
        if self.points is not None and self.weights is not None:
            return self.points, self.weights
        size = self.mean.shape[-1]
        points = _placed(self.mean, self.root, math.sqrt(size) * np.hstack([np.eye(size), -np.eye(size)]))
        return points, np.full(points.shape[1:], 1 / (2 * size))

    def drawn(self, units: Ints, rng: np.random.Generator) -> Floats:
        """(dimensions, units) a draw for each of these units, at the first point."""
        if self.points is None or self.weights is None:
            noise = rng.standard_normal((len(units), self.mean.shape[-1], 1))
            return (self.mean[units, 0] + (self.root[units, 0] @ noise)[..., 0]).T
        below = self.weights[units, :-1, 0].cumsum(axis=1)
        return self.points[:, units, (below <= rng.random((len(units), 1))).sum(axis=1), 0]


class Components(NamedTuple):
    """Each is one gap's distribution at one setting, whose probability is the engine's count on a cell."""

    gaps: Ints
    cells: Ints
    mean: Floats
    """(components, draws)"""
    sd: Floats
    below: Callable[[Floats], Floats]
    """P(gap ≤ x), for x of shape (components, 1)."""


class _Links(NamedTuple):
    """Uses of one node, each in one unit."""

    node: int
    unit: Ints
    values: list[np.ndarray]
    dimension: Ints
    """(links, members) as in `UseRows.member_dimension`."""
    summing: Any
    """A sparse matrix (units, links)."""
    probes: Any
    """If they are linear, their design with u at 0, and then with each of the `probed` members at 1."""
    probed: Ints


class NumericGaps:
    """Clusters with about the same number of numeric gaps. Those with fewer are padded."""

    def __init__(self, rows: UseRows, clusters: Ints, base: Ints, step: Ints) -> None:
        self.layout = rows.layout
        self.clusters = clusters
        self.size = int(rows.n_numbers[clusters].max())
        n_settings = rows.n_settings[clusters]
        self.first_unit = starts_of(n_settings)[:-1]
        self._owner = np.repeat(np.arange(len(clusters)), n_settings)
        self.cells = base[clusters][self._owner] + counting(n_settings) * step[clusters][self._owner]
        """By unit, among the cells of the nodes' factors."""
        real = np.arange(self.size) < rows.n_numbers[clusters, None]
        at = np.where(real, rows.number_starts[clusters, None] + np.arange(self.size), 0)
        self.gaps = np.where(real, rows.numbers[at], -1)
        """(clusters, dimensions)"""
        own = rows.number_row[at]
        self._node_of_gap = np.where(rows.is_linear[own], -1, rows.node[own])
        scales = np.array([node.child.scale for node in self.layout.nodes])[rows.node[own]]
        centres, spreads = np.moveaxis(scales, 2, 0)
        is_score = real & ~rows.is_linear[own]
        self._diagonal = (is_score | ~real)[self._owner][:, None, :, None] * np.eye(self.size)
        constants = (real & ~is_score) * np.log(math.sqrt(2 * math.pi) * spreads)
        self._units = np.where(is_score, [[[0]], [[1]]], [centres, spreads])[:, self._owner, None]
        self._constant = constants.sum(axis=1)[self._owner, None]
        inside = np.isin(rows.cluster, clusters)
        self._links = [
            self._linked(rows, chosen, linear)
            for depth in np.unique(rows.depth[inside])
            for own in rows.of_node
            for linear in (False, True)
            if len(chosen := own[inside[own] & (rows.is_linear[own] == linear) & (rows.depth[own] == depth)])
        ]
        self.is_exact = bool(rows.is_linear[inside].all())
        n_points = 2 * self.size if self.is_exact else len(usual_rule(self.size)[1])
        self.work = sum(
            len(link.unit) * (self.size**2 + n_points * 2 * len(link.values)) for link in self._links
        )
        enforce(
            "memory_bytes",
            16 * self.work,
            "Integrating over the missing numbers",
            "Leave out a variable with many gaps.",
        )

    def _linked(self, rows: UseRows, chosen: Ints, linear: bool) -> _Links:
        node = int(rows.node[chosen[0]])
        n_settings = rows.n_settings[rows.cluster[chosen]]
        each = np.repeat(chosen, n_settings)
        setting = counting(n_settings)
        unit = self.first_unit[np.searchsorted(self.clusters, rows.cluster[each])] + setting
        values = rows.values(each, rows.member_radix(each), setting[None])
        dimension = rows.member_dimension(each)
        summing = ones_matrix(unit, np.arange(len(unit)), (len(self.cells), len(unit)))
        probed = np.flatnonzero((dimension >= 0).any(axis=0))
        design = None
        if linear:
            at_probes = list(values)
            axes = self.layout.nodes[node].axes
            for probe, member in enumerate(probed, start=1):
                moved = axes[member].scale.centre + axes[member].scale.spread * (
                    np.arange(len(probed) + 1) == probe
                )
                at_probes[member] = np.where(
                    dimension[:, member, None] >= 0, moved[:, None, None], values[member]
                )
            design = self.layout.nodes[node].design(at_probes)
        return _Links(node, unit, values, dimension, summing, design, probed)

    def integrated(self, points: Floats, rule: Rule) -> Integral:
        n_units = len(self.cells)
        n_draws = points.shape[1]
        size = self.size
        precision = np.repeat(self._diagonal, n_draws, axis=1)
        pull = np.zeros((n_units, n_draws, size))
        log_values = np.repeat(self._constant, n_draws, axis=1)
        for link in (link for link in self._links if link.probes is not None):
            node: Any = self.layout.nodes[link.node]  # only a Gaussian is linear
            parameters = points[self.layout.parameters(link.node)]
            residuals = node.residual(parameters, link.probes)
            each = np.arange(len(link.unit))
            slopes = np.zeros((len(each), n_draws, size + 1))  # the last takes what is not a gap
            for probe, member in enumerate(link.probed, start=1):
                slopes[each, :, link.dimension[:, member]] = residuals[probe] - residuals[0]
            slopes = slopes[..., :size]
            products = slopes[..., None] * slopes[..., None, :]
            precision += (link.summing @ products.reshape(len(each), -1)).reshape(precision.shape)
            pull -= (link.summing @ (slopes * residuals[0, ..., None]).reshape(len(each), -1)).reshape(
                pull.shape
            )
            log_values += link.summing @ node.log_density(parameters, link.probes)[0]
        root = _inverse_root(precision)
        half = (pull[..., None, :] @ root)[..., 0, :]
        log_values += (half**2 / 2 + np.log(np.diagonal(root, axis1=-2, axis2=-1))).sum(axis=-1)
        centres, spreads = self._units
        normal = Integral(
            log_values, centres + spreads * (root @ half[..., None])[..., 0], spreads[..., None] * root
        )
        return normal if self.is_exact else self._by_quadrature(normal, points, rule)

    def _by_quadrature(self, normal: Integral, points: Floats, rule: Rule) -> Integral:
        from scipy.special import ndtr

        standard, log_weights = rule(self.size)
        at = _placed(normal.mean, normal.root, standard)
        logs = np.broadcast_to(log_weights[:, None], at.shape[1:]).copy()
        for link in (link for link in self._links if link.probes is None):
            node = self.layout.nodes[link.node]
            parameters = points[self.layout.parameters(link.node)]
            is_gap = link.dimension[:, -1] >= 0
            if len(each := np.flatnonzero(is_gap)):
                own = link.dimension[each, -1], link.unit[each]
                parents = self._values_at(link, each, at, link.unit[each])[:-1]
                if is_count := node.node.is_whole and self.size == 1:
                    at[own] = np.linspace(-4, 4, len(log_weights))[:, None]
                values = node.simulate(parameters, parents, ndtr(at[own].swapaxes(0, 1).clip(-8, 8)))
                at[own] = values.swapaxes(0, 1)
                if is_count:
                    heights = node.log_density(parameters, node.design([*parents, values]))
                    logs[own[1]] += _count_weights(values, heights).swapaxes(0, 1) - log_weights[:, None]
            if len(each := np.flatnonzero(~is_gap)):
                design = node.design(self._values_at(link, each, at, link.unit[each]))
                found = node.log_density(parameters, design).swapaxes(0, 1)
                summing = link.summing[:, each] if is_gap.any() else link.summing
                logs += (summing @ found.reshape(len(each), -1)).reshape(logs.shape)
        total = log_sum_exp(logs, axis=1)
        return normal._replace(
            log_values=normal.log_values + total, points=at, weights=np.exp(logs - total[:, None])
        )

    def components(self, integral: Integral, wanted: Bools) -> Iterator[Components]:
        """They are normal if `is_exact`. Otherwise each is given as its own kind with the same moments."""
        at, weights = integral.averaging()
        for node in np.unique(self._node_of_gap).tolist():
            is_chosen = (self.gaps >= 0) & wanted[self.gaps] & (self._node_of_gap == node)
            unit, dimension = np.nonzero(is_chosen[self._owner])
            mean = (at[dimension, unit] * weights[unit]).sum(axis=1)
            sd = np.sqrt(((at[dimension, unit] - mean[:, None]) ** 2 * weights[unit]).sum(axis=1))
            below = partial(normal_cdf if node < 0 else self.layout.nodes[node].cdf, mean, sd)
            yield Components(self.gaps[self._owner[unit], dimension], self.cells[unit], mean, sd, below)

    def _values_at(self, link: _Links, chosen: Ints, at: Floats, which: Ints) -> list[np.ndarray]:
        """The values of the chosen links, with their gaps at `at[:, which]`."""
        values = [value[:, chosen] for value in link.values]
        for member in link.probed:
            dimension = link.dimension[chosen, member]
            filled = at[dimension, which].swapaxes(0, 1)
            values[member] = np.where(dimension[:, None] >= 0, filled, values[member])
        return values

    def statistics(
        self, integral: Integral, mass: Floats, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, Statistics]]:
        """For each node, given the cases on each unit. The gaps are drawn, or with no `rng` averaged over."""
        if rng is None:
            (at, shares) = integral.averaging()
            copies = np.ones(len(mass), int)
            weights = shares[..., 0] * mass[:, None]
        else:
            copies = np.round(mass).astype(int)
            at = integral.drawn(np.repeat(np.arange(len(mass)), copies), rng)[..., None, None]
            weights = np.ones((at.shape[1], 1))
        starts = starts_of(copies)
        for link in self._links:
            node = self.layout.nodes[link.node]
            which = spans(starts, link.unit)
            values = self._values_at(link, np.repeat(np.arange(len(link.unit)), copies[link.unit]), at, which)
            yield link.node, node.statistics(node.design(values), weights[which].T)


def _placed(mean: Floats, root: Floats, standard: Floats) -> Floats:
    """(dimensions, units, points, draws) points of a standard normal, moved to these normals."""
    return (mean[..., None] + root @ standard).transpose(2, 0, 3, 1)


def _inverse_root(precision: Floats) -> Floats:
    """A triangular R with R Rᵀ = precision⁻¹."""
    if precision.shape[-1] == 1:
        return precision**-0.5
    try:
        return np.linalg.inv(np.linalg.cholesky(precision, upper=True))
    except (
        np.linalg.LinAlgError
    ):  # a variance has collapsed, which the caller sees as an undefined likelihood
        return np.full(precision.shape, np.nan)
