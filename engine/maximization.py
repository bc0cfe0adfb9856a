"""The most probable settings of some variables, given the findings.

The other variables are summed out first. They fall into groups that share no factor, and each group leaves
one table over the chosen variables that it touches. Max-product then runs on those tables and on the factors
that had nothing to sum.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.engine.batch import LogTheta, log_maxima, log_shares, max_product_work, shares
from dirinet.engine.factors import Constant, Factor, compile_products
from dirinet.engine.findings import Findings
from dirinet.engine.plan import (
    BLOCK,
    FIRST_INPUT,
    IS_MESSAGE,
    MAP,
    SETTINGS,
    SOURCE,
    STATES,
    VARIABLE,
    Program,
    unpack,
)
from dirinet.engine.sweep import TINY

type Setting = tuple[int, ...]
"""A state for each of the chosen variables."""
type Product = list[Factor | Constant]


class Maximization:
    """A plan for P(setting of the variables, findings), and for its largest values."""

    def __init__(self, findings: Findings, variables: Sequence[int]) -> None:
        self.findings = findings
        self.variables = variables
        what = f"the most probable states of {len(variables)} variables"
        chosen = set(variables)
        groups, rest = _grouped([*findings.tables(variables), *findings.likelihoods()], chosen)
        borders = [sorted({v for factor in group for v in factor.variables} & chosen) for group in groups]
        ones = [findings.ones(border, what) for border in borders]
        self._sums = compile_products([[one, *group] for one, group in zip(ones, groups, strict=True)], what)
        self._summed = [self._sums.among_constants(one) for one in ones]
        tables = [factor for factor in rest if isinstance(factor, Factor)]
        likelihoods = [factor for factor in rest if isinstance(factor, Constant)]
        self.cells: Ints = np.concatenate([self._sums.cells, *(table.cells.ravel() for table in tables)])
        self._log_likelihoods = log(np.concatenate([[], *(factor.values.ravel() for factor in likelihoods)]))
        # Only the shapes of these matter, since `_log_factors` gives their values, in this order.
        left: Product = [*ones, *tables, *likelihoods]
        self._factors = [Constant(factor.variables, np.empty(factor.shape)) for factor in left]
        self._maxima = compile_products([self._factors], what)
        self.size = self._sums.size + self._maxima.size

    def best(self, log_theta: Floats) -> Iterator[Setting]:
        """The settings that are possible at one log θ[`cells`], the most probable first."""
        point = log_theta[:, None]
        factors = self._log_factors(np.exp(point), lambda: point, in_logs=True)[:, 0]
        steps = _steps(self._maxima.program, max_product_work(self._maxima.program, factors), len(factors))
        names = [*self._maxima.variables, -1]  # the step that multiplies the constants has no variable
        for choices in _best_first(steps):
            at = {names[step.variable]: choice for step, choice in zip(steps, choices, strict=True)}
            yield tuple(self.findings.states(v)[at.get(v, 0)] for v in self.variables)

    def log_values(self, settings: Sequence[Setting], theta: Floats, log_theta: LogTheta) -> Floats:
        """(settings + 1, draws) log P(setting, findings) for each, and then the largest of any setting."""
        factors = self._log_factors(theta, log_theta, in_logs=False)
        maxima = log_maxima(self._maxima.program, factors)
        if self._summed and (maxima <= math.log(TINY)).any():
            factors = self._log_factors(theta, log_theta, in_logs=True)
            maxima = log_maxima(self._maxima.program, factors)
        values = [factors[self._rows(setting)].sum(axis=0) for setting in settings]
        return np.array([*values, maxima]) + self.findings.log_scale

    def _log_factors(self, theta: Floats, log_theta: LogTheta, *, in_logs: bool) -> Floats:
        """What max-product runs on. Unless `in_logs`, values below the smallest float are lost."""
        sums = self._sums
        n = len(self._sums.cells)
        if in_logs:
            values, passed = log_shares(sums.program, len(self._summed), log_theta()[:n], sums.constants)
        else:
            values, passed = shares(
                sums.program, len(self._summed), theta[:n], lambda: log_theta()[:n], sums.constants
            )
            passed = log(passed)
        parts = [passed[rows] + value for rows, value in zip(self._summed, values, strict=True)]
        likelihoods = np.repeat(self._log_likelihoods[:, None], theta.shape[1], axis=1)
        return np.concatenate([*parts, log_theta()[n:], likelihoods])

    def _rows(self, setting: Setting) -> list[int]:
        """The one value of each factor that belongs to a setting."""
        at = {v: self.findings.states(v).index(s) for v, s in zip(self.variables, setting, strict=True)}
        rows = []
        for factor in self._factors:
            row = 0
            for variable, size in zip(factor.variables, factor.shape, strict=True):
                row = row * size + at[variable]
            rows.append(self._maxima.places[id(factor)].start + row)
        return rows


def _grouped(factors: Product, chosen: set[int]) -> tuple[list[Product], Product]:
    """The groups of factors that are linked by variables that are not `chosen`, and the factors in none."""
    groups: list[tuple[set[int], Product]] = []
    rest: Product = []
    for factor in factors:
        if not (summed := set(factor.variables) - chosen):
            rest.append(factor)
            continue
        linked = [group for group in groups if group[0] & summed]
        groups = [group for group in groups if not group[0] & summed]
        members = [member for _, group in linked for member in group]
        groups.append((summed.union(*(variables for variables, _ in linked)), [*members, factor]))
    return [group for _, group in groups], rest


class _Step(NamedTuple):
    """A step of max-product, for choosing its variable's state once those of the later steps are chosen."""

    variable: int
    block: Floats
    """(settings, states) the log of the largest product that each choice allows."""
    earlier: list[tuple[int, Ints]]
    """The steps whose messages it reads, each with its setting for each cell of the block."""


def _steps(program: Program, work: Floats, n_inputs: int) -> list[_Step]:
    plan = unpack(program)
    steps = []
    step_of_message: dict[int, int] = {}
    rows = plan.steps.tolist()
    inputs = plan.inputs.tolist()
    for i, (row, following) in enumerate(pairwise(rows)):
        size = row[SETTINGS] * row[STATES]
        start = n_inputs + row[BLOCK]
        earlier = [
            (step_of_message[operand[SOURCE]], plan.maps[operand[MAP] : operand[MAP] + size])
            for operand in inputs[row[FIRST_INPUT] : following[FIRST_INPUT]]
            if operand[IS_MESSAGE]
        ]
        steps.append(_Step(row[VARIABLE], work[start : start + size].reshape(-1, row[STATES]), earlier))
        step_of_message[row[BLOCK] + size] = i
    return steps


def _best_first(steps: Sequence[_Step]) -> Iterator[list[int]]:
    """A choice for each step, in order of falling product, by Lawler's partition (Management Science, 1972).

    Choices are made from the last step back, and each costs the gap to the best in its row of the block.
    After any beginning, the best way on costs nothing. So the next best is always one that was given
    already, changed at one step that was free in it, and completed in the best way.
    """
    waiting: list[tuple[float, int, list[int], int, int]] = []
    if steps[-1].block.max() > -math.inf:
        waiting.append((0.0, 0, [0] * len(steps), len(steps), 0))
    count = 0
    while waiting:
        cost, _, before, changed, choice = heapq.heappop(waiting)
        choices = list(before)
        settings = [0] * len(steps)
        for i in reversed(range(len(steps))):
            row = steps[i].block[settings[i]].tolist()
            if i == changed:
                choices[i] = choice
            elif i < changed:
                choices[i] = row.index(top := max(row))
                for other, value in enumerate(row):
                    if other != choices[i] and value > -math.inf:
                        count += 1
                        heapq.heappush(waiting, (cost + top - value, count, choices, i, other))
            for step, setting_of_cell in steps[i].earlier:
                settings[step] = int(setting_of_cell[settings[i] * len(row) + choices[i]])
        yield choices
