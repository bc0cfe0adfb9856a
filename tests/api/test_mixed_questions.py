"""Questions that read nodes, against a joint density that is written out by hand on a fine grid."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import dirinet as dn
from dirinet.engine.queries import checked_question
from dirinet.questions.mixed import expectations
from dirinet.questions.mixed.targets import Target

NETWORK = dn.Network(
    "a -> x, x -> y, b -> y, a -> b, a -> n, y -> pick",
    dict.fromkeys(("a", "b", "pick"), (0, 1)),
    numeric=["y"],
    nodes={"x": dn.Gaussian(by="a"), "n": dn.Poisson(), "pick": dn.Logistic()},
    tables={
        "a": [0.4, 0.6],
        "b": [[0.7, 0.3], [0.2, 0.8]],
        "x": {"intercept | a=0": -1, "sd | a=0": 0.7, "intercept | a=1": 1, "sd | a=1": 1.1},
        "y": {"intercept": 0.5, "x": 0.6, "b=1": -1, "sd": 0.8},
        "n": {"rate | a=0": 1, "rate | a=1": 3},
        "pick": {"intercept": -0.5, "y": 1.2},
    },
)
GRID = np.arange(-8, 8, 0.04) + 0.02


def expected(of, where=lambda v: 1, known=None, do=()):
    """E[of | where], with the variables in `known` at one value, and without the families in `do`."""
    axes = {"a": [0, 1], "b": [0, 1], "pick": [0, 1], "x": GRID, "y": GRID} | {
        k: [v] for k, v in (known or {}).items()
    }
    counts = axes.pop("n", None)
    v = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))
    factors = {
        "a": np.where(v["a"], 0.6, 0.4),
        "b": stats.bernoulli.pmf(v["b"], np.where(v["a"], 0.8, 0.3)),
        "x": stats.norm.pdf(v["x"], 2 * v["a"] - 1, 0.7 + 0.4 * v["a"]),
        "y": stats.norm.pdf(v["y"], 0.5 + 0.6 * v["x"] - v["b"], 0.8),
        "pick": stats.bernoulli.pmf(v["pick"], special.expit(-0.5 + 1.2 * v["y"])),
        "n": 1 if counts is None else stats.poisson.pmf(counts[0], 1 + 2 * v["a"]),
    }
    density = where(v)
    for name in factors.keys() - set(do):
        density = density * factors[name]
    density = np.broadcast_to(density, [len(axis) for axis in axes.values()])
    return float((density * of(v)).sum() / density.sum())


QUESTIONS = {
    "y<1": ("exact", lambda v: v["y"] < 1),
    "a=1 | y=0.3": ("exact", lambda v: v["a"] == 1, lambda v: 1, {"y": 0.3}),
    "b=0, -1<=x<1 | y=2, n=4": (
        "exact",
        lambda v: (v["b"] == 0) & (abs(v["x"]) < 1),
        lambda v: 1,
        {"y": 2, "n": 4},
    ),
    "a=0 | y>1, do(b=1)": ("exact", lambda v: v["a"] == 0, lambda v: v["y"] > 1, {"b": 1}, ["b"]),
    "y<2 | y>1, b={0: 0.2, 1: 0.6}": (
        "exact",
        lambda v: v["y"] < 2,
        lambda v: (v["y"] > 1) * (0.2 + 0.4 * v["b"]),
    ),
    "n>=2 | x=0": ("exact", lambda v: stats.poisson.sf(1, 1 + 2 * v["a"]), lambda v: 1, {"x": 0}),
    "a=1 | n<2": ("exact", lambda v: v["a"] == 1, lambda v: stats.poisson.cdf(1, 1 + 2 * v["a"])),
    "pick=1 | y=1": ("exact", lambda v: v["pick"], lambda v: 1, {"y": 1}),
    "pick=1 | do(x=2)": ("simulated", lambda v: v["pick"], lambda v: 1, {"x": 2}, ["x"]),
    "x<0, y>0": ("simulated", lambda v: (v["x"] < 0) & (v["y"] > 0)),
    "x>1 | pick=0, n=2": ("simulated", lambda v: v["x"] > 1, lambda v: v["pick"] == 0, {"n": 2}),
    "a=1 | x<1, y>0, b={0: 1, 1: 3}": (
        "simulated",
        lambda v: v["a"],
        lambda v: (v["x"] < 1) * (v["y"] > 0) * (1 + 2 * v["b"]),
    ),
}


def estimates(text, *, simulate=False):
    states, ranges, findings = checked_question(NETWORK, text, None, None)
    plan = expectations.Expectations(findings, [Target(states, ranges)], 20)
    if simulate:
        vars(plan)["_summed"] = None
    return plan.at(NETWORK._layout.theta_of(NETWORK._point)[plan.places, None])


@pytest.mark.parametrize("text", QUESTIONS)
def test_both_routes_match_the_grid(text):
    route, *oracle = QUESTIONS[text]
    truth, chosen, simulated = expected(*oracle), estimates(text), estimates(text, simulate=True)
    assert (chosen.errors is None) == (route == "exact")
    grid_error = 1e-4
    assert abs(simulated.values[0, 0] - truth) < 4 * simulated.errors[0] + grid_error < 0.01
    assert chosen.errors is not None or abs(chosen.values[0, 0] - truth) < grid_error


def test_the_simulation_is_judged_finely_enough_to_show_unweighted_findings(monkeypatch):
    monkeypatch.setattr(expectations.Forward, "_weigh", lambda *_: None)
    text = "x>1 | pick=0, n=2"
    found = estimates(text)
    assert abs(found.values[0, 0] - expected(*QUESTIONS[text][1:])) > 10 * found.errors[0]


def test_a_network_says_when_it_simulates():
    assert NETWORK.expect("y", "x=1, b=1") == pytest.approx(0.1)
    assert NETWORK.expect("x", {"y": 2}) == pytest.approx(expected(lambda v: v["x"], known={"y": 2}))
    with pytest.warns(dn.DirinetWarning, match=r"E\[x \| pick=1\]: Monte Carlo, from [\d,]+ simulated cases"):
        found = NETWORK.expect("x", "pick=1")
    assert found == pytest.approx(expected(lambda v: v["x"], lambda v: v["pick"]), abs=0.01)


def test_beliefs_give_a_number_its_mean_and_spread():
    frame = NETWORK.beliefs("y=1.5", variables=["x", "a", "y", "n", "pick"])
    mean, square, a = (
        expected(of, known={"y": 1.5}) for of in (lambda v: v["x"], lambda v: v["x"] ** 2, lambda v: v["a"])
    )
    chance, rate = special.expit(1.3), 1 + 2 * a
    wanted = [
        mean,
        (square - mean**2) ** 0.5,
        1 - a,
        a,
        1.5,
        0,
        rate,
        (rate + 4 * a * (1 - a)) ** 0.5,
        1 - chance,
        chance,
    ]
    assert frame["probability"].tolist() == pytest.approx(wanted, abs=1e-6)
    assert frame.loc["x"].index.tolist() == ["mean", "sd"]
    assert frame.attrs["is_density"]
    assert frame.attrs["is_exact"]


def test_explanations_and_information_pass_through_nodes():
    joint = {
        (a, b): expected(lambda v, a=a, b=b: (v["a"] == a) & (v["b"] == b), known={"y": -1.0})
        for a, b in itertools.product((0, 1), repeat=2)
    }
    best = NETWORK.most_probable("y=-1", over=["a", "b"], n=4)
    assert [(int(e.states["a"]), int(e.states["b"])) for e in best] == sorted(
        joint, key=joint.get, reverse=True
    )
    assert [e.probability for e in best] == pytest.approx(sorted(joint.values(), reverse=True), abs=1e-6)
    table = np.reshape(list(joint.values()), (2, 2))
    bits = (table * np.log2(table / np.outer(table.sum(axis=1), table.sum(axis=0)))).sum()
    assert NETWORK.information("a", "y=-1", among="b")["bits"].item() == pytest.approx(bits, abs=1e-6)


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(30, 5, 12), "g": rng.choice(["u", "v"], 12)})
    data["y"], data["n"] = 3000 + 20 * data["x"] + rng.normal(0, 300, 12), rng.poisson(4, 12)
    model = dn.Network("x -> y, g -> n", numeric=["x", "y"], nodes={"n": dn.Poisson()})
    return dn.fit(model, data, seed=1, draws=5000), data


@pytest.mark.parametrize("text", ["y<3000 | x=45", "2<n<=5 | g=u", "n=3 | g=v, x=2"])
def test_a_conjugate_predictive_is_the_exact_mean_of_its_draws(regression, text):
    answer = regression[0].query(text)
    assert answer.is_exact
    assert abs(answer.predictive - answer.mean) < 4 * answer.sd / np.sqrt(len(answer.draws))


def test_predictions_of_a_number_are_near_those_of_least_squares(regression):
    import statsmodels.formula.api as smf

    post, data = regression
    found = post.predict({"x": [25, 45], "g": ["u", None], "n": [1, 2]}, "y", interval=0.9)
    theirs = smf.ols("y ~ x", data).fit().get_prediction({"x": [25, 45]}).summary_frame(0.1)
    assert found.attrs["is_exact"]
    assert found["mean"].tolist() == pytest.approx(theirs["mean"].tolist(), rel=0.005)
    for ours, own in (("mean", "mean_ci"), ("new", "obs_ci")):  # the prior on the sd is worth three cases
        ratios = (found[f"{ours} upper"] - found[f"{ours} lower"]) / (
            theirs[f"{own}_upper"] - theirs[f"{own}_lower"]
        )
        assert ratios.between(0.93, 1).all()
    mean = post.expect("y", "x=45")
    assert (mean.is_exact, mean.predictive) == (True, pytest.approx(found["mean"][1]))
    assert mean.interval(0.9) == pytest.approx(
        found.loc[1, ["mean lower", "mean upper"]].tolist(), abs=0.1 * mean.sd
    )
    assert post.query({"y": (None, found["new upper"][1])}, {"x": 45}).predictive == pytest.approx(0.95)


def test_predictions_from_below_match_the_questions(regression):
    post, _ = regression
    found = post.predict({"y": [4200], "g": ["u"], "n": [None]}, "x", interval=0.8)
    mean = post.expect("x", "y=4200")
    assert not found.attrs["is_exact"]
    assert found["mean"][0] == pytest.approx(mean.predictive, abs=4 * mean.sd / np.sqrt(1000))
    inside = post.query({"x": tuple(found.loc[0, ["new lower", "new upper"]])}, "y=4200")
    assert inside.predictive == pytest.approx(0.8, abs=4 * inside.sd / np.sqrt(1000))


def test_imputed_numbers_follow_their_distribution(regression):
    post, _ = regression
    data = pd.DataFrame({"x": [45, 20], "y": [None, 3333], "g": "u", "n": [None, 2]})
    filled = pd.concat(post.impute(data, n=300, seed=1))
    assert filled.loc[1, ["x", "y", "n"]].drop_duplicates().to_numpy().tolist() == [[20, 3333, 2]]
    lower, upper = post.predict(data, "y", interval=0.5).loc[0, ["new lower", "new upper"]]
    assert stats.binomtest(int(filled.loc[0, "y"].between(lower, upper).sum()), 300).pvalue > 0.001
    assert (filled["n"] % 1 == 0).all()


def test_analyses_of_an_answer_reach_the_nodes(regression):
    answer = regression[0].expect("y", "x=45") - regression[0].expect("y", "x=30")
    assert answer.explain().table.loc["y", ["share", "cases"]].tolist() == [pytest.approx(1), 12]
    assert "nodes' priors four times as strong" in str(answer.sensitivity(seed=1))
    assert "Gaussian" not in str(regression[0].query("g=u | x=31"))
    assert regression[0].query("g=u | x=31").is_exact


def test_thirty_causes_are_never_laid_out():
    causes = [f"c{i}" for i in range(30)]
    strengths = {f"{name}=1": 0.02 * (i + 1) for i, name in enumerate(causes)}
    network = dn.Network(
        {"y": causes},
        dict.fromkeys([*causes, "y"], (0, 1)),
        nodes={"y": dn.NoisyOR()},
        tables=dict.fromkeys(causes, (0.9, 0.1)) | {"y": {"leak": 0.05, **strengths}},
    )
    absent = 0.95 * np.prod([1 - 0.1 * q for q in strengths.values()])
    with pytest.warns(dn.DirinetWarning, match="Monte Carlo"):
        assert network.probability("y=0") == pytest.approx(absent, abs=0.005)
    with pytest.raises(dn.LimitError, match="The full table of 'y', which has 30 parents"):
        network.tabulated()


def test_a_node_can_be_laid_out_as_a_table():
    coefficients = {"intercept": -1, "a=1": 2, "b=1": 0.5}
    states, tables = dict.fromkeys("aby", (0, 1)), {"a": [0.5, 0.5], "b": [0.1, 0.9], "y": coefficients}
    network = dn.Network("a -> y, b -> y", states, tables=tables, nodes={"y": dn.Logistic()})
    assert network.tabulated().tables["y"][..., 1] == pytest.approx(special.expit([[-1, -0.5], [1, 1.5]]))
    assert network.tabulated().probability("a=1 | y=1") == pytest.approx(network.probability("a=1 | y=1"))


def test_a_tied_table_is_not_linear_in_an_answer():
    coin = dn.Network(
        "first, second", dict.fromkeys(("first", "second"), ("head", "tail")), tied=[["first", "second"]]
    )
    post = dn.fit(coin, {"first": ["head", "head"], "second": ["head", "tail"]}, seed=1)
    twice = post.query("first=head, second=head")
    error = twice.sd / np.sqrt(len(twice.draws))
    assert abs(twice.predictive - 10 / 21) < 4 * error < abs(twice.predictive - 4 / 9)
    assert post.table("second")["mean"].tolist() == pytest.approx([2 / 3, 1 / 3])
    assert post.query("second=head | first=head").predictive == pytest.approx(5 / 7, abs=0.015)


@settings(max_examples=40)
@given(*[st.integers(-50, 50)] * 2, *[st.sampled_from(["<", "<="])] * 2)
def test_a_range_is_read_as_it_is_written(low, width, first, second):
    low, high = low / 4, (low + abs(width) + 1) / 4
    text, flipped = f"{low:g}{first}y{second}{high:g}", {"<": ">", "<=": ">="}
    ways = [
        text,
        f"{high}{flipped[second]} y {flipped[first]} {low}",
        f"y{flipped[first]}{low}, y{second}{high}",
    ]
    for way in ways:
        _, ranges, findings = checked_question(NETWORK, way, None, None)
        assert findings.after(ranges) == text


def test_numbers_and_ranges_find_bins_and_numbered_states():
    data = {"age": [10, 25, 35, 70], "kids": [0, 1, 2, 3], "pay": ["<=50", ">50", ">50", ">50"]}
    post = dn.fit("age, kids, pay", data, bins={"age": [20, 40]}, seed=1)
    middle = post.model.states("age")[1]
    assert post.query("age=33").predictive == post.query({"age": middle}).predictive == pytest.approx(3 / 7)
    assert post.query("age>=20").predictive == pytest.approx(5 / 7)
    assert post.query("kids<2").predictive == pytest.approx(1 / 2)
    assert post.query("pay=>50").predictive == post.query({"pay": ">50"}).predictive == pytest.approx(4 / 6)
    with pytest.raises(dn.DirinetError, match="age<30 cuts through a bin"):
        post.query("age<30")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("y=1", "any one value has probability 0"),
        ("a=1 | y=high", "'y' is a number, and .*high"),
        ("a=1 | n=2.5", "must be a count"),
        ("a=1 | do(y<2)", "sets 'y' to one number"),
        ("3<y<2", "No number lies in the range 3<y<2"),
        ("a=1 | y<0, do(y=1)", "is impossible"),
        ("a=1 | n<0", "is impossible"),
    ],
)
def test_bad_questions(question, message):
    with pytest.raises(dn.DirinetError, match=message):
        NETWORK.probability(question)


def test_simulated_draws_state_their_error():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["u", "v"]).eval("y = u + v")
    model = dn.Network("u -> y, v -> y", numeric=["u", "v", "y"], nodes={"y": dn.Gaussian(terms="u:v")})
    post = dn.fit(model, data.assign(y=data["y"] + rng.normal(size=200)), seed=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        answer = post.expect("y")
    assert "simulated cases, with an error of about" in answer.notes[0]
    by_name = {name: post._solution.layout.node_index(name) for name in "uvy"}
    u, v, y = (
        post._solution.layout.nodes[i].coefficients(
            post._solution.log_theta(np.r_[post._solution.layout.parameters(i)])
        )
        for i in by_name.values()
    )
    exact = y[0] + y[1] * u[0] + y[2] * v[0] + y[3] * u[0] * v[0]
    assert np.std(answer.draws - exact) < 0.25 * exact.std()
