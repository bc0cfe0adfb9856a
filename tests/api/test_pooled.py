"""The public calls on posteriors whose tables the default prior has pooled."""

import tracemalloc
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.comparison.sampled import LIMIT, distance_between

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("error:.*(converged|diverged|disagree)"),
]

MODEL = dn.Network("A -> Y, B -> Y, Y -> C", {"A": range(3), **dict.fromkeys("BYC", range(2))})


def cases(seed=0, n=150):
    rng = np.random.default_rng(seed)
    a = rng.integers(3, size=n)
    b = rng.integers(2, size=n)
    y = rng.logistic(size=n) < a + b - 2
    return pd.DataFrame({"A": a, "B": b, "Y": 1 * y, "C": 1 * (rng.logistic(size=n) < 3 * y - 1.5)})


def with_gaps(data):
    return data.mask(np.random.default_rng(1).random(data.shape) < 0.1)


def items(n=200):
    rng = np.random.default_rng(0)
    z, b = rng.integers(2, size=(2, n))
    log_odds = {"Y": 3 * z + b - 2, "A": 4 * z - 2, "C": 4 * z - 2, "D": 4 * z - 2}
    return pd.DataFrame({name: 1 * (rng.logistic(size=n) < own) for name, own in log_odds.items()}).assign(
        B=b
    )


class Study(NamedTuple):
    model: Any
    data: pd.DataFrame
    reading: dict[str, Any] = {}  # noqa: RUF012


HIDDEN = dn.Network("Z -> A, Z -> C, Z -> D, Z -> Y, B -> Y", {"Z": 2}, hidden=["Z"])
STUDIES = {
    "complete": Study(MODEL, cases()),
    "gaps": Study(MODEL, with_gaps(cases())),
    "gaps elsewhere": Study(
        dn.Network("A -> Y, B -> Y, C -> D"), cases().assign(C=with_gaps(cases()).C, D=cases(1).Y)
    ),
    "hidden parent": Study(HIDDEN, items()),
    "tie": Study(
        dn.Network("A -> Y, B -> Y, A -> C, B -> C", tied=[["Y", "C"]]), cases().assign(C=cases(1).Y)
    ),
    "survey with gaps": Study(
        MODEL, with_gaps(cases()).assign(w=np.linspace(50, 150, 150)), {"sampling_weights": "w"}
    ),
    "covariates": Study(
        dn.Network("A -> Y, B -> Y, Y -> x, C -> x, D -> x"),
        cases().assign(x=np.linspace(0, 1, 150), C=cases(1).Y, D=cases(1).C),
    ),
}


@cache
def fitted(name):
    model, data, reading = STUDIES[name]
    return dn.fit(model, data, seed=1, **reading)


@pytest.mark.parametrize("name", STUDIES)
def test_answers_agree_with_one_another_and_none_claims_to_be_exact(name):
    post, data = fitted(name), STUDIES[name].data
    assert "Hierarchical for 'Y'" in repr(post)
    assert (post.converged, post.is_exact) == (True, False)
    answer = post.query("Y=1 | A=1, B=1")
    beliefs = post.beliefs("A=1, B=1", variables=["Y"])
    predicted = post.predict(data[:1].mask(data[:1].notna()).assign(A=1, B=1), "Y", interval=0.95)
    assert beliefs.loc[("Y", "1"), ["predictive", "lower", "upper"]].tolist() == pytest.approx(
        [answer.predictive, *answer.interval()]
    )
    assert predicted["1"].item() == pytest.approx(answer.predictive)
    assert answer.mean == pytest.approx(answer.predictive, abs=4 * answer.sd / 400**0.5)
    frames = [
        beliefs,
        predicted,
        post.predict(data[:5], "Y"),
        post.table("Y"),
        post.information("Y", among=["A"]),
    ]
    assert not any(frame.attrs["is_exact"] for frame in frames)
    assert not answer.is_exact
    assert not post.most_probable(over=["Y"])[0].is_exact
    assert "Y" in str(answer.explain())
    assert post.impute(data, n=1, seed=1)[0].notna().all(axis=None)
    assert post.mean_network().probability("Y=1 | A=1, B=1") == pytest.approx(answer.mean, abs=answer.sd / 4)


def test_a_table_shows_the_intervals_of_its_answers():
    post = fitted("complete")
    shown = post.table("Y").loc[("1", "1", "1"), ["lower", "upper"]]
    assert shown.tolist() == pytest.approx(post.query("Y=1 | A=1, B=1").interval())
    assert post.query("A=1").is_exact


@pytest.mark.parametrize("name", STUDIES)
def test_it_is_stored_reported_and_exported(name, tmp_path):
    post = fitted(name)
    post.save(tmp_path / "p.nc")
    assert repr(dn.load(tmp_path / "p.nc")) == repr(post)
    (tmp_path / "p.cases.nc").unlink(missing_ok=True)
    alone = dn.load(tmp_path / "p.nc")
    assert alone.table("Y").equals(post.table("Y"))
    assert np.array_equal(alone.query("Y=1 | B=1").draws, post.query("Y=1 | B=1").draws)
    alone.report(tmp_path / "p.html", sensitivity=False, check_fit=False)
    assert "regression on" in (tmp_path / "p.html").read_text()
    assert "</html>" in alone.explore(variables=["Y"]).html
    assert "strength of Y" in str(alone.to_arviz(data=False).posterior["shared"].coords)
    dn.write_network(post.mean_network(), tmp_path / "m.toml")
    assert dn.read_network(tmp_path / "m.toml").tables["Y"] == pytest.approx(post.mean_network().tables["Y"])


@pytest.mark.parametrize("name", ["complete", "gaps", "gaps elsewhere", "covariates"])
def test_it_is_checked_and_has_an_evidence(name):
    post = fitted(name)
    assert post.check_fit(replicates=100, seed=1).fits in (True, False)
    assert len(post.query("Y=1 | B=1").sensitivity(priors=[dn.Uniform(), None], seed=1).table) == 3
    annealed, rough = (post.log_marginal_likelihood(method=m, seed=1) for m in ("auto", "cheeseman-stutz"))
    assert rough.value == pytest.approx(annealed.value, abs=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda post: post.exponents("Y"),
        lambda post: post.mode_network(),
        lambda post: post.log_density(post.mean_network()),
        lambda post: post.log_marginal_likelihood(method="exact"),
        lambda post: post.log_marginal_likelihood(method="sequential"),
        lambda post: post.merge(dn.fit(MODEL, cases(1), prior=dn.Uniform())),
    ],
)
def test_what_needs_a_closed_form_names_the_uniform_prior(call):
    with pytest.raises(dn.DirinetError, match=r"Uniform\(\)"):
        call(fitted("complete"))


def test_more_cases_give_what_one_fit_would_and_choose_anew_what_to_pool():
    post, more = fitted("complete"), cases(1)
    both = dn.fit(MODEL, pd.concat([cases(), more]), seed=2).table("Y")
    assert post.update(more, seed=2).table("Y").equals(both)
    assert post.merge(dn.fit(MODEL, more), seed=2).table("Y").equals(both)
    faded = pd.concat([cases().assign(n=0.5), more.assign(n=1)])
    assert post.update(more, fade=0.5, seed=2).table("Y").to_numpy() == pytest.approx(
        dn.fit(MODEL, faded, frequency_weights="n", seed=2).table("Y").to_numpy()
    )
    full = post.update(cases(2, 20_000))
    assert (full.is_exact, "Hierarchical" in repr(full)) == (True, False)
    assert not full.update(more, fade=0).is_exact


def test_chains_cross_between_labels_that_the_prior_hardly_tells_apart():
    """The classes are clear, and so are the items' tables. Only the prior of Z says which is the first."""
    data = items(400).query("A + C + D < 2 or index % 3 == 0")
    prior = dn.Prior(overrides={"Z": dn.Dirichlet([2, 1])})
    default, uniform = (
        dn.fit(HIDDEN, data, prior=own, seed=1) for own in (prior, dn.Prior(dn.Uniform(), prior.overrides))
    )
    shares = [(post.query("Z=1").draws > 0.5).mean() for post in (default, uniform)]
    assert shares[0] == pytest.approx(shares[1], abs=4 * (2 * 0.25 / 400) ** 0.5)
    assert 0.6 < shares[0] < 0.9


@pytest.mark.parametrize("is_hidden", [False, True])
def test_transitions_are_pooled(is_hidden, tmp_path):
    steps = np.full((4, 4), 0.1) + 0.6 * np.eye(4)
    known = dn.HMM(
        4, 4, tables={"start": [0.25] * 4, "transition": steps, "emission": 0.025 + 0.9 * np.eye(4)}
    )
    data = known.simulate(60, n=10, seed=1)[["sequence", "symbol"]]
    model = dn.HMM(4) if is_hidden else dn.Dynamic("lag(symbol) -> symbol")
    post = dn.fit(model, data, sequence="sequence", seed=1)
    assert "Hierarchical for" in repr(post)
    stays = post.table("transition" if is_hidden else "symbol")["mean"].to_numpy().reshape(4, 4).diagonal()
    assert stays.mean() == pytest.approx(0.7 if is_hidden else 0.63, abs=0.08)
    post.report(tmp_path / "p.html", sensitivity=False, seed=1)
    assert np.isfinite(post.forecast(data.query("sequence == 1"), steps=2)["mean"]).all()


def large_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(10, size=(500, 4)), columns=list("ABCD"))
    data["Y"] = 1 * (rng.logistic(size=500) < data.A - 4.5)
    return dn.Network({"Y": list("ABCD")}, dict.fromkeys("ABCD", range(10))), data


@pytest.mark.slow
def test_with_gaps_only_the_used_rows_of_a_large_table_are_sampled():
    model, data = large_table()
    with dn.limits(memory_bytes=100_000_000):
        post = dn.fit(model, data.assign(B=data.B.mask(data.index < 10)), seed=1)
    assert post.converged
    assert len(post._solution.sampled.cells) < 2 * (500 + 10 * 10)
    with pytest.warns(dn.DirinetWarning, match="no data"):
        assert post.query("Y=1 | A=9, B=0, C=0, D=0").median > 0.9


def test_a_large_table_is_never_laid_out_for_all_the_draws(tmp_path):
    model, data = large_table()
    fitted("complete").save(tmp_path / "p.nc")
    tracemalloc.start()
    post = dn.fit(model, data, seed=1)
    post.save(tmp_path / "p.nc")
    with pytest.warns(dn.DirinetWarning, match="no data"):
        assert post.query("Y=1 | A=9, B=0, C=0, D=0").median > 0.9
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 4000 / 5


def test_rows_that_no_case_used_may_be_left_out_of_the_sampler(monkeypatch, tmp_path):
    data = with_gaps(cases(n=80).query("A + B < 3")).dropna(subset=["A", "B"])
    whole = dn.fit(MODEL, data, seed=1)
    monkeypatch.setattr("dirinet.learning.samplers.unused_rows._FEWEST_LEFT_OUT", 1)
    dn.fit(MODEL, data, seed=2).save(tmp_path / "p.nc")
    parted = dn.load(tmp_path / "p.nc")
    assert "gibbs: 1 row of Y" in repr(parted.plan)

    def rows(post):
        """An unused row, its neighbour, and a product that shows whether they were drawn together."""
        unused, used = post._solution.theta(np.r_[post._solution.layout.table("Y").cells][[11, 9]])
        return np.reshape([unused, used, unused * used], (3, 4, -1))

    assert distance_between(rows(whole), rows(parted)) < LIMIT
    assert parted.table("Y")["mean"].to_numpy() == pytest.approx(whole.table("Y")["mean"], abs=0.02)
    assert parted.update(data[:5], seed=1).converged
    parted.report(tmp_path / "p.html", check_fit=False, sensitivity=False)
    assert "strength of Y" in str(parted.to_arviz(data=False).posterior["shared"].coords)


@pytest.mark.parametrize("name", ["complete", "gaps"])
def test_it_is_calibrated(name):
    model, data, _ = STUDIES[name]
    assert dn.calibrate(model, data[:40], runs=40, seed=1).verdict == "calibrated"
