"""Latent classes whose shares depend on covariates."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import dirinet as dn
from tests.api.estimators.helpers import table
from tests.shared import shared

YES = np.array([[0.9, 0.8, 0.85, 0.9], [0.2, 0.1, 0.3, 0.15]])


def surveyed(seed, n=300):
    """The log odds of the second kind are −4.5 + 0.08 age + 1 in town."""
    rng = np.random.default_rng(seed)
    Z = pd.DataFrame({"age": rng.normal(40, 12, n).round(), "home": rng.choice(["country", "town"], n)})
    second = rng.random(n) < expit(-4.5 + 0.08 * Z["age"] + (Z["home"] == "town"))
    return pd.DataFrame(np.where(rng.random((n, 4)) < YES[second * 1], "yes", "no"), columns=list("ABCD")), Z


def given_class(model, X):
    return np.prod([model.profiles_.loc[item].loc[X[item]].to_numpy() for item in X], axis=0)


@pytest.fixture(scope="module")
def fitted():
    X, Z = surveyed(0)
    return X, Z, dn.LatentClass(restarts=3, draws=200, chains=2, seed=0).fit(X, covariates=Z)


def test_the_likelihood_is_given_the_covariates(fitted):
    X, Z, model = fitted
    b = model.coefficients(prob=None)["estimate"]
    second = expit(b["intercept"] + b["age"] * Z["age"] + b["home=town"] * (Z["home"] == "town"))
    joints = np.column_stack([1 - second, second]) * given_class(model, X)
    np.testing.assert_allclose(model.score_samples(X, covariates=Z), np.log(joints.sum(axis=1)))
    assert model.log_likelihood_ == pytest.approx(np.log(joints.sum(axis=1)).sum())
    assert model.free_parameters_ == 11
    assert model.shares_[1] == pytest.approx(second.mean())
    for found in model.membership_, model.predict_proba(X, covariates=Z[["home", "age"]]):
        np.testing.assert_allclose(found, joints / joints.sum(axis=1, keepdims=True))
    surprise = model.membership_["2"] - second  # the gradient vanishes at the top
    np.testing.assert_allclose([surprise.mean(), (surprise * Z["age"]).mean()], 0, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*(converge|effective)")
def test_intervals_the_plot_and_the_report(fitted, tmp_path):
    X, Z, model = fitted
    found = model.coefficients(prob=0.99)
    assert (found["lower"] < [-4.5, 0.08, 1]).all()
    assert (found["upper"] > [-4.5, 0.08, 1]).all()
    assert found.loc["age", "lower"] > 0
    shares = model.shares()
    assert shares["estimate"].between(shares["lower"], shares["upper"]).all()
    by_age, by_home = model.plot_shares(prob=None).axes
    ages, curve = by_age.get_lines()[1].get_data()
    b, in_town = model.coefficients(prob=None)["estimate"], Z["home"].mode()[0] == "town"
    np.testing.assert_allclose(curve, expit(b["intercept"] + b["age"] * ages + b["home=town"] * in_town))
    assert [label.get_text() for label in by_home.get_xticklabels()] == ["country", "town"]
    lower, upper = model.predict_interval(X[:5], covariates=Z[:5])
    assert (lower < upper).all()
    model.report(tmp_path / "r.html")
    assert "Log odds against class 1" in (tmp_path / "r.html").read_text()


def test_a_case_that_lacks_a_covariate_is_kept():
    X, Z = surveyed(1, 150)
    age = Z["age"].mask(Z.index < 10)
    model = dn.LatentClass(restarts=2, seed=0).fit(X, covariates=age)
    (a, b), normal = model.coefficients(prob=None)["estimate"], stats.norm(*model.network_.tables["age"])
    second = expit(a + b * age).fillna(
        integrate.quad(lambda z: expit(a + b * z) * normal.pdf(z), -50, 130)[0]
    )
    joints = np.column_stack([1 - second, second]) * given_class(model, X)
    assert model.log_likelihood_ == pytest.approx(np.log(joints.sum(axis=1)).sum())


def test_a_gap_in_a_covariate_is_filled_from_the_others():
    """Age sets the class, and is mostly missing. Tenure follows it, and has no effect of its own."""
    X, Z = surveyed(5, 1500)
    tenure = Z["age"] + np.random.default_rng(0).normal(0, 4, len(X))
    whole = pd.DataFrame({"age": Z["age"], "tenure": tenure})
    gappy = whole.assign(age=whole["age"].mask(tenure > 38))
    model = dn.LatentClass(restarts=2, seed=0).fit(X, covariates=gappy)
    assert dict(model.network_.links) == {"age": ("tenure",)}
    assert model.free_parameters_ == 11
    nothing = X[:2].map(lambda _: None)
    new = pd.DataFrame({"age": np.nan, "tenure": [45.0, 65.0]})
    truth = expit(-4.0 + 0.08 * (40 + 0.9 * (new["tenure"] - 40)))
    np.testing.assert_allclose(model.predict_proba(nothing, covariates=new)[:, 1], truth, atol=0.08)
    for z, last in (gappy, "bic"), (whole, "log_marginal_likelihood"):
        with_them, without = (dn.LatentClass(seed=0).compare(X, [1], covariates=c) for c in (z, None))
        np.testing.assert_allclose(with_them[["log_likelihood", last]], without[["log_likelihood", last]])


def test_linked_covariates_may_take_values_that_were_never_seen_together():
    X, Z = surveyed(6)
    Z = Z[["home"]].assign(job=np.where((Z["home"] == "country") & (Z["age"] > 40), "farm", "other"))
    model = dn.LatentClass(restarts=2, seed=0).fit(X, covariates=Z)
    new = pd.DataFrame({"home": ["town"], "job": ["farm"]})
    b = model.coefficients(prob=None)["estimate"]
    second = expit(b["intercept"] + b["home=town"])
    joints = [1 - second, second] * given_class(model, X[:1])
    assert model.network_.links
    np.testing.assert_allclose(model.score_samples(X[:1], covariates=new), np.log(joints.sum()))
    np.testing.assert_allclose(model.predict_proba(X[:1], covariates=new), joints / joints.sum())


def test_with_one_class_covariates_change_nothing():
    X, Z = surveyed(2, 100)
    with_them, without = (dn.LatentClass(seed=0).compare(X, [1], covariates=z) for z in (Z, None))
    columns = ["log_likelihood", "parameters", "bic", "log_marginal_likelihood"]
    np.testing.assert_allclose(with_them[columns], without[columns])


def test_a_covariate_that_is_noise_is_not_worth_its_parameter():
    X, _ = surveyed(3)
    noise, model = np.random.default_rng(0).normal(size=len(X)), dn.LatentClass(restarts=3, seed=0)
    with_it, without = (model.compare(X, [2], covariates=z).loc[2] for z in (noise, None))
    assert with_it["bic"] > without["bic"]
    assert 0 < without["log_marginal_likelihood"] - with_it["log_marginal_likelihood"] < 6


def test_covariates_that_do_not_fit_are_refused(fitted):
    X, Z, model = fitted
    new = dn.LatentClass(restarts=2, seed=0)
    for call, message in [
        (lambda: model.predict(X), "covariates 'age', 'home'.* has none"),
        (lambda: model.predict(X, covariates=Z["age"]), "has 'age'"),
        (lambda: new.fit(X, covariates=Z[:5]), "300 rows.* has 5"),
        (lambda: new.fit(X, covariates=["A"]), "not the names"),
        (lambda: new.fit(X, covariates=X["A"]), "'A' is a covariate, and also an item"),
        (lambda: new.fit(X, covariates=Z.assign(twice=2 * Z["age"])), "cannot tell apart"),
        (lambda: new.fit(X).coefficients(), "without `covariates`"),
    ]:
        with pytest.raises(dn.DirinetError, match=message):
            call()


def test_whole_numbers_are_categories_unless_told():
    X, Z = surveyed(4)
    group = (Z["age"].clip(25, 54) // 15).astype(int)
    assert dn.LatentClass(restarts=2, seed=0).fit(X, covariates=group).free_parameters_ == 11
    assert dn.LatentClass(numeric="age", restarts=2, seed=0).fit(X, covariates=group).free_parameters_ == 10


def test_the_command(run, fitted, tmp_path):
    X, Z, model = fitted
    X.join(Z).to_csv("d.csv", index=False)
    flags = ["-k2", "--covariates=age,home", "--numeric=age", "--restarts=3", "--no-intervals", "--seed=0"]
    status, out, _ = run("classes", "d.csv", *flags, "--plot-shares", "s.png")
    assert status == 0
    assert f"Log-likelihood given age, home: {model.log_likelihood_:.4f}" in out
    assert (tmp_path / "s.png").exists()
    found = json.loads(run("classes", "d.csv", *flags, "--json")[1])["coefficients"]
    np.testing.assert_allclose(
        [c["estimate"] for c in found], model.coefficients(prob=None)["estimate"], 1e-4
    )
    assert "--covariates" in run("classes", "d.csv", "--plot-shares", "s.png")[2]


def test_the_defaults_reach_polcas_optimum_for_cheating():
    data = pd.read_csv(shared("mixed/cheating.csv")).dropna()
    model = dn.LatentClass(seed=0).fit(data.drop(columns="GPA"), covariates=data["GPA"])
    assert (model.log_likelihood_, model.bic_) == pytest.approx((-429.6384, 916.8025), abs=2e-4)
    np.testing.assert_allclose(model.coefficients(prob=None)["estimate"], [0.1134, -0.8425], atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("complete", "best"), [(True, -16222.3233), (False, -20609.2728)])
def test_the_defaults_reach_polcas_optimum_for_the_election(complete, best):
    data = table("election").iloc[:, [*range(12), -1]]
    data = data.dropna(subset=None if complete else "PARTY")
    model = dn.LatentClass(3, seed=0).fit(data.drop(columns="PARTY"), covariates=data["PARTY"])
    assert (model.log_likelihood_, model.free_parameters_) == pytest.approx((best, 112), abs=2e-4)
