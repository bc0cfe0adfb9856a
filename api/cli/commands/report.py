"""dirinet report"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.guard import guard_outputs
from dirinet.cli.output import finish, show, show_json
from dirinet.cli.posteriors import Cases
from dirinet.formats.sequences import SequenceReading


def command(
    posterior: options.PosteriorFile,
    reading: SequenceReading,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The HTML file. By default, beside the posterior.")
    ] = None,
    question: Annotated[
        list[str] | None,
        typer.Option(
            "--question",
            "-q",
            metavar="QUESTION",
            help='Like "lung=yes | smoke=yes", or "P(...) / P(...)", or "P(...) - P(...)". Repeatable.',
        ),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="DATA", help="The fitted cases, or held-out ones, to check the fit.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's title.")] = None,
    sensitivity: Annotated[bool, typer.Option(help="Answer the questions under other priors too.")] = True,
    cases: Cases = False,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Write one offline HTML page about a saved posterior."""
    from dirinet._posterior import load
    from dirinet._report import answers_to

    loaded = load(posterior)
    if output is None:
        output = posterior.with_suffix(".html")
        guard_outputs([output], {"posterior": posterior, "data": data})
    answers = list(answers_to(loaded._fitted, question).values())
    loaded.report(
        output,
        questions=answers,
        title=title,
        data=data,
        sensitivity=sensitivity,
        cases=cases,
        seed=seed,
        **reading,
    )
    if as_json:
        show_json({"report": output, "answers": [answer._as_dict() for answer in answers]})
    else:
        show(*answers, f"Wrote the report to {output}.")
    finish(loaded.converged)
