"""Latent classes and naive Bayes with numeric columns."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.naive_bayes import GaussianNB

import dirinet as dn
from dirinet.formats.tables import read_cases
from dirinet.questions import prediction
from tests.shared import shared

NUMBERS = ["u", "v", "w"]
MEANS = np.array([[0.0, 100, -5], [4, 160, -5.5]])
COVARIANCES = np.array(
    [[[1, 12, 0], [12, 400, -3], [0, -3, 0.25]], [[0.5, -4, 0.1], [-4, 225, 0], [0.1, 0, 0.09]]]
)


def measured(seed, n=200, gaps=0.0):
    """Two kinds of case, with three correlated numbers and a colour."""
    rng = np.random.default_rng(seed)
    kind = (rng.random(n) < 0.35).astype(int)
    X = pd.DataFrame([rng.multivariate_normal(MEANS[k], COVARIANCES[k]) for k in kind], columns=NUMBERS)
    X.insert(1, "colour", np.where(rng.random(n) < np.array([0.2, 0.7])[kind], "red", "blue"))
    return X.mask(rng.random(X.shape) < gaps), pd.Series(kind, name="kind")


def joint_densities(X, shares, means, covariances, red):
    """(cases, classes), with each case's gaps left out of a multivariate normal."""
    found = np.tile(shares, (len(X), 1))
    for i, (x, colour) in enumerate(zip(X[NUMBERS].to_numpy(), X["colour"], strict=True)):
        seen = ~np.isnan(x)
        for k in range(len(shares) if seen.any() else 0):
            found[i, k] *= stats.multivariate_normal.pdf(
                x[seen], means[k][seen], covariances[k][np.ix_(seen, seen)]
            )
        found[i] *= 1 if pd.isna(colour) else red if colour == "red" else 1 - red
    return found


@pytest.mark.parametrize(("covariance", "parameters"), [("diag", 15), ("full", 21)])
def test_a_mixture_with_gaps_has_the_likelihood_of_its_normals(covariance, parameters):
    X, _ = measured(0, 120, gaps=0.15)
    model = dn.LatentClass(numeric=NUMBERS, covariance=covariance, restarts=3, seed=0).fit(X)
    red = model.profiles_.loc["colour", "red"].to_numpy()
    joints = joint_densities(X, model.shares_, model.means_, model.covariances_, red)
    np.testing.assert_allclose(model.score_samples(X), np.log(joints.sum(axis=1)), atol=1e-9)
    assert model.log_likelihood_ == pytest.approx(np.log(joints.sum(axis=1)).sum())
    for found in model.membership_, model.predict_proba(X):
        np.testing.assert_allclose(found, joints / joints.sum(axis=1, keepdims=True), atol=1e-9)
    np.testing.assert_allclose(model.profiles_.loc["w", "sd"] ** 2, model.covariances_[:, 2, 2])
    assert (model.covariances_[:, 0, 1] != 0).all() == (covariance == "full")
    assert model.free_parameters_ == parameters
    assert model.bic_ == pytest.approx(-2 * model.log_likelihood_ + parameters * np.log(120))
    assert np.isnan([model.g_squared_, model.df_]).all()


def test_intervals_follow_the_classes_of_the_estimate():
    X, _ = measured(1, 150)
    model = dn.LatentClass(numeric=NUMBERS, covariance="full", restarts=3, draws=300, seed=0).fit(X)
    swapped = dn.LatentClass(numeric=NUMBERS, covariance="full", restarts=3, draws=300, seed=0).fit(X)
    swapped._model.membership = swapped._model.membership[
        ::-1
    ]  # as if EM had ranked the classes the other way
    found, other = (each.profiles().loc[NUMBERS] for each in (model, swapped))
    assert found["estimate"].between(found["lower"], found["upper"]).all()
    np.testing.assert_allclose(other.xs("1", level="class")["mean"], found.xs("2", level="class")["mean"])
    widths = (found["upper"] - found["lower"]).xs("mean", level="state").unstack().loc[NUMBERS].T
    errors = np.sqrt(np.diagonal(model.covariances_, 0, 1, 2) / (150 * model.shares_[:, None]))
    np.testing.assert_allclose(widths, 2 * 1.96 * errors, rtol=0.2)


@pytest.mark.filterwarnings("ignore:.*Only 1 of")
@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_one_normal_cloud_is_one_class(covariance):
    X = np.random.default_rng(0).normal(size=(150, 2)).round(1)
    table = dn.LatentClass(numeric="*", covariance=covariance, restarts=10, seed=0).compare(X, [1, 2])
    assert table["bic"].idxmin() == table["log_marginal_likelihood"].idxmax() == 1


@pytest.mark.filterwarnings("ignore:Only 1 of")
def test_a_class_that_collapses_on_tied_values_is_set_aside():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.r_[rng.normal(0, 1, 60), rng.normal(6, 1, 60), np.full(6, 2.5)]})
    model = dn.LatentClass(3, numeric=["x"], covariance="diag", restarts=20, seed=0).fit(X)
    assert model.covariances_.min() > 1e-5 * X["x"].var()
    assert model.shares_.min() > 0.01
    assert any("were set aside" in note for note in model._model.notes)


def test_where_every_start_collapses_only_a_prior_gives_an_answer():
    X = pd.DataFrame({"x": [1.0] * 20 + [2.0] * 15})
    with pytest.raises(dn.DirinetError, match="no ML estimate.*collapses"):
        dn.LatentClass(numeric="x", method="ml", restarts=3, seed=0).fit(X)
    with pytest.warns(dn.DirinetWarning, match="no line for 2 latent classes"):
        assert list(dn.LatentClass(numeric="x", restarts=3, seed=0).compare(X, [1, 2]).index) == [1]
    with pytest.warns(dn.DirinetWarning, match="at the MAP estimate"):
        model = dn.LatentClass(numeric="x", method="bayes", restarts=3, draws=300, seed=0).fit(X)
    np.testing.assert_allclose(model.means_[:, 0], [1, 2], atol=0.01)


_slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "columns", "covariance", "n_classes", "best"),
    [
        ("faithful", slice(2), "full", 2, -1130.2640),
        ("iris", slice(4), "full", 3, -180.1855),
        ("penguins", slice(1, 7), "diag", 3, -5724.8074),
        pytest.param("faithful", slice(2), "full", 3, -1114.4399, marks=_slow),
        pytest.param("faithful", slice(2), "diag", 3, -1127.0075, marks=_slow),
        pytest.param("iris", slice(4), "diag", 3, -306.8605, marks=_slow),
        pytest.param("galaxies", slice(1), "diag", 3, -203.1792, marks=_slow),
        pytest.param("galaxies", slice(1), "diag", 4, -197.4538, marks=_slow),
        pytest.param("pima_tr2", [1, 2, 3, 4, 7], "diag", 3, -4374.5395, marks=_slow),
    ],
)
def test_the_defaults_reach_the_best_optima_of_mclust_sklearn_and_stepmix(
    name, columns, covariance, n_classes, best
):
    X = pd.read_csv(shared(f"mixed/{name}.csv")).iloc[:, columns]
    model = dn.LatentClass(n_classes, numeric=list(X.select_dtypes("number")), covariance=covariance, seed=0)
    assert model.fit(X).log_likelihood_ == pytest.approx(best, abs=2e-4)


def test_naive_bayes_by_ml_is_scikit_learns():
    X, y = measured(2)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    ours = dn.NaiveBayes(numeric="*", method="ml").fit(X[NUMBERS], y, weights)
    theirs = GaussianNB(var_smoothing=0).fit(X[NUMBERS], y, weights)
    np.testing.assert_allclose(
        ours.predict_log_proba(X[NUMBERS]), theirs.predict_log_proba(X[NUMBERS]), atol=1e-8
    )


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_bayesian_predictions_average_the_normals_over_the_posterior(covariance):
    (X, y), (new, _) = measured(3, 24), measured(4, 12, gaps=0.3)
    new[NUMBERS] = 0.3 * new[NUMBERS] + 0.7 * MEANS.mean(axis=0)  # where the class is in doubt
    model = dn.NaiveBayes(numeric=NUMBERS, covariance=covariance, draws=5000, seed=0).fit(X, y)
    fitted = model.posterior_._fitted
    cases = read_cases(new, fitted.model, optional=["kind"]).cases
    averaged = prediction.predict(fitted.model, fitted.solution, cases, 0, None).probabilities  # from draws
    assert ((averaged > 0.05) & (averaged < 0.95)).sum() >= 6
    np.testing.assert_allclose(model.predict_proba(new), averaged, atol=0.03)
    plugged_in = dn.NaiveBayes(numeric=NUMBERS, covariance=covariance, method="map").fit(X, y)
    assert np.abs(plugged_in.predict_proba(new) - averaged).max() > 0.03  # one estimate would not pass
    lower, upper = model.predict_interval(new)
    assert (lower < upper).all()


def test_the_predictive_is_a_ratio_of_marginal_likelihoods():
    X, y = measured(3, 24)
    model = dn.NaiveBayes(numeric=NUMBERS, covariance="full").fit(X, y)
    case = pd.DataFrame({"u": [2.0], "colour": "red", "v": 130.0, "w": -5.2})
    with_case = (pd.concat([X.assign(kind=y), case.assign(kind=k)]) for k in (0, 1))
    logs = np.array(
        [dn.fit(model.posterior_.model, data).log_marginal_likelihood().value for data in with_case]
    )
    np.testing.assert_allclose(model.predict_log_proba(case)[0], logs - np.logaddexp(*logs), atol=1e-8)


def test_batches_give_the_model_of_one_fit():
    X, y = measured(5, 60, gaps=0.1)
    whole, batched = dn.NaiveBayes(numeric=NUMBERS).fit(X, y), dn.NaiveBayes(numeric=NUMBERS)
    for part in slice(1), slice(1, 30), slice(30, None):
        batched = pickle.loads(pickle.dumps(batched.partial_fit(X[part], y[part])))
    np.testing.assert_allclose(batched.predict_proba(X), whole.predict_proba(X), atol=1e-10)


def test_a_tree_links_only_categories():
    X, y = measured(6, 150)
    X["shade"] = X["colour"].where(X.index % 9 > 0, "red")
    model = dn.NaiveBayes(numeric=NUMBERS, tree=True, method="ml").fit(X, y)
    assert [model.network_.parents(name) for name in ("shade", "v")] == [("kind", "colour"), ("kind",)]


@pytest.mark.parametrize("seed", range(8))
def test_a_class_with_a_handful_of_labels_does_not_collapse_on_them(seed):
    X, y = measured(seed, 150)
    few = dn.NaiveBayes(numeric=NUMBERS, covariance="full", method="ml").fit(X, y.where(y.index < 12))
    assert few.score(X, y) > 0.97


def test_the_bits_in_a_number():
    X, y = measured(7)
    model = dn.NaiveBayes(numeric=["w"], method="ml").fit(X[["w"]], y)
    parts = [(np.mean(y == k), stats.norm(X["w"][y == k].mean(), X["w"][y == k].std(ddof=0))) for k in (0, 1)]
    whole = integrate.quad(lambda x: -(p := sum(s * d.pdf(x) for s, d in parts)) * np.log(p), -9, -1)[0]
    bits = (whole - sum(share * normal.entropy() for share, normal in parts)) / np.log(2)
    assert model._model.information["w"] == pytest.approx(bits)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"u": 3.0}, {"numeric": NUMBERS}, "'u' does not vary"),
        ({"u": np.inf}, {"numeric": NUMBERS}, "not a finite number.*'u'"),
        ({}, {"numeric": "*"}, "colour"),
        ({}, {"numeric": ["uu"]}, "'uu' is not a column of X"),
        ({}, {"numeric": NUMBERS, "covariance": "round"}, "covariance"),
        ({}, {"numeric": NUMBERS, "bins": {"u": 3}}, "'u' is a number"),
        (dict.fromkeys(NUMBERS, "a"), {"covariance": "full"}, "there are none"),
        (
            {"w": lambda X: 2 * X["u"]},
            {"numeric": NUMBERS, "covariance": "full", "method": "ml"},
            "no ML estimate",
        ),
    ],
)
def test_bad_numbers_are_refused_by_name(change, options, message):
    X, y = measured(0, 40)
    for model in dn.NaiveBayes(**options), dn.LatentClass(restarts=2, seed=0, **options):
        with pytest.raises(dn.DirinetError, match=message):
            model.fit(X.assign(**change), y)


def test_the_classes_command(run, tmp_path):
    X, _ = measured(0, 120)
    X.to_csv("d.csv", index=False)
    flags = ["--numeric=u,v,w", "--covariance=full", "-k1-2", "--restarts=3", "--draws=50", "--seed=0"]
    _, out, _ = run("classes", "d.csv", *flags, "--plot", "p.png", "--membership", "m.csv", "-o", "p.nc")
    assert "2 latent classes, with full covariances" in out
    assert dn.load("p.nc").model.parents("w") == ("class", "u", "v")
    result = json.loads(run("classes", "d.csv", *flags, "--json", "--no-intervals")[1])
    model = dn.LatentClass(numeric=NUMBERS, covariance="full", restarts=3, seed=0).fit(X)
    np.testing.assert_allclose(result["covariances"], model.covariances_, rtol=1e-5)
    np.testing.assert_allclose(pd.read_csv("m.csv")["P(class=1)"], model.membership_["1"], atol=1e-5)
    found = run("classes", "d.csv", *flags[1:], "--json", "--no-intervals")[1]
    assert json.loads(found)["covariances"] == result["covariances"]


def test_the_classify_command(run):
    X, y = measured(0, 80, gaps=0.1)
    X.assign(kind=y.map({0: "a", 1: "b"})).to_csv("d.csv", index=False)
    flags = ["--ignore", "colour", "--numeric", "*"]
    result = json.loads(run("classify", "d.csv", "kind", *flags, "--json", "--predictions", "p.csv")[1])
    assert result["validation"]["accuracy"] > 0.9
    expected = dn.NaiveBayes(numeric="*").fit(X[NUMBERS], y).predict_proba(X[NUMBERS])[:, 1]
    np.testing.assert_allclose(pd.read_csv("p.csv")["P(kind=b)"], expected, atol=1e-6)
    assert "cannot be in --numeric" in run("classify", "d.csv", "kind", "--numeric", "kind")[2]
