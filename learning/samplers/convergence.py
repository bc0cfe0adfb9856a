"""Judging a set of chains, and saying in words what is wrong with them."""

import math
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.posterior.problem import Problem

GOOD_RHAT = 1.01
GOOD_ESS = 400
SLACK = 4
"""What pooled rows share is never an answer, and the rows add noise of their own to it. So it may have this
many times the excess R-hat, and this many times fewer effective draws."""
_TOLERATED_DIVERGENCES = 0.005
_SETTLED_ESS = 30
_CELLS_TRIED_FOR_MODES = 20


class Convergence(NamedTuple):
    rhat: float
    """The largest over all the unknowns."""
    ess: float
    """The smallest, in the bulk or the tails."""
    mixed: bool
    """Whether both are good."""
    diverged: float
    """The share of draws with a divergence."""
    in_different_modes: bool
    notes: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return self.mixed and self.diverged <= _TOLERATED_DIVERGENCES


def assess_convergence(
    problem: Problem,
    log_theta: Floats,
    shared: dict[str, Floats],
    diverging: np.ndarray | None,
    threads: int = 1,
) -> Convergence:
    """Judge aligned draws (all the free cells or none, chains, draws), and those of shared parameters."""
    cells = problem.unknowns[: len(log_theta)]
    names = list(shared)

    def name_of(at: int) -> str:
        return repr(problem.layout.describe_cell(cells[at]) if at < len(cells) else names[at - len(cells)])

    diverged = 0.0 if diverging is None else float(diverging.mean())
    notes = [] if diverging is None or not diverged else [_divergence_note(diverging)]
    if log_theta.shape[2] < 4:
        note = "The chains have not converged: they are too short to judge. Ask for more draws."
        return Convergence(np.inf, 0.0, False, diverged, False, (note, *notes))
    parts = [diagnose(log_theta, threads), *([diagnose(np.array(list(shared.values())))] if shared else [])]
    rhats, bulk, tail = np.concatenate(parts, axis=1)
    rhats = np.where(np.isnan(rhats), 1.0, rhats)  # a cell that never varies has nothing to converge
    sizes = np.nan_to_num(np.fmin(bulk, tail), nan=np.inf, posinf=np.inf)
    slack = np.where(np.arange(len(rhats)) < len(cells), 1, SLACK)
    worst = int(((rhats - 1) / slack).argmax())
    least = int((sizes * slack).argmin())
    rhat = float(1 + (rhats[worst] - 1) / slack[worst])
    ess = float(min(sizes[least] * slack[least], math.prod(log_theta.shape[1:]) * 10))
    mixed = rhat <= GOOD_RHAT and ess >= GOOD_ESS
    apart = None if mixed else _cell_in_different_modes(log_theta, rhats[: len(cells)])
    if apart is not None:
        notes.insert(0, _modes_note(problem, log_theta, apart))
    elif not mixed:
        faults = []
        if rhat > GOOD_RHAT:
            most = 1 + (GOOD_RHAT - 1) * slack[worst]
            faults.append(f"R-hat is {rhats[worst]:.3f} for {name_of(worst)}, above {most:g}")
        if ess < GOOD_ESS:
            fewest = GOOD_ESS // slack[least]
            faults.append(f"the effective size is {int(sizes[least])} for {name_of(least)}, below {fewest}")
        notes.insert(0, f"The chains have not converged: {', and '.join(faults)}.")
    return Convergence(rhat, ess, mixed, diverged, apart is not None, tuple(notes))


def _cell_in_different_modes(log_theta: Floats, rhats: Floats) -> int | None:
    """A cell on which two chains do not overlap, although each has settled. Slow chains have not settled."""
    for at in np.argsort(-rhats)[:_CELLS_TRIED_FOR_MODES].tolist():
        low, high = np.quantile(log_theta[at], [0.1, 0.9], axis=1, method="inverted_cdf")
        if low.max() > high.min():
            alone = diagnose(log_theta[at, [low.argmax(), high.argmin()], None])
            if not (alone.ess_bulk < _SETTLED_ESS).any():
                return at
    return None


def _modes_note(problem: Problem, log_theta: Floats, at: int) -> str:
    cells = problem.unknowns
    some = log_theta[..., :: -(-log_theta.shape[2] // 25)]
    heights = problem.data.log_likelihoods(problem.points(cells, some)).reshape(some.shape[1:]).mean(axis=1)
    values = np.exp(log_theta[at]) if cells[at] < problem.layout.n_cells else log_theta[at]
    return (
        "The chains have not converged: they sit in different modes, which relabelling does not reconcile. "
        f"By chain, {problem.layout.describe_cell(cells[at])!r} has the means "
        f"{', '.join(f'{mean:.3g}' for mean in values.mean(axis=1))}, and the log-likelihood "
        f"{', '.join(f'{height:.1f}' for height in heights)}. Summaries weigh each mode by its number of "
        "chains, not by its probability. Use a prior that tells the modes apart."
    )


def _divergence_note(diverging: np.ndarray) -> str:
    return (
        f"NUTS diverged in {int(diverging.sum()):,} of {diverging.size:,} draws, so it may have missed "
        'part of the posterior. Raise target_accept, or use method="gibbs", which cannot diverge.'
    )
