"""Matplotlib figures in one style, which pyplot never holds, so that they leave no global state."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

BLUE = "#2b6a9e"
ORANGE = "#d9822b"
GREEN = "#3d8f5f"
RED = "#c23b3b"
GREY = "#9aa7b3"
INK = "#16222e"
NARROW = 4.6
"""Inches. A figure no wider reads on a phone without scrolling, and two fit across a page."""
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 8.5}
COLOURS = (BLUE, ORANGE, GREEN, "#8a5fb0", RED, "#2fa3ad", "#8c6d46", "#c56aa5")


class _Displayed(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been loaded."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float, height: float, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    """A figure of this size in inches, and its axes as an array (rows, columns).

    `options` go to `Figure.subplots`. Pass any text that holds users' names through `plain`.
    """
    figure = _Displayed(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(color=GREY, labelcolor=INK, labelsize=8.5)
        ax.set_prop_cycle(color=COLOURS)
        ax.set_axisbelow(True)
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set(fontsize=9, color=INK)
    return figure, axes


def name_places(axis: Any, names: Sequence[str], letters: int, most: int = 1000, **style: Any) -> None:
    """Label the places 0, 1, ... of an axis, skipping evenly past `most`. Crowded names stand upright."""
    every = max(-(-len(names) // most), 1)
    labels = [plain(name, letters) for name in names[::every]]
    is_crowded = axis.axis_name == "x" and sum(map(len, labels)) > 35
    axis.set_ticks(range(0, len(names), every), labels, **{"rotation": 90 * is_crowded} | style)


def name_rows(ax: Any, names: Sequence[str], letters: int, most: int = 1000) -> None:
    """From the top down."""
    name_places(ax.yaxis, names, letters, most)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


def draw_shares(ax: Any, shares: Any, size: float = 0) -> Any:
    """A heat map from 0 to 1. With a font's `size`, the shares of 0.05 or more are written in it."""
    for (row, column), share in np.ndenumerate(shares) if size else ():
        if share >= 0.05:
            colour = "white" if share > 0.6 else INK
            text = f"{share:.2f}".removeprefix("0")
            ax.text(column, row, text, ha="center", va="center", fontsize=size, color=colour)
    return ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")


def plain(text: str, most: int = 60) -> str:
    """`text` on one line of at most `most` letters, with its dollar signs kept from starting mathtext."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > most:
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text.replace("$", r"\$")
