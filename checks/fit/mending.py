"""Fitting a model again, with the curves and interactions that its regressions lack."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from dirinet.checks.fit.samples import completed, node_values, sampled
from dirinet.core.data.cases import GAP
from dirinet.core.nodes.predictor import Additive
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.choice import MOST_CASES, with_terms
from dirinet.learning.fitting import faded, learn
from dirinet.learning.groups import for_groups
from dirinet.learning.solve import refuse_if_imported
from dirinet.learning.terms import candidate_terms
from dirinet.posterior.caching import once_for_each
from dirinet.posterior.fitted import Fitted

type Mended = tuple[Fitted | None, Mapping[str, list[str]]]


def with_needed_terms(fitted: Fitted, names: tuple[str, ...]) -> tuple[Fitted, Mapping[str, list[str]]]:
    """The posterior, and by node the terms that were added. It is the same one each time."""
    if names not in (kept := _kept(fitted)):
        kept[names] = _mended(fitted, names)
    mended, added = kept[names]
    return mended or fitted, added


@once_for_each
def _kept(fitted: Fitted) -> dict[tuple[str, ...], Mended]:
    return {}


def _mended(fitted: Fitted, names: tuple[str, ...]) -> Mended:
    whole = fitted.whole
    assert whole.cases is not None
    model = whole.model
    graph = model._graph
    layout = whole.solution.layout
    rng = np.random.default_rng([whole.solution.entropy, 10])
    cases = sampled(whole, whole.cases, MOST_CASES, rng)
    nodes = dict(model.nodes)
    added = {}
    for at in sorted(set(map(layout.node_index, names))):
        node = layout.nodes[at]
        if not candidate_terms(node):
            continue
        if any((cases.codes[graph.family(f)] == GAP).any() for f in np.flatnonzero(graph.nodes == at)):
            (cases,) = completed(model, whole.solution, cases, 1, rng)
        written = node.node.options.get("terms", ())
        found = with_terms(node, node_values(model, at, cases)).node.options.get("terms", ())
        if more := [term for term in found if term not in written]:
            added[node.name] = more
            nodes[node.name] = replace(cast(Additive, node.node), terms=(*written, *more))
    if not added:
        return None, added
    refuse_if_imported(fitted, f"This effect needs the terms {added}, and adding them")
    model = model.replace(nodes=nodes)
    problem = replace(whole.problem, layout=model._layout, data=reduce_cases(model, whole.cases))
    mended = learn(faded(whole)._replace(model=model, problem=problem), whole.sampling, rng)
    return for_groups(mended.whole, fitted.model._groupings) if model.groups else mended, added
