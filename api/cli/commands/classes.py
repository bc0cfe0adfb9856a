"""dirinet classes"""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from dirinet.cli import classes as shared
from dirinet.cli import options
from dirinet.cli.model_flags import Numeric
from dirinet.cli.output import finish, show, show_json, tell
from dirinet.cli.posteriors import Output
from dirinet.core.display.profiles import ClassCount, df_text, evidence_methods, goodness_text
from dirinet.core.errors import DirinetError
from dirinet.core.labels import position
from dirinet.core.text import text_table
from dirinet.core.validate import interval_tails, one_of
from dirinet.formats.tables import Reading, table_format, write_table

if TYPE_CHECKING:
    from dirinet.core.network.model import Network
    from dirinet.questions.classes.latent import Classes

_MOST_CELLS_SHOWN = 800


def command(
    data: options.Data,
    reading: Reading,
    classes: Annotated[
        str,
        typer.Option(
            "--classes",
            "-k",
            metavar="N|FROM-TO",
            help="The number of classes; or a range to compare, of which the lowest BIC is shown in full.",
        ),
    ] = "1-4",
    columns: shared.Columns = None,
    ignore: shared.Ignore = None,
    numeric: Numeric = None,
    covariance: Annotated[
        str, typer.Option(help="Of the numbers in a class: diag, tied, full, or auto for the lowest BIC.")
    ] = "auto",
    covariates: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,C", help="Columns that are no items, but set the shares of the classes."),
    ] = None,
    method: Annotated[str, typer.Option(help="ml or map, by EM; or bayes, the posterior mean.")] = "ml",
    prior: options.PriorText = None,
    intervals: Annotated[bool, typer.Option(help="Sample the posterior for intervals.")] = True,
    evidence: Annotated[
        str, typer.Option(help="The marginal likelihood in a comparison: auto, ais, cheeseman-stutz or none.")
    ] = "auto",
    membership: Annotated[
        Path | None, typer.Option(help="Write the data with each case's class here.")
    ] = None,
    output: Output = None,
    plot: shared.Plot = None,
    plot_shares: Annotated[
        Path | None, typer.Option(help="Draw the shares of the classes against each covariate here.")
    ] = None,
    report: options.Report = None,
    prob: options.Prob = 0.95,
    restarts: Annotated[int | None, typer.Option(help="Starts of EM. By default 50.")] = None,
    max_iter: Annotated[int, typer.Option(help="The most iterations of one start.")] = 10_000,
    draws: options.Draws = None,
    chains: options.Chains = 4,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Find latent classes: hidden kinds of case, each with its own profile of answers."""
    from dirinet.estimators._presentation import classes_report
    from dirinet.questions.classes.comparison import EVIDENCE_METHODS, compare, fitted_classes
    from dirinet.questions.classes.latent import STARTS
    from dirinet.questions.classes.model import checked_settings

    shared.check_plot(plot)
    shared.check_plot(plot_shares)
    if plot_shares and not covariates:
        raise DirinetError("--plot-shares draws the shares against covariates. Name some in --covariates.")
    if membership:
        table_format(membership)
    interval_tails(prob)
    one_of(evidence, EVIDENCE_METHODS, "evidence")
    counts = _counts(classes)
    starts = STARTS if restarts is None else restarts
    settings = checked_settings(
        method,
        options.parse_prior(prior),
        seed,
        restarts=starts,
        max_iter=max_iter,
        draws=draws,
        chains=chains,
        covariance=covariance,
        has_hidden_classes=True,
    )
    items = shared.read_chosen(data, columns, ignore, reading, numeric, covariates=covariates)
    given = _covariates(items.network, covariates)
    lines = compare(items, counts, settings, evidence, given) if len(counts) > 1 else []
    best = min(lines, key=lambda line: line.bic, default=None)
    if best and best.covariance:
        settings = replace(settings, covariance=best.covariance)
    model = fitted_classes(items, best.classes if best else counts[0], settings, given)
    shown = prob if intervals else None
    if membership:
        write_table(shared.beside_data(model, data, _membership_columns(model), reading), membership)
        tell(f"Wrote each case's class to {membership}.")
    shared.save_and_plot(model, output, plot, shown)
    if plot_shares:
        _plot_shares(model, plot_shares, shown)
    if as_json:
        files = {
            "membership": membership,
            "output": output,
            "plot": plot,
            "plot_shares": plot_shares,
            "report": report,
        }
        show_json(_json(model, shown) | {"comparison": lines} | files)
    else:
        show(lines and _comparison_text(lines), _text(model, shown))
    if report:
        classes_report(model, lines, report)
        tell(f"Wrote the report to {report}.")
    finish(model.converged and all(line.converged for line in lines))


def _counts(text: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*(?:(?:[-–:]|\.\.)\s*([0-9]{1,5})\s*)?", text)
    if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
        raise DirinetError(
            f"Cannot read --classes {text!r}. Give a number from 1 up, like 3, or a range, like 1-5."
        )
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _covariates(columns: "Network", flags: list[str] | None) -> list[str]:
    names = columns.variables
    what = "a column in use, as a covariate must be"
    return list(dict.fromkeys(names[position(name, names, what)] for name in options.names_in(flags)))


def _plot_shares(model: "Classes", path: Path, prob: float | None) -> None:
    from dirinet.estimators._presentation import share_plot
    from dirinet.reports.learning_curves import save_figure

    save_figure(share_plot(model, prob), path)
    tell(f"Drew the shares in {path}.")


def _membership_columns(model: "Classes") -> dict[str, Any]:
    likeliest = np.array(model.classes, object)[model.membership.argmax(axis=0)]
    likeliest[np.isnan(model.membership[0])] = None
    names = [f"P({model.name}={state})" for state in model.classes]
    return {f"likeliest {model.name}": likeliest, **dict(zip(names, model.membership, strict=True))}


def _comparison_text(lines: list[ClassCount]) -> str:
    rows: list[list[Any]] = [
        [
            line.classes,
            line.log_likelihood,
            line.parameters,
            f"{line.aic:.3f}",
            f"{line.bic:.3f}",
            f"{line.g_squared:.2f}".replace("nan", "-"),
            df_text(line.df),
            f"{line.entropy:.3f}".replace("nan", "-"),
            f"{line.log_marginal_likelihood:.2f}".replace("nan", "-")
            + (f" ± {line.error:.2f}" if line.error > 0 else ""),
            f"{line.smallest_share:.3f}",
            line.remark(lines),
        ]
        for line in lines
    ]
    header: list[Any] = [
        "classes",
        "log-likelihood",
        "parameters",
        "AIC",
        "BIC",
        "G²",
        "df",
        "entropy",
        "log P(D)",
        "smallest share",
        "",
    ]
    methods = evidence_methods(lines)
    if math.isnan(lines[0].df):  # there is no full table to test against
        header, *rows = ([*row[:5], *row[7:]] for row in (header, *rows))
    return f"{text_table(header, rows)}\nThe marginal likelihood P(D): {methods}."


def _text(model: "Classes", prob: float | None) -> str:

    shares = model.shares(prob)
    optimum = model.optimum
    entropy = f"; entropy {model.entropy:.3f}" if len(model.classes) > 1 else ""
    lines = [
        f"{model.title}; estimate: {model.estimate_name(prob)}.",
        f"Data: {model.prepared.summary}.",
        f"{model.likelihood_name} {model.log_likelihood:.4f}; {model.parameters:,} free parameters; "
        f"BIC (−2 LL + p log N) {model.bic:.3f}{entropy}.",
        f"AIC {model.aic:.3f}; G² {goodness_text(model.g_squared, model.df)}.",
        f"{optimum.n_best} of {len(optimum.objectives)} starts of EM reached the best value.",
        *(f"Note: {note}" for note in model.notes),
    ]
    if prob is not None:
        how = model.fitted.exactness
        prior = model.prepared.prior_name
        lines.append(
            f"Intervals are {100 * prob:g}% and equal-tailed, from the {how} posterior. Prior: {prior}."
        )
    if (
        n_cells := model.problem.layout.n_cells + 2 * len(model.numbers) * len(model.classes)
    ) > _MOST_CELLS_SHOWN:
        profiles = f"The profiles have {n_cells:,} cells: see --json, --plot or --report."
    else:
        rows = [
            [
                "" if s else profile.name,
                state,
                *(shared.cell_text(profile, c, s) for c in range(len(model.classes))),
            ]
            for profile in model.profiles(prob)
            for s, state in enumerate(profile.states)
        ]
        profiles = text_table(["item", "state", *(f"class {name}" for name in model.classes)], rows, left=2)
    paragraphs = ["\n".join(lines), shared.shares_text(shares, model.classes), profiles]
    if records := _coefficients(model, prob):
        header = [key for key in records[0] if key != "mean"]
        table = text_table(header, [[record[key] for key in header] for record in records], left=2)
        paragraphs.append(f"Log odds of each class against class 1:\n{table}")
    return "\n\n".join(paragraphs)


def _coefficients(model: "Classes", prob: float | None) -> list[dict[str, Any]]:
    from dirinet.estimators._presentation import coefficient_records

    return coefficient_records(model, prob) if model.covariates and len(model.classes) > 1 else []


def _json(model: "Classes", prob: float | None) -> dict[str, Any]:
    return {
        "classes": len(model.classes),
        "method": model.settings.method,
        "data": vars(model.prepared.summary),
        "prior": model.prepared.prior_name,
        "log_likelihood": model.log_likelihood,
        "free_parameters": model.parameters,
        "aic": model.aic,
        "bic": model.bic,
        "g_squared": model.g_squared,
        "df": model.df,
        "entropy": model.entropy,
        "starts": len(model.optimum.objectives),
        "best_starts": model.optimum.n_best,
        "identified": not model.doubts,
        "prob": prob,
        "interval": prob and "equal-tailed",
        "shares": shared.shares_json(model.shares(prob), model.classes),
        "profiles": [record for profile in model.profiles(prob) for record in profile.records(model.classes)],
        **shared.covariances_json(model),
        "covariates": model.covariates,
        "coefficients": _coefficients(model, prob),
        "converged": model.converged,
        "notes": model.notes,
    }
