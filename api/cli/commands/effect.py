"""dirinet effect"""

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
            metavar="TREATMENT",
            help="A variable, its treated value and its control value: drug=yes,no. "
            "With more values, or with none, each pair is compared.",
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
    step: diagnosis.Step = None,
    uncorrected: Annotated[bool, typer.Option("--uncorrected", help="Give the plain g-formula.")] = False,
    confounding: Annotated[
        bool, typer.Option("--confounding", help="Show what an unmeasured confounder could do.")
    ] = False,
    report: options.Report = None,
    cases: Cases = False,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find the effect of a treatment: a difference, a ratio and an odds ratio, with intervals."""
    from dirinet._posterior import load
    from dirinet.core.labels import several
    from dirinet.core.network.question_text import parse_arms

    loaded = load(posterior)
    subgroup = diagnosis.conditions(given, None)["given"]
    is_pair = [len(values) for values in parse_arms(treatment).values()] == [2]
    ask = loaded.effect if is_pair else loaded.effects
    result = ask(outcome, treatment, population, subgroup, data=data, step=step, **reading)
    result = result.uncorrected if uncorrected else result
    effects = list(several(result))
    for effect in effects:
        effect._warn()
    hidden = [effect.confounding(prob=prob) for effect in effects if confounding]
    if as_json:
        more = {"confounding": [own._as_dict() for own in hidden]} if hidden else {}
        show_json(result._as_dict(prob) | more | {"report": report})
    else:
        show(result._text(prob), *hidden)
    write_report(loaded, report, questions=effects, cases=cases)
    finish(loaded.converged)
