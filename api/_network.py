"""`Network`: the description from `core`, with the questions that its tables answer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dirinet._diagnosis import Diagnosis
from dirinet._frames import cases_frame, known_coefficients
from dirinet.core.data.simulation import blank_cases, simulated
from dirinet.core.engine.findings import naming_conflicts
from dirinet.core.engine.queries import Question
from dirinet.core.network import model
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.learning.diagnosis.tables import Tables

if TYPE_CHECKING:
    import pandas as pd


class Network(model.Network, Diagnosis):
    __doc__ = model.Network.__doc__

    def probability(self, event: Any, given: Any = None, do: Any = None) -> Any:
        """P(event | given, do(...)) under the tables, as a float. The parts are as in `Posterior.query`."""
        theta = self._theta
        if (frame := self._beliefs_asked_by(event, given, do)) is not None:
            return frame
        with naming_conflicts(theta):
            return Question.about(self, event, given, do).probability(theta)

    def expect(self, name: Any, given: Any = None, do: Any = None, values: Any = None) -> float:
        """The mean of `values`, such as utilities, by state of `name`. See `Posterior.expect`."""
        return self._expect(name, given, do, values)

    @property
    def _judged_by(self) -> Tables:
        self._theta  # noqa: B018  (a network without tables is refused for that, before anything else)
        return Tables(self)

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
