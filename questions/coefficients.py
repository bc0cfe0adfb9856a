"""What a posterior says of a node's coefficients, and of the table that they imply."""

import math

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Floats, Ints, chunks, evenly
from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Distribution
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import Spread, interval_of

SUMMARIES = Spread._fields
_DRAWS_OF_A_CURVE = 2_000


def parameter_draws(solution: Solution, node: int) -> Floats:
    return solution.log_theta(np.r_[solution.layout.parameters(node)])


def coefficient_summaries(solution: Solution, node: int, tails: tuple[float, float]) -> Floats:
    """(`SUMMARIES`, coefficients). They are exact for a node in `solution.nodes`."""
    own = solution.layout.nodes[node]
    if node in solution.nodes:
        return closed_forms_of(own).summaries(own, solution.nodes[node].posterior, tails)
    return _summaries(own.coefficients(parameter_draws(solution, node)), tails)


def curve_draws(solution: Solution, node: int, parent: int, numbers: Floats) -> Floats:
    """(states or 1, numbers, draws) the child's chances or mean along a parent, with the others typical."""
    own = solution.layout.nodes[node]
    draws = evenly(parameter_draws(solution, node).T, _DRAWS_OF_A_CURVE).T
    values = [np.full((1, 1, 1), a.states.reference if a.states else a.scale.centre) for a in own.parents]
    values[parent] = numbers[None, :, None]
    if not own.child.states:
        return own.moments(draws, values)[0]
    designs = (own.design([*values, np.full((1, 1, 1), state)]) for state in range(len(own.child.states)))
    return np.exp(np.concatenate([own.log_density(draws, design) for design in designs]))


def table_summaries(solution: Solution, node: int, tails: tuple[float, float]) -> Floats:
    """(`SUMMARIES`, cells) of the full table of a node whose family is all categorical."""
    own = solution.layout.nodes[node]
    draws = parameter_draws(solution, node)
    parts = chunks(table_size(own), draws.shape[1] * (own.size + 4))
    return np.hstack([_summaries(implied_cells(own, draws, cells), tails) for cells in parts])


def table_size(node: Distribution) -> int:
    """An error unless the node can be laid out as a table."""
    if numbers := [axis.name for axis in node.axes if not axis.states]:
        raise DirinetError(
            f"{node.name!r} has no table, since {listing(numbers)} is a number. See its `coefficients`, or "
            "ask `query` or `expect` at some values."
        )
    size = math.prod(len(axis.states) for axis in node.axes)
    what = f"The full table of {node.name!r}, which has {len(node.parents)} parents,"
    enforce("table_cells", size, what, "See its `coefficients`, or ask `query` for some rows.")
    return size


def implied_cells(node: Distribution, parameters: Floats, cells: Ints | None = None) -> Floats:
    """(cells, draws) some cells of that table, or all."""
    shape = [len(axis.states) for axis in node.axes]
    codes = np.unravel_index(np.arange(math.prod(shape)) if cells is None else cells, shape)
    return np.exp(node.log_density(parameters, node.design([own[None, :, None] for own in codes]))[0])


def _summaries(draws: Floats, tails: tuple[float, float]) -> Floats:
    """Unlike a `Spread`'s, the variance divides by one less than the number of draws."""
    sd = draws.std(axis=1, ddof=min(1, draws.shape[1] - 1))
    return np.array([draws.mean(axis=1), sd, *interval_of(draws, tails)])
