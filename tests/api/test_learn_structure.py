import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.core import progress
from dirinet.core.kernels import Kernel
from dirinet.learning.structure import order_search, search
from dirinet.learning.structure.scores import CountScorer
from tests.learning.structure import oracle
from tests.shared import shared

STRONG = [[0.9, 0.1], [0.15, 0.85]]
CHAIN = dn.Network("A -> B -> C", dict.fromkeys("ABC", 2), tables={"A": [0.4, 0.6], "B": STRONG, "C": STRONG})


@pytest.fixture(scope="module")
def chain():
    return CHAIN.simulate(1500, seed=0)


@pytest.mark.slow
def test_the_best_graph_is_proved_and_goes_into_fit():
    path = shared("tables/coronary.csv")
    result = dn.learn_structure(path, score="bdeu")
    assert (result.is_optimal, result.method) == (True, "exact search")
    assert result.score > -6730.739  # where bnlearn's tabu search stops
    assert dn.score(result, path, score="bdeu") == pytest.approx(result.score)
    assert dn.fit(result, path, prior=dn.BDeu(1)).log_marginal_likelihood().value == pytest.approx(
        result.score
    )


@pytest.mark.slow
def test_alarm_scores_at_least_as_well_as_the_graph_that_generated_it():
    result = dn.learn_structure(shared("tables/alarm_20000.csv.gz"), score="bdeu", seed=0)
    assert result.score >= -218063.0
    assert (result.is_optimal, result.method) == (False, "ordering search")


@pytest.mark.slow
def test_twenty_variables_are_searched_exactly():
    frame = pd.read_csv(shared("tables/alarm_20000.csv.gz"), dtype=str).iloc[:2000, :20]
    exact = dn.learn_structure(frame, score="bdeu")
    assert exact.is_optimal
    assert exact.score >= dn.learn_structure(frame, score="bdeu", method="orderings", seed=0).score - 1e-6


def test_a_seed_repeats_the_search():
    frame = pd.DataFrame(oracle.random_cases(0, 100, (2, 3) * 15)[0].T)
    first, again, other = (dn.learn_structure(frame, seed=seed, effort=0.05).network for seed in (1, 1, 2))
    assert first == again != other


def test_a_time_limit_gives_the_graph_so_far_and_says_so(chain):
    with pytest.warns(dn.DirinetWarning, match="stopped at its time limit"):
        result = dn.learn_structure(chain, time_limit=1e-9, required="C -> A")
    assert ("C", "A") in result.network.arcs
    assert not result.is_optimal


@pytest.mark.parametrize("seconds", [100, 2000])
def test_a_time_limit_holds_on_many_columns(monkeypatch, seconds):
    """The clock gains a second for each parent set that is explored, and for each stride of trials."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def timed(work):
        def run(*arguments):
            clock.now += 1
            return work(*arguments)

        return run

    monkeypatch.setattr(search, "time", clock)
    monkeypatch.setattr(CountScorer, "extensions", timed(CountScorer.extensions))
    monkeypatch.setattr(order_search, "_trials", timed(order_search._trials))
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 200)).repeat(2, axis=1))
    with pytest.warns(dn.DirinetWarning, match="stopped at its time limit"):
        result = dn.learn_structure(data, score="bdeu", time_limit=seconds, seed=0)
    assert 0.9 * seconds <= clock.now <= 0.9 * seconds + 1  # the rest is kept for the score
    assert sum(int(u) // 2 == int(v) // 2 for u, v in result.network.arcs) >= min(seconds / 4, 200)


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("numeric", ["*", ()])
def test_a_time_limit_holds_wherever_it_falls_with_gaps(monkeypatch, numeric):
    """Time is counted in calls of dirinet's Python functions."""
    clock, rng = SimpleNamespace(now=0, monotonic=lambda: clock.now), np.random.default_rng(0)
    values = rng.normal(size=(80, 10)).repeat(2, axis=1) + 0.2 * rng.normal(size=(80, 20))
    data = pd.DataFrame(values if numeric else values > 0).mask(rng.random(values.shape) < 0.05)

    def tick(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("dirinet."):
            clock.now += 1

    def learned(limit):
        clock.now = 0
        sys.setprofile(tick)
        try:
            return dn.learn_structure(
                data, score="bdeu", numeric=numeric, method="orderings", time_limit=limit, seed=0
            )
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(search, "time", clock)
    monkeypatch.setattr(Kernel, "allowance", 0)
    learned(1e9)  # loads the kernels
    hurried, reading = learned(1), clock.now
    assert not hurried.network.arcs
    assert "tried parents for only 0 of the 20 variables" in hurried.notes[-1]
    limits = reading * np.array([2.5, 3, 4, 5, 7, 10, 14])
    for limit in limits:
        result = learned(limit)
        assert clock.now < 1.1 * limit
        assert result.score == pytest.approx(dn.score(result.network, data, score="bdeu"))
    assert sum(int(u) // 2 == int(v) // 2 for u, v in result.network.arcs) == 10
    monkeypatch.setattr(progress, "_is_late", SimpleNamespace(get=lambda: None, set=id, reset=id))
    # The planted fault: no checkpoint is heeded.
    assert any(learned(limit) and clock.now > 1.1 * limit for limit in limits)


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_a_time_limit_gives_no_graph_whose_likelihood_has_no_maximum(monkeypatch):
    """The first graph found here has one on the filled cases alone. Each look at the clock takes a second."""
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    rng = np.random.default_rng(10)
    data = pd.DataFrame(rng.normal(size=(8, 1)) + 0.3 * rng.normal(size=(8, 8)))
    data = data.mask(rng.random(data.shape) < 0.25)
    notes = []
    for seconds in (200, 400, 800, 1600):
        result = dn.learn_structure(
            data, numeric="*", score="bic", method="orderings", time_limit=seconds, seed=0
        )
        assert result.score == pytest.approx(dn.score(result.network, data, score="bic"))
        notes += result.notes
    assert any("confirmed no arc by then" in note for note in notes)


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_a_score_that_is_worked_out_late_keeps_the_limits_of_the_search():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(3, size=(200, 4)), columns=list("abcd")).mask(rng.random((200, 4)) < 0.5)
    result = dn.learn_structure(data, required="a -> d, b -> d, c -> d", time_limit=1e-9)
    expected = dn.score(result.network, data)
    with dn.limits(step_cells=20):
        assert result.score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("constraints", "shown"),
    [
        ({}, "A -- B, B -- C"),
        ({"required": "A -> B"}, "A -> B, B -> C"),
        ({"required": ("B", "C")}, "B -> C, A -- B"),
        ({"forbidden": "* -> C"}, "B -> A, C -> B"),
        ({"forbidden": [("A", "B")]}, "B -> A, B -- C"),
        ({"tiers": [["A"], ["B", "C"]]}, "A -> B, B -> C"),
        ({"tiers": [["c"], ["a", "b"]]}, "B -> A, C -> B"),
        ({"tiers": ["C", "*"]}, "B -> A, C -> B"),
        ({"tiers": ["*", "C"]}, "B -> C, A -- B"),
        ({"max_parents": 0}, "A, B, C"),
        ({"graph_prior": 1e-300}, "A, B, C"),
    ],
)
def test_the_class_shows_only_directions_that_are_settled(chain, constraints, shown):
    assert str(dn.learn_structure(chain, **constraints).equivalence_class) == shown


def test_interventions_settle_directions(chain):
    forced = [CHAIN.simulate(200, seed=1, do={"C": state}).assign(target="C") for state in "12"]
    result = dn.learn_structure(pd.concat([chain.assign(target=""), *forced]), intervened="target")
    assert str(result.equivalence_class) == "B -> C, A -- B"


def test_distance_counts_differences_between_classes(chain):
    result = dn.learn_structure(chain)
    assert [result.distance(model) for model in ("C -> B -> A", "A -> B, C -> B")] == [0, 2]
    with pytest.raises(dn.DirinetError, match="only one graph has 'C'"):
        result.distance("A -> B")


@pytest.mark.parametrize("score", ["k2", "bds", dn.Jeffreys()])
def test_scores_that_tell_equivalent_graphs_apart_get_a_warning(chain, score):
    with pytest.warns(dn.DirinetWarning, match="scores equivalent graphs differently"):
        dn.learn_structure(chain, score=score)


@pytest.mark.parametrize("method", ["exact", "orderings"])
def test_search_under_bde_finds_the_best_of_all_graphs(chain, method):
    data, prior = chain.iloc[:12], dn.BDe(CHAIN, 20)
    graphs = [
        {"ABC"[v]: ["ABC"[u] for u in oracle.parents_in(mask)] for v, mask in enumerate(masks)}
        for masks in oracle.all_graphs(3)
    ]
    best = max(dn.score(graph, data, score=prior) for graph in graphs)
    assert dn.learn_structure(data, score=prior, method=method, seed=0).score == pytest.approx(best)


@pytest.mark.parametrize(("method", "score"), [("exact", "bdeu"), ("orderings", "bic")])
def test_structural_em_finds_the_graph_when_no_case_is_complete(chain, method, score):
    data = chain.mask(np.arange(len(chain))[:, None] % 3 == np.arange(3))
    result = dn.learn_structure(data, method=method, score=score, seed=0)
    assert str(result.equivalence_class) == "A -- B, B -- C"
    assert result.method.startswith("structural EM")
    assert (result.is_optimal, result.score_is_exact) == (False, score == "bic")
    assert result.data_summary.cases == len(chain)
    assert "missing at random" in result.notes[-1]


def test_a_prior_network_with_zeros_serves_on_complete_data_and_is_refused_with_gaps():
    asia = dn.read_network(shared("networks/asia.bif"))
    data, options = asia.simulate(300, seed=0), {"variables": ["tub", "lung", "either", "xray"]}
    options["score"] = dn.BDe(asia, 50)
    truth = dn.score("tub -> either, lung -> either -> xray", data, score=options["score"])
    assert dn.learn_structure(data, **options).score >= truth - 1e-9
    with pytest.raises(dn.DirinetError, match="table of 'either' has a probability of 0"):
        dn.learn_structure(data.mask(np.eye(*data.shape, dtype=bool)), **options)


def test_a_constant_column_gets_no_arcs_and_a_notice(chain):
    data = chain.assign(K="k", L=pd.Categorical(["x"] * len(chain), ["x", "y", "z"]))
    with pytest.warns(dn.DirinetWarning, match="'K', 'L' is constant"):
        assert str(dn.learn_structure(data).equivalence_class) == "A -- B, B -- C, K, L"


def test_columns_that_are_probably_not_variables():
    with pytest.raises(dn.DirinetError, match="`weights='Freq'`"):
        dn.learn_structure(shared("tables/titanic_counts.csv"))
    with pytest.raises(dn.DirinetError, match=r"'ID' is named like a grouping.*groups=\['ID'\]"):
        dn.learn_structure(shared("tables/bacteria_sequences.csv"))
    with pytest.warns(dn.DirinetWarning, match="'ID' .* looks like an ID"):
        dn.learn_structure(shared("tables/bacteria_sequences.csv"), groups=[])


def test_an_id_column_is_left_out(chain):
    data = chain.assign(who=[f"p{i}" for i in range(len(chain))])
    for ids in (data, data.assign(who=range(7, 1507))):
        with pytest.warns(dn.DirinetWarning, match="'who' looks like an ID, and is left out"):
            assert dn.learn_structure(ids).data_summary.unused_columns == ("who",)
    for options in ({"ignore": "who"}, {"variables": ["A", "B", "C"]}, {"variables": CHAIN}):
        result = dn.learn_structure(data, **options)
        assert result.network.variables == ("A", "B", "C")
        assert result.data_summary.unused_columns == ("who",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": "A -> B", "forbidden": "A -> B"}, "A -> B is required, but it is forbidden too"),
        ({"required": "A -> B -> C -> A"}, "required arcs form a cycle: A -> B -> C -> A"),
        ({"required": "A -> A"}, "no variable can be its own parent"),
        (
            {"required": "B -> A", "tiers": ["A", "B"]},
            "B -> A is required, but it runs from tier 2 back to tier 1",
        ),
        (
            {"required": "A -> C, B -> C", "max_parents": 1},
            "parents of 'C' are 'A', 'B', but max_parents is 1",
        ),
        ({"tiers": [["A"], ["B", "A"]]}, "'A' is in tiers 1 and 2"),
        ({"forbidden": "A -> Z"}, "'Z' is not a variable, so it cannot be in `forbidden`"),
        ({"required": "A"}, "`required` takes arcs"),
        ({"max_parents": -1}, "max_parents must be a whole number of at least 0"),
        ({"graph_prior": {"A -> B": 1}}, "use `required` or `forbidden`"),
        ({"method": "tabu"}, "Unknown method 'tabu'"),
        ({"method": "exact", "time_limit": 5}, "no graph until it ends"),
        ({"ignore": ["Z"]}, "'Z' is not a column"),
        ({"variables": dn.Network("H -> A", {"H": 2}, ["H"])}, "'H' is hidden"),
        ({"score": dn.Prior(dn.BDeu(), {"B | A=1": dn.Dirichlet(2)})}, "names parents"),
    ],
)
@pytest.mark.filterwarnings("ignore::dirinet.core.errors.DirinetWarning")
def test_bad_options_are_refused(chain, options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.learn_structure(chain, **options)


@pytest.mark.parametrize("function", ["learn_structure", "arc_probabilities"])
def test_an_exact_method_states_its_memory_before_it_starts(function):
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, 70)))
    with pytest.raises(dn.LimitError, match=r"70 variables needs .* memory bytes.* Use method="):
        getattr(dn, function)(data, method="exact")


def test_the_report_shows_names_as_text(chain, tmp_path):
    dn.learn_structure(chain.rename(columns={"A": "<b>"})).report(tmp_path / "graph.html")
    page = (tmp_path / "graph.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "the best of all allowed graphs" in page


@pytest.mark.slow
def test_arcs_of_the_voting_records_converge_with_the_defaults():
    assert dn.arc_probabilities(shared("tables/house_votes_84.csv"), seed=1).converged
