"""`Posterior`: the public front of a fit. The work is in the modules that it calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from dirinet import _tables
from dirinet._answer import Answer
from dirinet._arviz import ArvizExport
from dirinet._decisions import PosteriorDiagnosis
from dirinet._frames import coefficient_grid, coefficient_records
from dirinet._inputs import as_model, as_network, raise_impossible, read_model_cases, reduced
from dirinet._prediction import Predictions
from dirinet._progress import shows_progress
from dirinet._sequences.posterior import SequenceAnswers
from dirinet.analytic.mixture import mixture_of
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError, issue, listing, notify
from dirinet.core.labels import label
from dirinet.core.network.model import Network
from dirinet.core.priors.pools import no_closed_form
from dirinet.core.validate import Seed, generator, non_negative
from dirinet.formats.sequences import SequenceReading
from dirinet.formats.tables import rereadable
from dirinet.learning import fitting
from dirinet.learning.covariates import covariates_alone, has_complete_links
from dirinet.learning.em import notices_about
from dirinet.learning.evidence import log_evidence
from dirinet.learning.exact import solution_of
from dirinet.learning.groups import for_groups, for_reading, refuse_groups
from dirinet.learning.solve import checked_sampling, refuse_if_imported
from dirinet.posterior.block_plan import SolutionPlan, plan_of
from dirinet.posterior.fitted import Evidence, Fitted
from dirinet.posterior.matching import theta_in
from dirinet.posterior.solution import Solution
from dirinet.questions.agreement import disagreement_at, is_refused
from dirinet.questions.groups import about_group
from dirinet.reports.page import Graph, Lazy, Part, remarks
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from dirinet._effect import Effect
    from dirinet._effects import Effects
    from dirinet.reports.trust.fit_check import FitCheck

_MOST_CELLS_SHOWN = 400


@shows_progress
class Posterior(PosteriorDiagnosis, Predictions, SequenceAnswers, ArvizExport, Result):
    """What is known about a model's tables after the data. Made by `fit` and `load`; it never changes."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._solution = fitted.solution

    # How it was made

    @cached_property
    def model(self) -> Any:
        """The `Network` or `HMM` that was fitted, with all its states and cut points."""
        return self._fitted.model

    @property
    def plan(self) -> SolutionPlan:
        """How each block of rows was solved: `.variables`, `.rows`, `.method`, `.reason`, `.memory_bytes`."""
        return plan_of(self._solution, self._fitted.summary.is_survey)

    @property
    def is_exact(self) -> bool:
        """Whether no block needed MCMC, and the data has no survey weights."""
        return self._fitted.is_exact

    @property
    def converged(self) -> bool:
        """False if a sampler stopped with poor diagnostics."""
        return self._fitted.converged

    @property
    def notes(self) -> tuple[str, ...]:
        """Assumptions and warnings."""
        return self._fitted.notes

    # The tables

    def table(self, name: str, *, prob: float = 0.95) -> "pd.DataFrame":
        """A frame indexed by (parents..., variable): mean, sd, an equal-tailed interval, and count.

        With gaps, `count` is the expected number of cases. `.attrs["prior_only"]` lists rows with no data.
        A node whose family is all categorical gives the table that it implies, with no counts.
        """
        return self._noted(_tables.table_frame(self._holding(name), name, prob), name)

    def coefficients(self, name: str, *, prob: float = 0.95) -> "pd.DataFrame":
        """A node's coefficients by term, in the data's units: mean, sd and an equal-tailed interval."""
        return self._noted(_tables.coefficients_frame(self._holding(name), name, prob), name)

    def group_effects(self, name: str, *, prob: float = 0.95) -> "pd.DataFrame":
        """How far each fitted group lies from the usual one, in the units of a node's `coefficients`.

        A frame by (term, group): mean, sd and an equal-tailed interval. A group may be one person.
        """
        if not self.model._groups_of(name := self.model._family_name(name)):
            raise DirinetError(f"{name!r} has no effects for groups. Those come from a model's `groups`.")
        fitted = for_groups(self._fitted.whole, self.model.groups)
        return self._noted(_tables.effects_frame(fitted, name, prob), name)

    def _holding(self, name: str) -> Fitted:
        """A complete covariate is shown as it was written, without its links."""
        fitted = self._fitted
        if has_complete_links(fitted) and fitted.model._family_name(name) in fitted.network.links:
            return replace(fitted, solution=covariates_alone(fitted))
        return fitted

    def _noted(self, frame: "pd.DataFrame", name: str) -> "pd.DataFrame":
        for note in disagreement_at(self._fitted, repr(name), self._solution.layout.places(name)):
            notify(note)
            frame.attrs["notes"] = (note,)
        return frame

    def exponents(self, name: str) -> "pd.Series":
        """The exponents of a table whose posterior is Dirichlet; NaN on fixed rows."""
        solution = self._holding(name).solution
        return _tables.exponents(solution, solution.layout.table(name))

    def candidates(self, name: str) -> "pd.DataFrame":
        """The prior and posterior probability of each candidate `p` in a table's finite rows."""
        return self._noted(_tables.candidates_frame(self._solution, self._solution.layout.table(name)), name)

    def mean_network(self) -> Network:
        """The Bayesian estimates, with each row's strength: the Dirichlet total that has its variance.

        The posterior of an `HMM` gives an `HMM` here and in `mode_network`.
        """
        issue(disagreement_at(self._fitted, "the mean tables"))
        return fitting.mean_model(self._fitted)

    def mode_network(self) -> Network:
        """The MAP estimates. With gaps, the mode that EM reaches from the mean."""
        from dirinet.learning.em import maximize

        refuse_if_imported(self._fitted, "Finding the mode")
        refuse_groups(self.model, "The mode", "Use `mean_network`.")
        if self._fitted.problem.prior.pools:
            raise DirinetError(no_closed_form("The mode is not defined"))
        optimum = maximize(self._fitted.problem, "map", generator(0), start=self._solution.mean_theta)
        self._fitted.problem.data.pieces.refuse_if_rough(self._solution.layout.point_of(optimum.point.whole))
        for notice in notices_about(optimum, self._fitted.problem):
            notify(notice)
        return self.model._with_theta(optimum.point.whole)

    def log_density(self, network: Network) -> float:
        """The log posterior density at a network's tables; a finite row contributes its probability."""
        from dirinet.learning.exact import exact_posterior, log_density

        refuse_if_imported(self._fitted, "The posterior density")
        refuse_groups(self.model, "The posterior density", "To rank models, use `compare`.")
        if self._fitted.problem.prior.pools:
            raise DirinetError(no_closed_form("The density has no closed form"))
        exact = self._solution if self.is_exact else exact_posterior(self._fitted.problem, generator(0))
        return log_density(exact, theta_in(as_model(network), self.model, "the network"))

    def log_marginal_likelihood(self, *, method: str = "auto", seed: Seed = None) -> Evidence:
        """log P(D) of the cases in their order: `.value`, `.error` (0 when exact), `.method`, any `.caveat`.

        "auto" is exact where it can be, anneals other tables, and bridges other nodes. The others are
        "exact", "sequential" (exact, case by case), "ais", and the quick approximations "cheeseman-stutz" and
        "bic".
        """
        refuse_if_imported(self._fitted, "The marginal likelihood")
        return log_evidence(self._fitted, method, generator(seed))

    # Answers

    @overload
    def query(
        self, event: Mapping[Any, Any], given: Any = None, do: Any = None, *, step: int | None = None
    ) -> Answer: ...

    @overload
    def query(self, event: str, given: Any = None, do: Any = None, *, step: int | None = None) -> Any: ...

    def query(self, event: Any, given: Any = None, do: Any = None, *, step: int | None = None) -> Any:
        """P(event | given, do(...)), with its uncertainty: an `Answer`.

        Each part is a dict from variables to states, where a list of states means any of them. In `given`,
        a dict of numbers by state is a likelihood finding. A numeric variable takes a number, or a range such
        as "<2500" or (20, 30). `event` may also be the whole question as text: "lung=yes | xray=yes,
        do(smoke=no)". With no state, as in "lung | xray=yes", it gives `beliefs`.

        Over time, the question is about one `step` of a new sequence, from 1. Earlier values are "lag(y)" and
        so on, and an intervention is kept up from the first step.
        """
        return self._at(step)._query(event, given, do)

    def effect(
        self,
        outcome: Any,
        treatment: Any,
        population: str = "all",
        given: Any = None,
        *,
        data: Any = None,
        step: int | None = None,
        **reading: Unpack[SequenceReading],
    ) -> "Effect":
        """The risk or mean under each of two treatments, averaged over the sample's own covariates.

        The result has the answers `.treated`, `.control`, `.difference`, `.ratio` and `.odds_ratio`, which a
        model of who was treated corrects for a wrong model of the outcome; `.uncorrected`; the tables
        `.balance` and `.overlap`; and `.confounding()`. It is causal only if the graph is right.

        Parameters
        ----------
        outcome
            An event, such as {"death": 1} or "weight<2500"; or the name of a numeric variable.
        treatment
            {name: (treated, control)}, or "name=treated,control".
        population
            "all", "treated" or "control".
        given
            A subgroup, by states, ranges or values of variables that the treatment does not affect.
        data
            A target population to average over, in place of the fitted cases. It needs only the covariates.
        step
            For a `Dynamic`, that of the outcome, from 1. The treatment is kept up from the first step.
        """
        from dirinet._effect import effect

        return effect(self._fitted, outcome, treatment, population, given, data, step, **reading)

    def effects(self, outcome: Any, treatment: Any, *arguments: Any, **options: Any) -> "Effects":
        """The `effect` of each level of a treatment against each earlier one. The other arguments are its.

        `treatment` is a variable's name; or {name: levels}, or "name=a,b,c".
        """
        from dirinet._effects import Effects
        from dirinet.questions.effects.contrast import pairs_in

        pairs = pairs_in(self._at(options.get("step"))._draws.network, treatment)
        if options.get("data") is not None:
            options["data"] = rereadable(options["data"])
        return Effects(
            {
                tuple(map(label, *pair.values())): self.effect(outcome, pair, *arguments, **options)
                for pair in pairs
            }
        )

    def simulate(
        self, n: int, *, seed: Seed = None, given: Any = None, do: Any = None, include_hidden: bool = False
    ) -> "pd.DataFrame":
        """`n` cases from the `mean_network`. Each is from a new group, unless a fitted one is given."""
        fitted, given, do = about_group(self._fitted, given, do)
        network = as_network(Posterior(fitted).mean_network())
        return network.simulate(n, seed=seed, given=given, do=do, include_hidden=include_hidden)

    def check_fit(
        self,
        data: Any = None,
        *,
        replicates: int = 200,
        max_cases: int = 20_000,
        seed: Seed = None,
        **reading: Unpack[SequenceReading],
    ) -> "FitCheck":
        """Whether the model fits: missing arcs and terms, wrong shapes, surprising cases, and calibration.

        `data` is held-out cases, or the fitted ones if the posterior does not hold them. Of more than
        `max_cases`, a random sample is used.
        """
        from dirinet._trust import check_fit

        return check_fit(self._fitted, data, replicates=replicates, max_cases=max_cases, seed=seed, **reading)

    # More data

    def update(
        self,
        data: Any,
        *,
        fade: float = 1.0,
        method: str | None = None,
        seed: Seed = None,
        **reading: Unpack[SequenceReading],
    ) -> "Posterior":
        """The posterior after more cases: the same as fitting all of them at once.

        `fade` multiplies the weight of the old cases, so that a value below 1 moves them toward the prior.
        States and bins stay as first fitted, and so does the method unless another is named.
        """
        if np.ndim(fade) or non_negative(fade, "fade") > 1:
            raise DirinetError(f"fade must be a number from 0 to 1, not {fade!r}.")
        refuse_if_imported(self._fitted, "An update")
        asked = self._fitted.sampling
        sampling = checked_sampling(*asked._replace(method=method or asked.method))
        if reading.get("bins"):
            raise DirinetError("An update keeps the bins of the first fit. Leave `bins` out.")
        old = fitting.faded(self._fitted, float(fade))
        problem = old.problem
        cases: Cases | None
        if old.model.groups:
            model, cases, summary = read_model_cases(for_reading(old.model), data, **reading)
        else:
            possible = problem.prior.possible
            model, reduction, summary, cases = reduced(old.model, data, lambda _: possible, **reading)
            if not (problem := replace(problem, data=reduction)).is_possible:
                raise_impossible(model, data, cases, possible, **reading)
        more = old._replace(model=model, problem=problem, summary=summary, cases=cases)
        return announced(fitting.learn_from_all([old, more], sampling, generator(seed)))

    def merge(self, other: "Posterior", *, seed: Seed = None) -> "Posterior":
        """The posterior given the cases of both, which must have the same model and prior."""
        if not isinstance(other, Posterior):
            raise DirinetError(
                f"Only another Posterior can be merged, not {other!r:.60}. For data, use `update`."
            )
        return announced(fitting.merged([self._fitted, other._fitted], generator(seed)))

    # Output

    def report(
        self,
        path: PathLike,
        *,
        questions: Any = (),
        title: str | None = None,
        data: Any = None,
        check_fit: bool = True,
        sensitivity: bool = True,
        cases: bool = False,
        seed: Seed = None,
        **reading: Unpack[SequenceReading],
    ) -> None:
        """Write one offline HTML page, which opens with the answers to `questions`.

        `questions` are answers, effects or text, in a list or in a dict by title. `data` is as in
        `check_fit`. `check_fit=False` and `sensitivity=False` leave out those analyses, which take most of
        the time. The page holds no individual case, unless `cases=True` adds the surprising ones, residuals
        and some sequences.
        """
        from dirinet._report import write_report

        write_report(
            self._fitted,
            path,
            questions=questions,
            title=title,
            data=data,
            check_fit=check_fit,
            sensitivity=sensitivity,
            cases=cases,
            seed=seed,
            **reading,
        )

    def save(self, path: PathLike) -> None:
        """Write a netCDF file, which `load` and ArviZ open, and which holds no individual case.

        Cases that `update`, `effect` or the checks need go beside it: in study.cases.nc, for study.nc.
        """
        from dirinet.checks.identification import model_identification
        from dirinet.formats.posterior_file import save_fitted

        save_fitted(path, self._fitted, model_identification(self._fitted))

    @property
    def _title(self) -> str:
        return f"Posterior of {self.model!r}"

    def _parts(self, prob: float | None = None, names: Sequence[str] | None = None) -> list[Part]:
        """With a `prob`, text has the tables too: those of `names`, or else all."""
        parts: list[Part] = [f"Data: {self._fitted.summary}.", f"Prior: {self._fitted.prior_name}."]
        how = "exact" if self._fitted.exactness == "exact" else "approximate"
        parts.append(f"Plan: {self.plan.brief}. The posterior is {how}.")
        parts += remarks(self.notes)
        if prob is None:
            return [*parts, Lazy(lambda: [Graph(self.model._repr_html_()), *self._grids(0.95, None)])]
        if self.is_exact:
            parts.append(f"Log marginal likelihood: {self.log_marginal_likelihood()}.")
        return [*parts, *self._grids(prob, names)]

    def _grids(self, prob: float, names: Sequence[str] | None) -> Iterator[Part]:
        layout = self._solution.layout
        tables, nodes, withheld = self._shown(names)
        where = "see them by name (--table NAME), or in a report"
        if not names and layout.n_cells > _MOST_CELLS_SHOWN:
            yield f"The tables have {layout.n_cells:,} cells: {where}."
            tables = {}
        if not names and (size := layout.size - layout.n_cells) > _MOST_CELLS_SHOWN:
            yield f"The nodes have {size:,} coefficients: {where}."
            nodes = {}
        if covariates := [name for name in self.model.covariates if not names and name in tables | nodes]:
            yield f"The covariates' own figures ({listing(covariates)}) are left out: {where}."
            tables = {name: own for name, own in tables.items() if name not in covariates}
            nodes = {name: own for name, own in nodes.items() if name not in covariates}
        if withheld:
            yield f"Not shown, since the chains disagree: {listing(withheld)}. To see them, give --draws."
        if tables or nodes:
            yield f"Intervals are {100 * prob:g}% and equal-tailed."
        yield from (_tables.table_grid(own, own.layout.table(name), prob) for name, own in tables.items())
        for name, own in nodes.items():
            yield coefficient_grid(own.layout.node(name), _tables.coefficient_columns(own, name, prob))

    def _shown(
        self, names: Sequence[str] | None
    ) -> tuple[dict[str, Solution], dict[str, Solution], list[str]]:
        """The tables and the nodes, each with the posterior that holds it; and those that are withheld."""
        layout = self._solution.layout
        asked = list(map(self.model._family_name, names or [*layout.names, *(n.name for n in layout.nodes)]))
        withheld = [] if self.converged else [n for n in asked if is_refused(self._fitted, layout.places(n))]
        shown = {name: self._holding(name).solution for name in asked if name not in withheld}
        tables = {name: own for name, own in shown.items() if layout.has_table(name)}
        return tables, {name: own for name, own in shown.items() if name not in tables}, withheld

    def _as_dict(self, prob: float = 0.95, names: Sequence[str] | None = None) -> dict[str, Any]:
        tables, nodes, _ = self._shown(names)
        return {
            "data": vars(self._fitted.summary),
            "prior": self._fitted.prior_name,
            "is_exact": self.is_exact,
            "converged": self.converged,
            "plan": list(self.plan),
            "notes": self.notes,
            "log_marginal_likelihood": self.log_marginal_likelihood() if self.is_exact else None,
            "prob": prob,
            "interval": "equal-tailed",
            "tables": {n: _tables.table_records(own, own.layout.table(n), prob) for n, own in tables.items()},
            "coefficients": {
                n: coefficient_records(own.layout.node(n), _tables.coefficient_columns(own, n, prob))
                for n, own in nodes.items()
            },
        }


def announced(fitted: Fitted) -> Posterior:
    """The posterior of a new fit, whose warnings are issued."""
    issue(fitted.notes)
    return Posterior(fitted)


def load(path: PathLike) -> Posterior:
    """Open a posterior that `Posterior.save` wrote, in this or any earlier version."""
    from dirinet.formats.posterior_file import ClosedForms, load_fitted

    return Posterior(load_fitted(path, ClosedForms(solution_of, mixture_of, for_groups)))
