"""dirinet merge"""

from pathlib import Path
from typing import Annotated

import typer

from dirinet.cli import options
from dirinet.cli.posteriors import Output, deliver
from dirinet.core.errors import DirinetError, issue
from dirinet.core.validate import generator


def command(
    posteriors: Annotated[
        list[Path], typer.Argument(metavar="POSTERIOR...", help="Two or more saved posteriors.")
    ],
    output: Output = None,
    report: options.Report = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Combine posteriors that were fitted apart, with one model and prior."""
    from dirinet._posterior import Posterior, load
    from dirinet.learning.fitting import merged

    if len({path.resolve() for path in posteriors}) < max(2, len(posteriors)):
        raise DirinetError(
            "Give two or more different posteriors. One given twice would count its cases twice."
        )
    fitted = merged([load(path)._fitted for path in posteriors], generator(seed))
    issue(fitted.notes)
    deliver(Posterior(fitted), output=output, report=report, as_json=as_json)
