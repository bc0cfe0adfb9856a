"""The stated models in use: building one, running `pm.sample` on it, and reading its draws."""

import math
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.layout import Layout
from dirinet.core.network.variable_names import (
    COEFFICIENTS,
    TABLE,
    is_part_of_theta,
    named,
    node_coords,
    table_coords,
)
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.starts import scattered
from dirinet.models.compact import compact_model
from dirinet.models.plain import plain_model
from dirinet.models.row_variables import finite_choices, pool_subject
from dirinet.posterior.fitted import Prepared, Sampling
from dirinet.posterior.problem import Problem

FORMS = {"compact": compact_model, "plain": plain_model}

_TUNE = 500
_STATS = {
    "diverging": ("diverging",),
    "energy": ("energy",),
    "lp": ("lp", "logp"),
    "tree_depth": ("tree_depth", "depth"),
    "n_steps": ("n_steps",),
    "step_size": ("step_size",),
    "acceptance_rate": ("acceptance_rate", "mean_tree_accept"),
}
"""ArviZ's name for each statistic, and the names that samplers give it."""


class Origin(NamedTuple):
    """What a model was built from."""

    prepared: Prepared
    terms: frozenset[str]
    """The variables that made up its density then."""


def stated_model(prepared: Prepared, form: str) -> pm.Model:
    """Its variables carry their `Origin` in their tags, which `pm.do` and `pm.observe` copy."""
    model = FORMS[form](prepared)
    _start_at_possible_candidates(model, prepared.problem)
    origin = Origin(prepared, density_terms(model))
    for variable in model.named_vars.values():
        variable.tag.dirinet = origin
    return model


def _start_at_possible_candidates(model: pm.Model, problem: Problem) -> None:
    """Give the finite rows initial values that allow every case, if PyMC's own choice does not.

    That choice is each row's likeliest candidate. `pm.do` and `pm.observe` refuse a model with initial
    values.
    """
    prior = problem.prior
    theta = problem.prior.centre.copy()
    for row, finite in prior.finite.items():
        theta[prior.cells(row)] = finite.candidates[finite.log_weights.argmax()]
    if prior.finite and problem.data.expected_counts(log(theta))[0] == -np.inf:
        theta = np.exp(scattered(Conditionals(problem), np.random.default_rng(0)).log_theta)
        for row, finite in prior.finite.items():
            chosen = finite_choices(finite, theta[prior.cells(row), None])[0]
            model.set_initval(model[named("candidate", problem.layout.describe_row(row))], np.array(chosen))


def density_terms(model: pm.Model) -> frozenset[str]:
    """The random variables and potentials, and any table or coefficients that are now data."""
    tables = [variable for variable in model.data_vars if is_part_of_theta(variable.name)]
    return frozenset(variable.name for variable in (*model.basic_RVs, *model.potentials, *tables))


def origin_of(model: Any) -> Origin:
    variables = getattr(model, "named_vars", {}).values()
    if not (found := [v.tag.dirinet for v in variables if hasattr(v.tag, "dirinet")]):
        raise DirinetError(
            "`model` must be the PyMC model that `to_pymc` returned, or one that was made from it. To get it "
            "again, call `to_pymc` with the same model and data: nothing is compiled."
        )
    return found[0]


def uses_nutpie(model: pm.Model, sampling: Sampling) -> bool:
    """nutpie has no discrete steps, and cannot do without tuning. PyMC's own samplers serve then."""
    return not model.discrete_value_vars and sampling.tune != 0


def quiet_sample(model: pm.Model, rng: np.random.Generator, sampling: Sampling, **options: Any) -> Any:
    """`pm.sample` in this process, with no output. Ctrl-C is passed on, where PyMC would return a part."""
    if sampling.target_accept and model.continuous_value_vars:
        options["target_accept"] = sampling.target_accept
    tree = pm.sample(
        model=model,
        draws=sampling.draws,
        tune=_TUNE if sampling.tune is None else sampling.tune,
        chains=sampling.chains,
        cores=sampling.cores if uses_nutpie(model, sampling) else 1,
        nuts_sampler="nutpie" if uses_nutpie(model, sampling) else "pymc",
        random_seed=int(rng.integers(2**31)),
        quiet=True,
        compute_convergence_checks=False,
        **options,
    )
    first = tree.posterior[model.free_RVs[0].name]
    if first.shape[:2] != (sampling.chains, sampling.draws) or first.isnull().any():
        raise KeyboardInterrupt
    return tree


def theta_draws(posterior: Any, model: pm.Model, layout: Layout) -> Floats:
    """(size, chains, draws) the cells and then the nodes' coefficients, from a tree's posterior group."""
    parts = {named(TABLE, table.name): table_coords(table) for table in layout.tables}
    parts |= {named(COEFFICIENTS, node.name): node_coords(node) for node in layout.nodes if node.size}
    return np.concatenate(
        [_draws(posterior, model, name, coords) for name, coords in parts.items()], dtype=float
    )


def _draws(posterior: Any, model: pm.Model, name: str, coords: dict[str, tuple[str, ...]]) -> Floats:
    """(values, chains, draws) of one variable, with its axes and their labels matched by name."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    if name in model.named_vars and model[name] in model.data_vars:  # set by `pm.do`, and so never drawn
        return np.tile(model[name].eval(mode="FAST_COMPILE").reshape(-1, 1, 1), (1, *shape))
    if name not in posterior:
        raise DirinetError(
            f"The draws have no variable {name!r}. Sample the model with every table and node among "
            "`var_names`."
        )
    values = posterior[name]
    if set(values.dims) != {"chain", "draw", *coords}:
        raise DirinetError(
            f"{name!r} needs the dimensions {listing(coords)}, but has {listing(values.dims)}."
        )
    for dim, states in coords.items():
        if sorted(map(str, labels := values[dim].to_numpy())) != sorted(states):
            raise DirinetError(
                f"{dim!r} is {listing(labels)} in the draws, but {listing(states)} in the model. Give the "
                "model that they were drawn from."
            )
        values = values.assign_coords({dim: labels.astype(str)}).sel({dim: list(states)})
    return values.transpose(*coords, "chain", "draw").to_numpy().reshape(-1, *shape)


def shared_draws(posterior: Any, problem: Problem) -> Floats | None:
    """(parameters, chains, draws) the state of each pool in turn; None if some were not drawn."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    parts = [np.zeros((0, math.prod(shape)))]
    for pool in problem.prior.pools:
        roles = ("strength", "mean", "effects")[: 3 if pool.terms else 2]
        names = [named(role, pool_subject(problem.layout, pool)) for role in roles]
        if not all(name in posterior for name in names):
            return None
        strength, mean, *effects = (
            posterior[name].transpose(..., "chain", "draw").to_numpy().reshape(-1, math.prod(shape))
            for name in names
        )
        parts.append(pool.state(log(strength), log(mean), np.vstack([parts[0], *effects])))
    return np.concatenate(parts).reshape(-1, *shape)


def sampler_stats(tree: Any) -> dict[str, np.ndarray]:
    """Each (chains, draws), by ArviZ's names."""
    stats = tree["sample_stats"] if "sample_stats" in tree.children else {}
    return {
        ours: stats[theirs].transpose("chain", "draw").to_numpy()
        for ours, names in _STATS.items()
        for theirs in names
        if theirs in stats and set(stats[theirs].dims) == {"chain", "draw"}
    }
