"""A treatment effect in pictures: a forest plot, and the overlap of its arms."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from dirinet.checks.effect import Analysis
from dirinet.questions.effects.overlap import BANDS
from dirinet.reports.page import COUNT, Grid, Lazy, Part, Picture, interval_text
from dirinet.reports.words import Line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OVERLAP_CAPTION = (
    "The cases of each arm, by their chance of the treatment. Where one arm has cases and the other has "
    "none, the effect is an extrapolation."
)
_PANELS = {
    "arms": (("treated", "control"), None),
    "difference": (("difference",), 0),
    "ratios": (("ratio", "odds_ratio"), 1),
}


def forest(analysis: Analysis, lines: Mapping[str, Line]) -> "Figure":
    """The arms, their difference and their ratios, each kind on a scale of its own."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

    from dirinet.reports.figures import BLUE, GREY, INK, name_rows, new_figure, plain

    panels = [
        ([n for n in names if n in lines], null) for names, null in _PANELS.values() if names[0] in lines
    ]
    figure, axes = new_figure(
        8, 0.6 + 0.62 * len(lines), len(panels), height_ratios=[len(n) for n, _ in panels]
    )
    titles = {
        "treated": analysis.contrast.arm_text(0),
        "control": analysis.contrast.arm_text(1),
        "odds_ratio": "odds ratio",
    }
    for ax, (names, null) in zip(axes[:, 0], panels, strict=True):
        median, lower, upper = np.array([lines[name] for name in names]).T
        ax.errorbar(median, range(len(names)), xerr=[median - lower, upper - median], fmt="o", color=BLUE)
        name_rows(ax, [titles.get(name, name) for name in names], 36)
        for place, name in enumerate(names):
            text = interval_text(*lines[name])
            ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=9, color=INK)
        if null is not None:
            ax.axvline(null, color=GREY, linewidth=1, linestyle="--")
        if null == 1 and lower.min() > 0:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            ax.xaxis.set_minor_locator(NullLocator())
            if max(upper.max(), 1) / min(lower.min(), 1) < 20:
                ax.xaxis.set_major_locator(MaxNLocator(6))
    figure.suptitle(plain(title_of(analysis), 100), fontsize=10)
    return figure


def overlap_figure(analysis: Analysis) -> "Figure":
    from matplotlib.ticker import FuncFormatter

    from dirinet.reports.figures import BLUE, GREY, LEGEND, NARROW, ORANGE, new_figure, plain

    figure, [[ax]] = new_figure(NARROW, 3)
    contrast = analysis.contrast
    for counts, sign, arm, colour in zip(
        analysis.overlap.counts, (1, -1), contrast.arms, (BLUE, ORANGE), strict=True
    ):
        label = contrast.arm_text(contrast.arms.index(arm))
        ax.bar(
            BANDS[:-1] + 0.05,
            sign * counts,
            0.094,
            color=colour,
            label=plain(f"nearer {label}" if arm.set_to else label, 28),
        )
    ax.axhline(0, color=GREY, linewidth=1)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,g}"))
    ax.set(xlim=(0, 1), xlabel="chance of being treated, given the covariates", ylabel="cases")
    figure.legend(loc="outside upper center", ncols=2, **LEGEND)
    return figure


def overlap_parts(analysis: Analysis) -> list[Part]:
    overlap = analysis.overlap
    bands = zip(band_names(), *overlap.counts.round(1).tolist(), strict=True)
    counts = Grid(
        ["chance of being treated", "treated", "control"],
        [band for band in bands if any(band[1:])],
        formats={"treated": COUNT, "control": COUNT},
    )
    return [Lazy(lambda: [Picture.of(overlap_figure(analysis), _OVERLAP_CAPTION)]), counts]


def as_written(analysis: Analysis, plain: Mapping[str, Line], unit: float = 1) -> list[str]:
    """Without it, a reader could not tell why the effect differs from the treatment's coefficient."""
    difference = interval_text(*np.multiply(plain["difference"], unit))
    text = f"Uncorrected, the model of the outcome as written gives a difference of {difference}."
    return [text] if analysis.uncorrected else []


def title_of(analysis: Analysis) -> str:
    contrast = analysis.contrast
    treated, control = map(contrast.arm_text, (0, 1))
    among = f", among {contrast.among}" if contrast.among.variables else ""
    return f"Effect on {contrast.outcome_text}{contrast.when} of {treated} against {control}{among}"


def band_names() -> list[str]:
    return [f"{low:.1f} to {high:.1f}" for low, high in pairwise(BANDS)]
