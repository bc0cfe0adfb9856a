"""Posteriors with nodes, ties and time: saved, updated, merged, and read in parts."""

from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from tests.formats.tables.helpers import small_batches
from tests.mixed_examples import KNOWN, LINEAR, PANEL, REGRESSIONS, blank, sample

QUICK = {"draws": 10, "chains": 1, "tune": 10}
UNCONVERGED = "ignore::dirinet.DirinetWarning"
NODES = ("height", "weight", "visits")


def reloaded(posterior, folder):
    posterior.save(folder / "p.nc")
    return dn.load(folder / "p.nc")


def assert_same(first, second, names=NODES, rel=1e-9):
    for name in names:
        assert first.coefficients(name).to_numpy() == pytest.approx(second.coefficients(name).to_numpy(), rel)
    evidence = second.log_marginal_likelihood().value
    assert first.log_marginal_likelihood().value == pytest.approx(evidence, rel)


@pytest.mark.filterwarnings(UNCONVERGED)
@pytest.mark.parametrize("name", KNOWN)
def test_a_loaded_posterior_has_the_same_draws_and_updates_alike(name, tmp_path):
    (frame, reading), (more, _) = (sample(KNOWN[name], 30, seed, gaps=0.05) for seed in (1, 2))
    before = dn.fit(blank(KNOWN[name]), frame, seed=1, **QUICK, **reading)
    after = reloaded(before, tmp_path)
    assert (type(after.model), after.model, repr(after)) == (type(before.model), before.model, repr(before))
    np.testing.assert_array_equal(after._solution.log_theta(), before._solution.log_theta())
    if reading:
        assert after.forecast(frame).equals(before.forecast(frame))
    draws = [
        own.update(more, fade=0.5 if name == "regressions" else 1, seed=2)._solution
        for own in (before, after)
    ]
    np.testing.assert_array_equal(draws[0].log_theta(), draws[1].log_theta())


def test_a_network_of_numbers_alone_is_saved(tmp_path):
    frame = LINEAR.simulate(20, seed=1)
    before = dn.fit(dn.Network("height -> weight", numeric=["height", "weight"]), frame)
    assert reloaded(before, tmp_path).coefficients("weight").equals(before.coefficients("weight"))


def test_only_a_network_with_nodes_stores_its_cases(tmp_path):
    frame = LINEAR.simulate(20, seed=1).assign(n=[1, 2] * 10, was_set=["", "", "", "sex"] * 5, name="private")
    frame.loc[0, "weight"] = np.nan
    before = dn.fit(blank(LINEAR), frame, weights="n", intervened="was_set")
    kept, loaded = before._fitted.cases, reloaded(before, tmp_path)._fitted.cases
    for field in ("codes", "numbers", "weights", "intervened"):
        np.testing.assert_array_equal(getattr(loaded, field), getattr(kept, field), strict=True)
    assert b"private" not in (tmp_path / "p.nc").read_bytes() + (tmp_path / "p.cases.nc").read_bytes()
    for posterior in (dn.fit("sex", frame), dn.fit(blank(PANEL), sample(PANEL, 50, 1)[0])):
        assert reloaded(posterior, tmp_path)._fitted.cases is None


def test_cases_that_are_faded_away_leave_the_file(tmp_path):
    old, new = (LINEAR.simulate(20, seed=seed) for seed in (1, 2))
    dn.fit(blank(LINEAR), old).update(new, fade=0).save(tmp_path / "p.nc")
    content = (tmp_path / "p.cases.nc").read_bytes()
    assert new["height"].to_numpy()[:1].tobytes() in content
    assert old["height"].to_numpy()[:1].tobytes() not in content


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.floats(-1e3, 1e3), st.floats(0.1, 10), st.floats(0.05, 1))
def test_update_merge_and_fade_equal_one_fit_under_the_first_prior(seed, shift, stretch, fade):
    old, new = (LINEAR.simulate(40, seed=seed + i) for i in (0, 1))
    new[["height", "weight"]] = shift + stretch * new[["height", "weight"]]
    first, both = dn.fit(blank(LINEAR), old), pd.concat([old.assign(freq=fade), new.assign(freq=1)])
    pooled = dn.fit(first.model, both, weights=False)
    assert_same(first.update(new), pooled, rel=1e-6)
    assert_same(first.update(new, fade=fade), dn.fit(first.model, both, weights="freq"), rel=1e-6)
    merged = first.merge(dn.fit(blank(LINEAR), new))
    assert_same(merged, pooled, rel=1e-6)
    assert "those of the first are kept" in merged.notes[-1]


def test_a_merge_converts_interactions_and_lags(tmp_path):
    model = blank(PANEL).replace(nodes={"z": dn.Gaussian(terms=["lag(z):y"])})
    old, new = sample(PANEL, 60, 1)[0], sample(PANEL, 60, 2)[0].eval("z = 3 * z + 5")
    first, second = (reloaded(dn.fit(model, part, prior=dn.Uniform()), tmp_path) for part in (old, new))
    assert_same(first.merge(second), first.update(new), ["z", "first(z)"])


def test_with_one_prior_the_order_of_a_merge_does_not_matter():
    model = dn.Network("height", nodes={"height": dn.Gaussian(sd=5)}, scales={"height": (170, 10)})
    first, second = (dn.fit(model, LINEAR.simulate(20, seed=seed)) for seed in (1, 2))
    assert_same(first.merge(second), second.merge(first), ["height"])
    assert first.merge(second).notes == ()


def test_standardised_statistics_do_not_make_two_samples_look_alike():
    model = dn.Network("height", numeric=["height"])
    first, second = (dn.fit(model, LINEAR.simulate(20, seed=seed)) for seed in (1, 2))
    assert "counted twice" not in str(first.merge(second).notes)
    with pytest.warns(dn.DirinetWarning, match="counted twice"):
        first.merge(first)


@pytest.mark.filterwarnings(UNCONVERGED)
def test_regressions_merge_and_fade_by_their_cases():
    old, new = (REGRESSIONS.simulate(80, seed=seed) for seed in (1, 2))
    first, second = (dn.fit(blank(REGRESSIONS), part, seed=1, **QUICK) for part in (old, new))
    point = first._solution.mean_point
    at_point = [dn.log_likelihood(first.mean_network(), part) for part in (old, new)]
    for joined, fade in ((first.merge(second), 1), (first.update(new, fade=0.3), 0.3)):
        assert joined.model == first.model
        assert joined._fitted.problem.data.completed(point)[0] == pytest.approx(
            fade * at_point[0] + at_point[1]
        )


def test_other_nodes_do_not_merge():
    frame, plain = LINEAR.simulate(20, seed=1), dn.Network("sex -> height", numeric=["height"])
    with pytest.raises(dn.DirinetError, match="the nodes of 'height' are"):
        dn.fit(plain, frame).merge(dn.fit(plain.replace(nodes={"height": dn.Gaussian(by="sex")}), frame))


@pytest.fixture(scope="module")
def large_values():
    """1e9 ± 1, in an order that gives each part its own mean; and least squares in exact fractions."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.standard_normal(600))
    frame = pd.DataFrame({"x": 1e9 + x, "y": -1e9 + 2 * x + rng.standard_normal(600)})
    xs, ys = ([Fraction(value) for value in frame[name]] for name in "xy")
    xs, ys = (np.array(own) - sum(own) / 600 for own in (xs, ys))
    slope = xs @ ys / (xs @ xs)
    return frame, float(slope), float((ys @ ys - slope * (xs @ ys)) / 600) ** 0.5


@pytest.mark.parametrize("source", ["frame", "batches", "files", "dask", "update", "merge"])
def test_large_values_stay_accurate_however_they_are_read(source, large_values, tmp_path):
    (frame, slope, sd), model = large_values, dn.Network("x -> y", numeric=["x", "y"])
    parts, data, whole = [frame[:100], frame[100:350], frame[350:]], frame, dn.fit(model, frame)
    if source in ("batches", "files"):
        for i, part in enumerate(parts):
            part.to_csv(tmp_path / f"{i}.csv", index=False)
        data = tmp_path
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    if source in ("update", "merge"):
        posterior = dn.fit(model, parts[0])
        whole = dn.fit(posterior.model, frame)
        for part in parts[1:]:
            posterior = reloaded(posterior, tmp_path)
            posterior = posterior.update(part) if source == "update" else posterior.merge(dn.fit(model, part))
    else:
        with small_batches(block_bytes=1000) if source == "batches" else nullcontext():
            posterior, found = dn.fit(model, data), dn.estimate(model, data).coefficients("y")["value"]
        assert found[["x", "sd"]].tolist() == pytest.approx([slope, sd], rel=1e-10)
    assert_same(posterior, whole, "xy", rel=1e-7)
