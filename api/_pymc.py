"""`to_pymc`: the learning problem as a PyMC model."""

from typing import TYPE_CHECKING, Any, Unpack

from dirinet._inputs import prepare_any
from dirinet.analytic.exact import refuse_contradicted_candidates
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.validate import one_of
from dirinet.formats.sequences import SequenceReading

if TYPE_CHECKING:
    import pymc as pm


def to_pymc(
    model: Any, data: Any, *, prior: Any = None, form: str = "compact", **reading: Unpack[SequenceReading]
) -> "pm.Model":
    """The `pm.Model` whose posterior `fit` gives, to inspect, sample or extend.

    In both forms the table of `X` is the variable `"P(X)"`, with its parents' axes first. Its dimensions
    are named `"states(A)"` and labelled by state.

    Parameters
    ----------
    model, data, prior
        As for `fit`.
    form
        "compact" has one Dirichlet and one Multinomial for all the rows with the same number of states, and
        sums gaps out by elimination. It scales to large networks and data. "plain" is the textbook's meta
        network: one Dirichlet for each table, and one Categorical for each variable over the raw cases.
    """
    one_of(form, ["compact", "plain"], "form")
    prepared = prepare_any(model, data, prior, **reading)
    refuse_contradicted_candidates(prepared.problem)
    if form == "compact":
        from dirinet.models.compact import compact_model

        return compact_model(prepared.problem)
    if not isinstance(prepared.model, Network):
        raise DirinetError('The plain model is for networks. For an HMM, use form="compact".')
    if prepared.cases is None:
        raise DirinetError(
            f"The plain model holds every case, and {prepared.summary.rows:,} are too many. "
            'Use form="compact".'
        )
    from dirinet.models.plain import plain_model

    return plain_model(prepared.model, prepared.problem.prior, prepared.cases)
