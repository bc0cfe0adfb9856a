"""What is made to be sent holds no individual case and no path."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.formats import cases_file, posterior_file

MODEL = dn.Network("arm -> y, x -> y")
ODD = 7.654321


def patients(seed=1, gaps=True):
    rng = np.random.default_rng(seed)
    cases = pd.DataFrame(
        {"arm": rng.integers(2, size=60), "x": rng.normal(size=60), "y": rng.normal(size=60)}
    )
    cases.loc[0, "y"] = ODD
    return cases.assign(x=cases.x.mask(np.arange(60) % 10 == 0)) if gaps else cases


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    path = tmp_path_factory.mktemp("private_folder") / "private_name.csv"
    patients().to_csv(path, index=False)
    return dn.fit(MODEL, path, seed=1)


def test_the_posterior_holds_no_case_and_still_answers(post, tmp_path):
    post.save(tmp_path / "study.nc")
    sent, kept = ((tmp_path / name).read_bytes() for name in ("study.nc", "study.cases.nc"))
    assert np.float64(ODD).tobytes() in kept
    assert np.float64(ODD).tobytes() not in sent
    assert b"private" not in sent + kept
    effect = dn.load(tmp_path / "study.nc").effect("y", {"arm": (1, 0)}).table()
    (tmp_path / "study.cases.nc").unlink()
    alone = dn.load(tmp_path / "study.nc")
    assert alone.coefficients("y").equals(post.coefficients("y"))
    assert alone.table("arm").equals(post.table("arm"))
    assert alone.query("y>1 | arm=1").interval() == post.query("y>1 | arm=1").interval()
    assert alone.predict(patients(), "y").equals(post.predict(patients(), "y"))
    assert alone.effect("y", {"arm": (1, 0)}, data=patients()).table().equals(effect)
    assert alone.check_fit(patients(), seed=1).notes == post.check_fit(seed=1).notes
    for work in (
        lambda: alone.update(patients(2)),
        lambda: post.merge(alone),
        lambda: alone.effect("y", {"arm": (1, 0)}),
        alone.check_fit,
        alone.log_marginal_likelihood,
        alone.query("y>1 | arm=1").sensitivity,
    ):
        with pytest.raises(dn.DirinetError, match=r"'study.cases.nc', which is not beside it"):
            work()


@pytest.mark.parametrize("kind", ["hidden", "gaps", "over time"])
def test_every_kind_of_posterior_reports_without_its_cases(kind, tmp_path):
    cases = pd.DataFrame(np.random.default_rng(1).integers(2, size=(40, 3)), columns=list("abc"))
    model, data = {
        "hidden": (dn.Network("K -> a, K -> b, K -> c", {"K": 2}, ["K"]), cases),
        "gaps": ("a -> b, b -> c", cases.mask(np.eye(40, 3) > 0)),
        "over time": (dn.HMM(2), cases[["a"]]),
    }[kind]
    post = dn.fit(model, data, seed=1)
    post.save(tmp_path / "p.nc")
    (tmp_path / "p.cases.nc").rename(tmp_path / "away")
    alone = dn.load(tmp_path / "p.nc")
    alone.report(tmp_path / "p.html", questions=[] if kind == "over time" else ["b=1 | c=1"])
    assert "p.cases.nc" in (tmp_path / "p.html").read_text()
    assert alone.to_arviz().posterior.equals(post.to_arviz().posterior)
    if kind == "over time":
        assert alone.smooth(data).equals(post.smooth(data))
    else:
        assert alone.beliefs({"c": 1}).equals(post.beliefs({"c": 1}))
    alone.save(tmp_path / "p.nc")
    (tmp_path / "away").rename(tmp_path / "p.cases.nc")
    assert len(dn.load(tmp_path / "p.nc")._fitted.problem.data.pieces) == len(
        post._fitted.problem.data.pieces
    )


def test_a_report_lists_cases_only_when_asked(post, run):
    post.save("study.nc")
    for command in (["report", "study.nc", "-o"], ["effect", "study.nc", "y", "arm=1,0", "--report"]):
        for flags in ([], ["--cases"]):
            assert run(*command, "a.html", *flags)[0] == 0
            page = Path("a.html").read_text()
            assert ("y=7.654" in page, "surprising cases" in page) == (bool(flags), bool(flags))
    post.report("a.html")
    assert "private" not in Path("a.html").read_text()


def test_a_posterior_is_never_matched_with_another_fits_cases(tmp_path):
    for seed in (1, 2):
        dn.fit(MODEL, patients(seed, gaps=False)).save(tmp_path / f"{seed}.nc")
    shutil.copy(tmp_path / "2.cases.nc", tmp_path / "1.cases.nc")
    with pytest.raises(dn.DirinetError, match="belongs to another fit"):
        dn.load(tmp_path / "1.nc").effect("y", {"arm": (1, 0)})
    with pytest.raises(dn.DirinetError, match="Open the posterior beside it"):
        dn.load(tmp_path / "1.cases.nc")
    dn.fit("arm", patients()).save(tmp_path / "2.nc")
    assert not (tmp_path / "2.cases.nc").exists()
    (tmp_path / "2.nc").rename(tmp_path / "3.cases.nc")
    with pytest.raises(dn.DirinetError, match="which holds something else"):
        dn.fit(MODEL, patients(gaps=False)).save(tmp_path / "3.nc")


@pytest.mark.parametrize("failing", ["cases", "posterior", "last step"])
def test_a_failure_loses_neither_file(failing, tmp_path, monkeypatch):
    old, new = (dn.fit(MODEL, patients(seed, gaps=False)) for seed in (1, 2))
    old.save(path := tmp_path / "p.nc")
    os.chmod(tmp_path / "p.cases.nc", 0o600)

    def fail(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        if failing == "last step":
            move = Path.replace
            patch.setattr(Path, "replace", lambda a, b: fail() if b.name == "p.cases.nc" else move(a, b))
        else:
            patch.setattr(cases_file if failing == "cases" else posterior_file, "write_stored", fail)
        with pytest.raises(KeyboardInterrupt):
            new.save(path)
    expected = new if failing == "last step" else old
    np.testing.assert_array_equal(dn.load(path)._fitted.cases.numbers, expected._fitted.cases.numbers)
    old.save(path)
    assert sorted(os.listdir(tmp_path)) == ["p.cases.nc", "p.nc"]
    assert (tmp_path / "p.cases.nc").stat().st_mode & 0o777 == 0o600
