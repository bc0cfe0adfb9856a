"""The flags that describe a model give what the same model gives in Python."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.cli.model_flags import ModelFlags

OVER_TIME = ["lag(y) -> y, sex -> y", "panel.csv", "--static", "sex", "--sequence", "id", "--time", "wave"]


@pytest.fixture(autouse=True)
def _files(run):
    rng = np.random.default_rng(0)
    age, sex = rng.normal(50, 10, 120).round(1), rng.choice(["f", "m"], 120)
    people = {"age": age, "sex": sex, "weight": (40 + age / 2 + rng.normal(0, 5, 120)).round(1)}
    people |= {"ill": rng.random(120) < age / 100, "visits": rng.poisson(1.5, 120)}
    people |= {name: rng.choice(["a", "b", "c"], 120) for name in ("r1", "r2")}
    pd.DataFrame(people).to_csv("people.csv", index=False)
    panel = {"id": np.arange(80) // 4, "wave": np.arange(80) % 4, "sex": np.repeat(sex[:20], 4)}
    panel |= {"y": rng.choice(["no", "yes"], 80), "x": rng.normal(np.arange(80) % 4 // 2 * 8, 1).round(2)}
    pd.DataFrame(panel).to_csv("panel.csv", index=False)


def as_json(result):
    assert result[0] == 0, result[2]
    return json.loads(result[1])


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("y=logistic", {"y": dn.Logistic()}),
        ("a, b = Poisson", {"a": dn.Poisson(), "b": dn.Poisson()}),
        ("y=logistic(a:b, age^2)", {"y": dn.Logistic(["a:b", "age^2"])}),
        ("y=gaussian(x^2, by=a,b, sd=2)", {"y": dn.Gaussian(["a", "b"], ["x^2"], sd=2)}),
        ("y=gaussian(by=all, terms=x:z)", {"y": dn.Gaussian("all", ["x:z"])}),
        ("first(y, 2)=ordinal(lag(y, 1):x)", {"first(y, 2)": dn.Ordinal(["lag(y, 1):x"])}),
        ('"a=b, c"=noisy-or(absent=no)', {"a=b, c": dn.NoisyOR("no")}),
        ("y=table", {"y": None}),
    ],
)
def test_nodes_as_text(text, nodes):
    assert ModelFlags.parse(node=[text]).nodes == nodes


def test_fit_and_estimate_show_coefficients(run):
    arcs = "age -> weight, sex -> weight, sex -> visits"
    flags = [arcs, "people.csv", "--numeric", "age,weight", "--node", "weight=gaussian(by=sex)"]
    flags += ["--node", "visits=poisson"]
    nodes = {"weight": dn.Gaussian(by="sex"), "visits": dn.Poisson()}
    expected = dn.fit(dn.Network(arcs, numeric=["age"], nodes=nodes), "people.csv").coefficients("weight")
    found = as_json(run("fit", *flags, "--json", "-o", "p.nc"))["coefficients"]["weight"]
    assert [own["upper"] for own in found] == pytest.approx(expected["upper"].tolist())
    assert "visits (poisson)" in run("update", "p.nc", "people.csv", "--table", "visits")[1]
    men = pd.read_csv("people.csv").query("sex == 'm'")
    slope = np.polyfit(men["age"], men["weight"], 1)[0]
    found = as_json(run("estimate", *flags, "--json"))["coefficients"]["weight"]
    assert {"given": {"sex": "m"}, "term": "age", "value": pytest.approx(slope)} in found
    assert f"{slope:.4f}" in run("estimate", *flags, "-o", "m.toml")[1]
    drawn = pd.read_csv(io.StringIO(run("simulate", "m.toml", "--do", "age=20", "--do", "sex=m")[1]))
    line = np.polyval(np.polyfit(men["age"], men["weight"], 1), 20)
    assert drawn["weight"].mean() == pytest.approx(line, abs=4 * drawn["weight"].sem())


def test_ties_and_named_hidden_states(run):
    assert run("convert", "D -> r1, D -> r2", "m.toml", "--tied", "r1,r2", "--hidden", "D=yes,no")[0] == 0
    expected = dn.Network("D -> r1, D -> r2", {"D": ["yes", "no"]}, ["D"], tied=[["r1", "r2"]])
    assert dn.read_network("m.toml") == expected
    found = as_json(run("fit", "r1, r2", "people.csv", "--tied", "r1,r2", "--table", "r2", "--json"))
    assert sum(cell["count"] for table in found["tables"].values() for cell in table) == 240


def test_flags_change_a_model_file(run):
    run("init", "people.csv", "--arcs", "age -> ill", "-o", "cut.toml")
    run("convert", "cut.toml", "whole.toml", "--numeric", "age", "--node", "ill=logistic")
    whole = dn.read_network("whole.toml")
    assert (dict(whole.nodes), dict(whole.bins)) == ({"age": dn.Gaussian(), "ill": dn.Logistic()}, {})
    dn.write_network(dn.example("asia"), "asia.bif")
    assert (
        "tables in its file are left out"
        in run("convert", "asia.bif", "a.toml", "--node", "dysp=noisy_or")[2]
    )
    run("convert", "a.toml", "b.toml", "--node", "dysp=table")
    assert dn.read_network("b.toml") == dn.example("asia").replace(tables=None)


def test_each_compared_model_takes_its_own_flags():
    flags = ModelFlags.parse(numeric=["age"], node=["ill=logistic"], hidden=["D=2"])
    first, second = flags.models(["age -> ill", "D -> ill"], {})
    assert (first.numeric, first.hidden, second.numeric, second.hidden) == (("age",), (), (), ("D",))
    with pytest.raises(dn.DirinetError, match="--numeric names 'age', which is in none"):
        flags.models(["D -> ill", "D, ill"], {})
    models = ModelFlags().models(["y", "lag(y) -> y"], {})
    assert all(isinstance(model, dn.Dynamic) for model in models)


def test_a_panel_from_fit_to_forecast(run):
    model = dn.Dynamic(OVER_TIME[0], static=["sex"])
    post = dn.fit(model, "panel.csv", sequence="id", time="wave", seed=1)
    found = as_json(run("fit", *OVER_TIME, "--seed", 1, "-o", "p.nc", "--json"))["tables"]
    assert [cell["mean"] for cell in found["first(y)"]] == pytest.approx(list(post.table("first(y)")["mean"]))
    ahead = as_json(run("forecast", "p.nc", "panel.csv", "--steps", 2, "--prob", 0.5, "--json"))
    assert [row["upper"] for row in ahead] == pytest.approx(
        post.forecast(steps=2, prob=0.5)["upper"].tolist()
    )
    assert run("simulate", "p.nc", "--length", 5, "-n", 3, "-o", "new.csv")[0] == 0
    assert as_json(run("update", "p.nc", "new.csv", "--json"))["data"]["sequences"] == 23
    assert "`sequence='id'` (--sequence)" in run("fit", "lag(y) -> y", "panel.csv")[2]
    assert "--length" in run("simulate", "p.nc")[2]


def test_a_panel_is_compared_calibrated_and_reported(run):
    found = as_json(run("compare", "y, sex", *OVER_TIME, "--no-loo", "--json"))["models"]
    model = dn.Dynamic(OVER_TIME[0], static=["sex"])
    evidence = (
        dn.fit(model, "panel.csv", prior=dn.Uniform(), sequence="id", time="wave")
        .log_marginal_likelihood()
        .value
    )
    assert any(pytest.approx(evidence) in list(own.values()) for own in found)
    assert "80 steps in 20 sequences" in run("calibrate", *OVER_TIME, "--runs", 40, "--seed", 1)[1]
    assert run("fit", *OVER_TIME, "-o", "p.nc")[0] == run("report", "p.nc", "--data", "panel.csv")[0] == 0
    assert "first(y)" in Path("p.html").read_text()


def test_an_hmm_of_numbers(run):
    flags = ["panel.csv", "--numeric", "x", "--sequence", "id", "--restarts", 3, "--seed", 1, "--json"]
    found = as_json(run("estimate", "hmm:2", *flags, "-o", "h.toml"))
    means = [own["value"] for own in found["coefficients"]["emission"] if own["term"] == "intercept"]
    assert sorted(means) == pytest.approx([0, 8], abs=0.6)
    again = as_json(run("hmm", *flags, "--states", 2, "--method", "ml"))
    assert again["log_likelihood"] == found["log_likelihood"]
    high = str(1 + np.argmax(means))
    for flag in ([], ["--filter"]):
        rows = as_json(run("smooth", "h.toml", "panel.csv", *flag, "--json"))
        assert [round(row["probability"]) for row in rows if row["state"] == high] == [0, 0, 1, 1] * 20
    assert len(as_json(run("simulate", "h.toml", "--length", 7, "--json"))) == 7


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["age -> ill", "--node", "ill=logistic(s(ill))"], "'ill' is not a parent"),
        (["age -> ill", "--numeric", "aeg"], "Did you mean 'age'"),
        (["age -> ill", "--node", "ill"], "Write it like death=logistic"),
        (["age -> ill", "--node", "ill=logit"], "Unknown kind of node"),
        (["age -> ill", "--node", "ill=logistic(by=age)"], "no option 'by'"),
        (["age -> ill", "--node", "ill=logistic", "--node", "ill=ordinal"], "two nodes"),
        (["age", "--node", "age=gaussian(sd=wide)"], "sd"),
        (["r1, r2", "--tied", "r1"], "tied to nothing"),
        (["D -> r1", "--hidden", "D=yes"], "D=yes,no"),
        (["hmm:2", "--tied", "r1,r2"], "not for an HMM"),
    ],
)
def test_bad_flags(run, arguments, said):
    status, _, err = run("fit", arguments[0], "people.csv", *arguments[1:])
    assert (status, said in err) == (2, True), err


def test_init_proposes_numbers_and_nodes(run):
    assert run("init", "people.csv")[0] == 0
    assert dn.read_network("model.toml").numeric == ("age", "weight")
    arcs = "age -> ill, sex -> r1, r2 -> r1, ill -> r1, visits"
    out = run("init", "people.csv", "--force", "--arcs", arcs, "--numeric", "*,visits")[1]
    assert not re.search("^node", Path("model.toml").read_text(), re.MULTILINE), (
        "`fit` would not look for curves"
    )
    assert "--node visits=poisson" in out
    model = dn.read_network("model.toml")
    assert (model.numeric, model.nodes["ill"], model.parents("ill")) == (
        ("age", "visits"),
        dn.Logistic(),
        ("age",),
    )


def test_options_that_are_true_or_false():
    texts = [
        "a=gaussian(within=False)",
        "b=log_normal(conjugate=TRUE, sd=2, by=true)",
        "c=noisy_or(sparse=false)",
    ]
    assert ModelFlags.parse(node=texts).nodes == {
        "a": dn.Gaussian(within=False),
        "b": dn.LogNormal(conjugate=True, sd=2, by="true"),
        "c": dn.NoisyOR(sparse=False),
    }
    with pytest.raises(dn.DirinetError, match="`sparse` must be true or false, not 'no'"):
        ModelFlags.parse(node=["c=noisy_or(sparse=no)"])


@pytest.mark.parametrize(
    ("text", "node"),
    [
        ("y=log_normal(s(x), log(z))", dn.LogNormal(terms=["s(x)", "log(z)"])),
        ("y=negative-binomial(x:log(z), exposure=t)", dn.NegativeBinomial(["x:log(z)"], exposure="t")),
        ("y=gamma(exposure=t)", dn.Gamma(exposure="t")),
        ("y=Poisson(exposure=t)", dn.Poisson(exposure="t")),
        ("y=gaussian(auto)", dn.Gaussian(terms="auto")),
    ],
)
def test_the_predictor_from_a_flag_to_a_file(run, text, node):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 3, (80, 3)), columns=list("xzt"))
    data.assign(y=1 + rng.poisson(data["t"] * data["z"])).to_csv("counts.csv", index=False)
    assert ModelFlags.parse(node=[text]).nodes == {"y": node}
    flags = ["--node", text, "--seed", 1, "-o", "p.nc"]
    assert run("fit", "x -> y, z -> y", "counts.csv", *flags)[0] == 0
    assert run("convert", "p.nc", "mean.toml")[0] == 0
    assert dn.read_network("mean.toml").nodes == dn.load("p.nc").model.nodes
    status, _, err = run("convert", "p.nc", "mean.net")
    assert status == (0 if node.tag == "gaussian" else 2), err
