import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.examples import COMPLETE, FINITE, HEALTH, rows
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def main_effects(posterior, answer, names):
    """Each row's share of the variance, by regressing the answer's draws on that row's draws."""
    solution, layout = posterior._solution, posterior._solution.layout
    number = {layout.describe_row(row): row for row in range(layout.n_rows)}
    shares = []
    for name in names:
        theta = solution.theta(np.arange(*layout.row_starts[number[name] :][:2]))
        fitted = theta.T @ np.linalg.lstsq(theta.T, answer.draws)[0]
        shares.append(fitted.var() / answer.draws.var())
    return np.array(shares)


def test_shares_worked_by_hand():
    # P(S=T) = h·a + (1−h)·b, with h ~ Beta(3, 4), a ~ Beta(1, 3) and b ~ Beta(2, 3).
    explanation = dn.fit(HEALTH, COMPLETE).query("S=T").explain()
    parts = {"S | H=F": (4 / 7) ** 2 * 6 / 150, "S | H=T": (3 / 7) ** 2 * 3 / 80, "H": 0.15**2 * 12 / 392}
    assert list(explanation.table.index) == list(parts)
    assert explanation.table["share"].tolist() == pytest.approx(
        [p / sum(parts.values()) for p in parts.values()]
    )
    assert explanation.table["cases"].tolist() == [3, 2, 5]
    assert "collect cases with H=F in which S is observed" in str(explanation)


def test_shares_match_draws_and_those_of_the_wrong_answer_do_not():
    asia = dn.read_network(shared("networks/asia.bif"))
    posterior = dn.fit(asia, asia.simulate(20_000, seed=1), prior=dn.Uniform(), draws=10_000, seed=1)
    answer = posterior.query("lung=yes | xray=yes, smoke=yes") / posterior.query("lung=yes | dysp=yes")
    explanation = answer.explain()
    shares = explanation.table["share"]
    # The standard error of an R² is 2 √R² (1 − R²) / √draws; each fitted cell also adds 1 / draws to it.
    allowed = (
        4 * 2 * np.sqrt(shares) * (1 - shares) / 200 + 12 / 40_000 + shares * (1 - explanation.explained)
    )
    assert explanation.explained > 0.99
    assert (np.abs(main_effects(posterior, answer, shares.index) - shares) < allowed).all()
    other = posterior.query("lung=yes | xray=yes, smoke=yes")
    assert (np.abs(main_effects(posterior, other, shares.index) - shares) > allowed).any()


def test_finite_rows_have_their_variance_and_fixed_rows_none():
    posterior = dn.fit(HEALTH, COMPLETE, prior=FINITE)
    h, s = posterior.table("H").loc["T"], posterior.table("S").loc["F", "T"]
    parts = {"H": ((0.1 - s["mean"]) * h["sd"]) ** 2, "S | H=F": ((1 - h["mean"]) * s["sd"]) ** 2}
    shares = posterior.query("S=T").explain().table["share"].to_dict()
    assert shares == pytest.approx({row: part / sum(parts.values()) for row, part in parts.items()})


def test_rows_that_gaps_tie_together_share_their_covariance():
    posterior = dn.fit(HEALTH, rows("TTT FFF TFT " + "?TT ?FT ?FF " * 4, "HSE"), draws=5000, seed=1)
    first, second = posterior.query("S=T | H=T"), posterior.query("S=T | H=F")
    covariance = np.cov(first.draws, 2 * second.draws)
    assert covariance[0, 1] < -0.1 * np.sqrt(covariance[0, 0] * covariance[1, 1])
    shares = (first + 2 * second).explain().table["share"]
    assert shares[["S | H=T", "S | H=F"]].tolist() == pytest.approx(covariance.sum(axis=1) / covariance.sum())


def test_a_poor_approximation_says_so():
    posterior = dn.fit(HEALTH, COMPLETE, seed=1)
    explanation = ((posterior.query("H=T") - 0.43) ** 2).explain()
    assert explanation.explained < 0.2
    assert "rough guide" in explanation.notes[0]


def test_answers_with_nothing_to_explain():
    posterior = dn.fit(HEALTH, COMPLETE, prior=FINITE, seed=1)
    for answer in (posterior.query("S=T | H=T"), posterior.query("S=T") + posterior.query("S=F")):
        assert answer.explain().table.empty
        assert "is certain" in str(answer.explain())
    with pytest.raises(dn.DirinetError, match="not finite at the posterior mean"):
        (1 / posterior.query("H=T | H=F")).explain()


def test_it_displays_and_plots_names_as_text():
    data = rows("ab ab ba", ["<b>", r"$\x$"])
    explanation = dn.fit([("<b>", r"$\x$")], data).query({r"$\x$": "a"}).explain()
    assert "&lt;b&gt;" in explanation._repr_html_()
    assert "<b>" not in explanation._repr_html_()
    assert explanation.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_number_rests_on_the_cases_that_show_it():
    frame = pd.DataFrame({"y": [*np.random.default_rng(0).normal(size=30), *[np.nan] * 10], "a": [0, 1] * 20})
    post = dn.fit(dn.Network("a -> y", nodes={"y": dn.Gaussian()}), frame, seed=1)
    assert "rests on 30 cases" in str(post.expect("y", {"a": 1}).explain())
