"""The cases that a posterior was fitted to, as an effect needs them."""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import Cases
from dirinet.engine.data.simulation import blank_cases
from dirinet.posterior.fitted import Fitted
from dirinet.questions.effects.contrast import Contrast
from dirinet.questions.effects.sample import Grouping, Source
from dirinet.questions.time.unrolled import Unrolled, first_steps


def study_of(fitted: Fitted, contrast: Contrast) -> Source | None:
    """None if the posterior does not hold them."""
    whole = fitted.whole
    if fitted.cases is None or whole.cases is None:
        cases = _counted(fitted, contrast)
        return None if cases is None else Source(cases, fitted.summary.is_survey)
    model = whole.model
    firsts = first_steps(whole.cases)
    groupings = tuple(
        Grouping(model._axes(name)[-1], whole.cases.codes[model._position(name), firsts].astype(int))
        for name in model._groupings
    )
    network = contrast.network
    cases = network.cases(fitted.cases) if isinstance(network, Unrolled) else fitted.cases
    return Source(cases, fitted.summary.is_survey, groupings)


def _counted(fitted: Fitted, contrast: Contrast) -> Cases | None:
    """From the counts of a table that shows the covariates and the treatment, and if possible the outcome."""
    network = contrast.network
    if isinstance(network, Unrolled):
        return None
    graph = network._graph
    problem = fitted.problem
    needed = {contrast.treatment, *contrast.covariates, *contrast.subgroup.variables}
    for v in sorted(np.flatnonzero(graph.nodes < 0), key=lambda v: v not in contrast.outcome.variables):
        members = graph.family(v)
        table = problem.layout.table(network.variables[v])
        counts: Floats = problem.data.counts[table.cells]
        is_tied = any(network.variables[v] in group for group in network.tied)
        if needed.issubset(members) and np.isclose(counts.sum(), problem.data.n_cases) and not is_tied:
            cases = blank_cases(network, len(used := np.flatnonzero(counts)))
            cases.codes[members] = np.unravel_index(used, table.shape)
            return replace(cases, weights=counts[used])
    return None
