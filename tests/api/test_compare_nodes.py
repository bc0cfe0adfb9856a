"""`compare` with nodes, ties and time, against refits without each case or sequence."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks import rates

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
STEPS = {"sequence": "sequence", "time": "step"}


def by_refitting(model, data, units, **options):
    """Σ log P(unit | the rest), as differences of exact marginal likelihoods."""

    def evidence(some):
        return dn.fit(model, some, **options).log_marginal_likelihood(method="exact").value

    return sum(evidence(data) - evidence(data[units != unit]) for unit in units.unique())


def test_a_tie_wins_where_it_is_true_and_its_leave_one_out_is_exact():
    data, free = (
        rates.mixed_cases(1, 25),
        dn.Network("A -> R1, A -> R2", dict.fromkeys(["A", "R1", "R2"], (0, 1))),
    )
    models = {"free": free, "tied": free.replace(tied=[["R1", "R2"]])}
    tied = dn.compare(models, data).table.loc["tied"]
    assert (tied.parameters, tied.method, tied.loo_method) == (3, "exact", "exact")
    assert tied.loo == pytest.approx(by_refitting(models["tied"], data, data.index))
    assert tied.bic == pytest.approx(dn.estimate(models["tied"], data).bic)
    many = rates.mixed_cases(1)
    assert (dn.compare(models, many).best, dn.compare(models, many.assign(R2=many.B)).best) == (
        "tied",
        "free",
    )


def test_gaussian_nodes_are_exact_and_psis_is_near_refitting():
    data, line = rates.mixed_cases(1, 40), dn.Network("U -> V", numeric=["U", "V"])
    settled = dn.fit(line, data).model
    found = dn.compare({"line": settled, "apart": dn.Network("U, V", numeric=["U", "V"])}, data, seed=1)
    best = found.table.iloc[0]
    assert (found.best, best.parameters, best.method, best.loo_method) == ("line", 5, "exact", "PSIS")
    assert best.loo == pytest.approx(
        by_refitting(settled, data, data.index), abs=0.2
    )  # its error is about 0.04
    with pytest.raises(dn.DirinetError, match="'V' differently.*as a number"):
        dn.compare([dn.Network("V", numeric=["V"]), dn.Network("V", bins={"V": 2})], data)


def test_a_regression_with_the_true_term_wins_by_every_measure():
    study, term = rates.WRONG_REGRESSIONS["Logistic in the exclusive-or of A and B, 300 cases"]
    models = {"main": study.model, "both": study._replace(node=dn.Logistic(terms=[term])).model}
    table = dn.compare(models, study.data(1), chains=2, seed=1).table
    assert table.index[0] == table.bic.idxmin() == table.loo.idxmax() == "both"
    assert table.log_bayes_factor["main"] == pytest.approx(-np.ptp(table.bic) / 2, abs=3)
    assert table.method.str.contains("bridge").all()


@pytest.mark.parametrize(
    "prior", [dn.Uniform(), dn.Prior(dn.Uniform(), {"first(Y) | G=1": dn.Fixed([0.5, 0.3, 0.2])})]
)
def test_sequences_are_left_out_whole(prior, tmp_path):
    data = rates.PANEL.simulate(6, n=12, seed=1).query("step < 3 + sequence % 5").drop(columns="N")
    shared = {"states": {"G": 2, "Y": 3}, "static": ["G"]}
    first = dn.Dynamic("lag(Y) -> Y, G -> Y", **shared)
    models = {"first": first, "second": dn.Dynamic("lag(Y) -> Y, lag(Y, 2) -> Y, G -> Y", **shared)}
    found = dn.compare(models, data, prior=prior, **STEPS)
    assert set(found.table.loo_method) == {"exact"}
    for name, model in models.items():
        expected = by_refitting(model, data, data.sequence, prior=prior, **STEPS)
        assert found.table.loo[name] == pytest.approx(expected)
    found.report(tmp_path / "a.html")
    assert "Y (t − 2)" in (tmp_path / "a.html").read_text()


def test_hmms_are_compared_by_sequence_and_with_chains():
    words = ["aab", "abb", "aaa", "bbb", "bba", "aab", "aaa", "bbb"]
    data = pd.DataFrame(
        [(i, t, y) for i, w in enumerate(words) for t, y in enumerate(w)], columns=["sequence", "step", "y"]
    )
    hmm = dn.HMM(2, {"y": ["a", "b"]})
    table = dn.compare({"hmm": hmm, "chain": dn.Dynamic("lag(y) -> y")}, data, seed=1, **STEPS).table
    assert table.loo_method.to_dict() == {"hmm": "PSIS", "chain": "exact"}
    assert table.loo["hmm"] == pytest.approx(by_refitting(hmm, data, data.sequence, **STEPS), abs=0.2)
    assert "loo" not in dn.compare([dn.HMM(1), dn.HMM(2)], [list("aabba")], seed=1).table


def test_an_approximate_evidence_says_so():
    data, finite = rates.mixed_cases(1, 40), {"A": dn.Candidates([[0.5, 0.5], [0.3, 0.7]])}
    models = [dn.Network(arcs, numeric=["U"], priors=finite) for arcs in ("A -> U", "A, U")]
    found = dn.compare(
        models, data.assign(A=data.A.mask(data.index < 4)), draws=50, chains=1, loo=False, seed=1
    )
    assert set(found.table.method) == {"exact", "Cheeseman–Stutz approximation"}
    assert "approximations of unknown error" in repr(found)


def test_different_kinds_of_data_are_refused():
    data = rates.PANEL.simulate(3, n=5, seed=1)
    with pytest.raises(dn.DirinetError, match="as a Dynamic with no lags"):
        dn.compare(["G -> Y", dn.Dynamic("G -> Y")], data)
    with pytest.raises(dn.DirinetError, match="'G' differently.*static"):
        dn.compare([dn.Dynamic("G -> Y", static=["G"]), dn.Dynamic("G -> Y")], data, **STEPS)
