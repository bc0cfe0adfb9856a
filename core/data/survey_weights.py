"""Survey weights as frequencies, divided so that the intervals are no narrower than the design allows.

By linearisation, a weighted mean has the variance Σ w²z² / (Σ w)², where z is each value less that mean.
Frequencies w / d give it the variance d · Σ wz² / (Σ w)². The two agree at

    d = Σ w²z² / Σ wz².

If the weights are unrelated to the values, that is Kish's Σ w² / Σ w. But a state that was sampled thinly
has heavy weights and needs a larger d. One d serves the whole data set, so that the cases stay ordinary
weighted cases for every analysis, and it is the largest that any share, mean or slope needs.

Where cases come in G clusters, the totals of wz in each take the place of the cases' own, and the sum of
their squares is multiplied by G / (G − 1).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, starts_of
from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.errors import Note
from dirinet.core.limits import enforce

FEWEST_ROWS = 10
"""A share is judged only if it is a share of at least this many rows."""


def weight_per_case(cases: Cases, n_states: Sequence[int], groupings: Sequence[int] = ()) -> float:
    """d: the greatest of Kish's, those of the shares P(x) and P(x | y) for all states x and y, and those of
    the numbers. A number has 0 in `n_states`. The variables that are `groupings` give clusters."""
    if not (unit := float(cases.frequencies.max(initial=0))):
        return 1.0
    w = cases.frequencies / unit
    sizes = np.array(n_states)
    needed = [float(w @ w / w.sum())]
    is_category = (sizes > 0) & ~np.isin(range(len(sizes)), groupings)
    codes = cases.codes[is_category]
    numbers = np.zeros((0, len(w))) if cases.numbers is None else cases.numbers
    numbers = np.where(cases.codes[sizes == 0] == GAP, np.nan, numbers)
    if is_category.any():
        needed.append(_needed_by_shares(codes, sizes[is_category], w).max(initial=0))
    needed += _needed_by_numbers(numbers, numbers, codes, w, np.arange(len(w)))
    for clusters in cases.codes[list(groupings)]:
        needed += _needed_by_numbers(
            [*numbers, *(y for own in codes for y in _indicators(own))], numbers, codes, w, clusters
        )
    return unit * float(max(needed))


def design_effect(values: np.ndarray, w: Floats, clusters: Ints) -> float:
    """d for the mean or the shares of one variable with no gaps, whose cases have the frequencies `w`."""
    lines = [values] if values.dtype.kind == "f" else _indicators(values)
    return max([1.0, *_needed_by_numbers(lines, [], np.zeros((0, len(w)), int), w, clusters)])


def _indicators(codes: Ints) -> list[Floats]:
    return [np.where(codes == GAP, np.nan, codes == state) for state in np.unique(codes[codes != GAP])]


def _needed_by_numbers(numbers: Any, others: Any, codes: Ints, w: Floats, clusters: Ints) -> Iterator[float]:
    """For each number's mean, also within each state, z is its deviation. For its slope on one of the
    `others`, z is the residual times that number's deviation."""
    for y in numbers:
        seen = ~np.isnan(y) & (w > 0)
        for groups in (np.zeros(len(y), int), *codes):
            known = seen & (groups != GAP)
            yield from _needed(
                _deviations(y[known], groups[known], w[known]), groups[known], w[known], clusters[known]
            )
        for x in others:
            both = seen & ~np.isnan(x)
            one = np.zeros(both.sum(), int)
            across, up = (_deviations(own[both], one, w[both]) for own in (x, y))
            if squares := w[both] @ across**2:
                residual = up - across * (w[both] @ (across * up)) / squares
                yield from _needed(across * residual, one, w[both], clusters[both])


def _deviations(values: Floats, groups: Ints, w: Floats) -> Floats:
    """From the weighted mean of each one's group, in units of the whole range."""
    values = (values - values[:1]) / (np.ptp(values) or 1) if len(values) else values
    return values - np.bincount(groups, w * values)[groups] / np.bincount(groups, w)[groups]


def _needed(z: Floats, groups: Ints, w: Floats, clusters: Ints) -> Floats:
    rows = np.bincount(groups)
    plain = np.bincount(groups, w * z * z)
    pairs, pair = np.unique(clusters.astype(int) * len(rows) + groups, return_inverse=True)
    n_clusters = np.bincount(pairs % max(len(rows), 1))
    weighted = np.bincount(pairs % max(len(rows), 1), np.bincount(pair, w * z) ** 2)
    weighted = weighted * np.where(n_clusters < rows, n_clusters / np.maximum(n_clusters - 1, 1), 1)
    judged = (rows >= FEWEST_ROWS) & (plain > 1e-24)
    return weighted[judged] / plain[judged]


def _needed_by_shares(codes: Ints, n_states: Any, w: Floats) -> Floats:
    sums = _sums_by_pair(codes, n_states, np.array([w > 0, w, w * w]))
    rest = np.repeat(np.add.reduceat(sums, starts_of(n_states)[:-1], axis=2), n_states, axis=2) - sums
    judged = (sums[0] + rest[0] >= FEWEST_ROWS) & (sums[1] > 0) & (rest[1] > 0)
    (_, inside, inside_squares) = sums[:, judged]
    (_, outside, outside_squares) = rest[:, judged]
    share = inside / (inside + outside)
    # d, for z = 1[x] − share
    return (1 - share) * inside_squares / inside + share * outside_squares / outside


def _sums_by_pair(all_codes: Ints, n_states: Sequence[int], terms: Floats) -> Floats:
    """(terms, states + 1, states) the sums over the cases that have both states. The last y is any case."""
    starts = starts_of(n_states)
    size = int(starts[-1])
    enforce("memory_bytes", 160 * size**2, "Finding the survey's effective size", "Use fewer variables.")
    sums = np.zeros((len(terms), size + 1, size))
    for some in chunks(all_codes.shape[1], size):
        codes = all_codes[:, some]
        has = np.zeros((size + 1, codes.shape[1]))
        has[np.where(codes == GAP, size, codes + starts[:-1, None]), np.arange(codes.shape[1])] = 1
        has[size] = 1
        for total, term in zip(sums, terms[:, some], strict=True):
            total += (has * term) @ has[:size].T
    return sums


def rounded(cases: Cases, *, only_with_gaps: bool) -> tuple[Cases, list[Note]]:
    """A survey's cases with whole weights, for the methods that draw each case by itself.

    The running total is rounded, with like cases side by side, so each kind keeps its weight to within 1.
    """
    chosen = np.lexsort(cases.codes)
    if only_with_gaps:
        chosen = chosen[(cases.codes[:, chosen] == GAP).any(axis=0)]
    weights = cases.frequencies.copy()
    if not len(chosen):
        return cases, []
    weights[chosen] = np.diff(np.floor(np.cumsum(weights[chosen]) + 0.5), prepend=0)
    note = Note(
        f"This method needs whole cases, so the weights of {len(chosen):,} rows of the survey were rounded, "
        f"to {weights[chosen].sum():,.0f} cases in all."
    )
    return with_positive_weights(replace(cases, weights=weights)), [note]
