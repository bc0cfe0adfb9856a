"""Questions about one step of a model over time."""

from dirinet._answer import Answer
from dirinet._decisions import PosteriorDiagnosis
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import Expression
from dirinet.questions.draws import Draws
from dirinet.questions.time.unrolled import network_at


class AtStep(PosteriorDiagnosis):
    """A group's effect lasts through the steps, so with groups this averages over the fitted ones."""

    def __init__(self, fitted: Fitted, step: int | None) -> None:
        super().__init__(fitted.whole)
        self._network = network_at(self._fitted.model, step)
        self._when = f" at step {step}" + (", over the fitted groups" if fitted.model.groups else "")

    @property
    def _draws(self) -> Draws:
        return Draws(self._network, self._fitted.solution)

    def _about_group(
        self, given: object, do: object, question: object = None
    ) -> tuple["AtStep", object, object]:
        return self, given, do

    def _answer_to(self, label: str, expression: Expression) -> Answer:
        return super()._answer_to(label + self._when, expression)
