"""Finding the best graph: which search to run, and for how long."""

import math
import time
from functools import partial
from typing import NamedTuple

import numpy as np

from dirinet.core.data.cases import Cases, has_gaps
from dirinet.core.errors import DirinetError, Note
from dirinet.core.limits import current_limits, enforce
from dirinet.core.progress import checkpoint, until
from dirinet.core.validate import positive
from dirinet.learning.structure.candidates import AFTER_THE_SEARCH, CandidateSets
from dirinet.learning.structure.exact_search import best_graph, search_bytes
from dirinet.learning.structure.forms import AutoCriterion
from dirinet.learning.structure.network_scores import Scored
from dirinet.learning.structure.order_search import search_orderings
from dirinet.learning.structure.prior_scores import PriorCriterion
from dirinet.learning.structure.problem import GraphProblem
from dirinet.learning.structure.regressions import MixedCriterion
from dirinet.learning.structure.scores import Graph, Scorer
from dirinet.learning.structure.structural_em import structural_em

MOST_EXACT_WORK = 2e10  # about a minute, in cells visited


class Found(NamedTuple):
    graph: Graph
    scored: Scored | None
    """None if there was no time for it."""
    method: str
    is_optimal: bool
    notes: tuple[str, ...]


class Timer:
    """Called to ask whether the time is up."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.rang = False
        self._end = time.monotonic() + seconds * (1 - AFTER_THE_SEARCH)

    def __call__(self, early: float = 0.0) -> bool:
        """`early` is a share of the time to leave for later work."""
        is_up = self.seconds < math.inf and time.monotonic() > self._end - early * self.seconds
        self.rang |= is_up
        return is_up

    @staticmethod
    def of(time_limit: float | None, method: str) -> "Timer":
        if time_limit is None:
            return Timer(math.inf)
        if method == "exact":
            raise DirinetError(
                "An exact method has no graph until it ends. Drop `time_limit`, or use method='auto'."
            )
        return Timer(positive(time_limit, "time_limit"))

    def leave_half(self) -> None:
        """However long it took to read the data."""
        self._end = max(self._end, time.monotonic() + self.seconds * (1 / 2 - AFTER_THE_SEARCH))


def find_graph(
    task: GraphProblem, method: str, effort: float, timer: Timer, rng: np.random.Generator
) -> Found:
    with_gaps = has_gaps(task.cases)
    space = task.space
    is_exact = method == "exact" or (method == "auto" and _exact_is_quick(task, timer.seconds, with_gaps))

    n_tried = 0
    is_late = partial(timer, early=-AFTER_THE_SEARCH)

    def search(cases: Cases, start: Graph) -> Graph:
        nonlocal n_tried

        def scorer_of() -> Scorer:
            return task.criterion.scorer(cases) if with_gaps else task.scorer

        if not is_exact:
            sets = None
            each = effort / 3 if with_gaps else effort
            with until(is_late):
                checkpoint()
                sets = CandidateSets(scorer := scorer_of(), space, should_stop=timer)
            if sets is None:
                return start
            n_tried = max(n_tried, sum(map(sets.is_explored, range(len(space)), space.required)))
            return search_orderings(
                scorer, space, rng, effort=each, start=start, candidates=sets, should_stop=timer
            )
        n_tried = len(space)
        needed = search_bytes(len(space))
        what = f"An exact search over {len(space)}"
        enforce("memory_bytes", needed, f"{what} variables", "Use method='orderings', or fewer variables.")
        return best_graph(scorer_of(), space)

    name = "exact search" if is_exact else "ordering search"
    if with_gaps:
        graph = structural_em(task.variables, task.cases, task.scoring, space, search, rng, timer)
        name = f"structural EM with {name}"
    else:
        graph = search(task.cases, space.required)
    notes = []
    scored = None
    if timer.rang:
        note = f"The search stopped at its time limit of {timer.seconds:g} s, so a seed may not repeat it."
        if n_tried < len(space):
            note += (
                f" It had tried parents for only {n_tried:,} of the {len(space):,} variables, so the lack of "
                "an arc means nothing."
            )
        elif graph == space.required:
            note += " It had confirmed no arc by then, so the lack of one means nothing."
        notes.append(Note(note))
    with until(is_late):
        checkpoint()
        scored = task.scored(graph)
    return Found(graph, scored, name, is_exact and not (with_gaps or task.is_filled), (*task.notes, *notes))


def _exact_is_quick(task: GraphProblem, seconds: float, with_gaps: bool) -> bool:
    if (n := len(task.space)) > 24:
        return False
    n_cases = len(task.cases.distinct()[0])
    if search_bytes(n) > current_limits().memory_bytes:
        return False
    work = scoring_work(task, 8 * n_cases if with_gaps else n_cases) + 4 * n * n * 2**n
    return work * (30 if with_gaps else 1) <= MOST_EXACT_WORK * min(1, seconds / 120)


def scoring_work(task: GraphProblem, n_cases: int) -> float:
    """About how many cells are visited in scoring every parent set on this many distinct cases."""
    n = len(task.space)
    largest = task.space.max_parents + 1
    width = float(np.exp(np.log(task.criterion.n_states).mean()))
    if isinstance(task.criterion, PriorCriterion):
        return sum(math.comb(n, size) * size * (3e5 + 50 * width**size) for size in range(largest + 1))
    if isinstance(task.criterion, AutoCriterion):  # family by family, and an exact answer is less needed
        each = n_cases * (n + 10) * (20 * width if task.has_forms else 1) + 1e5 * task.has_forms
        return 2 * sum(math.comb(n, size) * size for size in range(largest + 1)) * each
    is_alike = task.choice.treats_equivalents_alike and task.cases.intervened is None
    passes = sum(math.comb(n, size) * (1 if is_alike else size * size / 3) for size in range(largest + 1))
    work = passes * (100 + 3 * n_cases)
    if isinstance(task.criterion, MixedCriterion):
        work += _regression_work(task.criterion, largest - 1, n_cases)
    return work


def _regression_work(criterion: MixedCriterion, max_parents: int, n_cases: int) -> float:
    """A pass over the cases for each set of j categories, and a factorisation for each family and setting."""
    sizes = criterion.n_states[~criterion.is_numeric]
    numbers = int(criterion.is_numeric.sum())
    width = float(np.prod(sizes ** (1 / max(len(sizes), 1))))
    work = 0.0
    for j in range(min(len(sizes), max_parents) + 1):
        each = 2e4 + n_cases * (numbers + 1) ** 2 / 4
        for k in range(min(numbers - 1, max_parents - j) + 1):
            one_by_one = min(n_cases, width**j) * (40 + (k + 2) ** 3 / 4)
            added_up = (k + 2 + j * (width - 1)) ** 3 / 4 if criterion.is_additive.any() else 0
            each += math.comb(numbers - 1, k) * (200 + max(one_by_one, added_up))
        work += numbers * math.comb(len(sizes), j) * each
    return work
