"""What draws of the tables say about sequences. A point estimate is a single draw.

Every step uses the same tables, so a probability averaged over the posterior is not the probability under the
mean tables. For a sequence y that the posterior has not seen, the average must also let y weigh the draws:

    P(x | y, D) = E[P_θ(x | y) P_θ(y)] / E[P_θ(y)]

For one that it has seen, the draws are already given y, and count equally.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, evenly, log_sum_exp
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError, LimitError, Note
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.progress import report_progress
from dirinet.core.sequences.data import Sequences
from dirinet.engine.data.case_inference import CaseLikelihoods, GapInference
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.data.simulation import blank_cases
from dirinet.engine.filtering import BYTES_A_VALUE, Filter, batches, refuse_impossible_sequence
from dirinet.questions.draws import Spread, effective_size, shares_of, weighted_mean
from dirinet.questions.time.autoregression import normal_forecasts, paths_needed

_CANDIDATE_PATHS = 32

type _Reader = Callable[[int], tuple[Floats, Any]]


class Tables(NamedTuple):
    """Draws of the tables, and how to summarise what they say."""

    model: Model
    log_theta: Floats
    """(draws, size of a point)"""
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


def state_beliefs(
    tables: Tables, sequences: Sequences, variables: Sequence[int], *, smooth: bool
) -> Averaged:
    """P(each state of `variables` at each step | the sequence so far), or given the whole sequence."""
    wanted = np.isin(np.arange(len(tables.model.variables)), variables)[:, None]

    def reader(batch: Sequences) -> _Reader:
        return _reader(tables, batch, variables, wanted, np.arange(len(batch)), smooth)

    return _averaged(
        tables, sequences, sequences.lengths, int(tables.model._graph.n_states[list(variables)].sum()), reader
    )


def forecasts(
    tables: Tables, sequences: Sequences, variables: Sequence[int], steps: int, do: Any
) -> Averaged:
    """For `steps` steps after each sequence, the probabilities of the states of `variables`."""
    # Where a category depends on a number, the filter would need that number's distribution in its frontier.
    smooth = any(
        not a.states for node in tables.model._layout.nodes if node.child.states for a in node.parents
    )

    def reader(batch: Sequences) -> _Reader:
        padded, ahead, wanted = _with_future(tables.model, batch, variables, steps, do)
        return _reader(tables, padded, variables, wanted, ahead, smooth, future=True)

    width = int(tables.model._graph.n_states[list(variables)].sum())
    with _summing_the_future(steps) if smooth else nullcontext():
        return _averaged(tables, sequences, np.full(len(sequences.names), steps), width, reader)


def numeric_forecasts(
    tables: Tables, sequences: Sequences, variables: Sequence[int], steps: int, do: Any
) -> tuple[Averaged, Floats, tuple[Note, ...]]:
    """The expected values of numeric `variables`, (2, steps, variables) the bounds of a new value, and a note
    if they are simulated."""
    sequences = _checked(tables, sequences)
    points = tables.log_theta.T
    parts = []
    bounds = []
    notes: tuple[Note, ...] = ()
    each = steps * len(variables)
    paths = paths_needed(tables.model, do, steps, each * len(sequences.names), points.shape[1])
    for batch in batches(tables.model, sequences, 50 * each * paths[1] * points.shape[1]):
        padded, ahead, wanted = _with_future(tables.model, batch, variables, steps, do)
        log_weights = np.repeat(_log_weights(tables, batch), steps, axis=0)
        found = normal_forecasts(tables.model, padded, ahead.reshape(-1, steps), variables, points, paths)
        at = np.divmod(np.arange(len(ahead) * len(variables)), len(variables))
        if found is not None:
            mixtures, expected = found
            notes = (_simulation_note(paths[0], points.shape[1]),) if paths[0] > 1 else ()
        else:
            with _summing_the_future(steps):
                beliefs = NumericBeliefs(tables.model, padded, wanted)
                mixtures = beliefs(points)
            expected = mixtures.mean
            at = np.searchsorted(ahead, beliefs.cases), np.searchsorted(variables, beliefs.variables)
        means = np.empty((len(ahead), len(variables), points.shape[1]))
        ends = np.empty((2, len(ahead), len(variables)))
        shares = shares_of(log_weights)[at[0]]
        means[at] = expected
        ends[:, *at] = [mixtures.quantile(tail, shares) for tail in tables.tails]
        parts.append(_summarised(np.moveaxis(means, -1, 0), log_weights.T, tables.tails))
        bounds.append(ends)
    return _joined(parts), np.concatenate(bounds, axis=1), notes


@contextmanager
def _summing_the_future(steps: int) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise LimitError(
            f"A forecast of {steps:,} steps is past the limits, since the model is not normal and linear, or "
            "much of the past is missing. Ask for fewer steps, or set the other variables with `do`."
        ) from error


def _simulation_note(n_paths: int, n_draws: int) -> Note:
    return Note(
        f"The forecasts of numbers are approximate: Monte Carlo, from {n_paths:,} simulated paths"
        + " a draw, which may widen `lower` to `upper`" * (n_draws > 1)
        + "."
    )


def _with_future(
    model: Model, batch: Sequences, variables: Sequence[int], steps: int, do: Any
) -> tuple[Sequences, Ints, Bools]:
    future = blank_cases(model, steps * len(batch.names), do)
    padded = batch.extended(replace(future, intervened=future.codes != GAP if do else None), steps)
    ahead = (padded.starts[1:, None] + np.arange(-steps, 0)).ravel()
    wanted = np.zeros(padded.codes.shape, bool)
    wanted[np.ix_(variables, ahead)] = True
    return padded, ahead, wanted


def _log_weights(tables: Tables, batch: Sequences) -> Floats:
    """(sequences, draws) how much each draw counts for each whole sequence."""
    points = tables.log_theta.T
    if tables.seen and (points > -np.inf).all():
        return np.zeros((len(batch.names), points.shape[1]))
    values = CaseLikelihoods(tables.model, batch)(points)
    return np.where(values > -np.inf, 0.0, values) if tables.seen else values


def _reader(
    tables: Tables,
    batch: Sequences,
    variables: Sequence[int],
    wanted: Bools,
    steps: Ints,
    smooth: bool,
    future: bool = False,
) -> _Reader:
    """What gives, for a draw's number, the probabilities at these `steps`, and the draw's log weight
    there."""
    model = tables.model
    graph = tables.model._graph
    gaps = GapInference(model, batch, wanted) if smooth else Filter(model, batch, wanted)
    if isinstance(gaps, Filter) and not future and gaps.looks_ahead:
        raise DirinetError(
            "A missing number here bears on observed values at more than one step, which filtering cannot "
            "take one at a time. Use `smooth`."
        )
    # Each answer is read from the gaps' probabilities, or from a 0 or a 1 that is put after them.
    start_of = np.full(batch.codes.shape, -1)
    columns = []
    start_of[gaps.variables, gaps.cases] = gaps.starts[:-1]
    for v in variables:
        at = batch.starts[batch.sequence_of][steps] if graph.at_step[-1, v] < 0 else steps
        codes = batch.codes[v, at, None]
        states = np.arange(graph.n_states[v])
        columns.append(
            np.where(codes == GAP, start_of[v, at, None] + states, gaps.starts[-1] + (codes == states))
        )
    source = np.hstack(columns)
    of_sequences = (
        _log_weights(tables, batch)[batch.sequence_of[steps]]
        if smooth and len(tables.log_theta) > 1
        else None
    )

    def read(draw: int) -> tuple[Floats, Any]:
        if isinstance(gaps, Filter):
            probabilities, so_far = gaps(tables.log_theta[draw])
            return np.append(probabilities, [0, 1])[source], so_far[steps]
        probabilities = gaps.probabilities(tables.log_theta[draw])
        return np.append(probabilities, [0, 1])[source], 0.0 if of_sequences is None else of_sequences[
            :, draw
        ]

    return read


def likeliest_paths(tables: Tables, sequences: Sequences) -> tuple[Ints, Floats]:
    """(steps,) states, and (sequences,) the log probability of each path given its sequence.

    No recursion maximises an average over tables. So the candidates are the Viterbi paths of the mean tables
    and of some draws, and each sequence gets the one whose averaged probability is highest.
    """
    sequences = _checked(tables, sequences)
    n_draws = len(tables.log_theta)
    model = tables.model
    points = tables.log_theta.T
    mean = model._layout.point_of(model._layout.theta_of(points).mean(axis=1))
    tried = [mean, *evenly(tables.log_theta, _CANDIDATE_PATHS)]
    paths = []
    log_probabilities = []
    for batch in batches(model, sequences, 4 * n_draws):
        gaps = GapInference(model, batch, np.arange(len(model.variables))[:, None] == 0).gaps
        evidence = CaseLikelihoods(model, batch)(points)
        known = replace(batch, codes=batch.codes.copy())
        best = np.zeros(len(batch), np.int16)
        highest = np.full(len(batch.names), -np.inf)
        for log_theta in tried[n_draws == 1 :]:
            known.codes[0, gaps.cases] = gaps.pieces.plan.likeliest(log_theta)
            path = known.codes[0]
            joint = CaseLikelihoods(model, known)(points)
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
    start, transition = tables.model._layout.tables[:2]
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
    reader: Callable[[Sequences], _Reader],
) -> Averaged:
    """`reader(batch)(draw)` gives `width` values and a log weight for each of the sequences' `rows`."""
    sequences = _checked(tables, sequences)
    n_draws = len(tables.log_theta)
    largest = 16 * n_draws * int(rows.max(initial=0)) * (width + 1)
    enforce(
        "memory_bytes", largest, f"Averaging over {n_draws:,} draws", "Ask for fewer `draws`, or fewer steps."
    )
    enforce(
        "memory_bytes",
        BYTES_A_VALUE * int(rows.sum()) * width,
        "The table of answers",
        "Ask about fewer sequences.",
    )
    parts = []
    done = 0
    for batch in batches(tables.model, sequences, rows * n_draws * width):
        read = reader(batch)
        size = int(rows[done : done + len(batch.names)].sum())
        values = np.empty((n_draws, size, width))
        log_weights = np.empty((n_draws, size))
        for draw in range(n_draws):
            report_progress("Averaging over draws", done + len(batch.names) * draw / n_draws, len(rows))
            values[draw], log_weights[draw] = read(draw)
        done += len(batch.names)
        if tables.seen:
            log_weights[log_weights > -np.inf] = 0.0
        parts.append(_summarised(values, log_weights, tables.tails))
    report_progress("Averaging over draws", len(rows), len(rows))
    return _joined(parts)


def _joined(parts: Sequence[Averaged]) -> Averaged:
    *arrays, effective, draws = zip(*parts, strict=True)
    return Averaged._make([*map(np.concatenate, arrays), min(effective), draws[0]])


def _summarised(values: Floats, log_weights: Floats, tails: tuple[float, float]) -> Averaged:
    """`values` is (draws, steps, values). A draw under which the evidence is impossible has no say."""
    possible = log_weights > -np.inf
    if not possible.any(axis=0).all():
        raise DirinetError(
            "A sequence is impossible under every draw of the tables. Add candidates that allow it."
        )
    if len(values) == 1:
        return Averaged(values[0], values[0], 0 * values[0], values[0], values[0], 1.0, 1)
    values[~possible] = np.nan
    shares = shares_of(log_weights.T)
    found = np.empty((5, *values.shape[1:]))
    for steps in chunks(len(shares), values[:, :1].size):
        draws = np.moveaxis(values[:, steps], 0, -1)
        found[:, steps] = weighted_mean(draws, shares[steps, None]), *Spread.of(draws, tails)
    return Averaged._make([*found, float(effective_size(shares).min(initial=len(values))), len(values)])


def _checked(tables: Tables, sequences: Sequences) -> Sequences:
    """The sequences without their weights, which play no part here, once they are known to be possible."""
    sequences = replace(sequences, weights=None)
    possible = (tables.log_theta > -np.inf).any(axis=0)
    if not possible.all():
        refuse_impossible_sequence(
            tables.model, sequences, possible[: tables.model._layout.n_cells], "the model's tables"
        )
    return sequences
