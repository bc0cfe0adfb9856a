"""A posterior's draws, made tile by tile when they are asked for, and kept while there is room.

A tile is some rows, or one node, at some of the draws. Each has its own random stream, so a draw is the same
whatever was asked before it, and whether or not its tile had to be made again.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.layout import Layout

type TileMaker = Callable[[slice, slice, np.random.Generator], Floats]
"""From some places of a point and some draws, to those draws of it."""

_CELLS_A_TILE = 512
_FEW_CELLS = 4096
"""Up to this many in all, a tile has all the draws. Past it, all the cells together must fit at a tile's
draws."""
_VALUES_ACROSS = 30_000_000
_FEWEST_DRAWS = 32
_MOST_DRAWS = 1024
_SHARE_KEPT = 1 / 4
_SHARE_AT_ONCE = 1 / 8
_MOST_AT_ONCE = 8_000_000


class Tiles:
    def __init__(self, layout: Layout, entropy: int, n_draws: int, n_groupings: int = 0) -> None:
        """The last `n_groupings` tables are fixed, and the nodes have the same draws with or without them."""
        self._entropy = entropy
        self._n_draws = n_draws
        self._n_cells = layout.n_cells
        bands = [
            (start, table, band)
            for table, laid in enumerate(layout.tables)
            for band, start in enumerate(
                range(*laid.cells.indices(layout.n_cells)[:2], _band_size(len(laid.states)))
            )
        ]
        first = len(layout.tables) - n_groupings
        bands += [(int(start), first + i, 0) for i, start in enumerate(layout.node_starts[:-1])]
        self._starts = np.array([*(band[0] for band in bands), layout.size])
        self._streams = [band[1:] for band in bands]
        self._width = n_draws
        if layout.n_cells > _FEW_CELLS:
            self._width = 2 ** int(
                math.log2(np.clip(_VALUES_ACROSS / layout.n_cells, _FEWEST_DRAWS, _MOST_DRAWS))
            )
        self.kept: OrderedDict[tuple[int, int, bool], Floats] = OrderedDict()
        self._bytes = 0

    def runs(self, values_each: float) -> list[slice]:
        """All the draws, in runs that are cheap to make and small enough, if each draw needs so many
        values."""
        room = min(_MOST_AT_ONCE, current_limits().memory_bytes * _SHARE_AT_ONCE / 8)
        step = max(1, int(room // max(values_each, 1)))
        if step < self._n_draws and self._width < self._n_draws:
            step = 2 ** int(math.log2(step))
        return [slice(first, min(first + step, self._n_draws)) for first in range(0, self._n_draws, step)]

    def has_room_for(self, n_places: int) -> bool:
        return 8 * n_places * self._n_draws <= current_limits().memory_bytes * _SHARE_KEPT

    def gathered(self, places: Ints, draws: slice, make: TileMaker, *, in_logs: bool) -> Floats:
        """(places, draws)"""
        first, last, _ = draws.indices(self._n_draws)
        what = f"Holding {last - first:,} draws of {len(places):,} cells"
        enforce("memory_bytes", 8 * (last - first) * len(places), what, "Fit with fewer draws.")
        found = np.empty((len(places), last - first))
        bands = np.searchsorted(self._starts, places, side="right") - 1
        for start, stop in pairwise([*np.flatnonzero(np.diff(bands, prepend=-1)).tolist(), len(places)]):
            band = int(bands[start])
            within = places[start:stop] - self._starts[band]
            for left in range(first - first % self._width, last, self._width):
                tile = self._tile(band, left, in_logs, make)
                low = max(first, left)
                high = min(last, left + self._width)
                if high - low == last - first == tile.shape[1]:
                    np.take(tile, within, axis=0, out=found[start:stop], mode="clip")
                else:
                    found[start:stop, low - first : high - first] = tile[within, low - left : high - left]
        return found

    def _tile(self, band: int, left: int, in_logs: bool, make: TileMaker) -> Floats:
        key = (band, left, in_logs or self._starts[band] >= self._n_cells)
        if key in self.kept:
            self.kept.move_to_end(key)
            return self.kept[key]
        if (tile := self.kept.get((band, left, True))) is None:
            table, part = self._streams[band]
            rng = np.random.default_rng([self._entropy, 0, table, *((part, left) if part or left else ())])
            places = slice(*self._starts[band : band + 2].tolist())
            tile = make(places, slice(left, min(left + self._width, self._n_draws)), rng)
        self.kept[key] = tile = tile if key[2] else np.exp(tile)
        self._bytes += tile.nbytes
        while self._bytes > current_limits().memory_bytes * _SHARE_KEPT:
            self._bytes -= self.kept.popitem(last=False)[1].nbytes
        return tile


def _band_size(n_states: int) -> int:
    """Whole rows."""
    return n_states * max(1, _CELLS_A_TILE // n_states)
