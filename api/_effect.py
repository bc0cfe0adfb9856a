"""`Effect`: the outcome under two treatments, and their contrasts."""

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

from dirinet._answer import Answer, answer_to
from dirinet._trust import refuse_reading_without_data
from dirinet.checks.effect import Analysis, analysis_of
from dirinet.core.errors import DirinetError, notify
from dirinet.core.text import text_table
from dirinet.core.validate import interval_tails
from dirinet.formats.tables import Reading, read_cases
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import quantiles_of
from dirinet.questions.effects.contrast import Contrast
from dirinet.reports import effects

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Effect:
    """Made by `Posterior.effect`. `treated`, `control`, `difference`, `ratio` and `odds_ratio` are
    answers."""

    def __init__(self, fitted: Fitted, analysis: Analysis) -> None:
        self._analysis = analysis
        self.treated, self.control = (answer_to(fitted, str(arm), arm) for arm in analysis.arms)
        for answer in (self.treated, self.control):
            notes = (*analysis.notes, *answer._values.notes)
            answer._values = answer._values._replace(notes=notes, warnings=analysis.warnings)
            answer._effect = self

    @cached_property
    def difference(self) -> Answer:
        return self._own(self.treated - self.control)

    @cached_property
    def ratio(self) -> Answer:
        return self._own(self.treated / self.control)

    @cached_property
    def odds_ratio(self) -> Answer:
        """Of the two arms' risks, and so not a regression's conditional odds ratio."""
        if self._analysis.contrast.outcome.number is not None:
            raise DirinetError("A mean has no odds. Use `difference`, or ask for an event such as a range.")
        answer = self._own((self.treated / (1 - self.treated)) / (self.control / (1 - self.control)))
        answer._label = f"odds ratio of {self.treated._label} to {self.control._label}"
        return answer

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        return self._analysis.adjusted_for

    @property
    def overlap(self) -> "pd.DataFrame":
        """The cases in each arm, by their chance of being treated. `.attrs["poorly_covered"]` is a share."""
        import pandas as pd

        found = self._analysis.overlap
        bands = pd.Index(effects.band_names(), name="chance of being treated")
        frame = pd.DataFrame(found.counts.T, bands, ["treated", "control"], copy=True)
        frame.attrs = {"poorly_covered": found.poorly_covered, "notes": found.warnings}
        return frame

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of this effect should know, the warnings first."""
        return (*self._warnings, *self.difference._remarks())

    def table(self, prob: float = 0.95) -> "pd.DataFrame":
        """The median and an equal-tailed interval of each answer."""
        import pandas as pd

        self._warn()
        return pd.DataFrame.from_dict(self._summaries(prob), "index", columns=list(effects.Line._fields))

    def plot(self, prob: float = 0.95) -> "Figure":
        """A forest plot."""
        self._warn()
        return effects.forest(self._analysis, self._summaries(prob))

    def plot_overlap(self) -> "Figure":
        return effects.overlap_figure(self._analysis)

    def _own(self, answer: Answer) -> Answer:
        answer._effect = self
        return answer

    @cached_property
    def _answers(self) -> dict[str, Answer]:
        """Means get a ratio only if they are surely positive."""
        names = ["treated", "control", "difference", "ratio", "odds_ratio"]
        if self._analysis.contrast.outcome.number is not None:
            names = names[: 4 if min(self.treated._defined.min(), self.control._defined.min()) > 0 else 3]
        return {name: getattr(self, name) for name in names}

    @property
    def _contrasts(self) -> list[Answer]:
        """Those that are tested for the prior's pull, and go into a report."""
        return [answer for name, answer in self._answers.items() if name in ("difference", "ratio")]

    @property
    def _warnings(self) -> tuple[str, ...]:
        """Of the last contrast that has any of its own, since both would say the same."""
        return max((answer._doubts.warnings for answer in reversed(self._contrasts)), key=len)

    def _warn(self) -> None:
        max(reversed(self._contrasts), key=lambda answer: len(answer._doubts.warnings))._warn()

    def _summaries(self, prob: float = 0.95) -> dict[str, effects.Line]:
        tails = interval_tails(prob)
        return {
            name: effects.Line(*quantiles_of(a._defined, 0.5, *tails)) for name, a in self._answers.items()
        }

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        self._warn()
        return {
            "effect": effects.title_of(self._analysis),
            **{name: line._asdict() for name, line in self._summaries(prob).items()},
            "prob": prob,
            "interval": "equal-tailed",
            "adjusted_for": self.adjusted_for,
            "cases": self._analysis.cases,
            "overlap": self.overlap.reset_index().to_dict("records"),
            "poorly_covered": self._analysis.overlap.poorly_covered,
            "warnings": self._warnings,
            "notes": self.notes,
        }

    def _text(self, prob: float = 0.95) -> str:
        rows = [[name.replace("_", " "), *line] for name, line in self._summaries(prob).items()]
        lines = [
            f"{effects.title_of(self._analysis)}, with {100 * prob:g}% equal-tailed intervals",
            text_table(["", *effects.Line._fields], rows),
            *(f"Warning: {warning}" for warning in self._warnings),
            *self.difference._remarks(),
        ]
        if self._analysis.overlap.warnings:
            counts = [
                [band, *(f"{n:,.12g}" for n in own.round(1))]
                for band, own in zip(effects.band_names(), self._analysis.overlap.counts.T, strict=True)
            ]
            lines.append(text_table(["chance of being treated", "treated", "control"], counts))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self._text())}</pre>'


def effect(
    fitted: Fitted,
    outcome: Any,
    treatment: Any,
    population: str,
    given: Any,
    data: Any,
    **reading: Unpack[Reading],
) -> Effect:
    network = fitted.network
    contrast = Contrast.of(network, outcome, treatment, population, given)
    refuse_reading_without_data(data, reading)
    optional = contrast.names(contrast.affected)
    cases = None if data is None else read_cases(data, network, optional=optional, **reading).cases
    analysis = analysis_of(fitted, contrast, cases)
    for warning in analysis.warnings:
        notify(warning)
    return Effect(fitted, analysis)
