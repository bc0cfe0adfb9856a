"""`check_fit` with nodes, ties and time: each planted fault is named, and the true model passes."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks import rates

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
STEPS = {"sequence": "sequence", "time": "step"}
QUICK = {"draws": 100, "tune": 100, "chains": 2, "seed": 1}


def failures(found):
    return found.assumptions.query("p <= 0.01")[["variable", "check"]].values.tolist()


@pytest.mark.slow
def test_true_models_seldom_fail():
    assert {line["Verdict"] for line in rates.whole_model_lines(5)} <= {"met", "within chance"}


@pytest.mark.parametrize(
    ("column", "values", "check", "words"),
    [
        ("V", lambda rng, d: d.U + rng.exponential(size=len(d)), "normality", "V is far from normal given"),
        ("V", lambda rng, d: d.U + rng.standard_t(2, len(d)), "normality", "far from normal"),
        ("N", lambda rng, d: rng.poisson(rng.exponential(1 + 2 * d.A)), "dispersion", "N is overdispersed"),
        ("V", lambda rng, d: rng.normal(d.U**2), "terms", "add the term 'U^2'"),
        ("Y", lambda rng, d: rates.happens(rng, 3 * d.U * (d.B - 0.5)), "terms", "add the term 'U:B'"),
        ("R1", lambda rng, d: rates.happens(rng, d.A - 2.0), "tie", "'R1', 'R2' differ"),
    ],
)
def test_a_wrong_assumption_is_named(column, values, check, words):
    data = rates.mixed_cases(1, 500)
    found = rates.at_its_mode(rates.MIXED, data.assign(**{column: values(np.random.default_rng(2), data)}), 1)
    assert failures(found)[0] == [column, check]
    assert words in found.warnings[0]
    assert found.missing_terms == ([(column, words.split("'")[1])] if check == "terms" else [])


@pytest.mark.parametrize("pair", [("B", "N"), ("V", "R2"), ("N", "V"), ("R1", "Y"), ("B", "R1")])
def test_a_missing_arc_is_found_between_any_kinds(pair):
    data, rng = rates.mixed_cases(1, 500), np.random.default_rng(2)
    source, child = data[pair[0]], data[pair[1]]
    follows = child.mask(rng.random(len(data)) < 0.5, (source > source.mean()).astype(int))
    data[pair[1]] = follows if child.max() == 1 else child + source
    assert set(rates.at_its_mode(rates.MIXED, data, 1).missing_arcs[0]) == set(pair)


@pytest.mark.parametrize("shift", [0, 1])
def test_a_number_is_checked_against_a_table_of_a_hundred_states(shift):
    rng = np.random.default_rng(0)
    site = rng.integers(100, size=1500)
    data = pd.DataFrame({"site": site, "x": rng.normal(size=1500) + shift * (site % 2)})
    model = dn.Network({"site": [], "x": []}, {"site": range(100)}, numeric=["x"], groups=[])
    with dn.limits(memory_bytes=1e8):
        found = dn.fit(model, data).check_fit(data, seed=0)
    assert ("An arc may be missing between x and site" in str(found)) == bool(shift)


def test_rounding_and_slight_departures_are_tolerated():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"inches": rng.normal(66, 2, 5000).round(), "mild": rng.standard_t(15, 5000)})
    assert dn.fit(dn.Network("inches, mild", numeric=list(data)), data).check_fit(seed=1).fits


def test_a_firm_wrong_prior_and_shifted_new_cases_show():
    data, model = rates.mixed_cases(1), dn.Network("U -> V, B -> V", numeric=["U", "V"])
    firm = model.replace(numeric=["U"], nodes={"V": dn.Gaussian(priors={"U": (0, 0.01)})})
    assert failures(dn.fit(firm, data).check_fit(seed=1)) == [["V", "coefficients"]]
    post, new = dn.fit(model, data), rates.mixed_cases(2)
    assert post.check_fit(new, seed=1).fits
    assert failures(post.check_fit(new.assign(V=new.V + 1), seed=1)) == [["V", "coefficients"]]


def test_a_mistyped_number_is_the_oddest_value_even_with_gaps():
    data = rates.mixed_cases(1, 150)
    data.loc[7, "V"] += 7
    data.loc[20:30, "U"] = np.nan
    found = dn.fit(dn.Network("U -> V, B -> V", numeric=["U", "V"]), data, **QUICK).check_fit(seed=1)
    first = found.surprising_cases.iloc[0]
    assert first["case"].startswith("case 8 ")
    assert first["oddest value"].startswith("V=")
    assert first["its probability"] < 1e-4
    assert len(found.plot_residuals().axes) == 4


def test_tied_raters_who_copy_each_other_have_a_residual():
    model = rates.TWO_CLASSES.replace(tied=[["A", "B", "C"]])
    found = dn.fit(model, rates.five_items(1, copied=0.5), method="gibbs", **QUICK).check_fit(seed=1)
    assert found.residuals.iloc[0][["from", "to"]].tolist() == ["A", "B"]
    assert found.residuals.p[0] <= 0.01 < found.residuals.p.iloc[-1]


def chains(flip):
    """200 sequences of 8 steps, in which `flip(step, y)` is the chance of a change."""
    rng, y = np.random.default_rng(1), np.zeros((8, 200), int)
    y[:2] = rng.integers(2, size=(2, 200))
    for step in range(1, 8):
        y[step] = y[step - 1] ^ (rng.random(200) < flip(step, y))
    return pd.DataFrame(
        {"sequence": np.repeat(np.arange(200), 8), "step": np.tile(np.arange(8), 200), "y": y.T.ravel()}
    )


def test_a_chain_with_a_longer_memory_or_a_drift_fails():
    second = chains(lambda step, y: np.where(y[step - 1] == y[step - 2], 0.1, 0.6))
    found = dn.fit(dn.Dynamic("lag(y) -> y"), second, **STEPS).check_fit(seed=1)
    assert found.missing_arcs == [("lag(y, 2)", "y")]
    assert (
        dn.fit(dn.Dynamic("lag(y) -> y, lag(y, 2) -> y"), second, **STEPS).check_fit(seed=1).missing_arcs
        == []
    )
    drifting = dn.fit(dn.Dynamic("lag(y) -> y"), chains(lambda step, y: step / 14), **STEPS)
    assert failures(drifting.check_fit(seed=1)) == [["y", "constancy"]]


def test_an_hmm_with_too_few_states_fails_and_the_true_one_passes():
    tables = {
        "start": [0.4, 0.3, 0.3],
        "transition": 0.85 * np.eye(3) + 0.05,
        "emission": 0.85 * np.eye(3) + 0.05,
    }
    truth = dn.HMM(3, list("abc"), tables=tables)
    data, new = (truth.simulate(20, n=40, seed=seed) for seed in (1, 2))
    few, enough = (dn.fit(dn.HMM(k), data, symbol="symbol", **STEPS, **QUICK) for k in (2, 3))
    assert few.check_fit(seed=1).missing_arcs[0] == ("lag(symbol)", "symbol")
    assert enough.check_fit(seed=1).fits
    assert enough.check_fit(new, seed=1).fits
