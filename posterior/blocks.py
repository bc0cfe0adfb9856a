"""The parts of a posterior: independent rows, exact mixtures, and draws. `analytic` makes the first two."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, starts_of
from dirinet.core.nodes.base import NodePosterior
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.posterior.marginals import Marginal, cell_marginal
from dirinet.posterior.pools import Pools

_VALUES_AVERAGED = 1_000_000
_FEWEST_AVERAGED = 100
_PASSES = 32
"""A chunk is read many times, so it is kept small enough for the cache."""


class Conjugate(NamedTuple):
    """Independent rows, with the mean and variance of each cell."""

    rows: RowDistributions
    mean: Floats
    variance: Floats


class ConjugateNode(NamedTuple):
    """A node that no gap ties to anything else."""

    posterior: NodePosterior
    log_evidence: float


@dataclass(frozen=True, eq=False)
class Mixture:
    """An exact posterior: a weighted sum of terms, in each of which the rows are independent.

    A term is one total of completed counts, or, in a finite table, one choice of a candidate for each row.
    """

    cells: Ints
    """The block's cells in the whole vector, in increasing order."""
    terms: RowDistributions
    """A batch over the block's rows."""
    weights: Floats
    log_evidence: float
    """The block's factor in the marginal likelihood."""
    method: str
    """"mixture" or "finite table"."""
    term_means: Floats
    """(cells, terms)"""
    mean: Floats
    variance: Floats

    def marginal(self, at: int) -> Marginal:
        """The distribution of `cells[at]`."""
        return cell_marginal(self.terms, at, self.weights)

    def quantiles(self, at: Ints, probs: tuple[float, ...]) -> Floats:
        return np.array([[m.quantile(prob) for prob in probs] for m in map(self.marginal, at.tolist())]).T

    def log_draws(self, rng: np.random.Generator, n: int) -> Floats:
        return self.terms.pick(rng.choice(len(self.weights), n, p=self.weights)).log_draws(rng, n)


@dataclass(frozen=True, eq=False)
class Sample:
    """A posterior known by its draws, with any interchangeable labels aligned."""

    cells: Ints
    """The block's places in a point, in increasing order: cells, and then any parameters of nodes."""
    log_theta: Floats
    """(cells, chains, draws)"""
    method: str
    """"gibbs", "nuts", "hmc" or "metropolis"; or the method of `exact`."""
    reason: str = ""
    """Why this method."""
    converged: bool = True
    notes: tuple[str, ...] = ()
    """Warnings about these draws."""
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The sampler's statistics by ArviZ's names, such as "diverging", each (chains, draws)."""
    shared: Mapping[str, Floats] = field(default_factory=dict)
    """Draws of parameters that rows share, by label, each (chains, draws)."""
    exact: Mixture | None = None
    """The mixture that these independent draws are from, if they were made only to align its labels."""
    misses_a_mode: bool = False
    """Whether the chains agree only because they all stay away from some mode."""

    @cached_property
    def _theta(self) -> Floats:
        return np.exp(self.log_theta.reshape(len(self.cells), -1))

    @cached_property
    def mean(self) -> Floats:
        return self._theta.mean(axis=1)

    @cached_property
    def variance(self) -> Floats:
        return self._theta.var(axis=1, ddof=min(1, self._theta.shape[1] - 1))

    def quantiles(self, at: Ints, probs: tuple[float, ...]) -> Floats:
        return np.quantile(self._theta[at], probs, axis=1, method="inverted_cdf")

    def log_draws(self, rng: np.random.Generator, n: int) -> Floats:
        return self.log_theta.reshape(len(self.cells), n)


@dataclass(frozen=True, eq=False)
class Pooled:
    """Pooled rows that no gap touches. Only their pools' states are held; given those, a row is Dirichlet."""

    pools: Pools
    counts: Floats
    """Of all the cells."""
    chains: Sample
    """It has the states as `shared`, and no cell."""

    @cached_property
    def cells(self) -> Ints:
        return np.sort(np.concatenate([own.ravel() for own in self.pools.cells]))

    @property
    def method(self) -> str:
        return self.chains.method

    @cached_property
    def _states(self) -> list[Any]:
        return [self.pools.states(pool, self.chains.shared) for pool in self.pools.prior.pools]

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        """By row: its pool, and its setting in that."""
        places = np.zeros((2, len(self.pools.prior.kind)), int)
        for i, pool in enumerate(self.pools.prior.pools):
            places[0, pool.rows] = i
            places[1, pool.rows] = pool.settings
        return places[0], places[1]

    def given(self, cells: Ints, draws: Any) -> RowDistributions:
        """A batch: the posterior of the whole rows that these cells make, at some draws of the states."""
        prior = self.pools.prior
        rows, sizes = np.unique(prior.row_of_cell[cells], return_counts=True)
        owners, settings = (own[rows] for own in self._places)
        alpha = np.repeat(self.counts[cells, None], len(self._states[0][0, draws]), axis=1)
        for i in np.unique(owners):
            exponents = prior.pools[i].exponents(self._states[i][:, draws], settings[owners == i])
            alpha[np.repeat(owners == i, sizes)] += exponents.reshape(-1, alpha.shape[1])
        return RowDistributions(
            starts_of(sizes), np.full(len(rows), Kind.DIRICHLET), alpha, np.zeros(len(cells))
        )

    @cached_property
    def _moments(self) -> Floats:
        """Means and variances of all cells, over states that are spread evenly: fewer for a larger table."""
        found = np.zeros((2, len(self.counts)))
        for pool, states, cells in zip(self.pools.prior.pools, self._states, self.pools.cells, strict=True):
            total = states.shape[1]
            n = min(max(_VALUES_AVERAGED // cells.size, _FEWEST_AVERAGED), total)
            states = states[:, np.arange(n) * total // n]
            for some in chunks(len(cells), n * cells.shape[1] * _PASSES):
                counts = self.counts[cells[some], None]
                strengths = np.exp(states[0]) + counts.sum(axis=1, keepdims=True)
                means = (pool.exponents(states, pool.settings[some]) + counts) / strengths
                within = means * (1 - means) / (strengths + 1)
                found[:, cells[some]] = means.mean(axis=2), means.var(axis=2) + within.mean(axis=2)
        return found[:, self.cells]

    @property
    def mean(self) -> Floats:
        return self._moments[0]

    @property
    def variance(self) -> Floats:
        return self._moments[1]


type Block = Mixture | Sample | Pooled


def exact_of(block: Block) -> Mixture | None:
    """The closed form that a block is, or that its draws are from."""
    return block if isinstance(block, Mixture) else block.exact if isinstance(block, Sample) else None
