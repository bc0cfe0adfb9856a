"""Which combinations of the parameters around unobserved variables the data could settle.

The gradients of cases' log-likelihoods span the directions in which the probabilities of observable things
change. Along any other, the likelihood is *flat*. A model is locally identified if no direction is flat, and
an answer is if its gradient has no part along a flat one. Both are the same at almost every θ (Geiger,
Heckerman and Meek, 1996), so a random θ is used.

The cases are the real ones, with their own gaps and interventions, and simulated ones that show every other
variable. Those keep a small sample from looking like a fault of the design.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.pieces import Pieces
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.data.simulation import simulate_codes
from dirinet.core.engine.sweep import EXPECTED
from dirinet.core.network.model import Network
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import RowDistributions

MOST_PARAMETERS = 600
FEW_CASES = 5
"""Fewer cases than this settle nothing, and a prior that is worth fewer does not either."""

_SELDOM_CASES, _SELDOM_SHARE = 20, 0.1
_SEED = 0  # the result does not depend on it, except with probability 0
_ROUNDING = 1e-11
_SLIGHT = 1e-5
"""Less than this, along a flat direction of length 1, is an error in computing that direction."""


class Identification(NamedTuple):
    """The flat directions in the tables around the variables that are seldom or never observed."""

    variables: tuple[str, ...]
    n_parameters: int
    theta: Floats
    """The point at which the directions are flat."""
    cells: Ints
    flat: Floats
    """(`cells`, directions) orthonormal changes of log θ."""
    flat_given_priors: Floats
    """Those that are left if the rows with firm priors count as known."""
    was_checked: bool = True

    @property
    def n_flat(self) -> int:
        return self.flat.shape[1]

    @property
    def is_by_priors(self) -> bool:
        """Whether the model is identified, but only through its priors."""
        return self.n_flat > 0 and not self.flat_given_priors.shape[1]


def identification_of(network: Network, problem: Problem) -> Identification:
    layout, prior, rng = problem.layout, problem.prior, np.random.default_rng(_SEED)
    unseen = seldom_observed(network, problem)
    rows = _rows_around(problem, unseen)
    n_parameters, none = prior.with_fixed(~rows).free_parameters, np.zeros((0, 0))
    found = Identification(unseen, n_parameters, prior.centre, np.zeros(0, int), none, none)
    if not n_parameters or meets_kruskals_condition(network, prior, unseen):
        return found
    if n_parameters > MOST_PARAMETERS:
        return found._replace(was_checked=False)
    even = prior.possible / prior.totals(prior.possible.astype(float))
    codes = simulate_codes(network._families, even, 10 * n_parameters + 500, rng)
    codes[[network._position(name) for name in unseen]] = GAP
    theta, cells = _random_theta(prior, rng), np.flatnonzero(rows[layout.row_of_cell] & (prior.alpha > 0))
    flat = _flat_directions(prior, cells, theta, reduce_cases(network, Cases(codes)).pieces, rng)
    counted = prior.totals(problem.data.counts)[cells] >= FEW_CASES
    flat = _without_real_pieces(problem, cells, theta, flat @ _null_space(flat[counted], _SLIGHT), rng)
    left = flat @ _null_space(flat[firm_rows(prior)[layout.row_of_cell[cells]]], _SLIGHT)
    return found._replace(theta=theta, cells=cells, flat=flat, flat_given_priors=left)


def moves_along(directions: Floats, found: Identification, gradient: Floats) -> bool:
    """Whether an answer changes along any of these directions. `gradient` is in log θ, at `found.theta`."""
    size = np.linalg.norm(gradient)
    return bool(np.linalg.norm(gradient[found.cells] @ directions) > _SLIGHT * size)


def degrees_of_freedom(network: Network, problem: Problem, found: Identification) -> float:
    """The cells of the observed variables' joint table, less 1, less the parameters that data can settle."""
    n_cells = math.prod(float(len(network.states(v))) for v in network.variables if v not in found.variables)
    around = _tables_around(problem, found.variables)[problem.layout.table_of_row]
    left = (
        n_cells - 1 - problem.prior.with_fixed(around).free_parameters - (found.n_parameters - found.n_flat)
    )
    return int(left) if left < 2**53 else left


def identifiability_notes(network: Network, problem: Problem) -> tuple[str, ...]:
    """What to say if the data cannot identify the tables around the unobserved variables."""
    return identification_notes(identification_of(network, problem))


def identification_notes(found: Identification) -> tuple[str, ...]:
    if not found.was_checked:
        return (f"Identifiability was not checked: {found.n_parameters:,} parameters are too many for that.",)
    if not found.n_flat:
        return ()
    counts = (
        f"the tables around {', '.join(found.variables)} have {found.n_parameters} free parameters, but the "
        f"data can settle no more than {found.n_parameters - found.n_flat} combinations of them"
    )
    if found.is_by_priors:
        return (
            f"The model is identified through its priors: {counts}. The priors that were stated settle the "
            "rest, so report them with the results.",
        )
    return (
        f"The model is not identified: {counts}. The prior, or the start, decides the rest, and any answer "
        "that depends on it says so. Use fewer hidden states, more observed variables, or firmer priors.",
    )


def firm_rows(prior: RowDistributions) -> Bools:
    """(rows,) those whose prior was plainly chosen: it is not even, and is worth some cases."""
    return ~even_rows(prior) & (prior.sums(prior.alpha) >= FEW_CASES)


def even_rows(prior: RowDistributions) -> Bools:
    """(rows,) those whose possible states all have the same exponent."""
    highest = np.maximum.reduceat(prior.alpha, prior.starts[:-1])[prior.row_of_cell]
    return prior.sums(np.where(prior.alpha < highest * (1 - 1e-9), prior.alpha, 0.0)) == 0


def times_observed(problem: Problem) -> Floats:
    """(tables,) the cases that show each table's own variable, other than by intervention.

    Tables that all but force one state send every gap there, so any other state's count was observed.
    """
    layout = problem.layout
    state = np.arange(layout.n_cells) - layout.row_starts[layout.row_of_cell]
    to_first, to_second = (problem.data.expected_counts(-40.0 * (state != s))[1] for s in (0, 1))
    return np.add.reduceat(np.where(state == 0, to_second, to_first), layout.table_starts[:-1]).round(6)


def seldom_observed(network: Network, problem: Problem) -> tuple[str, ...]:
    """The variables that no case shows, or only a handful among many: declared hidden or not."""
    if not len(problem.data.pieces) and not network.hidden:
        return ()
    complete = np.add.reduceat(problem.data.counts, problem.layout.table_starts[:-1])
    seen = times_observed(problem)
    for parent, child in network.arcs:  # a value that was set by intervention shows in its children's tables
        v = network._position(parent)
        seen[v] = max(seen[v], complete[network._position(child)])
    seldom = (seen < _SELDOM_CASES) & (seen <= _SELDOM_SHARE * problem.data.n_cases)
    return tuple(
        v for v, rare in zip(network.variables, seldom, strict=True) if rare and len(network.states(v)) > 1
    )


def meets_kruskals_condition(network: Network, prior: RowDistributions, unseen: Sequence[str]) -> bool:
    """Whether this is a latent class model that is known to be identified, with no Jacobian needed.

    K classes are, if the items split into three groups with Σ min(K, a group's settings) ≥ 2K + 2
    (Allman, Matias and Rhodes, *Identifiability of parameters in latent structure models*, 2009).
    """
    items = [name for name in network.variables if network.parents(name)]
    is_mixture = len(unseen) == 1 and len(items) == len(network.variables) - 1
    if not (
        is_mixture and (prior.alpha > 0).all() and all(network.parents(i) == tuple(unseen) for i in items)
    ):
        return False
    n_classes, settings = len(network.states(unseen[0])), [1, 1, 1]
    for n_states in sorted((len(network.states(name)) for name in items), reverse=True):
        settings = sorted([min(settings[0] * n_states, n_classes), *settings[1:]])
    return sum(settings) >= 2 * n_classes + 2


def jacobian_rank(prior: RowDistributions, rows: Bools, pieces: Pieces, rng: np.random.Generator) -> int:
    """The rank of the gradients of varied `pieces`, in the parameters of the marked rows, at a random θ."""
    cells = np.flatnonzero(rows[prior.row_of_cell] & (prior.alpha > 0))
    flat = _flat_directions(prior, cells, _random_theta(prior, rng), pieces, rng)
    return prior.with_fixed(~rows).free_parameters - flat.shape[1]


def _tables_around(problem: Problem, unseen: Sequence[str]) -> Bools:
    return np.array([any(axis.variable in unseen for axis in table.axes) for table in problem.layout.tables])


def _rows_around(problem: Problem, unseen: Sequence[str]) -> Bools:
    """(rows,) those of the tables that hold one of these variables, and that some case can have used."""
    tables, table_of_row = _tables_around(problem, unseen), problem.layout.table_of_row
    if tables.any():
        tables &= np.bincount(table_of_row, ~problem.without_data) > 0
    return tables[table_of_row]


def _random_theta(prior: RowDistributions, rng: np.random.Generator) -> Floats:
    theta = np.exp(replace(prior, alpha=np.sign(prior.alpha)).log_draws(rng, 1)[:, 0])
    even = np.sign(prior.alpha) / np.maximum(prior.totals(np.sign(prior.alpha)), 1)
    return np.where(prior.alpha > 0, 0.9 * theta + 0.1 * even, prior.centre)


def _gradients(
    prior: RowDistributions, theta: Floats, pieces: Pieces, n: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """`n` random combinations of the pieces' gradients in each row's softmax parameters: (cells, n).

    Enough of them span what the gradients do. With them comes the size of each cell's row, (cells, 1).
    """
    counts = np.zeros((len(theta), n))
    if len(pieces):
        kernel, program, _ = pieces.compiled
        weights = (rng.exponential(size=len(pieces)) for _ in range(n))
        counts = np.column_stack([kernel(log(theta), program, each, EXPECTED)[1] for each in weights])
    totals = prior.totals(counts)
    sizes = totals.mean(axis=1, keepdims=True)
    return counts - theta[:, None] * totals, np.where(sizes > 0, sizes, 1.0)


def _flat_directions(
    prior: RowDistributions, cells: Ints, theta: Floats, pieces: Pieces, rng: np.random.Generator
) -> Floats:
    """(cells, directions) the changes of log θ that no piece feels, other than rescaling a whole row."""
    same_row = np.unique(prior.row_of_cell[cells])[:, None] == prior.row_of_cell[cells]
    gradients, sizes = _gradients(prior, theta, pieces, len(cells) - len(same_row) + 5, rng)
    scaled = _null_space(np.vstack([(gradients / sizes)[cells].T, same_row]), _ROUNDING)
    return np.linalg.qr(scaled / sizes[cells])[0]


def _without_real_pieces(
    problem: Problem, cells: Ints, theta: Floats, flat: Floats, rng: np.random.Generator
) -> Floats:
    """The flat directions that the real pieces do not feel either, as those of an experiment would."""
    prior, pieces, step = problem.prior, problem.data.pieces, 1e-4
    if not flat.shape[1]:
        return flat
    nearby = np.stack([theta, theta], axis=1)
    nearby[cells] *= np.exp(np.outer(flat @ rng.normal(size=flat.shape[1]), [-step, step]))
    slopes = np.diff(pieces.log_likelihoods(log(nearby / prior.totals(nearby))))[:, 0] / (2 * step)
    telling = pieces.take(np.flatnonzero(np.abs(slopes) > _SLIGHT))
    if telling.weights.sum() < FEW_CASES:
        return flat
    gradients = _gradients(prior, theta, telling, flat.shape[1] + 5, rng)[0][cells]
    return flat @ _null_space((gradients / np.linalg.norm(gradients, axis=0)).T @ flat, _SLIGHT**1.5)


def _null_space(matrix: Floats, tolerance: float) -> Floats:
    """Orthonormal columns that `matrix` sends to less than `tolerance`."""
    _, values, directions = np.linalg.svd(matrix)
    return directions[np.count_nonzero(values > tolerance) :].T
