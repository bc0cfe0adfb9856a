import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dirinet as dn
from dirinet.engine.data import adaptive
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, WITH_GAPS, rows

STORED = Path(__file__).parents[1] / "stored"
"""Files written by released versions. They are never rewritten; a new format adds its own."""


@pytest.mark.parametrize("path", sorted(STORED.glob("*.nc")), ids=lambda path: path.stem)
def test_stored_posteriors_open_whole(path, tmp_path):
    posterior, expected = dn.load(path), json.loads((STORED / "expected.json").read_text())[path.stem]
    assert [block.method for block in posterior.plan] == expected["plan"]
    for name, values in expected["tables"].items():
        assert posterior.table(name).to_numpy() == pytest.approx(np.array(values), abs=1e-6)
    assert expected["data"] in repr(posterior)
    posterior.save(tmp_path / "again.nc")
    assert (
        dn.load(tmp_path / "again.nc")
        .to_arviz(by="cell", data=False)
        .equals(posterior.to_arviz(by="cell", data=False))
    )


@pytest.mark.parametrize("name", ["format1_mixture", "format1_gibbs", "format1_nuts"])
def test_stored_posteriors_hold_what_an_update_needs(name):
    updated = dn.load(STORED / f"{name}.nc").update(COMPLETE, method="exact")
    assert updated.table("S").equals(dn.fit(HEALTH, WITH_GAPS).update(COMPLETE).table("S"))


def _shape_of(model):
    """A posterior keeps the default priors of its day, which a model file leaves to the reader."""
    nodes = {
        name: (
            node.tag,
            {
                k: v
                for k, v in node.options.items()
                if k not in ("conjugate", "default", "sparse", "slope_sd")
            },
        )
        for name, node in model.nodes.items()
    }
    return type(model), nodes, model.tied, model.covariates


@pytest.mark.parametrize(
    "path",
    [path.with_suffix(".nc") for path in sorted(STORED.glob("format[23]/*.toml"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_stored_nodes_ties_and_sequences_give_their_recorded_answers(path, monkeypatch):
    """Beside each posterior lie its data, and the model file of its mean. Likelihoods were recorded by fixed
    points of quadrature, which are up to 4e-4 from the truth that adaptive ones find."""
    is_coarse = adaptive._is_coarse
    monkeypatch.setattr(adaptive, "_is_coarse", lambda *given: [own & False for own in is_coarse(*given)])
    posterior, expected = dn.load(path), json.loads(path.with_name("expected.json").read_text())[path.stem]
    assert [block.method for block in posterior.plan] == expected["plan"]
    for summary, key in ((posterior.table, "tables"), (posterior.coefficients, "coefficients")):
        for name, values in expected[key].items():
            assert summary(name).to_numpy() == pytest.approx(np.array(values), rel=1e-6)
    model, recorded = dn.read_network(path.with_suffix(".toml")), pytest.approx(expected["log_likelihood"])
    assert _shape_of(model) == _shape_of(posterior.model)
    assert dn.log_likelihood(model, path.with_suffix(".csv")) == recorded
    assert (
        posterior._fitted.problem.data.expected_counts(model._point)[0] == recorded
    )  # what `update` adds to


@pytest.mark.parametrize(
    ("model", "data", "prior"),
    [
        (HEALTH, COMPLETE, dn.BDeu(2)),
        (HEALTH, WITH_GAPS, FINITE),
        (THREE_ITEMS, rows("000 001 111", "ABC"), None),
    ],
)
def test_a_round_trip_keeps_everything_even_the_draws(tmp_path, model, data, prior):
    before = dn.fit(model, data, prior=prior)
    before.save(tmp_path / "p.nc")
    after = dn.load(tmp_path / "p.nc")
    assert (after.model, repr(after)) == (before.model, repr(before))
    assert after.log_marginal_likelihood() == before.log_marginal_likelihood()
    np.testing.assert_array_equal(after._solution.log_theta(), before._solution.log_theta())


def test_a_lone_variable_and_the_counts_survive(tmp_path):
    dn.fit("A -> B, Z", rows("xuk " * 9 + "yvk", "ABZ")).save(tmp_path / "p.nc")
    updated = dn.load(tmp_path / "p.nc").update(rows("yvk", "ABZ"))
    assert list(updated.mean_network().tables) == ["A", "B", "Z"]
    assert updated.exponents("A").tolist() == [10, 3]


def test_arviz_opens_the_file_with_any_names(tmp_path):
    import arviz as az

    names = ["draw", "chain", "mean", "M. Work", "a/b", "<b>", "θ", *(f"V{i}" for i in range(93))]
    data = {name: ["x", "y", "y"] for name in names}
    dn.fit([names[:3], *names], data, draws=100, seed=1).save(tmp_path / "p.nc")
    posterior = dn.load(tmp_path / "p.nc")
    assert list(posterior.model.variables) == names
    assert posterior.table("mean").index.names == ["chain", "mean"]
    with az.from_netcdf(tmp_path / "p.nc") as tree:
        draws = tree.posterior["theta"].sel(cell="a/b=y").to_numpy().ravel()
        assert draws == pytest.approx(posterior.query({"a/b": "y"}).draws)
        assert len(az.summary(tree, kind="stats")) == 204


@pytest.fixture
def saved(tmp_path):
    dn.fit(HEALTH, WITH_GAPS, draws=10, seed=1).save(tmp_path / "p.nc")
    return tmp_path / "p.nc"


def test_files_that_cannot_be_opened_say_why(saved):
    whole = saved.read_bytes()
    with h5py.File(saved, "r+") as file:
        file.attrs["dirinet_format"] = 99
    with pytest.raises(dn.DirinetError, match=r"newer dirinet, in format 99.*Upgrade"):
        dn.load(saved)
    at = whole.index(b'"prior_name"')
    for content, message in [
        (whole[:5], "truncated or damaged"),
        (whole[: len(whole) // 2], "truncated or damaged"),
        (whole[:-1], "truncated or damaged"),
        (whole[:at] + whole[at:].replace(b"Uniform", b"Unifarm", 1), "truncated or damaged"),
        (b"", "not a posterior saved by dirinet"),
        (b"A,B\n1,2\n", "not a posterior saved by dirinet"),
        (xr.Dataset({"x": ("i", [1])}).to_netcdf(engine="h5netcdf"), "not a posterior saved by dirinet"),
    ]:
        saved.write_bytes(content)
        with pytest.raises(dn.DirinetError, match=message):
            dn.load(saved)
    with pytest.raises(dn.DirinetError, match="No such file"):
        dn.load(saved.with_name("absent.nc"))


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(28, "No space"), dn.DirinetError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_whole(saved, monkeypatch, fault, raised):
    before = saved.read_bytes()

    def half_written(path, content):
        with path.open("wb") as stream:
            stream.write(content[:1000])
        raise fault

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(raised):
        dn.fit(HEALTH, COMPLETE).save(saved)
    assert (saved.read_bytes(), sorted(os.listdir(saved.parent))) == (before, ["p.cases.nc", "p.nc"])


@pytest.mark.parametrize("name", ["gaps", "covariates"])
def test_a_stored_pair_is_matched_and_its_posterior_opens_alone(name, tmp_path):
    path = STORED / "format3" / f"{name}.nc"
    rows = pd.read_csv(path.with_suffix(".csv"))
    paired, alone = dn.load(path), dn.load(shutil.copy(path, tmp_path))
    assert len(paired._fitted.cases) == len(rows)
    assert repr(alone.mean_network()) == repr(paired.mean_network())
    with pytest.raises(dn.DirinetError, match=rf"{name}\.cases\.nc"):
        alone.update(rows)
