"""dirinet groups"""

from typing import Annotated

import typer

from dirinet.cli import options


def command(
    posterior: options.PosteriorFile,
    name: Annotated[str, typer.Argument(metavar="VARIABLE", help="One that has effects for groups.")],
    output: options.TableOutput = None,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """List each group's effect on a variable."""
    from dirinet._posterior import load
    from dirinet.cli.output import finish, show_table

    loaded = load(posterior)
    show_table(loaded.group_effects(name, prob=prob).reset_index(), output, as_json)
    finish(loaded.converged)
