"""The control of sampling: its length, the choice of sampler, warnings, threads and interruption."""

import re
import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest

import dirinet as dn
from dirinet.core.progress import listening
from dirinet.learning.samplers import chains, sampling
from dirinet.learning.samplers.chains import thinned_stats
from dirinet.learning.samplers.convergence import assess_convergence
from dirinet.learning.samplers.diagnostics import diagnose
from tests.examples import HEALTH, WITH_GAPS
from tests.models.helpers import classes, problem_of, sampled
from tests.shared import shared


def mostly_gaps(n):
    """Twenty complete cases and `n` without A. Gibbs slows down in proportion to `n`."""
    data = {"A": [0, 1, 0, 1, None, None], "B": [0, 0, 1, 1, 0, 1], "w": [8, 2, 3, 7, 3 * n // 5, 2 * n // 5]}
    return problem_of("A -> B", data, weights="w")


def test_chains_go_on_until_they_are_good_and_keep_the_same_number_of_draws():
    draws = sampled(mostly_gaps(500), "auto")
    found = diagnose(draws.log_theta)
    assert (draws.method, draws.converged, draws.log_theta.shape) == ("gibbs", True, (6, 4, 1000))
    assert "is kept" in draws.reason
    assert found.rhat.max() <= 1.01
    assert min(found.ess_bulk.min(), found.ess_tail.min()) >= 400


def test_chains_that_are_nearly_good_are_lengthened_by_less_than_doubling():
    reasons = [sampled(mostly_gaps(300), "gibbs", seed).reason for seed in range(3)]
    spacings = [float(re.search(r"one step in ([\d.]+) is kept", reason)[1]) for reason in reasons]
    assert any(np.log2(spacings) % 1)


def test_a_given_number_of_draws_is_kept_to_and_judged():
    draws = sampled(mostly_gaps(500), "gibbs", draws=300, chains=3)
    assert (draws.converged, draws.log_theta.shape) == (False, (6, 3, 300))
    assert "the effective size is" in draws.notes[0]
    assert "Ask for more draws" in draws.notes[0]


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_single_draw_with_no_tuning_is_never_called_converged(method):
    draws = sampled(problem_of(HEALTH, WITH_GAPS), method, draws=1, chains=1, tune=0)
    assert (draws.converged, draws.log_theta.shape) == (False, (10, 1, 1))
    assert "too short" in draws.notes[0]


def test_the_end_of_the_budget_is_a_warning(monkeypatch):
    monkeypatch.setattr(sampling, "BUDGET_WORK", 0)
    monkeypatch.setattr(sampling, "BUDGET_PASSES", 4000)
    draws = sampled(mostly_gaps(50_000), "auto")
    assert (draws.method, draws.converged) == ("gibbs", False)
    passes = re.search(r"stopped at its budget, after ([\d,]+) passes", draws.notes[0])[1]
    assert 8000 < int(passes.replace(",", "")) <= 16_000


@pytest.mark.slow
def test_auto_takes_nuts_where_gibbs_crawls():
    draws = sampled(mostly_gaps(50_000), "auto", chains=2, draws=1000)
    assert draws.method == "nuts"
    assert draws.reason.startswith("in trials Gibbs gave")
    assert draws.stats["diverging"].shape == (2, 1000)


def test_nuts_is_lengthened_too(monkeypatch):
    monkeypatch.setattr(sampling, "_DRAWS_IN_ALL", 1)
    monkeypatch.setattr(sampling, "_DRAWS_A_CHAIN", 301)
    draws = sampled(mostly_gaps(200), "nuts", chains=2, tune=200)
    assert "is kept" in draws.reason
    assert {values.shape for values in draws.stats.values()} == {(2, 301)}


def test_a_trial_of_nuts_that_runs_over_is_given_up(monkeypatch):
    monkeypatch.setattr(sampling, "_NUTS_PASSES_A_DRAW", 1)
    draws = sampled(mostly_gaps(50_000), "auto", draws=1000)
    assert draws.method == "gibbs"
    assert "did not end within its budget" in draws.reason


def test_divergences_are_reported_and_thinning_hides_none():
    diverging = thinned_stats({"diverging": np.arange(4000).reshape(4, -1) % 100 == 0}, 2)["diverging"]
    verdict = assess_convergence(
        mostly_gaps(5), np.random.default_rng(0).normal(size=(6, 4, 500)), {}, diverging
    )
    assert (verdict.mixed, verdict.converged) == (True, False)
    assert "NUTS diverged in 40 of 2,000 draws" in verdict.notes[0]


def test_chains_in_truly_different_modes_are_named():
    """Two classes must cover three equal clusters, and any two of them can share a class."""
    items = {f"X{i}": [int(i % 3 == cluster) for cluster in range(3)] for i in range(12)}
    network = dn.Network([("Z", item) for item in items], states={"Z": 2}, hidden=["Z"])
    draws = sampled(problem_of(network, items | {"n": [40] * 3}, weights="n"), "auto", chains=6)
    assert not draws.converged
    assert "they sit in different modes" in draws.notes[0]


def test_slow_chains_are_not_called_different_modes():
    assert "modes" not in sampled(mostly_gaps(500_000), "gibbs", draws=500).notes[0]


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(method, monkeypatch):
    monkeypatch.setattr(chains, "_WORTH_A_THREAD", 0)
    runs = [(1, 1), (1, 3), (2, 1)]
    one, three, other = (
        sampled(classes(8, 2), method, s, cores=c, draws=50, tune=50).log_theta for s, c in runs
    )
    np.testing.assert_array_equal(one, three)
    assert not np.isin(one, other).any()
    assert not np.isin(one[:, 0], one[:, 1]).any()


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_ctrl_c_stops_every_chain(method, ctrl_c):
    def interrupt(task, done, total):
        if done:
            ctrl_c()

    before = set(threading.enumerate())
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        sampled(problem_of(HEALTH, WITH_GAPS), method, tune=500_000)
    assert set(threading.enumerate()) <= before


def test_progress_rises_to_its_total():
    seen = []
    with listening(lambda *report: seen.append(report)):
        sampled(problem_of(HEALTH, WITH_GAPS), "gibbs")
    assert seen[-1] == ("Sampling (Gibbs)", 4800, 4800)
    sampled_so_far = [done for task, done, _ in seen if task == "Sampling (Gibbs)"]
    assert sampled_so_far == sorted(sampled_so_far)


def test_stored_draws_keep_within_the_memory_limit():
    problem = problem_of(HEALTH, WITH_GAPS)
    with dn.limits(memory_bytes=640_000):
        assert sampled(problem, "gibbs").log_theta.shape == (10, 4, 500)
        with pytest.raises(dn.LimitError, match="Holding 40,000 draws of 10 cells"):
            sampled(problem, "gibbs", draws=10_000)


def test_nuts_refuses_a_density_that_rounding_would_swamp():
    problem = problem_of(HEALTH, WITH_GAPS, dn.Dirichlet(1e90))
    with pytest.raises(dn.DirinetError, match=r"weigh 1e\+91 cases.*Use Fixed"):
        sampled(problem, "nuts")
    assert sampled(problem, "auto").mean == pytest.approx(0.5)


def test_candidates_that_cannot_allow_all_the_cases_are_refused():
    prior = dn.Prior(
        dn.Uniform(),
        {"A": dn.Candidates([[1, 0], [0, 1]]), "B|A=0": dn.Fixed([1, 0]), "B|A=1": dn.Fixed([0, 1])},
    )
    problem = problem_of(dn.Network("A -> B", states={"A": [0, 1]}), {"A": [None] * 2, "B": [0, 1]}, prior)
    with pytest.raises(dn.DirinetError, match="No choice of candidates"):
        sampled(problem, "gibbs")


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import dirinet as dn\n"
        f"for method in ('gibbs', 'nuts'):\n"
        f"    data = {str(shared('tables/house_votes_84.csv'))!r}\n"
        "    network = dn.Network('Z -> crime, Z -> mx-missile, Z -> immigration', {'Z': 2}, ['Z'])\n"
        "    print(dn.fit(network, data, method=method, draws=50, cores=2).is_exact)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["False", "False"]


STICKS = pytest.mark.xfail(
    strict=True, reason="Nearly certain pooled rows hold the gaps of a class that never shows their items"
)


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("house_votes_84", None),
        pytest.param("soybean_large", dn.Uniform(), marks=pytest.mark.slow),
        pytest.param("soybean_large", None, marks=[pytest.mark.slow, STICKS]),
    ],
)
def test_real_tables_with_gaps_converge(name, prior):
    path = shared(f"tables/{name}.csv")
    columns = path.read_text().splitlines()[0].split(",")
    *items, target = columns
    arcs = [(target, item) for item in items] + list(pairwise(items))
    posterior = dn.fit(arcs, path, prior=prior, seed=1)
    assert not posterior.is_exact
    assert posterior.converged


@pytest.mark.slow
@pytest.mark.parametrize(("name", "share"), [("hepar2", 0.3), ("alarm", 0.5)])
def test_large_networks_with_many_gaps_converge(name, share):
    network = dn.read_network(shared(f"networks/{name}.bif"))
    frame = network.simulate(1000, seed=1)
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < share)
    assert dn.fit(network, frame, prior=dn.Uniform(), seed=3).converged
