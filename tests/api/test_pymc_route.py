"""`fit(method="pymc")`. tests/comparison has the stated models against the closed forms."""

import json

import numpy as np
import pytest
import xarray as xr

import dirinet as dn
from dirinet.learning import stated
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, WITH_GAPS, rows
from tests.models.helpers import LIMIT, worst_moment_error


@pytest.fixture
def scripted(monkeypatch):
    """Put exact draws in the place of `pm.sample`'s, each run spoilt by the next of `faults`."""

    def script(model, data, *faults, **options):
        asked = []

        def sample(_, rng, sampling):
            asked.append((sampling.draws, sampling.target_accept))
            tree = dn.fit(model, data, draws=sampling.draws, seed=rng, **options).to_arviz(data=False)
            return faults[len(asked) - 1](tree) if len(asked) <= len(faults) else tree

        monkeypatch.setattr(stated, "quiet_sample", sample)
        return asked

    return script


def diverged(tree):
    shape = tree.posterior["P(H)"].shape[:2]
    tree["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), np.ones(shape, bool))})
    return tree


def sticky(tree):
    draws = tree.posterior["P(H)"].values
    draws[:] = draws[:, np.arange(draws.shape[1]) // 100]
    return tree


def test_it_gives_the_exact_posterior_and_says_what_made_it(tmp_path):
    post, exact = dn.fit(HEALTH, WITH_GAPS, method="pymc", seed=1), dn.fit(HEALTH, WITH_GAPS)
    assert (post.converged, post.is_exact) == (True, False)
    assert worst_moment_error(post._solution.sampled, exact._solution) < LIMIT
    post.save(tmp_path / "a.nc")
    (block,) = (loaded := dn.load(tmp_path / "a.nc")).plan
    assert block.method == "pymc"
    assert "pm.sample on the compact model, by nutpie's NUTS" in block.reason
    assert {"diverging", "energy", "lp", "tree_depth"} < set(loaded.to_arviz(data=False)["sample_stats"])
    loaded.report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "PyMC: pm.sample on the compact model" in page
    assert "BFMI" in page


def test_the_commands_fit_and_update_by_it(run, scripted):
    COMPLETE.to_csv("cases.csv", index=False)
    asked = scripted(HEALTH, COMPLETE)
    status, out, _ = run("fit", "H -> S, H -> E", "cases.csv", "--method", "pymc", "-o", "a.nc", "--seed", 1)
    assert (status, "Plan: pymc for" in out) == (0, True)
    status, out, _ = run("update", "a.nc", "cases.csv", "--seed", 1, "--json")
    assert (status, json.loads(out)["data"]["cases"], len(asked)) == (0, 10, 2)
    assert "pm.sample" in out
    status, _, err = run("calibrate", "H -> S, H -> E", "cases.csv", "--method", "pymc")
    assert (status, "each run would compile a model of its own" in err) == (2, True)


@pytest.mark.slow
def test_an_update_of_a_saved_posterior_samples_the_old_cases_too(tmp_path):
    dn.fit(HEALTH, WITH_GAPS[:3], prior=FINITE).save(tmp_path / "a.nc")
    post = dn.load(tmp_path / "a.nc").update(WITH_GAPS[3:], method="pymc", seed=1)
    assert "by PyMC's Metropolis steps" in post.plan[-1].reason
    drawn = post._solution.sampled
    assert worst_moment_error(drawn, dn.fit(HEALTH, WITH_GAPS, prior=FINITE)._solution) < LIMIT
    assert worst_moment_error(drawn, dn.fit(HEALTH, WITH_GAPS[3:], prior=FINITE)._solution) > LIMIT


@pytest.mark.slow
def test_a_poor_run_is_made_again_with_smaller_steps_and_then_with_more(scripted):
    asked = scripted(HEALTH, COMPLETE, diverged, sticky)
    post = dn.fit(HEALTH, COMPLETE, method="pymc", seed=1)
    assert asked == [(1000, 0.9), (1000, 0.99), (4000, 0.99)]
    assert (post.converged, len(post.query("H=T").draws)) == (True, 4000)
    assert "one step in 4 is kept" in post.plan[0].reason


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [(diverged, {"target_accept": 0.8}, "NUTS diverged"), (sticky, {"draws": 1000}, "have not converged")],
)
def test_settings_that_were_asked_for_are_kept_to(scripted, fault, options, message):
    asked = scripted(HEALTH, COMPLETE, fault)
    with pytest.warns(dn.DirinetWarning, match=message):
        assert not dn.fit(HEALTH, COMPLETE, method="pymc", seed=1, **options).converged
    assert len(asked) == 1


@pytest.mark.slow
def test_chains_that_all_miss_a_labelling_have_not_converged(scripted):
    """Aligned draws have one labelling. A prior that barely prefers one leaves weight on the other."""
    data = rows("TTT " * 12 + "FFF " * 3, "ABC")
    scripted(THREE_ITEMS, data)
    assert dn.fit(THREE_ITEMS, data, method="pymc", seed=1).converged
    tilted = dn.Prior(dn.Uniform(), {"Z": dn.Dirichlet([1.1, 1])})
    with pytest.warns(dn.DirinetWarning, match="ways of labelling"):
        assert not dn.fit(THREE_ITEMS, data, prior=tilted, method="pymc", seed=1).converged


@pytest.mark.parametrize("part", [lambda draws: draws[:3], lambda draws: draws.where(draws.chain < 3)])
def test_ctrl_c_is_passed_on_where_pymc_returns_a_part_of_the_chains(monkeypatch, part):
    draws = xr.DataArray(np.ones((4, 1000)), {"chain": range(4), "draw": range(1000)})
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset({"rows_of_2": part(draws)})})
    monkeypatch.setattr(stated.pm, "sample", lambda **_: tree)
    with pytest.raises(KeyboardInterrupt):
        dn.fit(HEALTH, COMPLETE, method="pymc")


def test_what_needs_no_sampler_or_too_much_memory_compiles_nothing(monkeypatch):
    monkeypatch.delattr(stated.pm, "sample")
    known = dn.Prior(dn.Uniform(), dict.fromkeys("HSE", dn.Fixed([0.5, 0.5])))
    assert [block.method for block in dn.fit(HEALTH, COMPLETE, prior=known, method="pymc").plan] == ["fixed"]
    with pytest.raises(dn.LimitError, match="4,000,000,000 draws needs"):
        dn.fit(HEALTH, COMPLETE, method="pymc", draws=10**9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data", "prior"),
    [
        (HEALTH, WITH_GAPS, dn.Prior(dn.Uniform(), {"H": dn.Candidates([[1, 0], [0.5, 0.5]])})),
        (HEALTH, WITH_GAPS, dn.Prior(dn.Uniform(), {"E | H=T": dn.Dirichlet([1, 0])})),
        (HEALTH, WITH_GAPS, dn.Hierarchical(strength=10, spread=0.5)),
        (dn.HMM(2), [list("aabcc"), list("cca"), list("ab")], None),
    ],
)
def test_it_agrees_on_other_kinds_of_prior_and_model(model, data, prior):
    result = dn.check(model, data, prior=prior, pymc=True, seed=1)
    assert (result.verdict, len(result.table.loc["pymc"]) > 5) == ("agree", True)
