"""Any kind of node as a sum of small tables, which a page can evaluate without knowing the kind.

A node is probed only through what every kind gives. Its *outputs* are a category's probabilities, or a
number's mean and variance. On the right *scale* they are a sum of functions of one parent each, or of a few.
Those are found by varying some parents while the others stay at an *anchor*, which is known as cut-HDMR.
A numeric parent is tabulated at *knots*. The result is tried on other cases, which gives its error.

Averaging over a new group would spoil the sum. So the outputs are then those of a typical group, and one more
is the variance of a group's effect, which the page draws for each case.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit, ndtri, softmax

from dirinet.core.arrays import Floats, Ints
from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.normal import NormalChild
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.regression import Regression

type Term = tuple[int, ...]
"""Some parents, by their places in the family."""

_MOST_CELLS = 4000
_PROBES = 256
# Errors, in standard deviations of the variable given its parents
_NO_ERROR = 1e-4
_BETWEEN_KNOTS = 2e-3
_CUMULATIVE: dict[str, Callable[[Floats], Floats]] = {
    "logit": expit,
    "log": np.exp,
    "loglog": lambda x: np.exp(-np.exp(x)),
}
"""From each scale to the chance of a state or an earlier one."""


class Scale(NamedTuple):
    """For a category "softmax", or one of `_CUMULATIVE` with the states in some `order`.

    For a number "plain": its mean and variance. Or, if it cannot be negative, "log": the log of its mean,
    and its variance beyond that of a Poisson count, over the squared mean.
    """

    name: str
    order: tuple[int, ...] = ()

    def outputs(self, node: Distribution, parameters: Floats, values: Sequence[np.ndarray]) -> Floats:
        """(outputs, cases, points) for values of the parents, which are (cases,) each."""
        parents = [np.reshape(value, (1, -1, 1)) for value in values]
        shape = (1, len(values[0]) if values else 1, parameters.shape[1])
        if not (grouped := _in_new_group(node)):
            return self._outputs(node, parameters, parents, shape)
        typical = parameters.copy()
        typical[grouped.prior.scales][grouped.predictor.new] = -np.inf
        variance = np.broadcast_to(grouped.new_variance(parameters, grouped.columns(parents)), shape)
        return np.concatenate([self._outputs(node, typical, parents, shape), variance])

    def _outputs(
        self, node: Distribution, parameters: Floats, parents: list[np.ndarray], shape: tuple[int, ...]
    ) -> Floats:
        if not node.child.states:
            mean, sd = (np.broadcast_to(moment, shape)[0] for moment in node.moments(parameters, parents))
            if self.name == "plain":
                return np.array([mean, sd**2])
            return np.array([np.log(mean), (sd**2 - node.node.is_whole * mean) / mean**2])
        regression = cast(Regression, node)
        logs = regression.log_probabilities(parameters, regression.columns(parents))
        logs = np.broadcast_to(logs, (len(logs), *shape))[:, 0]
        if self.name == "softmax":
            return logs - logs.mean(axis=0)
        below = np.logaddexp.accumulate(logs[list(self.order)])[:-1]
        odds = below - np.logaddexp.accumulate(logs[list(self.order[::-1])])[-2::-1]
        return {"logit": odds, "log": below, "loglog": np.log(np.logaddexp(0, -odds))}[self.name]

    def moments(self, node: Distribution, outputs: Floats) -> tuple[Floats, Floats]:
        """The mean and sd of a number, or of the indicators of states. Each has the axes of `outputs`."""
        if self.name == "plain":
            return outputs[:1], np.sqrt(outputs[1:].clip(0))
        if not node.child.states:
            mean = np.exp(outputs[:1])
            return mean, np.sqrt(outputs[1:].clip(0) * mean**2 + node.node.is_whole * mean)
        chances = _CUMULATIVE[self.name](outputs).clip(0, 1) if self.order else softmax(outputs, axis=0)
        return chances, np.sqrt(chances * (1 - chances) + 1e-4)

    def errors(self, node: Distribution, found: Floats, exact: Floats) -> Floats:
        """(cases,) how far some outputs are from the exact ones, in standard deviations."""
        of_groups = 0.0
        if _in_new_group(node):
            of_groups = np.abs(np.sqrt(found[-1].clip(0)) - np.sqrt(exact[-1]))
            found = found[:-1]
            exact = exact[:-1]
        mean, sd = self.moments(node, exact)
        other_mean, other_sd = self.moments(node, found)
        apart = np.abs(other_mean - mean) + (not node.child.states) * np.abs(other_sd - sd)
        return np.nan_to_num(apart / sd + of_groups, nan=np.inf).max(axis=(0, 2), initial=0)


class Law(NamedTuple):
    node: Distribution
    scale: Scale
    knots: list[np.ndarray]
    """For each parent: the codes of its states, or some of its numbers."""
    anchor: list[float]
    terms: list[Term]
    error: float = 0.0

    def table(self, term: Term, parameters: Floats) -> Floats:
        """(outputs, an axis for each of its parents, points). It is 0 wherever one is at the anchor."""
        grid = dict(zip(term, np.meshgrid(*(self.knots[at] for at in term), indexing="ij"), strict=True))
        shape = [len(self.knots[at]) for at in term]
        values = [
            grid[at].ravel() if at in grid else np.full(math.prod(shape), held)
            for at, held in enumerate(self.anchor)
        ]
        table = self.scale.outputs(self.node, parameters, values).reshape(-1, *shape, parameters.shape[1])
        for axis, at in enumerate(term, start=1):
            table = table - table.compress(self.knots[at] == self.anchor[at], axis)
        return table

    def cells(self, parameters: Floats) -> Floats:
        """(cells, points) the tables one after another, each with its outputs innermost."""
        tables = (np.moveaxis(self.table(term, parameters), 0, -2) for term in self.terms)
        return np.vstack([table.reshape(-1, parameters.shape[1]) for table in tables])

    @property
    def width(self) -> int:
        """The number of outputs."""
        n_states = len(self.node.child.states)
        return (n_states - bool(self.scale.order) if n_states else 2) + bool(_in_new_group(self.node))

    @property
    def group_effects(self) -> list[list[int]]:
        """The outputs that each of a new group's effects is added to. If there are several, they are
        independent, and each has half the variance."""
        if not _in_new_group(self.node):
            return []
        own = list(range(self.width - 1 if self.node.child.states else 1))
        return [[output] for output in own] if self.scale.name == "softmax" else [own]

    def size(self, term: Term) -> int:
        return self.width * math.prod(len(self.knots[at]) for at in term)


def _in_new_group(node: Distribution) -> Predicted | None:
    """The node, if it has one. A normal number's variance holds its group's already."""
    is_grouped = isinstance(node, Predicted) and node.predictor.new and not isinstance(node, NormalChild)
    return cast(Predicted, node) if is_grouped else None


def are_logged(node: Distribution) -> list[bool]:
    """By parent, whether to interpolate in its logarithm."""
    names = [axis.name for axis in node.parents]
    return [name in node.node.logged(names) for name in names]


def is_positive(node: Distribution) -> bool:
    return not node.cdf(np.ones(1), np.full(1, 1.5), -1e-9).any()


@np.errstate(all="ignore")
def law_of(node: Distribution, parameters: Floats, seen: Sequence[np.ndarray]) -> Law:
    """The simplest exact law, or else the best. From a few points, and simulated values of each parent."""
    order = tuple(range(len(node.child.states)))
    scales = [Scale(name, way) for name in _CUMULATIVE for way in (order, order[::-1])]
    scales[1] = Scale("softmax")  # logits are the same either way
    if len(order) < 2:
        scales = [Scale("softmax" if order else "log" if is_positive(node) else "plain")]
    elif grouped := _in_new_group(node):
        scales = [scales[len(grouped.givens) > 1]]
    laws = []
    for degree in (1, 2, len(seen)):
        for scale in scales:
            laws.append(_expanded(_knotted(node, scale, parameters, seen), parameters, degree))
            if laws[-1].error <= _NO_ERROR:
                return laws[-1]
    return min(laws, key=lambda law: law.error * len(law.terms))


def _knotted(node: Distribution, scale: Scale, parameters: Floats, seen: Sequence[np.ndarray]) -> Law:
    """With no term yet. A number has as few knots as it needs, at the anchor and in some other cases."""
    knots = [np.arange(len(axis.states)) for axis in node.parents]
    anchor = [np.sort(values)[len(values) // 2] for values in seen]
    for at in (at for at, axis in enumerate(node.parents) if not axis.states):
        ordered = np.sort(seen[at])
        spaced = np.log if are_logged(node)[at] else np.asarray
        places = spaced(ordered)
        evenly = np.searchsorted(places, np.linspace(places[0], places[-1], 65))
        fine = np.unique(
            [
                *ordered[evenly],
                *ordered[:: len(ordered) // 64],
                anchor[at],
                ordered[-1] + (ordered[0] == ordered[-1]),
            ]
        )
        others = [np.repeat([held, *own[:7]], len(fine)) for held, own in zip(anchor, seen, strict=True)]
        others[at] = np.tile(fine, 8)
        lines = scale.outputs(node, parameters, others).reshape(-1, 8, len(fine), parameters.shape[1])
        outputs = np.moveaxis(lines, 1, 2).reshape(len(lines), len(fine), -1)
        kept = _thinned(spaced(fine), outputs, lambda a, b: scale.errors(node, a, b), fine == anchor[at])
        knots[at] = fine[kept]
    return Law(node, scale, knots, anchor, [])


def _thinned(
    knots: Floats, values: Floats, errors: Callable[[Floats, Floats], Floats], kept: np.ndarray
) -> Ints:
    """The `kept` knots, the ends, and those needed to interpolate `values` (…, knots, …) linearly."""
    chosen = np.union1d(np.flatnonzero(kept), [0, len(knots) - 1])
    while True:
        place = np.interp(knots, knots[chosen], np.arange(len(chosen)))
        below = place.astype(int).clip(max=len(chosen) - 2)
        lower = values[:, chosen[below]]
        apart = errors(lower + (place - below)[:, None] * (values[:, chosen[below + 1]] - lower), values)
        apart[chosen] = 0
        if apart.max() <= _BETWEEN_KNOTS:
            return chosen
        chosen = np.union1d(chosen, [apart.argmax()])


def _expanded(law: Law, parameters: Floats, degree: int) -> Law:
    """With terms of up to `degree` parents, the largest first, until it is exact or full."""
    rng = np.random.default_rng(0)
    shares = rng.random(_PROBES)
    places = [
        np.where(rng.random(_PROBES) < shares, rng.integers(len(own), size=_PROBES), own.searchsorted(held))
        for own, held in zip(law.knots, law.anchor, strict=True)
    ]
    exact = law.scale.outputs(law.node, parameters, list(map(np.take, law.knots, places)))
    found = np.zeros(exact.shape) + law.table((), parameters)[:, None]
    unit = np.ptp(exact, axis=(1, 2)) + 1e-9
    terms: list[Term] = [()]
    room = _MOST_CELLS
    for size in range(degree + 1):
        wider = {(*term, at) for term in terms for at in range(max(term, default=-1) + 1, len(places))}
        tables = {
            term: law.table(term, parameters)
            for term in sorted(wider)
            if len(term) == size and law.size(term) <= room
            if all(inner in terms for inner in itertools.combinations(term, size - 1))
        }
        reach = {term: np.abs(table.T / unit).max(initial=0) for term, table in tables.items()}
        for term in sorted(tables, key=lambda term: -reach[term]):
            if size == 1 or (reach[term] > 1e-7 and law.size(term) <= room):
                terms.append(term)
                room -= law.size(term) * (size > 1)
                index: Any = (slice(None), *(places[at] for at in term))
                found += tables[term][index]
        error = float(law.scale.errors(law.node, found, exact).max())
        if error <= _NO_ERROR:
            break
    return law._replace(terms=terms, error=error)


@np.errstate(all="ignore")
def shape_of(law: Law, parameters: Floats, seen: Sequence[np.ndarray]) -> tuple[list[Floats], Floats]:
    """A number's Φ⁻¹(P(X ≤ x)), and its three axes: the two outputs, and x standardised on the law's scale.

    A whole number k stands for all from k − ½ to k + ½.
    """
    node = law.node
    is_log = law.scale.name == "log"
    first, second, *of_groups = law.scale.outputs(node, parameters, seen)
    margin = 2 + 3 * np.sqrt(np.max(of_groups, initial=0))
    axes = [
        np.linspace(first.min() - margin, first.max() + margin, 81),
        np.linspace(np.sqrt(max(second.min(), 1e-8)) / 2, 2 * np.sqrt(max(second.max(), 1e-8)), 17) ** 2,
        np.linspace(-7, 7, 113),
    ]
    if is_log and not node.node.is_whole:  # a gamma's logarithm has a long lower tail
        axes[2] = np.append(-np.geomspace(112, 7, 40, endpoint=False), axes[2])
    location, excess, standard = np.meshgrid(*axes, indexing="ij", sparse=True)
    mean, sd = (
        moment[0] for moment in law.scale.moments(node, np.array(np.broadcast_arrays(location, excess)))
    )
    scaled = location + standard * (np.sqrt(np.log1p((sd / mean) ** 2)) if is_log else sd)
    value = np.exp(scaled) if is_log else scaled

    def scores_at(values: Floats) -> Floats:
        return ndtri(node.cdf(mean, sd, values)).clip(-7.5, 7.5)

    if node.node.is_whole:
        below = np.floor(value - 0.5).clip(0 if is_log else None)
        start, end = (np.log(below + step) if is_log else below + step for step in (0.5, 1.5))
        scores = scores_at(below)
        scores += (scaled - start) / (end - start) * (scores_at(below + 1) - scores)
    else:
        scores = scores_at(value)
    scores = np.maximum.accumulate(scores, axis=2) + 1e-5 * standard
    for axis, knots in enumerate(axes):
        along = np.moveaxis(scores, axis, 0).reshape(1, len(knots), -1)
        kept = _thinned(knots, along, _apart_where_it_counts, np.zeros(0))
        axes[axis] = knots[kept]
        scores = scores.take(kept, axis)
    return axes, scores


def _apart_where_it_counts(found: Floats, scores: Floats) -> Floats:
    return (np.abs(found - scores) / (1 + scores**2 / 4) ** 2).max(axis=(0, 2))
