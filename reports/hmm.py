"""The sections of a report that show hidden states: an HMM's, and how any unfold in the data."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.display.state_diagram import LEAST_DRAWN, state_diagram
from dirinet.core.errors import Note
from dirinet.core.network.base import Model
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.model import HMM
from dirinet.core.text import counted
from dirinet.posterior.solution import Solution
from dirinet.questions.time.averaging import Averaged
from dirinet.reports.figures import (
    COLOURS,
    GREY,
    INK,
    LEGEND,
    NARROW,
    draw_shares,
    name_places,
    name_rows,
    new_figure,
    plain,
)
from dirinet.reports.page import Graph, Grid, Headline, Part, Picture, Section, interval_text, number_text
from dirinet.reports.posterior.tables import TAILS
from dirinet.reports.words import joined, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SEQUENCES = 6
_MOST_STEPS = 10_000
_MOST_CHANNELS = 4
_MOST_SYMBOLS = 30
_MOST_LABELS = 12


def states_headline(solution: Solution, shares: Averaged) -> Headline:
    states = solution.layout.tables[1].states
    if len(states) == 1:
        return Headline("There is one hidden state, so every step is alike.")
    held = [
        f"in state {name} for {percent(share)}" for name, share in zip(states, shares.mean[0], strict=True)
    ]
    stays = joined(list(map(number_text, _stays(solution)[:, 1])))
    detail = f"A stay in them lasts about {stays} steps. What each state emits is shown below."
    return Headline(f"In the long run, the process is {joined(held)} of the time.", detail=detail)


def states_section(
    model: HMM, solution: Solution, numbers: Floats, shares: Averaged, is_unique: bool
) -> Section:
    """What each state emits, where it leads, and how much of the time it holds. See `emitted_numbers`."""
    transition = solution.layout.tables[1]
    parts: list[Part] = list(_pictures(model, solution, numbers))
    if not is_unique:
        parts.append(
            Note("Some states never reach others, so the long-run shares depend on the start.", "info")
        )
    if len(transition.states) > 1:
        parts.append(_shares_grid(solution, shares))
    svg = state_diagram(transition.states, solution.mean[transition.cells].reshape(transition.shape))
    if svg and len(transition.states) > 2:
        caption = f"Moves to another state that have a mean probability of {LEAST_DRAWN:g} or more."
        parts.append(Graph(svg, caption))
    return Section(
        "States",
        "A hidden state is known by what it emits and where it leads. States whose intervals overlap "
        "everywhere are not told apart by the data: try fewer.",
        parts,
    )


def sequences_section(parts: list[Part]) -> Section:
    return Section(
        "States over time",
        "The marks show what was observed at each step, and the lines what that says about the hidden "
        "state. A step with no mark is a gap. A wide band means that the answer depends on tables that are "
        "uncertain.",
        parts,
    )


def sequences_picture(
    model: Model, chain: int, sequences: Sequences, smoothed: Averaged, path: Ints | None, total: int
) -> Picture:
    """The smoothed states of the variable `chain` in `sequences`, some of `total`; and any `path`."""
    caption = "The probability of each state given the whole sequence, with its 95% interval."
    if total > len(sequences.names):
        caption += f" Of {counted(total, 'sequence')}, these are a few, evenly spaced."
    if sequences.lengths.max() > _MOST_STEPS:
        caption += f" Only the first {_MOST_STEPS:,} steps are drawn."
    if path is not None:
        caption += " The strip below is the likeliest path under the mean tables."
    if model._graph.n_states[chain] > len(COLOURS):
        caption += f" Only the first {len(COLOURS)} states are drawn."
    return Picture.of(smoothing_figure(model, chain, sequences, smoothed, path), caption)


def _pictures(model: HMM, solution: Solution, numbers: Floats) -> Iterator[Picture]:
    """What each state emits, and the mean transitions as a heat map."""
    layout = solution.layout
    for family in list(model._family.values())[2 : 2 + _MOST_CHANNELS]:
        figure, ((ax,),) = new_figure(NARROW, 3.2)
        if (variable := family.child.variable) in model.numeric:
            _draw_numbers(ax, model.states, numbers[..., model.numeric.index(variable)])
            caption = "The bars hold 50% and 95% of a state's values, at the posterior mean."
        else:
            _draw_emissions(ax, solution, layout.names.index(family.name))
            figure.legend(loc="outside upper center", ncols=4, **LEGEND)
            caption = "Probabilities have 95% intervals."
        if model.states[len(COLOURS) :] or model.declared_states.get(variable, ())[_MOST_SYMBOLS:]:
            caption += " Only the first are drawn, and the tables below have them all."
        yield Picture.of(figure, f"What each state emits, in {variable}. {caption}")
    figure, ((ax,),) = new_figure(NARROW, 3.2)
    transition = layout.tables[1]
    size = 8 if len(transition.states) <= 8 else 0
    draw_shares(ax, solution.mean[transition.cells].reshape(transition.shape), size)
    for axis in (ax.xaxis, ax.yaxis):
        name_places(axis, transition.states, 12, _MOST_LABELS)
    ax.set(xlabel="to", ylabel="from")
    yield Picture.of(figure, "The mean probability of each move.")


def smoothing_figure(
    model: Model, chain: int, sequences: Sequences, smoothed: Averaged, path: Ints | None
) -> "Figure":
    """For each sequence, the symbols above the smoothed states. Short sequences stand side by side."""
    n = len(sequences.names)
    name = model.variables[chain]
    states = [f"{name} {state}" for state in model._states_of(name)]
    shown = _showing(model, chain)
    across = min(n, 3) if sequences.lengths.max() <= 25 else 1
    down = -(-n // across)
    marks = min(0.25 + 0.16 * min(model._graph.n_states[shown] or 5, _MOST_LABELS), 1.8)
    figure, axes = new_figure(10, (marks + 1.7) * down, 2 * down, across, height_ratios=[marks, 1.3] * down)
    for i in range(down * across):
        above, below = axes[2 * (i // across) : 2 * (i // across) + 2, i % across]
        if i >= n:
            above.set_visible(False)
            below.set_visible(False)
            continue
        steps = slice(sequences.starts[i], min(sequences.starts[i + 1], sequences.starts[i] + _MOST_STEPS))
        times = sequences.times[steps]
        x = times if times.dtype.kind == "i" else np.arange(len(times))
        _draw_observed(above, model, shown, x, sequences.take(np.r_[steps]))
        above.set_title(plain(f"sequence {sequences.names[i]}", 40), fontsize=9, loc="left", color=INK)
        _draw_beliefs(below, states, x, smoothed, steps)
        if path is not None:
            _draw_path(below, states, x, path[steps])
        above.sharex(below)
        if times.dtype.kind != "i":
            name_places(below.xaxis, list(map(str, times)), 10, _MOST_LABELS, rotation=0)
    handles, labels = axes[1, 0].get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    figure.legend(by_label.values(), by_label, loc="outside right upper", **LEGEND)
    return figure


def _showing(model: Model, chain: int) -> int:
    """The first observed child of the chain, or else the first variable that is observed."""
    name = model.variables[chain]
    children = [f.child.variable for f in model._family.values() if name in (p.variable for p in f.parents)]
    return model._position(next((v for v in (*children, *model.variables) if v not in model.hidden), name))


def _stays(solution: Solution) -> Floats:
    """(states, 3) the lower end, median and upper end of a stay's expected length."""
    transition = solution.layout.tables[1]
    n = len(transition.states)
    moves = solution.theta(np.r_[transition.cells]).reshape(n, n, -1)
    with np.errstate(divide="ignore", over="ignore"):
        stays = 1 / (moves * (1 - np.eye(n))[:, :, None]).sum(axis=1)
    return np.quantile(stays, [TAILS[0], 0.5, TAILS[1]], axis=1, method="inverted_cdf").T


def _shares_grid(solution: Solution, shares: Averaged) -> Grid:
    states = solution.layout.tables[1].states
    lines = zip(states, shares.mean[0], shares.lower[0], shares.upper[0], _stays(solution), strict=True)
    rows = [(state, interval_text(*share), interval_text(*stay[[1, 0, 2]])) for state, *share, stay in lines]
    caption = "The share of the time in each state, and the expected length of a stay, with 95% intervals."
    return Grid(["state", "long-run share", "steps a stay"], rows, caption)


def _draw_emissions(ax: Any, solution: Solution, number: int) -> None:
    table = solution.layout.tables[number]
    states = table.parents[0].states[: len(COLOURS)]
    symbols = table.states[:_MOST_SYMBOLS]
    summaries = np.vstack([solution.mean[table.cells], solution.quantiles(number, TAILS)])
    mean, lower, upper = summaries.reshape(3, *table.shape)[:, :, : len(symbols)]
    for i, state in enumerate(states):
        x = np.arange(len(symbols)) + 0.5 * (i - (len(states) - 1) / 2) / len(states)
        ax.vlines(x, lower[i], upper[i], color=COLOURS[i], linewidth=1.6)
        ax.plot(x, mean[i], "o", color=COLOURS[i], markersize=5, label=plain(f"state {state}", 24))
    name_places(ax.xaxis, symbols, 12)
    ax.set(xlim=(-0.5, len(symbols) - 0.5), ylim=(-0.03, 1.03), ylabel="probability")
    ax.grid(axis="y", color=GREY, alpha=0.25)


def _draw_numbers(ax: Any, states: tuple[str, ...], quantiles: Floats) -> None:
    states = states[: len(COLOURS)]
    for i, (lowest, low, median, high, highest) in enumerate(quantiles[: len(states)]):
        ax.vlines([i, i], [lowest, low], [highest, high], color=COLOURS[i], linewidth=[1.2, 4])
        ax.plot(i, median, "o", color=COLOURS[i], markersize=7)
    name_places(ax.xaxis, states, 12)
    ax.set(xlim=(-0.5, len(states) - 0.5), xlabel="state")
    ax.grid(axis="y", color=GREY, alpha=0.25)


def _draw_observed(ax: Any, model: Model, variable: int, x: np.ndarray, steps: Cases) -> None:
    known = steps.codes[variable] != GAP
    marker = "s" if len(x) <= 150 else "|"
    name = model.variables[variable]
    ax.plot(x[known], steps.values(model._graph, variable)[known], marker, color=INK, markersize=3)
    if states := model.declared_states.get(name):
        name_rows(ax, states, 12, _MOST_LABELS)
    ax.tick_params(labelbottom=False)
    ax.set_ylabel(plain(name, 10))


def _draw_beliefs(ax: Any, states: list[str], x: np.ndarray, smoothed: Averaged, steps: slice) -> None:
    for i, state in enumerate(states[: 1 if len(states) == 2 else len(COLOURS)]):  # of two, one tells all
        band = smoothed.lower[steps, i], smoothed.upper[steps, i]
        if len(x) == 1:
            ax.vlines(x, *band, color=COLOURS[i], alpha=0.25, linewidth=8)
        ax.fill_between(x, *band, color=COLOURS[i], alpha=0.2, linewidth=0)
        style = ".-" if len(x) <= 25 else "-"
        ax.plot(
            x, smoothed.probability[steps, i], style, label=plain(state, 24), color=COLOURS[i], linewidth=1.1
        )
    ax.set(ylim=(-0.04, 1.04), xlim=(x[0] - 0.5, x[-1] + 0.5), xlabel="step", ylabel="probability")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _draw_path(ax: Any, states: list[str], x: np.ndarray, path: Ints) -> None:
    half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
    edges = np.column_stack([x - half, x + half]).ravel()
    for i, (state, colour) in enumerate(zip(states, COLOURS, strict=False)):
        is_in = np.repeat(path == i, 2)
        ax.fill_between(edges, -0.2, -0.08, where=is_in, color=colour, linewidth=0, label=plain(state, 24))
    ax.set_ylim(bottom=-0.22)
