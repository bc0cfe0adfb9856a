"""A family's counts against every other variable at once, for scoring each set with one more parent.

Only departures from a variable's commonest state are counted. That state's counts are what the departures
leave of a smaller table, which is kept (as in the AD-trees of Moore and Lee, 1998). So a family costs a pass
over the cases in which its most lopsided member departs, and in each, over the variables that depart.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.kernels import kernel
from dirinet.learning.structure.counting import Rule, row_shares, score_about, score_counts

_KEPT_VALUES = 5_000_000


class Departures(NamedTuple):
    starts: Ints
    """Case `i` has `columns[starts[i]:starts[i + 1]]`."""
    columns: Ints
    """`offsets[variable] + state`."""
    offsets: Ints
    commonest: Ints


class Extensions:
    def __init__(self, codes: Ints, n_states: Ints, shares: Floats) -> None:
        self._shares = shares
        self._codes = codes
        self._n_states = n_states
        commonest = np.array([np.bincount(line, minlength=1).argmax() for line in codes])
        differs = commonest != codes.T
        offsets = starts_of(n_states)
        columns = (codes.T + offsets[:-1].astype(np.int32))[differs].astype(np.uint32)
        self._departures = Departures(
            starts_of(differs.sum(axis=1)).astype(np.uint64), columns, offsets, commonest
        )
        self._departing = [np.flatnonzero(line) for line in differs.T]
        self._rank = np.argsort(np.argsort(differs.sum(axis=0), kind="stable")).tolist()
        self._kept: dict[tuple[int, tuple[int, ...]], Floats] = {}
        self._weights: dict[int, Floats] = {}
        self._n_kept = 0

    def scores(self, rule: Rule, family: tuple[int, ...], extras: Ints, weights: Floats, kind: int) -> Floats:
        """The score of the last of `family`, given the others and each one of `extras`.

        Calls with the same `kind` have the same weights.
        """
        if self._n_kept > _KEPT_VALUES:
            self._kept = {}
            self._weights = {}
            self._n_kept = 0
        if kind not in self._weights:
            unit = 2.0 ** (math.frexp(weights.sum())[1] - 52)  # in such units, sums and differences are exact
            self._weights[kind] = np.rint(weights / unit) * unit
            self._n_kept += len(weights)
        ordered = tuple(sorted(family, key=self._rank.__getitem__))
        counts = self._counts(ordered, kind).transpose(*map(ordered.index, family), -1)
        table = np.ascontiguousarray(counts).reshape(-1, *counts.shape[-2:])
        shares = self._shares
        of_rows = row_shares(shares, self._n_states, family[:-1] if len(shares) else ())
        return _scores(rule, table, self._n_states, self._departures, extras, shares, of_rows, family[-1])

    def _counts(self, family: tuple[int, ...], kind: int) -> Floats:
        """(*states of the family, columns + 1): the weight of each departure, and then of all cases."""
        if (kind, family) not in self._kept:
            cases = self._departing[family[0]] if family else np.arange(self._codes.shape[1])
            members = np.array(family, np.int64)
            counts = _count(
                self._codes, self._weights[kind], self._n_states, self._departures, members, cases
            )
            counts = counts.reshape(*self._n_states[members], -1)
            if family:
                rest = self._counts(family[1:], kind) - counts.sum(axis=0)
                counts[self._departures.commonest[family[0]]] = rest
            self._kept[kind, family] = counts
            self._n_kept += counts.size
        return self._kept[kind, family]


@kernel()
def _count(
    codes: Ints, weights: Floats, n_states: Ints, departures: Departures, family: Ints, cases: Ints
) -> Floats:
    starts = departures.starts
    columns = departures.columns
    n_cells = 1
    for v in family:
        n_cells *= n_states[v]
    counts = np.zeros((n_cells, departures.offsets[-1] + 1))
    for case in cases:
        cell = 0
        weight = weights[case]
        for v in family:
            cell = cell * n_states[v] + codes[v, case]
        line = counts[cell]
        line[-1] += weight
        for at in range(starts[case], starts[case + 1]):
            line[columns[at]] += weight
    return counts


@kernel()
def _scores(
    rule: Rule,
    counts: Floats,
    n_states: Ints,
    departures: Departures,
    extras: Ints,
    shares: Floats,
    of_rows: Floats,
    child: int,
) -> Floats:
    """`counts` is (rows, the child's states, columns + 1)."""
    n_rows, size = counts.shape[:2]
    scores = np.empty(len(extras))
    lines = counts.reshape(n_rows * size, -1)
    for i, extra in enumerate(extras):
        cells = np.empty(n_states[extra] * len(lines))
        for cell in range(len(lines)):
            rest = lines[cell, -1]
            for state in range(n_states[extra]):
                cells[state * len(lines) + cell] = lines[cell, departures.offsets[extra] + state]
                rest -= lines[cell, departures.offsets[extra] + state]
            cells[departures.commonest[extra] * len(lines) + cell] = rest
        if not len(shares):
            scores[i] = score_counts(rule, cells, size, math.log(n_rows * n_states[extra]))
            continue
        alphas = np.empty(n_states[extra] * n_rows)
        for row in range(len(alphas)):
            alphas[row] = rule.strength * shares[extra, row // n_rows] * of_rows[row % n_rows]
        scores[i] = score_about(cells, alphas, shares[child, :size])
    return scores
