"""`Network`: the description from `core`, with the questions that its tables answer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dirinet._frames import cases_frame, known_coefficients
from dirinet.core.data.simulation import blank_cases, simulated
from dirinet.core.engine.queries import Question
from dirinet.core.network import model
from dirinet.core.validate import Seed, generator, whole_number

if TYPE_CHECKING:
    import pandas as pd


class Network(model.Network):
    __doc__ = model.Network.__doc__

    def probability(
        self, event: Any, given: Mapping[str, Any] | None = None, do: Mapping[str, Any] | None = None
    ) -> float:
        """P(event | given, do(...)) under the tables. A list of states stands for any one of them."""
        theta = self._theta
        return Question.about(self, event, given, do).probability(theta)

    def simulate(
        self, n: int, *, seed: Seed = None, do: Mapping[str, Any] | None = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` cases drawn from the tables, as categorical and numeric columns."""
        point, blank = self._point, blank_cases(self, whole_number(n, "n", least=0), do)
        return cases_frame(self, simulated(self, point, blank, generator(seed)), include_hidden)

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The coefficients of a node, in the data's units."""
        return known_coefficients(self, name)


def public(made: Any) -> Any:
    """A network that a lower layer made, as the class that users know. Any other model stays as it is."""
    if type(made) is model.Network:
        fields, made = vars(made), object.__new__(Network)
        vars(made).update(fields)
    return made
