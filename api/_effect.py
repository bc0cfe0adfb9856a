"""`Effect`: the outcome under two treatments, and their contrasts."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from dirinet._answer import Answer, answer_to
from dirinet._trust import refuse_reading_without_data
from dirinet.checks.effect import Analysis, analysis_of
from dirinet.core.errors import DirinetError, is_warning, issue, warnings_in
from dirinet.core.validate import interval_tails
from dirinet.formats.tables import Reading, read_cases
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import quantiles_of
from dirinet.questions.effects.contrast import Contrast
from dirinet.reports import effects
from dirinet.reports.page import COUNT, Grid, Lazy, Panel, Part, Picture
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Effect(Result):
    """Made by `Posterior.effect`. `treated`, `control`, `difference`, `ratio` and `odds_ratio` are
    answers."""

    def __init__(self, fitted: Fitted, analysis: Analysis) -> None:
        self._analysis = analysis
        self.treated, self.control = (answer_to(fitted, str(arm), arm) for arm in analysis.arms)
        for answer in (self.treated, self.control):
            notes = (*analysis.notes, *answer._values.notes)
            answer._values = answer._values._replace(notes=notes)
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
        return (*self._warnings, *(note for note in self.difference.notes if not is_warning(note)))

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
    def _most_doubted(self) -> Answer:
        """One contrast speaks for both, which would say the same."""
        return max(reversed(self._contrasts), key=lambda answer: len(warnings_in(answer.notes)))

    @property
    def _warnings(self) -> list[str]:
        return warnings_in(self._most_doubted.notes)

    def _warn(self) -> None:
        self._most_doubted._warn()

    def _summaries(self, prob: float = 0.95) -> dict[str, effects.Line]:
        tails = interval_tails(prob)
        return {
            name: effects.Line(*quantiles_of(a._defined, 0.5, *tails)) for name, a in self._answers.items()
        }

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        self._warn()
        return {
            "effect": self._title,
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

    @property
    def _title(self) -> str:
        return effects.title_of(self._analysis)

    def _parts(self, prob: float = 0.95) -> list[Part]:
        analysis = self._analysis
        overlap = analysis.overlap
        lines = self._summaries(prob)
        rows = [[name.replace("_", " "), *line] for name, line in lines.items()]
        bands = zip(effects.band_names(), *overlap.counts.round(1).tolist(), strict=True)
        counts = Grid(
            ["chance of being treated", "treated", "control"],
            [band for band in bands if any(band[1:])],
            f"{overlap.poorly_covered:.0%} of the population has next to nobody like it in some arm.",
            {"treated": COUNT, "control": COUNT},
        )
        picture = Lazy(lambda: [Picture.of(effects.overlap_figure(analysis), effects.OVERLAP_CAPTION)])
        return [
            Grid(["", *effects.Line._fields], rows, f"With {100 * prob:g}% equal-tailed intervals"),
            Lazy(lambda: [Picture.of(effects.forest(analysis, lines), "A dashed line marks no effect.")]),
            *self.notes,
            Panel("Overlap of the arms", [picture, counts], is_open=bool(overlap.warnings)),
        ]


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
    issue(analysis.notes)
    return Effect(fitted, analysis)
