"""The plain PyMC model: the textbook's meta network, with a Dirichlet for each table over the raw cases.

It reads tables by their parents' values, and sums over gaps by listing every way to fill them. So it shares
neither the counting nor the elimination of the other routes, and can check them. A gap in a number is one
more unknown. It suits small problems.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.gradient import disconnected_grad

from dirinet.core.arrays import Bools, Ints, counting
from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network
from dirinet.core.network.variable_names import CASES, named
from dirinet.engine.data.groups import counted
from dirinet.models.nodes import stated_coefficients, stated_distribution
from dirinet.models.observed_cases import observe_in_sum
from dirinet.models.row_variables import (
    is_one_dirichlet,
    row_groups,
    table_dims,
)
from dirinet.posterior.fitted import Prepared
from dirinet.posterior.problem import Problem

_REMEDY = 'Use the compact model: form="compact", or `check` without `plain`.'


def plain_model(prepared: Prepared) -> pm.Model:
    """A table is `P(name)`, a node `coefficients(name)`, and their complete cases are `cases(name)`.

    Weighted cases, and `cases_with_gaps`, add the sum of their log-likelihoods.
    """
    if not isinstance(network := prepared.model, Network):
        raise DirinetError(
            f"The plain model is for networks, and this is an HMM or another model over time. {_REMEDY}"
        )
    if prepared.cases is None:
        raise DirinetError(
            f"The plain model holds every case, and {prepared.summary.rows:,} are too many. {_REMEDY}"
        )
    cases = with_positive_weights(counted(network, prepared.cases))
    weights = cases.frequencies
    has_gap = (cases.codes == GAP).any(axis=0)
    natural = np.ones(cases.codes.shape, bool) if cases.intervened is None else ~cases.intervened
    with pm.Model(model=None) as model:
        owners = {table.name: _table(prepared.problem, table) for table in network._layout.tables}
        owners |= {node.name: stated_coefficients(node) for node in network._layout.nodes if node.size}
        for v, name in enumerate(network.variables):
            if (chosen := natural[v] & ~has_gap).any() and _owner(network, name) in owners:
                values = _values(network, cases.take(np.flatnonzero(chosen)))
                child = _distribution(network, owners, name, values)
                if (weights[chosen] == 1).all():
                    model.register_rv(
                        change_dist_size(child, chosen.sum()), named(CASES, name), observed=values[name]
                    )
                else:
                    log_p = pm.logp(child, values[name], warn_rvs=False)
                    observe_in_sum(named(CASES, name), (weights[chosen] * log_p).sum(), weights[chosen].sum())
        if has_gap.any():
            log_p = _incomplete(network, owners, cases.take(np.flatnonzero(has_gap)), natural[:, has_gap])
            observe_in_sum("cases_with_gaps", (weights[has_gap] * log_p).sum(), weights[has_gap].sum())
    return model


def _table(problem: Problem, table: Table) -> Any:
    prior = problem.prior
    name = named("P", table.name)
    dims = table_dims(table)
    if is_one_dirichlet(prior, table):
        return pm.Dirichlet(name, a=prior.alpha[table.cells].reshape(table.shape), dims=dims)
    theta = pt.as_tensor(prior.fixed[table.cells])
    for group in row_groups(problem.layout, prior, table):
        theta = theta[group.cells.ravel() - table.cells.start].set(group.theta.ravel())
    return pm.Deterministic(name, theta.reshape(table.shape), dims=dims)


def _owner(network: Network, name: str) -> str:
    """The variable whose table or coefficients this one uses."""
    return network._layout.tied.get(name, (name,))[0]


def _values(network: Network, cases: Cases) -> dict[str, Any]:
    return {
        name: cases.values(network._graph, v).astype(float if name in network.numeric else int)
        for v, name in enumerate(network.variables)
    }


def _distribution(network: Network, owners: Mapping[str, Any], name: str, values: Mapping[str, Any]) -> Any:
    """P(name | parents) in each case."""
    layout = network._layout
    own = owners[_owner(network, name)]
    parents = tuple(values[parent] for parent in network.parents(name))
    if layout.has_table(name):
        return pm.Categorical.dist(p=own[parents])
    return stated_distribution(layout.nodes[layout.node_index(name)], own, (*parents, values[name]))


def _incomplete(network: Network, owners: Mapping[str, Any], cases: Cases, natural: Bools) -> Any:
    """The log probability of each case: the sum, over the ways to fill its gaps, of a product of factors."""
    needed = _is_needed(network, cases, natural)
    counts = natural & needed
    case, filled = _ways_to_fill(network, np.where(needed, cases.codes, cases.codes.clip(0)))
    values = dict(zip(network.variables, filled, strict=True))
    for name in network.numeric:
        values[name] = _with_unknowns(network, name, cases, counts[network.variables.index(name)])[case]
    product = pt.ones(len(case))
    logs = pt.zeros(len(case))
    for v, name in enumerate(network.variables):
        if network._layout.has_table(name):
            cells = owners[_owner(network, name)][tuple(values[m] for m in (*network.parents(name), name))]
            product *= cells if counts[v].all() else pt.where(counts[v, case], cells, 1)
        elif _owner(network, name) in owners:
            log_p = pm.logp(_distribution(network, owners, name, values), values[name], warn_rvs=False)
            logs += pt.where(counts[v, case], log_p, 0)
    if not network.nodes:
        return pt.log(pt.zeros(len(cases))[case].inc(product))
    ways = np.bincount(case)  # densities may underflow, so each case's are divided by its largest
    largest = disconnected_grad(
        pt.full((ways.max(), len(cases)), -np.inf)[counting(ways), case].set(logs).max(0)
    )
    return largest + pt.log(pt.zeros(len(cases))[case].inc(product * pt.exp(logs - largest[case])))


def _is_needed(network: Network, cases: Cases, natural: Bools) -> Bools:
    """(variables, cases) false for a gap on which nothing observed depends: its factor sums to 1."""
    needed = cases.codes != GAP
    for v in network._graph.order[::-1]:
        for parent in network.parents(network.variables[v]):
            needed[network.variables.index(parent)] |= needed[v] & natural[v]
    return needed


def _ways_to_fill(network: Network, codes: Ints) -> tuple[Ints, Ints]:
    """For each way to fill the categorical gaps of a case: that case, and (variables, ways) its codes."""
    sizes = network._graph.n_states.clip(1)
    ways = np.where(codes == GAP, sizes[:, None], 1).astype(float).prod(axis=0)
    cells = ways.max() * len(ways) if network.nodes else ways.sum()
    enforce("step_cells", min(cells, 1e290) * len(sizes), "Listing every way to fill the gaps", _REMEDY)
    case = np.arange(codes.shape[1])
    filled = codes.astype(int)
    for v, size in enumerate(sizes):
        copies = np.where(filled[v] == GAP, size, 1)
        case = np.repeat(case, copies)
        filled = np.repeat(filled, copies, axis=1)
        gaps = filled[v] == GAP
        filled[v, gaps] = np.arange(gaps.sum()) % size
    return case, filled


def _with_unknowns(network: Network, name: str, cases: Cases, is_needed: Bools) -> Any:
    """(cases,) a variable's numbers. The gaps that are needed are `gaps(name)`, on the standard scale.

    That has no prior of its own, since its density is among the factors of its case.
    """
    layout = network._layout
    v = network.variables.index(name)
    node = layout.nodes[layout.node_index(name)]
    is_gap = cases.codes[v] == GAP
    numbers = np.where(is_gap, 0, cases.values(network._graph, v))
    if not len(at := np.flatnonzero(is_gap & is_needed)):
        return numbers
    if node.node.is_whole or (cases.frequencies[at] != 1).any():
        raise DirinetError(
            f"The plain model makes each gap in {name!r} a continuous unknown, so that cannot be a count, "
            f"and its case must have the weight 1. {_REMEDY}"
        )
    centre, spread = node.child.scale
    return pt.as_tensor(numbers)[at].set(centre + spread * pm.Flat(named("gaps", name), shape=len(at)))
