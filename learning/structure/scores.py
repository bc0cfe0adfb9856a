"""Decomposable scores of complete cases: a graph's score is the sum of its families' scores.

A *graph* is a tuple with each variable's parents, as a sorted tuple of positions. A *subset table* has the
shape (variables, 2^(variables − 1)): line `v` is indexed by the bit mask of a set of the other variables,
with bit `v` squeezed out.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.data.cases import Cases
from dirinet.core.progress import checkpoint, report_progress
from dirinet.learning.approximations import bic_penalty
from dirinet.learning.structure import counting
from dirinet.learning.structure.counting import Rule
from dirinet.learning.structure.extensions import Extensions

type ParentSet = tuple[int, ...]
type Graph = tuple[ParentSet, ...]

_EVEN = np.zeros((0, 0))
SCORE_NAMES = ("bdeu", "k2", "bds", "bic", "aic", "loglik")


class Scorer(ABC):
    """Scores of families on one batch of complete cases. Natural logarithms; higher is better."""

    n_states: Ints
    is_screened = False
    """Whether `extensions` gives mere estimates for parents that add nothing."""

    @abstractmethod
    def families(self, child: int, parent_sets: Ints) -> Floats:
        """The child's score under each line of `parent_sets`, which are padded with −1."""

    def extensions(self, child: int, parents: ParentSet, extras: Ints) -> Floats:
        """The child's score under `parents` plus each one of `extras`."""
        return self.families(child, extended(parents, extras))

    def subset_table(self, max_parents: int) -> Floats:
        """A new subset table of scores. Entries for more than `max_parents` parents mean nothing."""
        n = len(self.n_states)
        return self._filled(np.zeros((n, 1 << (n - 1))), range(n), max_parents)

    def _filled(self, table: Floats, children: Iterable[int], max_parents: int) -> Floats:
        n = len(table)
        masks = np.flatnonzero(subset_sums(np.ones(n - 1, np.int8)) <= max_parents)
        for child in children:
            for some in chunks(len(masks), 32 * n):
                has = masks[some, None] >> np.arange(n - 1) & 1
                table[child, masks[some]] = self.families(
                    child, np.where(has, np.delete(range(n), child), -1)
                )
            report_progress("Scoring parent sets", child + 1, n)
        return table


def named_rule(name: str, ess: float, n_cases: float) -> Rule:
    """The rule for one of `SCORE_NAMES`. BIC is LL − p/2 · log N, and AIC is LL − p."""
    return {
        "bdeu": Rule(counting.PER_TABLE, ess),
        "k2": Rule(counting.PER_CELL, 1.0),
        "bds": Rule(counting.PER_SEEN_ROWS, ess),
        "bic": Rule(counting.LIKELIHOOD, bic_penalty(n_cases)),
        "aic": Rule(counting.LIKELIHOOD, 1.0),
        "loglik": Rule(counting.LIKELIHOOD, 0.0),
    }[name]


def padded(parent_sets: Sequence[ParentSet]) -> Ints:
    """Parent sets as the lines of a matrix, padded with −1."""
    width = max(map(len, parent_sets), default=0)
    lines = [(*parents, *(-1,) * (width - len(parents))) for parents in parent_sets]
    return np.array(lines, np.int64).reshape(len(lines), width)


def extended(parents: ParentSet, extras: Ints) -> Ints:
    """A line with the parents and each one of the extras."""
    lines = np.empty((len(extras), len(parents) + 1), np.int64)
    lines[:, :-1] = parents
    lines[:, -1] = extras
    return lines


def family_score(scorer: Scorer, child: int, parents: ParentSet) -> float:
    return float(scorer.families(child, padded([parents]))[0])


def graph_score(scorer: Scorer, graph: Graph) -> float:
    scores = []
    for child, parents in enumerate(graph):
        checkpoint()
        scores.append(family_score(scorer, child, parents))
    return math.fsum(scores)


def squeeze(mask: Any, child: Any) -> Any:
    """Where a bit mask of variables, or an array of them, lies in the child's line of a subset table."""
    return mask & ((1 << child) - 1) | mask >> (child + 1) << child


def members(mask: int) -> ParentSet:
    return tuple(v for v in range(mask.bit_length()) if mask >> v & 1)


def subset_sums(values: Any) -> Any:
    """The sum of every subset of `values`, indexed by bit mask."""
    sums = np.zeros(1, np.asarray(values).dtype)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def halves(line: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For each bit of the index, views of the entries without it and with it."""
    for bit in range(len(line).bit_length() - 1):
        pairs = line.reshape(-1, 2, 1 << bit)
        yield pairs[:, 0], pairs[:, 1]


def family_weights(cases: Cases, child: int) -> Floats:
    """The cases' weights in one family. A value that was set by intervention says nothing about it."""
    if cases.intervened is None:
        return cases.frequencies
    return np.where(cases.intervened[child], 0.0, cases.frequencies)


def set_alike(cases: Cases) -> list[int]:
    """For each variable, the first that was set in the same cases, or never. Those share their counts."""
    if cases.intervened is None:
        return [0] * len(cases.codes)
    firsts: dict[bytes, int] = {}
    return [firsts.setdefault(line.tobytes(), v) for v, line in enumerate(cases.intervened)]


class CountScorer(Scorer):
    """For the scores that depend on counts and sizes alone.

    With `shares`, of the shape (variables, most states), BDeu becomes BDe about independent variables.
    """

    def __init__(self, rule: Rule, cases: Cases, n_states: Ints, shares: Floats = _EVEN) -> None:
        self._shares = shares
        self._rule = rule
        self._cases = cases.distinct()[0]
        self._codes = self._cases.codes
        self._kinds = set_alike(self._cases)
        self.n_states = np.array(n_states, np.int64)
        self._n_columns = int(self.n_states.sum())

    def families(self, child: int, parent_sets: Ints) -> Floats:
        weights = family_weights(self._cases, child)
        return counting.score_families(
            self._rule, self._shares, self._codes, weights, self.n_states, child, parent_sets
        )

    def extensions(self, child: int, parents: ParentSet, extras: Ints) -> Floats:
        cells = math.prod(int(self.n_states[v]) for v in (*parents, child))
        if cells * self._n_columns > max(4 * self._codes.size, 10_000):
            return super().extensions(child, parents, extras)
        weights = family_weights(self._cases, child)
        return self._extensions.scores(self._rule, (*parents, child), extras, weights, self._kinds[child])

    def subset_table(self, max_parents: int) -> Floats:
        """Where equivalent graphs score alike, v scores J(S + v) − J(S) given S, for one function J."""
        n = len(self.n_states)
        if any(self._kinds) or len(self._shares) or not self._rule.treats_equivalents_alike:
            return super().subset_table(max_parents)
        subsets = np.flatnonzero(subset_sums(np.ones(n, np.int8)) <= max_parents + 1)
        weights = family_weights(self._cases, 0)
        cells = np.zeros((n + 1, len(weights)), np.int32)
        joint = np.zeros(1 << n)
        for some in chunks(len(subsets), 1 + len(weights) / 10):
            counting.joint_scores(
                self._rule, self._codes, weights, self.n_states, subsets[some], cells, joint
            )
            report_progress("Scoring parent sets", some[-1] + 1, len(subsets))
        table = np.empty((n, 1 << (n - 1)))
        for line, (without, with_it) in zip(table, halves(joint), strict=True):
            line[:] = (with_it - without).ravel()
        return table

    @cached_property
    def _extensions(self) -> Extensions:
        return Extensions(self._codes, self.n_states, self._shares)
