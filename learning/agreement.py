"""What a posterior whose sampler did not converge may still be asked."""

from collections.abc import Callable

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.posterior.fitted import Fitted
from dirinet.learning.solve import IMPORTED
from dirinet.models.samplers.diagnostics import diagnose

_WORST_RHAT, _LEAST_ESS = 1.05, 100
"""Past these, chains disagree. The sampler's own aims are stricter."""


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
    return (f"The chains disagree about {what}, so these figures may be wrong. See the fit's notes.",)


def disagreement_at(fitted: Fitted, what: str, places: Ints | None = None) -> tuple[str, ...]:
    """About some places of a point, or all."""
    sampled = fitted.solution.sampled
    if sampled is None:
        return ()
    chosen = slice(None) if places is None else np.isin(sampled.cells, places)
    return disagreement(fitted, what, lambda: sampled.log_theta[chosen])


def is_refused(fitted: Fitted, places: Ints | None = None) -> bool:
    try:
        disagreement_at(fitted, "", places)
    except NotConverged:
        return True
    return False
