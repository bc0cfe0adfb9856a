"""The sections that lead the report of a latent class model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.display.profiles import ClassCount
from dirinet.core.errors import Note
from dirinet.reports.figures import BLUE, COLOURS, LEGEND, NARROW, ORANGE, new_figure
from dirinet.reports.page import Grid, Headline, Part, Picture, Section
from dirinet.reports.words import joined, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROFILE_GUIDE = (
    "Each class is a kind of case, and its profile gives the probability of each answer in that class. Bars "
    "are the posterior's means, and lines its 95% equal-tailed intervals. A number has a band of one "
    "standard deviation about its mean."
)
_COVARIATES_GUIDE = (
    "The covariates set the chance of each class before any item is seen. A coefficient is a change in the "
    "log odds of a class against class 1, for one unit of a number or against a category's first state. "
    "Bands and bars are 95% equal-tailed intervals of the posterior. These are associations, and need not be "
    "causes."
)
_MEMBERSHIP_GUIDE = (
    "Each case is assigned to its likeliest class. Where the classes are well apart, the probability of that "
    "class is near 1, and so is the diagonal of the table."
)
_COMPARISON_GUIDE = (
    "Lower AIC (−2 LL + 2p), lower BIC (−2 LL + p log N) and higher marginal likelihood are better; all "
    "charge for extra classes. G² is about χ² on its df if the model is right and few patterns are rare. "
    "Entropy, from 0 to 1, says how cleanly cases fall into classes, not how well the model fits."
)


def headline(shares: Floats, telling: Sequence[str], lines: Sequence[ClassCount]) -> list[Part]:
    """`telling` has the items, those that tell the classes apart best first."""
    parts: list[Part] = [Headline("All the cases are taken as one class.")]
    if len(shares) > 1:
        sentence = (
            f"The cases fall into {len(shares)} classes, with {joined(list(map(percent, shares)))} of them."
        )
        parts = [Headline(sentence, detail=f"The classes differ most in {joined(telling[:3])}.")]
    if lines and (best := min(lines, key=lambda line: line.bic).classes) != len(shares):
        parts.append(Note(f"By BIC, the best number of classes is {best}. See “Number of classes”."))
    return parts


def classes_section(parts: Sequence[Part]) -> Section:
    return Section("Classes", _PROFILE_GUIDE, parts)


def covariates_section(coefficients: Grid, shares: "Figure") -> Section:
    picture = Picture.of(shares, "The share of each class against each covariate.")
    return Section("Covariates", _COVARIATES_GUIDE, [picture, coefficients])


def membership_section(membership: Floats, weights: Floats, classes: Sequence[str]) -> Section:
    """`membership` is (classes, cases)."""
    assigned = membership.argmax(axis=0)
    rows = []
    for c, name in enumerate(classes):
        own = weights * (assigned == c)
        rows.append(
            (name, own.sum(), *(membership @ own / own.sum() if own.any() else [None] * len(classes)))
        )
    columns = [f"P(class {name})" for name in classes]
    caption = "The mean probability of each class, among the cases assigned to a class."
    grid = Grid(["assigned to", "cases", *columns], rows, caption, formats=dict.fromkeys(columns, ".3f"))
    picture = Picture.of(_certainty(membership, weights, classes), "How sure each case's assignment is.")
    return Section("Membership", _MEMBERSHIP_GUIDE, [picture, grid])


def _certainty(membership: Floats, weights: Floats, classes: Sequence[str]) -> "Figure":
    figure, axes = new_figure(NARROW, 2.6)
    groups = [membership.argmax(axis=0) == c for c in range(len(classes))]
    axes[0, 0].hist(
        [membership.max(axis=0)[group].clip(1 / len(classes), 1) for group in groups],
        np.linspace(1 / len(classes), 1, 21),
        weights=[weights[group] for group in groups],
        stacked=True,
        label=[f"class {name}" for name in classes],
    )
    axes[0, 0].set(xlabel="probability of the likeliest class", ylabel="cases")
    if len(classes) <= len(COLOURS):
        axes[0, 0].legend(loc="upper left", ncols=2, **LEGEND)
    return figure


def comparison_section(grid: Grid, lines: Sequence[ClassCount]) -> Section:
    caption = "BIC and the marginal likelihood on one scale. Lower is better."
    return Section(
        "Number of classes", _COMPARISON_GUIDE, [grid, Picture.of(comparison_figure(lines), caption)]
    )


def comparison_figure(lines: Sequence[ClassCount]) -> "Figure":
    figure, [[ax]] = new_figure(NARROW, 3)
    numbers = [line.classes for line in lines]
    ax.plot(numbers, [line.bic for line in lines], color=BLUE, marker="o", label="BIC")
    evidence = np.array([(line.log_marginal_likelihood, line.error) for line in lines])
    if np.isfinite(evidence[:, 0]).any():
        spread = 4 * np.nan_to_num(evidence[:, 1])
        name = "−2 log marginal likelihood"
        ax.errorbar(numbers, -2 * evidence[:, 0], spread, color=ORANGE, marker="s", label=name)
    ax.set(xticks=numbers, xlabel="classes")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(**LEGEND)
    return figure
