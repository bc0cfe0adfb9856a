"""dirinet init"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags, ModelFlags
from dirinet.cli.output import show, show_json
from dirinet.core.atomic import replacing
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find
from dirinet.core.network.ties import pooled_labels
from dirinet.core.states import found_states
from dirinet.core.text import text_table
from dirinet.formats.tables import Reading

if TYPE_CHECKING:
    from dirinet.cli.outline import Outline

_ADVICE = """\
# A model to start from: a variable for each usable column.
# To add arcs, list a variable's parents under it:  parents = ["A", "B"]
# States may be added. If they have an order, put them in it, and remove  ordered = false
# To cut a number into bins, put  cuts = [18, 65]  in place of  numeric = true
# To name a regression yourself, in place of the one that `fit` chooses:  node = "ordinal"

"""


def command(
    data: options.Data,
    reading: Reading,
    flags: Flags,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")] = Path("model.toml"),
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Use only this column. Repeatable.")
    ] = None,
    arcs: Annotated[
        str | None, typer.Option("--arcs", metavar="ARCS", help='Use these arcs and their columns: "A -> B".')
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the model file if it exists.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a model file to start from, and point out numbers, IDs, rare states and gaps."""
    from dirinet.cli.outline import outline
    from dirinet.formats.networks import model_file

    if output.suffix.lower() != ".toml":
        raise DirinetError(f"The name of a model file must end in .toml, and {str(output)!r} does not.")
    if output.expanduser().exists() and not force:
        raise DirinetError(f"{str(output)!r} exists. Give another name with -o, or replace it with --force.")
    if not arcs and (flags.hidden or flags.tied or flags.static):
        raise DirinetError("--hidden, --tied and --static need the model's arcs. Give them with --arcs.")
    graph = flags.opened([arcs], reading)[0] if arcs else None
    if graph and not hasattr(graph, "_parents"):
        raise DirinetError(f"--arcs takes arcs, and {arcs!r} is an HMM. `dirinet convert` writes its file.")
    named = [name for name in graph.variables if find(name, list(flags.hidden)) is None] if graph else []
    numeric = [*flags.numeric, *(name for name, node in flags.nodes.items() if node and node.is_numeric)]
    columns = list(dict.fromkeys([*named, *(column or ())]))
    found = outline(data, columns=columns or None, numeric=numeric, **reading)
    model = _model(found, graph, flags)
    with replacing(output) as scratch:
        scratch.write_text(_ADVICE + model_file.write(model), encoding="utf-8")
    if as_json:
        show_json({"output": output, **_record(found, model)})
        return
    show(
        f"Read {found.summary}.",
        text_table(["variable", "states"], [(v, _kind(model, v)) for v in model.variables], left=2),
        _section("Left out", found.left_out),
        _section("To check", {name: "; ".join(said) for name, said in found.remarks.items() if said}),
        f"Wrote {output}. {'Now' if graph else 'Give its variables their parents, then'} run `dirinet fit`.",
    )


def _model(found: "Outline", graph: Any, flags: ModelFlags) -> Any:
    """The variables with the arcs and flags."""
    network = found.network
    graph = graph or network
    states = dict[str, Any](network.declared_states)
    for group in flags.tied:  # a rater may never have used one of the grades
        names = [name for name in map(graph._name, group) if name in states and name not in network.bins]
        if len({states[name] for name in names}) > 1:
            states |= dict.fromkeys(
                names, found_states(pooled_labels({name: states[name] for name in names}))
            )
    structure = graph._parents | {name: () for name in network.variables if name not in graph.variables}
    model = graph.replace(
        structure=structure,
        states=states,
        numeric=network.numeric,
        bins=network.bins,
        reading=network.reading,
    )
    return replace(flags, numeric=network.numeric).applied(model)


def _kind(model: Any, name: str) -> str:
    states = "a number" if name in model.numeric else listing(model.states(name), 5)
    return f"{states} ({model.nodes[name].tag})" if name in model.nodes else states


def _section(title: str, remarks: dict[str, str]) -> str:
    return f"{title}:" + "".join(f"\n  {name}: {text}" for name, text in remarks.items()) if remarks else ""


def _record(found: "Outline", model: Any) -> dict[str, Any]:
    variables = {
        name: {
            "states": model.declared_states.get(name, ()),
            "counts": found.counts.get(name, ()),
            "cuts": model.bins.get(name),
            "remarks": found.remarks.get(name, ()),
        }
        for name in model.variables
    }
    return {
        "data": asdict(found.summary),
        "variables": variables,
        "left_out": found.left_out,
        "nodes": {name: node.tag for name, node in model.nodes.items()},
    }
