"""Integrating over missing numbers.

A *unit* is a cluster of uses that share numeric gaps u, at one setting of its categorical gaps. The uses that
are normal and linear in u multiply to exp(−uᵀJu/2 + hᵀu + c), so they integrate exactly, and leave u normal
with mean J⁻¹h and precision J. Any other use, such as a logistic child or a power, is averaged over that
normal (`adaptive`). A gap whose own use is not linear, such as a count, has for its u the normal score of
its quantile. The same points give the completed cases for EM: 2m of them are exact for anything quadratic
in m gaps. Where the gaps only add to one regression's predictor, their sum is normal too, so the likelihood
needs quadrature over that alone.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import (
    Bools,
    Floats,
    Ints,
    chunks,
    counting,
    log,
    log_sum_exp,
    ones_matrix,
    spans,
    starts_of,
)
from dirinet.core.kernels import kernel
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Distribution, Statistics
from dirinet.core.nodes.normal import normal_cdf
from dirinet.core.nodes.predicted import Known
from dirinet.core.quadrature import n_points
from dirinet.engine.data.adaptive import Rule, Strict, Weighed, averaged, refuse_rough, shares_of
from dirinet.engine.data.linear_gaussians import complete_square
from dirinet.engine.data.use_rows import UseRows

_FURTHEST = 8
"""The normal score past which a quantile is lost to rounding."""


def random_rule(rng: np.random.Generator) -> Rule:
    """For imputation, whose values should not lie on a grid."""
    return Strict(lambda size: (rng.standard_normal((size, 512)), np.full(512, -math.log(512))))


def _over_counts(
    found: Weighed, log_weights: Floats, rows: Ints, log_chances: Floats, whole: bool
) -> Weighed:
    """A count's quantiles are steps, which a normal's weights suit badly. So these rows get the trapezoid
    rule's over their increasing counts, which is exact where they skip none. They may span the `whole`."""
    counts = found.values[0, rows]
    steps = np.diff(counts, axis=1, prepend=counts[:, :1] - 1, append=counts[:, -1:] + 1)
    weights = log_chances + log((steps[:, 1:] + steps[:, :-1]) / 2)
    if whole:
        weights -= log_sum_exp(weights, axis=1)[:, None]
    logs = found.logs.copy()
    logs[rows] += weights - log_weights[rows]
    skips = np.ones(logs[:, 2:].shape, bool) & found.skips
    skips[rows] = np.maximum(steps[:, 1:-2], steps[:, 2:-1]) > 1
    return Weighed(found.values, logs, found.logs if found.heights is None else found.heights, skips)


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
    shares: Any = 1.0
    """(components, draws) of their settings, where those are split."""


def summarised(
    gaps: Ints, cells: Ints, at: Floats, weights: Floats, cdf: Callable[..., Floats]
) -> Components:
    """A component for each group of points. The arrays are (gaps, groups, points, draws)."""
    weights = weights + 1e-300
    shares = weights.sum(axis=2)
    mean = (at * weights).sum(axis=2) / shares
    sd = np.sqrt(((at - mean[:, :, None]) ** 2 * weights).sum(axis=2) / shares + 1e-300)
    n = shares.shape[1]
    mean, sd, shares = (own.reshape(len(gaps) * n, at.shape[3]) for own in (mean, sd, shares))
    return Components(gaps.repeat(n), cells.repeat(n), mean, sd, partial(cdf, mean, sd), shares)


def _cdf(node: Distribution, mean: Floats, sd: Floats, at: Floats) -> Floats:
    """No kind of count is narrower than a Poisson, so a rounded normal stands in there."""
    own = node.cdf(mean, sd, at)
    if not node.node.is_whole:
        return own
    return np.where(sd**2 < 0.8 * mean, normal_cdf(mean, sd, at), own)


class _Links(NamedTuple):
    """Uses of one node, each in one unit."""

    node: int
    unit: Ints
    values: list[np.ndarray]
    dimension: Ints
    """(links, members) as in `UseRows.member_dimension`."""
    is_linear: bool
    at_zero: Any
    probes: Any
    """If they are linear or take one sum: their design with u at 0; and then also with each gap at 1."""
    probed: Ints
    """(links, probes after the first) the dimension that each moves, or −1."""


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
        self.is_one_sum = bool(rows.is_one_sum[clusters].all())
        self._links = [
            self._linked(rows, chosen, linear)
            for depth in np.unique(rows.depth[inside])
            for own in rows.of_node
            for linear in (False, True)
            if len(chosen := own[inside[own] & (rows.is_linear[own] == linear) & (rows.depth[own] == depth)])
        ]
        self.is_exact = bool(rows.is_linear[inside].all())
        n = 2 * self.size if self.is_exact else n_points(self.size)
        self.work = sum(len(link.unit) * (self.size**2 + n * 2 * len(link.values)) for link in self._links)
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
        is_gap = dimension >= 0
        probe = is_gap.cumsum(axis=1) * is_gap
        probed = np.full((len(unit), probe.max()), -1)
        probed[np.nonzero(is_gap)[0], probe[is_gap] - 1] = dimension[is_gap]
        designs = [None, None]
        if linear or self.is_one_sum:
            at_probes = list(values)
            for member in np.flatnonzero(is_gap.any(axis=0)):
                centre, spread = self.layout.nodes[node].axes[member].scale
                is_moved = np.arange(probe.max() + 1)[:, None, None] == probe[:, member, None]
                at_probes[member] = np.where(
                    is_gap[:, member, None], centre + spread * is_moved, values[member]
                )
            designs = list(map(self.layout.nodes[node].design, ([own[:1] for own in at_probes], at_probes)))
        return _Links(node, unit, values, dimension, linear, designs[0], designs[1], probed)

    def integrated(self, points: Floats, rule: Rule) -> Integral:
        log_values, mean, root = self._linear_part(points)
        centres, spreads = self._units
        normal = Integral(log_values, centres + spreads * mean, spreads[..., None] * root)
        return normal if self.is_exact else self._by_quadrature(normal, points, rule)

    def log_values(self, points: Floats, rule: Rule) -> Floats:
        """Those of `integrated`, for any number of points."""
        found = np.empty((len(self.cells), points.shape[1]))
        work = len(found) * (2 * (self.size + 1) ** 2 + 100) if self.is_one_sum else self.work
        for draws in chunks(points.shape[1], work):
            some = points[:, draws]
            if not self.is_one_sum:
                found[:, draws] = self.integrated(some, rule).log_values
                continue
            values, mean, root = self._linear_part(some)
            is_rough = np.zeros(values.shape, bool)
            for link in (link for link in self._links if not link.is_linear):
                logs, is_rough[link.unit] = self._over_one_sum(link, some, mean, root, rule)
                values[link.unit] += logs
            self._refuse_rough(rule, values, is_rough)
            found[:, draws] = values
        return found

    def _refuse_rough(self, rule: Rule, log_values: Floats, is_rough: Bools) -> None:
        """A setting that is far less likely than another may be rough."""
        if is_rough.any():
            best = np.maximum.reduceat(log_values, self.first_unit)[self._owner]
            refuse_rough(rule, is_rough & (log_values > best - 20))

    def _linear_part(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The first three fields of its `Integral`, with u on the standard scale."""
        n_draws = points.shape[1]
        forms = np.zeros((len(self.cells), n_draws, self.size + 1, self.size + 1))
        forms[..., :-1, :-1] = self._diagonal
        log_values = np.repeat(self._constant, n_draws, axis=1)
        for link in (link for link in self._links if link.is_linear):
            node: Any = self.layout.nodes[link.node]
            parameters = points[self.layout.parameters(link.node)]
            residuals = np.ascontiguousarray(node.residual(parameters, link.probes))
            logs = np.ascontiguousarray(node.log_density(parameters, link.at_zero)[0])
            _add_squares(forms, log_values, link.unit, link.probed, residuals, logs)
        mean, root = _normals(forms, log_values)
        return log_values, mean, root

    def _over_one_sum(
        self, link: _Links, points: Floats, mean: Floats, root: Floats, rule: Rule
    ) -> tuple[Floats, Bools]:
        """(links, draws) the log of their mean density, where u has this mean and root; and if rough."""
        node: Any = self.layout.nodes[link.node]
        parameters = points[self.layout.parameters(link.node)]
        at_zero, *moved = node.eta(parameters, link.probes.columns).swapaxes(0, 1)
        centre = at_zero
        loadings: Any = 0.0
        for own, dimension in zip(moved, link.probed.T, strict=True):
            centre = centre + (own - at_zero) * mean[link.unit, :, dimension]
            loadings = loadings + (own - at_zero)[..., None] * root[link.unit, :, dimension]
        if len(loadings) == 1:
            loadings = np.sqrt(np.vecdot(loadings, loadings))[..., None]
        elif len(loadings) < self.size:
            loadings = np.linalg.qr(np.moveaxis(loadings, 0, -1), "r").transpose(3, 0, 1, 2)

        def integrand(rows: Ints, draws: Ints, z: Floats, log_weights: Floats) -> Weighed:
            own = loadings[:, rows[:, None], draws].transpose(3, 0, 1, 2)[:, :, :, None]
            eta = centre[:, rows[:, None], draws][:, :, None] + sum(
                a * b for a, b in zip(own, z, strict=True)
            )
            design = link.at_zero
            if len(rows) < len(link.unit):
                values = self._values_at(link, rows, np.ones((self.size, 1, 1, 1)), 0 * rows)
                design = node.design(values)
            known = design._replace(columns=Known(eta.swapaxes(1, 2), design.columns))
            return Weighed(
                eta[:1], node.log_density(parameters[:, draws], known).swapaxes(0, 1) + log_weights
            )

        found, is_rough = averaged(integrand, centre.shape[1:], loadings.shape[-1], rule)
        return log_sum_exp(found.logs, axis=1), is_rough

    def _by_quadrature(self, normal: Integral, points: Floats, rule: Rule) -> Integral:
        is_beyond = np.zeros(normal.log_values.shape, bool)

        def integrand(units: Ints, draws: Ints, z: Floats, log_weights: Floats) -> Weighed:
            found = self._weighed(normal, points, units, draws, z, log_weights)
            is_score = ((self._node_of_gap >= 0) & (self.gaps >= 0))[self._owner[units]].T[..., None, None]
            if log_weights.ndim > 2:  # the usual points do not reach so far
                is_far = (is_score & (abs(z) > _FURTHEST)).any(axis=0)
                is_beyond[units[:, None], draws] = (shares_of(found.logs) * is_far).sum(axis=1) > 0.01
            return found

        found, is_rough = averaged(integrand, normal.log_values.shape, self.size, rule)
        total = log_sum_exp(found.logs, axis=1)
        self._refuse_rough(rule, log_values := normal.log_values + total, is_rough | is_beyond)
        weights = np.exp(found.logs - total[:, None])
        return normal._replace(log_values=log_values, points=found.values, weights=weights)

    def _weighed(
        self, normal: Integral, points: Floats, units: Ints, draws: Ints, z: Floats, log_weights: Floats
    ) -> Weighed:
        """The `Integrand` of the uses that are not linear."""
        from scipy.special import ndtr

        mean, root = (own[units[:, None], draws] for own in (normal.mean, normal.root))
        is_usual = log_weights.ndim == 2
        at = _placed(mean, root, z[:, 0, :, 0] if is_usual else z.transpose(1, 3, 0, 2))
        log_weights = np.broadcast_to(log_weights, at.shape[1:]).copy()
        logs = np.zeros(at.shape[1:])
        row_of = np.full(len(self.cells), -1)
        row_of[units] = np.arange(len(units))
        counts = []
        for link in (link for link in self._links if not link.is_linear):
            node = self.layout.nodes[link.node]
            parameters = points[self.layout.parameters(link.node), draws]
            row = row_of[link.unit]
            is_gap = link.dimension[:, -1] >= 0
            if len(each := np.flatnonzero(is_gap & (row >= 0))):
                own = link.dimension[each, -1], row[each]
                parents = self._values_at(link, each, at, row[each])[:-1]
                if (is_count := node.node.is_whole and self.size == 1) and is_usual:
                    at[own] = np.linspace(-4, 4, at.shape[2])[:, None]
                    log_weights[row[each]] = -(at[own] ** 2) / 2
                values = node.simulate(
                    parameters, parents, ndtr(at[own].swapaxes(0, 1).clip(-_FURTHEST, _FURTHEST))
                )
                at[own] = values.swapaxes(0, 1)
                if is_count:
                    chances = node.log_density(parameters, node.design([*parents, values]))
                    counts.append((row[each], chances.swapaxes(0, 1)))
            if len(each := np.flatnonzero(~is_gap & (row >= 0))):
                design = node.design(self._values_at(link, each, at, row[each]))
                densities = node.log_density(parameters, design).swapaxes(0, 1)
                summing = ones_matrix(row[each], np.arange(len(each)), (len(logs), len(each)))
                logs += (summing @ densities.reshape(len(each), -1)).reshape(logs.shape)
        found = Weighed(at, logs + log_weights)
        for rows, chances in counts:
            found = _over_counts(found, log_weights, rows, chances, is_usual)
        return found

    def components(self, integral: Integral, wanted: Bools) -> Iterator[Components]:
        """They are normal if `is_exact`. Otherwise each is given as its own kind with the same moments,
        and as two such where it has two modes."""
        every, shares = integral.averaging()
        for node in np.unique(self._node_of_gap).tolist():
            is_chosen = (self.gaps >= 0) & wanted[self.gaps] & (self._node_of_gap == node)
            unit, dimension = np.nonzero(is_chosen[self._owner])
            cdf = normal_cdf if node < 0 else partial(_cdf, self.layout.nodes[node])
            summary = partial(summarised, self.gaps[self._owner[unit], dimension], self.cells[unit], cdf=cdf)
            at, weights = every[dimension, unit, None], shares[unit, None]
            whole = summary(at, weights)
            if self.is_exact:
                yield whole
                continue
            sides = weights * ((at > whole.mean[:, None, None]) == np.arange(2)[:, None, None])
            within = (sides.sum(axis=2) * summary(at, sides).sd.reshape(sides[:, :, 0].shape) ** 2).sum(
                axis=1
            )
            is_split = (within < 0.15 * whole.sd**2)[:, None, None]
            yield summary(at, np.where(is_split, sides[:, :1], weights))
            yield summary(at, is_split * sides[:, 1:])

    def _values_at(self, link: _Links, chosen: Ints, at: Floats, which: Ints) -> list[np.ndarray]:
        """The values of the chosen links, with their gaps at `at[:, which]`."""
        values = [value[:, chosen] for value in link.values]
        for member in np.flatnonzero((link.dimension >= 0).any(axis=0)):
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
            if not self.is_exact and at.shape[2] > n_points(self.size):  # most of it may be padding
                is_kept = weights != 0
                is_kept[:, 0] = True
                at, weights, copies = at[:, is_kept, None], weights[is_kept, None], is_kept.sum(axis=1)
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


@kernel()
def _add_squares(
    forms: Floats, values: Floats, units: Ints, probed: Ints, residuals: Floats, logs: Floats
) -> None:
    """Add each link to its unit's J, h and c, which are laid out for `complete_square`."""
    size = forms.shape[2] - 1
    for link, unit in enumerate(units):
        for draw in range(forms.shape[1]):
            values[unit, draw] += logs[link, draw]
        for a in range(probed.shape[1]):
            i = probed[link, a]
            for draw in range(forms.shape[1] if i >= 0 else 0):
                at_zero = residuals[0, link, draw]
                slope = residuals[1 + a, link, draw] - at_zero
                forms[unit, draw, size, i] -= slope * at_zero
                for b in range(probed.shape[1]):
                    if 0 <= probed[link, b] <= i:
                        forms[unit, draw, i, probed[link, b]] += slope * (
                            residuals[1 + b, link, draw] - at_zero
                        )


@kernel(error_model="numpy")
def _normals(forms: Floats, values: Floats) -> tuple[Floats, Floats]:
    """J⁻¹h and a triangular R with R Rᵀ = J⁻¹. Each integral is added to the `values`, and is undefined if
    a variance has collapsed."""
    n_units, n_draws = values.shape
    size = forms.shape[2] - 1
    mean = np.zeros((n_units, n_draws, size))
    root = np.zeros((n_units, n_draws, size, size))
    for unit in range(n_units):
        for draw in range(n_draws):
            form = forms[unit, draw]
            values[unit, draw] -= complete_square(form, size) / 2
            for j in range(size):
                values[unit, draw] -= np.log(form[j, j])
                for i in range(j, -1, -1):
                    total = 1.0 if i == j else 0.0
                    for k in range(i + 1, j + 1):
                        total -= form[k, i] * root[unit, draw, k, j]
                    root[unit, draw, i, j] = total / form[i, i]
                    mean[unit, draw, i] += total / form[i, i] * form[size, j]
    return mean, root
