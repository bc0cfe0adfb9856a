"""Every pair of levels, unmeasured confounding, and effects over time, against sums written out by hand."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import dirinet as dn
from dirinet.questions.effects.confounding import bias_bound, e_value
from tests.shared import shared

ARMS = {"t": (1, 0)}
PANEL = dn.Dynamic("lag(y) -> t, t -> y, lag(y) -> y", {"t": [0, 1], "y": [0, 1]})
STEPS = {"sequence": "id", "time": "step"}


@pytest.fixture(scope="module")
def three_arms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"drug": rng.choice(list("abc"), 300)})
    data["y"] = rng.normal(data.drug.map({"a": 0, "b": 1, "c": 3}))
    return data, dn.fit("drug -> y", data, seed=1, draws=250)


def test_every_pair_of_levels(three_arms, run):
    data, post = three_arms
    effects = post.effects("y", "drug")
    means = data.groupby("drug").y.mean()
    found = effects.table().xs("difference", level="answer")
    assert found.index.tolist() == [("b", "a"), ("c", "a"), ("c", "b")]
    for (treated, control), median in found["median"].items():
        error = effects[treated, control].difference.sd
        assert median == pytest.approx(means[treated] - means[control], abs=0.2 * error)
    assert len(post.effects("y", "drug=c,a")) == 1
    post.save("p.nc")
    shown = json.loads(run("effect", "p.nc", "y", "drug", "--json", "--confounding")[1])
    assert [own["difference"]["median"] for own in shown["effects"]] == pytest.approx(
        found["median"].tolist()
    )
    assert len(shown["confounding"]) == 3
    assert "plain g-formula" in run("effect", "p.nc", "y", "drug=b,a", "--uncorrected")[1]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda post: post.effects("y", "drug=a"), "2 to 8 levels, not 1"),
        (lambda post: post.effects("y", "drugs"), "'drugs' is not a variable"),
        (lambda post: post.effects("drug=a", "y"), "list the values"),
        (lambda post: post.effects("y", "drug")["a", "z"], "There is no pair"),
        (lambda post: post.effect("y", "drug"), "use `effects`"),
        (lambda post: post.effect("y", "drug=a,b", step=2), "`step` is for a model over time"),
        (lambda post: post.effect("y", "drug=a,b").confounding([0.5]), "ratios of 1 or more"),
    ],
)
def test_bad_requests(three_arms, ask, message):
    with pytest.raises(dn.DirinetError, match=message):
        ask(three_arms[1])


def test_the_grid_takes_a_simulated_confounder_away():
    """All the treated have u, and a third of the others. It triples the risk, and the treatment does
    nothing."""
    rng = np.random.default_rng(0)
    t = np.arange(40_000) % 2
    u = 1 * (rng.random(len(t)) < np.where(t, 1, 1 / 3))
    data = pd.DataFrame({"t": t, "u": u, "y": 1 * (rng.random(len(t)) < 0.1 + 0.2 * u)})
    effect = dn.fit("t -> y", data, seed=1, draws=250).effect("y=1", ARMS)
    found = effect.confounding()
    error = np.log(effect.ratio.draws).std()
    assert np.log(found.table().loc[3, 3]["median"]) == pytest.approx(0, abs=3 * error)
    assert found.table().loc[2, 2]["lower"] > 1
    assert 2 < found.e_value_of_limit < found.e_value == pytest.approx(3, rel=6 * error)
    assert effect.confounding([found.e_value]).table()["median"].item() == pytest.approx(1)
    assert effect.confounding([found.e_value_of_limit]).table()["lower"].item() == pytest.approx(1)
    reverse = dn.fit("t -> y", data, seed=1, draws=250).effect("y=1", "t=0,1").confounding()
    assert reverse.e_value == pytest.approx(found.e_value, rel=error)


def test_a_measured_covariate_is_marked_at_its_strengths():
    rows = pd.DataFrame(itertools.product((0, 1), repeat=3), columns=["t", "u", "y"])
    has_u = np.where(rows.t, 0.6, 0.2)
    risk = 0.1 + 0.15 * rows.u
    rows["n"] = (2000 * np.where(rows.u, has_u, 1 - has_u) * np.where(rows.y, risk, 1 - risk)).round()
    post = dn.fit("t -> y, u -> y", rows, weights="n", prior=dn.Uniform(), seed=1, draws=250)
    found = post.effect("y=1", ARMS).confounding()
    assert found.benchmarks.loc["u = 1"].tolist()[:2] == pytest.approx([3, 2.5])
    assert found.e_value_of_limit == 1
    assert "u = 1" in [text.get_text() for text in found.plot().legends[0].get_texts()]


@settings(max_examples=50)
@given(*[st.floats(0.05, 0.95)] * 4)
def test_no_confounder_does_more_than_its_bound(in_treated, in_controls, with_it, without):
    ratio = np.divide(*(share * with_it + (1 - share) * without for share in (in_treated, in_controls)))
    with_treatment = max(in_treated / in_controls, (1 - in_treated) / (1 - in_controls))
    with_outcome = max(with_it / without, without / with_it)
    assert ratio <= bias_bound(with_treatment, with_outcome) + 1e-9
    assert e_value(max(ratio, 1)) <= max(with_treatment, with_outcome) + 1e-6


def panel(n=400, steps=4):
    """The ill are treated more often, and treatment lessens illness."""
    rng = np.random.default_rng(0)
    y = np.zeros(n)
    waves = []
    for step in range(steps):
        t = 1 * (rng.random(n) < 0.3 + 0.5 * y)
        y = 1 * (rng.random(n) < expit(2.5 * y - t - 0.5))
        waves.append(pd.DataFrame({"id": range(n), "step": step, "t": t, "y": y}))
    return pd.concat(waves).sort_values(["id", "step"])


def risk_after(post, treatments):
    """By the chain rule, at the mean tables."""
    first, later = (post.table(name)["mean"] for name in ("first(y)", "y"))
    risk = first[str(treatments[0]), "1"]
    for t in map(str, treatments[1:]):
        risk = risk * later[t, "1", "1"] + (1 - risk) * later[t, "0", "1"]
    return risk


@pytest.fixture(scope="module")
def over_time():
    return dn.fit(PANEL, panel(), prior=dn.Uniform(), seed=1, draws=250, **STEPS)


def test_a_query_at_a_step_keeps_an_intervention_up(over_time, run):
    for do, treatments in (({"t": 1}, [1, 1, 1]), ({"t": 1, "lag(t)": 0}, [1, 0, 1])):
        found = over_time.query({"y": 1}, do=do, step=3)
        assert found.mean == pytest.approx(
            risk_after(over_time, treatments), abs=4 * found.sd / np.sqrt(1000)
        )
    found = over_time.query("y=1 | lag(y)=1, t=0", step=2)
    assert found.predictive == pytest.approx(over_time.table("y")["mean"]["0", "1", "1"])
    over_time.save("p.nc")
    shown = json.loads(run("query", "p.nc", "y=1 | lag(y)=1, t=0", "--step", "2", "--json")[1])
    assert shown["predictive"] == pytest.approx(found.predictive)
    assert "say which step" in run("query", "p.nc", "y=1")[2]


@pytest.mark.filterwarnings("ignore:.*pure extrapolation:dirinet.DirinetWarning")
@pytest.mark.parametrize("step", [3, 9])
def test_a_sustained_treatment_is_summed_or_simulated_over_its_mediators(over_time, step):
    effect = over_time.effect("y=1", ARMS, step=step)
    assert effect.method == "g-formula"
    for t, arm in ((1, effect.treated), (0, effect.control)):
        simulated = 0 if step == 3 else 3 * np.sqrt(0.25 / 2048)
        wanted = risk_after(over_time, [t] * step)
        assert arm.mean == pytest.approx(wanted, abs=4 * arm.sd / np.sqrt(1000) + simulated)


def test_the_first_value_can_be_a_parent_beside_the_lag():
    model = dn.Dynamic("t -> y, lag(y) -> y, first(y) -> y")
    post = dn.fit(model, panel(), prior=dn.Uniform(), seed=1, draws=100, **STEPS)
    first, later = (post.table(name)["mean"] for name in ("first(y)", "y"))
    wanted = sum(first["1", y] * later["1", y, y, "1"] for y in "01")
    assert post.query("y=1 | do(t=1)", step=2).predictive == pytest.approx(wanted)


@pytest.mark.filterwarnings("ignore:The chains have not converged:dirinet.DirinetWarning")
def test_with_groups_a_treatment_leaves_each_level_alone():
    rng = np.random.default_rng(0)
    level = rng.normal(size=150)
    y = 2 * level
    waves = []
    for step in range(4):
        t = rng.integers(2, size=150)
        y = rng.normal(level + 0.5 * y + t)
        waves.append(pd.DataFrame({"id": range(150), "step": step, "t": t, "y": y}))
    nodes = {"y": dn.Gaussian(terms=["t:lag(y)"]), "first(y)": dn.Gaussian()}
    model = dn.Dynamic("t -> y, lag(y) -> y", nodes=nodes, groups=["id"])
    post = dn.fit(model, pd.concat(waves), seed=1, draws=250, **STEPS)
    treated, control = (post.expect("y", do={"t": t}, step=3) for t in (1, 0))
    for found in (post.effect("y", ARMS, step=3).difference, treated - control):
        assert abs(found.mean - 1.5) < 3 * found.sd < 0.6


def test_a_static_treatment_has_the_risks_that_were_seen_at_its_step():
    data = pd.read_csv(shared("mixed/ohio_wheeze.csv"))
    model = dn.Dynamic("smoke -> wheeze, lag(wheeze) -> wheeze", static=["smoke"])
    post = dn.fit(model, data, sequence="id", time="age", prior=dn.Uniform(), seed=1, draws=250)
    effect = post.effect("wheeze=yes", "smoke=yes,no", step=4)
    seen = (data.wheeze == "yes")[data.age == 10].groupby(data.smoke).mean()
    assert effect.method == "doubly robust"
    for arm, smoke in ((effect.treated, "yes"), (effect.control, "no")):
        assert arm.median == pytest.approx(seen[smoke], abs=0.2 * arm.sd)
