"""dirinet arcs"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli import structure_options as flags
from dirinet.cli.model_flags import Numeric
from dirinet.cli.output import finish, show, show_json, show_table, tell, write_report
from dirinet.formats.tables import Reading, table_format, write_table


def command(
    data: options.Data,
    reading: Reading,
    query: Annotated[
        list[str] | None,
        typer.Option(metavar="QUESTION", help="Answer this, averaged over graphs. Repeatable."),
    ] = None,
    predict: Annotated[
        str | None, typer.Option(metavar="DATA", help="Give predictions of --target for these cases instead.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="The variable to predict.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the square table, or the predictions, here.")
    ] = None,
    report: options.Report = None,
    score: flags.Score = "auto",
    ess: flags.Ess = 1,
    method: Annotated[str, typer.Option(help="auto, exact or mcmc.")] = "auto",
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
    draws: Annotated[int, typer.Option(help="Graphs kept from each chain.")] = 1000,
    chains: options.Chains = 4,
    effort: flags.Effort = 1,
    time_limit: flags.TimeLimit = None,
    prob: options.Prob = 0.95,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Find every arc's posterior probability, and answers averaged over graphs."""
    from dirinet._structure.arcs import arc_probabilities
    from dirinet.core.errors import DirinetError
    from dirinet.core.network.question_text import answer_text, parse_question, questions_in
    from dirinet.core.validate import interval_tails

    interval_tails(prob)
    if bool(predict) != bool(target) or (predict and query):
        raise DirinetError("Give --predict and --target together, and without --query.")
    if output:
        table_format(output)
    for question in query or ():
        for part in questions_in(question):
            parse_question(part)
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
    result = arc_probabilities(data, draws=draws, chains=chains, time_limit=time_limit, **search, **reading)
    if target:
        show_table(result.predict(predict, target, interval=prob, **reading), output, as_json)
        write_report(result, report)
        finish(result.converged)
        return
    if output:
        write_table(result.table.rename_axis("from \\ to"), output)
        tell(f"Wrote {output}.")
    answers = [answer_text(result.query, question) for question in query or ()]
    records = [answer._as_dict(prob) for answer in answers]
    if as_json:
        show_json(result._as_dict() | {"answers": records, "output": output, "report": report})
    else:
        show(result, *(answer._text(prob) for answer in answers))
    write_report(result, report, questions=answers)
    finish(result.converged)
