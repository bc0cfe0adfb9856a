"""What the commands about one case share: their source, their findings, and how they show a frame."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli.output import finish_with, show, show_json, show_table
from dirinet.core.errors import DirinetError
from dirinet.core.text import figure, text_table

if TYPE_CHECKING:
    import pandas as pd

Source = Annotated[
    Path, typer.Argument(metavar="FILE", help="A posterior saved by `fit -o`, or a model file with tables.")
]
Given = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FINDINGS",
        help='Like "xray=yes, age={old, middle}", or a likelihood, "xray={yes: 0.8, no: 0.3}". Repeatable.',
    ),
]
Do = Annotated[list[str] | None, typer.Option(metavar="NAME=STATE", help="An intervention. Repeatable.")]
Step = Annotated[int | None, typer.Option(help="For a model over time, the step to ask about, from 1.")]


def opened(path: Path) -> Any:
    """The `Network` or the `Posterior` in a file."""
    from dirinet.formats.networks import is_network_path, read_network

    if not is_network_path(str(path)):
        from dirinet._posterior import load

        return load(path)
    if not (network := read_network(path)).tables:
        raise DirinetError(
            f"{str(path)!r} has no tables. Learn them first, with `dirinet fit MODEL DATA -o posterior.nc`."
        )
    return network


def conditions(given: list[str] | None, do: list[str] | None) -> dict[str, Any]:
    """The flags as the arguments `given` and `do`."""
    return {"given": ", ".join(given or ()), "do": ", ".join(do or ())}


def names(source: Any, listed: list[str] | None) -> list[str] | None:
    """Variables, from arguments that might be findings by mistake."""
    for name in listed or ():
        if "=" in name and name not in source._draws.network.variables:
            raise DirinetError(f"{name!r} is not a variable. Findings go after --given.")
    return listed or None


def deliver(source: Any, frame: "pd.DataFrame", heading: str, output: Path | None, as_json: bool) -> None:
    """Write or print a frame. Exits with status 1 if the posterior's sampler did not converge."""
    flat = frame.reset_index()
    if as_json:
        if output:
            from dirinet.formats.tables import write_table

            write_table(flat, output)
        show_json(frame.attrs | {"rows": flat.to_dict("records"), "output": output})
    elif output:
        show_table(flat, output, as_json=False)
    else:
        rows = flat.itertuples(index=False, name=None)
        show(heading, text_table(list(flat), rows, left=frame.index.nlevels), _footing(frame))
    finish_with(source)


def given_text(findings: str) -> str:
    return f"given {findings}" if findings else "with no findings"


def beliefs_heading(attributes: Mapping[Any, Any]) -> str:
    heading = f"Beliefs {given_text(attributes['findings'])}."
    if not attributes["findings"]:
        return heading
    chance = attributes["findings_probability"]
    shown = figure(chance) if chance else f"exp({attributes['log_findings_probability']:.6g})"
    heading += f"\n{'Density of the findings' if attributes.get('is_density') else 'P(findings)'} = {shown}"
    if chance and "findings_interval" in attributes:
        heading += ", interval {} to {}".format(*map(figure, attributes["findings_interval"]))
    return heading + "."


def _footing(frame: "pd.DataFrame") -> str:
    if "interval" not in (attributes := frame.attrs):
        return ""
    how = "exact" if attributes["is_exact"] else "approximate"
    intervals = f"Intervals are {attributes['interval']}, from {attributes['draws']:,} draws."
    return f"The column {frame.columns[0]!r} is {how}. {intervals}"


def answering(source: Any, step: int | None) -> Any:
    """As `at_step`, but a network gives a `Known` for each number."""
    from dirinet._network import KnownAnswers

    found = at_step(source, step)
    return found if hasattr(source, "query") else KnownAnswers(found)


def at_step(source: Any, step: int | None) -> Any:
    """What answers for one step of a posterior over time, or else the source itself."""
    if hasattr(source, "query"):
        return source._at(step)
    if step is not None:
        raise DirinetError("--step needs the posterior of a model over time.")
    return source
