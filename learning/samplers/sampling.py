"""Sampling a posterior: which sampler, and for how long.

Cost is counted in *passes* through the data, of which a Gibbs sweep and a gradient each take one. Every
decision rests on counts and on the draws, never on a clock, so a seed gives the same result anywhere.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.limits import current_limits, enforce
from dirinet.learning.samplers.chains import OverBudgetError, Team, pass_work, threads_for
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.convergence import GOOD_ESS
from dirinet.learning.samplers.gibbs import gibbs_teams
from dirinet.learning.samplers.modes import missed_mode
from dirinet.learning.samplers.runs import ChainSet
from dirinet.learning.samplers.starts import Starts, starts_for
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Sampling
from dirinet.posterior.problem import Problem

BUDGET_WORK = 5e10
"""A chain set may do this much work, or `BUDGET_PASSES` passes for each chain if that is more."""
BUDGET_PASSES = 20_000
MOST_THINNING = {"gibbs": 256, "nuts": 16}
TUNE = {"gibbs": 200, "nuts": 500}
TARGETS = (0.8, 0.95, 0.99)
"""The values of `target_accept` that are tried in turn while NUTS diverges."""

_DRAWS_IN_ALL = 4000
_DRAWS_A_CHAIN = 1000
_FEWEST_DRAWS = 250
_NUTS_PASSES_A_DRAW = 30
_NUTS_LOADING_WORK = 2e9
_ROUNDS_IN_DIFFERENT_MODES = 3
_MOST_NUTS_WEIGHT = 1e14
_FAIR_THINNING = 4  # shorter runs of Gibbs say too little about how long it needs


def sample(problem: Problem, sampling: Sampling, rng: np.random.Generator) -> Sample:
    """Draws of `problem.unknowns`, with interchangeable labels aligned.

    With `sampling.draws` None, chains are lengthened until every R-hat and effective size is good, or the
    budget ends. Whatever is wrong with the draws is in their `notes`.
    """
    whole = problem.data.pieces.has_whole_weights
    if sampling.method == "gibbs" and not whole:
        raise DirinetError(
            "Gibbs sampling fills in gaps case by case, so cases with gaps need whole weights, and some here "
            'are fractional. Use method="nuts" or method="auto".'
        )
    if not len(cells := problem.unknowns):
        nothing = np.zeros((0, sampling.chains, sampling.draws or _DRAWS_A_CHAIN))
        return Sample(cells, nothing, "nuts" if sampling.method == "nuts" else "gibbs", "every row is fixed")
    session = _Session(problem, sampling, rng)
    if sampling.method == "gibbs":
        return session.finish(session.gibbs(), "as asked")
    if sampling.method == "nuts":
        return session.finish(session.nuts(), "as asked")
    if not whole:
        return session.finish(
            session.nuts(), "cases with gaps have fractional weights, which Gibbs cannot fill in"
        )
    return session.finish(*session.choose())


class _Session:
    def __init__(self, problem: Problem, sampling: Sampling, rng: np.random.Generator) -> None:
        self.conditionals = Conditionals(problem)
        self.sampling = sampling
        self.draws = _stored_draws(problem, sampling)
        self.threads = threads_for(problem, sampling.cores)
        self.work = pass_work(problem)
        self.budget = int(max(BUDGET_WORK / self.work, BUDGET_PASSES * sampling.chains))
        """In passes, for each method."""
        self.weight = (
            problem.prior.alpha.sum() + problem.data.counts.sum() + problem.data.pieces.weights.sum()
        )
        self.entropy = int(rng.integers(2**63))

    @cached_property
    def starts(self) -> Starts:
        return starts_for(self.conditionals, self._generators(2), self.threads)

    def gibbs(self) -> ChainSet:
        teams = gibbs_teams(self.conditionals, self.starts.states, self._generators(0), self.threads)
        return self._begun("gibbs", teams)

    def nuts(self, most_passes: float = np.inf) -> ChainSet:
        """NUTS, begun again with smaller steps while it diverges, unless `target_accept` is given."""
        from dirinet.learning.samplers.nuts import NutsChain

        if self.weight > _MOST_NUTS_WEIGHT:
            raise DirinetError(
                f"The prior and the data together weigh {self.weight:.3g} cases. Past {_MOST_NUTS_WEIGHT:g}, "
                "rounding swamps the density that NUTS follows. Use Fixed for rows that are known, or "
                'method="gibbs" with whole weights.'
            )
        asked = self.sampling.target_accept
        chains: list[NutsChain] = [
            NutsChain(self.conditionals, *start, asked or TARGETS[0])
            for start in zip(self.starts.states, self._generators(1), strict=True)
        ]
        for chain in chains:
            chain.most_passes = most_passes / len(chains)
        run = self._begun("nuts", chains)
        for chain in chains:
            chain.most_passes = np.inf
        for target in () if asked else TARGETS[1:]:
            if not run.convergence.diverged or 3 * run.passes > self.budget:
                break
            for chain in chains:
                chain.target_accept = target
            run.begin(self._tune("nuts"))
        return run

    def choose(self) -> tuple[ChainSet, str]:
        """Gibbs, unless it is so slow that a trial of NUTS is worth its cost, and NUTS does better."""
        gibbs = self.gibbs()
        trial = self.sampling.chains * (self._tune("nuts") + self.draws) * _NUTS_PASSES_A_DRAW
        while not (worth := self._worth_trying_nuts(gibbs, trial)) and self._may_lengthen(gibbs):
            gibbs.lengthen(0)
        if not worth:
            return gibbs, f"Gibbs gave {_yield(gibbs)}, so NUTS was not worth a trial"
        try:
            nuts = self.nuts(min(self.budget, 4 * trial))
        except OverBudgetError:
            return gibbs, f"Gibbs gave {_yield(gibbs)}, and a trial of NUTS did not end within its budget"
        # With the draws fixed, or once NUTS has enough of them, only the result counts; otherwise its cost.
        settled = self.sampling.draws is not None or nuts.convergence.converged
        better = (
            nuts.convergence.ess > gibbs.convergence.ess if settled else nuts.efficiency > gibbs.efficiency
        )
        sound = nuts.convergence._replace(mixed=True).converged and not nuts.convergence.in_different_modes
        reason = f"in trials Gibbs gave {_yield(gibbs)}, and NUTS {_yield(nuts)}"
        reason += "" if sound else ", but diverged or was trapped in a mode"
        return nuts if better and sound else gibbs, reason

    def finish(self, run: ChainSet, reason: str) -> Sample:
        while self._may_lengthen(run):
            run.lengthen(self._tune("nuts") if run.method == "nuts" else 0)
        if run.convergence.mixed and (missed := self._missed_mode(run)):
            run.reject(missed)
        if run.method == "nuts" and not (
            self.conditionals.prior.alpha.any() or self.conditionals.problem.free_nodes
        ):
            run.method = "gibbs"
            reason += "; every unknown row is finite, which leaves NUTS nothing to move"
        if run.method == "nuts" and self.conditionals.prior.finite:
            reason += "; rows with finite priors take a discrete Gibbs step"
        if self.sampling.draws is not None:
            return run.result(reason, "Ask for more draws, or leave their number to the sampler.")
        steps = 4 * int(run.spacing.sum())
        return run.result(
            reason,
            f"Sampling stopped at its budget, after {run.passes:,} passes through the data. To go on "
            f"for longer, ask for draws={steps}. A firmer prior also helps.",
        )

    def _missed_mode(self, run: ChainSet) -> str:
        rng = np.random.default_rng([self.entropy, 3])
        return missed_mode(self.conditionals, self.starts.peaks, run.trace.log_theta, rng)

    def _worth_trying_nuts(self, gibbs: ChainSet, trial: int) -> bool:
        convergence = gibbs.convergence
        if convergence.mixed or convergence.in_different_modes or trial > self.budget or not convergence.ess:
            return False
        if self.weight > _MOST_NUTS_WEIGHT:
            return False
        if self.conditionals.completion.filling and not self.conditionals.pieces.are_exact:
            return False  # NUTS would follow an approximation, and far more slowly
        if self.sampling.draws is not None:
            return convergence.ess < GOOD_ESS and convergence.ess < self.sampling.chains * self.draws / 100
        still_needed = gibbs.cost * (2 * GOOD_ESS / convergence.ess - 1)  # a good R-hat takes twice the size
        return gibbs.thinning >= _FAIR_THINNING and still_needed > trial + _NUTS_LOADING_WORK / self.work

    def _may_lengthen(self, run: ChainSet) -> bool:
        return (
            self.sampling.draws is None
            and not run.convergence.mixed
            and run.rounds_in_different_modes < _ROUNDS_IN_DIFFERENT_MODES
            and run.thinning < MOST_THINNING[run.method]
            and run.passes * (1 + run.growth) <= self.budget
        )

    def _begun(self, method: str, teams: Sequence[Team]) -> ChainSet:
        run = ChainSet(self.conditionals, method, teams, self.draws, self.threads)
        run.begin(self._tune(method))
        return run

    def _tune(self, method: str) -> int:
        return (
            TUNE[method] // _saving(self.conditionals.problem)
            if self.sampling.tune is None
            else self.sampling.tune
        )

    def _generators(self, stream: int) -> list[np.random.Generator]:
        return [np.random.default_rng([self.entropy, stream, chain]) for chain in range(self.sampling.chains)]


def _saving(problem: Problem) -> int:
    """Only NUTS takes fractional weights, and with nodes each of its gradients costs as much as a sweep of
    Gibbs. Its draws are nearly independent, so it makes half as many."""
    pieces = problem.data.pieces
    return 2 if not pieces.has_whole_weights and pieces.read_nodes else 1


def _stored_draws(problem: Problem, sampling: Sampling) -> int:
    """Draws to keep of each chain. Unless they are asked for, a quarter of the memory limit holds them."""
    n_cells = len(problem.unknowns)
    one_each = 8 * n_cells * sampling.chains
    usual = max(_DRAWS_A_CHAIN, _DRAWS_IN_ALL // sampling.chains) // _saving(problem)
    draws = sampling.draws or int(
        np.clip(current_limits().memory_bytes // (4 * one_each), _FEWEST_DRAWS, usual)
    )
    what = f"Holding {sampling.chains * draws:,} draws of {n_cells:,} cells"
    enforce("memory_bytes", one_each * draws, what, "Fit with fewer draws or chains.")
    return draws


def _yield(run: ChainSet) -> str:
    return f"{run.convergence.ess:,.0f} effective draws in {run.passes:,} passes through the data"
