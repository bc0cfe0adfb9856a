"""Bad numbers get a right answer, or an error that names the column and the remedy."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.formats.tables.helpers import small_batches

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.standard_normal((3, 40))
DATA = pd.DataFrame(
    {"x": X, "z": Z, "y": X + NOISE, "c": RNG.choice(["a", "b"], 40), "k": RNG.poisson(3, 40)}
)
LINEAR = dn.Network("x -> y, z -> y", numeric=["x", "y", "z"])
COUNTS = dn.Network("c -> k", nodes={"k": dn.Poisson()})


def file_with(folder, column, value):
    frame = DATA.astype({column: object})
    frame.loc[3, column] = value
    frame.to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


@pytest.mark.parametrize("text", ["abc", "<0.5", "5%", "True", "inf", "-Infinity", "1e999"])
def test_what_is_no_finite_number(tmp_path, text):
    path = file_with(tmp_path, "y", text)
    with pytest.raises(
        dn.DirinetError, match=f"'{text}' (at line 5 .* column 'y'|in the column 'y', at line 5)"
    ):
        dn.fit(LINEAR, path)
    found = dn.estimate(LINEAR, path, missing=[text]).coefficients("y")["value"]
    rest = DATA.drop(3).assign(intercept=1)
    expected = np.linalg.lstsq(rest[["intercept", "x", "z"]], rest["y"])[0]
    assert found[:3].tolist() == pytest.approx(expected)


def test_frames_with_infinities_and_values_too_large():
    with pytest.raises(dn.DirinetError, match=r"'-inf' at case 1 .* column 'x'"):
        dn.fit(LINEAR, DATA.assign(x=np.r_[-np.inf, X[1:]]))
    with pytest.raises(dn.DirinetError, match=r"'x' are too large.*larger unit"):
        dn.fit(LINEAR, DATA.assign(x=1e200 * X))


@pytest.mark.parametrize("value", [-1, 2.5])
def test_what_is_no_count(tmp_path, value):
    with pytest.raises(dn.DirinetError, match=f"'{value}' at line 5 .* a count.* column 'k' .*another kind"):
        dn.fit(COUNTS, file_with(tmp_path, "k", value))


@pytest.mark.parametrize("bins", [[0], 2])
def test_an_infinity_in_a_binned_column_is_in_an_outer_bin(tmp_path, bins):
    path = file_with(tmp_path, "y", "inf")
    with small_batches(block_bytes=500):
        counted = dn.fit("y", path, bins={"y": bins}).table("y")["count"]
    assert (counted - dn.fit("y", path, bins={"y": bins}, missing="inf").table("y")["count"]).tolist() == [
        0,
        1,
    ]


@pytest.mark.parametrize(("name", "value"), [("x", 0.1), ("y", 5), ("y", np.nan)])
def test_a_constant_column(name, value):
    with pytest.raises(dn.DirinetError, match=f"'{name}' does not vary.*Leave it out"):
        dn.fit(LINEAR, DATA.assign(**{name: value}))


def test_a_count_that_is_always_zero():
    assert dn.estimate(COUNTS, DATA.assign(k=0)).coefficients("k")["value"].tolist() == pytest.approx([0, 0])


@pytest.mark.parametrize(("child", "node"), [("y", dn.Gaussian()), ("c", dn.Logistic()), ("c", dn.Ordinal())])
def test_collinear_parents_have_no_estimate(child, node):
    model = dn.Network(
        {child: ["x", "z"]},
        {"c": ["a", "b"]} if child == "c" else {},
        numeric=["x", "z"],
        nodes={child: node},
    )
    with pytest.raises(dn.DirinetError, match=f"'{child}'.* the terms '[xz]', '[xz]'. Use fewer terms"):
        dn.estimate(model, DATA.assign(z=2 * X + 1))


def test_collinear_parents_have_a_posterior_for_their_joint_effect():
    with pytest.warns(dn.DirinetWarning, match="'y'.* the terms '[xz]', '[xz]', so the prior decides"):
        found = dn.fit(LINEAR, DATA.assign(z=2 * X + 1)).coefficients("y")
    assert found["mean"]["x"] + 2 * found["mean"]["z"] == pytest.approx(
        np.polyfit(X, DATA["y"], 1)[0], rel=0.01
    )
    assert found["lower"]["x"] < -3 < 3 < found["upper"]["x"]


def test_fewer_cases_than_coefficients():
    with pytest.raises(dn.DirinetError, match=r"'y' has 2 cases for 4 coefficients.*`fit`"):
        dn.estimate(LINEAR, DATA[:2])
    with pytest.warns(dn.DirinetWarning, match="'y', 2 cases cannot tell apart"):
        found = dn.fit(LINEAR, DATA[:2]).coefficients("y").loc[["x", "z"]]
    assert (found["lower"] * found["upper"] < 0).all()


def test_a_numeric_parent_where_none_can_be():
    with pytest.raises(dn.DirinetError, match="'k'.*'x'.*bins"):
        dn.fit(dn.Network("x -> k", numeric=["x"], nodes={"k": dn.NoisyOR()}), DATA)


def test_survey_weights_widen_a_mean_and_a_slope_to_their_linearised_errors():
    """The tails are sampled thinly, so Kish's size would be too large for both."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal(20_000)
    chance = np.where(np.abs(x) > 1.5, 0.02, 0.2)
    taken = rng.random(len(x)) < chance
    x, w = x[taken], 1 / chance[taken]
    y = 2 * x + rng.standard_normal(len(x))
    model = dn.Network("x -> y", numeric=["x", "y"])
    post = dn.fit(model, {"x": x, "y": y, "w": w}, sampling_weights="w")
    slope, intercept = np.polyfit(x, y, 1, w=np.sqrt(w))
    across = x - np.average(x, weights=w)
    errors = [
        np.linalg.norm(w * across) / w.sum(),
        np.linalg.norm(w * across * (y - intercept - slope * x)) / (w @ across**2),
    ]
    found = pd.DataFrame([post.coefficients("x").loc["intercept"], post.coefficients("y").loc["x"]])
    assert found["mean"].tolist() == pytest.approx([np.average(x, weights=w), slope], abs=2e-3)
    assert (found["sd"] / errors).between(0.95, 1.3).all()
    assert np.sqrt(w @ across**2 * (w @ w) / w.sum() ** 3) < 0.8 * errors[0]
    assert not post.is_exact


def test_a_constant_category_leaves_the_learned_graph_as_it_was():
    numbers = DATA[["x", "y", "z"]]
    plain, wider = (
        dn.learn_structure(frame, numeric=list(numbers), seed=1) for frame in (numbers, numbers.assign(c="a"))
    )
    assert (wider.score, len(wider.network.arcs)) == (pytest.approx(plain.score), 1)
