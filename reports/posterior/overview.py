"""What went in: the data, the prior and the graph."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from dirinet.core.data.summary import DataSummary
from dirinet.core.display.drawing import network_svg
from dirinet.core.network.model import Network
from dirinet.core.posterior.fitted import Fitted
from dirinet.core.text import counted
from dirinet.reports.page import Facts, Graph, Grid, Meter, Notice, Panel, Part, Section
from dirinet.reports.posterior.tables import table_anchor, table_link


def network_sections(fitted: Fitted) -> list[Section]:
    """The data and the graph of a fitted network."""
    network = fitted.network
    sizes = [
        counted(len(network.variables), "variable")
        + (f" ({len(network.hidden)} hidden)" if network.hidden else ""),
        counted(len(network.arcs), "arc"),
        counted(fitted.problem.prior.free_parameters, "free parameter"),
    ]
    data = data_section(fitted.summary, fitted.prior_name, fitted.notes, {"Model": ", ".join(sizes)})
    return [data._replace(parts=[*data.parts, _variables(fitted)]), graph_section(network)]


def data_section(
    summary: DataSummary, prior_name: str, notes: Sequence[str] = (), facts: Mapping[str, Any] | None = None
) -> Section:
    """What was read, the prior, any other `facts`, and the assumptions in `notes`."""
    gaps = sum(summary.gaps.values())
    read = {
        "Source": ", ".join(PurePath(name).name for name in summary.sources if name != "the data"),
        "Cases": f"{round(summary.cases, 1):,.12g}"
        + (f", in {counted(summary.rows, 'row')}" if summary.rows != summary.cases else ""),
        "Gaps": f"{round(gaps, 1):,.12g}, in {counted(len(summary.gaps), 'column')}" if gaps else "none",
        "Columns not used": ", ".join(summary.unused_columns),
        "Lines skipped": (
            counted(summary.skipped_lines, "title or empty line") if summary.skipped_lines else ""
        ),
    }
    shown = {label: text for label, text in read.items() if text} | dict(facts or {}) | {"Prior": prior_name}
    return Section(
        "Data",
        "Check that these are the cases and assumptions that you meant: everything else follows from them.",
        [Facts(shown), *(Notice(note, "info") for note in notes)],
    )


def without_folders(place: str) -> str:
    """A case's place, "line 3 of 'data/a.csv'", with the file's name alone: readers need not see the rest."""
    return re.sub(r"""(.* of ['"]).*[/\\](?=[^'"])""", r"\1", place)


def graph_section(network: Network) -> Section:
    """The graph, with each variable linked to its table."""
    links = {name: f"#{table_anchor(i)}" for i, name in enumerate(network.variables)}
    return Section(
        "Graph",
        "Each variable has a table of probabilities given the variables that point at it. Click a variable "
        "to go to its table." + (" A dashed outline marks a hidden variable." if network.hidden else ""),
        [Graph(network_svg(network, links))],
    )


def _variables(fitted: Fitted) -> Part:
    network, layout, summary = fitted.network, fitted.solution.layout, fitted.summary
    rows = []
    for i, table in enumerate(layout.tables):
        missing = summary.gaps.get(table.name, 0) / summary.cases if summary.cases else 0.0
        states = ", ".join(table.states[:12]) + (
            f" and {len(table.states) - 12} more" if len(table.states) > 12 else ""
        )
        rows.append(
            (
                table_link(layout, i),
                states,
                ", ".join(network.parents(table.name)),
                table.n_rows,
                int(fitted.problem.without_data[table.rows].sum()),
                Meter(missing or float(table.name in network.hidden and table.name not in summary.gaps)),
            )
        )
    columns = ["variable", "states", "parents", "rows", "rows with no data", "not observed"]
    shown = len(columns) - (not summary.gaps and not network.hidden)
    return Panel("Variables", [Grid(columns[:shown], [row[:shown] for row in rows])], is_open=len(rows) <= 12)
