"""Forecasts of numbers that are normal and linear in one another, in time linear in the steps.

At one draw, each future number is y = a + Σ bᵢ xᵢ + σ ε, where the xᵢ are earlier future numbers, and a holds
the parents that are known. So they are jointly normal, with

    E y = a + Σ bᵢ E xᵢ        Cov(y, z) = Σ bᵢ Cov(xᵢ, z)        Var y = σ² + Σ bᵢ Cov(y, xᵢ)

for any earlier z. This is Kalman's filter, which starts early if some of the last numbers are missing. Only
the steps that the longest lag reaches are kept: they take turns in the *slots* of one covariance matrix.
Unknown categories are simulated, and the numbers are normal along each such *path*.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, cast

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC
from dirinet.core.nodes.normal import normal_cdf
from dirinet.core.nodes.regression import Regression
from dirinet.core.progress import checkpoint
from dirinet.core.sequences.data import Sequences
from dirinet.engine.data.case_inference import GapInference
from dirinet.engine.data.numeric_beliefs import Mixtures
from dirinet.engine.data.numeric_gaps import Components
from dirinet.engine.data.simulation import loops_of

_LARGEST = 1e120
_BYTES_A_VALUE = 100
"""With the copies that the search for a quantile makes."""
_MOST_BITS_SUMMED = 4
"""Of the future's categories. With no more, their settings are listed."""
_WORK_ON_PATHS = 1e7
_FEWEST_PATHS, _MOST_PATHS = 32, 4000
_PATHS_KEPT = 4000
"""Over all the draws."""
_GOLDEN = (5**0.5 - 1) / 2


def paths_needed(model: Model, do: Any, steps: int, n_values: int, n_draws: int) -> tuple[int, int]:
    """For each draw: how many to simulate, and how many of those to keep for the quantiles. One is exact."""
    graph = model._graph
    fixed = [name for name, _ in model._by_name(do, "do")]
    free = [v for v, name in enumerate(model.variables) if name not in fixed and graph.at_step[-1, v] >= 0]
    numbers = [v for v in free if not graph.n_states[v]]
    read = {parent for v in numbers for parent in graph.parents(graph.at_step[-1, v])}.intersection(free)
    remembers = any(is_loop and np.isin(group, numbers).any() for group, is_loop in loops_of(graph))
    if not remembers or steps * np.log2(graph.n_states[list(read)].clip(1)).sum() <= _MOST_BITS_SUMMED:
        return 1, 1
    kept = -(-_PATHS_KEPT // n_draws)
    return max(
        kept, int(np.clip(_WORK_ON_PATHS / (n_values * n_draws + 1), _FEWEST_PATHS, _MOST_PATHS))
    ), kept


def normal_forecasts(
    model: Model,
    padded: Sequences,
    ahead: Ints,
    variables: Sequence[int],
    points: Floats,
    paths: tuple[int, int],
) -> tuple[Mixtures, Floats] | None:
    """By sequence, step and variable: a new value, and its mean at each draw.

    `ahead` is (sequences, steps), the future's places in `padded`. It is None unless every variable is
    Gaussian and linear in the others, and its other parents are known or can be drawn.
    """
    n_values = ahead.size * len(variables)
    n_paths, kept = paths
    needed = _BYTES_A_VALUE * n_values * kept * points.shape[1]
    enforce("memory_bytes", needed, "A forecast of numbers", "Ask for fewer `draws`, or fewer steps.")
    found = np.empty((1 + 2 * kept, *ahead.shape, len(variables), points.shape[1]))
    rng = np.random.default_rng(0)
    for rows, back in _alike(model, padded, ahead[:, 0], variables):
        depth = 1 + min(int(model._graph.lags.max()), back + ahead.shape[1])
        for draws in chunks(points.shape[1], n_paths * len(rows) * (depth * len(model.numeric)) ** 2):
            kalman = _Kalman(model, padded, ahead[rows, 0], points[:, draws], back, depth, n_paths, rng)
            for step, v in product(range(-back, ahead.shape[1]), model._graph.order.tolist()):
                checkpoint()
                if not kalman.advance(step, v):
                    return None
                if step >= 0 and v in variables:
                    mean, sd = kalman.moments(step, v)
                    own = found[:, :, step, variables.index(v)]
                    own[:, rows[:, None], draws] = np.vstack(
                        [mean.mean(axis=0)[None], mean[:kept], sd[:kept]]
                    )
    mean, sd = found[1:].reshape(2, kept * n_values, points.shape[1])
    gaps = np.tile(np.arange(n_values), kept)
    normals = Components(gaps, gaps, mean, sd, partial(normal_cdf, mean, sd))
    mixtures = Mixtures([normals], np.full_like(mean, 1 / kept), gaps, np.zeros(n_values, bool))
    return mixtures, found[0].reshape(n_values, points.shape[1])


def _alike(
    model: Model, padded: Sequences, ends: Ints, variables: Sequence[int]
) -> Iterator[tuple[Ints, int]]:
    """Sequences that end with the same gaps, and how many steps back the missing numbers that matter go."""
    graph = model._graph
    reach = np.zeros(len(model.variables), int)
    for family in graph.at_step[-1, list(variables)]:
        np.maximum.at(reach, graph.members[graph.of(family)], graph.lags[graph.of(family)])
    longest = int(graph.lags.max())
    is_gap = padded.codes == GAP
    last_read = np.arange(len(padded)) + np.where(is_gap.T & (graph.n_states == 0), reach, 0).max(axis=1)
    groups = defaultdict(list)
    for row, (first, end) in enumerate(zip(padded.starts.tolist(), ends.tolist(), strict=False)):
        start = end
        while (last_read[max(first, start - longest) : start] >= start).any():
            start -= 1
        window = slice(max(first, start - len(graph.at_step) - longest), end)
        marks = (is_gap[:, window], is_gap[:, first], padded.was_set[:, start:end])
        groups[end - start, tuple(own.tobytes() for own in marks)].append(row)
    return ((np.array(rows), key[0]) for key, rows in groups.items())


class _Kalman:
    """For sequences that are `_alike`. Step 0 is at their `ends`. Arrays end in (paths, sequences, draws)."""

    def __init__(
        self,
        model: Model,
        padded: Sequences,
        ends: Ints,
        points: Floats,
        back: int,
        depth: int,
        n_paths: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._padded, self._ends, self._points, self._rng = model, padded, ends, points, rng
        self._back, self._depth = back, depth
        self._rows = np.searchsorted(padded.starts, ends, side="right") - 1
        self._firsts = padded.starts[self._rows]
        self._means = np.zeros((depth * len(model.numeric), n_paths, len(ends), points.shape[1]))
        self._covariances = np.zeros((len(self._means), *self._means.shape))
        self._states: dict[tuple[int, int], Ints] = {}
        self._has_drawn = False
        self._may_smooth = n_paths > 1 and not back

    def moments(self, step: int, v: int) -> tuple[Floats, Floats]:
        own = self._slot(step, v)
        return self._means[own], np.sqrt(self._covariances[own, own])

    def advance(self, step: int, v: int) -> bool:
        """Whether it could take this value in. A category that cannot be drawn fails only what reads it."""
        graph, padded = self._model._graph, self._padded
        at = self._ends + step
        family = graph.at_step[min(at[0] - self._firsts[0], len(graph.at_step) - 1), v]
        if family < 0 or padded.was_set[v, at[0]]:
            return True
        is_seen = padded.codes[v, at[0]] != GAP
        parents: list[Any] = []
        unknown = {}
        for i, (parent, lag) in enumerate(
            zip(graph.parents(family), graph.lags[graph.of(family)], strict=False)
        ):
            place = self._firsts if lag == STATIC else at - lag
            then = int(place[0] - self._ends[0])
            if padded.codes[parent, place[0]] != GAP:
                parents.append(padded.values(graph, parent)[None, place, None])
            elif graph.n_states[parent] and not is_seen:
                parents.append(self._state(then, parent, place))
            elif (
                not graph.n_states[parent] and not graph.n_states[v] and lag != STATIC and then >= -self._back
            ):
                unknown[i] = self._slot(then, parent)
                scale = self._model._layout.nodes[graph.nodes[family]].axes[i].scale
                parents.append(np.full((1, len(at), 1), scale.centre))
            else:
                parents.append(None)
        if any(value is None for value in parents):
            return bool(graph.n_states[v]) and not is_seen
        if graph.n_states[v]:
            self._states.pop((step - self._depth, v), None)
            if not is_seen and self._means.shape[1] > 1:
                self._states[step, v] = self._drawn(self._chances(family, parents))
            return True
        if is_seen and not unknown:
            return True
        if is_seen and self._has_drawn:  # it would tell between the paths
            return False
        return self._predicted(step, v, graph.nodes[family], parents, unknown)

    def _predicted(self, step: int, v: int, place: int, parents: list[Any], unknown: dict[int, int]) -> bool:
        """And updated, if its value is seen."""
        model, means, covariances = self._model, self._means, self._covariances
        node = model._layout.nodes[place]
        if not node.is_linear_in(np.isin(np.arange(len(node.axes)), [*unknown, len(node.parents)])):
            return False
        parameters = self._points[model._layout.parameters(place)]
        at_centre, sd = node.moments(parameters, parents)
        mean = at_centre
        slopes = []
        for i, slot in unknown.items():
            centre, spread = node.axes[i].scale
            moved = [value + spread if j == i else value for j, value in enumerate(parents)]
            slopes.append((slot, slope := (node.moments(parameters, moved)[0] - at_centre) / spread))
            mean = mean + slope * (means[slot] - centre)
        row = sum((slope * covariances[slot] for slot, slope in slopes), np.zeros_like(means))
        own = self._slot(step, v)
        row[own] = sd**2 + sum(slope * row[slot] for slot, slope in slopes)
        if max(np.abs(mean).max(initial=0), row[own].max(initial=0)) > _LARGEST:
            raise DirinetError(
                f"The forecast of {model.variables[v]!r} explodes by step {step + 1:,}, under some or all "
                "of the plausible coefficients. Ask for fewer steps."
            )
        means[own] = mean
        covariances[own] = covariances[:, own] = row
        if self._padded.codes[v, self._ends[0] + step] != GAP:
            gain = row / row[own]
            means += gain * (self._padded.values(model._graph, v)[self._ends + step, None] - mean)
            covariances -= gain[:, None] * row
        return True

    def _slot(self, step: int, v: int) -> int:
        return step % self._depth * len(self._model.numeric) + int(self._model._graph.number_lines[v])

    def _state(self, step: int, v: int, places: Ints) -> Ints | None:
        """One gap in the past, such as a hidden regime, may be drawn given the whole past."""
        if step < 0 and self._may_smooth:
            self._may_smooth = False
            some = self._padded.select(self._rows)
            wanted = np.zeros(some.codes.shape, bool)
            wanted[v, places - self._firsts + some.starts[:-1]] = True
            gaps = GapInference(self._model, some, wanted)
            own = np.flatnonzero(wanted[gaps.variables, gaps.cases])
            starts = gaps.starts[own[gaps.cases[own].argsort()]]
            cells = starts + np.arange(self._model._graph.n_states[v])[:, None, None]
            chances = np.stack([gaps.probabilities(point.copy())[cells] for point in self._points.T], axis=-1)
            self._states[step, v] = self._drawn(chances)
        return self._states.get((step, v))

    def _chances(self, family: int, parents: list[Any]) -> Floats:
        """Of each state, along a first axis."""
        graph, layout = self._model._graph, self._model._layout
        if (place := graph.nodes[family]) >= 0:
            node = cast(Regression, layout.nodes[place])
            return np.exp(
                node.log_probabilities(self._points[layout.parameters(place)], node.columns(parents))
            )
        rows = sum(map(np.multiply, graph.strides[graph.of(family)].astype(int)[:, None], parents))
        cells = (
            graph.table_starts[family]
            + rows
            + np.arange(graph.n_states[graph.child(family)])[:, None, None, None]
        )
        return np.exp(self._points[cells.astype(int), np.arange(self._points.shape[1])])

    def _drawn(self, chances: Floats) -> Ints:
        """Paths with like chances get evenly spread uniform numbers, so a mean has a small error."""
        self._has_drawn = True
        shape = self._means.shape[1:]
        ranks = (chances[0] + 1e-9 * self._rng.random(shape)).argsort(axis=0).argsort(axis=0)
        uniforms = (ranks * _GOLDEN + self._rng.random(shape[1:])) % 1
        return (uniforms >= chances.cumsum(axis=0)[:-1]).sum(axis=0)
