"""Reductions on a real Dask cluster, whose two worker processes listen on loopback only."""

import json
import os
import socket
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.cli.main import main
from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.core.network.model import Network
from dirinet.engine.data.reduction import reduce_cases
from dirinet.formats.tables import cluster, read_cases, read_columns, reduce_data
from tests.formats.tables.helpers import dying_once, process_ids, rows_of, tally

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

MODEL = Network("A -> B, B -> C")


@pytest.fixture(scope="module")
def address():
    # An explicit host keeps Dask from looking for this machine's outward address.
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local.scheduler_address


def table(gaps=0.0):
    """Sorted by A, so that partitions see different states."""
    rng = np.random.default_rng(0)
    a = np.sort(rng.choice([1, 2, 10], 600, p=[0.6, 0.3, 0.1]))
    b = np.where(rng.random(600) < a / 11, "yes", "no")
    c = np.where(rng.random(600) < 0.8, np.where(b == "yes", "u", "v"), "w")
    frame = pd.DataFrame({"A": a, "B": b, "C": c, "Size": rng.normal(size=600), "n": rng.integers(0, 4, 600)})
    frame.loc[rng.random(600) < gaps, "B"] = None
    return frame


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("model", [MODEL, Network("A -> Size", bins={"Size": 3})])
def test_partitions_add_up_to_the_whole(address, model, gaps):
    frame = table(gaps)
    alone = reduce_data(frame, model, tally, weights="n")
    spread = reduce_data(dd.from_pandas(frame, npartitions=7), model, tally, weights="n", scheduler=address)
    assert (spread.network, spread.value, spread.summary) == (alone.network, alone.value, alone.summary)
    assert np.array_equal(spread.cases.codes, alone.cases.codes)
    assert spread.cases.describe(599) == "case 85 (index 599) of partition 6 of the data"


def test_the_work_is_done_by_the_users_default_client(address):
    with distributed.Client(address) as client:
        reduced = reduce_data(dd.from_pandas(table(), npartitions=6), MODEL, process_ids, keep_rows=150)
        assert len(reduced.value) == 6
        assert set(reduced.value) <= set(client.run(os.getpid).values())
    assert reduced.cases is None


def test_files_are_read_by_the_workers(address, tmp_path):
    frame = table(0.2)
    frame[:300].to_csv(tmp_path / "1.csv", index=False)
    frame[300:].to_parquet(tmp_path / "2.parquet")
    assert reduce_data(tmp_path, MODEL, tally, scheduler=address)[:2] == reduce_data(frame, MODEL, tally)[:2]
    assert os.getpid() not in reduce_data(tmp_path, MODEL, process_ids, scheduler=address).value


def test_errors_notices_and_limits_cross_the_cluster(address):
    frame, narrow = dd.from_pandas(table(), npartitions=2), Network("A", {"A": [1, 2]})
    with pytest.raises(
        DirinetError, match="'10' at case .* of partition 1 of the data is not a state of 'A'"
    ):
        read_cases(frame, narrow, scheduler=address)
    with pytest.warns(DirinetWarning, match="treated as gaps, in .* rows: '10'"):
        read_cases(frame, narrow, scheduler=address, unknown_as_gap=True)
    with limits(column_states=2), pytest.raises(LimitError, match="column 'A'"):
        read_cases(frame, Network("A"), scheduler=address)


def test_a_worker_that_dies_loses_nothing_and_doubles_nothing(address, tmp_path):
    frame, reducer = table(0.2), partial(dying_once, tmp_path / "died", tally)
    spread = reduce_data(dd.from_pandas(frame, npartitions=8), MODEL, reducer, scheduler=address)
    assert int((tmp_path / "died").read_text()) != os.getpid()
    assert spread[:3] == reduce_data(frame, MODEL, tally)[:3]


@pytest.mark.parametrize("gaps", [0, 0.02])
@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.slow
def test_the_posterior_is_that_of_one_machine(address, tmp_path, monkeypatch, gaps, dies):
    frame = table(gaps)
    alone = dn.fit(MODEL, frame, method="exact")
    if dies:
        monkeypatch.setattr(
            "dirinet._inputs.reduce_cases", partial(dying_once, tmp_path / "died", reduce_cases)
        )
    spread = dn.fit(MODEL, dd.from_pandas(frame, npartitions=7), method="exact", scheduler=address)
    assert (tmp_path / "died").exists() == dies
    assert frame["B"].isna().any() == (gaps > 0)
    for name in "ABC":
        pd.testing.assert_frame_equal(
            spread.table(name)[["mean", "sd"]], alone.table(name)[["mean", "sd"]], rtol=1e-9
        )
    assert spread.log_marginal_likelihood().value == pytest.approx(alone.log_marginal_likelihood().value)


def test_the_command_line_takes_a_scheduler(address, tmp_path, capsys):
    dd.from_pandas(table(), npartitions=3).to_csv(tmp_path, index=False)
    printed = []
    for flags in [], ["--scheduler", address]:
        with pytest.raises(SystemExit, match="0"):
            main(["fit", "A -> B", str(tmp_path), "--json", "--seed", "1", *flags])
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1]


def test_without_a_cluster_and_with_empty_partitions_and_unknown_categories():
    frame = table()[["A", "B"]]
    lazy = dd.from_pandas(frame, npartitions=5).astype("category")
    lazy = lazy[lazy["A"] != 1]
    assert rows_of(*read_cases(lazy, None)[:2]) == rows_of(*read_cases(frame[frame["A"] != 1], None)[:2])
    assert len(read_columns(lazy)) == (frame["A"] != 1).sum()


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    table().to_csv(tmp_path / "a.csv")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        closed = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(DirinetError, match="Cannot reach a Dask scheduler at 'tcp://127.0.0.1:"):
            read_cases(tmp_path / "a.csv", MODEL, scheduler=closed)
        with pytest.raises(DirinetError, match="`scheduler` needs a Dask frame, or a path"):
            read_cases(table(), MODEL, scheduler=closed)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(DirinetError, match=r'pip install "dask\[dataframe,distributed\]"'):
            read_cases(tmp_path / "a.csv", MODEL, scheduler=closed)


def test_a_notice_about_a_file_comes_back_from_its_worker(address, tmp_path):
    (tmp_path / "1.csv").write_text("A\nBern\n")
    (tmp_path / "2.csv").write_bytes("A\nZürich\n".encode("cp1252"))
    with pytest.warns(DirinetWarning, match="2.csv.*Windows-1252 was assumed"):
        read_cases(tmp_path, Network("A"), scheduler=address)
