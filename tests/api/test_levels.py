"""Groups whose effects go with their level of a parent. Outside the fit, that is part of the effects."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks.groups import crossed_lags
from tests.api.test_groups import drawn

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

MODEL = dn.Network("x -> y, kind -> y", groups=["clinic"])


def patients(clinics=24):
    """The slope is 1 within clinics, and -1 between them. `kind` belongs to the clinic."""
    rng = np.random.default_rng(0)
    clinic = np.arange(clinics).repeat(5)
    level, own = rng.normal(size=(2, clinics))[:, clinic]
    x = level + rng.normal(size=len(clinic))
    y = x - 2 * level + clinic % 2 + own / 2 + rng.normal(size=len(x))
    return pd.DataFrame({"clinic": [f"c{at}" for at in clinic], "kind": clinic % 2, "x": x, "y": y})


DATA = patients()


@pytest.fixture(scope="module")
def post():
    return dn.fit(MODEL, DATA, seed=1)


def levels():
    """Each clinic's mean of x, less that of its kind, with an sd of 1."""
    means = DATA.groupby("clinic")[["kind", "x"]].mean()
    left = means["x"] - means.groupby("kind")["x"].transform("mean")
    return left / left.std(ddof=0)


def test_the_slope_is_that_within_groups(post):
    x, y = (DATA[name] - DATA.groupby("clinic")[name].transform("mean") for name in "xy")
    found = post.coefficients("y").loc["x"]
    assert abs(found["mean"] - x @ y / (x @ x)) < found["sd"] / 4
    assert "level of 'x'" in post.notes[-1]


def test_a_groups_effect_and_the_spread_of_a_new_one_have_what_the_levels_explain(post):
    own = drawn(post)
    slope = own["levels(clinic)"]
    effects = {name: (own[f"clinic={name}"] + slope * level).mean() for name, level in levels().items()}
    assert post.group_effects("y").loc["clinic", "mean"].to_dict() == pytest.approx(effects)
    variances = own["sd(clinic)"] ** 2 + slope**2 * 24 / 20  # the mean of 24 / χ² with 22 degrees of freedom
    found = post.coefficients("y").loc["sd(clinic)"]
    error = 2 * found["mean"] * found["sd"] / np.sqrt(len(slope))
    assert abs(found["mean"] ** 2 + found["sd"] ** 2 - variances.mean()) < 4 * error
    expected = (own["intercept"] + own["x"] + own["kind=1"]).mean() + effects["c3"]
    assert post.expect("y", {"clinic": "c3", "x": 1}).mean == pytest.approx(expected)
    case = {"clinic": ["c3"], "x": [1], "kind": [1]}
    assert post.predict(case, "y")["mean"].item() == pytest.approx(expected, abs=0.02)


def test_the_mean_and_a_constant_parents_slope_are_as_uncertain_as_the_groups_are_few(post):
    """Against least squares on the clinics' means, of what the slope within clinics leaves."""
    left = (DATA["y"] - post.coefficients("y").loc["x", "mean"] * DATA["x"]).groupby(DATA["clinic"]).mean()
    by_kind = left.groupby(DATA.groupby("clinic")["kind"].mean())
    error = np.sqrt(by_kind.var().mean() / 12 * 22 / 20)  # Student's t
    found = post.coefficients("y")["sd"]
    assert (found["intercept"], found["kind=1"]) == pytest.approx((error, error * np.sqrt(2)), rel=0.1)


@pytest.mark.parametrize("is_alone", [False, True])
def test_in_a_new_group_a_finding_is_a_sign_of_its_effect_and_an_intervention_is_not(
    post, tmp_path, is_alone
):
    if is_alone:
        post.save(tmp_path / "a.nc")
        (tmp_path / "a.cases.nc").unlink()
        post = dn.load(tmp_path / "a.nc")
    seen, done = (
        post.expect("y", **{how: {"x": 1, "kind": 0}}) - post.expect("y", **{how: {"x": 0, "kind": 0}})
        for how in ("given", "do")
    )
    slope = np.linalg.lstsq(DATA[["x", "kind"]].assign(one=1), DATA["y"])[0][0]
    assert abs(seen.mean - slope) < seen.sd / 4 < (done.mean - slope) / 10
    assert done.mean == pytest.approx(post.coefficients("y").loc["x", "mean"])
    rows = post.predict({"x": [0, 1], "kind": [0, 0]}, "y")["mean"]
    assert rows[1] - rows[0] == pytest.approx(seen.mean, abs=seen.sd / 4)


def test_the_shares_of_an_ordered_outcome_are_as_uncertain_as_the_groups_are_few():
    data = DATA.assign(y=np.digitize(DATA["y"] - DATA["x"], [-1, 2]))
    post = dn.fit(dn.Network("x -> y", nodes={"y": dn.Ordinal()}, groups=["clinic"]), data, seed=1)
    shares = (data["y"] == 2).groupby(data["clinic"]).mean()
    found = post.query("y=2")
    assert abs(found.mean - shares.mean()) < shares.sem() / 2
    assert found.sd > 0.8 * shares.sem()


def test_one_patient_who_crosses_over_does_not_carry_the_whole_comparison():
    crossed = DATA.assign(kind=DATA["kind"].mask(DATA.index == 0, 1))
    assert "level of 'x', whose" in dn.fit(MODEL, crossed, seed=1).notes[-1]


def test_the_levels_are_only_in_the_file_of_cases(post, tmp_path):
    post.save(tmp_path / "a.nc")
    assert not post.model.nodes["y"].levels
    assert dn.load(tmp_path / "a.nc").group_effects("y").equals(post.group_effects("y"))
    (tmp_path / "a.cases.nc").unlink()
    assert dn.load(tmp_path / "a.nc").model == post.model


def test_more_cases_give_the_levels_of_all(post):
    both = dn.fit(post.model, DATA[::2], seed=2).update(DATA[1::2], seed=3)
    found, expected = (own._fitted.whole.model.nodes["y"].levels["clinic"]["x"] for own in (both, post))
    assert sorted(found) == pytest.approx(sorted(expected))


def test_a_parent_that_groups_do_not_differ_in_has_no_level():
    balanced = DATA.assign(x=np.tile(np.arange(5.0), 24) / 3)
    assert "level" not in str(dn.fit(MODEL, balanced, seed=1).notes)


def test_an_option_that_is_not_true_or_false_is_refused():
    with pytest.raises(dn.DirinetError, match="`within` must be True or False"):
        dn.Logistic(within="x")


@pytest.mark.slow
def test_three_states_with_gaps_in_the_parent():
    rng = np.random.default_rng(0)
    clinic = np.arange(80).repeat(8)
    level = rng.normal(size=80)[clinic]
    y = (rng.gumbel(size=(640, 3)) + np.outer(level, [0, 1.5, -1.5])).argmax(axis=1)
    x = np.where(rng.random(640) < 0.1, np.nan, level + rng.normal(size=640))
    data = pd.DataFrame({"clinic": clinic, "x": x, "y": y})
    post = dn.fit(dn.Network("x -> y", groups=["clinic"]), data, seed=1)
    slopes = post.coefficients("y").xs("x", level="term")
    assert (abs(slopes["mean"]) < 3 * slopes["sd"]).all()
    effects = post.group_effects("y")["mean"].to_numpy().reshape(2, 80)
    assert np.corrcoef(effects[0] - effects[1], level[::8])[0, 1] > 0.85


@pytest.mark.slow
def test_the_other_calls(post, tmp_path):
    effect = post.effect("y", {"x": (1, 0)}).difference
    assert abs(effect.mean - 1) < 3 * effect.sd
    assert "No check fails" in str(post.check_fit(seed=1))
    assert dn.check(MODEL, DATA, pymc=False, seed=1).verdict == "agree"
    with pytest.warns(dn.DirinetWarning, match="Go by the marginal likelihood"):  # each clinic weighs much
        both = dn.compare({"x": MODEL, "no x": dn.Network("x, kind -> y", groups=["clinic"])}, DATA, seed=1)
    assert both.best == "x"
    assert "little difference" in str(post.expect("y", {"clinic": "c3", "x": 2}).sensitivity(seed=1))
    assert post.to_arviz().log_likelihood.sizes["group"] == 24
    post.report(tmp_path / "a.html", questions=["y>1 | x=2"])
    assert "level of" in (tmp_path / "a.html").read_text()


@pytest.mark.slow
def test_over_time():
    post = crossed_lags(np.random.default_rng(0), ["g"])[0]
    effect = post.effect("x", {"y": (1, 0)}, step=3).difference
    assert abs(effect.mean - 0.3) < 3 * effect.sd
    own = post.group_effects("y").loc["g", "mean"]
    steps = pd.DataFrame({"g": np.repeat([own.idxmin(), own.idxmax()], 2), "x": 0.0, "y": 0.0})
    low, high = post.forecast(steps).query("variable == 'y'")["expected"]
    assert high - low == pytest.approx(own.max() - own.min(), abs=0.02)


def test_a_choice_on_the_command_line_is_an_intervention(post, run):
    post.save("a.nc")
    _, out, _ = run("expect", "a.nc", "y", "--choose", "kind", "--given", "x=2")
    assert f"{post.expect('y', {'x': 2}, {'kind': 1}).mean:.3f}"[:-1] in out
