"""What `dirinet hmm` can do with a table of sequences: estimate, fit, check, or apply a saved posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dirinet.cli.output import tell
from dirinet.cli.posteriors import posterior_json, posterior_text
from dirinet.core.text import text_table
from dirinet.formats.tables import rereadable

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES_SHOWN = 200
_TITLES = {"stationary": "Stationary distribution", "forecast": "Forecast"}


@dataclass(frozen=True)
class Run:
    source: Any
    """A posterior, or an `HMM` with tables."""
    about: Mapping[str, Any]
    """The arguments that give it the data. A new posterior holds its own."""
    interval: Mapping[str, float]
    """The argument that sets the intervals, if it has any."""
    text: str
    json: Mapping[str, Any]
    is_good: bool
    check: Any = None


def estimated(model: Any, data: str, reading: Mapping[str, Any], **fitting: Any) -> Run:
    from dirinet._estimate import estimate
    from dirinet.cli.estimates import estimate_json, estimate_text

    about = {"data": rereadable(data), **reading}
    found = estimate(model, **about, **fitting)
    return Run(found.model, about, {}, estimate_text(found), estimate_json(found), found.converged)


def fitted(model: Any, data: str, reading: Mapping[str, Any], prob: float, **fitting: Any) -> Run:
    from dirinet._fit import fit

    return _of_posterior(fit(model, data, **reading, **fitting), {}, prob)


def checked(model: Any, data: str, reading: Mapping[str, Any], prob: float, **fitting: Any) -> Run:
    from dirinet._check import check

    found = check(model, data, **reading, **fitting)
    run = _of_posterior(found.posterior, {}, prob)
    text = f"{found!r}\n\n{run.text}"
    json = {**run.json, "check": found._as_dict()}
    return Run(run.source, {}, run.interval, text, json, found.verdict == "agree", found)


def loaded(path: Path, data: str, reading: Mapping[str, Any], prob: float) -> Run:
    from dirinet._posterior import load

    posterior = load(path)
    about = {"data": rereadable(data), **reading}
    posterior._asked(prob, None).about(**about)  # bad data is refused even if nothing is asked about it
    return _of_posterior(posterior, about, prob)


def answers(run: Run, files: Mapping[str, Path | None], steps: int) -> dict[str, "pd.DataFrame"]:
    """Write the answers that have files, and return those to print."""
    from dirinet.formats.tables import write_table

    shown = {"stationary": run.source.stationary(**run.interval)}
    for name, path in files.items():
        ahead = {"steps": steps} if name == "forecast" and steps else {}
        if path or ahead:
            frame = getattr(run.source, name)(**run.about, **run.interval, **ahead)
            if path:
                write_table(frame, path)
                tell(f"Wrote {len(frame):,} rows to {path}.")
            else:
                shown[name] = frame
    return shown


def answer_text(name: str, frame: "pd.DataFrame") -> str:
    flat = frame.drop(columns=["mean", "sd"], errors="ignore").astype(object).fillna("").reset_index()
    rows = flat.head(_MOST_LINES_SHOWN).itertuples(index=False)
    more = len(flat) - _MOST_LINES_SHOWN
    rest = f"\nand {more:,} more lines: see --json or --forecast-file." if more > 0 else ""
    return f"{_TITLES[name]}:\n{text_table(list(flat.columns), rows, left=frame.index.nlevels)}{rest}"


def _of_posterior(posterior: Any, about: Mapping[str, Any], prob: float) -> Run:
    text = posterior_text(posterior, prob)
    json = posterior_json(posterior, prob)
    return Run(posterior, about, {"prob": prob}, text, json, posterior.converged)
