import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import dirinet as dn
from tests.api.estimators.helpers import labelled, table, two_kinds


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        dn.NaiveBayes(),
        dn.NaiveBayes(tree=True),
        dn.LatentClass(),
        dn.LatentClass(method="map", prior=dn.Dirichlet(2), covariance="diag", restarts=3),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 35
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_grid_search_finds_the_tree_in_a_frame_of_text():
    grid = {"tree": [False, True], "prior": [dn.Uniform(), dn.BDeu(10_000)]}
    search = GridSearchCV(dn.NaiveBayes(), grid, scoring="neg_log_loss", cv=3, error_score="raise")
    assert search.fit(*labelled(0, n=600)).best_params_ == {"tree": True, "prior": dn.Uniform()}


def test_grid_search_finds_the_number_of_latent_classes():
    search = GridSearchCV(dn.LatentClass(restarts=3, seed=0), {"n_classes": [1, 2]}, cv=KFold(2))
    assert search.fit(two_kinds(0)[0]).best_params_ == {"n_classes": 2}


def test_a_pipeline():
    X = np.random.default_rng(0).normal(size=(300, 2))
    steps = make_pipeline(KBinsDiscretizer(2, encode="ordinal"), dn.NaiveBayes())
    y = np.where(X[:, 1] > np.median(X[:, 1]), "high", "low")
    assert steps.fit(X, y).score(X, y) == 1


def test_boosting_beats_the_plain_model_on_cases_it_has_not_seen():
    votes = table("house_votes_84")
    X, y = votes.drop(columns="Class"), votes["Class"]
    boosted = AdaBoostClassifier(dn.NaiveBayes(weight_total="rows"), n_estimators=10)
    plain, better = (
        cross_val_score(model, X, y, error_score="raise").mean() for model in (dn.NaiveBayes(), boosted)
    )
    assert better > plain + 0.03


def test_weights_that_sum_to_one_need_a_total():
    X, y = labelled(0)
    plain = dn.NaiveBayes().fit(X, y).predict_proba(X)
    for total in "rows", len(y):
        first = AdaBoostClassifier(dn.NaiveBayes(weight_total=total), n_estimators=1).fit(X, y).estimators_[0]
        np.testing.assert_allclose(first.predict_proba(X.to_numpy()), plain)
    with pytest.warns(dn.DirinetWarning, match='sum to 1.* weight_total="rows"'):
        swamped = AdaBoostClassifier(dn.NaiveBayes(), n_estimators=1).fit(X, y).estimators_[0]
    assert swamped.predict_proba(X.to_numpy()).max() < 0.45 < 0.8 < plain.max()


SIGNS = np.array([[0], [0], [0], [1], [1], [1], [1], [0]] * 3)
ILL = np.array([0, 0, 0, 1, 1, 1, 0, 1] * 3)


@pytest.mark.parametrize(("fitted", "scored"), [(ILL == 1, ILL), (ILL, ILL == 1), (ILL == 1, ILL * 1.0)])
def test_a_label_is_the_class_that_it_equals(fitted, scored):
    assert dn.NaiveBayes().fit(SIGNS, fitted).score(SIGNS, scored) == 0.75
    twice = dn.NaiveBayes().partial_fit(SIGNS, fitted).partial_fit(SIGNS, scored)
    assert twice.classes_.tolist() == [0, 1]
    assert dn.NaiveBayes().partial_fit(SIGNS, scored, classes=np.unique(fitted)).score(SIGNS, fitted) == 0.75


def test_a_category_that_no_case_has_is_no_class():
    y = pd.Series(pd.Categorical(np.array(["no", "yes"])[ILL], ["maybe", "no", "yes"]))
    assert dn.NaiveBayes().fit(SIGNS, y).classes_.tolist() == ["no", "yes"]
    areas = cross_val_score(dn.NaiveBayes(), SIGNS, y, scoring="roc_auc", cv=KFold(3))
    assert areas.tolist() == [0.75] * 3
