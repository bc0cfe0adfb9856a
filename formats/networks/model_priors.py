"""The priors that a model file gives to tables and rows."""

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, Hierarchical, RowPrior, Selector
from dirinet.core.validate import positive
from dirinet.formats.networks.model_schema import Label, PriorKeys, Sharing, Variable
from dirinet.formats.networks.source import prefixed


def state_label(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else label(value)


def priors_in(name: str, entry: Variable) -> dict[Selector, RowPrior]:
    priors = {} if (whole := _prior(entry)) is None else {Selector(name): whole}
    for i, row in enumerate(entry.rows or (), start=1):
        with prefixed(f"Entry {i} of `rows`:"):
            selector = Selector(
                name, tuple((label(key), state_label(state)) for key, state in row.given.items())
            )
            if (prior := _prior(row)) is None:
                raise DirinetError(
                    "It has no prior. Add `alpha`, `mean` with `ess`, `fixed` or `candidates`."
                )
            if selector in priors:
                raise DirinetError(f"{str(selector)!r} has a prior already.")
            priors[selector] = prior
    return priors


def _prior(keys: PriorKeys) -> RowPrior | None:
    kinds = ("alpha", "mean", "fixed", "candidates", "hierarchical")
    given = [kind for kind in kinds if getattr(keys, kind) is not None and getattr(keys, kind) is not False]
    if len(given) > 1:
        raise DirinetError(f"The keys {listing(given)} are different priors. Keep one.")
    if (keys.mean is None) != (keys.ess is None):
        raise DirinetError("`mean` and `ess` go together: the expected row, and how many cases it is worth.")
    if keys.weights is not None and keys.candidates is None:
        raise DirinetError("`weights` are the prior probabilities of `candidates`, which are not given.")
    if keys.alpha is not None:
        return Dirichlet(keys.alpha)
    if keys.mean is not None:
        return Dirichlet.around(keys.mean, positive(keys.ess, "`ess`"))
    if keys.fixed is not None:
        return Fixed(keys.fixed)
    if keys.candidates is not None:
        return Candidates(keys.candidates, keys.weights)
    if isinstance(keys.hierarchical, Sharing):
        return Hierarchical(**keys.hierarchical.model_dump(exclude_none=True))
    return Hierarchical() if keys.hierarchical else None
