"""Which labels of hidden variables are interchangeable, and what permuting them does to the cells."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.newton import log_height
from dirinet.core.priors.rows import RowDistributions
from dirinet.posterior.problem import Problem

_FEW_LABELS = 100
"""More observed labels than this settle which state is which."""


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
    if problem.digest:
        return [Symmetry(*fields) for fields in problem.digest.symmetries]
    found = []
    for variable in problem.hidden:
        if variable not in problem.layout.states:  # one stands for those tied to it
            continue
        for group in groups_with(problem, variable):
            cells = problem.cells_of(group)
            alike = _alike_states(problem.whole or problem, cells, variable)
            found += [Symmetry(variable, np.array(states), cells) for states in alike if len(states) > 1]
    return found


def refuse_names_without_meaning(problem: Problem) -> None:
    """States that are interchangeable can be numbered, but a name such as "yes" would be a guess."""
    never_seen = [name for name, (seen, gaps) in _observations(problem).items() if gaps and not seen.any()]
    for variable, alike, _ in symmetries(replace(problem, hidden=(*problem.hidden, *never_seen))):
        states = problem.layout.states[variable]
        if named := [states[at] for at in alike if not states[at][-1].isdigit()]:
            raise DirinetError(
                f"Nothing in the prior or the data says which state of {variable!r} is which, so the names "
                f"{listing(named)} would be given by chance. Give a prior that describes them, such as "
                "Dirichlet([[9, 1], [1, 9]]) for a test that beats chance (in `estimate`, with method='map'; "
                "or give a `start`), or some cases whose state is known. "
                f"Or give their number, {len(states)}, in place of their names, and read each one's meaning "
                "from the tables."
            )


def groups_with(problem: Problem, variable: str) -> list[int]:
    """The groups that have pieces, and a row or node whose family has this variable."""
    layout = problem.layout
    groups = problem.groups
    tables = np.array([any(a.variable == variable for a in table.axes) for table in layout.tables], bool)
    nodes = np.array([variable in node.variables for node in layout.nodes], bool)
    near = np.append(groups.rows[tables[layout.table_of_row]], groups.nodes[nodes])
    return np.intersect1d(near[near >= 0], groups.pieces).tolist()


def doubtful_labels(problem: Problem) -> dict[str, list[tuple[int, int]]]:
    """By variable, the pairs of states whose meanings the data may leave open: all those of a hidden
    variable, and those of any other that are seldom observed. A regression's covariate is no class, unless it
    is mostly missing."""
    found = {}
    covariates = problem.model.covariates if problem.model._graph.keeps_cases.any() else ()
    for variable, (seen, gaps) in _observations(problem.whole or problem).items():
        if variable in covariates and gaps < seen.sum():
            continue
        few = math.inf if variable in problem.hidden else min(gaps / 2, _FEW_LABELS)
        rare = np.flatnonzero(seen < few).tolist()
        if pairs := [(a, b) for a, b in combinations(rare, 2) if seen[a] + seen[b] < few]:
            found[variable] = pairs
    return found


def _observations(problem: Problem) -> dict[str, tuple[Floats, float]]:
    """By categorical variable, the cases that have each of its states, and those in which it is a gap."""
    pieces = problem.data.pieces
    model = problem.model
    layout = problem.layout
    totals = {variable: np.zeros(1 + len(states)) for variable, states in layout.states.items()}
    for table in layout.tables:
        counts = problem.data.counts[table.cells].reshape(-1, len(table.states))
        totals[table.axes[-1].variable][1:] += counts.sum(axis=0)
    for name, own in zip(model.variables, pieces.tallies, strict=True) if len(pieces) else ():
        if name in model.declared_states:
            totals[model._alike[name]] += own
    return {variable: (own[1:], own[0]) for variable, own in totals.items()}


def relabelled_cells(layout: Layout, variable: str, order: Ints) -> Ints:
    """The index that relabels a flat vector, so that state `order[i]` of `variable` becomes state `i`.

    It leaves the parameters of nodes where they are. `relabelled` moves those too.
    """
    index = np.arange(layout.size)
    for table in layout.tables:
        for at, axis in enumerate(table.axes):
            if axis.variable == variable:
                index[table.cells] = index[table.cells].reshape(table.shape).take(order, axis=at).ravel()
    return index


def node_relabellings(layout: Layout, variable: str, order: Ints) -> dict[int, Floats | None]:
    """`Distribution.relabelling` for each node that has `variable` in its family."""
    return {
        i: node.relabelling(variable, order)
        for i, node in enumerate(layout.nodes)
        if variable in node.variables
    }


def relabelled(layout: Layout, variable: str, order: Ints, places: Ints, draws: Floats) -> Floats:
    """Draws (places, ...) of whole groups, relabelled."""
    result = draws[np.searchsorted(places, relabelled_cells(layout, variable, order)[places])]
    inside = layout.nodes_among(places)
    for node, matrix in node_relabellings(layout, variable, order).items():
        if matrix is not None and node in inside:
            at = np.searchsorted(places, np.r_[layout.parameters(node)])
            result[at] = np.tensordot(matrix, draws[at], axes=1)
    return result


def swap_order(layout: Layout, variable: str, pair: Sequence[int]) -> Ints:
    order = np.arange(len(layout.states[variable]))
    order[list(pair)] = pair[::-1]
    return order


def swapped_cells(layout: Layout, variable: str, pair: Sequence[int], within: Ints | None = None) -> Ints:
    """The index that exchanges two states of `variable` in a flat vector, or `within` some cells."""
    index = relabelled_cells(layout, variable, swap_order(layout, variable, pair))
    return index if within is None else np.where(np.isin(index, within), index, np.arange(len(index)))


def _alike_states(whole: Problem, cells: Ints, variable: str) -> list[list[int]]:
    counts = whole.data.counts
    known = whole.data.pieces.known_states(variable)
    sets: list[list[int]] = []
    for state in sorted(set(range(len(whole.layout.states[variable]))) - known):
        for states in sets:
            swap = swapped_cells(whole.layout, variable, (state, states[0]))
            closed = np.array_equal(np.sort(swap[cells]), cells)
            swap = swap[: whole.layout.n_cells]
            tables_alike = closed and np.array_equal(counts[swap], counts) and _keeps(whole.prior, swap)
            if tables_alike and _keeps_nodes(whole, variable, (state, states[0])):
                states.append(state)
                break
        else:
            sets.append([state])
    return sets


def _keeps_nodes(whole: Problem, variable: str, pair: Sequence[int]) -> bool:
    """Whether each node's prior and complete cases are as likely after a swap, at an arbitrary point."""
    for i, matrix in node_relabellings(
        whole.layout, variable, swap_order(whole.layout, variable, pair)
    ).items():
        if matrix is None:
            return False
        node = whole.layout.nodes[i]
        point = node.scattered(np.random.default_rng(0))
        before, after = (
            log_height(node, at, whole.data.statistics[i], True)[0] for at in (point, matrix @ point)
        )
        if not math.isclose(before, after, rel_tol=1e-9):
            return False
    return True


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
