"""A posterior's draws as the labelled tree that ArviZ reads.

By table, variables and dimensions are named as in the PyMC model. By cell, all cells are one variable,
`theta`, along one dimension, `cell`, with labels such as "S=F | H=T". The nodes' are another, `coefficients`,
along `term`. That suits any network, whereas `az.summary` fails past 32 dimensions.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.core.network.variable_names import (
    CASE,
    CASES,
    COEFFICIENTS,
    TABLE,
    named,
    node_coords,
    table_coords,
    without_slashes,
)
from dirinet.core.sequences.data import Sequences
from dirinet.formats.stored import Group
from dirinet.posterior.solution import Solution

_SAMPLE = ("chain", "draw")
_MOST_DIMENSIONS = 30

type _Variable = tuple[str, Mapping[str, Sequence[Any]], np.ndarray]
"""A name, the labels of each dimension, and the draws (values, draws)."""


def readable_form(solution: Solution, variables: Sequence[_Variable]) -> str:
    """By table, if `az.summary` can take the tables' dimensions beside those of the other `variables`."""
    layout = solution.layout
    dims = {dim for table in layout.tables for dim in table_coords(table)}
    dims |= _dimensions(map(_by_position, variables))
    return "table" if len(dims) + len(layout.nodes) <= _MOST_DIMENSIONS else "cell"


def parameter_groups(
    solution: Solution, by: str, answers: Mapping[str, Floats], variables: Sequence[_Variable]
) -> dict[str, Group]:
    """The groups `posterior` and, for a sampler that has any, `sample_stats`.

    The other `variables` follow the tables and the nodes.
    """
    own = list((_by_cell if by == "cell" else _by_table)(solution))
    if len(_dimensions([*own, *variables])) > _MOST_DIMENSIONS:
        variables = list(map(_by_position, variables))
    groups = {"posterior": _draws(solution, [*own, *variables], answers)}
    if solution.sampled and solution.sampled.stats:
        stats: Any = {name: (_SAMPLE, values) for name, values in solution.sampled.stats.items()}
        groups["sample_stats"] = Group(stats, _sample_coords(solution), _credit())
    return groups


def posterior_groups(solution: Solution) -> dict[str, Group]:
    """What a stored posterior shows to ArviZ."""
    return parameter_groups(solution, "cell", {}, ())


def log_prior_group(solution: Solution, log_priors: Mapping[str, Floats]) -> Group:
    shape = (solution.chains, solution.draws)
    variables: Any = {name: (_SAMPLE, values.reshape(shape)) for name, values in log_priors.items()}
    return Group(variables, _sample_coords(solution), _credit())


def _dimensions(variables: Iterable[_Variable]) -> set[str]:
    return {dim for _, dims, _ in variables for dim in dims}


def _by_position(variable: _Variable) -> _Variable:
    """With dimensions that all the variables of its shape share."""
    name, dims, draws = variable
    sizes = map(len, dims.values())
    return name, {f"axis_{axis}_of_{size}": range(size) for axis, size in enumerate(sizes)}, draws


def _draws(solution: Solution, parts: Iterable[_Variable], answers: Mapping[str, Floats]) -> Group:
    """These `parts`, the parameters that rows share, and the draws of `answers`."""
    shape = (solution.chains, solution.draws)
    coords = _sample_coords(solution)
    variables: dict[str, Any] = {}
    for name, dims, draws in parts:
        if len(draws):
            variables[name] = ((*_SAMPLE, *dims), draws.T.reshape(*shape, *map(len, dims.values())))
            coords |= {dim: list(labels) for dim, labels in dims.items()}
    if solution.sampled and (shared := solution.sampled.shared):
        variables["shared"] = ((*_SAMPLE, "parameter"), np.stack([*shared.values()], axis=-1))
        coords["parameter"] = list(shared)
    for title, draws in answers.items():
        if (name := without_slashes(title)) in {*variables, *coords}:
            raise DirinetError(
                f"The tree already has something called {name!r}. Give the answer another name."
            )
        variables[name] = (_SAMPLE, draws.reshape(shape).copy())
    return Group(variables, coords, _credit())


def _by_cell(solution: Solution) -> Iterator[_Variable]:
    layout = solution.layout
    labels = [layout.describe_cell(place) for place in range(layout.size)]
    yield "theta", {"cell": labels[: layout.n_cells]}, solution.theta()
    if layout.nodes:
        yield COEFFICIENTS, {"term": labels[layout.n_cells :]}, np.vstack(_coefficients(solution))


def _by_table(solution: Solution) -> Iterator[_Variable]:
    layout = solution.layout
    theta = solution.theta()
    for table in layout.tables:
        yield named(TABLE, table.name), table_coords(table), theta[table.cells]
    for node, draws in zip(layout.nodes, _coefficients(solution), strict=True):
        yield named(COEFFICIENTS, node.name), node_coords(node), draws


def _coefficients(solution: Solution) -> list[Floats]:
    layout = solution.layout
    return [
        node.coefficients(solution.log_theta(np.r_[layout.parameters(i)]))
        for i, node in enumerate(layout.nodes)
    ]


def case_groups(
    solution: Solution,
    model: Model,
    cases: Cases,
    numbers: Ints,
    log_likelihoods: Floats | None,
    by_variable: Mapping[int, tuple[Ints, Floats, np.ndarray]],
) -> dict[str, Group]:
    """From `log_likelihoods` (draws, cases), and each variable's cases, log-likelihoods and replicates.

    Over time, the whole likelihood is by sequence and the rest is by step. A category's value is its position
    among the states. A variable that lacks some cases has a dimension of its own, since ArviZ's plots take no
    missing values.

    `az.loo` wants one variable in `log_likelihood`, and `az.psense` sums all there are, but `az.loo_pit`
    looks one up for each observed variable. So beside the whole likelihood, those are coordinates.
    """
    shape = (solution.chains, solution.draws, -1)
    graph = model._graph
    over_time = isinstance(cases, Sequences)
    along = "step" if over_time else CASE
    places = np.arange(len(cases)) if over_time else numbers
    observed: dict[str, Any] = {}
    predicted: dict[str, Any] = {}
    likelihoods: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for v, (chosen, own, replicates) in by_variable.items():
        name = model.variables[v]
        dim = along if len(chosen) == len(cases) else named(along, name)
        states = {"states": list(model.declared_states[name])} if graph.n_states[v] else {}
        coords[dim] = places[chosen]
        observed[named(CASES, name)] = (dim, cases.values(graph, v)[chosen], states)
        predicted[named(CASES, name)] = ((*_SAMPLE, dim), replicates.reshape(shape), states)
        likelihoods[named(CASES, name)] = ((*_SAMPLE, dim), own.reshape(shape))
    by_draw = _sample_coords(solution) | coords
    likelihood = Group(likelihoods, by_draw, _credit())
    if log_likelihoods is not None:
        unit = "sequence" if over_time else CASE
        whole: Any = {CASES: ((*_SAMPLE, unit), log_likelihoods.reshape(shape))}
        likelihood = Group(whole, by_draw | {unit: numbers} | likelihoods, _credit())
    return {
        "log_likelihood": likelihood,
        "observed_data": Group(observed, coords, _credit()),
        "posterior_predictive": Group(predicted, by_draw, _credit()),
    }


def likelihood_by_group(solution: Solution, model: Model, values: Floats) -> Group:
    """From `values` (groups of the first grouping, draws)."""
    whole: Any = {CASES: ((*_SAMPLE, "group"), values.T.reshape(solution.chains, solution.draws, -1))}
    labels = list(model._states_of(model.groups[0]))
    return Group(whole, _sample_coords(solution) | {"group": labels}, _credit())


def _sample_coords(solution: Solution) -> dict[str, Any]:
    return {"chain": np.arange(solution.chains), "draw": np.arange(solution.draws)}


def _credit() -> dict[str, Any]:
    return {"inference_library": "dirinet", "inference_library_version": version("dirinet")}
