"""The HMM itself, Baum-Welch, and what known tables say about sequences."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.engine.sequences import oracle
from tests.engine.sequences.problems import as_data, flat, model_of, random_steps, random_tables
from tests.shared import shared

IDENTITY = dn.Prior(
    dn.Uniform(), {"emission | state=1": dn.Fixed([1, 0]), "emission | state=2": dn.Fixed([0, 1])}
)
WEATHER = {"start": [0.5, 0.5], "transition": [[0.9, 0.1], [0.3, 0.7]], "emission": [[0.8, 0.2], [0.1, 0.9]]}


def weather(**changes):
    return dn.HMM(["dry", "wet"], ["no", "yes"], tables=WEATHER | changes)


@pytest.mark.parametrize("seed", range(5))
def test_geyser_reaches_the_optimum_of_hmmlearn(seed):
    found = dn.estimate(dn.HMM(2), shared("tables/geyser.csv"), symbol="eruption", seed=seed)
    assert found.log_likelihood == pytest.approx(-126.7078, abs=1e-4)
    assert found.model.tables["transition"] == pytest.approx(np.array([[0.1713, 0.8287], [1, 0]]), abs=1e-4)
    assert found.model.tables["emission"][:, 0] == pytest.approx([1, 0.2251], abs=1e-4)
    assert found.bic == pytest.approx(2 * 126.7078 + 5 * np.log(299), abs=1e-3)
    assert (np.diff(found.history) > -1e-9).all()


def test_geyser_with_one_state():
    found = dn.estimate(dn.HMM(1), shared("tables/geyser.csv"), symbol="eruption")
    assert found.log_likelihood == pytest.approx(-193.8023, abs=1e-4)


def test_emissions_fixed_to_the_identity_leave_a_markov_chain():
    post = dn.fit(dn.HMM(2), [[0, 0, 1]], prior=IDENTITY)
    assert post.table("transition")["mean"].tolist() == [0.5] * 4
    assert post.exponents("transition").tolist() == [2, 2, 1, 1]
    with pytest.warns(dn.DirinetWarning, match=r"undetermined in 1 row.*transition \| from=2"):
        found = dn.estimate(dn.HMM(2), [[0, 0, 1]], prior=IDENTITY)
    assert found.undetermined == ("transition | from=2",)
    assert found.model.tables["transition"][0].tolist() == [0.5, 0.5]


def test_known_states_are_counted():
    with pytest.warns(dn.DirinetWarning, match="undetermined"):
        found = dn.estimate(dn.HMM(["S", "T"]), [["u", "u", "v"]], state=[["S", "S", "T"]])
    assert found.model.tables["emission"][0, 0] == 1
    assert found.model.tables["transition"][0, 0] == 0.5


@pytest.mark.parametrize("method", ["ml", "map"])
def test_a_textbook_step_against_every_path(method):
    rng = np.random.default_rng(3)
    tables = random_tables(rng, 3, [4, 2])
    sequences, weights = [random_steps(rng, 3, [4, 2], n) for n in (5, 0, 1, 4, 5)], [1, 2, 3, 0.5, 1]
    start = model_of(tables)
    with pytest.warns(dn.DirinetWarning, match="has not converged"):
        found = dn.estimate(
            dn.HMM(range(3)),
            **as_data(sequences),
            weights=weights,
            start=start,
            method=method,
            prior=dn.Dirichlet(2.5),
            max_iter=1,
            accelerate=False,
        )
    value, counts = oracle.expected_counts(tables, sequences, weights)
    assert dn.log_likelihood(start, **as_data(sequences), weights=weights) == pytest.approx(value)
    for name, table in start._layout.split(flat(start._layout, counts) + 1.5 * (method == "map")).items():
        assert found.model.tables[name] == pytest.approx(table / table.sum(axis=-1, keepdims=True))


@pytest.mark.slow
def test_against_hmmlearn():
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(
        4, n_features=6, n_iter=5, tol=-1, init_params=""
    )
    rng = np.random.default_rng(0)
    tables, lengths = random_tables(rng, 4, [6]), [3000, 1, 250]
    model, sequences = model_of(tables), [rng.integers(6, size=n) for n in lengths]
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (table.copy() for table in tables)
    joined = np.concatenate(sequences)[:, None]
    assert dn.log_likelihood(model, sequences) == pytest.approx(peer.score(joined, lengths), rel=1e-12)
    assert model.smooth(sequences)["probability"].unstack().to_numpy() == pytest.approx(
        peer.predict_proba(joined, lengths)
    )
    paths, (log_joint, _) = model.viterbi(sequences), peer.decode(joined, lengths)
    ours = paths["log_path_probability"].groupby("sequence").first().sum()
    assert ours == pytest.approx(log_joint - peer.score(joined, lengths))
    assert model.stationary()["probability"].to_numpy() == pytest.approx(peer.get_stationary_distribution())
    with pytest.warns(dn.DirinetWarning, match="has not converged"):
        found = dn.estimate(dn.HMM(range(4)), sequences, start=model, max_iter=5, accelerate=False)
    peer.fit(joined, lengths)
    for table, theirs in zip(
        found.model.tables.values(), (peer.startprob_, peer.transmat_, peer.emissionprob_), strict=True
    ):
        assert table == pytest.approx(theirs)


def test_zeros_and_fixed_rows_hold():
    truth = weather(start=[1, 0], transition=[[0.8, 0.2], [0, 1]])
    prior = dn.Prior(dn.Uniform(), {"start": dn.Fixed([1, 0]), "transition | from=wet": dn.Dirichlet([0, 1])})
    found = dn.estimate(dn.HMM(truth.states), truth.simulate(10, n=400, seed=0), prior=prior, seed=0)
    assert found.free_parameters == 3
    assert found.model.tables["start"].tolist() == [1, 0]
    assert found.model.tables["transition"][1].tolist() == [0, 1]
    assert found.model.tables["transition"][0, 0] == pytest.approx(0.8, abs=0.05)


def test_a_start_is_matched_by_name():
    swapped = dn.HMM(["wet", "dry"], ["yes", "no"], tables={name: np.flip(t) for name, t in WEATHER.items()})
    data = [["no", "yes", "yes", "no", "no"]]
    with pytest.warns(dn.DirinetWarning, match="has not converged"):
        found = dn.estimate(dn.HMM(["dry", "wet"], ["no", "yes"]), data, start=swapped, max_iter=0)
    assert found.model == weather()
    with pytest.raises(dn.DirinetError, match="has the states 'wet', 'dry' in the start, but '1', '2', '3'"):
        dn.estimate(dn.HMM(3), data, start=swapped)
    with pytest.raises(
        dn.DirinetError, match="under the start's tables: step 2 of sequence 1 has symbol 'yes'"
    ):
        dn.estimate(dn.HMM(["dry", "wet"]), data, start=weather(emission=[[1, 0], [1, 0]]))


@pytest.mark.parametrize("learn", [dn.fit, dn.estimate, dn.check])
def test_an_impossible_sequence_is_named(learn):
    prior = dn.Prior(IDENTITY, {"transition | from=2": dn.Fixed([0, 1])})
    message = "impossible under the fixed rows.*step 4 of sequence 3 has symbol '0', which cannot occur after"
    with pytest.raises(dn.DirinetError, match=message):
        learn(dn.HMM(2), [[0, 1], [], [0, 1, None, 0]], prior=prior)


def test_an_impossible_sequence_is_named_later_too():
    never_back = weather(transition=[[0.5, 0.5], [0, 1]], emission=np.eye(2))
    for ask in (never_back.filter, never_back.smooth, never_back.viterbi, never_back.forecast):
        with pytest.raises(dn.DirinetError, match="step 2 of sequence 1 has symbol 'no'"):
            ask([["yes", "no"]])
    assert dn.log_likelihood(never_back, [["yes", "no"]]) == -np.inf
    post = dn.fit(
        dn.HMM(2), [[0, 1], [1, 0]], weights=[1, 0], prior=dn.Prior(IDENTITY, {"start": dn.Fixed([1, 0])})
    )
    with pytest.raises(
        dn.DirinetError, match="step 1 of sequence 2 has symbol '1', which cannot occur as a first"
    ):
        post.update([[0], [1]])


def test_empty_and_one_step_sequences():
    model = dn.HMM(["S", "T"], ["u", "v"])
    for nothing in ([], [[]], [[], [None, None]]):
        post = dn.fit(model, nothing)
        assert post.log_marginal_likelihood().value == 0
        assert post.exponents("transition").tolist() == [1] * 4
    with pytest.warns(dn.DirinetWarning, match="says nothing about the transitions"):
        post = dn.fit(model, [["u"], [], ["v"], ["u"]], state=[["S"], [], ["T"], ["S"]])
    assert "3 steps in 4 sequences (1 empty)" in repr(post)
    assert post.exponents("start").tolist() == [3, 2]
    assert post.table("transition").attrs["prior_only"] == ["transition | from=S", "transition | from=T"]
    assert post.smooth().index.get_level_values("sequence").unique().tolist() == [1, 3, 4]
    for ask in (post.filter, post.smooth, post.viterbi, weather().viterbi):
        assert len(ask([[]])) == len(ask([])) == 0
    assert len(post.forecast([])) == 0


@pytest.mark.parametrize(
    ("n_states", "length", "settled"), [(2, 1, 1), (2, 2, 3), (2, 3, None), (3, 3, 7), (3, 5, None)]
)
def test_more_states_than_short_sequences_can_identify(n_states, length, settled):
    """Sequences of n binary symbols have 2^n − 1 degrees of freedom."""
    data = np.random.default_rng(0).integers(2, size=(20, length))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dn.DirinetWarning)
        notes = " ".join(dn.estimate(dn.HMM(n_states), data, restarts=1, max_iter=1, seed=0).notes)
    assert ("not identified" in notes) == bool(settled)
    assert not settled or f"more than {settled} combinations" in notes


def test_forecasts_against_every_path():
    rng = np.random.default_rng(1)
    tables = random_tables(rng, 3, [4, 2])
    sequences = [random_steps(rng, 3, [4, 2], n) for n in (3, 0)]
    found = model_of(tables).forecast(**as_data(sequences), steps=2)["probability"]
    assert len(found) == 2 * 2 * 9
    for (sequence, ahead, variable, value), probability in found.items():
        last = tuple(int(value) if name == variable else None for name in ("state", "c0", "c1"))
        before = sequences[sequence - 1]
        then = oracle.joint(tables, [*before, *[(None, None, None)] * (ahead - 1), last])
        assert probability == pytest.approx(sum(then.values()) / sum(oracle.joint(tables, before).values()))


def test_stationary_distributions():
    def shares(transition, **changes):
        return weather(transition=transition, **changes).stationary()["probability"].tolist()

    assert shares(WEATHER["transition"]) == pytest.approx([0.75, 0.25])
    assert shares([[0, 1], [1, 0]], start=[1, 0]) == pytest.approx([0.5, 0.5])
    assert shares([[0.5, 0.5], [0, 1]]) == pytest.approx([0, 1])
    assert shares([[1, 1e-80], [3e-80, 1]]) == pytest.approx([0.75, 0.25])
    with pytest.warns(dn.DirinetWarning, match="not unique"):
        assert shares(np.eye(2), start=[0.2, 0.8]) == pytest.approx([0.2, 0.8])


def test_the_model_is_a_value():
    by_name = {
        "start": {"wet": 0.5, "dry": 0.5},
        "transition": pd.DataFrame([[0.7, 0.3], [0.1, 0.9]], ["wet", "dry"], ["wet", "dry"]),
        "emission": {"wet": {"yes": 0.9, "no": 0.1}, "dry": [0.8, 0.2]},
    }
    assert weather(**by_name) == weather() == pickle.loads(pickle.dumps(weather())) != weather(start=[1, 0])
    assert isinstance(weather(), dn.Dynamic)
    assert weather().free_parameters == 5
    assert repr(dn.HMM(2, ["a"])) == "HMM(('1', '2'), symbols=('a',))"
    assert "<svg" in weather()._repr_html_()
    drawn = weather().simulate(4, n=2, seed=0, include_hidden=True)
    assert list(drawn) == ["sequence", "step", "state", "symbol"]
    assert weather().viterbi(drawn, state="state")["state"].tolist() == drawn["state"].tolist()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: dn.HMM(0), "number of states.*at least 1"),
        (lambda: dn.HMM(["a", "a"]), "listed twice"),
        (lambda: dn.HMM(2, {}), "needs a name of its own"),
        (lambda: dn.HMM(2, tables=WEATHER), "states of 'symbol' are not known"),
        (lambda: dn.HMM(2, 2, tables={"start": [1, 0]}), "No table is given for 'transition', 'emission'"),
        (lambda: weather(transitions=[]), "Did you mean 'transition'"),
        (lambda: weather(transition=[[1, 0]]), r"'transition' has shape \(1, 2\)"),
        (lambda: weather(emission=[[0.9, 0.9], [1, 0]]), r"'emission \| state=dry' sums to 1.8"),
        (lambda: dn.HMM(2, 2).smooth([[1]]), "has no tables"),
        (lambda: weather().forecast([[]], steps=0), "steps must be a whole number"),
        (lambda: dn.estimate(dn.HMM(1), [[0, 1]]).network, r"in `\.model`"),
        (lambda: dn.score(dn.HMM(2), {"A": [0]}), "needs a network"),
        (lambda: dn.fit("A", {"A": [0]}, symbol="A"), "Unknown option 'symbol'"),
        (
            lambda: dn.fit(
                dn.HMM(2), [[0, 1]], prior=dn.Expert(dn.Network("A", {"A": 1}, tables={"A": [1]}), 1)
            ),
            "from a network",
        ),
    ],
)
def test_refusals(work, message):
    with pytest.raises(dn.DirinetError, match=message):
        work()


def test_a_long_sequence_is_refused_before_its_memory_is_taken():
    with dn.limits(memory_bytes=250_000), pytest.raises(dn.LimitError, match="one sequence's gaps"):
        dn.estimate(dn.HMM(8), [np.arange(5000) % 3])


def test_a_state_labelled_now_and_then_settles_its_transitions():
    truth = dn.Dynamic(
        "lag(z) -> z -> y",
        {"z": [0, 1], "y": [0, 1]},
        tables={"first(z)": [0.5, 0.5], "z": [[0.9, 0.1], [0.2, 0.8]], "y": [[0.9, 0.1], [0.1, 0.9]]},
    )
    steps = truth.simulate(3000, seed=1)[["z", "y"]]
    steps["z"] = steps["z"].where(steps.index % 5 == 0)
    found = dn.estimate(truth.replace(tables=None), steps, seed=1).model.tables["z"]
    assert found == pytest.approx(truth.tables["z"], abs=0.06)  # four standard errors of the rarer row
