"""New cases that agree with some findings.

Where the findings can be written down as cases with gaps, the engine draws those gaps. Otherwise cases are
simulated, and each is kept with a chance in proportion to its weight.
"""

from functools import partial

import numpy as np

from dirinet.core.arrays import Floats, chunks
from dirinet.core.data.cases import Cases
from dirinet.core.errors import LimitError
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import CaseLikelihoods, GapInference
from dirinet.engine.data.simulation import blank_cases, simulated
from dirinet.engine.factors import ancestors
from dirinet.engine.findings import Findings
from dirinet.questions.draws import shares_of
from dirinet.questions.mixed.expectations import too_rare, work_of_a_case
from dirinet.questions.mixed.forward import Forward
from dirinet.questions.mixed.summing import NotSummable, as_cases

_FEWEST_KEPT = 200
"""So that the largest weight that was seen can stand for the largest that there is."""
_FEWEST_HITS = 50
"""Of each rare state, for the same reason."""
_MOST_WORK = 2e9
_MOST_TRIES_A_CASE = 1000
"""Either of these two may be passed, but not both."""


def cases_given(findings: Findings, point: Floats, n: int, rng: np.random.Generator) -> Cases:
    network = findings.network
    cases = blank_cases(network, n)
    for v, value in ({v: states[0] for v, states in findings.do.items()} | findings.numbers).items():
        cases.assign(network._graph, v, slice(None), value)
    if n and (findings.given or findings.ranges):
        try:
            return _completed(findings, point, n, rng)
        except LimitError:
            for v, values in _kept(findings, point, n, rng).items():
                cases.assign(network._graph, v, slice(None), values)
    return simulated(network, point, cases, rng)


def _completed(findings: Findings, point: Floats, n: int, rng: np.random.Generator) -> Cases:
    variants, log_weights = as_cases(findings)
    likelihoods = CaseLikelihoods(findings.network, variants)
    if not (all(map(findings.is_known, findings.ranges)) and likelihoods.pieces.are_exact):
        raise NotSummable("A number has a range, or enters a regression or a curved term.")
    logs = (likelihoods(point[:, None]) + log_weights)[:, 0]
    if np.isneginf(logs).all():
        raise findings.impossible()
    chosen = variants.take(rng.choice(len(logs), n, p=shares_of(logs)))
    return GapInference(findings.network, chosen).completed(point, rng)


def _kept(findings: Findings, point: Floats, n: int, rng: np.random.Generator) -> dict[int, Floats]:
    """The findings' variables and their ancestors, by rejection sampling (Caffo, Booth and Davison, 2002).

    A case's *height* is its weight over a uniform number. It is kept while that is above every weight seen.
    """
    network = findings.network
    needed = ancestors(network, [*findings.given, *findings.ranges], cut=[*findings.do, *findings.set_to])
    wanted = max(n, _FEWEST_KEPT)
    most = max(_MOST_WORK / work_of_a_case(network, needed), _MOST_TRIES_A_CASE * wanted)
    largest = len(next(iter(chunks(50_000, 4 * len(needed) + 4))))
    kept = np.zeros((1 + len(needed), 0))
    top = -np.inf
    tried = 0
    enough = np.inf
    while kept.shape[1] < wanted or tried < enough:
        is_blind = enough > 100 * tried > most or enough > tried > most
        if is_blind or (kept.shape[1] + 10) * most < wanted * tried:
            raise too_rare(findings, tried, 0 if is_blind else kept.shape[1])
        size = min(max(wanted, tried // 2), largest)
        forward = Forward(findings, needed, point[:, None], partial(_uniforms, rng, size), is_defensive=True)
        heights = forward.log_weights.ravel() + rng.exponential(size=size)
        top = max(top, forward.log_weights.max())
        new = np.array(np.broadcast_arrays(heights, *(forward.values[v].ravel() for v in needed)))
        kept = np.hstack([kept[:, kept[0] > top], new[:, heights > top]])
        tried += size
        enough = min(enough, max(_FEWEST_HITS / forward.floor, 10 * forward.unmet()))
        report_progress("Simulating cases", min(kept.shape[1], wanted), wanted)
    return dict(zip(needed, kept[1:, :n], strict=True))


def _uniforms(rng: np.random.Generator, n: int, variable: int) -> Floats:
    return 1 - rng.random((1, n, 1))
