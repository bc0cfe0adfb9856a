"""Nodes' factors and completed statistics at one point, compiled, where every node is Gaussian and linear.

It computes what `node_factors` and `numeric_gaps` do, with their units and links. On a few hundred cases
those spend nearly all their time in calls to NumPy, and EM or a sampler makes thousands of passes.

A link's columns z, the child's last, are linear in its unit's gaps u, so its residual is too. Half the sum of
a unit's squared residuals is a quadratic form in (u, −1), and Cholesky's method completes its square.
"""

# ruff: noqa: NPY002

import math
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, counting, starts_of
from dirinet.core.kernels import inner_kernel, kernel
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.engine.data.use_rows import UseRows
from dirinet.engine.multinomial import seed_kernels

_MOST_WORK = 200_000
_MOST_GAPS = 12
# A link's columns: where its parameters, its statistics and its z start, and how long z is.
_PARAMETERS, _SUMS, _COLUMNS, _WIDTH = range(4)


def applies_to(rows: UseRows) -> bool:
    is_small = rows.work <= _MOST_WORK and rows.n_numbers.max() <= _MOST_GAPS
    nodes = (rows.layout.nodes[i] for i in np.unique(rows.node))
    are_gaussian = all(isinstance(node, GaussianDistribution) and not node.node.in_logs for node in nodes)
    return bool(is_small and are_gaussian and rows.is_linear.all())


class LinearGaussians:
    def __init__(self, rows: UseRows, base: Ints, step: Ints, n_cells: int) -> None:
        """A cluster's cell at a setting is its `base` + setting · its `step`."""
        self._nodes: Any = rows.layout.nodes
        self._n_cells = n_cells
        self._depth = 1 + int(rows.n_numbers.max())
        self._sum_starts = starts_of([np.size(node.no_statistics) for node in self._nodes])
        n_units = rows.n_settings * ~rows.is_lone  # a lone gap integrates to 1, and tells nothing
        owner = np.repeat(np.arange(len(n_units)), n_units)
        first_unit = starts_of(n_units)
        self._cells = base[owner] + counting(n_units) * step[owner]
        self._sizes = rows.n_numbers[owner]
        self._constants = np.zeros(len(owner))
        units = [np.zeros(0, np.int64)]
        links = [np.zeros((0, 4), np.int64)]
        columns = [np.zeros(0)]
        for i in np.unique(rows.node[n_units[rows.cluster] > 0]).tolist():
            chosen = rows.of_node[i]
            node = self._nodes[i]
            each = np.repeat(chosen, n_units[rows.cluster[chosen]])
            setting = counting(n_units[rows.cluster[chosen]])
            z, own, child_is_gap = self._probed(rows, each, setting)
            width = z.shape[2]
            places = [
                rows.layout.parameters(i).start + own * width,
                self._sum_starts[i] + own * width**2,
                sum(map(len, columns)) + np.arange(len(each)) * z[0].size,
                np.full(len(each), width),
            ]
            units.append(first_unit[rows.cluster[each]] + setting)
            links.append(np.column_stack(places))
            columns.append(z.ravel())
            np.add.at(
                self._constants, units[-1], -node.log_unit * ~child_is_gap
            )  # a gap's integral cancels it
        unit = np.concatenate(units)
        self._starts = starts_of(np.bincount(unit, minlength=len(owner)))
        self._links = np.concatenate(links)[np.argsort(unit, kind="stable")]
        self._z = np.concatenate(columns)

    def _probed(self, rows: UseRows, each: Ints, setting: Ints) -> tuple[Floats, Ints, Any]:
        """By link: z (links, depth, width), at u = 0 and then its slope in each gap; the setting of the
        node's `by` parents; and whether the child is a gap."""
        node = self._nodes[rows.node[each[0]]]
        dimension = rows.member_dimension(each)
        values = rows.values(each, rows.member_radix(each), setting[None])
        for member, axis in enumerate(node.axes):
            if not axis.states:
                moved = np.arange(self._depth)[:, None, None] == 1 + dimension[:, member, None]
                at = axis.scale.centre + axis.scale.spread * moved
                values[member] = np.where(dimension[:, member, None] >= 0, at, values[member])
        design = node.design(values)
        z = design.z[..., 0].transpose(2, 1, 0).copy()
        z[:, 1:] -= z[:, :1]
        return z, np.broadcast_to(design.setting[0, :, 0], len(each)), dimension[:, -1] >= 0

    def log_values(self, point: Floats) -> tuple[Floats, Floats]:
        """(cells,) the unscaled factors, and the units' completed squares for `statistics`."""
        squares = np.zeros((len(self._cells), self._depth, self._depth))
        values = self._constants.copy()
        point = np.require(point, float, ["C", "W"])
        _integrate(point, self._starts, self._sizes, self._links, self._z, squares, values)
        return np.bincount(self._cells, values, self._n_cells).astype(float), squares

    def statistics(self, mass: Floats, squares: Floats, seed: int) -> list[Statistics]:
        """By node, given the cases on each cell. The gaps are averaged over, or with a `seed` drawn."""
        sums = np.zeros(self._sum_starts[-1])
        _add_up(mass[self._cells], self._starts, self._sizes, self._links, self._z, squares, sums, seed)
        return [
            sums[start:end].reshape(node.no_statistics.shape)
            if isinstance(node, GaussianDistribution)
            else node.no_statistics
            for node, start, end in zip(self._nodes, self._sum_starts, self._sum_starts[1:], strict=False)
        ]


@inner_kernel(error_model="numpy")
def complete_square(form: Floats, size: int) -> float:
    """Turn the lower triangle of [[J, h], [hᵀ, c]] into [[L, ·], [(L⁻¹h)ᵀ, ·]], where J = L Lᵀ has `size`
    rows. Returns the least value of uᵀJu − 2hᵀu + c."""
    total = 0.0
    for i in range(size + 1):
        for j in range(i + 1):
            total = form[i, j]
            for k in range(j):
                total -= form[i, k] * form[j, k]
            form[i, j] = total / form[j, j] if j < i else np.sqrt(total)
    return total


@inner_kernel(error_model="numpy")
def place_normal(form: Floats, size: int, noise: Floats) -> None:
    """Move standard normal `noise`, in place, to the mean J⁻¹h and precision J of a completed square."""
    for i in range(size - 1, -1, -1):
        total = noise[i] + form[size, i]
        for k in range(i + 1, size):
            total -= form[k, i] * noise[k]
        noise[i] = total / form[i, i]


@kernel(error_model="numpy")
def _integrate(
    point: Floats, starts: Ints, sizes: Ints, links: Ints, z: Floats, squares: Floats, values: Floats
) -> None:
    line = np.empty(squares.shape[1])
    weights = np.exp(-point)
    for unit in range(len(sizes)):
        size = sizes[unit]
        form = squares[unit]
        for link in range(starts[unit], starts[unit + 1]):
            at = links[link, _PARAMETERS]
            width = links[link, _WIDTH]
            weight = weights[at + width - 1]
            values[unit] -= point[at + width - 1]
            for probe in range(size + 1):
                first = links[link, _COLUMNS] + probe * width
                residual = z[first + width - 1]
                for j in range(width - 1):
                    residual -= point[at + j] * z[first + j]
                line[probe - 1 if probe else size] = weight * (residual if probe else -residual)
            for i in range(size + 1):
                for j in range(i + 1):
                    form[i, j] += line[i] * line[j]
        values[unit] -= complete_square(form, size) / 2
        for i in range(size):
            values[unit] -= np.log(form[i, i])


@kernel(error_model="numpy")
def _add_up(
    mass: Floats, starts: Ints, sizes: Ints, links: Ints, z: Floats, squares: Floats, sums: Floats, seed: int
) -> None:
    """Σ z zᵀ over draws of m gaps, or over 2m points that have the same mean and covariance."""
    if seed >= 0:
        seed_kernels(seed)
    widest = 0
    for link in range(len(links)):
        widest = max(widest, links[link, _WIDTH])
    gaps = np.empty(squares.shape[1])
    line = np.empty(widest)
    for unit in range(len(sizes)):
        size = sizes[unit]
        n = 1 if size == 0 else int(mass[unit] + 0.5) if seed >= 0 else 2 * size
        for copy in range(n if mass[unit] > 0 else 0):
            for i in range(size):
                fixed = math.sqrt(size) * ((copy == i) - (copy == size + i))
                gaps[i] = np.random.standard_normal() if seed >= 0 else fixed
            place_normal(squares[unit], size, gaps)
            for link in range(starts[unit], starts[unit + 1]):
                first = links[link, _COLUMNS]
                at = links[link, _SUMS]
                width = links[link, _WIDTH]
                for j in range(width):
                    line[j] = z[first + j]
                    for i in range(size):
                        line[j] += gaps[i] * z[first + (i + 1) * width + j]
                for i in range(width):
                    weighted = mass[unit] / n * line[i]
                    for j in range(width):
                        sums[at + i * width + j] += weighted * line[j]
