"""The profile plot: how each variable is distributed in each class."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.display.profiles import Profile
from dirinet.reports.figures import COLOURS, GREY, INK, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PROFILES = 36
_PANELS_ACROSS = 4
_MOST_LINES_OF_A_MAP = 100
_MARKERS = "osD^vPX*"


def profile_figure(profiles: Sequence[Profile], classes: Sequence[str]) -> "Figure":
    """A line for each class if every variable is binary, and otherwise a panel for each variable.

    With more classes than colours it is a heat map, which has no intervals.
    """
    if len(classes) > len(COLOURS):
        return _heat_map(profiles, classes)
    if all(len(profile.states) <= 2 for profile in profiles):
        figure, axes = new_figure(float(np.clip(3 + 0.5 * len(profiles), 6, 10)), 4.4)
        _draw(axes[0, 0], _last_states(profiles), 34)
        axes[0, 0].set_ylabel("probability in the class")
    else:
        across = min(len(profiles), _PANELS_ACROSS)
        down = math.ceil(len(profiles) / across)
        figure, axes = new_figure(max(2.5 * across, 6), 0.6 + 2.3 * down, down, across, sharey=True)
        for ax, profile in zip(axes.flat, profiles, strict=False):
            _draw(ax, profile, 20)
            ax.set_title(plain(profile.name, 28), fontsize=9.5, color=INK)
        if len({profile.states for profile in profiles}) == 1:  # one scale, named under each column
            for ax in axes.flat[: len(profiles) - across]:
                ax.tick_params(labelbottom=False)
        for ax in axes.flat[len(profiles) :]:
            ax.set_visible(False)
        for ax in axes[:, 0]:
            ax.set_ylabel("probability in the class")
    lines = axes[0, 0].get_lines()[: len(classes)]
    names = [plain(name, 30) for name in classes]
    figure.legend(
        lines, names, loc="outside upper center", ncols=min(len(names), 4), frameon=False, fontsize=9
    )
    return figure


def _last_states(profiles: Sequence[Profile]) -> Profile:
    """Binary variables side by side, as if the last state of each were a state of one variable."""
    names = tuple(f"{profile.name} = {profile.states[-1]}" for profile in profiles)
    columns = {key: np.column_stack([p.columns[key][:, -1] for p in profiles]) for key in profiles[0].columns}
    return Profile("", names, **columns)


def _draw(ax: Any, profile: Profile, most_letters: int) -> None:
    n_classes, n_states = profile.estimate.shape
    shifts = (np.arange(n_classes) - (n_classes - 1) / 2) * min(0.1, 0.5 / n_classes)
    for c, shift in enumerate(shifts):
        at, colour = np.arange(n_states) + shift, COLOURS[c]
        ax.plot(at, profile.estimate[c], color=colour, linewidth=0.9, marker=_MARKERS[c], markersize=4)
        if profile.lower is not None and profile.upper is not None:
            ax.vlines(at, profile.lower[c], profile.upper[c], color=colour, linewidth=3, alpha=0.4)
    step = math.ceil(n_states / (MOST_PROFILES if not profile.name else 12))
    names = [plain(state, most_letters) for state in profile.states[::step]]
    is_crowded = len(names) * max(map(len, names)) > (24 if profile.name else 70)
    slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(0, n_states, step), names, **slanted)
    ax.set(ylim=(-0.03, 1.03), xlim=(-0.5, n_states - 0.5))
    ax.grid(axis="y", color=GREY, alpha=0.3, linewidth=0.6)


def _heat_map(profiles: Sequence[Profile], classes: Sequence[str]) -> "Figure":
    ends = np.cumsum([len(profile.states) for profile in profiles])
    shown = profiles[: max(1, int((ends <= _MOST_LINES_OF_A_MAP).sum()))]
    names = [plain(f"{profile.name} = {state}", 40) for profile in shown for state in profile.states]
    figure, axes = new_figure(10, 2 + 0.14 * min(len(names), 2 * _MOST_LINES_OF_A_MAP))
    ax = axes[0, 0]
    image = ax.imshow(np.hstack([p.estimate for p in shown]).T, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_yticks(range(len(names)), names, fontsize=7.5)
    step = math.ceil(len(classes) / 50)
    ax.set_xticks(range(0, len(classes), step), [plain(name, 30) for name in classes[::step]], rotation=90)
    ax.xaxis.tick_top()
    ax.hlines(ends[: len(shown) - 1] - 0.5, -0.5, len(classes) - 0.5, color=GREY, linewidth=0.6)
    if len(shown) < len(profiles):
        ax.set_xlabel(f"the first {len(shown)} variables")
    figure.colorbar(image, shrink=0.3, label="probability in the class")
    return figure
