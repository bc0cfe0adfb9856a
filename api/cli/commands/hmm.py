"""dirinet hmm"""

from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dirinet as dn
from dirinet.cli import options
from dirinet.cli.model_flags import ModelFlags, Nodes, Numeric, states_in
from dirinet.cli.output import finish, show, show_json, show_table, write_report
from dirinet.cli.posteriors import Cases, Output, save
from dirinet.core.errors import DirinetError
from dirinet.core.validate import one_of, whole_number
from dirinet.formats.sequences import SequenceReading
from dirinet.formats.tables import rereadable, table_format

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES_SHOWN = 200
_TITLES = {"stationary": "Stationary distribution:", "forecast": "Forecast:"}
_METHODS = ["auto", "exact", "gibbs", "nuts", "pymc", "ml", "map"]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def command(
    data: options.Data,
    reading: SequenceReading,
    states: Annotated[str | None, _text("N|A,B", "The number of hidden states, or their names.")] = None,
    symbols: Annotated[str | None, _text("A,B", "The symbols in order. By default, those seen.")] = None,
    numeric: Numeric = None,
    node: Nodes = None,
    covariance: Annotated[
        str | None, _text("diag|full", "Whether numbers covary within a state. By default, diag.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, exact, gibbs, nuts or pymc; or ml or map, by Baum-Welch.")
    ] = "auto",
    prior: Annotated[
        str | None, typer.Option(help="uniform, jeffreys, bdeu:ESS, dirichlet:ALPHA or hierarchical.")
    ] = None,
    alpha: Annotated[
        list[str] | None, _text("ROW=VALUES", 'Exponents: "transition | from=2 = 0,1". Repeatable.')
    ] = None,
    fixed: Annotated[list[str] | None, _text("ROW=VALUES", 'A known row: "start = 1,0". Repeatable.')] = None,
    posterior: Annotated[
        str | None, _text("FILE", "Fit nothing: apply this saved posterior to DATA.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Test the samplers against the exact posterior.")
    ] = False,
    pymc: Annotated[
        bool | None, typer.Option("--pymc/--no-pymc", help="With --check: whether to run pm.sample too.")
    ] = None,
    filtered: Annotated[Path | None, typer.Option("--filter", help="Write the filtered states here.")] = None,
    smooth: Annotated[
        Path | None, typer.Option(help="Write the smoothed states here (.csv, .parquet, ...).")
    ] = None,
    viterbi: Annotated[Path | None, typer.Option(help="Write the likeliest paths here.")] = None,
    forecast: Annotated[int | None, _text("STEPS", "Forecast this many steps after each sequence.")] = None,
    forecast_file: Annotated[
        Path | None, typer.Option(help="Write the forecast here, and do not print it.")
    ] = None,
    output: Output = None,
    report: options.Report = None,
    cases: Cases = False,
    prob: options.Prob = 0.95,
    draws: options.Draws = None,
    chains: options.Chains = 4,
    restarts: Annotated[int | None, typer.Option(help="Starts of Baum-Welch. By default 20.")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Learn a hidden Markov model from a table with a row for each step, and decode its states."""

    files = {"filter": filtered, "smooth": smooth, "viterbi": viterbi, "forecast": forecast_file}
    for path in filter(None, files.values()):
        table_format(path)
    steps = 0 if forecast is None else whole_number(forecast, "--forecast")
    model = partial(_model, states, symbols, ModelFlags.parse(numeric=numeric, node=node), covariance)
    is_chosen = one_of(method, _METHODS, "method") != "auto"
    _refuse("without --check", pymc=pymc is not None and not check)
    about = {"data": rereadable(data), **reading}
    checked = None
    source: Any
    if method in ("ml", "map") and not posterior:
        why = f"with --method {method}, which gives no posterior"
        _refuse(why, output=output, report=report, check=check, draws=draws)
        best = dn.estimate(
            model(), method=method, prior=_prior(prior, alpha, fixed), restarts=restarts, seed=seed, **about
        )
        source = best.model
        is_good = best.converged
        result = best._as_dict() if as_json else best._text(True)
    else:
        if posterior:
            why = "with --posterior, which fits nothing"
            _refuse(why, states=states, symbols=symbols, prior=prior, alpha=alpha, fixed=fixed)
            _refuse(why, numeric=numeric, node=node, covariance=covariance)
            _refuse(why, method=is_chosen, check=check, output=output, restarts=restarts, draws=draws)
            source = dn.load(posterior)
            source._asked(prob, None).about(**about)  # bad data is refused even if nothing is asked about it
        else:
            _refuse("without --method ml or map", restarts=restarts)
            _refuse("with --check, which runs every sampler that applies", method=check and is_chosen)
            about |= {"prior": _prior(prior, alpha, fixed), "draws": draws, "chains": chains, "seed": seed}
            checked = dn.check(model(), pymc=pymc, **about) if check else None
            source = checked.posterior if checked else dn.fit(model(), method=method, **about)
            about = {}  # a new posterior holds its sequences
        is_good = checked.verdict == "agree" if checked else source.converged
        result = source._as_dict(prob) if as_json else source._text(prob)
    save(source, output)
    shown = _answers(source, about, files, steps, prob)
    if isinstance(result, str):
        show(*([repr(checked)] if checked else []), result, *starmap(_answer_text, shown.items()))
    else:
        result |= {"check": checked._as_dict()} if checked else {}
        result |= {name: frame.reset_index().to_dict("records") for name, frame in shown.items()}
        show_json(result | {"output": output, "report": report, "files": files})
    write_report(checked or source, report, cases=cases, **about)
    finish(is_good)


def _answers(
    source: Any, about: dict[str, Any], files: dict[str, Path | None], steps: int, prob: float
) -> dict[str, "pd.DataFrame"]:
    """Write the answers that have files, and return those to print."""
    shown = {"stationary": source.stationary(prob=prob)}
    for name, path in files.items():
        ahead = {"steps": steps} if name == "forecast" and steps else {}
        if path or ahead:
            frame = getattr(source, name)(prob=prob, **about, **ahead)
            if path:
                show_table(frame, path, as_json=False)
            else:
                shown[name] = frame
    return shown


def _answer_text(name: str, frame: "pd.DataFrame") -> str:
    from dirinet.reports.page import Grid
    from dirinet.reports.result import render_text

    flat = frame.drop(columns=["mean", "sd"], errors="ignore").reset_index()
    rest = "See --json or --forecast-file."
    grid = Grid.of_columns(dict(flat.items()), caption=_TITLES[name], most_rows=_MOST_LINES_SHOWN, rest=rest)
    return render_text([grid])


def _model(states: str | None, symbols: str | None, flags: ModelFlags, covariance: str | None) -> Any:
    if states is None:
        raise DirinetError(
            "Give the number of hidden states, or their names: --states 2, or --states wet,dry."
        )
    return flags.hmm(states_in(states), symbols and options.listed(symbols), covariance or "diag")


def _prior(text: str | None, alpha: list[str] | None, fixed: list[str] | None) -> Any:
    from dirinet.core.network.row_priors import Dirichlet, Fixed
    from dirinet.core.priors.whole import Prior

    rows: dict[str, Any] = {}
    for flag, kind, given in (("--alpha", Dirichlet, alpha), ("--fixed", Fixed, fixed)):
        for row, values in options.assignments(given, flag).items():
            numbers = [options.number(value, flag) for value in values.split(",")]
            rows[row] = kind(numbers[0] if kind is Dirichlet and len(numbers) == 1 else numbers)
    return Prior(options.parse_prior(text), rows)


def _refuse(why: str, **flags: Any) -> None:
    if given := [name for name, value in flags.items() if value]:
        raise DirinetError(f"--{given[0]} cannot be used {why}.")
