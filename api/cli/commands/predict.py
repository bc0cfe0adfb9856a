"""dirinet predict"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_table, tell
from dirinet.formats.tables import Reading, rereadable


def command(
    posterior: options.PosteriorFile,
    data: options.Data,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The variable to predict.")],
    reading: Reading,
    output: options.TableOutput = None,
    interval: Annotated[
        float | None, typer.Option(help="Add intervals of this probability, like 0.95.")
    ] = None,
    unknown_as_gap: Annotated[
        bool, typer.Option("--unknown-as-gap", help="Treat values that the model has no state for as gaps.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Print the data with the probability of each state of a variable, or its mean, in each case."""
    import pandas as pd

    from dirinet._posterior import load
    from dirinet._prediction import original_table

    loaded = load(posterior)
    source = rereadable(data)
    predicted = loaded.predict(source, target, interval=interval, unknown_as_gap=unknown_as_gap, **reading)
    if not predicted.attrs["is_exact"]:
        tell(
            " ".join(predicted.attrs["notes"])
            or "These predictions are averages over draws, and so approximate."
        )
    if (target := predicted.attrs["target"]) in loaded.model.numeric:
        predicted.columns = [f"{target} {column}" for column in predicted.columns]
    else:
        names = [f"P({target}={state})" for state in loaded.model.states(target)]
        predicted.columns = names + [
            f"{name} {end}" for end in ("lower", "upper") for name in names if interval
        ]
    table = original_table(loaded._fitted, source, len(predicted), **reading)
    table = table.drop(columns=predicted.columns, errors="ignore")
    show_table(pd.concat([table, predicted], axis=1), output, as_json)
