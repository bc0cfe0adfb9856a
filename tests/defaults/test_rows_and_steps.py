"""Rows are not joined, parted or padded on a guess."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

CHAIN = dn.Dynamic("lag(use) -> use")


def panel(waves):
    rng = np.random.default_rng(1)
    use = (rng.random((50, len(waves))) < 0.2).cumsum(axis=1) % 2
    return pd.DataFrame({"id": np.repeat(np.arange(50), len(waves)), "wave": waves * 50, "use": use.ravel()})


@pytest.mark.parametrize("name", ["id", "Subject", "country"])
def test_a_panel_is_not_read_as_one_sequence(name):
    data = panel([1, 2, 3]).rename(columns={"id": name})
    for model, options in ((CHAIN, {}), (dn.HMM(2), {"symbol": "use"})):
        with pytest.raises(dn.DirinetError, match=f"Give `sequence='{name}'`"):
            dn.estimate(model, data, **options)
    assert dn.fit(CHAIN, data, sequence=False).table("use")["count"].sum() == 149
    assert dn.fit(CHAIN, data, sequence=name).table("use")["count"].sum() == 100


def test_one_series_may_have_columns_that_repeat():
    data = panel([1, 2, 3]).rename(columns={"id": "year", "wave": "term"}).assign(id=range(150))
    assert dn.fit(CHAIN, data).table("use")["count"].sum() == 149


def test_the_marijuana_panel():
    with pytest.raises(dn.DirinetError, match="The column 'id' seems to tell sequences apart"):
        dn.fit(CHAIN, shared("mixed/marijuana.csv"))
    best = dn.estimate(CHAIN, shared("mixed/marijuana.csv"), sequence="id")
    assert best.model.tables["use"][2, 2] == pytest.approx(0.76, abs=0.005)


def test_each_wave_is_one_step(tmp_path):
    yearly, biennial = panel([1, 2, 3, 4]).drop(index=5), panel([2010, 2012, 2014, 2016]).drop(index=5)
    expected, post = (dn.fit(CHAIN, data, sequence="id", time="wave", seed=1) for data in (yearly, biennial))
    assert post.table("use").equals(expected.table("use"))
    post.save(tmp_path / "a.nc")
    post = dn.load(tmp_path / "a.nc")
    skipped = pd.DataFrame({"id": 1, "wave": [2010, 2014], "use": [0, 1]})
    assert post.smooth(skipped, variables=["use"]).index.unique("step").tolist() == [2010, 2012, 2014]
    with pytest.raises(dn.DirinetError, match="steps are 2 apart in 'wave'"):
        post.update(skipped.assign(wave=[2010, 2011]))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_an_estimate_needs_a_family_on_one_row(is_numeric):
    values = np.random.default_rng(1).normal(size=80) if is_numeric else np.arange(80) % 2
    data = pd.DataFrame({"x": values, "y": values})
    apart = pd.concat([data[["x"]], data[["y"]]], ignore_index=True)
    with pytest.raises(dn.DirinetError, match="not identified: no case shows 'x', 'y' together"):
        dn.estimate("x -> y", apart)
