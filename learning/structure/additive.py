"""Families whose parents' effects add up: Gaussian regressions of a number, and logistic ones.

Whether a parent acts through a curve is decided once for each pair, before any search, so that a family has
one regression to score. Each curve that a family uses then has a price.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.learning.structure.columns import Columns
from dirinet.learning.structure.grouped import Groups, LogisticEffects
from dirinet.learning.structure.logistic import log_evidences
from dirinet.learning.structure.regressions import marginal_likelihoods
from dirinet.learning.structure.scores import ParentSet, family_weights

ISS_MU = 0.01
"""BGe's."""
_CLEAR = 3.0
"""The log Bayes factor that a curve must have, alone or beside the child's best few predictors."""
_PREDICTORS = 6
_PRICE_OF_A_CURVE = 2.0
_SLIGHT = 2.0
"""A parent that seems to gain less than this keeps its estimate, until a search comes to use the set."""
_OF_A_CONTRAST = 1 / 8
"""T, as in `analytic.bge`: half the variance of a balanced contrast. Bends have it too."""
_MOST_COEFFICIENTS = 300
_NO_EXTRAS = np.zeros((0, 1), np.int64)


class Regressions(ABC):
    def __init__(self, columns: Columns, cases: Cases, groups: Groups | None) -> None:
        self._columns = columns
        self._groups = groups
        self._cases = cases
        self._terms: dict[int, tuple[Bools, Ints]] = {}

    @abstractmethod
    def _evidences(self, child: int, used: Ints, extras: Ints) -> tuple[float, Floats]:
        """On an intercept and the columns `used`; and with each line of `extras` too, perhaps roughly."""

    def terms(self, child: int) -> tuple[Bools, Ints]:
        """By parent: whether it acts through a curve, and its columns. The last line is for padding."""
        if child not in self._terms:
            straight = self._columns.straight
            bends = self._columns.bends
            is_curved = np.zeros(len(bends), bool)
            numbers = [u for u in np.flatnonzero((bends >= 0).any(axis=1)).tolist() if u != child]
            for others in dict.fromkeys([(), self._predictors(child)]) if numbers else ():
                for u in numbers:
                    line, curve = self._evidences(child, listed(straight[list({*others, u})]), bends[[u]])
                    is_curved[u] |= curve[0] > line + _CLEAR
            lines = np.hstack([straight, np.where(is_curved[:, None], bends, -1)])
            self._terms[child] = is_curved, lines if is_curved.any() else straight
        return self._terms[child]

    def _predictors(self, child: int) -> ParentSet:
        """By forward selection."""
        straight = self._columns.straight[:-1]
        chosen: list[int] = []
        while len(chosen) < _PREDICTORS:
            before, after = self._evidences(child, listed(straight[chosen]), straight)
            after[[child, *chosen]] = -np.inf
            if not after.max() > before + _CLEAR:
                break
            chosen.append(int(after.argmax()))
        return tuple(chosen)


def listed(lines: Ints) -> Ints:
    return lines[lines >= 0]


class Gaussians(Regressions):
    """In closed form, under BGe's prior for the numbers, so that equivalent straight regressions tie."""

    def __init__(
        self,
        columns: Columns,
        cases: Cases,
        groups: Groups | None,
        diagonal: Floats,
        log_slopes: Floats,
        costs: Floats,
        ties: Floats,
    ) -> None:
        """By variable: BGe's T; each case's log Jacobian; its price; and the variance that ties took away."""
        super().__init__(columns, cases, groups)
        self._diagonal = np.full(len(columns.z), _OF_A_CONTRAST)
        self._diagonal[0] = 0.0
        self._diagonal[columns.is_number[:-1]] = diagonal[columns.is_number[columns.straight[:-1, 0]]]
        self._constants = [
            family_weights(cases, v) @ (own - math.log(2 * math.pi) / 2) - costs[v]
            for v, own in enumerate(log_slopes)
        ]
        self._ties = ties
        self._kept: dict[bytes, list[tuple[Floats, float]]] = {}

    def families(self, child: int, parent_sets: Ints) -> Floats:
        """The better of the regression with its curves and that without."""
        is_curved, lines = self.terms(child)
        scores = self.straight(child, parent_sets)
        n_curves = is_curved[parent_sets].sum(axis=1)
        if len(at := n_curves.nonzero()[0]):
            curved = self._scores(child, lines[parent_sets[at]].reshape(len(at), -1))
            scores[at] = np.maximum(scores[at], curved - _PRICE_OF_A_CURVE * n_curves[at])
        return scores

    def straight(self, child: int, parent_sets: Ints) -> Floats:
        return self._scores(child, self._columns.straight[parent_sets].reshape(len(parent_sets), -1))

    def _evidences(self, child: int, used: Ints, extras: Ints) -> tuple[float, Floats]:
        lines = np.hstack([np.tile(used, (len(extras), 1)), extras])
        return self._scores(child, used[None])[0], self._scores(child, lines)

    def _scores(self, child: int, lines: Ints) -> Floats:
        n = family_weights(self._cases, child).sum(keepdims=True)
        own = self._columns.straight[child, 0]
        shapes = (3 + self._columns.is_number[lines].sum(axis=1)) / 2
        found = []
        for products, log_weight in self._products(child):
            squares = products[own, own]
            products[own, own] += n[0] * self._ties[child]
            scores = marginal_likelihoods(products[None], n, lines, own, shapes, ISS_MU, self._diagonal)
            products[own, own] = squares
            found.append(scores + log_weight)
        return (log_sum_exp(np.array(found), axis=0) if self._groups else found[0]) + self._constants[child]

    def _products(self, child: int) -> list[tuple[Floats, float]]:
        """Σ weight · z zᵀ with the prior's; with groups, at each ratio of variances, with its log weight."""
        marks = self._cases.intervened
        key = b"" if marks is None else marks[child].tobytes()
        if key not in self._kept:
            z = self._columns.z
            weights = family_weights(self._cases, child)
            products = z * weights @ z.T + np.diag(self._diagonal)
            products[0, 0] += ISS_MU
            parts = self._groups.absorbed(z, weights) if self._groups else [(np.zeros(1), 0.0)]
            self._kept[key] = [(products - part, log_weight) for part, log_weight in parts]
        return self._kept[key]


class Logistics(Regressions):
    """By Laplace's approximation. Each fit is kept, and starts from that of a set with one parent fewer."""

    def __init__(self, columns: Columns, cases: Cases, groups: Groups | None, n_states: Ints) -> None:
        super().__init__(columns, cases, groups)
        self._n_states = n_states
        self._effects: dict[int, LogisticEffects] = {}
        self._fits: dict[tuple[int, ParentSet], tuple[float, Ints, Floats]] = {}

    def family(self, child: int, parents: ParentSet) -> float:
        return self._fit(child, parents)[0] - _PRICE_OF_A_CURVE * self.terms(child)[0][list(parents)].sum()

    def extensions(self, child: int, parents: ParentSet, extras: Ints, rivals: Floats) -> Floats:
        """Estimates, but for the sets that clearly beat the `parents` alone, and may beat their `rivals`."""
        is_curved, lines = self.terms(child)
        before, used, beta = self._fit(child, parents)
        scores = np.full(len(extras), -np.inf)
        fits = self._has_room(child, len(used) + (lines[extras] >= 0).sum(axis=1))
        if fits.any():
            scores[fits] = self._run(child, used, lines[extras[fits]], beta)[1]
        for at in np.flatnonzero(
            scores > np.maximum(before + _SLIGHT, rivals - 0.2 * (scores - before) - _SLIGHT)
        ):
            scores[at] = self._fit(child, tuple(sorted((*parents, int(extras[at])))))[0]
        return scores - _PRICE_OF_A_CURVE * (is_curved[extras] + is_curved[list(parents)].sum())

    def _fit(self, child: int, parents: ParentSet) -> tuple[float, Ints, Floats]:
        """The log evidence, the columns, and their coefficients at the mode."""
        if (child, parents) not in self._fits:
            lines = self.terms(child)[1]
            used: Ints = np.zeros(1, np.int64)
            start = self._start(child)
            rest = list(parents)
            for at, parent in enumerate(parents):
                if known := self._fits.get((child, parents[:at] + parents[at + 1 :])):
                    _, used, start = known
                    rest = [parent]
                    break
            used = np.concatenate([used, listed(lines[rest])])
            beta = np.zeros((len(used), start.shape[1]))
            beta[: len(start)] = start
            has_room = self._has_room(child, len(used))
            self._fits[child, parents] = (
                self._run(child, used, _NO_EXTRAS, beta)[0] if has_room else -np.inf,
                used,
                beta,
            )
        return self._fits[child, parents]

    def _evidences(self, child: int, used: Ints, extras: Ints) -> tuple[float, Floats]:
        scores = np.full(len(extras), -np.inf)
        fits = self._has_room(child, 1 + len(used) + (extras >= 0).sum(axis=1))
        if not fits.any():
            return -np.inf, scores
        beta = np.pad(self._start(child), ((0, len(used)), (0, 0)))
        before, scores[fits] = self._run(child, np.append(0, used), extras[fits], beta)
        return before, scores

    def _has_room(self, child: int, n_columns: Ints | int) -> Bools:
        return np.asarray(n_columns * (self._n_states[child] - 1) <= _MOST_COEFFICIENTS)

    def _start(self, child: int) -> Floats:
        if (child, ()) in self._fits:
            return self._fits[child, ()][2]
        counts = np.bincount(self._cases.codes[child], self._cases.frequencies, self._n_states[child]) + 0.5
        return np.log(counts[None, 1:] / counts[0])

    def _run(self, child: int, used: Ints, extras: Ints, beta: Floats) -> tuple[float, Floats]:
        codes = self._cases.codes[child]
        weights = family_weights(self._cases, child)
        if not self._groups:
            return log_evidences(self._columns.z, used, extras, codes, weights, beta)[:2]
        if child not in self._effects:
            self._effects[child] = LogisticEffects(self._groups, codes, weights, beta.shape[1])
        return self._effects[child].log_evidences(self._columns.z, used, extras, beta)
