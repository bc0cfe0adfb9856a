"""Draws beside the posterior's own: from the prior, of each case's likelihood, and of new cases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.data.cases import Cases, cells_of, complete_values
from dirinet.core.errors import DirinetError, Note
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.network.variable_names import COEFFICIENTS, TABLE, named
from dirinet.core.priors.rows import Kind
from dirinet.core.progress import report_progress
from dirinet.core.sequences.data import Sequences
from dirinet.core.text import counted
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.simulation import simulated_like
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Sample
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution


class VariableDraws(NamedTuple):
    chosen: Ints
    """The cases in which a variable is predicted."""
    log_likelihoods: Floats
    """(draws, chosen) of what leave-one-out takes away."""
    replicates: np.ndarray
    """(draws, chosen) new codes or numbers from each θ."""


class CaseDraws(NamedTuple):
    cases: Cases
    """One by one, with no weights."""
    numbers: Ints
    """Their places, from 0, among all the cases or sequences one by one."""
    log_likelihoods: Floats | None
    """(draws, cases or sequences) log P(case | θ), with its gaps summed out. None for a single variable."""
    by_variable: dict[int, VariableDraws]


def draws_from_prior(problem: Problem, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
    """(size, n) whole points, and (parameters, n) draws of what pooled rows share, which come first."""
    prior = problem.prior
    pools = Pools(problem.layout, prior)
    shared = pools.draws(rng, n)
    if pools:
        prior = replace(prior, alpha=pools.exponents(shared))
    cells = prior.log_draws(rng, n)
    return np.vstack([cells, *(node.prior.draws(rng, n) for node in problem.layout.nodes)]), shared


def prior_like(posterior: Solution, rng: np.random.Generator) -> Solution:
    """The prior, as independent draws in the shape of the posterior's."""
    problem = posterior.problem
    shape = (posterior.chains, posterior.draws)
    log_theta, shared = draws_from_prior(problem, rng, posterior.n_draws)
    labelled = Pools(problem.layout, problem.prior).labelled(shared.reshape(len(shared), *shape))
    kept = {name: labelled[name] for name in (posterior.sampled.shared if posterior.sampled else ())}
    cells = problem.unknowns
    block = Sample(cells, log_theta[cells].reshape(len(cells), *shape), "prior", shared=kept)
    return solution_of(problem, [block] if len(cells) else [], posterior.entropy, *shape)


def model_variables(solution: Solution) -> list[Any]:
    """The random variables of the stated models at each draw, as (name, dimensions, (values, draws)).

    PyMC draws from its prior any that a tree lacks, and then works out the tables from that.
    """
    from dirinet.models.nodes import node_values
    from dirinet.models.row_variables import row_values

    layout = solution.layout
    rng = np.random.default_rng(solution.entropy)
    variables = row_values(solution.problem, solution.theta(), _shared(solution), rng)
    for i, node in enumerate(layout.nodes):
        variables += node_values(node, solution.log_theta(np.r_[layout.parameters(i)]), rng)
    return variables


def log_priors(solution: Solution) -> dict[str, Floats]:
    """(draws,) the log prior density of each table and node, up to a constant.

    It is in log odds, where a Dirichlet's is Σ α log θ, so its c-th power is the same prior at c times the
    strength. Of pooled rows, only the prior of what they share counts.
    """
    from dirinet.models.row_variables import finite_choices

    layout = solution.layout
    prior = solution.problem.prior
    points = solution.log_theta()
    cells = points[: layout.n_cells]
    alpha = (prior.alpha * (prior.kind == Kind.DIRICHLET)[prior.row_of_cell])[:, None]
    by_row = prior.sums(alpha * np.where(alpha > 0, cells, 0))
    for row, finite in prior.finite.items():
        by_row[row] = finite.log_weights[finite_choices(finite, np.exp(cells[prior.cells(row)]))]
    pools = Pools(layout, prior)
    for pool in prior.pools:
        if (states := pools.states(pool, _shared(solution))) is not None:
            by_row[pool.rows[0]] = pool.log_density(states)
    found = {named(TABLE, table.name): by_row[table.rows].sum(axis=0) for table in layout.tables}
    for i, node in enumerate(layout.nodes):
        densities = [node.prior.log_density(draw)[0] for draw in points[layout.parameters(i)].T]
        found[named(COEFFICIENTS, node.name)] = np.array(densities)
    return found


def _shared(solution: Solution) -> Mapping[str, Floats]:
    return solution.sampled.shared if solution.sampled else {}


def case_draws(
    model: Model, solution: Solution, cases: Cases | None, target: int | None, rng: np.random.Generator
) -> tuple[CaseDraws, list[Note]]:
    """Of every variable, or only the `target`. ArviZ knows no weights, so a row of weight 30 is 30 cases."""
    if cases is None:
        raise DirinetError("This posterior does not hold its cases. Give them as `data`.")
    wanted = range(len(model.variables) - len(model._groupings)) if target is None else [target]
    weights = cases.frequencies
    n_draws = solution.n_draws
    if len(fractional := np.flatnonzero(weights % 1)):
        raise DirinetError(
            f"ArviZ takes cases one by one, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. For leave-one-out with such weights, use `compare`."
        )
    size = weights.sum() * n_draws * (8 + 12 * len(wanted) + 6 * len(model.numeric))
    what = f"Holding {n_draws:,} draws for each of {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Give a `target`, or a part of the cases as `data`.")
    cases, numbers, notes = _informative(cases.one_by_one())
    points = solution.label_free.log_theta()
    found = {v: own for v in wanted if (own := _given_parents(model, points, cases, v, rng))}
    if target is not None:
        if not found:
            raise DirinetError(
                f"No case shows {model.variables[target]!r} with all its parents, so it cannot be predicted "
                "from them. Leave out `target`, to predict whole cases."
            )
        return CaseDraws(cases, numbers, None, found), notes
    distinct, group = (cases, slice(None)) if isinstance(cases, Sequences) else cases.distinct()
    whole = CaseLikelihoods(model, distinct)(points).T[:, group]
    found |= _with_whole_cases(model, points, cases, [v for v in wanted if v not in found], whole, rng)
    return CaseDraws(cases, numbers, whole, dict(sorted(found.items()))), notes


def _given_parents(
    model: Model, points: Floats, cases: Cases, variable: int, rng: np.random.Generator
) -> VariableDraws | None:
    """In the cases that show a variable's whole family, if there are any."""
    graph = model._graph
    families = [f for f in np.unique(graph.at_step[:, variable]) if f >= 0]
    shown = [(family, *complete_values(graph, family, cases)) for family in families]
    chosen = np.sort(np.concatenate([at for _, at, _ in shown]))
    if not len(chosen):
        return None
    log_likelihoods = np.empty((points.shape[1], len(chosen)))
    replicates = np.empty_like(log_likelihoods, np.int16 if graph.n_states[variable] else float)
    for family, at, values in shown:
        for some in chunks(len(at), points.shape[1] * max(graph.n_states[variable], 1)):
            columns = np.searchsorted(chosen, at[some])
            logs, drawn = _of_family(model, points, family, [own[:, some] for own in values], rng)
            log_likelihoods[:, columns] = logs.T
            replicates[:, columns] = drawn.T
    return VariableDraws(chosen, log_likelihoods, replicates)


def _of_family(
    model: Model, points: Floats, family: int, values: list[np.ndarray], rng: np.random.Generator
) -> tuple[Floats, np.ndarray]:
    """Each (cases, draws): the log probability of the child's value, and a new value."""
    graph = model._graph
    uniforms = rng.random((1, values[-1].size, points.shape[1]))
    if (at := graph.nodes[family]) >= 0:
        node = model._layout.nodes[at]
        parameters = points[model._layout.parameters(at)]
        logs = node.log_density(parameters, node.design(values))
        return logs[0], node.simulate(parameters, values[:-1], uniforms)[0]
    cells = cells_of(graph, family, values)
    row = cells - values[-1].ravel() + np.arange(graph.n_states[graph.child(family)])[:, None]
    below = np.exp(points[row]).cumsum(axis=0)
    return points[cells], (uniforms * below[-1] >= below[:-1]).sum(axis=0)


def _with_whole_cases(
    model: Model, points: Floats, cases: Cases, variables: list[int], whole: Floats, rng: np.random.Generator
) -> dict[int, VariableDraws]:
    """Variables whose parents are never seen are drawn with new cases, and left out with theirs."""
    graph = model._graph
    unit_of = np.repeat(np.arange(whole.shape[1]), np.diff(cases.bounds))
    found = {}
    for v in variables:
        seen = cases.is_observed[v]
        if isinstance(cases, Sequences) and graph.at_step[-1, v] < 0:  # static, so it counts once
            seen &= cases.is_first
        if len(chosen := np.flatnonzero(seen)):
            replicates = np.empty((len(whole), len(chosen)), np.int16 if graph.n_states[v] else float)
            found[v] = VariableDraws(chosen, whole[:, unit_of[chosen]], replicates)
    for draw, point in enumerate(points.T if found else ()):
        new = simulated_like(model, point, cases, rng)
        for v, own in found.items():
            own.replicates[draw] = new.values(graph, v)[own.chosen]
        report_progress("Simulating cases", draw + 1, len(whole))
    return found


def _informative(cases: Cases) -> tuple[Cases, Ints, list[Note]]:
    from dirinet.models.observed_cases import informative_units

    numbers = informative_units(cases)
    if not len(numbers):
        raise DirinetError("No case has an observed value, so there is nothing to predict.")
    unit = "sequence" if isinstance(cases, Sequences) else "case"
    blank = len(cases.bounds) - 1 - len(numbers)
    note = Note(
        f"The groups by case leave out {counted(blank, unit)} with no observed value and likelihood 1."
    )
    return cases.select(numbers), numbers, [note] if blank else []
