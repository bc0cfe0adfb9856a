"""`Confounding`: what an unmeasured confounder could do to an effect."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.questions.effects.confounding import Benchmark, Confounded, bias_bound, e_value
from dirinet.reports.page import Grid, Lazy, Part, Picture
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

CAPTION = (
    "A hidden confounder beyond any dashed line could make the interval reach “no effect”, and one beyond "
    "the solid line could explain the whole estimate. The dots are measured covariates, for scale."
)
_APPROXIMATE = "It is approximate: a difference of d standard deviations counts as a ratio of exp(0.91 d)."
_MOST_MARKED = 5
_FIGURES = ["median", "lower", "upper"]
_STRENGTHS = ["with_treatment", "with_outcome"]


class Confounding(Result):
    """Made by `Effect.confounding`.

    A confounder has two strengths: how many times as common it is in one arm as in the other, and how many
    times it multiplies the outcome. If both are below `e_value`, it cannot explain the estimate away. If both
    are below `e_value_of_limit`, it cannot make the interval reach "no effect".
    """

    def __init__(
        self, title: str, effect: Confounded, benchmarks: list[Benchmark], strengths: Floats
    ) -> None:
        self._of = title
        self._effect = effect
        self._benchmarks = benchmarks
        self._rows = [[*own, *effect.adjusted(own.bias)] for own in benchmarks]
        self._strengths = strengths
        self.e_value, self.e_value_of_limit = map(e_value, effect.biases_needed)
        self.measure = "ratio" if effect.sd is None else "difference"

    def table(self) -> "pd.DataFrame":
        """The `measure` that is left at worst, for each pair of strengths: its median and interval."""
        import pandas as pd

        pairs = list(itertools.product(self._strengths.tolist(), repeat=2))
        left = [self._effect.adjusted(bias_bound(*pair)) for pair in pairs]
        return pd.DataFrame(left, pd.MultiIndex.from_tuples(pairs, names=_STRENGTHS), _FIGURES)

    @property
    def benchmarks(self) -> "pd.DataFrame":
        """The strengths of the measured covariates, and what a hidden one as strong would leave at worst."""
        import pandas as pd

        return pd.DataFrame(self._rows, columns=["covariate", *_STRENGTHS, *_FIGURES]).set_index("covariate")

    @property
    def verdict(self) -> str:
        text = (
            "To explain the estimate away, an unmeasured confounder would have to be tied to both the "
            f"treatment and the outcome by a ratio of {self.e_value:.2f} (the E-value). "
        )
        if self.e_value_of_limit == 1:
            return text + "The interval reaches “no effect” without one."
        return text + f"To make the interval reach “no effect”, {self.e_value_of_limit:.2f} would do."

    def plot(self) -> "Figure":
        """The strengths that would overturn the effect, with the measured covariates for scale."""
        from dirinet.reports.figures import BLUE, GREY, INK, LEGEND, NARROW, ORANGE, new_figure, plain

        figure, [[ax]] = new_figure(NARROW, 5.2)
        marked = self._benchmarks[:_MOST_MARKED]
        top = 1.1 * max([1.5 * self.e_value, *(max(own[1:]) for own in marked)])
        line = np.linspace(1, top, 200)
        bias = bias_bound(line, line[:, None])
        of_median, of_limit = self._effect.biases_needed
        medians = self._effect.adjusted(bias[..., None])[..., 0]
        ax.clabel(
            ax.contour(line, line, medians, 6, colors=GREY, linewidths=0.6, linestyles="solid"),
            fmt="%.3g",
            fontsize=8,
        )
        for needed, style, what in ((of_median, "-", "estimate"), (of_limit, "--", "nearer limit")):
            if needed > 1:
                beyond = needed + np.geomspace(1e-4 * (needed - 1), top, 300)
                label = f"the {what} is “no effect” (E-value {e_value(needed):.2f})"
                ax.plot(beyond, needed * (beyond - 1) / (beyond - needed), style, color=BLUE, label=label)
        for own, marker in zip(marked, "os^Dv", strict=False):
            ax.plot(
                *own[1:],
                marker,
                color=ORANGE,
                markeredgecolor=INK,
                markeredgewidth=0.4,
                clip_on=False,
                label=plain(own.covariate, 36),
            )
        ax.set(xlim=(1, top), ylim=(1, top))
        ax.set(
            xlabel="times as common in one arm as in the other", ylabel="times that it multiplies the outcome"
        )
        ax.set_title(f"The {self.measure} that a hidden confounder could leave", fontsize=10)
        figure.legend(loc="outside lower center", **LEGEND)
        return figure

    @property
    def _title(self) -> str:
        return f"Unmeasured confounding: {self._of}"

    def _parts(self) -> list[Part]:
        diagonal = [[s, *self._effect.adjusted(bias_bound(s, s))] for s in self._strengths.tolist()]
        marked = self._rows[:_MOST_MARKED]
        strengths = ["with the treatment", "with the outcome"]
        left = f"The {self.measure} that is left at worst"
        parts: list[Part] = [self.verdict]
        if self._effect.sd is not None:
            parts.append(_APPROXIMATE)
        parts.append(Lazy(lambda: [Picture.of(self.plot(), CAPTION)]))
        parts.append(Grid(["both strengths", *_FIGURES], diagonal, left))
        if marked:
            columns = ["as strong as", *strengths, *_FIGURES]
            parts.append(Grid(columns, marked, f"{left}, by one like a measured covariate"))
        return parts

    def _as_dict(self) -> dict[str, Any]:
        return {
            "measure": self.measure,
            "e_value": self.e_value,
            "e_value_of_limit": self.e_value_of_limit,
            "grid": self.table().reset_index().to_dict("records"),
            "benchmarks": self.benchmarks.reset_index().to_dict("records"),
        }
