"""No default prior overrules the data, and a stated one means what it says."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from benchmarks import coverage
from benchmarks.coverage import MEANS, SDS, classes, is_within_chance


@pytest.mark.parametrize("over_time", [False, True])
def test_classes_far_apart_keep_their_own_means_and_sds(over_time):
    y = np.random.default_rng(1).normal(MEANS.repeat(100), SDS.repeat(100))
    post = dn.fit(dn.HMM(3, numeric=["y"]) if over_time else classes(3), {"y": y}, seed=1)
    found = post.coefficients("emission" if over_time else "y")["mean"].unstack().sort_values("intercept")
    groups = y.reshape(3, 100)
    assert post.converged
    assert found["intercept"].tolist() == pytest.approx(groups.mean(axis=1), abs=0.1)
    # Within the standard error of an sd from 100 cases.
    assert found["sd"].tolist() == pytest.approx(groups.std(axis=1, ddof=1), rel=200**-0.5)


def test_tied_values_make_no_class_of_their_own():
    y = np.random.default_rng(1).normal(np.repeat([0, 12], 150), 2).round()
    post = dn.fit(classes(2).replace(numeric=["y"]), {"y": y}, seed=1)
    assert post.model.nodes["y"].resolution == 1
    assert post.coefficients("y")["mean"].unstack()["sd"].tolist() == pytest.approx([2, 2], abs=0.3)


def test_the_evidence_finds_two_classes_where_there_are_two():
    rng = np.random.default_rng(0)
    for data, best in ((coverage.near(rng), 2), ({"y": rng.normal(size=200)}, 1)):
        found = dn.LatentClass(restarts=5, seed=1).compare(pd.DataFrame(data), [1, 2])
        assert found["log_marginal_likelihood"].idxmax() == best
    assert dn.compare({k: classes(k) for k in (1, 2)}, coverage.near(rng), loo=False, seed=1).best == "2"


def test_correlated_items_are_one_class():
    cloud = np.random.default_rng(1).multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 300)
    found = dn.LatentClass(restarts=4, seed=1).compare(cloud, [1, 2, 3])
    assert (found["bic"].idxmin(), found["log_marginal_likelihood"].idxmax()) == (1, 1)
    assert found.loc[1, "covariance"] == "full"


def test_classes_may_share_one_covariance():
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(1)
    cases = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 300) + np.outer(
        rng.random(300) < 0.3, [3, -1]
    )
    model, peer = (
        dn.LatentClass(2, restarts=4, seed=1).fit(cases),
        GaussianMixture(2, covariance_type="tied", tol=1e-9, reg_covar=0, random_state=0).fit(cases),
    )
    assert model.covariance_ == "tied"
    assert model.log_likelihood_ == pytest.approx(300 * peer.score(cases))
    assert model.covariances_ == pytest.approx(np.array([peer.covariances_] * 2), abs=1e-4)
    assert model.means_ == pytest.approx(peer.means_[np.argsort(-peer.weights_)], abs=1e-4)
    assert model.profiles()["mean"].unstack().loc["x0", "mean"].tolist() == pytest.approx(
        model.means_[:, 0], abs=0.02
    )


def test_a_stated_prior_is_in_the_units_of_the_data():
    y = np.random.default_rng(1).normal(np.repeat([3, 30], 50), 2)
    found = dn.fit(classes(2, **{"intercept | U=1": (3, 0.01)}), {"y": y}, seed=1).coefficients("y")
    assert found.loc[("1", "intercept"), ["mean", "sd"]].tolist() == pytest.approx([3, 0.01], abs=0.0005)


@pytest.mark.parametrize(("sd", "slope"), [(1e-12, 2.0), (1e200, None)])
def test_a_stated_prior_may_be_very_narrow_or_very_wide(sd, slope):
    rng = np.random.default_rng(1)
    x = rng.normal(50, 10, 200)
    y = rng.normal(2 * x)
    post = dn.fit(
        dn.Network("x -> y", nodes={"y": dn.Gaussian(priors={"x": (2, sd)})}), {"x": x, "y": y}, seed=1
    )
    slope, found = slope or np.polyfit(x, y, 1)[0], post.coefficients("y")["mean"]
    assert found["x"] == pytest.approx(slope, abs=max(min(sd, 5e-4), 1e-11))
    assert found["sd"] == pytest.approx(np.std(y - slope * x), rel=0.02)


def test_with_few_cases_the_intervals_are_near_those_of_least_squares():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(12, 6)), columns=list("abcdef"))
    y = rng.normal(x.sum(axis=1), 0.1)
    squares = np.linalg.lstsq(x.assign(one=1), y)[1][0]
    found = dn.fit({"y": list(x)}, x.assign(y=y)).coefficients("y").loc["sd", ["lower", "upper"]]
    assert found.tolist() == pytest.approx(np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 5)), rel=0.1)


def test_a_large_group_does_not_overrule_a_small_one():
    data = {"group": ["large"] * 2 + ["small"] * 2, "y": [0, 1, 0, 1], "n": [4970, 30, 20, 20]}
    found = dn.fit(dn.Network("group -> y", nodes={"y": dn.Poisson()}), data, weights="n").coefficients("y")
    alone = stats.gamma(20, scale=1 / 40)
    assert found.loc[("small", "rate"), ["mean", "lower", "upper"]].tolist() == pytest.approx(
        [0.5, *alone.interval(0.95)], abs=alone.std() / 4
    )


def test_thin_settings_of_one_rate_make_no_effect():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(2, size=(2000, 5)), columns=list("abcde"))
    data = data.assign(x=1 * (rng.random(2000) < 0.1), y=rng.poisson(0.05, 2000))
    post = dn.fit(dn.Network({"y": list("abcdex")}, nodes={"y": dn.Poisson()}), data, seed=1)
    lower, upper = post.effect("y", {"x": (1, 0)}).ratio.interval()
    assert lower < 1 < upper < 3


def test_causes_that_do_nothing_add_next_to_nothing():
    rng = np.random.default_rng(0)
    x = coverage.with_causes(rng, np.zeros(10))
    uniform = coverage.NOISY_OR.replace(nodes={"y": dn.NoisyOR(sparse=False)})
    sparse, plain = (
        coverage.five_present(dn.fit(model, x, seed=1)) for model in (coverage.NOISY_OR, uniform)
    )
    assert sparse.median == pytest.approx(0.1, abs=0.03)
    assert sparse.interval()[0] < 0.1 < plain.interval()[0]


@pytest.mark.parametrize("study", [coverage.few_cases, coverage.change_score, coverage.small_group])
def test_exact_intervals_cover(study):
    assert all(is_within_chance(share, 100) for share in coverage.coverage(study, 100).values())


def test_a_prior_that_overruled_the_data_would_show(monkeypatch):
    monkeypatch.setattr("dirinet.core.nodes.gaussian._SLOPE_SD", 0.02)
    monkeypatch.setattr("dirinet.core.nodes.gaussian._COLLINEAR", np.inf)
    assert not is_within_chance(coverage.coverage(coverage.change_score, 100)["slopes"], 100)


def test_estimates_and_intervals_come_from_one_fit(run):
    import json

    run("example", "carcinoma", "-o", "a.csv")
    found = json.loads(
        run(
            "classes",
            "a.csv",
            "--weights",
            "Freq",
            "-k",
            4,
            "--restarts",
            5,
            "--draws",
            500,
            "--seed",
            1,
            "--json",
        )[1]
    )
    assert all(
        own["lower"] < own["estimate"] == own["mean"] < own["upper"]
        for own in found["shares"] + found["profiles"]
    )
