"""Draws of some unknowns given the others: the moves from which Gibbs sampling and annealing are made."""

# ruff: noqa: NPY002

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.analytic.nodes import node_posterior
from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.kernels import kernel
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.core.priors.rows import Kind
from dirinet.engine.multinomial import seed_kernels
from dirinet.engine.sweep import EXPECTED
from dirinet.learning.samplers.gaussian_step import GaussianSteps
from dirinet.posterior.gaps import Completion
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import doubtful_labels

_FINITE_ROWS_A_SWEEP = 3
_HEAVIEST_LEANING_ROW = 1e9  # beyond it, rounding would show in the Metropolis ratio


class State(NamedTuple):
    log_theta: Floats
    """A whole point: every cell, the fixed ones too, and the nodes' parameters."""
    shared: Floats
    """The pools' states; see `Pools`."""


class Leaning(NamedTuple):
    """What makes a draw of the rows over-relaxed."""

    before: Floats
    """The present point."""
    correlations: Floats
    """By cell; 0 for a fresh draw."""
    alpha: Floats
    """The prior's exponents when that point was drawn."""


_UPRIGHT = Leaning(np.zeros(0), np.zeros(0), np.zeros(0))


class Conditionals:
    """The conditional distributions of a problem. It has no state, so chains on many threads share one."""

    def __init__(self, problem: Problem) -> None:
        self.pieces = problem.data.pieces
        self.problem = problem
        self.prior = problem.prior
        self.counts = problem.data.counts
        self.pools = Pools(problem.layout, problem.prior)
        self.weights = self.pieces.weights
        self.linked_finite = [row for row in self.prior.finite if problem.groups[0][row] >= 0]
        """The finite rows that some piece reads."""
        self._continuous = np.flatnonzero(np.isin(self.prior.kind, (Kind.DIRICHLET, Kind.POOLED)))
        self._log_fixed = np.append(log(self.prior.fixed), problem.centre[problem.layout.n_cells :])
        self._log_candidates = {row: log(finite.candidates) for row, finite in self.prior.finite.items()}
        nodes = problem.layout.nodes
        gaussians = [i for i in problem.free_nodes if isinstance(nodes[i], GaussianDistribution)]
        self._gaussians = GaussianSteps(problem.layout, gaussians)
        self._others_with_sums = [i for i in problem.free_nodes if nodes[i].has_sums and i not in gaussians]
        self.regressions = [i for i in problem.free_nodes if not nodes[i].has_sums]

    @cached_property
    def doubtful_labels(self) -> dict[str, list[tuple[int, int]]]:
        """Those of the variables that bear on some unknown."""
        problem = self.problem
        layout = problem.layout
        free = [layout.tables[t] for t in np.unique(layout.table_of_row[self.prior.free])]
        near = {
            a.variable for part in (*free, *(layout.nodes[i] for i in problem.free_nodes)) for a in part.axes
        }
        return {name: pairs for name, pairs in doubtful_labels(problem).items() if name in near}

    @cached_property
    def completion(self) -> Completion:
        return Completion(self.problem)

    def pieces_given(self, log_theta: Floats, seed: int = EXPECTED) -> tuple[float, Floats]:
        """The pieces' log-likelihood, and their counts with the gaps drawn (or expected, with no seed)."""
        return self.pieces.completed(log_theta, seed, self.weights, counts_only=True)[:2]

    def log_likelihood(self, log_theta: Floats) -> float:
        return self.problem.data.of_complete(log_theta) + self.pieces_given(log_theta)[0]

    def node_log_prior(self, log_theta: Floats) -> float:
        layout = self.problem.layout
        return sum(
            layout.nodes[i].prior.log_density(log_theta[layout.parameters(i)])[0]
            for i in self.problem.free_nodes
        )

    def draw_nodes_with_sums(
        self,
        log_theta: Floats,
        before: Floats,
        statistics: Sequence[Statistics],
        rng: np.random.Generator | None,
    ) -> None:
        """In place, given the completed cases. With no generator, each goes towards its centre."""
        layout = self.problem.layout
        if self._gaussians.nodes:
            self._gaussians(log_theta, before, statistics, kernel_seed(rng) if rng else EXPECTED)
        for i in self._others_with_sums:
            posterior = node_posterior(layout.nodes[i], statistics[i])
            log_theta[layout.parameters(i)] = posterior.draws(rng, 1)[:, 0] if rng else posterior.centre

    def exponents(self, shared: Floats) -> Floats:
        return self.pools.exponents(shared[:, None])[:, 0] if self.pools else self.prior.alpha

    def rows_given(
        self, alpha: Floats, counts: Floats, rng: np.random.Generator, leaning: Leaning | None = None
    ) -> Floats:
        """A point with a draw of log θ from the conjugate posterior, and any nodes at their centres."""
        log_theta = self._log_fixed.copy()
        _draw_dirichlet(
            log_theta,
            alpha,
            counts,
            self.prior.starts,
            self._continuous,
            kernel_seed(rng),
            *leaning or _UPRIGHT,
        )
        for row, finite in self.prior.finite.items():
            cells = self.prior.cells(row)
            log_weights = finite.log_weights + finite.log_likelihoods(counts[cells])
            log_theta[cells] = self._log_candidates[row][choose(log_weights, rng)]
        return log_theta

    def redraw_some_candidates(self, log_theta: Floats, rng: np.random.Generator) -> int:
        """`redraw_candidate` for a few of the linked finite rows, chosen at random."""
        rows = (
            rng.permutation(self.linked_finite)[:_FINITE_ROWS_A_SWEEP].tolist() if self.linked_finite else []
        )
        return sum(self.redraw_candidate(log_theta, row, rng) for row in rows)

    def redraw_candidate(self, log_theta: Floats, row: int, rng: np.random.Generator) -> int:
        """Draw a finite row given the others, with the gaps summed out, in place. Returns the passes made.

        Filled-in gaps favour the candidate that filled them, and may rule out the others for ever.
        """
        finite = self.prior.finite[row]
        cells = self.prior.cells(row)
        candidates = self._log_candidates[row]
        log_weights = finite.log_weights + finite.log_likelihoods(self.counts[cells])
        linked = row in self.linked_finite
        for i in range(len(candidates) if linked else 0):
            log_theta[cells] = candidates[i]
            log_weights[i] += self.pieces_given(log_theta)[0]
        log_theta[cells] = candidates[choose(log_weights, rng)]
        return len(candidates) if linked else 0


def kernel_seed(rng: np.random.Generator) -> int:
    return int(rng.random() * 2**32)


def choose(log_weights: Floats, rng: np.random.Generator) -> int:
    """An index, with probability proportional to exp(log_weights)."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))


@kernel()
def _draw_dirichlet(
    out: Floats,
    alpha: Floats,
    counts: Floats,
    starts: Ints,
    rows: Ints,
    seed: int,
    before: Floats,
    correlations: Floats,
    alpha_before: Floats,
) -> None:
    """Logs of Dirichlet(alpha + counts) draws for these rows: like `log_draws`, but quicker for one.

    A row is independent Gamma variables over their sum. That sum is independent of the row, so a fresh draw
    of it recovers Gamma variables for the row `before`, from which those with a correlation move on. Where a
    pool has moved the exponents, adding a Gamma or multiplying by a Beta then gives each its new shape.
    """
    seed_kernels(seed)
    for row in rows:
        top = -math.inf
        largest = 0
        strength = 0.0
        leans = False
        for cell in range(starts[row], starts[row + 1] if len(correlations) else 0):
            strength += alpha_before[cell] + counts[cell] if alpha[cell] > 0 else 0.0
            leans |= correlations[cell] != 0
        leans &= 1 <= strength < _HEAVIEST_LEANING_ROW
        log_sum = math.log(np.random.standard_gamma(strength)) if leans else 0.0
        for cell in range(starts[row], starts[row + 1]):
            if alpha[cell] > 0:
                shape = alpha[cell] + counts[cell]
                old = alpha_before[cell] + counts[cell] if leans else 0.0
                if min(shape, old) >= 1 and correlations[cell] != 0:
                    out[cell] = _over_relaxed(before[cell] + log_sum, old, correlations[cell])
                    if shape > old:
                        out[cell] = math.log(math.exp(out[cell]) + np.random.standard_gamma(shape - old))
                    elif shape < old:
                        out[cell] += math.log(np.random.beta(shape, old - shape))
                else:
                    out[cell] = math.log(np.random.standard_gamma(shape if shape > 1 else shape + 1))
                    if shape <= 1:
                        out[cell] += math.log(1 - np.random.random()) / shape
                if out[cell] > top:
                    top = out[cell]
                    largest = cell
        others = 0.0
        for cell in range(starts[row], starts[row + 1]):
            out[cell] -= top
            others += math.exp(out[cell]) if cell != largest else 0.0
        log_total = math.log1p(others)
        for cell in range(starts[row], starts[row + 1]):
            out[cell] -= log_total


@kernel()
def _over_relaxed(log_gamma: float, shape: float, correlation: float) -> float:
    """A Metropolis move for the logarithm of a Gamma(shape) variable.

    Write the variable as d(1 + z/√(9d))³ with d = shape − 1/3. Then z is nearly normal (Marsaglia and Tsang,
    2000). The proposal keeps the normal exactly, so it is judged only by how far z's density differs from it.
    """
    d = shape - 1 / 3
    width = math.sqrt(9 * d)
    log_d = math.log(d)
    log_root = (log_gamma - log_d) / 3
    root = math.exp(log_root)
    z = (root - 1) * width
    new_z = correlation * z + math.sqrt(1 - correlation**2) * np.random.standard_normal()
    new_root = 1 + new_z / width
    if new_root <= 0:
        return log_gamma
    new_log_root = math.log(new_root)
    log_ratio = (new_z**2 - z**2) / 2 + d * (root**3 - new_root**3 + 3 * (new_log_root - log_root))
    uniform = np.random.random()
    return log_d + 3 * new_log_root if uniform < 1 + log_ratio or uniform < math.exp(log_ratio) else log_gamma
