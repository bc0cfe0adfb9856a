"""From the measures of every sampler to one verdict, and its reasons in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dirinet.checks.computation import quantities as q
from dirinet.checks.computation.comparison import Measures, Reference, joined
from dirinet.checks.computation.discrepancy import ASPECTS, FALSE_ALARMS, threshold
from dirinet.core.arrays import Bools, Floats
from dirinet.posterior.blocks import Sample
from dirinet.posterior.solution import Solution

type Verdict = Literal["agree", "disagree", "inconclusive"]

SAMPLERS = {
    "nuts": "NUTS",
    "gibbs": "Gibbs",
    "pymc": "PyMC",
    "plain": "the plain model",
    "fit": "the default fit",
}
"""Short names, for sentences and plots."""
WHAT_RAN = {
    "nuts": "nutpie on a PyTensor density",
    "gibbs": "dirinet's Gibbs kernel",
    "pymc": "pm.sample on the stated model",
    "plain": "pm.sample on the raw cases",
    "fit": "Metropolis or Hamiltonian steps for each regression",
}
HIGHEST_RHAT = 1.05
LEAST_ESS = 200
MOST_DIVERGENCES = 0.005
LONGER = 4
"""How many times as many draws a check makes by itself, where that is all it needs."""

_NOUNS = {
    q.CELL: ("cell", "cells"),
    q.SORTED_CELL: ("cell sorted over hidden labels", "cells sorted over hidden labels"),
    q.COEFFICIENT: ("coefficient", "coefficients"),
    q.SORTED_COEFFICIENT: ("coefficient sorted over hidden labels", "coefficients sorted over hidden labels"),
    q.PREDICTION: ("prediction", "predictions"),
    q.LIKELIHOOD: ("log-likelihood", "log-likelihoods"),
    q.SHARED: ("shared parameter", "shared parameters"),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    runs: Mapping[str, Sample]
    """Every sampler that ran, by its key in `SAMPLERS`; that includes Gibbs where it is the reference."""
    measures: Measures
    samplers: np.ndarray
    """The sampler that each line of `measures` is about."""
    what_ran: Mapping[str, str]

    @cached_property
    def threshold(self) -> float:
        return threshold(int((~np.isnan(self.measures.errors)).sum()))

    @cached_property
    def largest(self) -> Floats:
        """(lines,) the size of each quantity's largest error."""
        return np.nanmax(np.abs(self.measures.errors), axis=1)

    @cached_property
    def poor(self) -> Bools:
        """(lines,) whether the chains are too poor for their errors to be estimated."""
        return (self.measures.rhat > HIGHEST_RHAT) | (self.measures.ess < LEAST_ESS)

    @property
    def needs_longer_chains(self) -> bool:
        """Whether some are poor, and `LONGER` ones should do."""
        return bool(self.poor.any() and LONGER * self.measures.ess[self.poor].min() > LEAST_ESS)

    @cached_property
    def order(self) -> np.ndarray:
        """The lines, worst first."""
        return np.lexsort((-self.largest, np.where(self.poor, self.measures.ess, np.inf)))

    @cached_property
    def verdict(self) -> Verdict:
        """One poor quantity casts doubt on all: what it has not explored may move the others."""
        if self._doubts:
            return "inconclusive"
        return "disagree" if self.largest.max() > self.threshold else "agree"

    @property
    def columns(self) -> dict[str, Any]:
        """The table of results, worst line first."""
        m = self.measures
        verdicts = np.where(self.largest > self.threshold, "disagree", "agree")
        columns = {
            "sampler": self.samplers,
            "quantity": m.names,
            "kind": m.kinds,
            "reference": np.where(m.is_exact, "exact", "gibbs"),
            "mean": m.mean,
            "reference_mean": m.reference_mean,
            "mcse": m.mcse,
            "sd": m.sd,
            "reference_sd": m.reference_sd,
            **{f"z_{aspect}": m.errors[:, i] for i, aspect in enumerate(ASPECTS)},
            "ess": m.ess,
            "rhat": m.rhat,
            "verdict": np.where(self.poor, "inconclusive", verdicts),
        }
        return {name: values[self.order] for name, values in columns.items()}

    def pairing(self, sampler: str) -> str:
        """For example "NUTS against the exact posterior"."""
        exact = self.measures.is_exact[self.samplers == sampler]
        against = (
            "the exact posterior"
            if exact.all()
            else self.what_ran["gibbs"] + (" and exact parts" if exact.any() else "")
        )
        return f"{SAMPLERS[sampler]} against {against}"

    @property
    def sentences(self) -> list[str]:
        """What was found, and why that is the verdict."""
        if self._doubts:
            return ["The chains are too poor to tell.", *self._doubts]
        worst = int(self.largest.argmax())
        beyond = int((self.largest > self.threshold).sum())
        aspect = ASPECTS[np.nanargmax(np.abs(self.measures.errors[worst]))].replace("_", " ")
        name = f"{self.measures.names[worst]!r} under {SAMPLERS[self.samplers[worst]]}"
        size = self.largest[worst]
        largest = (
            f"The largest difference is {size:.1f} Monte Carlo errors, in the {aspect} of {name}."
            if np.isfinite(size)
            else f"Some draws of {name} have values that it cannot take."
        )
        rule = (
            f"Correct samplers stay within {self.threshold:.1f} errors everywhere in at least "
            f"{1 - FALSE_ALARMS:.0%} of checks."
        )
        if beyond:
            return [
                f"{beyond:,} of {len(self.largest):,} comparisons differ by more than chance.",
                largest,
                rule,
            ]
        ess = self.measures.ess / np.where(self.measures.is_exact & (self.measures.kinds == q.CELL), 1, 2)
        of_nodes = np.isin(self.measures.kinds, [q.COEFFICIENT, q.SORTED_COEFFICIENT])
        least = ess[of_nodes | np.isin(self.measures.kinds, [q.CELL, q.SORTED_CELL])].min()
        power = (
            f"A shift of about {(self.threshold + 2) / np.sqrt(least):.2f} posterior standard deviations in "
            f"any {'cell or coefficient' if of_nodes.any() else 'cell'} would have shown."
        )
        return ["No mean, spread or tail differs by more than chance.", largest, rule, power]

    @property
    def compared(self) -> list[str]:
        """For each sampler, what it was compared with and on what."""
        lines = []
        for sampler in dict.fromkeys(self.samplers):
            kinds = self.measures.kinds[self.samplers == sampler]
            _, chains, draws = self.runs[sampler].log_theta.shape
            counts = {nouns: int((kinds == kind).sum()) for kind, nouns in _NOUNS.items()}
            what = ", ".join(f"{n:,} {nouns[n > 1]}" for nouns, n in counts.items() if n)
            ran = f"{self.what_ran[sampler]}, {chains} × {draws:,} draws"
            lines.append(f"{self.pairing(sampler)} ({ran}): {what}")
        return lines

    @cached_property
    def _doubts(self) -> list[str]:
        doubts = []
        if self.poor.any():
            worst = self.order[0]
            m = self.measures
            doubts.append(
                f"{self.poor.sum():,} of {len(self.poor):,} comparisons have an effective size under "
                f"{LEAST_ESS} or an R-hat over {HIGHEST_RHAT}. The worst is {m.names[worst]!r} "
                f"({self.pairing(self.samplers[worst])}), with {m.ess[worst]:,.0f} and {m.rhat[worst]:.2f}. "
                "Ask for more draws."
            )
        for sampler, run in self.runs.items():
            diverging = run.stats.get("diverging", np.zeros(1))
            if diverging.mean() > MOST_DIVERGENCES:
                doubts.append(
                    f"{int(diverging.sum()):,} of the {diverging.size:,} draws from {SAMPLERS[sampler]} "
                    "diverged. Raise target_accept, or use a prior whose exponents are not so small."
                )
        return doubts


def compare_runs(
    reference: Solution,
    runs: Mapping[str, Sample],
    rng: np.random.Generator,
    what_ran: Mapping[str, str] = WHAT_RAN,
) -> Outcome:
    """Compare each run with `reference`. Where that has a sampled block, the block is the Gibbs run's own."""
    against = Reference(reference, rng)
    parts = {}
    for sampler, draws in runs.items():
        if sampler != "gibbs" or reference.sampled is None:
            parts[sampler] = against.compare(draws)
        elif len(reference.blocks) > 1:
            measures = against.compare(draws)
            parts[sampler] = measures.take(measures.is_exact)
    samplers = np.repeat(np.array(list(parts), object), [len(part.names) for part in parts.values()])
    return Outcome(runs, joined(list(parts.values())), samplers, what_ran)
