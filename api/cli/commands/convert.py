"""dirinet convert"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_json, tell
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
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


def command(source: Source, output: Target, as_json: options.Json = False) -> None:
    """Write a network, or a posterior's mean network, in another format."""
    network = _network(source)
    write_network(network, output)
    counts = {"variables": len(network.variables), "arcs": len(network.arcs)}
    if as_json:
        show_json({"output": output, **counts})
    else:
        sizes = " and ".join(
            f"{n:,} {what.removesuffix('s') if n == 1 else what}" for what, n in counts.items()
        )
        tell(f"Wrote {sizes} to {output}.")


def _network(source: str) -> Network:
    if source.lower().endswith(".nc"):
        from dirinet._posterior import load

        network = load(source).mean_network()
        if not isinstance(network, Network):
            raise DirinetError(
                f"{source!r} is not the posterior of a network, so no network file can hold it."
            )
        return network
    is_structure = source.lstrip().startswith("[") or "->" in source or "→" in source
    return Network(source) if is_structure and not is_network_path(source) else read_network(source)
