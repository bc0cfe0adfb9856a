"""The tables, with their intervals over those of the prior."""

import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from dirinet.checks.prior.other_priors import prior_intervals
from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import Note
from dirinet.core.network.layout import Layout
from dirinet.core.priors.rows import Kind
from dirinet.core.text import counted
from dirinet.posterior.solution import Solution
from dirinet.reports.page import PROBABILITY, Bar, Grid, Link, Panel, Part, Section

TAILS = (0.025, 0.975)
MOST_LINES = 8_000
"""Lines of all the tables together, which keeps a page to a few megabytes."""

_MOST_OPEN_LINES = 150
_GUIDE = (
    "Each line is the probability of one state given the parents' states, with its 95% equal-tailed "
    "interval and the cases behind it. The bar draws that interval from 0 to 1, over the prior's in grey: "
    "where the two are alike, the data has taught little. Click a heading to sort."
)


class _Intervals(NamedTuple):
    """Each is (2, cells)."""

    prior: Floats
    posterior: Floats


def table_anchor(table: int) -> str:
    return f"table-{table + 1}"


def family_anchor(layout: Layout, name: str) -> str:
    """Of the table or node that serves this family."""
    if layout.has_table(name):
        return table_anchor(layout.names.index(layout.tied.get(name, (name,))[0]))
    return f"node-{layout.node_index(name) + 1}"


def row_link(layout: Layout, row: int) -> Link:
    """To that row alone. Past the last row come the nodes."""
    name = layout.describe_row(row)
    if row >= layout.n_rows:
        return Link(f"the regression of {name}", family_anchor(layout, name))
    return Link(name.replace(" | ", " when ", 1), table_anchor(layout.table_of_row[row]), name)


def shared_with(layout: Layout, name: str) -> str:
    others = [other for other, (owner, _) in layout.tied.items() if owner == name]
    return f"shared with {', '.join(others)}" if others else ""


def table_sections(
    solution: Solution, covariates: Collection[str] = (), *, is_brief: bool = False
) -> list[Section]:
    """One, or none if there are no tables to show."""
    if all(is_brief and name in covariates for name in solution.layout.names):
        return []
    layout = solution.layout
    shown = _rows_shown(solution)
    intervals = _Intervals(
        prior_intervals(solution.problem.prior, TAILS), np.full((2, layout.n_cells), np.nan)
    )
    for i, table in enumerate(layout.tables):
        intervals.posterior[:, table.cells] = solution.quantiles(i, TAILS)
    panels = [_panel(solution, i, rows, intervals) for i, rows in enumerate(shown)]
    return [Section("Tables", _GUIDE, arranged(panels, covariates, is_brief), one_search=True)]


def arranged(panels: list[Panel], covariates: Collection[str], is_brief: bool) -> list[Panel]:
    """The covariates' are folded away at the end, and if it `is_brief` only named. Long ones are closed."""
    main = [panel for panel in panels if panel.title not in covariates]
    lines = sum(len(part.rows) for panel in main for part in panel.parts if isinstance(part, Grid))
    main = [panel._replace(is_open=lines <= _MOST_OPEN_LINES or len(main) == 1) for panel in main]
    if rest := [panel for panel in panels if panel.title in covariates]:
        aside = "used only where their values are unknown"
        if is_brief:
            aside = "a page about effects leaves their figures out"
            rest = [panel._replace(parts=[]) for panel in rest]
        main.append(Panel("The covariates' own", rest, is_open=False, aside=aside))
    return main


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
            cases = round(solution.counts[cell], 1)
            lines.append((*given, state, mean, lower, upper, bar, cases, note))
            marks.append(
                ("first " if state == table.states[0] else "")
                + ("muted" if note not in ("", "candidates") else "")
            )
    columns = [*(axis.name for axis in table.axes), "mean", "lower", "upper", "interval", "cases", "note"]
    if not any(line[-1] for line in lines):
        columns = columns[:-1]
        lines = [line[:-1] for line in lines]
    formats = {"cases": ",.0f" if (solution.counts[table.cells].round(1) % 1 == 0).all() else ",.1f"}
    formats |= dict.fromkeys(["mean", "lower", "upper"], PROBABILITY)
    parts: list[Part] = [Grid(columns, lines, formats=formats, marks=marks, most_rows=MOST_LINES)]
    if len(rows) < table.n_rows:
        left = f"Only the {len(rows):,} of {table.n_rows:,} rows that have the most cases are shown."
        parts.insert(0, Note(left, "info"))
    is_pooled = (problem.prior.kind[table.rows] == Kind.POOLED).any()
    empty = int(problem.without_data[table.rows].sum())
    aside = [
        (f"given {', '.join(axis.name for axis in table.parents)}" if table.parents else ""),
        shared_with(solution.layout, table.name),
        ("pooled: rows with few cases lean on the others" if is_pooled else ""),
        (f"{empty:,} of {counted(table.n_rows, 'row')} with no data" if empty else ""),
        ("sampled" if solution.from_draws[table.cells].any() else ""),
    ]
    return Panel(table.name, parts, table_anchor(number), aside=" · ".join(filter(None, aside)))


def _row_note(solution: Solution, row: int) -> str:
    kind = solution.problem.prior.kind[row]
    if solution.problem.without_data[row]:
        return "no data: borrowed" if kind == Kind.POOLED else "no data: prior only"
    return {Kind.FIXED: "fixed", Kind.FINITE: "candidates"}.get(kind, "")
