"""dirinet forecast"""

from typing import Annotated

import typer

from dirinet.cli import diagnosis, options, over_time
from dirinet.formats.sequences import SequenceReading


def command(
    posterior: diagnosis.Source,
    data: options.Data,
    reading: SequenceReading,
    steps: Annotated[int, typer.Option(help="How many steps after the end of each sequence.")] = 1,
    do: diagnosis.Do = None,
    output: options.TableOutput = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Over time, forecast each variable after the end of each sequence in DATA."""
    asking = {"steps": steps, "do": options.parse_do(do), **reading}
    over_time.answer(posterior, "forecast", data, asking, prob, output, as_json)
