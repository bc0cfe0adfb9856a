"""The sections of a posterior's report. Other reports add their own to these lists."""

from dirinet.core.posterior.solution import Solution
from dirinet.reports.page import Section
from dirinet.reports.posterior.diagnostics import diagnostics_section
from dirinet.reports.posterior.overview import data_section, graph_section, network_sections
from dirinet.reports.posterior.tables import table_sections

__all__ = [
    "data_section",
    "diagnostics_section",
    "graph_section",
    "network_sections",
    "solution_sections",
    "table_sections",
]


def solution_sections(solution: Solution) -> list[Section]:
    """The tables, prior against posterior, and diagnostics. These need no network."""
    return [*table_sections(solution), diagnostics_section(solution)]
