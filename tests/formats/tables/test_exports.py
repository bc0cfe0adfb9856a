"""Tables as other programs export them: read rightly, or with a message that names the option."""

import re
import warnings
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError, DirinetWarning
from dirinet.core.network.model import Network
from dirinet.formats.decoding import text_of
from dirinet.formats.tables import read_cases, read_columns
from tests.formats.tables.helpers import read, rows, small_batches, states, stream
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

CASES = [("yes", "ill"), ("no", "well"), ("yes", "well"), ("no", "well")] * 5
BODY = "".join(f"{a},{b}\n" for a, b in CASES)
WITH_IDS = "".join(f"R{i},{a},{b}\n" for i, (a, b) in enumerate(CASES))
QUALTRICS = 'Id,A,B\nResponse ID,"Do you\nsmoke?",Well?\n' + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n"


def workbook(folder, lines, merged=()):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "w.xlsx")
    return folder / "w.xlsx"


# Headers


@pytest.mark.parametrize(
    ("top", "skip", "where"), [(QUALTRICS, 2, "lines 2 and 4"), ("Id,A,B\n,Response,Response\n", 1, "line 2")]
)
def test_further_header_rows_of_survey_programs(tmp_path, top, skip, where):
    with pytest.raises(DirinetError, match=f"seems to go on in {where}.*`skip={skip}`"):
        read(top + WITH_IDS, "A -> B")
    assert rows(top + WITH_IDS, "A -> B", skip=skip) == CASES
    _, cases, summary = read(top + WITH_IDS, "A -> B", skip=skip)
    assert (summary.skipped_lines, cases.describe(0)) == (skip, f"line {top.count('\n') + 1} of '<stream>'")
    path = workbook(tmp_path, pd.read_csv(stream(top + WITH_IDS), header=None).fillna("").values.tolist())
    with pytest.raises(DirinetError, match=f"`skip={skip}`"):
        read(path, "A -> B")
    assert rows(path, "A -> B", skip=skip) == CASES


def test_any_row_of_questions_must_be_settled():
    text = "A,B\nDo you smoke?,How are you?\n" + BODY
    with pytest.raises(DirinetError, match="go on in line 2: 'Do you smoke.*`skip=1`.*`skip=0`"):
        read(text)
    assert (rows(text, skip=1), len(rows(text, skip=0))) == (CASES, 21)
    assert len(rows("A,B\nyes,yes\n" + "no,no\n" * 30)) == 31  # a rare event that was sorted to the top


def test_a_file_without_a_header(tmp_path):
    text = "31, north, yes\n" + "45, south, no\n27, north, yes\n" * 6
    with pytest.raises(DirinetError, match="look like data: '31', 'north', 'yes'.*`names=`"):
        read(text)
    names = ["Age", "Area", "Ill"]
    found = rows(text, names=names)
    assert (len(found), found[0]) == (13, ("31", "north", "yes"))
    assert read(text, names=names).cases.describe(0) == "line 1 of '<stream>'"
    assert rows("old;names;here\n" + text.replace(",", ";"), names=names, skip=1) == found
    assert rows(workbook(tmp_path, found), names=names) == found
    assert rows("x\ny\n", names="A") == [("x",), ("y",)]
    with pytest.raises(DirinetError, match="Line 1 of .* has 3 cells, but `names` has 2"):
        read(text, names=names[:2])
    with pytest.raises(DirinetError, match="so it has a header. Leave `names` out"):
        read("Age,Area,Ill\n" + text, names=names)


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("Grade,B\nC,x\nA,y\nB,x\nC,y\nD,x\n", "A"),
        ("Grade,Mark\nC,D\nA,B\nB,D\nC,B\nA,A\n", "A -> B"),
        ("Name,Grade\nann,C\nbob,A\ncy,B\ndi,D\ned,E\n", "A"),
        ("Grade\nB\nC\nA\nB\nC\n", "A"),
    ],
)
def test_a_value_that_equals_a_name_does_not_make_a_header(text, model):
    with pytest.raises(DirinetError, match="There is no column 'A'"):
        read(text, model)


# Separators and encodings


def test_cells_between_spaces():
    quoted = '"A" "B"\n' + "".join(f'"{i}" "{a}" "{b}"\n' for i, (a, b) in enumerate(CASES, 1))
    aligned = "A   B\n" + "".join(f"  {a:4}{b:6}\n" for a, b in CASES)
    for text, model in [(quoted, None), (quoted, "A -> B"), (aligned, "A -> B")]:
        with pytest.raises(DirinetError, match="separated by spaces.*'A', 'B'.*--separator space"):
            read(text, model)
        assert rows(text, model, separator="space") == CASES
    with pytest.raises(DirinetError, match="separated by spaces"):
        read("Blood type\nA pos\nB neg\n")
    assert rows("Blood type\nA pos\n", "Blood type") == rows("Blood type\nA pos\n", separator=",")
    assert rows("A:B\nx,1:y\n", separator=":") == [("x,1", "y")]


def test_arff_is_refused_for_what_it_is():
    with pytest.raises(DirinetError, match="Weka's ARFF format"):
        read("% Weather\n\n@RELATION w\n@attribute A {yes,no}\n@attribute B {ill,well}\n@data\n" + BODY)


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "нет"), ("cp1250", "Łódź"), ("shift_jis", "はい")])
def test_an_assumed_encoding_is_named_and_can_be_given(encoding, word):
    content = f"A,B\n{word},x\n".encode(encoding)
    with pytest.warns(DirinetWarning, match="Windows-1252 was assumed.*`encoding=`"):
        read(content)
    assert states(content, encoding=encoding) == (word,)


def test_bytes_that_do_not_fit_the_encoding_name_their_line():
    with pytest.raises(DirinetError, match="Line 3 of .* is not text in cp1252.*`encoding=`"):
        read("A,B\nx,y\nは、い,y\n".encode("shift_jis"))
    with small_batches(), pytest.raises(DirinetError, match="Line 203 of .* is not text in utf-8"):
        read("A,B\né,y\n".encode() + b"x,y\n" * 200 + b"\xe9,y\n")


def test_a_header_that_starts_like_a_picture_is_text():
    assert read("BMI,Größe\n1,2\n").network.variables == ("BMI", "Größe")


@given(
    st.text("ab,\nüé€", max_size=60),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
)
def test_text_comes_back(text, encoding):
    content = f"Name,Town\n{text}\n".encode(encoding)
    with warnings.catch_warnings(action="ignore", category=DirinetWarning):
        assert text_of(content, "it", "") == content.decode(encoding)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "`encoding` must be a name"),
        ({"encoding": "hex"}, "`encoding` must be a name"),
        ({"separator": ";;"}, "`separator` must be one ASCII character"),
        ({"names": ["A", "A"]}, "a name of its own for each column"),
        ({"skip": -1}, "`skip` must be a whole number"),
        ({"skip": 30}, "`skip` passes the end"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DirinetError, match=message):
        read("A,B\n" + BODY, **options)


def test_options_for_files_are_not_ignored_elsewhere(tmp_path):
    pd.DataFrame({"A": ["x"]}).to_parquet(tmp_path / "a.parquet")
    for data in ({"A": ["x"]}, tmp_path / "a.parquet"):
        with pytest.raises(DirinetError, match="`skip` does not apply"):
            read_cases(data, None, skip=1)


# Columns and cells


@pytest.mark.parametrize(
    ("file", "top", "column"), [("h.dat", "", "#"), ("n.cas", "// ~->[CASE-1]->~\n\n", "NumCases")]
)
def test_a_column_of_counts_is_named(tmp_path, file, top, column):
    (path := tmp_path / file).write_text(f"{top}{column},A,B\n" + "".join(f"50,{a},{b}\n" for a, b in CASES))
    with pytest.raises(DirinetError, match=f"how many cases each row.*`weights='{column}'`"):
        read(path, "A -> B")
    assert read(path, "A -> B", weights=column).summary.cases == 1000
    assert read(path, "A -> B", weights=False).summary.cases == 20
    assert read("#,weight,A\n1,70,x\n", "A").summary.cases == 1


def test_a_merged_value_fills_its_range_but_a_title_does_not(tmp_path):
    lines = [["Survey"], ["A", "B", "C"], ["x", "u", 1], [None, "v", 2], ["y", "w", None], [None, None, 3]]
    assert rows(workbook(tmp_path, lines, ["A1:C1", "A3:A4", "B5:C5"])) == [
        ("x", "u", "1"),
        ("x", "v", "2"),
        ("y", "w", "w"),
        (None, None, "3"),
    ]


def test_a_sheets_text_may_count_thousands_but_its_numbers_cannot(tmp_path):
    bins = {"Pay": [2000]}
    assert rows(workbook(tmp_path, [["Pay"], [3.658], [950]]), bins=bins) == [("<2000",)] * 2
    with pytest.raises(DirinetError, match="'3.658' .* could be 3658 or 3.658"):
        read(workbook(tmp_path, [["Pay"], ["3.658"], ["950"]]), bins=bins)


def test_an_unknown_unit_is_pointed_to_skip():
    with pytest.raises(DirinetError, match="'stone' at line 2 .*`skip=1`"):
        read("Mass\nstone\n70\n", bins={"Mass": [60]})


def test_a_formula_needs_its_saved_value(tmp_path):
    path = workbook(tmp_path, [["A", "B"], [1, "x"], [2, "=A3*2"]])
    with pytest.raises(DirinetError, match="cell B3 of .* formula whose value was never saved"):
        read(path)
    assert rows(path, "A") == [("1",), ("2",)]
    for kind, value, expected in [("n", "4", "4"), ("str", "", None)]:
        cell = f'<c r="B3" t="{kind}"><f>A3*2</f><v>{value}</v></c>'.encode()
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb'<c r="B3".*?</c>', cell, old.read(name)))
        assert rows(tmp_path / "saved.xlsx")[1] == ("2", expected)


def test_a_failure_of_openpyxl_is_not_called_damage(tmp_path, monkeypatch):
    path = workbook(tmp_path, [["A"], [1]])
    monkeypatch.setattr(openpyxl, "load_workbook", lambda: None)
    with pytest.raises(DirinetError, match=r"^openpyxl failed on .*TypeError"):
        read(path)


def test_a_categorical_column_keeps_the_na_that_it_declares():
    column = pd.Categorical(["NA", "EU", None], ["NA", "EU"])
    with pytest.warns(DirinetWarning, match="'NA' is a category of 'A', and so a state"):
        assert rows({"A": column}) == [("NA",), ("EU",), (None,)]
    assert rows({"A": column}, missing="NA") == [(None,), ("EU",), (None,)]


@pytest.mark.parametrize(
    "cells", [["yes", "yes", "yes\u200b"], ["very good", "very good", "very\u00a0 good", "very  good"]]
)
def test_labels_that_look_alike(cells):
    assert rows({"A": cells}) == [(cells[0],)] * len(cells)
    assert set(states({"A": cells}, letter_case="keep")) == set(cells)


def test_files_of_a_folder_may_differ_in_their_unnamed_columns(tmp_path):
    (tmp_path / "1.csv").write_text("A,B\nx,y\n")
    (tmp_path / "2.csv").write_text(",A,B,\n07,x,y,note\n")
    table = read_columns(tmp_path, network=Network("A")).to_pandas().fillna("")
    assert table.to_dict("list") == {
        "A": ["x", "x"],
        "B": ["y", "y"],
        "": ["", "07"],
        "(unnamed column 4)": ["", "note"],
    }


@pytest.mark.parametrize(
    ("name", "message", "options", "cases"),
    [
        ("three_header_rows.csv", "skip=2", {"skip": 2}, 20),
        ("two_header_rows.csv", "skip=1", {"skip": 1}, 20),
        ("no_header.data", "names=", {"names": ["Age", "A", "B"]}, 13),
        ("r_spaces.txt", "separator=", {"separator": " "}, 20),
        ("hugin_counts.dat", "weights='#'", {"weights": "#"}, 1001),
        ("netica_counts.cas", "weights='NumCases'", {"weights": "NumCases"}, 1003),
    ],
)
def test_sample_exports(name, message, options, cases):
    with pytest.raises(DirinetError, match=message):
        read(shared(f"inputs/{name}"), "A -> B")
    assert read(shared(f"inputs/{name}"), "A -> B", **options).summary.cases == cases


def test_sample_workbooks():
    assert read(shared("inputs/merged_cells.xlsx"), "A -> B", weights=False).summary.gaps == {}
    with pytest.raises(DirinetError, match=r"The cell B4 of"):
        read(shared("inputs/unsaved_formulas.xlsx"))


def test_a_sheets_escapes_and_error_values(tmp_path):
    assert rows(workbook(tmp_path, [["A"], ["a_x000D_\nb"], ["#DIV/0!"], ["a\nb"]])) == [
        ("a\nb",),
        (None,),
        ("a\nb",),
    ]
