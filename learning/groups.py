"""Cases that come in groups: the model that is fitted to them, and the posterior for a new group.

While a model is fitted, each grouping is one more variable: a parent of every node that has effects for it.
That fit is `Fitted.within`. Leaving the groupings and their effects out of it gives the posterior that users
ask, in which those nodes average over a new group, and which holds nothing about any one group.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.data.cases import GAP, Cases, family_places
from dirinet.core.data.survey_weights import design_effect
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.terms import AUTO
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.text import counted
from dirinet.engine.data.groups import SLIGHT, by_group, share_within
from dirinet.engine.data.reduction import Reduction, reduce_cases
from dirinet.learning.choice import open_nodes, with_nodes_chosen
from dirinet.learning.exact import solution_of
from dirinet.learning.levels import folded, with_levels
from dirinet.posterior.blocks import Block, Mixture, Pooled, Sample
from dirinet.posterior.fitted import Fitted, Prepared
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution

_FEWEST_SETS = 10
_ALIKE_WITHIN = 0.95


def refuse_groups(model: Model, what: str, remedy: str) -> None:
    """For work that would take each case for a group of its own. `what` is the subject of "… cannot"."""
    if model.groups:
        raise DirinetError(f"{what} cannot allow for the groups of {listing(model.groups)}. {remedy}")


def refuse_stray_groups(model: Model) -> None:
    for name in model.nodes:
        if strays := set(model._groups_of(name)) - set(model.groups):
            raise DirinetError(f"{name!r} has effects for {listing(strays)}. Add it to the model's `groups`.")


def for_reading[M: Model](model: M) -> M:
    """With its groupings as variables whose states are still to be found."""
    if model.hidden or model.tied:
        raise DirinetError(
            "`groups=` cannot be used with hidden or tied variables. With few groups, make their column a "
            "variable and a parent instead."
        )
    return model._with_groupings(dict.fromkeys(model.groups))


def covariates_of(model: Model) -> Sequence[str]:
    """They get effects only for their gaps. By default they are the causes that have none."""
    if not isinstance(model, Network):
        return ()
    if model._named_covariates is not None:
        return model._named_covariates
    causes = {parent for parent, _ in model.arcs} - {*model.decisions, *model.groups}
    return [
        name for name in model.variables if name in causes and not {*model.parents(name)} - {*model.groups}
    ]


def with_effects(read: Model, cases: Cases, *, is_survey: bool) -> tuple[Model, Cases, tuple[str, ...]]:
    """The model to fit, its cases, and notes. A survey's groups only lessen its effective size."""
    cases = filled_within_groups(read, cases)
    model = read._with_groupings({})
    effects = {name: () if is_survey else own for name, own in _varying(read, cases).items()}
    usual = Logistic(terms=AUTO if isinstance(model, Network) else ())
    covariates = covariates_of(model)
    regressions = {
        name: Logistic() if name in covariates else usual
        for name, own in effects.items()
        if own and name not in model.nodes
    }
    for name in regressions.keys() & {key.table for key in model.priors}:
        raise DirinetError(
            f"With groups, {name!r} is a regression, so a prior on its table cannot apply. Remove that."
        )
    model = model.replace(nodes=model._arguments()["nodes"] | regressions, covariates=covariates)
    chosen = set(open_nodes(model)) - set(covariates)
    groups = [cases.codes[read._position(name)] for name in read.groups]
    model, notes = with_nodes_chosen(model, without_groupings(read, cases, model), groups)
    nodes = dict(model.nodes)
    for name, node in model.nodes.items():
        if isinstance(node, Additive):
            if name in effects and node.groups is None:
                nodes[name] = node = replace(node, groups=effects[name])
            if name in chosen and node.groups and node.within is None:
                nodes[name] = replace(node, within=True)
        elif effects.get(name):
            raise DirinetError(f"{name!r} is {node}, which has no effects for groups. Use Logistic().")
    model = model.replace(nodes=nodes)
    if isinstance(model, Dynamic):
        model = _with_first_values(model, without_groupings(read, cases, model))
    model = model._with_groupings({name: read._states_of(name) for name in read.groups})
    _refuse_matched_outcomes(model, cases)
    return with_levels(model, cases), cases, notes


def _varying(model: Model, cases: Cases) -> dict[str, tuple[str, ...]]:
    """For each family that could have effects, the groupings within whose groups its child varies."""
    graph = model._graph
    covariates = covariates_of(model)
    whole = [name for name in covariates if (cases.codes[model._position(name)] != GAP).all()]
    found = {}
    for family, name in enumerate(model._family):
        if name not in {*whole, *model.decisions, *model.groups}:
            uses = cases.take(np.arange(len(cases))[family_places(graph, family, cases)[-1]])
            v = graph.child(family)
            found[name] = tuple(g for g in model.groups if by_group(model, uses, v, g) is None)
            if name in covariates and not any(_is_clustered(model, cases, v, g) for g in found[name]):
                del found[name]
    return found


def _is_clustered(model: Model, cases: Cases, v: int, grouping: str) -> bool:
    """Whether filling a covariate's gaps from other groups would be measurement error."""
    seen = cases.codes[v] != GAP
    values = cases.values(model._graph, v)[seen]
    groups = cases.codes[model._position(grouping), seen]
    columns = values[None] if model.variables[v] in model.numeric else values == np.unique(values)[:, None]
    weights = cases.frequencies[seen]
    is_alike = share_within(1.0 * columns, groups, weights).min() < _ALIKE_WITHIN
    return bool(is_alike and design_effect(values, weights, groups) > SLIGHT)


def _with_first_values(model: Dynamic, cases: Cases) -> Dynamic:
    """A group's effect has already shaped its first step, so the two are not independent. Later steps are
    therefore given the first values of their family (Wooldridge, 2005)."""
    structure = dict(model._parents)
    for name, family in model._last_families.items():
        if not (family.steps.start and model._groups_of(name)):
            continue
        if family.steps.start > 1:
            raise DirinetError(
                f"With groups, a lag can be only one step, and {name!r} has a longer one. Leave that out."
            )
        for variable in dict.fromkeys(m.variable for m in family.members if m.variable not in model.static):
            v = model._position(variable)
            firsts = cases.bounds[:-1][cases.codes[v, cases.bounds[:-1]] != GAP]
            if len(np.unique(cases.values(model._graph, v)[firsts])) > 1:
                structure[name] = tuple(dict.fromkeys([*structure[name], f"first({variable})"]))
    if np.diff(cases.bounds).max(initial=0) < 3 and model._graph.lags.max() > 0:
        raise DirinetError(
            "With only two steps, a group's level cannot be told from the effect of a lag. That takes three."
        )
    return model.replace(structure=structure)


def note_on_groups(model: Model) -> str:
    sizes = ", ".join(f"{len(model._states_of(name)):,} of {name!r}" for name in model.groups)
    with_effects = list(filter(model._groups_of, model.nodes))
    if not with_effects:
        return f"Cases come in groups ({sizes}), and count for less as far as they are alike within them."
    return (
        f"Cases come in groups ({sizes}), each with its own effect on {listing(with_effects)}. Answers are "
        "for a new group unless one is given. Other variables count for less as far as they are alike "
        "within groups."
    )


def notes_on_levels(model: Model) -> Iterator[str]:
    for name, node in model.nodes.items():
        for grouping, parents in getattr(node, "levels", {}).items():
            yield (
                f"The effects of {grouping!r} on {name!r} may go with each group's level of "
                f"{listing(parents)}, whose slopes therefore rest on differences within groups."
            )


def filled_within_groups(model: Model, cases: Cases) -> Cases:
    """With the gaps of each variable that is plainly constant within groups filled from its other values."""
    cases = cases.select(np.arange(len(cases.bounds) - 1))
    for grouping in model.groups:
        if len(gaps := np.flatnonzero(cases.codes[model._position(grouping)] == GAP)):
            raise DirinetError(
                f"The group of {cases.describe(int(gaps[0]))} is missing, in {grouping!r}. If it belongs to "
                "none, give it a label of its own."
            )
    parents = {parent.variable for family in model._family.values() for parent in family.parents}
    for (v, name), grouping in product(enumerate(model.variables), model.groups):
        if not (is_gap := cases.codes[v] == GAP).any():
            continue
        groups = cases.codes[model._position(grouping)]
        showing = np.bincount(groups[~is_gap], minlength=groups.max() + 1)
        if (
            name in parents
            and showing.max() == 1
            and showing[np.unique(groups[is_gap])].sum() >= _FEWEST_SETS
        ):
            raise DirinetError(
                f"{name!r} is written only once in each {grouping!r}, so nothing shows whether it varies "
                "within them. If it does not, write it in every row; if it does, leave it out."
            )
        if not is_constant(model, cases, v, grouping):
            continue
        fill_from(model, cases, v, grouping, cases)
        holders = groups[cases.bounds[:-1]] if model._graph.at_step[-1, v] < 0 else groups
        is_shared = (cases.codes[v] == GAP) & (np.bincount(holders)[groups] > 1)
        if name in parents and is_shared.any():
            raise DirinetError(
                f"{name!r} is constant within each {grouping!r}, and is missing for the whole group of "
                f"{cases.describe(int(is_shared.argmax()))}. One gap cannot be shared by several cases. Give "
                "those groups a state such as 'unknown', or leave the variable out."
            )
    return cases


def is_constant(model: Model, cases: Cases, v: int, grouping: str) -> bool:
    """Whether a variable differs between groups, and repeats within them more than chance could explain."""
    seen = cases.codes[v] != GAP
    tallies = np.bincount(cases.codes[model._position(grouping), seen])
    return (
        (tallies - 1).clip(0).sum() >= _FEWEST_SETS
        and by_group(model, cases, v, grouping) is not None
        and bool(np.ptp(cases.values(model._graph, v)[seen]))
    )


def fill_from(model: Model, cases: Cases, v: int, grouping: str, source: Cases) -> None:
    """Give a variable's gaps, in place, any value that their groups have in the `source`."""
    line = model._position(grouping)
    showing = np.flatnonzero((source.codes[v] != GAP) & (source.codes[line] != GAP))
    case_of = np.full(len(model._states_of(grouping)) + 1, -1)
    case_of[source.codes[line, showing]] = showing
    found = case_of[cases.codes[line]]
    chosen = (cases.codes[v] == GAP) & (found >= 0)
    cases.assign(model._graph, v, chosen, source.values(model._graph, v)[found[chosen]])


def _refuse_matched_outcomes(model: Model, cases: Cases) -> None:
    """In sets that were matched on the outcome, effects for the sets cannot stand for what they share."""
    for name, node in model.nodes.items() if isinstance(model, Network) else ():
        if node.is_numeric or not {parent.name for parent in model._family[name].parents} - {*model.groups}:
            continue
        for grouping, (code, state) in product(model._groups_of(name), enumerate(model._states_of(name))):
            groups = cases.codes[model._position(grouping)]
            tallies = np.bincount(groups, cases.frequencies * (cases.codes[model._position(name)] == code))
            if len(tallies) >= 2 * _FEWEST_SETS and (tallies == 1).all():
                raise DirinetError(
                    f"Every {grouping!r} has exactly one case of {name}={state}, as in a matched "
                    f"case-control study. Make {name!r} a parent of the exposure instead, which has the same "
                    "odds ratio."
                )


def without_groupings(model: Model, cases: Cases, other: Model) -> Cases:
    """The cases with only the variables of the `other` model, and their groups numbered as there."""
    lines = list(map(model._position, other.variables))
    codes = cases.codes[lines]
    for name in other._groupings:
        place = {state: at for at, state in enumerate(other._states_of(name))}
        new = np.array([*(place.get(state, GAP) for state in model._states_of(name)), GAP])
        codes[other._position(name)] = new[codes[other._position(name)]]
    return replace(
        cases, codes=codes, intervened=None if cases.intervened is None else cases.intervened[lines]
    )


def together(old: Prepared, more: Prepared) -> Prepared:
    """With `more` cases, whose problem plays no part. A group in both is one group."""
    model, _, _, summary, cases, _ = more
    assert old.cases is not None
    assert cases is not None
    each = {name: (old.model._states_of(name), model._states_of(name)) for name in model.groups}
    whole = old.model._with_groupings({name: [*dict.fromkeys([*a, *b])] for name, (a, b) in each.items()})
    first = without_groupings(old.model, old.cases, whole)
    second = without_groupings(model, cases, whole)
    factors = old.summary.factor_beside(summary), summary.factor_beside(old.summary)
    cases = replace(first, weights=first.frequencies * factors[0])
    cases = filled_within_groups(whole, cases + replace(second, weights=second.frequencies * factors[1]))
    before = _varying(old.model, old.cases)
    for name, groupings in _varying(whole, cases).items() if not summary.is_survey else ():
        if new := set(groupings) - {*before.get(name, ()), *whole._groups_of(name)}:
            raise DirinetError(
                f"{name!r} had no need of effects for {listing(new)}, but now it varies within them or has "
                "gaps. Fit all the cases at once. If different groups share a label, change that."
            )
    notes = tuple(
        f"The data sets share {counted(shared, 'label')} of {name!r}, and each is taken as one group."
        for name, (a, b) in each.items()
        if (shared := len({*a} & {*b}))
    )
    summary = old.summary.scaled(factors[0]) + summary.scaled(factors[1])
    whole = with_levels(whole, cases)
    problem = _problem_for(whole, old.problem, reduce_cases(whole, cases))
    return old._replace(model=whole, problem=problem, summary=summary, cases=cases, notes=notes)


def with_groups_numbered(prepared: Prepared) -> Prepared:
    """With numbers in place of the groups' labels."""
    if not (old := prepared.model)._groupings or prepared.cases is None:
        return prepared
    model = old._with_groupings({name: len(old._states_of(name)) for name in old.groups})
    problem = _problem_for(model, prepared.problem, reduce_cases(model, prepared.cases))
    return prepared._replace(model=model, problem=problem)


def _problem_for(model: Model, other: Problem, data: Reduction) -> Problem:
    """With the prior of the `other`, which differs only in its groupings. Their tables are last."""
    sizes = np.array([len(model._states_of(name)) for name in model._groupings], int)
    own = other.prior.select(np.arange(model._layout.n_rows - len(sizes)))
    prior = RowDistributions(
        starts_of([*np.diff(own.starts), *sizes]),
        np.append(own.kind, np.full(len(sizes), Kind.FIXED)),
        np.append(own.alpha, np.zeros(sizes.sum())),
        np.append(own.fixed, np.repeat(1 / sizes, sizes)),
        own.finite,
        own.pools,
    )
    return Problem(
        model._layout, prior, data, open_tables=tuple(n for n in other.open_tables if n in model._family)
    )


def for_groups(within: Fitted, given: Collection[str] = ()) -> Fitted:
    """The posterior in which only the `given` groupings are variables, and the others are new.

    A dict gives each one group, which is then its only state.
    """
    inner = within.model
    if not inner._groupings:
        return within
    assert within.cases is not None
    model = inner._with_groupings(
        {
            name: [given[name]] if isinstance(given, Mapping) else inner._states_of(name)
            for name in inner.groups
            if name in given
        }
    )
    kept = places_kept(inner, model)
    cases = without_groupings(inner, within.cases, model)
    lines = list(map(model._position, model._groupings))
    cases.codes[lines] = cases.codes[lines].clip(0)  # they only show what the tables rest on
    known = within.problem.data
    data = replace(
        reduce_cases(model, cases),
        counts=known.counts[kept[: model._layout.n_cells]],
        statistics=known.statistics,
    )
    problem = _problem_for(model, within.problem, data)
    solution = within.solution

    def outer(only_observes: bool) -> Fitted:
        blocks = (_unnamed(block_among(one, within, model, only_observes), inner) for one in solution.blocks)
        own = solution_of(problem, blocks, solution.entropy, solution.chains, solution.draws)
        found = replace(within, model=model, solution=own, cases=cases, within=within)
        return replace(_unnamed(found, inner), only_observes=only_observes)

    new = {*inner.groups} - {*given}
    differs = isinstance(model, Network) and any(
        new & {*node.level_places} for _, node in _predicted(inner).values()
    )
    return replace(outer(False), observing=outer(True) if differs else None)


def _unnamed[T](record: T, model: Model) -> T:
    """With no group's label in its notes, where one on convergence may name an effect."""
    effect = re.compile(rf"((?:{'|'.join(map(re.escape, model.groups))})(?:\[\d+\])?=).*?(?=['\"][,. ])")
    notes = getattr(record, "notes", ())
    cut = [Note(effect.sub(r"\1…", note)) if effect.search(note) else note for note in notes]
    return replace(cast(Any, record), notes=tuple(cut)) if notes else record


def as_seen_by(fitted: Fitted, solution: Solution) -> Solution:
    """The draws of another solution for `fitted.whole`, in the model of `fitted`."""
    if not fitted.within:
        return solution
    cells = fitted.within.problem.unknowns
    shape = (solution.chains, solution.draws)
    whole = Sample(cells, solution.log_theta(cells).reshape(len(cells), *shape), "draws")
    block = block_among(whole, fitted.within, fitted.model, fitted.only_observes)
    return solution_of(fitted.problem, [block], solution.entropy, *shape)


def places_kept(inner: Model, outer: Model) -> Ints:
    """Where each place in the `outer` model's point lies in the `inner` one's, which has all the groups."""
    layout = inner._layout
    is_kept = np.ones(layout.size, bool)
    for grouping in inner._groupings:
        groups = np.isin(inner._states_of(grouping), outer.declared_states.get(grouping, ()))
        is_kept[layout.table(grouping).cells] = groups
        for block in effect_blocks(inner, grouping):
            is_kept[block.places] = groups
    for start, node in _predicted(inner).values():
        for back, places in enumerate(node.level_places.values(), start=1):
            is_kept[start + np.r_[node.prior.scales.stop - back, places]] = False
    return np.flatnonzero(is_kept)


class Effects(NamedTuple):
    """One block of a node, in a model's point."""

    node: int
    lines: int
    scale: int
    """The place of its logarithm."""
    places: Ints
    """(lines × columns, groups)"""


def _predicted(model: Model) -> dict[int, tuple[int, Predicted]]:
    """Those of its nodes, each with its start in the point."""
    nodes = enumerate(zip(model._layout.node_starts.tolist(), model._layout.nodes, strict=False))
    return {i: (start, node) for i, (start, node) in nodes if isinstance(node, Predicted)}


def effect_blocks(model: Model, *groupings: str) -> Iterator[Effects]:
    for i, (start, node) in _predicted(model).items():
        for at, block in enumerate(node.predictor.blocks):
            if block.grouping in groupings:
                places = start + np.r_[node.prior.blocks[at]].reshape(-1, len(block.groups))
                yield Effects(i, node.prior.lines, start + node.prior.scales.start + at, places)


def block_among(block: Block, within: Fitted, outer: Model, only_observes: bool = False) -> Block:
    """A block of the posterior `within`, in the `outer` model."""
    if isinstance(block, Pooled):
        return block.chains
    inner = within.model
    kept = places_kept(inner, outer)
    is_kept = np.isin(block.cells, kept)
    cells = np.searchsorted(kept, block.cells[is_kept])
    if isinstance(block, Mixture):
        return replace(block, cells=cells)
    draws = block.log_theta[is_kept]
    for start, node in _predicted(inner).values():
        own = (start <= block.cells) & (block.cells < start + node.size)
        if node.level_places and own.any():
            assert within.cases is not None
            found = folded(inner, within.cases, node, block.log_theta[own], outer._groupings, only_observes)
            draws[own[is_kept]] = found[is_kept[own]]
    return replace(block, cells=cells, log_theta=draws)
