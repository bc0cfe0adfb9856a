"""What else would predict a family's child: another variable, an earlier step, the time, or the tie's use.

These tests serve any model, a family at a time, on cases whose gaps are filled in from posterior draws. A
table and a category get the shuffled G² of `pairs`, and all else a score test from `responses`.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.pairs import PairChecks, each_pair_once, shuffled_score
from dirinet.checks.fit.samples import tested_values
from dirinet.core.arrays import Floats, Ints, counting
from dirinet.core.data.cases import Cases, cells_of, complete_values
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC, Member
from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import FamilyValues, Residuals
from dirinet.core.progress import report_progress
from dirinet.core.sequences.dynamic import Dynamic, lagged
from dirinet.learning.responses import (
    NO_SCORE,
    NumericResponse,
    Response,
    Score,
    averaged,
    node_response,
    table_response,
    within_groups,
)

_MOST_COLUMNS = 40
_MOST_STATES = 12
_PERIODS = 3


class Uses:
    """Some complete uses of the table or node of a family."""

    def __init__(self, model: Model, family: int, values: FamilyValues) -> None:
        self._model = model
        self._family = family
        self._values = values
        self._node = int(model._graph.nodes[family])

    def score(self, source: np.ndarray, replicates: int, rng: np.random.Generator) -> Score:
        """Whether `source`, which is codes or numbers, says more of the child than its parents do."""
        if not len(source) or not np.ptp(source):
            return NO_SCORE
        if source.dtype.kind == "f" and self._node < 0 and self._values[-1].max() >= _MOST_STATES:
            return self._reversed(source)
        if source.dtype.kind == "f":
            z = (source - source.mean()) / source.std()
            columns = np.column_stack([z, z**2])
        elif self._node < 0:
            return shuffled_score(self._rows, source, self._values[-1].ravel(), replicates, rng)
        else:
            columns = (source[:, None] == np.unique(source)[1:]).astype(float)
        response = self._response
        groups = response.groups
        if groups is not None and (groups.max() + 1) * columns.shape[1] <= _MOST_COLUMNS:
            columns = within_groups(columns, groups)
        return response.test(columns)

    def _reversed(self, source: Floats) -> Score:
        """Whether the child says more of the number than its parents do. It is the same independence, and
        its test is far smaller where the child has many states."""
        n = len(source)
        child = self._values[-1].ravel()
        z = (source - source.mean()) / source.std()
        response = NumericResponse(Residuals(z, np.zeros((n, 0)), self._rows, np.ones(n)))
        return response.test(1.0 * (child[:, None] == np.unique(child)[1:]))

    @cached_property
    def _rows(self) -> Ints:
        cells = cells_of(self._model._graph, self._family, self._values)
        return np.unique(cells - self._values[-1].ravel(), return_inverse=True)[1]

    @cached_property
    def _response(self) -> Response:
        if self._node >= 0:
            return node_response(self._model._layout.nodes[self._node], self._values)
        states, child = np.unique(self._values[-1].ravel(), return_inverse=True)
        return table_response(child, len(states), self._rows)


class Arcs(NamedTuple):
    names: tuple[str, ...]
    """What the checks' sources and targets number: the variables, and then their lags and first steps."""
    checks: PairChecks


def check_arcs(
    model: Model, completions: Sequence[Cases], others: float, replicates: int, rng: np.random.Generator
) -> Arcs:
    """Each p is multiplied by the number of arcs that were tried (Bonferroni), and by `others`."""
    names = dict(model._index)
    found = []
    for family, (name, own) in enumerate(model._family.items()):
        report_progress("Checking pairs of variables", family, len(model._family))
        target = names.setdefault(
            name if own.steps.stop and name not in names else own.child.variable, len(names)
        )
        for source, score in _arc_scores(model, family, completions, replicates, rng):
            if score.freedom:
                at = names.setdefault(source.name, len(names))
                found.append((at, target, score.statistic, score.freedom, score.p))
    sources, targets, observed, freedom, p = np.reshape(found, (-1, 5)).T
    z = np.sqrt(2 * observed) - np.sqrt(np.maximum(2 * freedom - 1, 0))  # Fisher's approximation
    adjusted = np.minimum(p * len(p) * others, 1)
    checks = PairChecks(sources.astype(int), targets.astype(int), observed, freedom, z, adjusted)
    return Arcs(tuple(names), each_pair_once(checks, np.lexsort((-z, p))))


def candidate_parents(model: Model, name: str) -> list[Member]:
    """Those that would make no cycle. Over time, they reach one step further back than the model does."""
    if name in model.groups:
        return []
    family = model._family[name]
    static = model.static if isinstance(model, Dynamic) else ()
    arcs = [(p.variable, f.child.variable) for f in model._family.values() for p in f.parents if p.lag <= 0]
    below = reached([family.child.variable], lambda own: (child for parent, child in arcs if parent == own))
    if isinstance(model, Network) and name in model.covariates:  # no arcs are claimed among those
        below |= set(model.covariates)
    members = [Member(v, v, STATIC if v in static else 0) for v in model.variables if v not in below]
    if family.child.variable in static:
        members = [member for member in members if member.lag == STATIC]
    elif isinstance(model, Dynamic):
        lags = range(1, int(model._graph.lags.max()) + 2)
        members += [lagged(v, lag) for lag in lags for v in model.variables if v not in static]
    present = {(parent.variable, parent.lag) for parent in family.parents}
    return [m for m in members if (m.variable, m.lag) not in present and m.variable not in model.groups]


def tie_score(
    model: Model,
    group: Sequence[str],
    completions: Sequence[Cases],
    replicates: int,
    rng: np.random.Generator,
) -> Score:
    """Whether tied families differ."""
    families = [list(model._family).index(name) for name in group]
    scores = []
    for cases in completions:
        each = [complete_values(model._graph, family, cases)[1] for family in families]
        which = np.repeat(np.arange(len(each)), [values[-1].size for values in each])
        pooled = [np.concatenate(member, axis=1) for member in zip(*each, strict=True)]
        scores.append(Uses(model, families[0], pooled).score(which, replicates, rng))
    return averaged(scores)


def drift_score(
    model: Model, family: int, completions: Sequence[Cases], replicates: int, rng: np.random.Generator
) -> Score:
    """Whether a family differs between the early, middle and late steps of the sequences."""
    scores = []
    for cases in completions:
        at, values = tested_values(model, family, cases)
        if not len(at):
            return NO_SCORE
        steps = _steps(cases)[at]
        cuts = np.quantile(steps, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        periods = np.searchsorted(np.minimum(cuts, steps.max() - 1), steps)
        scores.append(Uses(model, family, values).score(periods, replicates, rng))
    return averaged(scores)


def _arc_scores(
    model: Model, family: int, completions: Sequence[Cases], replicates: int, rng: np.random.Generator
) -> Iterator[tuple[Member, Score]]:
    graph = model._graph
    scores: dict[Member, list[Score]] = {m: [] for m in candidate_parents(model, list(model._family)[family])}
    for cases in completions:
        at, values = tested_values(model, family, cases)
        steps = _steps(cases)
        for lag in {member.lag for member in scores}:
            kept = steps[at] >= lag
            uses = Uses(model, family, [member[:, kept] for member in values])
            places = at[kept] - (steps[at] if lag == STATIC else lag)
            for source in (member for member in scores if member.lag == lag):
                shown = cases.values(graph, model._index[source.variable])[places]
                scores[source].append(uses.score(shown, replicates, rng))
    return ((source, averaged(own)) for source, own in scores.items())


def _steps(cases: Cases) -> Ints:
    """Each case's place in its sequence, from 0."""
    return counting(np.diff(cases.bounds))
