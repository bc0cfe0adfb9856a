"""Which finding to get next: the mutual information of each variable with a target, given the findings.

I(T; X) = H(X) − Σ_t P(t) H(X | t). One propagation for each state t of the target gives every X at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, starts_of
from dirinet.core.errors import DirinetError, listing
from dirinet.core.progress import report_progress
from dirinet.engine.findings import Findings
from dirinet.questions.diagnosis.beliefs import beliefs, propagated
from dirinet.questions.diagnosis.decisions import chances_of_being_best
from dirinet.questions.draws import Average, Draws

ROUNDING = 1e-12
"""Fewer bits than this are what rounding leaves of 0."""


class Information(NamedTuple):
    variables: list[int]
    bits: Floats
    """In the predictive distribution: what each finding is expected to tell about this case's target."""
    entropy: float
    """The target's, in bits: the most that any finding can tell."""
    draws: Floats | None
    """(variables, draws) in each draw that allows the findings; None for a plain network."""
    chance_best: Floats | None
    is_exact: bool
    notes: tuple[str, ...]


def information(source: Draws, findings: Findings, target: int, among: Sequence[int] | None) -> Information:
    """By default, among all the categorical variables that are neither hidden nor known."""
    network = source.network
    if among is None:
        unseen = (
            v for v in network._askable if network.variables[v] not in (*network.hidden, *network.numeric)
        )
        among = [v for v in unseen if v != target and not findings.is_known(v)]
    if numbers := [name for v in (target, *among) if (name := network.variables[v]) in network.numeric]:
        raise DirinetError(
            f"Information is measured between categorical variables, and {listing(numbers)} is a number. "
            "Cut it into bins, or compare `beliefs` at some of its values."
        )
    base = beliefs(source, findings, list(dict.fromkeys([target, *among])))
    if findings.is_known(target):
        raise DirinetError(
            f"The target {network.variables[target]!r} is known already. Withdraw its finding or "
            "intervention."
        )
    chances = _columns(base)[: network._graph.n_states[target]]
    starts = starts_of(network._graph.n_states[list(among)])
    mixed, within = np.zeros((2, starts[-1], chances.shape[1]))
    is_exact = base.is_exact
    for state in np.flatnonzero(chances[:, 0]).tolist():
        report_progress("Trying each state of the target", state, len(chances))
        given = propagated(source, findings.with_state(target, state), among, with_notes=False)
        mixed += chances[state] * _columns(given)
        within += chances[state] * _surprises(_columns(given))
        is_exact &= given.is_exact
    bits = np.add.reduceat(_surprises(mixed) - within, starts[:-1]) if among else mixed
    bits[bits < ROUNDING] = 0.0
    draws = best = None
    if base.log_evidence_draws is not None:
        draws = bits[:, 1:][:, base.log_evidence_draws > -np.inf]
        best = chances_of_being_best(draws, ROUNDING) if draws.any() else np.zeros(len(draws))
    entropy = float(_surprises(chances[:, 0]).sum())
    return Information(list(among), bits[:, 0], entropy, draws, best, is_exact, base.notes)


def _columns(found: Average) -> Floats:
    """(states, 1 + draws) the predictive, and then each draw."""
    return np.column_stack([found.predictive, *([] if found.draws is None else [found.draws])])


def _surprises(p: Floats) -> Floats:
    """−p log₂ p"""
    return -p * np.log2(np.where(p > 0, p, 1.0))
