"""Integrating over missing numbers.

A *unit* is a cluster of uses that share numeric gaps u, at one setting of its categorical gaps. The uses that
are normal and linear in u multiply to exp(−uᵀJu/2 + hᵀu + c), so they integrate exactly, and leave u normal
with mean J⁻¹h and precision J. Any other use, such as a logistic child or a power, is averaged over that
normal by quadrature. The same points give the completed cases for EM: 2m of them are exact for anything
quadratic in m gaps.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, counting, log_sum_exp, ones_matrix, spans, starts_of
from dirinet.core.errors import LimitError
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.engine.data.use_rows import UseRows

type Rule = Callable[[int], tuple[Floats, Floats]]
"""For a number of dimensions: points (dimensions, n) and log weights that average over a standard normal."""

_POINTS = {1: 20, 2: 9, 3: 6}
_SCATTERED_POINTS = 256


@cache
def usual_rule(dimensions: int, fineness: int = 1) -> tuple[Floats, Floats]:
    """Gauss and Hermite's in up to three dimensions, and Sobol's points in more."""
    if dimensions in _POINTS:
        points, weights = np.polynomial.hermite_e.hermegauss(fineness * _POINTS[dimensions])
        index = np.indices((len(points),) * dimensions).reshape(dimensions, -1)
        return points[index], np.log(weights / weights.sum())[index].sum(axis=0)
    from scipy.stats import norm, qmc

    half = norm.ppf(qmc.Sobol(dimensions, rng=0).random(fineness**3 * _SCATTERED_POINTS // 2)).T
    half = (
        np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half) if dimensions < 100 else half
    )
    return np.hstack([half, -half]), np.full(2 * half.shape[1], -math.log(2 * half.shape[1]))


def random_rule(rng: np.random.Generator) -> Rule:
    """For imputation, whose values should not lie on a grid."""
    return lambda dimensions: (rng.standard_normal((dimensions, 512)), np.full(512, -math.log(512)))


class NotIntegrable(LimitError):
    """A count is missing where something observed depends on it."""


class Integral(NamedTuple):
    """The numeric gaps of some units, on the standard scale."""

    log_values: Floats
    """(units, draws)"""
    mean: Floats
    """(units, draws, dimensions) of the normal part."""
    root: Floats
    """(units, draws, dimensions, dimensions) a square root of its covariance."""
    points: Floats | None = None
    """(dimensions, units, points, draws), if some use is not linear."""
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
    cdf: Callable[[Floats, Floats, Any], Floats]
    """Of the mean, the sd and a value."""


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
        self._refuse_counts(rows.node[own[real]])
        scales = np.array([node.child.scale for node in self.layout.nodes])[rows.node[own]]
        self.centres = scales[..., 0]
        self.spreads = scales[..., 1]
        # A gap whose own family is not linear gets a standard normal in its place, which is divided out
        # again.
        self._stand_in = (real & ~rows.is_linear[own])[self._owner]
        self._diagonal = (self._stand_in | ~real[self._owner])[:, None, :, None] * np.eye(self.size)
        self._constant = (real * np.log(math.sqrt(2 * math.pi) * self.spreads)).sum(axis=1)[self._owner, None]
        inside = np.isin(rows.cluster, clusters)
        self._links = [
            self._linked(rows, chosen, linear)
            for own in rows.of_node
            for linear in (False, True)
            if len(chosen := own[inside[own] & (rows.is_linear[own] == linear)])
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

    def _refuse_counts(self, nodes: Ints) -> None:
        for node in (self.layout.nodes[i] for i in np.unique(nodes)):
            if not isinstance(node, GaussianDistribution):
                raise NotIntegrable(
                    f"{node.name!r} is {type(node.node).__name__}, and is missing in a case where one of its "
                    "children is observed, which only a Gaussian variable may be. Make it Gaussian, or cut "
                    "it into bins."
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
        normal = Integral(log_values, (root @ half[..., None])[..., 0], root)
        return normal if self.is_exact else self._by_quadrature(normal, points, rule)

    def _by_quadrature(self, normal: Integral, points: Floats, rule: Rule) -> Integral:
        standard, log_weights = rule(self.size)
        at = _placed(normal.mean, normal.root, standard)
        logs = log_weights[:, None] + (self._stand_in.T[..., None, None] * at**2).sum(axis=0) / 2
        for link in (link for link in self._links if link.probes is None):
            node = self.layout.nodes[link.node]
            each = np.arange(len(link.unit))
            design = node.design(self._values_at(link, each, at, link.unit))
            found = node.log_density(points[self.layout.parameters(link.node)], design).swapaxes(0, 1)
            logs += (link.summing @ found.reshape(len(each), -1)).reshape(logs.shape)
        total = log_sum_exp(logs, axis=1)
        return normal._replace(
            log_values=normal.log_values + total, points=at, weights=np.exp(logs - total[:, None])
        )

    def components(self, integral: Integral, wanted: Bools) -> Components:
        """They are normal if `is_exact`, and otherwise are given as the normals with the same moments."""
        unit, dimension = np.nonzero(((self.gaps >= 0) & wanted[self.gaps])[self._owner])
        (at, weights) = integral.averaging()
        owner = self._owner[unit]
        mean = (at[dimension, unit] * weights[unit]).sum(axis=1)
        sd = np.sqrt(((at[dimension, unit] - mean[:, None]) ** 2 * weights[unit]).sum(axis=1))
        centre = self.centres[owner, dimension, None]
        spread = self.spreads[owner, dimension, None]
        return Components(
            self.gaps[owner, dimension],
            self.cells[unit],
            centre + spread * mean,
            spread * sd,
            GaussianDistribution.cdf,
        )

    def _values_at(self, link: _Links, chosen: Ints, at: Floats, which: Ints) -> list[np.ndarray]:
        """The values of the chosen links, with their gaps at `at[:, which]`."""
        values = [value[:, chosen] for value in link.values]
        axes = self.layout.nodes[link.node].axes
        for member in link.probed:
            dimension = link.dimension[chosen, member]
            (centre, spread) = axes[member].scale
            filled = centre + spread * at[dimension, which].swapaxes(0, 1)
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
