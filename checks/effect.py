"""An effect's two arms, by the best method that applies, with all that should be said of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.mending import with_needed_terms
from dirinet.checks.fit.missing_terms import unsearched
from dirinet.checks.identification import model_identification
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.priors.rows import Kind
from dirinet.core.text import counted
from dirinet.learning.covariates import linked_with
from dirinet.learning.groups import for_groups
from dirinet.learning.identifiability import firm_rows
from dirinet.posterior.fitted import Fitted
from dirinet.questions.effects.contrast import Contrast
from dirinet.questions.effects.correction import Correction
from dirinet.questions.effects.graph import is_identified
from dirinet.questions.effects.overlap import Balance, Overlap, balance_of, overlap_of
from dirinet.questions.effects.sample import Sample, Source
from dirinet.questions.effects.standardised import Averages, Standardised
from dirinet.questions.effects.study import study_of
from dirinet.questions.effects.weighting import Weighting
from dirinet.questions.time.unrolled import Unrolled

DOUBLY_ROBUST = "doubly robust"
G_FORMULA = "g-formula"
_FEW_CASES = 10
_NO_OUTCOMES = "an arm has no case at hand that shows the outcome"
_CAUSAL = (
    "The effect is causal only if the graph is right: no common cause of the treatment and the outcome may "
    "be left out, and nothing adjusted for may be a result of the treatment."
)


class Analysis(NamedTuple):
    fitted: Fitted
    """The posterior that the arms are questions of. It may have the groups' effects, or more terms."""
    contrast: Contrast
    arms: tuple[Standardised, Standardised]
    method: str
    cases: float
    """In the population."""
    adjusted_for: tuple[str, ...]
    overlap: Overlap
    balance: list[Balance]
    sample: Sample
    warnings: tuple[Note, ...]
    account: tuple[str, ...]
    """How it was computed, in sentences."""
    uncorrected: "Analysis | None" = None
    """The g-formula of the model as it was written, where that differs."""

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.warnings, *self.account, _CAUSAL)


def analysis_of(fitted: Fitted, ask: Callable[[Fitted], Contrast], data: Source | None) -> Analysis:
    """Over the cases of `data`, or else over the fitted ones. `ask` puts the question to a posterior."""
    contrast = ask(fitted)
    study = study_of(fitted, contrast)
    if study is None and data is None:
        raise DirinetError(
            "An effect is averaged over the sample's own cases, and this posterior does not hold them. Give "
            f"them as `data` (--data). {fitted.lack_of_cases}".strip()
        )
    if data is not None and _is_study(data, study, contrast, fitted.cases is not None):
        study = data if fitted.cases is None else study
        data = None
    for source in filter(None, (study, data)):
        _refuse_gaps_filled_blindly(fitted, contrast, source.cases)
    if fitted.model.groups:
        fitted = _with_own_groups(fitted, contrast, study, data)
        contrast = ask(fitted)
        study = study_of(fitted, contrast)
    unseen = model_identification(fitted).variables
    sample = Sample(contrast, study, data, contrast.positions_of(unseen), fitted.solution)
    weighting = Weighting.of(sample, fitted.solution.entropy, fitted.solution.n_draws)
    obstacle = _obstacle(sample, weighting)
    averages = Averages(sample, Correction(weighting) if weighting and not obstacle else None)
    overlap = overlap_of(sample, weighting)
    warnings = [*_unidentified(contrast, unseen), *overlap.warnings, *_few_cases(sample)]
    if obstacle == _NO_OUTCOMES and not overlap.warnings:
        remedy = " Give the fitted cases as `data` (--data)." if fitted.cases is None else ""
        warnings.append(f"It rests on the model of the outcome alone, since {obstacle}.{remedy}")
    plain = Analysis(
        fitted,
        contrast,
        averages.arms(is_corrected=False),
        G_FORMULA,
        sample.population_size,
        tuple(contrast.names(sample.covariates)),
        overlap,
        balance_of(sample, weighting.arm_weights() if weighting and not obstacle else None),
        sample,
        tuple(map(Note, [*warnings, *_one_sided(contrast)])),
        (*_account(sample), "It is the plain g-formula, which trusts the model of the outcome."),
    )
    if weighting and not obstacle:
        return plain._replace(
            arms=averages.arms(is_corrected=True),
            method=DOUBLY_ROBUST,
            warnings=tuple(map(Note, [*warnings, *_overruled_priors(fitted, contrast)])),
            account=(*_account(sample), weighting.account),
            uncorrected=plain,
        )
    return _with_terms(plain, ask, obstacle)


def _is_study(data: Source, study: Source | None, contrast: Contrast, is_at_hand: bool) -> bool:
    """Whether these are the fitted cases again, or can stand in for those that are not at hand."""
    shown = [contrast.treatment, *contrast.outcome.variables]
    if study is None or (study.cases.codes[shown] == GAP).any(axis=0).all():
        return not (is_at_hand or (data.cases.codes[shown] == GAP).any(axis=0).all())
    return len(data.cases) == len(study.cases) and all(
        np.array_equal(getattr(data.cases, part), getattr(study.cases, part), equal_nan=True)
        for part in ("codes", "frequencies", *(() if data.cases.numbers is None else ["numbers"]))
    )


def _with_own_groups(fitted: Fitted, contrast: Contrast, study: Source | None, data: Source | None) -> Fitted:
    """With each case's own effect for the groups that may confound the treatment, or that last over time."""
    if isinstance(contrast.network, Unrolled) and fitted.model.groups:
        if data:
            raise DirinetError(
                "With groups over time, an effect is for the fitted sequences. Leave `data` out."
            )
        return fitted.whole
    crossed = study.groupings_crossed_by(contrast) if study and not data else ()
    return for_groups(fitted.whole, crossed) if crossed else fitted


def _obstacle(sample: Sample, weighting: Weighting | None) -> str:
    """Why a model of who was treated cannot correct it, if so."""
    contrast = sample.contrast
    if contrast.is_dose:
        return "the treatment is a number"
    if len(contrast.treatments) > 1:
        return "the treatment is given at several steps"
    if sample.has_hidden:
        return "a confounder is hidden"
    if contrast.treatment not in sample.others:
        return "the treatment is hidden"
    if weighting is None or not weighting.arm_weights().any(axis=1).all():
        return _NO_OUTCOMES
    if min(map(sample.effective_units, 1.0 * (weighting.arm_weights() > 0) * sample.individuals)) < 1 + 1e-9:
        return f"an arm has only one {'group' if sample.groupings else 'case'}"
    return ""


def _with_terms(plain: Analysis, ask: Callable[[Fitted], Contrast], obstacle: str) -> Analysis:
    """The g-formula, from regressions that have the curves and interactions which the cases support."""
    contrast = plain.contrast
    fitted = plain.fitted
    layout = fitted.solution.layout
    families = dict.fromkeys(map(contrast.family_of, contrast.affected))
    names = [name for name in families if not layout.has_table(name)]
    how = f"It is the g-formula, with no correction by a model of who was treated, since {obstacle}."
    account = (*plain.account[:-1], how)
    if not names:
        return plain._replace(account=account)
    if fitted.cases is None:
        unchecked = Note(
            f"It trusts the model of {listing(names)} as written: without the fitted cases, missing curves "
            f"and interactions cannot be found. {fitted.lack_of_cases}".strip()
        )
        return plain._replace(account=account, warnings=(*plain.warnings, unchecked))
    mended, added = with_needed_terms(fitted, tuple(names))
    for name in names:
        account += tuple(unsearched(layout.node(name))) or (
            f"The cases called for {', '.join(added[name])} in the regression of {name}, which was fitted "
            "again."
            if name in added
            else f"The cases called for no further curve or interaction in the regression of {name}.",
        )
    if not added:
        return plain._replace(account=account)
    sample = plain.sample.for_contrast(ask(mended))
    return plain._replace(
        fitted=mended,
        contrast=sample.contrast,
        arms=Averages(sample, None).arms(is_corrected=False),
        account=account,
        uncorrected=plain,
    )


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


def _account(sample: Sample) -> list[str]:
    contrast = sample.contrast
    observed = contrast.names(sample.covariates)
    adjusted = f"Adjusted for {', '.join(observed)}" if observed else "Adjusted for nothing"
    summed = contrast.names(
        [*contrast.mediators, *(v for v in contrast.covariates if v not in sample.covariates)]
    )
    whose = " of the target population" if sample.is_target.any() else ""
    with_what = (
        f" {'nearest to' if sample.points else 'with'} {contrast.among}" if contrast.among.variables else ""
    )
    groups = ", ".join(own.axis.name for own in sample.groupings)
    cases = counted(round(sample.population_size, 1), "case")
    account = [
        f"{adjusted}, and averaged over the {cases}{whose}{with_what} by a Bayesian bootstrap"
        + (f" of whole groups ({groups})." if groups else ".")
        + (f" Summed out: {', '.join(summed)}." if summed else "")
    ]
    if isinstance(network := contrast.network, Unrolled) and len(contrast.treatments) > 1:
        account.append(f"The treatment is kept up from step {network.first_treated}.")
    if (
        unsure := (sample.first.cases.codes[contrast.among.variables] == GAP).any(axis=0)
        @ sample.cases.frequencies
    ):
        account.append(f"It leaves out {counted(round(unsure, 1), 'case')} with a gap in {contrast.among}.")
    if len(sample.completions) > 1:
        cases = counted(round(float(sample.cases.frequencies @ sample.is_filled), 1), "case")
        account.append(
            f"The gaps of {cases} are filled in {len(sample.completions)} times from the posterior, and the "
            "interval allows for that."
        )
    return account


def _few_cases(sample: Sample) -> list[str]:
    members = np.count_nonzero(sample.first.in_population)
    if sample.population_size >= _FEW_CASES or members == 1 or not sample.covariates:
        return []
    cases = counted(round(sample.population_size, 1), "case")
    return [f"It is averaged over only {cases}, so it may not hold for others."]


def _overruled_priors(fitted: Fitted, contrast: Contrast) -> list[str]:
    layout = fitted.solution.layout
    prior = fitted.problem.prior
    is_stated = firm_rows(prior) & (prior.kind == Kind.DIRICHLET) | np.isin(
        prior.kind, [Kind.FIXED, Kind.FINITE]
    )
    stated = [
        name
        for name in dict.fromkeys(map(contrast.family_of, contrast.affected))
        if (
            is_stated[layout.table(name).rows].any()
            if layout.has_table(name)
            else layout.node(name).node.options.get("priors")
        )
    ]
    return [
        f"The correction rests on the cases alone, so your priors for {listing(stated)} hardly move this "
        "effect. They count in `.uncorrected` (--uncorrected)."
    ] * bool(stated)


def _unidentified(contrast: Contrast, unseen: tuple[str, ...]) -> list[str]:
    treatment, *outcomes = contrast.names([contrast.treatment, *contrast.outcome.variables])
    if not unseen or is_identified(contrast.network, unseen, treatment, outcomes):
        return []
    return [
        f"The graph does not identify this effect: {listing(unseen)} is seldom or never observed, and "
        "confounds it. The answer rests on what the model and the prior assume of that."
    ]


def _one_sided(contrast: Contrast) -> list[str]:
    network = contrast.network
    treatment = contrast.names([contrast.treatment])[0]
    return [
        f"{name} is a noisy-OR, in which {treatment} can only add to the risk. So the interval cannot reach "
        '"no effect", and is no test of one. For that, use Logistic().'
        for name in contrast.names(contrast.affected)
        if name in network.nodes and network.nodes[name].is_one_sided and treatment in network.parents(name)
    ]
