"""Whether each kind of case is found in both arms. Where it is not, an effect is the model's extrapolation.

The propensity is the chance of being treated, from a logistic regression on the covariates. A case is poorly
covered if its odds of treatment are over 19 times those of the whole sample, or under a 19th (the preference
score of Walker and others, 2013), so that a rare treatment is not itself taken for poor overlap.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.logistic import Logistic, LogisticDistribution
from dirinet.core.nodes.newton import climbed
from dirinet.core.states import States
from dirinet.engine.data.case_inference import GapInference
from dirinet.questions.effects.contrast import Contrast

BANDS = np.linspace(0, 1, 11)
_FAR = math.log(19)
_TOO_MANY = 0.1
_CASES_A_TERM = 10
_MOST_TERMS = 40
_MOST_CASES_FITTED = 10_000


class Overlap(NamedTuple):
    counts: Floats
    """(2, `BANDS` − 1) the treated and the controls, by their chance of treatment."""
    poorly_covered: float
    """The share of the population that has next to nobody like it in an arm that it needs."""
    warnings: tuple[str, ...]


def overlap_of(
    contrast: Contrast, cases: Cases, in_population: Bools, covariates: list[int], point: Floats
) -> Overlap:
    """For the cases of the subgroup, and the covariates that are observed. Their gaps are filled in at
    `point`."""
    network = contrast.network
    name = contrast.names([contrast.treatment])[0]
    arm = _arms(contrast, cases)
    weights = cases.frequencies
    sizes = np.bincount(arm, weights, 3)[:2]
    warnings = _beyond_the_data(contrast, cases)
    if not sizes.all():
        counts = np.zeros((2, len(BANDS) - 1))
        counts[[0, 1], [-1, 0]] = sizes
        absent = contrast.arms[int(sizes.argmin())]
        return Overlap(
            counts,
            1.0,
            warnings or (f"No case is in the arm {absent}, so the effect is pure extrapolation.",),
        )
    if (cases.codes[covariates] == GAP).any():
        cases = GapInference(network, cases).completed(point, np.random.default_rng(0))
    log_odds = _log_odds(contrast, cases, covariates, arm)
    leaning = log_odds - math.log(sizes[0] / sizes[1])
    lacks = {"all": np.abs(leaning), "treated": leaning, "control": -leaning}[contrast.population] > _FAR
    share = float(np.average(lacks[in_population], weights=weights[in_population]))
    if share > _TOO_MANY:
        warnings += (
            f"The arms barely overlap: for {share:.0%} of the population, the covariates all but decide "
            f"{name}. There the effect is the model's extrapolation, which the interval does not allow for. "
            "See `overlap`, and ask for a subgroup that both arms reach.",
        )
    chances = np.exp(-np.logaddexp(0, -log_odds))
    return Overlap(
        np.array([np.histogram(chances, BANDS, weights=weights * (arm == a))[0] for a in (0, 1)]),
        share,
        warnings,
    )


def _arms(contrast: Contrast, cases: Cases) -> Ints:
    """0 for the treated, 1 for the controls, 2 for neither. A number is in the arm whose value is nearer."""
    v = contrast.treatment
    (treated, control) = contrast.doses
    values = cases.values(contrast.network._graph, v)
    if contrast.arms[0].set_to:
        return np.where(cases.codes[v] == GAP, 2, np.abs(values - treated) > np.abs(values - control))
    return np.select([values == treated, values == control], [0, 1], 2)


def _beyond_the_data(contrast: Contrast, cases: Cases) -> tuple[str, ...]:
    v = contrast.treatment
    seen = cases.values(contrast.network._graph, v)[cases.codes[v] != GAP]
    if (
        not (contrast.arms[0].set_to and len(seen))
        or seen.min() <= min(contrast.doses) <= max(contrast.doses) <= seen.max()
    ):
        return ()
    name = contrast.names([v])[0]
    return (
        f"The cases have {name} from {seen.min():g} to {seen.max():g} only, so the effect is an "
        "extrapolation.",
    )


def _log_odds(contrast: Contrast, cases: Cases, covariates: list[int], arm: Ints) -> Floats:
    """Of being treated, by the richest of a few regressions that the smaller arm can support."""
    network = contrast.network
    weights = cases.frequencies
    axes = [
        network._axes(name)[-1]._replace(name=f"x{i}") for i, name in enumerate(contrast.names(covariates))
    ]
    squares = [f"{axis.name}^2" for axis in axes if not axis.states]
    products = [f"{a.name}:{b.name}" for a, b in itertools.combinations(axes, 2)]
    room = min(np.bincount(arm, weights)[:2].min() / _CASES_A_TERM, _MOST_TERMS)
    widths = [max(len(axis.states) - 1, 1) for axis in axes]
    n_products = sum(a * b for a, b in itertools.combinations(widths, 2))
    terms = squares if sum(widths) + len(squares) <= room else []
    terms = terms + products if sum(widths) + len(squares) + n_products <= room else terms
    node = LogisticDistribution(
        Logistic(terms), "arm", [*axes, Axis("arm", States(["treated", "control"]), "")]
    )
    values = [cases.values(network._graph, v)[None, :, None] for v in covariates]
    fitted = np.flatnonzero(arm < 2)
    fitted = fitted[np.argsort(arm[fitted], kind="stable")][:: -(-len(fitted) // _MOST_CASES_FITTED)]
    design = node.design([own[:, fitted] for own in (*values, arm[None, :, None])])
    top = climbed(node, node.statistics(design, weights[None, fitted]), node.prior.centre, use_prior=True)
    logs = node.log_probabilities(top[:, None], node.columns(values))[:, 0, :, 0]
    return np.broadcast_to(logs[0] - logs[1], len(cases))
