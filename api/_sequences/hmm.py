"""`HMM`: the public hidden Markov model."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._sequences.answers import SequenceQuestions
from dirinet._sequences.kind import HMM_KIND
from dirinet.core.errors import DirinetError
from dirinet.core.sequences.model import STATE, MarkovModel
from dirinet.core.sequences.simulation import simulate_sequences
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.formats.sequences import SequenceReading

if TYPE_CHECKING:
    import pandas as pd


class HMM(MarkovModel):
    """A hidden Markov model with discrete symbols, for `fit`, `estimate` and `check`.

    Its tables are "start", "transition" (rows "transition | from=S") and "emission" (rows
    "emission | state=S"). With several symbols a step, each has a table "emission NAME".

    Parameters
    ----------
    states
        The hidden states in order, or their number (they are then "1", "2", ...).
    symbols
        The symbols in order, or their number; by default they come from the data. For several symbols a step,
        a dict of these by name.
    tables
        For a model whose tables are known: each by name, as rows in state order or as dicts by state.

    The methods need tables, and take them as certain. A `Posterior` has the same ones, with intervals.
    """

    _kind = HMM_KIND

    def filter(self, data: Any, **reading: Unpack[SequenceReading]) -> "pd.DataFrame":
        """The `probability` of each state at each step, given that step and those before it."""
        return SequenceQuestions.of_model(self).about(data, **reading).beliefs(smooth=False)

    def smooth(self, data: Any, **reading: Unpack[SequenceReading]) -> "pd.DataFrame":
        """The `probability` of each state at each step, given the whole sequence."""
        return SequenceQuestions.of_model(self).about(data, **reading).beliefs(smooth=True)

    def viterbi(self, data: Any, **reading: Unpack[SequenceReading]) -> "pd.DataFrame":
        """Each sequence's likeliest path: each step's `state`, and its smoothed `probability`."""
        return SequenceQuestions.of_model(self).about(data, **reading).paths()

    def forecast(self, data: Any, *, steps: int = 1, **reading: Unpack[SequenceReading]) -> "pd.DataFrame":
        """The `probability` of each state and symbol, for `steps` steps after the end of each sequence."""
        return SequenceQuestions.of_model(self).about(data, **reading).forecasts(steps)

    def stationary(self) -> "pd.DataFrame":
        """The share of time spent in each state in the long run."""
        return SequenceQuestions.of_model(self).stationary()

    def simulate(
        self, length: int, *, n: int = 1, seed: Seed = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` sequences of `length` steps, as a table with a row for each step, which this model can read."""
        import pandas as pd

        length, columns = whole_number(length, "length"), self._columns
        if columns.schedule and length > len(columns.schedule):
            raise DirinetError(
                f"This model's schedule has {len(columns.schedule)} steps, so `length` cannot be {length}."
            )
        drawn = simulate_sequences(self._layout, self._theta, length, whole_number(n, "n"), generator(seed))
        names = [columns.state or STATE, *(channel.name or "symbol" for channel in self._channels)]
        labels = [self.states, *(channel.symbols for channel in self._channels)]
        series = [
            pd.Series(drawn.sequence_of + 1, name=columns.sequence or "sequence"),
            pd.Series(
                np.array(columns.schedule)[drawn.times - 1] if columns.schedule else drawn.times,
                name=columns.time or "step",
            ),
            *(
                pd.Series(pd.Categorical.from_codes(codes, states), name=name)
                for name, states, codes in list(zip(names, labels, drawn.codes, strict=True))[
                    not include_hidden :
                ]
            ),
        ]
        return pd.concat(series, axis=1)
