"""Newton's method and Laplace's approximation, for any node."""

import math
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Distribution, Statistics
from dirinet.core.nodes.regression_prior import FREEDOM_OF_POSITIVES, RegressionPrior

_MOST_STEPS = 200
_MOST_ROUNDS = 60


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
    if known is not None and use_prior and type(node.prior) is RegressionPrior:
        curvature = curvature + node.prior.curvature(parameters)
    elif known is None or use_prior:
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
    """Where Newton's method ends from `start`. A node with learned blocks has no top, and goes to the centre
    of `laplace`."""
    if has_blocks(node):
        return laplace(node, statistics, start, steps=steps).centre
    parameters = start
    (value, gradient) = log_height(node, start, statistics, use_prior)
    for _ in range(steps if gradient.any() else 0):
        step = np.linalg.solve(information(node, parameters, statistics, use_prior=use_prior), gradient)
        if not gradient @ step > 1e-13 * (1 + abs(value)):
            break
        if not (found := _uphill(node, statistics, parameters, step, value, use_prior)):
            break
        parameters, value, gradient = found
    return parameters


def _uphill(
    node: Distribution, statistics: Statistics, start: Floats, step: Floats, value: float, use_prior: bool
) -> tuple[Floats, float, Floats] | None:
    """The step is halved until it gains, so the height never falls."""
    step = step * min(1, 10 / np.abs(step).max())
    for _ in range(40):
        with np.errstate(over="ignore", invalid="ignore"):
            tried = log_height(node, start + step, statistics, use_prior)
        if tried[0] >= value:
            return start + step, *tried
        step = step / 2
    return None


def has_blocks(node: Distribution) -> bool:
    return isinstance(node.prior, RegressionPrior) and bool(node.prior.blocks)


class Root(NamedTuple):
    """R, where R Rᵀ is a covariance. It is dense in the `head`. Given that, each group is by itself."""

    head: Ints
    of_head: Floats
    """(head, size) the columns of R."""
    groups: Ints
    """(groups, effects of each) their places."""
    of_groups: Floats
    """(groups, effects, effects)"""

    def times(self, z: Floats) -> Floats:
        """R z, for each line of z. Places in neither part get 0."""
        apart = z[:, self.head] @ self.of_head
        if self.groups.size:
            apart[:, self.groups] += np.einsum("gij,cgj->cgi", self.of_groups, z[:, self.groups])
        return apart

    def transposed_times(self, gradients: Floats) -> Floats:
        found = np.zeros(gradients.shape)
        found[:, self.head] = gradients @ self.of_head.T
        if self.groups.size:
            found[:, self.groups] = np.einsum("gji,cgj->cgi", self.of_groups, gradients[:, self.groups])
        return found

    def solved(self, apart: Floats) -> Floats:
        """The inverse of `times`, for one line."""
        z = np.zeros(len(apart))
        z[self.head] = np.linalg.solve(self.of_head[:, self.head].T, apart[self.head])
        left = (apart - z[self.head] @ self.of_head)[self.groups]
        z[self.groups] = np.linalg.solve(self.of_groups, left[..., None])[..., 0]
        return z

    @property
    def log_determinant(self) -> float:
        return np.linalg.slogdet(self.of_head[:, self.head])[1] + np.linalg.slogdet(self.of_groups)[1].sum()


class Laplace(NamedTuple):
    """A map from coordinates z to a node's parameters, under which the posterior is nearly standard normal.

    Without blocks it is centre + R z. A block's log scale moves by a z of its own, and its effects then grow
    or shrink with it, each by as much as it rests on the prior. So the map is centred where the cases say
    much and non-centred where they say little (Papaspiliopoulos, Roberts and Sköld, 2007).
    """

    centre: Floats
    root: Root
    scales: slice
    """Their places. The effects come after them."""
    sds: Floats
    """Of the log scales."""
    sizes: Ints
    """Of the blocks."""
    shares: Floats
    """By effect, the share of its precision that comes from its prior."""

    def parameters(self, z: Floats) -> tuple[Floats, Any, Any]:
        """For z of shape (chains, size): the points, their log Jacobians, and what `pulled_back` needs."""
        apart = self.root.times(z)
        points = self.centre + apart
        if not len(self.sds):
            return points, 0.0, None
        effects = slice(self.scales.stop, None)
        points[:, self.scales] += self.sds * z[:, self.scales]
        of_prior, squares = self._shrinkage(points)
        growth = np.sqrt(squares)
        means = squares * self.centre[effects]
        points[:, effects] = means + growth * apart[:, effects]
        return points, np.log(growth).sum(axis=1), (growth, of_prior * squares, points[:, effects] + means)

    def pulled_back(self, gradients: Floats, found: Any) -> Floats:
        """The gradients in z, with the log Jacobian's, from those in the parameters, which it changes."""
        if found is None:
            return self.root.transposed_times(gradients)
        growth, rates, moved = found
        effects = slice(self.scales.stop, None)
        by_scale = np.add.reduceat(
            rates * (gradients[:, effects] * moved + 1), self.sizes.cumsum() - self.sizes, 1
        )
        gradients[:, effects] *= growth
        in_z = self.root.transposed_times(gradients)
        in_z[:, self.scales] = self.sds * (gradients[:, self.scales] + by_scale)
        return in_z

    def coordinates(self, parameters: Floats) -> Floats:
        """The inverse of `parameters`, for one point."""
        apart = parameters - self.centre
        squares = self._shrinkage(parameters[None])[1][0]
        effects = slice(self.scales.stop, None)
        apart[effects] = (parameters[effects] - squares * self.centre[effects]) / np.sqrt(squares)
        z = self.root.solved(apart)
        z[self.scales] = apart[self.scales] / self.sds
        return z

    @property
    def log_volume(self) -> float:
        """Minus the log density at the centre."""
        return (
            self.root.log_determinant + np.log(self.sds).sum() + len(self.centre) * math.log(2 * math.pi) / 2
        )

    def _shrinkage(self, points: Floats) -> tuple[Floats, Floats]:
        """By effect, relative to the centre's: the precision that its prior gives, and its variance."""
        ratios = np.exp(2 * (self.centre[self.scales] - points[:, self.scales]))
        of_prior = self.shares * ratios.repeat(self.sizes, axis=1)
        return of_prior, 1 / (1 - self.shares + of_prior)


def laplace(
    node: Distribution,
    statistics: Statistics,
    start: Floats,
    *,
    steps: int = _MOST_STEPS,
    moves_scales: bool | Bools = True,
) -> Laplace:
    """Around the mode. With blocks, that is the mode given scales at the top of their own marginal posterior,
    which the update of Fellner and Schall approaches (Wood and Fasiolo, 2017)."""
    size = node.size
    nothing = np.zeros(0)
    if not has_blocks(node):
        mode = climbed(node, statistics, start, use_prior=True, steps=steps)
        values, vectors = np.linalg.eigh(information(node, mode, statistics, use_prior=True))
        root = Root(
            np.arange(size), (vectors / np.sqrt(values)).T, np.zeros((0, 1), int), np.zeros((0, 1, 1))
        )
        return Laplace(mode, root, slice(size, size), nothing, np.zeros(0, int), nothing)
    prior: Any = node.prior
    centre = start.copy()
    for _ in range(min(steps, _MOST_ROUNDS)):
        root, shares = _root(node, statistics, centre)
        value, gradient = log_height(node, centre, statistics, True)
        whitened = root.transposed_times(gradient[None])
        if found := _uphill(node, statistics, centre, root.times(whitened)[0] + 1e-300, value, True):
            centre = found[0]
        gain = (whitened**2).sum()
        moves = (
            _moves_of_scales(prior, centre, root) * moves_scales if gain < 10 + size / 10 else 0 * prior.sizes
        )
        centre[prior.scales] += moves
        told = 2 * np.add.reduceat((1 - shares) ** 2, prior.sizes.cumsum() - prior.sizes) + 1
        if gain < 0.01 and (moves**2 * told).max() < 0.003:
            break
    return Laplace(centre, root, prior.scales, told**-0.5, prior.sizes, shares)


def _root(node: Any, statistics: Statistics, centre: Floats) -> tuple[Root, Floats]:
    """For all but the scales, by the Schur complement of the largest grouping; and the prior's shares."""
    from scipy.sparse import block_diag, csr_array, eye_array, kron

    prior = node.prior
    precisions = np.exp(-2 * centre[prior.scales])
    blocks = (
        kron(prior.between_lines * precision, eye_array(size // prior.lines))
        for precision, size in zip(precisions, prior.sizes, strict=True)
    )
    of_prior = block_diag([prior.curvature(centre), np.eye(len(precisions)), *blocks], "csr")
    matrix = csr_array(of_prior + csr_array(node.curvature(centre, statistics)))
    groups = node.largest_grouping
    head = np.setdiff1d(np.arange(node.size), np.append(groups, np.r_[prior.scales]))
    what = f"The groups of {node.name!r}"
    enforce("memory_bytes", 48 * len(head) * node.size, what, "All groupings but one need to be small.")
    n, m = groups.shape
    within = np.zeros((n, m, m))
    if n:
        within += matrix[groups.repeat(m, axis=1).ravel(), np.tile(groups, m).ravel()].reshape(n, m, m)
    of_groups = np.linalg.inv(np.linalg.cholesky(within)).mT
    lines = matrix[head].toarray()
    across = of_groups.mT @ lines.T[groups]
    flat = across.reshape(n * m, len(head))
    values, vectors = np.linalg.eigh(lines[:, head] - flat.T @ flat)
    unit = vectors / np.sqrt(np.maximum(np.abs(values), 1e-14 * values[-1]))
    of_head = np.zeros((node.size, len(head)))
    of_head[head] = unit
    of_head[groups] = -(of_groups @ across) @ unit
    shares = (of_prior.diagonal() / matrix.diagonal())[prior.scales.stop :].clip(0, 1)
    return Root(head, np.ascontiguousarray(of_head.T), groups, of_groups), shares


def _moves_of_scales(prior: RegressionPrior, centre: Floats, root: Root) -> Floats:
    """At the top, a block's sum of squares is its scale² times its effective number of parameters."""
    columns = np.zeros((root.groups.shape[1], len(centre)))
    columns[:, root.groups] = root.of_groups.transpose(2, 0, 1)
    lines = np.vstack([centre, root.of_head, columns])
    squares = np.array([np.vecdot(prior.weighed(lines[:, block]), lines[:, block]) for block in prior.blocks])
    variances = np.exp(2 * centre[prior.scales])
    effective = np.maximum(prior.sizes - squares[:, 1:].sum(axis=1) / variances, 0)
    of_prior = (FREEDOM_OF_POSITIVES + 1) * variances / (FREEDOM_OF_POSITIVES + variances)
    return (np.log((squares[:, 0] / variances + 1) / (effective + of_prior)) / 2).clip(-1, 1)
