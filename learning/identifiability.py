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
from typing import NamedTuple, cast

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, spans
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.sequences.data import numbered
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import HMM
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.reduction import complete_values, reduce_cases
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.learning.flat_directions import SLIGHT, flat_directions, null_space, random_point, unfelt
from dirinet.posterior.problem import Problem

MOST_PARAMETERS = 600
FEW_CASES = 5
"""Fewer cases than this settle nothing, and a prior that is worth fewer does not either."""

_SELDOM_CASES = 20
_SELDOM_SHARE = 0.1
_SEED = 0  # the result does not depend on it, except with probability 0


class Identification(NamedTuple):
    """The flat directions in the tables around the variables that are seldom or never observed."""

    variables: tuple[str, ...]
    n_parameters: int
    point: Floats
    """Where the directions are flat."""
    places: Ints
    flat: Floats
    """(`places`, directions) orthonormal changes of the point."""
    flat_given_priors: Floats
    """Those that are left if the rows with firm priors count as known."""
    was_checked: bool = True
    length: int | None = None
    """For a model over time, the steps of its longest sequence."""

    @property
    def n_flat(self) -> int:
        return self.flat.shape[1]

    @property
    def without_priors(self) -> "Identification":
        """For an ML estimate, which makes no use of firm priors."""
        return self._replace(flat_given_priors=self.flat)

    @property
    def is_by_priors(self) -> bool:
        """Whether the model is identified, but only through its priors."""
        return self.n_flat > 0 and not self.flat_given_priors.shape[1]


def identification_of(problem: Problem) -> Identification:
    if problem.digest:
        variables, *rest = problem.digest.identification
        return Identification(tuple(variables), *rest)
    model = problem.model
    prior = problem.prior
    rng = np.random.default_rng(_SEED)
    unseen = seldom_observed(problem)
    none = np.zeros((0, 0))
    if isinstance(model, Dynamic) and _is_known_to_be_identified(model, problem, unseen):
        return Identification(
            unseen, 0, problem.centre, np.zeros(0, int), none, none
        )  # to count takes a pass
    places, n_parameters = _places_around(problem, unseen)
    found = Identification(unseen, n_parameters, problem.centre, np.zeros(0, int), none, none)
    if not n_parameters or _is_known_to_be_identified(model, problem, unseen):
        return found
    if n_parameters > MOST_PARAMETERS:
        return found._replace(was_checked=False)
    point = random_point(problem, rng)
    cells = places[places < len(prior.alpha)]
    varied = _varied_pieces(problem, unseen, 10 * n_parameters + 500, point, rng)
    flat = flat_directions(problem, places, point, varied, rng)
    counted = prior.totals(problem.data.counts)[cells] >= FEW_CASES
    flat = unfelt(
        problem, places, point, flat @ null_space(flat[: len(cells)][counted], SLIGHT), FEW_CASES, rng
    )
    left = flat @ null_space(flat[: len(cells)][firm_rows(prior)[prior.row_of_cell[cells]]], SLIGHT)
    length = _longest(problem, unseen) if isinstance(model, Dynamic) else None
    return found._replace(point=point, places=places, flat=flat, flat_given_priors=left, length=length)


def refuse_if_never_together(problem: Problem, cases: Cases | None, *, use_prior: bool) -> None:
    """For a point estimate: where no case shows a family whole, the cases may leave its table open."""
    model = problem.model
    layout = problem.layout
    prior = problem.prior
    if not problem.data.pieces.have_gaps.any():
        return
    unseen = {model._alike[name] for name in seldom_observed(problem)}
    unknown = (prior.alpha > 0) & ~(firm_rows(prior)[prior.row_of_cell] & use_prior)
    apart = [
        (table.axes, np.r_[table.cells][unknown[table.cells]])
        for table in layout.tables
        if not (problem.data.counts[table.cells].any() or problem.without_data[table.rows].all())
    ]
    for at, node in enumerate(layout.nodes):
        families = np.flatnonzero(model._graph.nodes == at)
        if cases is not None and not any(
            len(complete_values(model._graph, family, cases)[0]) for family in families
        ):
            apart.append((node.axes, np.r_[layout.parameters(at)]))
    rng = np.random.default_rng(_SEED)
    for axes, places in apart:
        is_judged = len(axes) > 1 and 0 < len(places) <= MOST_PARAMETERS
        # One long sequence can settle how a variable follows its own past, though it is a single piece.
        is_chain = any(axis.variable == axes[-1].variable for axis in axes[:-1])
        if not is_judged or is_chain or any(axis.variable in unseen for axis in axes):
            continue
        if flat_directions(
            problem, places, random_point(problem, rng), problem.data.pieces.at_hand, rng
        ).shape[1]:
            raise DirinetError(
                f"The model is not identified: no case shows {listing(axis.name for axis in axes)} together, "
                f"so many ways for {axes[-1].name!r} to depend on the rest fit equally well. If one case is "
                "spread over several rows, join them into one. `fit` shows how little the data settles."
            )


def moves_along(directions: Floats, found: Identification, gradient: Floats) -> bool:
    """Whether an answer changes along any of these directions. `gradient` is at `found.point`."""
    size = np.linalg.norm(gradient)
    return bool(np.linalg.norm(gradient[found.places] @ directions) > SLIGHT * size)


def degrees_of_freedom(network: Network, problem: Problem, found: Identification) -> float:
    """The cells of the observed variables' joint table, less 1, less the parameters that data can settle."""
    n_cells = math.prod(float(len(network.states(v))) for v in network.variables if v not in found.variables)
    around = _tables_around(problem, found.variables)[problem.layout.table_of_row]
    left = (
        n_cells - 1 - problem.prior.with_fixed(around).free_parameters - (found.n_parameters - found.n_flat)
    )
    return int(left) if left < 2**53 else left


def identification_notes(found: Identification) -> tuple[str, ...]:
    if not found.was_checked:
        return (f"Identifiability was not checked: {found.n_parameters:,} parameters are too many for that.",)
    if not found.n_flat:
        return ()
    data = "the data can" if found.length is None else f"sequences of length {found.length:,} can"
    more = "more observed variables" if found.length is None else "longer sequences"
    counts = (
        f"the tables around {', '.join(found.variables)} have {found.n_parameters} free parameters, but "
        f"{data} settle no more than {found.n_parameters - found.n_flat} combinations of them"
    )
    if found.is_by_priors:
        return (
            f"The model is identified through its priors: {counts}. The priors that were stated settle the "
            "rest, so report them with the results.",
        )
    return (
        f"The model is not identified: {counts}. The prior, or the start, decides the rest, and any answer "
        f"that depends on it says so. Use fewer hidden states, {more}, or firmer priors.",
    )


def firm_rows(prior: RowDistributions) -> Bools:
    """(rows,) those whose prior was plainly chosen: it is not even, and is worth some cases."""
    return ~even_rows(prior) & (prior.sums(prior.alpha) >= FEW_CASES)


def even_rows(prior: RowDistributions) -> Bools:
    """(rows,) those whose possible states all have the same exponent."""
    highest = np.maximum.reduceat(prior.alpha, prior.starts[:-1])[prior.row_of_cell]
    return prior.sums(np.where(prior.alpha < highest * (1 - 1e-9), prior.alpha, 0.0)) == 0


def times_observed(problem: Problem) -> Floats:
    """(variables,) the cases that show each, other than by intervention. A number counts as always shown."""
    graph = problem.model._graph
    complete = _complete_cases(problem)
    by_variable = np.bincount(graph.child(np.arange(len(complete))), complete)
    if len(problem.data.pieces):
        by_variable += [own[1:].sum() for own in problem.data.pieces.tallies]
    return np.where(graph.n_states > 0, by_variable, problem.data.n_cases)


def _complete_cases(problem: Problem) -> Floats:
    """(families,) the cases in the counts of each one's table. Families that share a table share them
    equally."""
    graph = problem.model._graph
    below = np.append(0, np.cumsum(problem.data.counts))
    starts = problem.layout.table_starts
    table = np.searchsorted(starts, graph.table_starts[:-1])
    return np.append(np.diff(below[starts]), 0)[table] / np.bincount(table)[table]


def seldom_observed(problem: Problem) -> tuple[str, ...]:
    """The variables that no case shows, or only a handful among many: declared hidden or not."""
    model = problem.model
    graph = problem.model._graph
    if not len(problem.data.pieces) and not model.hidden:
        return ()
    seen = times_observed(problem)
    # A value that was set by intervention shows in its children's tables.
    np.maximum.at(seen, graph.members, np.repeat(_complete_cases(problem), np.diff(graph.starts)))
    seldom = (seen < _SELDOM_CASES) & (seen <= _SELDOM_SHARE * problem.data.n_cases) & (graph.n_states > 1)
    if isinstance(model, Dynamic):  # a few short sequences do not make a static variable a hidden one
        seldom &= (graph.at_step[-1] >= 0) | (seen == 0)
    if model.groups:  # a case may count for a small part of one
        seldom &= seen == 0
    return tuple(model.variables[v] for v in np.flatnonzero(seldom) if model.variables[v] not in model.groups)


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
    n_classes = len(network.states(unseen[0]))
    settings = [1, 1, 1]
    for n_states in sorted((len(network.states(name)) for name in items), reverse=True):
        settings = sorted([min(settings[0] * n_states, n_classes), *settings[1:]])
    return sum(settings) >= 2 * n_classes + 2


def _is_known_to_be_identified(model: Model, problem: Problem, unseen: Sequence[str]) -> bool:
    """By a theorem, with no Jacobian needed.

    Mixtures of normal or Poisson distributions are (Teicher, 1963). An HMM with K states and M ≥ 2 symbols is
    by runs of 2k + 1 steps, where C(k + M − 1, M − 1) ≥ K (Allman, Matias and Rhodes, 2009).
    """
    measured = {axis.variable for node in problem.layout.nodes if node.node.is_numeric for axis in node.axes}
    if measured.issuperset(model._alike[name] for name in unseen):
        return True
    if isinstance(model, HMM):
        n_states = len(model.states)
        n_symbols = math.prod(len(t.states) for t in problem.layout.tables[2:])
        k = min((_longest(problem, unseen) - 1) // 2, n_states)
        return k > 0 and math.comb(k + n_symbols - 1, k) >= n_states
    is_plain = isinstance(model, Network) and not (model.nodes or model.tied)
    return is_plain and meets_kruskals_condition(cast(Network, model), problem.prior, unseen)


def _longest(problem: Problem, unseen: Sequence[str]) -> int:
    """The most steps of a sequence that one piece spans; 1 in a network."""
    graph = problem.model._graph
    pieces = problem.data.pieces.at_hand
    n_variables = len(graph.n_states)
    longest = 1
    carried = (-1, np.zeros(0, int))
    for uses in pieces.plan.stretches():
        first, last = uses.piece[[0, -1]]
        slots = (uses.piece - first) * n_variables + graph.child(uses.family)
        steps = np.bincount(slots, minlength=(last - first + 1) * n_variables).reshape(-1, n_variables)
        steps[0] += carried[1] if carried[0] == first else 0
        longest = max(longest, int(steps.max()))
        carried = (last, steps[-1])
    return longest


def _varied_pieces(
    problem: Problem, unseen: Sequence[str], n: int, point: Floats, rng: np.random.Generator
) -> Pieces:
    """Of `n` simulated cases or sequences that show all but the `unseen` variables."""
    model = problem.model
    prior = problem.prior
    even = np.append(
        log(prior.possible / prior.totals(prior.possible.astype(float))), point[len(prior.alpha) :]
    )
    blank = blank_cases(model, n)
    if isinstance(model, Dynamic):
        n_states = max(len(model.declared_states[name]) for name in unseen)
        length = min(_longest(problem, unseen), 2 * n_states + len(model._graph.at_step) - 1)
        blank = numbered(blank_cases(model, n * length), length)
    cases = simulated(model, even, blank, rng)
    cases.codes[[model._position(name) for name in unseen]] = GAP
    return reduce_cases(model, cases).pieces


def _tables_around(problem: Problem, unseen: Sequence[str]) -> Bools:
    alike = {problem.model._alike[name] for name in unseen}
    return np.array([any(a.variable in alike for a in table.axes) for table in problem.layout.tables], bool)


def _places_around(problem: Problem, unseen: Sequence[str]) -> tuple[Ints, int]:
    """The unknowns of the families that hold one of these variables, and how many of them are free.

    A table that no case can have used is left out.
    """
    layout = problem.layout
    prior = problem.prior
    tables = _tables_around(problem, unseen)
    if tables.any():
        tables &= np.bincount(layout.table_of_row, ~problem.without_data) > 0
    rows = tables[layout.table_of_row]
    alike = {problem.model._alike[name] for name in unseen}
    nodes = np.array([i for i in problem.free_nodes if alike & layout.nodes[i].variables], int)
    cells = np.flatnonzero(rows[layout.row_of_cell] & (prior.alpha > 0))
    parameters = spans(layout.node_starts, nodes)
    return np.append(cells, parameters), prior.with_fixed(~rows).free_parameters + len(parameters)
