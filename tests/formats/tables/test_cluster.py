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
from dirinet._inputs import prepare
from dirinet.cli.main import main
from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.core.network.model import Network
from dirinet.engine.data import remote
from dirinet.engine.data.reduction import reduce_cases
from dirinet.engine.data.remote import Remote
from dirinet.formats.tables import cluster, read_cases, read_columns, reduce_data
from dirinet.learning.flat_directions import random_point
from dirinet.posterior.gaps import Completion
from tests.formats.tables.helpers import dying_later, dying_once, process_ids, rows_of, tally
from tests.models.helpers import LIMIT, worst_error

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


RISK = Network(
    {"y": ["x", "a"], "z": ["a"]},
    states={"a": [0, 1], "y": [0, 1]},
    nodes={"y": dn.Logistic(), "x": dn.Gaussian(), "z": dn.Gaussian()},
    covariates=[],
)
TOO_LITTLE = 800_000


def patients(gaps=True):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "a": rng.integers(2, size=6000)})
    frame["y"] = (rng.logistic(size=6000) < frame.x + frame.a).astype(int)
    frame["z"] = frame.a + rng.normal(size=6000)
    if gaps:  # only in the first partition
        frame.loc[:2000:3, "a"] = np.nan
        frame.loc[:2000:7, "x"] = np.nan
    return frame


def on_workers(call, address, frame, **options):
    with limits(memory_bytes=TOO_LITTLE):
        return call(RISK, dd.from_pandas(frame, npartitions=2), scheduler=address, **options)


def test_cases_that_stay_on_the_workers_have_the_likelihood_of_one_machine(address):
    spread = on_workers(prepare, address, patients()).problem
    alone = prepare(RISK, patients()).problem
    assert isinstance(spread.data.pieces, Remote)
    points = np.column_stack([random_point(alone, np.random.default_rng(seed)) for seed in range(2)])
    assert spread.data.log_likelihoods(points) == pytest.approx(alone.data.log_likelihoods(points))
    point = points[:, 0]
    there, here = (problem.data.completed(point) for problem in (spread, alone))
    assert there.log_likelihood == pytest.approx(here.log_likelihood)
    assert there.counts == pytest.approx(here.counts)
    for at, node in enumerate(alone.layout.nodes):
        own = point[alone.layout.parameters(at)]
        gradients = [node.log_likelihood(own, filled.statistics[at])[1] for filled in (there, here)]
        assert gradients[0] == pytest.approx(gradients[1])
    assert np.concatenate(spread.data.pieces.tallies) == pytest.approx(
        np.concatenate(alone.data.pieces.tallies)
    )


def test_cases_stay_on_the_workers_if_their_gaps_cannot_be_filled_here(address):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(6000, 3)).cumsum(axis=1), columns=list("xzw"))
    frame.loc[::2, "x"] = np.nan
    model = Network("x -> w, z -> w", numeric=["x", "z"], nodes={"w": dn.Gaussian()})
    size = prepare(model, frame, links=True).problem.data.pieces.__sizeof__()
    with limits(memory_bytes=5 * size):
        with pytest.raises(LimitError, match="Filling in the gaps"):
            Completion(prepare(model, frame, links=True).problem)
        problem = prepare(model, dd.from_pandas(frame, npartitions=2), links=True, scheduler=address).problem
    assert isinstance(problem.data.pieces, Remote)


def test_each_partition_draws_its_own_gaps(address):
    half = patients()[:2000]
    model = Network("a -> z", states={"a": [0, 1]}, nodes={"z": dn.Gaussian()})
    twice = dd.from_pandas(pd.concat([half, half], ignore_index=True), npartitions=2)
    with limits(memory_bytes=100_000):
        problem = prepare(model, twice, scheduler=address).problem
    assert isinstance(problem.data.pieces, Remote)
    counts = np.array([problem.data.pieces.completed(problem.centre, seed).counts for seed in range(12)])
    assert (counts % 2).any()


@pytest.mark.filterwarnings("ignore:The chains")
def test_a_posterior_outlives_the_cases_on_the_workers(address, tmp_path):
    options = {"draws": 40, "chains": 2, "seed": 1}
    spread = on_workers(dn.fit, address, patients(gaps=False), **options)
    spread.save(tmp_path / "p.nc")
    alone = dn.fit(RISK, patients(gaps=False), **options)
    for post in spread, dn.load(tmp_path / "p.nc"):
        pd.testing.assert_frame_equal(post.coefficients("y"), alone.coefficients("y"), rtol=1e-6)
        with pytest.raises(DirinetError, match="stayed on the cluster"):
            post.update(patients()[:10])


def test_one_machine_refuses_such_cases_before_it_holds_them():
    with limits(memory_bytes=200_000), pytest.raises(LimitError, match="stay on the workers"):
        dn.fit(RISK, dd.from_pandas(patients(), npartitions=6))


@pytest.mark.slow
def test_an_estimate_on_the_workers_survives_the_death_of_one(address, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_completed", partial(dying_later, tmp_path / "passes"))
    spread = on_workers(dn.estimate, address, patients(), restarts=1)
    alone = dn.estimate(RISK, patients(), restarts=1)
    assert len(set((tmp_path / "passes").read_text().split())) > 1
    assert (tmp_path / "passes.died").exists()
    assert spread.log_likelihood == pytest.approx(alone.log_likelihood, rel=1e-9)
    pd.testing.assert_frame_equal(spread.coefficients("y"), alone.coefficients("y"), atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains")
def test_gaps_are_sampled_on_the_workers_as_on_one_machine(address):
    spread = on_workers(dn.fit, address, patients(), draws=150, tune=20, chains=2, seed=1)
    alone = dn.fit(RISK, patients(), seed=1)
    there, here = (post._solution.sampled.log_theta for post in (spread, alone))
    assert worst_error(there, here.mean(axis=(1, 2))) < LIMIT
