"""dirinet convert"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags, ModelFlags
from dirinet.cli.output import show_json, tell
from dirinet.core.text import counted
from dirinet.formats.networks import is_network_path, read_network, write_network

Source = Annotated[
    str,
    typer.Argument(
        metavar="INPUT",
        help='A .bif, .xml, .net, .xdsl, .dne or .toml file, a posterior (.nc), or arcs such as "A -> B".',
    ),
]
Target = Annotated[
    Path,
    typer.Argument(
        metavar="OUTPUT", help="A .bif, .xml, .net, .xdsl, .toml or .dot file. Add .gz to compress."
    ),
]


def command(
    source: Source,
    output: Target,
    flags: Flags,
    tables: Annotated[
        bool, typer.Option("--tables", help="Turn each regression into the table that it implies.")
    ] = False,
    keep_noisy: Annotated[
        bool, typer.Option("--keep-noisy", help="Read GeNIe's noisy-MAX nodes as nodes, not as tables.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write a model, or a posterior's mean model, in another format."""
    model = flags.applied(read_network(source, keep_noisy=True)) if keep_noisy else _model(source, flags)
    if tables:
        from dirinet._inputs import as_network

        model = as_network(model).tabulated()
    write_network(model, output)
    arcs = sum(len(family.parents) for family in model._last_families.values())
    if as_json:
        show_json({"output": output, "variables": len(model.variables), "arcs": arcs})
    else:
        tell(f"Wrote {counted(len(model.variables), 'variable')} and {counted(arcs, 'arc')} to {output}.")


def _model(source: str, flags: ModelFlags) -> Any:
    if source.lower().endswith(".nc"):
        from dirinet._posterior import load

        return flags.applied(load(source).mean_network())
    if is_network_path(source) or re.search(r"^\s*(\[|hmm:)|->|→", source):
        return flags.model(source)
    return read_network(source)  # which says what is wrong with the extension
