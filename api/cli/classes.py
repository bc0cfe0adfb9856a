"""What the commands `classes` and `classify` share: choosing columns, and showing tables by class."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from dirinet.cli.options import names_in
from dirinet.cli.output import write_figure
from dirinet.cli.posteriors import save
from dirinet.core.arrays import Floats
from dirinet.core.data.encoded import Encoded
from dirinet.core.errors import DirinetError
from dirinet.core.labels import find
from dirinet.formats.tables import Reading, read_cases
from dirinet.questions.classes.indicators import refuse_indicators

if TYPE_CHECKING:
    import pandas as pd

    from dirinet.estimators._class_fit import ClassFit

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
    ordinal: Sequence[str] = (),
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
    named = reading.get("categorical") or ()
    labels = [name for name in ordinal if name != "*"] if target is None else also
    reading = {**reading, "categorical": [*labels, *named] or None}
    network, cases, summary = read_cases(
        data, None, columns=chosen, ignore=ignored, numeric=numbers, **reading
    )
    items = [name for name in network.variables if find(name, also) is None]
    refuse_indicators(network, cases, items, named)
    return Encoded(network, cases, summary)


def save_and_plot(model: "ClassFit", output: Path | None, plot: Path | None, prob: float | None) -> None:
    if output:
        save(model.posterior, output)
    if plot:
        from dirinet.estimators._presentation import profile_plot

        write_figure(profile_plot(model, prob), plot, "profiles")


def beside_data(
    model: "ClassFit", data: str, reading: Reading, probabilities: Floats, bounds: Any = ()
) -> "pd.DataFrame":
    """All the columns of `data`, then the likeliest class, the `probabilities` and any `bounds`."""
    import pandas as pd

    from dirinet.formats.tables import read_columns

    likeliest = np.array(model.classes, object)[probabilities.argmax(axis=0)]
    names = [f"P({model.name}={state})" for state in model.classes]
    added = {f"likeliest {model.name}": np.where(np.isnan(probabilities[0]), np.array(None), likeliest)}
    added |= zip(names, probabilities, strict=True)
    for end, values in zip(("lower", "upper"), bounds, strict=False):
        added |= zip((f"{name} {end}" for name in names), values.T, strict=True)
    local: Reading = {**reading, "scheduler": None}
    table = read_columns(data, network=model.model, **local).to_pandas()
    return pd.concat([table.drop(columns=list(added), errors="ignore"), pd.DataFrame(added)], axis=1)


def as_json(model: "ClassFit", prob: float | None) -> dict[str, Any]:
    from dirinet.questions.classes.profiles import feature_covariances

    shares = model.shares(prob)
    numbers = {
        "numeric": model.numbers,
        "covariance": model.settings.covariance,
        "covariances": feature_covariances(model.network),
    }
    return {
        "method": model.settings.method,
        "data": vars(model.prepared.summary),
        "prior": model.prepared.prior_name,
        "prob": prob,
        "interval": prob and "equal-tailed",
        "shares": [
            {key: own[key] for key in ("class", *shares.columns)} for own in shares.records(model.classes)
        ],
        "profiles": [record for profile in model.profiles(prob) for record in profile.records(model.classes)],
        **(numbers if model.numbers else {}),
        "converged": model.converged,
        "notes": model.notes,
    }
