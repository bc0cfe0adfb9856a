"""dirinet's Gibbs kernel: data augmentation (Tanner and Wong, 1987). It does not use PyMC.

A sweep fills in the gaps given θ, and then draws θ from its conjugate posterior given the completed counts.
"""

import numpy as np

from dirinet.models.samplers.chains import Monitor, Trace
from dirinet.models.samplers.conditionals import Conditionals, State, kernel_seed
from dirinet.models.samplers.relabelling import Relabelling
from dirinet.models.samplers.starts import starting_state

_RELABELLING_CHANCE = 0.1


class GibbsChain:
    def __init__(self, conditionals: Conditionals, rng: np.random.Generator) -> None:
        self.conditionals, self.rng, self.passes = conditionals, rng, 0
        self.relabelling = Relabelling(conditionals)
        self.state: State | None = None

    def advance(self, tune: int, draws: int, thin: int, monitor: Monitor) -> Trace:
        if self.state is None:
            self.state, self.passes = starting_state(self.conditionals, self.rng, monitor)
        state, cells = self._sweeps(self.state, tune, monitor), self.conditionals.prior.free_cells
        log_theta, shared = np.empty((draws, len(cells))), np.empty((draws, len(state.shared)))
        for draw in range(draws):
            state = self._sweeps(state, thin, monitor)
            log_theta[draw], shared[draw] = state.log_theta[cells], state.shared
        self.state = state
        return Trace(log_theta.T, shared.T, {})

    def _sweeps(self, state: State, n: int, monitor: Monitor) -> State:
        conditionals, rng = self.conditionals, self.rng
        for _ in range(n):
            filled = conditionals.pieces_given(state.log_theta, kernel_seed(rng))[1]
            state = conditionals.given_counts(state.shared, conditionals.counts + filled, rng)
            self.passes += 1 + conditionals.redraw_some_candidates(state.log_theta, rng)
            if self.relabelling.pairs and rng.random() < _RELABELLING_CHANCE:
                state = state._replace(log_theta=self.relabelling.step(conditionals, state, rng))
                self.passes += 2
            monitor.tick()
        return state
