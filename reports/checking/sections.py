"""The part of a report that sets sampled against exact."""

from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.checks.computation import quantities as q
from dirinet.checks.computation.discrepancy import ASPECTS
from dirinet.checks.computation.verdict import SAMPLERS, Outcome
from dirinet.core.errors import Level, Note
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Sample
from dirinet.posterior.solution import Solution
from dirinet.reports.page import Grid, Headline, Part, Picture, Section, remarks

_LEVELS: dict[str, Level] = {"agree": "good", "disagree": "bad", "inconclusive": "warning"}
_HEADLINES = {"agree": "They agree.", "disagree": "They disagree.", "inconclusive": "Inconclusive."}
_SUMMARIES = {
    "agree": "Independent ways of computing this posterior agree.",
    "disagree": "Independent ways of computing this posterior disagree, so one of them is wrong.",
    "inconclusive": "The check could not tell whether this posterior was computed rightly.",
}
_LISTED = 200


def verdict_parts(outcome: Outcome, notes: tuple[str, ...]) -> list[Part]:
    first, *rest = outcome.sentences
    return [
        Note(f"{_HEADLINES[outcome.verdict]} {first}", _LEVELS[outcome.verdict]),
        " ".join(rest),
        *(f"Compared: {line}." for line in outcome.compared),
        *remarks(notes),
    ]


def lead(outcome: Outcome, *, has_questions: bool) -> list[Part]:
    """Beside answers, only a verdict that threatens them."""
    text = _SUMMARIES[outcome.verdict]
    if not has_questions:
        return [Headline(text, detail=outcome.sentences[0])]
    return [] if outcome.verdict == "agree" else [Note(f"{text} See “Verdict”.", _LEVELS[outcome.verdict])]


def verdict_section(outcome: Outcome, notes: tuple[str, ...]) -> Section:
    guide = (
        "The posterior was computed in independent ways, which should differ only by the chance in their "
        "draws. This tests the computation, not whether the model suits the data."
    )
    return Section("Verdict", guide, verdict_parts(outcome, notes))


def comparison_section(outcome: Outcome) -> Section:
    guide = (
        "Each z is a difference from the reference in Monte Carlo errors: in the mean, and in the centre, "
        f"spread and 2.5% tails of the draws' places in the reference. One beyond "
        f"±{outcome.threshold:.1f} is more than chance. The worst come first."
    )
    overview = (
        "Each point is a parameter or a prediction, and should lie on the diagonal. On the right, every z "
        "should lie between the red lines; very large ones are drawn at the edge."
    )
    if _are_coefficients(outcome).any():
        overview += " To share the axes, each coefficient is divided by the size of its mean plus its sd."
    places = (
        "Where the draws fall in the reference distribution, for the worst quantities. Flat is right: a "
        "slope is a shift, a U is too much spread, and a hump is too little. Chance gives the grey band."
    )
    title = "Sampled against exact" if outcome.measures.is_exact.any() else "Sampled against Gibbs"
    pictures = [Picture.of(_overview(outcome), overview), Picture.of(_places(outcome), places)]
    return Section(title, guide, [*pictures, worst_grid(outcome, _LISTED)])


def sampler_sections(outcome: Outcome, reference: Solution) -> list[Section]:
    """The diagnostics of each sampler, other than the one that the reference's own report describes."""
    from dirinet.reports.posterior import diagnostics_section

    def section(sampler: str, run: Sample) -> Section:
        _, chains, draws = run.log_theta.shape
        solution = solution_of(
            reference.problem, [replace(run, reason="") if run.method != "pymc" else run], 0, chains, draws
        )
        return diagnostics_section(solution)._replace(title=f"Diagnostics of {SAMPLERS[sampler]}")

    described = "gibbs" if reference.sampled else None
    return [section(sampler, run) for sampler, run in outcome.runs.items() if sampler != described]


def worst_grid(outcome: Outcome, most: int) -> Grid:
    columns = outcome.columns
    marks = [{"agree": "", "disagree": "bad"}.get(verdict, "warning") for verdict in columns["verdict"]]
    shown = {
        "quantity": columns["quantity"],
        **({"sampler": columns["sampler"]} if len(set(outcome.samplers)) > 1 else {}),
        "mean": columns["mean"],
        "reference": columns["reference_mean"],
        "sd": columns["sd"],
        "reference sd": columns["reference_sd"],
        **{f"z {aspect.removesuffix('_tail')}": columns[f"z_{aspect}"].round(1) for aspect in ASPECTS},
        "effective size": columns["ess"],
    }
    formats = {name: ".1f" for name in shown if name.startswith("z ")} | {"effective size": ",.0f"}
    return Grid.of_columns(
        shown, formats=formats, marks=marks, most_rows=most, rest="They are in the check's table."
    )


def _are_coefficients(outcome: Outcome) -> Any:
    return np.isin(outcome.measures.kinds, [q.COEFFICIENT, q.SORTED_COEFFICIENT])


def _overview(outcome: Outcome) -> Any:
    from dirinet.reports.figures import COLOURS, GREY, RED, new_figure

    figure, ((means, sds, errors),) = new_figure(10, 3.2, 1, 3)
    m = outcome.measures
    limit = 1.6 * outcome.threshold
    shown = ~np.isin(m.kinds, [q.LIKELIHOOD, q.SHARED])
    unit = np.where(_are_coefficients(outcome), np.abs(m.reference_mean) + m.reference_sd, 1)
    for colour, sampler in zip(COLOURS, dict.fromkeys(outcome.samplers), strict=False):
        own = outcome.samplers == sampler
        style = {"color": colour, "markersize": 3.5, "alpha": 0.6, "markeredgewidth": 0}
        for ax, pair in ((means, (m.reference_mean, m.mean)), (sds, (m.reference_sd, m.sd))):
            ax.plot(*(np.array(pair) / unit)[:, own & shown], "o", **style)
        sizes = np.clip(m.errors[own][~np.isnan(m.errors[own])], -limit, limit)
        errors.hist(sizes, bins=41, range=(-limit, limit), color=colour, alpha=0.6, label=SAMPLERS[sampler])
        if len(far := sizes[np.abs(sizes) > outcome.threshold]):
            errors.plot(far, np.zeros(len(far)), "^", color=RED, clip_on=False)
    for ax, what in ((means, "mean"), (sds, "standard deviation")):
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
        ax.set(xlabel=f"{'exact' if m.is_exact.all() else 'reference'} {what}", ylabel=f"sampled {what}")
    for side in (-1, 1):
        errors.axvline(side * outcome.threshold, color=RED, linewidth=1)
    errors.set(xlabel="z, in Monte Carlo errors", ylabel="measures")
    errors.legend(fontsize=8, frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _places(outcome: Outcome) -> Any:
    from dirinet.reports.checking.histograms import MOST_PANELS, Histogram, flat_histograms

    m = outcome.measures
    panels = []
    for line in outcome.order[:MOST_PANELS]:
        band = 3 * np.sqrt((m.histogram.shape[1] - 1) / m.ess[line])
        fails = bool(outcome.largest[line] > outcome.threshold)
        sampler = SAMPLERS[outcome.samplers[line]]
        panels.append(
            Histogram(m.names[line], sampler, m.histogram[line], (max(1 - band, 0), 1 + band), fails)
        )
    return flat_histograms(panels, "share of the reference below the draw")
