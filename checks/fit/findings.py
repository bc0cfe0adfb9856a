"""All the checks of a model's fit, each on as many cases as it can afford."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.calibration import Curve, VariableChecks, calibration_curve, check_variables
from dirinet.checks.fit.conflicts import Conflict, RowChecks, check_rows, worst_cell
from dirinet.checks.fit.families import check_arcs
from dirinet.checks.fit.faults import KINDS_OF_CHECK, Assumption, check_assumptions, not_checked
from dirinet.checks.fit.held_out import (
    FOLDS,
    NO_PREDICTIONS,
    LeavingOut,
    Predictions,
    cross_validated,
    predictions,
)
from dirinet.checks.fit.pairs import NO_PAIRS, Excess, PairChecks, check_pairs, largest_excess
from dirinet.checks.fit.residuals import check_residuals
from dirinet.checks.fit.samples import (
    FALSE_ALARMS,
    MOST_CASES,
    completed,
    first_cases,
    one_from_each_group,
    sampled,
)
from dirinet.checks.fit.shapes import Shape
from dirinet.checks.fit.surprises import Surprise, most_surprising
from dirinet.checks.identification import model_identification
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.groups import for_groups, without_groupings
from dirinet.learning.identifiability import degrees_of_freedom
from dirinet.learning.solve import refuse_if_imported
from dirinet.posterior.building import name_the_impossible
from dirinet.posterior.fitted import Fitted

TOLERANCE = 0.05
"""Predictions may be off by this much before they count as miscalibrated."""
REPLICATES = 200

_COMPLETIONS = 10
_SURPRISES = 10
_PREDICTED_VALUES = 5_000_000
"""Cases × variables², since each prediction copies its case."""
_COST_OF_NODES = 10
_WITH_GROUPS = (
    "The tests allow for the groups, so few groups can show little. Predictions, and variables without "
    "effects, were checked on one case from each; and a spread within groups only in the fitted cases."
)


class NothingToCheck(DirinetError):
    """The cases have no observed value, or no check applies."""


class Findings(NamedTuple):
    cases: Cases
    names: tuple[str, ...]
    """What the pairs number: the variables, and over time their lags."""
    assumptions: list[Assumption]
    shapes: list[Shape]
    pairs: PairChecks
    excess: Excess | None
    """For the worst pair."""
    unseen: tuple[str, ...]
    """The variables that are seldom or never observed."""
    residuals: PairChecks
    """For the pairs around those."""
    rows: RowChecks
    conflict: Conflict | None
    """For the worst row."""
    surprises: list[Surprise]
    curve: Curve
    variables: VariableChecks
    is_saturated: bool
    """Whether the model has no degrees of freedom, so that no cases could contradict its graph."""
    notes: tuple[str, ...]

    @property
    def missing_arcs(self) -> list[tuple[int, int]]:
        """The pairs that fail either check, each once. Residuals come first, since they are the sharper."""
        failing: dict[frozenset[int], tuple[int, int]] = {}
        for checks in (self.residuals, self.pairs):
            for pair in np.column_stack(checks[:2])[checks.p <= FALSE_ALARMS].tolist():
                failing.setdefault(frozenset(pair), (pair[0], pair[1]))
        return list(failing.values())


class _ByCase(NamedTuple):
    note: str
    scored: Predictions = NO_PREDICTIONS
    judged: Predictions = NO_PREDICTIONS
    surprises: Sequence[Surprise] = ()


def check_fit(
    fitted: Fitted,
    cases: Cases,
    rng: np.random.Generator,
    replicates: int = REPLICATES,
    most_cases: int = MOST_CASES,
) -> Findings:
    """Check against `cases`: those that were fitted, or else new ones. With groups, it is the whole fit."""
    model = fitted.model
    solution = fitted.solution
    if model.groups and model._graph.lags.max() > 0:
        raise NothingToCheck("These checks would mistake a group's level for a longer lag. Use `compare`.")
    total = float(cases.frequencies.sum())
    name_the_impossible(model, cases, solution.mean > 0, "the fitted model")
    sample = sampled(fitted, cases, most_cases, rng)
    if not (sample.codes != GAP).any():
        raise NothingToCheck("There are no observed cases to check the model against.")
    are_new = not fitted.was_fitted_to(cases)
    identification = model_identification(fitted)
    if not are_new:
        refuse_if_imported(fitted, "Holding out fitted cases")
    if fitted.problem.digest and not are_new:  # they stand in for the file that is not at hand
        problem = replace(fitted.problem, data=reduce_cases(model, cases), digest=None)
        solution = replace(solution, problem=problem)
        fitted = replace(fitted, solution=solution)
    paired, notes = _cases_for_pairs(fitted, sample, total, are_new, most_cases, rng)
    has_tables_only = isinstance(model, Network) and not (model.nodes or model.groups)
    unseen = identification.variables
    completions = completed(
        model, solution, paired, _COMPLETIONS if has_tables_only else _COMPLETIONS // 2, rng
    )
    names = model.variables
    excess = None
    residuals = NO_PAIRS
    if has_tables_only:
        pairs = check_pairs(fitted.network, completions, replicates, rng)
        if len(pairs.p):
            excess = largest_excess(fitted.network, completions, pairs.sources[0], pairs.targets[0])
        residuals, residual_notes = _residuals(fitted, unseen, completions, replicates, rng)
        notes += residual_notes
    else:
        names, pairs = check_arcs(model, completions, KINDS_OF_CHECK, replicates, rng)
    assumptions = check_assumptions(
        fitted, paired, completions, are_new and paired is sample, replicates, rng
    )
    notes += not_checked(solution.layout.nodes)
    if model.groups:
        notes.append(_WITH_GROUPS)
        fitted = for_groups(fitted)
        sample = sample.take(one_from_each_group(model, sample))
        cases, sample = (without_groupings(model, own, fitted.model) for own in (cases, sample))
    try:
        by_case = _case_by_case(fitted, cases, sample, are_new, most_cases, rng)
    except LimitError as error:
        by_case = _ByCase(f"Single predictions and surprising cases were not checked. {error}")
    notes.append(by_case.note)
    if (cases.frequencies % 1).any():
        notes.append("Weights that are not whole were rounded at random, so these checks are approximate.")
    rows = check_rows(solution, rng)
    return Findings(
        cases,
        names,
        *assumptions,
        pairs,
        excess,
        unseen,
        residuals,
        rows,
        worst_cell(solution, int(rows.rows[0])) if len(rows.p) else None,
        list(by_case.surprises),
        calibration_curve(by_case.judged),
        check_variables(by_case.judged, TOLERANCE, fitted.problem.data.n_cases, by_case.scored),
        has_tables_only
        and not cases.was_set.any()
        and identification.was_checked
        and degrees_of_freedom(fitted.network, fitted.problem, identification) <= 0,
        tuple(notes),
    )


def _case_by_case(
    fitted: Fitted, cases: Cases, sample: Cases, are_new: bool, most_cases: int, rng: np.random.Generator
) -> _ByCase:
    if not isinstance(network := fitted.model, Network):
        return _ByCase("Over time, single predictions and surprising cases are not checked.")
    leaving_out = None if are_new else LeavingOut(network, fitted.solution)
    values = _PREDICTED_VALUES // (_COST_OF_NODES if network.nodes else 1) * most_cases // MOST_CASES
    held = first_cases(sample, max(100, values // len(network.variables) ** 2))
    unseen = model_identification(fitted).variables
    scored, judged = _predictions(fitted, unseen, held, leaving_out, rng)
    surprises = most_surprising(network, fitted.solution, cases, _SURPRISES, rng, leaving_out)
    note = _prediction_note(fitted, len(held), float(cases.frequencies.sum()), leaving_out)
    return _ByCase(
        note if len(scored.cases) else "No category was observed, so calibration was not checked.",
        scored,
        judged,
        surprises,
    )


def _residuals(
    fitted: Fitted,
    unseen: tuple[str, ...],
    completions: list[Cases],
    replicates: int,
    rng: np.random.Generator,
) -> tuple[PairChecks, list[str]]:
    if not unseen:
        return NO_PAIRS, []
    try:
        return check_residuals(fitted.network, fitted.solution, unseen, completions, replicates, rng), []
    except LimitError as error:
        return NO_PAIRS, [str(error)]


def _predictions(
    fitted: Fitted,
    unseen: tuple[str, ...],
    held: Cases,
    leaving_out: LeavingOut | None,
    rng: np.random.Generator,
) -> tuple[Predictions, Predictions]:
    """Of each observed value: from the rest as it was observed, and from the rest with its gaps filled in.

    Only the second must be calibrated. If a test is skipped more often for the well, its gap is itself a sign
    of health, which the model does not claim to know. Filling the gap removes that sign.
    """
    network = fitted.network
    solution = fitted.solution

    def predicted(filled: Cases | None) -> Predictions:
        if leaving_out:
            return cross_validated(leaving_out, held, filled)
        return predictions(network, held, solution.mean_theta, filled)

    scored = predicted(None)
    is_usual = ~np.isin(network.variables, unseen)
    if not (held.codes[is_usual] == GAP).any():
        return scored, scored
    (whole,) = completed(network, solution, held, 1, rng)
    return scored, predicted(replace(whole, codes=np.where(is_usual[:, None], whole.codes, held.codes)))


def _cases_for_pairs(
    fitted: Fitted, sample: Cases, total: float, are_new: bool, most_cases: int, rng: np.random.Generator
) -> tuple[Cases, list[str]]:
    """Gaps in new cases would be filled by tables that have not seen them, whose errors look like arcs."""
    if are_new and (sample.codes == GAP).any() and fitted.cases is not None and fitted.summary.cases >= 1:
        sample = sampled(fitted, fitted.cases, most_cases, rng)
        total = fitted.summary.cases
        are_new = False
    notes = [f"Pairs were checked on {_which(fitted, len(sample), total, are_new)}."]
    if (sample.codes == GAP).any():
        effect = (
            "a pair may also fail because the tables are poorly known" if are_new else "the check is cautious"
        )
        notes.append(f"Unobserved values were filled in from the posterior, so {effect}.")
    return sample, notes


def _prediction_note(fitted: Fitted, n: int, total: float, leaving_out: LeavingOut | None) -> str:
    note = f"Predictions were checked on {_which(fitted, n, total, leaving_out is None)}"
    if leaving_out is None:
        return note + (", at the posterior mean" if fitted.solution.blocks else "") + "."
    if fitted.model.nodes:
        return f"{note}. Tables were held out in {FOLDS} folds, but the nodes' coefficients have seen them."
    roughly = "" if leaving_out.is_exact else ", approximately: by taking away their expected counts"
    return f"{note}, held out in {FOLDS} folds{roughly}."


def _which(fitted: Fitted, n: int, total: float, are_new: bool) -> str:
    unit = "case" if isinstance(fitted.model, Network) else "step"
    whole = counted(round(total, 1), f"{'new' if are_new else 'fitted'} {unit}")
    return f"a random {n:,} of the {whole}" if n < total - 1 else f"the {whole}"
