"""dirinet fit"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags
from dirinet.cli.posteriors import Output, Tables, check_names, deliver
from dirinet.formats.sequences import SequenceReading


def command(
    model: options.Model,
    reading: SequenceReading,
    flags: Flags,
    sampling: options.Sampling,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="A CSV, xlsx, Parquet, SPSS, Stata or SAS file, or a folder of them. Experts need none.",
        ),
    ] = None,
    prior: options.PriorText = None,
    method: options.Method = "auto",
    output: Output = None,
    report: options.Report = None,
    table: Tables = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Learn the posterior over a model's tables and coefficients."""
    from dirinet._fit import fit

    network = flags.model(model, reading)
    check_names(network, table)
    posterior = fit(
        network, data, prior=options.parse_prior(prior, network), method=method, **sampling, **reading
    )
    deliver(posterior, output=output, report=report, as_json=as_json, prob=prob, tables=table)
