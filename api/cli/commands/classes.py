"""dirinet classes"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli import classes as shared
from dirinet.cli import options
from dirinet.cli.model_flags import Numeric
from dirinet.cli.output import check_plot, finish, show, show_json, tell, write_figure
from dirinet.cli.posteriors import Output
from dirinet.core.display.profiles import MOMENTS, Profile
from dirinet.core.errors import DirinetError
from dirinet.core.validate import one_of
from dirinet.formats.tables import Reading, table_format, write_table
from dirinet.reports.page import Grid
from dirinet.reports.result import render_text

if TYPE_CHECKING:
    from dirinet.estimators._classes import Classes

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
    ordinal: Annotated[
        list[str] | None, typer.Option(metavar="A,B,C", help='The items whose numbers are in order, or "*".')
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
    from dirinet.estimators import _presentation
    from dirinet.estimators._class_fit import checked_settings
    from dirinet.estimators._classes import EVIDENCE_METHODS, STARTS, Items, compare, fitted_classes

    check_plot(plot)
    check_plot(plot_shares)
    if plot_shares and not covariates:
        raise DirinetError("--plot-shares draws the shares against covariates. Name some in --covariates.")
    if membership:
        table_format(membership)
    one_of(evidence, EVIDENCE_METHODS, "evidence")
    counts = _counts(classes)
    starts = STARTS if restarts is None else restarts
    settings = checked_settings(
        method, options.parse_prior(prior), seed, draws, chains, covariance, starts, max_iter
    )
    ordered = options.names_in(ordinal)
    chosen = shared.read_chosen(
        data, columns, ignore, reading, numeric, covariates=covariates, ordinal=ordered
    )
    items = Items.of(chosen, options.names_in(covariates), ordered)
    lines = compare(items, counts, settings, evidence) if len(counts) > 1 else []
    best = min(lines, key=lambda line: line.bic, default=None)
    if best and best.covariance:
        settings = settings._replace(covariance=best.covariance)
    model = fitted_classes(items, best.classes if best else counts[0], settings)
    shown = prob if intervals else None
    if membership:
        write_table(shared.beside_data(model, data, reading, model.membership), membership)
        tell(f"Wrote each case's class to {membership}.")
    shared.save_and_plot(model, output, plot, shown)
    if plot_shares:
        write_figure(_presentation.share_plot(model, shown), plot_shares, "shares")
    if as_json:
        files = {
            "membership": membership,
            "output": output,
            "plot": plot,
            "plot_shares": plot_shares,
            "report": report,
        }
        coefficients = _presentation.coefficient_records(model, shown)
        show_json(_json(model, shown) | {"coefficients": coefficients, "comparison": lines} | files)
    else:
        parts = [
            *_presentation.heading(model, shown),
            lines and _presentation.comparison_grid(lines),
            _presentation.shares_grid(model, shown),
            _profiles_grid(model, shown),
            _presentation.coefficients_grid(model, shown),
        ]
        show(render_text([part for part in parts if part]))
    if report:
        _presentation.classes_report(model, lines, report)
        tell(f"Wrote the report to {report}.")
    finish(model.converged and all(line.converged for line in lines))


def _counts(text: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*(?:(?:[-–:]|\.\.)\s*([0-9]{1,5})\s*)?", text)
    if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
        raise DirinetError(
            f"Cannot read --classes {text!r}. Give a number from 1 up, like 3, or a range, like 1-5."
        )
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _profiles_grid(model: "Classes", prob: float | None) -> Grid | str:
    n_cells = len(model.classes) * sum(
        len(model.model.declared_states.get(name, MOMENTS)) for name in model.features
    )
    if n_cells > _MOST_CELLS_SHOWN:
        return f"The profiles have {n_cells:,} cells: see --json, --plot or --report."
    rows = [
        ["" if s else profile.name, state, *(_cell_text(profile, c, s) for c in range(len(model.classes)))]
        for profile in model.profiles(prob)
        for s, state in enumerate(profile.states)
    ]
    return Grid(["item", "state", *(f"class {name}" for name in model.classes)], rows)


def _cell_text(profile: Profile, c: int, state: int) -> str:
    """Three decimals; or for a number, as many as show three digits of its standard deviation."""
    decimals = max(2 - math.floor(math.log10(profile.estimate[:, 1].min())), 0) if profile.is_numeric else 3
    text = f"{profile.estimate[c, state]:.{decimals}f}"
    if profile.lower is None or profile.upper is None:
        return text
    lower = profile.lower[c, state]
    upper = profile.upper[c, state]
    return f"{text} ({lower:.{decimals}f}{' to ' if lower < 0 else '–'}{upper:.{decimals}f})"


def _json(model: "Classes", prob: float | None) -> dict[str, Any]:
    figures = ("log_likelihood", "aic", "bic", "g_squared", "df", "entropy", "identified", "covariates")
    return {
        "classes": len(model.classes),
        "free_parameters": model.parameters,
        **{name: getattr(model, name) for name in figures},
        "starts": len(model.optimum.objectives),
        "best_starts": model.optimum.n_best,
        **shared.as_json(model, prob),
    }
