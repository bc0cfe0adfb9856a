"""The shared parameters of hierarchical rows, sampled with the rows integrated out.

A pool's rows are Dirichlet(s·μ). Its state is u = log(s·μ), one number for each state. With μ uniform and
log s normal, the density of u is proportional to ∏ μ_x · exp(−(log s − centre)² / 2 spread²), and given
complete counts each row multiplies it by Γ(s)/Γ(s+N) · ∏_x Γ(sμ_x+N_x)/Γ(sμ_x).
"""

# ruff: noqa: NPY002

import math
from collections.abc import Container

import numpy as np

from dirinet.core.arrays import Floats, log_sum_exp, spans, starts_of
from dirinet.core.kernels import kernel
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.special import one_log_rising
from dirinet.engine.multinomial import seed_kernels
from dirinet.posterior.problem import Problem

_LEAST, _MOST = -570.0, 230.0  # logs of the exponents that can be computed with
_ALL = -1  # in place of a state: every state at once


class Pools:
    """The pools of a prior. The state of all of them, `shared`, is their vectors u end to end."""

    def __init__(self, prior: RowDistributions) -> None:
        self.prior = prior
        self.cells = [spans(prior.starts, pool.rows).reshape(len(pool.rows), -1) for pool in prior.pools]
        """For each pool, (rows, states)."""
        self.starts = starts_of([cells.shape[1] for cells in self.cells])
        self.places = [slice(*self.starts[i : i + 2]) for i in range(len(self.cells))]
        """Where each pool lies in `shared`."""

    def __bool__(self) -> bool:
        return bool(self.cells)

    def exponents(self, shared: Floats) -> Floats:
        """(cells,) the prior's exponents, given the shared parameters."""
        alpha = self.prior.alpha.copy()
        for cells, place in zip(self.cells, self.places, strict=True):
            alpha[cells] = np.exp(shared[place])
        return alpha

    def draw_from_prior(self, rng: np.random.Generator) -> Floats:
        shared = np.empty(self.starts[-1])
        for pool, cells, place in zip(self.prior.pools, self.cells, self.places, strict=True):
            while True:
                mean = rng.dirichlet(np.ones(cells.shape[1]))
                shared[place] = np.log(mean) + rng.normal(math.log(pool.strength), pool.spread)
                if shared[place].min() > _LEAST and shared[place].max() < _MOST:
                    break
        return shared

    def updated(self, shared: Floats, counts: Floats, rng: np.random.Generator) -> Floats:
        """One round of slice sampling, which keeps P(shared | complete counts)."""
        shared = shared.copy()
        seeds = rng.integers(2**32, size=len(self.cells)).tolist()
        for pool, cells, place, seed in zip(self.prior.pools, self.cells, self.places, seeds, strict=True):
            _update(shared[place], counts[cells], math.log(pool.strength), pool.spread, seed)
        return shared

    def log_evidence(self, shared: Floats, counts: Floats) -> float:
        """log P(the pooled rows' complete counts | shared)."""
        return sum(
            _log_evidence(shared[at], counts[cells])
            for cells, at in zip(self.cells, self.places, strict=True)
        )

    def labelled(self, problem: Problem, shared: Floats, unlabelled: Container[str]) -> dict[str, Floats]:
        """Each pool's strength and mean by name, from `shared` of shape (parameters, ...).

        The means of `unlabelled` variables are left out, since their states are interchangeable.
        """
        layout = problem.layout
        named = {}
        for pool, place in zip(self.prior.pools, self.places, strict=True):
            table = layout.tables[layout.table_of_row[pool.rows[0]]]
            rivals = sum(table.rows.start <= other.rows[0] < table.rows.stop for other in self.prior.pools)
            which = f" (the pool of {layout.describe_row(pool.rows[0])})" if rivals > 1 else ""
            log_strength = log_sum_exp(shared[place], axis=0)
            named[f"strength of {table.name}{which}"] = np.exp(log_strength)
            if table.axes[-1].variable in unlabelled:
                continue
            for state, values in zip(table.states, shared[place], strict=True):
                named[f"mean of {table.name}={state}{which}"] = np.exp(values - log_strength)
        return named


@kernel()
def _update(u: Floats, counts: Floats, centre: float, spread: float, seed: int) -> None:
    """Slice-sample each u_x, then their common level, in place (Neal, *Slice sampling*, 2003)."""
    seed_kernels(seed)
    totals = np.zeros(len(counts))
    for row in range(len(counts)):
        for state in range(len(u)):
            totals[row] += counts[row, state]
    for state in range(_ALL, len(u)):
        level = _log_density(u, state, np.float64(0), counts, totals, centre, spread)
        level += math.log(1 - np.random.random())
        low = -4 * np.random.random()  # a fixed window, shrunk towards the present point
        high = low + 4
        for _ in range(200):
            shift = low + (high - low) * np.random.random()
            if _log_density(u, state, shift, counts, totals, centre, spread) >= level:
                for x in range(len(u)):
                    u[x] += shift if state in (x, _ALL) else 0.0
                break
            low, high = (shift, high) if shift < 0 else (low, shift)


@kernel()
def _log_density(
    u: Floats, state: int, shift: float, counts: Floats, totals: Floats, centre: float, spread: float
) -> float:
    """The log density with `shift` added to u[state], without the terms that the shift leaves alone."""
    strength = 0.0
    value = 0.0
    for x in range(len(u)):
        moved = state in (x, _ALL)
        here = u[x] + shift if moved else u[x]
        if not _LEAST < here < _MOST:
            return -math.inf
        strength += math.exp(here)
        if moved:
            value += here + _sum_of_log_rising(math.exp(here), counts[:, x])
    value -= len(u) * math.log(strength) + _sum_of_log_rising(strength, totals)
    return value - ((math.log(strength) - centre) / spread) ** 2 / 2


@kernel()
def _log_evidence(u: Floats, counts: Floats) -> float:
    strength = 0.0
    value = 0.0
    totals = np.zeros(len(counts))
    for x in range(len(u)):
        strength += math.exp(u[x])
        value += _sum_of_log_rising(math.exp(u[x]), counts[:, x])
        for row in range(len(counts)):
            totals[row] += counts[row, x]
    return value - _sum_of_log_rising(strength, totals)


@kernel(inline="always")
def _sum_of_log_rising(start: float, counts: Floats) -> float:
    total = 0.0
    for count in counts:
        total += one_log_rising(start, count)
    return total
