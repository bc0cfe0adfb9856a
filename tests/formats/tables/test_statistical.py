"""SPSS, Stata and SAS files."""

import gzip
import sys

import pandas as pd
import pytest

from dirinet.core.errors import DirinetError
from dirinet.formats.tables import read_cases
from tests.formats.tables.helpers import read, rows

pyreadstat = pytest.importorskip("pyreadstat")
pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

HEALTH = {1: "poor", 2: "fair", 3: "good"}


@pytest.fixture
def spss(tmp_path):
    frame = pd.DataFrame(
        {
            "health": [3, 1, 9, None],
            "age": [20, 89, -1, 50],
            "scale": [1, 2, 3, 2],
            "town": ["Ås", "x", "", "B"],
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "s.sav",
        variable_value_labels={
            "health": HEALTH | {9: "refused"},
            "age": {89: "89 or older"},
            "scale": {1: "end", 3: "end"},
        },
        missing_ranges={"health": [9], "age": [{"lo": -9, "hi": -1}], "town": ["x"]},
    )
    return tmp_path / "s.sav"


def test_spss_labels_order_and_missing_codes(spss):
    network, _, summary = read(spss, bins={"age": [40]})
    assert network.states("health") == ("poor", "fair", "good")
    assert summary.gaps == {"health": 2, "age": 1, "town": 2}
    assert rows(spss, bins={"age": [40]}) == [
        ("good", "<40", "end (1)", "Ås"),
        ("poor", "40+", "2", None),
        (None, None, "end (3)", None),
        (None, "40+", "2", "B"),
    ]


def test_a_gap_may_be_named_by_its_code_or_its_label(spss):
    assert (
        rows(spss, "health", missing=3)
        == rows(spss, "health", missing="good")
        == [(None,), ("poor",), *[(None,)] * 2]
    )


def test_unused_columns_gzip_and_folders(spss):
    spss.with_name("t.sav.gz").write_bytes(gzip.compress(spss.read_bytes()))
    summary = read(spss.parent, "health").summary
    assert (summary.rows, summary.unused_columns) == (8, ("age", "scale", "town"))


def test_stata_labels_and_tagged_gaps(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"health": [3, "a", 1]}),
        tmp_path / "new.dta",
        variable_value_labels={"health": HEALTH | {"a": "refused"}},
        missing_user_values={"health": ["a"]},
    )
    frame = pd.DataFrame({"health": pd.Categorical(["good", None, "poor"], list(HEALTH.values()))})
    frame.to_stata(tmp_path / "old.dta", write_index=False, version=114)
    for path in (tmp_path / "new.dta", tmp_path / "old.dta"):
        assert read(path).network.states("health") == ("poor", "fair", "good")
        assert rows(path) == [("good",), (None,), ("poor",)]


def test_sas_transport_files(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"A": [1, None], "B": ["x", "y"]}), tmp_path / "s.xpt")
    assert rows(tmp_path / "s.xpt") == [("1", "x"), (None, "y")]


def test_faults_name_their_cause(spss, monkeypatch):
    with pytest.raises(DirinetError, match="pyreadstat cannot read"):
        read(spss.read_bytes()[:-20])
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DirinetError, match="pip install pyreadstat"):
        read_cases(spss, None)
