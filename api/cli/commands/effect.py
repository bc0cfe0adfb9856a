"""dirinet effect"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish, show, show_json, write_report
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
        typer.Option(metavar="DATA", help="A target population, in place of the fitted cases."),
    ] = None,
    step: Annotated[int | None, typer.Option(help="For a model over time, the outcome's step.")] = None,
    uncorrected: Annotated[bool, typer.Option("--uncorrected", help="Give the plain g-formula.")] = False,
    confounding: Annotated[
        bool, typer.Option("--confounding", help="Show what an unmeasured confounder could do.")
    ] = False,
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
    effect = loaded.effect(outcome, treatment, population, subgroup, data=data, step=step, **reading)
    effect = effect.uncorrected if uncorrected else effect
    effect._warn()
    hidden = {"confounding": effect.confounding(prob=prob)} if confounding else {}
    if as_json:
        show_json(
            effect._as_dict(prob)
            | {name: own._as_dict() for name, own in hidden.items()}
            | {"report": report}
        )
    else:
        show(effect._text(prob), *hidden.values())
    write_report(loaded, report, questions=[effect], cases=cases)
    finish(loaded.converged)
