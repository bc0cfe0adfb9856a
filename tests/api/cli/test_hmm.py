"""dirinet hmm"""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

VISITS = "id,week,y,s\na,0,u,S\na,2,u,\na,5,v,T\nb,0,v,\nb,5,v,T\n"
COLUMNS = ["--symbol", "y", "--sequence", "id", "--state", "s", "--time", "week", "--schedule", "0,2,5"]
FIT = ["hmm", "v.csv", "--states", "S,T", *COLUMNS]


@pytest.fixture(autouse=True)
def _visits(tmp_path):
    (tmp_path / "v.csv").write_text(VISITS)


def test_baum_welch_on_geyser(run):
    arguments = ["hmm", shared("tables/geyser.csv"), "--states", 2, "--symbol", "eruption", "--method", "ml"]
    status, out, _ = run(*arguments, "--seed", 0, "--viterbi", "path.csv", "--forecast", 1, "--json")
    result = json.loads(out)
    assert (status, round(result["log_likelihood"], 4)) == (0, -126.7078)
    assert result["stationary"][0] == {"state": "1", "probability": pytest.approx(1 / 1.8287, abs=1e-4)}
    assert result["forecast"][2]["value"] == "long"
    assert pd.read_csv("path.csv")["state"].tolist()[:3] == [1, 2, 1]
    assert "Log-likelihood -126.7078" in run(*arguments, "--seed", 0)[1]


def test_a_posterior_is_saved_applied_and_updated(run):
    rows = ["--fixed", "start = 0.5,0.5", "--alpha", "transition | from=T = 0,1", "--alpha", "emission=2"]
    status, out, _ = run(*FIT, *rows, "-o", "p.nc", "--smooth", "first.csv", "--forecast", 1, "--seed", 0)
    assert status == 0
    assert all(
        text in out for text in ("6 steps in 2 sequences, from 5 rows; 1 gap", "Stationary", "Forecast")
    )
    saved = dn.load("p.nc")
    assert saved.table("start")["mean"].tolist() == [0.5, 0.5]
    assert saved.table("transition")["mean"].tolist()[2:] == [0, 1]
    files = [
        "--smooth",
        "again.csv",
        "--filter",
        "filter.csv",
        "--forecast-file",
        "next.csv",
        "--report",
        "r.html",
        "--cases",
    ]
    assert run("hmm", "v.csv", "--posterior", "p.nc", *files)[0] == 0
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    assert pd.read_csv("filter.csv")["probability"].to_numpy() == pytest.approx(
        saved.filter("v.csv")["probability"]
    )
    assert len(pd.read_csv("next.csv")) == 8
    assert "with its 95% interval" in Path("r.html").read_text()
    assert json.loads(run("update", "p.nc", "v.csv", "--json")[1])["data"]["sequences"] == 4
    status, _, err = run("query", "p.nc", "state=S")
    assert (status, "say which step" in err) == (2, True)


def test_check(run):
    status, out, _ = run(*FIT, "--check", "--no-pymc", "--chains", 2, "--seed", 0, "--json")
    assert (status, json.loads(out)["check"]["verdict"]) == (0, "agree")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hmm", "v.csv", *COLUMNS], "--states 2"),
        (["hmm", "v.csv", "--states", "0", *COLUMNS], "at least 1"),
        (["hmm", "v.csv", "--states", "2", "--one-sequence"], "Name the column of symbols"),
        ([*FIT, "--method", "em"], "Unknown method 'em'"),
        ([*FIT, "--method", "ml", "-o", "p.nc"], "--output cannot be used with --method ml"),
        ([*FIT, "--posterior", "p.nc"], "--states cannot be used with --posterior"),
        ([*FIT, "--symbols", "u,w"], "'v' at line 4 of 'v.csv' is not"),
        (
            [*FIT, "--fixed", "start=0,1"],
            "line 2 of 'v.csv' has state 'S' with y 'u', which cannot occur",
        ),
        ([*FIT, "--fixed", "strat=0,1"], "Did you mean 'start'"),
        ([*FIT, "--smooth", "v.csv"], "also uses it"),
    ],
)
def test_bad_input(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_stored_posterior_still_answers_and_updates():
    """The file was fitted to VISITS, under the uniform prior."""
    stored = dn.load(Path(__file__).parents[2] / "stored" / "format1_hmm.nc")
    table = pd.read_csv(io.StringIO(VISITS))
    fresh = dn.fit(
        dn.HMM(["S", "T"]), table, symbol="y", sequence="id", state="s", time="week", schedule=[0, 2, 5]
    )
    assert stored.smooth(table).attrs["seen"]
    for name in ("start", "transition", "emission"):
        assert np.allclose(stored.update(table).table(name), fresh.update(table).table(name))


@pytest.mark.parametrize(
    "arguments",
    ["predict h.nc v.csv y", "impute h.nc v.csv", "convert h.nc x.bif"],
)
def test_commands_for_networks_refuse_its_posterior(run, arguments):
    assert run(*FIT, "-o", "h.nc")[0] == 0
    status, _, err = run(*arguments.split())
    assert status == 2
    assert (
        "posterior is of an HMM" in err
        or "posterior of an HMM" in err
        or "cannot hold a model over time" in err
    )
