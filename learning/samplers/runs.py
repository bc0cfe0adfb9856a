"""A set of chains that can be lengthened while the number of stored draws stays the same."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.learning.samplers.chains import Team, Trace, side_by_side
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.convergence import GOOD_ESS, GOOD_RHAT, Convergence, assess_convergence
from dirinet.learning.samplers.relabelling import Relabelling
from dirinet.posterior.alignment import aligned
from dirinet.posterior.blocks import Sample
from dirinet.posterior.symmetry import symmetries

NAMES = {"gibbs": "Gibbs", "nuts": "NUTS"}
_STILL_DRIFTING = 1.05
_MARGIN = 1.25
_ONE_LABELLING = (
    "The chains have not converged: the posterior has different modes, one for each way of labelling the "
    'hidden states, and NUTS does not visit them in proportion. Use method="gibbs", or a prior that fixes '
    "the labels."
)


class ChainSet:
    """Chains of one method, with their aligned draws so far and the verdict on them."""

    trace: Trace
    convergence: Convergence

    spacing: Ints
    """By stored draw, the steps since the one before."""

    def __init__(
        self, conditionals: Conditionals, method: str, teams: Sequence[Team], draws: int, threads: int
    ) -> None:
        self.conditionals = conditionals
        self.method = method
        self.teams = teams
        self.draws = draws
        self.threads = threads
        self.thin = 1
        self.steps = 0
        self.rounds_in_different_modes = 0
        self._unlabelled = {symmetry.variable for symmetry in symmetries(conditionals.problem)}

    @property
    def passes(self) -> int:
        return sum(team.passes for team in self.teams)

    @property
    def cost(self) -> float:
        """The passes, with those in lanes counted at their price."""
        return sum(team.passes * team.price for team in self.teams)

    @property
    def efficiency(self) -> float:
        """Effective draws of the worst cell for each unit of `cost`."""
        return self.convergence.ess / max(self.cost, 1)

    @property
    def thinning(self) -> int:
        """The least spacing of the stored draws."""
        return int(self.spacing.min())

    @property
    def growth(self) -> float:
        """The steps that `lengthen` would make, as a share of those made so far."""
        thin, _, kept = self._next_round()
        return thin * (self.draws - len(kept)) / self.steps

    def _next_round(self) -> tuple[int, int, Ints]:
        """The thinning from here on, the draws that count as warm-up, and the draws that stay.

        Every other draw makes way for one at twice the spacing, the oldest first. Gibbs does so for only as
        many as it seems to need. While chains disagree, their first halves count as warm-up.
        """
        verdict = self.convergence
        places = np.arange(self.draws)
        is_drifting = verdict.rhat > _STILL_DRIFTING
        first = self.draws // 2 if is_drifting else 0
        thin = self.thin if (self.spacing[first:] < self.thin).sum() > self.draws // 20 else 2 * self.thin
        going = places[first:][self.spacing[first:] < thin][::2]
        if self.method == "gibbs" and not is_drifting:
            wanted = _MARGIN * max(GOOD_ESS / max(verdict.ess, 1), (verdict.rhat - 1) / (GOOD_RHAT - 1))
            going = going[: math.ceil((wanted - 1) * self.spacing.sum() / thin)]
        return thin, first, np.setdiff1d(places[first:], going)

    def begin(self, tune: int) -> None:
        """Tune and draw, in place of any earlier draws."""
        self.spacing = np.full(self.draws, self.thin)
        self._keep(self._advance(tune, self.draws))

    def lengthen(self, tune: int) -> None:
        """Go on for up to as long again."""
        self.thin, first, kept = self._next_round()
        old = self.trace
        new = self._advance(tune, self.draws - len(kept))
        since = np.append(first, kept[:-1] + 1)
        end = kept[-1] + 1

        def joined(name: str, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
            if name == "diverging":  # thinning must hide none
                return np.concatenate(
                    [np.logical_or.reduceat(earlier[:, :end], since, axis=-1), later], axis=-1
                )
            return np.concatenate([earlier[..., kept], later], axis=-1)

        self.spacing = np.append(
            np.add.reduceat(self.spacing[:end], since), [self.thin] * (self.draws - len(kept))
        )
        stats = {name: joined(name, old.stats[name], values) for name, values in new.stats.items()}
        self._keep(Trace(joined("", old.log_theta, new.log_theta), joined("", old.shared, new.shared), stats))

    def reject(self, note: str) -> None:
        """Record that the chains agree only because they all miss some mode."""
        notes = (note, *self.convergence.notes)
        self.convergence = self.convergence._replace(mixed=False, in_different_modes=True, notes=notes)
        self._misses_a_mode = True

    def result(self, reason: str, advice: str) -> Sample:
        """The draws. `advice` goes with the warning, if they have not mixed."""
        convergence = self.convergence
        notes = list(self.convergence.notes)
        if not (convergence.mixed or convergence.in_different_modes):
            notes[0] += f" {advice}"
        if self.thin > 1:
            reason += f"; one step in {self.spacing.mean():.3g} is kept"
        cells = self.conditionals.problem.unknowns
        trace = self.trace
        return Sample(
            cells,
            trace.log_theta,
            self.method,
            reason,
            convergence.converged,
            tuple(notes),
            trace.stats,
            self._shared(),
            misses_a_mode=self._misses_a_mode,
        )

    def _advance(self, tune: int, draws: int) -> Trace:
        task = (
            f"Sampling ({NAMES[self.method]}{(f', one step in {self.thin} kept' if self.thin > 1 else '')})"
        )
        jobs = [partial(team.advance, tune, draws, self.thin) for team in self.teams]
        steps = tune + draws * self.thin
        chains = sum(team.size for team in self.teams)
        traces = side_by_side(jobs, self.threads, task, steps * chains / len(jobs))
        self.steps += steps
        return Trace(
            np.concatenate([trace.log_theta for trace in traces], axis=1),
            np.concatenate([trace.shared for trace in traces], axis=1),
            {name: np.concatenate([trace.stats[name] for trace in traces]) for name in traces[0].stats},
        )

    def _keep(self, trace: Trace) -> None:
        problem = self.conditionals.problem
        log_theta = np.ascontiguousarray(aligned(problem, problem.unknowns, trace.log_theta))
        self.trace = trace._replace(log_theta=log_theta)
        self._misses_a_mode = False
        self.convergence = assess_convergence(
            problem, log_theta, self._shared(), trace.stats.get("diverging"), self.threads
        )
        if self.method == "nuts" and self.convergence.mixed and self._misses_labellings():
            self.reject(_ONE_LABELLING)
        self.rounds_in_different_modes = (
            self.rounds_in_different_modes + 1 if self.convergence.in_different_modes else 0
        )

    def _misses_labellings(self) -> bool:
        """Chains that agree may all have missed the same mode. Only Gibbs has a move between labellings."""
        log_theta, shared = (part.reshape(len(part), math.prod(part.shape[1:])) for part in self.trace[:2])
        return Relabelling(self.conditionals).shifts(self.conditionals, log_theta, shared)

    def _shared(self) -> dict[str, Floats]:
        return self.conditionals.pools.labelled(self.trace.shared, self._unlabelled)
