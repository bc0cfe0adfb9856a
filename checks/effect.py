"""An effect's two arms, with all that should be said of it."""

from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.missing_terms import missing_terms, unsearched
from dirinet.checks.identification import model_identification
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, LimitError, Note, listing
from dirinet.core.text import counted
from dirinet.learning.covariates import linked_with
from dirinet.learning.terms import candidate_terms
from dirinet.posterior.fitted import Fitted
from dirinet.questions.effects.contrast import Contrast, chosen_cases, sample_of
from dirinet.questions.effects.graph import is_identified
from dirinet.questions.effects.overlap import Overlap, overlap_of
from dirinet.questions.effects.standardised import Population, Standardised

_FEW_CASES = 10


class Analysis(NamedTuple):
    contrast: Contrast
    arms: tuple[Standardised, Standardised]
    cases: float
    """In the population."""
    adjusted_for: tuple[str, ...]
    overlap: Overlap
    notes: tuple[str, ...]


def analysis_of(fitted: Fitted, contrast: Contrast, data: Cases | None) -> Analysis:
    """Over the cases of `data`, or else over the fitted ones."""
    sample = sample_of(contrast, fitted.cases if data is None else data, fitted)
    _refuse_gaps_filled_blindly(fitted, contrast, sample)
    chosen, left_out = chosen_cases(contrast, sample, contrast.among)
    population = Population(contrast, members := sample.take(np.flatnonzero(chosen)))
    unseen = model_identification(fitted).variables
    observed = [v for v in contrast.covariates if contrast.network.variables[v] not in unseen]
    subgroup = np.flatnonzero(chosen_cases(contrast, sample, contrast.subgroup)[0])
    overlap = overlap_of(
        contrast, sample.take(subgroup), chosen[subgroup], observed, fitted.solution.mean_point
    )
    wrong, unchecked = _wrong_regressions(fitted, contrast, sample if fitted.cases is None else fitted.cases)
    warnings = [*_unidentified(contrast, unseen), *wrong, *overlap.warnings, *_one_sided(contrast)]
    if members.total < _FEW_CASES and len(population.whole) + len(population.with_gaps) > 1:
        warnings.append(
            f"It is averaged over only {counted(members.total, 'case')}, so it may not hold for others."
        )
    arms = Standardised(population, 0), Standardised(population, 1)
    notes = (*map(Note, warnings), *_account(contrast, observed, members.total), *left_out, *unchecked)
    return Analysis(contrast, arms, members.total, tuple(contrast.names(observed)), overlap, notes)


def _refuse_gaps_filled_blindly(fitted: Fitted, contrast: Contrast, sample: Cases) -> None:
    """A network of tables keeps its graph, which may fill a confounder's gaps without the treatment."""
    network = contrast.network
    if network._named_covariates is not None:
        return
    names = contrast.names([contrast.treatment, *contrast.covariates])
    roots = [name for name in names if not network.parents(name) and name not in network.hidden]
    has_gaps = {
        name
        for name in roots
        if name in fitted.summary.gaps or (sample.codes[network._position(name)] == GAP).any()
    }
    if (
        has_gaps
        and not set(roots) <= set(network.covariates)
        and (linked := linked_with(network, sample, roots, has_gaps))
    ):
        raise DirinetError(
            f"{listing(linked)} depend on one another, but the graph takes them as independent. Their gaps "
            f"would be filled wrongly, and bias the effect. Fit again with `covariates={roots}` "
            "(--covariates), or with arcs among them."
        )


def _account(contrast: Contrast, observed: list[int], n_cases: float) -> list[str]:
    adjusted = f"Adjusted for {', '.join(contrast.names(observed))}" if observed else "Adjusted for nothing"
    summed = contrast.names([*contrast.mediators, *(v for v in contrast.covariates if v not in observed)])
    with_what = f" with {contrast.among}" if contrast.among.variables else ""
    return [
        f"{adjusted}, and averaged over the {counted(round(n_cases, 1), 'case')}{with_what} by a Bayesian "
        "bootstrap." + (f" Summed out: {', '.join(summed)}." if summed else ""),
        "The effect is causal only if the graph is right: no common cause of the treatment and the outcome "
        "may be left out, and nothing adjusted for may be a result of the treatment.",
    ]


def _unidentified(contrast: Contrast, unseen: tuple[str, ...]) -> list[str]:
    treatment, *outcomes = contrast.names([contrast.treatment, *contrast.outcome.variables])
    if not unseen or is_identified(contrast.network, unseen, treatment, outcomes):
        return []
    return [
        f"The graph does not identify this effect: {listing(unseen)} is seldom or never observed, and "
        "confounds it. The answer rests on what the model and the prior assume of that."
    ]


def _wrong_regressions(fitted: Fitted, contrast: Contrast, cases: Cases) -> tuple[list[str], list[str]]:
    """Warnings of the terms that the outcome and the mediators lack, and notes on those not checked."""
    warnings = []
    notes = list[str]()
    layout = fitted.solution.layout
    for v, name in zip(contrast.affected, contrast.names(contrast.affected), strict=True):
        if layout.has_table(name):
            continue
        node = layout.nodes[layout.node_index(name)]
        notes += unsearched(node)
        if not candidate_terms(node):
            continue
        if (cases.codes[v] == GAP).all():
            notes.append(f"The regression of {name} was not checked for missing terms: no case shows {name}.")
            continue
        try:
            found = missing_terms(fitted, name, cases)
        except LimitError as error:
            notes.append(f"The regression of {name} was not checked for missing terms. {error}")
        else:
            warnings += [f"{term.message} Until then this effect may be biased." for term in found]
    return warnings, notes


def _one_sided(contrast: Contrast) -> list[str]:
    network = contrast.network
    treatment = contrast.names([contrast.treatment])[0]
    return [
        f"{name} is a noisy-OR, in which {treatment} can only add to the risk. So the interval cannot reach "
        '"no effect", and is no test of one. For that, use Logistic().'
        for name in contrast.names(contrast.affected)
        if name in network.nodes and network.nodes[name].is_one_sided and treatment in network.parents(name)
    ]
