"""dirinet learn"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli import structure_options as flags
from dirinet.cli.model_flags import Numeric
from dirinet.cli.output import show_result, tell, write_report
from dirinet.formats.tables import Reading


def command(
    data: options.Data,
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the graph here, as a model file (.toml) or .dot."),
    ] = None,
    report: options.Report = None,
    score: flags.Score = "auto",
    ess: flags.Ess = 1,
    method: Annotated[str, typer.Option(help="auto, exact or orderings.")] = "auto",
    max_parents: flags.MaxParents = None,
    require: flags.Require = None,
    forbid: flags.Forbid = None,
    tier: flags.Tier = None,
    graph_prior: flags.GraphPrior = None,
    variable: flags.Variable = None,
    ignore: flags.Ignore = None,
    numeric: Numeric = None,
    groups: flags.Groups = None,
    states_from: flags.StatesFrom = None,
    effort: flags.Effort = 1,
    time_limit: flags.TimeLimit = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Learn the best graph from data."""
    from dirinet._structure.search import learn_structure
    from dirinet.core.errors import DirinetError
    from dirinet.formats.networks import write_network

    if output and not {".toml", ".dot", ".gv"}.intersection(
        suffix.lower() for suffix in output.suffixes[-2:]
    ):
        raise DirinetError(
            f"A graph has no tables yet, so write it to a .toml or .dot file, not {str(output)!r}."
        )
    search = flags.parse_search(
        score=score,
        require=require,
        forbid=forbid,
        tier=tier,
        graph_prior=graph_prior,
        variable=variable,
        ignore=ignore,
        numeric=numeric,
        groups=groups,
        states_from=states_from,
    )
    search |= {"ess": ess, "method": method, "max_parents": max_parents, "effort": effort, "seed": seed}
    result = learn_structure(data, time_limit=time_limit, **search, **reading)
    if output:
        write_network(result.network, output)
        tell(f"Wrote {output}.")
    show_result(result, as_json, output=output, report=report)
    write_report(result, report)
