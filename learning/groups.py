"""Cases that come in groups: the model that is fitted to them, and the posterior for a new group.

While a model is fitted, each grouping is one more variable: a parent of every node that has effects for it.
That fit is `Fitted.within`. Leaving the groupings and their effects out of it gives the posterior that users
ask, in which those nodes average over a new group, and which holds nothing about any one group.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.layout import Layout
from dirinet.core.network.model import Network
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.terms import AUTO
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.engine.data.groups import one_for_each
from dirinet.engine.data.reduction import Reduction, reduce_cases
from dirinet.learning.choice import with_nodes_chosen
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Block, Mixture, Pooled
from dirinet.posterior.fitted import Fitted, Prepared
from dirinet.posterior.problem import Problem

_FEWEST_SETS = 10


def for_reading(model: Network) -> Network:
    """With its groupings as variables whose states are still to be found."""
    if model.hidden or model.tied:
        raise DirinetError(
            "`groups=` cannot be used with hidden or tied variables. With few groups, make their column a "
            "variable and a parent instead."
        )
    return model._with_groupings(dict.fromkeys(model.groups))


def with_effects(read: Network, cases: Cases, *, is_survey: bool) -> tuple[Network, Cases, tuple[str, ...]]:
    """The model to fit, its cases, and notes. A survey's groups only lessen its effective size."""
    cases = filled_within_groups(read, cases)
    model = read._with_groupings({})
    causes = {parent for parent, _ in model.arcs}
    given = model._named_covariates
    covariates = (
        given if given is not None else [n for n in model.variables if n in causes and not model.parents(n)]
    )
    effects = {
        name: () if is_survey else tuple(g for g in model.groups if _by_group(read, cases, name, g) is None)
        for name in model.variables
        if name not in covariates
    }
    regressions = {
        name: Logistic(terms=AUTO) for name, own in effects.items() if own and name not in model.nodes
    }
    for name in regressions.keys() & {key.table for key in model.priors}:
        raise DirinetError(
            f"With groups, {name!r} is a regression, so a prior on its table cannot apply. Remove that."
        )
    named = model._arguments()["nodes"] | regressions
    model = model.replace(nodes=named, covariates=covariates)
    model, notes = with_nodes_chosen(model, without_groupings(read, cases, model))
    nodes = dict(model.nodes)
    for name in effects.keys() & nodes.keys():
        if isinstance(node := nodes[name], Additive):
            nodes[name] = replace(node, groups=effects[name] if node.groups is None else node.groups)
        elif effects[name]:
            raise DirinetError(f"{name!r} is {node}, which has no effects for groups. Use Logistic().")
    model = model.replace(nodes=nodes)._with_groupings({name: read.states(name) for name in read.groups})
    _refuse_matched_outcomes(model, cases)
    return model, cases, notes


def note_on_groups(model: Network) -> str:
    sizes = ", ".join(f"{len(model.states(name)):,} of {name!r}" for name in model.groups)
    with_effects = [name for name, node in model.nodes.items() if getattr(node, "groups", None)]
    if not with_effects:
        return f"Cases come in groups ({sizes}), and count for less as far as they are alike within them."
    return (
        f"Cases come in groups ({sizes}), each with its own effect on {listing(with_effects)}. Answers are "
        "for a new group unless one is given. Other variables count for less as far as they are alike "
        "within groups."
    )


def filled_within_groups(model: Network, cases: Cases) -> Cases:
    """A variable that is constant within groups need be written only once for each."""
    cases = cases.take(np.arange(len(cases)))
    for grouping in model.groups:
        if len(gaps := np.flatnonzero(cases.codes[model._position(grouping)] == GAP)):
            raise DirinetError(
                f"The group of {cases.describe(int(gaps[0]))} is missing, in {grouping!r}. If it belongs to "
                "none, give it a label of its own."
            )
    parents = {parent for parent, _ in model.arcs}
    for v, name in enumerate(model.variables):
        for grouping in model.groups if (is_gap := cases.codes[v] == GAP).any() else ():
            groups = cases.codes[model._position(grouping)]
            seen = np.bincount(groups[~is_gap], minlength=groups.max() + 1)
            # Chance would not keep so many repeats alike.
            if (
                (own := _by_group(model, cases, name, grouping)) is None
                or (seen - 1).clip(0).sum() < _FEWEST_SETS
                or not np.ptp(own[np.flatnonzero(seen)])
            ):
                continue
            known = is_gap & (seen[groups] > 0)
            cases.assign(model._graph, v, known, own[groups[known]])
            if name in parents and len(
                open_cases := np.flatnonzero(is_gap & ~known & (np.bincount(groups)[groups] > 1))
            ):
                raise DirinetError(
                    f"{name!r} is constant within each {grouping!r}, and is missing for the whole group of "
                    f"{cases.describe(int(open_cases[0]))}. One gap cannot be shared by several cases. Give "
                    "those groups a state such as 'unknown', or leave the variable out."
                )
    return cases


def _by_group(model: Network, cases: Cases, name: str, grouping: str) -> np.ndarray | None:
    v = model._position(name)
    seen = cases.codes[v] != GAP
    return one_for_each(cases.values(model._graph, v)[seen], cases.codes[model._position(grouping), seen])


def _refuse_matched_outcomes(model: Network, cases: Cases) -> None:
    """In sets that were matched on the outcome, effects for the sets cannot stand for what they share."""
    for name, node in model.nodes.items():
        for grouping in (
            getattr(node, "groups", None) or () if not node.is_numeric and model.parents(name)[1:] else ()
        ):
            groups = cases.codes[model._position(grouping)]
            for state in range(len(model.states(name))):
                tallies = np.bincount(
                    groups, cases.frequencies * (cases.codes[model._position(name)] == state)
                )
                if len(tallies) >= 2 * _FEWEST_SETS and (tallies == 1).all():
                    raise DirinetError(
                        f"Every {grouping!r} has exactly one case of {name}={model.states(name)[state]}, as "
                        f"in a matched case-control study. Make {name!r} a parent of the exposure instead, "
                        "which has the same odds ratio."
                    )


def without_groupings(model: Network, cases: Cases, other: Network) -> Cases:
    """The cases with only the variables of the `other` model."""
    lines = list(map(model._position, other.variables))
    marks = None if cases.intervened is None else cases.intervened[lines]
    return replace(cases, codes=cases.codes[lines], intervened=marks)


def recoded(states: Mapping[str, Collection[str]], model: Network, cases: Cases) -> Cases:
    """The cases with their groups numbered as in other `states`. One that is not among those is a gap."""
    codes = cases.codes.copy()
    for name in model._groupings:
        place = {state: at for at, state in enumerate(states[name])}
        new = np.array([*(place.get(state, GAP) for state in model.states(name)), GAP])
        codes[model._position(name)] = new[codes[model._position(name)]]
    return replace(cases, codes=codes)


def together(old: Prepared, model: Network, summary: DataSummary, cases: Cases) -> Prepared:
    """With more cases, which were read for `model`. A group in both is one group."""
    assert old.cases is not None
    states = {
        name: [*dict.fromkeys([*old.network.states(name), *model.states(name)])] for name in model.groups
    }
    whole = old.network._with_groupings(states)
    parts = [
        (recoded(states, old.network, old.cases), old.summary.factor_beside(summary), old.summary),
        (recoded(states, model, cases), summary.factor_beside(old.summary), summary),
    ]
    first, second = (replace(own, weights=own.frequencies * factor) for own, factor, _ in parts)
    cases = filled_within_groups(whole, first + second)
    summary = parts[0][2].scaled(parts[0][1]) + parts[1][2].scaled(parts[1][1])
    problem = _problem_for(whole, old.problem, reduce_cases(whole, cases))
    return old._replace(model=whole, problem=problem, summary=summary, cases=cases)


def _problem_for(model: Network, other: Problem, data: Reduction) -> Problem:
    """With the prior of the `other`, which differs only in its groupings. Their tables are last."""
    sizes = [len(model.states(name)) for name in model._groupings]
    own = other.prior.select(np.arange(model._layout.n_rows - len(sizes)))
    prior = RowDistributions(
        starts_of([*np.diff(own.starts), *sizes]),
        np.append(own.kind, np.full(len(sizes), Kind.FIXED)),
        np.append(own.alpha, np.zeros(sum(sizes))),
        np.append(own.fixed, np.repeat(1 / np.array(sizes), sizes)),
        own.finite,
        own.pools,
    )
    return Problem(
        model._layout, prior, data, open_tables=tuple(set(other.open_tables) & set(model.variables))
    )


def for_groups(within: Fitted, given: Collection[str] = ()) -> Fitted:
    """The posterior in which only the `given` groupings are variables, and the others are new."""
    inner = within.network
    if not inner._groupings:
        return within
    assert within.cases is not None
    model = inner._with_groupings({name: inner.states(name) for name in inner.groups if name in given})
    kept = _places_kept(inner._layout, model._layout)
    cases = without_groupings(inner, within.cases, model)
    known = within.problem.data
    data = replace(
        reduce_cases(model, cases),
        counts=known.counts[kept[: model._layout.n_cells]],
        statistics=known.statistics,
    )
    solution = within.solution
    blocks = (_block_among(block, kept) for block in solution.blocks)
    solution = solution_of(
        _problem_for(model, within.problem, data), blocks, solution.entropy, solution.chains, solution.draws
    )
    return replace(within, model=model, solution=solution, cases=cases, within=within)


def _places_kept(inner: Layout, outer: Layout) -> Ints:
    places = [np.zeros(0, int), *(np.r_[inner.table(name).cells] for name in outer.names)]
    for start, whole, node in zip(inner.node_starts, inner.nodes, outer.nodes, strict=False):
        is_kept = np.ones(whole.size, bool)
        if isinstance(whole, Predicted) and isinstance(node, Predicted):
            for at in node.predictor.new:
                is_kept[whole.prior.blocks[at]] = False
        places.append(start + np.flatnonzero(is_kept))
    return np.concatenate(places)


def _block_among(block: Block, kept: Ints) -> Block:
    if isinstance(block, Pooled):
        return block.chains
    is_kept = np.isin(block.cells, kept)
    cells = np.searchsorted(kept, block.cells[is_kept])
    return (
        replace(block, cells=cells)
        if isinstance(block, Mixture)
        else replace(block, cells=cells, log_theta=block.log_theta[is_kept])
    )
