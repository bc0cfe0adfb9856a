"""dirinet estimate"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Flags
from dirinet.cli.output import check_plot, finish, show, show_json, tell, write_figure
from dirinet.formats.sequences import SequenceReading


def command(
    model: options.Model,
    data: options.Data,
    reading: SequenceReading,
    flags: Flags,
    method: Annotated[str, typer.Option(help="ml or map.")] = "ml",
    prior: options.PriorText = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the network here (.toml, .bif, .net, ...).")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="FILE", help="A network file to start EM from.")
    ] = None,
    restarts: Annotated[
        int | None, typer.Option(help="Starts of EM. By default 20 with hidden variables.")
    ] = None,
    max_iter: Annotated[int, typer.Option(help="The most iterations of one start.")] = 10_000,
    accelerate: Annotated[bool, typer.Option(help="Extrapolate EM's steps.")] = True,
    plot: Annotated[Path | None, typer.Option(help="Draw EM's history here (.png, .svg, .pdf).")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Find the ML or MAP tables and coefficients, by EM where there are gaps."""
    from dirinet._estimate import estimate
    from dirinet.formats.networks.files import check_writable_format, write_network

    check_plot(plot)
    network = flags.model(model, reading)
    if output:
        check_writable_format(output)
    result = estimate(
        network,
        data,
        method=method,
        prior=options.parse_prior(prior, network),
        start=start and Path(start),
        restarts=restarts,
        max_iter=max_iter,
        accelerate=accelerate,
        seed=seed,
        **reading,
    )
    if as_json:
        show_json(result._as_dict() | {"output": output})
    else:
        show(result._text(True))
    if output:
        write_network(result.model, output)
        tell(f"Wrote the network to {output}.")
    if plot:
        write_figure(result.plot(), plot, "history")
    finish(result.converged)
