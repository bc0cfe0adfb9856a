"""Plots and reports of the two models, for the estimators and the commands alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dirinet.core.atomic import PathLike
from dirinet.core.display.profiles import ClassCount, Validation, goodness_text
from dirinet.core.errors import DirinetError
from dirinet.questions.classes.model import ClassModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dirinet.questions.classes.classifier import Classifier
    from dirinet.questions.classes.latent import Classes
    from dirinet.reports.page import Picture

_PROB = 0.95


def profile_plot(model: ClassModel, prob: float | None) -> "Figure":
    """Features come in order of what they tell about the class, and items in their own order."""
    from dirinet.reports.profiles import MOST_PROFILES, profile_figure

    names = list(model.information)[:MOST_PROFILES]
    is_latent = bool(model.model.hidden)
    if is_latent:
        names.sort(key=model.model._position)
    shares = model.shares(prob).estimate[:, 0]
    classes = [
        f"{('class ' if is_latent else '')}{name} ({share:.0%})"
        for name, share in zip(model.classes, shares, strict=True)
    ]
    figure = profile_figure(model.profiles(prob, names), classes)
    if len(names) < len(model.information):
        figure.supxlabel(f"The {len(names)} most telling of {len(model.information):,} variables", fontsize=9)
    return figure


def share_plot(model: "Classes", prob: float | None) -> "Figure":
    from dirinet.reports.profiles import share_figure

    if not model.covariates:
        raise DirinetError("The shares can be drawn only against covariates. Give some (--covariates).")
    return share_figure(model.share_curves(prob), [f"class {name}" for name in model.classes])


def coefficient_records(model: "Classes", prob: float | None) -> list[dict[str, Any]]:
    """By class after the first, and by term of the covariates."""
    columns = model.coefficients(prob)
    layout = model.problem.layout
    return [
        {"class": own.given[0][1] if own.given else model.classes[1], "term": own.term}
        | {name: float(values[i]) for name, values in columns.items()}
        for i, own in enumerate(layout.nodes[layout.node_index(model.name)].labels)
    ]


def classes_report(
    model: "Classes", comparison: Sequence[ClassCount], path: PathLike, *, questions: Any = ()
) -> None:
    from dirinet._report import write_report
    from dirinet.reports.classes import (
        classes_section,
        comparison_section,
        covariates_section,
        membership_section,
    )

    facts = {
        "Estimate": model.estimate_name(_PROB),
        model.likelihood_name: f"{model.log_likelihood:,.4f}",
        "BIC (−2 LL + p log N)": f"{model.bic:,.3f}, with {model.parameters:,} free parameters",
        "AIC (−2 LL + 2p)": f"{model.aic:,.3f}",
        "G²": goodness_text(model.g_squared, model.df),
        "Starts of EM": f"{model.optimum.n_best} of {len(model.optimum.objectives)} reached the best value",
    }
    if len(model.classes) > 1:
        facts["Entropy"] = f"{model.entropy:.3f}"
    shares = model.shares(_PROB)
    profiles = _profile_picture(model)
    before = [classes_section(shares, model.classes, profiles, facts, model.warnings)]
    if len(model.classes) > 1 and model.covariates:
        before.append(covariates_section(coefficient_records(model, _PROB), share_plot(model, _PROB)))
    if len(model.classes) > 1:
        weights = model.cases.frequencies
        before.append(
            membership_section(model.membership[:, weights > 0], weights[weights > 0], model.classes)
        )
    if comparison:
        before.append(comparison_section(comparison))
    write_report(model.fitted, path, questions=questions, title=model.title, before=before)


def classifier_report(
    model: "Classifier", validation: Validation | None, path: PathLike, *, questions: Any = ()
) -> None:
    from dirinet._report import write_report
    from dirinet.reports.classifier import features_section, validation_section

    before = [] if validation is None else [validation_section(validation, model.classes)]
    before.append(
        features_section(model.shares(_PROB), model.classes, model.information, _profile_picture(model))
    )
    write_report(model.fitted, path, questions=questions, title=model.title, before=before)


def _profile_picture(model: ClassModel) -> "Picture":
    from dirinet.reports.page import Picture

    caption = f"The profile of each class. Estimate: {model.estimate_name(_PROB)}."
    return Picture.of(profile_plot(model, _PROB), caption)
