"""The best rule for each decision of an influence diagram, by backward induction (Shachter, 1986).

The last decision is taken first. Its *situations* are the settings of what is known by then, and can matter.
In each situation s, an option d is worth

    Q(s, d) = Σ over the utilities that d can affect of E[utility | s, do(d)].

The rule picks an option for each s, and what that is worth then stands in for those utilities, as one more
utility on s. So it goes back to the first decision, and a last *stage* with no decision adds up what is left.

Each expectation is a ratio of two sums of products, which the engine gives for all s and d at once as the
shares of a factor of ones. Its factors lie from 0 to 1, so gains and losses are summed apart, along one more
axis. A huge penalty on a forbidden option then costs the others no precision.
"""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import NeedsTables
from dirinet.core.network.model import Network
from dirinet.engine.batch import shares
from dirinet.engine.factors import (
    Constant,
    Factor,
    Products,
    ancestors,
    compile_products,
    kept_to,
    ones_over,
    table_factor,
)
from dirinet.engine.findings import Findings
from dirinet.questions.coefficients import implied_cells, table_size
from dirinet.questions.reach import descendants, tied_to

type Product = list[Factor | Constant]
type Chooser = Callable[[int, "Worths"], Ints]
"""From a stage's number and its worths, the option for each (situation, point). An axis may have length 1."""

_TIE = 1e-12
_SIGN = -1
"""The variable of that axis."""


class Payoff(NamedTuple):
    """A utility on some variables. Its factor has the axis of gains and losses first, then theirs."""

    factor: Factor | Constant
    scales: Floats
    """(2,) what a 1 in each half of the factor is worth."""
    unknowns: frozenset[Hashable] = frozenset()

    @property
    def variables(self) -> tuple[int, ...]:
        return self.factor.variables[1:]


class Stage(NamedTuple):
    decision: int | None
    known: list[int]
    """The variables whose settings, in C order, are the situations."""
    shape: tuple[int, int]
    """(situations, options)"""
    products: Products
    """P(situation), and then each payoff's sum."""
    ones: list[slice]
    scales: list[Floats]
    """Of the payoffs."""
    result: Payoff
    """What stands in for them."""


class Worths(NamedTuple):
    log_chances: Floats
    """(situations, points) up to a factor that is independent of the options' values; −∞ if impossible."""
    values: Floats
    """(situations, options, points) Q(s, d); 0 where the situation is impossible."""

    def averaged(self, weights: Floats) -> Floats:
        """(situations, options) over points with these weights, given the situation; NaN if impossible."""
        joint = self.log_chances + log(weights)
        with np.errstate(invalid="ignore"):
            given = np.exp(joint - joint.max(axis=1, keepdims=True))
            return np.einsum("sop,sp->so", self.values, given / given.sum(axis=1, keepdims=True))


class Outcome(NamedTuple):
    log_evidence: Floats
    """(points,) log P(findings)"""
    utility: Floats
    """(points,) the expected sum of all the utilities, given the findings."""
    worths: list[Worths]
    choices: list[Ints]
    """Both by stage."""


class Induction:
    """A plan for the decisions that the findings leave open. Its `stages` run from the last to the first.

    `informed` gives further variables that are known from some decision on. If the tables are uncertain,
    `unknowns` gives for each variable some names for what its table depends on: a finding in one table tells
    of another that shares such a name, and so can matter to a rule.
    """

    def __init__(
        self,
        findings: Findings,
        informed: Mapping[int, Collection[int]] | None = None,
        unknowns: Mapping[int, Collection[Hashable]] | None = None,
    ) -> None:
        self.findings = findings
        self.network = network = findings.network
        self._unknowns = unknowns or {}
        self._cut = [*map(network._position, network.decisions), *findings.do]
        known = {d: own for d, own in knowledge(network, informed or {}).items() if d not in findings.do}
        self.effects = {decision: descendants(network, [decision], self._cut) for decision in known}
        """By open decision, in the order they are made: it, and the chance variables that follow from it."""
        self._refuse_later_findings()
        payoffs = _payoffs(findings)
        named = [v for payoff in payoffs for v in payoff.variables]
        self._lay_out(
            ancestors(network, [*itertools.chain(named, *known.values()), *findings.given], self._cut)
        )
        self.stages = list[Stage]()
        for decision in reversed(known):
            effects = self.effects[decision]
            affected = [payoff for payoff in payoffs if effects.intersection(payoff.variables)]
            payoffs = [payoff for payoff in payoffs if effects.isdisjoint(payoff.variables)]
            self.stages.append(self._stage(decision, known[decision], affected))
            payoffs += [self.stages[-1].result] if affected else []
        self.stages.append(self._stage(None, set(), payoffs))
        self.size = self._n_rows + max(stage.products.size for stage in self.stages)
        """About how many numbers each point needs."""

    # At some points: θ[`cells`], of shape (cells, points)

    def best(self, theta: Floats, weights: Floats) -> Outcome:
        """Under the one policy that is best if the tables are at these points with these weights."""
        return self._run(theta, lambda _, worths: _first_best(worths.averaged(weights)[..., None]))

    def best_at_each(self, theta: Floats) -> Outcome:
        """With each point under the policy that is best there."""
        return self._run(theta, lambda _, worths: _first_best(worths.values))

    def following(self, choices: Sequence[Ints], theta: Floats) -> Outcome:
        """Under the policy that `best` has found."""
        return self._run(theta, lambda number, _: choices[number])

    def situations(self, choices: Sequence[Ints], theta: Floats) -> tuple[Floats, list[Floats]]:
        """Under a policy: (points,) the log of the sum over all cases that agree with the findings; and by
        stage, (situations, points) the chance of meeting each."""
        what = "the chances of a policy's situations"
        ones = [self.findings.ones(stage.known, what) for stage in self.stages]
        rules = [
            Constant.over([*stage.known, stage.decision], self._as_table(stage, chosen))
            for stage, chosen in zip(self.stages, choices, strict=True)
            if stage.decision is not None
        ]
        products = compile_products([[*ones, *rules, *self._factors(set(self.tables))]], what)
        logs, passed = _shares(products, 1, self._rows(theta))
        return logs[0] + self.findings.log_scale, [passed[products.among_constants(one)] for one in ones]

    def _as_table(self, stage: Stage, chosen: Ints) -> Floats:
        shape = [len(self.findings.states(v)) for v in stage.known]
        return (chosen == np.arange(stage.shape[1])).reshape(*shape, -1).astype(float)

    def _run(self, theta: Floats, choose: Chooser) -> Outcome:
        n_points = theta.shape[1]
        remedy = "Fit with fewer draws, or let less be known when deciding."
        enforce("memory_bytes", 16 * self.size * n_points, "Working out the policy", remedy)
        rows = self._rows(theta)
        worths = list[Worths]()
        choices = list[Ints]()
        for number, stage in enumerate(self.stages):
            log_chances, sums = _gains_and_losses(stage, rows)
            worths.append(Worths(log_chances, sums[0] + sums[1]))
            choices.append(choose(number, worths[-1]))
            factor, scales, _ = stage.result
            assert isinstance(factor, Factor)
            chosen = np.take_along_axis(sums, choices[-1][None, :, None], axis=2)[:, :, 0]
            rows[factor.cells.reshape(2, -1)] = chosen / scales[:, None, None]
        last = worths[-1]
        return Outcome(last.log_chances[0] + self.findings.log_scale, last.values[0, 0], worths, choices)

    def _rows(self, theta: Floats) -> Floats:
        """What the factors read: θ[`cells`], the tables that nodes imply, and room for the results."""
        rows = np.empty((self._n_rows, theta.shape[1]))
        rows[: len(theta)] = theta
        layout = self.network._layout
        for node, place in self._implied:
            parameters = theta[np.searchsorted(self.cells, np.r_[layout.parameters(node)])]
            rows[place] = implied_cells(layout.nodes[node], parameters)
        return rows

    # Planning

    def _refuse_later_findings(self) -> None:
        names = self.network.variables
        for decision, effects in self.effects.items():
            for variable in effects.intersection(self.findings.variables):
                raise DirinetError(
                    f"{names[variable]!r} follows from the decision {names[decision]!r}, so it cannot be "
                    f"known while that is open. Give the option taken for {names[decision]!r} too."
                )

    def _lay_out(self, variables: Sequence[int]) -> None:
        """Give each of these variables' tables its place among the rows."""
        network = self.network
        graph = network._graph
        allowed = self.findings.allowed
        for v in (*variables, *self.findings.variables):
            if not graph.n_states[v]:
                raise NeedsTables(
                    f"A policy needs states for all that it depends on, and {network.variables[v]!r} is a "
                    "number. Cut it into bins."
                )
        nodes = {v: node for v in variables if (node := int(graph.nodes[v])) >= 0}
        tables = {v: table_factor(network, v, allowed) for v in variables if v not in nodes}
        read = [table.cells.ravel() for table in tables.values()]
        read += [np.r_[network._layout.parameters(node)] for node in nodes.values()]
        self.cells: Ints = np.unique(np.concatenate([np.zeros(0, int), *read]))
        self._n_rows = len(self.cells)
        self.tables = {v: t._replace(cells=self.cells.searchsorted(t.cells)) for v, t in tables.items()}
        self._implied = list[tuple[int, Ints]]()
        for v, node in nodes.items():
            members = graph.family(v)
            place = self._new_rows(table_size(network._layout.nodes[node]))
            self._implied.append((node, place))
            self.tables[v] = Factor(*kept_to(allowed, members, place.reshape(graph.n_states[members])))

    def _new_rows(self, n: int) -> Ints:
        self._n_rows += n
        return np.arange(self._n_rows - n, self._n_rows)

    def _needed(self, variables: Collection[int]) -> set[int]:
        return set(ancestors(self.network, [*variables, *self.findings.given], self._cut))

    def _factors(self, variables: set[int]) -> Product:
        """Their tables and their likelihood findings, of which no two products may share one."""
        likelihoods = [own for own in self.findings.likelihoods() if variables.issuperset(own.variables)]
        return [*(self.tables[v] for v in sorted(variables)), *likelihoods]

    def _requisite(self, known: set[int], payoffs: Sequence[Payoff]) -> tuple[set[int], set[Hashable]]:
        """The tables that unknown things tie to the payoffs, and all that those read.

        What is known and is not read is d-separated from the payoffs, so no rule needs it.
        """
        named = {v for payoff in payoffs for v in payoff.variables}
        families = {
            v: {*self.tables[v].variables, *self._unknowns.get(v, ())} for v in self._needed(known | named)
        }
        read = set[Hashable](named).union(*(payoff.unknowns for payoff in payoffs))
        tables = tied_to(read - known, {v: own - known for v, own in families.items()})
        return tables, read.union(*map(families.__getitem__, tables))

    def _stage(self, decision: int | None, known: set[int], payoffs: Sequence[Payoff]) -> Stage:
        findings = self.findings
        chosen = [] if decision is None else [decision]
        tables, read = self._requisite(known.union(chosen), payoffs) if chosen else (set(self.tables), set())
        requisite = [v for v in self.network._graph.order.tolist() if v in known and v in read]
        sizes = [len(findings.states(v)) for v in requisite]
        shape = (math.prod(sizes), math.prod(len(findings.states(v)) for v in chosen))
        what = (
            "the expected utility"
            if decision is None
            else f"the rule of {self.network.variables[decision]!r}"
        )
        enforce(
            "table_cells",
            math.prod(shape),
            f"With {len(requisite)} variables that are known by then and can matter, {what}",
            "Let fewer be known, or give some of them as findings.",
        )
        axes = {_SIGN: 2, **dict(zip(requisite, sizes, strict=True)), **dict.fromkeys(chosen, shape[1])}
        ones = [findings.ones(requisite, what)]
        products = [[ones[0], *self._factors(tables & self._needed(known))]]
        for payoff in payoffs:
            ones.append(ones_over(list(axes), list(axes.values()), what))
            needed = tables & self._needed([*known, *payoff.variables])
            products.append([ones[-1], payoff.factor, *self._factors(needed)])
        compiled = compile_products(products, what)
        scales = [payoff.scales for payoff in payoffs]
        result = Payoff(
            Factor((_SIGN, *requisite), self._new_rows(2 * shape[0]).reshape(2, *sizes)),
            np.sum(scales, axis=0) if scales else np.ones(2),
            frozenset(name for name in read if not isinstance(name, int)),
        )
        places = list(map(compiled.among_constants, ones))
        return Stage(decision, requisite, shape, compiled, places, scales, result)


def knowledge(network: Network, informed: Mapping[int, Collection[int]]) -> dict[int, set[int]]:
    """The decisions in the order that they are made, each with all that is known by then."""
    graph = network._graph
    decisions = set(map(network._position, network.decisions))
    order = [v for v in graph.order.tolist() if v in decisions]
    parents = {decision: set(graph.parents(decision)) for decision in order}
    earlier = {decision: decisions.intersection(ancestors(network, [decision])) for decision in order}
    seen = {decision: {v for d in earlier[decision] for v in parents[d]} - decisions for decision in order}
    for first, second in itertools.combinations(order, 2):
        if first not in earlier[second] and seen[first] != seen[second]:
            raise DirinetError(
                f"Nothing says whether {network.variables[first]!r} or {network.variables[second]!r} is "
                "decided first, and different things are known at them. Add an arc from the earlier to the "
                "later."
            )
    known = dict[int, set[int]]()
    so_far = set[int]()
    for decision in order:
        known[decision] = so_far.union(parents[decision], informed.get(decision, ()))
        so_far = known[decision] | {decision}
    return known


def _payoffs(findings: Findings) -> list[Payoff]:
    network = findings.network
    if not network.utilities:
        raise DirinetError(
            "A policy needs to know what is wanted, and the network has no utility. Add one, as in "
            'nodes={"profit": Utility({"low": 0, "high": 10})}.'
        )
    payoffs = []
    for name, table in network.utilities.items():
        variables, values = kept_to(
            findings.allowed, list(map(network._position, network.parents(name))), table
        )
        scales = np.array([max(values.max(), 0) or 1.0, min(values.min(), 0) or -1.0])
        halves = np.maximum([values / scale for scale in scales], 0)
        payoffs.append(Payoff(Constant((_SIGN, *variables), halves), scales))
    return payoffs


def _shares(products: Products, n_pieces: int, rows: Floats) -> tuple[Floats, Floats]:
    theta = rows[products.cells]
    return shares(products.program, n_pieces, theta, lambda: log(theta), products.constants)


def _gains_and_losses(stage: Stage, rows: Floats) -> tuple[Floats, Floats]:
    """`Worths.log_chances`, and (2, situations, options, points) the two parts of its `values`."""
    logs, passed = _shares(stage.products, len(stage.ones), rows)
    chances = passed[stage.ones[0]]
    sums = np.zeros((2, *stage.shape, rows.shape[1]))
    totals = np.where(logs[0] > -np.inf, logs[0], 0.0)
    for scales, own, ones in zip(stage.scales, logs[1:], stage.ones[1:], strict=True):
        sums += scales[:, None, None, None] * np.exp(own - totals) * passed[ones].reshape(sums.shape)
    return log(chances) + logs[0], sums / np.where(chances > 0, chances, 1.0)[:, None]


def _first_best(values: Floats) -> Ints:
    """Along the second axis. Of options that differ only by rounding, the first is taken."""
    top = values.max(axis=1, keepdims=True)
    return np.argmax(values >= top - _TIE * np.abs(top), axis=1)
