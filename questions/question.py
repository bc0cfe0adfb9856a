"""`Question`: a function of θ that is asked for. Here θ is the cells, and then the parameters of the nodes.

One that reads only tables is `Eliminated`. One that reads a node is summed where that has a closed form. Any
other, or one that is too wide, is simulated (`mixed/`). An effect's arm is averaged over cases (`effects/`).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks
from dirinet.core.network.model import Network
from dirinet.engine.batch import LogTheta
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.engine.queries import Query
from dirinet.posterior.solution import Solution
from dirinet.questions.draws import Average, Draws

CONSTANT, LINEAR, NONLINEAR = range(3)


class Values(NamedTuple):
    draws: Floats
    """The answer at each draw of θ; NaN where it is undefined."""
    predictive: float
    is_exact: bool = True
    """Whether `predictive` is a forecast, and free of Monte Carlo error."""
    prior_share: float = 0.0
    """How much of the answer rests on rows that have no data."""
    notes: tuple[str, ...] = ()
    form: int = LINEAR
    """How it depends on its questions. Expectations pass through linear arithmetic only: E[x²] ≠ E[x]²."""

    @staticmethod
    def of(found: Average) -> "Values":
        """From the only row."""
        draws = found.predictive
        if found.draws is not None and found.log_evidence_draws is not None:
            draws = np.where(found.log_evidence_draws > -np.inf, found.draws[0], np.nan)
        return Values(draws, float(found.predictive[0]), found.is_exact, notes=found.notes)


class Question(ABC):
    """A subclass gives the attributes, `values` and `answer`. All the checks of an answer then work on it."""

    network: Network
    variables: set[str]
    """All that it names."""
    event: Sequence[int]
    """The variables that it is about."""
    cells: Ints
    """The places of θ that it reads."""
    relevant_cells: Bools
    """The cells of the tables that it can depend on."""
    is_probability = True
    is_smooth = True
    """False if it rests on simulated cases, which change by steps."""

    @abstractmethod
    def values(self, theta: Floats) -> Floats:
        """(2, points) the answer and log P(evidence), from θ[`cells`] of shape (cells, points)."""

    @abstractmethod
    def answer(self, solution: Solution | None) -> Values:
        """Under a posterior, or else under the network's own tables."""

    @property
    def in_population(self) -> "Question":
        """What it estimates, as a function of θ alone."""
        return self

    def uses(self, mean: Floats) -> Floats | float:
        """(cells,) how much it reads each cell, to rank the rows by."""
        return 1.0

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        """The answer at a whole θ, and its gradient by central differences."""
        here = theta[self.cells]
        gradient = np.zeros(len(theta))
        steps = (1e-5 if self.is_smooth else 0.05) * np.where(
            self.cells < self.network._layout.n_cells, here, 1.0
        )
        moved = np.flatnonzero(steps)
        for some in (moved[run] for run in chunks(len(moved), 2 * len(here))):
            shifts = np.zeros((len(here), len(some)))
            shifts[some, np.arange(len(some))] = steps[some]
            up, down = np.split(self.values(here[:, None] + np.hstack([shifts, -shifts]))[0], 2)
            gradient[self.cells[some]] = (up - down) / (2 * steps[some])
        return self.values(here[:, None])[0, 0], gradient


class Eliminated(Question):
    """P(event | findings) from tables alone, by the engine's two sums of products."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.network = query.network
        self.variables = query.variables
        self.event = list(query.event)

    def __str__(self) -> str:
        return str(self.query)

    @cached_property
    def cells(self) -> Ints:  # type: ignore[override]
        return self.query.cells

    @cached_property
    def relevant_cells(self) -> Bools:  # type: ignore[override]
        return self.query.relevant_cells

    def values(self, theta: Floats, log_theta: LogTheta | None = None) -> Floats:
        joint, evidence = self.query.log_parts(theta, log_theta)
        with np.errstate(invalid="ignore"):
            return np.array([np.exp(joint - evidence), evidence])

    def answer(self, solution: Solution | None) -> Values:
        def at(theta: Floats, log_theta: LogTheta) -> Floats:
            try:
                return self.values(theta, log_theta)[::-1]
            except ImpossibleEvidence:  # in these draws
                return np.full((2, theta.shape[1]), -np.inf)

        findings = self.query.findings
        found = Draws(self.network, solution).average(at, self.cells, 2, findings, self.event)
        found.n_undefined(findings)
        return Values.of(found)

    def uses(self, mean: Floats) -> Floats:
        return self.query.uses(mean).max(axis=0)

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        """From one reverse pass. Cells at 0 get 0."""
        value = np.float64(self.query.probability(theta))
        if value == 0:
            return value, np.zeros(len(theta))
        with_event, without = self.query.uses(theta)
        moved = with_event - without
        moved[: len(self.query.relevant_cells)] *= self.query.relevant_cells
        return value, value * np.divide(moved, theta, out=np.zeros(len(theta)), where=theta > 0)
