"""What a posterior in format 1 holds differently: an HMM, and the `core.data.tokens` of pieces."""

from typing import Any

import numpy as np

from dirinet.core.arrays import Ints, counting, spans, starts_of
from dirinet.core.data.cases import GAP
from dirinet.core.network.base import Model
from dirinet.core.sequences.dynamic import Columns
from dirinet.core.sequences.model import HMM, STATE, emitted_variable

_NOTHING = -(2**62)


def markov_model(document: dict[str, Any]) -> HMM:
    channels = {emitted_variable(channel["name"]): channel for channel in document["channels"]}
    schedule = document["schedule"] and tuple(document["schedule"])
    model = HMM._from(
        emitted=[channel["name"] for channel in channels.values()],
        columns=Columns(**document["columns"], schedule=schedule),
        states={STATE: document["states"]} | {name: channel["symbols"] for name, channel in channels.items()},
        bins={name: channel["cuts"] for name, channel in channels.items() if channel["cuts"]},
    )
    return model if document["theta"] is None else model._with_theta(document["theta"])


def network_tokens(model: Model, starts: Ints, old: Ints) -> tuple[Ints, Ints]:
    """A token was one family: `base << 32 | mask`. `base` was the cell with each gap at its first state, and
    bit `i` of `mask` marked member `i` as a gap, not counting parents that have one state.
    """
    graph = model._graph
    piece = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    family = np.searchsorted(graph.table_starts, old >> 32, side="right") - 1
    rank = np.argsort(graph.order)
    order = np.lexsort((rank[family], piece))
    family = family[order]
    old = old[order]
    sizes = np.diff(graph.starts)[family]
    at = spans(graph.starts, family)
    use = np.repeat(np.arange(len(family)), sizes)
    is_child = at == graph.starts[family + 1][use] - 1
    counts = (graph.n_states[graph.members[at]] > 1) | is_child
    before = starts_of(counts)
    gaps = counts & (old[use] >> (before[:-1] - before[starts_of(sizes)[:-1]][use]) & 1 == 1)
    keys = piece[use] * len(rank) + rank[graph.members[at]]
    own = keys[gaps & is_child]
    number = np.searchsorted(own, keys) - np.searchsorted(own, piece[use] * len(rank))
    codes = (
        ((old >> 32) - graph.table_starts[family])[use]
        // graph.strides[at]
        % graph.n_states[graph.members[at]]
    )
    tokens = np.insert(np.where(gaps, -1 - number, codes), starts_of(sizes)[:-1], family)
    return starts_of(sizes + 1)[starts], tokens


def hmm_tokens(model: Model, starts: Ints, old: Ints) -> tuple[Ints, Ints]:
    """A piece was the first cell of the row that it is entered from, and then each step's state and
    symbols."""
    width = len(model.variables)
    n_states = int(model._graph.n_states[0])
    steps = np.delete(old, starts[:-1]).reshape(-1, width)
    lengths = (np.diff(starts) - 1) // width
    within = counting(lengths)
    entry = np.repeat(old[starts[:-1]], lengths)
    state = np.where(steps[:, 0] == GAP, -1 - within, steps[:, 0])
    is_start = (within == 0) & (entry == 0)
    before = np.where(is_start, _NOTHING, np.where(within > 0, -within, entry // n_states - 1))
    uses = [np.column_stack([~is_start, before, state])]
    for channel, symbols in enumerate(steps[:, 1:].T):
        use = np.column_stack([np.full(len(state), 2 + channel), state, symbols])
        uses.append(np.where(symbols[:, None] == GAP, _NOTHING, use))
    tokens = np.hstack(uses)
    return starts_of((tokens != _NOTHING).sum(axis=1))[starts_of(lengths)], tokens[tokens != _NOTHING]
