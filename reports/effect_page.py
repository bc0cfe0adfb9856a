"""The sections of a page about a treatment effect."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata

import numpy as np

from dirinet.checks.effect import DOUBLY_ROBUST, Analysis
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.terms import AUTO
from dirinet.core.text import counted
from dirinet.engine.findings import Findings
from dirinet.questions.effects.overlap import arm_frequencies
from dirinet.questions.effects.weighting import HEAVIEST
from dirinet.reports import effects
from dirinet.reports.page import Bar, Grid, Headline, Part, Section, interval_text, number_text
from dirinet.reports.posterior.nodes import listed
from dirinet.reports.posterior.priors import of_table
from dirinet.reports.words import Line, Phrases, joined, percent, quantity, setting

_BALANCED = 0.1
_SCALE_OF_BALANCE = 0.5
_ARMS_GUIDE = (
    "Each arm is the outcome if everyone had that treatment: a posterior median, and its 95% interval."
)
_BALANCE_GUIDE = (
    "Each number's mean and each state's share, as observed in the two arms. Their difference is in standard "
    f"deviations, before and after weighting. Under {_BALANCED} counts as balanced, and more is marked. The "
    "bar runs from before to the dot, which is after."
)
_CONFOUNDING_GUIDE = "Only what was measured can be adjusted for. This is what something else could do."


def phrases_of_effect(analysis: Analysis) -> Phrases:
    contrast = analysis.contrast
    network = contrast.network
    v = contrast.treatment
    arms = [
        Findings(network, {}, {}, set_to={v: dose})
        if contrast.is_dose
        else Findings(network, {}, {v: (int(dose),)})
        for dose in contrast.doses
    ]
    what = quantity(network, contrast.outcome) + contrast.when
    if contrast.among.variables:
        what += f", among the cases {setting(contrast.among).replace('when', 'where', 1)},"
    if analysis.sample.is_target.any():
        what += " in the target population"
    settings = [setting(arm) + " throughout" * bool(contrast.treatments[1:]) for arm in arms]
    return Phrases(what, contrast.outcome.number is None, settings, "-")


def headline(analysis: Analysis, lines: Mapping[str, Line], title: str) -> Headline:
    phrases = phrases_of_effect(analysis)
    treated, control = (phrases.figure(lines[arm].median) for arm in ("treated", "control"))
    ratio = f", a ratio of {interval_text(*lines['ratio'])}" if "ratio" in lines else ""
    earlier = ["the earlier steps"] * bool(analysis.contrast.treatments[1:])
    adjusted = joined([*earlier, *analysis.adjusted_for]) or "nothing"
    detail = (
        f"It is {treated} against {control}{ratio}. It is adjusted for {adjusted}, and is the treatment's "
        "doing only if no other cause of both the treatment and the outcome is left out."
    )
    return Headline(phrases.sentence(lines["difference"]), title, detail)


def effect_sections(
    analysis: Analysis, lines: Mapping[str, Line], plain: Mapping[str, Line], confounding: list[Part]
) -> list[Section]:
    """`plain` has the uncorrected lines."""
    sections = [Section("The arms", _ARMS_GUIDE, _arms(analysis, lines, plain))]
    if analysis.balance:
        sections.append(Section("Covariates by arm", _BALANCE_GUIDE, _balance(analysis)))
        sections.append(Section("Overlap", "", effects.overlap_parts(analysis)))
    return [
        *sections,
        Section("Unmeasured confounding", _CONFOUNDING_GUIDE, confounding),
        Section("Methods", "", [" ".join(_methods(analysis))]),
    ]


def _arms(analysis: Analysis, lines: Mapping[str, Line], plain: Mapping[str, Line]) -> list[Part]:
    phrases = phrases_of_effect(analysis)
    unit = 100 if phrases.is_chance else 1
    measure = "risk in %" if phrases.is_chance else "mean"
    names = {
        "treated": f"{measure} {phrases.settings[0]}",
        "control": f"{measure} {phrases.settings[1]}",
        "difference": "difference" + ", in percentage points" * phrases.is_chance,
    }
    bars = Bar.around(0, [lines["treated"], lines["control"]]) + Bar.around(0, [lines["difference"]])
    bars += Bar.around(1, [line for name, line in lines.items() if name not in names])
    rows = [
        (names.get(name, name.replace("_", " ")), *np.multiply(line, unit if name in names else 1), bar)
        for (name, line), bar in zip(lines.items(), bars, strict=True)
    ]
    return [Grid(["", "estimate", "lower", "upper", " "], rows), *effects.as_written(analysis, plain, unit)]


def _balance(analysis: Analysis) -> list[Part]:
    contrast = analysis.contrast
    sizes = arm_frequencies(analysis.sample).sum(axis=1)
    arms = [f"{'nearer ' * contrast.is_dose}{contrast.arm_text(arm)}".replace("=", " = ") for arm in (0, 1)]
    lines = analysis.balance
    is_weighted = any(np.isfinite(line.after) for line in lines)
    differences = np.nan_to_num([(line.before, line.after if is_weighted else line.before) for line in lines])
    reach = np.abs(differences).max(initial=_SCALE_OF_BALANCE)
    band = (0.5 - _BALANCED / reach / 2, 0.5 + _BALANCED / reach / 2)
    columns = {
        "covariate": [f"{line.covariate}: {line.state}" if line.state else line.covariate for line in lines],
        arms[0]: [(percent if line.state else number_text)(line.treated) for line in lines],
        arms[1]: [(percent if line.state else number_text)(line.control) for line in lines],
        "before": [round(line.before, 2) for line in lines],
        "after": [round(line.after, 2) for line in lines] * is_weighted,
        "": [Bar(min(own), own[1], max(own), band) for own in 0.5 + differences / reach / 2],
        "missing": [round(line.missing) for line in lines] * any(line.missing for line in lines),
    }
    shown = {name: values for name, values in columns.items() if values}
    before, after = (np.abs(differences) > _BALANCED).T
    summary = (
        f"The arms have {sizes[0]:,.0f} and {sizes[1]:,.0f} cases. Of {counted(len(lines), 'line')} below, "
        f"{before.sum()} are out of balance"
        + (f" before weighting, and {after.sum()} after." if is_weighted else ". No weights were used.")
    )
    marks = ["warning" if is_apart else "" for is_apart in after]
    formats = {"before": "z.2f", "after": "z.2f"}
    return [summary, Grid(list(shown), list(zip(*shown.values(), strict=True)), "", formats, marks)]


def _methods(analysis: Analysis) -> Iterator[str]:
    fitted = analysis.fitted
    contrast = analysis.contrast
    layout = fitted.solution.layout
    phrases = phrases_of_effect(analysis)
    treatment = contrast.names([contrast.treatment])[0]
    yield (
        f"We estimated the {phrases.quantity} {phrases.settings[0]} and {phrases.settings[1]}, by Bayesian "
        f"standardisation (the g-formula), from {counted(round(fitted.summary.cases), 'case')}."
    )
    for name in dict.fromkeys(map(contrast.family_of, contrast.affected)):
        if layout.has_table(name):
            table = layout.table(name)
            yield f"The model of {name} was a table by {_names(table.parents)}."
            priors = dict.fromkeys(line[-1] for line in of_table(layout, fitted.problem.prior, table))
            yield f"Its rows' prior was {joined(list(priors), 3)}."
            continue
        node = layout.nodes[layout.node_index(name)]
        kind = node.node.tag.replace("_", " ")
        options = node.node.options
        terms = [*options.get("terms", ()), *(f"an effect for each {g}" for g in options.get("groups") or ())]
        terms = [term for term in terms if term != AUTO]
        yield (
            f"The model of {name} was a {kind} regression on {_names(node.parents)}"
            + (f", and also had {joined(terms, len(terms))}." if terms else ".")
        )
        slopes = node.terms.labels[1:] if node.terms else ()
        stated = [
            f"{text} for {label}"
            for label, text in zip(listed(node), node.prior_texts(), strict=False)
            if label.term not in slopes or label.term.partition("=")[0] == treatment
        ]
        rest = " Those of the other slopes are listed under “Priors”." * (len(stated) < len(listed(node)))
        yield f"Its priors were {joined(stated)}.{rest}"
    yield from (text.replace("Adjusted for", "We adjusted for", 1) for text in analysis.account)
    if analysis.method == DOUBLY_ROBUST:
        yield f"The weights' regressions had weakly informative priors, and no weight was over {HEAVIEST}."
    yield from fitted.summary.notes
    if fitted.summary.gaps:
        yield "Missing values were taken to be missing at random."
    yield (
        f"Estimates are medians of {fitted.solution.n_draws:,} posterior draws, with 95% equal-tailed "
        "intervals. Sensitivity to unmeasured confounding is given by E-values (VanderWeele and Ding, 2017). "
        f"The software was dirinet {metadata.version('dirinet')}."
    )


def _names(axes: Sequence[Axis]) -> str:
    return joined([axis.name for axis in axes])
