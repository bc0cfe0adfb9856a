"""The dependence among a regression's covariates, which its graph leaves unsaid.

Where the cases clearly show some, the covariates get *links*: arcs that are no causes. A category gets a
table given earlier categories, and a number a Gaussian node given any earlier covariates. That is the general
location model (Olkin and Tate, 1961; Schafer, 1997), and with complete cases it keeps its closed form.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Floats, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import listing
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.reduction import Reduction, reduce_cases
from dirinet.learning.exact import solution_of
from dirinet.posterior.fitted import Fitted, Prepared
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution

type Links = dict[str, tuple[str, ...]]
"""By covariate, the others that it is given."""

MOST_CASES = 20_000
"""Links are looked for in about this many."""
_FALSE_LINKS = 0.01
"""The chance that independent covariates get any link; and the level of each further one."""
_CASES_A_ROW = 20
_MOST_PARENTS = 12


def links_among(model: Model, cases: Cases, names: Sequence[str], unchanged: Sequence[str] = ()) -> Links:
    """By forward selection, with score tests. Those that are to be `unchanged` get no parents.

    Categories come before numbers, and among each those with fewer gaps first, so that a gap is filled from
    all that is observed.
    """
    from scipy.special import chdtrc

    cases = cases.take(np.arange(0, len(cases), -(-len(cases) // MOST_CASES) or 1))
    seen = {name: cases.codes[model._position(name)] != GAP for name in names}
    names = sorted(names, key=lambda name: (name in model.numeric, name not in unchanged, -seen[name].sum()))
    columns = [_columns(model, cases, name) for name in names]
    starts = starts_of(list(map(len, columns)))
    design = np.vstack(columns)
    sizes = np.diff(starts)
    owner = np.repeat(np.arange(len(names)), np.diff(starts))
    is_number = np.isin(names, model.numeric)
    was_set = [cases.intervened is not None and cases.intervened[model._position(n)].any() for n in names]
    links = dict[str, tuple[str, ...]]()
    least_p = 1.0
    everywhere = _covariances(design, cases.frequencies)
    for at, name in enumerate(names):
        weights = cases.frequencies * seen[name]
        if name in unchanged or not sizes[at] or not weights.any():
            continue
        left = everywhere if seen[name].all() else _covariances(design, weights)
        left = left[: starts[at + 1], : starts[at + 1]]
        own = slice(starts[at], starts[at + 1])
        has_rows = not is_number[at] or model.nodes[name].is_whole
        is_open = ~np.array(was_set[:at], bool) & (sizes[:at] > 0) & ~(is_number[:at] & has_rows)
        chosen = list[int]()
        rows = 1
        while len(chosen) < _MOST_PARENTS:
            is_open &= ~(has_rows & (rows * (sizes[:at] + 1) * _CASES_A_ROW > weights.sum()) & (rows > 1))
            if not is_open.any():
                break
            squares = np.bincount(owner[: own.start], _shares_explained(left, own), at)
            freedom = np.maximum(sizes[:at] * sizes[at], 1)
            p = np.where(is_open, chdtrc(freedom, (weights.sum() - len(chosen) - 1) * squares), 1)
            best = int(np.lexsort((-squares / freedom, p))[0])
            if not p[best] < _FALSE_LINKS:
                break
            least_p = min(least_p, p[best])
            is_open[best] = False
            rows *= sizes[best] + 1
            chosen.append(best)
            part = slice(starts[best], starts[best + 1])
            left = left - left[:, part] @ np.linalg.pinv(left[part, part], 1e-9, hermitian=True) @ left[part]
        if chosen:
            links[name] = tuple(sorted((names[i] for i in chosen), key=model._position))
    return links if least_p * len(names) * (len(names) - 1) / 2 < _FALSE_LINKS else {}


def linked_with(model: Model, cases: Cases, names: Sequence[str], chosen: Collection[str]) -> list[str]:
    """The first family of links among the `names` that holds one of the `chosen`; or none."""
    families = ([*parents, child] for child, parents in links_among(model, cases, names).items())
    return next((family for family in families if set(family) & set(chosen)), [])


def _columns(model: Model, cases: Cases, name: str) -> Floats:
    """(columns, cases) a number, or the indicators of the states; uncorrelated, and 0 at a gap."""
    v = model._position(name)
    weights = cases.frequencies * (cases.codes[v] != GAP)
    if not weights.any():
        return np.zeros((0, len(cases)))
    if name in model.numeric:
        columns = np.nan_to_num(model._axes(name)[-1].standardised(cases.values(model._graph, v)))[None]
    else:
        columns = 1.0 * (cases.codes[v] == np.unique(cases.codes[v][weights > 0])[1:, None])
    columns = (
        (columns - np.average(columns, 1, weights)[:, None]) * (weights > 0) if len(columns) else columns
    )
    for grouping in set(model._groups_of(name)).intersection(model._groupings):  # its effects explain that
        groups = cases.codes[model._position(grouping)]
        for own in columns:
            means = np.bincount(groups, weights * own) / np.bincount(groups, weights).clip(1e-300)
            own -= means[groups] * (weights > 0)
    variances, directions = np.linalg.eigh(_covariances(columns, weights))
    varies = variances > 1e-12
    return (directions[:, varies] / np.sqrt(variances[varies])).T @ columns


def _covariances(columns: Floats, weights: Floats) -> Floats:
    shares = weights / max(weights.sum(), 1e-300)
    centred = columns - (columns @ shares)[:, None]
    return (centred * shares) @ centred.T


def _shares_explained(covariances: Floats, own: slice) -> Floats:
    """For each earlier column, its squared correlations with the `own` ones, added up (Pillai's trace)."""
    variances = np.diag(covariances)[: own.start]
    between = covariances[: own.start, own]
    values, vectors = np.linalg.eigh(covariances[own, own])
    explained = ((between @ vectors[:, values > 1e-9]) ** 2 / values[values > 1e-9]).sum(axis=1)
    return np.divide(explained, variances, out=np.zeros(own.start), where=variances > 1e-9)


def links_for(prepared: Prepared, sample: Cases) -> Links:
    """Those that the sample shows. A covariate keeps any node or prior that a link could not carry on."""
    model = prepared.model
    prior = prepared.problem.prior
    if not isinstance(model, Network) or len(model.covariates) < 2:
        return {}

    def is_unchanged(name: str) -> bool:
        if node := model.nodes.get(name):
            own = model._layout.nodes[model._layout.node_index(name)]
            options = node.options.keys() - {"resolution", "default", "groups"}
            return bool(options) or not (own.has_sums or own.groupings)
        has_prior = any(key.table == name for key in model.priors)
        return has_prior or prior.kind[model._layout.table(name).rows.start] != Kind.DIRICHLET

    return links_among(model, sample, model.covariates, list(filter(is_unchanged, model.covariates)))


def relinked(
    prepared: Prepared, links: Links, reduced: Callable[[Network], Reduction] | None = None
) -> Prepared:
    """With these links in place of its own. `reduced` reads the data again, if the cases were not kept."""
    if not isinstance(prepared.model, Network) or links == dict(prepared.model.links):
        return prepared
    model = prepared.model._with_links(links)
    if reduced:
        data = reduced(model)
    else:
        assert prepared.cases is not None
        data = reduce_cases(model, prepared.cases)
    problem = Problem(model._layout, _prior_for(model, prepared.problem), data, model.hidden)
    problem = replace(problem, open_tables=prepared.problem.open_tables)
    return prepared._replace(model=model, problem=problem)


def _prior_for(model: Network, problem: Problem) -> RowDistributions:
    """A covariate's exponents are divided among its table's rows, so its own shares keep their prior."""
    rows = [np.zeros(0, int)]
    factors = [np.zeros(0)]
    for table in model._layout.tables:
        old = problem.layout.table(table.name)
        is_same = [axis.name for axis in old.axes] == [axis.name for axis in table.axes]
        rows.append(np.r_[old.rows] if is_same else np.full(table.n_rows, old.rows.start))
        factors.append(np.full(table.cells.stop - table.cells.start, old.n_rows / table.n_rows))
    selected = problem.prior.select(np.concatenate(rows))
    return replace(selected, alpha=selected.alpha * np.concatenate(factors))


def note_on(links: Mapping[str, Sequence[str]]) -> str:
    linked = dict.fromkeys(name for child, parents in links.items() for name in (*parents, child))
    return f"The covariates {listing(linked)} depend on one another, so they have links, which are no causes."


# With complete covariates, the graph as written differs from the linked one only in a closed form


def has_complete_links(fitted: Fitted | Prepared) -> bool:
    model = fitted.model
    return (
        isinstance(model, Network)
        and bool(model.links)
        and not fitted.summary.gaps.keys() & set(model.covariates)
    )


def gain_of_links(fitted: Fitted | Prepared, measure: Callable[[Problem], float]) -> float:
    """What the links add to a measure such as a log-likelihood; 0 unless the covariates are complete."""
    if not has_complete_links(fitted):
        return 0.0
    return measure(_of_covariates(fitted, fitted.network.links)) - measure(_of_covariates(fitted, {}))


def covariates_alone(fitted: Fitted) -> Solution:
    """The posterior of each complete covariate by itself."""
    solution = fitted.solution
    return solution_of(_of_covariates(fitted, {}), (), solution.entropy, solution.chains, solution.draws)


def _of_covariates(fitted: Fitted | Prepared, links: Mapping[str, Sequence[str]]) -> Problem:
    """The part of the problem in the covariates that have links: with these, or summed over them."""
    whole = fitted.network
    problem = fitted.problem
    names = dict.fromkeys(name for child, parents in whole.links.items() for name in (*parents, child))
    model = Network(
        {name: links.get(name, ()) for name in names},
        {name: whole.declared_states[name] for name in names if name not in whole.numeric},
        nodes={name: whole.nodes[name] for name in names if name in whole.nodes},
        scales={name: whole.scales[name] for name in names if name in whole.numeric},
    )
    layout = model._layout
    counts = [np.zeros(0)]
    statistics = []
    for table in layout.tables:
        own = problem.data.counts[problem.layout.table(table.name).cells]
        counts.append(own.reshape(-1, table.cells.stop - table.cells.start).sum(axis=0))
    for node in layout.nodes:
        at = problem.layout.node_index(node.name)
        own = problem.data.statistics[at]
        is_summed = node.has_sums and not node.parents
        statistics.append(closed_forms_of(node).without_parents(own) if is_summed else own)
    data = Reduction(np.concatenate(counts), Pieces.none(model), problem.data.n_cases, tuple(statistics))
    return Problem(layout, _prior_for(model, problem), data)
