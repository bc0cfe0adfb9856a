"""Small inputs that are easy to get wrong, from end to end."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.examples import COMPLETE, HEALTH, rows


def means(posterior, name):
    return posterior.table(name)["mean"].tolist()


def test_states_keep_their_declared_order():
    model = dn.Network("A", {"A": ["High", "Medium", "Low"]})
    table = dn.fit(model, {"A": ["Low"]}, prior=dn.Prior(overrides={"A": dn.Dirichlet([3, 2, 1])})).table("A")
    assert table["mean"].to_dict() == pytest.approx({"High": 3 / 7, "Medium": 2 / 7, "Low": 2 / 7})
    assert (list(table.index), list(table)) == (
        ["High", "Medium", "Low"],
        ["mean", "sd", "lower", "upper", "count"],
    )


def test_unseen_states_and_rows_keep_their_cells():
    table = dn.fit(dn.Network("A -> C", {"A": [0, 1], "C": [0, 1, 2]}), rows("11 11 10", "AC")).table("C")
    assert table["mean"].tolist() == pytest.approx([1 / 3] * 3 + [1 / 3, 1 / 2, 1 / 6])
    assert (table.index.names, table.attrs["prior_only"]) == (["A", "C"], ["C | A=0"])


def test_floats_with_a_gap_and_the_state_none():
    table = dn.fit("A", pd.DataFrame({"A": [0, 1, np.nan, 1]})).table("A")
    assert table["mean"].to_dict() == pytest.approx({"0": 0.4, "1": 0.6})
    assert dn.fit("A", {"A": ["None", "Low", "None"]}).table("A")["count"].to_dict() == {"Low": 1, "None": 2}


def test_tiny_exponents_give_finite_results():
    posterior = dn.fit(
        dn.Network("A -> B", {"A": 3, "B": 2}), rows("11 " * 5, "AB"), prior=dn.Dirichlet(0.001), seed=1
    )
    assert means(posterior, "A") == pytest.approx([0.9996, 0.0002, 0.0002], abs=5e-6)
    with pytest.warns(dn.DirinetWarning, match="100% of"):
        answer = posterior.query({"B": 1}, {"A": 2})
    assert np.isfinite([*answer.draws, *posterior.table("A").to_numpy().ravel()]).all()
    assert abs(answer.mean - 0.5) < 4 * 0.5 / np.sqrt(4000)


def test_no_cases_give_the_prior():
    posterior = dn.fit(HEALTH, COMPLETE[:0], prior=dn.BDeu(4))
    assert (posterior.exponents("S").tolist(), posterior.log_marginal_likelihood().value) == ([1] * 4, 0)


@pytest.mark.parametrize(
    ("last", "reason"),
    [("TTF", r"\(H=T, S=T, E=F\).*P\(S=T \| H=T\) is 0"), ("?TF", "however its gaps are filled")],
)
def test_an_impossible_case_is_named(tmp_path, last, reason):
    prior = dn.Prior(overrides={"S": dn.Fixed([0, 1])})
    rows(f"TFT FFF {last}", "HSE").to_csv(tmp_path / "d.csv", index=False)
    earlier = dn.fit(HEALTH, COMPLETE[:2], prior=prior)
    for attempt in (
        lambda data: dn.fit(HEALTH, data, prior=prior),
        lambda data: dn.estimate(HEALTH, data, prior=prior),
        earlier.update,
        earlier.impute,
        lambda data: earlier.predict(data, "E"),
    ):
        with pytest.raises(
            dn.DirinetError, match="line 4 of .*d.csv.* is impossible under the fixed rows"
        ) as error:
            attempt(tmp_path / "d.csv")
    with pytest.raises(dn.DirinetError, match=reason):
        earlier.update(tmp_path / "d.csv")
    assert "Correct the case" in str(error.value)
    assert dn.fit(HEALTH, rows(f"TFT {last}", "HSE").assign(n=[1, 0]), prior=prior, weights="n").is_exact


def test_an_impossible_case_is_named_in_data_too_large_to_keep():
    data = pd.DataFrame({"A": pd.Categorical.from_codes([0] * 200_500 + [1], ["x", "y"])})
    with pytest.raises(dn.DirinetError, match=r"200,?50[01].*\(A=y\) is impossible"):
        dn.fit("A", data, prior=dn.Prior(overrides={"A": dn.Dirichlet({"x": 1, "y": 0})}))


def test_an_intervention_says_nothing_about_its_own_table():
    data = rows("00 00 11 11 11", "AB").assign(set=["", "", "", "A", "A"])
    posterior = dn.fit("A -> B", data, intervened="set")
    assert (posterior.exponents("A").tolist(), posterior.exponents("B").tolist()) == ([3, 2], [3, 1, 1, 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gibs"}, "Did you mean 'gibbs'"),
        ({"draws": 0}, "draws must be a whole number of at least 1"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"target_accept": 95}, "between 0 and 1"),
        ({"weight": "n"}, "Did you mean 'weights'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.fit(HEALTH, COMPLETE, **options)


def test_an_exact_fit_never_imports_pymc():
    script = (
        "import dirinet, sys; dirinet.fit('A -> B', {'A': [0, 1, None], 'B': [0, 1, 1]}).query({'A': 0}); "
    )
    script += "print(sorted({'pymc', 'pytensor', 'arviz', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_gibbs_fit_does_not_import_pymc():
    script = (
        "import sys, dirinet as dn\n"
        "post = dn.fit('A -> B', {'A': ['x', None, 'y'], 'B': ['u', 'v', 'u']}, method='gibbs', seed=0)\n"
        "print(post.plan[0].method, {'pymc', 'pytensor', 'nutpie'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "gibbs set()"
