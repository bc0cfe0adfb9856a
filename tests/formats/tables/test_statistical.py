"""SPSS, Stata and SAS files."""

import gzip
import sys

import pandas as pd
import pytest

from dirinet.core.errors import DirinetError
from dirinet.formats.tables import read_cases
from tests.formats.tables.helpers import numbers, read, rows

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


def test_single_precision_is_read_as_it_is_shown(tmp_path):
    frame = pd.DataFrame({"x": [5.6, 5.7, 5.7, 6.4, 6.5, 99.9]}, dtype="float32")
    frame.to_stata(tmp_path / "x.dta", write_index=False)
    found = rows(tmp_path / "x.dta", bins={"x": [5.7, 6.5]}, missing=[99.9])
    assert found == [("<5.7",), *[("5.7 to <6.5",)] * 3, ("6.5+",), (None,)]


def test_a_labelled_code_among_numbers_must_be_settled(tmp_path):
    path, ages = tmp_path / "a.dta", list(range(60, 90))
    labels = {"age": {89: "89 or older", 98: "Don't know"}}
    pyreadstat.write_dta(pd.DataFrame({"age": [*ages, 98]}), path, variable_value_labels=labels)
    with pytest.raises(DirinetError, match=r"has 98, labelled \"Don't know\".*`missing=\[98\]`"):
        numbers(path, "age")
    with pytest.raises(DirinetError, match="mixes 29 different numbers"):
        read(path)
    assert numbers(path, "age", not_missing=98) == [*ages, 98]
    for gap in (98, "Don't know"):
        assert numbers(path, "age", missing=gap) == pytest.approx([*ages, float("nan")], nan_ok=True)


def test_dates_past_9999_and_with_a_missing_code(tmp_path):
    seconds = pd.DataFrame({"day": [86400.0, 3e11 - 3e11 % 86400, -9]})
    pyreadstat.write_sav(
        seconds, tmp_path / "a.sav", variable_format={"day": "DATE11"}, missing_ranges={"day": [-9]}
    )
    pyreadstat.write_dta(
        pd.DataFrame({"day": [1.0, 2936550]}), tmp_path / "a.dta", variable_format={"day": "%td"}
    )
    assert rows(tmp_path / "a.dta") == [("1960-01-02",), ("10000-01-01",)]
    first, late, gap = rows(tmp_path / "a.sav")
    assert (first, late[0][:6], gap) == (("1582-10-15",), "11089-", (None,))


def test_a_sas_format_may_have_a_width(tmp_path, monkeypatch):
    pyreadstat.write_xport(pd.DataFrame({"A": [2, 1]}), tmp_path / "s.xpt")
    plain = pyreadstat.read_xport

    def with_labels(*arguments, **options):
        table, about = plain(*arguments, **options)
        about.variable_to_label, about.value_labels = {"A": "HEALTH8"}, {"HEALTH": HEALTH}
        return table, about

    monkeypatch.setattr(pyreadstat, "read_xport", with_labels)
    assert rows(tmp_path / "s.xpt") == [("fair",), ("poor",)]
