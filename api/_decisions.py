"""What a posterior adds to the questions about one case: expected values with intervals, and choices."""

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._answer import Answer, answer_to, are_paired
from dirinet._diagnosis import Diagnosis
from dirinet._frames import with_interval
from dirinet._progress import shows_progress
from dirinet.core.errors import DirinetError, notify
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.core.validate import interval_tails
from dirinet.posterior.fitted import Fitted
from dirinet.questions.agreement import disagreement_at
from dirinet.questions.answers import Expression
from dirinet.questions.diagnosis.decisions import chances_of_being_best, expected_regrets
from dirinet.questions.draws import Draws, Spread
from dirinet.questions.groups import about_group
from dirinet.questions.time.unrolled import network_at

if TYPE_CHECKING:
    import pandas as pd


@shows_progress
class PosteriorDiagnosis(Diagnosis):
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def expect(
        self, name: Any, given: Any = None, do: Any = None, values: Any = None, *, step: int | None = None
    ) -> Answer:
        """The mean of a numeric variable, or of `values` such as utilities by state, given findings and
        interventions.

        `values` is a dict by state, or a list in their order. For a list of names it is a dict by tuples of
        states, or an array with an axis for each. `step` is as in `query`.
        """
        return self._at(step)._expect(name, given, do, values)

    def decide(self, options: Mapping[Any, Answer | float], *, prob: float = 0.95) -> "pd.DataFrame":
        """Compare options, each an answer of this posterior or a sure number, where more is better.

        A frame by option, in order of `predictive`, the value to act on. It has `mean`, `sd`, `lower` and
        `upper`; `chance_best`, the share of the draws that the option wins; and `regret`, what it loses on
        average against the winner of each draw.
        """
        import pandas as pd

        tails = interval_tails(prob)
        if not isinstance(options, Mapping) or len(options) < 2:
            raise DirinetError(
                f"`options` must be a dict of two or more answers by name, not {options!r:.80}."
            )
        answers = [self._option(name, option) for name, option in options.items()]
        draws = np.array([answer.draws for answer in answers])
        notes = [note for answer in answers for note in answer.notes]
        if not (usable := np.isfinite(draws).all(axis=0)).any():
            raise DirinetError(
                "In no draw do all the options have a finite value, so they cannot be compared."
            )
        if not usable.all():
            notes.append(f"An option has no finite value in {(~usable).sum():,} draws, which are left out.")
            notify(notes[-1])
        draws = draws[:, usable]
        columns = {
            "predictive": [answer.predictive for answer in answers],
            **Spread.of(draws, tails)._asdict(),
        }
        columns |= {"chance_best": chances_of_being_best(draws), "regret": expected_regrets(draws)}
        frame = pd.DataFrame(columns, pd.Index(list(options), name="option", tupleize_cols=False))
        return with_interval(
            frame.sort_values("predictive", ascending=False, kind="stable"),
            prob,
            is_exact=all(answer.is_exact for answer in answers),
            notes=tuple(dict.fromkeys(notes)),
            draws=draws.shape[1],
        )

    def _at(self, step: int | None) -> "PosteriorDiagnosis":
        if step is None and isinstance(self._fitted.model, Network):
            return self
        return AtStep(self._fitted, step)

    def _option(self, name: object, option: Any) -> Answer:
        if isinstance(option, numbers.Real):
            return self._answer_to(f"{option}", float(option))
        if not isinstance(option, Answer) or not are_paired(option._source, self._fitted):
            raise DirinetError(
                f"The option {name!r} must be a number, or an answer from this posterior's `expect` or "
                "`query`."
            )
        return option

    def _about_group(
        self, given: Any, do: Any, question: Any = None, chosen: Any = ()
    ) -> tuple[Diagnosis, Any, Any]:
        fitted, given, do = about_group(self._fitted, given, do, question, chosen)
        return self if fitted is self._fitted else PosteriorDiagnosis(fitted), given, do

    def _answer_to(self, label: str, expression: Expression) -> Answer:
        return answer_to(self._fitted, label, expression)

    @property
    def _draws(self) -> Draws:
        return Draws(self._fitted.network, self._fitted.solution)

    @property
    def _doubts(self) -> tuple[str, ...]:
        return (*disagreement_at(self._fitted, "the tables behind this"), *self._fitted.summary.notes)

    @property
    def _origin(self) -> str:
        return (
            f"Learned from {counted(self._fitted.summary.cases, 'case')}. Prior: {self._fitted.prior_name}."
        )


class AtStep(PosteriorDiagnosis):
    """Questions about one step of a model over time.

    A group's effect lasts through the steps, so with groups this averages over the fitted ones.
    """

    def __init__(self, fitted: Fitted, step: int | None) -> None:
        super().__init__(fitted.whole)
        self._network = network_at(self._fitted.model, step)
        self._when = f" at step {step}" + (", over the fitted groups" if fitted.model.groups else "")

    @property
    def _draws(self) -> Draws:
        return Draws(self._network, self._fitted.solution)

    def _about_group(
        self, given: object, do: object, question: object = None, chosen: object = ()
    ) -> tuple["AtStep", object, object]:
        return self, given, do

    def _answer_to(self, label: str, expression: Expression) -> Answer:
        return super()._answer_to(label + self._when, expression)
