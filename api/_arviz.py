"""A posterior as ArviZ reads it."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._answer import Answer
from dirinet._inputs import read_model_cases
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError, notify
from dirinet.core.posterior.fitted import Fitted
from dirinet.core.validate import Seed, generator, one_of
from dirinet.formats.arviz_tree import arviz_tree, case_groups, draws_group
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.answers import evaluate
from dirinet.learning.predictive import case_draws, prior_like
from dirinet.learning.solve import IMPORTED

if TYPE_CHECKING:
    import xarray as xr


class ArvizExport:
    _fitted: Fitted

    def to_arviz(
        self,
        *,
        by: str = "cell",
        answers: Any = None,
        data: Any = None,
        seed: Seed = None,
        **reading: Unpack[SequenceReading],
    ) -> "xr.DataTree":
        """The draws, as a tree for ArviZ.

        Parameters
        ----------
        by
            "cell" gives one variable, `theta`, over a dimension `cell` with labels like "S=F | H=T". "table"
            gives a variable `"P(X)"` for each table and `"coefficients(X)"` for each node, as in `to_pymc`.
            It adds the groups `prior`, `log_likelihood`, `observed_data` and `posterior_predictive`.
        answers
            Answers or their text, in a list or in a dict by name. Each becomes a variable beside the tables.
        data
            The cases for the last three groups, in place of the fitted ones, which a saved posterior does not
            keep.
        """
        from dirinet._trust import refuse_reading_without_data

        fitted, solution = self._fitted, self._fitted.solution
        one_of(by, ["cell", "table"], "value of `by`")
        refuse_reading_without_data(data, reading)
        rng, asked = generator(solution.entropy if seed is None else seed), _answers(fitted, answers)
        tree = arviz_tree(solution, by, {name: answer.draws for name, answer in asked.items()})
        if by == "table" and fitted.sampling.method != IMPORTED:
            prior = prior_like(solution, rng)
            before = {name: evaluate(answer._asked, prior).draws for name, answer in asked.items()}
            tree["prior"] = draws_group(prior, by, before)
        if data is not None:
            tree.update(_by_case(fitted, read_model_cases(fitted.model, data, **reading)[1], rng))
        elif by == "table":
            try:
                tree.update(_by_case(fitted, fitted.cases, rng))
            except DirinetError as error:
                notify(f"The tree has no log_likelihood, observed_data or posterior_predictive. {error}")
        return tree


def _answers(fitted: Fitted, answers: Any) -> dict[str, Answer]:
    if answers is None:
        return {}
    from dirinet._report import answers_to

    return answers_to(fitted, answers)


def _by_case(fitted: Fitted, cases: Cases | None, rng: np.random.Generator) -> dict[str, "xr.DataTree"]:
    if cases is None:
        raise DirinetError("This posterior does not hold its cases. Give them as `data`.")
    model, solution = fitted.model, fitted.solution
    return case_groups(solution, model, *case_draws(model, solution, cases, rng))
