"""dirinet information"""

from typing import Annotated

import typer

from dirinet.cli import diagnosis, options
from dirinet.core.text import figure


def command(
    posterior: diagnosis.Source,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The variable to learn about.")],
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    among: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A variable that could be observed. Repeatable.")
    ] = None,
    output: options.TableOutput = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Rank the findings that could come next by what they would tell about a target."""
    source = diagnosis.opened(posterior)
    diagnosis.names(source, [target])
    frame = source.information(target, **diagnosis.conditions(given, do), among=among or None, prob=prob)
    heading = (
        f"Mutual information with {frame.attrs['target']} {diagnosis.given_text(frame.attrs['findings'])}.\n"
        f"Its entropy is {figure(frame.attrs['entropy'])} bits."
    )
    diagnosis.deliver(source, frame, heading, output, as_json)
