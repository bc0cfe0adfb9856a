import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dirinet as dn
from tests.api.estimators.helpers import labelled

X, Y = [[0, 1], [1, 1], [1, 0]], ["a", "b", "b"]


def test_every_kind_of_input_gives_the_same_model():
    frame, y = labelled(0, gaps=0.1)
    untouched = frame.copy()
    expected = dn.NaiveBayes().fit(frame, y).predict_proba(frame)
    codes = frame.apply(lambda column: column.str[1].astype(float))
    kinds = [
        frame.to_numpy(),
        frame.to_numpy().tolist(),
        frame.astype("category").set_axis([7] * len(frame)),
        frame.fillna("?"),
        pl.from_pandas(frame),
        frame.to_dict("list"),
        codes.to_numpy(),
        codes.astype("Int64"),
        np.ma.masked_equal(codes.fillna(9).to_numpy(int), 9),
    ]
    for features in kinds:
        model = dn.NaiveBayes().fit(features, y.tolist(), np.ones(len(y)))
        np.testing.assert_allclose(model.predict_proba(features), expected)
    pd.testing.assert_frame_equal(frame, untouched)


@pytest.mark.parametrize("values", [[0, 1, 2], [3, 50, 126], [-2, 0, 300], [0, 127, 2**40]])
def test_many_integer_codes_are_read_as_their_labels(values):
    rng = np.random.default_rng(0)
    codes, y = rng.choice(values, (12_000, 2), p=[0.2, 0.3, 0.5]), rng.integers(0, 2, 12_000)
    model = dn.NaiveBayes().fit(codes, y)
    assert model.network_ == dn.NaiveBayes().fit(codes.astype(str), y).network_
    codes[-1, 1] = 4
    with pytest.raises(dn.DirinetError, match="'4' at case 12000 .* not a state of 'x1'"):
        model.predict(codes)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([True, False, True], [False, True]),
        ([10, -1, 2], [-1, 2, 10]),
        ([1.0, np.nan, 0.0], [0.0, 1.0]),
        (pd.Series([2, None, 1], dtype="Int64"), [1, 2]),
        (pd.Series(pd.Categorical(["z", "a", "z"], ["z", "m", "a"])), ["a", "z"]),
        (["None", "b", np.nan], ["None", "b"]),
    ],
)
def test_labels_come_back_as_they_were_given(y, classes):
    model = dn.NaiveBayes().fit([["u"], ["v"], ["w"]], y)
    assert [(c, type(c)) for c in model.classes_.tolist()] == [(c, type(c)) for c in classes]
    assert model.predict([["u"]])[0] == y[0]


def test_a_feature_may_be_named_like_the_class_or_the_weights():
    frame = pd.DataFrame(X, columns=["class", "sample_weight"])
    assert dn.NaiveBayes().fit(frame, Y, [1, 2, 3]).network_.variables == ("class_", "class", "sample_weight")


def test_measurements_are_numbers_unless_told_otherwise():
    frame = pd.DataFrame({"size": np.arange(20) + 0.5})
    y = [0] * 10 + [1] * 10
    model = dn.NaiveBayes().fit(frame, y)
    assert list(model.network_.numeric) == ["size"]
    assert model.predict(frame + 0.01).tolist() == y
    assert list(model.partial_fit(frame[:1].round(), [0]).network_.numeric) == ["size"]
    assert dn.NaiveBayes(bins={"size": [10]}).fit(frame, y).network_.bins == {"size": (10,)}


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "bays"}, (X, Y), "Did you mean 'bayes'"),
        ({"weight_total": 0}, (X, Y), "weight_total must be a finite number above 0"),
        ({"weight_total": "n"}, (X, Y), 'a number, "rows" or None'),
        ({"tree": "yes"}, (X, Y), "tree must be True or False"),
        ({"states": {"x9": [0]}}, (X, Y), "'x9' is not a column of X"),
        ({"states": [2, 2]}, (X, Y), "`states` must be a dict by column"),
        ({"prior": 1.0}, (X, Y), "A prior for a whole network is"),
        ({"prior": dn.BDeu(1), "method": "map"}, (X, Y), "There is no MAP estimate"),
        ({}, (X, Y[:2]), "X has 3 rows, but y has 2"),
        ({}, (X, [None, "?", np.nan]), "No case has a label"),
        ({}, (X, [0.5, 1.2, 3]), "y is continuous"),
        ({}, (X, ["AA", "Aa", "no"]), "may mean the same"),
        ({}, (X, Y, [1, -1, 1]), "sample_weight must be finite and not negative"),
        ({}, (X, Y, [0, 0, 0]), "every weight is zero"),
        ({}, (X, Y, [1, 1]), r"shape \(2,\), but X has 3 rows"),
        ({}, ("cases.csv", Y), "not the path 'cases.csv'"),
        ({}, ([0, 1, 1], Y), "Expected 2D array"),
        ({}, (pd.DataFrame(X, columns=["a", "a "]), Y), "needs a name of its own"),
        ({}, (np.arange(300)[:, None], [0, 1] * 150), "Leave an ID out"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(options, arguments, message):
    model = dn.NaiveBayes(**options)
    with pytest.raises(dn.DirinetError, match=message):
        model.fit(*arguments)
    with pytest.raises(ValueError, match="not fitted yet"):
        model.predict(X)


def test_a_case_that_the_ml_estimate_rules_out_is_named():
    model = dn.NaiveBayes(method="ml").fit(X, Y)
    with pytest.raises(dn.DirinetError, match=r'case 2 .*x0=0, x1=0.* maximum likelihood .*method="bayes"'):
        model.predict([[1, 1], [0, 0]])


def test_without_scikit_learn_the_names_say_how_to_get_it_and_the_commands_work(tmp_path):
    labelled(0)[0].to_csv(tmp_path / "cases.csv", index=False)
    script = """
import sys
sys.modules["sklearn"] = None
from dirinet import *
from dirinet.cli.main import main
for estimator in NaiveBayes, LatentClass:
    try:
        estimator()
    except DirinetError as error:
        print(error)
for arguments in "classify cases.csv a", "classes cases.csv -k 2 --no-intervals --restarts 5":
    try:
        main(arguments.split())
    except SystemExit as stop:
        print("status", stop.code)
"""
    out = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert out.count("pip install scikit-learn") == out.count("status 0") == 2


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_refused_unless_they_are_named(drop_first):
    frame, y = labelled(0, n=200)
    dummies = pd.get_dummies(frame[["c"]], drop_first=drop_first)
    for model in dn.NaiveBayes(), dn.LatentClass():
        with pytest.raises(dn.DirinetError, match="'c_c1'.* encode one variable.* one column of labels"):
            model.fit(dummies, y)
    dn.NaiveBayes(categorical=list(dummies)).fit(dummies, y)
    dn.NaiveBayes().fit(dummies.apply(np.random.default_rng(0).permutation), y)
