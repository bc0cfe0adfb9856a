"""A model remembers how its data was read."""

from pathlib import Path

import pandas as pd
import pytest

import dirinet as dn

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

STORED = Path(__file__).parents[1] / "stored"
MODEL = "Age -> Ill, Drug -> Ill"
OPTIONS = {"weights": "n", "missing": [-99], "intervened": "Set", "letter_case": "merge"}
FIRST = pd.DataFrame(
    {
        "Age": [20, 70, 30, 60],
        "Drug": ["on", "off", "On", "on"],
        "Ill": ["no", "yes", "no", "yes"],
        "Set": ["", "", "Drug", ""],
        "n": [5, 4, 3, 2],
    }
)
MORE = pd.DataFrame(
    {"Age": [-99, 65], "Drug": ["off", "on"], "Ill": ["yes", "no"], "Set": ["", "Drug"], "n": [3, 80]}
)


@pytest.fixture
def loaded(tmp_path):
    dn.fit(MODEL, FIRST, bins={"Age": [50]}, seed=1, **OPTIONS).save(tmp_path / "p.nc")
    return dn.load(tmp_path / "p.nc")


def test_an_update_is_one_fit_to_all_the_cases(loaded):
    assert loaded.model.reading == OPTIONS | {"missing": ["-99"]}
    updated, once = (
        loaded.update(MORE, seed=1),
        dn.fit(MODEL, pd.concat([FIRST, MORE]), bins={"Age": [50]}, seed=1, **OPTIONS),
    )
    for name in once.model.variables:
        pd.testing.assert_frame_equal(updated.table(name), once.table(name))
    assert updated.table("Drug")["count"].tolist() == [7, 7]
    assert updated.model.reading == loaded.model.reading


def test_predictions_know_the_gaps_and_need_no_side_columns(loaded):
    expected = loaded.query("Ill=yes | Drug=on").predictive
    for extra in ({}, {"n": [None]}):
        assert loaded.predict({"Age": [-99], "Drug": ["on"], **extra}, "Ill")["yes"][0] == pytest.approx(
            expected
        )
    assert loaded.gap_probabilities(MORE.drop(columns="n"))["variable"].tolist() == ["Age", "Age"]


def test_imputation_fills_each_weighted_case(loaded):
    copies = loaded.impute(MORE, n=20, seed=1)
    assert {copy["n"].sum() for copy in copies} == {83}
    assert max(map(len, copies)) == 3


def test_a_call_overrides_the_model_and_an_absent_column_gets_a_notice(loaded):
    def cases(posterior):
        return posterior.table("Ill")["count"].sum()

    assert cases(loaded.update(MORE.rename(columns={"n": "k"}), weights="k")) == pytest.approx(97)
    assert cases(loaded.update(MORE, weights=False)) == pytest.approx(16)
    assert loaded.update(MORE, intervened=False).table("Drug")["count"].tolist() == [7, 87]
    with pytest.warns(dn.DirinetWarning, match=r"weights in the column 'n'.*counts once \(2 rows\)"):
        assert cases(loaded.update(MORE.drop(columns=["n", "Set"]))) == pytest.approx(16)


def test_the_model_file_states_them(loaded, tmp_path):
    dn.write_network(loaded.model, path := tmp_path / "m.toml")
    assert path.read_text().startswith('format = 4\n\n[reading]\nweights = "n"\nmissing = ["-99"]\n')
    assert dn.fit(path, FIRST, seed=1).table("Ill").equals(loaded.table("Ill"))


def test_frequencies_and_tokens_that_are_values_are_stored_too(tmp_path):
    data = {"A": ["NA", "x"] * 10, "wt": [0.5] * 20}
    more = {"A": ["NA"], "wt": [0.5]}
    dn.fit("A", data, frequency_weights="wt", not_missing="NA").save(tmp_path / "p.nc")
    assert dn.load(tmp_path / "p.nc").update(more).table("A")["count"].tolist() == [5.5, 5]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('weight = "n"', "'weight'. Did you mean 'weights'"),
        ('scheduler = "here"', "Unknown key .* 'scheduler'"),
        ("weights = 0.5", "`weights` must be the name of a column"),
        ('letter_case = "fold"', "`letter_case` must be 'merge' or 'keep'"),
        ('weights = "a"\nsampling_weights = "b"', "not both"),
    ],
)
def test_faults_in_the_model_file(tmp_path, section, message):
    (tmp_path / "m.toml").write_text(f"[reading]\n{section}\n[variables.A]\n")
    with pytest.raises(dn.DirinetError, match=rf"In \[reading\]: .*{message}"):
        dn.read_network(tmp_path / "m.toml")


def test_a_model_holds_no_options_about_one_file():
    with pytest.raises(dn.DirinetError, match="Unknown key .* 'skip'"):
        dn.fit(dn.Network("Ill", reading={"skip": 1}), FIRST)


def test_the_first_format_refuses_a_column_like_weights():
    old, data = dn.load(STORED / "format1_dirichlet.nc"), {"wt": [2]}
    data |= {name: old.model.states(name)[:1] for name in old.model.variables}
    with pytest.raises(dn.DirinetError, match="The column 'wt' may say how many cases"):
        old.update(data)
    old.predict(data, old.model.variables[0])
    dn.fit(old.model.replace(reading=None), data).update(data)


def test_an_hmm_remembers_too(tmp_path):
    steps = pd.DataFrame({"id": [1, 1, 2, 2], "s": list("abba"), "y": [0, -99, 1, 0], "n": [3, 3, 7, 7]})
    options = {"sequence": "id", "state": "s", "weights": "n", "missing": -99}
    dn.fit(dn.HMM(["a", "b"]), steps, **options).save(tmp_path / "h.nc")
    loaded = dn.load(tmp_path / "h.nc")
    assert loaded.update(steps.assign(n=1)).table("transition")["count"].tolist() == [0, 4, 8, 0]
    assert len(loaded.smooth([[0, -99, 1]])) == len(loaded.smooth({"id": [1] * 3, "y": [0, -99, 1]}))


def test_on_the_command_line(run):
    FIRST.to_csv("first.csv", index=False)
    MORE.to_csv("more.csv", index=False)
    assert run("init", "first.csv", "--weights", "n", "--missing=-99", "--column", "Ill")[0] == 0
    assert "14 cases" in run("fit", "model.toml", "first.csv", "-o", "p.nc")[1]
    assert "97 cases" in run("update", "p.nc", "more.csv")[1]
    assert "16 cases" in run("update", "p.nc", "more.csv", "--no-weights")[1]


def test_learned_graphs_and_classifiers_remember(run):
    FIRST.drop(columns=["Set", "Age"]).to_csv("first.csv", index=False)
    flags = ["--weights", "n", "--letter-case", "merge"]
    run("learn", "first.csv", "-o", "m.toml", *flags)
    run("classify", "first.csv", "Ill", "-o", "p.nc", "--folds", "0", *flags)
    expected = {"weights": "n", "letter_case": "merge"}
    assert dn.read_network("m.toml").reading == dn.load("p.nc").model.reading == expected
