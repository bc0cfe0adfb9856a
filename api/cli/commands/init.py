"""dirinet init"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.output import show, show_json
from dirinet.core.atomic import replacing
from dirinet.core.errors import DirinetError, listing
from dirinet.core.text import text_table
from dirinet.formats.tables import Reading

if TYPE_CHECKING:
    from dirinet.formats.tables.outline import Outline

_ADVICE = """\
# A model to start from: a variable for each usable column, and no arcs yet.
# To add arcs, list a variable's parents under it:  parents = ["A", "B"]
# States may be put in another order, or added. Those of a variable with `cuts` name its bins, lowest first.

"""


def command(
    data: options.Data,
    reading: Reading,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")] = Path("model.toml"),
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Use only this column. Repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the model file if it exists.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a model file to start from, and point out IDs, rare states and gaps."""
    from dirinet.formats.networks import model_file
    from dirinet.formats.tables.outline import outline

    if output.suffix.lower() != ".toml":
        raise DirinetError(f"The name of a model file must end in .toml, and {str(output)!r} does not.")
    if output.expanduser().exists() and not force:
        raise DirinetError(f"{str(output)!r} exists. Give another name with -o, or replace it with --force.")
    found = outline(data, columns=column or None, **reading)
    with replacing(output) as scratch:
        scratch.write_text(_ADVICE + model_file.write(found.network), encoding="utf-8")
    if as_json:
        show_json({"output": output, **_record(found)})
        return
    variables = found.network.variables
    show(
        f"Read {found.summary}.",
        text_table(
            ["variable", "states"], [(v, listing(found.network.states(v), 5)) for v in variables], left=2
        ),
        _section("Left out", found.left_out),
        _section("To check", {name: "; ".join(said) for name, said in found.remarks.items() if said}),
        f"Wrote {output}. Give its variables their parents, then run `dirinet fit`.",
    )


def _section(title: str, remarks: dict[str, str]) -> str:
    return f"{title}:" + "".join(f"\n  {name}: {text}" for name, text in remarks.items()) if remarks else ""


def _record(found: "Outline") -> dict[str, Any]:
    network = found.network
    variables = {
        name: {
            "states": network.states(name),
            "counts": found.counts[name],
            "cuts": network.bins.get(name),
            "remarks": found.remarks[name],
        }
        for name in network.variables
    }
    return {"data": asdict(found.summary), "variables": variables, "left_out": found.left_out}
