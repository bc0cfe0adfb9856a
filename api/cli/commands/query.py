"""dirinet query"""

from functools import partial
from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish, show, show_json
from dirinet.core.errors import DirinetError
from dirinet.core.text import figure


def command(
    posterior: diagnosis.Source,
    question: Annotated[
        str,
        typer.Argument(
            metavar="QUESTION",
            help='Like "lung=yes | xray=yes, do(smoke=no)", "lung | xray=yes" or "P(...) / P(...)".',
        ),
    ],
    over: Annotated[
        str | None, typer.Option(metavar="QUESTION", help="Divide by this answer: a ratio.")
    ] = None,
    minus: Annotated[str | None, typer.Option(metavar="QUESTION", help="Subtract this answer.")] = None,
    step: diagnosis.Step = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show which rows make it uncertain.")] = False,
    sensitivity: Annotated[bool, typer.Option("--sensitivity", help="Show it under other priors.")] = False,
    prob: options.Prob = 0.95,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question, with its interval."""
    from dirinet.core.network.question_text import answer_text, parse_beliefs

    if over is not None and minus is not None:
        raise DirinetError("Give --over or --minus, not both.")
    source = diagnosis.opened(posterior)
    if parse_beliefs(question) and over is None and minus is None and not (explain or sensitivity):
        frame = diagnosis.at_step(source, step)._beliefs_asked_by(question, None, None, prob)
        return diagnosis.deliver(source, frame, diagnosis.beliefs_heading(frame.attrs), None, as_json)
    if (explain or sensitivity) and not hasattr(source, "query"):
        raise DirinetError(
            "--explain and --sensitivity need a posterior. A network's tables are taken as known."
        )
    ask = partial(_asked, diagnosis.answering(source, step))
    answer = answer_text(ask, question)
    if over is not None:
        answer /= ask(over)
    if minus is not None:
        answer -= ask(minus)
    if not hasattr(source, "query"):
        return show_json(vars(answer)) if as_json else show(f"{answer.question} = {figure(answer.value)}")
    analyses: dict[str, Any] = {"explanation": answer.explain()} if explain else {}
    if sensitivity:
        analyses["sensitivity"] = answer.sensitivity(prob=prob, seed=seed)
    if as_json:
        show_json(answer._as_dict(prob) | {name: found._as_dict() for name, found in analyses.items()})
    else:
        answer._warn()
        show(answer._text(prob), *analyses.values())
    return finish(source.converged)


def _asked(source: Any, text: str) -> Any:
    from dirinet.core.network.question_text import parse_beliefs

    if parse_beliefs(text):
        raise DirinetError(
            f'This needs a single probability, and {text!r} names no state. Write it as "lung=yes".'
        )
    return source._probability(text, None, None)
