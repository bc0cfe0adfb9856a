"""The methods of a `Network` that answer from its tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._diagnosis import Diagnosis
from dirinet._frames import cases_frame, known_coefficients
from dirinet._progress import shows_progress
from dirinet.core.arrays import chunks
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.engine.findings import Findings, naming_conflicts
from dirinet.questions.answers import Expression
from dirinet.questions.coefficients import implied_cells, table_size
from dirinet.questions.draws import Draws
from dirinet.questions.mixed.conditional import cases_given

if TYPE_CHECKING:
    import pandas as pd


@shows_progress
class NetworkMethods(Diagnosis):
    def __init__(self, network: Network) -> None:
        self._network = network

    def probability(self, event: Any, given: Any = None, do: Any = None) -> Any:
        """P(event | given, do(...)) under the tables, as a float. The parts are as in `Posterior.query`."""
        return self._query(event, given, do)

    def expect(self, name: Any, given: Any = None, do: Any = None, values: Any = None) -> float:
        """The mean of a number, or of `values` by state. See `Posterior.expect`."""
        return self._expect(name, given, do, values)

    @property
    def _draws(self) -> Draws:
        self._network._point  # noqa: B018  (a network without tables is refused for that, before anything else)
        return Draws(self._network)

    def simulate(
        self, n: int, *, seed: Seed = None, given: Any = None, do: Any = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` independent cases that agree with any findings, as categorical and numeric columns."""
        point = self._network._point
        findings = Findings.of(self._network, given, do)
        with naming_conflicts(self._draws.mean):
            cases = cases_given(findings, point, whole_number(n, "n", least=0), generator(seed))
        return cases_frame(self._network, cases, include_hidden)

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The coefficients of a node, in the data's units."""
        return known_coefficients(self._network, name)

    def tabulated(self) -> Network:
        """The same distribution with a table of its own for every categorical variable.

        Numbers keep their nodes, and none may be the parent of a category.
        """
        network = self._network
        point = network._point
        layout = network._layout
        tables = dict(network.tables)
        numbers = {name: node for name, node in network.nodes.items() if node.is_numeric}
        for name in network.nodes.keys() - numbers.keys():
            node = layout.node(name)
            parameters = point[layout.places(name), None]
            cells = [
                implied_cells(node, parameters, some) for some in chunks(table_size(node), node.size + 4)
            ]
            tables[name] = np.concatenate(cells).reshape(network._shape(name))
        return network.replace(tables=tables, nodes=numbers, tied=(), priors=None, strengths=None)


@dataclass(frozen=True)
class Known:
    """A number from a network's tables, with the question that it answers."""

    question: str
    value: float
    is_exact: bool
    notes: tuple[str, ...]

    def __truediv__(self, other: "Known") -> "Known":
        if other.value == 0:
            raise DirinetError(f"Cannot divide by {other.question}, which is 0.")
        top = f"({self.question})" if ") - P(" in self.question else self.question
        return self._with(other, f"{top} / {other.question}", self.value / other.value)

    def __sub__(self, other: "Known") -> "Known":
        return self._with(other, f"{self.question} - {other.question}", self.value - other.value)

    def _with(self, other: "Known", question: str, value: float) -> "Known":
        return Known(question, value, self.is_exact and other.is_exact, self.notes + other.notes)


class KnownAnswers(NetworkMethods):
    """For the command line, which shows more of an answer than its float."""

    def _answer_to(self, label: str, expression: Expression) -> Known:
        values = self._evaluated(label, expression)
        return Known(label, values.predictive, values.is_exact, values.notes)


def as_written(network: Network) -> Network:
    """Without links: each covariate has the shares, or the mean and sd, that they imply."""
    beliefs = network.beliefs(variables=list(network.links))["probability"]
    written = network._with_links({})
    own = {
        name: beliefs[name].to_numpy()[: written._bound(name).size if name in network.nodes else None]
        for name in network.links
    }
    return written.replace(tables={**network.tables, **own})
