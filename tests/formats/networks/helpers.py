"""Networks and oracles for the tests of network files."""

import itertools
import math

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from dirinet.core.labels import label
from dirinet.core.network.model import Network
from dirinet.formats.networks import read_network


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def read_text(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return read_network(folder / name)


def marginal(network, name, state):
    """P(name = state), by summing the joint distribution over every setting of the variables."""
    total = 0.0
    for codes in itertools.product(*(range(len(network.states(v))) for v in network.variables)):
        at = dict(zip(network.variables, codes, strict=True))
        if network.states(name)[at[name]] == state:
            total += math.prod(
                network.tables[v][tuple(at[member] for member in (*network.parents(v), v))] for v in at
            )
    return total


def lopsided(**extras):
    """Unequal state counts, parents out of alphabetical order, a child declared first, and a lone node."""
    rng = np.random.default_rng(0)
    return Network(
        {"C": ["B", "A"], "A": [], "B": ["A"], "Z": []},
        {"A": ["yes", "no"], "B": ["low", "mid", "high"], "C": ["w", "x", "y", "z"], "Z": ["on", "None"]},
        tables={
            "A": [1e-7, 1 - 1e-7],
            "B": rng.dirichlet(np.ones(3), 2),
            "C": rng.dirichlet(np.ones(4), (3, 2)),
            "Z": [0, 1],
        },
        **extras,
    )


PLAIN_NAMES = st.sampled_from(["A", "a", "B", "b2", "None", "long_name", "E1"])
_WORDS = "table default property variable probability type node data states net 1 0 e E5 x // /*"
PIECES = [*_WORDS.split(), "  ", *"é日_-.%?<>=&\"'\\/*#,;:|(){}[]+ \n\t\x01\x7f"]
ODD_NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join).map(label).filter(bool)


@st.composite
def networks(draw, names=PLAIN_NAMES, fewest_states=1):
    """Up to four variables in any order, with tables that have zeros and tiny values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    variables = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    states = {v: draw(st.lists(names, min_size=fewest_states, max_size=3, unique=True)) for v in variables}
    parents = {
        v: [variables[j] for j in rng.permutation(i) if rng.random() < 0.7] for i, v in enumerate(variables)
    }
    tables = {
        v: rng.dirichlet(np.full(len(states[v]), rng.choice([0.05, 1])), [len(states[p]) for p in parents[v]])
        for v in variables
    }
    return Network({v: parents[v] for v in draw(st.permutations(variables))}, states, tables=tables)
