import math

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.analytic.leave_one_out import exact_leave_one_out
from dirinet.checks.fit.loo import smoothed_leave_one_out
from dirinet.core.data.cases import Cases
from tests.shared import shared

MODELS = {"fork": "H -> S, H -> E", "apart": "H, S, E"}
COMPLETE = ["FFT", "TFT", "TFT", "FFF", "FTF"]
FINITE = dn.Prior(
    dn.Jeffreys(), {"H": dn.Candidates([[0.25, 0.75], [0.1, 0.9]], [1, 3]), "S": dn.Fixed([0.8, 0.2])}
)


def frame(cases, weights=1):
    return pd.DataFrame(map(list, cases), columns=list("HSE")).assign(n=weights)


def by_refitting(model, data, prior=None):
    """log P(case | the others), as the difference of two marginal likelihoods."""

    def evidence(weights):
        network = dn.Network(model, dict.fromkeys("HSE", ("F", "T")))
        return (
            dn.fit(network, data.assign(n=weights), prior=prior, weights="n").log_marginal_likelihood().value
        )

    return np.array([evidence(data.n) - evidence(data.n - line) for line in np.eye(len(data))])


def test_models_are_ranked_with_bayes_factors_and_probabilities():
    result = dn.compare(dict(reversed(MODELS.items())), frame(COMPLETE), model_prior={"fork": 3, "apart": 1})
    fork, apart = math.exp(-11.261382439), 1 / (60 * 30 * 60)  # B(3, 4), B(2, 5), B(4, 3)
    assert result.best == "fork"
    assert result.table["log_marginal_likelihood"].tolist() == pytest.approx(np.log([fork, apart]))
    assert result.table["bayes_factor"].tolist() == pytest.approx([1, apart / fork])
    assert result.table.loc["fork", "probability"] == pytest.approx(3 * fork / (3 * fork + apart))
    assert set(result.table["method"]) == set(result.table["loo_method"]) == {"exact"}


@pytest.mark.parametrize("prior", [None, dn.BDeu(0.5), FINITE])
@pytest.mark.parametrize("cases", [COMPLETE, ["FF?", "TFT", "T??", "FFF", "FTF"]])
def test_closed_form_leave_one_out_equals_refitting(prior, cases):
    data = frame(cases, [1, 2, 1, 4, 3])
    table = dn.compare(MODELS, data, prior=prior, weights="n").table
    refitted = {name: by_refitting(model, data, prior) for name, model in MODELS.items()}
    assert table["loo"].to_dict() == pytest.approx({name: data.n @ refitted[name] for name in MODELS})
    differences = np.repeat(refitted["fork"] - refitted["apart"], data.n)
    assert table["loo_difference"].min() == pytest.approx(-abs(differences.sum()))
    assert table["loo_difference_error"].max() == pytest.approx(math.sqrt(11) * differences.std())
    assert set(table["loo_method"]) == {"exact"}


def test_a_weight_below_one_is_left_out_whole():
    post = dn.fit(dn.Network("A", {"A": 2}), pd.DataFrame({"A": [1, 2], "n": [0.5, 2.5]}), weights="n")
    problem, cases = post._fitted.problem, Cases(np.array([[0, 1]], np.int16), np.array([0.5, 2.5]))
    pointwise = exact_leave_one_out(post.model, problem.prior, problem.data.counts, cases)
    assert np.exp(pointwise) == pytest.approx([1 / 4.5, 2.5 / 4])
    smoothed = smoothed_leave_one_out(
        post.model, cases, np.log(np.random.default_rng(0).dirichlet([1.5, 3.5], 40_000).T)
    )
    assert smoothed.pointwise == pytest.approx(pointwise, abs=0.02)  # five standard errors


def test_psis_with_frequencies_equals_refitting_on_data_with_gaps():
    data = frame(["?FT", "TFT", "T?T", "FFF", "?TF", "???", "TTF"], [2, 14, 3, 12, 2, 1, 6])
    runs = [dn.compare(MODELS, data, weights="n", seed=seed).table.loc["fork"] for seed in range(10)]
    values, expected = np.array([run["loo"] for run in runs]), data.n @ by_refitting(MODELS["fork"], data)
    error = values.std(ddof=1) / math.sqrt(10)
    assert (runs[0]["loo_method"], runs[0]["method"], runs[0]["loo_unreliable_cases"]) == ("PSIS", "exact", 0)
    assert abs(values.mean() - expected) < 6 * error < 0.3  # leaving nothing out would gain about 4


def test_psis_says_when_it_is_unreliable():
    data = frame(["TFT", "?FT", "FTF"], [30, 1, 1])
    with pytest.warns(dn.DirinetWarning, match="unreliable in 1 case"):
        result = dn.compare(MODELS, data, weights="n", prior=dn.BDeu(0.01), seed=0)
    assert result.table.loc["fork", "loo_unreliable_cases"] == 1


@pytest.mark.filterwarnings("ignore::dirinet.core.errors.DirinetWarning")
def test_hidden_variables_and_priors_can_be_compared():
    mixed = dn.Network("Z -> H, Z -> S, Z -> E", {"Z": 2}, ["Z"])
    priors = {"mixed": None, "fork": dn.BDeu(2)}
    table = dn.compare({"mixed": mixed, "fork": MODELS["fork"]}, frame(COMPLETE), prior=priors, seed=0).table
    assert table["log_marginal_likelihood"].to_dict() == pytest.approx(
        {
            "mixed": dn.score(mixed, frame(COMPLETE), score="k2"),
            "fork": dn.score(MODELS["fork"], frame(COMPLETE), ess=2),
        }
    )


def test_the_marginal_likelihood_is_bnlearns_on_weighted_counts(tmp_path):
    models = ["[Class][Sex][Age][Survived|Class:Sex:Age]", "Class, Sex, Age, Survived"]
    result = dn.compare(models, shared("tables/titanic_counts.csv"), weights="Freq", loo=False)
    assert result.table.loc[result.best, "log_marginal_likelihood"] == pytest.approx(-5488.3120, abs=6e-5)
    result.report(tmp_path / "models.html")
    assert (tmp_path / "models.html").read_text().count("<svg") >= 2


def test_models_that_cut_a_column_differently_are_refused():
    models = {cut: dn.Network("X", bins={"X": [cut]}) for cut in (1, 2)}
    with pytest.raises(dn.DirinetError, match="read 'X' differently"):
        dn.compare(models, pd.DataFrame({"X": [0.5, 1.5, 2.5]}))


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["H -> S", "H -> S, E"], {}, "same observed variables, but only one has 'E'"),
        (["H -> S"], {}, "at least two models"),
        ("H -> S", {}, "a list of models"),
        (MODELS, {"model_prior": [1]}, "needs 2 weights"),
        (MODELS, {"prior": {"fork": None}}, "nothing for the model 'apart'"),
    ],
)
def test_bad_comparisons_are_refused(models, options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.compare(models, frame(COMPLETE), **options)


def test_a_case_that_uses_tied_candidates_twice_is_left_out_in_closed_form():
    model = dn.Network("A, B", {"A": 2, "B": 2}, tied=[["A", "B"]])
    ps = np.array([[0.2, 0.8], [0.7, 0.3]])
    frame = pd.DataFrame({"A": [1, 1, 2], "B": [1, 2, 2]})
    fitted = dn.fit(model, frame, prior=dn.Prior(dn.Uniform(), {"A": dn.Candidates(ps)}))._fitted
    by_case = ps[:, frame["A"] - 1] * ps[:, frame["B"] - 1]
    joint = by_case.prod(axis=1, keepdims=True)
    found = exact_leave_one_out(fitted.model, fitted.problem.prior, fitted.problem.data.counts, fitted.cases)
    assert np.exp(found) == pytest.approx(joint.sum() / (joint / by_case).sum(axis=0))
