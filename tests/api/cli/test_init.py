import json

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.cli import outline
from dirinet.cli.main import main
from tests.formats.tables.helpers import small_batches


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = {
        "Row": range(1, 101),
        "Name": [f"person {i}" for i in range(100)],
        "patient_id": np.arange(100) // 4,
        "Age": rng.integers(0, 90, 100),
        "Weight": rng.integers(50, 100, 100),
        "Income": rng.lognormal(10, 1, 100),
        "Pulse": [*rng.integers(50, 120, 99), "unknown"],
        "Grade": [1, 2, 3, 10] * 25,
        "Smoker": ["no"] * 60 + ["yes"] * 28 + ["Former"] * 2 + [None] * 10,
        "Paid": ["yes"] * 100,
        "Notes": [None] * 100,
        "Freq": [2] * 100,
    }
    pd.DataFrame(columns).to_csv("visits.csv", index=False)


def init(capsys, *arguments, status=0):
    with pytest.raises(SystemExit) as ended:
        main(["init", *arguments])
    printed = capsys.readouterr()
    assert ended.value.code == status, printed.err
    return printed.err if status else printed.out


def test_columns_are_sorted_out_and_the_model_fits(capsys):
    text = init(capsys, "visits.csv")
    for remark in [
        "Row: looks like an ID (100 different values in 100 rows)",
        "Name: looks like an ID",
        "patient_id: looks like an ID (25 different",
        "Pulse: mixes numbers with 'unknown'",
        "Notes: has no values",
        "Freq: looks like frequencies",
        "Smoker: rare: 'Former' (2); 10 gaps (10%)",
        "Paid: constant",
    ]:
        assert remark in text
    network = dn.read_network("model.toml")
    assert network.variables == ("Age", "Weight", "Income", "Grade", "Smoker", "Paid")
    assert (network.states("Grade"), list(network.numeric)) == (
        ("1", "2", "3", "10"),
        ["Age", "Weight", "Income"],
    )
    with pytest.raises(dn.DirinetError, match="'patient_id' repeats"):
        dn.fit("model.toml", "visits.csv", weights=False)
    assert (
        dn.fit(network.replace(groups=[]), "visits.csv", weights=False).table("Grade")["count"].tolist()
        == [25] * 4
    )


def test_options_are_followed(capsys):
    flags = ["--weights", "Freq", "--missing", "unknown", "--bins", "row=51,", "--json"]
    result = json.loads(init(capsys, "visits.csv", *flags))
    assert result["variables"]["Row"] == {
        "states": ["<51", "51+"],
        "counts": [100, 100],
        "cuts": [51],
        "remarks": [],
    }
    assert (result["nodes"]["Pulse"], result["data"]["gaps"]["Pulse"]) == ("gaussian", 2)
    assert (result["data"]["cases"], list(result["left_out"])) == (200, ["Name", "patient_id", "Notes"])


def test_a_chosen_column_is_kept_as_it_is(capsys):
    init(capsys, "visits.csv", "--column", "Name", "--column", "Paid", "--no-weights")
    assert [len(states) for states in dn.read_network("model.toml").declared_states.values()] == [100, 1]


def test_no_file_is_replaced_unasked(capsys, tmp_path):
    (tmp_path / "model.toml").write_text("mine")
    assert "'model.toml' exists" in init(capsys, "visits.csv", status=2)
    assert "must end in .toml" in init(capsys, "visits.csv", "-o", "model.bif", status=2)
    assert "no file or folder" in init(capsys, "absent.csv", "--force", status=2)
    assert (tmp_path / "model.toml").read_text() == "mine"
    init(capsys, "visits.csv", "--force")
    assert "Smoker" in dn.read_network("model.toml").variables


def test_a_table_of_nothing_but_ids(capsys, tmp_path):
    (tmp_path / "ids.csv").write_text("ID\na\nb\n")
    assert "No column of the data can be a variable. 'ID' looks like an ID" in init(
        capsys, "ids.csv", status=2
    )


def test_late_states_and_late_columns_are_found(monkeypatch, tmp_path):
    monkeypatch.setattr(outline, "SAMPLE_ROWS", 50)
    (tmp_path / "late.csv").write_text("A,B\n" + "x,\n" * 500 + "y,u\n")
    with small_batches():
        found = outline.outline("late.csv")
    assert found.network.declared_states == {"A": ("x", "y"), "B": ("u",)}
    assert found.counts["A"].tolist() == [500, 1]
