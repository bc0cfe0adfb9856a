"""Which numbers are too far from normal for each setting of their parents to have a variance of its own.

The evidence for unequal variances grows with the kurtosis: under a true null it is about (κ − 1)/2 times its
nominal size (Box, 1953), and a setting in which all values are tied seems to have no variance at all. So
such a variable would take any category for a parent. A difference of means has no such fault.
"""

import math
from dataclasses import replace

import numpy as np

from dirinet.analytic.bge import design_columns
from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.nodes.gaussian import least_squares
from dirinet.learning.structure.columns import Ranks
from dirinet.learning.structure.counting import rows_of
from dirinet.learning.structure.criteria import state_counts
from dirinet.learning.structure.regressions import sums_of_products
from dirinet.learning.structure.scores import Graph, family_weights

_MOST_TIED = 0.2
_MOST_EXCESS = 1.0  # of kurtosis, unless chance allows more
_STANDARD_ERRORS = 3.0


def far_from_normal(variables: Network, graph: Graph, cases: Cases) -> list[str]:
    """The numbers with many tied values, or whose residuals in this graph have heavy tails."""
    z = design_columns(variables, cases)
    n_states = state_counts(variables)
    column_of = {variables._position(name): 1 + i for i, name in enumerate(variables.numeric)}
    found = []
    for child, own in column_of.items():
        weights = family_weights(cases, child)
        is_known = cases.codes[[child, *graph[child]]] != GAP
        known = np.flatnonzero(is_known.all(axis=0) & (weights > 0))
        by = [u for u in graph[child] if u not in column_of]
        family = z[np.ix_([0, *(column_of[u] for u in graph[child] if u in column_of), own], known)]
        settings = rows_of(cases.codes[np.ix_(by, known)], n_states[by], np.arange(len(by)))[0]
        if len(known) and (
            _is_tied(family[-1], weights[known])
            or _has_heavy_tails(family.T.copy(), weights[known], settings)
        ):
            found.append(variables.variables[child])
    return found


def normal_scores(variables: Network, cases: Cases) -> Cases:
    """Complete cases with each number replaced by its normal score, on the number's scale.

    A search on the values themselves would hide heavy tails, by giving the outliers settings of their own.
    """
    numbers = np.array(cases.numbers)
    for name, line in zip(variables.numeric, numbers, strict=True):
        if len(np.unique(line)) > 1:
            centre, spread = variables.scales[name]
            line[:] = centre + spread * Ranks.of(line, cases.frequencies).scores
    return replace(cases, numbers=numbers)


def _is_tied(values: Floats, weights: Floats) -> bool:
    commonest = np.bincount(np.unique(values, return_inverse=True)[1], weights).max()
    return bool(commonest - 1 > _MOST_TIED * weights.sum())


def _has_heavy_tails(z: Floats, weights: Floats, settings: Ints) -> bool:
    """The kurtosis of a normal sample of N is 3, with the standard error √(24/N)."""
    products = sums_of_products(z, np.arange(z.shape[1]), weights, settings, int(settings.max()) + 1)
    slopes, squares, _ = least_squares(products)
    residuals = z[:, -1] - (z[:, :-1] * slopes[settings]).sum(axis=1)
    standardised = residuals**2 * products[settings, 0, 0] / (squares[settings] + 1e-12)
    second, fourth = (weights @ standardised**power / weights.sum() for power in (1, 2))
    excess = max(_MOST_EXCESS, _STANDARD_ERRORS * math.sqrt(24 / weights.sum()))
    return bool(fourth > (3 + excess) * second**2)
