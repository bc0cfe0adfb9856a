"""What went in: the data, the prior and the graph."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dirinet.core.data.summary import DataSummary
from dirinet.core.display.slices import model_svg
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.sequences.data import SequenceSummary
from dirinet.core.sequences.model import HMM
from dirinet.core.text import counted
from dirinet.posterior.fitted import Fitted
from dirinet.reports.page import Facts, Graph, Grid, Headline, Link, Meter, Panel, Part, Section, remarks
from dirinet.reports.posterior.tables import family_anchor
from dirinet.reports.words import joined


def summary_of(fitted: Fitted) -> Headline:
    """For a page that was asked no question."""
    families = fitted.model._last_families
    children = [name for name, own in families.items() if own.parents and name not in fitted.model.covariates]
    what = f"the distribution of {joined(list(families))}"
    if children:
        what = joined(
            [f"how {c} depends on {joined([p.name for p in families[c].parents], 5)}" for c in children]
        )
    if children[2:]:
        what = f"how {counted(len(families), 'variable')} depend on one another"
    detail = "Each estimate has an interval that holds the truth with probability 95%, if the model is right."
    return Headline(f"This page shows {what}.", detail=detail)


def model_sections(fitted: Fitted) -> list[Section]:
    """The data and the graph."""
    model = fitted.model
    summary = fitted.summary
    families = model._last_families.values()
    arcs = len(model.arcs) if isinstance(model, Network) else sum(len(own.parents) for own in families)
    sizes = [
        counted(len(model.variables), "variable")
        + (f" ({len(model.hidden)} hidden)" if model.hidden else ""),
        counted(arcs, "arc"),
        counted(fitted.problem.free_parameters, "free parameter"),
    ]
    facts = {"Model": ", ".join(sizes)}
    if isinstance(summary, SequenceSummary):
        facts["Sequences"] = f"{summary.sequences:,}; each case is one step"
    if model.tied:
        facts["Tied"] = "; ".join(" = ".join(group) for group in model.tied)
    facts |= {"Prior": fitted.prior_name, "Posterior": fitted.exactness}
    data = data_section(summary, fitted.notes, facts)
    if isinstance(model, HMM):
        return [data]
    return [data._replace(parts=[*data.parts, _variables(fitted)]), graph_section(model)]


def data_section(
    summary: DataSummary, notes: Sequence[str], facts: Mapping[str, Any] | None = None
) -> Section:
    """What was read, any other `facts`, and the assumptions in `notes`."""
    gaps = sum(summary.gaps.values())
    read = {
        "Cases": f"{round(summary.cases, 1):,.12g}"
        + (f", in {counted(summary.rows, 'row')}" if summary.rows != summary.cases else ""),
        "Gaps": f"{round(gaps, 1):,.12g}, in {counted(len(summary.gaps), 'column')}" if gaps else "none",
        "Columns not used": ", ".join(summary.unused_columns),
        "Lines skipped": (
            counted(summary.skipped_lines, "title or empty line") if summary.skipped_lines else ""
        ),
    }
    shown = {label: text for label, text in read.items() if text} | dict(facts or {})
    return Section(
        "Data",
        "Check that these are the cases and assumptions that you meant: everything else follows from them.",
        [Facts(shown), *remarks(notes)],
    )


def without_folders(place: str) -> str:
    """A case's place, "line 3 of 'data/a.csv'", with the file's name alone: readers need not see the rest."""
    return re.sub(r"""(.* of ['"]).*[/\\](?=[^'"])""", r"\1", place)


def graph_section(model: Model) -> Section:
    """The graph, with each variable linked to its table or its coefficients."""
    links = {name: f"#{family_anchor(model._layout, name)}" for name in model.variables}
    guide = (
        "Each variable has a table of probabilities given the variables that point at it. Click a variable "
        "to go to its table."
        if not model.nodes
        else "Each variable depends on those that point at it. Click it to go to its table or coefficients."
    )
    if not isinstance(model, Network):
        guide += (
            " The arcs into step t are the same at every step, and earlier steps are grey. A variable with "
            "no step is static. A first step, which has no past, has its own table or node: first(...)."
        )
    if isinstance(model, Network) and model._diagram_nodes:
        guide += (
            " Hexagons are utilities. Rectangles are decisions, whose tables say only how the cases in the "
            "data were decided."
        )
    guide += " A dashed outline marks a hidden variable." if model.hidden else ""
    return Section("Graph", guide, [Graph(model_svg(model, links))])


def _variables(fitted: Fitted) -> Part:
    model = fitted.model
    layout = fitted.solution.layout
    summary = fitted.summary
    rows = []
    for name, family in model._last_families.items():
        missing = summary.gaps.get(name, 0) / summary.cases if summary.cases else 0.0
        states = model.declared_states.get(name, ["a number"])
        table = layout.has_table(name) and layout.table(name)
        rows.append(
            (
                Link(name, family_anchor(layout, name)),
                ", ".join(states[:12]) + (f" and {len(states) - 12} more" if len(states) > 12 else ""),
                ", ".join(parent.name for parent in family.parents),
                table.n_rows if table else None,
                int(fitted.problem.without_data[table.rows].sum()) if table else None,
                Meter(missing or float(name in model.hidden and name not in summary.gaps)),
            )
        )
    columns = ["variable", "states", "parents", "rows", "rows with no data", "not observed"]
    shown = len(columns) - (not summary.gaps and not model.hidden)
    return Panel("Variables", [Grid(columns[:shown], [row[:shown] for row in rows])], is_open=False)
