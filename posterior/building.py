"""From reduced data and a `prior=` argument to a problem."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Scale
from dirinet.core.nodes.gamma import Gamma
from dirinet.core.nodes.gaussian import Gaussian, LogNormal
from dirinet.core.sequences.data import Sequences
from dirinet.core.states import States
from dirinet.engine.data.case_inference import refuse_impossible
from dirinet.engine.data.reduction import Reduction
from dirinet.engine.filtering import refuse_impossible_sequence
from dirinet.posterior.problem import Problem
from dirinet.posterior.resolution import network_prior

RULED_OUT_BY_PRIOR = "the fixed rows and structural zeros of the prior"


def problem_for(
    model: Model, data: Reduction, prior: Any, cases: Cases | None, *, fill_undefined: bool = False
) -> tuple[Problem, str]:
    """The problem, whose `model` has its default priors settled, and a name for its prior.

    A case that the prior rules out is an error that names it.
    """
    rows, prior_name = network_prior(model, prior, fill_undefined=fill_undefined)
    if model.nodes:
        model = _with_priors_settled(_with_references(model, cases), data, cases)
        data = replace(data, pieces=data.pieces.under(model))
        of_nodes = (
            "as given for the nodes"
            if any("priors" in n.options for n in model.nodes.values())
            else "weak for the nodes"
        )
        prior_name = f"{prior_name} for the tables; {of_nodes}" if model._layout.tables else of_nodes
    problem = Problem(model._layout, rows, data, model.hidden)
    if not rows.possible.all() and not problem.is_possible:
        if cases is not None:
            name_the_impossible(model, cases, rows.possible, RULED_OUT_BY_PRIOR)
        raise ImpossibleData(rows.possible)
    return problem, prior_name


def name_the_impossible(model: Model, cases: Cases, possible: Bools, cause: str) -> int:
    """An error if some case or sequence needs a cell that is not `possible`."""
    if isinstance(cases, Sequences):
        refuse_impossible_sequence(model, cases, possible, cause)
        return 0
    return refuse_impossible(model, cases, possible, cause)


def _with_references(model: Model, cases: Cases | None) -> Model:
    """Coefficients are differences from the first state that has cases, unless some are given by name."""
    if cases is None or model.tables or any("priors" in node.options for node in model.nodes.values()):
        return model
    changed: dict[str, States] = {}
    for first in {axis.variable for node in model._layout.nodes for axis in node.axes if axis.states}:
        alike = [name for name in model.variables if model._alike[name] == first]
        codes = cases.codes[list(map(model._position, alike))]
        shown = np.unique(codes[(codes != GAP) & (cases.frequencies > 0)])
        states = model.declared_states[first]
        if len(shown) and states.reference not in shown and first not in model.hidden:
            changed |= dict.fromkeys(alike, States(states, states.is_ordered, int(shown[0])))
    return model.replace(states={**model.declared_states, **changed}) if changed else model


def _with_priors_settled(model: Model, data: Reduction, cases: Cases | None) -> Model:
    for name in model.numeric:
        if (
            isinstance(model._node_of[name], Gaussian | LogNormal | Gamma)
            and not model.scales.get(model._alike[name], Scale(0, 0)).spread
        ):
            raise DirinetError(
                f"The column {name!r} does not vary, or has no values, so it has no scale to set a prior "
                f"by. Leave it out, make it categorical, or give `scales={{{name!r}: (centre, spread)}}`."
            )
    observed = defaultdict(list)
    if cases is not None and cases.numbers is not None:
        for name, line in zip(model.numeric, cases.numbers, strict=True):
            observed[model._alike[name]].append(line[~np.isnan(line) & (cases.frequencies > 0)])
    nodes = dict(model.nodes)
    for node, own in zip(model._layout.nodes, data.statistics, strict=True):
        nodes[node.name] = node.settled(
            own, [np.concatenate([[], *observed[axis.variable]]) for axis in node.axes]
        )
    return model if nodes == dict(model.nodes) else model.replace(nodes=nodes)


class ImpossibleData(DirinetError):
    """Some case is impossible, and the cases are not at hand to say which."""

    def __init__(self, possible: Bools) -> None:
        super().__init__(f"The data is impossible under {RULED_OUT_BY_PRIOR}.")
        self.possible = possible
