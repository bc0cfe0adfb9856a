"""dirinet calibrate"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags
from dirinet.cli.output import finish, show_result, write_report
from dirinet.formats.sequences import SequenceReading


def command(
    model: options.Model,
    data: options.Data,
    reading: SequenceReading,
    flags: Flags,
    prior: options.PriorText = None,
    method: Annotated[str, typer.Option(help="auto, exact, gibbs or nuts.")] = "auto",
    runs: Annotated[int, typer.Option(help="Simulated data sets. More of them show smaller faults.")] = 200,
    report: options.Report = None,
    tune: options.Tune = None,
    target_accept: options.TargetAccept = None,
    cores: options.Cores = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Test the posterior on simulated data with DATA's gaps. The exit status is 1 unless it is calibrated."""
    from dirinet._calibrate import calibrate

    network = flags.model(model, reading)
    result = calibrate(
        network,
        data,
        prior=options.parse_prior(prior, network),
        method=method,
        runs=runs,
        tune=tune,
        target_accept=target_accept,
        cores=cores,
        seed=seed,
        **reading,
    )
    show_result(result, as_json, report=report)
    write_report(result, report)
    finish(result.verdict == "calibrated")
