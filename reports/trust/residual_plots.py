"""The residuals of numeric variables: against their fitted means, and against a normal distribution."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from dirinet.checks.fit.shapes import Shape
from dirinet.reports.figures import BLUE, GREY, INK, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PLOTTED = 5
_MOST_POINTS = 2000


def residuals_figure(shapes: Sequence[Shape]) -> "Figure":
    """A column for each variable."""
    figure, axes = new_figure(min(10, 3.6 * len(shapes)), 4.4, 2, len(shapes))
    dots = {"marker": "o", "linestyle": "", "markersize": 2.5, "alpha": 0.5, "color": BLUE, "mew": 0}
    for shape, (above, below) in zip(shapes, axes.T, strict=True):
        above.plot(shape.fitted[:_MOST_POINTS], shape.residuals[:_MOST_POINTS], **dots)
        above.axhline(0, color=GREY, linewidth=1, linestyle="--")
        above.set_title(plain(shape.name, 24), fontsize=10, color=INK)
        above.set_xlabel("fitted mean")
        above.locator_params(axis="x", nbins=4)
        n = len(shape.residuals)
        below.plot([NormalDist().inv_cdf((i + 0.5) / n) for i in range(n)], np.sort(shape.residuals), **dots)
        below.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--")
        below.set_xlabel("normal quantile")
    for ax in axes[:, 0]:
        ax.set_ylabel("residual, in sds")
    return figure
