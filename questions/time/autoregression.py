"""Forecasts of numbers that are normal and linear in one another, in time linear in the steps.

At one draw, each future number is y = a + Σ bᵢ xᵢ + σ ε, where the xᵢ are earlier future numbers, and a holds
the parents that are known. So they are jointly normal, with

    E y = a + Σ bᵢ E xᵢ        Cov(y, z) = Σ bᵢ Cov(xᵢ, z)        Var y = σ² + Σ bᵢ Cov(y, xᵢ)

for any earlier z. This is the prediction step of Kalman's filter. Only the steps that the longest lag reaches
are kept: they take turns in the *slots* of one covariance matrix.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC
from dirinet.core.nodes.normal import normal_cdf
from dirinet.core.progress import checkpoint
from dirinet.core.sequences.data import Sequences
from dirinet.engine.data.numeric_beliefs import Mixtures
from dirinet.engine.data.numeric_gaps import Components

_LARGEST = 1e120
_BYTES_A_VALUE = 100
"""With the copies that the search for a quantile makes."""


def normal_forecasts(
    model: Model, padded: Sequences, ahead: Ints, variables: Sequence[int], points: Floats
) -> Mixtures | None:
    """By sequence, step and variable. `ahead` is (sequences, steps), the future's places in `padded`.

    It is None unless every variable is Gaussian and linear in the others, with its other parents known.
    """
    n_values = ahead.size * len(variables)
    needed = _BYTES_A_VALUE * n_values * points.shape[1]
    enforce("memory_bytes", needed, "A forecast of numbers", "Ask for fewer `draws`, or fewer steps.")
    depth = 1 + min(int(model._graph.lags.max()), ahead.shape[1])
    parts = []
    for draws in chunks(points.shape[1], len(ahead) * (depth * len(variables)) ** 2):
        if (part := _moments(model, padded, ahead, variables, points[:, draws], depth)) is None:
            return None
        parts.append(part)
    mean, sd = np.concatenate(parts, axis=-1).reshape(2, n_values, points.shape[1])
    gaps = np.arange(n_values)
    normals = Components(gaps, gaps, mean, sd, partial(normal_cdf, mean, sd))
    return Mixtures([normals], np.ones_like(mean), gaps, np.zeros(n_values, bool))


def _moments(
    model: Model, padded: Sequences, ahead: Ints, variables: Sequence[int], points: Floats, depth: int
) -> Floats | None:
    """(2, sequences, steps, variables, draws) the means and the sds. The slots hold `depth` steps."""
    graph = model._graph
    firsts = padded.starts[:-1]
    slot_of = {key: slot for slot, key in enumerate(product(range(depth), variables))}
    means = np.zeros((len(slot_of), len(ahead), points.shape[1]))
    covariances = np.zeros((len(slot_of), *means.shape))
    found = np.empty((2, *ahead.shape, len(variables), points.shape[1]))
    for step, v in product(range(ahead.shape[1]), [v for v in graph.order if v in variables]):
        checkpoint()
        family = graph.at_step[-1, v]
        node = model._layout.nodes[graph.nodes[family]]
        parents = []
        unknown = {}
        members = zip(graph.parents(family), graph.lags[graph.of(family)], strict=False)
        for i, (parent, lag) in enumerate(members):
            at = firsts if lag == STATIC else ahead[:, step] - lag
            if parent in variables and 0 <= lag <= step:
                unknown[i] = slot_of[(step - lag) % depth, parent]
                parents.append(np.full((1, len(ahead), 1), node.axes[i].scale.centre))
            elif (at < firsts).any() or (padded.codes[parent, at] == GAP).any():
                return None
            else:
                parents.append(padded.values(graph, parent)[None, at, None])
        is_unknown = np.isin(np.arange(len(node.axes)), [*unknown, len(node.parents)])
        if not node.is_linear_in(is_unknown):
            return None
        parameters = points[model._layout.parameters(graph.nodes[family])]
        at_centre, sd = (moment[0] for moment in node.moments(parameters, parents))
        mean = at_centre
        slopes = {}
        for i, slot in unknown.items():
            centre, spread = node.axes[i].scale
            moved = [value + spread if j == i else value for j, value in enumerate(parents)]
            slopes[slot] = (node.moments(parameters, moved)[0][0] - at_centre) / spread
            mean = mean + slopes[slot] * (means[slot] - centre)
        row = sum((slope * covariances[slot] for slot, slope in slopes.items()), np.zeros_like(means))
        own = slot_of[step % depth, v]
        row[own] = sd**2 + sum(slope * row[slot] for slot, slope in slopes.items())
        if max(np.abs(mean).max(initial=0), row[own].max(initial=0)) > _LARGEST:
            raise DirinetError(
                f"The forecast of {model.variables[v]!r} explodes by step {step + 1:,}, under some or all "
                "of the plausible coefficients. Ask for fewer steps."
            )
        means[own] = mean
        covariances[own] = covariances[:, own] = row
        found[:, :, step, variables.index(v)] = means[own], np.sqrt(row[own])
    return found
