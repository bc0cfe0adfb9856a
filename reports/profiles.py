"""The profile plot: how each variable is distributed in each class."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.display.profiles import Profile, ShareCurve
from dirinet.reports.figures import COLOURS, GREY, INK, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PROFILES = 36
_PANELS_ACROSS = 4
_MOST_LINES_OF_A_MAP = 100
_MARKERS = "osD^vPX*"


def profile_figure(profiles: Sequence[Profile], classes: Sequence[str]) -> "Figure":
    """A line for each class if every variable is binary, and otherwise a panel for each variable.

    Categories alone in more classes than colours make a heat map, which has no intervals.
    """
    has_numbers = any(profile.is_numeric for profile in profiles)
    if len(classes) > len(COLOURS) and not has_numbers:
        return _heat_map(profiles, classes)
    if all(len(profile.states) <= 2 for profile in profiles) and not has_numbers:
        figure, axes = new_figure(float(np.clip(3 + 0.5 * len(profiles), 6, 10)), 4.4)
        _draw(axes[0, 0], _last_states(profiles), 34)
        axes[0, 0].set_ylabel("probability in the class")
    else:
        figure, axes = _panels(profiles, 2.5, sharey=not has_numbers)
        for at, (ax, profile) in enumerate(zip(axes.flat, profiles, strict=False)):
            if profile.is_numeric:
                _draw_normals(ax, profile)
                continue
            _draw(ax, profile, 20)
            if has_numbers or not at % axes.shape[1]:
                ax.set_ylabel("probability in the class")
        if len({p.states for p in profiles}) == 1 and not has_numbers:  # one scale, named under each column
            for ax in axes.flat[: len(profiles) - axes.shape[1]]:
                ax.tick_params(labelbottom=False)
    return _with_legend(figure, axes, classes)


def share_figure(curves: Sequence[ShareCurve], classes: Sequence[str]) -> "Figure":
    """A panel for each covariate: lines in bands along a number, or marks with bars at each state."""
    figure, axes = _panels([curve.profile for curve in curves], 3.2, sharey=True)
    for ax, (profile, values) in zip(axes.flat, curves, strict=False):
        if values is None:
            _draw(ax, profile, 20)
            continue
        for c, estimate in enumerate(profile.estimate):
            ax.plot(values, estimate, color=_colour(c), linewidth=1.6)
            if profile.lower is not None and profile.upper is not None:
                ax.fill_between(
                    values, profile.lower[c], profile.upper[c], color=_colour(c), alpha=0.2, linewidth=0
                )
        ax.set(ylim=(-0.03, 1.03))
        ax.grid(axis="y", color=GREY, alpha=0.3, linewidth=0.6)
    for ax in axes[:, 0]:
        ax.set_ylabel("share of the class")
    if len(curves) > 1:
        figure.supxlabel("The other covariates are at their means or commonest states.", fontsize=9)
    return _with_legend(figure, axes, classes)


def _panels(profiles: Sequence[Profile], width: float, *, sharey: bool) -> tuple["Figure", Any]:
    across = min(len(profiles), _PANELS_ACROSS)
    down = math.ceil(len(profiles) / across)
    figure, axes = new_figure(
        np.clip(width * across, 6, 10), 0.6 + 0.92 * width * down, down, across, sharey=sharey
    )
    for ax, profile in zip(axes.flat, profiles, strict=False):
        ax.set_title(plain(profile.name, 28), fontsize=9.5, color=INK)
    for ax in axes.flat[len(profiles) :]:
        ax.set_visible(False)
    return figure, axes


def _colour(c: int) -> str:
    return COLOURS[c % len(COLOURS)]


def _draw_normals(ax: Any, profile: Profile) -> None:
    """The density in each class, and under it the mean with its interval."""
    means, sds = profile.estimate.T
    standard = np.linspace(-3.2, 3.2, 101)
    top = 1 / sds.min()
    for c, mean in enumerate(means):
        level = -top * (0.06 + 0.22 * c / len(means))
        ax.plot(
            mean, level, color=_colour(c), linewidth=0.9, marker=_MARKERS[c % len(_MARKERS)], markersize=4
        )
        if profile.lower is not None and profile.upper is not None:
            ax.hlines(
                level, profile.lower[c, 0], profile.upper[c, 0], color=_colour(c), linewidth=3, alpha=0.4
            )
    for c, (mean, sd) in enumerate(zip(means, sds, strict=True)):
        ax.plot(mean + sd * standard, np.exp(-(standard**2) / 2) / sd, color=_colour(c), linewidth=1.2)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(yticks=[], ylabel="mean and density")


def _with_legend(figure: "Figure", axes: Any, classes: Sequence[str]) -> "Figure":
    lines = axes[0, 0].get_lines()[: len(classes)]
    names = [plain(name, 30) for name in classes]
    figure.legend(
        lines, names, loc="outside upper center", ncols=min(len(names), 4), frameon=False, fontsize=9
    )
    return figure


def _last_states(profiles: Sequence[Profile]) -> Profile:
    """Binary variables side by side, as if the last state of each were a state of one variable."""
    names = tuple(f"{profile.name} = {profile.states[-1]}" for profile in profiles)
    columns = (np.column_stack([p.columns[key][:, -1] for p in profiles]) for key in profiles[0].columns)
    return Profile.of("", names, *columns)


def _draw(ax: Any, profile: Profile, most_letters: int) -> None:
    n_classes, n_states = profile.estimate.shape
    shifts = (np.arange(n_classes) - (n_classes - 1) / 2) * min(0.1, 0.5 / n_classes)
    for c, shift in enumerate(shifts):
        at = np.arange(n_states) + shift
        colour = _colour(c)
        ax.plot(
            at,
            profile.estimate[c],
            color=colour,
            linewidth=0.9,
            marker=_MARKERS[c % len(_MARKERS)],
            markersize=4,
        )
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
