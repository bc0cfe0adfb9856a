"""Each call on a model with groups gives the right answer, or says why it cannot."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import dirinet as dn
from benchmarks.groups import panel
from dirinet.questions.whole_groups import group_likelihoods

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

MODEL = dn.Network({"y": ["x", "kind"]}, numeric=["x"], nodes={"y": dn.Gaussian()}, groups=["clinic"])


def patients(seed=0, first=0, clinics=16):
    """`kind` belongs to the clinic, and `x` is balanced within each."""
    rng = np.random.default_rng(seed)
    clinic, x = np.divmod(np.arange(8 * clinics), 8)
    y = x + 2 * (clinic % 2) + rng.normal(0, 3, clinics)[clinic] + rng.normal(size=len(x))
    labels = [f"ward{first + at}" for at in clinic]
    return pd.DataFrame({"clinic": labels, "kind": np.where(clinic % 2, "town", "rural"), "x": x, "y": y})


DATA = patients()


@pytest.fixture(scope="module")
def post():
    return dn.fit(MODEL, DATA, seed=1)


def drawn(post, name="y"):
    """Each coefficient's draws, the groups' effects too."""
    solution = post._fitted.whole.solution
    node = solution.layout.nodes[at := solution.layout.node_index(name)]
    values = node.coefficients(solution.log_theta()[solution.layout.parameters(at)])
    return dict(zip(map(str, node.labels), values, strict=True))


def mean_in(post, clinic, x):
    own = drawn(post)
    return own["intercept"] + own["x"] * x + own["kind=town"] * (clinic % 2) + own[f"clinic=ward{clinic}"]


def test_a_group_that_is_given_brings_its_effect_and_what_is_constant_in_it(post):
    means = mean_in(post, 3, 2)
    assert post.expect("y", {"clinic": "ward3", "x": 2}).draws == pytest.approx(means)
    assert post.expect("y", "x=2", do="clinic=ward3").draws == pytest.approx(means)
    chances = stats.norm.sf(5, means, drawn(post)["sd"])
    assert post.query("y>5 | clinic=ward3, x=2").draws == pytest.approx(chances)
    beliefs = post.beliefs("clinic=ward3, x=2")["mean"]
    assert (beliefs["y", "mean"], beliefs["kind", "town"]) == pytest.approx((means.mean(), 1))
    assert post.query("kind | clinic=ward2")["mean"].tolist() == [1, 0]
    moved = post.expect("y", {"clinic": "ward3", "x": 2}, do={"kind": "rural"})
    assert moved.draws == pytest.approx(means - drawn(post)["kind=town"])


def test_otherwise_it_is_a_new_one(post):
    own = drawn(post)
    chances = stats.norm.sf(5, own["intercept"] + 2 * own["x"], np.hypot(own["sd"], own["sd(clinic)"]))
    assert post.query("y>5 | x=2, kind=rural").draws == pytest.approx(chances)


def test_answers_about_different_groups_have_paired_draws(post):
    known = post.expect("y", {"clinic": "ward3"})
    assert (known - post.expect("y", {"kind": "town"})).draws == pytest.approx(drawn(post)["clinic=ward3"])
    other = post.expect("y", {"clinic": "ward5"})
    assert post.decide({3: known, 5: other}).loc[3, "chance_best"] == (known.draws > other.draws).mean()


def test_the_effects_are_listed_apart_from_the_coefficients(post):
    assert list(post.coefficients("y").index) == ["intercept", "x", "kind=town", "sd", "sd(clinic)"]
    effects = post.group_effects("y")
    assert effects.loc[("clinic", "ward10"), "mean"] == pytest.approx(drawn(post)["clinic=ward10"].mean())
    assert len(effects) == 16


def test_each_row_is_predicted_and_imputed_in_its_own_group(post):
    rows = pd.DataFrame(
        {
            "clinic": ["new", "ward3", None, "ward4"],
            "kind": ["rural", None, "rural", "rural"],
            "x": 2,
            "y": None,
        }
    )
    new = post.expect("y", "x=2, kind=rural").mean
    means = [new, mean_in(post, 3, 2).mean(), new, mean_in(post, 4, 2).mean()]
    predicted = post.predict(rows, "y")
    assert predicted["mean"].tolist() == pytest.approx(means, abs=0.1)
    assert "Predicted as for a new 'clinic': 2 cases." in predicted.attrs["notes"]
    copies = pd.concat(post.impute(rows, n=100, seed=1))
    assert set(copies.loc[1, "kind"]) == {"town"}
    found = copies.groupby(level=0)["y"]
    assert (abs(found.mean() - means) < 4 * found.std() / 10).all()
    assert found.std()[[1, 3]].max() < 1.4 < 2 < found.std()[[0, 2]].min()


def test_cases_are_simulated_in_one_group_or_each_in_a_new_one(post):
    cases = post.simulate(400, given="clinic=ward3, x=2", seed=1)
    assert (set(cases["clinic"]), set(cases["kind"])) == ({"ward3"}, {"town"})
    assert abs(cases["y"].mean() - mean_in(post, 3, 2).mean()) < 4 * cases["y"].std() / 20
    assert cases["y"].std() < 1.4 < 2 < post.simulate(400, given="kind=town, x=2", seed=1)["y"].std()


def test_what_is_constant_in_a_group_is_filled_in_counted_once_and_imputed_once():
    with pytest.raises(dn.DirinetError, match="only once in each 'clinic'"):
        dn.fit(MODEL, DATA.assign(kind=DATA["kind"].where(DATA["x"] == 0)))
    data = DATA.assign(kind=DATA["kind"].where((DATA["x"] < 2) & (DATA["clinic"] != "ward0")))
    with pytest.raises(dn.DirinetError, match="missing for the whole group of case 1 "):
        dn.fit(MODEL, data)
    post = dn.fit(dn.Network("kind", groups=["clinic"]), data, seed=1)
    assert post.table("kind")["count"].tolist() == pytest.approx([7, 8])
    filled = [set(copy["kind"][:8]) for copy in post.impute(data, n=20, seed=1)]
    assert {frozenset(own) for own in filled} == {frozenset({"rural"}), frozenset({"town"})}


def test_more_cases_give_the_fit_to_all(post):
    first = dn.fit(post.model, DATA[DATA["x"] < 4], seed=2)
    rest = DATA[DATA["x"] >= 4].iloc[::-1]
    expected = post.group_effects("y")
    for both in (first.update(rest, seed=3), first.merge(dn.fit(post.model, rest, seed=4), seed=5)):
        assert (abs(both.group_effects("y") - expected)["mean"] < 0.2 * expected["sd"]).all()
        assert both.table("kind")["count"].tolist() == pytest.approx([8, 8])
        assert "share 16 labels of 'clinic'" in both.notes[0]
    with pytest.warns(dn.DirinetWarning, match="counted twice"):
        post.update(DATA, seed=1)
    with pytest.raises(dn.DirinetError, match="'y' had no need of effects for 'clinic'"):
        dn.fit(MODEL, DATA.iloc[::9]).update(DATA)


def test_what_is_sent_holds_no_group(post, tmp_path):
    post.save(tmp_path / "a.nc")
    post.report(tmp_path / "a.html", questions=["y>5 | x=2, kind=town"], sensitivity=False)
    post.explore(tmp_path / "b.html")
    dn.write_network(post.mean_network(), tmp_path / "a.toml")
    effect = np.float64(drawn(post)["clinic=ward3"][0] / post.model.scales["y"].spread).tobytes()[2:]
    for path in tmp_path.iterdir():
        content = path.read_bytes()
        assert bool(re.search(rb"ward\d", content)) == (effect in content) == (path.name == "a.cases.nc")
    assert dn.load(tmp_path / "a.nc").group_effects("y").equals(post.group_effects("y"))
    (tmp_path / "a.cases.nc").unlink()
    sent = dn.load(tmp_path / "a.nc")
    assert sent.coefficients("y").equals(post.coefficients("y"))
    for call in (partial(sent.group_effects, "y"), partial(sent.expect, "y", "clinic=ward3"), sent.check_fit):
        with pytest.raises(dn.DirinetError, match="needs each group's cases"):
            call()
    with pytest.warns(dn.DirinetWarning, match="Every group of 'clinic' is taken as a new one"):
        sent.predict(DATA[:2], "y")


def test_a_note_on_convergence_names_no_group():
    with pytest.warns(dn.DirinetWarning, match="clinic=…"):
        post = dn.fit(MODEL, DATA, draws=10, seed=1)
    assert "ward" not in str([post.notes, post._solution.sampled.notes])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda post, _: post.expect("y", {"clinic": "new"}), "For a new one, leave 'clinic' out"),
        (lambda post, _: post.expect("y", {"clinic": ["ward1", "ward2"]}), "Give one group"),
        (lambda post, _: post.explore(given={"clinic": "ward1"}), "'clinic' is a grouping"),
        (lambda post, path: post.report(path, questions="y>1 | clinic=ward1"), "nothing about one group"),
        (lambda post, _: post.group_effects("kind"), "has no effects for groups"),
        (lambda post, _: post.mode_network(), "Use `mean_network`"),
        (lambda post, _: dn.compare([MODEL, MODEL], DATA, prior=dn.BGe()), "Leave `prior` out"),
        (lambda post, _: dn.estimate(MODEL, DATA), "Use `fit`"),
        (lambda post, _: dn.log_likelihood(post.mean_network(), DATA), "Use `compare`"),
        (lambda post, _: dn.compare([MODEL, MODEL.replace(groups=[])], DATA), "the same `groups`"),
        (lambda post, _: dn.fit(MODEL, DATA.drop(columns="clinic")), "It is in the model's `groups`"),
        (lambda post, _: dn.fit(MODEL, DATA.replace("ward1", None)), "The group of case 9 .* is missing"),
        (lambda post, _: dn.fit(post.model.replace(groups=[]), DATA), "Add it to the model's `groups`"),
    ],
)
def test_refusals(post, tmp_path, call, message):
    with pytest.raises(dn.DirinetError, match=message):
        call(post, tmp_path / "a.html")


# Leaving out whole groups


def first_draws(post, grouping, n=5):
    return group_likelihoods(post._fitted.whole, grouping, post._fitted.whole.solution.log_theta()[:, :n])


def pupils():
    rng = np.random.default_rng(0)
    room, x = np.divmod(np.arange(144), 4)
    effects = rng.normal(size=(3, 36))
    y = effects[0, room // 3] + effects[1, room] + x * effects[2, room] / 2 + rng.normal(size=144)
    return pd.DataFrame({"school": room // 3, "room": room, "x": x, "y": y})


def test_nested_effects_and_slopes_are_integrated_out():
    data = pupils()
    model = dn.Network("x -> y", numeric=["x"], nodes={"y": dn.Gaussian(terms=["x:room"])})
    post = dn.fit(model.replace(groups=["school", "room"]), data, seed=1)
    own = pd.DataFrame(drawn(post))
    of_x = pd.DataFrame(drawn(post, "x"))
    for (school, draw), value in np.ndenumerate(first_draws(post, "school")):
        _, room, x, y = data[data["school"] == school].to_numpy().T
        at = own.iloc[draw]
        within = at["sd(room)"] ** 2 + at["sd(x:room)"] ** 2 * np.outer(x, x)
        covariance = at["sd"] ** 2 * np.eye(12) + at["sd(school)"] ** 2 + within * (room == room[:, None])
        expected = stats.multivariate_normal.logpdf(y, at["intercept"] + at["x"] * x, covariance)
        assert value == pytest.approx(expected + stats.norm.logpdf(x, *of_x.iloc[draw]).sum(), abs=0.01)
    given = post.expect("y", {"room": 4, "x": 3})
    effects = own["school=1"] + own["room=4"] + 3 * own["x:room=4"]
    assert given.draws == pytest.approx((own["intercept"] + 3 * own["x"] + effects).to_numpy())


def test_a_large_scale_on_the_log_odds_is_integrated_out():
    rng = np.random.default_rng(0)
    events = rng.binomial(4, expit(rng.normal(-1, 2.5, 40)))
    data = pd.DataFrame({"child": np.arange(40).repeat(2), "y": [1, 0] * 40})
    data["n"] = np.column_stack([events, 4 - events]).ravel()
    post = dn.fit(dn.Network("y", nodes={"y": dn.Logistic()}, groups=["child"]), data, weights="n", seed=1)
    own = drawn(post)
    z = np.linspace(-8, 8, 2001)[:, None, None]
    risks = expit(own["intercept"][:5] + own["sd(child)"][:5] * z)
    logs = stats.binom.logpmf(events[:, None], 4, risks) - stats.binom.logpmf(events[:, None], 4, 0.5)
    expected = logsumexp(logs + stats.norm.logpdf(z), axis=0) + np.log(0.008 / 16)
    assert first_draws(post, "child") == pytest.approx(expected, abs=0.02)


def test_compare_ranks_by_whole_groups():
    models = {
        "true": MODEL,
        "no slope": MODEL.replace(structure="kind -> y, x"),
        "no effects": MODEL.replace(nodes={"y": dn.Gaussian(groups=[])}),
    }
    with pytest.warns(dn.DirinetWarning, match="unreliable in .* group"):
        table = dn.compare(models, DATA, seed=1).table
    assert table.index[0] == table["loo"].idxmax() == "true"
    assert (table["loo_difference"][1:] < -3 * table["loo_difference_error"][1:]).all()
    assert set(table["loo_method"]) == {"PSIS, by clinic"}


def test_a_variable_that_is_a_covariate_in_one_rival_counts_alike_in_all():
    rng = np.random.default_rng(1)
    data = DATA.assign(x=rng.normal(0, 2, 16).repeat(8) + rng.normal(size=128))
    models = [dn.Network(arcs, nodes={"y": dn.Gaussian()}, groups=["clinic"]) for arcs in ("x -> y", "x, y")]
    assert dn.compare(models, data, loo=False, seed=1).table["log_bayes_factor"].min() > -5


@pytest.mark.slow
def test_leaving_out_a_group_agrees_with_fitting_without_it():
    data = patients(clinics=30)
    model = dn.Network("y", nodes={"y": dn.Gaussian()}, groups=["clinic"])
    post = dn.fit(model, data, seed=1)
    total = 0.0
    for _, left in data.groupby("clinic"):
        own = pd.DataFrame(drawn(dn.fit(post.model, data.drop(left.index), seed=1)))[::8]
        logs = [
            stats.multivariate_normal.logpdf(left["y"] - centre, cov=sd**2 * np.eye(8) + between**2)
            for centre, sd, between in own[["intercept", "sd", "sd(clinic)"]].to_numpy()
        ]
        total += logsumexp(logs) - np.log(len(logs))
    az = pytest.importorskip("arviz")
    assert az.loo(post.to_arviz()).elpd == pytest.approx(total, abs=0.6)
    assert dn.compare([post.model, post.model], data, seed=1).table["loo"].tolist() == pytest.approx(
        [total] * 2, abs=0.6
    )


# Checks


@pytest.mark.slow
def test_the_checks_of_fit_allow_for_groups_and_still_find_faults():
    rng = np.random.default_rng(0)
    clinic = np.arange(40).repeat(15)
    levels = rng.normal(size=(2, 40))[:, clinic]
    x = rng.normal(size=600)
    data = pd.DataFrame({"clinic": clinic, "x": x, "size": levels[0]})
    model = dn.Network("x -> y, size -> y", nodes={"y": dn.Poisson()}, groups=["clinic"])
    means = np.exp(1.5 + x / 3 + levels[1] / 2)
    post = dn.fit(model, data.assign(y=rng.poisson(means)), seed=1)
    assert "No check fails" in str(post.check_fit(seed=1))
    curved = data.assign(y=rng.poisson(means * np.exp(-(x**2) / 3)), clinic=clinic + 100)
    assert "'x^2'" in str(post.check_fit(curved, seed=1))
    spread = dn.fit(model, data.assign(y=rng.poisson(means * rng.gamma(3, 1 / 3, 600))), seed=1)
    assert "overdispersed" in str(spread.check_fit(seed=1))
    assert "add the term" in str(
        dn.fit(model.replace(groups=[]), data.assign(y=rng.poisson(means))).check_fit()
    )


@pytest.mark.slow
def test_the_computation_is_checked_and_calibrated(post):
    checked = dn.check(MODEL, DATA, pymc=False, seed=1)
    assert checked.verdict == "agree"
    assert "ward" not in str(checked.table.index.tolist())
    calibration = dn.calibrate(MODEL, DATA[:48], runs=40, seed=1)
    assert calibration.verdict == "calibrated"
    assert "ward" not in str(calibration.table.index.tolist())
    assert "little difference" in str(post.expect("y", {"clinic": "ward3", "x": 2}).sensitivity(seed=1))


# Over time


def test_a_forecast_goes_on_at_the_persons_own_level(tmp_path):
    data = panel(np.random.default_rng(0), people=30)
    model = dn.Dynamic("lag(y) -> y", groups=["g"])
    fit = partial(dn.fit, sequence="g", time="wave", seed=1)
    fit(model, data).save(tmp_path / "a.nc")
    post = dn.load(tmp_path / "a.nc")
    own = drawn(post)
    first, *_, last = data["y"][data["g"] == 7]
    level = own["intercept"] + own["first(y)"] * first + own["g=7"]
    expected = [
        (level + own["lag(y)"] * last).mean(),
        (level + own["lag(y)"] * (level + own["lag(y)"] * last)).mean(),
    ]
    assert post.forecast(data[data["g"] == 7], steps=2)["expected"].tolist() == pytest.approx(expected)
    dn.write_network(post.model, tmp_path / "a.toml")
    assert dn.read_network(tmp_path / "a.toml") == post.model
    assert len(post.update(data[:12].assign(g=data["g"] + 50), seed=1).group_effects("y")) == 32
    for call, message in [
        (partial(post.forecast, data[:6].assign(g=99)), "`update` the posterior"),
        (partial(post.mean_network().simulate, 5), "Use the posterior's `forecast`"),
        (post.check_fit, "Use `compare`"),
        (partial(fit, model, data[data["wave"] < 2]), "That takes three"),
        (partial(fit, dn.Dynamic("lag(y, 2) -> y", groups=["g"]), data), "only one step"),
        (partial(dn.fit, model, data), "name the column that tells sequences apart"),
    ]:
        with pytest.raises(dn.DirinetError, match=message):
            call()


def test_the_commands(run, post):
    DATA.to_csv("data.csv", index=False)
    post.save("a.nc")
    assert "ward15" in run("groups", "a.nc", "y")[1]
    assert (
        f"{mean_in(post, 3, 2).mean():.4f}" in run("expect", "a.nc", "y", "--given", "clinic=ward3, x=2")[1]
    )
    assert run("simulate", "a.nc", "-n", 3, "--given", "clinic=ward3")[1].count("town") == 3
    assert "kind=town" in run("query", "a.nc", "y>5 | clinic=ward3")[1]
    status, out, _ = run(
        "compare", "kind -> y", "kind, y", "data.csv", "--groups", "clinic", "--leave-out", "clinic"
    )
    assert (status, "PSIS, by clinic" in out) == (0, True)
