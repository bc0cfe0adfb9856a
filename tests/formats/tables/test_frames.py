"""Frames, Parquet files and workbooks."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dirinet as dn
from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.core.network.model import Network
from dirinet.formats.tables import frames, read_cases, read_columns
from tests.formats.tables.helpers import read, rows, rows_of, small_batches, states, stream, texts

DAY = datetime.datetime(2024, 5, 1)
COLUMNS = {
    "text": ["b", None, "a"],
    "whole": [10, 9, None],
    "real": [0.5, float("nan"), 2.0],
    "flag": [True, None, False],
    "day": [DAY, DAY, None],
}
ROWS = [
    ("b", "10", "0.5", "True", "2024-05-01"),
    (None, "9", None, None, "2024-05-01"),
    ("a", None, "2", "False", None),
]


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "dict": lambda: COLUMNS,
    "records": lambda: pa.table(COLUMNS).to_pylist(),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda: pd.DataFrame(COLUMNS).astype("category"),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS),
    "Arrow": lambda: pa.table(COLUMNS),
    "Arrow batch": lambda: pa.record_batch(COLUMNS),
    "Arrow chunks": lambda: pa.concat_tables([pa.table(COLUMNS)] * 2).slice(3),
    "Arrow dictionaries": lambda: pa.table(
        {k: pa.array(v * 2).dictionary_encode()[3:] for k, v in COLUMNS.items()}
    ),
    "Parquet": lambda: parquet(pa.table(COLUMNS), row_group_size=2),
    "xlsx": lambda: workbook(Data=[list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cases(form):
    assert rows(FORMS[form](), categorical="real") == ROWS


def test_a_frame_is_neither_changed_nor_shared():
    frame = pd.DataFrame({" a ": pd.Categorical(["y", "?", "x"]), "n": [1.0, 2.0, 3.0]})
    before = frame.copy(deep=True)
    cases = read(frame, Network("A", {"A": ["y", "x"]}), weights="n").cases
    cases.codes[:], cases.weights[:] = 0, 0
    pd.testing.assert_frame_equal(frame, before)


def test_declared_categories_keep_their_order_and_unused_cells():
    order = ["lo", "mid", "hi"]
    frame = pd.DataFrame({"A": pd.Categorical(["hi", "lo", "hi"], order)})
    enum = pl.DataFrame({"A": ["hi", "lo"]}, schema={"A": pl.Enum(order)})
    for data in frame, frame[:0], enum, pa.table(frame), parquet(pa.table(frame), row_group_size=1):
        assert states(data) == tuple(order)


def test_a_polars_categorical_declares_nothing():
    frame = pl.DataFrame({"A": ["z", "other", "a"]}, schema={"A": pl.Categorical}).filter(
        pl.col("A") != "other"
    )
    frame.write_parquet(file := io.BytesIO())
    assert states(frame) == states(file.getvalue()) == ("a", "z")


def test_a_case_is_named_by_number_and_index():
    frame = pd.DataFrame({"A": ["x", "y"]}, index=["ann", "bob"])
    with pytest.raises(DirinetError, match=r"'y' at case 2 \(index bob\) of the data"):
        read(frame, Network("A", {"A": ["x"]}))


def test_grouped_counts_are_read_from_their_index():
    counts = pd.DataFrame({"A": list("xxy"), "B": list("uuv")}).value_counts()
    network, cases, _ = read(counts, "A -> B", weights="count")
    assert (rows_of(network, cases), cases.weights.tolist()) == ([("x", "u"), ("y", "v")], [2, 1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2)), "so that each column has a name; got ndarray"),
        (None, "must be the path of a file or folder, a data frame"),
        ({"A": "yes"}, r"must be a list .* write \{'A': \['yes'\]\}"),
        ({"A": np.array(1)}, "must be a list"),
        ({"A": [1, 2], "B": [1]}, "'A' has 2 values and 'B' has 1"),
        (pd.DataFrame({"A": [[1], [2]]}), "'A' holds values of type list"),
        (pa.table({"A": [[1]]}), "'A' holds values of type list"),
        (pd.DataFrame([[1, 2]], columns=["A", "A "]), "repeats the column name 'A'"),
        (parquet(pa.table(COLUMNS))[:-20], "damaged or cut short"),
        (workbook(Data=[["A"], [1]])[:-30], "damaged or cut short"),
        (workbook(Data=[]), "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_data(data, message):
    with pytest.raises(DirinetError, match=message):
        read(data)


def test_parquet_rows_are_numbered_across_batches():
    table = pa.table({"A": ["x"] * 70 + ["y"], "Nested": [[1]] * 71})
    with small_batches(), pytest.raises(DirinetError, match="'y' at row 71 of"):
        read(parquet(table, row_group_size=25), Network("A", {"A": ["x"]}))


def test_a_sheet_with_titles_margins_and_notes():
    table = [["Survey"], [], [None, "A", "B"], [None, 1, "x"], [], [None, 2.0, "#N/A", None, "check"]]
    network, cases, summary = read(workbook(Data=table))
    assert rows_of(network, cases) == [("1", "x"), ("2", None)]
    assert (summary.skipped_lines, cases.describe(1)) == (3, "row 6 of the sheet 'Data' of '<stream>'")
    assert summary.unused_columns == ("(unnamed column 1)", "(unnamed column 5)")


def test_a_sheet_of_one_column_has_gaps_between_values_only():
    assert rows(workbook(Data=[["A"], [], ["x"], [], ["y"], [" "]])) == [("x",), (None,), ("y",)]


def test_nulls_inside_arrow_dictionaries():
    chunks = [pa.array([text, None]).dictionary_encode(null_encoding="encode") for text in "ab"]
    assert rows(pa.table({"A": pa.chunked_array(chunks)})) == [("a",), (None,), ("b",), (None,)]


def test_a_cell_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    for row in ["A", "B"], [1, 0.1 + 0.2]:
        book.active.append(row)
    book.active["A2"].number_format = "00"
    book.save(file := io.BytesIO())
    assert rows(file.getvalue(), categorical="B") == [("01", "0.3")]


def test_choosing_a_sheet():
    book = workbook(Notes=[["Read me"]], First=[["A", "B"], [1, 2]], Second=[["C", "D"], [3, 4]], Blank=[])
    with pytest.raises(DirinetError, match="any of the sheets 'First', 'Second' .*`sheet=`"):
        read(book)
    with pytest.warns(DirinetWarning, match="Read the sheet 'Second'"):
        assert rows(book, "C -> D") == [("3", "4")]
    assert rows(book, sheet="second") == rows(book, sheet=3) == rows(book, sheet="3") == [("3", "4")]
    with pytest.raises(DirinetError, match="'Secnd' is not a sheet .*Did you mean 'Second'"):
        read(book, sheet="Secnd")
    with limits(memory_bytes=2 * len(book)), pytest.raises(LimitError, match="Unpacking"):
        read(book)


def test_a_zip_that_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "A\nx\n")
    with pytest.raises(DirinetError, match="zip archive but not an xlsx workbook"):
        read_cases(tmp_path / "a.zip", None)


def test_columns_outside_the_model_keep_what_looks_like_a_gap():
    table = texts(stream("Country,A\nNA,NA\n,x\n"), network=Network("A"))
    assert table == {"Country": ["NA", None], "A": [None, "x"]}


def test_columns_as_text_line_up_with_the_cases():
    text = "Title\nID,region,n\n" + "".join(f"{i:04},{'NA' if i % 2 else '?'},2\n\n" for i in range(500))
    network = Network("Region", {"Region": ["EU", "NA"]})
    with small_batches():
        columns = read_columns(stream(text), network=network, weights="n")
        table = texts(stream(text), network=network, weights="n")
    assert table == {
        "ID": [f"{i:04}" for i in range(500)],
        "region": [row[0] for row in rows(text, network)],
        "n": ["2"] * 500,
    }
    assert (len(columns), columns.describe(499)) == (500, "line 1001 of '<stream>'")
    assert texts(stream(text), columns=["region"]) == {"region": [None] * 500}
    assert read_columns({"A": []}).to_pandas().shape == (0, 1)


def test_parquet_keeps_the_periods_and_numbered_categories_of_pandas():
    frame = pd.DataFrame(
        {"P": pd.period_range("2020-01", periods=20, freq="M"), "C": pd.Categorical(range(20))}
    )
    assert rows(frame.to_parquet()) == rows(pa.table(frame)) == rows(frame)
    assert rows(frame)[1] == ("2020-02", "1")


def test_polars_widest_integers():
    frame = pl.DataFrame({"A": ["x", "y"], "ID": pl.Series([2**100, 1], dtype=pl.Int128)})
    assert rows(frame, "A") == [("x",), ("y",)]


def test_a_stream_of_arrow_batches_serves_work_that_reads_it_twice():
    table = pa.table({"a": ["x", "y"] * 500, "b": np.arange(1000) / 7})
    with small_batches():
        assert len(read(table.to_reader(100), "a").cases) == 1000
    assert len(dn.fit("a -> b", table).impute(table.to_reader(100), n=1)[0]) == 1000


def test_data_that_shrinks_between_two_readings_is_refused(monkeypatch):
    sizes = iter([1000, 900])
    monkeypatch.setattr(frames, "as_arrow", lambda table: table[: next(sizes)])
    with small_batches(), pytest.raises(DirinetError, match="fewer rows the second time"):
        read(pa.table({"a": ["x", "y"] * 500}), "a")
