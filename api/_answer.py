"""`Answer`: a number that depends on the tables, with its whole posterior distribution."""

import math
import numbers
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dirinet._progress import shows_progress
from dirinet.checks.doubts import Doubts, doubts_about, doubts_over_graphs
from dirinet.checks.explanation import sources_of
from dirinet.core.arrays import Floats, frozen
from dirinet.core.errors import DirinetError, is_warning, issue, notify, warnings_in
from dirinet.core.text import figure
from dirinet.core.validate import Seed, generator, interval_tails
from dirinet.posterior.fitted import Fitted
from dirinet.questions.agreement import disagreement
from dirinet.questions.answers import (
    Expression,
    Operation,
    combine,
    constant,
    evaluate,
    quantiles_of,
    tail_index,
)
from dirinet.questions.question import NONLINEAR, Values
from dirinet.reports.page import Headline, number_text
from dirinet.reports.result import Result
from dirinet.reports.words import Line, phrases_of

if TYPE_CHECKING:
    from dirinet.reports.trust.explanation import Explanation
    from dirinet.reports.trust.sensitivity import Sensitivity

HEAVY_TAIL = "A heavy tail"
"""The start of a note about the mean and sd, which a report does not show."""
_HEAVY_FOR = {"mean": 0.45, "sd": 0.3}
"""Tail indices past which the Monte Carlo error of these summaries is itself about to be infinite."""


@shows_progress
class Answer(Result):
    """The answer to a query. Arithmetic with numbers, or with answers of the same posterior, is draw by draw.

    `predictive` is the forecast for the next case. `mean`, `median`, `sd` and `interval` describe how the
    answer varies with the tables, and come from `draws`.

    When its figures are first read, an answer is tested, and warns if the prior has moved it or the data
    cannot identify it. The answers that it was made from stay silent unless they are read too.
    """

    def __init__(
        self,
        label: str,
        values: Values,
        source: object,
        expression: Expression | None = None,
        *,
        compound: bool = False,
        unbounded: bool = False,
    ) -> None:
        """Answers come from `query`. `source` is what made the draws: a `Fitted`, or `GraphDraws`."""
        self._label = label
        self._values = values
        self._source = source
        self._expression = expression
        self._compound = compound
        self._unbounded = unbounded
        self._has_warned = False
        self._effect: Any = None
        """The effect that it is a part of, for a report."""
        self._defined = values.draws[~np.isnan(values.draws)]
        if not len(self._defined):
            raise DirinetError(f"{label} is undefined in every draw, as 0/0 is.")

    @property
    def predictive(self) -> float:
        """E[P(event, evidence)] / E[P(evidence)]; for a combination, that arithmetic on the predictives."""
        self._warn()
        return self._values.predictive

    @property
    def is_exact(self) -> bool:
        """Whether `predictive` is an exact forecast, which a product or a ratio of forecasts is not."""
        return self._values.is_exact

    @property
    def draws(self) -> Floats:
        """The answer at each draw of the tables, chain after chain."""
        self._warn()
        return frozen(self._values.draws)

    @property
    def mean(self) -> float:
        return self._moment("mean")

    @property
    def sd(self) -> float:
        return self._moment("sd")

    @property
    def median(self) -> float:
        self._warn()
        return quantiles_of(self._defined, 0.5)[0]

    def interval(self, prob: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval that holds the answer with probability `prob`."""
        lower, upper = quantiles_of(self._defined, *interval_tails(prob))
        self._warn()
        return lower, upper

    @property
    def prior_share(self) -> float:
        """How much of the answer rests on rows that have no data, from 0 to 1."""
        return self._values.prior_share

    @property
    def prior_pull(self) -> float:
        """How far a prior that you chose has raised it, in standard deviations, against the base rates."""
        return self._doubts.pull

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of this answer should know, the warnings first."""
        notes = [*self._values.notes, *self._doubts.notes]
        if undefined := len(self._values.draws) - len(self._defined):
            notes.append(f"It is undefined in {undefined:,} draws, which the summaries leave out.")
        if unstable := [name for name in _HEAVY_FOR if self._is_unstable(name)]:
            notes.append(self._heavy_tail(" and ".join(unstable)))
        return tuple(sorted(notes, key=is_warning, reverse=True))

    def explain(self) -> "Explanation":
        """Each row's share of the answer's variance, with the cases behind it: what data to collect."""
        from dirinet.reports.trust.explanation import Explanation

        sources = sources_of(
            self._label, self._asked, self._values.draws, self._fitted, self._doubts.identified
        )
        return Explanation(self._label, sources)

    def sensitivity(self, *, priors: Any = None, prob: float = 0.95, seed: Seed = None) -> "Sensitivity":
        """How the answer and its interval move across prior strengths and kinds.

        `priors` is a list, or a dict by name, to try in place of the standard ones.
        """
        (result,) = sensitivities([self], priors, prob, generator(seed))
        issue([result._verdict()], self._label)
        return result

    # Arithmetic

    def __add__(self, other: "Answer | float") -> "Answer":
        return self._with("+", self, other)

    def __radd__(self, other: float) -> "Answer":
        return self._with("+", other, self)

    def __sub__(self, other: "Answer | float") -> "Answer":
        return self._with("-", self, other)

    def __rsub__(self, other: float) -> "Answer":
        return self._with("-", other, self)

    def __mul__(self, other: "Answer | float") -> "Answer":
        return self._with("*", self, other)

    def __rmul__(self, other: float) -> "Answer":
        return self._with("*", other, self)

    def __truediv__(self, other: "Answer | float") -> "Answer":
        return self._with("/", self, other)

    def __rtruediv__(self, other: float) -> "Answer":
        return self._with("/", other, self)

    def __pow__(self, other: "Answer | float") -> "Answer":
        return self._with("**", self, other)

    def __neg__(self) -> "Answer":
        return self._with("*", -1, self)

    __array_ufunc__ = None  # a NumPy number on the left then defers to the methods above

    def _with(self, symbol: str, *operands: Any) -> "Answer":
        if not all(isinstance(operand, Answer | numbers.Real) for operand in operands):
            return NotImplemented
        left, right = (x if isinstance(x, Answer) else self._constant(float(x)) for x in operands)
        if not are_paired(left._source, right._source):
            raise DirinetError(
                "These answers come from different posteriors, so their draws are not paired. If the "
                "posteriors are independent (other data, other seeds), combine their `.draws` yourself."
            )
        expression = None
        if left._source is right._source and left._expression is not None and right._expression is not None:
            expression = Operation(symbol, left._expression, right._expression)
        label = f" {symbol} ".join(f"({x._label})" if x._compound else x._label for x in (left, right))
        is_inverse = symbol == "**" and float(np.median(right._defined)) < 0
        divides = is_inverse or (symbol == "/" and isinstance(operands[1], Answer))
        unbounded = divides or left._unbounded or right._unbounded
        values = combine(symbol, left._values, right._values)
        source = right._source if right._is_about_one_group else left._source
        return Answer(label, values, source, expression, compound=True, unbounded=unbounded)

    @property
    def _is_about_one_group(self) -> bool:
        model = self._source.model if isinstance(self._source, Fitted) else None
        return model is not None and any(len(model._states_of(name)) == 1 for name in model._groupings)

    def _constant(self, value: float) -> "Answer":
        return Answer(f"{value:g}", constant(value, len(self._values.draws)), self._source, value)

    # Summaries

    @property
    def _fitted(self) -> Fitted:
        if not isinstance(self._source, Fitted) or self._expression is None:
            raise DirinetError(
                f"This analysis needs an answer from `Posterior.query`, and {self._label} is not."
            )
        return self._source

    @property
    def _asked(self) -> Expression:
        return cast(Expression, self._fitted and self._expression)  # `_fitted` refuses any other answer

    @cached_property
    def _doubts(self) -> Doubts:
        if self._expression is not None and isinstance(self._source, Fitted):
            poor = disagreement(self._source, self._label, lambda: self._values.draws)
            found = doubts_about(self._expression, self._defined, self._source)
            return found._replace(notes=(*poor, *found.notes))
        if self._expression is not None:
            return doubts_over_graphs(self._expression)
        return Doubts()

    def _warn(self) -> None:
        """Of the doubts. The notes on the values were issued when it was asked for."""
        if not self._has_warned:
            issue(self._doubts.notes, self._label)
            self._has_warned = True

    def _is_unstable(self, name: str) -> bool:
        return self._unbounded and tail_index(self._defined) > _HEAVY_FOR[name]

    def _heavy_tail(self, what: str) -> str:
        return (
            f"{HEAVY_TAIL} makes its {what} unstable, and perhaps infinite. Use the median and the interval."
        )

    def _moment(self, name: str, *, quietly: bool = False) -> float:
        if not quietly:
            self._warn()
            if self._is_unstable(name):
                notify(f"{self._label}: {self._heavy_tail(name)}")
        with np.errstate(all="ignore"):
            return float(self._defined.mean() if name == "mean" else self._defined.std())

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        lower, upper = self.interval(prob)
        return {
            "question": self._label,
            "predictive": self.predictive,
            "predictive_is_exact": self.is_exact,
            "median": self.median,
            "mean": self._moment("mean", quietly=True),
            "sd": self._moment("sd", quietly=True),
            "lower": lower,
            "upper": upper,
            "prob": prob,
            "interval": "equal-tailed",
            "draws": len(self._values.draws),
            "prior_share": self.prior_share,
            "prior_pull": self.prior_pull,
            "warnings": warnings_in(self.notes),
            "notes": list(self.notes),
        }

    @property
    def _title(self) -> str:
        return self._label

    @property
    def _main_answers(self) -> "dict[str, Answer]":
        """An effect and a policy have some too."""
        return {"": self}

    def _headline(self, title: str = "") -> Headline:
        values = self._values
        line = Line(*quantiles_of(values.draws, 0.5, 0.025, 0.975))
        detail = f"It is the posterior median of {self._label}."
        phrases = phrases_of(self._expression)
        if values.form != NONLINEAR:
            shown = phrases.figure if phrases and not phrases.symbol else number_text
            forecast = f"{'' if values.is_exact else 'about '}{shown(values.predictive)}"
            detail += f" The forecast for the next case is {forecast}."
        if phrases:
            return Headline(phrases.sentence(line), title, detail)
        return Headline(
            "The answer is {} (95% interval {} to {}).".format(*map(number_text, line)), title, detail
        )

    def _parts(self, prob: float = 0.95) -> list[str]:
        """They show any warnings, and do not issue them."""
        median, lower, upper = map(figure, quantiles_of(self._defined, 0.5, *interval_tails(prob)))
        centre = f"median {median}"
        if not self._unbounded:
            mean, sd = (figure(self._moment(name, quietly=True)) for name in ("mean", "sd"))
            centre = f"mean {mean}, sd {sd}, {centre}"
        predictive = self._values.predictive
        how = "exact" if self.is_exact and math.isfinite(predictive) else "approximate"
        if self._values.form == NONLINEAR:
            forecast = f"the same arithmetic on the predictives gives {figure(predictive)} (not a forecast)"
        else:
            forecast = f"predictive {figure(predictive)} ({how})"
        return [
            f"{100 * prob:g}% equal-tailed interval {lower} to {upper}; {centre} "
            f"({len(self._values.draws):,} draws)",
            forecast,
            *self.notes,
        ]


def are_paired(first: object, second: object) -> bool:
    """Whether two sources have the same draws, as the posteriors for different groups of one fit do."""
    first, second = (
        (own.within or own.observing or own) if isinstance(own, Fitted) else own for own in (first, second)
    )
    return first is second


def answer_to(fitted: Fitted, label: str, expression: Expression) -> Answer:
    values = evaluate(expression, fitted.solution)
    if warnings := warnings_in(values.notes):
        notify(" ".join(warnings))
    if fitted.summary.is_survey:
        values = values._replace(is_exact=False, notes=(*values.notes, *fitted.summary.notes))
    return Answer(label, values, fitted, expression)


def sensitivities(
    answers: Sequence[Answer], priors: Any, prob: float, rng: np.random.Generator
) -> list["Sensitivity"]:
    """For answers of one posterior, which share each refit."""
    from dirinet.checks.influence import influence_of
    from dirinet.checks.prior.sensitivity import under_other_priors
    from dirinet.reports.trust.sensitivity import Sensitivity

    interval_tails(prob)
    fitted = answers[0]._fitted
    found = under_other_priors(fitted, [answer._asked for answer in answers], priors, rng)
    results = []
    for answer, others in zip(answers, found, strict=True):
        lines = [(f"{fitted.prior_name}, as fitted", answer._values, fitted.converged), *others]
        results.append(Sensitivity(answer._label, influence_of(answer._asked, lines, prob, answer._doubts)))
    return results
