"""Making a `Fitted`: from data, from an earlier fit and more data, or from several fits."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from dirinet.core.data.cases import MOST_CASES_KEPT, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.quadrature import usual_rule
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
    warnings = [
        note
        for node, own in zip(layout.nodes, solution.statistics, strict=True)
        for note in node.notes(own)
        if node.name not in solution.problem.model.covariates
    ]
    if solution.sampled and solution.sampled.method == "gibbs":
        pieces = pieces.take(np.flatnonzero(~walked(solution.problem)))
    if not pieces.are_exact:
        point = solution.mean_point[:, None]
        finer = partial(usual_rule, fineness=2)
        error = abs(
            pieces.weights @ (pieces.log_likelihoods(point) - pieces.log_likelihoods(point, finer))[:, 0]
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
    if any(one.model.groups for one in each):
        return _merged_groups(each, fits[0].sampling, rng)
    if all(one.cases is not None for one in each) and any(
        one.model._difference(each[0].model) for one in each
    ):
        each = [relinked(one, {}) for one in each]
    first = each[0]
    prepared = each[0]
    parts = [each[0].problem.data]
    for other in each[1:]:
        if difference := first.model._difference(other.model):
            raise DirinetError(
                f"These posteriors cannot be merged: {difference}. Fit them to one model that declares its "
                "states and cut points, such as the `.model` of the first."
            )
        if not _have_same_table_priors(first.problem, other.problem):
            names = f"{first.prior_name}; {other.prior_name}"
            raise DirinetError(
                f"These posteriors cannot be merged: their priors differ ({names}). Give each fit the same "
                "`prior`. The default pools thin tables, so it differs from Uniform()."
            )
        parts.append(_on_scales_of(first.problem, other.problem))
        prepared = _added(prepared, parts[-1], other.summary, other.cases)
    notes = [] if all(_have_same_node_priors(first, other) for other in each[1:]) else [_PRIORS_OF_THE_FIRST]
    if any(_are_same_cases(*pair) for pair in combinations(parts, 2)):
        notes.append(_COUNTED_TWICE)
    fitted = learn(settled_anew(prepared), fits[0].sampling, rng)
    return replace(fitted, notes=(*fitted.notes, *notes))


def _merged_groups(each: list[Prepared], sampling: Sampling, rng: np.random.Generator) -> Fitted:
    first, *others = (relinked(one, {}) for one in each)
    whole = first
    for other in others:
        a, b = (one.model._with_groupings({}) for one in (first, other))
        if difference := "their groups differ" if a.groups != b.groups else a._difference(b):
            raise DirinetError(
                f"These posteriors cannot be merged: {difference}. Fit them to one model, such as "
                "the `.model` of the first."
            )
        if first.prior_name != other.prior_name:
            raise DirinetError(
                f"These posteriors cannot be merged: their priors differ ({first.prior_name}; "
                f"{other.prior_name}). Give each fit the same `prior`."
            )
        assert other.cases is not None
        whole = with_more_groups(whole, other.model, other.summary, other.cases)
    return learn(settled_anew(whole), sampling, rng)


def with_more_groups(old: Prepared, model: Model, summary: DataSummary, cases: Cases) -> Prepared:
    """`together`, with a warning if the cases look like the old ones again."""
    assert old.cases is not None
    both = together(old, model, summary, cases)
    are_equal = (
        np.array_equal(old.cases.values(old.model._graph, v), cases.values(model._graph, v), equal_nan=True)
        for v in range(len(model.variables))
    )
    is_same = all(are_equal) and old.model.declared_states == model.declared_states
    return both._replace(notes=(*both.notes, _COUNTED_TWICE)) if is_same else both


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
    return (first.model.nodes, first.model.scales) == (second.model.nodes, second.model.scales)


def is_same_fit(first: Fitted, second: Fitted) -> bool:
    """Whether two fits have the same model, prior and data, and so differ at most in their draws."""
    a = first.problem
    b = second.problem
    if first.model._difference(second.model) or not a.prior.is_same_as(b.prior):
        return False
    return _have_same_node_priors(first, second) and a.data.is_same_as(b.data)


def updated(
    old: Prepared,
    data: Reduction,
    summary: DataSummary,
    cases: Cases | None,
    sampling: Sampling,
    rng: np.random.Generator,
) -> Fitted:
    """The fit with more cases, and a warning if they look like the old ones again."""
    fitted = learn(settled_anew(_added(old, data, summary, cases)), sampling, rng)
    notes = [_COUNTED_TWICE] if _are_same_cases(old.problem.data, data) else []
    return replace(fitted, notes=(*fitted.notes, *notes))


def settled_anew(prepared: Prepared) -> Prepared:
    """More cases may show more links and terms. Where they were too many to keep, the links stay."""
    if (cases := prepared.cases) is not None:
        prepared = prepared._replace(problem=replace(prepared.problem, prior=unpooled(prepared.problem)))
        prepared = relinked(prepared, links_for(prepared, cases))
    return with_pools(prepared)


def _are_same_cases(first: Reduction, second: Reduction) -> bool:
    return first.n_cases > 1 and first.is_same_as(second)


def _added(old: Prepared, data: Reduction, summary: DataSummary, cases: Cases | None) -> Prepared:
    """Two parts of a survey are first put on one scale, so that equal weights count alike."""
    new = old._replace(problem=replace(old.problem, data=data), summary=summary, cases=cases)
    old, new = (
        _scaled(old, old.summary.factor_beside(summary)),
        _scaled(new, summary.factor_beside(old.summary)),
    )
    data = new.problem.data
    summary = new.summary
    cases = new.cases
    kept = None
    if old.cases is not None and cases is not None and len(old.cases) + len(cases) <= MOST_CASES_KEPT:
        kept = old.cases + cases
    problem = replace(old.problem, data=old.problem.data + data)
    return old._replace(problem=problem, summary=old.summary + summary, cases=kept)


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
