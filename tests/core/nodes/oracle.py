"""Densities of the nodes, written case by case from their coefficients. It shares no code with the
package."""

import itertools
import math

import numpy as np
from scipy import stats

EXPOSURE = "years"


def term_value(term, case):
    value = 1.0
    for factor in term.split(":") if term != "intercept" else ():
        name, _, state = factor.partition("=")
        base, _, power = name.partition("^")
        if base.startswith("log("):
            value *= math.log(case[base[4:-1]]) ** int(power or 1)
        else:
            value *= (case[name] == state) if state else case[base] ** int(power or 1)
    return value


def for_case(coefficients, case):
    """The coefficients by term, of those whose states the case has."""
    found = {}
    for label, value in coefficients.items():
        term, _, given = label.partition(" | ")
        if all(
            case[name] == state for name, state in (pair.split("=") for pair in given.split(", ") if pair)
        ):
            found[term] = value
    return found


def linear(coefficients, case):
    return sum(value * term_value(term, case) for term, value in coefficients.items())


def density(kind, coefficients, name, states, case):
    """P(name | parents) in a case, which is a dict of states and numbers."""
    value, own = case[name], for_case(coefficients, case)
    if kind == "gaussian":
        sd = own.pop("sd")
        return math.exp(-(((value - linear(own, case)) / sd) ** 2) / 2) / sd / math.sqrt(2 * math.pi)
    if kind == "log_normal":
        sd = own.pop("sd")
        return stats.lognorm.pdf(value, sd, scale=math.exp(linear(own, case)))
    if kind == "gamma":
        shape = own.pop("shape")
        return stats.gamma.pdf(
            value, shape, scale=case.get(EXPOSURE, 1) * math.exp(linear(own, case)) / shape
        )
    if kind in ("poisson", "negative_binomial"):
        size = own.pop("size", None)
        mean = own["rate"] if "rate" in own else case.get(EXPOSURE, 1) * math.exp(linear(own, case))
        return stats.nbinom.pmf(value, size, size / (size + mean)) if size else stats.poisson.pmf(value, mean)
    at = states.index(value)
    if kind == "logistic":
        odds = [1, *(math.exp(linear(for_case(coefficients, case | {name: s}), case)) for s in states[1:])]
        return odds[at] / sum(odds)
    if kind == "ordinal":
        cuts = [own.pop(term) for term in list(own) if term.startswith("cut ")]
        return np.diff([0, *(1 / (1 + math.exp(linear(own, case) - cut)) for cut in cuts), 1])[at]
    by_grade = [for_case(coefficients, case | {name: state}) for state in states[1:]]
    rows = [
        [grade[term] for grade in by_grade]
        for term in by_grade[0]
        if term == "leak" or term_value(term, case)
    ]
    return sum(
        math.prod([1 - sum(row), *row][grade] for row, grade in zip(rows, grades, strict=True))
        for grades in itertools.product(range(len(states)), repeat=len(rows))
        if max(grades) == at
    )


def joint(network):
    """The joint density of a complete case, as a function."""
    named = {}
    for name in network.nodes:
        frame = network.coefficients(name)
        keys = [key if isinstance(key, tuple) else (key,) for key in frame.index]
        given = [", ".join(map("=".join, zip(frame.index.names, key[:-1], strict=False))) for key in keys]
        labels = [f"{key[-1]} | {text}" if text else key[-1] for key, text in zip(keys, given, strict=True)]
        named[name] = dict(zip(labels, frame["value"], strict=True))
    states, tables = dict(network.declared_states), dict(network.tables)
    families = {name: (*network.parents(name), name) for name in network.variables}
    kinds = {name: node.tag for name, node in network.nodes.items()}

    def of(case, without=()):
        return math.prod(
            density(kinds[name], named[name], name, states.get(name), case)
            if name in named
            else tables[name][tuple(states[v].index(case[v]) for v in family)]
            for name, family in families.items()
            if name not in without
        )

    return of


def marginal(network, case, of=lambda case: 1.0, without=(), reach=14, points=141):
    """The sum and integral of `of` times the joint density, over what the case leaves out."""
    missing = [name for name in network.variables if case.get(name) is None]
    grid, density_of = np.linspace(-reach, reach, points), joint(network)
    steps = np.full(points, grid[1] - grid[0])

    def options(name):
        if name not in network.numeric:
            return [(state, 1.0) for state in network.states(name)]
        return (
            [(k, 1.0) for k in range(40)]
            if network.nodes[name].tag == "poisson"
            else list(zip(grid, steps, strict=True))
        )

    total = 0.0
    for filled in itertools.product(*map(options, missing)):
        whole = case | {name: value for name, (value, _) in zip(missing, filled, strict=True)}
        total += math.prod(weight for _, weight in filled) * density_of(whole, without) * of(whole)
    return total
