"""dirinet expect"""

import math
from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish_with, show, show_json
from dirinet.core.errors import DirinetError
from dirinet.core.text import figure


def command(
    posterior: diagnosis.Source,
    values: Annotated[
        list[str],
        typer.Argument(
            metavar="VALUE",
            help='An event and what it is worth, like "lung=yes: -100". Values add, and all else is worth 0. '
            "A numeric variable's name gives its mean.",
        ),
    ],
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    choose: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compare setting this variable to each of its states. Repeatable."),
    ] = None,
    step: diagnosis.Step = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find a mean or an expected utility, or compare options by it."""
    from dirinet.engine.findings import Findings
    from dirinet.questions.diagnosis.decisions import choices

    opened = diagnosis.opened(posterior)
    source, *conditions = diagnosis.answering(opened, step)._about_group(
        **diagnosis.conditions(given, do), chosen=choose or ()
    )
    network = source._draws.network
    findings = Findings.of(network, *conditions)
    payoffs = [_payoff(network, text) for text in values]
    if choose:
        chosen = choices(findings, [network._position(name) for name in choose])
        frame = _compared(
            source, {name: source._expected("value", f, payoffs) for name, f in chosen.items()}, prob
        )
        heading = f"Expected value of each option {diagnosis.given_text(str(findings))}."
        return diagnosis.deliver(opened, frame, heading, None, as_json)
    answer = source._expected(
        values[0] if len(values) == 1 and values[0] in network.numeric else "value", findings, payoffs
    )
    if not hasattr(opened, "query"):
        result: dict[str, Any] = {"findings": str(findings)} | vars(answer)
        text = f"Expected value {diagnosis.given_text(str(findings))}: {figure(answer.value)}"
    else:
        result = answer._as_dict(prob)
        text = answer._text(prob)
    if as_json:
        show_json(result)
    else:
        show(text)
    return finish_with(opened)


def _payoff(network: Any, text: str) -> tuple[Any, float]:
    from dirinet.core.labels import find
    from dirinet.core.network.question_text import labelled_number
    from dirinet.engine.queries import checked_question
    from dirinet.questions.mixed.targets import Target

    parts = (text, 1.0) if find(text, network.numeric) is not None else labelled_number(text)
    if parts is None or not math.isfinite(parts[1]):
        raise DirinetError(
            f'Cannot read the value {text!r}. Write an event and a number, as in "lung=yes: -100".'
        )
    if find(parts[0], network.numeric) is not None:
        return Target.mean_of(network._position(parts[0])), parts[1]
    states, ranges, findings = checked_question(network, parts[0], None, None)
    if findings.variables:
        raise DirinetError(f"The value {text!r} has findings in it. They go after --given and --do.")
    return Target(states, ranges), parts[1]


def _compared(source: Any, answers: dict[str, Any], prob: float) -> Any:
    import pandas as pd

    if hasattr(source, "decide"):
        return source.decide(answers, prob=prob)
    frame = pd.DataFrame({"value": [own.value for own in answers.values()]}, pd.Index(answers, name="option"))
    frame.attrs["is_exact"] = all(own.is_exact for own in answers.values())
    frame.attrs["notes"] = tuple(dict.fromkeys(note for own in answers.values() for note in own.notes))
    return frame.sort_values("value", ascending=False, kind="stable")
