import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.core.display.profiles import Profile
from dirinet.reports.profiles import profile_figure
from tests.api.estimators.helpers import labelled, two_kinds
from tests.shared import shared


@pytest.fixture
def files(tmp_path):
    X, y = labelled(0, gaps=0.1)
    X.assign(kind=y, id=range(60)).to_csv(tmp_path / "train.csv", index=False)
    X[:5].assign(note="new").to_csv(tmp_path / "new.csv", index=False)
    return X, y


def test_classes_compares_and_shows_the_lowest_bic(run):
    arguments = "classes", shared("tables/carcinoma.csv"), "--no-intervals", "--evidence", "none", "--seed", 0
    status, out, _ = run(*arguments)
    assert status == 0
    assert re.search(
        r"^ *3 +-293\.7050 +23 +633\.410 +697\.136 +15\.26 +104 +0\.926 .* lowest BIC$", out, re.MULTILINE
    )
    assert "3 latent classes" in out
    result = json.loads(run(*arguments, "--json", "-k", "2-3")[1])
    assert [line["parameters"] for line in result["comparison"]] == [15, 23]
    assert [share["estimate"] for share in result["shares"]] == pytest.approx(
        [0.4447, 0.3736, 0.1817], abs=1e-4
    )


def test_classes_writes_memberships_the_posterior_a_plot_and_a_report(run, tmp_path):
    counts = two_kinds(0)[0].rename(columns={"A": "<b>$A$"}).value_counts().reset_index(name="n")
    counts.assign(id=range(len(counts))).to_csv("cases.csv", index=False)
    outputs = "--membership", "m.csv", "-o", "p.nc", "--plot", "p.svg", "--report", "r.html"
    options = "--weights", "n", "--ignore", "id", "-k", "1-2", "--evidence", "cheeseman-stutz", "--seed", 0
    status, out, _ = run("classes", "cases.csv", *options, *outputs)
    model = dn.LatentClass(seed=0).fit(counts.drop(columns="n"), sample_weight=counts.n)
    written, page = pd.read_csv("m.csv"), (tmp_path / "r.html").read_text()
    assert status == 0
    assert re.search(r"yes +0\.\d{3} \(0\.\d{3}–0\.\d{3}\)", out)
    np.testing.assert_allclose(written[["P(class=1)", "P(class=2)"]], model.membership_, atol=1e-6)
    assert written["likeliest class"].tolist() == list(model.membership_.to_numpy().argmax(axis=1) + 1)
    assert dn.load("p.nc").table("class")["mean"].tolist() == pytest.approx(model.shares_, abs=0.02)
    assert all(text in page for text in ("The profile of each class", "Membership", "Number of classes"))
    assert "<b>$A$" not in page
    assert (tmp_path / "p.svg").stat().st_size > 1000


def test_classify_predicts_like_the_estimator(run, files):
    X, y = files
    status, out, err = run(
        "classify", "train.csv", "KIND", "--ignore", "id", "--predict", "new.csv", "--seed", 0
    )
    printed, model = pd.read_csv(io.StringIO(out)), dn.NaiveBayes(seed=0).fit(X, y)
    names = [f"P(kind={c})" for c in model.classes_]
    assert (status, printed["note"].tolist()) == (0, ["new"] * 5)
    assert "columns not used: 'id'" in err
    np.testing.assert_allclose(printed[names], model.predict_proba(X[:5]))
    np.testing.assert_allclose(printed[[f"{name} upper" for name in names]], model.predict_interval(X[:5])[1])
    assert printed["likeliest kind"].tolist() == model.predict(X[:5]).tolist()


def test_cross_validation_never_predicts_a_case_from_itself(run, files):
    X, y = files[0][:20].fillna("none"), files[1][:20]
    X.assign(kind=y).to_csv("few.csv", index=False)
    found = json.loads(run("classify", "few.csv", "kind", "--folds", 20, "--json")[1])["validation"]
    model, logs = dn.NaiveBayes(states={name: sorted(set(X[name])) for name in X}), []
    for i in range(20):
        model.fit(X.drop(i), y.drop(i))
        logs.append(model.predict_log_proba(X[i : i + 1])[0, list(model.classes_).index(y[i])])
    assert found["log_loss"] == pytest.approx(-np.mean(logs))
    assert np.sum(found["confusion"]) == 20


def test_classify_splits_weighted_rows_among_the_folds_and_reports(run, tmp_path):
    data = shared("tables/titanic_counts.csv")
    options = (
        "--weights",
        "Freq",
        "--tree",
        "--json",
        "--seed",
        0,
        "--report",
        "r.html",
        "--predictions",
        "p.csv",
    )
    status, out, _ = run("classify", data, "Survived", *options)
    result, page = json.loads(out), (tmp_path / "r.html").read_text()
    assert (status, np.sum(result["validation"]["confusion"], axis=1).tolist()) == (0, [1490, 711])
    assert result["validation"]["accuracy"] == pytest.approx(0.79, abs=0.01)
    assert result["features"][0] == {
        "name": "Sex",
        "parents": ["Survived", "Class"],
        "bits": pytest.approx(0.14, abs=0.005),
    }
    assert all(text in page for text in ("It predicts Survived rightly for", "The profile of each class"))
    assert len(pd.read_csv("p.csv")) == 32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify train.csv knid", "Did you mean 'kind'"),
        ("classify train.csv kind --ignore kind,id", "cannot be the target"),
        ("classify train.csv kind --columns kind", "no feature to predict 'kind' from"),
        ("classify train.csv kind --folds 1", "at least 2"),
        ("classify train.csv kind --predict new.csv", "'id'"),
        ("classify train.csv kind --predictions train.csv", "also uses it"),
        ("classify new.csv note --columns a,b --intervened c", "needs a causal graph"),
        ("classes train.csv -k 3-1", "Cannot read --classes '3-1'"),
        ("classes train.csv -k 0", "a number from 1 up"),
        ("classes train.csv --columns a,bb", "Did you mean 'b'"),
        ("classes train.csv --plot p.jpg", "extension for a plot"),
        ("classes train.csv --evidence smc", "Unknown evidence 'smc'"),
    ],
)
def test_bad_input_exits_with_one_message(run, files, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_em_that_did_not_converge_exits_with_1(run, files):
    status, _, err = run(
        "classes", "train.csv", "--columns", "a,b,c,d", "-k", 2, "--max-iter", 1, "--no-intervals"
    )
    assert status == 1
    assert "has not converged" in err


@pytest.mark.parametrize(("n_classes", "n_states"), [(2, 2), (3, 4), (12, 3)])
def test_the_profile_plot_draws_the_estimates(n_classes, n_states):
    values = np.random.default_rng(0).dirichlet(np.ones(n_states), (2, n_classes))
    profiles = [Profile(f"$v_{i}^", tuple("wxyz"[:n_states]), v, v / 2, v) for i, v in enumerate(values)]
    figure = profile_figure(profiles, [f"${c}\\" for c in range(n_classes)])
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    if n_classes == 12:
        np.testing.assert_array_equal(figure.axes[0].images[0].get_array()[:3], values[0].T)
    else:
        ax = figure.axes[1]
        expected = values[:, 1, 1] if n_states == 2 else values[:, 1].ravel()
        np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected)
        np.testing.assert_array_equal([bar[0, 0] for bar in ax.collections[0].get_segments()], expected / 2)
