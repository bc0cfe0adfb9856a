"""The score of one whole network, on cases that may have gaps.

With gaps, the scores made from the likelihood use EM's maximum. A marginal likelihood is the exact mixture's
where that is small, and otherwise Cheeseman and Stutz's (1996) approximation. A node that is not conjugate
adds Laplace's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.data.cases import GAP, Cases, has_gaps, with_positive_weights
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Dirichlet
from dirinet.core.priors.whole import BDeu, Prior
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.approximations import cheeseman_stutz
from dirinet.learning.em import Point, maximize
from dirinet.learning.exact import affordable_log_evidence
from dirinet.learning.structure.counting import LIKELIHOOD, PER_SEEN_ROWS, PER_TABLE, Rule
from dirinet.learning.structure.criteria import graph_of, network_of, state_counts
from dirinet.learning.structure.forms import LOGISTIC, RANKS, AutoCriterion, AutoScorer, Form
from dirinet.learning.structure.prior_scores import refuse_hierarchical, rule_of
from dirinet.learning.structure.scores import CountScorer, graph_score
from dirinet.posterior.building import problem_for
from dirinet.posterior.problem import Problem

_MOST_TERMS = 20_000
_HIDDEN_RESTARTS = 20
_AS_PLAIN = {"tables": None, "priors": None, "tied": None, "hidden": (), "covariates": None}


class Scored(NamedTuple):
    value: float
    approximation: str = ""
    """What stands in for the exact value, if anything does."""


def score_network(network: Network, cases: Cases, scoring: Rule | Prior, rng: np.random.Generator) -> Scored:
    """Priors that the network holds take the place of those of `scoring`, except in BDs and likelihoods."""
    rule = scoring if isinstance(scoring, Rule) else rule_of(scoring)
    takes_priors = rule is None or rule.kind not in (LIKELIHOOD, PER_SEEN_ROWS)
    if rule and not (has_gaps(cases) or network.nodes or network.tied or (takes_priors and network.priors)):
        scorer = CountScorer(rule, with_positive_weights(cases), state_counts(network))
        return Scored(graph_score(scorer, graph_of(network)))
    problem = problem_of(network if takes_priors else network.replace(priors=None), cases, scoring)
    if takes_priors:
        value, left = affordable_log_evidence(problem, _MOST_TERMS)
        if not left:
            return Scored(value)
    return quick_score(problem, scoring, smoothed_estimate(problem, rng), rng)


def score_by_default(network: Network, cases: Cases, groups: Ints | None, rng: np.random.Generator) -> Scored:
    """Each family in its best form. One with a node or a prior of its own, a tie or a hidden member is
    scored as `fit` has it."""
    criterion = AutoCriterion.of(network, cases, groups)
    bound = {key.table for key in network.priors}.union(*network.tied)
    families = {
        v: (parents, network.nodes.get(name) if name not in network._unnamed else None)
        for v, (name, parents) in enumerate(zip(network.variables, graph_of(network), strict=True))
        if name not in bound and set(network.hidden).isdisjoint([name, *network.parents(name)])
    }
    if groups is None and not (criterion.has_regressions and families and len(cases)):
        return score_network(network, cases, criterion.prior, rng)
    is_hidden = np.isin(network.variables, network.hidden)[:, None]
    plain = network_of(((),) * len(is_hidden), network, nodes=None, numeric=network.numeric, **_AS_PLAIN)
    cases = replace(cases, codes=np.where(is_hidden, np.int16(0), cases.codes))
    is_filled = has_gaps(cases)
    criterion, cases = replace(criterion, variables=plain).completed(cases)
    scorer = cast(AutoScorer, criterion.scorer(cases))
    forms = {v: form for v, family in families.items() if (form := scorer.form_of_node(v, *family))}
    scored = scored_forms(list(forms.values()), is_filled)
    if len(forms) == len(is_hidden):
        return scored
    if groups is not None:
        own = listing(name for v, name in enumerate(network.variables) if v not in forms)
        raise DirinetError(f"With groups, `score` cannot take the node or prior of {own}. Use `compare`.")
    marks = np.zeros(cases.codes.shape, bool) if cases.intervened is None else cases.intervened.copy()
    marks[list(forms)] = True
    rest = replace(cases, codes=np.where(is_hidden, np.int16(GAP), cases.codes), intervened=marks)
    value, approximation = score_network(network, rest, criterion.prior, rng)
    named = dict.fromkeys(filter(None, f"{scored.approximation} and {approximation}".split(" and ")))
    return Scored(scored.value + value, " and ".join(named))


def scored_forms(forms: Sequence[Form], is_filled: bool) -> Scored:
    kinds = {form.kind for form in forms}
    used = {"filled gaps": is_filled, "Laplace": LOGISTIC in kinds, "normal scores": RANKS in kinds}
    return Scored(math.fsum(form.score for form in forms), " and ".join(filter(used.get, used)))


def problem_of(network: Network, cases: Cases, scoring: Rule | Prior) -> Problem:
    """The network and its reduced data, under the prior on parameters that goes with `scoring`."""
    if isinstance(scoring, Prior):
        prior = scoring
    elif scoring.kind in (PER_TABLE, PER_SEEN_ROWS):
        prior = Prior(BDeu(scoring.strength))
    else:
        prior = Prior(Dirichlet(1.0 if scoring.kind == LIKELIHOOD else scoring.strength))
    refuse_hierarchical(prior.default, *prior.overrides.values(), *network.priors.values())
    return problem_for(network, reduce_cases(network, cases), prior, cases, fill_undefined=True)[0]


def smoothed_estimate(problem: Problem, rng: np.random.Generator) -> Point:
    """EM for θ ∝ ψ + expected counts, which exists however small the exponents ψ are."""
    alpha = problem.prior.alpha
    raised = replace(problem, prior=replace(problem.prior, alpha=alpha + np.sign(alpha)))
    return maximize(
        raised, "map", rng, restarts=_HIDDEN_RESTARTS if problem.hidden else 1, max_iter=500
    ).point


def quick_score(problem: Problem, scoring: Rule | Prior, point: Point, rng: np.random.Generator) -> Scored:
    """The score from EM alone. `point` is the problem's `smoothed_estimate`."""
    prior = problem.prior
    if isinstance(scoring, Rule) and scoring.kind == LIKELIHOOD:
        restarts = _HIDDEN_RESTARTS if problem.hidden else 1
        best = maximize(problem, "ml", rng, start=point.whole, restarts=restarts)
        value = best.point.log_likelihood - scoring.strength * problem.free_parameters
        return Scored(value, "" if best.converged else "where EM stopped, short of converging")
    if isinstance(scoring, Rule) and scoring.kind == PER_SEEN_ROWS:
        tables = problem.layout.table_of_row
        seen = np.bincount(tables, prior.sums(point.counts) >= 0.5)  # rows that expect half a case or more
        spread = (np.bincount(tables) / np.maximum(seen, 1))[tables]
        prior = replace(prior, alpha=prior.alpha * spread[prior.row_of_cell])
    used = {
        "Cheeseman–Stutz": problem.data.pieces.have_gaps.any(),
        "Laplace": not all(node.is_conjugate for node in problem.layout.nodes),
    }
    value = cheeseman_stutz(replace(problem, prior=prior), point.whole)
    return Scored(value, " and ".join(filter(used.get, used)))
