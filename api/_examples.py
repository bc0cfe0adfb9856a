"""Small published data sets and networks, restated as figures with their credit."""

import itertools
from typing import Any

from dirinet._network import Network
from dirinet.core.validate import one_of

TITANIC = "Class -> Survived, Sex -> Survived, Age -> Survived"

# (died, survived) for girls, women, boys and men. From R. J. M. Dawson, "The 'Unusual Episode' Data
# Revisited", Journal of Statistics Education 3(3), 1995, as tabulated in R's `Titanic`.
_ABOARD = {
    "1st": [(0, 1), (4, 140), (0, 5), (118, 57)],
    "2nd": [(0, 13), (13, 80), (0, 11), (154, 14)],
    "3rd": [(17, 14), (89, 76), (35, 13), (387, 75)],
    "Crew": [(0, 0), (3, 20), (0, 0), (670, 192)],
}

# 1,000 sweets from two bags that were mixed. From Russell and Norvig, "Artificial Intelligence: A Modern
# Approach", 2nd edition, section 20.3.
_SWEETS = {"Flavour": ["cherry", "lime"], "Wrapper": ["red", "green"], "Hole": ["yes", "no"]}
_SWEET_COUNTS = [273, 93, 104, 90, 79, 100, 94, 167]


def titanic_counts() -> dict[str, list[Any]]:
    """Columns Class, Sex, Age, Survived and Freq."""
    rows = itertools.product(_ABOARD, ["Female", "Male"], ["Child", "Adult"], ["No", "Yes"])
    columns: dict[str, list[Any]] = dict(
        zip(["Class", "Sex", "Age", "Survived"], map(list, zip(*rows, strict=True)), strict=True)
    )
    return columns | {"Freq": [n for groups in _ABOARD.values() for pair in groups for n in pair]}


def two_bags() -> tuple[Network, dict[str, list[Any]]]:
    """The model with its hidden Bag, and columns Flavour, Wrapper, Hole and Freq."""
    model = Network([("Bag", name) for name in _SWEETS], {"Bag": 2, **_SWEETS}, hidden=["Bag"])
    rows = zip(*itertools.product(*_SWEETS.values()), strict=True)
    return model, {**dict(zip(_SWEETS, map(list, rows), strict=True)), "Freq": list(_SWEET_COUNTS)}


def asia() -> Network:
    """From Lauritzen and Spiegelhalter, Journal of the Royal Statistical Society B 50(2), 1988."""
    structure = (
        "[asia][tub|asia][smoke][lung|smoke][bronc|smoke][either|lung:tub][xray|either][dysp|bronc:either]"
    )
    chances: dict[str, list[float]] = {
        "asia": [0.01],
        "tub": [0.05, 0.01],
        "smoke": [0.5],
        "lung": [0.1, 0.01],
        "bronc": [0.6, 0.3],
        "either": [1, 1, 1, 0],
        "xray": [0.98, 0.05],
        "dysp": [0.9, 0.8, 0.7, 0.1],
    }
    tables = {name: [[p, round(1 - p, 2)] for p in column] for name, column in chances.items()}
    return Network(structure, dict.fromkeys(chances, ("yes", "no")), tables=tables)


_TABLES = {"titanic": titanic_counts, "two_bags": lambda: two_bags()[1]}
_NETWORKS = {"asia": asia}


def example(name: str) -> Any:
    """A small published data set, as a pandas frame whose column Freq counts the cases; or a network."""
    if one_of(name, [*_TABLES, *_NETWORKS], "example") in _NETWORKS:
        return _NETWORKS[name]()
    import pandas as pd

    return pd.DataFrame(_TABLES[name]())
