"""Every variable's distribution given the findings, with its uncertainty."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, log, spans, starts_of
from dirinet.core.errors import LimitError, listing
from dirinet.core.network.model import Network
from dirinet.engine.findings import Findings, naming_conflicts
from dirinet.engine.propagation import Propagation
from dirinet.learning.base_rates import Role, are_pulled, recentred
from dirinet.questions.diagnosis.tables import Evaluated, Spread, Tables
from dirinet.questions.mixed.expectations import Expectations
from dirinet.questions.mixed.targets import Target

_DRAWS_FOR_A_SPREAD = 500


class Beliefs(NamedTuple):
    """The arrays have a row for each state of each variable in turn. A number has two: its mean and its
    sd."""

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
    if findings.needs_only_tables(variables):
        parts = list(_from_tables(tables, findings, variables, with_notes))
        first = parts[0][1]
    else:
        plain = findings.as_covariates()
        tabled = [v for v in variables if plain.needs_only_tables([v])]
        parts = list(_from_tables(tables, plain, tabled, with_notes)) if tabled else []
        parts += _from_nodes(tables, plain, [v for v in variables if v not in tabled])
        whole = tables.estimates(Expectations(findings, [Target({}, {})], tables.n_points))[0]
        first = _beliefs_in(whole, ())
    n_states = tables.network._graph.n_states[list(variables)]
    starts = starts_of(np.where(n_states > 0, n_states, 2))
    place = {v: i for i, v in enumerate(variables)}
    order = np.argsort(spans(starts, np.array([place[v] for own, _ in parts for v in own], int)))
    drawn = [part.draws for _, part in parts if part.draws is not None]
    return first._replace(
        predictive=np.concatenate([part.predictive for _, part in parts])[order],
        draws=np.concatenate(drawn)[order] if drawn else None,
        is_exact=first.is_exact and all(part.is_exact for _, part in parts),
        notes=tuple(dict.fromkeys(note for _, part in parts for note in part.notes if with_notes)),
    )


type _Part = tuple[Sequence[int], Beliefs]


def _beliefs_in(found: Evaluated, notes: Sequence[str]) -> Beliefs:
    draws = (None, None) if found.draws is None else (found.draws[1:], found.draws[0])
    return Beliefs(
        found.points[1:] @ found.weights, draws[0], found.log_evidence, draws[1], found.is_exact, tuple(notes)
    )


def _from_tables(
    tables: Tables, findings: Findings, variables: Sequence[int], with_notes: bool
) -> Iterator[_Part]:
    for plan in _plans(tables, findings, variables):
        found = tables.evaluate(plan, plan.cells, plan.size, findings, plan.variables)
        notes = []
        if with_notes:
            notes = [
                *found.notes(findings),
                *(tables.resting_on_prior(findings, plan.variables) or _pulled(tables, plan, found)),
            ]
        part = _beliefs_in(found, notes)
        yield plan.variables, part._replace(predictive=part.predictive.clip(max=1.0))


def _pulled(tables: Tables, plan: Propagation, found: Evaluated) -> list[str]:
    """The test that an answer has for the prior's pull, for all the beliefs at once."""
    if (
        tables.solution is None
        or found.defined is None
        or Role.VAGUE not in (others := recentred(tables.solution))
    ):
        return []
    means = np.stack([tables.solution.mean[plan.cells], others[Role.VAGUE].mean[plan.cells]], axis=1)
    moved = are_pulled(
        plan(means, lambda: log(means))[1:], found.defined[1:, :_DRAWS_FOR_A_SPREAD].var(axis=1)
    )
    owners = np.unique(np.searchsorted(plan.starts, np.flatnonzero(moved), side="right") - 1)
    if not (names := [tables.network.variables[plan.variables[at]] for at in owners]):
        return []
    return [
        f"The prior has moved the beliefs of {listing(names, most=5)} by over half a standard deviation, "
        "through thin rows. Ask `query` for one of their states, which says how far and what to do."
    ]


def _from_nodes(tables: Tables, findings: Findings, variables: Sequence[int]) -> Iterator[_Part]:
    """Each variable by itself where that has a closed form, and the rest from one set of simulated cases."""
    network = tables.network
    simulated = []
    for v in variables:
        if (own := Expectations(findings, _targets(network, v), tables.n_points)).is_summed:
            yield [v], _estimated(tables, own)
        else:
            simulated.append(v)
    if simulated:
        targets = [target for v in simulated for target in _targets(network, v)]
        yield simulated, _estimated(tables, Expectations(findings, targets, tables.n_points))


def _targets(network: Network, v: int) -> list[Target]:
    if n_states := network._graph.n_states[v]:
        return [Target({v: (state,)}, {}) for state in range(n_states)]
    centre = network._axes(network.variables[v])[-1].scale.centre
    return [Target.mean_of(v, 1, centre), Target.mean_of(v, 2, centre)]


def _estimated(tables: Tables, expectations: Expectations) -> Beliefs:
    """With each number's two moments turned into its mean and sd."""
    found, notes = tables.estimates(expectations)
    part = _beliefs_in(found, [*found.notes(expectations.findings), *notes])
    part = part._replace(draws=None if part.draws is None else part.draws.copy())
    for row, target in enumerate(expectations.targets):
        for values in (part.predictive, part.draws) if target.power == 2 else ():
            if values is not None:
                values[row] = np.sqrt(np.maximum(values[row] - values[row - 1] ** 2, 0))
                values[row - 1] += target.centre
    return part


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
