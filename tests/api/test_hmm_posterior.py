"""The posterior of an HMM, against Pólya's urn over every hidden path."""

import math
import re

import numpy as np
import pytest

import dirinet as dn
from dirinet.learning.samplers.diagnostics import effective_size
from tests.engine.sequences import oracle
from tests.engine.sequences.problems import as_data
from tests.shared import shared

ALPHA = [[1.0, 2.0], [[3.0, 1.0], [0.5, 1.0]], [[2.0, 1.0, 0.5], [0.5, 1.0, 2.0]]]
PRIOR = dn.Prior(
    dn.Uniform(),
    {"start": dn.Dirichlet(ALPHA[0])}
    | {f"transition | from={i}": dn.Dirichlet(row) for i, row in enumerate(ALPHA[1])}
    | {f"emission | state={i}": dn.Dirichlet(row) for i, row in enumerate(ALPHA[2])},
)
MODEL = dn.HMM([0, 1], [0, 1, 2])
SEQUENCES = [[(None, 0), (None, 0), (None, None), (None, 2)], [(None, 1), (1, 2), (None, 2)], [(None, 0)]]
NEW = [(None, 0), (None, 2), (None, 2)]
CELLS = [(0, 0, v) for v in range(2)] + [(t, r, v) for t in (1, 2) for r in range(2) for v in range(t + 1)]
MEANS = np.array([oracle.posterior_mean(ALPHA, SEQUENCES, *cell) for cell in CELLS])


@pytest.fixture(scope="module")
def exact():
    return dn.fit(MODEL, **as_data(SEQUENCES), prior=PRIOR, draws=2500, seed=0)


def means(post):
    return np.concatenate([post.table(name)["mean"] for name in ("start", "transition", "emission")])


def test_the_exact_mixture(exact):
    assert [block.method for block in exact.plan] == ["mixture"]
    assert means(exact) == pytest.approx(MEANS)
    evidence = sum(oracle.bayesian_joint(ALPHA, SEQUENCES).values())
    assert exact.log_marginal_likelihood().value == pytest.approx(math.log(evidence))
    assert exact.mean_network().tables["start"] == pytest.approx(MEANS[:2])


def test_observed_states_give_the_closed_form():
    sequences = [[(0, 0), (0, None), (1, 2), (1, 2)], [(1, 1), (0, 0)]]
    post = dn.fit(MODEL, **as_data(sequences), prior=PRIOR)
    assert [block.method for block in post.plan] == ["dirichlet"]
    assert post.exponents("transition").tolist() == [4, 2, 1.5, 2]
    evidence = math.log(sum(oracle.bayesian_joint(ALPHA, sequences).values()))
    assert post.log_marginal_likelihood().value == pytest.approx(evidence)
    mode = dn.fit(MODEL, **as_data(sequences), prior=dn.Dirichlet(2)).mode_network()
    assert mode.tables["emission"][1] == pytest.approx([1 / 6, 2 / 6, 3 / 6])


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_the_samplers(method):
    """12 cells at 4.5 Monte Carlo errors: a false alarm 1 time in 10,000. Reversing time is caught."""
    post = dn.fit(
        MODEL, **as_data(SEQUENCES), prior=PRIOR, method=method, draws=2000, chains=2, cores=1, seed=0
    )
    draws = post.to_arviz(by="cell", data=False)["posterior"]["theta"].transpose("cell", ...).to_numpy()
    errors = draws.std(axis=(1, 2)) / np.sqrt(effective_size(draws))
    assert [block.method for block in post.plan] == [method]
    assert np.abs((means(post) - MEANS) / errors).max() < 4.5
    backwards = [oracle.posterior_mean(ALPHA, [steps[::-1] for steps in SEQUENCES], *cell) for cell in CELLS]
    assert np.abs((means(post) - backwards) / errors).max() > 4.5


@pytest.mark.slow
def test_check_agrees_and_reports(tmp_path):
    found = dn.check(MODEL, **as_data(SEQUENCES), prior=PRIOR, pymc=False, chains=2, cores=1, seed=0)
    assert found.verdict == "agree"
    assert set(found.table.index.get_level_values("sampler")) == {"gibbs", "nuts"}
    found.report(tmp_path / "check.html")
    assert "A hidden state is known by what it emits" in (tmp_path / "check.html").read_text()


def test_a_posterior_with_every_row_fixed_answers_as_its_tables_do():
    rows = {
        "start": [0.3, 0.7],
        "transition": [0.6, 0.4],
        "emission | state=0": [1, 0, 0],
        "emission": [0.2, 0.3, 0.5],
    }
    prior = dn.Prior(dn.Uniform(), {row: dn.Fixed(p) for row, p in rows.items()})
    post = dn.fit(MODEL, [[0, 0, 2, None, 0]], prior=prior, draws=5)
    assert post.log_marginal_likelihood().value == pytest.approx(math.log(0.44 * 0.68 * 0.2 * 0.68))
    smoothed = post.smooth()
    assert smoothed.loc[1, 1, "0"].tolist() == pytest.approx(
        [0.3 / 0.44, 0.3 / 0.44, 0, 0.3 / 0.44, 0.3 / 0.44]
    )


def test_the_pymc_model_has_the_three_tables():
    model = dn.to_pymc(MODEL, **as_data(SEQUENCES))
    assert model.named_vars_to_dims["P(transition)"] == ("states(from)", "states(to)")
    with pytest.raises(dn.DirinetError, match="plain model is for networks"):
        dn.to_pymc(MODEL, [[0, 1, 2]], form="plain")


def test_labels_are_aligned_on_geyser():
    post = dn.fit(dn.HMM(2), shared("tables/geyser.csv"), symbol="eruption", cores=1, seed=0)
    assert post.converged
    long = post.table("emission").xs("long", level="symbol")
    assert long.loc["1", "lower"] > 0.95
    assert long.loc["2", "lower"] < 0.2251 < long.loc["2", "upper"] < 0.4
    assert post.stationary().loc["1", "lower"] < 1 / 1.8287 < post.stationary().loc["1", "upper"] < 0.65


def test_labels_of_an_exact_mixture_are_aligned():
    post = dn.fit(dn.HMM(2), [[0, 0, 0], [1, 1, 1]], weights=[4, 2], seed=0)
    assert post.is_exact
    assert post.table("emission")["mean"].tolist()[::2] == [
        pytest.approx(0.9, abs=0.1),
        pytest.approx(0.2, abs=0.1),
    ]


def close(frame, key, expected):
    """Within 4.5 Monte Carlo errors."""
    line = frame.loc[key]
    return (
        abs(line["probability"] - expected)
        <= 4.5 * line["sd"] / math.sqrt(frame.attrs["effective_draws"]) + 1e-12
    )


def test_predictions_for_the_fitted_sequences(exact):
    smoothed, by_paths = exact.smooth(), oracle.bayesian_joint(ALPHA, SEQUENCES)
    for i, t in [(i, t) for i, steps in enumerate(SEQUENCES) for t in range(len(steps))]:
        assert close(smoothed, (i + 1, t + 1, "1"), oracle.share(by_paths, lambda p, i=i, t=t: p[i][t] == 1))
    longer = oracle.bayesian_joint(ALPHA, [[*SEQUENCES[0], (None, None), (None, 2)], *SEQUENCES[1:]])
    assert close(
        exact.forecast(steps=2), (1, 2, "symbol", "2"), sum(longer.values()) / sum(by_paths.values())
    )
    given_again = exact.smooth(**as_data(SEQUENCES))
    assert given_again.attrs["seen"]
    assert given_again.equals(smoothed)
    assert not exact.smooth(**as_data(SEQUENCES), seen=False).equals(smoothed)


def test_a_new_sequence_weighs_the_draws(exact):
    """Neither the plain mean over draws nor the answer under the mean tables would pass."""
    filtered, smoothed = exact.filter(**as_data([NEW])), exact.smooth(**as_data([NEW]))
    whole = oracle.bayesian_joint(ALPHA, [*SEQUENCES, NEW])
    for t in range(len(NEW)):
        early = oracle.bayesian_joint(ALPHA, [*SEQUENCES, NEW[: t + 1]])
        assert close(filtered, (1, t + 1, "1"), oracle.share(early, lambda p: p[-1][-1] == 1))
        assert close(smoothed, (1, t + 1, "1"), oracle.share(whole, lambda p, t=t: p[-1][t] == 1))
    longer = oracle.bayesian_joint(ALPHA, [*SEQUENCES, [*NEW, (None, 2)]])
    expected, key = sum(longer.values()) / sum(whole.values()), (1, 1, "symbol", "2")
    forecast, plugged = (source.forecast(**as_data([NEW])) for source in (exact, exact.mean_network()))
    assert close(forecast, key, expected)
    assert not close(forecast.assign(probability=forecast["mean"]), key, expected)
    assert not close(forecast.assign(probability=plugged["probability"]), key, expected)


def test_the_likeliest_path_on_average(exact):
    for data, sequences in (({}, SEQUENCES), (as_data([NEW]), [NEW, *SEQUENCES])):
        by_paths = oracle.bayesian_joint(ALPHA, sequences)
        shares = {q: oracle.share(by_paths, lambda p, q=q: p[0] == q) for q in oracle.paths(2, sequences[0])}
        found = exact.viterbi(**data).loc[1]
        assert tuple(map(int, found["state"])) == max(shares, key=shares.get)
        error = 0.5 / math.sqrt(found.attrs["effective_draws"])
        assert math.exp(found["log_path_probability"].iloc[0]) == pytest.approx(
            max(shares.values()), abs=4.5 * error
        )


def test_intervals_are_those_of_the_draws(exact):
    theta = exact.to_arviz(by="cell", data=False)["posterior"]["theta"].to_numpy().reshape(-1, 12).T
    first = theta[4] / (theta[3] + theta[4])
    line = exact.stationary(prob=0.8).loc["0"]
    assert line[["mean", "lower", "upper"]].tolist() == pytest.approx(
        [first.mean(), *np.quantile(first, [0.1, 0.9])]
    )
    first = theta[0] * theta[8] / (theta[0] * theta[8] + theta[1] * theta[11])
    line = exact.filter([[2]], prob=0.5).loc[1, 1, "0"]
    assert line[["sd", "lower", "upper"]].tolist() == pytest.approx(
        [first.std(), *np.quantile(first, [0.25, 0.75])]
    )


def test_batches_change_nothing(exact, monkeypatch):
    data = {**as_data([NEW, [], *SEQUENCES]), "draws": 50}
    at_once = [ask(**data) for ask in (exact.smooth, exact.viterbi, exact.forecast)]
    monkeypatch.setattr("dirinet.engine.filtering.BYTES_A_VALUE", 4_000_000)  # 300 at once
    for frame, ask in zip(at_once, (exact.smooth, exact.viterbi, exact.forecast), strict=True):
        assert ask(**data).round(12).equals(frame.round(12))


def test_a_long_new_sequence_is_flagged(exact):
    with pytest.warns(dn.DirinetWarning, match=r"rests on about \d of 200 draws"):
        exact.forecast([[0, 2] * 200], draws=200)
    with dn.limits(memory_bytes=10**7), pytest.raises(dn.LimitError, match="fewer `draws`"):
        exact.smooth([[0, 2] * 200])


def test_candidates_that_a_sequence_rules_out_have_no_say():
    rows = {"start": dn.Fixed([1, 0]), "transition | from=1": dn.Candidates([[1, 0], [0.5, 0.5]])}
    rows |= {"emission | state=1": dn.Fixed([1, 0]), "emission | state=2": dn.Fixed([0, 1])}
    post = dn.fit(dn.HMM(2, ["a", "b"]), [["a", "a"]], prior=dn.Prior(dn.Uniform(), rows), seed=0)
    assert post.candidates("transition")["posterior"].tolist() == pytest.approx([2 / 3, 1 / 3])
    found = post.filter([["a", None, "b"]])
    assert found.loc[1, 3, "2"].tolist() == pytest.approx([1, 1, 0, 1, 1])
    assert close(found, (1, 2, "2"), 1 / 6)


def test_update_merge_and_storage(exact, tmp_path):
    first, rest = (dn.fit(MODEL, **as_data(part), prior=PRIOR) for part in (SEQUENCES[:1], SEQUENCES[1:]))
    first.save(tmp_path / "first.nc")
    loaded = dn.load(tmp_path / "first.nc")
    assert (loaded.model, type(loaded.model), repr(loaded)) == (first.model, dn.HMM, repr(first))
    assert loaded.smooth(**as_data(SEQUENCES[:1])).equals(first.smooth())
    for whole in (
        first.merge(rest),
        first.update(**as_data(SEQUENCES[1:])),
        loaded.update(**as_data(SEQUENCES[1:])),
    ):
        assert means(whole) == pytest.approx(MEANS)
        assert "8 steps in 3 sequences; 1 gap" in repr(whole)
    assert first.merge(rest).filter(draws=1).index.equals(exact.filter(draws=1).index)
    assert means(first.update(**as_data(SEQUENCES[1:]), fade=0)) == pytest.approx(means(rest))
    with pytest.raises(dn.DirinetError, match="does not hold its sequences"):
        loaded.smooth()
    with pytest.raises(dn.DirinetError, match="one is of a network and the other of an HMM"):
        first.merge(dn.fit("A", {"A": [0, 1]}))
    with pytest.raises(dn.DirinetError, match="the states of 'emission' are"):
        first.merge(dn.fit(dn.HMM([0, 1]), [[0, 1, 1]]))


def test_annealing_finds_the_marginal_likelihood(exact):
    annealed = exact.log_marginal_likelihood(method="ais", seed=0)
    assert 0 < annealed.error < 0.2
    assert abs(annealed.value - exact.log_marginal_likelihood().value) < 4.5 * annealed.error


def test_the_report(tmp_path):
    states, path = ["<b>", "$a$", "c"], tmp_path / "report.html"
    data = [[("x", "p"), ("y", None), ("x", "q")], [], [("y", "p")]]
    post = dn.fit(dn.HMM(states), data, state=[states, [], [None]], draws=50, seed=0)
    post.report(path, cases=True)
    page = path.read_text()
    assert len(re.findall("data:image/png", page)) >= 2
    assert "3 hidden states, learned from 4 steps in 3 sequences" in page
    assert "&lt;b&gt;" in page
    assert "state <b>" not in page
    post.save(tmp_path / "post.nc")
    dn.load(tmp_path / "post.nc").report(path, cases=True)
    assert "does not hold its sequences" in path.read_text()


def test_methods_for_the_other_kind_are_refused(exact, tmp_path):
    table = {"state": [0]}
    for work in (
        lambda: exact.predict(table, "state"),
        lambda: exact.impute(table),
        lambda: exact.gap_probabilities(table),
    ):
        with pytest.raises(dn.DirinetError, match="needs a network, and the posterior is of an HMM"):
            work()
    with pytest.raises(dn.DirinetError, match="Questions are for networks"):
        exact.report(tmp_path / "report.html", questions=["state=0"])
    with pytest.raises(dn.DirinetError, match="for the posterior of an HMM"):
        dn.fit("state", table).smooth()
    with pytest.raises(dn.DirinetError, match="no data is given"):
        exact.smooth(symbol="y")
