"""A posterior as ArviZ reads it."""

from typing import TYPE_CHECKING, Any, Unpack

from dirinet._inputs import read_model_cases
from dirinet._progress import shows_progress
from dirinet.core.errors import DirinetError, issue, notify
from dirinet.core.labels import position
from dirinet.core.validate import Seed, generator, one_of
from dirinet.formats.arviz_tree import (
    case_groups,
    likelihood_by_group,
    log_prior_group,
    parameter_groups,
    readable_form,
)
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.groups import as_seen_by
from dirinet.learning.solve import IMPORTED
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import evaluate
from dirinet.questions.predictive import case_draws, log_priors, model_variables, prior_like
from dirinet.questions.whole_groups import group_likelihoods

if TYPE_CHECKING:
    import xarray as xr


@shows_progress
class ArvizExport:
    _fitted: Fitted

    def to_arviz(
        self,
        *,
        by: str | None = None,
        answers: Any = None,
        data: Any = None,
        target: Any = None,
        seed: Seed = None,
        **reading: Unpack[SequenceReading],
    ) -> "xr.DataTree":
        """The draws, as a tree for ArviZ, and for PyMC's functions on the model from `to_pymc`.

        Parameters
        ----------
        by
            "table" gives a variable `"P(X)"` for each table and `"coefficients(X)"` for each node, as in
            `to_pymc`. "cell" gives `theta` and `coefficients`, each along one dimension with labels like
            "S=F | H=T". The default is "table", unless there are more tables than `az.summary` can take.
        answers
            Answers or their text, in a list or in a dict by name. Each becomes a variable beside the tables.
        data
            The cases for `log_likelihood`, `observed_data` and `posterior_predictive`, in place of the fitted
            ones. False leaves those groups out.
        target
            A variable, to have those groups for it alone, given its parents. `az.loo_r2` needs that.
            With `groups`, `az.loo` then leaves out single cases, and otherwise whole groups of the first.
        """
        import xarray as xr

        from dirinet._report import answers_to
        from dirinet._trust import refuse_reading_without_data

        whole = self._fitted.within or self._fitted
        fitted = self._fitted if data is False else whole
        model = fitted.model
        solution = fitted.solution
        refuse_reading_without_data(None if data is False else data, reading)
        if model.groups and data is not None and data is not False:
            raise DirinetError("With groups, the tree takes only the fitted cases. Leave out `data`.")
        only = None if target is None else position(target, model.variables, "a variable of the model")
        rng = generator(solution.entropy if seed is None else seed)
        asked = answers_to(self._fitted, answers)
        stated = model_variables if model.groups == model._groupings else lambda _: []
        variables = stated(solution)
        by = readable_form(solution, variables) if by is None else by
        one_of(by, ["cell", "table"], "value of `by`")
        after = {name: answer.draws for name, answer in asked.items()}
        groups = parameter_groups(solution, by, after, variables)
        if fitted.sampling.method != IMPORTED:
            drawn = prior_like(whole.solution, rng)
            prior = as_seen_by(fitted, drawn)
            before = {n: evaluate(a._asked, as_seen_by(a._fitted, drawn)).draws for n, a in asked.items()}
            groups["prior"] = parameter_groups(prior, by, before, stated(prior))["posterior"]
            groups["log_prior"] = log_prior_group(solution, log_priors(solution))
        if data is not False:
            cases = fitted.cases if data is None else read_model_cases(model, data, **reading)[1]
            try:
                by_case, notes = case_draws(model, solution, cases, only, rng)
                issue(notes)
                groups |= case_groups(solution, model, *by_case)
                if model.groups and target is None:
                    values = group_likelihoods(fitted, model.groups[0], solution.log_theta())
                    groups["log_likelihood"] = likelihood_by_group(solution, model, values)
            except DirinetError as error:
                if data is not None or target is not None:
                    raise
                notify(f"The tree has no log_likelihood, observed_data or posterior_predictive. {error}")
        return xr.DataTree.from_dict({name: xr.Dataset(*group) for name, group in groups.items()})
