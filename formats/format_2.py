"""Migrations from format 2, whose defaults were others. Each writes the old default into the document."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dirinet.core.labels import find, label
from dirinet.core.network.base import Model
from dirinet.core.nodes.poisson import Poisson

type Document = dict[str, Any]

_AT_A_STEP = re.compile(r"(?:lag|first)\((.*?)(?:,\s*[0-9]+)?\)", re.DOTALL)


def with_absent_states(model: Document, *, only_with_coefficients: bool) -> Document:
    """Wherever `absent` did not fit, a noisy-OR took the first state, and named its coefficients by that."""
    variables = dict(model.get("variables", {}))
    for name, entry in variables.items():
        node = _node(entry)
        if re.fullmatch("noisy[-_]?or", str(node.get("kind")), re.I) and (
            "coefficients" in entry or not only_with_coefficients
        ):
            variables[name] = entry | {"node": node | {"absent": dict(_absent(name, node, variables))}}
    return model | {"variables": variables} if variables else model


def _absent(name: str, node: Document, variables: Document) -> Iterator[tuple[str, Any]]:
    given = node.get("absent")
    child = _variable(name, variables)
    parents = variables[child].get("parents", ())
    for member in (*(parents if child == name else filter(variables.__contains__, parents)), child):
        states = variables.get(_variable(member, variables), {}).get("states")
        state = given.get(member) if isinstance(given, dict) else given
        if isinstance(states, list):
            fits = state is not None and (
                isinstance(given, dict) or find(state, list(map(label, states))) is not None
            )
            yield member, state if fits else states[0]
        elif isinstance(given, dict) and state is not None:
            yield member, state


def with_fitted_priors(model: Document) -> Document:
    """The model of a posterior, with the priors that it was fitted under, and steps that are 1 apart."""
    model = with_absent_states(model, only_with_coefficients=False)
    variables = dict(model.get("variables", {}))
    for name, entry in variables.items():
        node = _node(entry)
        if "sd" in node:
            variables[name] = entry | {"node": node | {"conjugate": True}}
        elif node.get("kind") == "noisy_or":
            variables[name] = entry | {"node": node | {"sparse": False}}
    if "time" in (sequences := model.get("sequences", {})) and "schedule" not in sequences:
        model = model | {"sequences": sequences | {"spacing": 1}}
    return model | {"variables": variables} if variables else model


def with_poisson_priors[M: Model](model: M) -> M:
    """Each rate was worth one event at the variable's mean."""
    counts = {
        name: replace(node, default=(1.0, 1 / (model._axes(name)[-1].scale.centre or 1.0)))
        for name, node in model.nodes.items()
        if isinstance(node, Poisson) and name not in model._owner
    }
    return model.replace(nodes={**model.nodes, **counts}) if counts else model


def _node(entry: Any) -> Document:
    node = entry.get("node") if isinstance(entry, dict) else None
    return node if isinstance(node, dict) else {"kind": node}


def _variable(name: str, variables: Document) -> str:
    stepped = _AT_A_STEP.fullmatch(name)
    return stepped[1] if stepped and stepped[1] in variables else name
