"""What the two models show, as text, plots and reports, for the estimators and the commands alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dirinet.core.atomic import PathLike
from dirinet.core.display.profiles import ClassCount, Validation, evidence_methods, goodness_text
from dirinet.core.errors import DirinetError, is_warning, warnings_in
from dirinet.estimators._class_fit import ClassFit
from dirinet.estimators._classes import Classes
from dirinet.estimators._classifier import Classifier
from dirinet.questions.classes.shapes import COVARIANCES
from dirinet.reports.page import PROBABILITY, Facts, Grid, Panel, Part, Picture, remarks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROB = 0.95
_MOST_FEATURES = 25
_COMPARED = {
    "classes": ("classes", ""),
    "log_likelihood": ("log-likelihood", ".4f"),
    "parameters": ("parameters", ""),
    "aic": ("AIC", ".3f"),
    "bic": ("BIC", ".3f"),
    "g_squared": ("G²", ".2f"),
    "df": ("df", ",.9g"),
    "entropy": ("entropy", ".3f"),
    "log_marginal_likelihood": ("log P(D)", ".2f"),
    "error": ("±", ".2f"),
    "smallest_share": ("smallest share", ".3f"),
}
"""The header and the format of each column of a comparison."""


def title(model: ClassFit) -> str:
    if isinstance(model, Classifier):
        text = f"{'Tree-augmented naive' if model.tree else 'Naive'} Bayes for {model.name}"
    else:
        text = f"{len(model.classes)} latent class{'es' if len(model.classes) > 1 else ''}"
    covariance = model.settings.covariance
    return (
        f"{text}, with {COVARIANCES[covariance]}" if len(model.numbers) > 1 or covariance == "tied" else text
    )


def heading(model: ClassFit, prob: float | None) -> list[Part]:
    """For text. The notes come before any result."""
    found = facts(model, prob)  # which may sample, and so add notes
    others = (note for note in model.notes if not is_warning(note))
    return [title(model), *warnings_in(model.notes), *remarks(others), found]


def facts(model: ClassFit, prob: float | None) -> Facts:
    values = {
        "Estimate": model.method_name(prob),
        "Data": str(model.prepared.summary),
        "Prior": model.prepared.prior_name,
    }
    if prob is not None:
        values["Intervals"] = f"{100 * prob:g}% and equal-tailed, from the {model.fitted.exactness} posterior"
    if isinstance(model, Classes):
        given = f" given {', '.join(model.covariates)}" if model.covariates else ""
        where = f" at the {model.estimate.method.upper()} estimate" if model.draws(prob).solution else ""
        optimum = model.optimum
        values |= {
            f"Log-likelihood{given}{where}": f"{model.log_likelihood:.4f}",
            "BIC (−2 LL + p log N)": f"{model.bic:,.3f}, with {model.parameters:,} free parameters",
            "AIC (−2 LL + 2p)": f"{model.aic:,.3f}",
            "G²": goodness_text(model.g_squared, model.df),
            "Starts of EM": f"{optimum.n_best} of {len(optimum.objectives)} reached the best value",
        }
        if len(model.classes) > 1:
            values["Entropy"] = f"{model.entropy:.3f}"
    return Facts(values)


def shares_grid(model: ClassFit, prob: float | None) -> Grid:
    columns = [name for name in ("share", "lower", "upper") if prob is not None or name == "share"]
    rows = list(zip(model.classes, *model.shares(prob).values[..., 0], strict=True))
    return Grid([model.name, *columns], rows, formats=dict.fromkeys(columns, PROBABILITY))


def information_grid(model: Classifier) -> Grid:
    rows = [
        [name, *([", ".join(model.model.parents(name)[1:])] if model.tree else []), bits]
        for name, bits in model.information.items()
    ]
    columns = ["feature", *(["also depends on"] if model.tree else []), "bits"]
    caption = "What each feature tells about the class by itself."
    return Grid(
        columns,
        rows,
        caption,
        {"bits": ".4f"},
        most_rows=_MOST_FEATURES,
        rest="`dirinet classify --json` has all.",
    )


def confusion_grid(validation: Validation, classes: Sequence[str]) -> Grid:
    columns = [f"predicted {name}" for name in classes]
    rows = [(name, *counts.round(1)) for name, counts in zip(classes, validation.confusion, strict=True)]
    return Grid(["true class", *columns], rows, formats=dict.fromkeys(columns, ",.12g"))


def comparison_grid(lines: Sequence[ClassCount]) -> Grid:
    """Without the columns that say nothing, such as G² where there is no full table."""
    best = min(lines, key=lambda line: line.bic)
    fields = [name for name in _COMPARED if any(abs(getattr(line, name)) > 0 for line in lines)]
    return Grid(
        [*(_COMPARED[name][0] for name in fields), ""],
        [[*(getattr(line, name) for name in fields), line.remark(lines)] for line in lines],
        f"The marginal likelihood P(D): {evidence_methods(lines)}.",
        formats=dict(_COMPARED.values()),
        marks=[
            ("good" if line is best else "") if line.identified and line.converged else "warning"
            for line in lines
        ],
    )


def coefficient_records(model: Classes, prob: float | None) -> list[dict[str, Any]]:
    """By class after the first, and by term of the covariates, if there are any."""
    if not model.covariates or len(model.classes) == 1:
        return []
    columns = model.coefficients(prob)
    return [
        {"class": own.given[0][1] if own.given else model.classes[1], "term": own.term}
        | {name: float(values[i]) for name, values in columns.items()}
        for i, own in enumerate(model.model._layout.node(model.name).labels)
    ]


def coefficients_grid(model: Classes, prob: float | None) -> Grid | None:
    if not (records := coefficient_records(model, prob)):
        return None
    columns = [name for name in records[0] if name != "mean"]
    rows = [[record[name] for name in columns] for record in records]
    return Grid(columns, rows, "Log odds against class 1.", formats=dict.fromkeys(columns, ".4g"))


def profile_plot(model: ClassFit, prob: float | None) -> "Figure":
    """Features come in order of what they tell about the class, and items in their own order."""
    from dirinet.reports.profiles import MOST_PROFILES, profile_figure

    names = list(model.information)[:MOST_PROFILES]
    is_latent = isinstance(model, Classes)
    if is_latent:
        names.sort(key=model.model._position)
    shares = model.shares(prob).estimate[:, 0]
    classes = [
        f"{('class ' if is_latent else '')}{name} ({share:.0%})"
        for name, share in zip(model.classes, shares, strict=True)
    ]
    figure = profile_figure(model.profiles(prob, names), classes)
    if len(names) < len(model.information):
        figure.suptitle(f"The {len(names)} most telling of {len(model.information):,} variables", fontsize=9)
    return figure


def share_plot(model: Classes, prob: float | None) -> "Figure":
    from dirinet.reports.profiles import share_figure

    if not model.covariates:
        raise DirinetError("The shares can be drawn only against covariates. Give some (--covariates).")
    return share_figure(model.share_curves(prob), [f"class {name}" for name in model.classes])


def classes_report(
    model: Classes, lines: Sequence[ClassCount], path: PathLike, *, questions: Any = ()
) -> None:
    from dirinet._report import write_report
    from dirinet.reports import classes

    fit = Panel("How well they fit", [facts(model, _PROB)], is_open=False)
    before = [classes.classes_section([shares_grid(model, _PROB), _profile_picture(model), fit])]
    headline = classes.headline(model.shares(_PROB).estimate[:, 0], list(model.information), lines)
    if coefficients := coefficients_grid(model, _PROB):
        before.append(classes.covariates_section(coefficients, share_plot(model, _PROB)))
    if len(model.classes) > 1:
        weights = model.cases.frequencies
        before.append(
            classes.membership_section(model.membership[:, weights > 0], weights[weights > 0], model.classes)
        )
    if lines:
        before.append(classes.comparison_section(comparison_grid(lines), lines))
    lead = [*headline, *warnings_in(model.notes)]
    write_report(model.fitted, path, questions=questions, title=title(model), lead=lead, before=before)


def classifier_report(
    model: Classifier, validation: Validation | None, path: PathLike, *, questions: Any = ()
) -> None:
    from dirinet._report import write_report
    from dirinet.reports.classifier import accuracy_parts, features_section, validation_section

    before = [validation_section(validation, confusion_grid(validation, model.classes))] if validation else []
    before.append(
        features_section([shares_grid(model, _PROB), information_grid(model), _profile_picture(model)])
    )
    lead = [*(accuracy_parts(model.name, validation) if validation else ()), *warnings_in(model.notes)]
    write_report(model.fitted, path, questions=questions, title=title(model), lead=lead, before=before)


def _profile_picture(model: ClassFit) -> Picture:
    return Picture.of(profile_plot(model, _PROB), "The profile of each class.")
