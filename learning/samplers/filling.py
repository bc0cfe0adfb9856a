"""Filling in the gaps for several chains at once, with the pieces shared among threads.

The pieces are cut into fixed blocks, and each block has its own random stream. Counts are whole, so their sum
does not depend on which thread drew which.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.limits import current_limits
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.remote import Remote
from dirinet.engine.fast.schedule import LANES, schedule_of, work_of
from dirinet.engine.plan import Program, unpack
from dirinet.learning.samplers.chains import Crew
from dirinet.learning.samplers.conditionals import kernel_seed

WORTH_LANES = 100_000
"""Where a pass has less work than this, compiling the kernels would cost more than they save."""
_BLOCK_WORK = 1e6
_MOST_THREADS = 8
_PRICE = 0.2  # of a pass for one chain, against the general kernel's
_HEAVIEST = 200  # lanes draw case by case, and one multinomial draw is quicker for more cases than this


class _Block:
    def __init__(self, pieces: Pieces, part: slice, program: Program, chosen: Ints) -> None:
        """`chosen` counts from the start of the `part` whose plan is `program`."""
        self._all = pieces
        self._chosen = part.start + chosen
        n_cells = pieces.model._layout.n_cells
        self.schedule = schedule_of(program, chosen, pieces.weights[self._chosen], n_cells)

    @cached_property
    def pieces(self) -> Pieces:
        return self._all.take(self._chosen)


class Blocks:
    """The pieces, ready for lanes. It has no state, so all the chains share one."""

    def __init__(self, pieces: Pieces) -> None:
        is_light = _is_light(pieces)
        self.light = list[_Block]()
        self.heavy = pieces.take(np.flatnonzero(~is_light))
        for part, plan in pieces.parts:
            if len(light := np.flatnonzero(is_light[part])):
                first_families = pieces.tokens[pieces.starts[part][light]]
                light = light[np.argsort(first_families, kind="stable")]  # neighbours share steps
                work = np.cumsum(work_of(program := plan.kernel[1], pieces.weights[part])[light])
                n_blocks = 2 ** max(1, math.ceil(math.log2(work[-1] / _BLOCK_WORK)))
                cuts = np.searchsorted(work, work[-1] * np.arange(1, n_blocks) / n_blocks)
                self.light += [
                    _Block(pieces, part, program, own) for own in np.split(light, cuts) if len(own)
                ]
        self.n_cells = pieces.model._layout.n_cells
        self.price = _PRICE + (1 - _PRICE) * (self.heavy.work / pieces.work if len(self.heavy) else 0)


def blocks_of(pieces: Pieces) -> Blocks | None:
    """None where lanes do not apply, as to nodes and to sequences, or do not pay, or lack room."""
    if isinstance(pieces, Remote) or pieces.read_nodes or not _is_light(pieces).any():
        return None
    scratch = max(
        unpack(plan.kernel[1]).scratch if plan.chains is None else math.inf for _, plan in pieces.parts
    )
    needed = 16 * len(pieces.tokens) + 8 * LANES * _MOST_THREADS * scratch
    return Blocks(pieces) if pieces.work >= WORTH_LANES and needed < current_limits().memory_bytes else None


def _is_light(pieces: Pieces) -> Bools:
    return (pieces.weights <= _HEAVIEST) & (pieces.weights > 0) & (pieces.weights % 1 == 0)


class Filler:
    """For up to `LANES` chains."""

    def __init__(self, blocks: Blocks, threads: int) -> None:
        from dirinet.engine.fast.lanes import Workspace  # it loads numba

        self.blocks = blocks
        schedules = [block.schedule for block in blocks.light]
        self.threads = min(threads, max(len(schedules), LANES), _MOST_THREADS)
        self._spaces = [Workspace(schedules, blocks.n_cells) for _ in range(self.threads)]

    def counts(self, points: Sequence[Floats], rng: np.random.Generator, crew: Crew) -> Floats:
        """(points, cells) the pieces' counts, with the gaps drawn at each point."""
        blocks = self.blocks
        theta = np.empty((self.blocks.n_cells, LANES))
        for lane in range(LANES):
            np.exp(points[lane % len(points)][: blocks.n_cells], out=theta[:, lane])
        seeds = rng.bit_generator.random_raw(len(blocks.light))
        failed = list[int]()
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
