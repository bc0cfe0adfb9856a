"""dirinet update"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import tell
from dirinet.cli.posteriors import Output, Tables, check_names, deliver
from dirinet.formats.sequences import SequenceReading


def command(
    posterior: options.PosteriorFile,
    data: options.Data,
    reading: SequenceReading,
    output: Output = None,
    fade: Annotated[
        float, typer.Option(help="Multiply the weight of the old cases by this, from 0 to 1.")
    ] = 1.0,
    method: Annotated[
        str | None, typer.Option(help="auto, exact, gibbs, nuts or pymc. By default, as before.")
    ] = None,
    report: options.Report = None,
    table: Tables = None,
    prob: options.Prob = 0.95,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Add cases to a saved posterior. -o may name the same file."""
    from dirinet._posterior import load

    loaded = load(posterior)
    check_names(loaded.model, table)  # an error after saving would invite a second run, with the cases twice
    updated = loaded.update(data, fade=fade, method=method, seed=seed, **reading)
    if not output:
        tell(f"{posterior} is unchanged. To keep the update, give -o FILE.")
    deliver(updated, output=output, report=report, as_json=as_json, prob=prob, tables=table)
