"""Sampled results are judged at 5 standard errors, so a right one fails under one run in a thousand."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import dirinet as dn
from tests.learning.structure import oracle
from tests.shared import shared

N_STATES = (2, 3, 2)
CASES = ["001", "000", "120", "010", "111", "101", "000", "121", "121", "010", "111", "020"]
CODES = np.array([list(map(int, case)) for case in CASES], np.int16).T
FRAME = pd.DataFrame(CODES.T, columns=list("ABC"))


def test_the_table_runs_from_row_to_column():
    codes, n_states = oracle.random_cases(0, 80)
    result = dn.arc_probabilities(pd.DataFrame(codes.T, columns=list("VWXYZ")), ess=3)
    expected = oracle.arc_posterior(oracle.all_scores("bdeu", codes, n_states, ess=3), 5)
    np.testing.assert_allclose(result.table.loc[list("VWXYZ"), list("VWXYZ")], expected, atol=1e-9)
    assert result.is_exact
    assert not result.error.to_numpy().any()
    for parent, child, link, forward, backward in result.links.itertuples(index=False):
        assert (forward, backward) == (result.table.loc[parent, child], result.table.loc[child, parent])
        assert link == pytest.approx(forward + backward)


@pytest.mark.slow
def test_the_sampler_agrees_with_the_exact_posterior_on_sachs():
    path = shared("tables/sachs_discrete.csv")
    sampled = dn.arc_probabilities(path, score="bdeu", method="mcmc", seed=0)
    assert (sampled.converged, sampled.is_exact) == (True, False)
    assert sampled.links["r_hat"].max() < 1.05

    def agrees(exact):
        error = np.maximum(sampled.error, np.sqrt((exact * (1 - exact) + 1e-3) / 4000))
        return (abs(sampled.table - exact) < 5 * error).all(axis=None)

    assert agrees(dn.arc_probabilities(path, score="bdeu").table)
    assert not agrees(dn.arc_probabilities(path, ess=10).table)


@pytest.mark.slow
def test_fifteen_variables_are_exact_and_their_draws_agree():
    result = dn.arc_probabilities(
        pd.DataFrame(oracle.random_cases(0, 300, (2, 3, 2) * 5)[0].T), score="bdeu", seed=0
    )
    drawn = result.table * 0
    for network, share in result.graphs(4000):
        for arc in network.arcs:
            drawn.at[arc] += share
    assert result.is_exact
    assert (abs(drawn - result.table) < 5 * np.sqrt((result.table * (1 - result.table) + 1e-3) / 4000)).all(
        axis=None
    )


def log_evidence(codes, intervened=None):
    """Summed over all graphs, and over the fillings of the gaps."""
    gaps, terms = np.nonzero(codes < 0), []
    for filling in itertools.product(*(range(N_STATES[v]) for v in gaps[0])):
        filled = codes.copy()
        filled[gaps] = filling
        terms.append(oracle.all_scores("bdeu", filled, N_STATES, intervened=intervened))
    return logsumexp(terms)


def chance_of(codes, *cases, setting=None):
    """P(these further cases | codes), where −1 is any state; `setting` is a variable set in each."""
    more = np.hstack([codes, np.array(cases, np.int16).T])
    intervened = np.zeros(more.shape, bool)
    if setting is not None:
        intervened[setting, codes.shape[1] :] = True
    return np.exp(log_evidence(more, intervened) - log_evidence(codes))


def near(draws, expected):
    batches = draws.reshape(40, -1).mean(axis=1)
    return abs(batches.mean() - expected) < 5 * batches.std(ddof=1) / np.sqrt(40)


@pytest.mark.parametrize(("method", "gaps"), [("exact", False), ("mcmc", False), ("mcmc", True)])
@pytest.mark.slow
def test_answers_have_the_moments_that_further_cases_imply(method, gaps):
    """E[P(x)] is the chance of one more case x, and E[P(x) P(y)] that of two."""
    codes = CODES.copy()
    if gaps:
        codes[[2, 2, 0], [0, 2, 4]] = -1
    frame = pd.DataFrame(codes.T, columns=list("ABC"))
    result = dn.arc_probabilities(frame, score="bdeu", method=method, missing=[-1], draws=2000, seed=0)
    both, first = result.query({"A": 1, "C": 1}), result.query("A=1")
    assert near(both.draws, chance_of(codes, (1, -1, 1)))
    assert near((both * first).draws, chance_of(codes, (1, -1, 1), (1, -1, -1)))
    assert not near((both * first).draws, both.mean * first.mean)
    assert near(result.query("C=1 | do(A=1)").draws, chance_of(codes, (1, -1, 1), setting=0))
    conditional = result.query({"C": 1}, given={"A": 1})
    np.testing.assert_allclose(conditional.draws, (both / first).draws)
    expected = chance_of(codes, (1, -1, 1)) / chance_of(codes, (1, -1, -1))
    assert conditional.predictive == pytest.approx(expected, abs=5 * conditional.sd / np.sqrt(2000))
    assert not conditional.is_exact


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_a_seed_repeats_the_draws(method):
    first, again = (dn.arc_probabilities(FRAME, method=method, seed=3) for _ in range(2))
    first.query("B=0")
    np.testing.assert_array_equal(first.query("C=1 | A=0").draws, again.query("C=1 | A=0").draws)
    with pytest.raises(dn.DirinetError, match="different posteriors"):
        first.query("A=0") - again.query("A=0")


def test_chains_that_are_too_short_say_so():
    with pytest.warns(dn.DirinetWarning, match="did not converge: .*Monte Carlo error is"):
        result = dn.arc_probabilities(FRAME, method="mcmc", draws=20, effort=1e-9, seed=0)
    assert not result.converged
    assert "did not converge" in result.query("A=0").notes[-1]


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_one_variable_has_one_graph(method):
    result = dn.arc_probabilities(FRAME[["A"]], score="bdeu", method=method, seed=0)
    assert result.table.to_numpy().tolist() == [[0]]
    assert result.query("A=1").predictive == pytest.approx(6.5 / 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "loglik"}, "gives no probabilities"),
        ({"method": "exact", "missing": [2]}, "needs complete data"),
        ({"method": "exact", "time_limit": 5}, "no graph until it ends"),
        ({"chains": 1}, "chains must be a whole number of at least 2"),
        ({"draws": 10**9}, "Ask for fewer draws"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.arc_probabilities(FRAME, **options)


def test_weights_too_large_to_tell_graphs_apart_are_refused():
    with pytest.raises(dn.DirinetError, match="rounding would decide"):
        dn.arc_probabilities(FRAME.assign(n=1e15), weights="n")


def test_the_report_has_answers_a_weighted_graph_and_a_heat_map(tmp_path):
    result = dn.arc_probabilities(FRAME.rename(columns={"B": "<b>$x"}), seed=0)
    result.report(tmp_path / "arcs.html", questions=["C=1 | A=1"])
    page = (tmp_path / "arcs.html").read_text()
    assert all(text in page for text in ("P(C=1 | A=1)", "<svg", "data:image/png", "&lt;b&gt;$x", "Exact"))
    assert "<b>$x" not in page
