"""Expectations in closed form, by writing a question down as cases with gaps.

P(event | case) is the likelihood of the case with the event filled in, over that of the case. A missing
number is a mixture over the categorical gaps, whose parts are normal where all that it touches is linear.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, log, log_sum_exp, ones_matrix
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import LimitError
from dirinet.core.network.conditions import Likelihood
from dirinet.core.network.model import Network
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.simulation import blank_cases
from dirinet.engine.findings import Findings
from dirinet.questions.mixed.targets import Estimates, Target

_MOST_VARIANTS = 256


class NotSummable(LimitError):
    """There is no closed form, or none that is affordable."""


class CaseSums:
    """Σ over the ways to fill a case's gaps, of their probability times a target."""

    def __init__(self, network: Network, cases: Cases, target: Target) -> None:
        if len(target.ranges) > 1 or math.prod(map(len, target.states.values())) > _MOST_VARIANTS:
            raise NotSummable("This takes a range for one variable only, and few combinations of states.")
        self._target = target
        variants, self._owner = _with_states(cases, target)
        self._likelihoods = CaseLikelihoods(network, variants)
        self._summing = ones_matrix(self._owner, np.arange(len(variants)), (len(cases), len(variants)))
        self.work = _work(self._likelihoods.pieces) + len(variants) * len(network.variables)
        self.is_exact = self._likelihoods.pieces.are_exact
        """False if some gap is integrated out by quadrature."""
        self._number = next(iter(target.ranges), target.number)
        self._beliefs = None
        if self._number is not None:
            self._known = variants.values(network._graph, self._number)[:, None]
            self._is_whole = network._node_of[network.variables[self._number]].is_whole
            if (variants.codes[self._number] == GAP).any():
                wanted = (np.arange(len(network.variables)) == self._number)[:, None]
                self._beliefs = NumericBeliefs(network, variants, wanted, may_sample=False)
                self.work += self._beliefs.work
                self.is_exact &= self._beliefs.is_exact

    def __call__(self, points: Floats, log_totals: Floats) -> Floats:
        """(cases, points) the sums, each divided by exp(`log_totals`), which has that shape too."""
        with np.errstate(invalid="ignore"):
            shares = np.exp(self._likelihoods(points) - log_totals[self._owner])
        if self._number is None:
            return self._summing @ shares
        return self._summing @ np.where(shares == 0, 0.0, shares * self._of_number(points))

    def _of_number(self, points: Floats) -> Floats:
        target, within = self._target, self._target.ranges.get(self._number)  # type: ignore[arg-type]
        known = within.holds(self._known) if within else target.moment(self._known)
        values = np.repeat(known.astype(float), points.shape[1], axis=1)
        if self._beliefs is not None:
            mixtures = self._beliefs(points)
            gaps = self._beliefs.cases
            if within:
                low, high = (mixtures.cdf(np.full(len(gaps), edge)) for edge in within.edges(self._is_whole))
                values[gaps] = high - low
            else:
                values[gaps] = target.moment(mixtures.mean, mixtures.variance)
        return values


class Summed:
    """E[target | findings], exactly. A finding of several states is a weighted case for each of them."""

    def __init__(self, findings: Findings, targets: Sequence[Target]) -> None:
        network = findings.network
        cases, self._log_weights = as_cases(findings)
        ranges = {v: found for v, found in findings.ranges.items() if not findings.is_known(v)}
        if ranges and any(target.number is not None for target in targets):
            raise NotSummable("A mean within a range has no closed form here.")
        within = [
            t._replace(ranges=ranges | {v: r & ranges.get(v, r) for v, r in t.ranges.items()})
            for t in targets
        ]
        self._likelihoods = CaseLikelihoods(network, cases)
        self._sums = [CaseSums(network, cases, target) for target in (Target({}, ranges), *within)]
        self.work = sum(sums.work for sums in self._sums)
        if not all(sums.is_exact for sums in self._sums):
            raise NotSummable("A missing number enters a regression or a curved term.")

    def __call__(self, points: Floats) -> Estimates:
        values = np.empty((len(self._sums) - 1, points.shape[1]))
        log_evidence = np.empty(points.shape[1])
        for some in chunks(points.shape[1], self.work / len(self._sums)):
            total = log_sum_exp(self._likelihoods(points[:, some]) + self._log_weights, axis=0)
            found = np.array(
                [sums(points[:, some], total - self._log_weights).sum(axis=0) for sums in self._sums]
            )
            with np.errstate(invalid="ignore", divide="ignore"):
                values[:, some] = found[1:] / found[0]
            log_evidence[some] = total + log(np.nan_to_num(found[0]))
        return Estimates(values, log_evidence)


def as_cases(findings: Findings) -> tuple[Cases, Floats]:
    """With the logarithms of their weights, (cases, 1)."""
    network = findings.network
    allowed = findings.allowed
    if (n := math.prod(map(len, allowed.values()))) > _MOST_VARIANTS:
        raise NotSummable("Too many findings have several states.")
    cases = blank_cases(network, n)
    log_weights = np.zeros(n)
    for v, states in zip(allowed, np.array(list(itertools.product(*allowed.values())), int).T, strict=True):
        cases.codes[v] = states
        if isinstance(finding := findings.given.get(v), Likelihood):
            log_weights += log(np.take(finding.by_state, states))
    for v, number in findings.numbers.items():
        cases.assign(network._graph, v, slice(None), number)
    marks = np.zeros(cases.codes.shape, bool)
    marks[[*findings.do, *findings.set_to]] = True
    return Cases(cases.codes, intervened=marks, numbers=cases.numbers), log_weights[:, None]


def _with_states(cases: Cases, target: Target) -> tuple[Cases, Ints]:
    """Each case with each setting of the target's states that it allows; and the case that each is from."""
    settings = np.array(list(itertools.product(*target.states.values())), int)
    variables = list(target.states)
    known = cases.codes[variables].T[:, None]
    owner, setting = np.nonzero(((known == GAP) | (known == settings)).all(axis=2))
    variants = cases.take(owner)
    variants.codes[variables] = settings[setting].T
    return variants, owner


def _work(pieces: Pieces) -> float:
    return sum(plan.nodes.work if plan.nodes else plan.work / 10 for _, plan in pieces.parts)
