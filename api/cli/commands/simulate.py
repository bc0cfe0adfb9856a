"""dirinet simulate"""

from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.model_flags import ModelFlags
from dirinet.cli.output import show_table, tell
from dirinet.core.errors import DirinetError


def command(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A network file that has tables, or a saved posterior (.nc)."),
    ],
    n: Annotated[
        int | None, typer.Option("-n", "--cases", help="How many cases, by default 1000; or sequences, 1.")
    ] = None,
    length: Annotated[int | None, typer.Option(help="Over time, the steps of each sequence.")] = None,
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    include_hidden: Annotated[bool, typer.Option("--include-hidden", help="Keep hidden variables.")] = False,
    output: options.TableOutput = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Draw cases or sequences from a model's tables."""
    from dirinet._posterior import load
    from dirinet.core.network.model import Network

    known: Any
    if model.lower().endswith(".nc"):
        posterior = load(model)
        known = posterior if isinstance(posterior.model, Network) else posterior.mean_network()
        tell("The cases are drawn from the posterior's mean tables.")
    else:
        known = ModelFlags().model(model)
    drawing: dict[str, Any] = {"seed": seed, "do": options.parse_do(do), "include_hidden": include_hidden}
    if isinstance(getattr(known, "model", known), Network):
        if length is not None:
            raise DirinetError("--length is for a model over time. Give the number of cases with -n.")
        frame = known.simulate(1000 if n is None else n, given=", ".join(given or ()), **drawing)
    elif given:
        raise DirinetError("--given is for a network. Over time, `impute` fills in steps around findings.")
    elif length is None:
        raise DirinetError("This model is over time, so give the steps of each sequence: --length 100.")
    else:
        frame = known.simulate(length, n=1 if n is None else n, **drawing)
    show_table(frame, output, as_json)
