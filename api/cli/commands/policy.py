"""dirinet policy"""

from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish_with, show, show_json, write_report
from dirinet.core.text import figure


def command(
    posterior: diagnosis.Source,
    given: diagnosis.Given = None,
    value_of: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also say what observing this variable is worth. Repeatable."),
    ] = None,
    report: options.Report = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find the best rule for each decision of an influence diagram."""
    source = diagnosis.opened(posterior)
    policy = source.policy(", ".join(given or ()))
    values = {name: policy.value_of(name) for name in value_of or ()}
    if as_json:
        worths = {name: v if isinstance(v, float) else v._as_dict(prob) for name, v in values.items()}
        show_json(policy._as_dict(prob) | {"value_of": worths, "report": report})
    else:
        show(policy._text(prob), *(_worth(name, value, prob) for name, value in values.items()))
    answers = {f"The worth of observing {name}": v for name, v in values.items() if not isinstance(v, float)}
    if answers:
        write_report(source, report, questions={"": policy} | answers)
    else:
        write_report(policy, report)
    finish_with(source)


def _worth(name: str, value: Any, prob: float) -> str:
    if isinstance(value, float):
        return f"Observing {name} is worth {figure(value)}."
    lower, upper = map(figure, value.interval(prob))
    return (
        f"Observing {name} is worth {figure(value.predictive)}; {100 * prob:g}% interval {lower} to {upper}."
    )
