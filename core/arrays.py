"""Array types and the few array helpers that every layer shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Index = int | np.integer[Any]

VALUES_AT_ONCE = 2_000_000


def frozen[A: np.ndarray](array: A) -> A:
    """Make `array` read-only and return it."""
    array.flags.writeable = False
    return array


def starts_of(sizes: Any) -> Ints:
    """Where each of consecutive runs of these sizes starts, then where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64))).astype(np.int64)


def spans(starts: Ints, chosen: Ints) -> Ints:
    """The positions `starts[i]:starts[i + 1]` for each chosen `i`, end to end."""
    sizes = starts[chosen + 1] - starts[chosen]
    return np.repeat(starts[chosen] - starts_of(sizes)[:-1], sizes) + np.arange(sizes.sum())


def log(values: Any) -> Floats:
    """The natural logarithm, with log 0 = −∞ and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum_exp(values: Floats, axis: int | None = None) -> Floats:
    """log Σ exp(values), which is −∞ where every term is."""
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return log(np.exp(values - top).sum(axis=axis)) + np.squeeze(top, axis=axis)


def weighted_log(counts: Floats, log_theta: Floats) -> Floats:
    """Σ counts · log θ over the first axis, taking 0 · log 0 as 0."""
    seen = counts != 0
    return np.einsum("c,c...->...", counts[seen], log_theta[seen])


def with_axes_of[A: np.ndarray](batch: np.ndarray, values: A) -> A:
    """`values` with axes of length 1 appended, so that it broadcasts along the last axes of `batch`."""
    return values[(..., *[None] * (batch.ndim - values.ndim))]  # type: ignore[return-value]


def chunks(n: int, values_each: float) -> Iterator[Ints]:
    """The numbers below `n` in consecutive runs, each of which needs about `VALUES_AT_ONCE` values."""
    step = max(1, int(VALUES_AT_ONCE // max(values_each, 1)))
    return (np.arange(first, min(first + step, n)) for first in range(0, n, step))


def counting(lengths: Ints) -> Ints:
    """0, 1, ..., length − 1 for each length in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def connected(n: int, first: Ints, second: Ints) -> Ints:
    """The connected components of `n` things, numbered from 0, where `first[i]` is linked to `second[i]`."""
    if not len(first):
        return np.arange(n)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(
        coo_array((np.ones(len(first), bool), (first, second)), (n, n)), directed=False
    )[1].astype(np.int64)


def ones_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    """A sparse matrix that counts these pairs."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows)), (rows, columns)), shape)


def even_steps(weights: Floats, n: int) -> Ints:
    """The rows that lie at `n` even steps along the running total of their weights."""
    return np.searchsorted(np.cumsum(weights), (np.arange(n) + 0.5) * weights.sum() / max(n, 1))


def evenly(items: Any, most: int) -> Any:
    """At most so many of the items, evenly spaced from the first."""
    return items[:: -(-len(items) // most) or 1]
