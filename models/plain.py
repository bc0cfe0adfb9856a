"""The plain PyMC model: the textbook's meta network, with a Dirichlet for each table over the raw cases.

It reads tables by their parents' values, and sums over gaps by listing every way to fill them. So it shares
neither the counting nor the elimination of the other routes, and can check them. It suits small problems.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network
from dirinet.core.posterior.alignment import aligned
from dirinet.core.posterior.blocks import Draws
from dirinet.core.posterior.fitted import Sampling
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.models.row_variables import named, row_groups, start_at_possible_candidates, table_dims
from dirinet.models.samplers.convergence import assess_convergence

_REMEDY = 'Use the compact model, form="compact".'


def plain_model(network: Network, prior: RowDistributions, cases: Cases) -> pm.Model:
    """Each table is `P(name)`, and its complete cases are `cases(name)`, weighted if they have weights."""
    weights = cases.frequencies
    natural = np.ones(cases.codes.shape, bool) if cases.intervened is None else ~cases.intervened
    has_gap = (cases.codes == GAP).any(axis=0)
    with pm.Model(model=None) as model:
        tables = {table.name: _table(model, network, prior, table) for table in network._layout.tables}
        for v, name in enumerate(network.variables):
            if (chosen := natural[v] & ~has_gap & (weights > 0)).any():
                values = dict(zip(network.variables, cases.codes[:, chosen].astype(int), strict=True))
                p = tables[name][tuple(values[parent] for parent in network.parents(name))]
                if (weights[chosen] == 1).all():
                    pm.Categorical(named("cases", name), p=p, observed=values[name])
                else:
                    log_p = pm.logp(pm.Categorical.dist(p=p), values[name])
                    pm.Potential(named("cases", name), (weights[chosen] * log_p).sum())
        if (chosen := has_gap & (weights > 0)).any():
            p = _incomplete(network, tables, cases.codes[:, chosen], natural[:, chosen])
            pm.Potential("cases_with_gaps", (weights[chosen] * pt.log(p)).sum())
    if prior.finite:
        start_at_possible_candidates(model, Problem(network._layout, prior, reduce_cases(network, cases)))
    return model


def _table(model: pm.Model, network: Network, prior: RowDistributions, table: Table) -> Any:
    name, dims, rows = named("P", table.name), table_dims(model, table), table.rows
    alpha = prior.alpha[table.cells].reshape(table.shape)
    if alpha.all() and not any(rows.start <= pool.rows[0] < rows.stop for pool in prior.pools):
        return pm.Dirichlet(name, a=alpha, dims=dims)
    theta = pt.as_tensor(prior.fixed[table.cells])
    own = np.arange(rows.start, rows.stop)
    for group in row_groups(network._layout, prior, own, lambda size: named(f"rows_of_{size}", table.name)):
        theta = theta[group.cells.ravel() - table.cells.start].set(group.theta.ravel())
    return pm.Deterministic(name, theta.reshape(table.shape), dims=dims)


def _incomplete(network: Network, tables: Mapping[str, Any], codes: Ints, natural: Bools) -> Any:
    """The probability of each case: the sum, over the ways to fill its gaps, of a product of cells."""
    sizes = np.array([len(network.states(name)) for name in network.variables])
    ways = np.where(codes == GAP, sizes[:, None], 1).astype(float).prod(axis=0).sum()
    enforce("step_cells", min(ways, 1e290) * len(sizes), "Listing every way to fill the gaps", _REMEDY)
    case, filled = np.arange(codes.shape[1]), codes.astype(int)
    for v, size in enumerate(sizes):
        copies = np.where(filled[v] == GAP, size, 1)
        case, filled = np.repeat(case, copies), np.repeat(filled, copies, axis=1)
        gaps = filled[v] == GAP
        filled[v, gaps] = np.arange(gaps.sum()) % size
    values, product = dict(zip(network.variables, filled, strict=True)), pt.ones(len(case))
    for v, name in enumerate(network.variables):
        cells = tables[name][tuple(values[member] for member in (*network.parents(name), name))]
        product *= cells if natural[v].all() else pt.where(natural[v, case], cells, 1)
    return pt.zeros(codes.shape[1])[case].inc(product)


def sample_plain(
    network: Network, prior: RowDistributions, cases: Cases, sampling: Sampling, rng: np.random.Generator
) -> Draws:
    """Draws of `prior.free_cells` from the plain model, by `pm.sample`. They are 1,000 a chain by default."""
    model, layout, draws = (
        plain_model(network, prior, cases.distinct()[0]),
        network._layout,
        sampling.draws or 1000,
    )
    report_progress("Compiling and sampling the plain model", 0, 1)
    options = {"target_accept": sampling.target_accept or 0.9} if model.continuous_value_vars else {}
    tree = quiet_sample(model, rng, sampling._replace(draws=draws), **options)
    report_progress("Compiling and sampling the plain model", 1, 1)
    tables = [
        tree.posterior[named("P", name)].to_numpy().reshape(sampling.chains, draws, -1)
        for name in layout.names
    ]
    theta: Floats = np.moveaxis(np.concatenate(tables, axis=-1), -1, 0)[prior.free_cells]
    problem = Problem(layout, prior, reduce_cases(network, cases), network.hidden)
    log_theta = np.ascontiguousarray(aligned(problem, prior.free_cells, log(theta)))
    stats = {
        name: tree.sample_stats[name].to_numpy()
        for name in ("diverging", "energy")
        if name in tree.sample_stats
    }
    convergence = assess_convergence(problem, log_theta, {}, stats.get("diverging"))
    reason = "the plain model" + ("; rows with finite priors take a discrete step" if prior.finite else "")
    return Draws(prior.free_cells, log_theta, "nuts", reason, convergence.converged, convergence.notes, stats)


def quiet_sample(model: pm.Model, rng: np.random.Generator, sampling: Sampling, **options: Any) -> Any:
    """`pm.sample` in this process, with no output. Ctrl-C is passed on, where PyMC would return a part."""
    suits_nutpie = not model.discrete_value_vars and sampling.tune != 0
    tree = pm.sample(
        model=model,
        draws=sampling.draws,
        tune=500 if sampling.tune is None else sampling.tune,
        chains=sampling.chains,
        cores=sampling.cores if suits_nutpie else 1,
        nuts_sampler="nutpie" if suits_nutpie else "pymc",
        random_seed=int(rng.integers(2**31)),
        quiet=True,
        compute_convergence_checks=False,
        **options,
    )
    if (tree.posterior.sizes["chain"], tree.posterior.sizes["draw"]) != (sampling.chains, sampling.draws):
        raise KeyboardInterrupt
    return tree
