"""Effects where the model of the outcome is wrong, against estimates that are worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from benchmarks import effects as studies
from benchmarks.effects import ARMS, GRADE_COUNTS, GRADES, LINE, ORDINAL, STUDIES, found_in
from tests.shared import shared

ADDITIVE = dn.Network({"y": ["t", "a"]}, nodes={"y": dn.Gaussian()})


def crossing(n=2000):
    """The effect is 0, 1 or 4 by the level of a, which also sways the treatment, and whether y is seen."""
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=n)
    t = 1 * (rng.random(n) < np.array([0.6, 0.5, 0.15])[a])
    data = pd.DataFrame({"a": a, "t": t, "y": rng.normal(t * a**2, 1 + t), "b": rng.integers(2, size=n)})
    return data.assign(w=rng.uniform(1, 2, n) * (1 + a), is_seen=rng.random(n) < 0.9 - 0.2 * a)


def stratified(study, population, weights=None):
    """The difference within each level of a, averaged over a population; and its standard error."""
    own = study.assign(w=study[weights] if weights else 1.0).dropna()
    cells = own.groupby(["t", "a"])
    means = cells.apply(lambda c: np.average(c.y, weights=c.w))
    variances = cells.apply(lambda c: c.y.var() * (c.w**2).sum() / c.w.sum() ** 2)
    sizes = population[weights] if weights else pd.Series(1.0, population.index)
    shares = sizes.groupby(population.a).sum() / sizes.sum()
    differences = means[1] - means[0]
    estimate = shares @ differences
    of_shares = (sizes**2 @ (population.a.map(differences) - estimate) ** 2) / sizes.sum() ** 2
    return estimate, np.sqrt(shares**2 @ (variances[1] + variances[0]) + of_shares)


@pytest.mark.parametrize("kind", ["all", "treated", "control", "subgroup", "target", "survey", "missing"])
def test_the_correction_gives_the_stratified_estimate(kind):
    data = crossing()
    data = data.assign(y=data.y.where(data.is_seen)) if kind == "missing" else data
    weights = "w" if kind == "survey" else None
    model = dn.Network({"y": ["t", "a", "b"]}, nodes=ADDITIVE.nodes) if kind == "subgroup" else ADDITIVE
    post = dn.fit(model, data, seed=1, draws=250, sampling_weights=weights)
    target = pd.DataFrame({"a": np.repeat([0, 1, 2], [100, 100, 300])})
    options, population = {
        "treated": ({"population": "treated"}, data[data.t == 1]),
        "control": ({"population": "control"}, data[data.t == 0]),
        "subgroup": ({"given": "b=1"}, data[data.b == 1]),
        "target": ({"data": target}, target),
    }.get(kind, ({}, data))
    effect = post.effect("y", ARMS, **options)
    estimate, error = stratified(population if kind == "subgroup" else data, population, weights)
    assert effect.method == "doubly robust"
    assert effect.difference.mean == pytest.approx(estimate, abs=0.25 * error)
    # Weights that are drawn apart from the bootstrap err on the wide side where the model is wrong.
    widest = 1.1 if kind in ("treated", "control", "target") else 1.3
    assert 0.9 * error < effect.difference.sd < widest * error
    assert abs(effect.uncorrected.difference.mean - estimate) > error
    assert effect.balance["before"].abs().max() > 0.5 > 0.1 > effect.balance["after"].abs().max()


def test_many_cases_are_condensed_without_changing_the_effect():
    data = crossing(12_000)
    data = data.assign(y=np.exp(data.y / 3).where(data.is_seen | (data.a > 0)))
    effect = dn.fit(ADDITIVE, data, seed=1, draws=250).effect("y", ARMS, "treated")
    estimate, error = stratified(data, data[data.t == 1])
    assert len(effect._analysis.sample.cases) == 6 * 2 + 2
    assert effect.difference.mean == pytest.approx(estimate, abs=0.25 * error)
    assert 0.9 * error < effect.difference.sd < 1.3 * error


def test_the_effects_in_two_subgroups_can_be_compared():
    data = pd.DataFrame([(g, t, y) for g in "ab" for t in (0, 1) for y in (0, 1)], columns=list("gty"))
    post = dn.fit("g -> y, t -> y", data.assign(n=200), weights="n", prior=dn.Uniform(), seed=1)
    first, second = (post.effect("y=1", ARMS, given={"g": g}).difference for g in "ab")
    assert (first - second).sd == pytest.approx(np.sqrt(4 * 0.25 / 400), rel=4 / np.sqrt(8000))


def test_odds_that_are_not_proportional_do_not_reverse_an_effect():
    data = pd.DataFrame({"t": np.repeat([0, 1], 4), "y": GRADES * 2, "n": GRADE_COUNTS.ravel()})
    effect = dn.fit(ORDINAL, data, weights="n", seed=1).effect("y=dead", ARMS)
    assert (effect.ratio.median, *effect.ratio.interval()) == pytest.approx((2, 1.46, 2.74), rel=0.03)
    assert effect.uncorrected.ratio.interval()[1] < 1


def test_a_target_population_needs_only_its_covariates():
    rows = [(g, t, y) for g in "ab" for t in (0, 1) for y in (1, 0)]
    data = pd.DataFrame(rows, columns=["g", "t", "y"]).assign(n=[100, 900, 200, 800, 100, 900, 500, 500])
    post = dn.fit("g -> y, t -> y", data, weights="n", seed=1, prior=dn.Uniform())
    effect = post.effect("y=1", ARMS, data={"g": ["a", "b"], "n": [7500, 2500]})
    assert effect.difference.mean == pytest.approx(0.175, abs=0.002)
    assert "10,000 cases of the target population" in effect.notes[0]
    with pytest.raises(dn.DirinetError, match="'g'"):
        post.effect("y=1", ARMS, data={"t": [0, 1], "n": [1, 1]})


def test_an_arm_without_events_has_jeffreys_interval():
    data = pd.DataFrame({"t": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [0, 200, 200, 0]})
    effect = dn.fit("t -> y", data, weights="n", seed=1).effect("y=1", ARMS)
    assert 0 < effect.treated.draws.min() < effect.control.draws.max() <= 1
    # The ends of Jeffreys' interval, as shares of the draws.
    upper = stats.beta.ppf(0.975, 0.5, 200.5)
    assert np.mean(effect.treated.draws > upper) == pytest.approx(0.025, abs=4 * np.sqrt(0.025 / 4000))


def test_treatment_by_clinic_has_the_interval_of_the_clinics_means():
    rng = np.random.default_rng(0)
    clinic = np.arange(360) // 30
    data = pd.DataFrame({"clinic": clinic, "t": clinic % 2, "y": rng.normal(rng.normal(size=12)[clinic])})
    model = dn.Network("t -> y", nodes={"y": dn.Gaussian()}, groups=["clinic"])
    found = dn.fit(model, data, seed=1).effect("y", ARMS).difference
    means = data.groupby("clinic").y.mean()
    # Each arm's mean is Student's t on its own six clinics (Behrens and Fisher).
    treated, control = (
        own.mean() + own.sem() * rng.standard_t(5, 10**5) for own in (means[1::2], means[::2])
    )
    wanted = np.quantile(treated - control, [0.025, 0.975])
    assert found.interval() == pytest.approx(wanted, abs=0.3 * found.sd)


@pytest.mark.filterwarnings("ignore:The chains have not converged:dirinet.DirinetWarning")
def test_one_clinic_in_an_arm_is_no_sample_of_clinics():
    rng = np.random.default_rng(0)
    clinic = np.arange(300) // 50
    data = pd.DataFrame(
        {"clinic": clinic, "t": 1 * (clinic == 0), "y": rng.normal(rng.normal(size=6)[clinic])}
    )
    model = dn.Network("t -> y", nodes={"y": dn.Gaussian()}, groups=["clinic"])
    effect = dn.fit(model, data, seed=1, draws=250).effect("y", ARMS)
    assert "since an arm has only one group" in " ".join(effect.notes)
    assert effect.treated.sd > 0.8 * data[data.t == 0].groupby("clinic").y.mean().std()


def test_a_dose_gets_the_curve_that_its_model_lacks():
    effect = STUDIES["A dose with a curve that the model lacks"].run(np.random.default_rng(0))
    assert effect.method == "g-formula"
    assert "The cases called for t^2 in the regression of y" in " ".join(effect.notes)
    assert abs(effect.difference.mean - 0.5) < 3 * effect.difference.sd
    assert abs(effect.uncorrected.difference.mean - 0.5) > 5 * effect.uncorrected.difference.sd


def test_an_effect_at_one_value_follows_a_slope_that_the_model_lacks():
    post = dn.fit(LINE, studies.varying(np.random.default_rng(0), 3000), seed=1, draws=100)
    for x in (-0.5, 1):
        found = post.effect("y", ARMS, given={"x": x}).difference
        assert abs(found.mean - (1 + 1.5 * x)) < 3 * found.sd < 0.6
    with pytest.warns(dn.DirinetWarning, match="The cases have x from"):
        post.effect("y", ARMS, given={"x": 9})


def test_stated_priors_count_only_in_the_uncorrected_effect():
    model = ADDITIVE.replace(nodes={"y": dn.Gaussian(priors={"t=1": (0, 0.01)})})
    with pytest.warns(dn.DirinetWarning, match="your priors for 'y' hardly move this effect"):
        effect = dn.fit(model, crossing(400), seed=1, draws=200).effect("y", ARMS)
    assert effect.uncorrected.difference.interval()[1] < 0.1 < effect.difference.interval()[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The arms barely overlap:dirinet.DirinetWarning")
def test_job_training_agrees_with_its_experiment():
    """The controls here are from a survey, and earn more. The randomised ones give a gain of 1,794
    dollars."""
    data = pd.read_csv(shared("grouped/lalonde.csv"))
    model = dn.Network({"re78": list(data.columns[:-1])}, numeric=["age", "educ", "re74", "re75", "re78"])
    effect = dn.fit(model, data, seed=1).effect("re78", "treat=1,0", "treated")
    lower, upper = effect.difference.interval()
    assert data.groupby("treat").re78.mean().diff()[1] < lower < 1794 < upper
    assert effect.balance["after"].abs().max() < 0.25 < 1.5 < effect.balance["before"].abs().max()


@pytest.mark.slow
def test_heart_catheters_with_52_confounders_and_their_gaps():
    data = pd.read_csv(shared("mixed/rhc.csv.gz"))
    numbers = [name for name in data.select_dtypes("number") if data[name].nunique() > 2]
    model = dn.Network({"dth30": list(data.columns[1:])}, numeric=numbers, nodes={"dth30": dn.Logistic()})
    effect = dn.fit(model, data, seed=1).effect("dth30=Yes", {"swang1": ("RHC", "No RHC")})
    plain = effect.uncorrected.difference
    assert plain.median == pytest.approx(0.0627, abs=0.5 * plain.sd)  # statsmodels, without the gappy columns
    assert 0 < effect.difference.interval()[0] < 0.0627 < effect.difference.interval()[1]
    assert effect.balance["after"].abs().max() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("title", STUDIES)
def test_intervals_hold_the_truth(title):
    found = found_in(STUDIES[title], 40)
    assert stats.binom.cdf(round(40 * found.coverage), 40, 0.95) > 0.001
    assert found.width < studies.WIDEST or not STUDIES[title].is_right
    assert found.warned < 0.1
