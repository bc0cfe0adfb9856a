import numpy as np
import pytest

from dirinet.learning.structure.equivalence import compelled_arcs, structural_hamming_distance
from dirinet.learning.structure.exact_search import best_graph
from dirinet.learning.structure.order_search import search_orderings
from dirinet.learning.structure.scores import SCORE_NAMES, graph_score
from dirinet.learning.structure.space import graph_space
from tests.learning.structure import oracle
from tests.learning.structure.problems import VARIANTS, problem, scorer_for


def test_the_oracle_lists_every_graph_and_class():
    assert len(oracle.all_graphs(5)) == 29_281
    assert oracle.class_labels(5).max() + 1 == 8_782


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("score", SCORE_NAMES)
def test_both_searches_find_the_best_of_all_graphs(variant, score):
    scorer, space, log_weights = problem(variant, score, seed=SCORE_NAMES.index(score))
    for graph in (
        best_graph(scorer, space),
        search_orderings(scorer, space, np.random.default_rng(0), effort=0.3),
    ):
        assert log_weights[oracle.number_of(graph)] == pytest.approx(log_weights.max(), abs=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_the_ordering_search_matches_the_exact_one_on_twelve_variables(seed):
    scorer = scorer_for("bdeu", *oracle.random_cases(seed, 800, (2, 3, 4) * 4))
    space = graph_space("ABCDEFGHIJKL")
    found = search_orderings(scorer, space, np.random.default_rng(seed))
    assert graph_score(scorer, found) == pytest.approx(graph_score(scorer, best_graph(scorer, space)))


def test_parents_that_matter_only_together_are_found():
    codes = np.random.default_rng(0).integers(2, size=(25, 300)).astype(np.int16)
    codes[20] = codes[3] ^ codes[11]
    space = graph_space([str(v) for v in range(25)])
    graph = search_orderings(scorer_for("bdeu", codes, [2] * 25), space, np.random.default_rng(0), effort=0.2)
    assert any({child, *parents} == {3, 11, 20} for child, parents in enumerate(graph))


def test_a_parent_that_gains_nothing_is_left_out():
    codes = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], np.int16)
    assert best_graph(scorer_for("loglik", codes, [2, 2]), graph_space("AB")) == ((), ())


def test_a_stopped_search_still_obeys_the_constraints():
    scorer, space, log_weights = problem("constrained")
    graph = search_orderings(scorer, space, np.random.default_rng(0), should_stop=lambda early=0: True)
    assert np.isfinite(log_weights[oracle.number_of(graph)])


def test_compelled_arcs_are_those_shared_by_every_equivalent_graph_that_fits_the_knowledge():
    rng, arcs, labels = np.random.default_rng(0), oracle.all_arcs(5), oracle.class_labels(5)
    for number in rng.choice(len(arcs), 1500):
        known = arcs[number] & (rng.random((5, 5)) < rng.choice([0, 0.2, 0.4]))
        rivals = arcs[labels == labels[number]]
        expected = rivals[rivals[:, known].all(axis=1)].all(axis=0)
        graph = tuple(map(oracle.parents_in, oracle.all_graphs(5)[number]))
        np.testing.assert_array_equal(compelled_arcs(graph, known), expected)


def test_hamming_distance_is_between_classes():
    chain, fork, collider = ((), (0,), (1,)), ((1,), (), (1,)), ((), (0, 2), ())
    assert structural_hamming_distance(chain, fork) == 0
    assert structural_hamming_distance(chain, collider) == 2
    assert structural_hamming_distance(chain, ((), (0,), ())) == 1
