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
    spread = np.hypot(own["sd(clinic)"], slope).mean()
    assert post.coefficients("y").loc["sd(clinic)", "mean"] == pytest.approx(spread)
    expected = (own["intercept"] + own["x"] + own["kind=1"]).mean() + effects["c3"]
    assert post.expect("y", {"clinic": "c3", "x": 1}).mean == pytest.approx(expected)
    row = {"clinic": ["c3"], "x": [1], "kind": [1]}
    assert post.predict(row, "y")["mean"].item() == pytest.approx(expected, abs=0.02)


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
    assert dn.compare({"x": MODEL, "no x": dn.Network("x, kind -> y", groups=["clinic"])}, DATA).best == "x"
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
