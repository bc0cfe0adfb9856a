"""Markov chain Monte Carlo over graphs, with parallel tempering.

Chains run in rounds that grow longer. Between rounds, the store of parent sets grows around the graphs that
were visited, and the temperatures are tuned. Within a round nothing adapts, and only the last round is kept.
"""

import contextvars
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.progress import report_progress
from dirinet.learning.structure.candidates import CandidateSets, SetTable, Stop, earlier, never
from dirinet.learning.structure.convergence import ArcEstimates, estimate_arcs, family_counts
from dirinet.learning.structure.moves import index_sets, tempered_steps
from dirinet.learning.structure.order_search import search_orderings
from dirinet.learning.structure.scores import Graph, Scorer
from dirinet.learning.structure.space import GraphSpace

_BUDGET = 4e6  # at effort 1, no longer round is started after one of this much work
_MOST_REPEATS = 3  # of a round whose chains agreed, but reached the edge of the scored sets
_MOST_RUNGS = 24
_MOST_SETS = 400_000
_NEGLIGIBLE = 9
"""A parent set is dropped if a subset is likelier by exp(9), or 8,000, times the number of variables and
the prior odds of an arc."""
_BREADTH = 6_000  # parent sets explored before any sampling
_STRIDE = 50  # draws between reports of progress


class Chain(Protocol):
    def prepare(self, table: SetTable) -> None:
        """Start a round on this table, which has every parent set that the last one had."""

    def draw(self, n_draws: int, thinning: int) -> list[Graph]: ...

    def step_cost(self) -> float:
        """The work of one step, in units of one variable's moves on one rung."""

    def wanderings(self) -> list[Graph]:
        """Graphs other than the draws whose surroundings are worth scoring."""


class GraphSample(NamedTuple):
    graphs: list[Graph]
    """The chains, end to end."""
    arcs: ArcEstimates


class TemperedChain:
    """A graph at β = 1, and a ladder of hotter ones that carry it between modes."""

    def __init__(self, start: Graph, rng: np.random.Generator) -> None:
        self._rng = rng
        self._start = start
        self._rungs: Ints = np.empty((0, len(start)), np.int64)
        self._betas: Floats = np.ones(1)
        self._totals: list[Floats] = []

    def prepare(self, table: SetTable) -> None:
        betas = self._ladder(table)
        graphs = self.wanderings()
        nearest = np.abs(np.log(betas)[:, None] - np.log(self._betas)).argmin(axis=1)
        self._table = table
        self._index = index_sets(table)
        self._betas = betas
        self._totals = []
        self._rungs = np.array([self._index.locate(graphs[rung]) for rung in nearest])

    def draw(self, n_draws: int, thinning: int) -> list[Graph]:
        table = self._table
        steps = n_draws * thinning
        draws, totals = tempered_steps(table, self._index, self._rungs, self._betas, steps, self._rng)
        self._totals.append(totals)
        return table.graphs(draws[thinning - 1 :: thinning])

    def sets_down_to(self, beta: float) -> Ints:
        """(rungs, variables) the places in the table of the graphs at this β and above, coldest first."""
        return self._rungs[self._betas >= beta]

    def replace_coldest(self, graph: Graph) -> None:
        self._rungs[0] = self._index.locate(graph)

    def step_cost(self) -> float:
        return self._rungs.size

    def wanderings(self) -> list[Graph]:
        return self._table.graphs(self._rungs) if len(self._rungs) else [self._start]

    def _ladder(self, table: SetTable) -> Floats:
        """Rungs 1.2 standard deviations of the score apart, so that about 40% of trades succeed.

        They end where the most that parents do for a variable is worth only a few nats.
        """
        gain = float(table.gains().max())
        spreads = np.full(len(self._betas), math.sqrt(len(table.starts) - 1))
        if self._totals:
            totals = np.concatenate(self._totals)
            spreads = np.maximum(totals[len(totals) // 2 :].std(axis=0) * self._betas, 1.0)
        log_betas = [0.0]
        while len(log_betas) < _MOST_RUNGS and math.exp(log_betas[-1]) * gain > 10:
            spread = np.interp(-log_betas[-1], -np.log(self._betas), spreads)
            log_betas.append(log_betas[-1] - min(1.2 / spread, 0.7))
        return np.exp(log_betas)


def sample_graphs(
    scorer: Scorer,
    space: GraphSpace,
    rng: np.random.Generator,
    *,
    draws: int,
    chains: int,
    effort: float = 1.0,
    should_stop: Stop = never,
) -> GraphSample:
    """`draws` graphs from each chain. Every chain starts where a short search of its own ends."""
    streams = rng.spawn(chains)
    is_half_over = partial(earlier, should_stop, 0.45)
    best_sets = CandidateSets(scorer, space, should_stop=is_half_over)
    starts = [
        search_orderings(scorer, space, stream, effort=0.25, candidates=best_sets, should_stop=is_half_over)
        for stream in streams
    ]
    candidates = broad_candidates(scorer, space, starts, should_stop)
    return run_rounds(list(map(TemperedChain, starts, streams)), candidates, draws, effort, should_stop)


def broad_candidates(
    scorer: Scorer, space: GraphSpace, starts: Sequence[Graph], should_stop: Stop, margin: float = 0.0
) -> CandidateSets:
    """Small parent sets, and those around the starts, less the ones with a negligible share of any sum."""
    n = len(space)
    slack = _NEGLIGIBLE + margin + max(math.log(n) + space.arc_log_odds.max(), 0)
    candidates = CandidateSets(scorer, space, slack, partial(earlier, should_stop, 0.2))
    for child in range(n):
        if not should_stop(early=0.4):
            candidates.explore_broadly(child, max(24, _BREADTH // n))
        report_progress("Scoring parent sets", child + 1, n)
    for start in starts:
        candidates.keep(start)
        candidates.surround(enumerate(start))
    return candidates


def run_rounds(
    chains: Sequence[Chain], candidates: CandidateSets, draws: int, effort: float, should_stop: Stop
) -> GraphSample:
    """Warm up, then sample with ever more steps for each draw until the chains agree or the budget ends.

    A round lasts about as long as all before it, so none but the first starts once half the time is gone.
    """
    with ThreadPoolExecutor(min(len(chains), os.cpu_count() or 1)) as pool:
        for n_draws in (20, 20, 40, 40, 80, 160):
            if not should_stop(early=0.2):
                drawn = _round(pool, chains, candidates.table(), n_draws, 1, "Warming up", should_stop)
                _grow(candidates, chains, drawn)
        thinning = 1
        repeats = 0
        while True:
            task = f"Sampling graphs, round {thinning.bit_length() + repeats}"
            drawn = _round(pool, chains, candidates.table(), draws, thinning, task, should_stop)
            graphs = [graph for chain in drawn for graph in chain]
            arcs = estimate_arcs(drawn, _unexplored(candidates, graphs))
            work = draws * thinning * sum(chain.step_cost() for chain in chains)
            needs_only_sets = repeats < _MOST_REPEATS and not replace(arcs, unexplored=0.0).faults
            is_spent = work >= effort * _BUDGET and not needs_only_sets
            if not arcs.faults or is_spent or should_stop(early=0.45):
                return GraphSample(graphs, arcs)
            _grow(candidates, chains, drawn)
            repeats += needs_only_sets
            thinning *= 1 if needs_only_sets else 2


def _unexplored(candidates: CandidateSets, graphs: list[Graph]) -> float:
    counts = np.zeros(len(graphs[0]))
    for (child, parents), count in family_counts(graphs).items():
        counts[child] += 0 if candidates.is_explored(child, parents) else count
    return float(counts.max()) / len(graphs)


def _grow(candidates: CandidateSets, chains: Sequence[Chain], drawn: list[list[Graph]]) -> None:
    if len(candidates) < _MOST_SETS:
        families = family_counts([graph for chain in drawn for graph in chain])
        candidates.surround(sorted(families, key=families.__getitem__, reverse=True)[:_BREADTH])
        candidates.surround(family_counts([graph for chain in chains for graph in chain.wanderings()]))


def _round(
    pool: ThreadPoolExecutor,
    chains: Sequence[Chain],
    table: SetTable,
    n_draws: int,
    thinning: int,
    task: str,
    should_stop: Stop,
) -> list[list[Graph]]:
    drawn: list[list[Graph]] = [[] for _ in chains]
    for chain in chains:
        chain.prepare(table)
    for done in range(0, n_draws, _STRIDE):
        stride = min(_STRIDE, n_draws - done)
        jobs = [pool.submit(contextvars.copy_context().run, chain.draw, stride, thinning) for chain in chains]
        for graphs, job in zip(drawn, jobs, strict=True):
            graphs += job.result()
        report_progress(task, done + stride, n_draws)
        if should_stop():
            break
    return drawn
