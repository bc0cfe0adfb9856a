"""Filling in the gaps for several chains at once, with the pieces shared among threads.

The pieces are cut into fixed blocks, and each block has its own random stream. Counts are whole, so their sum
does not depend on which thread drew which.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.pieces import Pieces
from dirinet.core.engine.plan import unpack
from dirinet.core.engine.schedule import LANES, schedule_of, work_of
from dirinet.core.limits import current_limits
from dirinet.models.samplers.chains import Crew
from dirinet.models.samplers.conditionals import kernel_seed

WORTH_LANES = 100_000
"""Where a pass has less work than this, compiling the kernels would cost more than they save."""
_BLOCK_WORK, _MOST_THREADS = 1e6, 8
_PRICE = 0.2  # of a pass for one chain, against the general kernel's
_HEAVIEST = 200  # lanes draw case by case, and one multinomial draw is quicker for more cases than this


class _Block:
    def __init__(self, pieces: Pieces, chosen: Ints) -> None:
        self._all, self._chosen = pieces, chosen
        n_cells = pieces.model._layout.n_cells
        self.schedule = schedule_of(pieces.plan.kernel[1], chosen, pieces.weights[chosen], n_cells)

    @cached_property
    def pieces(self) -> Pieces:
        return self._all.take(self._chosen)


class Blocks:
    """The pieces, ready for lanes. It has no state, so all the chains share one."""

    def __init__(self, pieces: Pieces) -> None:
        light = _light(pieces)
        self.heavy = pieces.take(np.setdiff1d(np.arange(len(pieces)), light))
        light = light[
            np.argsort(pieces.tokens[pieces.starts[light]], kind="stable")
        ]  # neighbours share steps
        work = np.cumsum(work_of(pieces.plan.kernel[1], pieces.weights)[light])
        n_blocks = 2 ** max(1, math.ceil(math.log2(work[-1] / _BLOCK_WORK)))
        cuts = np.searchsorted(work, work[-1] * np.arange(1, n_blocks) / n_blocks)
        self.light = [_Block(pieces, chosen) for chosen in np.split(light, cuts) if len(chosen)]
        self.n_cells = pieces.model._layout.n_cells
        self.price = _PRICE + (1 - _PRICE) * (self.heavy.work / pieces.work if len(self.heavy) else 0)


def blocks_of(pieces: Pieces) -> Blocks | None:
    """None where lanes do not apply, as to nodes and to sequences, or do not pay, or lack room."""
    if not len(pieces) or pieces.plan.nodes or pieces.plan.chains is not None or not len(_light(pieces)):
        return None
    needed = 16 * len(pieces.tokens) + 8 * LANES * _MOST_THREADS * unpack(pieces.plan.kernel[1]).scratch
    return Blocks(pieces) if pieces.work >= WORTH_LANES and needed < current_limits().memory_bytes else None


def _light(pieces: Pieces) -> Ints:
    return np.flatnonzero((pieces.weights <= _HEAVIEST) & (pieces.weights > 0) & (pieces.weights % 1 == 0))


class Filler:
    """For up to `LANES` chains."""

    def __init__(self, blocks: Blocks, threads: int) -> None:
        from dirinet.core.engine.lanes import Workspace  # it loads numba

        self.blocks, schedules = blocks, [block.schedule for block in blocks.light]
        self.threads = min(threads, max(len(schedules), LANES), _MOST_THREADS)
        self._spaces = [Workspace(schedules, blocks.n_cells) for _ in range(self.threads)]

    def counts(self, points: Sequence[Floats], rng: np.random.Generator, crew: Crew) -> Floats:
        """(points, cells) the pieces' counts, with the gaps drawn at each point."""
        blocks, theta = self.blocks, np.empty((self.blocks.n_cells, LANES))
        for lane in range(LANES):
            np.exp(points[lane % len(points)][: blocks.n_cells], out=theta[:, lane])
        seeds, failed = rng.bit_generator.random_raw(len(blocks.light)), list[int]()
        sums = np.zeros((crew.size, *theta.shape), np.int64)

        def by_block(block: int, thread: int) -> None:
            if block < 0:
                sums[thread, :, : len(points)] += _one_by_one(blocks.heavy, points, rng)
            elif not self._spaces[thread].add_drawn_counts(
                sums[thread], blocks.light[block].schedule, theta, seeds[block]
            ):
                failed.append(block)

        crew.share(by_block, range(-1 if len(blocks.heavy) else 0, len(blocks.light)))
        counts = sums.sum(axis=0)[:, : len(points)]
        for block in sorted(failed):
            counts += _one_by_one(blocks.light[block].pieces, points, rng)
        return counts.T.astype(float, order="C")


def _one_by_one(pieces: Pieces, points: Sequence[Floats], rng: np.random.Generator) -> Ints:
    """(cells, points) by the general kernel, which has multinomial draws and logarithms."""
    return np.array([pieces.completed(point, kernel_seed(rng)).counts for point in points], np.int64).T
