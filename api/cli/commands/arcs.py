"""dirinet arcs"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.output import finish, show, show_json, show_table, tell, write_report
from dirinet.cli.structure_options import Search
from dirinet.formats.tables import Reading, table_format, write_table


def command(
    data: options.Data,
    reading: Reading,
    search: Search,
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
    method: Annotated[str, typer.Option(help="auto, exact or mcmc.")] = "auto",
    draws: Annotated[int, typer.Option(help="Graphs kept from each chain.")] = 1000,
    chains: options.Chains = 4,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find every arc's posterior probability, and answers averaged over graphs."""
    from dirinet._structure.arcs import arc_probabilities
    from dirinet.core.errors import DirinetError
    from dirinet.core.network.question_text import answer_text, parse_question, questions_in

    if bool(predict) != bool(target) or (predict and query):
        raise DirinetError("Give --predict and --target together, and without --query.")
    if output:
        table_format(output)
    for question in query or ():
        for part in questions_in(question):
            parse_question(part)
    result = arc_probabilities(data, draws=draws, chains=chains, method=method, **search, **reading)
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
