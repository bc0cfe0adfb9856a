"""The posterior over graphs from data with gaps, by sampling the graph and the gaps in turn.

Gaps are assumed missing at random. Hot chains cannot share a filling that keeps changing, so the tempered
ladder runs on fixed scores, from an average over fillings, and offers its coldest graph in trade to the
true chain. The Metropolis rule for that trade keeps the true chain's target exact.
"""

import math
from dataclasses import replace

import numpy as np

from dirinet.analytic.structure.candidates import SetTable
from dirinet.analytic.structure.criteria import Criterion
from dirinet.analytic.structure.order_search import search_orderings
from dirinet.analytic.structure.scores import Graph
from dirinet.analytic.structure.space import GraphSpace
from dirinet.core.data.cases import Cases, concatenate
from dirinet.core.progress import report_progress
from dirinet.learning.structure.completion import Filling, Gaps
from dirinet.learning.structure.moves import index_sets, tempered_steps
from dirinet.learning.structure.sampler import GraphSample, TemperedChain, broad_candidates, run_rounds

_STEPS_PER_FILLING = 8
_TRUE_STEPS = 32  # of the true chain, for each of the ladder's
_SWEEPS = 4
_MARGIN = 2.0  # nats by which a parent set may do better under one filling than on average


class AugmentedChain:
    def __init__(self, criterion: Criterion, gaps: Gaps, space: GraphSpace, rng: np.random.Generator) -> None:
        self._criterion, self._gaps, self._space, self._rng = criterion, gaps, space, rng
        self.graph, self.filling = space.required, gaps.first_filling(criterion.n_states, rng)
        for _ in range(3):
            self.refill(5 * _SWEEPS)
            scorer = criterion.scorer(gaps.filled(self.filling))
            self.graph = search_orderings(scorer, space, rng, effort=0.1)
        self._ladder = TemperedChain(self.graph, rng)
        self._chances = [1.0]
        self.fillings: list[Filling] = []
        """The one that goes with each draw of this round."""

    def refill(self, sweeps: int = _SWEEPS) -> Filling:
        self.filling = self._gaps.refill(self.filling, self.graph, self._criterion, sweeps, self._rng)
        return self.filling

    def prepare(self, table: SetTable) -> None:
        self._ladder.prepare(table)
        self._trade_every = 1 if np.mean(self._chances) > 0.05 else 10  # with many gaps, few trades succeed
        self._chances = []
        self._average, self._index, self.fillings, self._steps = table, index_sets(table), [], 0
        self._child_of = np.repeat(np.arange(len(self._space)), np.diff(table.starts))
        is_parent = table.parents >= 0
        self._log_prior = (self._space.arc_log_odds[table.parents, self._child_of[:, None]] * is_parent).sum(
            1
        )
        self._log_prior += self._space.size_log_weight[is_parent.sum(axis=1)]

    def draw(self, n_draws: int, thinning: int) -> list[Graph]:
        graphs = []
        for _ in range(n_draws):
            for _ in range(thinning):
                self._step()
            graphs.append(self.graph)
            self.fillings.append(self.filling)
        return graphs

    def step_cost(self) -> float:
        rescoring = len(self._average.scores) * (len(self._gaps) + 500) / 8_000 / _STEPS_PER_FILLING
        moves = self._ladder.step_cost() / self._trade_every + _TRUE_STEPS * len(self.graph)
        return moves + rescoring + 50

    def wanderings(self) -> list[Graph]:
        return self._ladder.wanderings()

    def _step(self) -> None:
        if self._steps % _STEPS_PER_FILLING == 0:
            self._rescore(self._gaps.filled(self.refill()))
        self._steps += 1
        mine = self._index.locate(self.graph)
        if self._steps % self._trade_every == 0:
            theirs = self._index.locate(self._ladder.draw(1, 1)[0])
            chance = math.exp(min(0.0, self._excess[theirs].sum() - self._excess[mine].sum()))
            self._chances.append(chance)
            if self._rng.random() < chance:
                self._ladder.replace_coldest(self.graph)
                mine = theirs
        rungs = self._places[mine][None]
        tempered_steps(self._table, self._true_index, rungs, np.ones(1), _TRUE_STEPS, self._rng)
        self.graph = self._table.graph(rungs[0])

    def _rescore(self, cases: Cases) -> None:
        """Score the same parent sets under a new filling, and put them best first again."""
        scorer, (starts, parents, average) = self._criterion.scorer(cases), self._average
        by_child = np.split(parents, starts[1:-1])
        scores = self._log_prior + np.concatenate(
            [scorer.families(*family) for family in enumerate(by_child)]
        )
        order = np.lexsort((-scores, self._child_of))
        self._excess, self._places = scores - average, np.argsort(order)
        self._table = SetTable(starts, parents[order], scores[order])
        slots = np.append(self._places, -1)[self._index.slots]
        self._true_index = self._index._replace(keys=self._index.keys[order], slots=slots)


def sample_with_gaps(
    criterion: Criterion,
    gaps: Gaps,
    space: GraphSpace,
    rng: np.random.Generator,
    *,
    draws: int,
    chains: int,
    effort: float = 1.0,
) -> tuple[GraphSample, list[Filling]]:
    """`draws` graphs from each chain, and the filling of the gaps that goes with each graph."""
    runners = []
    for stream in rng.spawn(chains):
        runners.append(AugmentedChain(criterion, gaps, space, stream))
        report_progress("Starting chains", len(runners), chains)
    batches = [gaps.filled(runners[i % chains].refill(5 * _SWEEPS)) for i in range(16)]
    average = concatenate([replace(batch, weights=batch.frequencies / len(batches)) for batch in batches])
    candidates = broad_candidates(criterion.scorer(average), space, [r.graph for r in runners], _MARGIN)
    sample = run_rounds(runners, candidates, draws, effort)
    return sample, [filling for runner in runners for filling in runner.fillings]
