"""dirinet effect"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish, show_result, write_report
from dirinet.cli.posteriors import Cases
from dirinet.formats.tables import Reading


def command(
    posterior: options.PosteriorFile,
    outcome: Annotated[
        str,
        typer.Argument(
            metavar="OUTCOME", help='An event, like death=1 or "weight<2500"; or a numeric variable.'
        ),
    ],
    treatment: Annotated[
        str,
        typer.Argument(
            metavar="TREATMENT", help="A variable, its treated value and its control value: drug=yes,no."
        ),
    ],
    reading: Reading,
    population: Annotated[str, typer.Option(help="Whom to average over: all, treated or control.")] = "all",
    given: Annotated[
        list[str] | None, typer.Option(metavar="SUBGROUP", help='Like "sex=female, age<40". Repeatable.')
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="The cases to average over, in place of the fitted ones."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write a report with a forest plot here (.html).")
    ] = None,
    cases: Cases = False,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find the effect of a treatment: a difference, a ratio and an odds ratio, with intervals."""
    from dirinet._posterior import load

    loaded = load(posterior)
    subgroup = diagnosis.conditions(given, None)["given"]
    effect = loaded.effect(outcome, treatment, population, subgroup, data=data, **reading)
    effect._warn()
    show_result(effect, as_json, prob, report=report)
    write_report(loaded, report, questions=[effect], cases=cases)
    finish(loaded.converged)
