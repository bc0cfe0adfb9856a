"""`to_pymc` and `from_arviz`: the learning problem as a PyMC model, and its draws as a posterior."""

from typing import TYPE_CHECKING, Any, Unpack

from dirinet._inputs import prepare_any
from dirinet._posterior import Posterior, announced
from dirinet._progress import shows_progress
from dirinet.core.validate import generator, one_of
from dirinet.formats.sequences import SequenceReading
from dirinet.learning.exact import refuse_contradicted_candidates

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


def to_pymc(
    model: Any, data: Any, *, prior: Any = None, form: str = "compact", **reading: Unpack[SequenceReading]
) -> "pm.Model":
    """The `pm.Model` whose posterior `fit` gives, to inspect, sample or extend.

    In both forms the table of `X` is the variable `"P(X)"`, with its parents' axes first. Its dimensions
    are named `"states(A)"` and labelled by state. A node is the vector `"coefficients(X)"`, in the data's
    units, along `"term(X)"`. The likelihood reads those variables, so `pm.do` can replace any of them.

    Parameters
    ----------
    model, data, prior
        As for `fit`.
    form
        "compact" has one Dirichlet for all the rows with the same number of states, and one observed
        variable, `"cases"`, whose gaps are summed out by elimination. It scales to large networks and data.
        "plain" is the textbook's meta network: one Dirichlet for each table, and one observed distribution
        for each variable. It is for networks only.
    """
    one_of(form, ["compact", "plain"], "form")
    prepared = prepare_any(model, data, prior, **reading)
    refuse_contradicted_candidates(prepared.problem)
    from dirinet.learning.stated import stated_model

    return stated_model(prepared, form)


@shows_progress
def from_arviz(tree: "xr.DataTree", model: "pm.Model", *, align: bool | None = None) -> Posterior:
    """A `Posterior` from your own draws of a model that `to_pymc` made, also after you have changed it.

    It answers questions, predicts, reports and saves. What needs the prior and likelihood themselves, such as
    `update` or a marginal likelihood, is refused.

    Parameters
    ----------
    tree
        What `pm.sample` returned. Its variables `"P(X)"` and `"coefficients(X)"` are read.
    model
        The model that was sampled. A table that `pm.do` set is read from it.
    align
        Whether to align interchangeable labels of hidden variables. By default they are aligned unless the
        model has gained or lost a random variable or a potential, which may have given them a meaning.
    """
    from dirinet.learning.imported import imported_fit

    return announced(imported_fit(tree, model, align, generator(0)))
