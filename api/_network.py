"""`Network`: the description from `core`, with the questions that its tables answer."""

from collections.abc import Mapping
from typing import Any

from dirinet.core.engine.queries import Question
from dirinet.core.network import model


class Network(model.Network):
    __doc__ = model.Network.__doc__

    def probability(
        self, event: Any, given: Mapping[str, Any] | None = None, do: Mapping[str, Any] | None = None
    ) -> float:
        """P(event | given, do(...)) under the tables. A list of states stands for any one of them."""
        theta = self._theta
        return Question.about(self, event, given, do).probability(theta)


def public(made: Any) -> Any:
    """A network that a lower layer made, as the class that users know. Any other model stays as it is."""
    if type(made) is model.Network:
        fields, made = vars(made), object.__new__(Network)
        vars(made).update(fields)
    return made
