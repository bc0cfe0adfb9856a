"""dirinet explore"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish_with, show_json, tell


def command(
    posterior: diagnosis.Source,
    output: Annotated[Path, typer.Option("--output", "-o", help="Write the page here (.html).")],
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Open with this target.")] = None,
    variable: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Hold only this variable and its ancestors. Repeatable."),
    ] = None,
    draws: Annotated[
        int | None, typer.Option(help="How many draws the page holds. By default, 200 to 400.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="By default, the file's name.")] = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Write an offline page in which a click enters a finding and every belief moves."""
    source = diagnosis.opened(posterior)
    page = source.explore(
        output,
        **diagnosis.conditions(given, do),
        target=target,
        variables=variable or None,
        draws=draws,
        prob=prob,
        title=title or posterior.name,
    )
    if as_json:
        show_json({"output": output, "draws": page.draws})
    else:
        tell(f"Wrote the explorer to {output}. Open it in a browser.")
    finish_with(source)
