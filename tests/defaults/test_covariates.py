"""A regression does not claim that its predictors are independent."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks.coverage import DRUG, confounded
from dirinet.formats.tables import read_cases
from dirinet.learning.covariates import links_among


def study(n=1500, seed=2):
    """Older and sicker people get the drug. It does nothing, and the outcome is linear, so all is exact."""
    rng = np.random.default_rng(seed)
    cases = pd.DataFrame({"age": rng.normal(60, 10, n), "severe": rng.integers(2, size=n)})
    frailty = (cases.age - 60) / 12 + cases.severe
    return cases.assign(drug=1 * (rng.logistic(size=n) < frailty - 1), y=rng.normal(frailty))


LINEAR = dn.Network({"y": ["drug", "age", "severe"]})
AS_WRITTEN = LINEAR.replace(covariates=[])


def test_gaps_in_a_confounder_make_no_effect():
    whole = confounded(np.random.default_rng(0), gaps=0)
    data = confounded(np.random.default_rng(0))
    post, blind = (dn.fit(model, data, seed=1) for model in (DRUG, DRUG.replace(covariates=[])))
    (lower, upper), (too_high, _) = (
        own.effect({"death": 1}, {"drug": (1, 0)}).ratio.interval() for own in (post, blind)
    )
    assert lower < 1 < upper
    assert too_high > 1
    assert (dict(post.model.links), post.model.arcs) == ({"severe": ("drug",)}, DRUG.arcs)
    agreement = np.mean([(copy.severe.astype(int) == copy.drug).mean() for copy in post.impute(data, seed=1)])
    assert agreement == pytest.approx((whole.severe == whole.drug).mean(), abs=0.015)
    slope = dn.estimate(DRUG, data, seed=1).coefficients("death").loc["drug=1", "value"]
    assert slope == pytest.approx(0, abs=0.3)


def test_a_comparison_finds_no_effect_in_the_gaps():
    models = {"effect": DRUG, "none": DRUG.replace(structure={"death": ["severe"], "drug": []})}
    assert dn.compare(models, confounded(np.random.default_rng(0)), loo=False, seed=1).best == "none"


def test_tables_keep_their_graph_so_an_effect_is_refused():
    data, tables = confounded(np.random.default_rng(0)), dn.Network({"death": ["drug", "severe"]})
    post = dn.fit(tables, data, seed=1)
    assert not post.model.links
    with pytest.raises(dn.DirinetError, match=r"covariates=\['drug', 'severe'\]"):
        post.effect({"death": 1}, {"drug": (1, 0)})
    post = dn.fit(tables.replace(covariates=["drug", "severe"]), data, seed=1)
    lower, upper = post.effect({"death": 1}, {"drug": (1, 0)}).ratio.interval()
    assert lower < 1 < upper


def test_over_time_such_gaps_are_refused():
    data = confounded(np.random.default_rng(0), n=400).assign(id=range(400))
    model = dn.Dynamic({"death": ["drug", "severe"]}, nodes={"death": dn.Logistic()})
    with pytest.raises(dn.DirinetError, match="Add arcs among them"):
        dn.fit(model, data, sequence="id")


def test_a_question_that_leaves_covariates_open_gives_what_was_observed():
    cases = study()
    post = dn.fit(LINEAR, cases, seed=1)
    assert post.is_exact
    assert post.expect("y", {"drug": 1}).mean == pytest.approx(cases.y[cases.drug == 1].mean(), abs=0.04)
    assert post.check_fit(seed=1).fits
    best = dn.estimate(LINEAR, cases).network
    assert best.expect("y", {"drug": 1}) == pytest.approx(cases.y[cases.drug == 1].mean(), abs=0.04)


@pytest.mark.parametrize("do", [{"drug": 1}, {"severe": 0}, {"age": 80}, {"drug": 0, "severe": 1}])
def test_setting_a_covariate_moves_no_other(do):
    post = dn.fit(LINEAR, study(), seed=1)
    others, network = [name for name in post.model.covariates if name not in do], post.mean_network()
    for source in (post, network):
        moved = source.beliefs(do=do)
        assert list(moved.index.unique("variable")) == list(LINEAR.variables)
        assert moved.loc[others].to_numpy() == pytest.approx(source.beliefs().loc[others].to_numpy())
    expected = dn.fit(AS_WRITTEN, study(), seed=1).expect("y", do=do).mean
    assert post.expect("y", do=do).mean == pytest.approx(expected, abs=0.005)
    simulated = network.simulate(20_000, do=do, seed=1)
    assert list(simulated) == list(LINEAR.variables)
    assert simulated.y.mean() == pytest.approx(expected, abs=0.04)
    assert set(post.most_probable(do=do)[0].states) == {"drug", "severe"} - set(do)


def test_a_link_is_no_mediator():
    linked, written = (
        dn.fit(model, study(), seed=1).effect("y", {"drug": (1, 0)}, given="age>50")
        for model in (LINEAR, AS_WRITTEN)
    )
    assert linked.adjusted_for == ("age", "severe")
    assert linked.difference.interval() == pytest.approx(written.difference.interval(), abs=0.01)


def test_with_complete_covariates_likelihoods_are_those_of_the_graph_as_written():
    cases = study()
    linked, written = (dn.fit(model, cases, seed=1) for model in (LINEAR, AS_WRITTEN))
    assert linked.model.links
    for method in ("auto", "bic", "cheeseman-stutz"):
        assert linked.log_marginal_likelihood(method=method).value == pytest.approx(
            written.log_marginal_likelihood(method=method).value
        )
    assert linked.table("severe").to_numpy() == pytest.approx(written.table("severe").to_numpy())
    assert linked.coefficients("age").to_numpy() == pytest.approx(written.coefficients("age").to_numpy())
    first, second = (dn.estimate(model, cases) for model in (LINEAR, AS_WRITTEN))
    assert (first.log_likelihood, first.bic, first.free_parameters) == pytest.approx(
        (second.log_likelihood, second.bic, second.free_parameters)
    )
    assert dn.log_likelihood(first.network, cases) == pytest.approx(second.log_likelihood)
    assert dn.score(linked.model, cases) == dn.score(written.model, cases)


def test_links_follow_all_the_cases_through_saves_updates_and_merges(tmp_path):
    cases = study()
    few, whole = dn.fit(LINEAR, cases[:12]), dn.fit(LINEAR, cases)
    assert not few.model.links
    few.save(tmp_path / "few.nc")
    for post in (dn.load(tmp_path / "few.nc").update(cases[12:]), few.merge(dn.fit(LINEAR, cases[12:]))):
        post.save(tmp_path / "all.nc")
        assert dn.load(tmp_path / "all.nc").model.links == whole.model.links
        assert post.expect("y", {"drug": 1}).mean == pytest.approx(
            whole.expect("y", {"drug": 1}).mean, abs=0.01
        )


def test_links_are_found_in_data_too_large_to_keep():
    post = dn.fit(LINEAR, study(210_000), seed=1)
    assert post._fitted.cases is None
    assert set(post.model.links) == {"severe", "age"}


def test_independent_covariates_seldom_get_a_link():
    """At most 1 study in 100 should, so 5 or more of 100 has a chance of 0.003."""
    found = []
    for rng in map(np.random.default_rng, range(100)):
        columns = {
            "a": rng.normal(size=300),
            "b": rng.lognormal(size=300),
            "c": rng.integers(4, size=300),
            "d": rng.random(300) < 0.1,
        }
        network, cases, _ = read_cases(
            pd.DataFrame(columns).astype(float).mask(rng.random((300, 4)) < 0.1), None
        )
        found.append(bool(links_among(network, cases, network.variables)))
    assert sum(found) < 5


def test_covariates_on_the_command_line(run):
    study().to_csv("a.csv", index=False)
    arcs = "drug -> y, age -> y, severe -> y"
    assert "links, which are no causes" in " ".join(run("fit", arcs, "a.csv")[1].split())
    assert "links" not in run("fit", arcs, "a.csv", "--covariates", "", "-o", "a.nc")[1]
    assert dn.load("a.nc").model.covariates == ()
    with pytest.raises(dn.DirinetError, match="'y' has the parent"):
        LINEAR.replace(covariates=["y", "drug"])
