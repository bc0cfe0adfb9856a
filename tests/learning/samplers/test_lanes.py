import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from dirinet.engine.fast.lanes import Workspace
from dirinet.learning.samplers import filling, gibbs
from dirinet.learning.samplers.chains import Crew
from dirinet.learning.samplers.conditionals import Conditionals, Leaning
from dirinet.learning.samplers.diagnostics import diagnose
from tests import oracle
from tests.checks.chains import LOPSIDED, lopsided_cases
from tests.examples import HEALTH, WITH_GAPS
from tests.learning.samplers.test_sampling import mostly_gaps
from tests.models.helpers import LIMIT, exact, problem_of, random_problem, sampled, worst_moment_error

GAPPY = lopsided_cases(60).mask(np.random.default_rng(0).random((60, 4)) < 0.3)


@pytest.fixture(autouse=True)
def lanes_for_small_problems(monkeypatch):
    monkeypatch.setattr(filling, "WORTH_LANES", 0)


def fillings(problem, thetas, n):
    """(n, points, cells) completed counts."""
    filler, rng = filling.Filler(filling.blocks_of(problem.data.pieces), 1), np.random.default_rng(0)
    return problem.data.counts + [filler.counts(np.log(thetas), rng, Crew(1)) for _ in range(n)]


def errors_of_fillings(seed, lanes=4, n=1000):
    """How far the counts' means and variances are from those by enumeration, in standard errors."""
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=5, most_states=4, density=0.6)
    leaves = {v: 0 for v in net.parents if not any(v in given for given in net.parents.values())}
    cases = [leaves | case for case in net.draw_cases(12, rng, gaps=0.6)]  # so that no gap is left out
    weights = [1, 2, 7, 300] * 3
    nets = [
        replace(net, rows={row: rng.dirichlet([3] * len(p)).tolist() for row, p in net.rows.items()})
        for _ in range(lanes)
    ]
    problem = problem_of(net.network(), net.frame(cases).assign(n=weights), weights="n")
    counts = fillings(problem, [np.concatenate(list(one.rows.values())) for one in nets], n)
    assert (counts.sum(axis=2) == sum(weights) * len(net.parents)).all()
    expected = [[one.expected_counts([case]) for case in cases] for one in nets]
    shares = np.array([[[own[cell] for cell in net.all_cells()] for own in lane] for lane in expected])
    mean, variance = weights @ shares, weights @ (shares * (1 - shares))
    found = np.array([counts - mean, (counts - mean) ** 2 - variance])
    fourth_cumulant = weights @ (shares * (1 - shares) * (1 - 6 * shares * (1 - shares)))
    errors = np.sqrt(np.abs([variance, fourth_cumulant + 2 * variance**2]) / n)
    return np.abs(found.mean(axis=1)) / (errors + 1 / n)


@pytest.mark.parametrize(("seed", "lanes"), [(0, 4), (1, 4), (2, 3), (3, 1)])
def test_each_lane_draws_the_gaps_at_its_own_tables(seed, lanes):
    assert errors_of_fillings(seed, lanes).max() < LIMIT


def test_lanes_that_were_mixed_up_would_be_caught(monkeypatch):
    real = Workspace.add_drawn_counts
    monkeypatch.setattr(
        Workspace, "add_drawn_counts", lambda w, c, s, theta, seed: real(w, c, s, theta[:, ::-1], seed)
    )
    assert errors_of_fillings(0).max() > LIMIT


def test_a_piece_that_underflows_in_one_lane_is_drawn_in_logarithms():
    items = [f"X{i}" for i in range(5)]
    network = dn.Network([("Z", item) for item in items], states=dict.fromkeys(["Z", *items], 2))
    problem = problem_of(network, {"Z": [None], "n": [100], **{item: ["1"] for item in items}}, weights="n")
    usual, tiny = ([0.25, 0.75, *[p, 1 - p] * 10] for p in (0.5, 1e-90))
    counts = fillings(problem, [usual, tiny], 200)[..., 0]
    assert np.abs(counts.mean(axis=0) - 25).max() < LIMIT * np.sqrt(100 * 0.25 * 0.75 / 200)


@pytest.mark.parametrize(("seed", "chains"), [(0, 4), (1, 6), (2, 2)])
def test_gibbs_in_lanes_agrees_with_the_exact_mixture(seed, chains):
    problem = random_problem(seed, ("dirichlet", "dirichlet", "fixed", "finite")[: 2 + seed]).problem
    assert filling.blocks_of(problem.data.pieces)
    assert worst_moment_error(sampled(problem, "gibbs", seed, chains=chains), exact(problem)) < LIMIT


def test_lanes_are_not_used_where_memory_is_short():
    pieces = problem_of(LOPSIDED, GAPPY).data.pieces
    assert filling.blocks_of(pieces).price < 1
    with dn.limits(memory_bytes=1000):
        assert filling.blocks_of(pieces) is None


def test_gibbs_in_lanes_passes_the_check():
    assert dn.check(HEALTH, WITH_GAPS, pymc=False, seed=1).verdict == "agree"


@pytest.mark.slow
def test_gibbs_in_lanes_is_calibrated():
    assert dn.calibrate(LOPSIDED, GAPPY, method="gibbs", runs=200, seed=1).verdict == "calibrated"


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr("dirinet.learning.samplers.chains._WORTH_A_THREAD", 0)
    monkeypatch.setattr(filling, "_BLOCK_WORK", 100)
    monkeypatch.setattr(filling, "_HEAVIEST", 2)
    problem = problem_of(LOPSIDED, GAPPY)
    blocks = filling.blocks_of(problem.data.pieces)
    assert len(blocks.light) > 4
    assert len(blocks.heavy)
    one, three = (sampled(problem, "gibbs", cores=n, draws=50, tune=50).log_theta for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert not np.isin(one[:, 0], one[:, 1]).any()


@pytest.mark.slow
def test_lanes_run_on_a_processor_without_vector_extensions(tmp_path):
    script = (
        "from tests.learning.samplers.test_lanes import *; filling.WORTH_LANES = 0\n"
        "assert errors_of_fillings(0).max() < LIMIT"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | generic, check=True)


@pytest.mark.parametrize("change", [[1, 1, 1], [1.2, 1.1, 0.8]])
@pytest.mark.parametrize("alpha", [[1, 1, 1], [0.3, 1.5, 4], [2, 50, 5000]])
def test_an_over_relaxed_draw_follows_the_exponents_and_leans_to_the_other_side(alpha, change):
    conditionals = Conditionals(problem_of(dn.Network("A", states={"A": 3}), {"A": ["1"]}))
    rng, alpha = np.random.default_rng(0), np.array(alpha, float)
    first = points = np.log(rng.dirichlet(alpha, 4000))
    for step in range(3):
        before, alpha = alpha, alpha * change
        leanings = (Leaning(point, np.full(3, -0.9), before) for point in points)
        points = np.array([conditionals.rows_given(alpha, np.zeros(3), rng, own) for own in leanings])
        assert step or stats.spearmanr(first[:, 1], points[:, 1]).statistic < -0.3
    for cell, own in enumerate(alpha):
        assert stats.kstest(np.exp(points[:, cell]), stats.beta(own, alpha.sum() - own).cdf).pvalue > 1e-4


def test_over_relaxation_raises_the_effective_size_where_most_is_missing(monkeypatch):
    def least_size():
        return diagnose(sampled(mostly_gaps(100), "gibbs", draws=3000).log_theta).ess_bulk.min()

    leaning = least_size()
    monkeypatch.setattr(gibbs, "_STRONGEST_LEAN", 0.0)
    assert leaning > 1.3 * least_size()
