"""All the checks of a model's fit, each on as many cases as it can afford."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.analytic.identifiability import degrees_of_freedom
from dirinet.core.arrays import log
from dirinet.core.data.case_inference import refuse_impossible
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.posterior.fitted import Fitted
from dirinet.core.text import counted
from dirinet.learning.solve import refuse_if_imported
from dirinet.learning.trust.calibration import Curve, VariableChecks, calibration_curve, check_variables
from dirinet.learning.trust.conflicts import Conflict, RowChecks, check_rows, worst_cell
from dirinet.learning.trust.held_out import FOLDS, LeavingOut, Predictions, cross_validated, predictions
from dirinet.learning.trust.identification import model_identification
from dirinet.learning.trust.pairs import Excess, PairChecks, check_pairs, largest_excess
from dirinet.learning.trust.residuals import check_residuals
from dirinet.learning.trust.samples import completed, individuals, not_intervened, without_values
from dirinet.learning.trust.surprises import Surprise, most_surprising

FALSE_ALARMS = 0.01
"""The chance, at most, that one check warns about a true model."""
TOLERANCE = 0.05
"""Predictions may be off by this much before they count as miscalibrated."""
REPLICATES = 200
MOST_CASES = 20_000

_COMPLETIONS = 10
_SURPRISES = 10
_PREDICTED_VALUES = 5_000_000
"""Cases × variables², since each prediction copies its case."""


class NothingToCheck(DirinetError):
    """The cases have no observed value."""


class Findings(NamedTuple):
    cases: Cases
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


def check_fit(
    fitted: Fitted,
    cases: Cases,
    rng: np.random.Generator,
    replicates: int = REPLICATES,
    most_cases: int = MOST_CASES,
) -> Findings:
    """Check against `cases`: those that were fitted, or else new ones."""
    network, solution, total = fitted.network, fitted.solution, float(cases.frequencies.sum())
    refuse_impossible(network, cases, solution.mean > 0, "the fitted model")
    sample = individuals(cases, most_cases, rng)
    if not (sample.codes != GAP).any():
        raise NothingToCheck("There are no observed cases to check the model against.")
    leaving_out = LeavingOut(network, solution) if _were_fitted(fitted, cases) else None
    if leaving_out:
        refuse_if_imported(fitted, "Holding out fitted cases")
    paired, pair_notes = _cases_for_pairs(fitted, sample, total, leaving_out is None, most_cases, rng)
    completions = completed(network, solution, paired, _COMPLETIONS, rng)
    pairs = check_pairs(network, completions, replicates, rng)
    excess = (
        largest_excess(network, completions, pairs.sources[0], pairs.targets[0]) if len(pairs.p) else None
    )
    identification = model_identification(fitted)
    unseen = identification.variables
    residuals, residual_notes = _residuals(fitted, unseen, completions, replicates, rng)
    most_predicted = max(100, _PREDICTED_VALUES * most_cases // MOST_CASES // len(network.variables) ** 2)
    held = sample.take(np.arange(min(len(sample), most_predicted)))
    scored, judged = _predictions(fitted, unseen, held, leaving_out, rng)
    notes = [*pair_notes, *residual_notes, _prediction_note(fitted, len(held), total, leaving_out)]
    if (cases.frequencies % 1).any():
        notes.append("Weights that are not whole were rounded at random, so these checks are approximate.")
    rows, is_experiment = check_rows(solution, rng), len(not_intervened(cases)) < len(cases)
    return Findings(
        cases,
        pairs,
        excess,
        unseen,
        residuals,
        rows,
        worst_cell(solution, int(rows.rows[0])) if len(rows.p) else None,
        most_surprising(network, solution, cases, _SURPRISES, rng, leaving_out),
        calibration_curve(judged),
        check_variables(judged, TOLERANCE, fitted.problem.data.n_cases, scored),
        not is_experiment
        and identification.was_checked
        and degrees_of_freedom(network, fitted.problem, identification) <= 0,
        tuple(notes),
    )


def _residuals(
    fitted: Fitted,
    unseen: tuple[str, ...],
    completions: list[Cases],
    replicates: int,
    rng: np.random.Generator,
) -> tuple[PairChecks, list[str]]:
    none = PairChecks(*np.zeros((2, 0), int), *np.zeros((4, 0)))
    if not unseen:
        return none, []
    observed = [without_values(fitted.network, not_intervened(cases), unseen) for cases in completions]
    try:
        return check_residuals(fitted.network, fitted.solution, unseen, observed, replicates, rng), []
    except LimitError as error:
        return none, [str(error)]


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
    network, solution = fitted.network, fitted.solution

    def predicted(filled: Cases | None) -> Predictions:
        if leaving_out:
            return cross_validated(leaving_out, held, filled)
        return predictions(network, held, solution.mean, filled)

    scored, is_usual = predicted(None), ~np.isin(network.variables, unseen)
    if not (held.codes[is_usual] == GAP).any():
        return scored, scored
    codes = np.where(is_usual[:, None], completed(network, solution, held, 1, rng)[0].codes, held.codes)
    return scored, predicted(replace(held, codes=codes))


def _were_fitted(fitted: Fitted, cases: Cases) -> bool:
    """Whether these cases give the counts that the posterior was fitted to."""
    if cases is fitted.cases:
        return True
    data, solution = reduce_cases(fitted.network, cases), fitted.solution
    same_number = np.isclose(data.n_cases, fitted.problem.data.n_cases, rtol=1e-12)
    return bool(same_number) and np.allclose(
        data.expected_counts(log(solution.mean))[1], solution.counts, rtol=1e-9
    )


def _cases_for_pairs(
    fitted: Fitted, sample: Cases, total: float, are_new: bool, most_cases: int, rng: np.random.Generator
) -> tuple[Cases, list[str]]:
    """Gaps in new cases would be filled by tables that have not seen them, whose errors look like arcs."""
    if are_new and (sample.codes == GAP).any() and fitted.cases is not None and fitted.summary.cases >= 1:
        sample, total, are_new = individuals(fitted.cases, most_cases, rng), fitted.summary.cases, False
    notes = [f"Pairs were checked on {_which(len(sample), total, are_new)}."]
    if (sample.codes == GAP).any():
        effect = (
            "a pair may also fail because the tables are poorly known" if are_new else "the check is cautious"
        )
        notes.append(f"Unobserved values were filled in from the posterior, so {effect}.")
    return sample, notes


def _prediction_note(fitted: Fitted, n: int, total: float, leaving_out: LeavingOut | None) -> str:
    note = f"Predictions were checked on {_which(n, total, leaving_out is None)}"
    if leaving_out is None:
        return note + (", at the posterior mean" if fitted.solution.blocks else "") + "."
    roughly = "" if leaving_out.is_exact else ", approximately: by taking away their expected counts"
    return f"{note}, held out in {FOLDS} folds{roughly}."


def _which(n: int, total: float, are_new: bool) -> str:
    whole = counted(round(total, 1), "new case" if are_new else "fitted case")
    return f"a random {n:,} of the {whole}" if n < total - 1 else f"the {whole}"
