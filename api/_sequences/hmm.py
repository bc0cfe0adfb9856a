"""`Dynamic` and `HMM`: the public models over time."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._frames import column_of, known_coefficients
from dirinet._sequences.answers import SequenceQuestions
from dirinet.core.errors import DirinetError
from dirinet.core.sequences import dynamic
from dirinet.core.sequences.data import numbered
from dirinet.core.sequences.model import STATE, MarkovModel
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.formats.sequences import SequenceReading

if TYPE_CHECKING:
    import pandas as pd


class _OverTime(dynamic.Dynamic):
    """What a model with tables says of sequences. It takes them as certain; a `Posterior` adds intervals."""

    def filter(
        self, data: Any, *, variables: Any = None, **reading: Unpack[SequenceReading]
    ) -> "pd.DataFrame":
        """The `probability` of each state at each step, given that step and those before it."""
        return SequenceQuestions.of_model(self).about(data, **reading).beliefs(variables, smooth=False)

    def smooth(
        self, data: Any, *, variables: Any = None, **reading: Unpack[SequenceReading]
    ) -> "pd.DataFrame":
        """The `probability` of each state at each step, given the whole sequence."""
        return SequenceQuestions.of_model(self).about(data, **reading).beliefs(variables, smooth=True)

    def forecast(
        self, data: Any, *, steps: int = 1, do: Any = None, **reading: Unpack[SequenceReading]
    ) -> "pd.DataFrame":
        """The `probability` of each state, for `steps` steps after the end of each sequence."""
        return SequenceQuestions.of_model(self).about(data, **reading).forecasts(steps, do)

    def simulate(
        self, length: int, *, n: int = 1, seed: Seed = None, do: Any = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` sequences of `length` steps, as a table with a row for each step, which this model can read."""
        import pandas as pd

        length = whole_number(length, "length")
        columns = self._columns
        if columns.schedule and length > len(columns.schedule):
            raise DirinetError(
                f"This model's schedule has {len(columns.schedule)} steps, so `length` cannot be {length}."
            )
        point = self._point
        blank = blank_cases(self, length * whole_number(n, "n"), do)
        drawn = simulated(self, point, numbered(blank, length), generator(seed))
        shown = {name: name for name in self.variables if include_hidden or name not in self.hidden}
        if columns.state and include_hidden:
            shown[STATE] = columns.state
        series = [
            pd.Series(drawn.sequence_of + 1, name=columns.sequence or "sequence"),
            pd.Series(
                np.array(columns.schedule)[drawn.times - 1] if columns.schedule else drawn.times,
                name=columns.time or "step",
            ),
            *(pd.Series(column_of(self, drawn, name), name=title) for name, title in shown.items()),
        ]
        return pd.concat(series, axis=1)

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The coefficients of a node, in the data's units."""
        return known_coefficients(self, name)


class Dynamic(_OverTime):
    __doc__ = dynamic.Dynamic.__doc__

    def states(self, name: str) -> tuple[str, ...]:
        return self._states_of(name)

    def parents(self, name: str) -> tuple[str, ...]:
        """Those of a variable, such as ("lag(y)", "x"); or of its "first(y)"."""
        return tuple(member.name for member in self._family[self._family_name(name)].parents)


class HMM(MarkovModel, _OverTime):
    """A hidden Markov model with symbols or numbers: a `Dynamic` with one hidden chain.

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
    numeric, nodes
        Columns that are numbers. Each is Gaussian, with a mean and a variance for each state, unless `nodes`
        has another kind for it, such as `Poisson()`.
    covariance
        "full" lets the Gaussian columns covary within a state.

    The methods need tables, and take them as certain. A `Posterior` has the same ones, with intervals.
    """

    def viterbi(self, data: Any, **reading: Unpack[SequenceReading]) -> "pd.DataFrame":
        """Each sequence's likeliest path: each step's `state`, and its smoothed `probability`."""
        return SequenceQuestions.of_model(self).about(data, **reading).paths()

    def stationary(self) -> "pd.DataFrame":
        """The share of time spent in each state in the long run."""
        return SequenceQuestions.of_model(self).stationary()


PUBLIC_CLASSES: dict[type, type] = {dynamic.Dynamic: Dynamic, MarkovModel: HMM}
