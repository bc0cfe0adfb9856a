"""`estimate`: one best set of tables, by maximum likelihood or MAP."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._frames import coefficient_grid, coefficient_records, known_coefficients
from dirinet._inputs import as_model, notice_of_single_steps, prepare, raise_impossible, reduced
from dirinet._network import as_written
from dirinet._progress import shows_progress
from dirinet.core.arrays import Floats, frozen
from dirinet.core.errors import DirinetError, issue
from dirinet.core.network.model import Network
from dirinet.core.sequences.model import HMM
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator, one_of, whole_number
from dirinet.formats.sequences import SequenceReading
from dirinet.formats.tables import rereadable
from dirinet.learning.approximations import bic_penalty
from dirinet.learning.covariates import gain_of_links
from dirinet.learning.em import maximize
from dirinet.learning.estimation import estimated
from dirinet.learning.exact import refuse_contradicted_candidates
from dirinet.learning.groups import refuse_groups
from dirinet.learning.identifiability import refuse_if_never_together
from dirinet.posterior.matching import theta_in, with_states_of
from dirinet.posterior.problem import Problem
from dirinet.posterior.resolution import unused_tables
from dirinet.posterior.symmetry import refuse_names_without_meaning
from dirinet.reports.page import Graph, Grid, Lazy, Part, remarks
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

STARTS_WITH_HIDDEN = 20
STARTS_WITH_GAPS = 3
_MOST_CELLS_SHOWN = 400


@shows_progress
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """Made by `estimate`."""

    model: Any
    """The `Network` or `HMM` with the estimated tables."""
    method: str
    log_likelihood: float
    history: Floats
    """The best start's objective, at the start and after each iteration: the log-likelihood, plus for MAP
    the log prior without its constant."""
    converged: bool
    """False if the best start met `max_iter` first."""
    free_parameters: int
    bic: float
    """−2 log-likelihood + free parameters × log(cases). Lower is better."""
    starts: int
    best_starts: int
    """How many of the starts reached the best value."""
    undetermined: tuple[str, ...]
    """Rows that the data does not determine. They are shown as uniform, or as their first best candidate."""
    notes: tuple[str, ...]
    _data: str

    @property
    def network(self) -> Network:
        """The model, if it is a network."""
        if not isinstance(self.model, Network):
            raise DirinetError("This needs a network, and the estimate is of an HMM, which is in `.model`.")
        return self.model

    def coefficients(self, name: str) -> "pd.DataFrame":
        """The estimated coefficients of a node, in the data's units."""
        return known_coefficients(self.model, name)

    def plot(self) -> "Figure":
        """The history, as a matplotlib figure."""
        from dirinet.reports.learning_curves import em_history

        return em_history(self.history, self.method)

    @property
    def _title(self) -> str:
        return f"{self.method.upper()} estimate"

    def _parts(self, with_tables: bool = False) -> list[Part]:
        lines: list[Part] = [
            f"Data: {self._data}.",
            f"Log-likelihood {self.log_likelihood:.4f}; {counted(self.free_parameters, 'free parameter')}; "
            f"BIC (−2 LL + p log N) {self.bic:.4f}.",
        ]
        if len(self.history) > 2 or self.starts > 1 or not self.converged:
            lines.append(
                f"EM {'converged' if self.converged else 'did not converge'} in "
                f"{counted(len(self.history) - 1, 'iteration')}; {self.best_starts} of "
                f"{counted(self.starts, 'start')} reached the best value."
            )
        graph = Lazy(lambda: [Graph(self.model._repr_html_())])
        return [*lines, *remarks(self.notes), graph, *(self._tables() if with_tables else ())]

    def _tables(self) -> Iterator[Part]:
        layout = self.model._layout
        tables = self.model.tables
        if is_large := layout.n_cells > _MOST_CELLS_SHOWN:
            yield f"The tables have {layout.n_cells:,} cells: see --json or -o FILE."
        for table in () if is_large else layout.tables:
            names = map(layout.describe_row, range(table.rows.start, table.rows.stop))
            rows = zip(names, tables[table.name].reshape(table.n_rows, -1).tolist(), strict=True)
            yield Grid(
                ["", *table.states, ""],
                [[name, *row, "undetermined" if name in self.undetermined else ""] for name, row in rows],
            )
        for node in layout.nodes:
            yield coefficient_grid(node, {"value": tables[node.name]})

    def _as_dict(self) -> dict[str, Any]:
        layout = self.model._layout
        values = self.model.tables
        fields = {name: value for name, value in vars(self).items() if name not in ("model", "_data")}
        tables = {
            table.name: {
                "parents": {axis.name: axis.states for axis in table.parents},
                "states": table.states,
                "p": values[table.name],
            }
            for table in layout.tables
        }
        coefficients = {
            node.name: coefficient_records(node, {"value": values[node.name]}) for node in layout.nodes
        }
        return fields | {"data": self._data, "tables": tables, "coefficients": coefficients}


@shows_progress
def estimate(
    model: Any,
    data: Any,
    *,
    method: str = "ml",
    prior: Any = None,
    start: Any = None,
    restarts: int | None = None,
    max_iter: int = 10_000,
    accelerate: bool = True,
    seed: Seed = None,
    **reading: Unpack[SequenceReading],
) -> Estimate:
    """The tables that maximise the likelihood ("ml") or the posterior density ("map"); by EM, with gaps.

    Parameters
    ----------
    prior
        As in `fit`, but `Uniform()` by default. Its fixed rows, candidates and structural zeros hold for
        "ml" too.
    start
        A network with tables or its path, or an `HMM` with tables, for the first start.
    restarts
        The number of starts in all. By default 1 if `start` is given, 20 with hidden variables or
        candidates, and 3 with other gaps.
    accelerate
        False gives the textbook's steps: no extrapolation, and every gap filled in.
    """
    method = one_of(method, ["ml", "map"], "method")
    rng = generator(seed)
    max_iter = whole_number(max_iter, "max_iter", least=0)
    model = as_model(model)
    refuse_groups(model, "An estimate", "Use `fit`, whose `mean_network()` has one best set of tables.")
    start = None if start is None else as_model(start)
    if isinstance(model, HMM) and start is not None:
        model = model._like(start)
    elif start is not None:
        model = with_states_of(model, start)
    prepared = prepare(
        model,
        data,
        prior,
        keep_barren=not accelerate,
        links=start is None and accelerate,
        chooses=False,
        **reading,
    )
    model, problem, _, summary, cases, _ = prepared
    refuse_contradicted_candidates(problem)
    refuse_if_never_together(problem, cases, use_prior=method == "map")
    if start is None:
        refuse_names_without_meaning(problem if method == "map" else _as_ml_sees_it(problem))
    if method == "map":
        issue(unused_tables(model, prior))
    theta = None if start is None else _allowed(theta_in(start, model, "the start"), problem)
    if (
        theta is not None
        and not theta.all()
        and problem.data.expected_counts(problem.layout.point_of(theta))[0] == -np.inf
    ):
        raise_impossible(
            model, data, cases, theta[: problem.layout.n_cells] > 0, "the start's tables", **reading
        )
    if restarts is None:
        multimodal = problem.hidden or problem.prior.finite
        restarts = 1 if start else STARTS_WITH_HIDDEN if multimodal else STARTS_WITH_GAPS
    restarts = whole_number(restarts, "restarts", least=0) or 1
    found = estimated(
        prepared, method, rng, start=theta, restarts=restarts, max_iter=max_iter, accelerate=accelerate
    )
    issue(found.notes)
    optimum = found.optimum
    point = optimum.point
    gain = gain_of_links(prepared, lambda own: maximize(own, method, rng).point.log_likelihood)
    top = point.log_likelihood - gain
    p = problem.free_parameters - round(gain_of_links(prepared, lambda own: own.free_parameters))
    return Estimate(
        found.model,
        method,
        top,
        frozen(optimum.history - gain),
        optimum.converged,
        p,
        -2 * (top - p * bic_penalty(problem.data.n_cases)),
        len(optimum.objectives),
        optimum.n_best,
        tuple(map(problem.layout.describe_row, np.flatnonzero(optimum.undetermined).tolist())),
        found.notes,
        str(summary),
    )


@shows_progress
def log_likelihood(model: Any, data: Any, **reading: Unpack[SequenceReading]) -> float:
    """log P(data) under the tables of a network or HMM, with gaps summed out; −∞ if a case is impossible."""
    model = as_model(model)
    refuse_groups(model, "The log-likelihood", "Use `compare`, which leaves out whole groups.")
    model._point  # noqa: B018  (a model without tables is refused before any data is read)
    data = rereadable(data) if model.covariates else data
    model, reduction, summary, cases = reduced(model, data, **reading)
    if isinstance(model, Network) and model.links and not summary.gaps.keys() & set(model.covariates):
        model, reduction, _, cases = reduced(as_written(model), data, **reading)
    notice_of_single_steps(cases)
    if summary.gaps or isinstance(model, Network):  # hidden chains are exact, and dear to plan twice
        reduction.pieces.refuse_if_rough(model._point)
    return float(reduction.expected_counts(model._point)[0])


def _as_ml_sees_it(problem: Problem) -> Problem:
    """Of the prior's exponents, only the zeros count."""
    return replace(problem, prior=replace(problem.prior, alpha=np.sign(problem.prior.alpha)))


def _allowed(theta: Floats, problem: Problem) -> Floats:
    """A start with fixed rows as in the prior, and finite rows at their nearest candidates."""
    prior = problem.prior
    theta, parameters = np.split(theta, [problem.layout.n_cells])
    theta = np.where(prior.free[prior.row_of_cell], theta, prior.fixed)
    if (wrong := (theta > 0) & ~prior.possible).any():
        cell = problem.layout.describe_cell(int(np.argmax(wrong)))
        raise DirinetError(f"The start gives {cell!r} a probability, but the prior makes it impossible.")
    for row, finite in prior.finite.items():
        cells = prior.cells(row)
        theta[cells] = finite.candidates[np.argmin(np.abs(finite.candidates - theta[cells]).sum(axis=1))]
    return np.append(theta, parameters)
