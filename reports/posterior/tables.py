"""The tables with their intervals, and how far the data has moved them from the prior."""

import itertools
import textwrap
from typing import Any, NamedTuple

import numpy as np

from dirinet.checks.prior.other_priors import prior_intervals
from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import Note
from dirinet.core.network.layout import Layout
from dirinet.core.priors.rows import Kind
from dirinet.core.text import counted
from dirinet.posterior.solution import Solution
from dirinet.reports.figures import BLUE, GREY, ORANGE, new_figure, plain
from dirinet.reports.page import PROBABILITY, Bar, Grid, Link, Panel, Part, Picture, Section
from dirinet.reports.posterior.priors import priors_panel

TAILS = (0.025, 0.975)
MOST_LINES = 8_000
"""Lines of all the tables together, which keeps a page to a few megabytes."""

_MOST_OPEN_LINES = 150
_CELLS_PLOTTED = 10


class _Intervals(NamedTuple):
    """Each is (2, cells)."""

    prior: Floats
    posterior: Floats


def table_anchor(table: int) -> str:
    return f"table-{table + 1}"


def table_link(layout: Layout, table: int, text: str | None = None) -> Link:
    return Link(text or layout.names[table], table_anchor(table))


def shared_with(layout: Layout, name: str) -> str:
    others = [other for other, (owner, _) in layout.tied.items() if owner == name]
    return f"shared with {', '.join(others)}" if others else ""


def table_sections(solution: Solution) -> list[Section]:
    """The section of tables, and the one of prior against posterior; or none, if there are no tables."""
    if not solution.layout.tables:
        return []
    layout = solution.layout
    shown = _rows_shown(solution)
    intervals = _Intervals(
        prior_intervals(solution.problem.prior, TAILS), np.full((2, layout.n_cells), np.nan)
    )
    for i, table in enumerate(layout.tables):
        intervals.posterior[:, table.cells] = solution.quantiles(i, TAILS)
    parts: list[Part] = [_panel(solution, i, rows, intervals) for i, rows in enumerate(shown)]
    if solution.from_draws[: layout.n_cells].any():
        parts.insert(0, Note("Tables marked “from draws” have a small Monte Carlo error.", "info"))
    tables = Section(
        "Tables",
        "Each line is the probability of one state given the parents' states, with its 95% equal-tailed "
        "interval and the cases behind it. The bar draws that interval from 0 to 1, over the prior's in "
        "grey. Lines in italics have no data, or are fixed. Click a heading to sort.",
        parts,
        one_search=True,
    )
    return [tables, _prior_section(solution, intervals)]


def _rows_shown(solution: Solution) -> list[Ints]:
    """Each table's rows. If they are too many, the largest tables keep only those with the most cases."""
    sizes = np.diff(solution.layout.table_starts)
    room = MOST_LINES
    for i, size in enumerate(np.sort(sizes).tolist()):
        most = room // (len(sizes) - i)
        if size > most:
            break
        room -= size
    cases = solution.problem.prior.sums(solution.counts)
    return [
        np.sort(np.argsort(-cases[table.rows], kind="stable")[: max(1, most // len(table.states))])
        for table in solution.layout.tables
    ]


def _panel(solution: Solution, number: int, rows: Ints, intervals: _Intervals) -> Panel:
    table = solution.layout.tables[number]
    problem = solution.problem
    lines: list[tuple[Any, ...]] = []
    marks = []
    for row in rows.tolist():
        codes = np.unravel_index(row, table.shape[:-1]) if table.parents else ()
        given = [axis.states[code] for axis, code in zip(table.parents, codes, strict=True)]
        note = _row_note(solution, table.rows.start + row)
        for state, cell in zip(table.states, itertools.count(table.cells.start + row * len(table.states))):
            (lower, upper) = intervals.posterior[:, cell]
            mean = solution.mean[cell]
            bar = Bar(lower, mean, upper, tuple(intervals.prior[:, cell]))
            sd = np.sqrt(solution.variance[cell])
            cases = round(solution.counts[cell], 1)
            lines.append((*given, state, mean, lower, upper, bar, sd, cases, note))
            marks.append(
                ("first " if state == table.states[0] else "")
                + ("muted" if note not in ("", "candidates") else "")
            )
    columns = [
        *(axis.name for axis in table.axes),
        "mean",
        "lower",
        "upper",
        "interval",
        "sd",
        "cases",
        "note",
    ]
    if not any(line[-1] for line in lines):
        columns = columns[:-1]
        lines = [line[:-1] for line in lines]
    formats = {"cases": ",.0f" if (solution.counts[table.cells].round(1) % 1 == 0).all() else ",.1f"}
    formats |= dict.fromkeys(["mean", "lower", "upper", "sd"], PROBABILITY)
    parts: list[Part] = [Grid(columns, lines, formats=formats, marks=marks, most_rows=MOST_LINES)]
    if len(rows) < table.n_rows:
        left = f"Only the {len(rows):,} of {table.n_rows:,} rows that have the most cases are shown."
        parts.insert(0, Note(f"{left} The posterior's table({table.name!r}) has them all.", "info"))
    empty = int(problem.without_data[table.rows].sum())
    aside = [
        (f"given {', '.join(axis.name for axis in table.parents)}" if table.parents else ""),
        shared_with(solution.layout, table.name),
        (f"{empty:,} of {counted(table.n_rows, 'row')} with no data" if empty else ""),
        ("from draws" if solution.from_draws[table.cells].any() else ""),
    ]
    is_open = solution.layout.n_cells <= _MOST_OPEN_LINES
    return Panel(table.name, parts, table_anchor(number), is_open, " · ".join(filter(None, aside)))


def _row_note(solution: Solution, row: int) -> str:
    kind = solution.problem.prior.kind[row]
    if solution.problem.without_data[row]:
        return "no data: borrowed" if kind == Kind.POOLED else "prior only"
    return {Kind.FIXED: "fixed", Kind.FINITE: "candidates"}.get(kind, "")


def _prior_section(solution: Solution, intervals: _Intervals) -> Section:
    prior = solution.problem.prior
    empty = solution.problem.without_data
    guide = (
        "The data has taught most where the posterior's interval is much narrower than the prior's. Where "
        "the two are alike, the figure is still mostly the prior's."
    )
    cases = prior.sums(solution.counts)
    stated = priors_panel(solution.layout, prior)
    outweighed = (prior.kind == Kind.DIRICHLET) & ~empty & (prior.sums(prior.alpha) > cases)
    summary = (
        f"Of {counted(int(prior.free.sum()), 'row')} to be learned, {empty.sum():,} had no data, and in "
        f"{outweighed.sum():,} more the prior counts for more cases than the data."
    )
    rows = np.flatnonzero(prior.free & (cases >= 1))
    if not len(rows):
        return Section("Prior and posterior", guide, [stated, summary])
    widths = (intervals.posterior[1] - intervals.posterior[0]).round(9)
    widest = np.array([prior.starts[row] + np.argmax(widths[prior.cells(row)]) for row in rows.tolist()])
    chosen = widest[np.argsort(-widths[widest], kind="stable")]
    if (
        len(solution.layout.tables) >= _CELLS_PLOTTED
    ):  # one row of a table, so that one table does not fill it
        tables = solution.layout.table_of_row[prior.row_of_cell[chosen]]
        chosen = chosen[np.sort(np.unique(tables, return_index=True)[1])]
    caption = "The widest cells of some of the least certain rows with data: means and 95% intervals."
    return Section(
        "Prior and posterior",
        guide,
        [stated, summary, Picture.of(_plot(solution, chosen[:_CELLS_PLOTTED], intervals), caption)],
    )


def _plot(solution: Solution, cells: Ints, intervals: _Intervals) -> Any:
    labels = [textwrap.wrap(solution.layout.describe_cell(cell), 62) for cell in cells.tolist()]
    figure, axes = new_figure(10, 0.9 + 0.36 * len(cells))
    ax = axes[0, 0]
    places = np.arange(len(cells))
    for name, colour, offset, ends, mean in (
        ("prior", ORANGE, -0.17, intervals.prior, solution.problem.prior.centre),
        ("posterior", BLUE, 0.17, intervals.posterior, solution.mean),
    ):
        ax.hlines(places + offset, *ends[:, cells], color=colour, linewidth=2, label=name)
        ax.plot(mean[cells], places + offset, "o", color=colour, markersize=4.5)
    ax.set_yticks(
        places, ["\n".join(plain(line, 64) for line in (a, " ".join(b)) if line) for a, *b in labels]
    )
    ax.set(xlim=(-0.01, 1.01), ylim=(len(cells) - 0.4, -0.6), xlabel="probability")
    ax.grid(axis="x", color=GREY, alpha=0.25)
    figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return figure
