"""An answer whose own chains disagree is refused; or noted, if the user fixed the number of draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dirinet as dn

CASES = pd.DataFrame(np.random.default_rng(1).integers(2, size=(200, 4)), columns=list("abcd"))
GAPPY = CASES.assign(b=CASES.b.mask(CASES.index < 20))


def stuck(folder, draws):
    """Saved and loaded, with one chain's table of b elsewhere."""
    fitted = dn.fit("a -> b, c -> d", CASES, method="gibbs", draws=draws, seed=1)._fitted

    def apart(block):
        log_theta, at = block.log_theta.copy(), np.isin(block.cells, fitted.solution.layout.places("b"))
        log_theta[at, 0] = np.log([0.9, 0.1, 0.9, 0.1])[:, None]
        return replace(block, log_theta=log_theta, converged=False, notes=("The chains have not converged.",))

    dn.Posterior(replace(fitted, solution=fitted.solution.with_draws(apart))).save(folder / "p.nc")
    return dn.load(folder / "p.nc")


ABOUT_B = {
    "table": lambda post: post.table("b"),
    "interval": lambda post: post.query("b=1 | a=1").interval(),
    "ratio": lambda post: (post.query("b=1") / post.query("d=1")).median,
    "beliefs": lambda post: post.beliefs(),
    "predict": lambda post: post.predict(CASES, "b"),
    "impute": lambda post: post.impute(GAPPY, seed=1),
    "gap_probabilities": lambda post: post.gap_probabilities(GAPPY),
    "mean_network": lambda post: post.mean_network(),
}


@pytest.mark.parametrize("name", ABOUT_B)
def test_it_is_refused_by_default_and_noted_with_fixed_draws(name, tmp_path):
    with pytest.raises(dn.DirinetError, match="The chains disagree about.*`draws=`"):
        ABOUT_B[name](stuck(tmp_path, None))
    with pytest.warns(dn.DirinetWarning, match="The chains disagree about"):
        ABOUT_B[name](stuck(tmp_path, 1000))


@pytest.mark.filterwarnings("error")
def test_what_the_chains_agree_on_is_given(tmp_path):
    post, share = stuck(tmp_path, None), CASES.d[CASES.c == 1].mean()
    assert post.table("d")["mean"].iloc[-1] == pytest.approx(share, abs=0.01)
    assert post.query("d=1 | c=1").mean == pytest.approx(share, abs=0.01)
    assert post.predict(CASES.assign(c=1), "d")["1"].iloc[0] == pytest.approx(share, abs=0.01)


def test_a_report_leaves_out_tables_that_are_not_known(tmp_path):
    stuck(tmp_path, None).report(tmp_path / "p.html", check_fit=False)
    assert "so the tables are left out" in (tmp_path / "p.html").read_text()
