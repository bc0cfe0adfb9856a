"""What `forecast` and `smooth` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis
from dirinet.cli.output import finish, show_table
from dirinet.core.errors import DirinetError
from dirinet.formats.tables import table_format

Source = Annotated[
    Path, typer.Argument(metavar="FILE", help="A posterior saved by `fit -o`, or a model file with tables.")
]


def answer(
    path: Path,
    method: str,
    data: str,
    asking: Mapping[str, Any],
    prob: float,
    output: Path | None,
    as_json: bool,
) -> None:
    """Print or write the frame that `method` gives. Exits with status 1 if a sampler did not converge."""
    from dirinet.core.sequences.dynamic import Dynamic

    if output:
        table_format(output)
    source = diagnosis.opened(path)
    if not isinstance(getattr(source, "model", source), Dynamic):
        raise DirinetError(
            f"{str(path)!r} is not a model over time. For a network, use `query` or `predict`."
        )
    show_table(getattr(source, method)(data, prob=prob, **asking).reset_index(), output, as_json)
    finish(getattr(source, "converged", True))
