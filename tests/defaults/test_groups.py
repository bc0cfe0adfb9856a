"""Cases that belong together make no effect out of nothing, and hide none."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dirinet as dn
from benchmarks.coverage import is_within_chance
from benchmarks.groups import clinics, covering, crossed_lags, intervals, pairs, wards, waves
from dirinet._inputs import prepare
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

SEIZURES = {"y": ["trt", "lbase", "lage", "V4"]}
REFERENCES = {
    "epil": (
        "grouped/epil.csv",
        dn.Network(SEIZURES, nodes={"y": dn.NegativeBinomial()}, groups=["subject"]),
        {"trt=progabide": (-0.3157, 0.1504), "lbase": (1.0273, 0.1009), "V4=1": (-0.1174, 0.0871)},
        {"sd(subject)": 0.4802, "size": 7.42},
    ),
    "epil as Poisson": (
        "grouped/epil.csv",
        dn.Network(SEIZURES, nodes={"y": dn.Poisson()}, groups=["subject"]),
        {"trt=progabide": (-0.3151, 0.1505), "V4=1": (-0.1598, 0.0543)},
        {"sd(subject)": 0.516},
    ),
    "sleepstudy": (
        "grouped/sleepstudy.csv",
        dn.Network(
            "Days -> Reaction",
            numeric=["Days"],
            nodes={"Reaction": dn.Gaussian(terms=["Days:Subject"])},
            groups=["Subject"],
        ),
        {"intercept": (251.41, 6.89), "Days": (10.467, 1.560)},
        {"sd(Subject)": 25.05, "sd(Days:Subject)": 5.99, "sd": 25.57},
    ),
    "exam": (
        "grouped/exam.csv",
        dn.Network(
            {"normexam": ["standLRT", "sex", "type"]}, nodes={"normexam": dn.Gaussian()}, groups=["school"]
        ),
        {"standLRT": (0.5598, 0.0124), "sex=M": (-0.1660, 0.0328), "type=Sngl": (0.1655, 0.0774)},
        {"sd(school)": 0.2905, "sd": 0.75},
    ),
    "contraception": (
        "grouped/contraception.csv",
        dn.Network(
            {"use": ["age", "urban", "livch"]}, nodes={"use": dn.Logistic(["age^2"])}, groups=["district"]
        ),
        {"urban=Y": (0.6973, 0.1209), "age^2": (-0.0046, 0.0007), "livch=1": (0.8150, 0.1632)},
        {"sd(district)": 0.4752},
    ),
    "ohio": (
        "mixed/ohio_wheeze.csv",
        dn.Network(
            {"wheeze": ["smoke", "age"]}, numeric=["age"], nodes={"wheeze": dn.Logistic()}, groups=["id"]
        ),
        {"smoke=yes": (0.3986, 0.2731), "age": (-0.1756, 0.0677)},
        {"sd(id)": 2.165},
    ),
}
"""By lme4 and glmmTMB: coefficients with their standard errors, and scales."""


@pytest.mark.parametrize(
    "name",
    [*list(REFERENCES)[:3], *(pytest.param(name, marks=pytest.mark.slow) for name in list(REFERENCES)[3:])],
)
def test_regressions_match_r(name):
    path, model, slopes, scales = REFERENCES[name]
    found = dn.fit(model, shared(path), seed=1).coefficients(model.arcs[0][1])
    for term, (value, error) in slopes.items():
        assert abs(found.loc[term, "mean"] - value) < error / 3
        assert 0.93 * error < found.loc[term, "sd"] < 1.2 * error
    for term, value in scales.items():
        assert abs(found.loc[term, "mean"] - value) < 0.6 * found.loc[term, "sd"]


def test_a_survey_takes_its_size_from_its_clusters():
    def mean(groups):
        model = dn.Network("api00", numeric=["api00"], groups=groups)
        return dn.fit(model, shared("grouped/api_clusters.csv"), sampling_weights="pw", seed=1).expect(
            "api00"
        )

    clustered = mean(["dnum"])
    assert abs(clustered.mean - 644.17) < 2
    assert 23.78 < clustered.sd < 1.2 * 23.78
    assert mean([]).sd == pytest.approx(7.82, rel=0.1)


@pytest.mark.parametrize(
    ("path", "arcs", "column"),
    [("grouped/epil.csv", "trt -> V4", "subject"), ("grouped/exam.csv", "type -> normexam", "school")],
)
def test_forgotten_groups_are_refused_until_they_are_settled(path, arcs, column):
    with pytest.raises(dn.DirinetError, match=f"'{column}' repeats"):
        dn.fit(arcs, shared(path))
    assert dn.fit(dn.Network(arcs, groups=[]), shared(path)).is_exact


def test_a_trial_counts_its_patients_and_not_their_visits():
    model = dn.Network("trt -> y", nodes={"y": dn.Poisson()}, groups=["subject"])
    post = dn.fit(model, shared("grouped/epil.csv"), seed=1)
    assert post.table("trt")["count"].tolist() == pytest.approx([28, 31])
    lower, upper = (post.expect("y", "trt=progabide") / post.expect("y", "trt=placebo")).interval()
    assert lower < 0.62 < 1 < upper


def test_a_treatment_by_clinic_that_does_nothing_is_seldom_significant():
    assert is_within_chance(covering(intervals(clinics, 6, ["g"]), 0), 6)
    assert not is_within_chance(covering(intervals(clinics, 40, []), 0), 40)


def test_groups_that_do_not_differ_cost_little():
    found = [clinics(np.random.default_rng(0), groups, sd=0)[0].coefficients("y") for groups in ([], ["g"])]
    assert found[1].loc["sd(g)", "lower"] < 0.02
    assert found[1].loc["x=1", "sd"] < 1.4 * found[0].loc["x=1", "sd"]


def test_matched_pairs_give_the_odds_ratio_within_a_pair():
    lower, upper = intervals(pairs, 2, ["g"])
    assert 0 < lower.min() <= lower.max() < np.log(3) < upper.min()


def test_pairs_that_were_matched_on_the_outcome_are_refused_with_a_remedy():
    rng = np.random.default_rng(0)
    pair, ill = np.divmod(np.arange(300), 2)
    exposed = rng.random(300) < expit(rng.normal(-0.5, 1.5, 150)[pair] + np.log(3) * ill)
    data = pd.DataFrame({"pair": pair, "ill": ill, "exposed": exposed})
    with pytest.raises(dn.DirinetError, match="Make 'ill' a parent of the exposure"):
        dn.fit(dn.Network("exposed -> ill", groups=["pair"]), data)
    found = dn.fit(dn.Network("ill -> exposed", groups=["pair"]), data, seed=1).coefficients("exposed")
    assert 0 < found.loc["ill=1", "lower"] < np.log(3) < found.loc["ill=1", "upper"]


def test_people_who_differ_only_in_level_show_no_lag():
    assert is_within_chance(covering(intervals(waves, 3, ["g"]), 0), 3)
    assert intervals(waves, 4, [])[0].min() > 0.25


@pytest.mark.slow
def test_a_true_lag_needs_the_first_values(monkeypatch):
    study = partial(waves, lag=0.5)
    assert is_within_chance(covering(intervals(study, 3, ["g"]), 0.5), 3)
    monkeypatch.setattr("dirinet.learning.groups._with_first_values", lambda model, cases: model)
    assert not is_within_chance(covering(intervals(study, 3, ["g"]), 0.5), 3)


def bias(study, runs):
    """Of the intervals' middles from 0, in standard errors."""
    lower, upper = intervals(study, runs, ["g"])
    return (lower + upper).mean() / 2 / ((upper - lower).mean() / 3.92) * np.sqrt(runs)


def test_wards_that_treat_more_where_risks_are_higher_show_no_effect():
    assert abs(bias(wards, 6)) < 3
    assert bias(partial(wards, node=dn.Logistic(within=False)), 6) > 3


@pytest.mark.slow
def test_a_named_node_allows_for_that_where_it_is_clear():
    assert abs(bias(partial(wards, r=0.95, node=dn.Logistic()), 12)) < 3
    told = (wards(np.random.default_rng(seed), ["g"], 0, dn.Logistic())[0].notes for seed in range(12))
    assert sum("level of 'x'" in "".join(notes) for notes in told) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lag", "name", "fault"),
    [(0, "groups.with_levels", lambda model, cases: model), (0.3, "levels._ROUNDS", 0)],
)
def test_crossed_lags_need_levels_and_with_feedback_means_are_not_enough(monkeypatch, lag, name, fault):
    study = partial(crossed_lags, lag=lag, people=1500)
    assert abs(bias(study, 2)) < 3
    monkeypatch.setattr(f"dirinet.learning.{name}", fault)
    assert abs(bias(study, 2)) > 3


def clustered(rng, n=30, size=8):
    """x differs among groups and goes with z, and each has a slope of 1."""
    g = np.arange(n).repeat(size)
    z, own, noise = rng.normal(size=(3, len(g)))
    x = 3 * rng.normal(size=n)[g] + z + own
    return pd.DataFrame({"g": g, "x": x, "z": z, "y": x + z + rng.normal(size=n)[g] + noise})


def test_gaps_in_a_covariate_are_filled_from_its_own_group(monkeypatch):
    data = clustered(np.random.default_rng(0))
    data.loc[::3, "x"] = np.nan

    def distances():
        with warnings.catch_warnings(action="ignore"):  # the chains are too short for the scales
            post = dn.fit(dn.Network("x -> y, z -> y", groups=["g"]), data, draws=150, chains=2, seed=1)
            slopes = post.coefficients("y").loc[["x", "z"]]
        return abs(slopes["mean"] - 1) / slopes["sd"]

    assert distances().max() < 3
    monkeypatch.setattr("dirinet.learning.groups._ALIKE_WITHIN", 0)
    assert distances().max() > 3


def test_a_covariate_that_another_is_linked_to_can_be_set():
    data = clustered(np.random.default_rng(0))
    post = dn.fit(dn.Network("z -> y, x -> y", groups=["g"]), data, seed=1)
    ((source,),) = post.model.links.values()
    step = post.expect("y", do={source: 1}) - post.expect("y", do={source: 0})
    assert step.mean == pytest.approx(post.coefficients("y").loc[source, "mean"], abs=1e-3)


def test_what_differs_only_among_groups_gets_no_terms_from_their_effects():
    def is_bent(seed, groups):
        rng = np.random.default_rng(seed)
        g = np.arange(30).repeat(20)
        size, level = rng.normal(size=(2, 30))[:, g]
        data = pd.DataFrame({"g": g, "size": size, "arm": g % 2, "y": level + rng.normal(size=600)})
        return bool(prepare(dn.Network("size -> y, arm -> y", groups=groups), data).model.nodes["y"].terms)

    assert is_within_chance(1 - np.mean([is_bent(seed, ["g"]) for seed in range(10)]), 10)
    assert not is_within_chance(1 - np.mean([is_bent(seed, []) for seed in range(10)]), 10)
