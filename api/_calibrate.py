"""`calibrate`: simulation-based calibration on the user's own model and pattern of gaps."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._inputs import prepare_any
from dirinet._progress import shows_progress
from dirinet.checks.computation.calibration import FEWEST_RUNS, CalibrationVerdict, Ranking, rank_truths
from dirinet.checks.computation.replicas import Simulator, simulator
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.data.survey_weights import rounded
from dirinet.core.errors import DirinetError, issue
from dirinet.core.validate import Seed, generator, whole_number
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.groups import with_groups_numbered
from dirinet.learning.solve import checked_sampling, solve
from dirinet.posterior.fitted import Prepared
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.reports.checking import calibration_page
from dirinet.reports.page import Panel, Part, write_page
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_LINES_SHOWN = 5


class Calibration(Result):
    """Where the truth fell among the posterior's draws, in many simulated fits. Made by `calibrate`."""

    def __init__(self, ranking: Ranking, prepared: Prepared) -> None:
        self._ranking = ranking
        self._setting = (
            f"{ranking.runs:,} runs ({', '.join(ranking.methods)}). Data like: {prepared.summary}. "
            f"Prior: {prepared.prior_name}."
        )

    @property
    def verdict(self) -> CalibrationVerdict:
        """One of "calibrated", "miscalibrated", and "inconclusive" if the chains are too poor to tell."""
        return self._ranking.verdict

    @property
    def table(self) -> "pd.DataFrame":
        """By quantity, the worst first: `mean_rank` (0.5 is right), `coverage` (0.95), and p-values."""
        import pandas as pd

        return pd.DataFrame(calibration_page.columns(self._ranking)).set_index("quantity")

    @property
    def ranks(self) -> "pd.DataFrame":
        """By run and quantity: how many of 39 draws lie below the truth."""
        import pandas as pd

        return pd.DataFrame(self._ranking.ranks.T, columns=self._ranking.names).rename_axis("run")

    def plot(self) -> "Figure":
        """Histograms of the ranks, for the log-likelihood and the worst other quantities."""
        return calibration_page.rank_plot(self._ranking)

    def report(self, path: PathLike) -> None:
        """Write one offline HTML page."""
        write_page(path, "Calibration", calibration_page.calibration_sections(self._ranking), self._setting)

    def _as_dict(self) -> dict[str, Any]:
        ranking = self._ranking
        table = self.table.reset_index().to_dict("records")
        setting = {"runs": ranking.runs, "poor_runs": ranking.poor_runs, "methods": ranking.methods}
        return {"verdict": self.verdict, "reasons": ranking.sentences, **setting, "table": table}

    @property
    def _title(self) -> str:
        return f"Calibration: {self.verdict}"

    def _parts(self) -> list[Part]:
        worst = calibration_page.worst_grid(self._ranking, _LINES_SHOWN)
        return [
            *calibration_page.verdict_parts(self._ranking),
            self._setting,
            Panel("The worst quantities", [worst], is_open=self.verdict != "calibrated"),
        ]


@shows_progress
def calibrate(
    model: Any,
    data: Any,
    *,
    prior: Any = None,
    method: str = "auto",
    runs: int = 200,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> Calibration:
    """Test the computed posterior by simulation, which needs no exact answer.

    Each of the `runs` draws tables and coefficients from the prior and cases from those, as many as in `data`
    and with its gaps and interventions; fits them by `method`; and ranks the true values and log-likelihood
    among the draws. A correct method gets the verdict "miscalibrated" at most 1% of the time. The other
    arguments are those of `fit`, but the method "pymc" is too slow for this.
    """
    sampling = checked_sampling(method, None, 4, tune, target_accept, cores)
    rng = generator(seed)
    if method == "pymc":
        raise DirinetError(
            'With method="pymc" each run would compile a model of its own, which takes hours in all. `check` '
            'tests that route on your data. Calibrate "auto", "exact", "gibbs" or "nuts".'
        )
    runs = whole_number(runs, "runs", least=FEWEST_RUNS)
    prepared = with_groups_numbered(prepare_any(model, data, prior, pools=method != "exact", **reading))
    if not len(prepared.problem.unknowns):
        raise DirinetError("Every row of the model is fixed by its prior, so there is nothing to calibrate.")

    def solver(problem: Problem, draws: int, rng: np.random.Generator) -> Solution:
        return solve(problem, sampling._replace(draws=draws), rng)

    return Calibration(rank_truths(prepared.problem, _simulator(prepared), solver, runs, rng), prepared)


def _simulator(prepared: Prepared) -> Simulator:
    if prepared.cases is None:
        raise DirinetError(
            "There are too many cases to simulate again and again. Calibrate on a part of the data."
        )
    cases = prepared.cases
    if prepared.summary.is_survey and type(cases) is Cases:
        cases, notes = rounded(cases, only_with_gaps=False)
        issue(notes)
    return simulator(prepared.problem, cases)
