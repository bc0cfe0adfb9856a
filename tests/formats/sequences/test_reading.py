"""Sequences from lists and from tables."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.formats.sequences.reading import read_sequences
from tests.shared import shared

VISITS = "id,week,y,s,w\nb,3,no,,2\na,1,yes,S,1\nb,1,yes,T,2\na,2,?,,1\n"


def read(data, model=None, **reading):
    data = io.StringIO(data) if isinstance(data, str) else data
    return read_sequences(data, model or dn.HMM(["S", "T"]), **reading)


def labels(found, channel=0):
    """The sequences as lists of labels."""
    symbols = (*found.model.declared_states[found.model.variables[1 + channel]], None)
    lines = np.split(found.sequences.codes[1 + channel], found.sequences.starts[1:-1])
    return [[symbols[code] for code in line] for line in lines][: len(found.sequences.names)]


@pytest.mark.parametrize(
    "data",
    [
        [[0, 1, None], [2]],
        ((0.0, "1", "?"), [2]),
        [np.array([0, 1, np.nan]), np.array([2])],
        [np.ma.array([0, 1, 1], mask=[0, 0, 1]), range(2, 3)],
        [pd.Series([0, 1, pd.NA], dtype="Int64"), pd.Series([2])],
        [np.array([[0], [1], [np.nan]]), np.array([[2]])],
        pd.Series([[0, 1, None], [2]], name="grouped"),
        {"sequence": [7, 7, 3, 7], "symbol": [0, 1, 2, None]},
        [{"sequence": s, "y": y} for s, y in [(1, 0), (1, 1), (1, None), (2, 2)]],
    ],
)
def test_forms_of_the_same_sequences(data):
    assert labels(read(data)) == [["0", "1", None], ["2"]]


def test_one_sequence_needs_no_wrapping_where_that_is_plain():
    for data in (
        [0, 1, 0],
        np.array([0, 1, 0]),
        pd.Series([0, 1, 0]),
        pd.Series([0, 1, 0], name="y"),
        "y\n0\n1\n0",
    ):
        assert labels(read(data)) == [["0", "1", "0"]]
    assert labels(read(["a", "b"], dn.HMM(2, ["a", "b"]))) == [["a", "b"]]
    assert labels(read(np.array([[0, 1], [1, 1]]))) == [["0", "1"], ["1", "1"]]


def test_several_symbols_a_step():
    listed = read([[("a", 1), None, ("b", None)], [["a", 0]]])
    assert listed.model.symbols == {"1": ("a", "b"), "2": ("0", "1")}
    assert labels(listed, 1) == [["1", None, None], ["0"]]
    table = read("v,u\n1,a\n0,b\n", symbol=["u", "v"])
    assert table.model._layout.names == ("start", "transition", "emission u", "emission v")
    assert labels(read("U,V\nb,1\n", table.model), 1) == [["1"]]
    assert labels(read(np.array([[[0, 5], [1, 6]]])), 1) == [["5", "6"]]


def test_times_order_the_steps_and_skipped_ones_are_gaps():
    found = read(VISITS, symbol="Y", sequence="id", time="week", state="s", weights="w")
    assert labels(found) == [["yes", None, "no"], ["yes", None]]
    assert found.sequences.names.tolist() == ["b", "a"]
    assert found.sequences.times.tolist() == [1, 2, 3, 1, 2]
    assert found.sequences.codes[0].tolist() == [1, -1, -1, 0, -1]
    assert found.sequences.weights.tolist() == [2, 2, 2, 1, 1]
    assert found.sequences.describe(2) == "line 2 of '<stream>'"
    assert str(found.summary) == "8 steps in 2 sequences, from 4 rows; 3 gaps"
    assert labels(read(VISITS, symbol="y", sequence="id")) == [["no", "yes"], ["yes", None]]


def test_whole_times_in_other_spellings():
    assert labels(read("t;y\n8,0;u\n1E+01;v\n+11;u\n", time="t")) == [["u", None, "v", "u"]]


def test_a_schedule_starts_every_sequence_at_its_first_time():
    found = read(VISITS, symbol="y", sequence="id", time="week", schedule=[0, 1, 3, 2])
    assert labels(found) == [[None, "yes", "no"], [None, "yes", None, None]]
    assert found.sequences.times.tolist() == ["0", "1", "3", "0", "1", "3", "2"]


def test_bacteria_has_skipped_weeks():
    path = shared("tables/bacteria_sequences.csv")
    found = read_sequences(path, dn.HMM(2), symbol="y", sequence="ID", time="week", schedule=[0, 2, 4, 6, 11])
    wide = pd.read_csv(path).pivot(index="ID", columns="week", values="y")
    for name, steps in zip(found.sequences.names, labels(found), strict=True):
        assert steps + [None] * (5 - len(steps)) == [
            y if isinstance(y, str) else None for y in wide.loc[name]
        ]
    assert str(found.summary) == "241 steps in 50 sequences, from 220 rows; 21 gaps; columns not used: 'trt'"


@settings(max_examples=40)
@given(
    st.dictionaries(st.tuples(st.sampled_from("abc"), st.integers(-3, 6)), st.sampled_from("xy"), min_size=1)
)
def test_rows_in_any_order(seen):
    table = {"id": [key[0] for key in seen], "t": [key[1] for key in seen], "y": list(seen.values())}
    found = read(table, sequence="id", time="t")
    elapsed = [t - min(u for other, u in seen if other == owner) for owner, t in seen]
    spacing = math.gcd(*elapsed) if sum(map(bool, elapsed)) >= 3 else 1
    for name, steps in zip(found.sequences.names, labels(found), strict=True):
        times = [t for owner, t in seen if owner == name]
        assert steps == [seen.get((name, t)) for t in range(min(times), max(times) + 1, spacing)]
    assert found.sequences.names.tolist() == list(dict.fromkeys(table["id"]))


def test_a_saved_posterior_remembers_its_columns_and_cuts(tmp_path):
    table = {"id": [1, 1, 2], "at": ["am", "pm", "pm"], "minutes": [1.5, 4.0, 3.5], "s": ["S", "T", "T"]}
    options = {
        "sequence": "id",
        "time": "at",
        "schedule": ["am", "pm"],
        "state": "s",
        "bins": {"minutes": [3]},
    }
    dn.fit(dn.HMM(["S", "T"]), table, symbol="minutes", **options).save(tmp_path / "post.nc")
    model = dn.load(tmp_path / "post.nc").model
    assert labels(read("minutes,at,id,other\n9,pm,k,0\n", model)) == [[None, model.symbols[1]]]
    with pytest.raises(dn.DirinetError, match="'id' is not a column of '<stream>', as `sequence` needs"):
        read("minutes,at\n9,pm\n", model)


def test_a_folder_or_list_of_files_is_one_table(tmp_path):
    (tmp_path / "1.csv").write_text("id,y\na,u\n")
    (tmp_path / "2.csv").write_text("Title\n\ny;id\nv;a\nu;b\n")
    for data in (tmp_path, [str(tmp_path / "1.csv"), str(tmp_path / "2.csv")]):
        assert labels(read(data, sequence="id")) == [["u", "v"], ["u"]]


BY_ID = {"symbol": "y", "sequence": "id"}


@pytest.mark.parametrize(
    ("data", "reading", "message"),
    [
        (["ACGT", "GGT"], {}, r"flat list of text.*write \[data\]"),
        ([pd.DataFrame({"y": [0]})], {}, r"(?s)Sequence 1 of the data is.*must be a list"),
        ([map(int, "01")], {}, "Sequence 1 of the data is <map"),
        ([[], [None]], {}, r"symbols are not known. Declare them, as in HMM\(2, symbols="),
        ([[0, 1], 1], {}, "Sequence 2 of the data is 1"),
        ([[(0, 1), (1,)]], {}, "needs 2 symbols, but step 2 of sequence 1 has 1"),
        ([[0, 1]], {"state": [["S"]]}, "Sequence 1 has 2 steps, but `state` gives it 1 state"),
        ([[0], [1]], {"state": [["S"]]}, "`state` has 1 list for 2 sequences"),
        ([[], [0, 1]], {"state": [[], ["S", "X"]]}, "'X' at step 2 of sequence 2 is not a state"),
        ([[0, 1]], {"state": "s"}, "`state` must be lists too"),
        ([[0, 1]], {"symbol": "y"}, "`symbol` is for a table"),
        ([[0, 1]], {"weights": [1, 2]}, "a number for each of the 1 sequence"),
        ([[0, 1]], {"weights": [-1]}, "not negative"),
        ([["AA", "Aa"]], {}, "letter_case"),
        (VISITS, {"sequence": False}, "Name the column of symbols.*'id', 'week', 'y'"),
        (VISITS, {"symbol": "y", "sequnce": "id"}, "Did you mean 'sequence'"),
        (VISITS, {"symbol": "y", "time": "wek"}, "Did you mean 'week'"),
        (VISITS, {"symbol": "y", "intervened": "s"}, "Unknown option for sequences 'intervened'"),
        (VISITS, {"symbol": "y", "sequence": "y"}, "'y' is given for two purposes"),
        (VISITS, {"symbol": "y", "sequence": "s"}, "'s' has a gap at line 2"),
        (VISITS, {"symbol": "y", "time": "week"}, "same 'week' at line 3 .* and at line 4.*`sequence`"),
        (
            VISITS,
            {"symbol": "y", "weights": "w", "sequence": False},
            "whole sequence, but it is 2 at line 2 .* and 1 at line 3",
        ),
        (VISITS, {**BY_ID, "schedule": [1, 2]}, "Name that column in `time`"),
        (
            VISITS,
            {**BY_ID, "time": "week", "schedule": [1, 2]},
            "'3' in the column 'week', at line 2.*not in the sch",
        ),
        (
            "id,t,y\na,1.5,u\n",
            {**BY_ID, "time": "t"},
            "'1.5' in the column 't', at line 2.*not a whole number",
        ),
        ("id,t,y\na,1,u\na,1700000000000,v\n", {**BY_ID, "time": "t"}, "A step for each 't'"),
    ],
)
def test_refusals(data, reading, message):
    with pytest.raises(dn.DirinetError, match=message):
        read(data, **reading)


def test_an_undeclared_symbol_is_named_with_its_place():
    with pytest.raises(dn.DirinetError, match=r"'lng' at step 2 of sequence 2 is not.*Did you mean 'long'"):
        read([["long"], ["short", "lng"]], dn.HMM(2, ["long", "short"]))


@pytest.mark.parametrize("empty", ["", ","])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_empty_row_between_steps_is_a_step_of_gaps(tmp_path, empty, suffix):
    path = tmp_path / f"steps{suffix}"
    if suffix == ".csv":
        path.write_text("\n".join(["y,z", empty, "u,1", empty, "v,2", "u,3", empty, empty, ""]))
    else:
        pd.DataFrame({"y": [None, "u", None, "v", "u"], "z": [None, 1, None, 2, 3]}).to_excel(
            path, index=False
        )
    assert labels(read_sequences(path, dn.HMM(2), symbol="y")) == [["u", None, "v", "u"]]
    assert read_sequences(path, dn.Dynamic("lag(y) -> y")).summary.gaps == {"y": 1}
    assert read_sequences(path, dn.Dynamic("lag(y) -> y"), time="z").summary.gaps == {}


def test_a_note_below_the_steps_is_not_called_a_title(tmp_path):
    (tmp_path / "a.csv").write_text("day,symbol\n1,a\n2,b\n3,a\nSource: a diary,\n")
    summary = read_sequences(tmp_path / "a.csv", dn.HMM(2)).summary
    assert str(summary).endswith("1 last line of totals or notes skipped")
