"""The profile plot, of how each variable is distributed in each class; and the shares along covariates."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.display.profiles import Profile, ShareCurve
from dirinet.reports.figures import (
    COLOURS,
    GREY,
    INK,
    LEGEND,
    NARROW,
    draw_shares,
    name_places,
    new_figure,
    plain,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PROFILES = 36
_MOST_LINES = 120
_PANELS_ACROSS = 4


class _Line(NamedTuple):
    """A state of a variable, or a number, on a scale from 0 to 1. The arrays have a value for each class."""

    profile: Profile
    label: str
    values: Floats
    """The estimate, and then any bounds."""
    spread: Floats | None = None
    """A number's standard deviation."""


def profile_figure(profiles: Sequence[Profile], classes: Sequence[str]) -> "Figure":
    """A panel for each class, and in it a bar for each state. More classes than colours make a heat map."""
    every = [line for profile in profiles for line in _lines(profile)]
    lines = every[:_MOST_LINES]
    is_map = len(classes) > len(COLOURS)
    figure, axes = new_figure(
        np.clip(1.3 + 1.1 * len(classes), NARROW, 10),
        1 + 0.2 * max(len(lines), 6),
        1,
        1 if is_map else len(classes),
        sharey=True,
    )
    firsts = [at for at in range(1, len(lines)) if lines[at].profile is not lines[at - 1].profile]
    for c, ax in enumerate(axes[0]):
        if is_map:
            _draw_map(ax, lines, classes)
        else:
            _draw_class(ax, lines, c)
            ax.set_title(plain(classes[c], 30), fontsize=9.5, color=INK)
        for at in firsts:
            ax.axhline(at - 0.5, color=GREY, linewidth=0.5)
    axes[0, 0].set_yticks(range(len(lines)), [line.label for line in lines])
    axes[0, 0].set_ylim(len(lines) - 0.5, -0.5)
    meanings = {False: "probability in the class", True: "mean ± sd of a number, across its range"}
    meaning = "\n".join(meanings[kind] for kind in sorted({line.profile.is_numeric for line in lines}))
    rest = f" (the first {len(lines)} of {len(every):,} lines)" if len(lines) < len(every) else ""
    figure.supxlabel(meaning + rest, fontsize=9, color=INK)
    return figure


def _lines(profile: Profile) -> Iterator[_Line]:
    """Of two states, the last says all."""
    values = profile.values
    name = plain(profile.name, 24)
    if profile.is_numeric:
        means, sds = profile.estimate.T
        low = (means - 2 * sds).min()
        high = (means + 2 * sds).max()
        label = f"{name} ({low:.4g} to {high:.4g})"
        yield _Line(profile, label, (values[..., 0] - low) / (high - low), sds / (high - low))
        return
    for at in range(len(profile.states) == 2, len(profile.states)):
        yield _Line(profile, f"{name} = {plain(profile.states[at], 24)}", values[..., at])


def _draw_class(ax: Any, lines: Sequence[_Line], c: int) -> None:
    estimate, *bounds = np.array([line.values[:, c] for line in lines]).T
    spread = np.array([np.nan if line.spread is None else line.spread[c] for line in lines])
    is_state = np.isnan(spread)
    places = np.arange(len(lines))
    lefts = np.where(is_state, 0, estimate - spread)
    ax.barh(places, np.where(is_state, estimate, 2 * spread), 0.7, lefts, color=COLOURS[c], alpha=0.7)
    ax.plot(estimate[~is_state], places[~is_state], "o", color=INK, markersize=3)
    if bounds:
        ax.hlines(places, *bounds, color=INK, linewidth=1)
    ax.set_xlim(0, 1)
    ax.set_xticks([0, 0.5, 1] if is_state.any() else [], ["0", "0.5", "1"] if is_state.any() else [])
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color=GREY, alpha=0.3, linewidth=0.6)


def _draw_map(ax: Any, lines: Sequence[_Line], classes: Sequence[str]) -> None:
    image = draw_shares(ax, [line.values[0] for line in lines])
    name_places(ax.xaxis, classes, 30, 50)
    ax.xaxis.tick_top()
    ax.figure.colorbar(image, shrink=0.5)


def share_figure(curves: Sequence[ShareCurve], classes: Sequence[str]) -> "Figure":
    """A panel for each covariate: lines in bands along a number, or marks with bars at each state."""
    across = min(len(curves), _PANELS_ACROSS)
    down = math.ceil(len(curves) / across)
    figure, axes = new_figure(np.clip(3.2 * across, NARROW, 10), 0.6 + 3 * down, down, across, sharey=True)
    for ax, (profile, values) in zip(axes.flat, curves, strict=False):
        for c, estimate in enumerate(profile.estimate):
            colour = COLOURS[c % len(COLOURS)]
            at = values + 0.4 * ((c + 0.5) / len(classes) - 0.5) if profile.states else values
            ax.plot(at, estimate, "o" if profile.states else "-", color=colour, markersize=4)
            if profile.lower is not None and profile.upper is not None:
                draw = ax.vlines if profile.states else ax.fill_between
                draw(at, profile.lower[c], profile.upper[c], color=colour, alpha=0.3)
        if profile.states:
            name_places(ax.xaxis, profile.states, 20, 12)
        ax.set_title(plain(profile.name, 28), fontsize=9.5, color=INK)
        ax.set_ylim(-0.03, 1.03)
        ax.grid(axis="y", color=GREY, alpha=0.3, linewidth=0.6)
    for ax in axes.flat[len(curves) :]:
        ax.set_visible(False)
    figure.supylabel("share of the class", fontsize=9, color=INK)
    if len(curves) > 1:
        figure.supxlabel("The other covariates are at their means or commonest states.", fontsize=9)
    names = [plain(name, 30) for name in classes]
    figure.legend(axes[0, 0].get_lines(), names, loc="outside upper center", ncols=4, **LEGEND)
    return figure
