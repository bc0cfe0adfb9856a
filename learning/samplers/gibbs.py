"""dirinet's Gibbs kernel: data augmentation (Tanner and Wong, 1987). It does not use PyMC.

A sweep fills in the gaps given θ, and then draws θ from its conjugate posterior given the completed counts.
A node with no closed form takes a move of Hamiltonian Monte Carlo.

If a share λ of the information about a cell is missing, successive draws of it have correlation λ. So the
draw of θ is *over-relaxed*: it leans to the other side of its conditional mean, with a correlation ρ < 0.
That leaves λ + ρ(1 − λ), and halves the length of run that is needed where λ is near 1.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Statistics
from dirinet.engine.fast.schedule import LANES
from dirinet.learning.samplers.chains import Crew, Monitor, Trace
from dirinet.learning.samplers.conditionals import Conditionals, Leaning, State
from dirinet.learning.samplers.filling import Filler, blocks_of
from dirinet.learning.samplers.hamiltonian import Hamiltonian, Position
from dirinet.learning.samplers.pools import PoolMove
from dirinet.learning.samplers.relabelling import Relabelling
from dirinet.posterior.gaps import Gaps

_ACCEPTANCE = 0.93
"""Of a regression's move. Longer steps save little of a sweep, and stick in a wide tail."""
_RELABELLING_CHANCE = 0.1
_REFILLS = 16
_SHORTEST_TUNING = 50
_STRONGEST_LEAN = 0.95
_LEAST_SHARE = 0.1
_POOLS_EVERY = 2
_PLAIN_EVERY = 25  # an over-relaxed draw is slow to leave the far tail of its conditional


def gibbs_teams(
    conditionals: Conditionals, starts: Sequence[State], rngs: Sequence[np.random.Generator], threads: int
) -> list["GibbsTeam"]:
    """Teams of four chains that share the threads, where lanes apply; and else each chain by itself."""
    blocks = blocks_of(conditionals.pieces)
    relabelling = Relabelling(conditionals)
    chains = [_Chain(conditionals, relabelling, *start) for start in zip(starts, rngs, strict=True)]
    if blocks is None:
        return [GibbsTeam([chain], None) for chain in chains]
    return [
        GibbsTeam(chains[at : at + LANES], Filler(blocks, threads)) for at in range(0, len(chains), LANES)
    ]


class _Chain:
    def __init__(
        self, conditionals: Conditionals, relabelling: Relabelling, start: State, rng: np.random.Generator
    ) -> None:
        self.conditionals = conditionals
        self.relabelling = relabelling
        self.state = start
        self.rng = rng
        self.nodes: dict[int, Hamiltonian] = {}
        self.ends: dict[int, Position] = {}
        """Of the nodes' last moves, unless their coordinates or labels have changed since."""
        self.pools: PoolMove | None = None
        self.alpha = conditionals.prior.alpha
        self.passes = 0

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.conditionals.completion, self.state.log_theta, self.rng)

    def tune_nodes(self) -> None:
        problem = self.conditionals.problem
        point = self.state.log_theta
        if regressions := self.conditionals.regressions:
            layout = problem.layout
            statistics = self.gaps.completed(point, averages=True)[1]
            for i in regressions:
                move = Hamiltonian(layout.nodes[i], statistics[i], point[layout.parameters(i)], _ACCEPTANCE)
                # A step shrinks fast and grows slowly, so one that a wild start has shrunk is not kept.
                move.step = max(self.nodes.get(i, move).step, move.step)
                self.nodes[i] = move
            self.ends.clear()

    def tune_pools(self, move: PoolMove) -> None:
        if self.pools is None:
            self.state = self.state._replace(shared=move.scattered(self.rng))
            self.steps = move.first_steps()
        self.pools = move
        self.alpha = move.exponents(self.state.shared)

    def move_pools(self, counts: Floats, tunes: bool) -> None:
        """With their rows integrated out, so `move` must follow."""
        assert self.pools
        shared = self.pools.run(self.state.shared, self.steps, counts, self.rng, tunes=tunes)[0][0]
        self.state = self.state._replace(shared=shared)
        self.alpha = self.pools.exponents(shared)

    def move(
        self, counts: Floats, statistics: Sequence[Statistics], leaning: Leaning | None, tunes: bool
    ) -> None:
        """The rest of a sweep, given the completed cases."""
        conditionals = self.conditionals
        rng = self.rng
        before = self.state.log_theta
        state = State(conditionals.rows_given(self.alpha, counts, rng, leaning), self.state.shared)
        conditionals.draw_nodes_with_sums(state.log_theta, before, statistics, rng)
        for node, move in self.nodes.items():
            at = conditionals.problem.layout.parameters(node)
            own = statistics[node]
            start = (
                move.at(self.ends[node].z, own) if node in self.ends else move.position(before[None, at], own)
            )
            self.ends[node] = move.moved(start, own, rng, tunes=tunes)
            state.log_theta[at] = self.ends[node].parameters[0]
        self.passes += 1 + conditionals.redraw_some_candidates(state.log_theta, rng)
        if self.relabelling.pairs and rng.random() < _RELABELLING_CHANCE:
            state = self.relabelling.step(conditionals, state, rng)
            self.alpha = self.pools.exponents(state.shared) if self.pools else self.alpha
            self.ends.clear()
            self.passes += 2
        self.state = state


class GibbsTeam:
    """Independent chains that go in step."""

    def __init__(self, chains: list[_Chain], filler: Filler | None) -> None:
        self.chains = chains
        self.filler = filler
        self.conditionals = chains[0].conditionals
        self.size = len(chains)
        self._sweeps = 0
        self.price = filler.blocks.price if filler else 1.0
        self._correlations: Floats | None = None

    @property
    def passes(self) -> int:
        return sum(chain.passes for chain in self.chains)

    def advance(self, tune: int, draws: int, thin: int, monitor: Monitor) -> Trace:
        cells = self.conditionals.problem.unknowns
        log_theta = np.empty((self.size, draws, len(cells)))
        shared = np.empty((self.size, draws, len(self.chains[0].state.shared)))
        with Crew(self.filler.threads if self.filler else 1) as crew:
            for half, steps in enumerate((tune // 2, tune - tune // 2)):
                for chain in self.chains:
                    if steps or not chain.nodes:
                        chain.tune_nodes()
                if self.conditionals.pools and (steps or self.chains[0].pools is None):
                    self._tune_pools(crew)
                if half and tune >= _SHORTEST_TUNING:
                    self._tune_leaning(crew)
                self._sweep(steps, crew, monitor, tunes=True)
            for draw in range(draws):
                self._sweep(thin, crew, monitor)
                for i, chain in enumerate(self.chains):
                    log_theta[i, draw] = chain.state.log_theta[cells]
                    shared[i, draw] = chain.state.shared
        return Trace(log_theta.transpose(2, 0, 1), shared.transpose(2, 0, 1), {})

    def _sweep(self, times: int, crew: Crew, monitor: Monitor, *, tunes: bool = False) -> None:
        def move(i: int, _: int) -> None:
            counts, statistics = completed[i]
            chain = self.chains[i]
            leaning = None
            if self._correlations is not None and self._sweeps % _PLAIN_EVERY:
                leaning = Leaning(chain.state.log_theta, self._correlations, chain.alpha)
            if chain.pools and self._sweeps % _POOLS_EVERY == 0:
                chain.move_pools(counts, tunes)
            chain.move(counts, statistics, leaning, tunes)

        for _ in range(times):
            self._sweeps += 1
            completed = self._filled(crew)
            crew.share(move, range(self.size))
            monitor.tick(self.size)

    def _tune_pools(self, crew: Crew) -> None:
        """Chains that may have different labels each get a move of their own."""
        move = None
        for chain, (counts, _) in zip(self.chains, self._filled(crew), strict=True):
            if move is None or self.conditionals.doubtful_labels:
                move = PoolMove(self.conditionals.pools, counts)
            chain.tune_pools(move)

    def _filled(self, crew: Crew) -> list[tuple[Floats, Sequence[Statistics]]]:
        """By chain, all the cases with their gaps drawn."""
        data = self.conditionals.problem.data
        points = [chain.state.log_theta for chain in self.chains]
        if self.filler is None:
            return [self.chains[0].gaps.completed(points[0])]
        counts = data.counts + self.filler.counts(points, self.chains[0].rng, crew)
        return [(own, data.statistics) for own in counts]

    def _tune_leaning(self, crew: Crew) -> None:
        """λ is the variance of a cell's conditional mean, over fillings at one θ, in units of its conditional
        variance."""
        prior = self.conditionals.prior
        if not self.conditionals.pieces.have_gaps.any():
            return
        exponents = np.array([[own for own, _ in self._filled(crew)] for _ in range(_REFILLS)])
        exponents += [chain.alpha for chain in self.chains]
        totals = np.apply_along_axis(prior.totals, 2, exponents) + 1e-300
        means = exponents / totals
        variances = (means * (1 - means) / (totals + 1)).mean(axis=0)
        share = np.minimum((means.var(axis=0, ddof=1) / (variances + 1e-300)).mean(axis=0), 0.99)
        leans = (share > _LEAST_SHARE) & (prior.alpha > 0)
        self._correlations = -np.minimum(share / (1 - share), _STRONGEST_LEAN) * leans
        for chain in self.chains:
            chain.passes += _REFILLS
