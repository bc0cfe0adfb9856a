"""A treatment effect in pictures: a forest plot, and the overlap of its arms."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dirinet.checks.effect import Analysis
from dirinet.questions.effects.overlap import BANDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GUIDE = (
    "Each arm is the mean outcome if everyone in the population had that treatment. A dot is a posterior "
    "median, and its line a 95% interval."
)
OVERLAP_CAPTION = "Where one arm has cases and the other has none, the model has to extrapolate."
_PANELS = {
    "arms": (("treated", "control"), None),
    "difference": (("difference",), 0),
    "ratios": (("ratio", "odds_ratio"), 1),
}


class Line(NamedTuple):
    median: float
    lower: float
    upper: float


def forest(analysis: Analysis, lines: Mapping[str, Line]) -> "Figure":
    """The arms, their difference and their ratios, each kind on a scale of its own."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

    from dirinet.reports.figures import BLUE, GREY, INK, new_figure, plain

    panels = [
        ([n for n in names if n in lines], null) for names, null in _PANELS.values() if names[0] in lines
    ]
    figure, axes = new_figure(
        8, 0.6 + 0.62 * len(lines), len(panels), height_ratios=[len(n) for n, _ in panels]
    )
    titles = {
        "treated": str(analysis.contrast.arms[0]),
        "control": str(analysis.contrast.arms[1]),
        "odds_ratio": "odds ratio",
    }
    for ax, (names, null) in zip(axes[:, 0], panels, strict=True):
        median, lower, upper = np.array([lines[name] for name in names]).T
        ax.errorbar(median, range(len(names)), xerr=[median - lower, upper - median], fmt="o", color=BLUE)
        ax.set_yticks(range(len(names)), [plain(titles.get(name, name), 36) for name in names])
        ax.set_ylim(len(names) - 0.5, -0.5)
        for place, name in enumerate(names):
            text = "{} ({} to {})".format(*(f"{value:.3g}" for value in lines[name]))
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

    from dirinet.reports.figures import BLUE, GREY, ORANGE, new_figure, plain

    figure, axes = new_figure(8, 3)
    ax = axes[0, 0]
    contrast = analysis.contrast
    for counts, sign, arm, colour in zip(
        analysis.overlap.counts, (1, -1), contrast.arms, (BLUE, ORANGE), strict=True
    ):
        label = str(arm).removeprefix("do(").removesuffix(")")
        ax.bar(
            BANDS[:-1] + 0.05,
            sign * counts,
            0.094,
            color=colour,
            label=plain(f"nearer {label}" if arm.set_to else label),
        )
    ax.axhline(0, color=GREY, linewidth=1)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,g}"))
    ax.set(xlim=(0, 1), xlabel="chance of being treated, given the covariates", ylabel="cases")
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def title_of(analysis: Analysis) -> str:
    contrast = analysis.contrast
    treated, control = (str(arm).removeprefix("do(").removesuffix(")") for arm in contrast.arms)
    among = f", among {contrast.among}" if contrast.among.variables else ""
    return f"Effect on {contrast.outcome_text} of {treated} against {control}{among}"


def band_names() -> list[str]:
    return [f"{low:.1f} to {high:.1f}" for low, high in pairwise(BANDS)]
