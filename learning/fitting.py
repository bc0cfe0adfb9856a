"""Making a `Fitted`: from data, from an earlier fit and more data, or from several fits."""

from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from dirinet.core.data.cases import MOST_CASES_KEPT
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.kernels import unthreaded_products
from dirinet.core.network.model import Network
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import STRICT
from dirinet.engine.data.pieces import Withheld
from dirinet.engine.data.reduction import Reduction
from dirinet.engine.data.remote import STAYED, Remote
from dirinet.learning.covariates import links_for, note_on, relinked
from dirinet.learning.exact import matched_strengths
from dirinet.learning.groups import for_groups, note_on_groups, notes_on_levels, together
from dirinet.learning.identifiability import Identification, identification_notes, identification_of
from dirinet.learning.pooling import FEWEST_ROWS, unpooled, with_pools
from dirinet.learning.solve import refuse_if_imported, solve
from dirinet.posterior.fitted import MISSING_AT_RANDOM, Fitted, Prepared, Sampling
from dirinet.posterior.gaps import walked
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.posterior.symmetry import symmetries

_MOST_QUADRATURE_ERROR = 0.1
_NOTHING_SAMPLED = (
    "Nothing was sampled: every unknown row is finite and independent, so Bayes' rule is exact."
)
_COUNTED_TWICE = Note(
    "Two of the data sets that were combined have exactly the same counts. If they are the same cases, those "
    "are now counted twice, and every interval is too narrow."
)
_PRIORS_OF_THE_FIRST = (
    "The posteriors that were merged had set the nodes' priors by different data, and those of the first are "
    "kept. For a result that does not depend on their order, fit all with the `.model` of one."
)


@unthreaded_products()
def learn(prepared: Prepared, sampling: Sampling, rng: np.random.Generator) -> Fitted:
    if sampling.method == "pymc":
        from dirinet.learning.pymc_route import solve_by_pymc

        return described(prepared, solve_by_pymc(prepared, sampling, rng), sampling)
    return described(prepared, solve(prepared.problem, sampling, rng), sampling)


def described(prepared: Prepared, solution: Solution, sampling: Sampling) -> Fitted:
    """A solved problem with its notes."""
    model, problem, prior_name, summary, cases, chosen = prepared
    alike = dict.fromkeys(symmetry.variable for symmetry in symmetries(problem))
    found = identification_of(problem)  # a model that is identified through its priors is so on purpose
    said = identification_notes(found)
    unidentified, by_priors = ((), said) if found.is_by_priors else (said, ())
    is_unsampled = sampling.method in ("gibbs", "nuts") and not solution.sampled and problem.prior.finite
    warnings = (
        *([_NOTHING_SAMPLED] if is_unsampled else []),
        *_single_states(problem),
        *unidentified,
        *_node_warnings(solution),
        *(solution.sampled.notes if solution.sampled else ()),
    )
    notes = [*chosen, *summary.notes, *([MISSING_AT_RANDOM] if summary.gaps else [])]
    if isinstance(model, Network) and model.links:
        notes.append(note_on(model.links))
    if model.groups:
        notes += [note_on_groups(model), *notes_on_levels(model)]
    if alike:
        notes.append(
            f"The labels of {listing(alike)} are interchangeable. They are aligned across draws, and "
            "ordered from the largest class to the smallest."
        )
    fitted = Fitted(
        model, solution, prior_name, summary, sampling, cases, (*notes, *by_priors, *map(Note, warnings))
    )
    if isinstance(problem.data.pieces, Remote):
        return _off_the_cluster(fitted, found)
    return for_groups(fitted) if model.groups else fitted


def _off_the_cluster(fitted: Fitted, identification: Identification) -> Fitted:
    """The workers can let go of the cases, and need not be there for answers."""
    data = replace(fitted.problem.data, pieces=Withheld(fitted.model, STAYED))
    problem = replace(fitted.problem, data=data, digest=fitted.digest(None, identification))
    return replace(fitted, solution=replace(fitted.solution, problem=problem), lack_of_cases=STAYED)


def _node_warnings(solution: Solution) -> list[str]:
    """Of collinear terms and separation; and of numeric gaps that quadrature does not integrate well."""
    layout = solution.layout
    pieces = solution.problem.data.pieces
    if not layout.nodes:
        return []
    model = solution.problem.model
    firsts = model._family.keys() - {family.name for family in model._last_families.values()}
    warnings = [
        note
        for node, own in zip(layout.nodes, solution.statistics, strict=True)
        for note in node.notes(own)
        if node.name not in {*model.covariates, *firsts}  # the user did not choose their terms
    ]
    if solution.sampled and solution.sampled.method == "gibbs":
        pieces = pieces.take(np.flatnonzero(~walked(solution.problem)))
    if not pieces.are_exact:
        point = solution.mean_point[:, None]
        finer = partial(usual_rule, fineness=2)
        error = abs(
            pieces.weights
            @ (pieces.log_likelihoods(point, STRICT) - pieces.log_likelihoods(point, finer))[:, 0]
        )
        if error > _MOST_QUADRATURE_ERROR:
            warnings.append(
                "The gaps that enter a regression or a curved term are integrated out by "
                f"quadrature, which is rough here: a finer rule moves the log-likelihood by {error:.2g}. "
                "Use fewer such parents."
            )
    return warnings


def _single_states(problem: Problem) -> list[str]:
    """One warning for the variables whose data showed a single state, which leaves no room for another."""
    exempt = (*problem.hidden, *problem.model.groups)
    single = {v: s[0] for v, s in problem.layout.states.items() if len(s) == 1 and v not in exempt}
    if not single:
        return []
    (name, state), *others = single.items()
    also = f" The same holds for {listing(v for v, _ in others)}." if others else ""
    return [single_state_warning(name, state) + also]


def merged(fits: list[Fitted], rng: np.random.Generator) -> Fitted:
    """The fit to the cases of all, with the prior counted once. Nodes keep the priors of the first."""
    for fitted in fits:
        refuse_if_imported(fitted, "Merging")
    each = list(map(faded, fits))
    if all(one.cases is not None for one in each) and any(
        one.model._difference(each[0].model) for one in each
    ):
        each = [relinked(one, {}) for one in each]
    first, *others = each
    for other in others:
        _refuse_to_merge(first, other)
    others = [
        one._replace(problem=replace(one.problem, data=_on_scales_of(first.problem, one.problem)))
        for one in others
    ]
    fitted = learn_from_all([first, *others], fits[0].sampling, rng)
    notes = [] if all(_have_same_node_priors(first, other) for other in others) else [_PRIORS_OF_THE_FIRST]
    return replace(fitted, notes=(*fitted.notes, *notes))


def _refuse_to_merge(first: Prepared, other: Prepared) -> None:
    a, b = (one.model._with_groupings({}) if one.model.groups else one.model for one in (first, other))
    if difference := "their groups differ" if a.groups != b.groups else a._difference(b):
        raise DirinetError(
            f"These posteriors cannot be merged: {difference}. Fit them to one model that declares its "
            "states and cut points, such as the `.model` of the first."
        )
    is_named_alike = first.prior_name == other.prior_name
    if not (is_named_alike if a.groups else _have_same_table_priors(first.problem, other.problem)):
        raise DirinetError(
            f"These posteriors cannot be merged: their priors differ ({first.prior_name}; "
            f"{other.prior_name}). Give each fit the same `prior`. The default pools thin tables, so it "
            "differs from Uniform()."
        )


def _on_scales_of(first: Problem, other: Problem) -> Reduction:
    """The data of `other`. Its pieces hold raw numbers, so only its statistics change."""
    nodes = zip(other.layout.nodes, other.data.statistics, first.layout.nodes, strict=True)
    statistics = (own if old.axes == new.axes else old.rescaled(own, new.axes) for old, own, new in nodes)
    return replace(other.data, statistics=tuple(statistics))


def _have_same_table_priors(first: Problem, second: Problem) -> bool:
    def large(problem: Problem) -> set[str]:
        return {name for name in problem.open_tables if problem.layout.table(name).n_rows >= FEWEST_ROWS}

    return unpooled(first).is_same_as(unpooled(second)) and large(first) == large(second)


def _have_same_node_priors(first: Fitted | Prepared, second: Fitted | Prepared) -> bool:
    a, b = (one.model._with_groupings({}) if one.model.groups else one.model for one in (first, second))
    return (a.nodes, a.scales) == (b.nodes, b.scales)


def learn_from_all(parts: list[Prepared], sampling: Sampling, rng: np.random.Generator) -> Fitted:
    """With the model and prior of the first, and a warning if two look like the same cases."""
    fitted = learn(_settled_anew(reduce(together if parts[0].model.groups else _added, parts)), sampling, rng)
    notes = [_COUNTED_TWICE] if any(_are_same_cases(*pair) for pair in combinations(parts, 2)) else []
    return replace(fitted, notes=(*fitted.notes, *notes))


def _settled_anew(prepared: Prepared) -> Prepared:
    """More cases may show more links and terms. Where they were too many to keep, the links stay."""
    if (cases := prepared.cases) is not None:
        prepared = prepared._replace(problem=replace(prepared.problem, prior=unpooled(prepared.problem)))
        prepared = relinked(prepared, links_for(prepared, cases))
    return with_pools(prepared)


def _are_same_cases(first: Prepared, second: Prepared) -> bool:
    if not first.model.groups or first.cases is None or second.cases is None:
        return first.problem.data.n_cases > 1 and first.problem.data.is_same_as(second.problem.data)
    return first.model.declared_states == second.model.declared_states and all(
        np.array_equal(
            first.cases.values(first.model._graph, v), second.cases.values(second.model._graph, v), True
        )
        for v in range(len(first.model.variables))
    )


def _added(old: Prepared, new: Prepared) -> Prepared:
    """Two parts of a survey are first put on one scale, so that equal weights count alike."""
    old, new = (
        _scaled(old, old.summary.factor_beside(new.summary)),
        _scaled(new, new.summary.factor_beside(old.summary)),
    )
    kept = None
    if old.cases is not None and new.cases is not None and len(old.cases) + len(new.cases) <= MOST_CASES_KEPT:
        kept = old.cases + new.cases
    problem = replace(old.problem, data=old.problem.data + new.problem.data)
    return old._replace(problem=problem, summary=old.summary + new.summary, cases=kept)


def faded(fitted: Fitted, fade: float = 1.0) -> Prepared:
    """What the fit was made from, with each case at `fade` times its weight."""
    fitted = fitted.whole
    return _scaled(
        Prepared(fitted.model, fitted.problem, fitted.prior_name, fitted.summary, fitted.cases), fade
    )


def _scaled(prepared: Prepared, factor: float) -> Prepared:
    if factor == 1:
        return prepared
    problem = prepared.problem
    cases = prepared.cases
    if cases is not None and not factor:  # forgotten cases must not live on in a saved file
        cases = cases.select(np.zeros(0, int))
    return prepared._replace(
        problem=replace(problem, data=problem.data.scaled(factor)),
        summary=prepared.summary.scaled(factor),
        cases=None if cases is None else replace(cases, weights=cases.frequencies * factor),
    )


def mean_model(fitted: Fitted) -> Any:
    """The model with the Bayesian estimates as its tables, each row at the strength that has its variance."""
    solution = fitted.solution
    strengths = matched_strengths(fitted.solution)
    return fitted.model._with_theta(
        solution.mean_theta, {table.name: strengths[table.rows] for table in solution.layout.tables}
    )


def single_state_warning(name: str, state: str) -> str:
    return (
        f"{name} has only one state, {state!r}, so the model takes it as certain. If another is possible, "
        f"declare them all: states={{{name!r}: [{state!r}, ...]}}, or `states` in the model file."
    )
