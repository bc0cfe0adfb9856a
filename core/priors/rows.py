"""Independent distributions over rows: every prior, and every posterior given complete counts.

Each row is Dirichlet, fixed, or one of a finite list of candidates. This is only their description: the
formulas that update and summarise them are in `analytic`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, spans, starts_of
from dirinet.core.priors.pools import Pool


class Kind(IntEnum):
    DIRICHLET = 0
    FIXED = 1
    FINITE = 2
    POOLED = 3
    """Dirichlet, given unknowns that are shared with other rows; see `Pool`."""


class FiniteRow(NamedTuple):
    candidates: Floats
    """(candidates, states)"""
    log_weights: Floats
    """(candidates, ...), normalised over the first axis."""

    def log_likelihoods(self, counts: Floats) -> Floats:
        """Σ_x N_x log θ_x for each candidate θ: (candidates, ...)."""
        zero = self.candidates == 0
        sums = np.tensordot(np.log(np.where(zero, 1.0, self.candidates)), counts, axes=1)
        return np.where(np.tensordot(zero, counts > 0, axes=1), -np.inf, sums)


@dataclass(frozen=True, eq=False)
class RowDistributions:
    """One distribution for each row, independent of the others.

    In a *batch*, `alpha` and the candidates' weights have a last axis, and so does every result.
    The terms of a mixture are held that way.
    """

    starts: Ints
    """The first cell of each row, then the number of cells."""
    kind: Ints
    alpha: Floats
    """(cells, ...) exponents; 0 for a structural zero, and on fixed and finite rows. On pooled rows
    they are those at the centre of the pool's prior, so only a sampler may treat these rows."""
    fixed: Floats
    """(cells,) probabilities of the fixed rows; 0 elsewhere."""
    finite: Mapping[int, FiniteRow] = field(default_factory=dict)
    pools: tuple[Pool, ...] = ()

    # Where things are

    @cached_property
    def row_of_cell(self) -> Ints:
        return np.repeat(np.arange(len(self.kind)), np.diff(self.starts))

    @cached_property
    def free(self) -> Bools:
        """(rows,) whether the row is unknown."""
        return self.kind != Kind.FIXED

    @cached_property
    def free_cells(self) -> Ints:
        return np.flatnonzero(self.free[self.row_of_cell])

    @cached_property
    def possible(self) -> Bools:
        """(cells,) whether the cell can be above zero."""
        possible = (self.alpha > 0).any(axis=tuple(range(1, self.alpha.ndim))) | (self.fixed > 0)
        for row, finite in self.finite.items():
            possible[self.cells(row)] = finite.candidates.any(axis=0)
        return possible

    @cached_property
    def dirichlet_cells(self) -> list[Ints]:
        """The cells of the Dirichlet and pooled rows, in one array (states, rows) for each size."""
        rows = np.flatnonzero(np.isin(self.kind, (Kind.DIRICHLET, Kind.POOLED)))
        sizes = np.diff(self.starts)
        return [self.starts[rows[sizes[rows] == n]] + np.arange(n)[:, None] for n in np.unique(sizes[rows])]

    @cached_property
    def centre(self) -> Floats:
        """(cells,) a θ in the middle of these distributions, which allows whatever they allow."""
        centre = self.fixed + self.alpha / np.where(self.alpha > 0, self.totals(self.alpha), 1.0)
        for row, finite in self.finite.items():
            centre[self.cells(row)] = np.exp(finite.log_weights) @ finite.candidates
        return centre

    @property
    def free_parameters(self) -> int:
        """The number of continuous parameters: what fixed and finite rows and structural zeros leave."""
        return int(np.maximum(self.sums((self.alpha > 0).astype(float)) - 1, 0).sum())

    def cells(self, row: int) -> slice:
        return slice(self.starts[row], self.starts[row + 1])

    def sums(self, values: Floats) -> Floats:
        """(rows, ...) the sum of `values` (cells, ...) within each row."""
        return np.add.reduceat(values, self.starts[:-1], axis=0)

    def totals(self, values: Floats) -> Floats:
        """(cells, ...) the sum of `values` over each cell's row."""
        return self.sums(values)[self.row_of_cell]

    def is_same_as(self, other: "RowDistributions") -> bool:
        """Whether two priors are the same distribution, up to rounding."""

        def numbers(rows: RowDistributions) -> list[Any]:
            parts = (*rows.finite.values(), *((p.rows, p.strength, p.spread) for p in rows.pools))
            return [rows.kind, rows.alpha, rows.fixed, *(value for part in parts for value in part)]

        mine, theirs = numbers(self), numbers(other)
        return len(mine) == len(theirs) and all(
            np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-12, atol=0)
            for a, b in zip(mine, theirs, strict=True)
        )

    # Other distributions made from this one

    def select(self, rows: Ints) -> "RowDistributions":
        """Only these rows, which must not decrease, and must hold any pool whole."""
        cells = spans(self.starts, rows)
        places = np.flatnonzero(self.kind[rows] == Kind.FINITE)
        pools = [pool for pool in self.pools if pool.rows[0] in rows]
        return RowDistributions(
            starts_of(np.diff(self.starts)[rows]),
            self.kind[rows],
            self.alpha[cells],
            self.fixed[cells],
            {int(place): self.finite[int(rows[place])] for place in places},
            tuple(replace(pool, rows=np.searchsorted(rows, pool.rows)) for pool in pools),
        )

    def with_fixed(self, held: Bools) -> "RowDistributions":
        """The same rows, with those marked in `held` fixed at their centres."""
        cells = held[self.row_of_cell]
        return RowDistributions(
            self.starts,
            np.where(held, Kind.FIXED, self.kind),
            np.where(cells, 0.0, self.alpha),
            np.where(cells, self.centre, self.fixed),
            {row: finite for row, finite in self.finite.items() if not held[row]},
            tuple(pool.among(~held) for pool in self.pools if not held[pool.rows].all()),
        )

    def pick(self, terms: Ints) -> "RowDistributions":
        """The chosen terms of a batch."""
        finite = {row: FiniteRow(f.candidates, f.log_weights[:, terms]) for row, f in self.finite.items()}
        return replace(self, alpha=self.alpha[:, terms], finite=finite)

    # Draws

    def log_draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(cells, n) draws of log θ. A batch must have `n` terms, and gives one draw from each.

        A Dirichlet row is a normalised vector of Gamma(ψ_x) variables. For small ψ_x these underflow, so
        each is made in logs, from Gamma(ψ_x) = Gamma(ψ_x + 1) · U^(1/ψ_x) (Marsaglia and Tsang, 2000).
        """
        n_cells = len(self.fixed)
        alpha = np.broadcast_to(self.alpha if self.alpha.ndim > 1 else self.alpha[:, None], (n_cells, n))
        draws = np.repeat(log(self.fixed)[:, None], n, axis=1)
        live = alpha[:, 0] > 0
        draws[live] = np.log(rng.standard_gamma(alpha[live] + 1))
        draws[live] -= rng.standard_exponential((live.sum(), n)) / alpha[live]
        for row, finite in self.finite.items():
            log_weights = finite.log_weights.reshape(len(finite.candidates), -1)
            chosen = np.argmax(log_weights + rng.gumbel(size=(len(log_weights), n)), axis=0)
            draws[self.cells(row)] = log(finite.candidates)[chosen].T
        draws[live] -= np.maximum.reduceat(draws, self.starts[:-1], axis=0)[self.row_of_cell[live]]
        draws[live] -= np.log(self.sums(np.exp(draws)))[self.row_of_cell[live]]
        return draws
