"""What draws of the tables say about sequences. A point estimate is a single draw.

Every step uses the same tables, so a probability averaged over the posterior is not the probability under the
mean tables. For a sequence y that the posterior has not seen, the average must also let y weigh the draws:

    P(x | y, D) = E[P_θ(x | y) P_θ(y)] / E[P_θ(y)]

For one that it has seen, the draws are already given y, and count equally.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log, log_sum_exp, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.layout import Layout
from dirinet.core.progress import report_progress
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.decoding import likeliest_path, state_probabilities
from dirinet.core.sequences.pieces import program_of, refuse_impossible

VALUES_AT_ONCE = 20_000_000
_CANDIDATE_PATHS = 32


class Tables(NamedTuple):
    """Draws of the tables, and how to summarise what they say."""

    layout: Layout
    log_theta: Floats
    """(draws, cells)"""
    seen: bool = False
    """Whether the draws are given the very sequences that they are asked about."""
    tails: tuple[float, float] = (0.025, 0.975)


class Averaged(NamedTuple):
    """Each array is (steps, values)."""

    probability: Floats
    """The average with weighted draws. The other four describe the answer as the draws vary."""
    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    effective_draws: float
    """The fewest behind any `probability`: (Σ weight)² / Σ weight²."""
    draws: int


def state_beliefs(tables: Tables, sequences: Sequences, *, smooth: bool) -> Averaged:
    """P(state at each step | the sequence so far), or given the whole sequence."""

    def reader(batch: Sequences) -> Callable[[Floats], tuple[Floats, Floats]]:
        program = program_of(tables.layout, batch)
        weighed_at = batch.starts[1:][batch.sequence_of] - 1 if smooth else slice(None)

        def read(log_theta: Floats) -> tuple[Floats, Floats]:
            probabilities, so_far = state_probabilities(log_theta, program, smooth)
            return probabilities, so_far[weighed_at]

        return read

    return _averaged(tables, sequences, sequences.lengths, len(tables.layout.tables[0].states), reader)


def forecasts(tables: Tables, sequences: Sequences, steps: int) -> Averaged:
    """For `steps` steps after each sequence: the probabilities of the states, then of the symbols."""
    start, _, *emissions = tables.layout.tables

    def reader(batch: Sequences) -> Callable[[Floats], tuple[Floats, Floats]]:
        codes = np.insert(batch.codes, np.repeat(batch.starts[1:], steps), GAP, axis=1)
        padded = replace(batch, codes=codes, starts=starts_of(batch.lengths + steps))
        program, ahead = (
            program_of(tables.layout, padded),
            (padded.starts[1:, None] + np.arange(-steps, 0)).ravel(),
        )

        def read(log_theta: Floats) -> tuple[Floats, Floats]:
            states, so_far = (values[ahead] for values in state_probabilities(log_theta, program, False))
            symbols = [states @ np.exp(log_theta[table.cells]).reshape(table.shape) for table in emissions]
            return np.hstack([states, *symbols]), so_far

        return read

    width = sum(len(table.states) for table in (start, *emissions))
    return _averaged(tables, sequences, np.full(len(sequences.names), steps), width, reader)


def likeliest_paths(tables: Tables, sequences: Sequences) -> tuple[Ints, Floats]:
    """(steps,) states, and (sequences,) the log probability of each path given its sequence.

    No recursion maximises an average over tables. So the candidates are the Viterbi paths of the mean tables
    and of some draws, and each sequence gets the one whose averaged probability is highest.
    """
    sequences, n_draws = _checked(tables, sequences), len(tables.log_theta)
    tried = [
        log(np.exp(tables.log_theta).mean(axis=0)),
        *tables.log_theta[:: -(-n_draws // _CANDIDATE_PATHS)],
    ]
    paths, log_probabilities = [], []
    for batch in _batches(sequences, np.ones(len(sequences.names), int), 4 * n_draws):
        program, filled = program_of(tables.layout, batch), np.flatnonzero(batch.lengths)
        evidence = np.zeros((len(batch.names), n_draws))
        for draw, log_theta in enumerate(tables.log_theta):
            evidence[filled, draw] = state_probabilities(log_theta, program, False)[1][
                batch.starts[filled + 1] - 1
            ]
        best, highest = np.zeros(len(batch), np.int16), np.full(len(batch.names), -np.inf)
        for log_theta in tried[n_draws == 1 :]:
            path = likeliest_path(log_theta, program)
            joint = _log_joint(tables, batch, path)
            if tables.seen:
                scores = log_sum_exp(joint - evidence, axis=1) - np.log(n_draws)
            else:
                scores = log_sum_exp(joint, axis=1) - log_sum_exp(evidence, axis=1)
            best = np.where((scores > highest)[batch.sequence_of], path, best)
            highest = np.maximum(highest, scores)
        paths.append(best)
        log_probabilities.append(np.minimum(highest, 0))
    return np.concatenate(paths), np.concatenate(log_probabilities)


def long_run_shares(tables: Tables) -> tuple[Averaged, bool]:
    """The share of time spent in each state in the long run, and whether that is the same from every start.

    It is start · lim ((I + A)/2)ⁿ, a stationary distribution of A even if the chain is periodic or has
    several closed classes. Squaring subtracts nothing, so rare moves keep their precision.
    """
    start, transition = tables.layout.tables[:2]
    enforce(
        "memory_bytes", 32 * len(tables.log_theta) * len(start.states) ** 2, "The stationary distribution"
    )
    logs = tables.log_theta[:, transition.cells]
    limit = (np.exp(logs).reshape(-1, *transition.shape) + np.eye(len(start.states))) / 2
    for _ in range(100 + int(min(-3 * logs[logs > -np.inf].min(), 1000))):
        limit = limit @ limit
        limit /= limit.sum(axis=2, keepdims=True)
        if is_unique := bool(np.ptp(limit, axis=1).max() < 1e-14):
            break
    shares = np.exp(tables.log_theta[:, None, start.cells]) @ limit
    return _summarised(shares, np.zeros((len(shares), 1)), tables.tails), is_unique


def _averaged(
    tables: Tables,
    sequences: Sequences,
    rows: Ints,
    width: int,
    reader: Callable[[Sequences], Callable[[Floats], tuple[Floats, Floats]]],
) -> Averaged:
    """`reader(batch)(log θ)` gives `width` values and a log weight for each of the sequences' `rows`."""
    sequences, n_draws = _checked(tables, sequences), len(tables.log_theta)
    largest = 16 * n_draws * int(rows.max(initial=0)) * (width + 1)
    enforce(
        "memory_bytes", largest, f"Averaging over {n_draws:,} draws", "Ask for fewer `draws`, or fewer steps."
    )
    enforce(
        "memory_bytes", 60 * int(rows.sum()) * width, "The table of answers", "Ask about fewer sequences."
    )
    parts, done = [], 0
    for batch in _batches(sequences, rows, n_draws * width):
        read, size = reader(batch), int(rows[done : done + len(batch.names)].sum())
        values, log_weights = np.empty((n_draws, size, width)), np.empty((n_draws, size))
        for draw, log_theta in enumerate(tables.log_theta):
            report_progress("Averaging over draws", done + len(batch.names) * draw / n_draws, len(rows))
            values[draw], log_weights[draw] = read(log_theta)
        done += len(batch.names)
        if tables.seen:
            log_weights[log_weights > -np.inf] = 0.0
        parts.append(_summarised(values, log_weights, tables.tails))
    report_progress("Averaging over draws", len(rows), len(rows))
    *arrays, effective, _ = zip(*parts, strict=True)
    return Averaged._make([*map(np.concatenate, arrays), min(effective), n_draws])


def _summarised(values: Floats, log_weights: Floats, tails: tuple[float, float]) -> Averaged:
    """`values` is (draws, steps, values). A draw under which the evidence is impossible has no say."""
    possible = log_weights > -np.inf
    if not possible.any(axis=0).all():
        raise DirinetError(
            "A sequence is impossible under every draw of the tables. Add candidates that allow it."
        )
    weights = np.exp(log_weights - log_sum_exp(log_weights, axis=0))
    values[~possible] = 0.0
    probability = np.einsum("ds,dsv->sv", weights, values)
    effective = float((1 / np.square(weights).sum(axis=0)).min(initial=len(values)))
    if len(values) == 1 or not values.size:
        return Averaged(
            probability, probability, 0 * probability, probability, probability, effective, len(values)
        )
    values[~possible] = np.nan
    mean, sd, quantile = (
        (np.mean, np.std, np.quantile) if possible.all() else (np.nanmean, np.nanstd, np.nanquantile)
    )
    centre, spread = mean(values, axis=0), sd(values, axis=0)
    lower, upper = quantile(values, tails, axis=0, overwrite_input=True)
    return Averaged(probability, centre, spread, lower, upper, effective, len(values))


def _checked(tables: Tables, sequences: Sequences) -> Sequences:
    """The sequences without their weights, which play no part here, once they are known to be possible."""
    sequences, possible = replace(sequences, weights=None), (tables.log_theta > -np.inf).any(axis=0)
    if not possible.all():
        refuse_impossible(tables.layout, sequences, possible, "the model's tables")
    return sequences


def _batches(sequences: Sequences, rows: Ints, values_a_row: int) -> Iterator[Sequences]:
    """Consecutive sequences, with about `VALUES_AT_ONCE` values between them. There is at least one batch."""
    batch = starts_of(rows)[:-1] // max(1, VALUES_AT_ONCE // values_a_row)
    for chosen in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(batch)) + 1):
        yield sequences.select(chosen)


def _log_joint(tables: Tables, sequences: Sequences, path: Ints) -> Floats:
    """(sequences, draws) log P_θ(path, symbols), from the cells that each sequence then uses."""
    from scipy.sparse import csr_array

    states, owner, n = path.astype(np.int64), sequences.sequence_of, len(tables.layout.tables[0].states)
    owners, cells = [owner], [np.where(sequences.is_first, 0, n + n * np.roll(states, 1)) + states]
    for table, symbols in zip(tables.layout.tables[2:], sequences.codes[1:], strict=True):
        owners.append(owner[symbols != GAP])
        cells.append((table.cells.start + len(table.states) * states + symbols)[symbols != GAP])
    at = np.concatenate(owners), np.concatenate(cells)
    counts = csr_array((np.ones(len(at[0])), at), shape=(len(sequences.names), tables.layout.n_cells))
    return counts @ tables.log_theta.T
