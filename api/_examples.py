"""Small published data sets and networks, restated as figures with their credit."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dirinet.core.network.model import Network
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


# 1,841 men, by six risk factors for coronary disease. From Reinis and others, as tabulated in R's bnlearn.
_RISKS = {
    **{name: ["no", "yes"] for name in ("Smoking", "M. Work", "P. Work")},
    "Pressure": ["<140", ">140"],
    "Proteins": ["<3", ">3"],
    "Family": ["neg", "pos"],
}
_WORKERS = [
    *(44, 5, 23, 7, 35, 4, 24, 4, 129, 9, 50, 9, 109, 14, 51, 5),
    *(112, 21, 70, 14, 80, 11, 73, 13, 12, 1, 7, 2, 7, 5, 7, 4),
    *(107, 7, 32, 3, 12, 3, 25, 0, 145, 17, 80, 16, 67, 17, 63, 14),
    *(0, 9, 66, 14, 33, 8, 57, 11, 23, 4, 13, 3, 9, 2, 16, 4),
]

# 409 lizards, by their perches. From Schoener, as tabulated in R's bnlearn.
_PERCHES = {"Species": ["Distichus", "Sagrei"], "Diameter": ["narrow", "wide"], "Height": ["high", "low"]}
_LIZARDS = [73, 61, 70, 41, 86, 32, 35, 11]

# 118 slides, by whether each of seven pathologists saw carcinoma (1 is no, 2 is yes). From Agresti, as
# tabulated in R's poLCA.
_SLIDES = {
    **{"1111111": 34, "1111211": 2, "1211111": 6, "1211112": 1, "1211211": 4, "1211212": 5, "2111111": 2},
    **{"2121212": 1, "2211111": 2, "2211112": 1, "2211211": 2, "2211212": 7, "2211222": 1, "2212112": 1},
    **{"2212212": 2, "2212222": 3, "2221212": 13, "2221222": 5, "2222212": 10, "2222222": 16},
}

# 299 successive eruptions of Old Faithful: how many long ones came before each short one, of under 3
# minutes. From Azzalini and Bowman, as given in R's MASS.
_LONG_RUNS = (
    "13211212111511111111111511121353111111111111211113757"
    "1111161113112141113112231112711423213153112181111112"
)

type Columns = dict[str, list[Any]]


def _counted(names: Iterable[str], rows: Iterable[Sequence[Any]], counts: Iterable[int]) -> Columns:
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    return columns | {"Freq": list(counts)}


def _crossed(states: dict[str, list[str]], counts: Iterable[int]) -> Columns:
    return _counted(states, itertools.product(*states.values()), counts)


def titanic_counts() -> Columns:
    """Columns Class, Sex, Age, Survived and Freq."""
    states = {
        "Class": [*_ABOARD],
        "Sex": ["Female", "Male"],
        "Age": ["Child", "Adult"],
        "Survived": ["No", "Yes"],
    }
    return _crossed(states, (n for groups in _ABOARD.values() for pair in groups for n in pair))


def two_bags() -> tuple[Network, Columns]:
    """The model with its hidden Bag, and columns Flavour, Wrapper, Hole and Freq."""
    model = Network([("Bag", name) for name in _SWEETS], {"Bag": 2, **_SWEETS}, hidden=["Bag"])
    return model, _crossed(_SWEETS, _SWEET_COUNTS)


def _geyser() -> Columns:
    return {"eruption": [kind for run in _LONG_RUNS for kind in ["long"] * int(run) + ["short"]]}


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


_TABLES: dict[str, Callable[[], Columns]] = {
    "titanic": titanic_counts,
    "two_bags": lambda: two_bags()[1],
    "coronary": lambda: _crossed(_RISKS, _WORKERS),
    "lizards": lambda: _crossed(_PERCHES, _LIZARDS),
    "carcinoma": lambda: _counted("ABCDEFG", ([*map(int, ratings)] for ratings in _SLIDES), _SLIDES.values()),
    "geyser": _geyser,
}
_NETWORKS = {"asia": asia}


def example(name: str) -> Any:
    """A small published data set, as a pandas frame; or a network.

    "titanic", "two_bags", "coronary", "lizards" and "carcinoma" are tables whose column Freq counts the
    cases. "geyser" is a sequence, and "asia" a network with its tables.
    """
    if one_of(name, [*_TABLES, *_NETWORKS], "example") in _NETWORKS:
        return _NETWORKS[name]()
    import pandas as pd

    return pd.DataFrame(_TABLES[name]())
