"""What can move an answer, against the answers of whole joint tables."""

import itertools

import numpy as np
import pytest

import dirinet as dn
from dirinet.checks.fit.bearing import Bearing
from dirinet.engine.findings import Findings

NAMES = "abcde"


def random_table(rng, child, parents):
    table = rng.uniform(0.1, 1, [2 if name in (child, *parents) else 1 for name in NAMES])
    return table / table.sum(axis=NAMES.index(child), keepdims=True)


def joint(tables, without=()):
    return np.prod(
        np.broadcast_arrays(*(own for name, own in tables.items() if name not in without), WHOLE), 0
    )


WHOLE = np.ones([2] * len(NAMES))


def chance(tables, event, given, done):
    def total(fixed):
        return joint(tables, done)[tuple(0 if name in fixed else slice(None) for name in NAMES)].sum()

    return total({event, *given, *done}) / total({*given, *done})


def learned(tables, child, parents):
    """The child's table from endless cases."""
    others = tuple(at for at, name in enumerate(NAMES) if name not in (child, *parents))
    family = joint(tables).sum(axis=others, keepdims=True)
    return family / family.sum(axis=NAMES.index(child), keepdims=True)


def test_nothing_that_moves_an_answer_is_called_harmless():
    rng = np.random.default_rng(1)
    verdicts = []
    for _ in range(60):
        parents = {name: [p for p in NAMES[:at] if rng.random() < 0.4] for at, name in enumerate(NAMES)}
        tables = {name: random_table(rng, name, own) for name, own in parents.items()}
        event, *others = rng.permutation(list(NAMES)).tolist()
        given = others[: rng.integers(3)]
        done = others[3 : 3 + rng.integers(2)]
        network = dn.Network(parents, dict.fromkeys(NAMES, (0, 1)))
        findings = Findings.of(network, dict.fromkeys(given, 0), dict.fromkeys(done, 0))
        bearing = Bearing.of([network._position(event)], findings, ())
        answer = pytest.approx(chance(tables, event, given, done), abs=1e-12)
        for name, own in parents.items():
            moved = chance(tables | {name: random_table(rng, name, own)}, event, given, done) != answer
            assert bearing.has_family(name) == moved
        for source, target in itertools.combinations(NAMES, 2):
            if source not in parents[target]:
                truth = tables | {target: random_table(rng, target, [source, *parents[target]])}
                fitted = truth | {target: learned(truth, target, parents[target])}
                error = chance(fitted, event, given, done) - chance(truth, event, given, done)
                verdicts.append((abs(error) > 1e-12, bearing.has_pair(source, target)))
    assert (True, False) not in verdicts
    assert min(verdicts.count((True, True)), verdicts.count((False, False))) > 50


def test_gaps_let_another_family_matter():
    network = dn.Network("x -> y, x -> z", dict.fromkeys("xyz", (0, 1)))
    findings = Findings.of(network, {"x": 0})
    found = [Bearing.of([network._position("y")], findings, gaps).has_family("z") for gaps in ("", "z", "x")]
    assert found == [False, False, True]
