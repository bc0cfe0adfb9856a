"""Every variable's distribution given the findings, with its uncertainty."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, spans, starts_of
from dirinet.core.engine.findings import Findings, naming_conflicts
from dirinet.core.engine.propagation import Propagation
from dirinet.core.errors import LimitError
from dirinet.learning.diagnosis.tables import Spread, Tables


class Beliefs(NamedTuple):
    """The arrays have a row for each state of each variable in turn."""

    predictive: Floats
    """E[P_θ(state, findings)] / E[P_θ(findings)]"""
    draws: Floats | None
    """(states, draws) P_θ(state | findings), and 0 in a draw that rules the findings out."""
    log_evidence: float
    """log E[P_θ(findings)]"""
    log_evidence_draws: Floats | None
    is_exact: bool
    """Whether `predictive` and `log_evidence` are free of Monte Carlo error."""
    notes: tuple[str, ...]

    def spread(self, tails: tuple[float, float]) -> Spread | None:
        """None for a plain network, which has no draws."""
        if self.draws is None or self.log_evidence_draws is None:
            return None
        return Spread.of(self.draws.compress(self.log_evidence_draws > -np.inf, axis=1), tails)


def beliefs(tables: Tables, findings: Findings, variables: Sequence[int]) -> Beliefs:
    """For distinct variables. Impossible findings are an error that names a few which conflict."""
    with naming_conflicts(tables.mean):
        return propagated(tables, findings, variables, with_notes=True)


def propagated(tables: Tables, findings: Findings, variables: Sequence[int], *, with_notes: bool) -> Beliefs:
    starts = starts_of(tables.network._families.n_states[list(variables)])
    place = {variable: i for i, variable in enumerate(variables)}
    rows: list[Ints] = []
    parts, notes = [], []
    for plan in _plans(tables, findings, variables):
        parts.append(part := tables.evaluate(plan, plan.cells, plan.size, findings, plan.variables))
        rows.append(spans(starts, np.array([place[v] for v in plan.variables], int)))
        notes += (
            [*part.notes(findings), *tables.resting_on_prior(findings, plan.variables)] if with_notes else []
        )
    order, first = np.argsort(np.concatenate(rows)), parts[0]
    drawn = [part.draws[1:] for part in parts if part.draws is not None]
    return Beliefs(
        np.concatenate([part.points[1:] @ part.weights for part in parts])[order].clip(max=1.0),
        np.concatenate(drawn)[order] if drawn else None,
        first.log_evidence,
        None if first.draws is None else first.draws[0],
        all(part.is_exact for part in parts),
        tuple(dict.fromkeys(notes)),
    )


def _plans(tables: Tables, findings: Findings, variables: Sequence[int]) -> Iterator[Propagation]:
    """One plan, as a rule.

    Hidden variables get their own, so that the beliefs of the others do not pass through aligned labels.
    A plan past the limits is cut in halves, each of which needs only its own ancestors.
    """
    waiting = [list(variables)]
    if tables.is_label_free(findings.variables) and not tables.is_label_free(variables):
        groups = ([v for v in variables if tables.is_label_free([v]) == is_free] for is_free in (False, True))
        waiting = [group for group in groups if group]
    while waiting:
        some = waiting.pop()
        try:
            plan = Propagation(findings, some)
        except LimitError:
            if len(some) <= 1:
                raise
            waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
        else:
            yield plan
