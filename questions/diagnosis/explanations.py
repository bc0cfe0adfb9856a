"""The most probable explanations of the findings, and how far the draws agree on them."""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, evenly, log
from dirinet.core.errors import LimitError
from dirinet.core.limits import enforce
from dirinet.engine.batch import LogTheta
from dirinet.engine.findings import Findings, naming_conflicts
from dirinet.engine.maximization import Maximization, Setting
from dirinet.engine.propagation import Propagation
from dirinet.questions.diagnosis.beliefs import resting_on_prior
from dirinet.questions.draws import Average, Draws
from dirinet.questions.mixed.expectations import Expectations
from dirinet.questions.mixed.targets import Target

_SPARE_CANDIDATES = 20
_DRAWS_SEARCHED = 20
_MOST_LISTED = 256
_TIE = 1e-9
"""Logarithms that are this close count as equal."""


class Explanations(NamedTuple):
    """Best first."""

    variables: list[int]
    settings: list[Setting]
    probabilities: Floats
    """E[P_θ(setting, findings)] / E[P_θ(findings)]"""
    draws: Floats | None
    """(settings, draws) P_θ(setting | findings), in each draw that allows the findings."""
    chance_best: Floats | None
    """The share of those draws in which no setting at all is more probable."""
    is_exact: bool
    """Whether the probabilities are free of Monte Carlo error."""
    is_proven: bool
    """Whether it is certain that no better setting was missed."""
    notes: tuple[str, ...]


type _Tried = tuple[list[Setting], Average, bool]
"""Some settings; a row for each one's probability, and then one for whether it is the best of all; and
whether they are certainly the best, in order."""


def most_probable(source: Draws, findings: Findings, over: Sequence[int] | None, n: int) -> Explanations:
    """The best `n` settings of the variables `over`, by default all that are not known, or all there are.

    Where the rows are independent, the predictive distribution is the network of mean tables, and the search
    there is exact. Elsewhere the best settings at the mean and at some draws are only candidates, which are
    ranked by their predictive probabilities.
    """
    network = source.network
    if over is None:
        over = [v for v in network._askable if network._graph.n_states[v] and not findings.is_known(v)]
    findings = findings.as_covariates()
    with naming_conflicts(source.mean):
        method = _by_search if findings.needs_only_tables(over) else _by_listing
        settings, found, is_ranked = method(source, findings, over, n)
    probabilities = found.predictive[: len(settings)]
    order = np.arange(len(settings)) if is_ranked else np.argsort(-probabilities, kind="stable")[:n]
    unlisted = 0 if method is _by_listing else 1 - probabilities.sum()
    defined = found.defined
    return Explanations(
        list(over),
        [settings[i] for i in order],
        probabilities[order].clip(max=1.0),
        None if defined is None else defined[order],
        None if defined is None else defined[len(settings) + order].mean(axis=1),
        found.is_exact,
        is_ranked or (found.is_exact and bool(unlisted <= probabilities[order[-1]])),
        found.all_notes(findings),
    )


def _by_search(source: Draws, findings: Findings, over: Sequence[int], n: int) -> _Tried:
    enforce("memory_bytes", 200 * n * max(len(over), 1), f"Listing {n:,} explanations", "Ask for fewer.")
    plan = Maximization(findings, over)
    evidence = Propagation(findings, [])
    cells = np.concatenate([evidence.cells, plan.cells])
    split = len(evidence.cells)
    terms = source.terms(cells, [*findings.variables, *over])
    is_at_mean = terms is not None and len(terms[0]) == 1
    if terms is not None and is_at_mean:
        settings = list(islice(plan.best(log(terms[1][split:, 0])), n))
    else:
        settings = _candidates(source, plan, n)

    def scores(theta: Floats, log_theta: LogTheta) -> Floats:
        total = evidence(theta[:split], lambda: log_theta()[:split])
        logs = plan.log_values(settings, theta[split:], lambda: log_theta()[split:])
        with np.errstate(invalid="ignore"):
            return np.vstack([total, np.exp(logs[:-1] - total), logs[:-1] >= logs[-1] - _TIE])

    found = source.average(scores, cells, evidence.size + plan.size + len(settings), findings, over)
    return settings, found._replace(notes=tuple(resting_on_prior(source, findings, over))), is_at_mean


def _candidates(source: Draws, plan: Maximization, n: int) -> list[Setting]:
    found = list(islice(plan.best(log(source.mean[plan.cells])), 2 * n + _SPARE_CANDIDATES))
    solution = source.drawn_for([*plan.findings.variables, *plan.variables])
    draws = solution.log_theta(plan.cells, solution.runs(len(plan.cells))[0])
    for log_theta in evenly(draws.T, _DRAWS_SEARCHED):
        found += islice(plan.best(log_theta), n)
    return list(dict.fromkeys(found))


def _by_listing(source: Draws, findings: Findings, over: Sequence[int], n: int) -> _Tried:
    """Where nodes are read, every setting is asked for in turn."""
    network = source.network
    states = [range(len(network.states(network.variables[v]))) for v in over]
    if (count := math.prod(map(len, states))) > _MOST_LISTED:
        raise LimitError(
            f"With nodes in the way, every explanation is tried, and these variables have {count:,}, past "
            f"the limit of {_MOST_LISTED}. Name fewer in `over`, or ask for `beliefs`."
        )
    settings = list(product(*(findings.states(v) for v in over)))
    targets = [Target({v: (s,) for v, s in zip(over, setting, strict=True)}, {}) for setting in settings]
    found = Expectations(findings, targets, source.n_points).average(source)
    if (draws := found.draws) is not None:
        found = found._replace(draws=np.vstack([draws, draws >= draws.max(axis=0) - _TIE]))
    return settings, found, False
