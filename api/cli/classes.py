"""What the commands `classes` and `classify` share: choosing columns, and showing tables by class."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet._posterior import Posterior
from dirinet.cli.options import names_in
from dirinet.cli.output import tell
from dirinet.core.data.encoded import Encoded
from dirinet.core.display.profiles import Profile
from dirinet.core.errors import DirinetError
from dirinet.core.labels import find
from dirinet.core.text import figure, text_table
from dirinet.core.validate import one_of
from dirinet.formats.tables import Reading, read_cases
from dirinet.questions.classes.indicators import notice_of_indicators

if TYPE_CHECKING:
    import pandas as pd

    from dirinet.questions.classes.model import ClassModel

Columns = Annotated[
    list[str] | None, typer.Option(metavar="A,B,C", help="Use only these columns. By default, all.")
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="A,B,C", help="Leave these columns out.")]
Covariance = Annotated[
    str, typer.Option(help="diag: the numbers are independent within a class. full: they covary.")
]
Plot = Annotated[Path | None, typer.Option(help="Draw the profile of each class here (.png, .svg, .pdf).")]


def read_chosen(
    data: str,
    columns: list[str] | None,
    ignore: list[str] | None,
    reading: Reading,
    numeric: list[str] | None,
    target: str | None = None,
    covariates: list[str] | None = None,
) -> Encoded:
    """The cases in the columns that the flags choose, and in those of the `target` and the `covariates`."""
    if reading.get("intervened"):
        raise DirinetError("--intervened needs a causal graph. Give one to `dirinet fit`.")
    also = names_in(covariates) if target is None else [target]
    chosen = [*also, *(name for name in names_in(columns) if find(name, also) is None)] if columns else None
    numbers = names_in(numeric)
    ignored = names_in(ignore)
    if target is not None and find(target, numbers) is not None:
        raise DirinetError(f"{target!r} is the class, so it cannot be in --numeric.")
    if target is not None:
        reading = {**reading, "categorical": [target, *(reading.get("categorical") or ())]}
    network, cases, summary = read_cases(
        data, None, columns=chosen, ignore=ignored, numeric=numbers, **reading
    )
    items = [name for name in network.variables if find(name, also) is None]
    notice_of_indicators(network, cases, items)
    return Encoded(network, cases, summary)


def check_plot(path: Path | None) -> None:
    if path:
        one_of(path.suffix.lower(), [".png", ".svg", ".pdf"], "extension for a plot")


def save_and_plot(model: "ClassModel", output: Path | None, plot: Path | None, prob: float | None) -> None:
    if output:
        Posterior(model.fitted).save(output)
        tell(f"Saved the posterior to {output}.")
    if plot:
        from dirinet.estimators._presentation import profile_plot
        from dirinet.reports.learning_curves import save_figure

        save_figure(profile_plot(model, prob), plot)
        tell(f"Drew the profiles in {plot}.")


def beside_data(model: "ClassModel", data: str, added: dict[str, Any], reading: Reading) -> "pd.DataFrame":
    """All the columns of `data`, then the `added` ones, which replace any of the same name."""
    import pandas as pd

    from dirinet.formats.tables import read_columns

    local: Reading = {**reading, "scheduler": None}
    table = read_columns(data, network=model.model, **local).to_pandas()
    return pd.concat([table.drop(columns=list(added), errors="ignore"), pd.DataFrame(added)], axis=1)


def cell_text(profile: Profile, c: int, state: int) -> str:
    """Three decimals; or for a number, as many as show three digits of its standard deviation."""
    decimals = max(2 - math.floor(math.log10(profile.estimate[:, 1].min())), 0) if profile.is_numeric else 3
    text = f"{profile.estimate[c, state]:.{decimals}f}"
    if profile.lower is None or profile.upper is None:
        return text
    lower = profile.lower[c, state]
    upper = profile.upper[c, state]
    return f"{text} ({lower:.{decimals}f}{' to ' if lower < 0 else '–'}{upper:.{decimals}f})"


def shares_text(shares: Profile, classes: Sequence[str]) -> str:
    columns = {name: values for name, values in shares.columns.items() if name != "mean"}
    rows = [[name, *(figure(values[c, 0]) for values in columns.values())] for c, name in enumerate(classes)]
    return text_table([shares.name, "share", *list(columns)[1:]], rows)


def shares_json(shares: Profile, classes: Sequence[str]) -> list[dict[str, Any]]:
    return [{key: record[key] for key in ("class", *shares.columns)} for record in shares.records(classes)]


def covariances_json(model: "ClassModel") -> dict[str, Any]:
    """Nothing, unless some items or features are numbers."""
    from dirinet.questions.classes.densities import feature_covariances

    if not model.numbers:
        return {}
    matrices = feature_covariances(model.model, model.theta)
    return {"numeric": model.numbers, "covariance": model.settings.covariance, "covariances": matrices}
