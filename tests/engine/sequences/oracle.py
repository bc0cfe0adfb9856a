"""Hidden Markov models by listing every path. It shares no code with dirinet.

A step is (state, symbol, symbol, ...), with None for what is not known. Tables are nested lists or arrays, in
the order start, transition, then one emission table for each symbol of a step.
"""

import itertools
import math
from collections import Counter


def paths(n_states, steps):
    return itertools.product(*(range(n_states) if step[0] is None else [step[0]] for step in steps))


def cells_used(path, steps):
    """(table, row, value) for each factor of P(path, symbols)."""
    cells = [(0, 0, state) for state in path[:1]] + [(1, i, j) for i, j in itertools.pairwise(path)]
    for state, step in zip(path, steps, strict=True):
        cells += [(2 + c, state, symbol) for c, symbol in enumerate(step[1:]) if symbol is not None]
    return cells


def joint(tables, steps):
    """P(path, symbols) by path."""
    rows = [[tables[0]], *tables[1:]]
    return {
        path: math.prod(rows[table][row][value] for table, row, value in cells_used(path, steps))
        for path in paths(len(tables[0]), steps)
    }


def expected_counts(tables, sequences, weights):
    """The log-likelihood, and the expected counts by (table, row, value)."""
    total, counts = 0.0, Counter()
    for steps, weight in zip(sequences, weights, strict=True):
        by_path = joint(tables, steps)
        evidence = sum(by_path.values())
        if weight and not evidence:
            return -math.inf, None
        total += weight and weight * math.log(evidence)
        for path, p in by_path.items():
            for cell in cells_used(path, steps):
                counts[cell] += weight and weight * p / evidence
    return total, counts


def bayesian_joint(alpha, sequences):
    """P(paths of all the sequences, symbols) with the tables integrated out, by Pólya's urn.

    `alpha` holds Dirichlet exponents, shaped like the tables.
    """
    rows, by_paths = [[alpha[0]], *alpha[1:]], {}
    for chosen in itertools.product(*(paths(len(alpha[0]), steps) for steps in sequences)):
        p, urn = 1.0, Counter()
        for path, steps in zip(chosen, sequences, strict=True):
            for table, row, value in cells_used(path, steps):
                p *= (rows[table][row][value] + urn[table, row, value]) / (
                    sum(rows[table][row]) + urn[table, row]
                )
                urn.update([(table, row, value), (table, row)])
        by_paths[chosen] = p
    return by_paths


def posterior_mean(alpha, sequences, table, row, value):
    exponents, by_paths = [[alpha[0]], *alpha[1:]][table][row], bayesian_joint(alpha, sequences)
    total = 0.0
    for chosen, p in by_paths.items():
        used = [
            cell for path, steps in zip(chosen, sequences, strict=True) for cell in cells_used(path, steps)
        ]
        in_row = [cell[2] for cell in used if cell[:2] == (table, row)]
        total += p * (exponents[value] + in_row.count(value)) / (sum(exponents) + len(in_row))
    return total / sum(by_paths.values())


def share(by_key, condition):
    return sum(p for key, p in by_key.items() if condition(key)) / sum(by_key.values())
