"""The checks of what a model assumes beside its arcs: its nodes' forms, its ties, and constancy over time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.analytic.nodes import maximum
from dirinet.checks.fit.families import drift_score, tie_score
from dirinet.checks.fit.missing_terms import p_text, search_terms, unsearched
from dirinet.checks.fit.samples import FALSE_ALARMS, node_values
from dirinet.checks.fit.shapes import SHAPE_TESTS, Shape, shape_of
from dirinet.core.data.cases import Cases
from dirinet.core.errors import listing
from dirinet.core.nodes.base import Distribution, FamilyValues
from dirinet.core.nodes.gaussian import Gaussian, LogNormal
from dirinet.core.nodes.kinds import KINDS
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.learning.responses import Score
from dirinet.learning.terms import candidate_terms
from dirinet.posterior.fitted import Fitted

KINDS_OF_CHECK = 3
"""Arcs, terms and the rest share the false alarms equally."""


class Assumption(NamedTuple):
    variable: str
    check: str
    p: float
    """After allowing for the number of checks."""
    warning: str
    """Empty if it passes."""
    term: str = ""


class _Tested(NamedTuple):
    variable: str
    check: str
    p: float
    fault: str
    remedy: str


def check_assumptions(
    fitted: Fitted,
    sample: Cases,
    completions: Sequence[Cases],
    are_new: bool,
    replicates: int,
    rng: np.random.Generator,
) -> tuple[list[Assumption], list[Shape]]:
    """The failures come first, and among them the missing terms, which can cause the others."""
    model = fitted.model
    nodes = fitted.solution.layout.nodes
    terms = list[Assumption]()
    shapes = list[Shape]()
    tested = list(_sharing(fitted, completions, replicates, rng))
    searches = sum(bool(candidate_terms(node)) for node in nodes)
    for at, node in enumerate(nodes):
        values = [node_values(model, at, cases) for cases in completions]
        seen = node_values(model, at, sample)
        if is_complete := seen[-1].size == values[0][-1].size:
            values = values[:1]
        if node.name not in model.covariates:
            terms += _terms(node, values, KINDS_OF_CHECK * searches)
        places = fitted.solution.layout.parameters(at)
        drawn = fitted.solution.new_log_theta(rng, 1)[places] if node.groupings else None
        has_shape = node.node.tag in SHAPE_TESTS and not (node.groupings and are_new)
        if has_shape and (own := [s for each in values if (s := shape_of(node, each, rng, drawn))]):
            shapes.append(sorted(own, key=lambda shape: shape.p)[len(own) // 2])
            tested.append(_shape(node, shapes[-1], seen[-1], node.name in model.covariates))
        if is_complete and seen[-1].size and node.size and not model.groups:
            tested.append(
                _coefficients(fitted, at, seen, sample.total / max(fitted.summary.cases, 1) * are_new)
            )
    rest = []
    for one in sorted(tested, key=lambda one: one.p):
        p = min(one.p * len(tested) * KINDS_OF_CHECK, 1.0)
        warning = f"{one.fault} ({p_text(p)}). {one.remedy}" if p <= FALSE_ALARMS else ""
        rest.append(Assumption(one.variable, one.check, p, warning))
    return sorted([*terms, *rest], key=lambda one: not one.warning), shapes


def not_checked(nodes: Sequence[Distribution]) -> Iterator[str]:
    """Notes on the checks that do not apply to these kinds of node."""
    for node in nodes:
        yield from unsearched(node)
        if node.node.is_numeric and node.node.tag not in SHAPE_TESTS:
            kind = type(node.node).__name__
            yield f"The spread of {node.name} around its mean was not checked: {kind} has no such test."


def _terms(node: Distribution, values: Sequence[FamilyValues], others: int) -> list[Assumption]:
    flagged, tried = search_terms(node, values, others)
    if flagged or not tried:
        return [Assumption(node.name, "terms", one.p_value, one.message, one.term) for one in flagged]
    least = min(score.p for score in tried.values())
    return [Assumption(node.name, "terms", min(least * len(tried) * others, 1.0), "")]


def _shape(node: Distribution, shape: Shape, child: np.ndarray, is_covariate: bool) -> _Tested:
    name = node.child.name
    if node.node.tag == "poisson":
        return _Tested(
            node.name,
            "dispersion",
            shape.p,
            f"{name} is overdispersed: its variance is {shape.size:.3g} times what a Poisson count allows",
            "So its intervals are too narrow. Use NegativeBinomial(), or add a parent or a hidden class.",
        )
    how = (
        f"skewed to the {'right' if shape.skewness > 0 else 'left'}, and "
        if abs(shape.skewness) > 0.5
        else ""
    )
    tag = node.node.tag
    offered = {
        "gaussian": ["log_normal", "gamma", "negative_binomial"] if shape.skewness > 0.5 else [],
        "log_normal": ["gamma"],
        "gamma": ["log_normal"],
    }
    kinds = [kind for kind in (KINDS[other]() for other in offered.get(tag, [])) if kind.allows(child).all()]
    remedy = f"Use {' or '.join(map(repr, kinds))}, cut" if kinds else "Cut"
    is_normal = isinstance(node.node, Gaussian | LogNormal)
    misled = (
        "means, ranges, new values and gaps"
        if node.node.in_logs
        else "ranges, new values and gaps, and less about means"
    )
    return _Tested(
        node.name,
        "normality" if is_normal else "shape",
        shape.p,
        f"{node.child.logged.name if node.node.in_logs else name} is far from "
        f"{'normal' if is_normal else tag.replace('_', ' ')}"
        f"{' given its parents' if node.parents else ''}: it is "
        f"{how}off by up to {shape.size:.2f} in the probability of a range",
        f"That misleads about its {misled}. {remedy} it into bins, "
        "or add a hidden class."
        + (
            "" if node.parents and not is_covariate else " Where it is observed, it does no harm as a parent."
        ),
    )


def _coefficients(fitted: Fitted, at: int, values: FamilyValues, new_to_fitted: float) -> _Tested:
    """The likelihood ratio of the cases' own best coefficients to the posterior's.

    For new cases both have errors, so the ratio is divided by 1 + new cases / fitted ones.
    """
    layout = fitted.solution.layout
    node = layout.nodes[at]
    held = fitted.solution.mean_point[layout.parameters(at)]
    statistics = node.statistics(node.design(values), np.ones((1, values[-1].size)))
    p = 1.0
    best = maximum(node, statistics, held, use_prior=False)
    if np.isfinite(best).all() and not (node.has_sums and node.degenerate(best, statistics)):
        gain = 2 * (node.log_likelihood(best, statistics)[0] - node.log_likelihood(held, statistics)[0])
        p = Score(max(gain, 0) / (1 + new_to_fitted), node.size, gain).p
    return _Tested(
        node.name,
        "coefficients",
        p,
        f"The coefficients of {node.name} do not suit these cases",
        "They differ from the fitted ones." if new_to_fitted else "Its prior conflicts with the data.",
    )


def _sharing(
    fitted: Fitted, completions: Sequence[Cases], replicates: int, rng: np.random.Generator
) -> Iterator[_Tested]:
    """Whether the uses of one table or node really are alike."""
    model = fitted.model
    for group in model.tied:
        if (score := tie_score(model, group, completions, replicates, rng)).freedom:
            fault = f"The tied variables {listing(group)} differ in how they follow their parents"
            yield _Tested(group[0], "tie", score.p, fault, "Untie them, and `compare` the two models.")
    for family, name in enumerate(model._family if isinstance(model, Dynamic) else ()):
        if (score := drift_score(model, family, completions, replicates, rng)).freedom:
            what = f"The {'table' if model._layout.has_table(name) else 'node'} {name!r}"
            fault = f"{what} differs between early and late steps, where the model holds it constant"
            remedy = "In a Dynamic, give it a column of the time or the period as a parent."
            yield _Tested(name, "constancy", score.p, fault, remedy)
