"""Pieces whose gaps hold values, where it would cost too much to sum over them."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.distinct import runs_of
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.gaussian_sums import weighted_products
from dirinet.core.nodes.regression import Design
from dirinet.engine.data.tokens import gaps_in, is_gap, members_of, uses_in
from dirinet.engine.fast.walk import leap, refresh, walk
from dirinet.engine.forms import NORMAL, Forms, records

_NO_TILTS = np.zeros((1, 0))


class _Reader(NamedTuple):
    family: int
    at: int
    """Where the use's column of the family's matrix starts."""
    n: int
    """The length of that matrix's rows."""
    member: int
    """Among those of all the families. For a whole matrix, whether it has settings."""


def bytes_to_fill(forms: Forms, n_tokens: Any, n_uses: Floats | Ints | int) -> float:
    """What a `Filling` needs. `n_uses` is by family."""
    return max(100 * n_tokens, 32 * np.sum(n_uses * (forms.families["eta"] + forms.families["lines"])))


class Filling:
    """Some `copies` of each piece. Its arrays change in place, and so do the statistics that it has given."""

    def __init__(self, model: Model, starts: Ints, tokens: Ints, copies: Ints) -> None:
        self._forms = forms = Forms(model)
        graph = model._graph
        what = "Filling in the gaps"
        enforce(
            "memory_bytes", bytes_to_fill(forms, np.diff(starts) @ copies, 0), what, "Use a part of the data."
        )
        starts, tokens = runs_of(starts, tokens, np.repeat(np.arange(len(copies)), copies))
        uses = uses_in(starts, tokens, graph, gaps_in(starts, tokens, graph), 0, len(tokens))[0]
        self.n_pieces = len(starts) - 1
        self.n_gaps = len(uses.gap_states)
        n_uses = np.bincount(uses.family, minlength=len(graph.nodes))
        firsts = starts_of(n_uses * (forms.families["eta"] + forms.families["lines"]))
        enforce("memory_bytes", bytes_to_fill(forms, 0, n_uses), what, "Use a part of the data.")
        order = np.argsort(uses.family, kind="stable")
        at = np.empty(len(order), int)
        at[order] = np.arange(len(order)) + (firsts - starts_of(n_uses))[uses.family[order]]
        whole = np.column_stack([uses.family, at, n_uses[uses.family], 0 * at])

        use, member, token = members_of(uses, tokens, graph)
        places = at[use] + (1 + member - graph.starts[uses.family[use]]) * whole[use, 2]
        values = np.where(graph.n_states[graph.members[member]], token, token.view(np.float64))
        values[is_gap(token)] = graph.n_states[graph.members[member[is_gap(token)]]] == 0
        strides = forms.arrays[1]["stride"]
        self._held = np.zeros(firsts[-1])
        self._held[places] = values
        self._held[at] = np.bincount(use, strides[member] * values)

        reading = np.flatnonzero(is_gap(token))
        gap = uses.gap_starts[uses.piece[use[reading]]] - 1 - token[reading]
        reading = reading[np.argsort(gap, kind="stable")]
        reader_starts = starts_of(np.bincount(gap))
        observed = np.setdiff1d(np.arange(len(at)), uses.gap_use)
        self._places = places[reading[reader_starts[:-1]]]
        self._links = (
            records(_Reader, np.column_stack([whole[use[reading], :3], member[reading]])),
            reader_starts,
            uses.gap_starts,
            records(_Reader, whole[observed]),
            np.searchsorted(uses.piece[observed], np.arange(self.n_pieces + 1)),
            int(graph.n_states.max()),
        )
        has_settings = np.add.reduceat(strides, graph.starts[:-1]) > 0
        matrices = np.column_stack([np.arange(len(n_uses)), firsts[:-1], n_uses, has_settings])
        self._matrices = records(_Reader, matrices[n_uses > 0])
        pieces = np.split(uses.piece[order], starts_of(n_uses)[1:-1])
        self._families = [
            (int(graph.nodes[f]), forms.families[f].item(), slice(*firsts[f : f + 2].tolist()), pieces[f])
            for f in np.flatnonzero(n_uses).tolist()
        ]
        self._ones = np.ones((1, n_uses.max()))
        self._nothing = [node.no_statistics for node in model._layout.nodes]
        refresh(self._held, forms.read(np.zeros(model._layout.size)), forms.arrays, self._matrices, True)

    def copy(self) -> Self:
        other = copy.copy(self)
        other._held = self._held.copy()
        return other

    @property
    def values(self) -> Floats:
        """By gap."""
        return self._held[self._places]

    def draw(self, point: Floats, noise: Floats, seed: int) -> Floats:
        """From parents to children, by uniform and normal `noise` (2, gaps). By copy, the log of its weight
        as an importance draw."""
        bars = np.full(self.n_pieces, -np.inf)
        return leap(
            self._held, self._at(point), self._forms.arrays, self._links, noise, bars, seed, _NO_TILTS
        )

    def redraw(
        self, point: Floats, copies: slice, noise: Floats, seed: int, tilts: Floats = _NO_TILTS
    ) -> tuple[Floats, Floats]:
        """After a `draw` at this point, another for some copies alone. Gives their values too."""
        readers, reader_starts, gap_starts, observed, observed_starts, most_states = self._links
        ends = slice(copies.start, copies.stop + 1)
        first, end = gap_starts[ends][[0, -1]]
        own = reader_starts[first : end + 1], gap_starts[ends] - first
        links = readers, *own, observed, observed_starts[ends], most_states
        bars = np.full(copies.stop - copies.start, -np.inf)
        logs = leap(self._held, self._forms.read(point), self._forms.arrays, links, noise, bars, seed, tilts)
        return logs, self._held[self._places[first:end]]

    def noise(self, rng: np.random.Generator) -> Floats:
        return np.array([rng.random(self.n_gaps), rng.standard_normal(self.n_gaps)])

    def move(self, point: Floats, rng: np.random.Generator, *, leaps: bool) -> None:
        """A step of a Markov chain that keeps the gaps' distribution at this point."""
        point = self._at(point)
        forms = self._forms.arrays
        if leaps:
            bars = -rng.standard_exponential(self.n_pieces)
            leap(
                self._held,
                point,
                forms,
                self._links,
                self.noise(rng),
                bars,
                int(rng.random() * 2**32),
                _NO_TILTS,
            )
        walk(self._held, point, forms, *self._links[:2], self._links[-1], int(rng.random() * 2**32))

    def _at(self, point: Floats) -> Floats:
        point = self._forms.read(point)
        refresh(self._held, point, self._forms.arrays, self._matrices, False)
        return point

    def cases(self, weights: Floats | None = None) -> tuple[Floats, list[Statistics]]:
        """The counts and statistics, for any weights on the copies."""
        layout = self._forms.model._layout
        counts = np.zeros(layout.n_cells)
        statistics = list(self._nothing)
        for at, (response, _, own, _, _, eta, *_), places, pieces in self._families:
            rows = self._held[places].reshape(-1, 1, len(pieces))
            shares = self._ones[:, : len(pieces)] if weights is None else weights[None, pieces]
            if at < 0:
                found = np.bincount(rows[0, 0].astype(int), shares[0])
                counts[own : own + len(found)] += found
                continue
            node: Any = layout.nodes[at]
            n_members = len(node.axes)
            columns = rows[1 + n_members : eta]
            if response == NORMAL and node.has_sums:
                n_settings, width = node.shape
                setting = rows[0, :, : None if n_settings > 1 else 1].astype(int) // width
                found = weighted_products(columns, setting, shares, n_settings)
            elif node.has_sums:
                *parents, child = rows[1 : 1 + n_members, ..., None]
                found = node.statistics(node.design([*(p.astype(int) for p in parents), child]), shares)
            else:
                child = rows[n_members].astype(int) if node.child.states else columns[-1].copy()
                found = node.statistics(Design(columns[:-1, ..., None], child[..., None]), shares)
            statistics[at] = statistics[at] + found
        return counts, statistics
