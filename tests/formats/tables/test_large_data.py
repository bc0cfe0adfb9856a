"""Files and folders are reduced batch by batch, with the result of reading them whole."""

import gzip
import tracemalloc
from collections import Counter
from unittest import mock

import pandas as pd
import pytest

from dirinet.core.errors import DirinetError, DirinetWarning
from dirinet.core.network.model import Network
from dirinet.formats.tables import read_cases, reduce_data, sources
from tests.formats.tables.helpers import rows_of, small_batches, stream, tally

OPEN = Network("A -> B")
DECLARED = Network("A -> B", {"A": ["y", "x"], "B": ["u", "v"]})
BODY = "A,B\n" + "x,u\ny,\nx,v\n" * 200
COUNTS = {("x", "u"): 200, ("y", None): 200, ("x", "v"): 200}


def reduce_counting_passes(text, network, reducer=tally, **options):
    with small_batches(), mock.patch.object(sources, "text_batches", wraps=sources.text_batches) as passes:
        return reduce_data(stream(text), network, reducer, **options), passes.call_count


@pytest.mark.parametrize(("network", "expected"), [(OPEN, 2), (DECLARED, 1), (None, 2)])
def test_one_pass_is_enough_when_the_states_are_declared(network, expected):
    reduced, passes = reduce_counting_passes(BODY, network)
    assert (reduced.value, passes) == (COUNTS, expected)
    assert (reduced.summary.rows, reduced.summary.gaps) == (600, {"B": 200})


@pytest.mark.parametrize("unknown_as_gap", [False, True])
def test_a_late_state_takes_a_second_pass(unknown_as_gap):
    text = BODY + "a,u\n" + "x,u\n" * 50 + "x,w\n"
    reduced, passes = reduce_counting_passes(text, OPEN, unknown_as_gap=unknown_as_gap)
    assert (reduced.value, passes) == (COUNTS | {("a", "u"): 1, ("x", "u"): 250, ("x", "w"): 1}, 2)
    assert reduced.network.declared_states == {"A": ("a", "x", "y"), "B": ("u", "v", "w")}


def test_a_column_that_starts_empty():
    reduced, _ = reduce_counting_passes("A,B\n" + "x,\n" * 600 + "x,u\n", None)
    assert reduced.value == {("x", None): 600, ("x", "u"): 1}


@pytest.mark.parametrize(
    ("last", "message"),
    [("x,u,u", "Line 602 of .* has 3 cells"), ("null,u", r"'null' .*line 602 .*a gap or")],
)
def test_a_late_fault_is_not_lost(last, message):
    with pytest.raises(DirinetError, match=message):
        reduce_counting_passes(BODY + last + "\n" + "x,u\n" * 50, OPEN)


def test_an_error_of_the_reducer_comes_through():
    def refuse(network, cases):
        raise DirinetError(f"Impossible: {cases.describe(0)}")

    with pytest.raises(DirinetError, match="Impossible: line 2 of"):
        reduce_counting_passes(BODY, OPEN, refuse)


def test_cases_are_kept_only_while_they_are_few():
    kept, _ = reduce_counting_passes(BODY, OPEN, keep_rows=600)
    assert Counter(rows_of(kept.network, kept.cases)) == COUNTS
    assert kept.cases.describe(599) == "line 601 of '<stream>'"
    assert reduce_counting_passes(BODY, OPEN, keep_rows=599)[0].cases is None


def test_no_rows_still_call_the_reducer():
    assert reduce_data(stream("A,B\n"), DECLARED, lambda _, cases: [cases.codes.shape]).value == [(2, 0)]


@pytest.mark.parametrize("network", [OPEN, DECLARED])
def test_memory_does_not_grow_with_the_file(tmp_path, network):
    peaks = []
    for rows in (1000, 500_000, 2_000_000):  # the first run only warms up
        (tmp_path / "a.csv").write_text("A,B\n" + "x,u\n" * rows)
        with small_batches(1 << 15, 1 << 17, 1 << 17):
            tracemalloc.start()
            value = reduce_data(tmp_path / "a.csv", network, lambda _, c: len(c), keep_rows=0).value
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert value == rows
    assert peaks[2] - peaks[1] < 1_000_000  # the further cells would take 3,000,000 bytes


@pytest.mark.parametrize("network", [OPEN, None])
def test_a_folder_of_unlike_files(tmp_path, network):
    (tmp_path / "part2.csv").write_text("A,B\nx,u\n")
    (tmp_path / "part10.tsv.gz").write_bytes(gzip.compress(b"b\tA\tC\nv\ty\t1\n"))
    pd.DataFrame({"A": ["z"], "B": [None]}).to_parquet(tmp_path / "part11.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "notes.md").touch()
    with pytest.warns(DirinetWarning, match="Not read, .*: 'notes.md' in the folder"):
        found, cases, summary = read_cases(tmp_path, network)
    assert rows_of(found, cases) == [("x", "u"), ("y", "v"), ("z", None)]
    assert cases.describe(1) == f"line 2 of '{tmp_path}/part10.tsv.gz'"
    assert (summary.sources, summary.unused_columns) == ((str(tmp_path),), ("C",))


@pytest.mark.parametrize("network", [OPEN, None])
def test_columns_in_the_names_of_folders(tmp_path, network):
    pd.DataFrame({"A": ["x", "y", "y"], "B": ["u/v", "w", None]}).to_parquet(tmp_path, partition_cols=["B"])
    found, cases, _ = read_cases(tmp_path, network)
    assert tally(found, cases) == {("x", "u/v"): 1, ("y", "w"): 1, ("y", None): 1}


def test_faulty_folders(tmp_path):
    with pytest.raises(DirinetError, match="has no CSV, TSV, Parquet or xlsx files"):
        read_cases(tmp_path, None)
    (tmp_path / "1.csv").write_text("A,B\nx,u\n")
    (tmp_path / "2.csv").write_text("A,C\nx,u\n")
    with pytest.raises(DirinetError, match="no column 'B' in .*2.csv.*Every file must have the columns"):
        read_cases(tmp_path, None)


def test_a_delta_lake_table_is_not_read_file_by_file(tmp_path):
    pd.DataFrame({"A": ["x"]}).to_parquet(tmp_path / "removed.parquet")
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "00000000000000000000.json").write_text("{}")
    with pytest.raises(DirinetError, match="Delta Lake.*its own library"):
        read_cases(tmp_path, None)
