"""Comparing numbers of latent classes."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dirinet.core.data.encoded import Encoded
from dirinet.core.display.profiles import ClassCount
from dirinet.core.errors import DirinetError, DirinetWarning, notify
from dirinet.core.progress import report_progress
from dirinet.core.validate import one_of, whole_number
from dirinet.learning.em import NoEstimate
from dirinet.questions.classes.latent import Classes
from dirinet.questions.classes.model import Settings
from dirinet.questions.classes.shapes import COVARIANCES

EVIDENCE_METHODS = ["auto", "ais", "cheeseman-stutz", "none"]
_SLOW_ANNEALING_ROWS = 1000


def compare(
    items: Encoded, counts: Iterable[int], settings: Settings, evidence: str, covariates: Sequence[str] = ()
) -> list[ClassCount]:
    """One line for each number of classes, fitted by maximum likelihood. One with no estimate is left out."""
    evidence = one_of(evidence, EVIDENCE_METHODS, "evidence")
    settings = replace(settings, method="ml")
    numbers = sorted({whole_number(n, "A number of classes") for n in counts})
    if not numbers:
        raise DirinetError("There are no numbers of classes to compare. Give some, like range(1, 5).")
    if evidence == "ais" and numbers[-1] > 1 and len(items.cases) >= _SLOW_ANNEALING_ROWS:
        notify(
            "With this many cases, each marginal likelihood can take minutes. For a quick approximation, "
            "give `evidence='cheeseman-stutz'` (--evidence cheeseman-stutz). BIC does not depend on it."
        )
    lines = list[ClassCount]()
    saturated = None
    for done, n in enumerate(numbers):
        report_progress("Comparing numbers of classes", done, len(numbers))
        try:
            model = _best(items, n, settings, covariates)
        except NoEstimate as error:
            if n == numbers[-1] and not lines:
                raise
            notify(f"The comparison has no line for {n} class{'es' if n > 1 else ''}. {error}")
            continue
        saturated = model.saturated = model.saturated if saturated is None else saturated
        for notice in (*model.doubts, *model._notices_about(model.optimum)):
            notify(f"With {model.title}: {notice}")
        lines.append(_line(model, evidence))
    report_progress("Comparing numbers of classes", len(numbers), len(numbers))
    return lines


def fitted_classes(
    items: Encoded, n_classes: int, settings: Settings, covariates: Sequence[str] = ()
) -> Classes:
    model = _best(items, n_classes, settings, covariates)
    for notice in model.warnings:
        notify(notice)
    return model


def _best(items: Encoded, n_classes: int, settings: Settings, covariates: Sequence[str]) -> Classes:
    """Under "auto", the covariance with the lowest BIC: else classes would be spent on mere correlation."""
    n_numbers = len(set(items.network.numeric) - set(covariates))
    covariances = [settings.covariance]
    if settings.covariance == "auto":
        differs = {"diag": True, "tied": n_numbers > 0 and n_classes != 1, "full": n_numbers > 1}
        covariances = [name for name in COVARIANCES if differs[name]]
    models = []
    errors = []
    for covariance in covariances:
        try:
            model = Classes(items, n_classes, replace(settings, covariance=covariance), covariates)
            with warnings.catch_warnings(
                action="ignore", category=DirinetWarning
            ):  # only the best one's count
                models.append((bool(model.optimum and model.lack_of_top), model.bic, model))
        except NoEstimate as error:
            errors.append(error)
    if not models:
        raise errors[0]
    return min(models, key=lambda found: found[:2])[2]


def _line(model: Classes, evidence: str) -> ClassCount:
    return ClassCount(
        len(model.classes),
        model.log_likelihood,
        model.parameters,
        model.bic,
        model.entropy,
        *model.evidence(evidence),
        float(model.shares(None).estimate.min()),
        model.optimum.n_best,
        not model.doubts,
        model.optimum.converged,
        model.aic,
        model.g_squared,
        model.df,
        model.settings.covariance if model.numbers else "",
    )
