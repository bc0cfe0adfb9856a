"""A growing store of scored parent sets, for problems in which they cannot all be scored.

To *explore* a parent set is to score every set with one more parent. A search or a sampler works on the
sets found so far, and explores those that it ends up using, so that the store grows where it matters.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.progress import checkpoint
from dirinet.learning.structure.scores import Graph, ParentSet, Scorer, family_score, padded
from dirinet.learning.structure.space import GraphSpace


class SetTable(NamedTuple):
    """Parent sets as arrays. Those of variable `v` are `starts[v]:starts[v + 1]`, best first."""

    starts: Ints
    parents: Ints
    """(sets, widest), padded with −1."""
    scores: Floats
    """Score + log prior."""

    def graph(self, chosen: Ints) -> Graph:
        """The graph in which each variable has its chosen set."""
        lines: Any = self.parents[chosen].tolist()
        return tuple(tuple(u for u in line if u >= 0) for line in lines)

    def graphs(self, chosen: Ints) -> list[Graph]:
        """The graph for each line of `chosen`. Equal parent sets are one object."""
        sets, where = np.unique(chosen, return_inverse=True)
        listed = self.graph(sets)
        lines: Any = where.reshape(chosen.shape).tolist()
        return [tuple(map(listed.__getitem__, line)) for line in lines]

    def gains(self) -> Floats:
        """How far each variable's best set beats its smallest, which has the required parents alone."""
        sizes = (self.parents >= 0).sum(axis=1)
        smallest = [start + sizes[start:end].argmin() for start, end in itertools.pairwise(self.starts)]
        return self.scores[self.starts[:-1]] - self.scores[smallest]


AFTER_THE_SEARCH = 0.1
"""The share of a time limit that is kept for scoring what the search has found."""


class Stop(Protocol):
    def __call__(self, early: float = 0.0) -> bool:
        """Whether the search's time is up. `early` is a further share of the limit to leave for later."""


def never(early: float = 0.0) -> bool:
    return False


def earlier(should_stop: Stop, share: float, early: float = 0.0) -> bool:
    """With the first two given, a `Stop` that leaves a further `share` of the limit."""
    return should_stop(share + early * (1 - share))


class CandidateSets:
    """A set is left out if one of its subsets beats it by `slack`: the subset fits wherever it does.

    Once `should_stop`, nothing more is explored.
    """

    def __init__(
        self, scorer: Scorer, space: GraphSpace, slack: float = -1e-9, should_stop: Stop = never
    ) -> None:
        self._scorer = scorer
        self._space = space
        self._slack = slack
        self._should_stop = should_stop
        n = len(space)
        self._kept: list[dict[ParentSet, float]] = [{} for _ in range(n)]
        self._best_within: list[dict[ParentSet, float]] = [{} for _ in range(n)]
        self._explored: list[set[ParentSet]] = [set() for _ in range(n)]
        self._surrounded: list[set[ParentSet]] = [set() for _ in range(n)]
        self._lines = [padded([])] * n
        for child, required in enumerate(space.required):
            checkpoint()
            self._offer(child, required, self._score(child, required))
        for child, required in enumerate(space.required):
            self.explore(child, required)

    def __len__(self) -> int:
        return sum(map(len, self._kept))

    def is_explored(self, child: int, parents: ParentSet) -> bool:
        return len(parents) >= self._space.max_parents or parents in self._explored[child]

    def explore(self, child: int, parents: ParentSet) -> None:
        """Score `parents`, in place of any estimate, and each allowed set with one more."""
        space = self._space
        best_within = self._best_within[child]
        if parents in self._explored[child] or self._should_stop():
            return
        self._explored[child].add(parents)
        if parents not in best_within:
            self._offer(child, parents, self._score(child, parents))
        elif self._scorer.is_screened and parents in self._kept[child]:
            self._kept[child][parents] = self._score(child, parents)
        is_extra = space.allowed[:, child].copy()
        for parent in parents:
            is_extra[parent] = False
        if len(parents) >= space.max_parents or not len(extras := is_extra.nonzero()[0]):
            return
        log_odds = space.arc_log_odds[:, child]
        scores = self._scorer.extensions(child, parents, extras) + log_odds[extras]
        scores += sum(log_odds[parent] for parent in parents) + space.size_log_weight[len(parents) + 1]
        good = scores > best_within[parents] - self._slack
        for extra, score in zip(extras[good].tolist(), scores[good].tolist(), strict=True):
            if (larger := tuple(sorted((*parents, extra)))) not in best_within:
                self._offer(child, larger, score)

    def surround(self, families: Iterable[tuple[int, ParentSet]]) -> int:
        """Score all that adding, dropping or exchanging one parent leads to. Returns how many were new."""
        fresh = 0
        for child, parents in families:
            if parents not in self._surrounded[child]:
                self._surrounded[child].add(parents)
                fresh += 1
                for at, parent in enumerate(parents):
                    if parent not in self._space.required[child]:
                        self.explore(child, parents[:at] + parents[at + 1 :])
                self.explore(child, parents)
        return fresh

    def explore_broadly(self, child: int, budget: int) -> None:
        """Explore about `budget` small sets: all of each size while they fit, and then the best kept ones.

        Going through all of a size finds parents that matter only together.
        """
        kept = self._kept[child]
        required = self._space.required[child]
        free = [u for u in np.flatnonzero(self._space.allowed[:, child]).tolist() if u not in required]
        for size in range(1, min(self._space.max_parents - len(required), 8)):
            if math.comb(len(free), size) <= budget:
                level = [tuple(sorted(required + more)) for more in itertools.combinations(free, size)]
            else:
                level = [parents for parents in kept if len(parents) == len(required) + size]
                level = sorted(level, key=kept.__getitem__, reverse=True)[: budget // 2]
            budget -= len(level)
            for parents in level:
                self.explore(child, parents)

    def keep(self, graph: Graph) -> None:
        """Make sure that the table has this graph's parent sets, however poor, if they have a score."""
        for child, parents in enumerate(graph):
            if parents not in self._kept[child] and (score := self._score(child, parents)) > -np.inf:
                self._kept[child][parents] = score

    def table(self) -> SetTable:
        all_parents = []
        all_scores = []
        for child, kept in enumerate(self._kept):
            if fresh := list(itertools.islice(kept, len(self._lines[child]), None)):
                self._lines[child] = _stacked([self._lines[child], padded(fresh)])
            scores = np.fromiter(kept.values(), float)
            order = np.argsort(-scores, kind="stable")
            all_parents.append(self._lines[child][order])
            all_scores.append(scores[order])
        return SetTable(
            starts_of(list(map(len, all_scores))), _stacked(all_parents), np.concatenate(all_scores)
        )

    def _score(self, child: int, parents: ParentSet) -> float:
        return family_score(self._scorer, child, parents) + self._space.log_prior(child, parents)

    def _offer(self, child: int, parents: ParentSet, score: float) -> None:
        best_within = self._best_within[child]
        rival = -np.inf
        for subset in itertools.combinations(parents, max(len(parents) - 1, 0)):
            if (known := best_within.get(subset, rival)) > rival:
                rival = known
        best_within[parents] = max(score, rival)
        if score > rival - self._slack:
            self._kept[child][parents] = score


def _stacked(blocks: Iterable[Ints]) -> Ints:
    blocks = list(blocks)
    starts = starts_of([len(block) for block in blocks])
    stacked = np.full((starts[-1], max(1, *(block.shape[1] for block in blocks))), -1, np.int64)
    for start, block in zip(starts, blocks, strict=False):
        stacked[start : start + len(block), : block.shape[1]] = block
    return stacked
