"""The plain PyMC model: the textbook's meta network, with a Dirichlet for each table over the raw cases.

It reads tables by their parents' values, and sums over gaps by listing every way to fill them. So it shares
neither the counting nor the elimination of the other routes, and can check them. It suits small problems.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Bools, Ints
from dirinet.core.data.cases import GAP, with_positive_weights
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network
from dirinet.core.network.variable_names import CASES, named
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.posterior.problem import Problem
from dirinet.models.observed_cases import observe_in_sum
from dirinet.models.row_variables import row_groups, start_at_possible_candidates, table_dims

_REMEDY = 'Use the compact model: form="compact", or `check` without `plain`.'


def plain_model(prepared: Prepared) -> pm.Model:
    """Each table is `P(name)`, and its complete cases are `cases(name)`.

    Weighted cases, and `cases_with_gaps`, add the sum of their log-likelihoods.
    """
    if not isinstance(network := prepared.model, Network):
        raise DirinetError(f"The plain model is for networks, and this is an HMM. {_REMEDY}")
    if prepared.cases is None:
        raise DirinetError(
            f"The plain model holds every case, and {prepared.summary.rows:,} are too many. {_REMEDY}"
        )
    cases = with_positive_weights(prepared.cases)
    weights, has_gap = cases.frequencies, (cases.codes == GAP).any(axis=0)
    natural = np.ones(cases.codes.shape, bool) if cases.intervened is None else ~cases.intervened
    with pm.Model(model=None) as model:
        tables = {table.name: _table(prepared.problem, table) for table in network._layout.tables}
        for v, name in enumerate(network.variables):
            if (chosen := natural[v] & ~has_gap).any():
                values = dict(zip(network.variables, cases.codes[:, chosen].astype(int), strict=True))
                p = tables[name][tuple(values[parent] for parent in network.parents(name))]
                if (weights[chosen] == 1).all():
                    pm.Categorical(named(CASES, name), p=p, observed=values[name])
                else:
                    log_p = pm.logp(pm.Categorical.dist(p=p), values[name])
                    observe_in_sum(named(CASES, name), (weights[chosen] * log_p).sum(), weights[chosen].sum())
        if has_gap.any():
            p = _incomplete(network, tables, cases.codes[:, has_gap], natural[:, has_gap])
            observe_in_sum("cases_with_gaps", (weights[has_gap] * pt.log(p)).sum(), weights[has_gap].sum())
    start_at_possible_candidates(model, prepared.problem)
    return model


def _table(problem: Problem, table: Table) -> Any:
    prior, name, dims, rows = problem.prior, named("P", table.name), table_dims(table), table.rows
    alpha = prior.alpha[table.cells].reshape(table.shape)
    if alpha.all() and not any(rows.start <= pool.rows[0] < rows.stop for pool in prior.pools):
        return pm.Dirichlet(name, a=alpha, dims=dims)
    theta = pt.as_tensor(prior.fixed[table.cells])
    own = np.arange(rows.start, rows.stop)
    for group in row_groups(problem.layout, prior, own, lambda size: named(f"rows_of_{size}", table.name)):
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
