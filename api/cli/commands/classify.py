"""dirinet classify"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from dirinet._prediction import unweighted
from dirinet.cli import classes as shared
from dirinet.cli import options
from dirinet.cli.model_flags import Numeric
from dirinet.cli.output import check_plot, finish, show, show_json, show_table, tell
from dirinet.cli.posteriors import Output
from dirinet.core.data.cases import GAP
from dirinet.core.display.profiles import Validation
from dirinet.core.errors import DirinetError
from dirinet.core.labels import position
from dirinet.core.text import counted
from dirinet.core.validate import whole_number
from dirinet.formats.tables import Reading, read_cases, table_format, write_table
from dirinet.reports.result import render_text

if TYPE_CHECKING:
    import pandas as pd

    from dirinet.estimators._classifier import Classifier
    from dirinet.questions.classes.training import Training

_MOST_CLASSES_SHOWN = 12
_FOLDS = 5


def command(
    data: options.Data,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The column that holds the class.")],
    reading: Reading,
    predict: Annotated[
        str | None, typer.Option(metavar="NEW", help="Classify the cases in this file, and print them.")
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(help="Write the classified cases here: those of --predict, or else of DATA."),
    ] = None,
    columns: shared.Columns = None,
    ignore: shared.Ignore = None,
    numeric: Numeric = None,
    covariance: shared.Covariance = "diag",
    tree: Annotated[
        bool, typer.Option("--tree", help="Let each categorical feature depend on one other as well.")
    ] = False,
    method: Annotated[str, typer.Option(help="bayes, map or ml.")] = "bayes",
    prior: options.PriorText = None,
    folds: Annotated[int, typer.Option(help="Folds of cross-validation; 0 for none.")] = _FOLDS,
    intervals: Annotated[bool, typer.Option(help="Give posterior intervals.")] = True,
    unknown_as_gap: Annotated[
        bool, typer.Option("--unknown-as-gap", help="In NEW, treat values that DATA never had as gaps.")
    ] = False,
    output: Output = None,
    plot: shared.Plot = None,
    report: options.Report = None,
    prob: options.Prob = 0.95,
    draws: options.Draws = None,
    chains: options.Chains = 4,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Train a naive Bayes classifier, measure its accuracy, and classify new cases."""
    from dirinet.estimators import _presentation
    from dirinet.estimators._class_fit import checked_settings
    from dirinet.estimators._classifier import Classifier

    check_plot(plot)
    if predictions:
        table_format(predictions)
    folds = folds and whole_number(folds, "--folds, unless it is 0,", least=2)
    settings = checked_settings(method, options.parse_prior(prior), seed, draws, chains, covariance)
    model = Classifier(_training(data, target, columns, ignore, reading, numeric), settings, tree=tree)
    shown = prob if intervals else None
    table = None
    if predict or predictions:
        table = _classified(model, predict or data, shown, unknown_as_gap, reading)
    only_cases = table is not None and not predictions
    validation = model.validation(folds) if folds and (report or not only_cases) else None
    if table is not None and predictions:
        write_table(table, predictions)
        tell(f"Wrote {counted(len(table), 'classified row')} to {predictions}.")
    shared.save_and_plot(model, output, plot, shown)
    parts = [*_presentation.heading(model, shown), *_remarks(model)]
    if table is not None and only_cases:
        tell(render_text(parts))
        show_table(table, None, as_json)
    elif as_json:
        files = {"predictions": predictions, "output": output, "plot": plot, "report": report}
        show_json(_json(model, validation, shown) | files)
    else:
        parts += [_presentation.shares_grid(model, shown), _presentation.information_grid(model)]
        parts += [str(validation)] if validation else []
        if validation and len(model.classes) <= _MOST_CLASSES_SHOWN:
            parts.append(_presentation.confusion_grid(validation, model.classes))
        show(render_text(parts))
    if report:
        _presentation.classifier_report(model, validation, report)
        tell(f"Wrote the report to {report}.")
    finish(model.converged and (validation is None or validation.converged))


def _training(
    data: str,
    target: str,
    columns: list[str] | None,
    ignore: list[str] | None,
    reading: Reading,
    numeric: list[str] | None,
) -> "Training":
    from dirinet.questions.classes.training import Training

    network, cases, summary = shared.read_chosen(data, columns, ignore, reading, numeric, target=target)
    names = (*network.variables, *summary.unused_columns)
    if (name := names[position(target, names, f"a column of {data!r}")]) not in network.variables:
        raise DirinetError(f"The column {name!r} is ignored, or holds no label, so it cannot be the target.")
    return Training(network, name, cases, summary)


def _classified(
    model: "Classifier", data: str, prob: float | None, unknown_as_gap: bool, reading: Reading
) -> "pd.DataFrame":
    """New cases need no weights, and are cut as the training cases were."""
    from dirinet.estimators._class_fit import normalised

    sheet = reading.get("sheet") if data.lower().endswith((".xlsx", ".xlsm")) else None
    reading = {**unweighted(reading), "bins": None, "sheet": sheet}
    cases = read_cases(
        data, model.model, optional=[model.name], unknown_as_gap=unknown_as_gap, **reading
    ).cases
    probabilities = np.exp(normalised(model.possible_log_joints(cases)))
    bounds = () if prob is None else model.intervals(cases, prob)
    return shared.beside_data(model, data, reading, probabilities, bounds)


def _unlabelled(model: "Classifier") -> float:
    assert model.cases is not None
    return float(model.cases.frequencies[model.cases.codes[0] == GAP].sum())


def _remarks(model: "Classifier") -> list[str]:
    lines = []
    if unlabelled := _unlabelled(model):
        lines.append(f"Unlabelled cases used: {unlabelled:,.12g}.")
    if model.is_bayesian and model.fitted.solution.sampled:
        lines.append("Predictions are averages over draws, and so approximate.")
    elif model.is_bayesian and model.settings.covariance == "full":
        lines.append("Predictions for cases with gaps among the numbers may be averages over draws.")
    return lines


def _json(model: "Classifier", validation: Validation | None, prob: float | None) -> dict[str, Any]:
    measures = ("folds", "accuracy", "baseline", "log_loss", "confusion", "converged")
    return {
        "target": model.name,
        "classes": model.classes,
        "unlabelled": _unlabelled(model),
        "features": [
            {"name": name, "parents": model.model.parents(name), "bits": bits}
            for name, bits in model.information.items()
        ],
        "validation": validation and {name: getattr(validation, name) for name in measures},
        **shared.as_json(model, prob),
    }
