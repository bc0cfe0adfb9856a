"""The marginal likelihood of a group that holds nodes, by bridge sampling (Meng and Wong, 1996).

Annealing needs a conjugate move at every level, which nodes do not have. Here a mixture q of normal densities
is fitted to half of the posterior's draws. With r = prior · likelihood / q, the marginal likelihood Z solves

    Σ over draws from q of r / (r + Z)  =  Σ over as many draws from the posterior of Z / (r + Z).

Aligned draws cover one labelling of k interchangeable classes. So the integral is taken over the points that
alignment leaves alone, and multiplied by k!.
"""

import math
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats, log_sum_exp
from dirinet.core.errors import DirinetError
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.diagnostics import effective_size
from dirinet.posterior.alignment import aligned, aligned_to
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Evidence
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import symmetries

METHOD = "bridge sampling approximation"
_TRUSTED_ERROR = 0.3
_MOST_CLUSTERS = 6
_DRAWS_A_COORDINATE = 5
_ROUNDS = 10
_POOR_OVERLAP = "the posterior is far from normal, so the value is rough"
_NOT_CONVERGED = "its chains have not converged, so the value is rough and may miss modes"


def refuse_unbridgeable(part: Problem) -> None:
    if part.prior.finite or part.prior.pools:
        raise DirinetError(
            "The marginal likelihood cannot be estimated: gaps tie "
            f"{part.layout.nodes[part.free_nodes[0]].name!r} to tables with candidates or a hierarchical "
            "prior. Give those tables Dirichlet priors, or use "
            'method="bic".'
        )


def bridged_log_evidence(part: Problem, draws: Sample, rng: np.random.Generator) -> Evidence:
    """All of one group's factor in P(D), its complete cases included. `draws` must cover its unknowns."""
    part = replace(
        part, whole=None
    )  # labels that only other groups tell apart are interchangeable in this one
    cells = part.unknowns
    space = _LogOdds(part)
    interchangeable = symmetries(part)
    log_theta = aligned(part, cells, draws.log_theta[np.searchsorted(draws.cells, cells)])
    chains = log_theta.shape[1]
    half = log_theta.shape[2] // 2
    early = log_theta[..., :half]
    late = log_theta[..., half:].reshape(len(cells), -1)
    # Chains that disagree may be in different modes, so then each has a normal density of its own.
    normals = [_Normal(space.of(own)) for own in ([early] if draws.converged else early.swapaxes(0, 1))]
    if interchangeable:
        normals += _clusters(space.of(early), rng)
    n = late.shape[1]
    proposed = space.draws(np.hstack([normal.draws(rng, n // len(normals)) for normal in normals]))
    centre = part.points(cells, space.draws(normals[0].mean))[:, 0]
    both = aligned_to(part, cells, np.hstack([late, proposed]), centre)
    coordinates = space.of(both)
    log_q = log_sum_exp(np.array([normal.log_density(coordinates) for normal in normals]), axis=0)
    log_ratios = space.log_joint(both) - log_q + math.log(len(normals))
    log_ratios[n:][~np.isclose(both[:, n:], proposed).all(axis=0)] = -math.inf
    value, error = _bridged(log_ratios[:n].reshape(chains, -1), log_ratios[n:])
    value += sum(math.lgamma(len(symmetry.states) + 1) for symmetry in interchangeable)
    if not draws.converged:  # a mode's share of the chains may be that far from its share of the mass
        return Evidence(value, math.hypot(error, math.log(max(chains, 2))), f"{METHOD}; {_NOT_CONVERGED}")
    return Evidence(value, error, METHOD if error < _TRUSTED_ERROR else f"{METHOD}; {_POOR_OVERLAP}")


def _bridged(of_posterior: Floats, of_proposal: Floats) -> tuple[float, float]:
    """log Z from log r, and its standard error (Frühwirth-Schnatter, 2004). Chains are the first axis."""
    from scipy.optimize import brentq
    from scipy.special import expit

    def terms(log_z: float) -> tuple[Floats, Floats]:
        return expit(log_z - of_posterior), expit(of_proposal - log_z)

    def excess(log_z: float) -> float:
        first, second = terms(log_z)
        return float(first.mean() - second.mean())

    low = of_posterior.min() - 40
    high = max(of_posterior.max(), of_proposal.max()) + 40
    value = brentq(excess, low, high) if excess(low) < 0 else low
    first, second = terms(value)
    sizes = np.nan_to_num(effective_size(first[None])[0], nan=1), len(second)
    shares = (
        part.var() / max(part.mean() ** 2, 1e-300) / n for part, n in zip((first, second), sizes, strict=True)
    )
    return float(value), math.sqrt(sum(shares)) if excess(low) < 0 else math.inf


class _LogOdds:
    """Coordinates: each possible cell's log odds against the last in its row, then the nodes' parameters."""

    def __init__(self, part: Problem) -> None:
        self.part = part
        cells = part.unknowns
        self.live = np.flatnonzero(np.isin(cells, np.flatnonzero(part.prior.alpha > 0)))
        self.in_nodes = np.flatnonzero(cells >= part.layout.n_cells)
        rows = part.prior.row_of_cell[cells[self.live]]
        _, self.firsts, self.row = np.unique(rows, return_index=True, return_inverse=True)
        self.last = np.searchsorted(rows, rows, side="right") - 1
        self.moving = np.flatnonzero(self.last != np.arange(len(rows)))

    def of(self, draws: Floats) -> Floats:
        flat = draws.reshape(len(draws), -1)
        return np.vstack([(flat[self.live] - flat[self.live[self.last]])[self.moving], flat[self.in_nodes]])

    def draws(self, coordinates: Floats) -> Floats:
        """The inverse of `of`."""
        n = coordinates.shape[1]
        draws = np.full((len(self.part.unknowns), n), -np.inf)
        odds = np.zeros((len(self.live), n))
        odds[self.moving], draws[self.in_nodes] = np.split(coordinates, [len(self.moving)])
        draws[self.live] = odds - np.logaddexp.reduceat(odds, self.firsts)[self.row]
        return draws

    def log_joint(self, draws: Floats) -> Floats:
        """log prior + log-likelihood. In log odds, the Dirichlet density is ∏ θ^α / B(α)."""
        from scipy.special import gammaln

        part = self.part
        conditionals = Conditionals(self.part)
        points = part.points(part.unknowns, draws)
        alpha = part.prior.alpha[part.unknowns[self.live]]
        constant = gammaln(np.bincount(self.row, alpha)).sum() - gammaln(alpha).sum()
        of_nodes = [conditionals.node_log_prior(point) for point in points.T]
        total = constant + alpha @ draws[self.live] + of_nodes + part.data.log_likelihoods(points)
        return np.where(np.isnan(total), -np.inf, total)


class _Normal:
    def __init__(self, sample: Floats) -> None:
        """Correlations are shrunk a little, so that few draws of many coordinates still give a density."""
        size, n = sample.shape
        self.mean = sample.mean(axis=1, keepdims=True)
        covariance = np.atleast_2d(np.cov(sample))
        shrunk = (size / (size + n)) ** 2
        self.root = np.linalg.cholesky((1 - shrunk) * covariance + shrunk * np.diag(np.diag(covariance)))

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        return self.mean + self.root @ rng.standard_normal((len(self.mean), n))

    def log_density(self, points: Floats) -> Floats:
        squares = (np.linalg.solve(self.root, points - self.mean) ** 2).sum(axis=0)
        return -squares / 2 - np.log(math.sqrt(2 * math.pi) * np.diag(self.root)).sum()


def _clusters(sample: Floats, rng: np.random.Generator) -> list[_Normal]:
    """Normal densities for clusters of the draws, as many as they can fill, by hard EM from a random split.

    A spare class is empty in some draws, with its wide prior, and shares another's cases in the rest. One
    normal density would miss both.
    """
    sample = np.unique(sample, axis=1)  # the repeats of a stuck chain would be a cluster with no spread
    size, n = sample.shape
    fewest = _DRAWS_A_COORDINATE * size
    if (count := min(_MOST_CLUSTERS, n // (2 * fewest))) < 2:
        return []
    nearest = rng.permutation(n) % count
    for _ in range(_ROUNDS):
        normals = [_Normal(sample[:, nearest == i]) for i in np.flatnonzero(np.bincount(nearest) >= fewest)]
        nearest = np.argmax([normal.log_density(sample) for normal in normals], axis=0)
    return normals
