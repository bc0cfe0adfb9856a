"""The marginal likelihood by annealed importance sampling (Neal, 2001).

Each run carries a draw along a path (see `annealing`), and ends with a weight whose expectation is the
marginal likelihood. Runs are independent, so their spread gives the standard error. That error can be
trusted only while the log weights vary little, so paths are made finer until they do.
"""

import math
from functools import partial

import numpy as np

from dirinet.core.arrays import Floats, log_sum_exp
from dirinet.core.errors import DirinetError
from dirinet.learning.samplers.annealing import Stage, stages_of
from dirinet.learning.samplers.chains import Monitor, pass_work, side_by_side, threads_for
from dirinet.learning.samplers.conditionals import Conditionals, State
from dirinet.learning.samplers.modes import distinct_modes, nearest
from dirinet.learning.samplers.starts import peaks_of
from dirinet.posterior.fitted import Evidence
from dirinet.posterior.problem import Problem

METHOD = "annealed importance sampling"
RUNS = 48
BUDGET_WORK = 3e10

_PILOT_RUNS = 12
_FIRST_STEPS = 40
_FEWEST_STEPS_AT_MOST = 200
_MOST_STEPS = 20_000
_AIMED_VARIANCE = 0.4
_GOOD_VARIANCE = 1.0
_TRUSTED_VARIANCE = 2.5
_MOST_GROWTH = 8
_SEARCHES = 4
_MOST_MODES = 6
_ROUGH = "its runs disagree, so the value is rough and probably too low"
_MORE_MODES = f"only the heaviest {_MOST_MODES} modes are counted, so the value is too low by up to its error"
_TASK = "Estimating the marginal likelihood"


def annealed_log_evidence(problem: Problem, rng: np.random.Generator) -> Evidence:
    """The factor of P(D) that has no closed form: P(pieces, counts of pooled rows | all other counts)."""
    parts = [problem.part([group]) for group in range(problem.n_groups)]
    most_steps = BUDGET_WORK / (2 * RUNS * sum(map(pass_work, parts)))
    most_steps = int(np.clip(most_steps, _FEWEST_STEPS_AT_MOST, _MOST_STEPS))
    found = [_of_group(Conditionals(part), most_steps, rng) for part in parts]
    method = "; ".join([METHOD, *dict.fromkeys(doubt for _, _, doubts in found for doubt in doubts)])
    return Evidence(
        sum(value for value, _, _ in found), math.hypot(*(error for _, error, _ in found)), method
    )


def _of_group(
    conditionals: Conditionals, most_steps: int, rng: np.random.Generator
) -> tuple[float, float, list[str]]:
    """The value, its error, and the doubts about it.

    A path leads to one mode. So each mode has its own, on which a run counts only if it ends nearer to that
    mode than to any other. The sum then covers every point once, however the modes overlap.
    """
    problem = conditionals.problem
    modes = [conditionals.problem.centre]
    beyond = 0.0
    if conditionals.doubtful_labels and len(conditionals.pieces):
        peaks = peaks_of(conditionals, rng.spawn(_SEARCHES), threads_for(problem, None))
        distinct, beyond = distinct_modes(conditionals, peaks, _MOST_MODES, rng)
        modes = [peak.state.log_theta for peak in distinct]
    shares = []
    for i, mode in enumerate(modes):
        log_weights, ends = _log_weights(conditionals, mode, most_steps, rng)
        if len(modes) > 1:
            log_weights[nearest(conditionals, modes, ends) != i] = -math.inf
        if (log_weights > -math.inf).sum() > 1:
            shares.append(estimate(log_weights))
    if not shares:
        raise DirinetError(
            "The marginal likelihood cannot be estimated: the cases rule out nearly every choice of "
            'candidates. Use method="exact", or candidates with fewer zeros.'
        )
    values, errors, variances = np.array(shares).T
    value = float(log_sum_exp(values))
    doubts = [_ROUGH] if variances.max() > _TRUSTED_VARIANCE else []
    error = math.hypot(*(errors * np.exp(values - value)), beyond)
    return value, error, [*doubts, _MORE_MODES] if beyond else doubts


def estimate(log_weights: Floats) -> tuple[float, float, float]:
    """The log of the mean weight, its standard error, and the variance of the log weights.

    When that variance is large, the rare large weights are missing from the sample, and the usual error is
    too small. Log weights are nearly normal, so mean + variance / 2 is a second estimate, and the distance
    between the two is added to the error.
    """
    n = len(log_weights)
    finite = log_weights[log_weights > -math.inf]
    value = float(log_sum_exp(log_weights)) - math.log(n)
    variance = float(finite.var(ddof=1))
    error = float(np.exp(log_weights - value).std(ddof=1)) / math.sqrt(n)
    shortfall = finite.mean() + variance / 2 + math.log(len(finite) / n) - value
    return value, math.hypot(error, shortfall), variance


def _log_weights(
    conditionals: Conditionals, mode: Floats, most_steps: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The runs' log weights, and the points at which they end.

    Pilot runs place the levels and choose their number. The runs that count come after them.
    """
    stages = stages_of(conditionals, mode)
    threads = threads_for(conditionals.problem, None)
    grids = [np.linspace(*stage.span, _FIRST_STEPS) for stage in stages]

    def runs(n: int) -> tuple[Floats, list[Floats], Floats]:
        seeds = rng.integers(2**63, size=n).tolist()
        jobs = [partial(_run, conditionals, stages, grids, np.random.default_rng(seed)) for seed in seeds]
        results, ends = zip(*side_by_side(jobs, threads, _TASK, sum(map(len, grids))), strict=True)
        gains = [np.array(of_stage) for of_stage in zip(*results, strict=True)]
        return np.hstack(gains).sum(axis=1), gains, np.column_stack(ends)

    steps, (log_weights, gains, _) = _FIRST_STEPS * len(stages), runs(_PILOT_RUNS)
    while True:
        variance = 0.0
        if (alive := log_weights > -math.inf).sum() > 1:
            variance = float(log_weights[alive].var(ddof=1))
            steps = min(int(steps * np.clip(variance / _AIMED_VARIANCE, 2, _MOST_GROWTH)), most_steps)
            grids = _respaced(grids, [of_stage[alive] for of_stage in gains], steps)
        in_reach = steps == most_steps or variance < _MOST_GROWTH * _AIMED_VARIANCE
        log_weights, gains, ends = runs(RUNS if in_reach else _PILOT_RUNS)
        finite = log_weights[log_weights > -math.inf]
        if in_reach and (len(finite) < 2 or finite.var(ddof=1) <= _GOOD_VARIANCE or steps == most_steps):
            return log_weights, ends


def _run(
    conditionals: Conditionals,
    stages: list[Stage],
    grids: list[Floats],
    rng: np.random.Generator,
    monitor: Monitor,
) -> tuple[list[Floats], Floats]:
    """One run's gains in log weight, by stage, and its end. A grid holds the inner levels' log odds."""
    state = State(conditionals.problem.centre.copy(), np.zeros(0))
    gains = list[Floats]()
    for stage, grid in zip(stages, grids, strict=True):
        if any(np.isneginf(earlier).any() for earlier in gains):
            gains.append(np.zeros(len(grid) + 1))
            continue
        gained, state = stage.run(state, np.concatenate([[0], 1 / (1 + np.exp(-grid)), [1]]), rng, monitor)
        gains.append(gained)
    return gains, state.log_theta


def _respaced(grids: list[Floats], gains: list[Floats], steps: int) -> list[Floats]:
    """About `steps` levels in all, closest together where the gains varied most.

    A third are spread evenly, for what the runs were too few to show.
    """
    spreads = [of_stage.std(axis=0)[1:-1] for of_stage in gains]
    total = sum(map(np.sum, spreads)) + 1e-300
    width = sum(map(np.ptp, grids))
    respaced = []
    for grid, spread in zip(grids, spreads, strict=True):
        share = np.concatenate([[0], np.cumsum(2 * spread / total + np.diff(grid) / width) / 3])
        respaced.append(np.interp(np.linspace(0, share[-1], max(round(steps * share[-1]), 10)), share, grid))
    return respaced
