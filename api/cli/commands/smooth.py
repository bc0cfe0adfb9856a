"""dirinet smooth"""

from typing import Annotated

import typer

from dirinet.cli import diagnosis, options, over_time
from dirinet.formats.sequences import SequenceReading


def command(
    posterior: diagnosis.Source,
    data: options.Data,
    reading: SequenceReading,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="By default, the hidden ones. Repeatable.")
    ] = None,
    filtered: Annotated[
        bool, typer.Option("--filter", help="Use only each step and those before it.")
    ] = False,
    output: options.TableOutput = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Over time, find the probability of each state at each step of the sequences in DATA."""
    asking = {"variables": variable or None, **reading}
    over_time.answer(posterior, "filter" if filtered else "smooth", data, asking, prob, output, as_json)
