"""The plot and the page of a calibration."""

from typing import Any

import numpy as np

from dirinet.checks.computation.calibration import ASPECTS, RANKS, Ranking
from dirinet.checks.computation.discrepancy import FALSE_ALARMS
from dirinet.core.errors import Level, Note
from dirinet.reports.page import Grid, Lazy, Part, Picture, Section

_LEVELS: dict[str, Level] = {"calibrated": "good", "miscalibrated": "bad", "inconclusive": "warning"}
_BINS = 10
_LISTED = 200


def columns(ranking: Ranking) -> dict[str, Any]:
    """The table of results, worst line first."""
    table = {
        "quantity": np.array(ranking.names, object),
        "mean_rank": ranking.averages[0] / (RANKS - 1),
        "coverage": ranking.averages[2],
        **{f"p_{aspect}": ranking.p_values[i] for i, aspect in enumerate(ASPECTS)},
    }
    return {name: values[ranking.order] for name, values in table.items()}


def rank_plot(ranking: Ranking) -> Any:
    """Histograms of the ranks: the log-likelihood's, then the worst cells'."""
    from scipy.stats import binom

    from dirinet.reports.checking.histograms import MOST_PANELS, Histogram, flat_histograms

    band = binom.interval(0.99, ranking.runs, 1 / _BINS)
    panels = []
    for line in [0, *ranking.order[ranking.order > 0][: MOST_PANELS - 1]]:
        heights = np.bincount(ranking.ranks[line] * _BINS // RANKS, minlength=_BINS).astype(float)
        panels.append(Histogram(ranking.names[line], "runs", heights, band, ranking.failing[line]))
    return flat_histograms(panels, "share of the draws below the truth")


def verdict_parts(ranking: Ranking) -> list[Part]:
    first, *rest = ranking.sentences
    caption = (
        "The log-likelihood, then the worst of the others. Flat is right: a slope is a bias, a U is a "
        "posterior that is too narrow, and a hump one too wide. By chance, 99 bars in 100 end within the "
        "grey band."
    )
    notice = Note(f"{ranking.verdict.capitalize()}. {first}", _LEVELS[ranking.verdict])
    return [notice, " ".join(rest), Lazy(lambda: [Picture.of(rank_plot(ranking), caption)])]


def calibration_sections(ranking: Ranking) -> list[Section]:
    method = (
        "In each run, the parameters were drawn from the prior, cases were drawn from them with the data's "
        "own gaps, and the posterior was computed. If it is right, the true value falls evenly among its "
        "draws."
    )
    guide = (
        "The mean rank should be near 0.5 and the coverage near 0.95. The p-values allow for the number of "
        f"tests, and one of at most {FALSE_ALARMS} is a failure. The worst come first."
    )
    grid = worst_grid(ranking, _LISTED)
    return [
        Section("Verdict", "", [*verdict_parts(ranking), method]),
        Section("Every quantity", guide, [grid]),
    ]


def worst_grid(ranking: Ranking, most: int) -> Grid:
    return Grid.of_columns(
        {name.replace("_", " "): values for name, values in columns(ranking).items()},
        formats={"mean rank": ".3f", "coverage": ".3f"},
        marks=[("bad" if fails else "") for fails in ranking.failing[ranking.order]],
        most_rows=most,
        rest="They are in the calibration's table.",
    )
