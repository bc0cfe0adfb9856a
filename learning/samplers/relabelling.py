"""A Metropolis move that swaps two labels of a variable that is hidden or seldom observed.

Where the prior or a few observed labels tell the states apart, each way of labelling the classes is a mode
with a weight of its own. Gibbs sweeps stay in one; this move visits each in proportion.
"""

import numpy as np
from scipy.special import gammaln

from dirinet.core.arrays import Floats
from dirinet.learning.samplers.conditionals import Conditionals, State
from dirinet.posterior.pools import Pools
from dirinet.posterior.symmetry import groups_with, relabelled, swap_order, swapped_cells, symmetries

_DRAWS_TESTED = 1000
_CLEAR_SHIFT = 6


class Relabelling:
    def __init__(self, conditionals: Conditionals) -> None:
        self.problem = problem = conditionals.problem
        alike = [(found.variable, set(found.states.tolist())) for found in symmetries(problem)]
        self.pairs = [
            (variable, pair, group)
            for variable, pairs in conditionals.doubtful_labels.items()
            for group in groups_with(problem, variable)
            for pair in pairs
            if not any(name == variable and states >= set(pair) for name, states in alike)
        ]
        """The swaps that change the posterior density. The others are undone by alignment anyway.

        Groups are independent, so each is swapped by itself: a table that no gap touches must not veto it."""

    def step(self, conditionals: Conditionals, state: State, rng: np.random.Generator) -> State:
        """A swap is its own inverse and keeps volume, so it is accepted by the ratio of the densities.

        It leaves the product of all the cells as it is, so ∏ θ^α serves for ∏ θ^(α−1).
        """

        def log_density(log_theta: Floats, shared: Floats) -> float:
            alpha = conditionals.exponents(shared)
            live = np.flatnonzero(alpha)
            of_rows = alpha[live] @ log_theta[live] - gammaln(alpha[live]).sum()
            return of_rows + conditionals.node_log_prior(log_theta) + conditionals.log_likelihood(log_theta)

        swap = self.pairs[rng.integers(len(self.pairs))]
        proposal = State(
            self._swapped(state.log_theta, *swap),
            self._swapped_pools(conditionals.pools, state.shared, *swap),
        )
        log_ratio = log_density(*proposal) - log_density(*state)
        return proposal if log_ratio > -rng.standard_exponential() else state

    def shifts(self, conditionals: Conditionals, log_theta: Floats, shared: Floats) -> bool:
        """Whether this move shifts the mean of draws (free cells, n), which it cannot if they are right."""
        if not self.pairs:
            return False
        cells = self.problem.unknowns
        whole = self.problem.centre.copy()
        rng = np.random.default_rng(0)
        changes = []
        for draw in range(0, log_theta.shape[1], -(-log_theta.shape[1] // _DRAWS_TESTED)):
            whole[cells] = log_theta[:, draw]
            changes.append(
                np.exp(self.step(conditionals, State(whole, shared[:, draw]), rng).log_theta) - np.exp(whole)
            )
        errors = np.std(changes, axis=0) / np.sqrt(len(changes))
        return bool((np.abs(np.mean(changes, axis=0)) > _CLEAR_SHIFT * errors + 1e-3).any())

    def _swapped(self, point: Floats, variable: str, pair: tuple[int, int], group: int) -> Floats:
        """The labels swapped in a group's nodes, and in its Dirichlet rows whose partners allow the same
        states."""
        prior = self.problem.prior
        layout = self.problem.layout
        inside = np.isin(np.arange(layout.size), self.problem.cells_of(group))
        index = swapped_cells(layout, variable, pair)[: layout.n_cells]
        live = (prior.alpha > 0) & inside[: layout.n_cells]
        stays = np.flatnonzero((prior.totals((live != live[index]).astype(float)) > 0) | ~live)
        swapped = relabelled(
            layout, variable, swap_order(layout, variable, pair), np.arange(layout.size), point
        )
        swapped[stays] = point[stays]
        return np.where(inside, swapped, point)

    def _swapped_pools(
        self, pools: Pools, shared: Floats, variable: str, pair: tuple[int, int], group: int
    ) -> Floats:
        order = swap_order(self.problem.layout, variable, pair)
        states = [shared[:0]]
        for pool, state in pools.split(shared):
            for at, axis in enumerate(pools.table_of(pool).axes):
                if axis.variable == variable and self.problem.groups.rows[pool.rows[0]] == group:
                    state = pool.relabelled(state, at, order)
            states.append(state)
        return np.concatenate(states)
