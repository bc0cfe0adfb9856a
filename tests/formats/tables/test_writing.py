import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.tables import table_text, write_table
from tests.formats.tables.helpers import stream, texts

LABELS = [
    "=1+1",
    "+A1",
    "-x",
    "@sum",
    "'=quoted",
    "-1.5",
    "+",
    "01",
    "1.10",
    "a;=b",
    'a,"b"',
    "two\nlines",
    "é",
]


@pytest.mark.parametrize("name", ["csv", "tsv", "CSV.gz", "parquet", "parquet.gz", "xlsx", "xlsx.gz"])
@pytest.mark.parametrize("width", [1, 3])
def test_a_written_table_reads_back(tmp_path, name, width):
    expected = {
        "=name": [None, *LABELS, None],
        "p": [None, *(label(i / 8) for i in range(len(LABELS))), None],
        "mixed": [None, "1", "True", *"x" * (len(LABELS) - 1)],
    }
    frame = pd.DataFrame(
        {
            "=name": pd.Categorical(expected["=name"]),
            "p": np.array(expected["p"], float),
            "mixed": [None, 1, True, *"x" * (len(LABELS) - 1)],
        }
    )
    write_table(frame.iloc[:, :width], tmp_path / f"a.{name}")
    assert texts(tmp_path / f"a.{name}") == dict(list(expected.items())[:width])


def test_no_cell_is_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": LABELS})
    cells = [row[0] for row in csv.reader(io.StringIO(table_text(frame)))]
    assert [cell for cell in cells if cell[0] in "=+-@"] == ["-1.5", "+"]
    write_table(frame, tmp_path / "a.xlsx")
    assert {row[0].data_type for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active} == {"s"}


def test_only_a_named_index_is_written():
    frame = pd.DataFrame({"A": ["x"], "p": [0.1], "n": [-3]}, index=[7])
    assert table_text(frame) == table_text(frame.set_index("A")) == "A,p,n\nx,0.1,-3\n"
    assert table_text(frame[:0]) == "A,p,n\n"


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("a.doc", pd.DataFrame({"A": [1]}), "Cannot tell the format .* .csv, .tsv"),
        ("a.xlsx", pd.DataFrame({"A": ["\x07"]}), "A sheet cannot hold the text"),
        ("a.xlsx", pd.DataFrame({"A": np.zeros(2**20, bool)}), "A sheet holds 1,048,575 rows"),
        ("a.parquet", pd.DataFrame([[1, 2]], columns=["A", "A"]), "two columns called 'A'"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, name, frame, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(DirinetError, match=message):
        write_table(frame, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text("=+-@'\",;|\t\n 1.aé#", max_size=5)] * 2), min_size=1, max_size=8))
def test_any_text_reads_back(table):
    columns = texts(stream(table_text(pd.DataFrame(table, columns=["One", "Two"]))), skip_last=0)
    assert columns == {
        name: [label(row[at]) or None for row in table] for at, name in enumerate(["One", "Two"])
    }
