"""dirinet beliefs"""

from typing import Annotated

import typer

from dirinet.cli import diagnosis, options


def command(
    posterior: diagnosis.Source,
    variables: Annotated[
        list[str] | None, typer.Argument(metavar="VARIABLE", help="By default, all of them.")
    ] = None,
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    output: options.TableOutput = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Show every variable's beliefs given findings, with intervals."""
    source = diagnosis.opened(posterior)
    shown = diagnosis.names(source, variables)
    frame = source.beliefs(**diagnosis.conditions(given, do), variables=shown, prob=prob)
    diagnosis.deliver(source, frame, diagnosis.beliefs_heading(frame.attrs), output, as_json)
