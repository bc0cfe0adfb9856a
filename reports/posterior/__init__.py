"""The sections of a posterior's report."""

from dirinet.reports.posterior.diagnostics import diagnostics_section
from dirinet.reports.posterior.nodes import coefficient_sections
from dirinet.reports.posterior.overview import model_sections
from dirinet.reports.posterior.priors import priors_section
from dirinet.reports.posterior.tables import table_sections

__all__ = [
    "coefficient_sections",
    "diagnostics_section",
    "model_sections",
    "priors_section",
    "table_sections",
]
