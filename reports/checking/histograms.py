"""Small histograms that should be flat."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.reports.figures import BLUE, GREY, INK, RED, new_figure, plain

MOST_PANELS = 6

_COLUMNS = 3
_LETTERS = 36


class Histogram(NamedTuple):
    title: str
    label: str
    heights: Floats
    """Of equal bins from 0 to 1."""
    band: tuple[float, float]
    """The heights that chance alone gives."""
    fails: bool


def flat_histograms(panels: Sequence[Histogram], label: str) -> Any:
    n_rows = -(-len(panels) // _COLUMNS)
    figure, axes = new_figure(10, 0.5 + 1.7 * n_rows, n_rows, _COLUMNS)
    for panel, ax in zip(panels, axes.flat, strict=False):
        edges = np.linspace(0, 1, len(panel.heights) + 1)
        colour = RED if panel.fails else BLUE
        ax.stairs(panel.heights, edges, fill=True, color=colour, alpha=0.6)
        ax.axhspan(*panel.band, color=GREY, alpha=0.3, linewidth=0)
        ax.axhline(panel.heights.mean(), color=INK, linewidth=0.6, linestyle="--")
        first, *rest = textwrap.wrap(panel.title, _LETTERS) or [""]
        title = "\n".join(plain(line, _LETTERS) for line in (first, " ".join(rest)) if line)
        ax.set_title(title, loc="left", fontsize=8.5, color=INK)
        ax.set(xlim=(0, 1), ylabel=panel.label)
    for ax in axes.flat[len(panels) :]:
        ax.set_visible(False)
    figure.supxlabel(label, fontsize=9, color=INK)
    return figure
