"""Small hidden Markov models and sequences, in the oracle's form and in dirinet's."""

import numpy as np

import dirinet as dn
from dirinet.core.sequences.data import Sequences


def random_tables(rng, n_states, sizes, zeros=0.0):
    def rows(n, width):
        table = rng.dirichlet(np.ones(width), n)
        table[(rng.random(table.shape) < zeros) & (table < table.max(axis=1, keepdims=True))] = 0
        return table / table.sum(axis=1, keepdims=True)

    return [rows(1, n_states)[0], rows(n_states, n_states), *(rows(n_states, size) for size in sizes)]


def random_steps(rng, n_states, sizes, length, known=0.25, gaps=0.25):
    def value(n, chance):
        return int(rng.integers(n)) if rng.random() < chance else None

    return [(value(n_states, known), *(value(size, 1 - gaps) for size in sizes)) for _ in range(length)]


def model_of(tables):
    """States and symbols are labelled from 0."""
    symbols = {f"c{i}": range(len(table[0])) for i, table in enumerate(tables[2:])}
    emissions = [f"emission {name}" for name in symbols] if len(symbols) > 1 else ["emission"]
    named = dict(zip(["start", "transition", *emissions], tables, strict=True))
    return dn.HMM(range(len(tables[0])), symbols, tables=named)


def as_data(sequences):
    """The arguments that give dirinet these sequences."""
    return {
        "data": [[step[1:] for step in steps] for steps in sequences],
        "state": [[step[0] for step in steps] for steps in sequences],
    }


def encoded(sequences, n_channels, weights=None):
    codes = [[-1 if value is None else value for value in step] for steps in sequences for step in steps]
    lengths = [len(steps) for steps in sequences]
    return Sequences(
        np.array(codes, np.int16).reshape(-1, 1 + n_channels).T.copy(),
        None if weights is None else np.repeat(np.array(weights, float), lengths),
        starts=np.cumsum([0, *lengths]),
        names=np.arange(1, len(lengths) + 1),
        times=np.arange(len(codes)),
    )


def flat(layout, counts):
    """The oracle's counts as a flat vector."""
    vector = np.zeros(layout.n_cells)
    for (table, row, value), count in counts.items():
        vector[layout.tables[table].cells.start + row * len(layout.tables[table].states) + value] = count
    return vector
