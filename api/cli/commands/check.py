"""dirinet check"""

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
    sampling: options.Sampling,
    prior: options.PriorText = None,
    report: options.Report = None,
    pymc: Annotated[
        bool | None,
        typer.Option(
            "--pymc/--no-pymc", help="Run pm.sample on the stated model. By default, if it is small."
        ),
    ] = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Also sample the plain model over the raw cases. It is slow.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Test the sampled posterior against the exact one. The exit status is 1 unless they agree."""
    from dirinet._check import check

    network = flags.model(model, reading)
    result = check(
        network,
        data,
        prior=options.parse_prior(prior, network),
        pymc=pymc,
        plain=plain,
        **sampling,
        **reading,
    )
    show_result(result, as_json, report=report)
    write_report(result, report)
    finish(result.verdict == "agree")
