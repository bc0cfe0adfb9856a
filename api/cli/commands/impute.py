"""dirinet impute"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_table, tell
from dirinet.core.posterior.fitted import MISSING_AT_RANDOM
from dirinet.formats.tables import Reading, table_format


def command(
    posterior: options.PosteriorFile,
    data: options.Data,
    reading: Reading,
    n: Annotated[int, typer.Option("-n", "--imputations", help="How many completed copies.")] = 5,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Give the probability of each state of each gap instead.")
    ] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the table here.")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Fill in gaps by multiple imputation: copies of the data, numbered in a first column."""
    import pandas as pd

    from dirinet._posterior import load

    if output:
        table_format(output)
    loaded = load(posterior)
    if probabilities:
        frame = loaded.gap_probabilities(data, **reading)
        frame["case"] += 1
    else:
        copies = loaded.impute(data, n=n, seed=seed, **reading)
        name = "imputation"
        while name in copies[0].columns:
            name += "_"
        for number, copy in enumerate(copies, 1):
            copy.insert(0, name, number)
        frame = pd.concat(copies, ignore_index=True)
    tell(" ".join([MISSING_AT_RANDOM, *loaded._fitted.summary.notes]))
    show_table(frame, output, as_json)
