"""A table as the readers hand it on."""

from typing import NamedTuple

from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.network.model import Network


class Encoded(NamedTuple):
    network: Network
    """The model, with every variable's states and cut points."""
    cases: Cases
    summary: DataSummary
