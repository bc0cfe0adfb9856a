"""Plans that are made in stretches and in parts give what enumeration, or one whole plan, gives."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import dirinet as dn
from dirinet.core.arrays import log
from dirinet.core.data.cases import Cases
from dirinet.engine.data import piece_plan, plan_parts
from dirinet.engine.data.case_inference import GapInference
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.identifiability import _longest
from dirinet.learning.samplers import filling
from tests.core.nodes.test_linear_gaussians import flat as flattened
from tests.core.nodes.test_linear_gaussians import mixed_problem
from tests.engine.sequences import oracle as paths
from tests.engine.sequences.problems import encoded, flat, model_of, random_steps, random_tables
from tests.engine.test_reduction import problem as random_cases
from tests.examples import HEALTH, WITH_GAPS
from tests.learning.samplers.test_lanes import errors_of_fillings
from tests.models.helpers import LIMIT, exact, problem_of, sampled, worst_moment_error

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


@pytest.fixture
def cut_small(monkeypatch):
    """From its call on, a stretch is a few uses, a part is a piece or two, and about one part is kept."""

    def cut():
        monkeypatch.setattr(piece_plan, "_STRETCH", 5)
        monkeypatch.setattr(plan_parts, "_LEAST_PART", 500)
        monkeypatch.setattr(plan_parts, "_SHARE_A_PART", 0)
        monkeypatch.setattr(plan_parts, "_SHARE_KEPT", 5e-7)

    return cut


@pytest.mark.parametrize("seed", range(12))
def test_a_network_s_counts_and_gaps_are_those_of_enumeration(seed, cut_small):
    cut_small()
    _, net, network, cases, codes = random_cases(seed, n=20)
    data, point = reduce_cases(network, Cases(codes), keep_barren=True), np.log(network._theta)
    counts, value = net.expected_counts(cases), sum(math.log(net.likelihood(case)) for case in cases)
    assert len(data.pieces.parts) > 1 or len(data.pieces.tokens) < 20
    for _ in range(2):
        assert data.expected_counts(point)[1] == pytest.approx([counts[cell] for cell in net.all_cells()])
        assert data.log_likelihoods(point[:, None])[0] == pytest.approx(value)
    gaps, expected, totals = GapInference(network, Cases(codes)), [], Counter()
    for v, case in zip(gaps.variables, gaps.cases, strict=True):
        name = network.variables[v]
        for x in range(len(network.states(name))):
            expected.append(net.likelihood(cases[case] | {name: x}) / net.likelihood(cases[case]))
            totals[name, x] += expected[-1]
    assert gaps.probabilities(point) == pytest.approx(expected)
    for name in network.variables:
        if len(found := data.pieces.state_totals(point, name)) > 1:
            assert found == pytest.approx([totals[name, x] for x in range(len(found))])


@pytest.mark.parametrize("seed", range(12))
def test_the_groups_are_the_components_of_the_rows_that_each_piece_reads(seed, cut_small):
    cut_small()
    rng, _, network, _, codes = random_cases(seed, n=4, gaps=0.3)
    pieces, layout = reduce_cases(network, Cases(codes), keep_barren=True).pieces, network._layout
    free, links = rng.random(layout.n_rows) < 0.6, nx.Graph()
    for piece in range(len(pieces)):
        rows = layout.row_of_cell[pieces.completions(piece).ravel()]
        links.add_edges_from((layout.n_rows + piece, row) for row in rows[free[rows]].tolist())
    expected = np.full(layout.n_rows + len(pieces), -1)
    for number, members in enumerate(sorted(nx.connected_components(links), key=min)):
        expected[list(members)] = number
    assert np.concatenate(pieces.components(layout.row_of_cell, free)).tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(8))
def test_the_counts_of_sequences_are_those_of_every_path(seed, cut_small):
    cut_small()
    rng = np.random.default_rng(seed)
    tables, weights = random_tables(rng, 2, [3, 2]), rng.choice([0.5, 1, 3], 6)
    sequences = [random_steps(rng, 2, [3, 2], length) for length in rng.integers(1, 8, 6)]
    model, (value, counts) = model_of(tables), paths.expected_counts(tables, sequences, weights)
    data = reduce_cases(model, encoded(sequences, 2, weights), keep_barren=True)
    found = data.expected_counts(log(model._theta))
    assert len(data.pieces.parts) > 1
    assert (found[0], found[1]) == (pytest.approx(value), pytest.approx(flat(model._layout, counts)))


def test_the_longest_piece_is_found_across_stretches(cut_small):
    cut_small()
    assert _longest(problem_of(dn.HMM(2), [list("ab"), list("abbabab"), list("bba")]), ["state"]) == 7


def test_more_patterns_than_are_remembered_are_still_merged():
    rng = np.random.default_rng(0)
    tables, steps = random_tables(rng, 2, [150, 150]), rng.integers(150, size=(100_000, 2))
    tables[1][:] = tables[0]  # so the steps are independent
    model = model_of(tables)
    pieces = reduce_cases(model, encoded([[(None, *step) for step in steps.tolist()]], 2)).pieces
    expected = np.log(tables[0] @ (tables[2][:, steps[:, 0]] * tables[3][:, steps[:, 1]])).sum()
    assert pieces.completed(log(model._theta)).log_likelihood == pytest.approx(expected, rel=1e-12)
    assert len(pieces.plan.chains) < 2 * len(steps) + 6 * len(np.unique(steps, axis=0)) + 50


@pytest.mark.parametrize("seed", range(2))
def test_nodes_give_the_same_in_parts(seed, cut_small):
    whole, point = mixed_problem(seed)
    wanted, groups = whole.data.completed(point), whole.groups
    cut_small()
    parted = mixed_problem(seed)[0]
    assert len(parted.data.pieces.parts) > 5
    for _ in range(2):
        found = parted.data.completed(point)
        assert found.log_likelihood == pytest.approx(wanted.log_likelihood, rel=1e-12)
        np.testing.assert_allclose(flattened(found), flattened(wanted), atol=1e-9)
    assert list(map(list, parted.groups)) == list(map(list, groups))


def test_each_part_draws_its_own_gaps(cut_small):
    """Equal pieces that shared a seed would be filled alike, and their counts would vary too much."""
    cut_small()
    network = dn.Network("A -> B", {"A": 2, "B": 40})
    problem = problem_of(network, {"A": [None] * 40, "B": range(1, 41)})
    pieces, n = problem.data.pieces, 200
    assert len(pieces.parts) > 20
    counts = np.array([pieces.completed(problem.centre, seed).counts[0] for seed in range(n)])
    assert abs(((counts - 20) ** 2).mean() - 10) < LIMIT * 10 * math.sqrt(2 / n)


def test_lanes_draw_the_gaps_of_every_part(cut_small, monkeypatch):
    cut_small()
    monkeypatch.setattr(filling, "WORTH_LANES", 0)
    assert errors_of_fillings(0, n=300).max() < LIMIT


def test_nuts_and_pymc_take_pieces_in_parts(cut_small):
    wanted, model = exact(problem_of(HEALTH, WITH_GAPS)), dn.to_pymc(HEALTH, WITH_GAPS)
    at_start = model.compile_logp(mode="FAST_COMPILE")(model.initial_point())
    cut_small()
    problem, model = problem_of(HEALTH, WITH_GAPS), dn.to_pymc(HEALTH, WITH_GAPS)
    assert problem.data.pieces.compiled is None
    assert model.compile_logp(mode="FAST_COMPILE")(model.initial_point()) == pytest.approx(at_start)
    assert worst_moment_error(sampled(problem, "nuts", chains=2, draws=300), wanted) < LIMIT


def test_a_plan_that_is_made_again_and_again_is_announced(cut_small):
    cut_small()
    with pytest.warns(dn.DirinetWarning, match="made again for every pass"):
        dn.estimate(dn.HMM(2), [list("abbab"), list("bbaab"), list("aaab"), list("ab") * 20], restarts=2)
