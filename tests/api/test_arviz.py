"""`to_arviz` under ArviZ's own functions, and `from_arviz`."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from tests import oracle
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, WITH_GAPS, rows
from tests.models.helpers import LIMIT, worst_error

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ's, about its own use of xarray

LIZARDS = dn.example("lizards")
GRAPHS = {"linked": "Species -> Diameter, Species -> Height", "apart": "Species, Diameter, Height"}
RATIO = "P(Height=low | Species=Sagrei) / P(Height=low | Species=Distichus)"


def lizards(graph="linked"):
    return dn.fit(GRAPHS[graph], LIZARDS, weights="Freq", draws=500, seed=1)


@pytest.fixture(scope="module")
def tree():
    return lizards().to_arviz(answers={"ratio": RATIO})


def cells(group, name):
    return group[name].transpose(..., "chain", "draw").to_numpy().reshape(-1, 4, group.sizes["draw"])


def test_the_groups_by_case_can_be_left_out():
    plain = lizards().to_arviz(by="cell", data=False)
    assert list(plain.children) == ["posterior", "prior", "log_prior"]
    assert list(plain.posterior.data_vars) == ["theta", "rows_of_2"]


def test_the_summary_is_labelled_and_has_the_answers(tree):
    summary, post = az.summary(tree, round_to="none"), lizards()
    assert summary.index[0] == "P(Species)[Distichus]"
    line = summary.loc["P(Height)[Sagrei, low]"]
    assert abs(line["mean"] - 44 / 166) < LIMIT * line["mcse_mean"]
    ratio = post.query("Height=low | Species=Sagrei") / post.query("Height=low | Species=Distichus")
    assert tree.posterior["ratio"].values.ravel().tolist() == ratio.draws.tolist()
    low = tree.prior["P(Height)"].sel({"states(Height)": "low"})
    np.testing.assert_allclose(tree.prior["ratio"], low[..., 1] / low[..., 0])


def test_loo_and_compare_give_the_exact_figures(tree):
    exact = dn.compare(GRAPHS, LIZARDS, weights="Freq").table
    found = {
        "linked": az.loo(tree, pointwise=True),
        "apart": az.loo(lizards("apart").to_arviz(), pointwise=True),
    }
    assert (found["linked"].n_data_points, set(exact["loo_method"])) == (409, {"exact"})
    # The estimate is about the mean of the total log-likelihood, less half its variance.
    total = tree.log_likelihood["cases"].sum("case")
    error = 2 * float(total.std()) / np.sqrt(total.size)
    ranked = az.compare(found, round_to="none")
    assert list(ranked.index) == ["linked", "apart"]
    assert ranked["elpd"].to_numpy() == pytest.approx(exact.loc[ranked.index, "loo"], abs=LIMIT * error)
    assert ranked["se"].to_numpy() == pytest.approx(exact.loc[ranked.index, "loo_error"], rel=0.02)
    assert (
        abs(
            float(np.log(np.exp(tree.log_likelihood["cases"]).mean(["chain", "draw"])).sum())
            - exact.loc["linked", "loo"]
        )
        > LIMIT * error
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_plots_it(tree):
    plt.switch_backend("agg")
    forest = az.plot_forest(tree, var_names=["P(Height)"], combined=True)
    points = forest.viz["point_estimate"]["P(Height)"].values.ravel()
    means = lizards().table("Height")["mean"].tolist()
    assert [point.get_offsets()[0, 0] for point in points] == pytest.approx(means, abs=0.005)
    both = az.plot_prior_posterior(tree, var_names=["P(Species)"], coords={"states(Species)": ["Sagrei"]})
    prior, posterior = (np.ptp(line.get_xdata()) for line in both.viz["dist"]["P(Species)"].values.ravel())
    assert prior > 0.99 > 0.3 > posterior
    for plot in (az.plot_ppc_dist, az.plot_ppc_rootogram):
        assert list(plot(tree).viz["plot"].data_vars) == [
            "cases(Species)",
            "cases(Diameter)",
            "cases(Height)",
        ]
    plt.close("all")


@settings(max_examples=10)
@given(st.integers(0, 1000))
@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_each_case_has_the_likelihood_of_enumeration(seed):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=3, density=0.8)
    cases, weights = net.draw_cases(6, rng, gaps=0.25), rng.integers(1, 3, 6)
    made = dn.fit(net.network(), net.frame(cases).assign(w=weights), weights="w", draws=2).to_arviz()
    draw = made.posterior.isel(chain=3, draw=1)
    at = oracle.Net(net.parents, net.sizes, {(v, u): draw[f"P({v})"].values[u] for v, u in net.rows})
    expected, found = (
        np.log([at.likelihood(case) for case in cases]).repeat(weights),
        made.log_likelihood["cases"],
    )
    np.testing.assert_allclose(found[3, 1], expected[found["case"]], atol=1e-12)
    assert float(found[3, 1].sum()) == pytest.approx(expected.sum())


def test_replicates_follow_each_draw_and_leave_out_gaps_and_interventions():
    data = rows("?FT TFT T?T FFF ?TF ???", "HSE").assign(set=["", "", "", "H", "", ""])
    with pytest.warns(dn.DirinetWarning, match="leave out 1 case with no observed value"):
        made = dn.fit(HEALTH, data, intervened="set", seed=1).to_arviz()
    assert made.observed_data["cases(H)"].to_series().to_dict() == {1: 0, 2: 0}
    assert made.observed_data["cases(H)"].attrs["states"] == ["T", "F"]
    first, _ = cells(made.posterior_predictive, "cases(H)") == 0
    chance = cells(made.posterior, "P(H)")[0]
    assert worst_error(np.array([first - chance, (first - chance) * chance]), 0) < LIMIT
    assert worst_error(((np.roll(first, 1) - chance) * chance)[None], 0) > LIMIT


def test_the_prior_group_is_the_prior_also_of_pooled_rows():
    prior = dn.Prior(dn.Dirichlet(3), {"H": dn.Dirichlet([2, 6]), "S": dn.Hierarchical(4, 1)})
    drawn = dn.fit(HEALTH, COMPLETE, prior=prior, seed=1).to_arviz().prior
    assert worst_error(cells(drawn, "P(H)"), [0.25, 0.75]) < LIMIT
    strength, mean, _ = cells(drawn, "shared")
    assert worst_error(np.log(strength)[None], np.log(4)) < LIMIT
    assert (
        worst_error(((cells(drawn, "P(S)")[0] - mean) ** 2 - mean * (1 - mean) / (strength + 1))[None], 0)
        < LIMIT
    )


def test_cases_that_are_absent_or_unsuitable_are_asked_for(tmp_path):
    (post := dn.fit(HEALTH, COMPLETE, draws=5, seed=1)).save(tmp_path / "a.nc")
    with pytest.warns(dn.DirinetWarning, match="no log_likelihood.*Give them as `data`"):
        assert set(dn.load(tmp_path / "a.nc").to_arviz().children) == {"posterior", "prior", "log_prior"}
    assert dn.load(tmp_path / "a.nc").to_arviz(data=COMPLETE).equals(post.to_arviz())
    refused = [
        ({"data": COMPLETE.assign(w=0.5), "weights": "w"}, "has the weight 0.5"),
        ({"data": COMPLETE.assign(w=1e9), "weights": "w"}, "each of 5,000,000,000 cases"),
        ({"weights": "w"}, "none is given"),
        ({"by": "tables"}, "Did you mean 'table'"),
        ({"answers": {"draw": "H=T"}}, "already has something called 'draw'"),
        ({"answers": [dn.fit(HEALTH, COMPLETE).query("H=T")]}, "of another posterior"),
    ]
    for options, message in refused:
        with pytest.raises(dn.DirinetError, match=message):
            post.to_arviz(**options)


def test_awkward_names_and_an_hmm_survive_a_file(tmp_path):
    data = {"draw": [0, 1, 1], "a/b": [0, 1, 2], "case": [0, 0, 1]}
    post = dn.fit([("draw", "a/b"), ("draw", "case")], data, draws=5)
    post.to_arviz(answers={"x/y": post.query({"case": 1})}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with az.from_netcdf(tmp_path / "a.nc") as again:
        assert set(again.posterior.data_vars) > {"P(draw)", "P(a∕b)", "P(case)", "x∕y"}
    made = dn.fit(dn.HMM(2), [list("aabcc"), list("cca")], draws=5).to_arviz()
    assert made.prior["P(transition)"].dims == ("chain", "draw", "states(from)", "states(to)")


@pytest.fixture
def drawn():
    """Exact draws, laid out as `pm.sample` gives them."""
    return dn.fit(HEALTH, WITH_GAPS, seed=1).to_arviz()


def test_draws_come_back_matched_by_name(drawn, tmp_path):
    drawn["posterior"] = drawn.posterior.dataset.isel({"states(H)": [1, 0]}).transpose(
        "states(S)", "draw", ...
    )
    post = dn.from_arviz(drawn, dn.to_pymc(HEALTH, WITH_GAPS))
    question = "H=T | S=F, E=T"
    np.testing.assert_allclose(
        post.query(question).draws, dn.fit(HEALTH, WITH_GAPS, seed=1).query(question).draws
    )
    assert (post.converged, post.is_exact, post.query(question).is_exact) == (True, False, False)
    post.save(tmp_path / "a.nc")
    assert [block.method for block in dn.load(tmp_path / "a.nc").plan] == ["imported"]
    assert "prior" not in post.to_arviz().children
    post.report(tmp_path / "a.html", questions=[question])
    assert "These draws were made outside dirinet" in (tmp_path / "a.html").read_text()


def test_work_that_would_start_again_from_the_stated_prior_is_refused(drawn, tmp_path):
    dn.from_arviz(drawn, dn.to_pymc(HEALTH, WITH_GAPS)).save(tmp_path / "a.nc")
    post, other = dn.load(tmp_path / "a.nc"), dn.fit(HEALTH, COMPLETE)
    for work in (
        lambda: post.update(COMPLETE, method="auto"),
        lambda: other.merge(post),
        lambda: post.log_density(other.mean_network()),
        lambda: post.check_fit(WITH_GAPS),
        post.log_marginal_likelihood,
        post.mode_network,
        post.query("H=T").sensitivity,
    ):
        with pytest.raises(dn.DirinetError, match="came through `from_arviz`"):
            work()
    assert "new cases" in str(post.check_fit(COMPLETE, seed=1))
    assert post.predict(COMPLETE, "H").shape == (5, 2)


def test_a_changed_model_gives_its_own_tables_and_not_the_stated_prior_s(drawn):
    """`pm.do` fixes a row that was unknown, and the draws move rows that were fixed or finite."""
    model = pm.do(dn.to_pymc(HEALTH, WITH_GAPS, prior=FINITE), {"P(H)": [0.2, 0.8]})
    post = dn.from_arviz(drawn, model)
    assert post.query("H=T").interval() == pytest.approx((0.2, 0.2))
    np.testing.assert_allclose(
        post.query("S=T | H=T").draws, drawn.posterior["P(S)"][..., 0, 0].values.ravel()
    )
    assert [(block.method, block.rows) for block in post.plan] == [("fixed", 1), ("imported", 4)]
    assert "then changed in PyMC" in str(post)
    with pytest.raises(dn.DirinetError, match="No row of 'S' has candidates"):
        post.candidates("S")


def test_hidden_labels_are_aligned_unless_a_change_may_have_given_them_a_meaning():
    data = rows("TTT " * 12 + "FFF " * 3, "ABC")
    made, model = dn.fit(THREE_ITEMS, data, seed=1).to_arviz(), dn.to_pymc(THREE_ITEMS, data)
    for name in "ZABC":
        values = made.posterior[f"P({name})"].values
        values[:] = np.flip(values, axis=2).copy()
    assert dn.from_arviz(made, model).table("Z")["mean"].iloc[0] > 0.7
    with model:
        pm.Potential("the first class is rare", -10 * model["P(Z)"][0])
    post = dn.from_arviz(made, model)
    assert post.table("Z")["mean"].iloc[0] < 0.3
    assert "their labels are as drawn" in post.notes[1]
    assert dn.from_arviz(made, model, align=True).table("Z")["mean"].iloc[0] > 0.7


def test_chains_that_disagree_come_back_with_a_warning(drawn):
    drawn.posterior["P(H)"].values[0] = [0.999, 0.001]
    with pytest.warns(dn.DirinetWarning, match="have not converged"):
        assert not dn.from_arviz(drawn, dn.to_pymc(HEALTH, WITH_GAPS)).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda draws: draws.drop_vars("P(S)"), r"no variable 'P\(S\)'"),
        (lambda draws: draws.assign_coords({"states(E)": ["T", "X"]}), "'T', 'X' in the draws, but 'T', 'F'"),
        (lambda draws: draws.rename({"states(E)": "other"}), "needs the dimensions"),
        (lambda draws: draws * 1.1, "must sum to 1"),
        (lambda draws: draws.where(draws.draw != 7), "In draw 7 of chain 0, the row 'H' is"),
        (lambda draws: draws.isel(chain=0), "'chain' and 'draw'"),
    ],
)
def test_draws_that_are_not_of_the_model_are_refused(drawn, change, message):
    drawn["posterior"] = change(drawn.posterior.to_dataset())
    with pytest.raises(dn.DirinetError, match=message):
        dn.from_arviz(drawn, dn.to_pymc(HEALTH, WITH_GAPS))


def test_other_arguments_are_refused(drawn):
    with pytest.raises(dn.DirinetError, match="the PyMC model that `to_pymc` returned"):
        dn.from_arviz(drawn, HEALTH)
    with pytest.raises(dn.DirinetError, match="must be what `pm.sample` returns"):
        dn.from_arviz("draws.nc", dn.to_pymc(HEALTH, WITH_GAPS))
