"""Plans for pieces, made in parts where one plan for them all would pass `memory_bytes`.

A part is some consecutive pieces. Its plan is kept while there is room, and is otherwise made again for each
pass. So the limit changes the time that a pass takes, and not its result.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.errors import notify
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.base import Model
from dirinet.core.text import byte_size
from dirinet.engine.data.piece_plan import PiecePlan, bytes_a_token
from dirinet.engine.data.wide_pieces import BYTES_A_WIDE_TOKEN, WidePlan

_SHARE_KEPT, _SHARE_A_PART = 1 / 2, 1 / 16
"""Of what the pieces leave of the limit; and of the limit, since each chain may be planning a part."""
_LEAST_PART = 1_000_000
_MANY_PASSES = 8
_PASSES_MEASURED = 3
"""By then a plan has made all that passes need."""


class PlanParts:
    def __init__(self, model: Model, starts: Ints, tokens: Ints, widths: Floats, are_wide: Bools) -> None:
        """`widths` has the values that a pass makes of each token of a piece. Wide pieces go apart."""
        self._are_wide = are_wide
        self._model = model
        self._starts = starts
        self._tokens = tokens
        self._limit = current_limits().memory_bytes
        each = np.where(are_wide, BYTES_A_WIDE_TOKEN, bytes_a_token(model) + 16 * (widths - 1))
        ends = starts_of(each * np.diff(starts))
        enforce("memory_bytes", tokens.nbytes, "Holding the cases with gaps", "Use a part of the data.")
        self._room = _SHARE_KEPT * max(self._limit - tokens.nbytes, self._limit / 4)
        part = ends[:-1] // max(self._limit * _SHARE_A_PART, _LEAST_PART) * (ends[-1] > self._room)
        changes = np.flatnonzero((np.diff(part) > 0) | np.diff(are_wide)) + 1
        self._cuts = [0, *changes.tolist(), len(starts) - 1]
        self._kept: dict[int, tuple[PiecePlan, int]] = {}
        self._passes = 0

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def __iter__(self) -> Iterator[tuple[slice, PiecePlan]]:
        """Each part's pieces, and their plan."""
        self._passes += 1
        if self._passes == _MANY_PASSES and len(self._kept) < len(self):
            notify(
                f"The plan for summing over this data's gaps does not fit in `memory_bytes` "
                f"({byte_size(self._limit)}), so parts of it are made again for every pass. It is far "
                "quicker with a higher limit."
            )
        for first, end in pairwise(self._cuts):
            starts = self._starts[first : end + 1]
            kept = self._kept.get(first)
            tokens = self._tokens[starts[0] : starts[-1]]
            kind = WidePlan if self._are_wide[first] else PiecePlan
            plan = kept[0] if kept else kind(self._model, starts - starts[0], tokens)
            yield slice(first, end), plan
            plan.shed()
            self._kept[first] = (
                plan,
                kept[1] if kept and self._passes > _PASSES_MEASURED else plan.bytes_kept(),
            )
            if sum(size for _, size in list(self._kept.values())) > self._room:
                self._kept.pop(first, None)
