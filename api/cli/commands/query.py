"""dirinet query"""

from typing import Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.output import finish, show, show_json
from dirinet.core.errors import DirinetError


def command(
    posterior: options.PosteriorFile,
    question: Annotated[
        str,
        typer.Argument(
            metavar="QUESTION", help='Like "lung=yes | xray=yes, do(smoke=no)", or "P(...) / P(...)".'
        ),
    ],
    over: Annotated[
        str | None, typer.Option(metavar="QUESTION", help="Divide by this answer: a ratio.")
    ] = None,
    minus: Annotated[str | None, typer.Option(metavar="QUESTION", help="Subtract this answer.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show which rows make it uncertain.")] = False,
    sensitivity: Annotated[bool, typer.Option("--sensitivity", help="Show it under other priors.")] = False,
    prob: options.Prob = 0.95,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question, with its interval."""
    from dirinet._posterior import load
    from dirinet.core.network.question_text import answer_text

    if over is not None and minus is not None:
        raise DirinetError("Give --over or --minus, not both.")
    loaded = load(posterior)
    answer = answer_text(loaded.query, question)
    if over is not None:
        answer /= loaded.query(over)
    if minus is not None:
        answer -= loaded.query(minus)
    analyses: dict[str, Any] = {"explanation": answer.explain()} if explain else {}
    if sensitivity:
        analyses["sensitivity"] = answer.sensitivity(prob=prob, seed=seed)
    if as_json:
        show_json(answer._as_dict(prob) | {name: found._as_dict() for name, found in analyses.items()})
    else:
        show("\n  ".join(answer._lines(prob)), *analyses.values())
    finish(loaded.converged)
