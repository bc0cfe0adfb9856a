"""The best tables for a prepared problem, with the figures and notes that belong with them."""

from typing import Any, NamedTuple

import numpy as np

from dirinet.core.errors import Note
from dirinet.core.network.model import Network
from dirinet.learning.covariates import note_on
from dirinet.learning.em import Optimum, maximize, notices_about
from dirinet.learning.identifiability import Identification, identification_notes, identification_of
from dirinet.posterior.fitted import MISSING_AT_RANDOM, Prepared


class Estimated(NamedTuple):
    """To `estimate`, what `Fitted` is to `fit`."""

    prepared: Prepared
    method: str
    optimum: Optimum
    identification: Identification

    @property
    def model(self) -> Any:
        """With the estimated tables."""
        return self.prepared.model._with_theta(self.optimum.point.whole)

    @property
    def notes(self) -> tuple[str, ...]:
        model, problem, _, summary, _, chosen = self.prepared
        notes = [*chosen, *summary.notes, *([MISSING_AT_RANDOM] if summary.gaps else [])]
        if isinstance(model, Network) and model.links:
            notes.append(note_on(model.links))
        if ways := problem.data.pieces.approximations:
            notes.append(
                "The estimate and its log-likelihood are approximate: some gaps around a regression are "
                f"integrated out by {' and by '.join(sorted(ways))}."
            )
        objectives = self.optimum.objectives
        if problem.free_nodes and (aside := np.isneginf(objectives).sum()):
            notes.append(
                f"{aside} of {len(objectives)} starts were set aside, since a variance collapsed on tied "
                "values, a class had too few cases, or a coefficient ran off to infinity."
            )
        warnings = [*notices_about(self.optimum, problem), *identification_notes(self.identification)]
        return (*notes, *map(Note, warnings))


def estimated(prepared: Prepared, method: str, rng: np.random.Generator, **options: Any) -> Estimated:
    """The options are those of `maximize`."""
    optimum = maximize(prepared.problem, method, rng, **options)
    prepared.problem.data.pieces.refuse_if_rough(prepared.problem.layout.point_of(optimum.point.whole))
    found = identification_of(prepared.problem)
    return Estimated(prepared, method, optimum, found.without_priors if method == "ml" else found)
