"""A file as people save it reads like a clean one."""

import csv
import gzip
import io
import os
import subprocess
import sys
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.formats.tables import read_cases, rereadable
from tests.formats.tables.helpers import read, rows, rows_of, small_batches, states
from tests.shared import shared

CLEAN = "Town,Ill,Dose\nZürich,yes,1\nBern,no,2\nZürich,,2\nBern,no,1\n"
ROWS = [("Zürich", "yes", "1"), ("Bern", "no", "2"), ("Zürich", None, "2"), ("Bern", "no", "1")]
LINES = CLEAN.splitlines()
MODEL = "Town -> Ill, Ill -> Dose"


def joined(lines):
    return "".join(line + "\n" for line in lines)


# Each with the lines skipped, and the line of the last case.
SAVED = {
    "clean": (CLEAN, 0, 5),
    "semicolons": (CLEAN.replace(",", ";"), 0, 5),
    "tabs": (CLEAN.replace(",", "\t"), 0, 5),
    "bars": (CLEAN.replace(",", "|"), 0, 5),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), 1, 6),
    **{name: (CLEAN.encode(name), 0, 5) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "decomposed": (CLEAN.replace("ü", "u\u0308", 1), 0, 5),
    "CRLF": (CLEAN.replace("\n", "\r\n"), 0, 5),
    "CR": (CLEAN.replace("\n", "\r"), 0, 5),
    "CRCRLF": (CLEAN.replace("\n", "\r\r\n"), 0, 5),
    "no last line end": (CLEAN[:-1], 0, 5),
    "title": ("Survey\n" + CLEAN, 1, 6),
    "titles with commas": ("Survey, wave 2\nBern, 1 May, 2024, draft\n\n" + CLEAN, 3, 8),
    "padded titles": ("Survey,,\nMade:,today,\n,,\n" + CLEAN, 3, 8),
    "more titles than rows": ("a\nb\nc\nd\ne\nf\n" + CLEAN.replace(",", ";"), 6, 11),
    "comma in the title only": ("Survey, wave 2\n" + CLEAN.replace(",", ";"), 1, 6),
    "empty rows": (joined(["", *LINES[:2], "", ",,", *LINES[2:], ""]), 4, 8),
    "row of spaces": (joined([*LINES[:2], "  ", *LINES[2:]]), 1, 6),
    "trailing separators": (CLEAN.replace("\n", ",,\n"), 0, 5),
    "trailing in the header": (CLEAN.replace("\n", ",\n", 1), 0, 5),
    "trailing in the rows": (joined([LINES[0], *(line + "," for line in LINES[1:])]), 0, 5),
    "trailing in one row": (CLEAN.replace("no,2", "no,2,"), 0, 5),
    "quoted": (joined('"' + line.replace(",", '","') + '"' for line in LINES), 0, 5),
    "spaces before quotes": (joined('"' + line.replace(",", '", "') + '"' for line in LINES), 0, 5),
    "spaces": (CLEAN.replace(",", " ,\u00a0"), 0, 5),
    "floats": (CLEAN.replace("1\n", "1.0\n"), 0, 5),
    "decimal commas": (CLEAN.replace(",", ";").replace("1\n", "1,0\n"), 0, 5),
    "pandas index": (joined(f"{i or ''},{line}" for i, line in enumerate(LINES)), 0, 5),
    "R row names": (joined([LINES[0], *(f"{i},{line}" for i, line in enumerate(LINES[1:], 1))]), 0, 5),
    "gzip": (gzip.compress(CLEAN.encode()), 0, 5),
}


@pytest.mark.parametrize("model", [None, MODEL])
@pytest.mark.parametrize("name", SAVED)
def test_saved_forms_read_like_the_clean_one(name, model):
    content, skipped, last_line = SAVED[name]
    network, cases, summary = read(content, model)
    assert network.variables == ("Town", "Ill", "Dose")
    assert rows_of(network, cases) == ROWS
    assert (summary.rows, summary.skipped_lines, summary.gaps) == (4, skipped, {"Ill": 1})
    assert cases.describe(3).startswith(f"line {last_line} of")


def test_a_first_cell_starting_with_a_hash_is_data():
    network, cases, _ = read("#kids,B\n#1,x\n#2,y\n")
    assert network.variables == ("#kids", "B")
    assert rows_of(network, cases) == [("#1", "x"), ("#2", "y")]


def test_the_models_names_find_a_header_that_shape_cannot():
    assert rows("Made,today\nA,B\nx,y\n", "A -> B") == [("x", "y")]


def test_a_title_as_wide_as_the_table_is_known_by_the_blank_line_below():
    assert read("Survey, 2024\n\nA,B\n" + "x,y\nz,w\n" * 6).network.variables == ("A", "B")
    assert read("A,B\n\nodd,rare\n").network.variables == ("A", "B")
    assert read("A,B\n\n" + "x,y\nz,w\n" * 6).network.variables == ("A", "B")


def test_one_column_has_gaps_between_values_only():
    network, cases, summary = read("\nA\n\nx\n\n\ny\n\n")
    assert rows_of(network, cases) == [("x",), (None,), (None,), ("y",)]
    assert (summary.skipped_lines, cases.describe(2)) == (3, "line 6 of '<stream>'")
    assert rows('A\n""\nx\n""\n') == [(None,), ("x",), (None,)]  # as pandas writes gaps


def test_one_column_may_hold_other_separators_and_its_own_name():
    assert rows("Genre\na|b\nc|d\na|b\n") == [("a|b",), ("c|d",), ("a|b",)]
    assert rows("A\nA\nB\n") == [("A",), ("B",)]
    assert rows("Dose\n1,5\n2,5\n3\n", "Dose", categorical="*") == [("1.5",), ("2.5",), ("3",)]


@pytest.mark.parametrize("block_bytes", [8, 13, 64])
def test_one_column_across_blocks(block_bytes):
    values = (["x"] * 3 + [""] * 30 + ["y"]) * 20
    with small_batches(block_bytes):
        network, cases, summary = read("\r\n".join(["A", "", *values, *[""] * 41]))
    assert rows_of(network, cases) == [(value or None,) for value in values]
    assert (summary.skipped_lines, cases.describe(679)) == (41, "line 682 of '<stream>'")


def test_semicolons_win_where_commas_would_fit_too():
    assert rows("Size, cm;Mass, kg\n1,5;2,5\n", categorical="*") == [("1.5", "2.5")]


def test_a_table_without_a_header_is_refused():
    with pytest.raises(DirinetError, match="column names in .* look like data: 'x', 'y'"):
        read("x,y\nx,w\nz,y\n")


def test_a_row_is_not_empty_if_an_unused_column_is_filled():
    assert rows("ID,A\n1,x\n2,\n,\n", "A") == [("x",), (None,)]


def test_unnamed_columns_are_reported():
    assert read(",A,B\n0,x,y\n").summary.unused_columns == ("(unnamed column 1)",)
    assert read("A,B,\nx,y,\nx,y,note\n", "A -> B").summary.unused_columns == ("(unnamed column 3)",)
    assert read("Unnamed: 0,A\n0,x\n").network.variables == ("A",)


def test_decimal_commas_in_labels():
    assert states("A;B\n1,5;x\n10;x\n2,25;x\n", categorical="A") == ("1.5", "2.25", "10")
    assert states("A;B\n1,000;x\n2,500;x\n", categorical="A") == ("1,000", "2,500")
    assert states("A;B\n1,2;x\n1,2,3;x\n") == ("1,2", "1,2,3")


@pytest.mark.parametrize("model", [None, "A -> B"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A,B\nx,y\nx,y,z\nx,y\n", r"Line 3 of .* has 3 cells, but the header on line 1 has 2: 'x,y,z'"),
        ("A,B\nx,y\n\nx\nx,y\n", r"Line 4 of .* has 1 cell, but the header on line 1 has 2"),
        ("A,B\nx,y,z\nx,y,z\n", r"Line 2 of .* has 3 cells"),
        ("A,B\n1,2,3\n4,5,6\n", r"Line 2 of .* has 3 cells"),
        ("A,B,C\nx,y\nx,y\n", r"Line 2 of .* has 2 cells"),
        ("A,B,\nx,y,\nx,y,z,\nx,y,\n", r"Line 3 of .* has 4 cells"),
        ('A,B\n"x\nx",y\nx\nx,y\n', r"Line 4 of .* has 1 cell"),
        ("A,B,A\nx,y,z\n", r"repeats the column name 'A'"),
        ("A,B\nx,y\nA,B\nx,y\n", r"header is repeated at line 3"),
        ('"A","B"\nx,y\n\ufeff"A","B"\nx,y\n', r"header is repeated at line 3"),
        ('A,B\nx,y\nx,"y\nx,y\n', r"quote opened on line 3 .* is not closed"),
        ('A,B\nx,y\nx,"y\n', r"quote opened on line 3 .* is not closed"),
        ('A,B\nx,"y\nx,y\nx,"y\n', r"quote opened on line 2 .* is not closed"),
        ("", "is empty"),
        ("\n \n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a table in a known format"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"old Excel file \(xls\)"),
        (gzip.compress(b"A,B\n" + b"x,y\n" * 99, mtime=0)[:-9], "damaged or cut short"),
        ("A,B\nx,y\n".encode("utf-16")[:-1], "damaged or cut short"),
    ],
)
def test_faulty_files(content, message, model):
    with pytest.raises(DirinetError, match=message):
        read(content, model, skip=0)


def test_a_case_may_equal_the_header_where_the_names_are_states():
    assert rows("A,B\nA,B\nB,B\nA,A\n", "A -> B") == [("A", "B"), ("B", "B"), ("A", "A")]


def test_a_line_without_end_is_refused():
    with small_batches(), limits(file_bytes=1000), pytest.raises(LimitError, match="One line of"):
        read("x" * 5000)


def test_an_open_file_can_be_read_twice():
    file = io.StringIO(CLEAN)
    assert rows(file) == rows(file) == ROWS
    file.close()
    with pytest.raises(DirinetError, match="Cannot read .*closed file"):
        read(file)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_pipe_can_be_held_to_be_read_twice(by_name):
    out, into = os.pipe()
    with open(into, "wb") as file:
        file.write(CLEAN.encode())
    with open(out, "rb") as pipe:
        data = rereadable(f"/dev/fd/{out}" if by_name else pipe)
    assert rows(data) == rows(data) == ROWS


def test_absent_files(tmp_path):
    (tmp_path / "survey.csv").write_text(CLEAN)
    with pytest.raises(DirinetError, match="no file or folder .*survy.csv.*Did you mean 'survey.csv'"):
        read_cases(tmp_path / "survy.csv", None)
    with pytest.raises(DirinetError, match="io.StringIO"):
        read_cases(CLEAN * 100, None)


CELLS = [
    "a",
    "b c",
    "é",
    "x,y",
    "x;y",
    "x|y",
    "x\ty",
    'say "x"',
    '5" nail',
    "two\nlines",
    "01",
    "1.10",
    "#",
    "",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    table=st.lists(st.none() | st.tuples(*[st.sampled_from(CELLS)] * 3), min_size=1, max_size=90),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.booleans(),
    trailing=st.booleans(),
    block_bytes=st.integers(8, 200),
    model=st.sampled_from([None, "One -> Two, Three"]),
)
def test_any_table_comes_back_with_its_lines_wherever_blocks_end(
    table, separator, ending, encoding, quoting, title, trailing, block_bytes, model
):
    text = io.StringIO(newline="")
    text.write(("A title" + ending) * title)
    line, expected, lines = 1 + title, [], []
    for row in [("One", "Two", "Three"), ("a", "a", "a"), *table]:
        written = io.StringIO(newline="")
        csv.writer(written, delimiter=separator, quoting=quoting).writerow(row or ())
        text.write(written.getvalue()[:-2] + separator * (trailing and row is not None) + ending)
        if row and any(row):
            expected.append(tuple(cell or None for cell in row))
            lines.append(f"line {line} of '<stream>'")
        line += 1 + "".join(row or ()).count("\n")
    with small_batches(block_bytes):
        network, cases, _ = read(text.getvalue().encode(encoding), model, categorical="*", skip=0)
    assert rows_of(network, cases) == expected[1:]
    assert [cases.describe(i) for i in range(len(cases))] == lines[1:]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from([content for content, _, _ in SAVED.values()]),
    st.lists(st.tuples(st.integers(0, 200), st.sampled_from(b'",;\n\r\0\xff x')), min_size=1, max_size=4),
    st.sampled_from([None, MODEL]),
)
def test_a_damaged_file_gives_cases_or_a_clear_error(content, changes, model):
    content = bytearray(content if isinstance(content, bytes) else content.encode())
    for at, byte in changes:
        content[at % len(content)] = byte
    try:
        with warnings.catch_warnings(action="ignore", category=DirinetWarning):
            network, cases, summary = read(bytes(content), model)
    except DirinetError:
        return
    assert len(rows_of(network, cases)) == summary.rows


@pytest.mark.parametrize("name", ["election", "house_votes_84", "soybean_large", "coronary"])
def test_real_files_agree_with_a_plain_reading(name):
    path = shared(f"tables/{name}.csv")
    with path.open(newline="") as file:
        header, *plain = csv.reader(file)
    network, cases, _ = read_cases(path, None, categorical="*")
    assert list(network.variables) == header
    assert rows_of(network, cases) == [tuple(None if c in ("", "?") else c.strip() for c in r) for r in plain]


def test_a_csv_is_read_without_pandas_and_the_import_needs_no_arrow(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    script = (
        "import sys; from dirinet.formats.tables import read_cases; before = 'pyarrow' in sys.modules; "
        "print(before, len(read_cases('a.csv', None).cases), 'pandas' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "4", "False"]


def test_cells_of_many_lines_are_read_however_many_but_an_open_one_is_not_held(monkeypatch):
    monkeypatch.setattr("dirinet.formats.tables.delimited._MOST_UNFINISHED", 2000)
    long_cells = "A,B,C\n" + ('x,u,"' + "line\n" * 30 + '"\n') * 300
    with small_batches(block_bytes=1000):
        assert read(long_cells, "A, B").summary.rows == 300
        with pytest.raises(DirinetError, match="goes on for megabytes"):
            read('A,B\nx,"u\n' + "y,v\n" * 4000, "A, B")
