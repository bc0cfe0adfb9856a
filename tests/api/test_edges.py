import pandas as pd
import pytest

import dirinet as dn
from tests.examples import COMPLETE, THREE_ITEMS, rows

COIN = dn.Network("A", {"A": ["a", "b"]})
PAIR = dn.Network("A -> B", {"A": 2, "B": 2}, tables={"A": [0.5, 0.5], "B": [[1, 0], [0, 1]]})


def tosses(a, b, *candidates, weights=None, learn=dn.fit, **options):
    prior = dn.Prior(overrides={"A": dn.Candidates(candidates, weights)} if candidates else {})
    return learn(COIN, {"A": ["a", "b"], "n": [a, b]}, weights="n", prior=prior, seed=0, **options)


def test_an_estimate_refuses_candidates_that_the_data_rules_out():
    with pytest.raises(dn.DirinetError, match="Every candidate for 'A' gives probability 0"):
        tosses(1, 1, [1, 0], [0, 1], learn=dn.estimate)


@pytest.mark.parametrize("n", [500, 1225])
def test_a_candidate_that_is_certain_is_a_fixed_row_of_the_mean_network(n):
    network = tosses(n, 0, [0.9, 0.1], [0.5, 0.5]).mean_network()
    assert dn.fit(network, {"A": ["b"]}).table("A")["mean"].tolist() == pytest.approx([0.9, 0.1])


def test_the_least_certain_row_of_a_mean_network_is_not_fixed():
    network = tosses(0, 0, [1, 0], [0, 1]).mean_network()
    assert dn.fit(network, {"A": ["b"]}).table("A")["mean"]["b"] == pytest.approx(1)


def test_rare_evidence_is_not_called_impossible():
    posterior = tosses(0, 0, [1, 0], [0.5, 0.5], weights=[1 - 1e-9, 1e-9])
    with pytest.raises(dn.DirinetError, match="possible only under candidates that none of the 4,000"):
        posterior.query("A=b | A=b")


def test_huge_work_is_refused_before_it_is_allocated():
    with pytest.raises(dn.DirinetError, match="Taking the cases one by one needs"):
        tosses(1e12, 1).log_marginal_likelihood(method="sequential")
    with pytest.raises(dn.DirinetError, match="40,000,000,000 draws needs"):
        dn.fit(THREE_ITEMS, rows("000 111", "ABC"), draws=10**10)


def test_the_density_takes_any_model_that_has_tables():
    posterior, estimate = dn.fit("H -> S", COMPLETE), dn.estimate("H -> S", COMPLETE)
    assert posterior.log_density(estimate) == posterior.log_density(estimate.network)
    with pytest.raises(dn.DirinetError, match="no tables in the network"):
        posterior.log_density("H -> S")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dn.Network("A", {"A": 2, "a": 3}), "'A' is named twice in `states`"),
        (lambda: PAIR.simulate(1, do={"A": 1, "a": 2}), "'A' is named twice in `do`"),
        (lambda: PAIR.replace(tables={"B": {1: [1, 0], "1": [0, 1]}}), "'B' for '1' is given twice"),
        (lambda: PAIR.replace(strengths={"B": pd.Series({"2": 1, "1": 9})}), "without labels"),
        (lambda: dn.Network("A", hidden=3), "'3' is not a variable"),
        (lambda: dn.Hypotheses({1: PAIR, "1": PAIR}), "same name"),
        (lambda: dn.load(None), "needs the path of a file, not None"),
        (lambda: dn.load("a\0b"), "needs the path of a file"),
        (lambda: tosses(1, 1).save(None), "needs the path of a file, not None"),
    ],
)
def test_arguments_that_would_be_misread(call, message):
    with pytest.raises(dn.DirinetError, match=message):
        call()


def test_a_name_too_long_to_save_leaves_nothing(tmp_path):
    with pytest.raises(dn.DirinetError, match="Cannot write"):
        tosses(1, 1).save(tmp_path / ("x" * 300))
    assert not list(tmp_path.iterdir())


def test_imputing_holds_only_the_draws_that_it_uses():
    posterior = dn.fit(PAIR, {"A": [1, 2], "B": [1, 2]}, prior=dn.BDeu(1e-6), draws=10**6)
    with dn.limits(memory_bytes=10**6):
        frames = posterior.impute({"A": [1, 2], "B": [None, None]}, seed=0)
    for frame in frames:
        assert frame["B"].tolist() == [1, 2]
