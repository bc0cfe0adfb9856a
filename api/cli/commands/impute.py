"""dirinet impute"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import show_table, tell
from dirinet.core.labels import find
from dirinet.formats.tables import Reading, rereadable
from dirinet.formats.tables.options import checked_options
from dirinet.posterior.fitted import MISSING_AT_RANDOM


def command(
    posterior: options.PosteriorFile,
    data: options.Data,
    reading: Reading,
    n: Annotated[int, typer.Option("-n", "--imputations", help="How many completed copies.")] = 5,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Give the probability of each state of each gap instead.")
    ] = False,
    output: options.TableOutput = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Fill in gaps by multiple imputation: copies of the data, numbered in a first column."""
    import pandas as pd

    from dirinet._posterior import load
    from dirinet._prediction import original_table

    loaded = load(posterior)
    notes = [MISSING_AT_RANDOM, *loaded._fitted.summary.notes]
    if probabilities:
        frame = loaded.gap_probabilities(data, **reading)
        frame["case"] += 1
    else:
        source = rereadable(data)
        copies = loaded.impute(source, n=n, seed=seed, **reading)
        notes += dict.fromkeys(note for copy in copies for note in copy.attrs.get("notes", ()))
        weights = checked_options(reading, loaded.model.reading).frequencies
        changed = [*loaded.model.variables, *filter(None, [weights])]
        written = original_table(loaded._fitted, source, 0, **reading)
        others = [name for name in written if name in copies[0] and find(name, changed) is None]
        name = "imputation"
        while name in copies[0].columns:
            name += "_"
        for number, copy in enumerate(copies, 1):
            copy[others] = written[others].iloc[copy.index].set_axis(copy.index)
            copy.insert(0, name, number)
        frame = pd.concat(copies, ignore_index=True)
    tell(" ".join(notes))
    show_table(frame, output, as_json)
