"""What a posterior whose sampler did not converge may still be asked."""

from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats, Ints, evenly
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, Note
from dirinet.engine.data.case_inference import CaseLikelihoods, GapInference
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.learning.solve import IMPORTED
from dirinet.posterior.fitted import Fitted
from dirinet.questions.prediction import to_predict

_WORST_RHAT, _LEAST_ESS = 1.05, 100
"""Past these, chains disagree. The sampler's own aims are stricter."""
_CASES_JUDGED = 40
_POOLED_CELLS_JUDGED = 200


class NotConverged(DirinetError):
    """The chains disagree about what was asked."""


def disagreement(fitted: Fitted, what: str, draws: Callable[[], Floats]) -> tuple[str, ...]:
    """An error if the chains disagree on a line of the `draws`; or a note, if their number was fixed."""
    solution = fitted.solution
    if (sampled := solution.sampled) is None or sampled.converged:
        return ()
    lines = np.clip(np.nan_to_num(draws()), -1e300, 1e300).reshape(-1, solution.chains, solution.draws)
    if not len(lines := lines[np.ptp(lines, axis=(1, 2)) > 0]):
        return ()
    found = diagnose(lines)
    if (
        not sampled.misses_a_mode
        and (found.rhat <= _WORST_RHAT).all()
        and (found.ess_bulk >= _LEAST_ESS).all()
    ):
        return ()
    if fitted.sampling.draws is None and fitted.sampling.method != IMPORTED:
        raise NotConverged(
            f"The chains disagree about {what}, so it is not known. {sampled.notes[0]} To see the figures "
            "anyway, fit with `draws=` (--draws)."
        )
    return (Note(f"The chains disagree about {what}, so these figures may be wrong. See the fit's notes."),)


def disagreement_at(fitted: Fitted, what: str, places: Ints | None = None) -> tuple[str, ...]:
    """About some places of a point, or all."""
    solution = fitted.solution

    def draws() -> Floats:
        assert solution.sampled
        cells = np.arange(solution.layout.size) if places is None else places
        pooled = evenly(cells[solution.is_pooled[cells]], _POOLED_CELLS_JUDGED)
        drawn = solution.sampled.log_theta[np.isin(solution.sampled.cells, cells)]
        return np.vstack([drawn.reshape(-1, solution.n_draws), solution.log_theta(pooled)])

    return disagreement(fitted, what, draws)


def disagreement_on_gaps(fitted: Fitted, cases: Cases, target: int | None = None) -> tuple[str, ...]:
    """About the `target` in these cases, or all their gaps: P(a completion | case), in a few of them."""

    def draws() -> Floats:
        network = fitted.network
        solution = fitted.solution
        asked = cases if target is None else to_predict(network, solution, cases, target)[0]
        gappy = np.flatnonzero((asked.codes == GAP).any(axis=0))
        given = asked.take(evenly(gappy, _CASES_JUDGED))
        if not len(given):
            return np.zeros((0, solution.n_draws))
        first = solution.chosen_draws(np.arange(1))[:, 0]
        completed = GapInference(network, given).completed(first, np.random.default_rng(0))
        if target is not None:
            stays_open = (given.codes == GAP) & (np.arange(len(given.codes)) != target)[:, None]
            completed = completed.without(network._graph, stays_open)
        joint, alone = (CaseLikelihoods(network, own) for own in (completed, given))
        runs = (solution.log_theta(None, run) for run in solution.runs(solution.layout.size))
        return np.hstack([joint(points) - alone(points) for points in runs])

    return disagreement(fitted, "the gaps" if target is None else repr(fitted.model.variables[target]), draws)


def is_refused(fitted: Fitted, places: Ints | None = None) -> bool:
    try:
        disagreement_at(fitted, "", places)
    except NotConverged:
        return True
    return False
