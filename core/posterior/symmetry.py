"""Which labels of hidden variables are interchangeable, and what permuting them does to the cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.network.layout import Layout
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import RowDistributions


class Symmetry(NamedTuple):
    """Permuting these states of a hidden variable, in these cells, keeps the prior and the likelihood."""

    variable: str
    states: Ints
    cells: Ints
    """The cells of one of the problem's groups."""


def symmetries(problem: Problem) -> list[Symmetry]:
    """The sets of interchangeable labels. Groups are independent, so each has its own.

    Labels that the prior or the data tell apart anywhere, even outside the group, are not interchangeable:
    aligning them would invent a link between the group's classes and theirs.
    """
    found = []
    for variable in problem.hidden:
        tables = [any(a.variable == variable for a in table.axes) for table in problem.layout.tables]
        groups = np.unique(problem.groups[0][np.array(tables)[problem.layout.table_of_row]])
        for group in groups[groups >= 0].tolist():
            if (problem.groups[1] == group).any():
                cells = problem.cells_of(group)
                alike = _alike_states(problem.whole or problem, cells, variable)
                found += [Symmetry(variable, np.array(states), cells) for states in alike if len(states) > 1]
    return found


def relabelled_cells(layout: Layout, variable: str, order: Ints) -> Ints:
    """The index that relabels a flat vector, so that state `order[i]` of `variable` becomes state `i`."""
    index = np.arange(layout.n_cells)
    for table in layout.tables:
        for at, axis in enumerate(table.axes):
            if axis.variable == variable:
                index[table.cells] = index[table.cells].reshape(table.shape).take(order, axis=at).ravel()
    return index


def swapped_cells(layout: Layout, variable: str, pair: Sequence[int], within: Ints | None = None) -> Ints:
    """The index that exchanges two states of `variable` in a flat vector, or `within` some cells."""
    order = np.arange(len(layout.states[variable]))
    order[list(pair)] = pair[::-1]
    index = relabelled_cells(layout, variable, order)
    return index if within is None else np.where(np.isin(index, within), index, np.arange(len(index)))


def _alike_states(whole: Problem, cells: Ints, variable: str) -> list[list[int]]:
    counts, known = whole.data.counts, whole.data.pieces.known_states(variable)
    sets: list[list[int]] = []
    for state in sorted(set(range(len(whole.layout.states[variable]))) - known):
        for states in sets:
            swap = swapped_cells(whole.layout, variable, (state, states[0]))
            closed = np.array_equal(np.sort(swap[cells]), cells)
            if closed and np.array_equal(counts[swap], counts) and _keeps(whole.prior, swap):
                states.append(state)
                break
        else:
            sets.append([state])
    return sets


def _keeps(prior: RowDistributions, swap: Ints) -> bool:
    """Whether the prior is the same after the cells are swapped."""
    pool_of_row = np.full(len(prior.kind), -1)
    for i, pool in enumerate(prior.pools):
        pool_of_row[pool.rows] = i
    by_cell = (prior.alpha, prior.fixed, prior.kind[prior.row_of_cell], pool_of_row[prior.row_of_cell])
    if not all(np.allclose(values[swap], values, rtol=1e-12, atol=0) for values in by_cell):
        return False
    for row, mine in prior.finite.items():
        cells = swap[prior.cells(row)]
        other = int(prior.row_of_cell[cells[0]])
        theirs = prior.finite[other]
        a = np.column_stack([mine.candidates, mine.log_weights])
        b = np.column_stack([theirs.candidates[:, cells - prior.starts[other]], theirs.log_weights])
        if sorted(a.round(12).tolist()) != sorted(b.round(12).tolist()):
            return False
    return True
