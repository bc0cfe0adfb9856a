"""dirinet example"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_json, show_table, tell


def command(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="titanic, two_bags, coronary, lizards, carcinoma or geyser; or the network asia.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A table file, or a network file.")],
    as_json: options.Json = False,
) -> None:
    """Write a small published data set or network to a file."""
    from dirinet._examples import example
    from dirinet.formats.networks import write_network

    if hasattr(found := example(name), "columns"):
        return show_table(found, output, as_json)
    write_network(found, output)
    return show_json({"output": output}) if as_json else tell(f"Wrote the network to {output}.")
