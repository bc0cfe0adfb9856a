"""What `forecast` and `smooth` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dirinet.cli import diagnosis
from dirinet.cli.output import finish_with, show_table
from dirinet.core.errors import DirinetError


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

    source = diagnosis.opened(path)
    if not isinstance(getattr(source, "model", source), Dynamic):
        raise DirinetError(
            f"{str(path)!r} is not a model over time. For a network, use `query` or `predict`."
        )
    show_table(getattr(source, method)(data, prob=prob, **asking).reset_index(), output, as_json)
    finish_with(source)
