"""A set of chains that can be lengthened while the number of stored draws stays the same."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.posterior.alignment import aligned
from dirinet.core.posterior.blocks import Draws
from dirinet.core.posterior.symmetry import symmetries
from dirinet.models.samplers.chains import Chain, Trace, side_by_side, thinned_stats
from dirinet.models.samplers.conditionals import Conditionals
from dirinet.models.samplers.convergence import Convergence, assess_convergence
from dirinet.models.samplers.relabelling import Relabelling

NAMES = {"gibbs": "Gibbs", "nuts": "NUTS"}
_STILL_DRIFTING = 1.05
_ONE_LABELLING = (
    "The chains have not converged: the posterior has different modes, one for each way of labelling the "
    'hidden states, and NUTS does not visit them in proportion. Use method="gibbs", or a prior that fixes '
    "the labels."
)


class ChainSet:
    """Chains of one method, with their aligned draws so far and the verdict on them."""

    trace: Trace
    convergence: Convergence

    def __init__(
        self, conditionals: Conditionals, method: str, chains: Sequence[Chain], draws: int, threads: int
    ) -> None:
        self.conditionals, self.method, self.chains, self.draws, self.threads = (
            conditionals,
            method,
            chains,
            draws,
            threads,
        )
        self.thin, self.steps, self.rounds_in_different_modes = 1, 0, 0
        self._unlabelled = {symmetry.variable for symmetry in symmetries(conditionals.problem)}

    @property
    def passes(self) -> int:
        return sum(chain.passes for chain in self.chains)

    @property
    def efficiency(self) -> float:
        """Effective draws of the worst cell for each pass through the data."""
        return self.convergence.ess / max(self.passes, 1)

    @property
    def growth(self) -> float:
        """The steps that `double` would make, as a share of those made so far."""
        return 2 * self.thin * (self.draws - self._kept) / self.steps

    @property
    def _kept(self) -> int:
        """The draws that `double` keeps. While chains disagree, their first halves count as warm-up."""
        return self.draws // (4 if self.convergence.rhat > _STILL_DRIFTING else 2)

    def begin(self, tune: int) -> None:
        """Tune and draw, in place of any earlier draws."""
        self._keep(self._advance(tune, self.draws))

    def double(self, tune: int) -> None:
        """Keep every other draw, and go on at twice the thinning."""
        kept = self._kept
        old, first = self.trace, self.draws - 2 * kept
        self.thin *= 2
        new = self._advance(tune, self.draws - kept)
        stats = thinned_stats({name: values[:, first:] for name, values in old.stats.items()}, 2)
        self._keep(
            Trace(
                np.concatenate([old.log_theta[..., first + 1 :: 2], new.log_theta], axis=-1),
                np.concatenate([old.shared[..., first + 1 :: 2], new.shared], axis=-1),
                {name: np.concatenate([stats[name], new.stats[name]], axis=-1) for name in stats},
            )
        )

    def reject(self, note: str) -> None:
        """Record that the chains agree only because they all miss some mode."""
        notes = (note, *self.convergence.notes)
        self.convergence = self.convergence._replace(mixed=False, in_different_modes=True, notes=notes)

    def result(self, reason: str, advice: str) -> Draws:
        """The draws. `advice` goes with the warning, if they have not mixed."""
        convergence, notes = self.convergence, list(self.convergence.notes)
        if not (convergence.mixed or convergence.in_different_modes):
            notes[0] += f" {advice}"
        if self.thin > 1:
            reason += f"; one step in {self.thin} is kept"
        cells, trace = self.conditionals.problem.unknowns, self.trace
        return Draws(
            cells,
            trace.log_theta,
            self.method,
            reason,
            convergence.converged,
            tuple(notes),
            trace.stats,
            self._shared(),
        )

    def _advance(self, tune: int, draws: int) -> Trace:
        task = (
            f"Sampling ({NAMES[self.method]}{(f', one step in {self.thin} kept' if self.thin > 1 else '')})"
        )
        jobs = [partial(chain.advance, tune, draws, self.thin) for chain in self.chains]
        traces = side_by_side(jobs, self.threads, task, tune + draws * self.thin)
        self.steps += tune + draws * self.thin
        return Trace(
            np.stack([trace.log_theta for trace in traces], axis=1),
            np.stack([trace.shared for trace in traces], axis=1),
            {name: np.array([trace.stats[name] for trace in traces]) for name in traces[0].stats},
        )

    def _keep(self, trace: Trace) -> None:
        problem = self.conditionals.problem
        log_theta = np.ascontiguousarray(aligned(problem, problem.unknowns, trace.log_theta))
        self.trace = trace._replace(log_theta=log_theta)
        self.convergence = assess_convergence(
            problem, log_theta, self._shared(), trace.stats.get("diverging")
        )
        if self.method == "nuts" and self.convergence.mixed and self._misses_labellings():
            self.reject(_ONE_LABELLING)
        self.rounds_in_different_modes = (
            self.rounds_in_different_modes + 1 if self.convergence.in_different_modes else 0
        )

    def _misses_labellings(self) -> bool:
        """Chains that agree may all have missed the same mode. Only Gibbs has a move between labellings."""
        log_theta, shared = (
            part.reshape(len(part), len(self.chains) * self.draws) for part in self.trace[:2]
        )
        return Relabelling(self.conditionals).shifts(self.conditionals, log_theta, shared)

    def _shared(self) -> dict[str, Floats]:
        return self.conditionals.pools.labelled(
            self.conditionals.problem, self.trace.shared, self._unlabelled
        )
