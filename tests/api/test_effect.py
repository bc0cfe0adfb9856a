"""Treatment effects, against sums written out by hand and on studies whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import dirinet as dn
from dirinet.learning.flat_directions import moved
from dirinet.learning.identifiability import identification_of
from dirinet.questions.effects.graph import is_identified
from dirinet.questions.question import Eliminated
from tests.shared import shared

ARMS = {"t": (1, 0)}
CONFOUNDED = "c -> t, c -> y, d -> y, t -> m, c -> m, m -> y, t -> y"


def study(n=600, seed=0):
    """d copies c in most cases, which the graph does not know."""
    rng = np.random.default_rng(seed)
    c = rng.random(n) < 0.5
    d, t = c ^ (rng.random(n) < 0.2), rng.random(n) < 0.3 + 0.4 * c
    m = rng.random(n) < 0.2 + 0.4 * t + 0.2 * c
    y = rng.random(n) < 0.1 + 0.4 * (c == d) + 0.3 * m + 0.1 * t * c
    return pd.DataFrame({"c": c, "d": d, "t": t, "m": m, "y": y}).astype(int)


def at_mean(answer):
    """The value at the posterior's mean, with the cases' own weights."""
    leaf = answer._expression
    return leaf.values(answer._source.solution.mean_theta[leaf.cells, None])[0, 0]


def risk(network, t, c, d):
    ask = network.probability
    return sum(
        ask({"m": m}, {"t": t, "c": c}) * ask({"y": 1}, {"t": t, "c": c, "d": d, "m": m}) for m in (0, 1)
    )


@pytest.fixture(scope="module")
def tables():
    return dn.fit(CONFOUNDED, study(), seed=1)


@pytest.mark.parametrize(
    ("population", "subgroup", "rows"),
    [("all", None, "t >= 0"), ("treated", None, "t == 1"), ("control", "d=1", "t == 0 and d == 1")],
)
def test_tables_are_standardised_over_the_sample_with_mediators_summed_out(
    tables, population, subgroup, rows
):
    effect, cases, mean = (
        tables.effect("y=1", ARMS, population, subgroup).uncorrected,
        study().query(rows),
        tables.mean_network(),
    )
    for t, answer in ((1, effect.treated), (0, effect.control)):
        sizes = cases.value_counts(["c", "d"])
        wanted = np.average([risk(mean, t, *key) for key in sizes.index], weights=sizes)
        assert at_mean(answer) == pytest.approx(wanted)
        assert answer.mean == pytest.approx(wanted, abs=4 * answer.sd / np.sqrt(4000))
    assert effect.adjusted_for == ("c", "d")
    assert "Summed out: m." in effect.notes[0]
    assert "causal only if the graph is right" in effect.ratio.notes[-1]
    odds = [arm.draws / (1 - arm.draws) for arm in (effect.treated, effect.control)]
    assert effect.odds_ratio.draws == pytest.approx(odds[0] / odds[1])


def test_covariates_are_not_taken_as_independent(tables):
    treated = tables.effect("y=1", ARMS).treated
    assert treated.mean - tables.query("y=1 | do(t=1)").mean > 3 * treated.sd


def test_the_bootstrap_adds_the_samples_own_variance():
    """With the node all but known, the sd is that of a mean of the cases' own outcomes, and the arms share
    it."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.exponential(size=80), "t": np.arange(80) % 2})
    data["y"] = data["x"] + 2 * data["t"] + rng.normal(0, 1e-3, 80)
    effect = dn.fit(dn.Network("x -> y, t -> y", numeric=["x", "y"]), data, seed=1).effect("y", ARMS)
    assert effect.control.sd == pytest.approx(data["x"].std(ddof=0) / 9, rel=4 / np.sqrt(8000))
    assert effect.difference.interval() == pytest.approx((2, 2), abs=1e-3)
    with pytest.raises(dn.DirinetError, match="A mean has no odds"):
        _ = effect.odds_ratio


def test_a_missing_covariate_is_inferred_from_its_whole_case():
    data = study(300).astype(object)
    data.loc[(data["y"] == 1) & (np.arange(300) % 3 == 0), "c"] = None
    post = dn.fit(dn.Network(CONFOUNDED, covariates=[]), data, seed=1)
    mean, wanted = post.mean_network(), 0
    for (c, d, t, m, y), n in data.fillna(-1).value_counts().items():
        share = c if c >= 0 else mean.probability({"c": 1}, {"d": d, "t": t, "m": m, "y": y})
        wanted += n * (share * risk(mean, 1, 1, d) + (1 - share) * risk(mean, 1, 0, d)) / 300
    effect = post.effect("y=1", ARMS).uncorrected
    assert effect.treated.mean == pytest.approx(wanted, abs=4 * effect.treated.sd / np.sqrt(4000) + 1e-3)
    assert f"The gaps of {data['c'].isna().sum()} cases are filled in" in effect.notes[1]


@pytest.mark.parametrize("outcome", ["y", "y>2"])
def test_a_numeric_mediator_is_summed_out(outcome):
    from scipy.stats import norm

    rng = np.random.default_rng(1)
    data = pd.DataFrame({"c": np.arange(200) % 2, "t": rng.integers(2, size=200)})
    data["m"] = data["t"] + data["c"] + rng.normal(size=200)
    data["y"] = 1.5 * data["m"] - data["t"] + rng.normal(size=200)
    post = dn.fit(dn.Network("c -> m, t -> m, m -> y, t -> y", numeric=["m", "y"]), data, seed=1, draws=100)
    m, y = (post.mean_network().coefficients(name)["value"] for name in "my")
    means = y["intercept"] + y["t=1"] + y["m"] * (m["intercept"] + m["t=1"] + m["c=1"] * np.arange(2))
    wanted = means if outcome == "y" else norm.sf(2, means, np.hypot(y["sd"], y["m"] * m["sd"]))
    treated = post.effect(outcome, ARMS).uncorrected.treated
    assert at_mean(treated) == pytest.approx(wanted.mean(), abs=1e-9 if outcome == "y" else 0.01 * treated.sd)


def hidden_confounder(structure, n=1500):
    rng = np.random.default_rng(0)
    u = rng.random(n) < 0.5
    t = rng.random(n) < 0.2 + 0.6 * u
    m = rng.random(n) < 0.2 + 0.6 * t
    data = pd.DataFrame({"t": t, "m": m, "y": rng.random(n) < 0.1 + 0.5 * u + 0.3 * m}).astype(int)
    with pytest.warns(dn.DirinetWarning):
        return dn.fit(dn.Network(structure, {"u": 2}, hidden="u"), data, seed=1, method="gibbs", draws=400)


def test_a_hidden_confounder_is_a_warning_unless_the_front_door_is_open():
    effect = hidden_confounder("u -> t, u -> y, t -> m, m -> y").effect("y=1", ARMS)
    lower, upper = effect.difference.interval()
    assert lower < 0.18 < upper < 0.25
    assert not effect._warnings
    with pytest.warns(dn.DirinetWarning, match="The graph does not identify this effect: 'u'"):
        effect = hidden_confounder("u -> t, u -> y, t -> y").effect("y=1", ARMS)
    assert "The data cannot identify it" in repr(effect)


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_a_hidden_class_can_be_the_treatment():
    rng = np.random.default_rng(0)
    ill = rng.random(400) < 0.3
    data = pd.DataFrame({name: 1 * (rng.random(400) < 0.1 + 0.8 * ill) for name in "abcy"})
    model = dn.Network("k -> a, k -> b, k -> c, k -> y", {"k": 2}, hidden="k")
    post = dn.fit(model, data, seed=1, draws=200)
    effect = post.effect("y=1", "k=2,1")
    assert "since the treatment is hidden" in " ".join(effect.notes)
    assert effect.treated.draws == pytest.approx(post.query("y=1 | k=2").draws)


def test_counts_without_the_outcome_ask_for_the_cases(tmp_path):
    post = dn.fit("c -> t, t -> m, m -> y, c -> y", study(), prior=dn.Uniform(), seed=1, draws=100)
    post.save(tmp_path / "p.nc")
    loaded = dn.load(tmp_path / "p.nc")
    with pytest.warns(dn.DirinetWarning, match="Give the fitted cases as `data`"):
        assert loaded.effect("y=1", ARMS).method == "g-formula"
    assert loaded.effect("y=1", ARMS, data=study()).table().equals(post.effect("y=1", ARMS).table())


@settings(max_examples=25)
@given(st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_the_graph_criterion_agrees_with_the_likelihood(seed):
    """With hidden variables of many states, an effect is identified if no flat direction moves it."""
    from dirinet._inputs import prepare
    from dirinet.engine.queries import Query

    rng, names = np.random.default_rng(seed), ["a", "t", "m", "y"]
    pairs = [(a, b) for i, a in enumerate(names) for b in names[i + 1 :]]
    arcs = [pair for pair in pairs if pair in (("t", "m"), ("m", "y")) or rng.random() < 0.4]
    arcs += [(f"u{i}", child) for i, at in enumerate(rng.choice(6, 2, replace=False)) for child in pairs[at]]
    network = dn.Network(arcs + names, dict.fromkeys(names, (0, 1)) | {"u0": 4, "u1": 4}, hidden=["u0", "u1"])
    problem = prepare(network, pd.DataFrame(rng.integers(2, size=(40, 4)), columns=names), None).problem
    found, question = identification_of(problem), Query.about(problem.model, "y=1 | do(t=1)")
    direction = found.flat @ rng.normal(size=found.n_flat)
    ends = np.exp(moved(problem, found.point, found.places, np.outer(direction, [-1e-4, 1e-4])))
    slope = np.ptp(Eliminated(question).values(ends[question.cells])[0]) / 2e-4
    assert is_identified(network, network.hidden, "t", ["y"]) == (slope < 1e-7)


@pytest.mark.parametrize(("slope", "base", "warns"), [(0, 0, False), (1, -3, False), (4, 0, True)])
def test_poor_overlap_is_a_warning_and_a_rare_treatment_is_not(slope, base, warns, recwarn):
    rng = np.random.default_rng(2)
    x = rng.normal(size=1000)
    data = pd.DataFrame(
        {"x": x, "t": 1 * (rng.random(1000) < expit(base + slope * x)), "y": x + rng.normal(size=1000)}
    )
    effect = dn.fit(dn.Network("x -> y, t -> y", numeric=["x", "y"]), data, seed=1, draws=100).effect(
        "y", ARMS
    )
    assert ["barely overlap" in str(warning.message) for warning in recwarn] == [True] * warns
    assert effect.overlap.sum().tolist() == data["t"].value_counts()[[1, 0]].tolist()
    assert ("chance of being treated" in repr(effect)) == warns
    assert effect.plot_overlap().axes[0].get_ylabel() == "cases"


def test_thin_rows_make_no_effect_and_uncorrected_under_a_uniform_prior_warn():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(500, 6)), columns=list("abcdef"))
    data["t"], data["y"] = 1 * (rng.random(500) < 0.2), 1 * (rng.random(500) < 0.05)
    model = {"y": [*"abcdef", "t"]}
    lower, upper = dn.fit(model, data, seed=1).effect("y=1", ARMS).ratio.interval()
    assert lower < 1 < upper
    effect = dn.fit(model, data, prior=dn.Uniform(), seed=1).effect("y=1", ARMS)
    lower, upper = effect.ratio.interval()
    assert lower < 1 < upper
    with pytest.warns(dn.DirinetWarning) as said:
        effect.uncorrected.ratio.interval()
    assert "leave out `prior`" in str(said[-1].message)


def test_a_saved_posterior_of_tables_gives_the_same_effect(tables, run):
    tables.save("p.nc")
    status, out, _ = run("effect", "p.nc", "y=1", "t=1,0", "--population", "treated", "--json")
    found, effect = json.loads(out), tables.effect("y=1", "t=1,0", "treated")
    assert (status, found["adjusted_for"], found["cases"]) == (0, ["c", "d"], study()["t"].sum())
    assert found["ratio"]["median"] == pytest.approx(effect.ratio.median, abs=0.1 * effect.ratio.sd)
    study()[["c", "d", "t"]].query("c == 1").to_csv("others.csv", index=False)
    assert (
        f"the {study()['c'].sum()} cases" in run("effect", "p.nc", "y=1", "t=1,0", "--data", "others.csv")[1]
    )


def test_the_report_has_the_risks_as_text(tables, tmp_path):
    effect = tables.effect("y=1", ARMS)
    effect.report(tmp_path / "r.html", sensitivity=False, check_fit=False)
    page = (tmp_path / "r.html").read_text()
    assert "The chance that y is “1” is" in page
    assert f"It is {effect.treated.median:.1%} against {effect.control.median:.1%}" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("y", ARMS), "Say which state of 'y'"),
        (("why", ARMS), "'why' is not a variable"),
        (("y=1", {"t": 1}), "its treated and its control value"),
        (("y=1", "t=1,1"), "the same value"),
        (("d=1", ARMS), "No arrows lead from 't' to 'd'"),
        (("t=1", ARMS), "both the treatment and the outcome"),
        (("y=1", ARMS, "all", "m=1"), "settled before the treatment, and 'm' is not"),
        (("y=1", ARMS, "some"), "population"),
        (("y=1 | c=1", ARMS), "A subgroup goes in `given`"),
    ],
)
def test_bad_effects(tables, arguments, message):
    with pytest.raises(dn.DirinetError, match=message):
        tables.effect(*arguments)


def test_quitting_smoking():
    numbers = ["age", "smokeintensity", "smokeyrs", "wt71"]
    parents = ["qsmk", "sex", "race", "education", "exercise", "active", *numbers]
    nodes = {"death": dn.Logistic(), "wt82_71": dn.Gaussian()}
    model = dn.Network({"death": parents, "wt82_71": parents}, numeric=numbers, nodes=nodes)
    post = dn.fit(model, shared("mixed/nhefs.csv"), seed=0)
    death = post.effect("death=1", "qsmk=1,0")
    weight = post.effect("wt82_71", "qsmk=1,0")
    ratio = death.uncorrected.ratio
    gain = weight.uncorrected.difference
    # The delta method on the reference's coefficient, −0.029393 ± 0.1660. Its bootstrap interval, 0.82 to
    # 1.16, is from 500 samples, so those ends have a standard error of 0.013.
    expected = 0.9831 ** (1 + np.array([0, 1.96, -1.96]) * 0.1660 / 0.029393)
    assert (ratio.median, *ratio.interval()) == pytest.approx(expected, abs=0.02)
    assert (gain.median, *gain.interval()) == pytest.approx((3.3812, 2.5159, 4.2464), abs=0.06)
    treated = post.effect("death=1", "qsmk=1,0", "treated")
    assert treated.uncorrected.ratio.median == pytest.approx(0.9845, abs=0.01)
    # Hernán and Robins, Causal Inference: What If, weight for quitting and for a missing outcome.
    assert (weight.difference.median, *weight.difference.interval()) == pytest.approx(
        (3.5, 2.5, 4.5), abs=0.2
    )
    assert death.confounding().e_value_of_limit == 1


def test_a_corrected_effect_shows_what_the_model_as_written_gives(tables):
    effect = tables.effect("y=1", ARMS)
    line = next(line for line in str(effect).splitlines() if line.startswith("Uncorrected"))
    assert f"a difference of {effect.uncorrected.difference.median:.3f} (" in line
    assert "Uncorrected" not in str(effect.uncorrected)
