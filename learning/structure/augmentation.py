"""The posterior over graphs from data with gaps, by sampling the graph and the gaps in turn.

Gaps are assumed missing at random. Hot chains cannot share a filling that keeps changing, so the tempered
ladder runs on fixed scores, from an average over fillings, and offers its coldest graph in trade to the
true chain. The Metropolis rule for that trade keeps the true chain's target exact.

The graph can move no faster than the filling is renewed, and a new filling changes every score. So each
filling scores only a random selection of the parent sets. It has the current graph's, and any other set s
with the chance p(s), which is fixed within a round. Given the selection, a graph within it has its posterior
weight divided by Π p(s) over its sets, and the moves follow that. This is a Gibbs step, so the target stays
exact.
"""

import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import concatenate
from dirinet.core.progress import report_progress
from dirinet.learning.structure.candidates import SetTable, Stop, earlier, never
from dirinet.learning.structure.completion import Filling, Gaps
from dirinet.learning.structure.criteria import Criterion
from dirinet.learning.structure.moves import index_sets, tempered_steps
from dirinet.learning.structure.order_search import search_orderings
from dirinet.learning.structure.sampler import GraphSample, TemperedChain, broad_candidates, run_rounds
from dirinet.learning.structure.scores import Graph, Scorer
from dirinet.learning.structure.space import GraphSpace

_STEPS_PER_FILLING = 4
_TRUE_STEPS = 12  # of the true chain, in each step
_SWEEPS = 4
_SCOUTING = 60  # steps of the ladder before each round, which show the sets that are worth selecting
_WARM = 0.35  # the least β at which the ladder's sets count. Those between two modes must be selected too
_SURE_SHARE = 0.0005  # a set with this share of a variable's visits is always in the selection
_LEAST_CHANCE = 0.02
_WHOLE_EVERY = 8  # fillings. Scoring every set lets a chain leave a mode that the ladder never saw
_MORE_EFFORT = 4  # than complete data gets
_MARGIN = 2.0  # nats by which a parent set may do better under one filling than on average


class AugmentedChain:
    def __init__(
        self,
        criterion: Criterion,
        gaps: Gaps,
        space: GraphSpace,
        rng: np.random.Generator,
        should_stop: Stop = never,
    ) -> None:
        self._criterion = criterion
        self._gaps = gaps
        self._space = space
        self._rng = rng
        self.graph = space.required
        self.filling = gaps.first_filling(criterion.n_states, rng)
        for _ in range(3):
            if not should_stop():
                scorer = criterion.scorer(gaps.filled(self.refill(5 * _SWEEPS)))
                self.graph = search_orderings(scorer, space, rng, effort=0.1, should_stop=should_stop)
        self._ladder = TemperedChain(self.graph, rng)
        self._visits: Counter[int] = Counter()  # by a set's key, which is the same in every table
        self.fillings: list[Filling] = []
        """The one that goes with each draw of this round."""

    def refill(self, sweeps: int = _SWEEPS) -> Filling:
        self.filling = self._gaps.refill(self.filling, self.graph, self._criterion, sweeps, self._rng)
        return self.filling

    def prepare(self, table: SetTable) -> None:
        self._ladder.prepare(table)
        self._average = table
        self._index = index_sets(table)
        self._child_of = np.repeat(np.arange(len(self._space)), np.diff(table.starts))
        is_parent = table.parents >= 0
        by_arc = self._space.arc_log_odds[table.parents, self._child_of[:, None]] * is_parent
        self._log_prior = by_arc.sum(axis=1) + self._space.size_log_weight[is_parent.sum(axis=1)]
        for _ in range(_SCOUTING):
            self._ladder_step()
        shares = np.array([self._visits[key] for key in self._index.keys.tolist()]) / self._visits.total()
        self._selection = np.clip(shares * len(self.graph) / _SURE_SHARE, _LEAST_CHANCE, 1)
        self._chosen = self._index.locate(self.graph)
        self.fillings = []
        self._steps = 0

    def draw(self, n_draws: int, thinning: int) -> list[Graph]:
        graphs = []
        for _ in range(n_draws):
            for _ in range(thinning):
                self._step()
            graphs.append(self.graph)
            self._visits.update(self._index.keys[self._chosen].tolist())
            self.fillings.append(self.filling)
        return graphs

    def step_cost(self) -> float:
        n_sets = self._selection.sum() + len(self._selection) / _WHOLE_EVERY
        scoring = (n_sets + _SWEEPS * len(self.graph)) * (len(self._gaps) + 500) / 8_000
        renewal = self._ladder.step_cost() + scoring + self._gaps.overhead
        return float(renewal / _STEPS_PER_FILLING + _TRUE_STEPS * len(self.graph))

    def wanderings(self) -> list[Graph]:
        return self._ladder.wanderings()

    def _step(self) -> None:
        if self._steps % _STEPS_PER_FILLING == 0:
            scorer = self._criterion.scorer(self._gaps.filled(self.refill()))
            self._trade(scorer)
            self._select(scorer)
        self._steps += 1
        tempered_steps(self._table, self._true_index, self._places[None], np.ones(1), _TRUE_STEPS, self._rng)
        self._chosen, self.graph = self._selected[self._places], self._table.graph(self._places)

    def _select(self, scorer: Scorer) -> None:
        """Make the table for this filling, from a new selection of the sets."""
        is_whole = self._steps % (_WHOLE_EVERY * _STEPS_PER_FILLING) == 0
        chances = np.ones(len(self._selection)) if is_whole else self._selection
        is_selected = self._rng.random(len(chances)) < chances
        is_selected[self._chosen] = True
        sets = np.flatnonzero(is_selected)
        scores = self._scores(scorer, sets) - np.log(chances[sets])
        order = np.lexsort((-scores, self._child_of[sets]))
        starts = np.searchsorted(sets, self._average.starts)
        self._selected, self._places = sets[order], np.argsort(order)[np.searchsorted(sets, self._chosen)]
        self._table = SetTable(starts, self._average.parents[self._selected], scores[order])
        self._true_index = self._index.among(self._selected)

    def _ladder_step(self) -> Ints:
        """The sets of the coldest graph, after one step."""
        self._ladder.draw(1, 1)
        warm = self._ladder.sets_down_to(_WARM)
        self._visits.update(self._index.keys[warm].ravel().tolist())
        return warm[0]

    def _trade(self, scorer: Scorer) -> None:
        theirs = self._ladder_step()
        sets = np.setxor1d(theirs, self._chosen)
        excess = self._scores(scorer, sets) - self._average.scores[sets]
        if -self._rng.exponential() < np.where(np.isin(sets, theirs), excess, -excess).sum():
            self._ladder.replace_coldest(self.graph)
            self._chosen = theirs

    def _scores(self, scorer: Scorer, sets: Ints) -> Floats:
        """Score + log prior of these sets, which are in increasing order."""
        scores = self._log_prior[sets]
        parents = self._average.parents[sets]
        starts = np.searchsorted(sets, self._average.starts).tolist()
        for child, (first, last) in enumerate(itertools.pairwise(starts)):
            if first < last:
                scores[first:last] += scorer.families(child, parents[first:last])
        return scores


def sample_with_gaps(
    criterion: Criterion,
    gaps: Gaps,
    space: GraphSpace,
    rng: np.random.Generator,
    *,
    draws: int,
    chains: int,
    effort: float = 1.0,
    should_stop: Stop = never,
) -> tuple[GraphSample, list[Filling]]:
    """`draws` graphs from each chain, and the filling of the gaps that goes with each graph."""
    runners = []
    for stream in rng.spawn(chains):
        runners.append(AugmentedChain(criterion, gaps, space, stream, partial(earlier, should_stop, 0.45)))
        report_progress("Starting chains", len(runners), chains)
    batches = [gaps.filled(runners[i % chains].refill(5 * _SWEEPS)) for i in range(16)]
    average = concatenate([replace(batch, weights=batch.frequencies / len(batches)) for batch in batches])
    candidates = broad_candidates(
        criterion.scorer(average), space, [r.graph for r in runners], should_stop, _MARGIN
    )
    sample = run_rounds(runners, candidates, draws, _MORE_EFFORT * effort, should_stop)
    return sample, [filling for runner in runners for filling in runner.fillings]
