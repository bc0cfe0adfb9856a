"""dirinet simulate"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet._network import public
from dirinet.cli import options
from dirinet.cli.output import show_table, tell
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.formats.tables import table_format


def command(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A network file that has tables, or a saved posterior (.nc)."),
    ],
    n: Annotated[int, typer.Option("-n", "--cases", help="How many cases.")] = 1000,
    do: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=STATE", help="Set a variable by intervention. Repeatable."),
    ] = None,
    include_hidden: Annotated[bool, typer.Option("--include-hidden", help="Keep hidden variables.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the cases here.")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Draw cases from a network's tables."""
    from dirinet._posterior import load
    from dirinet.core.network.question_text import parse_question

    if output:
        table_format(output)
    if model.lower().endswith(".nc"):
        network = load(model).mean_network()
        if not isinstance(network, Network):
            raise DirinetError(
                f"{model!r} is the posterior of an HMM. Simulate it in Python, with "
                "`dirinet.load(path).mean_network().simulate(length)`."
            )
        tell("The cases are drawn from the posterior's mean tables.")
    else:
        network = options.parse_model(model)
    settings, *conditions = parse_question(", ".join(do or ()))
    if any(conditions) or any(len(states) != 1 for states in settings.values()):
        raise DirinetError("--do sets a variable to one state. Write it as NAME=STATE.")
    held = {name: states[0] for name, states in settings.items()}
    show_table(
        public(network).simulate(n, seed=seed, do=held, include_hidden=include_hidden), output, as_json
    )
