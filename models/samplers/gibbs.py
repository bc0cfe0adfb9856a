"""dirinet's Gibbs kernel: data augmentation (Tanner and Wong, 1987). It does not use PyMC.

A sweep fills in the gaps given θ, and then draws θ from its conjugate posterior given the completed counts.
A node with no closed form takes a step of slice sampling.
"""

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.models.samplers.chains import Monitor, Trace
from dirinet.models.samplers.conditionals import Conditionals, State, kernel_seed
from dirinet.models.samplers.relabelling import Relabelling
from dirinet.models.samplers.slices import EllipticalSlice

_RELABELLING_CHANCE = 0.1


class GibbsChain:
    def __init__(self, conditionals: Conditionals, start: State, rng: np.random.Generator) -> None:
        self.conditionals, self.rng, self.passes = conditionals, rng, 0
        self.relabelling = Relabelling(conditionals)
        self.state = start
        self.slices: dict[int, EllipticalSlice] = {}

    def advance(self, tune: int, draws: int, thin: int, monitor: Monitor) -> Trace:
        state, cells = self.state, self.conditionals.problem.unknowns
        for steps in (tune // 2, tune - tune // 2):
            self._tune_slices(state.log_theta)
            state = self._sweeps(state, steps, monitor)
        log_theta, shared = np.empty((draws, len(cells))), np.empty((draws, len(state.shared)))
        for draw in range(draws):
            state = self._sweeps(state, thin, monitor)
            log_theta[draw], shared[draw] = state.log_theta[cells], state.shared
        self.state = state
        return Trace(log_theta.T, shared.T, {})

    def _tune_slices(self, point: Floats) -> None:
        problem = self.conditionals.problem
        if regressions := self.conditionals.regressions:
            layout, statistics = problem.layout, problem.data.completed(point).statistics
            self.slices = {
                i: EllipticalSlice(layout.nodes[i], statistics[i], point[layout.parameters(i)])
                for i in regressions
            }

    def _sweeps(self, state: State, n: int, monitor: Monitor) -> State:
        conditionals, rng = self.conditionals, self.rng
        for _ in range(n):
            before = state.log_theta
            _, counts, statistics = conditionals.problem.data.completed(before, kernel_seed(rng))
            state = conditionals.given_counts(state.shared, counts, rng)
            conditionals.draw_conjugate_nodes(state.log_theta, statistics, rng)
            for node, move in self.slices.items():
                at = conditionals.problem.layout.parameters(node)
                state.log_theta[at] = move.step(before[at], statistics[node], rng)
            self.passes += 1 + conditionals.redraw_some_candidates(state.log_theta, rng)
            if self.relabelling.pairs and rng.random() < _RELABELLING_CHANCE:
                state = state._replace(log_theta=self.relabelling.step(conditionals, state, rng))
                self.passes += 2
            monitor.tick()
        return state
