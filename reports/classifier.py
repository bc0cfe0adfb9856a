"""The sections that lead the report of a classifier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.display.profiles import Validation
from dirinet.core.errors import Note
from dirinet.reports.figures import BLUE, GREY, new_figure
from dirinet.reports.page import Grid, Headline, Part, Picture, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = 10
_VALIDATION_GUIDE = (
    "Each labelled case is predicted by a classifier that was trained without it. Points below the diagonal "
    "mean that it is too sure of itself, as naive Bayes is when features repeat one another."
)
_FEATURES_GUIDE = (
    "A feature tells the classes apart where its distribution differs between them. Bars are estimates, and "
    "lines are 95% equal-tailed intervals of the posterior."
)


def accuracy_parts(name: str, validation: Validation) -> list[Part]:
    sentence = (
        f"It predicts {name} rightly for {validation.accuracy:.1%} of cases that it has not seen, against "
        f"{validation.baseline:.1%} by always naming the commonest class."
    )
    doubts = [] if validation.converged else [Note("The fit did not converge in every fold.")]
    return [Headline(sentence, detail=str(validation)), *doubts]


def validation_section(validation: Validation, confusion: Grid) -> Section:
    caption = "Cases grouped by the probability given to the predicted class."
    return Section("Accuracy", _VALIDATION_GUIDE, [confusion, Picture.of(_reliability(validation), caption)])


def _reliability(validation: Validation) -> "Figure":
    least = 1 / len(validation.log_probabilities)
    weights = validation.weights
    stated = np.exp(validation.log_probabilities.max(axis=0))
    right = validation.log_probabilities.argmax(axis=0) == validation.truth
    group = np.digitize(stated, np.linspace(least, 1, _GROUPS + 1)[1:-1])
    sizes, x, y = (np.bincount(group, weights * values) for values in (1, stated, right))
    used = sizes > 0
    figure, [[ax]] = new_figure(4.6, 3.6)
    ax.plot([least, 1], [least, 1], color=GREY, linewidth=1)
    ax.scatter(
        x[used] / sizes[used], y[used] / sizes[used], 8 + 300 * sizes[used] / sizes.sum(), BLUE, clip_on=False
    )
    ax.set(xlabel="stated probability (larger marks hold more cases)", ylabel="share that was right")
    return figure


def features_section(parts: Sequence[Part]) -> Section:
    return Section("Classes and features", _FEATURES_GUIDE, parts)
