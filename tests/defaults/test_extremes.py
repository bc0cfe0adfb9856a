"""What is out of all proportion works, or gets one clear error at once."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import dirinet as dn

CASES = pd.DataFrame(
    {"a": [0, 1] * 20, "b": [0, 0, 1, 1] * 10, "y": np.random.default_rng(1).normal(size=40)}
)


def test_an_effect_can_be_pickled():
    effect = dn.fit("a -> y, b -> y", CASES, seed=1).effect("y", {"a": (1, 0)})
    assert pickle.loads(pickle.dumps(effect)).table().equals(effect.table())


@pytest.mark.parametrize("model", [dn.Dynamic("lag(a) -> a"), dn.HMM(1)])
def test_a_billion_steps_are_refused(model):
    post = dn.fit(model, CASES[["a"]])
    for source in (post, post.mean_network()):
        with pytest.raises(dn.LimitError, match="memory_bytes"):
            source.forecast(CASES[["a"]], steps=10**9)


@pytest.mark.parametrize("options", [{"draws": 10**9}, {"chains": 10**9}])
def test_a_billion_draws_are_refused(options):
    with pytest.raises(dn.LimitError, match="fewer draws"):
        dn.fit("a -> b", CASES, **options)


def test_a_vast_interaction_is_refused():
    names = [f"x{i}" for i in range(40)]
    model = dn.Network(
        {"y": names}, dict.fromkeys(["y", *names], 2), nodes={"y": dn.Logistic([":".join(names)])}
    )
    with pytest.raises(dn.LimitError, match="coefficients, and the most is 2,000"):
        dn.fit(model, {name: [1, 2] for name in model.variables})


@pytest.mark.parametrize("version", [0, 1, 2, -1, 2.5, "two", [3, 3]])
def test_an_edited_format_number_is_damage(version, tmp_path):
    dn.fit("a -> b", CASES).save(tmp_path / "p.nc")
    with h5py.File(tmp_path / "p.nc", "r+") as file:
        file.attrs["dirinet_format"] = version
    with pytest.raises(dn.DirinetError, match="truncated or damaged"):
        dn.load(tmp_path / "p.nc")


@pytest.mark.parametrize("lag", ["lag(u,-1)", "lag(u, 1.5)", "lag(u, 100000)"])
def test_a_lag_is_a_whole_number_of_steps_back(lag):
    for structure in (f"{lag} -> u", {"u": [lag]}):
        with pytest.raises(dn.DirinetError, match="A lag is a whole number of steps back"):
            dn.Dynamic(structure)


@pytest.mark.parametrize("name", ["sd", "intercept"])
def test_a_parent_may_be_named_like_a_coefficient(name, tmp_path):
    data = pd.DataFrame({name: CASES.y, "z": 3 * CASES.y + 0.5 * CASES.a})
    post = dn.fit(f"{name} -> z", data)
    assert post.coefficients("z")["mean"].to_dict() == pytest.approx(
        {"intercept": 0.25, f'"{name}"': 3, "sd": 0.26}, abs=0.06
    )
    dn.write_network(post.mean_network(), tmp_path / "m.toml")
    assert (
        dn.read_network(tmp_path / "m.toml").coefficients("z").equals(post.mean_network().coefficients("z"))
    )
