"""`Network`: the description from `core`, with the questions that its tables answer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._diagnosis import Diagnosis
from dirinet._frames import cases_frame, known_coefficients
from dirinet.core.arrays import chunks
from dirinet.core.network import model
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.questions.coefficients import implied_cells, table_size
from dirinet.questions.diagnosis.tables import Tables

if TYPE_CHECKING:
    import pandas as pd


class Network(model.Network, Diagnosis):
    __doc__ = model.Network.__doc__

    def probability(self, event: Any, given: Any = None, do: Any = None) -> Any:
        """P(event | given, do(...)) under the tables, as a float. The parts are as in `Posterior.query`."""
        return self._probability(event, given, do)

    def expect(self, name: Any, given: Any = None, do: Any = None, values: Any = None) -> float:
        """The mean of a number, or of `values` by state. See `Posterior.expect`."""
        return self._expect(name, given, do, values)

    @property
    def _judged_by(self) -> Tables:
        self._point  # noqa: B018  (a network without tables is refused for that, before anything else)
        return Tables(self)

    def simulate(
        self, n: int, *, seed: Seed = None, do: Mapping[str, Any] | None = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` cases drawn from the tables, as categorical and numeric columns."""
        point = self._point
        network = self._setting(self._position(name) for name, _ in self._by_name(do, "do"))
        blank = blank_cases(network, whole_number(n, "n", least=0), do)
        return cases_frame(self, simulated(network, point, blank, generator(seed)), include_hidden)

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The coefficients of a node, in the data's units."""
        return known_coefficients(self, name)

    def _as_written(self) -> "Network":
        """Without links: each covariate has the shares, or the mean and sd, that they imply."""
        beliefs = self.beliefs(variables=list(self.links))["probability"]
        written = self._with_links({})
        own = {
            name: beliefs[name].to_numpy()[: written._bound(name).size if name in self.nodes else None]
            for name in self.links
        }
        return written.replace(tables={**self.tables, **own})

    def tabulated(self) -> "Network":
        """The same distribution with a table of its own for every categorical variable.

        Numbers keep their nodes, and none may be the parent of a category.
        """
        point = self._point
        layout = self._layout
        tables = dict(self.tables)
        numbers = {name: node for name, node in self.nodes.items() if node.is_numeric}
        for name in self.nodes.keys() - numbers.keys():
            node = layout.nodes[(i := layout.node_index(name))]
            at = layout.parameters(i)
            cells = [
                implied_cells(node, point[at, None], some) for some in chunks(table_size(node), node.size + 4)
            ]
            tables[name] = np.concatenate(cells).reshape(self._shape(name))
        return self.replace(tables=tables, nodes=numbers, tied=(), priors=None, strengths=None)


def public(made: Any) -> Any:
    """A model that a lower layer made, as the class that users know."""
    kind: type = Network
    if type(made) is not model.Network:
        from dirinet._sequences.hmm import PUBLIC_CLASSES

        if (kind := PUBLIC_CLASSES.get(type(made), type(made))) is type(made):
            return made
    fields = vars(made)
    made = object.__new__(kind)
    vars(made).update(fields)
    return made
