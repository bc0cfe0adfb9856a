"""The parts of a posterior: independent rows, exact mixtures, and draws. `analytic` makes the first two."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.nodes.base import NodePosterior
from dirinet.core.priors.rows import RowDistributions
from dirinet.posterior.marginals import Marginal, cell_marginal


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
    """"gibbs" or "nuts"; or the method of `exact`."""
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


type Block = Mixture | Sample
