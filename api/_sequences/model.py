"""The methods of a `Dynamic` that answer from its tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._frames import column_of, known_coefficients
from dirinet._progress import shows_progress
from dirinet._sequences.answers import SequenceQuestions
from dirinet._sequences.posterior import SequenceAnswers
from dirinet.core.errors import DirinetError
from dirinet.core.sequences.data import numbered
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import STATE
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.learning.groups import refuse_groups

if TYPE_CHECKING:
    import pandas as pd


@shows_progress
class DynamicMethods(SequenceAnswers):
    def __init__(self, model: Dynamic) -> None:
        self._model = model

    def _asked(self, prob: float, draws: int | None) -> SequenceQuestions:
        refuse_groups(
            self._model, "A model's own tables", "Ask the posterior, which has each group's effects."
        )
        self._model._point  # noqa: B018  (a model without tables is refused before any data is read)
        return SequenceQuestions(self._model)

    def simulate(
        self, length: int, *, n: int = 1, seed: Seed = None, do: Any = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` sequences of `length` steps, as a table with a row for each step, which this model can read."""
        import pandas as pd

        model = self._model
        refuse_groups(model, "Simulating sequences", "Use the posterior's `forecast`.")
        length = whole_number(length, "length")
        columns = model._columns
        if columns.schedule and length > len(columns.schedule):
            raise DirinetError(
                f"This model's schedule has {len(columns.schedule)} steps, so `length` cannot be {length}."
            )
        point = model._point
        blank = blank_cases(model, length * whole_number(n, "n"), do)
        drawn = simulated(model, point, numbered(blank, length), generator(seed))
        shown = {name: name for name in model.variables if include_hidden or name not in model.hidden}
        if columns.state and include_hidden:
            shown[STATE] = columns.state
        series = [
            pd.Series(drawn.sequence_of + 1, name=columns.sequence or "sequence"),
            pd.Series(
                np.array(columns.schedule)[drawn.times - 1] if columns.schedule else drawn.times,
                name=columns.time or "step",
            ),
            *(pd.Series(column_of(model, drawn, name), name=title) for name, title in shown.items()),
        ]
        return pd.concat(series, axis=1)

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The coefficients of a node, in the data's units."""
        return known_coefficients(self._model, name)
