"""The functions of θ on which two posteriors are compared. None depends on interchangeable labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.errors import LimitError
from dirinet.core.network.conditions import Allowed
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.engine.data.simulation import simulate_codes
from dirinet.engine.queries import Query
from dirinet.posterior.alignment import unaligned
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import swap_order, swapped_cells, symmetries

CELL = "cell"
SORTED_CELL = "sorted cell"
PREDICTION = "prediction"
LIKELIHOOD = "likelihood"
SHARED = "shared"
COEFFICIENT = "coefficient"
SORTED_COEFFICIENT = "sorted coefficient"

_CELLS_AT_ONCE = 200
_MOST_MARGINALS = 50
_WHOLE_CASES = 10
_STRETCHES = 10
_MOST_VARIABLES_NAMED = 6
_MOST_LABELLINGS = 120


class Quantities(NamedTuple):
    kind: str
    names: list[str]
    values: Floats
    """(quantities, draws)"""
    scores: Floats
    """The values on a scale on which none underflows: log-odds for cells, logs for predictions.
    Coefficients are freed of their units."""
    cells: Ints | None = None
    """For each quantity its place in a point, or that of one of the values that it is chosen from."""


def cell_quantities(problem: Problem, orbits: Ints, log_theta: Floats) -> Iterator[Quantities]:
    """Every unknown cell, in batches, from `log_theta` of shape (cells, draws).

    Cells that a change of labels exchanges have the same number in `orbits`. They are sorted in each draw.
    """
    from scipy.special import expit

    odds = log_odds(problem.prior, log_theta)
    free = problem.prior.free_cells
    sizes = np.bincount(orbits)[orbits]
    for cells in _batches(free[sizes[free] == 1]):
        names = [problem.layout.describe_cell(cell) for cell in cells.tolist()]
        yield Quantities(CELL, names, np.exp(log_theta[cells]), odds[cells], cells)
    for size in np.unique(sizes[sizes > 1]).tolist():
        members = np.flatnonzero(sizes == size)
        for cells in _batches(members[np.argsort(orbits[members], kind="stable")].reshape(-1, size)):
            scores = -np.sort(-odds[cells], axis=1).reshape(cells.size, -1)
            like = map(problem.layout.describe_cell, cells[:, 0].tolist())
            names = [f"{_place(i, size)} like {name}" for name in like for i in range(size)]
            yield Quantities(SORTED_CELL, names, expit(scores), scores, cells.ravel())


def coefficient_quantities(problem: Problem, points: Floats) -> Iterator[Quantities]:
    """Each node's coefficients in the data's units, a batch for each node.

    One that depends on interchangeable labels takes several values under them, which are sorted in each draw.
    """
    layout = problem.layout
    for i in problem.free_nodes:
        node = layout.nodes[i]
        places = np.r_[layout.parameters(i)]
        rng = np.random.default_rng(0)
        probes = node.prior.centre[:, None] + rng.normal(0, 0.5, (node.size, 4))
        matrices = _labellings(problem, i)
        typical = np.array([node.coefficients(matrix @ probes) for matrix in matrices])
        centre = typical.mean(axis=(0, 2))
        unit = typical.std(axis=(0, 2)) + 1e-300
        own = [(at, [0]) for at in range(node.size)]
        kind = COEFFICIENT
        if len(matrices) > 1:
            own = _distinct_values((typical[..., 0] - centre) / unit)
            kind = SORTED_COEFFICIENT
        values = {
            k: node.coefficients(matrices[k] @ points[places]) for k in {k for _, ks in own for k in ks}
        }
        lines = np.vstack([-np.sort([-values[k][at] for k in ks], axis=0) for at, ks in own])
        of = np.array([at for at, ks in own for _ in ks])
        names = [
            f"{_place(k, len(ks))} like {name}" if len(ks) > 1 else name
            for at, ks in own
            for name in [layout.describe_cell(places[at])]
            for k in range(len(ks))
        ]
        yield Quantities(kind, names, lines, (lines - centre[of, None]) / unit[of, None], places[of])


def _labellings(problem: Problem, node: int) -> list[Floats]:
    """The matrices that relabel a node's parameters, the identity first.

    If they are too many, only the identity. Labels are shuffled on both sides, so that is fair, but weaker.
    """
    layout = problem.layout
    own = problem.layout.nodes[node]
    swaps = [
        own.relabelling(s.variable, swap_order(layout, s.variable, s.states[i - 1 : i + 1].tolist()))
        for s in symmetries(problem)
        if s.variable in own.variables and node in layout.nodes_among(s.cells)
        for i in range(1, len(s.states))
    ]
    found = [np.eye(own.size)]
    probe = np.random.default_rng(0).standard_normal(own.size)
    images = [probe]
    for matrix in found:  # it grows
        for new in (swap @ matrix for swap in swaps if swap is not None):
            if not np.isclose(images, new @ probe).all(axis=1).any():
                found.append(new)
                images.append(new @ probe)
        if len(found) > _MOST_LABELLINGS:
            return found[:1]
    return found


def _distinct_values(probe: Floats) -> list[tuple[int, list[int]]]:
    """From (labellings, coefficients): a coefficient for each set of values, and a labelling for each."""
    sets: dict[tuple[float, ...], tuple[int, list[int]]] = {}
    for at, line in enumerate(probe.T.round(8)):
        values, labellings = np.unique(line, return_index=True)
        sets.setdefault(tuple(values), (at, labellings.tolist()))
    return list(sets.values())


def likelihood_quantities(problem: Problem, log_theta: Floats) -> Quantities:
    """The log-likelihood of all the data; for sequences, that of a few distinct stretches too."""
    names = ["log-likelihood"]
    values = problem.data.log_likelihoods(log_theta)[None]
    pieces = problem.data.pieces
    if not isinstance(problem.model, Network) and len(pieces) > 1:
        chosen = np.argsort(-pieces.weights, kind="stable")[:_STRETCHES]
        names += [f"log-likelihood of stretch {piece + 1}" for piece in chosen]
        values = np.vstack([values, pieces.take(chosen).log_likelihoods(log_theta)])
    return Quantities(LIKELIHOOD, names, values, values)


def prediction_quantities(questions: Sequence[Query], log_theta: Floats) -> Quantities:
    scores = np.array([_log_answer(question, log_theta) for question in questions])
    names = [
        str(question)
        if len(question.event) <= _MOST_VARIABLES_NAMED
        else f"P(a whole case), question {i + 1}"
        for i, question in enumerate(questions)
    ]
    return Quantities(PREDICTION, names, np.exp(scores), scores)


def questions_for(problem: Problem, theta: Floats, rng: np.random.Generator) -> list[Query]:
    """The next case's value of each observed variable that has parents, and whole cases likely under `theta`.

    These join many rows, so they test what no single cell can: how the rows vary together.
    """
    if not isinstance(network := problem.model, Network) or network.nodes:
        return []
    observed = {v: name for v, name in enumerate(network.variables) if name not in problem.hidden}
    events: list[Allowed] = [
        {v: (state,)}
        for v, name in observed.items()
        if network.parents(name)
        for state in range(len(network.states(name)) - 1)
    ]
    events = events[:: len(events) // (_MOST_MARGINALS + 1) + 1]
    if len(observed) > 1:
        cases = np.unique(simulate_codes(network, theta, _WHOLE_CASES, rng)[list(observed)].T, axis=0)
        events += [{v: (code,) for v, code in zip(observed, case, strict=True)} for case in cases.tolist()]
    network = network._as_observed()
    questions = (Query(network, event, {}, {}) for event in events)
    return [question for question in questions if _is_affordable(question)]


def orbits_of(problem: Problem) -> Ints:
    """(cells,) the first of the cells that each can be turned into by exchanging interchangeable labels."""
    orbits = np.arange(problem.layout.n_cells)
    swaps = [
        swapped_cells(problem.layout, s.variable, s.states[i - 1 : i + 1].tolist(), s.cells)[: len(orbits)]
        for s in symmetries(problem)
        for i in range(1, len(s.states))
    ]
    while any((orbits[swap] != orbits).any() for swap in swaps):
        for swap in swaps:
            orbits = np.minimum(orbits, orbits[swap])
    return orbits


def with_labels_shuffled(problem: Problem, log_theta: Floats, rng: np.random.Generator) -> Floats:
    """Draws (cells, draws), each with its interchangeable labels in random order.

    The posterior is symmetric in them, so this undoes any alignment, and a chain's stay in one labelling.
    """
    return unaligned(problem.layout, symmetries(problem), np.arange(len(log_theta)), log_theta, rng)


def log_odds(rows: RowDistributions, log_theta: Floats) -> Floats:
    """log θ − log(1 − θ). For a large θ, 1 − θ is the sum of the row's other cells, which is precise."""
    odds = np.empty(log_theta.shape)
    for chosen in _batches(np.arange(len(rows.kind))):
        starts = rows.starts[chosen[0] : chosen[-1] + 2]
        logs = log_theta[starts[0] : starts[-1]]
        large = logs > np.log(0.6)
        with np.errstate(invalid="ignore"):
            others = np.logaddexp.reduceat(np.where(large, -np.inf, logs), starts[:-1] - starts[0], axis=0)
            rest = np.where(large, np.repeat(others, np.diff(starts), axis=0), log(1 - np.exp(logs)))
        odds[starts[0] : starts[-1]] = logs - rest
    return odds


def _log_answer(question: Query, log_theta: Floats) -> Floats:
    logs = log_theta[question.cells]
    return question.log_parts(np.exp(logs), lambda: logs)[0]


def _is_affordable(question: Query) -> bool:
    try:
        return len(question.cells) > 0
    except LimitError:
        return False


def _batches(items: Ints) -> Iterator[Ints]:
    return (items[first : first + _CELLS_AT_ONCE] for first in range(0, len(items), _CELLS_AT_ONCE))


def _place(i: int, size: int) -> str:
    return f"{'largest' if i == 0 else 'smallest' if i == size - 1 else f'number {i + 1}'} of {size}"
