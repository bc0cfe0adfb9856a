"""The cache of compiled kernels is never stale, and never needed. Small work needs no compiling."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dirinet as dn
from dirinet.core import kernels
from dirinet.core.kernels import Kernel
from dirinet.engine import batch, plan
from tests.oracle import random_net

HEAD = "from dirinet.core.kernels import kernel\n"
SOURCES = {
    "__init__.py": "",
    "constants.py": "STEP = 1\n",
    "inner.py": HEAD + "from toy.constants import STEP\n@kernel()\ndef inner(x):\n    return x + STEP\n",
    "outer.py": HEAD + "from toy.inner import inner\n@kernel()\ndef outer(x):\n    return 10 * inner(x)\n",
}


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / "toy" / name).write_text(text)
    return tmp_path / "toy"


def outcome(toy, before="", **variables):
    """The kernel's result, how often it came from the cache, and standard error."""
    script = f"{before}from toy.outer import outer; print(outer(1), sum(outer.stats.cache_hits.values()))"
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=toy.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return *map(int, done.stdout.split()), done.stderr


def test_a_caller_with_fast_arithmetic_does_not_change_a_kernel(toy):
    """PyTensor is such a caller. It would cancel the sum that rounds, on which `exponentiate` relies."""
    rounding = "@kernel()\ndef outer(x):\n    return int(4 * (x * 2.75 + 2.0**52 - 2.0**52))\n"
    (toy / "outer.py").write_text(HEAD + rounding)
    caller = "import numba; from toy.outer import outer; numba.njit(lambda x: outer(x), fastmath=True)(1); "
    assert outcome(toy, caller)[0] == 12


def test_a_change_in_another_file_renews_the_kernel(toy):
    assert [outcome(toy), outcome(toy)] == [(20, 0, ""), (20, 1, "")]
    (toy / "inner.py").write_text(SOURCES["inner.py"].replace("x + STEP", "x + 2 * STEP"))
    assert outcome(toy) == (30, 0, "")
    (toy / "constants.py").write_text("STEP = 5\n")
    assert outcome(toy) == (110, 0, "")


def test_kernels_run_where_nothing_can_be_written(toy):
    (blocked := toy / "__pycache__").write_text("")  # a file in a folder's place stops even root
    before = "import dirinet.core.kernels, pytensor.link.numba.cache; "
    result, _, error = outcome(toy, before, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert (result, error.count("NUMBA_CACHE_DIR")) == (20, 1)


def test_a_full_disk_leaves_no_stale_kernel(toy):
    outcome(toy)
    (toy / "outer.py").write_text(SOURCES["outer.py"].replace("10 *", "100 *"))
    result, _, error = outcome(toy, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); ")
    assert (result, "cannot be saved" in error) == (200, True)
    assert outcome(toy)[:2] == (200, 0)


def figures(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng, n=int(rng.integers(1, 6)))
    post = dn.fit(net.network(), net.frame(net.draw_cases(30, rng)), prior=dn.Uniform(), draws=5, seed=seed)
    given = dict.fromkeys(list(net.parents)[2:], "s1")
    answer = post.query({next(iter(net.parents)): "s0"}, given)
    evidence = post.log_marginal_likelihood().value
    return np.r_[answer.draws, answer.predictive, post.beliefs(given).to_numpy().ravel(), evidence]


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("seed", range(12))
def test_interpreted_kernels_give_what_compiled_ones_do(seed, monkeypatch):
    compiled = figures(seed)
    for declared in (own for own in gc.get_objects() if type(own) is Kernel):
        monkeypatch.setattr(declared, "_dispatcher", None)
    monkeypatch.setattr(Kernel, "allowance", 1e9)
    interpreted = figures(seed)
    assert batch._run._dispatcher is None
    assert plan._plan_shapes._dispatcher is None
    assert np.array_equal(interpreted[:-1], compiled[:-1])
    assert interpreted[-1] == pytest.approx(compiled[-1], rel=1e-14)


def test_a_small_exact_fit_and_its_query_load_neither_numba_nor_xarray(tmp_path):
    dn.example("titanic").to_csv(tmp_path / "t.csv", index=False)
    script = """
import sys, dirinet as dn
model = "Class -> Survived, Sex -> Survived, Age -> Survived"
dn.fit(model, "t.csv", prior=dn.Uniform(), weights="Freq").save("t.nc")
print(dn.load("t.nc").query("Survived=Yes | Class=1st, do(Sex=Female)"), file=sys.stderr)
print(*sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"numba", "xarray", "pandas"} & set(done.stdout.split())


def test_products_have_one_thread_within_a_fit_and_their_own_afterwards():
    def threads():
        return {own["num_threads"] for own in kernels._thread_pools().select(user_api="blas").info()}

    with threadpool_limits(2, "blas"):
        before = threads()
        with kernels.unthreaded_products():
            with kernels.unthreaded_products():
                assert threads() == {1}
            assert threads() == {1}
        assert threads() == before
