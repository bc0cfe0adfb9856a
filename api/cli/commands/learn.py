"""dirinet learn"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_result, tell, write_report
from dirinet.cli.structure_options import Search
from dirinet.formats.tables import Reading


def command(
    data: options.Data,
    reading: Reading,
    search: Search,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the graph here, as a model file (.toml) or .dot."),
    ] = None,
    report: options.Report = None,
    method: Annotated[str, typer.Option(help="auto, exact or orderings.")] = "auto",
    as_json: options.Json = False,
) -> None:
    """Learn the best graph from data."""
    from dirinet._structure.search import learn_structure
    from dirinet.core.errors import DirinetError
    from dirinet.formats.networks import write_network

    if output and not {".toml", ".dot", ".gv"}.intersection(
        suffix.lower() for suffix in output.suffixes[-2:]
    ):
        raise DirinetError(
            f"A graph has no tables yet, so write it to a .toml or .dot file, not {str(output)!r}."
        )
    result = learn_structure(data, method=method, **search, **reading)
    if output:
        write_network(result.network, output)
        tell(f"Wrote {output}.")
    show_result(result, as_json, output=output, report=report)
    write_report(result, report)
