"""The network of a model with a class, and cases in its codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.nodes.ordinal import Ordinal

COVARIANCES = {"diag": "diagonal covariances", "tied": "one covariance for all", "full": "full covariances"}


def class_network(
    columns: Network,
    name: str,
    states: Any,
    seconds: Mapping[str, str] | None = None,
    *,
    hidden: bool = False,
    covariance: str = "diag",
    covariates: Sequence[str] = (),
    ordinal: Sequence[str] = (),
) -> Network:
    """The class `name` as a child of the `covariates`, and a parent of all other `columns`.

    Some categorical ones have second parents. A number is normal in each class. With the "full" covariance it
    is regressed on the numbers before it, which gives every multivariate normal exactly once. With
    "tied" the classes share those slopes and variances. A class shifts an `ordinal` feature's cumulative
    log odds.
    """
    features = [feature for feature in columns.variables if feature != name and feature not in covariates]
    numbers = [feature for feature in features if feature in columns.numeric]
    others = {feature: (second,) for feature, second in (seconds or {}).items()}
    others |= {number: tuple(numbers[:i]) for i, number in enumerate(numbers) if covariance != "diag"}  # type: ignore[misc]
    nodes: dict[str, Node] = dict.fromkeys(numbers, Gaussian(by=[] if covariance == "tied" else [name]))
    nodes |= dict.fromkeys(ordinal, Ordinal())
    return Network(
        {
            name: tuple(covariates),
            **dict.fromkeys(covariates, ()),
            **{feature: (name, *others.get(feature, ())) for feature in features},
        },
        {**columns.declared_states, name: states},
        [name] if hidden else [],
        bins=columns.bins,
        numeric=columns.numeric,
        nodes=nodes | ({name: Logistic()} if covariates else {}),
        scales=columns.scales,
        reading=columns.reading,
    )


def unused_name(name: str, taken: Iterable[str]) -> str:
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name


def recoded(cases: Cases, old: Network, new: Network) -> Cases:
    """The cases in the codes of another network, which has their states. Its other variables are gaps."""
    if (old.variables, old.declared_states) == (new.variables, new.declared_states):
        return cases
    codes = np.full((len(new.variables), len(cases)), GAP, np.int16)
    numbers = np.full((len(new.numeric), len(cases)), np.nan)
    for name, line in zip(old.variables, cases.codes, strict=True):
        if name in new.numeric and cases.numbers is not None:
            codes[new._position(name)] = line
            numbers[new.numeric.index(name)] = cases.numbers[old.numeric.index(name)]
        elif name in new._index:
            codes[new._position(name)] = np.append(places_of_states(old, new, name), GAP)[line]
    return replace(cases, codes=codes, numbers=numbers if new.numeric else None)


def places_of_states(old: Network, new: Network, name: str) -> Ints:
    return np.array([new._code(name, state) for state in old.states(name)], np.int16)
