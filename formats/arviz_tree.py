"""A posterior's draws as the labelled tree that ArviZ reads.

By cell, all cells are one variable, `theta`, along one dimension, `cell`, with labels such as "S=F | H=T".
The nodes' are another, `coefficients`, along `term`. That suits any network. By table, variables and
dimensions are named as in the PyMC model, which reads better, but `az.summary` fails at 63 dimensions.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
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
from dirinet.core.posterior.solution import Solution
from dirinet.core.sequences.data import Sequences
from dirinet.formats.stored import Group

if TYPE_CHECKING:
    import xarray as xr

_SAMPLE = ("chain", "draw")

type _Variable = tuple[str, Mapping[str, Sequence[str]], Floats]
"""A name, the labels of each dimension, and the draws (values, draws)."""


def arviz_tree(
    solution: Solution, by: str = "cell", answers: Mapping[str, Floats] | None = None
) -> "xr.DataTree":
    import xarray as xr

    groups = posterior_groups(solution, by, answers)
    return xr.DataTree.from_dict({name: _group(*group) for name, group in groups.items()})


def posterior_groups(
    solution: Solution, by: str = "cell", answers: Mapping[str, Floats] | None = None
) -> dict[str, Group]:
    """The groups `posterior` and, for a sampler that has any, `sample_stats`."""
    groups = {"posterior": _draws(solution, by, answers or {})}
    if solution.sampled and solution.sampled.stats:
        stats: Any = {name: (_SAMPLE, values) for name, values in solution.sampled.stats.items()}
        groups["sample_stats"] = Group(stats, _sample_coords(solution), _credit())
    return groups


def draws_group(solution: Solution, by: str, answers: Mapping[str, Floats]) -> "xr.DataTree":
    return _group(*_draws(solution, by, answers))


def _draws(solution: Solution, by: str, answers: Mapping[str, Floats]) -> Group:
    """The tables, the nodes' coefficients, the parameters that rows share, and the draws of `answers`."""
    shape, coords = (solution.chains, solution.draws), _sample_coords(solution)
    variables: dict[str, Any] = {}
    for name, dims, draws in (_by_cell if by == "cell" else _by_table)(solution):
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
    layout, theta = solution.layout, solution.theta()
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
    log_likelihoods: Floats,
    replicates: Sequence[np.ndarray],
) -> dict[str, "xr.DataTree"]:
    """From `log_likelihoods` (draws, cases) and each variable's `replicates` (draws, cases) of single cases.

    Over time, the likelihood is by sequence and the values are by step. A category's value is its position
    among the states. A variable with gaps has a dimension of its own,
    for the cases in which it was observed, since ArviZ's plots take no missing values.
    """
    shape, graph = (solution.chains, solution.draws, -1), model._graph
    unit, along, places = CASE, CASE, numbers
    if isinstance(cases, Sequences):
        unit, along, places = "sequence", "step", np.arange(len(cases))
    likelihood = _group(
        {CASES: ((*_SAMPLE, unit), log_likelihoods.reshape(shape))},
        _sample_coords(solution) | {unit: numbers},
    )
    observed, predicted, coords = {}, {}, {}
    for v, (name, drawn) in enumerate(zip(model.variables, replicates, strict=True)):
        seen = cases.codes[v] != GAP
        if isinstance(cases, Sequences) and graph.at_step[-1, v] < 0:  # static, so it counts once
            seen &= cases.is_first
        if seen.any():
            dim = along if seen.all() else named(along, name)
            states = {"states": list(model.declared_states[name])} if graph.n_states[v] else {}
            coords[dim] = places[seen]
            observed[named(CASES, name)] = (dim, cases.values(graph, v)[seen], states)
            predicted[named(CASES, name)] = ((*_SAMPLE, dim), drawn[:, seen].reshape(shape), states)
    return {
        "log_likelihood": likelihood,
        "observed_data": _group(observed, coords),
        "posterior_predictive": _group(predicted, _sample_coords(solution) | coords),
    }


def _sample_coords(solution: Solution) -> dict[str, Any]:
    return {"chain": np.arange(solution.chains), "draw": np.arange(solution.draws)}


def _credit() -> dict[str, Any]:
    return {"inference_library": "dirinet", "inference_library_version": version("dirinet")}


def _group(
    variables: dict[str, Any], coords: dict[str, Any], attrs: dict[str, Any] | None = None
) -> "xr.DataTree":
    import xarray as xr

    return xr.DataTree(xr.Dataset(variables, coords, attrs or _credit()))
