"""dirinet compare"""

from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags
from dirinet.cli.output import finish, show_result, write_report
from dirinet.cli.structure_options import parse_prior_or_bge
from dirinet.core.errors import DirinetError
from dirinet.formats.sequences import SequenceReading


def command(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Two or more files, or lists of arcs.")
    ],
    data: options.Data,
    reading: SequenceReading,
    flags: Flags,
    prior: options.PriorText = None,
    model_prior: Annotated[
        str | None, typer.Option(metavar="W,W,...", help="The models' prior weights.")
    ] = None,
    loo: Annotated[bool, typer.Option(help="Rank by leave-one-out prediction too.")] = True,
    leave_out: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Which of the groupings to leave out group by group.")
    ] = None,
    report: options.Report = None,
    draws: options.Draws = None,
    chains: options.Chains = 4,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Rank models by marginal likelihood and by leave-one-out prediction."""
    from dirinet._compare import compare

    if len(set(models)) < len(models):
        raise DirinetError(f"The model {max(models, key=models.count)!r} is given twice.")
    networks = dict(zip(models, flags.models(models, reading), strict=True))
    weights = model_prior and [options.number(text, "--model-prior") for text in model_prior.split(",")]
    result = compare(
        networks,
        data,
        prior={model: parse_prior_or_bge(prior, network) for model, network in networks.items()},
        model_prior=weights or None,
        loo=loo,
        leave_out=leave_out,
        draws=draws,
        chains=chains,
        seed=seed,
        **reading,
    )
    show_result(result, as_json, report=report)
    write_report(result, report)
    finish(result.converged)
