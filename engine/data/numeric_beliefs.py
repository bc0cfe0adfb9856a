"""The distribution of missing numbers given the rest of their cases: a mixture, over the categorical gaps."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, ones_matrix, spans
from dirinet.core.data.cases import Cases
from dirinet.core.network.base import Model
from dirinet.engine.data.adaptive import STRICT
from dirinet.engine.data.case_inference import GapInference
from dirinet.engine.data.numeric_gaps import Components
from dirinet.engine.data.piece_plan import PiecePlan
from dirinet.engine.data.wide_pieces import BELIEF_POINTS, WidePlan
from dirinet.engine.sweep import EXPECTED


class Mixtures:
    """One mixture for each gap and draw. Results have the shape (gaps, draws)."""

    def __init__(self, parts: Sequence[Components], weights: Floats, gap_of: Ints, is_whole: Bools) -> None:
        self._parts = parts
        self._weights = weights
        self._gap_of = gap_of
        self._is_whole = is_whole
        self._summing = ones_matrix(gap_of, np.arange(len(gap_of)), (len(is_whole), len(gap_of)))
        means = np.vstack([part.mean for part in parts])
        sds = np.vstack([part.sd for part in parts])
        self.mean: Floats = self._summing @ (weights * means)
        self.variance: Floats = self._summing @ (weights * (sds**2 + (means - self.mean[gap_of]) ** 2))

    def cdf(self, at: Floats) -> Floats:
        """P(gap ≤ at), for one value of `at` for each gap."""
        at = np.where(self._is_whole, np.floor(at) + 0.5, at)
        each = np.split(at[self._gap_of, None], np.cumsum([len(part.gaps) for part in self._parts])[:-1])
        below = [part.below(x) for part, x in zip(self._parts, each, strict=True)]
        return self._summing @ (self._weights * np.vstack(below))

    def quantile(self, prob: float, shares: Floats) -> Floats:
        """(gaps,) for a new value, when the draws have these `shares`. It is found by bisection."""
        centre = (shares * self.mean).sum(axis=1)
        reach = np.sqrt(
            (shares * (self.variance + (self.mean - centre[:, None]) ** 2)).sum(axis=1) / min(prob, 1 - prob)
        )
        low, high = centre - reach, centre + reach  # by Chebyshev's inequality
        # A few very wide draws, as of an explosive autoregression, must not blur the others.
        narrowest = np.sqrt(self.variance.min(axis=1, initial=np.inf, where=self.variance > 0))
        halvings = 16 + np.log2((reach / narrowest).max(initial=2**8))
        for _ in range(int(np.fmin(halvings, 500))):
            middle = (low + high) / 2
            is_above = (shares * self.cdf(middle)).sum(axis=1) >= prob
            low = np.where(is_above, low, middle)
            high = np.where(is_above, middle, high)
        return np.where(self._is_whole, np.floor(high), high)


class NumericBeliefs:
    """Gap `i` is the variable `variables[i]` of case `cases[i]`. They are the numeric ones that are
    `wanted`."""

    def __init__(self, model: Model, cases: Cases, wanted: Bools, *, may_sample: bool = True) -> None:
        pieces, variables, steps, is_categorical = GapInference(model, cases, wanted).gaps
        self._wanted = ~is_categorical & wanted[variables, np.minimum(steps, wanted.shape[1] - 1)]
        self.variables, self.cases = variables[self._wanted], steps[self._wanted]
        whole = np.array(
            [name in model.numeric and model._node_of[name].is_whole for name in model.variables]
        )
        self._is_whole = whole[self.variables]
        are_wide = pieces.are_wide & may_sample
        self.is_sampled = bool(are_wide.any())
        """Whether some case has too many settings to list."""
        self._plans = [
            (
                (WidePlan(model, own.starts, own.tokens) if is_wide else own.plan),
                spans(pieces.plan.gaps[0], chosen),
            )
            for is_wide in np.unique(are_wide)
            for chosen in [np.flatnonzero(are_wide == is_wide)]
            for own in [pieces.take(chosen)]
        ]
        listed = [plan.nodes for plan, _ in self._plans if plan.nodes]
        self.work = sum(nodes.work for nodes in listed) + BELIEF_POINTS * int(are_wide.sum())
        self.is_exact = not self.is_sampled and all(g.is_exact for nodes in listed for g in nodes.numeric)

    def __call__(self, points: Floats) -> Mixtures:
        found = [
            [
                part._replace(gaps=gaps[part.gaps])
                for plan, gaps in self._plans
                for part in _components(plan, points[:, draws], self._wanted[gaps])
            ]
            for draws in chunks(points.shape[1], self.work)
        ]
        parts = [
            same[0]._replace(
                mean=np.hstack([part.mean for part in same]),
                sd=np.hstack([part.sd for part in same]),
                below=partial(_side_by_side, same),
                shares=np.hstack([part.shares for part in same]),
            )
            for same in zip(*found, strict=True)
        ]
        parts = [part for part in parts if not (part.shares < 1e-200).all()] or parts
        gap_of = (np.cumsum(self._wanted) - 1)[np.concatenate([part.gaps for part in parts])]
        return Mixtures(parts, np.vstack([part.shares for part in parts]), gap_of, self._is_whole)


def _components(plan: PiecePlan, points: Floats, wanted: Bools) -> Iterator[Components]:
    """With shares of the whole."""
    if not wanted.any():
        return
    if isinstance(plan, WidePlan):
        yield plan.components(points, wanted)
        return
    assert plan.nodes is not None
    kernel, program = plan.kernel
    cells, _, integrals = plan.cells(points, STRICT, values_only=False)
    ones = np.ones(plan.n_pieces)
    counts = np.column_stack([kernel(own.copy(), program, ones, EXPECTED)[1] for own in cells.T])
    for part in plan.nodes.components(points, integrals, wanted):
        yield part._replace(shares=part.shares * counts[plan.layout.n_cells + part.cells])


def _side_by_side(parts: Sequence[Components], at: Floats) -> Floats:
    return np.hstack([part.below(at) for part in parts])
