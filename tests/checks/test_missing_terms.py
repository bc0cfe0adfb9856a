"""The search for missing terms: its statistics against refits, and its rates on simulated studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from benchmarks import rates
from dirinet.checks.fit.missing_terms import search_terms
from dirinet.checks.fit.samples import node_values
from dirinet.learning.responses import NumericResponse, Score

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def found_in(model, data, name="Y", **reading):
    fitted = rates.at_the_mode(model, data, **reading)
    return rates.missing_terms(fitted, name)


@pytest.mark.parametrize("name", rates.WRONG_REGRESSIONS)
def test_the_missing_term_is_named_alone_and_adding_it_mends_the_model(name):
    study, term = rates.WRONG_REGRESSIONS[name]
    assert rates.is_within(sum(study.missing(seed) != [term] for seed in range(5)), 5, 0.02)
    assert study._replace(node=type(study.node)(terms=[term])).missing(0) == []


@pytest.mark.parametrize("name", ["Logistic, 15 events in 500", "Gaussian, with very unequal variances"])
def test_true_models_are_seldom_flagged(name):
    study = rates.TRUE_REGRESSIONS[name]
    assert rates.is_within(sum(bool(study.missing(seed)) for seed in range(25)), 25, 0.01)


def test_unequal_variances_would_fool_the_plain_test(monkeypatch):
    careful = NumericResponse.test

    def plain(response, columns):
        _, freedom, gain = careful(response, columns)
        return Score(gain, freedom, gain)

    monkeypatch.setattr(NumericResponse, "test", plain)
    study = rates.TRUE_REGRESSIONS["Gaussian, with very unequal variances"]
    assert not rates.is_within(sum(bool(study.missing(seed)) for seed in range(10)), 10, 0.01)


@pytest.mark.parametrize(
    ("node", "cuts"), [(dn.Gaussian(), None), (dn.Logistic(), [0, 2]), (dn.Ordinal(), [0, 2])]
)
def test_the_statistic_is_near_the_likelihood_ratio_of_a_refit(node, cuts):
    def outcome(rng, d):
        latent = rng.logistic(d.A + d.U / 2 + 0.3 * d.A * d.U)
        return latent if cuts is None else np.digitize(latent, cuts)

    study = rates.Regression(node, 3000, outcome)
    data, models = study.data(1), (study.model, study._replace(node=type(node)(terms=["A:U"])).model)
    small, large = (dn.estimate(model, data) for model in models)
    fitted = rates.at_the_mode(study.model, data)
    at = fitted.solution.layout.node_index("Y")
    score = search_terms(
        fitted.solution.layout.nodes[at], [node_values(fitted.model, at, fitted.cases)]
    ).tried["A:U"]
    assert score.freedom == large.free_parameters - small.free_parameters
    ratio = 2 * (large.log_likelihood - small.log_likelihood)
    assert ratio > 8
    assert score.statistic == pytest.approx(ratio, rel=0.1)  # the two agree to first order
    assert score.p == pytest.approx(stats.chi2.sf(score.statistic, score.freedom))


def test_gaps_odd_names_and_units_change_nothing():
    study, _ = rates.WRONG_REGRESSIONS["Gaussian in the same, 200 cases"]
    data = study.data(1).rename(columns={"A": "dose: high"})
    model = dn.Network({"Y": ["dose: high", "B", "U"]}, numeric=["U"], nodes={"Y": dn.Gaussian()})
    (whole,), (moved,) = (found_in(model, d) for d in (data, data.assign(U=1e9 + data.U, Y=data.Y / 1e6)))
    assert (whole.term, moved.term) == ('"dose: high":B',) * 2
    assert np.log(moved.p_value) == pytest.approx(np.log(whole.p_value), rel=1e-4)
    assert "the effect of dose: high on Y depends on B" in whole.message
    assert found_in(model.replace(nodes={"Y": dn.Gaussian(terms=[whole.term])}), data) == []
    fitted = dn.fit(model, data.assign(B=data.B.mask(data.index % 7 == 0)), draws=50, tune=50, seed=1)._fitted
    first, again = (rates.missing_terms(fitted, "Y") for _ in range(2))
    assert [found.term for found in first] == [whole.term]
    assert first == again


def test_tables_roots_and_too_few_cases_lack_nothing():
    data = rates.TRUE_REGRESSIONS["Gaussian, 300 cases"].data(1)
    model = dn.Network({"Y": ["A", "U", "V"]}, {"A": [0, 1]}, numeric=["U", "V", "Y"])
    assert found_in(model, data, "A") == found_in(model, data, "U") == found_in(model, data[:4]) == []


def test_tied_nodes_pool_their_cases():
    u, v = np.random.default_rng(1).standard_normal((2, 2, 60))
    data = pd.DataFrame({"U1": u[0], "U2": u[1], "Y1": u[0] ** 2 + v[0], "Y2": u[1] ** 2 + v[1]})
    model = dn.Network("U1 -> Y1, U2 -> Y2", nodes=dict.fromkeys(data, dn.Gaussian()), tied=[["Y1", "Y2"]])
    (pooled,), (alone,) = found_in(model, data, "Y2"), found_in(model.replace(tied=()), data, "Y1")
    assert pooled.term == alone.term == "U1^2"
    assert pooled.p_value < alone.p_value
