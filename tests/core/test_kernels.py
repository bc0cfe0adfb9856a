"""The cache of compiled kernels is never stale, and never needed."""

import os
import subprocess
import sys

import pytest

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
