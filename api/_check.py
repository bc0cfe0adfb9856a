"""`check`: the samplers against the exact posterior, on the user's own problem."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from dirinet._inputs import prepare_any
from dirinet._posterior import Posterior, announced
from dirinet._progress import shows_progress
from dirinet.checks.computation.runs import run_both_sides
from dirinet.checks.computation.verdict import LONGER, Outcome, Verdict, compare_runs
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.data.survey_weights import rounded
from dirinet.core.errors import DirinetError, issue
from dirinet.core.validate import Seed, generator
from dirinet.engine.data.reduction import reduce_cases
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.fitting import described
from dirinet.learning.groups import block_among
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.blocks import Sample
from dirinet.reports.checking import sections
from dirinet.reports.page import Panel, Part
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd

_LINES_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Sampled against exact. Made by `check`."""

    _outcome: Outcome
    posterior: Posterior
    """The exact posterior; with Gibbs draws for any part of it that is out of reach."""
    notes: tuple[str, ...]
    """What this check cannot show."""

    @property
    def verdict(self) -> Verdict:
        """One of "agree", "disagree", and "inconclusive" if the chains are too poor to tell."""
        return self._outcome.verdict

    @property
    def table(self) -> "pd.DataFrame":
        """A line for each sampler and quantity, the worst first. Each `z_` is in Monte Carlo errors."""
        import pandas as pd

        return pd.DataFrame(self._outcome.columns).set_index(["sampler", "quantity"])

    @property
    def threshold(self) -> float:
        """The size of z beyond which a difference is more than chance, allowing for how many there are."""
        return self._outcome.threshold

    def report(self, path: PathLike, **options: Any) -> None:
        """Write the report of `posterior`, with the verdict, the comparison and its chains last.

        The options are those of `Posterior.report`.
        """
        from dirinet._report import write_report

        outcome = self._outcome
        fitted = self.posterior._fitted
        lead = sections.lead(outcome, has_questions=bool(options.get("questions")))
        after = [
            sections.verdict_section(outcome, self.notes),
            sections.comparison_section(outcome),
            *sections.sampler_sections(outcome, fitted.solution),
        ]
        write_report(fitted, path, lead=lead, after=after, **options)

    def _as_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "reasons": self._outcome.sentences,
            "compared": self._outcome.compared,
            "threshold": self.threshold,
            "notes": self.notes,
            "table": self.table.reset_index().to_dict("records"),
        }

    @property
    def _title(self) -> str:
        return f"Check: {self.verdict}"

    def _parts(self) -> list[Part]:
        worst = sections.worst_grid(self._outcome, _LINES_SHOWN)
        return [
            *sections.verdict_parts(self._outcome, self.notes),
            Panel("The worst quantities", [worst], is_open=self.verdict != "agree"),
        ]


@shows_progress
def check(
    model: Any,
    data: Any,
    *,
    prior: Any = None,
    pymc: bool | None = None,
    plain: bool = False,
    draws: int | None = None,
    chains: int = 4,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> Check:
    """Compute the posterior exactly and by sampling, and test whether the results agree.

    The samplers are `pm.sample` on the model that `to_pymc` returns; nutpie on dirinet's own density; and
    dirinet's Gibbs kernel, where gaps or a hierarchical prior tie unknowns together, or a node has no
    closed form; and `fit`'s own samplers for a regression on complete cases. Where there is no exact
    posterior within the limits, Gibbs is the reference. Correct samplers get the verdict "disagree" in at
    most 1% of checks, whatever the size of the network.

    Parameters
    ----------
    pymc
        Whether to run `pm.sample`, which first compiles for up to a minute or two. By default it runs if the
        problem is small, and counts if its chains converge. A note says when it is left out.
    plain
        Also run `pm.sample` on the plain model, which has a variable for each table and each column of the
        raw cases. It shares no counting or indexing with the exact route, but takes longer to compile.

    The other arguments are those of `fit`.
    """
    sampling = checked_sampling("auto", draws, chains, tune, target_accept, cores)
    rng = generator(seed)
    if pymc not in (None, True, False):
        raise DirinetError(f"pymc must be True, False or None, not {pymc!r}.")
    prepared = prepare_any(model, data, prior, **reading)
    if prepared.summary.is_survey and type(prepared.cases) is Cases:
        cases, rounding = rounded(prepared.cases, only_with_gaps=True)
        issue(rounding)
        problem = replace(prepared.problem, data=reduce_cases(prepared.network, cases))
        prepared = prepared._replace(problem=problem, cases=cases)
    while True:
        reference, runs, what_ran, notes = run_both_sides(
            prepared, sampling, rng, None if pymc is None else bool(pymc), plain
        )
        fitted = described(prepared, reference, sampling)
        if fitted.within:  # the result may be sent, so it has no group's own effects
            runs = {
                name: cast(Sample, block_among(run, fitted.within, fitted.model))
                for name, run in runs.items()
            }
        outcome = compare_runs(fitted.solution, runs, rng, what_ran)
        if sampling.draws or not outcome.needs_longer_chains:
            break
        sampling = sampling._replace(draws=LONGER * max(run.log_theta.shape[2] for run in runs.values()))
    return Check(outcome, announced(fitted), (*prepared.summary.notes, *notes))
