"""The questions over time, which a `Posterior` and a `Dynamic` with tables both answer."""

from typing import TYPE_CHECKING, Any, Unpack

from dirinet._progress import shows_progress
from dirinet.formats.sequences import SequenceReading
from dirinet.posterior.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd

    from dirinet._sequences.answers import SequenceQuestions


@shows_progress
class SequenceAnswers:
    _fitted: Fitted

    def filter(
        self,
        data: Any = None,
        *,
        variables: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seen: bool | None = None,
        **reading: Unpack[SequenceReading],
    ) -> "pd.DataFrame":
        """Over time: each state at each step, given that step and those before it. See `smooth`."""
        return self._asked(prob, draws).about(data, seen, **reading).beliefs(variables, smooth=False)

    def smooth(
        self,
        data: Any = None,
        *,
        variables: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seen: bool | None = None,
        **reading: Unpack[SequenceReading],
    ) -> "pd.DataFrame":
        """Over time: each state at each step, given the whole sequence, by (sequence, step, state).

        `probability` is the prediction, averaged over draws of the tables. `mean`, `sd` and the equal-tailed
        interval from `lower` to `upper` describe how the answer varies with the tables. A model
        takes its own tables as certain, so it needs `data` and gives `probability` alone.

        Parameters
        ----------
        data
            Sequences, as for `fit`. By default the fitted ones, which a saved posterior does not keep.
        variables
            For a `Dynamic`, whose frames have the levels (sequence, step, variable, value). By default the
            hidden ones.
        draws
            The most draws to use. By default all, or for long data as few as 200.
        seen
            Whether the sequences were part of the fit; by default, if they are exactly the fitted data. A new
            sequence is itself evidence about the tables, and weighs the draws in `probability`.
        """
        return self._asked(prob, draws).about(data, seen, **reading).beliefs(variables, smooth=True)

    def viterbi(
        self,
        data: Any = None,
        *,
        prob: float = 0.95,
        draws: int | None = None,
        seen: bool | None = None,
        **reading: Unpack[SequenceReading],
    ) -> "pd.DataFrame":
        """For an HMM: each sequence's likeliest path, with what `smooth` says of each step's `state`.

        It is the likeliest on average among the Viterbi paths of the mean tables and of up to 32 draws.
        """
        return self._asked(prob, draws).about(data, seen, **reading).paths()

    def forecast(
        self,
        data: Any = None,
        *,
        steps: int = 1,
        do: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seen: bool | None = None,
        **reading: Unpack[SequenceReading],
    ) -> "pd.DataFrame":
        """Over time: each variable, for `steps` steps after each sequence's end. See `smooth`.

        `do` sets variables at all those steps. A number has one line, with its `expected` value in place of a
        probability, and the interval for a new value from `new_lower` to `new_upper`.
        """
        return self._asked(prob, draws).about(data, seen, **reading).forecasts(steps, do)

    def stationary(self, *, prob: float = 0.95) -> "pd.DataFrame":
        """For an HMM: the share of time spent in each state in the long run, with its interval."""
        return self._asked(prob, None).stationary()

    def _asked(self, prob: float, draws: int | None) -> "SequenceQuestions":
        from dirinet._sequences.answers import SequenceQuestions

        return SequenceQuestions.of_posterior(self._fitted, prob, draws)
