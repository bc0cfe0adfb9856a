"""`Effect`: the outcome under two treatments, and their contrasts."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._answer import Answer, answer_to
from dirinet._inputs import read_model_cases
from dirinet._progress import shows_progress
from dirinet._trust import refuse_reading_without_data
from dirinet.checks.effect import Analysis, analysis_of
from dirinet.core.atomic import PathLike
from dirinet.core.errors import DirinetError, is_warning, issue, warnings_in
from dirinet.core.labels import several
from dirinet.core.validate import interval_tails, positive
from dirinet.formats.sequences import SequenceReading
from dirinet.formats.tables import read_cases
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import quantiles_of
from dirinet.questions.effects.confounding import Confounded, benchmarks_of, outcome_sd
from dirinet.questions.effects.contrast import Contrast
from dirinet.questions.effects.overlap import Balance
from dirinet.questions.effects.sample import Source
from dirinet.questions.time.unrolled import Unrolled, network_at
from dirinet.reports import effects
from dirinet.reports.confounding import Confounding
from dirinet.reports.page import Grid, Lazy, Panel, Part, Picture, Section
from dirinet.reports.result import Result
from dirinet.reports.words import Line

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@shows_progress
class Effect(Result):
    """Made by `Posterior.effect`. `treated`, `control`, `difference`, `ratio` and `odds_ratio` are
    answers."""

    def __init__(self, fitted: Fitted, analysis: Analysis) -> None:
        self._fitted = fitted
        """The posterior that was asked."""
        self._analysis = analysis
        self.method = analysis.method
        """It is "doubly robust", or "g-formula" where a model of who was treated cannot correct it."""
        self.adjusted_for = analysis.adjusted_for
        self.treated, self.control = (answer_to(analysis.fitted, str(arm), arm) for arm in analysis.arms)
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

    @cached_property
    def uncorrected(self) -> "Effect":
        """The plain g-formula of the model as it was written, for comparison."""
        plain = self._analysis.uncorrected
        return self if plain is None else Effect(self._fitted, plain)

    @property
    def balance(self) -> "pd.DataFrame":
        """By covariate and state: the mean or share in each arm, the cases in which it is `missing`, and the
        arms' difference in standard deviations, `before` and `after` weighting."""
        import pandas as pd

        return pd.DataFrame(self._analysis.balance, columns=Balance._fields).set_index(["covariate", "state"])

    def confounding(self, strengths: Any = (1.25, 1.5, 2, 3, 4, 6), *, prob: float = 0.95) -> Confounding:
        """How strong an unmeasured confounder would have to be: `.e_value` and `.e_value_of_limit`.

        Its `.table()` is the effect that is left over a grid of `strengths`, which are ratios of 1 or more.
        `.benchmarks` are those of the measured covariates, and `.plot()` shows both.
        """
        grid = np.array([positive(own, "Each strength") for own in several(strengths)])
        if grid.min(initial=1) < 1 or not len(grid):
            raise DirinetError(
                f"`strengths` are ratios of 1 or more, such as [1.5, 2, 3]; not {strengths!r:.60}."
            )
        lines = self._summaries(prob)
        sample = self._analysis.sample
        is_ratio = self._analysis.arms[0].is_probability or (
            "ratio" in lines and not (sample.outcomes < 0).any()
        )
        sd = None if is_ratio else outcome_sd(sample)
        effect = Confounded(np.array(lines["ratio" if is_ratio else "difference"]), sd)
        if not np.isfinite(effect.log_ratios).all():
            raise DirinetError(
                "This effect has no finite size to weigh a confounder against. It needs risks above 0, or "
                "cases that show how the outcome varies."
            )
        return Confounding(self._title, effect, benchmarks_of(sample, sd), grid)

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
        return pd.DataFrame.from_dict(self._summaries(prob), "index", columns=list(Line._fields))

    def plot(self, prob: float = 0.95) -> "Figure":
        """A forest plot."""
        self._warn()
        return effects.forest(self._analysis, self._summaries(prob))

    def plot_overlap(self) -> "Figure":
        return effects.overlap_figure(self._analysis)

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one offline HTML page about it. The options are those of `Posterior.report`."""
        from dirinet._report import write_report

        write_report(self._fitted, path, questions=[self], **options)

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
    def _main_answers(self) -> dict[str, Answer]:
        """Those that are tested for the prior's pull, and go to ArviZ."""
        return {name: answer for name, answer in self._answers.items() if name in ("difference", "ratio")}

    @property
    def _most_doubted(self) -> Answer:
        """One contrast speaks for both, which would say the same."""
        return max(reversed(self._main_answers.values()), key=lambda answer: len(warnings_in(answer.notes)))

    @property
    def _warnings(self) -> list[str]:
        return warnings_in(self._most_doubted.notes)

    def _warn(self) -> None:
        self._most_doubted._warn()

    def _summaries(self, prob: float = 0.95) -> dict[str, Line]:
        tails = interval_tails(prob)
        return {name: Line(*quantiles_of(a._defined, 0.5, *tails)) for name, a in self._answers.items()}

    def _as_dict(self, prob: float = 0.95) -> dict[str, Any]:
        self._warn()
        return {
            "effect": self._title,
            **{name: line._asdict() for name, line in self._summaries(prob).items()},
            "prob": prob,
            "interval": "equal-tailed",
            "method": self.method,
            "adjusted_for": self.adjusted_for,
            "balance": self._analysis.balance,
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
        lines = self._summaries(prob)
        rows = [[name.replace("_", " "), *line] for name, line in lines.items()]
        return [
            Grid(["", *Line._fields], rows, f"With {100 * prob:g}% equal-tailed intervals"),
            Lazy(lambda: [Picture.of(effects.forest(analysis, lines), "A dashed line marks no effect.")]),
            *self.notes,
            *effects.as_written(analysis, self.uncorrected._summaries(prob)),
            Panel(
                "Overlap of the arms",
                effects.overlap_parts(analysis),
                is_open=bool(analysis.overlap.warnings),
            ),
        ]

    def _sections(self) -> list[Section]:
        from dirinet.reports.effect_page import effect_sections

        try:
            hidden = self.confounding()._parts()
        except DirinetError as error:
            hidden = [str(error)]
        return effect_sections(self._analysis, self._summaries(), self.uncorrected._summaries(), hidden)


def effect(
    fitted: Fitted,
    outcome: Any,
    treatment: Any,
    population: str,
    given: Any,
    data: Any,
    step: Any,
    **reading: Unpack[SequenceReading],
) -> Effect:
    def ask(source: Fitted) -> Contrast:
        return Contrast.of(network_at(source.model, step), outcome, treatment, population, given)

    contrast = ask(fitted)
    refuse_reading_without_data(data, reading)
    analysis = analysis_of(fitted, ask, None if data is None else _read(contrast, data, **reading))
    issue(analysis.notes)
    return Effect(fitted, analysis)


def _read(contrast: Contrast, data: Any, **reading: Any) -> Source:
    """A target population needs no columns but the covariates, and those that say who is in it."""
    network = contrast.network
    if isinstance(network, Unrolled):
        _, sequences, summary = read_model_cases(network.dynamic, data, **reading)
        return Source(network.cases(sequences), summary.is_survey)
    needed = contrast.names([*contrast.covariates, *contrast.among.variables])
    optional = [name for name in network.variables if name not in needed]
    _, cases, summary = read_cases(data, network, optional=optional, **reading)
    return Source(cases, summary.is_survey)
